//! Conversions between floats and the integers that stand for them.

use super::narrow_weights::dequantize_blocks;
use super::prelude::*;
use ElementType::{F32, F64, U8};

const WHOLE_BYTES: &str = "integers of 8 bits or more; no 8-bit floats";
const NIBBLE_WEIGHTS: &str = "integers of 8 bits or more, and weights of 4; no 8-bit floats";

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("DequantizeLinear", 10, Integers, dequantize_linear).moves_data().limited(NIBBLE_WEIGHTS),
    Operator::many("DynamicQuantizeLinear", 11, Floats, |g, node| {
        let (y, Affine { scale, zero_point }) = quantize_dynamically(g, node.input(0)?)?;
        Ok([y, scale].into_iter().chain(zero_point).collect())
    }),
    Operator::new("QuantizeLinear", 10, Numbers, quantize_linear).moves_data().limited(WHOLE_BYTES),
    // ONNX Runtime's own, from before the standard ones took 16 bits.
    Operator::new("DequantizeLinear", 1, Integers, dequantize_linear)
        .moves_data()
        .limited(NIBBLE_WEIGHTS)
        .in_domain(MICROSOFT),
    Operator::new("QuantizeLinear", 1, Numbers, quantize_linear).moves_data().limited(WHOLE_BYTES).in_domain(MICROSOFT),
];

/// An integer `q` stands for `(q - zero_point) * scale`. Both broadcast against it.
#[derive(Clone, Copy)]
pub(super) struct Affine {
    pub scale: ValueId,
    pub zero_point: Option<ValueId>,
}

impl Affine {
    /// The scale at this input and the zero point at the next, each shaped by `fit`.
    pub fn read(
        g: &mut Builder,
        node: &Node,
        input: usize,
        fit: impl Fn(&mut Builder, ValueId) -> Result<ValueId>,
    ) -> Result<Self> {
        let scale = node.input(input)?;
        ensure!(g[scale].ty.is_float(), "its scale is {}, not a float", g[scale].ty);
        Ok(Self { scale: fit(g, scale)?, zero_point: node.optional(input + 1).map(|zero| fit(g, zero)).transpose()? })
    }

    /// One pair for a whole tensor.
    pub fn single(g: &mut Builder, node: &Node, input: usize) -> Result<Self> {
        Self::read(g, node, input, |g, value| reshape(g, value, &[]))
    }

    /// Rounds a number of steps, with ties to even, before it adds the zero point and saturates.
    /// The result has the zero point's type, or else `ty`.
    pub fn round(self, g: &mut Builder, steps: ValueId, ty: ElementType) -> Result<ValueId> {
        let zero = self.zero_point.unwrap_or_else(|| g.scalar(Scalar::zero(ty)));
        let ty = g[zero].ty;
        ensure!(ty.is_integer(), "it cannot quantize to {ty}");
        Ok(g.map([steps, zero], |[steps, zero]| (steps.round() + zero.cast(steps.ty())).cast(ty))?)
    }

    pub fn quantize(self, g: &mut Builder, x: ValueId, ty: ElementType) -> Result<ValueId> {
        let steps = g.map([x, self.scale], |[x, scale]| x / scale)?;
        self.round(g, steps, ty)
    }

    pub fn dequantize(self, g: &mut Builder, x: ValueId) -> Result<ValueId> {
        let ty = if g[self.scale].ty == F64 { F64 } else { F32 };
        let steps = centred(g, x, self.zero_point, ty)?;
        Ok(g.map([steps, self.scale], |[steps, scale]| steps * scale.cast(ty))?)
    }
}

/// `x - zero_point`, in a wider type.
pub(super) fn centred(g: &mut Builder, x: ValueId, zero_point: Option<ValueId>, wide: ElementType) -> Result<ValueId> {
    let ty = g[x].ty;
    ensure!(ty.is_integer(), "its quantized input is {ty}, not an integer");
    let Some(zero) = zero_point else { return Ok(g.cast(x, wide)?) };
    ensure!(g[zero].ty == ty, "its zero point is {}, but its input is {ty}", g[zero].ty);
    Ok(g.generate(g[x].shape.clone(), &[x, zero], |_, pair| pair[0].cast(wide) - pair[1].cast(wide))?)
}

/// Shapes one value, or one for each position along an axis of `x`, so that it broadcasts against `x`.
pub(super) fn per_position(g: &mut Builder, values: ValueId, x: ValueId, axis: i64) -> Result<ValueId> {
    if g[values].elements() == 1 {
        return reshape(g, values, &[]);
    }
    let (axis, given, shape) = (axis_of(axis, g[x].rank())?, &g[values].shape, &g[x].shape);
    ensure!(given[..] == shape[axis..=axis], "its scale or zero point {given:?} does not fit axis {axis} of {shape:?}");
    along_axis(g, values, axis, g[x].rank())
}

/// The scale and zero point of QuantizeLinear or DequantizeLinear: per tensor, per axis or per block.
fn read_affine(g: &mut Builder, node: &Node, x: ValueId) -> Result<Affine> {
    let (axis, block) = (node.int("axis", 1)?, node.get("block_size")?.unwrap_or(0usize));
    Affine::read(g, node, 1, |g, values| {
        if block == 0 || g[values].elements() == 1 {
            return per_position(g, values, x, axis);
        }
        let (axis, sizes) = (axis_of(axis, g[x].rank())?, dims(g, x)?);
        let (mut expected, mut repeats) = (sizes.clone(), vec![1; sizes.len()]);
        (expected[axis], repeats[axis]) = (sizes[axis].div_ceil(block), block.min(sizes[axis]));
        ensure!(dims(g, values)? == expected, "its scale or zero point is {:?}, not {expected:?}", g[values].shape);
        let spread = repeat_elements(g, values, &repeats)?;
        narrow(g, spread, axis, 0, sizes[axis])
    })
}

/// An attribute that names a type, where 0 names none.
fn optional_type(node: &Node, name: &'static str) -> Result<Option<ElementType>> {
    if node.get(name) == Ok(Some(0i64)) { Ok(None) } else { node.element_type(name) }
}

fn quantize_linear(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    // It concerns 8-bit floats only.
    node.ignore(&["saturate"]);
    let x = node.input(0)?;
    let affine = read_affine(g, node, x)?;
    let (stated, implied) = (optional_type(node, "output_dtype")?, affine.zero_point.map(|zero| g[zero].ty));
    ensure!(stated.zip(implied).is_none_or(|(a, b)| a == b), "its output_dtype is not the type of its zero point");
    let precision = optional_type(node, "precision")?.unwrap_or(g[affine.scale].ty);
    ensure!(precision.is_float(), "its precision is {precision}, not a float");
    let working = if precision.is_half() { F32 } else { precision };
    let steps = g.map([x, affine.scale], |pair| {
        let [x, scale] = pair.map(|value| value.cast(precision).cast(working));
        (x / scale).cast(precision).cast(working)
    })?;
    affine.round(g, steps, stated.unwrap_or(U8))
}

fn dequantize_linear(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let y = match dequantize_blocks(g, node)? {
        Some(weights) => weights,
        None => read_affine(g, node, x)?.dequantize(g, x)?,
    };
    let ty = optional_type(node, "output_dtype")?.unwrap_or(g[node.input(1)?].ty);
    // A product then reads the unrounded weights, which still have their narrow form.
    if ty.is_half() && g[y].ty == F32 {
        node.narrow_output(0, ty);
        return Ok(y);
    }
    Ok(g.cast(y, ty)?)
}

/// Quantizes to `U8` over the range of the values, stretched to hold zero.
pub(super) fn quantize_dynamically(g: &mut Builder, x: ValueId) -> Result<(ValueId, Affine)> {
    let axes: Vec<_> = (0..g[x].rank()).collect();
    let mut extreme = |reduction| {
        let extreme = g.reduce(x, reduction, &axes)?;
        reshape(g, extreme, &[])
    };
    let (least, most) = (extreme(Reduction::Min)?, extreme(Reduction::Max)?);
    let scale = g.map([least, most], |[least, most]| {
        let range = most.max(0.0) - least.min(0.0);
        range.equals(0.0).select(range.like(1.0), range / 255.0)
    })?;
    let zero_point = g.map([least, scale], |[least, scale]| (-least.min(0.0) / scale).round().cast(U8))?;
    let affine = Affine { scale, zero_point: Some(zero_point) };
    Ok((affine.quantize(g, x, U8)?, affine))
}
