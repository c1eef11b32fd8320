//! Joins elementwise nodes into one loop.

use super::hoist::Views;
use super::{is_integer_product, is_small_enough};
use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::{Dim, Node, Op, Shape, Term, ValueId};
use modelc_kernels::vectorizes;

/// A loop over no more elements than this costs little even without vectors.
const FEW_ELEMENTS: usize = 128;

/// Takes in the `Map`s that compute the operands of a `Map`.
pub(super) fn merge_producers(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (map, shape) = (Elementwise::of(node)?, &g.result(node).shape);
    let mut work = map.clone();
    for &operand in &map.inputs {
        work = merged(g, &work, operand, shape).unwrap_or(work);
    }
    if work == map { None } else { g.map(&work, shape) }
}

pub(super) fn merge_across_views(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (map, shape) = (Elementwise::of(node)?, &g.result(node).shape);
    map.inputs.iter().find_map(|&operand| {
        let views = Views::behind(g, operand);
        let is_map = matches!(g.sole_producer(views.base)?.op, Op::Map { .. });
        let work = (is_map && !views.is_empty() && g[operand].shape == *shape).then(|| views.hoist(g, &map))??;
        let base_shape = g[views.base].shape.clone();
        let work = merged(g, &work, views.base, &base_shape)?;
        let result = g.map(&work, &base_shape)?;
        views.replay(g, result)
    })
}

/// Nearest upsampling is a reshape of a broadcast, which takes a copy. A `Map` before the reshape takes none.
pub(super) fn read_repeats_in_place(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (map, shape) = (Elementwise::of(node)?, &g.result(node).shape);
    map.inputs.iter().find_map(|&operand| {
        let views = Views::behind(g, operand);
        let small = g.viewed_by(views.base, |op| matches!(op, Op::Broadcast { .. }))?;
        let mut work = (!views.is_empty() && g[operand].shape == *shape).then(|| views.hoist(g, &map))??;
        work.inputs.iter_mut().filter(|input| **input == views.base).for_each(|input| *input = small);
        let result = g.map(&work, &g[views.base].shape.clone())?;
        views.replay(g, result)
    })
}

/// The work with the `Map` that computes one operand inside it, if that computes nothing more often.
fn merged(g: &Rewriter, outer: &Elementwise, operand: ValueId, shape: &Shape) -> Option<Elementwise> {
    let inner = Elementwise::of(g.local_producer(operand)?)?;
    let from = &g[operand].shape;
    let same_elements =
        if inner.formula.uses_position() { from == shape } else { Dim::product(from) == Dim::product(shape) };
    if !same_elements || g.uses(operand) > 1 && !is_widening_cast(&inner) || narrows_sums(g, &inner) {
        return None;
    }
    let work = g.substituted(outer, operand, &inner).filter(|work| is_small_enough(g, work))?;
    let loses_vectors = !vectorizes(&work.formula) && (vectorizes(&inner.formula) || vectorizes(&outer.formula));
    (!loses_vectors || g[operand].elements() <= FEW_ELEMENTS).then_some(work)
}

/// Such work is left for its product's epilogue. Merged into the sum of two products, it would have one of them store
/// its wide sums.
fn narrows_sums(g: &Rewriter, work: &Elementwise) -> bool {
    let is_sums = |&input: &ValueId| {
        g.sole_producer(Views::behind(g, input).base).is_some_and(|node| is_integer_product(g, node))
    };
    work.formula.ty().bytes() < 4 && work.inputs.iter().any(is_sums)
}

/// Reading the narrow input again is cheaper than reading the result.
fn is_widening_cast(work: &Elementwise) -> bool {
    matches!(work.formula.terms(), [(Term::Input(_), from), (Term::Cast(_), to)] if from.bytes() <= to.bytes())
}
