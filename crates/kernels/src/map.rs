//! The strided map: all elementwise work, broadcasts, fills, copies and transposes.

use crate::context::Context;
use crate::formula::evaluate;
use crate::place::{At, LINE, Place, Span, coalesce, groups, nest, vectors};
use crate::vectorize::vectorizes_where;
use crate::{Optimize, bytes};
use modelc_ir::{Formula, Scalar, Strided, Term};
use modelc_loops::{Builder, Expr, Index, LoopKind};

pub(crate) fn generate(b: &mut Builder, cx: &Context, formula: &Formula) {
    let lens = cx.lens(&cx.problem.outputs[0]);
    let inputs: Vec<_> = cx.inputs.iter().map(|input| input.ranked(lens.len())).collect();
    map(b, cx, formula, &lens, &inputs, &cx.outputs[0]);
}

pub(crate) fn copy(b: &mut Builder, cx: &Context, dims: &[impl Clone + Into<Index>], from: &Place, to: &Place) {
    map(b, cx, &Formula::identity(to.ty), dims, std::slice::from_ref(from), to);
}

/// A copy into another type.
pub(crate) fn cast(b: &mut Builder, cx: &Context, dims: &[usize], from: &Place, to: &Place) {
    let formula = Formula::build(|scope| scope.input(0, from.ty).cast(to.ty)).expect("numbers can be cast");
    map(b, cx, &formula, dims, std::slice::from_ref(from), to);
}

pub(crate) fn clear(b: &mut Builder, cx: &Context, dims: &[impl Clone + Into<Index>], to: &Place) {
    let zero = Formula::build(|scope| scope.constant(Scalar::zero(to.ty))).expect("a constant is well typed");
    map(b, cx, &zero, dims, &[], to);
}

/// The axes in the order in which the place lies in memory, outermost first.
pub(crate) fn memory_order(dims: &[usize], place: &Place) -> Vec<usize> {
    Strided::new(dims.to_vec(), place.strides.clone(), 0).layout().0
}

fn map(
    b: &mut Builder,
    cx: &Context,
    formula: &Formula,
    lens: &[impl Clone + Into<Index>],
    inputs: &[Place],
    output: &Place,
) {
    let mut lens: Vec<Index> = lens.iter().cloned().map(Into::into).collect();
    let order = memory_order(&Vec::from_iter(lens.iter().map(|len| b.bounds(len).1 as usize)), output);
    let mut axes = match formula.uses_position() {
        true => order.into_iter().filter(|&axis| lens[axis].as_constant() != Some(1)).collect(),
        false => coalesce(&mut lens, &order, inputs.iter().chain([output])),
    };
    let element = |b: &mut Builder, inputs: &[Place], output: &Place, origin: &At, at: &At, span: Span| {
        let value = evaluate(b, formula, &mut |b, term| match term {
            Term::Input(n) => inputs[n].load(b, at, span),
            Term::Position(axis) => Expr::index(origin.get(axis) + at.get(axis)),
            _ => unreachable!("only inputs and positions are leaves"),
        });
        output.store(b, at, span, value);
    };
    let Some(inner) = axes.pop() else { return element(b, inputs, output, &At::ORIGIN, &At::ORIGIN, Span::ONE) };
    let varies = |term| match term {
        Term::Input(n) => inputs[n].stride(inner) != 0,
        _ => term == Term::Position(inner),
    };
    let lanes = if output.stride(inner) == 1 && vectorizes_where(formula, varies) { cx.isa.lanes() } else { 1 };
    let is_plain_copy = formula.is_identity() && inputs[0].stride(inner) == 1 && output.stride(inner) == 1;
    let register = bytes::per_register(cx.isa, output).filter(|_| is_plain_copy);
    let fixed = |len: &Index| len.as_constant().map(|len| len as usize);
    let line = |b: &mut Builder, origin: &At, len: Index| {
        let inputs: Vec<_> = inputs.iter().map(|input| input.open(b, "x_at", origin)).collect();
        let output = output.open(b, "y_at", origin);
        match register.zip(fixed(&len)).filter(|(register, len)| len >= register) {
            Some((register, len)) => {
                bytes::cover(b, len, register, if cx.optimize == Optimize::Speed { 4 } else { 1 }, &mut |b, at| {
                    let words = b.load_words(inputs[0].buffer, &inputs[0].offset + &at, register / 4);
                    b.store_words(output.buffer, &output.offset + at, words);
                })
            }
            None => vectors(b, inner, len, lanes, &mut |b, at, span| element(b, &inputs, &output, origin, at, span)),
        }
    };
    // A transposed input is walked along its own rows, a cache line of the output at a time.
    let long = fixed(&lens[inner]).filter(|&len| len > 4 * LINE);
    let transposed = long.and(inputs.iter().find(|input| input.stride(inner).unsigned_abs() > LINE));
    let across = transposed.and_then(|input| axes.iter().position(|&axis| input.stride(axis) == 1));
    let across = across.map(|position| axes.remove(position)).zip(long);
    nest(b, LoopKind::Parallel, &lens, &axes, &At::ORIGIN, &mut |b, at| match across {
        None => line(b, at, lens[inner].clone()),
        Some((axis, len)) => groups(b, "block", len, LINE, &mut |b, start, len| {
            b.parallel("i", &lens[axis], |b, i| line(b, &at.plus(inner, &start).plus(axis, i), len.into()));
        }),
    });
}
