//! Products whose depth is open: each row of the result is a weighted sum of the right operand's rows.

use crate::context::Context;
use crate::place::{At, Place, Span, groups, nest};
use crate::sink::Sink;
use modelc_loops::{Builder, Expr, Index, LoopKind, Type};

/// Enough independent sums to keep the arithmetic units busy.
const COLUMNS: usize = 8;

pub(crate) fn generate(b: &mut Builder, cx: &Context) {
    let (lens, left) = (cx.lens(&cx.problem.outputs[0]), &cx.problem.inputs[0]);
    let (rank, depth) = (lens.len(), cx.len(left, left.view.rank() - 1));
    let rows: Vec<_> = (0..rank - 1).collect();
    nest(b, LoopKind::Parallel, &lens, &rows, &At::ORIGIN, &mut |b, row| {
        let matrix = cx.inputs[1].ranked(rank).moved(&At(row.0[..rank - 2].to_vec()));
        weigh_rows(b, cx, [&cx.inputs[0].ranked(rank).moved(row), &matrix], &depth, &cx.sink.moved(row));
    });
}

/// One row of the problem's output. Places have its rank, and `weights` runs along the last axis.
pub(crate) fn weigh_rows(b: &mut Builder, cx: &Context, [weights, matrix]: [&Place; 2], depth: &Index, sink: &Sink) {
    let (across, lanes) = (cx.problem.dims().len() - 1, cx.lanes(weights.ty));
    groups(b, "column", cx.problem.dims()[across], COLUMNS * lanes, &mut |b, column, columns| {
        let (spans, zero) =
            (Span::covering(across, columns, lanes), Expr::number(Type { element: weights.ty, lanes }, 0));
        let sums: Vec<_> = spans.iter().map(|_| b.variable("acc", zero.clone())).collect();
        let first = At::ORIGIN.plus(across, column);
        b.reduction("k", depth, |b, k| {
            let weight = weights.load(b, &At::ORIGIN.plus(across, &k), Span::ONE).splat(lanes);
            let (weight, row) = (b.bind("a", weight), matrix.open(b, "row", &first.plus(across - 1, k)));
            for (&sum, &(start, span)) in sums.iter().zip(&spans) {
                let value = row.load(b, &At::ORIGIN.plus(across, start), span).splat(lanes);
                b.assign(sum, weight.mul_add(&value, sum.get()));
            }
        });
        for (sum, &(start, span)) in sums.iter().zip(&spans) {
            sink.put(b, &first.plus(across, start), span, sum.get());
        }
    });
}
