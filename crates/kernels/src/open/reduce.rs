//! Reductions over open axes. The innermost is folded in stretches of fixed lengths.

use super::groups;
use crate::context::Context;
use crate::formula::{self, combine, identity};
use crate::line::{Fold, Line};
use crate::map::memory_order;
use crate::place::{self, At, Span, coalesce, nest};
use modelc_ir::Reduction;
use modelc_loops::{Builder, Expr, Index, LoopKind, Type};

/// How many vectors of results are gathered in one pass over the input.
const COLUMNS: usize = 8;

pub(super) fn generate(b: &mut Builder, cx: &Context, reduction: Reduction, axes: &[usize]) {
    let (x, sink, mut lens) = (&cx.inputs[0], &cx.sink, cx.lens(&cx.problem.inputs[0]));
    let order = memory_order(cx.problem.inputs[0].dims(), x);
    let (reduced, kept): (Vec<_>, Vec<_>) = order.into_iter().partition(|axis| axes.contains(axis));
    let mut reduced = coalesce(&mut lens, &reduced, [x]);
    let mut kept = coalesce(&mut lens, &kept, sink.places().chain([x]));
    let along = reduced.pop().unwrap_or_else(|| {
        lens.push(Index::from(1));
        lens.len() - 1
    });
    let across = kept.pop_if(|axis| x.stride(*axis) == 1 && lens[*axis].as_constant().is_some());
    let element = formula::accumulator(reduction, x.ty);
    let lanes = if across.is_some() || x.stride(along) == 1 { cx.lanes(element) } else { 1 };
    let widths = match (lens[along].as_constant(), across) {
        (Some(len), _) => vec![len as usize],
        (None, Some(_)) => vec![16, 1],
        (None, None) => vec![16 * lanes, lanes, 1],
    };
    let fold = |b: &mut Builder, at: &At, across: &[(usize, Span)]| {
        let ty = Type { element, lanes: if across.is_empty() { 1 } else { lanes } };
        let nothing = Expr::number(ty, Expr::constant(identity(reduction, element)));
        let totals: Vec<_> = (0..across.len().max(1)).map(|_| b.variable("all", nothing.clone())).collect();
        nest(b, LoopKind::Reduction, &lens, &reduced, at, &mut |b, at| {
            groups(b, "stretch", &lens[along], &widths, &mut |b, start, len| {
                let (x, dims) = (x.open(b, "x_at", &at.plus(along, start)), vec![len; along + 1]);
                let lanes = if len == 1 { ty.lanes } else { lanes };
                let line = Line { ty: element, dims: &dims, axes: &[along], lanes, across: across.to_vec() };
                let parts =
                    line.fold(b, Fold::With(reduction), &mut |b, at, span| x.load(b, at, span).convert(element));
                for (&total, part) in totals.iter().zip(parts) {
                    let updated =
                        combine(b, reduction, total.get(), if across.is_empty() { part.lane(0) } else { part });
                    b.assign(total, updated);
                }
            });
        });
        totals
    };
    nest(b, LoopKind::Parallel, &lens, &kept, &At::ORIGIN, &mut |b, at| match across {
        None => {
            let total = fold(b, at, &[])[0].get();
            sink.put(b, at, Span::ONE, formula::reduced(reduction, x.ty, total));
        }
        Some(axis) => place::groups(b, "j", lens[axis].constant as usize, COLUMNS * lanes, &mut |b, start, len| {
            let (at, spans) = (at.plus(axis, start), Span::covering(axis, len, lanes));
            let totals = fold(b, &at, &spans);
            let mut sink = sink.open(b, &at);
            for (total, (start, span)) in totals.into_iter().zip(spans) {
                sink.store(b, &At::ORIGIN.plus(axis, start), span, formula::reduced(reduction, x.ty, total.get()));
            }
        }),
    });
}
