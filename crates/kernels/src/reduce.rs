//! Sums, products, minima and maxima over any axes of a strided tensor.

use crate::context::Context;
use crate::formula;
use crate::line::{Fold, Line};
use crate::map::memory_order;
use crate::place::{At, Span, coalesce, groups, nest};
use modelc_ir::Reduction;
use modelc_loops::{Builder, LoopKind};

/// How many vectors of results are gathered in one pass over the input.
const COLUMNS: usize = 8;

pub(crate) fn generate(b: &mut Builder, cx: &Context, reduction: Reduction, axes: &[usize]) {
    let (x, sink, mut dims) = (&cx.inputs[0], &cx.sink, cx.problem.inputs[0].dims().to_vec());
    let (reduced, kept): (Vec<_>, Vec<_>) = memory_order(&dims, x).into_iter().partition(|axis| axes.contains(axis));
    let mut reduced = coalesce(&mut dims, &reduced, [x]);
    let mut kept = coalesce(&mut dims, &kept, sink.places().chain([x]));
    if reduced.is_empty() {
        // A line needs an axis, if only of one element.
        reduced.push(dims.len());
        dims.push(1);
    }
    let across = kept.pop_if(|axis| x.stride(*axis) == 1);
    let contiguous = across.is_some() || x.stride(reduced[reduced.len() - 1]) == 1;
    let ty = formula::accumulator(reduction, x.ty);
    let lanes = if contiguous { cx.lanes(ty) } else { 1 };
    let fold = |b: &mut Builder, at: &At, across: Vec<(usize, Span)>| {
        let x = x.open(b, "x_at", at);
        let line = Line { ty, dims: &dims, axes: &reduced, lanes, across };
        line.fold(b, Fold::With(reduction), &mut |b, at, span| x.load(b, at, span).convert(ty))
    };
    nest(b, LoopKind::Parallel, &dims, &kept, &At::ORIGIN, &mut |b, at| match across {
        None => {
            let total = fold(b, at, Vec::new())[0].lane(0);
            sink.put(b, at, Span::ONE, formula::reduced(reduction, x.ty, total));
        }
        Some(axis) => groups(b, "j", dims[axis], COLUMNS * lanes, &mut |b, start, len| {
            let (at, spans) = (at.plus(axis, start), Span::covering(axis, len, lanes));
            let totals = fold(b, &at, spans.clone());
            let mut sink = sink.open(b, &at);
            for (total, (start, span)) in totals.into_iter().zip(spans) {
                sink.store(b, &At::ORIGIN.plus(axis, start), span, formula::reduced(reduction, x.ty, total));
            }
        }),
    });
}
