//! Softmax along the last axis, in floats and in fixed point.

use super::fixed_point::{exp_of_negative, highest_bit, multiply, one_over_one_plus, reciprocal, shift_rounding_by};
use super::prelude::*;
use crate::operators::reduction::log_softmax;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

pub(crate) const OPERATORS: &[Operator] =
    &[builtin("LOG_SOFTMAX", QUANTIZED, logarithm), builtin("SOFTMAX", QUANTIZED, softmax)];

fn softmax(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, beta) = (node.input(0)?, node.float("beta", 1.0)?);
    let axis = axis_of(-1, g[x].rank())?;
    // Micro's kernels take the result to span its type.
    let has_kernel = |(input, output): &(Affine, Affine)| {
        let spanning = Affine { scale: 0.5f32.powi(output.ty.bits() as i32), zero: limits(output.ty).0, ..*output };
        // For 16 bits, no power is less than e^-10. Many of those add up.
        let has_floor = input.ty == I16 && input.wide_scale() * beta * 65535.0 > 10.0;
        let is_close = !has_floor || g[x].shape[axis].extent() as f64 * (-10f64).exp() < 1.0 / 256.0;
        beta > 0.0 && is_close && output.is_near(if input.ty == I16 { Affine::FRACTION } else { spanning })
    };
    let Some((input, output)) =
        Affine::given(g, node, 0).zip(Affine::declared(node.declared_output(0))).filter(has_kernel)
    else {
        return on_real_numbers(g, node, 0, |g, _, x| {
            let x = if beta == 1.0 { x } else { g.map([x], |[x]| x * beta)? };
            Ok(g.op(Op::Softmax { axis }, &[x])?)
        });
    };
    let (step, ty) = (input.wide_scale() * beta, output.ty);
    let below = below_greatest(g, x, axis)?;
    if g[x].ty == I16 { of_16_bits(g, below, axis, step) } else { of_8_bits(g, below, axis, step, ty) }
}

/// Each element's distance from the greatest.
fn below_greatest(g: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let most = g.reduce(x, Reduction::Max, &[axis])?;
    Ok(g.map([x, most], |[x, most]| most.cast(I32) - x.cast(I32))?)
}

/// The factor from steps to exponents with 5 integer bits, and the most steps for which those do.
fn to_exponents(step: f64) -> Result<(Multiplier, i64)> {
    let factor = Multiplier::new((step * f64::from(1 << 26)).min(i32::MAX.into()))?;
    Ok((factor, (31i64 << 26) >> factor.exponent.max(0)))
}

/// The powers of distances of 8 bits with 31 fractional bits, and their sum with 19.
fn powers_and_sum(g: &mut Builder, below: ValueId, axis: usize, step: f64) -> Result<(ValueId, ValueId)> {
    let (factor, radius) = to_exponents(step)?;
    let distances = g.constant(Tensor::new([256], (0..256i64).collect()));
    let table = g.map([distances], |[distance]| {
        distance.less_or_equal(radius).select(exp_of_negative(factor.apply(-distance), 5), 0).cast(I32)
    })?;
    let powers = look_up(g, table, below)?;
    let terms = g.map([powers], |[power]| shift_rounding(power.cast(I64), 12))?;
    Ok((powers, g.reduce(terms, Reduction::Sum, &[axis])?))
}

/// The results of Micro's kernel have 4 fractional bits, and their greatest value stands for zero.
fn logarithm(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let axis = axis_of(-1, g[x].rank())?;
    let output = Affine { ty: I8, scale: 1.0 / 16.0, zero: 127 };
    let has_kernel = Affine::output(node).is_ok_and(|declared| declared.is_near(output));
    let Some(input) = Affine::given(g, node, 0).filter(|input| has_kernel && input.ty == I8) else {
        return on_real_numbers(g, node, 0, |g, _, x| log_softmax(g, x, axis));
    };
    let step = input.wide_scale();
    let (below, (factor, _)) = (below_greatest(g, x, axis)?, to_exponents(step)?);
    let (_, sum) = powers_and_sum(g, below, axis, step)?;
    let log = g.map([sum], |[sum]| log_of_sum(sum))?;
    Ok(g.map([below, log], |[below, log]| {
        let steps = shift_rounding(factor.apply(-below).cast(I64) - log, 22);
        output.store(steps, Activation::NONE)
    })?)
}

/// From 19 fractional bits to 26, for a number from 1 on. It is split into half octaves and a rest between the root
/// of 1/2 and 1, whose logarithm is a ratio of polynomials.
fn log_of_sum(x: Expr<'_>) -> Expr<'_> {
    let fraction = |real: f64| (real * 2f64.powi(31)).round() as i64;
    let (centre, root) = (fraction(FRAC_1_SQRT_2.sqrt()), 2f64.sqrt().sqrt());
    let (top, lower_top) = (highest_bit(x), highest_bit(multiply(x, fraction(FRAC_1_SQRT_2))));
    let rest = (multiply(x << (top.like(30) - top), fraction(FRAC_1_SQRT_2)) * 2).min(x << (top.like(30) - lower_top));
    let rest = saturate(rest, I32);
    let quarter_octaves = (top * 4 - 75).max(lower_top * 4 - 73);
    let (mean, q) = ((rest + centre + 1) >> 1, (rest - centre) * 2);
    let square = multiply(q, q);
    let above = multiply(q, rest) + multiply(multiply(q, square), fraction(11.0 / 240.0 * root));
    let below = multiply(mean, q + fraction(2.0 / root - root) + multiply(square, fraction(root / 20.0)))
        + multiply(q, fraction(root / 4.0));
    let of_rest = multiply(shift_rounding(above, 6), one_over_one_plus(below));
    (multiply(quarter_octaves << 23, fraction(LN_2)) + of_rest) * 2
}

/// `below` is in units of `step`. The result spans its whole type.
fn of_8_bits(g: &mut Builder, below: ValueId, axis: usize, step: f64, ty: ElementType) -> Result<ValueId> {
    let (powers, sum) = powers_and_sum(g, below, axis, step)?;
    // The sum is divided by as a power of two times a number from 1 to 2.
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
