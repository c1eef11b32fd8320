//! Operators that reduce or accumulate along axes.

use super::arithmetic::rescale_sum;
use super::fixed_point::{highest_bit, inverse_root, scale_by};
use super::prelude::*;
use super::products::centred;
use crate::operators::reduction::mean;
use crate::operators::rescaling::across_channels;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("ARG_MAX", Numbers, |g, node| arg_extreme(g, node, true)).limited(AXES),
    builtin("ARG_MIN", Numbers, |g, node| arg_extreme(g, node, false)).limited(AXES),
    builtin("CUMSUM", Numbers, cumsum).limited(AXES),
    builtin("L2_NORMALIZATION", QUANTIZED, l2_normalization),
    builtin("LOCAL_RESPONSE_NORMALIZATION", QUANTIZED, local_response),
    builtin("MEAN", Numbers, |g, node| sum(g, node, true)).limited(AXES),
    builtin("REDUCE_ALL", Bools, |g, node| logical(g, node, Reduction::Min)).limited(AXES),
    builtin("REDUCE_ANY", Bools, |g, node| logical(g, node, Reduction::Max)).limited(AXES),
    builtin("REDUCE_MAX", Numbers, |g, node| extreme(g, node, Reduction::Max)).limited(AXES),
    builtin("REDUCE_MIN", Numbers, |g, node| extreme(g, node, Reduction::Min)).limited(AXES),
    builtin("REDUCE_PROD", Numbers, |g, node| {
        on_real_numbers(g, node, 0, |g, node, x| reduce(g, node, x, Reduction::Product))
    })
    .limited(AXES),
    builtin("SUM", Numbers, |g, node| sum(g, node, false)).limited(AXES),
];

const AXES: &str = "axes must be constant";

/// An axis may be named twice.
fn axes(g: &Builder, node: &mut Node) -> Result<Vec<usize>> {
    let rank = g[node.input(0)?].rank();
    let named =
        node.constant_ints(g, 1)?.into_iter().map(|axis| axis_of(axis, rank.max(1))).collect::<Result<Vec<_>>>()?;
    Ok((0..rank).filter(|axis| named.contains(axis)).collect())
}

fn at_output_rank(g: &mut Builder, node: &Node, y: ValueId, axes: &[usize]) -> Result<ValueId> {
    if node.flag("keep_dims", false)? { Ok(y) } else { squeeze(g, y, axes) }
}

fn reduce(g: &mut Builder, node: &mut Node, x: ValueId, reduction: Reduction) -> Result<ValueId> {
    let axes = axes(g, node)?;
    let y = if axes.is_empty() { x } else { g.reduce(x, reduction, &axes)? };
    at_output_rank(g, node, y, &axes)
}

fn logical(g: &mut Builder, node: &mut Node, reduction: Reduction) -> Result<ValueId> {
    let bits = g.cast(node.input(0)?, U8)?;
    let y = reduce(g, node, bits, reduction)?;
    Ok(g.cast(y, ElementType::Bool)?)
}

fn extreme(g: &mut Builder, node: &mut Node, reduction: Reduction) -> Result<ValueId> {
    let y = reduce(g, node, node.input(0)?, reduction)?;
    taken_from(g, node, 0, y)
}

fn sum(g: &mut Builder, node: &mut Node, is_mean: bool) -> Result<ValueId> {
    let (x, axes) = (node.input(0)?, axes(g, node)?);
    let Some(input) = Affine::operand(g, node, 0)? else {
        if !is_mean {
            return reduce(g, node, x, Reduction::Sum);
        }
        let y = mean(g, x, &axes)?;
        return at_output_rank(g, node, y, &axes);
    };
    let (output, count) = (Affine::output(node)?, Dim::product(axes.iter().map(|&axis| &g[x].shape[axis])));
    let ratio = input.wide_scale() / output.wide_scale();
    // Micro's sums have 32 bits, however many terms there are.
    let may_overflow = count.extent() >> (31 - input.ty.bits()) > 0;
    let x = centred(g, x, input.zero, if may_overflow { I64 } else { I32 })?;
    let (sum, count) = (reduce(g, node, x, Reduction::Sum)?, if is_mean { count.at_least(1) } else { Dim::ONE });
    let Multiplier { mantissa, exponent } = Multiplier::new(ratio)?;
    // The count divides the factor: its power of two leaves the exponent, and the rest the mantissa.
    if let Some(count) = count.as_fixed().filter(|_| !may_overflow) {
        let bits = i64::from(count.ilog2()).min(31 + exponent);
        let factor = Multiplier { mantissa: (mantissa << bits) / count as i64, exponent: exponent - bits };
        return Ok(g.map([sum], |[sum]| output.store_scaled(sum, factor, Activation::NONE))?);
    }
    let count = g.size(&count)?;
    Ok(g.map([sum, count], |[sum, count]| {
        let bits = highest_bit(count).min(Trained(31 + exponent));
        let (mantissa, exponent) =
            ((count.like(Trained(mantissa)) << bits) / count, count.like(Trained(exponent)) - bits);
        // A sum that is too large for the product has bits to spare.
        let spare = (highest_bit(sum.cast(I64).abs() >> 16) - 14).max(0);
        let (sum, exponent) = (sum.cast(I64) >> spare, exponent + spare);
        let grown = saturate(sum << exponent.clamp(0, 31), I32);
        output.store(scale_by(grown, mantissa, exponent.min(0)), Activation::NONE)
    })?)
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
    let input = Affine::operand(g, node, 0)?;
    if let Some(input) = input {
        x = centred(g, x, input.zero, I32)?;
    }
    if is_reversed {
        x = reverse(g, x, axis)?;
    }
    if node.flag("exclusive", false)? {
        let (len, later) = (g[x].shape[axis].clone(), pad_axis(g, x, axis, [1, 0], 0.0)?);
        x = narrow(g, later, axis, 0, len)?;
    }
    let mut y = g.op(Op::Scan { reduction: Reduction::Sum, axis }, &[x])?;
    if input.is_some() {
        y = rescale_sum(g, node, y)?;
    }
    if is_reversed { reverse(g, y, axis) } else { Ok(y) }
}

fn local_response(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let radius: usize = node.required("radius")?;
    let numbers = [node.required("bias")?, node.required("alpha")?, node.required("beta")?];
    on_real_numbers(g, node, 0, |g, _, x| across_channels(g, x, axis_of(-1, g[x].rank())?, [radius; 2], numbers))
}

fn sum_of_squares(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    let squares = g.map([x], |[x]| x * x)?;
    Ok(g.reduce(squares, Reduction::Sum, &[axis_of(-1, g[x].rank())?])?)
}

fn l2_normalization(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.choice("fused_activation_function", &["NONE"])?;
    // Micro's kernel gives 7 fractional bits.
    let has_kernel =
        Affine::output(node).is_ok_and(|output| output.is_near(Affine { ty: I8, scale: 1.0 / 128.0, zero: 0 }));
    let Some(input) = Affine::given(g, node, 0).filter(|input| has_kernel && input.ty == I8) else {
        return on_real_numbers(g, node, 0, |g, _, x| {
            let sum = sum_of_squares(g, x)?;
            Ok(g.map([x, sum], |[x, sum]| x / sum.sqrt().max(1e-6))?)
        });
    };
    let x = centred(g, node.input(0)?, input.zero, I64)?;
    let sum = sum_of_squares(g, x)?;
    let (mantissa, exponent) =
        (g.map([sum], |[sum]| inverse_root(sum).0)?, g.map([sum], |[sum]| inverse_root(sum).1 + 7)?);
    Ok(g.map([x, mantissa, exponent], |[x, mantissa, exponent]| {
        saturate(scale_by(x, mantissa, exponent), I8).cast(I8)
    })?)
}
