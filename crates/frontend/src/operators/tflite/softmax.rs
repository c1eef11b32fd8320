//! Softmax along the last axis, in floats and in fixed point.

use super::fixed_point::{exp_of_negative, highest_bit, multiply, reciprocal, shift_rounding_by};
use super::prelude::*;
use crate::operators::reduction::log_softmax;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("LOG_SOFTMAX", Floats, |g, node| {
        let x = node.input(0)?;
        log_softmax(g, x, axis_of(-1, g[x].rank())?)
    }),
    builtin("SOFTMAX", QUANTIZED, softmax),
];

fn softmax(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, beta) = (node.input(0)?, node.float("beta", 1.0)?);
    let axis = axis_of(-1, g[x].rank())?;
    if g[x].ty.is_float() {
        let x = if beta == 1.0 { x } else { g.map([x], |[x]| x * beta)? };
        return Ok(g.op(Op::Softmax { axis }, &[x])?);
    }
    let (step, ty) = (Affine::input(g, node, 0)?.wide_scale() * beta, output_type(node)?);
    ensure!(step > 0.0 && is_quantized(ty), "its beta must be positive, and its output quantized");
    let most = g.reduce(x, Reduction::Max, &[axis])?;
    let below = g.map([x, most], |[x, most]| most.cast(I32) - x.cast(I32))?;
    if g[x].ty == I16 { of_16_bits(g, below, axis, step) } else { of_8_bits(g, below, axis, step, ty) }
}

/// `below` is each element's distance from the greatest, in units of `step`. The result spans its whole type.
fn of_8_bits(g: &mut Builder, below: ValueId, axis: usize, step: f64, ty: ElementType) -> Result<ValueId> {
    // Exponents have 5 integer bits. Where they would not do, the power is zero.
    let factor = Multiplier::new((step * f64::from(1 << 26)).min(i32::MAX.into()))?;
    let radius = (31i64 << 26) >> factor.exponent.max(0);
    let distances = g.constant(Tensor::new([256], (0..256i64).collect()));
    let table = g.map([distances], |[distance]| {
        distance.less_or_equal(radius).select(exp_of_negative(factor.apply(-distance), 5), 0).cast(I32)
    })?;
    let powers = look_up(g, table, below)?;
    let terms = g.map([powers], |[power]| shift_rounding(power.cast(I64), 12))?;
    let sum = g.reduce(terms, Reduction::Sum, &[axis])?;
    // The sum has 19 fractional bits, and is divided by as a power of two times a number from 1 to 2.
    let top = g.map([sum], |[sum]| highest_bit(sum))?;
    let share = g.map([sum, top], |[sum, top]| reciprocal(sum, top))?;
    Ok(g.map([powers, share, top], |[power, share, top]| {
        let steps = shift_rounding_by(multiply(power.cast(I64), share), top + (12 - i64::from(ty.bits())));
        saturate(steps + limits(ty).0, ty).cast(ty)
    })?)
}

fn of_16_bits(g: &mut Builder, below: ValueId, axis: usize, step: f64) -> Result<ValueId> {
    let factor = Multiplier::new(step / (10.0 / 65535.0))?;
    let places = g.map([below], |[below]| (factor.apply(-below) + 65535).clamp(0, 65535))?;
    let powers = interpolate(g, places, [-10.0, 0.0], |x| f64::from(x).exp() as f32)?;
    let sum = g.reduce(powers, Reduction::Sum, &[axis])?;
    let top = g.map([sum], |[sum]| highest_bit(sum))?;
    let places = g.map([sum, top], |[sum, top]| {
        ((((sum << (top.like(30) - top)) + (1i64 << 13)) >> 14) - 65536).clamp(0, 65535)
    })?;
    let share = interpolate(g, places, [0.0, 1.0], |x| 1.0 / (1.0 + x))?;
    Ok(g.map([powers, share, top], |[power, share, top]| {
        ((power * share + (top.like(1) << (top - 1))) >> top).clamp(0, 32767).cast(I16)
    })?)
}

/// A function with 15 fractional bits, as 512 straight pieces. `places` go from 0 to 65535 over the range.
fn interpolate(g: &mut Builder, places: ValueId, [low, high]: [f32; 2], function: fn(f32) -> f32) -> Result<ValueId> {
    let width = (high - low) / 512.0;
    let at = |x: f32| function(x) * 32768.0;
    // Each knot gives way by half of its piece's error in the middle.
    let knot = |n: u16| {
        let x = low + f32::from(n) * width;
        let (start, end) = (at(x).round(), at(low + f32::from(n + 1) * width));
        let error = ((start + end) / 2.0).round() - at(x + width / 2.0).round();
        (start - (error / 2.0).round()) as i16
    };
    let knots: Vec<_> = (0..512).map(knot).chain([at(high).round() as i16]).collect();
    let [starts, ends] = [&knots[..512], &knots[1..]].map(|part| g.constant(Tensor::new([512], part.to_vec())));
    let pieces = g.map([places], |[place]| (place >> 7).cast(I32))?;
    let (start, end) = (look_up(g, starts, pieces)?, look_up(g, ends, pieces)?);
    Ok(g.map([places, start, end], |[place, start, end]| {
        start.cast(I64) + (((end.cast(I64) - start.cast(I64)) * (place & 127) + 64) >> 7)
    })?)
}
