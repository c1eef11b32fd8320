//! Operators that reduce or accumulate along axes.

use super::arithmetic::rescale_sum;
use super::fixed_point::{inverse_root, scale_by};
use super::prelude::*;
use super::products::centred;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("ARG_MAX", Numbers, |g, node| arg_extreme(g, node, true)).limited(AXES),
    builtin("ARG_MIN", Numbers, |g, node| arg_extreme(g, node, false)).limited(AXES),
    builtin("CUMSUM", FloatsAnd(&[I8, I32, I64]), cumsum).limited(AXES),
    builtin("L2_NORMALIZATION", SIGNED_BYTES, l2_normalization),
    builtin("MEAN", QUANTIZED, |g, node| sum(g, node, true)).limited(AXES),
    builtin("REDUCE_ALL", Bools, |g, node| {
        let bits = g.cast(node.input(0)?, U8)?;
        let (least, _) = reduce(g, node, bits, Reduction::Min)?;
        Ok(g.cast(least, ElementType::Bool)?)
    })
    .limited(AXES),
    builtin("REDUCE_MAX", Numbers, |g, node| extreme(g, node, Reduction::Max)).limited(AXES),
    builtin("REDUCE_MIN", Numbers, |g, node| extreme(g, node, Reduction::Min)).limited(AXES),
    builtin("SUM", Numbers, |g, node| sum(g, node, false)).limited(AXES),
];

const AXES: &str = "axes must be constant";

/// The result, and how many elements make each of its own. An axis may be named twice.
fn reduce(g: &mut Builder, node: &mut Node, x: ValueId, reduction: Reduction) -> Result<(ValueId, usize)> {
    let (named, sizes) = (node.constant_ints(g, 1)?, dims(g, x)?);
    let named = named.into_iter().map(|axis| axis_of(axis, sizes.len())).collect::<Result<Vec<_>>>()?;
    let axes: Vec<_> = (0..sizes.len()).filter(|axis| named.contains(axis)).collect();
    let y = if axes.is_empty() { x } else { g.reduce(x, reduction, &axes)? };
    let y = if node.flag("keep_dims", false)? { y } else { squeeze(g, y, &axes)? };
    Ok((y, axes.iter().map(|&axis| sizes[axis]).product()))
}

fn extreme(g: &mut Builder, node: &mut Node, reduction: Reduction) -> Result<ValueId> {
    let x = node.input(0)?;
    let is_rescaled = is_quantized(g[x].ty) && Affine::input(g, node, 0).ok() != Affine::output(node).ok();
    ensure!(!is_rescaled, "its output must have its input's scale and zero point");
    Ok(reduce(g, node, x, reduction)?.0)
}

fn sum(g: &mut Builder, node: &mut Node, is_mean: bool) -> Result<ValueId> {
    let x = node.input(0)?;
    if !is_quantized(g[x].ty) {
        let (sum, count) = reduce(g, node, x, Reduction::Sum)?;
        return Ok(if is_mean { g.map([sum], |[sum]| sum / count as f64)? } else { sum });
    }
    let (input, output) = (Affine::input(g, node, 0)?, Affine::output(node)?);
    let x = centred(g, x, input.zero, I32)?;
    let (sum, count) = reduce(g, node, x, Reduction::Sum)?;
    let mut factor = Multiplier::new(input.wide_scale() / output.wide_scale())?;
    if is_mean && count > 0 {
        // The count divides the factor: its power of two leaves the exponent, and the rest the mantissa.
        let bits = i64::from(count.ilog2()).min(32).min(31 + factor.exponent);
        factor = Multiplier { mantissa: (factor.mantissa << bits) / count as i64, exponent: factor.exponent - bits };
    }
    Ok(g.map([sum], |[sum]| output.store_scaled(sum, factor, Activation::NONE))?)
}

fn arg_extreme(g: &mut Builder, node: &mut Node, greatest: bool) -> Result<ValueId> {
    let x = node.input(0)?;
    let axis = constant_axis(g, node, 1, g[x].rank())?;
    let places = g.op(Op::ArgExtreme { axis, greatest, last_of_ties: false }, &[x])?;
    let places = squeeze(g, places, &[axis])?;
    Ok(g.cast(places, output_type(node)?)?)
}

fn cumsum(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut x = node.input(0)?;
    let (axis, is_reversed) = (constant_axis(g, node, 1, g[x].rank())?, node.flag("reverse", false)?);
    let input = (g[x].ty == I8).then(|| Affine::input(g, node, 0)).transpose()?;
    if let Some(input) = input {
        x = centred(g, x, input.zero, I32)?;
    }
    if is_reversed {
        x = reverse(g, x, axis)?;
    }
    if node.flag("exclusive", false)? {
        let (len, later) = (dims(g, x)?[axis], pad_axis(g, x, axis, [1, 0], 0.0)?);
        x = narrow(g, later, axis, 0, len)?;
    }
    let mut y = g.op(Op::Scan { reduction: Reduction::Sum, axis }, &[x])?;
    if input.is_some() {
        y = rescale_sum(g, node, y)?;
    }
    if is_reversed { reverse(g, y, axis) } else { Ok(y) }
}

fn l2_normalization(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.choice("fused_activation_function", &["NONE"])?;
    let mut x = node.input(0)?;
    if g[x].ty.is_integer() {
        x = centred(g, x, Affine::input(g, node, 0)?.zero, I64)?;
    }
    let squares = g.map([x], |[x]| x * x)?;
    let sum = g.reduce(squares, Reduction::Sum, &[axis_of(-1, g[x].rank())?])?;
    if g[x].ty.is_float() {
        return Ok(g.map([x, sum], |[x, sum]| x / sum.sqrt().max(1e-6))?);
    }
    // The result has 7 fractional bits.
    let (mantissa, exponent) =
        (g.map([sum], |[sum]| inverse_root(sum).0)?, g.map([sum], |[sum]| inverse_root(sum).1 + 7)?);
    Ok(g.map([x, mantissa, exponent], |[x, mantissa, exponent]| {
        saturate(scale_by(x, mantissa, exponent), I8).cast(I8)
    })?)
}
