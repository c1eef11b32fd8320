//! The normalisations that have no learnt parameters.

use super::normalization::moments;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("LRN", 1, Floats, local_response),
    Operator::new("LpNormalization", 1, Floats, lp_normalization),
    Operator::new("MeanVarianceNormalization", 9, Floats, mean_variance),
];

fn local_response(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, size) = (node.input(0)?, node.required::<usize>("size")?);
    let (alpha, beta, bias) = (node.float("alpha", 1e-4)?, node.float("beta", 0.75)?, node.float("bias", 1.0)?);
    ensure!(size > 0 && g[x].rank() >= 2, "it needs a positive size and an input with channels");
    across_channels(g, x, 1, [(size - 1) / 2, size / 2], [bias, alpha / size as f64, beta])
}

/// Divides by `(bias + alpha * s)^beta`, where `s` sums the squares of so many channels before and after.
pub(super) fn across_channels(
    g: &mut Builder,
    x: ValueId,
    axis: usize,
    widths: [usize; 2],
    [bias, alpha, beta]: [f64; 3],
) -> Result<ValueId> {
    let channels = g[x].shape[axis].fixed()?;
    let widths = widths.map(|width| width.min(channels));
    let padded = pad_axis(g, x, axis, widths, 0.0)?;
    let shifted = (0..=widths[0] + widths[1]).map(|shift| narrow(g, padded, axis, shift, channels));
    let shifted = shifted.collect::<Result<Vec<_>>>()?;
    Ok(g.generate(g[x].shape.clone(), &shifted, |_, near| {
        let squares = near[1..].iter().fold(near[0] * near[0], |sum, &x| sum + x * x);
        let base = bias + alpha * squares;
        // Square roots vectorise, and nearly every model keeps the default.
        near[widths[0]] / if beta == 0.75 { base.sqrt() * base.sqrt().sqrt() } else { base.pow(beta) }
    })?)
}

fn lp_normalization(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, p) = (node.input(0)?, node.int("p", 2)?);
    ensure!(p == 1 || p == 2, "its p must be 1 or 2, not {p}");
    let axis = node.axis("axis", -1, g[x].rank())?;
    let powers = g.map([x], |[x]| if p == 1 { x.abs() } else { x * x })?;
    let sum = g.reduce(powers, Reduction::Sum, &[axis])?;
    let norm = g.map([sum], |[sum]| if p == 1 { sum } else { sum.sqrt() })?;
    Ok(g.map([x, norm], |[x, norm]| norm.equals(0.0).select(norm, x / norm))?)
}

fn mean_variance(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, epsilon) = (node.input(0)?, node.float("epsilon", 1e-9)?);
    let (rank, axes) = (g[x].rank(), node.get("axes")?.unwrap_or(vec![0i64, 2, 3]));
    let axes = if axes.is_empty() { (0..rank).collect() } else { axes_of(&axes, rank)? };
    let [mean, variance] = moments(g, x, &axes)?;
    let spread = g.map([variance], |[variance]| variance.sqrt() + epsilon)?;
    Ok(g.map([x, mean, spread], |[x, mean, spread]| (x - mean) / spread)?)
}
