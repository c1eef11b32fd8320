//! Convolutions and dense layers. Images have their channels last.

use super::prelude::*;
use super::products::{Layer, quantize_samples};
use super::window::{self, channels_first, channels_last};
use crate::network::DeclaredDim;
use crate::operators::conv_transpose::{Axis, spread};
use crate::operators::products::transposed;
use crate::operators::window::pad_same;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("BATCH_MATMUL", SIGNED, batch_matmul),
    builtin("CONV_2D", QUANTIZED, |g, node| conv(g, node, &[0, 3, 1, 2])),
    builtin("CONV_3D", QUANTIZED, |g, node| conv(g, node, &[4, 3, 0, 1, 2])),
    builtin("CONV_3D_TRANSPOSE", Integers, |g, node| transpose_conv(g, node, &[3, 4, 0, 1, 2])).limited(SHAPE_FIRST),
    builtin("DEPTHWISE_CONV_2D", QUANTIZED, |g, node| conv(g, node, DEPTHWISE)),
    builtin("FULLY_CONNECTED", QUANTIZED, fully_connected),
    builtin("TRANSPOSE_CONV", Integers, |g, node| transpose_conv(g, node, &[0, 3, 1, 2])).limited(SHAPE_FIRST),
];

const SHAPE_FIRST: &str = "the type is that of the output's shape, which must be declared or follow from other sizes";
const DEPTHWISE: &[usize] = &[3, 0, 1, 2];

/// The sizes of the weights, which are input 1. `order` gives their axes of filters, channels and taps.
fn filter_sizes(g: &Builder, node: &Node, x: ValueId, order: &[usize]) -> Result<Vec<usize>> {
    let sizes = dims(g, node.input(1)?)?;
    let fits = sizes.len() == order.len() && g[x].rank() == order.len();
    ensure!(fits, "its input {:?} and its weights {sizes:?} must have rank {}", g[x].shape, order.len());
    Ok(order.iter().map(|&axis| sizes[axis]).collect())
}

fn conv(g: &mut Builder, node: &mut Node, order: &[usize]) -> Result<ValueId> {
    let (x, depthwise) = (node.input(0)?, order == DEPTHWISE);
    let sizes = filter_sizes(g, node, x, order)?;
    let channels = g[x].shape[order.len() - 1].fixed()?;
    let groups = if depthwise { channels } else { channels / sizes[1].max(1) }.max(1);
    let layer = Layer {
        operands: [0, 1],
        bias: node.optional(2),
        channel_axis: order[0],
        always_wide: depthwise,
        rounds_u8_once: false,
        asymmetric: depthwise || quantization(node.declared_input(1)).is_ok_and(|given| given.axis.is_some()),
        sample_axis: 1,
    };
    layer.apply(g, node, x, |g, x, weights| {
        let x = channels_first(g, x)?;
        let ((x, window), weights) = (window::slide(g, node, x, &sizes[2..], 0.0)?, g.transpose(weights, order)?);
        let sums = g.op(Op::Conv { window, groups }, &[x, weights])?;
        channels_last(g, sums)
    })
}

/// The output's sizes between its batch and its channels, if the model fixes them.
pub(super) fn declared_image(node: &Node, rank: usize) -> Option<Shape> {
    let dims = node.declared_output(0)?.dims.as_ref().filter(|dims| dims.len() == rank)?;
    dims[1..rank - 1]
        .iter()
        .map(|dim| if let &DeclaredDim::Fixed(size) = dim { Some(size.into()) } else { None })
        .collect()
}

fn transpose_conv(g: &mut Builder, node: &mut Node, order: &[usize]) -> Result<ValueId> {
    // Micro goes by the output's declaration, and never reads the input that gives its shape.
    node.input(0)?;
    let image = match declared_image(node, order.len()) {
        Some(image) => image,
        None => {
            let shape = shape_from(node.sizes(g, 0)?)?;
            ensure!(shape.len() == order.len(), "its output's shape {shape:?} must have rank {}", order.len());
            shape[1..order.len() - 1].to_vec()
        }
    };
    spread_layer(g, node, [2, 3], order, &image)
}

/// A transposed convolution with these sizes of its result. The data and the bias are the inputs named.
pub(super) fn spread_layer(
    g: &mut Builder,
    node: &Node,
    [data, bias]: [usize; 2],
    order: &[usize],
    image: &[Dim],
) -> Result<ValueId> {
    let x = node.input(data)?;
    let window = window::read(node, &filter_sizes(g, node, x, order)?[2..])?;
    let is_usable = |size: &Dim| (1..1 << 31).contains(&size.extent());
    ensure!(image.iter().chain(&g[x].shape).all(is_usable), "its input or output is empty or too large");
    let is_padded = window::is_padded(node)?;
    let axis = |(mut window, len): (_, &Dim)| {
        if is_padded {
            pad_same(&len.extent().into(), &mut window, "SAME_UPPER");
        }
        Axis { window, len: len.extent() }
    };
    let axes = window.into_iter().zip(image).map(axis).collect();
    let layer = Layer {
        operands: [data, 1],
        bias: node.optional(bias),
        channel_axis: order[0],
        always_wide: true,
        rounds_u8_once: false,
        asymmetric: true,
        sample_axis: 1,
    };
    layer.apply(g, node, x, |g, x, weights| {
        let (x, weights) = (channels_first(g, x)?, g.transpose(weights, order)?);
        let sums = spread(g, [x, weights], None, 1, axes)?;
        let shape = [&g[sums].shape[..2], image].concat();
        ensure!(may_match(&g[sums].shape, &shape), "its output's size {image:?} does not follow its input's");
        let sums = assume_shape(g, sums, &shape)?;
        channels_last(g, sums)
    })
}

fn fully_connected(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.choice("weights_format", &["DEFAULT"])?;
    let (x, [units, depth]) = (node.input(0)?, dims_of_rank(g, node.input(1)?)?);
    let rows = g.reshape(x, vec![Dim::product(&g[x].shape).div_floor(depth.max(1)), depth.into()])?;
    let layer = Layer {
        operands: [0, 1],
        bias: node.optional(2),
        channel_axis: 0,
        always_wide: false,
        rounds_u8_once: true,
        asymmetric: node.flag("asymmetric_quantize_inputs", false)?,
        sample_axis: 1,
    };
    // Such weights come as floats, and LiteRT rounds the data for them as for any hybrid layer.
    let is_blockwise = node.flag("blockwise_weights", false)?;
    let y = layer.apply(g, node, rows, |g, x, weights| {
        let weights = transposed(g, weights)?;
        if !is_blockwise {
            return Ok(g.op(Op::MatMul, &[x, weights])?);
        }
        let (steps, step) = quantize_samples(g, x, 1, true)?;
        let sums = g.op(Op::MatMul, &[steps, weights])?;
        Ok(g.map([sums, step], |[sum, step]| sum * step)?)
    })?;
    match g[x].shape.split_last() {
        Some((_, outer)) if node.flag("keep_num_dims", false)? => Ok(g.reshape(y, [outer, &[units.into()]].concat())?),
        _ => Ok(y),
    }
}

fn batch_matmul(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (swaps_left, swaps_right) = (node.flag("adj_x", false)?, node.flag("adj_y", false)?);
    let left = if swaps_left { transposed(g, node.input(0)?)? } else { node.input(0)? };
    let layer = Layer {
        operands: [0, 1],
        bias: None,
        channel_axis: g[node.input(1)?].rank().saturating_sub(1 + usize::from(swaps_right)),
        always_wide: true,
        rounds_u8_once: false,
        asymmetric: node.flag("asymmetric_quantize_inputs", false)?,
        sample_axis: g[left].rank().saturating_sub(1),
    };
    layer.apply(g, node, left, |g, left, right| {
        let right = if swaps_right { transposed(g, right)? } else { right };
        Ok(g.op(Op::MatMul, &[left, right])?)
    })
}
