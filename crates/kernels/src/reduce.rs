//! Sums, products, minima and maxima over any axes of a strided tensor.

use crate::context::Context;
use crate::formula::{self, combine, identity};
use crate::line::{Fold, Line};
use crate::map::memory_order;
use crate::place::{At, Span, coalesce, groups, nest, stretches};
use modelc_ir::Reduction;
use modelc_loops::{Builder, Expr, LoopKind, Type};

/// How many vectors of results are gathered in one pass over the input.
const COLUMNS: usize = 8;

pub(crate) fn generate(b: &mut Builder, cx: &Context, reduction: Reduction, axes: &[usize]) {
    let (x, sink, mut lens) = (&cx.inputs[0], &cx.sink, cx.lens(&cx.problem.inputs[0]));
    let order = memory_order(cx.problem.inputs[0].dims(), x);
    let (reduced, kept): (Vec<_>, Vec<_>) = order.into_iter().partition(|axis| axes.contains(axis));
    let mut reduced = coalesce(&mut lens, &reduced, [x]);
    let mut kept = coalesce(&mut lens, &kept, sink.places().chain([x]));
    if reduced.is_empty() {
        // A line needs an axis, if only of one element.
        reduced.push(lens.len());
        lens.push(1.into());
    }
    let is_fixed = |axis: &usize| lens[*axis].as_constant().is_some();
    let dims: Vec<_> = lens.iter().map(|len| b.bounds(len).1 as usize).collect();
    let across = kept.pop_if(|axis| x.stride(*axis) == 1 && is_fixed(axis));
    let (&along, outer) = reduced.split_last().expect("a line has an axis");
    let element = formula::accumulator(reduction, x.ty);
    let lanes = if across.is_some() || x.stride(along) == 1 { cx.lanes(element) } else { 1 };
    let fold_line = |b: &mut Builder, at: &At, line: Line| {
        let x = x.open(b, "x_at", at);
        line.fold(b, Fold::With(reduction), &mut |b, at, span| x.load(b, at, span).convert(element))
    };
    let fold = |b: &mut Builder, at: &At, spans: Vec<(usize, Span)>| {
        if reduced.iter().all(is_fixed) {
            return fold_line(b, at, Line { ty: element, dims: &dims, axes: &reduced, lanes, across: spans });
        }
        // Over open axes, the innermost is folded in stretches of fixed lengths.
        let widths = match across {
            _ if is_fixed(&along) => vec![dims[along]],
            Some(_) => vec![16, 1],
            None => vec![16 * lanes, lanes, 1],
        };
        let ty = Type { element, lanes: across.map_or(1, |_| lanes) };
        let nothing = Expr::number(ty, Expr::constant(identity(reduction, element)));
        let totals: Vec<_> = (0..spans.len().max(1)).map(|_| b.variable("all", nothing.clone())).collect();
        nest(b, LoopKind::Reduction, &lens, outer, at, &mut |b, at| {
            stretches(b, "stretch", &lens[along], &widths, &mut |b, start, len| {
                let (dims, lanes) = (vec![len; along + 1], if len == 1 { ty.lanes } else { lanes });
                let line = Line { ty: element, dims: &dims, axes: &[along], lanes, across: spans.clone() };
                for (&total, part) in totals.iter().zip(fold_line(b, &at.plus(along, start), line)) {
                    let updated =
                        combine(b, reduction, total.get(), if across.is_some() { part } else { part.lane(0) });
                    b.assign(total, updated);
                }
            });
        });
        totals.iter().map(|total| total.get()).collect()
    };
    nest(b, LoopKind::Parallel, &lens, &kept, &At::ORIGIN, &mut |b, at| match across {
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
