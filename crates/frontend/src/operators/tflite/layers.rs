//! Convolutions, dense layers and pools. Images have their channels last.

use super::prelude::*;
use super::products::Layer;
use crate::network::DeclaredDim;
use crate::operators::conv_transpose::{Axis, spread};
use crate::operators::products::transposed;
use modelc_ir::{Window, WindowAxis, shape_of};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("AVERAGE_POOL_2D", QUANTIZED, average_pool),
    builtin("BATCH_MATMUL", SIGNED, batch_matmul).limited("no hybrid weights"),
    builtin("CONV_2D", QUANTIZED, |g, node| conv(g, node, false)),
    builtin("DEPTHWISE_CONV_2D", QUANTIZED, |g, node| conv(g, node, true)),
    builtin("FULLY_CONNECTED", QUANTIZED, fully_connected),
    builtin("L2_POOL_2D", Floats, l2_pool),
    builtin("MAX_POOL_2D", QUANTIZED, |g, node| {
        let y = pool(g, node, node.input(0)?, Reduction::Max)?;
        bounded(g, node, y)
    }),
    builtin("TRANSPOSE_CONV", Integers, transpose_conv)
        .limited("the type is that of the output's shape, which must be declared or constant; no hybrid weights"),
];

const CHANNELS_FIRST: &[usize] = &[0, 3, 1, 2];
const CHANNELS_LAST: &[usize] = &[0, 2, 3, 1];

/// A kernel that slides over an image of this height and width.
fn window(node: &Node, image: [usize; 2], kernel: [usize; 2]) -> Result<Window> {
    let is_padded = node.choice("padding", &["SAME", "VALID"])? == "SAME";
    let names = [("stride_h", "dilation_h_factor"), ("stride_w", "dilation_w_factor")];
    let axis = |n: usize| {
        let (stride, dilation) = (node.get(names[n].0)?.unwrap_or(1), node.get(names[n].1)?.unwrap_or(1));
        let fits = [kernel[n], stride, dilation].iter().all(|value| (1..1 << 15).contains(value));
        ensure!(fits, "its kernel size, stride or dilation is out of range");
        let axis = WindowAxis { size: kernel[n], stride, dilation, before: 0, after: 0 };
        let reached = image[n].div_ceil(stride).saturating_sub(1) * stride + axis.reach();
        let padding = if is_padded { reached.saturating_sub(image[n]) } else { 0 };
        Ok(WindowAxis { before: padding / 2, after: padding - padding / 2, ..axis })
    };
    (0..2).map(axis).collect()
}

fn conv(g: &mut Builder, node: &mut Node, depthwise: bool) -> Result<ValueId> {
    let x = node.input(0)?;
    let ([_, height, width, channels], [_, rows, columns, depth]) =
        (dims_of_rank(g, x)?, dims_of_rank(g, node.input(1)?)?);
    let window = window(node, [height, width], [rows, columns])?;
    let groups = if depthwise { channels } else { channels / depth.max(1) }.max(1);
    let layer = Layer {
        operands: [0, 1],
        bias: node.optional(2),
        channel_axis: if depthwise { 3 } else { 0 },
        always_wide: depthwise,
        rounds_u8_once: false,
        asymmetric: Some(depthwise || quantization(node.declared_input(1)).is_ok_and(|given| given.axis.is_some())),
    };
    layer.apply(g, node, x, |g, x, weights| {
        let x = g.transpose(x, CHANNELS_FIRST)?;
        let weights = g.transpose(weights, if depthwise { &[3, 0, 1, 2] } else { CHANNELS_FIRST })?;
        let sums = g.op(Op::Conv { window, groups }, &[x, weights])?;
        Ok(g.transpose(sums, CHANNELS_LAST)?)
    })
}

fn transpose_conv(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    // Micro goes by the output's declaration, and never reads the input that gives its shape.
    let (x, _) = (node.input(2)?, node.input(0)?);
    let [height, width] = match node.declared_output(0).and_then(|declared| declared.dims.as_deref()) {
        Some(&[_, DeclaredDim::Fixed(height), DeclaredDim::Fixed(width), _]) => [height, width],
        _ => constant_sizes(g, node, 0).map(|[_, height, width, _]| [height, width])?,
    };
    let ([_, rows, columns, _], image) = (dims_of_rank(g, node.input(1)?)?, dims_of_rank::<4>(g, x)?);
    ensure!(height * width > 0 && !image.contains(&0), "its input or output is empty");
    let window = window(node, [height, width], [rows, columns])?;
    let axes = window.into_iter().zip([height, width]).map(|(window, len)| Axis { window, len }).collect();
    let layer = Layer {
        operands: [2, 1],
        bias: node.optional(3),
        channel_axis: 0,
        always_wide: true,
        rounds_u8_once: false,
        asymmetric: None,
    };
    layer.apply(g, node, x, |g, x, weights| {
        let (x, weights) = (g.transpose(x, CHANNELS_FIRST)?, g.transpose(weights, CHANNELS_FIRST)?);
        let sums = spread(g, [x, weights], None, 1, axes)?;
        Ok(g.transpose(sums, CHANNELS_LAST)?)
    })
}

fn fully_connected(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.choice("weights_format", &["DEFAULT"])?;
    let (x, [units, depth]) = (node.input(0)?, dims_of_rank(g, node.input(1)?)?);
    let rows = reshape(g, x, &[g[x].elements() / depth.max(1), depth])?;
    let layer = Layer {
        operands: [0, 1],
        bias: node.optional(2),
        channel_axis: 0,
        always_wide: false,
        rounds_u8_once: true,
        asymmetric: Some(node.flag("asymmetric_quantize_inputs", false)?),
    };
    let y = layer.apply(g, node, rows, |g, x, weights| {
        let weights = transposed(g, weights)?;
        Ok(g.op(Op::MatMul, &[x, weights])?)
    })?;
    match dims(g, x)?.split_last() {
        Some((_, outer)) if node.flag("keep_num_dims", false)? => reshape(g, y, &[outer, &[units]].concat()),
        _ => Ok(y),
    }
}

fn batch_matmul(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (swaps_left, swaps_right) = (node.flag("adj_x", false)?, node.flag("adj_y", false)?);
    let layer = Layer {
        operands: [0, 1],
        bias: None,
        channel_axis: g[node.input(1)?].rank().saturating_sub(1 + usize::from(swaps_right)),
        always_wide: true,
        rounds_u8_once: false,
        asymmetric: None,
    };
    layer.apply(g, node, node.input(0)?, |g, left, right| {
        let left = if swaps_left { transposed(g, left)? } else { left };
        let right = if swaps_right { transposed(g, right)? } else { right };
        Ok(g.op(Op::MatMul, &[left, right])?)
    })
}

fn pool(g: &mut Builder, node: &Node, x: ValueId, reduction: Reduction) -> Result<ValueId> {
    let [_, height, width, _] = dims_of_rank(g, x)?;
    let window = window(node, [height, width], [node.required("filter_height")?, node.required("filter_width")?])?;
    let x = g.transpose(x, CHANNELS_FIRST)?;
    let y = g.op(Op::Pool { reduction, window }, &[x])?;
    Ok(g.transpose(y, CHANNELS_LAST)?)
}

/// Pools do not rescale: integers are only held to the activation's bounds.
fn bounded(g: &mut Builder, node: &Node, y: ValueId) -> Result<ValueId> {
    let activation = Activation::fused(node)?;
    if g[y].ty.is_float() {
        return Ok(g.map([y], |[y]| activation.apply(y))?);
    }
    let output = Affine::output(node)?;
    let (low, high) = output.bounds(activation);
    Ok(g.map([y], |[y]| if activation == Activation::NONE { y } else { y.clamp(low, high) }.cast(output.ty))?)
}

/// Padding does not count, and integer ties round away from zero.
fn average(g: &mut Builder, node: &Node, x: ValueId) -> Result<ValueId> {
    let x = if g[x].ty.is_float() { x } else { g.cast(x, I32)? };
    let [_, height, width, _] = dims_of_rank(g, x)?;
    let ones = filled(g, Scalar::from_f64(g[x].ty, 1.0), shape_of(&[1, height, width, 1]))?;
    let (sums, counts) = (pool(g, node, x, Reduction::Sum)?, pool(g, node, ones, Reduction::Sum)?);
    Ok(g.map([sums, counts], |[sum, count]| match sum.ty() {
        I32 => sum.greater(0).select(sum + (count >> 1), sum - (count >> 1)) / count,
        _ => sum / count,
    })?)
}

fn average_pool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let y = average(g, node, node.input(0)?)?;
    bounded(g, node, y)
}

fn l2_pool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let squares = g.map([node.input(0)?], |[x]| x * x)?;
    let mean = average(g, node, squares)?;
    let y = g.map([mean], |[mean]| mean.sqrt())?;
    bounded(g, node, y)
}
