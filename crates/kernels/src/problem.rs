//! What a kernel is asked to compute. It is the kernel cache's key, so it holds everything that shapes the code.

use crate::NarrowForm;
use crate::place::ROW_AXIS;
use modelc_ir::{ElementType, Formula, Op, Strided, Window, WindowAxis};

/// The least that is worth asking for as [`Problem::lean`].
pub const LEAST_WORKSPACE: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub ty: ElementType,
    /// Counted from the lowest element, whose address is the kernel's argument.
    pub view: Strided,
    /// The buffer holds only this many rows of an image: row `r` lies where row `r % ring` would.
    pub ring: Option<usize>,
    /// Known at compile time, and so free to be packed. Set for the weights of a product and a narrow or tied table only.
    pub constant: bool,
    /// A constant of `F32` is packed in fewer bits.
    pub narrow: Option<NarrowForm>,
    /// The axes that may be shorter in a run than the view has them, each with the number of the kernel's parameter
    /// that gives its length.
    pub open: Vec<(usize, usize)>,
}

impl Operand {
    pub fn new(ty: ElementType, view: &Strided) -> Self {
        let view = Strided { offset: view.offset - view.span().start, ..view.clone() };
        Self { ty, view, ring: None, constant: false, narrow: None, open: Vec::new() }
    }

    pub fn dims(&self) -> &[usize] {
        &self.view.dims
    }

    /// How many elements the buffer spans.
    pub fn span(&self) -> usize {
        self.ring.map_or(self.view.span(), |rows| self.view.narrowed(ROW_AXIS, 0, rows).span()).end as usize
    }
}

/// A kernel's parameters are the inputs, the extras, the outputs and its workspace if it has one; then, for a
/// band, its first row and the row after its last; then the lengths of the open axes.
///
/// An output may be the very memory of an extra, or of an input of a `Map`, `Softmax` or `Normalize`, if their
/// views are equal. `Scatter` takes indices and updates only, and changes its output in place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub op: Op,
    pub inputs: Vec<Operand>,
    pub epilogue: Option<Formula>,
    /// The epilogue's further operands.
    pub extras: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// It computes a range of output rows that is given at run time. A `Reduce` over the rows takes that range of them.
    pub banded: bool,
    /// A band starts at a multiple of this many rows, and ends at one or with the image. No such block of rows wraps
    /// round a ring, except that of an input under a window of several rows.
    pub grain: usize,
    /// Memory is short: the kernel's workspace should be near this many bytes, even if it is slower for that.
    pub lean: Option<usize>,
    /// A product by `BF16` weights may round its other operand to that type.
    pub may_round_to_bf16: bool,
    /// Any two weights of an integer product's column, times unsigned bytes, have a sum that fits 16 bits.
    pub has_small_weights: bool,
}

impl Problem {
    pub(crate) fn dims(&self) -> &[usize] {
        self.outputs[0].dims()
    }

    /// The number of the input that may be packed.
    pub fn weights(&self) -> usize {
        usize::from(!matches!(self.op, Op::Gather { .. }))
    }

    pub fn narrow(&self) -> Option<NarrowForm> {
        self.inputs.get(self.weights())?.narrow
    }

    pub fn window(&self) -> Option<&Window> {
        match &self.op {
            Op::Conv { window, .. } | Op::Pool { window, .. } => Some(window),
            _ => None,
        }
    }

    pub fn is_depthwise(&self) -> bool {
        matches!(self.op, Op::Conv { groups, .. } if groups > 1 && groups == self.dims()[1] && groups == self.inputs[0].dims()[1])
    }

    pub fn is_pointwise(&self) -> bool {
        matches!(&self.op, Op::Conv { window, groups: 1 } if window.iter().all(|axis| *axis == WindowAxis::POINT))
    }

    /// The multiply-adds that the definition of the operator has.
    pub fn macs(&self) -> u64 {
        let depth = |operand: usize| *self.inputs[operand].dims().last().expect("a matrix") as u64;
        let results = self.outputs[0].view.len() as u64;
        match &self.op {
            Op::MatMul => results * depth(0),
            Op::Conv { .. } => results * self.inputs[1].dims()[1..].iter().product::<usize>() as u64,
            Op::Attention(_) => results / depth(2) * depth(1) * (depth(0) + depth(2)),
            _ => 0,
        }
    }
}
