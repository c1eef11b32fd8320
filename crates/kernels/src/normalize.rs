//! Softmax, layer norm and RMS norm: a few passes over one line while it is in the cache.

use crate::context::Context;
use crate::formula::unary;
use crate::line::{Fold, Line};
use crate::map::memory_order;
use crate::place::{At, Place, coalesce, nest, vectors};
use crate::sink::Sink;
use modelc_ir::{Reduction, Unary};
use modelc_loops::{Builder, LoopKind};

/// Runs `body` for each line along `axis`, or for each vector of them where another axis is the contiguous one.
fn each_line(b: &mut Builder, cx: &Context, axis: usize, body: &mut dyn FnMut(&mut Builder, &Line, &Place, &Sink)) {
    let (x, mut dims) = (&cx.inputs[0], cx.problem.dims().to_vec());
    let others: Vec<_> = memory_order(&dims, &cx.sink.output).into_iter().filter(|&other| other != axis).collect();
    let mut others = coalesce(&mut dims, &others, cx.sink.places().chain([x]));
    let across = others.pop_if(|other| cx.sink.output.stride(*other) == 1);
    let lanes = cx.lanes(x.ty);
    let mut line = |b: &mut Builder, at: &At, across| {
        let (x, sink) = (x.open(b, "x_at", at), cx.sink.open(b, at));
        body(b, &Line { ty: x.ty, dims: &dims, axes: &[axis], lanes, across }, &x, &sink);
    };
    nest(b, LoopKind::Parallel, &dims, &others, &At::ORIGIN, &mut |b, at| match across {
        None => line(b, at, Vec::new()),
        Some(other) => vectors(b, other, dims[other], lanes, &mut |b, start, span| {
            line(b, &at.plus(other, start.get(other)), vec![(0, span)]);
        }),
    });
}

pub(crate) fn softmax(b: &mut Builder, cx: &Context, axis: usize) {
    let dims = cx.problem.dims();
    let mut scratch = None;
    each_line(b, cx, axis, &mut |b, line, x, sink| {
        let powers = scratch.get_or_insert_with(|| {
            let (mut strides, width) = (vec![1; dims.len()], if line.across.is_empty() { 1 } else { line.lanes });
            strides[axis] = width as isize;
            cx.scratch(dims[axis] * width, strides)
        });
        let greatest = line.fold(b, Fold::MaxOfNumbers, &mut |b, at, span| x.load(b, at, span)).remove(0);
        let sum = line.fold(b, Fold::With(Reduction::Sum), &mut |b, at, span| {
            let below = x.load(b, at, span) - &greatest;
            let power = unary(b, Unary::Exp, below);
            let power = b.bind("weight", power);
            powers.store(b, at, span, power.clone());
            power
        });
        let scale = b.bind("scale", sum[0].like(1.0) / &sum[0]);
        line.each(b, &mut |b, at, span| {
            let share = powers.load(b, at, span) * &scale;
            sink.put(b, at, span, share);
        });
    });
}

pub(crate) fn norm(b: &mut Builder, cx: &Context, axis: usize, centred: bool, epsilon: f64) {
    let share = 1.0 / cx.problem.dims()[axis] as f64;
    each_line(b, cx, axis, &mut |b, line, x, sink| {
        let mean = centred.then(|| {
            let sum = line.fold(b, Fold::With(Reduction::Sum), &mut |b, at, span| x.load(b, at, span)).remove(0);
            b.bind("mean", sum * share)
        });
        let mut deviation = |b: &mut Builder, at: &At, span| match &mean {
            Some(mean) => x.load(b, at, span) - mean,
            None => x.load(b, at, span),
        };
        let squares = line.fold(b, Fold::Squares, &mut deviation).remove(0);
        let scale = b.bind("scale", squares.like(1.0) / squares.mul_add(share, epsilon).sqrt());
        line.each(b, &mut |b, at, span| {
            let normal = deviation(b, at, span) * &scale;
            sink.put(b, at, span, normal);
        });
    });
}
