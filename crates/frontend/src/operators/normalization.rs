//! Normalization by stored statistics, and by those of a layer, an instance or a group.

use super::prelude::*;
use super::reduction::{mean, merged_from};
use super::window::spatial_extents;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::many("BatchNormalization", 1, Floats, batch).limited("training mode from opset 14 only"),
    Operator::new("GroupNormalization", 18, Floats, group),
    Operator::new("InstanceNormalization", 1, Floats, instance),
    // ONNX Runtime's optimiser wrote these two into ONNX's own domain, in any opset.
    Operator::many("LayerNormalization", 1, Floats, layer),
    Operator::new("SimplifiedLayerNormalization", 1, Floats, rms),
    Operator::new("RMSNormalization", 23, Floats, rms),
];

fn epsilon(node: &Node) -> Result<f64> {
    node.float("epsilon", 1e-5f32.into())
}

/// Normalizes over all axes from `axis` on.
pub(super) fn normalize(g: &mut Builder, x: ValueId, axis: usize, centred: bool, epsilon: f64) -> Result<ValueId> {
    merged_from(g, x, axis, |g, rows| Ok(g.op(Op::Normalize { axis, centred, epsilon: epsilon.to_bits() }, &[rows])?))
}

/// The mean and the variance. The axes stay, with size 1.
pub(super) fn moments(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<[ValueId; 2]> {
    let centre = mean(g, x, axes)?;
    let squares = g.map([x, centre], |[x, centre]| (x - centre) * (x - centre))?;
    Ok([centre, mean(g, squares, axes)?])
}

/// `x * scale + bias`, in the shape of `x`.
pub(super) fn affine(g: &mut Builder, x: ValueId, scale: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    let inputs: Vec<_> = [x, scale].into_iter().chain(bias).collect();
    Ok(g.generate(g[x].shape.clone(), &inputs, |_, v| {
        let scaled = v[0].cast(v[1].ty()) * v[1];
        v.get(2).map_or(scaled, |&bias| scaled + bias)
    })?)
}

fn layer(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let x = node.input(0)?;
    let (axis, epsilon) = (node.axis("axis", -1, g[x].rank())?, epsilon(node)?);
    let stash = node.element_type("stash_type")?.unwrap_or(ElementType::F32);
    let normal = normalize(g, x, axis, true, epsilon)?;
    let y = affine(g, normal, node.input(1)?, node.optional(2))?;
    if !node.wants(1) && !node.wants(2) {
        return Ok(vec![y]);
    }
    let [centre, variance] = moments(g, x, &Vec::from_iter(axis..g[x].rank()))?;
    let inverse = g.map([variance], |[variance]| 1.0 / (variance + epsilon).sqrt())?;
    (1..=2).for_each(|output| node.narrow_output(output, stash));
    Ok(vec![y, g.cast(centre, stash)?, g.cast(inverse, stash)?])
}

fn rms(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.ignore(&["stash_type"]);
    node.narrow_like(0, 1);
    let x = node.input(0)?;
    let normal = normalize(g, x, node.axis("axis", -1, g[x].rank())?, false, epsilon(node)?)?;
    affine(g, normal, node.input(1)?, None)
}

/// `(x - mean) / sqrt(variance + epsilon) * scale`, plus the bias, with the square root taken once for each channel.
fn standardize(
    g: &mut Builder,
    x: ValueId,
    [scale, bias, centre, variance]: [ValueId; 4],
    epsilon: f64,
) -> Result<ValueId> {
    let factor = g.map([scale, variance], |[scale, variance]| scale / (variance + epsilon).sqrt())?;
    Ok(g.map([x, centre, factor, bias], |[x, centre, factor, bias]| (x - centre) * factor + bias)?)
}

fn instance(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let [centre, variance] = moments(g, x, &Vec::from_iter(2..2 + spatial_extents(g, x)?.len()))?;
    let (scale, bias) = (per_channel(g, node.input(1)?, x)?, per_channel(g, node.input(2)?, x)?);
    standardize(g, x, [scale, bias, centre, variance], epsilon(node)?)
}

/// Averages each channel first and then the channels of a group, so that `x` is never reshaped.
fn group(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.ignore(&["stash_type"]);
    let (x, groups) = (node.input(0)?, node.required::<usize>("num_groups")?);
    let [batch, channels, image @ ..] = &g[x].shape.clone()[..] else { refuse!("its input has no channel axis") };
    let channels = channels.fixed()?;
    let led_by = |rows: &Dim, rest: &[usize]| [vec![rows.clone()], modelc_ir::shape_of(rest)].concat();
    ensure!(groups > 0 && channels % groups == 0, "{channels} channels do not make {groups} groups");
    let spatial = Vec::from_iter(2..2 + image.len());
    let for_each_channel = |g: &mut Builder, values, rows: &Dim| {
        let values = g.reshape(values, led_by(rows, &[groups, 1]))?;
        let values = g.broadcast(values, led_by(rows, &[groups, channels / groups]))?;
        Ok(g.reshape(values, led_by(rows, &[vec![channels], vec![1; spatial.len()]].concat()))?)
    };
    let group_mean = |g: &mut Builder, values| {
        let means = mean(g, values, &spatial)?;
        let means = g.reshape(means, led_by(batch, &[groups, channels / groups]))?;
        let means = mean(g, means, &[2])?;
        for_each_channel(g, means, batch)
    };
    let centre = group_mean(g, x)?;
    let squares = g.map([x, centre], |[x, centre]| (x - centre) * (x - centre))?;
    let variance = group_mean(g, squares)?;
    // Opset 18 has a scale and a bias for each group, not for each channel.
    let mut parameter = |values: ValueId| match g[values].elements() {
        len if len == groups && node.opset < 21 => for_each_channel(g, values, &Dim::ONE),
        _ => per_channel(g, values, x),
    };
    let (scale, bias) = (parameter(node.input(1)?)?, parameter(node.input(2)?)?);
    standardize(g, x, [scale, bias, centre, variance], epsilon(node)?)
}

fn batch(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    node.ignore(&["is_test"]);
    let (x, epsilon, momentum) = (node.input(0)?, epsilon(node)?, node.float("momentum", 0.9)?);
    let is_per_channel = node.flag("spatial", true)? && g[x].rank() > 1;
    let [scale, bias, centre, variance] = [1, 2, 3, 4].map(|input| {
        let values = g.cast(node.input(input)?, g[x].ty)?;
        if is_per_channel || g[values].rank() == 1 && g[x].rank() > 1 { per_channel(g, values, x) } else { Ok(values) }
    });
    let (scale, bias, centre, variance) = (scale?, bias?, centre?, variance?);
    if !node.flag("training_mode", false)? {
        ensure!(!(1..5).any(|output| node.wants(output)), "it gives statistics in training mode only");
        // One multiplication and one addition, which fold into a convolution before it.
        let factor = g.map([scale, variance], |[scale, variance]| scale / (variance + epsilon).sqrt())?;
        let offset = g.map([bias, centre, factor], |[bias, centre, factor]| bias - centre * factor)?;
        return Ok(vec![affine(g, x, factor, Some(offset))?]);
    }
    let current = moments(g, x, &Vec::from_iter((0..g[x].rank()).filter(|&axis| axis != 1)))?;
    let mut outputs = vec![standardize(g, x, [scale, bias, current[0], current[1]], epsilon)?];
    for (input, stored, current) in [(3, centre, current[0]), (4, variance, current[1])] {
        let given = node.input(input)?;
        let ty = g[given].ty;
        let running = g.map([stored, current], |[old, new]| (old * momentum + new * (1.0 - momentum)).cast(ty))?;
        node.narrow_like(outputs.len(), input);
        outputs.push(g.reshape(running, g[given].shape.clone())?);
    }
    Ok(outputs)
}
