//! A few queries, one at a time, as when text is generated. Keys and values are read where they lie.

use super::{Head, at};
use crate::gemm::Right;
use crate::line::{Fold, Line, horizontal};
use crate::math::exp_or_zero;
use crate::matmul::multiply_matrix;
use crate::place::{At, Place, Span, vectors};
use crate::sink::Sink;
use modelc_ir::ElementType::F32;
use modelc_ir::Reduction;
use modelc_loops::{Builder, Expr, Index, Type};

pub(super) fn generate(b: &mut Builder, head: &Head) {
    let Head { cx, k, v, keys, .. } = head;
    // With room to fill up the last vector.
    let row = cx.scratch(b.bounds(keys).1 as usize + cx.isa.lanes(), vec![0, 1]);
    b.parallel("query", &head.queries, |b, query| {
        let q = head.q.open(b, "q_at", &at(&query, 0));
        if k.stride(0) == 1 && keys.as_constant().is_some() {
            let right = (k.clone(), Right::Strided([k.stride(1), 1]));
            multiply_matrix(b, cx, [1.into(), keys.clone(), head.depth.into()], q, right, Sink::plain(row.clone()));
        } else {
            multiply_each_key(b, head, &q, &row);
        }
        soften(b, head, &query, &row.with_strides(vec![1]));
        let (right, sink) = ((v.clone(), Right::Strided([v.stride(0), v.stride(1)])), head.sink.moved(&at(query, 0)));
        multiply_matrix(b, cx, [1.into(), head.width.into(), keys.clone()], row.clone(), right, sink);
    });
}

fn multiply_each_key(b: &mut Builder, head: &Head, q: &Place, row: &Place) {
    let lanes = head.cx.isa.lanes();
    let line = Line { ty: F32, dims: &[1, head.depth], axes: &[1], lanes, across: Vec::new() };
    b.parallel("key", &head.keys, |b, key| {
        let k = head.k.open(b, "k_at", &at(&key, 0));
        let mut term =
            |b: &mut Builder, at: &At, span| q.load(b, at, span).splat(lanes) * k.load(b, at, span).splat(lanes);
        let product = line.fold(b, Fold::With(Reduction::Sum), &mut term)[0].lane(0);
        row.store(b, &at(0, key), Span::ONE, product);
    });
}

/// Turns a query's products into weights.
fn soften(b: &mut Builder, head: &Head, query: &Index, row: &Place) {
    let (keys, lanes) = (&head.keys, head.cx.isa.lanes());
    let (ty, whole) = (Type { element: F32, lanes }, Span { axis: 0, count: lanes, lanes });
    let masks: Vec<_> = head.masks.iter().map(|mask| mask.open(b, "mask", &at(0, query))).collect();
    vectors(b, 0, keys, lanes, &mut |b, at, span| {
        let product = row.load(b, at, span);
        let score = head.score(b, &product, &masks, at, span);
        row.store(b, at, span, score);
    });
    row.store(b, &at(keys, 0), whole, Expr::number(ty, f64::NEG_INFINITY));
    let each = |b: &mut Builder, body: &dyn Fn(&mut Builder, Expr) -> Option<Expr>| {
        b.serial("j", (keys + (lanes - 1)) / lanes, |b, j| {
            let (at, value) = (at(&j * lanes, 0), row.load(b, &at(j * lanes, 0), whole));
            body(b, value).into_iter().for_each(|changed| row.store(b, &at, whole, changed));
        })
    };
    let greatest = b.variable("most", Expr::number(ty, f64::NEG_INFINITY));
    each(b, &|b, score| {
        b.assign(greatest, greatest.get().max(score));
        None
    });
    let (greatest, sum) = (horizontal(b, Fold::MaxOfNumbers, greatest.get()), b.variable("sum", Expr::number(ty, 0)));
    each(b, &|b, score| {
        let power = exp_or_zero(b, score - &greatest);
        let power = b.bind("weight", power);
        b.assign(sum, sum.get() + &power);
        Some(power)
    });
    let sum = horizontal(b, Fold::With(Reduction::Sum), sum.get());
    let scale = b.bind("scale", sum.like(1.0) / &sum);
    each(b, &|b, power| Some(head.weight(b, power * &scale)));
}
