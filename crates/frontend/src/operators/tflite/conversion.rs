//! Takes quantized values to another scale and zero point, or through floats.
//!
//! Micro copies the integers where an operator only moves or picks values, whatever its output's scale is.

use super::prelude::*;
use crate::network::Declared;

/// The fractional bits of the steps that a conversion takes. With 16 whole ones, they fit an `I32`.
pub(super) const FINE_BITS: i64 = 14;

/// Between two quantizations of one type that are a step or more apart.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub from: Affine,
    to: Affine,
    factor: Multiplier,
}

impl Conversion {
    pub fn between(from: Option<Affine>, to: Option<Affine>) -> Result<Option<Self>> {
        let Some((from, to)) = from.zip(to).filter(|(from, to)| from.ty == to.ty && !from.is_near(*to)) else {
            return Ok(None);
        };
        let factor = Multiplier::new(from.wide_scale() / to.wide_scale() / f64::from(1 << FINE_BITS))?;
        Ok(Some(Self { from, to, factor }))
    }

    /// From one of the node's inputs to its first output.
    pub fn of(g: &Builder, node: &Node, input: usize) -> Result<Option<Self>> {
        Self::between(Affine::given(g, node, input), Affine::declared(node.declared_output(0)))
    }

    /// `fine` is a distance from the input's zero point, with [`FINE_BITS`].
    pub fn store(self, fine: Expr<'_>) -> Expr<'_> {
        self.to.store_scaled(fine, self.factor, Activation::NONE)
    }
}

pub(super) fn convert(g: &mut Builder, x: ValueId, conversion: Option<Conversion>) -> Result<ValueId> {
    let Some(conversion) = conversion.filter(|conversion| conversion.from.ty == g[x].ty) else { return Ok(x) };
    tabulate(g, x, |q| conversion.store(conversion.from.centre(q) << FINE_BITS))
}

/// A value that one declaration describes, as another does.
pub(super) fn redeclare(
    g: &mut Builder,
    x: ValueId,
    from: Option<&Declared>,
    to: Option<&Declared>,
) -> Result<ValueId> {
    convert(g, x, Conversion::between(Affine::declared(from), Affine::declared(to))?)
}

/// Values that were taken from an input, in the output's scale.
pub(super) fn taken_from(g: &mut Builder, node: &Node, input: usize, values: ValueId) -> Result<ValueId> {
    convert(g, values, Conversion::of(g, node, input)?)
}

/// An input in the output's scale.
pub(super) fn like_output(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    taken_from(g, node, input, node.input(input)?)
}

/// For an operator whose result holds only values of its first input.
pub(super) fn moving(g: &mut Builder, node: &mut Node, import: Importer<ValueId>) -> Result<ValueId> {
    let y = import(g, node)?;
    taken_from(g, node, 0, y)
}

/// What an input's integers stand for, with one scale or one for each channel.
pub(super) fn real_values(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    dequantized(g, node.input(input)?, node.declared_input(input))
}

/// Whether the zero points are zero by the scheme of quantization, and not by chance.
pub(super) fn is_symmetric(g: &Builder, x: ValueId, zero_points: &[i32]) -> bool {
    let is_centred = g[x].ty.bytes() > 1 || g[x].ty == I8 && g[x].constant.is_some();
    is_centred && zero_points.iter().all(|&zero| zero == 0)
}

pub(super) fn dequantized(g: &mut Builder, x: ValueId, declared: Option<&Declared>) -> Result<ValueId> {
    let given = quantization(declared)?;
    let mut lists = [
        Tensor::new([given.scales.len()], given.scales.clone()),
        Tensor::new([given.scales.len()], given.zero_points.clone()),
    ]
    .map(|list| g.trained(list));
    if is_symmetric(g, x, &given.zero_points) {
        lists[1] = g.constant(Tensor::zeros(I32, [given.scales.len()]));
    }
    for list in &mut lists {
        *list = match given.axis {
            Some(axis) => along_axis(g, *list, axis, g[x].rank())?,
            None => reshape(g, *list, &[])?,
        };
    }
    Ok(g.map([x, lists[0], lists[1]], |[q, scale, zero]| (q.cast(I32) - zero).cast(F32) * scale)?)
}

/// Computes on what an input stands for, and stores the result as the output's declaration says. This is for what
/// has no integer kernel in TFLite to agree with.
pub(super) fn on_real_numbers(
    g: &mut Builder,
    node: &mut Node,
    input: usize,
    compute: impl FnOnce(&mut Builder, &mut Node, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    if Affine::operand(g, node, input)?.is_none() {
        return compute(g, node, node.input(input)?);
    }
    let (x, output) = (real_values(g, node, input)?, Affine::output(node)?);
    let y = compute(g, node, x)?;
    Ok(g.map([y], |[y]| output.nearest(y / Trained(output.wide_scale())))?)
}
