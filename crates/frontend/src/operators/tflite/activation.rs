//! Functions of one tensor.

use super::fixed_point;
use super::prelude::*;
use super::sigmoid::{self, Curve};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("ABS", Numbers, abs),
    builtin("BUCKETIZE", Numbers, bucketize),
    builtin("CEIL", QUANTIZED, |g, node| real(g, node, |x| x.ceil())),
    builtin("COS", QUANTIZED, |g, node| real(g, node, |x| x.cos())),
    builtin("ELU", QUANTIZED, |g, node| real(g, node, |x| x.less(0.0).select(x.exp() - 1.0, x))),
    builtin("EXP", QUANTIZED, |g, node| real(g, node, |x| x.exp())),
    builtin("FLOOR", QUANTIZED, |g, node| real(g, node, |x| x.floor())),
    builtin("GELU", QUANTIZED, gelu),
    builtin("HARD_SWISH", QUANTIZED, hard_swish),
    builtin("LEAKY_RELU", QUANTIZED, leaky_relu),
    builtin("LOG", QUANTIZED, |g, node| real(g, node, |x| x.log())),
    builtin("LOGICAL_NOT", Bools, |g, node| plain(g, node, |x| !x)),
    builtin("LOGISTIC", QUANTIZED, |g, node| s_curve(g, node, Curve::Logistic)),
    builtin("NEG", Numbers, |g, node| real(g, node, |x| -x)),
    builtin("RELU", QUANTIZED, |g, node| rectify(g, node, Activation::RELU)),
    builtin("RELU6", QUANTIZED, relu6),
    builtin("RELU_0_TO_1", QUANTIZED, |g, node| rectify(g, node, Activation(0.0, 1.0))),
    builtin("RELU_N1_TO_1", QUANTIZED, |g, node| rectify(g, node, Activation(-1.0, 1.0))),
    builtin("ROUND", QUANTIZED, |g, node| real(g, node, |x| x.round())),
    builtin("RSQRT", QUANTIZED, rsqrt),
    builtin("SIGN", Numbers, |g, node| real(g, node, |x| x.greater(0).cast(x.ty()) - x.less(0).cast(x.ty()))),
    builtin("SIN", QUANTIZED, |g, node| real(g, node, |x| x.sin())),
    builtin("SQRT", QUANTIZED, |g, node| real(g, node, |x| x.sqrt())),
    builtin("SQUARE", Numbers, |g, node| real(g, node, |x| x * x)),
    builtin("TANH", QUANTIZED, |g, node| s_curve(g, node, Curve::Tanh)),
];

fn plain(g: &mut Builder, node: &Node, write: impl for<'a> FnOnce(Expr<'a>) -> Expr<'a>) -> Result<ValueId> {
    Ok(g.map([node.input(0)?], |[x]| write(x))?)
}

/// The quantization of the input and the output, unless the input's numbers stand for themselves.
fn scales(g: &Builder, node: &Node) -> Result<Option<(Affine, Affine)>> {
    Affine::operand(g, node, 0)?.map(|input| Ok((input, Affine::output(node)?))).transpose()
}

/// A function whose table for 8 bits is worked out in floats.
fn real(g: &mut Builder, node: &Node, write: impl for<'a> FnOnce(Expr<'a>) -> Expr<'a>) -> Result<ValueId> {
    let Some((input, output)) = scales(g, node)? else { return plain(g, node, write) };
    tabulate(g, node.input(0)?, |q| rounded(output, write(input.real(q))))
}

fn rounded(output: Affine, real: Expr<'_>) -> Expr<'_> {
    output.nearest(real * Trained(f64::from(1.0 / output.scale)))
}

/// An entry of a table: Micro's, unless coarse scales take that more than a step from the real result.
fn checked<'a>(output: Affine, micro: Expr<'a>, real: Expr<'a>) -> Expr<'a> {
    let real = rounded(output, real);
    (micro.cast(I32) - real.cast(I32)).abs().greater(1).select(real, micro)
}

/// How many of the rising boundaries each element reaches.
fn bucketize(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, boundaries) = (node.input(0)?, node.required::<Vec<f64>>("boundaries")?);
    ensure!(boundaries.is_sorted(), "its boundaries must rise");
    let x = if Affine::given(g, node, 0).is_some() { real_values(g, node, 0)? } else { x };
    let (axis, ty) = (g[x].rank(), if g[x].ty == ElementType::F64 { g[x].ty } else { F32 });
    let boundaries = g.constant(Tensor::from_fn(ty, [boundaries.len()], |n| Scalar::from_f64(ty, boundaries[n])));
    let x = unsqueeze(g, x, axis)?;
    let reached = g.map([x, boundaries], |[x, boundary]| (!x.cast(ty).less(boundary)).cast(I32))?;
    let counts = g.reduce(reached, Reduction::Sum, &[axis])?;
    squeeze(g, counts, &[axis])
}

fn gelu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let slope = (2.0 / std::f64::consts::PI).sqrt();
    match node.flag("approximate", false)? {
        true => real(g, node, |x| x * 0.5 * (((x + x * x * x * 0.044715) * slope).tanh() + 1.0)),
        false => real(g, node, |x| x.gelu()),
    }
}

fn abs(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let Some((input, output)) = scales(g, node)? else { return plain(g, node, |x| x.abs()) };
    let factor = Multiplier::new(input.wide_scale() / output.wide_scale())?;
    plain(g, node, |q| output.store(factor.apply(input.centre(q).abs()), Activation::NONE))
}

/// Integers that stand for zero or less give the greatest result.
fn rsqrt(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    const BITS: i64 = 20;
    let Some((input, output)) = scales(g, node)? else { return plain(g, node, |x| 1.0 / x.sqrt()) };
    let factor = Multiplier::new(1.0 / (input.wide_scale().sqrt() * output.wide_scale()))?;
    let factor = Multiplier { exponent: factor.exponent - BITS, ..factor };
    tabulate(g, node.input(0)?, |q| {
        let x = input.centre(q);
        let (mantissa, exponent) = fixed_point::inverse_root(x);
        let steps = factor.apply(fixed_point::scale_by(x.like(1), mantissa, exponent + BITS));
        output.store(x.greater(0).select(steps, fixed_point::ONE), Activation::NONE)
    })
}

fn rectify(g: &mut Builder, node: &Node, bounds: Activation) -> Result<ValueId> {
    let Some((input, output)) = scales(g, node)? else { return plain(g, node, |x| bounds.apply(x)) };
    let factor = Multiplier::new(input.wide_scale() / output.wide_scale())?;
    plain(g, node, |q| output.store_scaled(input.centre(q), factor, bounds))
}

/// Micro only clamps, which will do where the output has the input's scale.
fn relu6(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    match scales(g, node)? {
        Some((input, output)) if input.ty != U8 && input.is_near(output) => {
            plain(g, node, |q| input.clamp(q, Activation::RELU6))
        }
        _ => rectify(g, node, Activation::RELU6),
    }
}

fn leaky_relu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let alpha: f64 = node.required("alpha")?;
    let Some((input, output)) = scales(g, node)? else { return plain(g, node, |x| x.less(0.0).select(x * alpha, x)) };
    let above = Multiplier::new(input.wide_scale() / output.wide_scale())?;
    let below = Multiplier::new(input.wide_scale() * alpha / output.wide_scale())?;
    tabulate(g, node.input(0)?, |q| {
        let x = input.centre(q);
        output.store(x.less(0).select(below.apply(x), above.apply(x)), Activation::NONE)
    })
}

/// Integers take 16-bit steps: the input at the output's scale, times a gate that goes from 0 at -3 to 1 at 3.
fn hard_swish(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    fn exact(x: Expr<'_>) -> Expr<'_> {
        x * (x + 3.0).clamp(0.0, 6.0) / 6.0
    }
    let has_kernel = |(input, output): &(Affine, Affine)| input.ty != I16 && input.scale / 128.0 < output.scale;
    let Some((input, output)) = scales(g, node)?.filter(has_kernel) else { return real(g, node, exact) };
    let fine = input.scale / 128.0;
    let (to_output, to_gate) =
        (Multiplier::new((fine / output.scale).into())?, Multiplier::new((fine / (3.0 / 32768.0)).into())?);
    fn times(x: Expr<'_>, factor: Multiplier) -> Expr<'_> {
        (x * factor.short_mantissa() + (1i64 << 14)) >> 15
    }
    tabulate(g, node.input(0)?, |q| {
        let x = input.centre(q) * 128;
        let gate = match to_gate.exponent {
            up @ 1.. => saturate(times(saturate(x * (1i64 << (up - 1)), I16), to_gate) * 2, I16),
            down => shift_rounding(times(x, to_gate), -down),
        };
        let gated = ((gate + 32768) >> 1) * times(x, to_output) / 32768;
        let micro = output.store(shift_rounding(gated, -to_output.exponent.min(0)), Activation::NONE);
        checked(output, micro, exact(input.real(q)))
    })
}

/// Micro's kernels take the result to span its type.
fn s_curve(g: &mut Builder, node: &Node, curve: Curve) -> Result<ValueId> {
    let (x, is_tanh) = (node.input(0)?, curve == Curve::Tanh);
    let has_kernel = |(input, output): &(Affine, Affine)| match input.ty {
        I8 if is_tanh => output.is_near(Affine { ty: I8, scale: 1.0 / 128.0, zero: 0 }) && input.scale < 8.0,
        I8 => output.is_near(Affine { ty: I8, scale: 1.0 / 256.0, zero: -128 }) && input.scale < 8.0,
        I16 => output.is_near(Affine::FRACTION) && input.zero == 0 && input.scale < 2.0,
        _ => false,
    };
    let Some((input, output)) = scales(g, node)?.filter(has_kernel) else { return real(g, node, |x| curve.exact(x)) };
    if input.ty == I16 {
        // A scale that is nearly one of the table's own counts as that.
        let own: &[f64] = if is_tanh { &[1.0 / 4096.0, 1.0 / 2048.0] } else { &[1.0 / 4096.0] };
        let near = own.iter().find(|&own| (input.wide_scale() / own).log2().abs() < 1e-3);
        return sigmoid::apply(g, curve, x, near.copied().unwrap_or(input.wide_scale()));
    }
    // The argument has 4 integer bits. Where they would not do, the result is at its limit.
    let factor = Multiplier::new(input.wide_scale() * f64::from(1 << 27))?;
    let radius = (15i64 << 27) >> factor.exponent.max(0);
    tabulate(g, x, |q| {
        let x = input.centre(q);
        let y = match curve {
            Curve::Tanh => shift_rounding(fixed_point::tanh(factor.apply(x)), 24),
            Curve::Logistic => shift_rounding(fixed_point::logistic(factor.apply(x)), 23) - 128,
        };
        let micro = x.less_or_equal(-radius).select(x.like(-128), x.less(radius).select(saturate(y, I8), 127));
        checked(output, micro.cast(I8), curve.exact(input.real(q)))
    })
}
