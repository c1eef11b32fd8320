//! The QLinear operators of ONNX Runtime's quantizer. Each is a float operator between two conversions.

use super::activation::leaky_relu;
use super::pooling::{average_windows, window_maxima};
use super::prelude::*;
use super::quantization::Affine;
use super::reduction::{mean, merged_from};
use super::window::spatial_extents;
use modelc_ir::Binary;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("NhwcMaxPool", 1, Integers, |g, node| {
        channels_first(g, node.input(0)?, true, |g, x| window_maxima(g, node, x))
    })
    .in_domain(MICROSOFT),
    Operator::new("QLinearAdd", 1, Integers, |g, node| binary(g, node, Binary::Add)).in_domain(MICROSOFT),
    Operator::new("QLinearAveragePool", 1, Integers, |g, node| pool(g, node, |g, x| average_windows(g, node, x)))
        .in_domain(MICROSOFT),
    Operator::new("QLinearConcat", 1, Floats, join).in_domain(MICROSOFT),
    Operator::new("QLinearGlobalAveragePool", 1, Integers, |g, node| {
        pool(g, node, |g, x| mean(g, x, &Vec::from_iter(2..2 + spatial_extents(g, x)?.len())))
    })
    .in_domain(MICROSOFT),
    Operator::new("QLinearLeakyRelu", 1, Integers, |g, node| {
        let alpha = node.float("alpha", 0.01)?;
        unary(g, node, |g, x| Ok(g.map([x], |[x]| leaky_relu(x, alpha))?))
    })
    .in_domain(MICROSOFT),
    Operator::new("QLinearMul", 1, Integers, |g, node| binary(g, node, Binary::Mul)).in_domain(MICROSOFT),
    Operator::new("QLinearSigmoid", 1, Integers, |g, node| unary(g, node, |g, x| Ok(g.map([x], |[x]| x.sigmoid())?)))
        .in_domain(MICROSOFT),
    Operator::new("QLinearSoftmax", 1, Integers, softmax).in_domain(MICROSOFT),
    Operator::new("QLinearWhere", 1, Bools, select).in_domain(MICROSOFT),
];

/// What an input stands for. Its scale and zero point follow it.
fn real(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    Affine::single(g, node, input + 1)?.dequantize(g, node.input(input)?)
}

/// Quantizes by the scale and zero point from input `first` on, to the type of input `like`.
fn stored(g: &mut Builder, node: &Node, y: ValueId, first: usize, like: usize) -> Result<ValueId> {
    let ty = g[node.input(like)?].ty;
    Affine::single(g, node, first)?.quantize(g, y, ty)
}

fn unary(
    g: &mut Builder,
    node: &Node,
    apply: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = real(g, node, 0)?;
    let y = apply(g, x)?;
    stored(g, node, y, 3, 0)
}

fn binary(g: &mut Builder, node: &Node, op: Binary) -> Result<ValueId> {
    let pair = [real(g, node, 0)?, real(g, node, 3)?];
    let y = g.map(pair, |[a, b]| a.binary(op, b))?;
    stored(g, node, y, 6, 0)
}

fn pool(g: &mut Builder, node: &Node, apply: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>) -> Result<ValueId> {
    let channels_last = node.flag("channels_last", false)?;
    unary(g, node, |g, x| channels_first(g, x, channels_last, apply))
}

/// Applies an operator that wants the channels on axis 1, to a tensor that may have them last.
pub(super) fn channels_first(
    g: &mut Builder,
    x: ValueId,
    channels_last: bool,
    apply: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let last = spatial_extents(g, x)?.len() + 1;
    let channels = if channels_last { last } else { 1 };
    let x = move_axis(g, x, channels, 1)?;
    let y = apply(g, x)?;
    move_axis(g, y, 1, channels)
}

fn softmax(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let spans_the_rest = node.required::<i64>("opset")? < 13;
    unary(g, node, |g, x| {
        let axis = node.axis("axis", -1, g[x].rank())?;
        let softmax = |g: &mut Builder, x| Ok(g.op(Op::Softmax { axis }, &[x])?);
        if spans_the_rest { merged_from(g, x, axis, softmax) } else { softmax(g, x) }
    })
}

fn select(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let operands = [node.input(0)?, real(g, node, 1)?, real(g, node, 4)?];
    let y = g.map(operands, |[condition, yes, no]| condition.select(yes, no))?;
    stored(g, node, y, 7, 1)
}

fn join(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let axis = axis_of(node.required("axis")?, g[node.input(2)?].rank())?;
    let part = |input| real(g, node, input).and_then(|x| stored(g, node, x, 0, input));
    let parts = (2..node.input_count()).step_by(3).map(part).collect::<Result<Vec<_>>>()?;
    concat(g, &parts, axis)
}
