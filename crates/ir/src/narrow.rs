//! The narrow form of an `F32` constant: the same numbers in fewer bits, which a kernel may store in their place.

use crate::{ElementType, Strided, Tensor};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Narrow {
    /// The tensor in `F16` or `BF16`. Every element is finite.
    Half(Tensor),
    Levels(Levels),
}

/// An element is `(code - zero_point) * scale`, with one scale and one zero point for each block of elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Levels {
    /// `U8`.
    codes: Tensor,
    /// `F32` like the zero points, with an element for each block.
    scales: Tensor,
    zero_points: Tensor,
    /// A block's size along each axis. The last one of an axis may be cut short.
    block: Vec<usize>,
    bits: usize,
    scaling: Scaling,
}

/// What must be stored for each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scaling {
    /// A scale: every zero point is half the number of levels.
    Centred,
    /// A scale and a zero point, each of this type: `BF16` if that holds them all, or else `F32`.
    Shifted(ElementType),
}

impl Scaling {
    pub fn bytes(self) -> usize {
        match self {
            Scaling::Centred => ElementType::F32.bytes(),
            Scaling::Shifted(ty) => 2 * ty.bytes(),
        }
    }
}

impl Narrow {
    /// What it takes to store, without padding.
    pub fn bytes(&self) -> usize {
        match self {
            Narrow::Half(halves) => halves.bytes().len(),
            Narrow::Levels(levels) => {
                (levels.codes.len() * levels.bits).div_ceil(8) + levels.scales.len() * levels.scaling.bytes()
            }
        }
    }

    pub fn bits(&self) -> usize {
        match self {
            Narrow::Half(_) => 16,
            Narrow::Levels(levels) => levels.bits,
        }
    }
}

impl Levels {
    /// The codes are `I8` or `U8`. They take four bits if they all fit a signed or an unsigned nibble.
    pub fn new(codes: &Tensor, scales: Tensor, zero_points: &Tensor, block: &[usize]) -> Self {
        let block: Vec<_> = block.iter().zip(codes.dims()).map(|(&len, &dim)| len.min(dim).max(1)).collect();
        let grid: Vec<_> = codes.dims().iter().zip(&block).map(|(dim, &len)| dim.div_ceil(len)).collect();
        assert!(scales.dims() == grid && zero_points.dims() == grid, "one scale and zero point for each block");
        let bytes: &[u8] = codes.bytes();
        let fit_nibbles = |shift: u8| bytes.iter().all(|code| code.wrapping_add(shift) < 16);
        let (bits, shift) = match codes.ty() {
            ElementType::I8 if fit_nibbles(8) => (4, 8),
            _ if fit_nibbles(0) => (4, 0),
            ElementType::I8 => (8, 128),
            _ => (8, 0),
        };
        let codes = match (codes.ty(), shift) {
            (ElementType::U8, 0) => codes.clone(),
            _ => Tensor::new(codes.dims(), bytes.iter().map(|code| code.wrapping_add(shift)).collect()),
        };
        let zeros: Vec<f32> = zero_points.to_vec::<f32>().into_iter().map(|zero| zero + f32::from(shift)).collect();
        let fit_bf16 = |numbers: &[f32]| numbers.iter().all(|number| number.to_bits() as u16 == 0);
        let scaling = if zeros.iter().all(|&zero| zero == f32::from(1u8 << (bits - 1))) {
            Scaling::Centred
        } else if fit_bf16(&zeros) && fit_bf16(&scales.to_vec()) {
            Scaling::Shifted(ElementType::BF16)
        } else {
            Scaling::Shifted(ElementType::F32)
        };
        Self { codes, scales, zero_points: Tensor::new(grid, zeros), block, bits, scaling }
    }

    pub fn codes(&self) -> &Tensor {
        &self.codes
    }

    pub fn scales(&self) -> &Tensor {
        &self.scales
    }

    pub fn zero_points(&self) -> &Tensor {
        &self.zero_points
    }

    pub fn block(&self) -> &[usize] {
        &self.block
    }

    pub fn bits(&self) -> usize {
        self.bits
    }

    pub fn scaling(&self) -> Scaling {
        self.scaling
    }

    /// The position among the scales of the block that holds the element at a row-major position.
    pub fn block_of(&self, mut position: usize) -> usize {
        let (dims, grid, mut found, mut step) = (self.codes.dims(), self.scales.dims(), 0, 1);
        for axis in (0..dims.len()).rev() {
            found += position % dims[axis] / self.block[axis] * step;
            (position, step) = (position / dims[axis], step * grid[axis]);
        }
        found
    }

    /// The numbers that it stands for, with itself as their narrow form unless a scale is not finite.
    pub fn into_floats(self) -> Tensor {
        let (scales, zeros) = (self.scales.to_vec::<f32>(), self.zero_points.to_vec::<f32>());
        let (dims, codes): (_, &[u8]) = (self.codes.dims(), self.codes.bytes());
        let (row, run) = (dims.last().map_or(1, |&dim| dim.max(1)), self.block.last().copied().unwrap_or(1));
        let mut floats = vec![0f32; codes.len()];
        for (number, (floats, codes)) in floats.chunks_mut(row).zip(codes.chunks(row)).enumerate() {
            let (mut block, mut left, mut at) = (self.block_of(number * row), run, 0);
            while at < row {
                floats[at] = (codes[at] as f32 - zeros[block]) * scales[block];
                (block, left) = if left == 1 { (block + 1, run) } else { (block, left - 1) };
                at += 1;
            }
        }
        let is_finite = scales.iter().chain(&zeros).all(|number| number.is_finite());
        Tensor::new(dims, floats).with_narrow(is_finite.then_some(Narrow::Levels(self)))
    }

    /// The same under other dims, if the blocks are still boxes there.
    pub fn reshaped(&self, to: &[usize]) -> Option<Self> {
        let from = self.codes.dims();
        let long = |dims: &[usize]| dims.iter().copied().filter(|&dim| dim != 1).collect::<Vec<_>>();
        let block: Vec<_> = if long(from) == long(to) {
            let mut kept = self.block.iter().zip(from).filter(|(_, dim)| **dim != 1).map(|(&len, _)| len);
            to.iter().map(|&dim| if dim == 1 { Some(1) } else { kept.next() }).collect::<Option<_>>()?
        } else if self.block.iter().zip(from).all(|(len, dim)| *len == 1 || len == dim) {
            let seen = Strided::row_major(self.scales.dims()).broadcast(from).reshaped(to)?;
            to.iter().zip(&seen.strides).map(|(&dim, &step)| if step == 0 { dim } else { 1 }).collect()
        } else {
            return None;
        };
        let grid: Vec<_> = to.iter().zip(&block).map(|(dim, &len)| dim.div_ceil(len.max(1))).collect();
        let (scales, zero_points) = (self.scales.reshaped(&grid[..]).ok()?, self.zero_points.reshaped(grid).ok()?);
        Some(Self { codes: self.codes.reshaped(to).ok()?, scales, zero_points, block, ..*self })
    }
}
