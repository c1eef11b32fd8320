//! Moves broadcasts after the work on them, so that it is done once for each distinct element.

use crate::rewrite::{Elementwise, Rewriter, aligned};
use modelc_ir::{Dim, Node, Op, Shape, Term, ValueId, broadcast_shapes};

fn is_broadcast(op: &Op) -> bool {
    matches!(op, Op::Broadcast { .. })
}

/// A `Map` reads what a `Broadcast` reads, takes uniform constants into its simplified formula, and spans only
/// the axes along which something changes.
pub(crate) fn narrow_map(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (map, shape) = (Elementwise::of(node)?, &g.result(node).shape);
    let work = Elementwise::write(|scope| {
        Some(map.expand(scope, |input| g.read(scope, g.viewed_by(input, is_broadcast).unwrap_or(input))))
    })?;
    let mut narrow = vec![Dim::ONE; shape.len()];
    for &input in &work.inputs {
        narrow = broadcast_shapes(&narrow, &g[input].shape).ok()?;
    }
    for (term, _) in work.formula.terms() {
        if let Term::Position(axis) = *term {
            narrow[axis] = shape[axis].clone();
        }
    }
    if work == map && narrow == *shape && !work.formula.is_identity() || g.result(node).elements() == 0 {
        return None;
    }
    let small = g.map(&work, &narrow)?;
    g.broadcast(small, shape)
}

/// A view of a `Broadcast` becomes a `Broadcast` of a view.
pub(crate) fn view_before_broadcast(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let wide = *node.inputs.first().filter(|_| node.op.is_view() && g.result(node).elements() > 0)?;
    let small = g.viewed_by(wide, is_broadcast)?;
    let dims = aligned(&g.nominal_dims(small)?, g[wide].rank());
    let viewed = match &node.op {
        Op::Transpose { axes } => {
            let small = g.reshape_to(small, &dims)?;
            g.transpose(small, axes)?
        }
        Op::Slice { starts, steps, shape } => {
            let unless_repeated = |of: &Shape, repeated: Dim| -> Shape {
                of.iter().zip(&dims).map(|(dim, &size)| if size == 1 { &repeated } else { dim }.clone()).collect()
            };
            let small = g.reshape_to(small, &dims)?;
            g.slice(small, &unless_repeated(starts, Dim::ZERO), steps, &unless_repeated(shape, Dim::ONE))?
        }
        Op::Reshape { .. } => {
            let to = g.nominal(&g.result(node).shape)?;
            g.reshape_operand(small, &g.nominal_dims(wide)?, &to)?
        }
        _ => small,
    };
    g.broadcast(viewed, &g.result(node).shape)
}

/// Only a constant can be packed for a kernel, so repeated weights become one: without the repeats where a
/// `MatMul` broadcasts by itself, and else spelled out.
pub(crate) fn unbroadcast_weights(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    const MAX_ELEMENTS: usize = 1 << 24;
    let (Op::Conv { .. } | Op::MatMul, &[x, weights]) = (&node.op, &node.inputs[..]) else { return None };
    let small = g.viewed_by(weights, is_broadcast)?;
    let tensor = g[small].constant.clone()?;
    if node.op == Op::MatMul
        && let Some(product) = g.op(Op::MatMul, &[x, small]).filter(|&y| g[y].shape == g.result(node).shape)
    {
        return Some(product);
    }
    let broadcast = &g.producer(weights).filter(|_| g[weights].elements() <= MAX_ELEMENTS)?.op;
    let weights = g.constant(modelc_eval::apply(broadcast, &[tensor]).ok()?.pop()?);
    g.op(node.op.clone(), &[x, weights])
}
