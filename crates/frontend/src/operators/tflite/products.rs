//! What layers with weights share: operands in the type of their sums, and the way from the sums to the result.

use super::fixed_point::Rescaling;
use super::prelude::*;

/// Where a layer has its operands, and how TensorFlow Lite treats it.
pub(super) struct Layer {
    /// The node's inputs that are the data and the weights.
    pub operands: [usize; 2],
    pub bias: Option<ValueId>,
    /// The axis of the weights that becomes the result's last.
    pub channel_axis: usize,
    /// Whether 16-bit data is summed in 64 bits even with a bias of 32.
    pub always_wide: bool,
    /// Whether `U8` results are rounded once. Micro has no such kernels, so they are LiteRT's.
    pub rounds_u8_once: bool,
    /// For float data and integer weights: whether each sample is quantized with a zero point.
    pub asymmetric: bool,
    /// The first axis of the data that belongs to a sample.
    pub sample_axis: usize,
}

/// The weights of a layer with float data. Older converters stored signed ones as `U8`, with no zero point.
pub(super) fn hybrid_weights(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    let weights = node.input(input)?;
    if g[weights].ty != U8 || quantization(node.declared_input(input))?.zero_points.iter().any(|&zero| zero != 0) {
        return Ok(weights);
    }
    let Some(stored) = g[weights].constant.clone() else { return Ok(g.map([weights], |[q]| q.bitcast(I8))?) };
    let signed = g.constant(Tensor::from_bytes(I8, stored.dims(), stored.bytes().clone())?);
    g[signed].name = g[weights].name.clone();
    Ok(signed)
}

/// An input of the node less its zero points, as `ty`, and its scales.
pub(super) fn centred_weights(
    g: &mut Builder,
    node: &Node,
    (input, channel_axis): (usize, usize),
    ty: ElementType,
) -> Result<(ValueId, Vec<f32>)> {
    let weights = if ty.is_float() { hybrid_weights(g, node, input)? } else { node.input(input)? };
    ensure!(is_quantized(g[weights].ty), "its weights are {}, which does not fit its input", g[weights].ty);
    let given = quantization(node.declared_input(input))?;
    ensure!(given.axis.is_none_or(|axis| axis == channel_axis), "its weights' scales must follow axis {channel_axis}");
    let zero = given.zero_points[0];
    ensure!(given.zero_points.iter().all(|&other| other == zero), "its weights' zero points differ");
    Ok((centred(g, weights, zero.into(), ty)?, given.scales.clone()))
}

pub(super) fn centred(g: &mut Builder, x: ValueId, zero: i64, ty: ElementType) -> Result<ValueId> {
    let is_centred = if g.is_replaceable { is_symmetric(g, x, &[zero as i32]) } else { zero == 0 };
    Ok(if is_centred { g.cast(x, ty)? } else { g.map([x], |[x]| x.cast(ty) - Trained(zero))? })
}

/// Adds one value for each element of the last axis.
pub(super) fn add_bias(g: &mut Builder, sums: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    let Some(bias) = bias else { return Ok(sums) };
    ensure!(g[bias].ty.is_float() == g[sums].ty.is_float(), "its bias is {}, which does not fit its input", g[bias].ty);
    let bias = reshape(g, bias, &[g[bias].elements()])?;
    let bias = g.cast(bias, g[sums].ty)?;
    add_optional(g, sums, Some(bias))
}

/// Scales sums by one factor, or one for each element of their last axis, and stores them.
///
/// Sums of 32 bits are rounded twice. Those of 64 are rounded once, and their factors keep only 15 bits.
pub(super) fn requantize(
    g: &mut Builder,
    sums: ValueId,
    factors: &[f64],
    output: Affine,
    activation: Activation,
) -> Result<ValueId> {
    let mut factors = factors.iter().map(|&real| Multiplier::new(real)).collect::<Result<Vec<_>>>()?;
    if !g.is_replaceable && factors.iter().all(|&factor| factor == factors[0]) {
        factors.truncate(1);
    }
    let mut list = |part: &dyn Fn(Multiplier) -> i64, ty| {
        g.trained(Tensor::from_fn(ty, [factors.len()], |n| Scalar::from_i128(ty, part(factors[n]).into())))
    };
    let [up, most, mantissa, first, last] = [0, 1, 2, 3, 4].map(|n| list(&|factor| Rescaling::numbers(factor)[n], I32));
    let (short, exponents) = (list(&Multiplier::short_mantissa, I16), list(&|factor| factor.exponent, I8));
    if g[sums].ty == I64 {
        ensure!(factors.iter().all(|factor| factor.exponent < 15), "its output's scale is too small");
        return Ok(g.map([sums, short, exponents], |[sum, mantissa, exponent]| {
            let bits = sum.like(15) - exponent.cast(I64);
            output.store((sum * mantissa.cast(I64) + (sum.like(1) << (bits - 1))) >> bits, activation)
        })?);
    }
    Ok(g.map([sums, up, most, mantissa, first, last], |[sum, numbers @ ..]| {
        output.store_rescaled(sum, &Rescaling::of(&factors, sum), numbers, activation)
    })?)
}

impl Layer {
    /// `product` takes the data and the weights, and gives sums whose first axis is the data's.
    pub fn apply(
        &self,
        g: &mut Builder,
        node: &Node,
        x: ValueId,
        product: impl FnOnce(&mut Builder, ValueId, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let (activation, weights) = (Activation::fused(node)?, node.input(self.operands[1])?);
        let place = (self.operands[1], self.channel_axis);
        if g[x].ty.is_float() {
            let sums = if g[weights].ty.is_float() {
                product(g, x, weights)?
            } else {
                let (weights, scales) = centred_weights(g, node, place, F32)?;
                let (steps, step) = quantize_samples(g, x, self.sample_axis, self.asymmetric)?;
                let (sums, scales) = (product(g, steps, weights)?, g.trained(Tensor::new([scales.len()], scales)));
                g.map([sums, step, scales], |[sum, step, scale]| sum * scale * step)?
            };
            let y = add_bias(g, sums, self.bias)?;
            return Ok(g.map([y], |[y]| activation.apply(y))?);
        }
        let (input, output) = (Affine::input(g, node, self.operands[0])?, Affine::output(node)?);
        let is_wide = input.ty == I16 && (self.always_wide || self.bias.is_none_or(|bias| g[bias].ty != I32));
        let ty = if is_wide { I64 } else { I32 };
        let (weights, scales) = centred_weights(g, node, place, ty)?;
        let x = centred(g, x, input.zero, ty)?;
        let sums = product(g, x, weights)?;
        let sums = add_bias(g, sums, self.bias)?;
        let factor = |&scale: &f32| input.wide_scale() * f64::from(scale) / output.wide_scale();
        let factors: Vec<_> = scales.iter().map(factor).collect();
        if let (true, U8, &[factor]) = (self.rounds_u8_once, input.ty, &factors[..]) {
            let Multiplier { mantissa, exponent } = Multiplier::new(factor)?;
            let bits = (31 - exponent).max(1);
            return Ok(g.map([sums], |[sum]| {
                output.store(
                    (sum.cast(I64) * Trained(mantissa) + Trained(1i64 << (bits - 1))) >> Trained(bits),
                    activation,
                )
            })?);
        }
        requantize(g, sums, &factors, output, activation)
    }
}

/// Rounds each sample to 8 bits of its own range. Gives the steps from zero, as floats, and the size of a step.
pub(super) fn quantize_samples(
    g: &mut Builder,
    x: ValueId,
    first_axis: usize,
    asymmetric: bool,
) -> Result<(ValueId, ValueId)> {
    let axes: Vec<_> = (first_axis..g[x].rank()).collect();
    let (least, most) = (g.reduce(x, Reduction::Min, &axes)?, g.reduce(x, Reduction::Max, &axes)?);
    let step = g.map([least, most], |[least, most]| {
        let step = if asymmetric { (most.max(0.0) - least.min(0.0)) / 255.0 } else { most.max(-least) / 127.0 };
        step.equals(0.0).select(step.like(1.0), step)
    })?;
    // By way of bytes, so that the product which follows is an integer product.
    let steps = if asymmetric {
        let zero = g.map([least, step], |[least, step]| round_away(-128.0 - least.min(0.0) / step).cast(I8))?;
        let q = g.map([x, zero, step], |[x, zero, step]| round_away(zero.cast(F32) + x * (1.0 / step)).cast(I8))?;
        g.map([q, zero], |[q, zero]| q.cast(F32) - zero.cast(F32))?
    } else {
        let q = g.map([x, step], |[x, step]| round_away(x * (1.0 / step)).max(-127.0).cast(I8))?;
        g.cast(q, F32)?
    };
    Ok((steps, step))
}
