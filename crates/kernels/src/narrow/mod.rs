//! Weights that are stored in 16 bits or fewer, and widened to `F32` in registers.
//!
//! A panel of sixteen columns is a run of blocks along the depth. Each block is its rows and then, for integers, the
//! sixteen scales and perhaps the sixteen zero points. So a panel is read as one stream, and needs nothing outside it.
//! With halves for scales, the minima come second, and then any multipliers: sixteen bytes for each, or for each two
//! nibbles. Those weights, and all that meet rounded activations, have [`words`] where others have elements.
//! A table is stored as its transpose would be for a product, which lets tied weights share their bytes.

mod pack;
mod reader;
mod words;

pub(crate) use pack::pack;
pub(crate) use reader::{Block, Reader};
pub(crate) use words::{UNIT_WORDS, WORD_ROW_BYTES};

use modelc_ir::{ElementType, HalfScaling, Levels, Narrow, Op, Rounding, Scaling, Strided, Tensor};
use modelc_loops::PANEL;
use std::fmt;

/// Shorter blocks would spend more on their scales than they save.
const LEAST_BLOCK: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Encoding {
    Half(ElementType),
    /// Bytes are signed if they are centred. A row of nibbles is two words, with the even columns in the first.
    Levels {
        bits: usize,
        scaling: Scaling,
    },
}

/// How the panels of a narrow operand lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NarrowForm {
    encoding: Encoding,
    depth: usize,
    /// The rows of a block, but for the last. A block lies within the innermost loop of the reduction, unless it is
    /// the only one.
    pub(crate) block: usize,
    /// The codes are then unsigned.
    pub rounding: Option<Rounding>,
}

impl NarrowForm {
    /// For this view of the weights of a product, or of the table of a gather. None if they are better left as floats.
    pub fn of(op: &Op, view: &Strided, tensor: &Tensor) -> Option<Self> {
        let (narrow, rank) = (tensor.narrow()?, view.rank());
        let depth_axes = match op {
            Op::MatMul => rank - 2..rank - 1,
            Op::Conv { groups, .. } if *groups > 1 && view.dims[..2] == [*groups, 1] => return None,
            Op::Conv { .. } => 1..rank,
            Op::Gather { axis: 0 } if rank == 2 && view.dims[0] > 0 => 1..2,
            _ => return None,
        };
        let depth = view.dims[depth_axes.clone()].iter().product();
        let form = match narrow {
            Narrow::Half(halves) => Self { encoding: Encoding::Half(halves.ty()), depth, block: depth, rounding: None },
            Narrow::Levels(levels) => Self {
                encoding: Encoding::Levels { bits: levels.bits(), scaling: levels.scaling() },
                depth,
                block: block_along(levels, view, depth_axes)? * levels.scaling().blocks(),
                rounding: levels.rounding(),
            },
        };
        let is_readable = form.half_scaling().is_none() || form.has_a_kernel() && !matches!(op, Op::Conv { .. });
        (depth > 0 && is_readable && form.panel_bytes() < PANEL * depth * size_of::<f32>()).then_some(form)
    }

    /// Whether halves for scales come as they do in one of GGUF's types.
    fn has_a_kernel(&self) -> bool {
        let Some(HalfScaling { has_minimum, blocks, multiplier_bits }) = self.half_scaling() else { return false };
        let is_known = matches!(
            (self.bits(), self.block / blocks, has_minimum, multiplier_bits),
            (8, 32, false, 0) | (2..=6, 32, _, 0) | (2..=6, 16 | 32, _, 8) | (2..=6, 16 | 32, true, 4)
        );
        is_known && self.block.is_multiple_of(Rounding::UNIT) && self.depth.is_multiple_of(self.block)
    }

    /// The type of the packed buffer.
    pub(crate) fn element(&self) -> ElementType {
        match self.encoding {
            Encoding::Levels { bits: 8, scaling: Scaling::Centred } if self.rounding.is_none() => ElementType::I8,
            _ => ElementType::U8,
        }
    }

    pub fn panel_bytes(&self) -> usize {
        self.depth * self.row_bytes() + self.blocks() * self.scaling_bytes()
    }

    pub(crate) fn bits(&self) -> usize {
        match self.encoding {
            Encoding::Half(_) => 16,
            Encoding::Levels { bits, .. } => bits,
        }
    }

    pub(crate) fn is_bf16(&self) -> bool {
        self.encoding == Encoding::Half(ElementType::BF16)
    }

    pub(crate) fn scaling(&self) -> Option<Scaling> {
        match self.encoding {
            Encoding::Half(_) => None,
            Encoding::Levels { scaling, .. } => Some(scaling),
        }
    }

    fn half_scaling(&self) -> Option<HalfScaling> {
        if let Scaling::Halves(halves) = self.scaling()? { Some(halves) } else { None }
    }

    /// The type of a block's scales, and of its zero points or minima if it has them.
    fn scale_type(&self) -> ElementType {
        match self.scaling() {
            Some(Scaling::Shifted(ty)) => ty,
            Some(Scaling::Halves(_)) => ElementType::F16,
            _ => ElementType::F32,
        }
    }

    /// The zero point of all its codes, unless each block has its own.
    pub(crate) fn centre(&self) -> Option<f32> {
        self.scaling()?.centre(self.bits())
    }

    pub(crate) fn has_minimum(&self) -> bool {
        self.scaling().is_some_and(Scaling::has_minimum)
    }

    /// Whether a stored zero stands for something else.
    pub(crate) fn has_offset(&self) -> bool {
        self.scaling().is_some() && self.element() == ElementType::U8
    }

    pub(crate) fn row_bytes(&self) -> usize {
        PANEL * self.bits() / 8
    }

    pub(crate) fn scaling_bytes(&self) -> usize {
        self.scaling().map_or(0, |scaling| PANEL * scaling.bytes())
    }

    pub(crate) fn blocks(&self) -> usize {
        self.depth.div_ceil(self.block)
    }

    /// Whether a tile can sum the stored numbers as they are, and scale the sums.
    pub(crate) fn scales_last(&self) -> bool {
        self.scaling().is_some() && !self.has_offset() && self.blocks() == 1
    }

    /// The instructions that widening a vector takes in a tile.
    pub(crate) fn instructions(&self) -> usize {
        match self.encoding {
            Encoding::Half(ElementType::F16) => 1,
            Encoding::Half(_) => 2,
            Encoding::Levels { .. } => 3 - usize::from(self.scales_last()),
        }
    }

    /// The registers that a tile of so many vectors keeps for widening.
    pub(crate) fn registers(&self, vectors: usize) -> usize {
        let scales = usize::from(self.scaling().is_some() && !self.scales_last());
        vectors * (scales + usize::from(self.has_offset())) + usize::from(self.bits() == 4)
    }
}

/// How many steps of the reduction share a scale. A convolution takes its channels innermost.
fn block_along(levels: &Levels, view: &Strided, depth_axes: std::ops::Range<usize>) -> Option<usize> {
    let whole = Strided::row_major(levels.dims());
    let is_a_box = view.rank() == whole.rank()
        && view.strides.iter().zip(&whole.strides).all(|(own, stride)| *own == 0 || own == stride)
        && depth_axes
            .clone()
            .all(|axis| (view.dims[axis], view.strides[axis]) == (whole.dims[axis], whole.strides[axis]));
    let (dims, block) = (whole.dims.get(depth_axes.clone()).filter(|_| is_a_box)?, &levels.block()[depth_axes]);
    let depth = dims.iter().product();
    let stays_within_a_tap = dims[0] == depth || dims[0].is_multiple_of(block[0]);
    if block == dims { Some(depth) } else { (stays_within_a_tap && block[0] >= LEAST_BLOCK).then_some(block[0]) }
}

impl fmt::Display for NarrowForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rounding.is_some() {
            return write!(f, "{} against bytes", Self { rounding: None, ..*self });
        }
        match self.encoding {
            Encoding::Half(ty) => write!(f, "{ty}"),
            Encoding::Levels { bits, .. } if self.blocks() == 1 => write!(f, "int{bits}"),
            Encoding::Levels { bits, .. } => write!(f, "int{bits} in blocks of {}", self.block),
        }
    }
}
