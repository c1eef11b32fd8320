//! Primitives that have nothing to do: their input is empty, or their output is their input.

use crate::rewrite::Rewriter;
use modelc_ir::{ElementType, Node, Op, Reduction, Scalar, ValueId, WindowAxis};

/// What the reduction gives over no elements.
pub(crate) fn identity_of(reduction: Reduction, ty: ElementType) -> Scalar {
    match reduction {
        Reduction::Sum => Scalar::zero(ty),
        Reduction::Product => Scalar::from_i128(ty, 1),
        Reduction::Max => ty.lowest(),
        Reduction::Min => ty.highest(),
    }
}

pub(super) fn fill_for_empty_input(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let result = g.result(node);
    if g[*node.inputs.first()?].elements() > 0 {
        return None;
    }
    match node.op {
        Op::MatMul | Op::Conv { .. } => g.filled(Scalar::zero(result.ty), &result.shape),
        Op::Reduce { reduction, .. } | Op::Pool { reduction, .. } => {
            g.filled(identity_of(reduction, result.ty), &result.shape)
        }
        Op::Pad { .. } => g.broadcast(node.inputs[1], &result.shape),
        _ => None,
    }
}

pub(super) fn drop_identity(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first()?;
    let unchanged = match &node.op {
        Op::Reduce { .. } | Op::Pad { .. } => g[x].shape == g.result(node).shape,
        Op::Scan { axis, .. } => g[x].shape[*axis] == 1,
        Op::Pool { window, .. } => window.iter().all(|axis| *axis == WindowAxis::POINT),
        Op::Concat { .. } => node.inputs.len() == 1,
        Op::Scatter { .. } => g[node.inputs[1]].elements() == 0,
        _ => false,
    };
    (unchanged && g[x].ty == g.result(node).ty).then_some(x)
}

/// Leaves out empty parts, and takes in the parts of a `Concat` along the same axis.
pub(super) fn flatten_concat(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    /// A long chain is flattened in pieces, so that the time stays linear.
    const MAX_PARTS: usize = 256;
    let Op::Concat { .. } = node.op else { return None };
    let mut parts = Vec::new();
    for &input in node.inputs.iter().filter(|&&input| g[input].elements() > 0) {
        match g.sole_producer(input).filter(|inner| inner.op == node.op && inner.inputs.len() < MAX_PARTS) {
            Some(inner) => parts.extend(&inner.inputs),
            None => parts.push(input),
        }
    }
    if parts == node.inputs { None } else { g.op(node.op.clone(), &parts) }
}
