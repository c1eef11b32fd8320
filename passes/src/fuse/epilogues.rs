//! Gives a `Map` to the node that computes its operand, which applies it before storing each result.

use super::hoist::Views;
use super::{is_integer_product, is_small_enough};
use crate::rewrite::{Elementwise, Rewriter, aligned};
use modelc_ir::{ElementType, Epilogue, Node, Op, Reduction, ValueId};
use modelc_kernels::vectorizes;

fn takes_epilogue(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Conv { .. }
            | MatMul
            | Pool { .. }
            | Reduce { .. }
            | Softmax { .. }
            | Normalize { .. }
            | Gather { .. }
            | Attention(_)
    )
}

/// The kernel of an integer product takes any formula, which is worth it where its wide sums would be stored.
fn suits(g: &Rewriter, producer: &Node, map: &Elementwise) -> bool {
    let ty = |input: usize| g[producer.inputs[input]].ty;
    match producer.op {
        _ if is_integer_product(g, producer) => {
            let result = g[producer.outputs[0]].ty;
            vectorizes(&map.formula) || result.is_integer() && result.bytes() >= 4
        }
        Op::Pool { reduction, .. } | Op::Reduce { reduction, .. }
            if matches!(ty(0), ElementType::I8 | ElementType::U8) =>
        {
            reduction != Reduction::Product && vectorizes(&map.formula)
        }
        _ => ty(0) == ElementType::F32 && vectorizes(&map.formula),
    }
}

/// The fused node stands where the `Map` stood, so every other operand is ready. Of several producers the last
/// is taken, so that the order of the work stays as it was.
pub(super) fn into_producer(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (map, shape) = (
        Elementwise::of(node).filter(|map| !map.formula.uses_position() && !map.formula.can_fail())?,
        &g.result(node).shape,
    );
    let whole = map.inputs.iter().filter(|&&input| g[input].shape == *shape);
    let mut candidates: Vec<_> = whole.map(|&input| Views::behind(g, input)).collect();
    candidates.sort_by_key(|views| (views.is_empty(), views.base));
    candidates.iter().rev().find_map(|views| {
        let producer = g.sole_producer(views.base).filter(|producer| takes_epilogue(&producer.op))?.clone();
        let work = suits(g, &producer, &map).then(|| views.hoist(g, &map))??;
        let fused = extended(g, producer, work)?;
        views.replay(g, fused)
    })
}

/// The producer with the work after whatever epilogue it has.
fn extended(g: &mut Rewriter, producer: Node, mut work: Elementwise) -> Option<ValueId> {
    let mut bare = producer.outputs[0];
    if let Some(Epilogue { formula, inputs }) = producer.epilogue {
        bare = g.op(producer.op.clone(), &producer.inputs)?;
        let earlier = Elementwise { formula, inputs: [vec![bare], inputs].concat() };
        work = g.substituted(&work, producer.outputs[0], &earlier)?;
    }
    let Elementwise { formula, inputs } = work.led_by(bare).filter(|work| is_small_enough(g, work))?;
    g.fused(producer.op, &producer.inputs, Some(Epilogue { formula, inputs: inputs[1..].to_vec() }))
}

/// Work on rows gathered from a constant table is done on the table, if it is the same for every row.
pub(super) fn map_the_table(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let map = Elementwise::of(node).filter(|map| !map.formula.uses_position())?;
    let (variables, constants): (Vec<_>, Vec<_>) = map.inputs.iter().partition(|&&input| g[input].constant.is_none());
    let [rows] = variables[..] else { return None };
    let gather =
        g.sole_producer(rows).filter(|gather| gather.op == Op::Gather { axis: 0 } && gather.epilogue.is_none())?;
    let (table, indices, result) = (gather.inputs[0], gather.inputs[1], g.result(node));
    let (rank, index_rank) = (result.rank(), g[indices].rank());
    let is_own = g[table].constant.as_ref().is_some_and(|table| table.narrow().is_none()) && g.uses(table) == 1;
    // A table of narrow numbers stays narrow.
    if !is_own || g[rows].shape != result.shape || result.ty.bytes() > g[table].ty.bytes() || g.is_tied(table) {
        return None;
    }
    let mut work = map.clone();
    for input in &mut work.inputs {
        *input = if constants.contains(input) {
            let dims = aligned(&g.dims(*input)?, rank);
            let (by_row, within_row) = dims.split_at(index_rank);
            by_row.iter().all(|&dim| dim == 1).then(|| g.reshape_to(*input, within_row))??
        } else {
            table
        };
    }
    let table = g.map_operands(&work).filter(|&table| g[table].constant.is_some())?;
    g.op(Op::Gather { axis: 0 }, &[table, indices])
}
