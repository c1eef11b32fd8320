//! Convolutions and matrix products of quantized tensors. They are exact in `I32`, and scaled afterwards.

use super::prelude::*;
use super::products::{matmul, transposed};
use super::quantization::{Affine, centred, per_position, quantize_dynamically};
use super::quantized_layers::channels_first;
use super::window::convolve;
use ElementType::{F32, I32};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("ConvInteger", 10, Integers, |g, node| {
        integer_conv(g, node, [node.input(0)?, node.input(1)?], [node.optional(2), node.optional(3)])
    }),
    Operator::new("MatMulInteger", 10, Integers, |g, node| {
        integer_matmul(g, [node.input(0)?, node.input(1)?], [node.optional(2), node.optional(3)])
    }),
    Operator::new("QLinearConv", 10, Integers, |g, node| linear_conv(g, node, node.input(0)?)),
    Operator::new("QLinearConv", 1, Integers, |g, node| {
        channels_first(g, node.input(0)?, node.flag("channels_last", false)?, |g, x| linear_conv(g, node, x))
    })
    .in_domain(MICROSOFT),
    Operator::new("QLinearMatMul", 10, Integers, linear_matmul),
    Operator::new("DynamicQuantizeMatMul", 1, Floats, dynamic_matmul).in_domain(MICROSOFT),
    Operator::new("MatMulIntegerToFloat", 1, Integers, |g, node| {
        let sums = integer_matmul(g, [node.input(0)?, node.input(1)?], [node.optional(4), node.optional(5)])?;
        to_float(g, sums, [node.input(2)?, node.input(3)?], node.optional(6))
    })
    .in_domain(MICROSOFT),
    Operator::new("QGemm", 1, Integers, gemm).in_domain(MICROSOFT),
];

/// The zero point is taken off first, so that padding stands for zero.
fn integer_conv(g: &mut Builder, node: &Node, [x, w]: [ValueId; 2], zeros: [Option<ValueId>; 2]) -> Result<ValueId> {
    let x_zero = zeros[0].map(|zero| reshape(g, zero, &[])).transpose()?;
    let w_zero = zeros[1].map(|zero| per_position(g, zero, w, 0)).transpose()?;
    let (x, w) = (centred(g, x, x_zero, I32)?, centred(g, w, w_zero, I32)?);
    convolve(g, node, x, w)
}

/// A list that belongs to the left operand has an entry for each row.
fn by_row(g: &mut Builder, values: ValueId) -> Result<ValueId> {
    if g[values].rank() == 1 && g[values].elements() > 1 { unsqueeze(g, values, 1) } else { by_column(g, values) }
}

fn by_column(g: &mut Builder, values: ValueId) -> Result<ValueId> {
    if g[values].elements() == 1 { reshape(g, values, &[]) } else { Ok(values) }
}

fn integer_matmul(g: &mut Builder, [a, b]: [ValueId; 2], zeros: [Option<ValueId>; 2]) -> Result<ValueId> {
    let a_zero = zeros[0].map(|zero| by_row(g, zero)).transpose()?;
    let b_zero = zeros[1].map(|zero| by_column(g, zero)).transpose()?;
    let (a, b) = (centred(g, a, a_zero, I32)?, centred(g, b, b_zero, I32)?);
    matmul(g, a, b)
}

/// What one unit of a matrix product stands for.
fn product_scale(g: &mut Builder, [a, b]: [ValueId; 2]) -> Result<ValueId> {
    let scales = [by_row(g, a)?, by_column(g, b)?];
    Ok(g.map(scales, |[a, b]| a * b)?)
}

fn rescale(g: &mut Builder, sums: ValueId, scale: ValueId) -> Result<ValueId> {
    Ok(g.generate(g[sums].shape.clone(), &[sums, scale], |_, pair| pair[0].cast(F32) * pair[1])?)
}

fn to_float(g: &mut Builder, sums: ValueId, scales: [ValueId; 2], bias: Option<ValueId>) -> Result<ValueId> {
    let scale = product_scale(g, scales)?;
    let y = rescale(g, sums, scale)?;
    add_optional(g, y, bias)
}

/// Takes sums in units of `scale` to the output's scale and zero point, which the node has from input `first` on.
fn requantize(g: &mut Builder, node: &Node, sums: ValueId, scale: ValueId, first: usize) -> Result<ValueId> {
    let output = Affine::read(g, node, first, by_row)?;
    let factor = g.map([scale, output.scale], |[from, to]| from / to)?;
    let steps = rescale(g, sums, factor)?;
    output.round(g, steps, g[node.input(0)?].ty)
}

fn linear_conv(g: &mut Builder, node: &Node, x: ValueId) -> Result<ValueId> {
    let sums = integer_conv(g, node, [x, node.input(3)?], [node.optional(2), node.optional(5)])?;
    let bias = node.optional(8).map(|bias| per_channel(g, bias, sums)).transpose()?;
    let sums = add_optional(g, sums, bias)?;
    let scales = [reshape(g, node.input(1)?, &[])?, per_position(g, node.input(4)?, sums, 1)?];
    let scale = g.map(scales, |[x, w]| x * w)?;
    requantize(g, node, sums, scale, 6)
}

fn linear_matmul(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let sums = integer_matmul(g, [node.input(0)?, node.input(3)?], [node.optional(2), node.optional(5)])?;
    let scale = product_scale(g, [node.input(1)?, node.input(4)?])?;
    requantize(g, node, sums, scale, 6)
}

fn dynamic_matmul(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let weights = Affine { scale: node.input(2)?, zero_point: node.optional(3) };
    let y = dynamic_product(g, node.input(0)?, node.input(1)?, weights)?;
    add_optional(g, y, node.optional(4))
}

/// The product of floats, quantized over their own range, with a matrix of bytes.
pub(super) fn dynamic_product(g: &mut Builder, a: ValueId, b: ValueId, of_b: Affine) -> Result<ValueId> {
    let (a, of_a) = quantize_dynamically(g, a)?;
    let sums = integer_matmul(g, [a, b], [of_a.zero_point, of_b.zero_point])?;
    to_float(g, sums, [of_a.scale, of_b.scale], None)
}

fn gemm(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (a, b, alpha) = (node.input(0)?, node.input(3)?, node.float("alpha", 1.0)?);
    let a = if node.flag("transA", false)? { transposed(g, a)? } else { a };
    let b = if node.flag("transB", false)? { transposed(g, b)? } else { b };
    let sums = integer_matmul(g, [a, b], [node.optional(2), node.optional(5)])?;
    let sums = add_optional(g, sums, node.optional(6))?;
    let scale = product_scale(g, [node.input(1)?, node.input(4)?])?;
    let scale = g.map([scale], |[scale]| scale * alpha)?;
    if node.optional(7).is_some() { requantize(g, node, sums, scale, 7) } else { rescale(g, sums, scale) }
}
