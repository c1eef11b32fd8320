//! Shortens chains of views, and turns copies that only select elements into views.

use crate::rewrite::Rewriter;
use modelc_ir::{Dim, Node, Op, Strided, ValueId};

/// Drops a view that changes nothing, and joins one to a view of its own kind.
pub(crate) fn compose_views(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let composed = g.view(&node.op, *node.inputs.first()?)?;
    g.if_other(composed, node)
}

/// Views that together leave every element where it was are one reshape.
pub(super) fn cancel_views(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    const MAX_CHAIN: usize = 6;
    let moves = |op: &Op| matches!(op, Op::Reshape { .. } | Op::Transpose { .. });
    let (mut chain, mut base) = (vec![&node.op], *node.inputs.first().filter(|_| moves(&node.op))?);
    let base = loop {
        let view = g.producer(base).filter(|view| moves(&view.op) && chain.len() < MAX_CHAIN)?;
        chain.push(&view.op);
        base = view.inputs[0];
        let seen = chain.iter().rev().try_fold(Strided::row_major(&g.dims(base)?), |seen, op| seen.viewed(op));
        if seen.is_some_and(|seen| seen.is_row_major()) {
            break base;
        }
    };
    g.reshape(base, &g.result(node).shape)
}

/// Constant indices that are in range and evenly spaced.
pub(super) fn slice_for_gather(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (&Op::Gather { axis }, &[data, indices]) = (&node.op, &node.inputs[..]) else { return None };
    let size = g[data].shape[axis].as_fixed()? as i128;
    let places = g[indices].constant.as_ref()?.iter().map(|index| {
        let index = index.to_i128();
        (-size..size).contains(&index).then(|| index.rem_euclid(size) as isize)
    });
    let places = places.collect::<Option<Vec<_>>>()?;
    let first = *places.first()?;
    let step = places.get(1).map_or(1, |second| second - first);
    if step == 0 || places.windows(2).any(|pair| pair[1] - pair[0] != step) {
        return None;
    }
    let rows = g.slice_axis(data, axis, first as usize, places.len(), step)?;
    g.reshape(rows, &g.result(node).shape)
}

/// A slice that lies within one part of a `Concat` reads that part.
pub(super) fn slice_from_concat(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let Op::Slice { starts, steps, shape } = &node.op else { return None };
    let concat = g.producer(node.inputs[0])?;
    let Op::Concat { axis } = concat.op else { return None };
    let first = starts[axis].as_fixed()?;
    let last = first.checked_add_signed(steps[axis].checked_mul(shape[axis].as_fixed()? as isize - 1)?)?;
    let mut offset = 0;
    for &part in &concat.inputs {
        let span = offset..offset + g[part].shape[axis].as_fixed()?;
        if span.contains(&first) && span.contains(&last) {
            let mut starts = starts.clone();
            starts[axis] = Dim::from(first - offset);
            return g.slice(part, &starts, steps, shape);
        }
        offset = span.end;
    }
    None
}

/// Brings a softmax over rows next to what computes them, where attention looks for it.
pub(crate) fn softmax_before_reshape(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::Softmax { axis }, shape) = (&node.op, &g.result(node).shape) else { return None };
    let x = g.viewed_by(node.inputs[0], |op| matches!(op, Op::Reshape { .. }))?;
    if axis + 1 != shape.len() || g[x].shape.last() != shape.last() || node.epilogue.is_some() {
        return None;
    }
    let softmax = g.op(Op::Softmax { axis: g[x].rank() - 1 }, &[x])?;
    g.reshape(softmax, shape)
}
