//! Kernels that walk one axis in order: running totals, the position of an extreme, and the top few.

use crate::context::Context;
use crate::formula::{combine, identity};
use crate::place::{At, Span, nest};
use modelc_ir::{Op, Reduction};
use modelc_loops::{Builder, Expr, Index, LoopKind};

/// Gives the body each position along some axes of these lengths, in a loop or on a thread of its own.
pub(crate) type Spread = fn(&mut Builder, &[Index], &[usize], &mut dyn FnMut(&mut Builder, &At));

pub(crate) const IN_A_LOOP: Spread = |b, lens, axes, body| nest(b, LoopKind::Parallel, lens, axes, &At::ORIGIN, body);

/// Gives the body the start of each line along the axis, and the line's length.
fn each_line(
    b: &mut Builder,
    cx: &Context,
    spread: Spread,
    axis: usize,
    body: &mut dyn FnMut(&mut Builder, &At, Index),
) {
    let lens = cx.lens(&cx.problem.inputs[0]);
    let others: Vec<_> = (0..lens.len()).filter(|&other| other != axis).collect();
    spread(b, &lens, &others, &mut |b, at| body(b, at, lens[axis].clone()));
}

pub(crate) fn generate(b: &mut Builder, cx: &Context, spread: Spread) {
    match cx.problem.op {
        Op::Scan { reduction, axis } => scan(b, cx, spread, reduction, axis),
        Op::ArgExtreme { axis, greatest, last_of_ties } => arg_extreme(b, cx, spread, axis, greatest, last_of_ties),
        Op::TopK { k, greatest } => top(b, cx, spread, k, greatest),
        ref op => unreachable!("{op} becomes views and copies, not a kernel"),
    }
}

fn is_nan(x: &Expr) -> Expr {
    !x.equals(x)
}

/// `a < b`, where NaN is greater than any number.
fn sorts_before(a: &Expr, b: &Expr) -> Expr {
    if a.ty.element.is_float() { a.less(b) | (is_nan(b) & a.equals(a)) } else { a.less(b) }
}

fn scan(b: &mut Builder, cx: &Context, spread: Spread, reduction: Reduction, axis: usize) {
    let x = &cx.inputs[0];
    each_line(b, cx, spread, axis, &mut |b, at, len| {
        let total = b.variable("total", Expr::constant(identity(reduction, x.ty)));
        b.serial("k", len, |b, k| {
            let next = x.load(b, &at.plus(axis, &k), Span::ONE);
            let updated = combine(b, reduction, total.get(), next);
            b.assign(total, updated);
            cx.sink.put(b, &at.plus(axis, k), Span::ONE, total.get());
        });
    });
}

fn arg_extreme(b: &mut Builder, cx: &Context, spread: Spread, axis: usize, greatest: bool, last_of_ties: bool) {
    let x = &cx.inputs[0];
    let beats = |a: &Expr, b: &Expr| match greatest {
        true => sorts_before(b, a),
        false if x.ty.is_float() => sorts_before(&-b, &-a),
        false => a.less(b),
    };
    each_line(b, cx, spread, axis, &mut |b, at, len| {
        let first = x.load(b, at, Span::ONE);
        let (best, position) = (b.variable("best", first), b.variable("position", Expr::constant(0i64)));
        b.range(LoopKind::Serial, "k", 1, &len, |b, k| {
            let next = x.load(b, &at.plus(axis, &k), Span::ONE);
            let next = b.bind("next", next);
            b.when(if last_of_ties { !beats(&best.get(), &next) } else { beats(&next, &best.get()) }, |b| {
                if b.bounds(&len).1 > 2 {
                    b.assign(best, &next);
                }
                b.assign(position, Expr::index(k));
            });
        });
        cx.sink.put(b, at, Span::ONE, position.get());
    });
}

/// Keeps the best so far sorted in the outputs, and inserts each element that beats the last of them.
fn top(b: &mut Builder, cx: &Context, spread: Spread, k: usize, greatest: bool) {
    let (x, values, positions, axis) = (&cx.inputs[0], &cx.outputs[0], &cx.outputs[1], cx.problem.dims().len() - 1);
    let beats = |a: &Expr, b: &Expr| if greatest { sorts_before(b, a) } else { sorts_before(a, b) };
    each_line(b, cx, spread, axis, &mut |b, at, len| {
        let slot = |index: Index| at.plus(axis, index);
        let read = |b: &mut Builder, name: &str, place: &crate::place::Place, index: Index| {
            let value = place.load(b, &slot(index), Span::ONE);
            b.bind(name, value)
        };
        b.serial("n", len, |b, n| {
            let next = read(b, "next", x, n.clone());
            let enters = b.variable("enters", Expr::constant(true));
            b.when(b.is_less(k - 1, &n), |b| {
                let worst = read(b, "worst", values, (k - 1).into());
                b.assign(enters, beats(&next, &worst));
            });
            b.when(enters.get(), |b| {
                let last = b.bind_index("last", n.at_most(k - 1));
                let free = b.variable("vacant", Expr::index(last.clone()));
                b.serial("back", last.clone(), |b, back| {
                    let from = &last - back - 1;
                    let held = read(b, "held", values, from.clone());
                    b.when(beats(&next, &held), |b| {
                        let position = positions.load(b, &slot(from.clone()), Span::ONE);
                        values.store(b, &slot(&from + 1), Span::ONE, held.clone());
                        positions.store(b, &slot(&from + 1), Span::ONE, position);
                        b.assign(free, Expr::index(from.clone()));
                    });
                });
                let free = slot(b.index_from("slot", free.get(), k));
                values.store(b, &free, Span::ONE, next.clone());
                positions.store(b, &free, Span::ONE, Expr::index(n.clone()));
            });
        });
    });
}
