//! Axes whose length is given at run time, and which kernels take them. Operands keep the strides of their bounds, and
//! nothing past an axis's length is read or written. The padding after an open axis starts at the input's length.

use crate::{Operand, Problem};
use modelc_ir::Op;

impl Operand {
    pub fn is_open(&self, axis: usize) -> bool {
        self.open.iter().any(|&(own, _)| own == axis)
    }

    /// Whether the axis so many places from the end is open, the last being 1.
    pub(crate) fn is_open_from_end(&self, places: usize) -> bool {
        self.is_open(self.view.rank() - places)
    }
}

impl Problem {
    pub(crate) fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.inputs.iter().chain(&self.extras).chain(&self.outputs)
    }

    pub fn is_open(&self) -> bool {
        self.operands().any(|operand| !operand.open.is_empty())
    }

    /// Whether the kernel can take the length of this axis of its output at run time.
    pub fn follows(&self, axis: usize) -> bool {
        let rank = self.dims().len();
        match &self.op {
            Op::Map { .. } | Op::Reduce { .. } => true,
            Op::MatMul if self.inputs[0].is_open_from_end(1) => axis != rank - 1,
            Op::MatMul => {
                let right = &self.inputs[1].view;
                let is_shared = (axis + right.rank()).checked_sub(rank).is_none_or(|own| right.dims[own] == 1);
                axis != rank - 1 && (axis == rank - 2 || is_shared)
            }
            Op::Attention(_) => axis == rank - 2,
            Op::Conv { .. } | Op::Pool { .. } => axis >= 2,
            Op::Scan { axis: own, .. } => axis == *own,
            Op::Scatter { .. } => true,
            Op::Forest(_) => axis == 0,
            _ => false,
        }
    }

    /// What stays open although the kernel needs it fixed, once every axis that it does not follow is.
    pub fn unfollowed(&self) -> Option<&'static str> {
        let inputs = &self.inputs;
        match &self.op {
            Op::Conv { .. } if inputs[0].is_open(1) || !inputs[1].open.is_empty() => Some("channels or filters"),
            Op::Attention(_) if inputs[0].is_open_from_end(1) || inputs[2].is_open_from_end(1) => Some("features"),
            Op::MatMul if inputs[0].is_open_from_end(1) && inputs[0].ty.bytes() < 4 => Some("depth of narrow integers"),
            _ => None,
        }
    }
}
