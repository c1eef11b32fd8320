//! Functions of one tensor, and conversions between types.

use super::fixed_point;
use super::prelude::*;
use super::sigmoid::{self, Curve};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("ABS", SIGNED, abs),
    builtin("CAST", Any, |g, node| Ok(g.cast(node.input(0)?, output_type(node)?)?)).moves_data(),
    builtin("CEIL", Floats, |g, node| plain(g, node, |x| x.ceil())),
    builtin("COS", Floats, |g, node| plain(g, node, |x| x.cos())),
    builtin("DEQUANTIZE", Numbers, dequantize).moves_data(),
    builtin("ELU", SIGNED_BYTES, |g, node| real(g, node, |x| x.less(0.0).select(x.exp() - 1.0, x))),
    builtin("EXP", SIGNED_BYTES, |g, node| real(g, node, |x| x.exp())),
    builtin("FLOOR", Floats, |g, node| plain(g, node, |x| x.floor())),
    builtin("GELU", BYTES, gelu),
    builtin("HARD_SWISH", BYTES, hard_swish),
    builtin("LEAKY_RELU", QUANTIZED, leaky_relu),
    builtin("LOG", Floats, |g, node| plain(g, node, |x| x.log())),
    builtin("LOGICAL_NOT", Bools, |g, node| plain(g, node, |x| !x)),
    builtin("LOGISTIC", QUANTIZED, |g, node| s_curve(g, node, Curve::Logistic)),
    builtin("NEG", Floats, |g, node| plain(g, node, |x| -x)),
    builtin("QUANTIZE", Numbers, quantize),
    builtin("RELU", QUANTIZED, |g, node| rectify(g, node, Activation::RELU)),
    builtin("RELU6", QUANTIZED, relu6),
    builtin("RELU_0_TO_1", BYTES, |g, node| rectify(g, node, Activation(0.0, 1.0))),
    builtin("RELU_N1_TO_1", BYTES, |g, node| rectify(g, node, Activation(-1.0, 1.0))),
    builtin("ROUND", Floats, |g, node| plain(g, node, |x| x.round())),
    builtin("RSQRT", SIGNED, rsqrt),
    builtin("SIN", Floats, |g, node| plain(g, node, |x| x.sin())),
    builtin("SQRT", Floats, |g, node| plain(g, node, |x| x.sqrt())),
    builtin("SQUARE", Floats, |g, node| plain(g, node, |x| x * x)),
    builtin("TANH", QUANTIZED, |g, node| s_curve(g, node, Curve::Tanh)),
];

fn plain(g: &mut Builder, node: &Node, write: impl for<'a> FnOnce(Expr<'a>) -> Expr<'a>) -> Result<ValueId> {
    Ok(g.map([node.input(0)?], |[x]| write(x))?)
}

/// The quantization of the input and the output, unless the input's numbers stand for themselves.
fn scales(g: &Builder, node: &Node) -> Result<Option<(Affine, Affine)>> {
    is_quantized(g[node.input(0)?].ty).then(|| Ok((Affine::input(g, node, 0)?, Affine::output(node)?))).transpose()
}

/// A function whose table for 8 bits is worked out in floats.
fn real(g: &mut Builder, node: &Node, write: impl for<'a> FnOnce(Expr<'a>) -> Expr<'a>) -> Result<ValueId> {
    let Some((input, output)) = scales(g, node)? else { return plain(g, node, write) };
    tabulate(g, node.input(0)?, |q| output.nearest(write(input.real(q)) * f64::from(1.0 / output.scale)))
}

fn gelu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let slope = (2.0 / std::f64::consts::PI).sqrt();
    match node.flag("approximate", false)? {
        true => real(g, node, |x| x * 0.5 * (((x + x * x * x * 0.044715) * slope).tanh() + 1.0)),
        false => real(g, node, |x| x.gelu()),
    }
}

fn quantize(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let output = Affine::output(node)?;
    if g[node.input(0)?].ty.is_float() {
        return plain(g, node, |x| output.nearest(x / output.wide_scale()));
    }
    let input = Affine::input(g, node, 0)?;
    let factor = Multiplier::new(input.wide_scale() / output.wide_scale())?;
    plain(g, node, |q| output.store_scaled(input.centre(q), factor, Activation::NONE))
}

fn dequantize(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    if g[x].ty.is_float() { Ok(g.cast(x, F32)?) } else { real_values(g, node, 0) }
}

/// What an input's integers stand for, with one scale or one for each channel.
pub(super) fn real_values(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    let (x, given) = (node.input(input)?, quantization(node.declared_input(input))?);
    let mut lists = [
        Tensor::new([given.scales.len()], given.scales.clone()),
        Tensor::new([given.scales.len()], given.zero_points.clone()),
    ]
    .map(|list| g.constant(list));
    for list in &mut lists {
        *list = match given.axis {
            Some(axis) => along_axis(g, *list, axis, g[x].rank())?,
            None => reshape(g, *list, &[])?,
        };
    }
    Ok(g.map([x, lists[0], lists[1]], |[q, scale, zero]| (q.cast(I32) - zero).cast(F32) * scale)?)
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

/// TensorFlow Lite Micro takes the output to have the input's scale.
fn relu6(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    match scales(g, node)? {
        Some((input, _)) if input.ty != U8 => {
            let (low, high) = input.bounds(Activation::RELU6);
            plain(g, node, |q| q.clamp(low, high))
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
    let Some((input, output)) = scales(g, node)? else {
        return plain(g, node, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0);
    };
    let fine = input.scale / 128.0;
    let (to_output, to_gate) =
        (Multiplier::new((fine / output.scale).into())?, Multiplier::new((fine / (3.0 / 32768.0)).into())?);
    ensure!(to_output.exponent <= 0, "its output's scale is too small");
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
        output.store(shift_rounding(gated, -to_output.exponent), Activation::NONE)
    })
}

fn s_curve(g: &mut Builder, node: &Node, curve: Curve) -> Result<ValueId> {
    let x = node.input(0)?;
    let is_tanh = curve == Curve::Tanh;
    if g[x].ty != I8 && g[x].ty != I16 {
        return real(g, node, |x| if is_tanh { x.tanh() } else { x.sigmoid() });
    }
    let input = Affine::input(g, node, 0)?;
    if input.ty == I16 {
        ensure!(input.zero == 0, "its 16-bit input must have no zero point");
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
        x.less_or_equal(-radius).select(x.like(-128), x.less(radius).select(saturate(y, I8), 127)).cast(I8)
    })
}
