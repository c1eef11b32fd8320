//! Pools over the height and width of an image.

use super::prelude::*;
use super::window::{self, channels_first, channels_last};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("AVERAGE_POOL_2D", QUANTIZED, average_pool),
    builtin("L2_POOL_2D", QUANTIZED, l2_pool),
    builtin("MAX_POOL_2D", QUANTIZED, |g, node| {
        let y = moving(g, node, |g, node| pool(g, node, node.input(0)?, Reduction::Max))?;
        bounded(g, node, y)
    }),
];

pub(super) fn filter(node: &Node) -> Result<[usize; 2]> {
    Ok([node.required("filter_height")?, node.required("filter_width")?])
}

fn pool(g: &mut Builder, node: &Node, x: ValueId, reduction: Reduction) -> Result<ValueId> {
    shape_of_rank::<4>(g, x)?;
    let (x, fill) = (channels_first(g, x)?, if reduction == Reduction::Max { f64::NEG_INFINITY } else { 0.0 });
    let (x, window) = window::slide(g, node, x, &filter(node)?, fill)?;
    let y = g.op(Op::Pool { reduction, window }, &[x])?;
    channels_last(g, y)
}

/// Holds values in the output's scale to the activation's bounds.
pub(super) fn bounded(g: &mut Builder, node: &Node, y: ValueId) -> Result<ValueId> {
    let activation = Activation::fused(node)?;
    if g[y].ty.is_float() {
        return Ok(g.map([y], |[y]| activation.apply(y))?);
    }
    let output = Affine::output(node)?;

    Ok(g.map([y], |[y]| if activation == Activation::NONE { y } else { output.clamp(y, activation) }.cast(output.ty))?)
}

/// Each window's sum, and how many of its elements are not padding.
fn sums_and_counts(g: &mut Builder, node: &Node, x: ValueId) -> Result<[ValueId; 2]> {
    let x = if g[x].ty.is_float() { x } else { g.cast(x, I32)? };
    let [_, height, width, _] = shape_of_rank(g, x)?;
    let ones = filled(g, Scalar::from_f64(g[x].ty, 1.0), vec![Dim::ONE, height, width, Dim::ONE])?;
    Ok([pool(g, node, x, Reduction::Sum)?, pool(g, node, ones, Reduction::Sum)?])
}

/// Integer ties round away from zero.
fn average_pool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (operands, conversion) = (sums_and_counts(g, node, node.input(0)?)?, Conversion::of(g, node, 0)?);
    let y = g.map(operands, |[sum, count]| match (conversion, sum.ty()) {
        (Some(conversion), _) => {
            let (sum, count) = (sum.cast(I64), count.cast(I64));
            conversion.store(((sum - count * Trained(conversion.from.zero)) << FINE_BITS) / count)
        }
        (_, I32) => sum.greater(0).select(sum + (count >> 1), sum - (count >> 1)) / count,
        _ => sum / count,
    })?;
    bounded(g, node, y)
}

fn l2_pool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    on_real_numbers(g, node, 0, |g, node, x| {
        let squares = g.map([x], |[x]| x * x)?;
        let operands = sums_and_counts(g, node, squares)?;
        let y = g.map(operands, |[sum, count]| (sum / count).sqrt())?;
        bounded(g, node, y)
    })
}
