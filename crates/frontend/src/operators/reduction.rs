//! Reductions along axes, and softmax.

use super::elementwise::as_float;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("ArgMax", 1, Numbers, |g, node| arg_extreme(g, node, true)),
    Operator::new("ArgMin", 1, Numbers, |g, node| arg_extreme(g, node, false)),
    Operator::new("LogSoftmax", 1, Floats, |g, node| along_softmax_axis(g, node, log_softmax)),
    Operator::new("ReduceL1", 1, Numbers, |g, node| reduce(g, node, l1)).limited(AXES),
    Operator::new("ReduceL2", 1, Numbers, |g, node| reduce(g, node, l2)).limited(AXES),
    Operator::new("ReduceLogSum", 1, Numbers, |g, node| reduce(g, node, log_sum)).limited(AXES),
    Operator::new("ReduceLogSumExp", 1, Numbers, |g, node| reduce(g, node, log_sum_exp)).limited(AXES),
    Operator::new("ReduceMax", 1, Any, |g, node| plain(g, node, Reduction::Max)).limited(AXES),
    Operator::new("ReduceMean", 1, Numbers, |g, node| reduce(g, node, mean)).limited(AXES),
    Operator::new("ReduceMin", 1, Any, |g, node| plain(g, node, Reduction::Min)).limited(AXES),
    Operator::new("ReduceProd", 1, Numbers, |g, node| plain(g, node, Reduction::Product)).limited(AXES),
    Operator::new("ReduceSum", 1, Numbers, |g, node| plain(g, node, Reduction::Sum)).limited(AXES),
    Operator::new("ReduceSumSquare", 1, Numbers, |g, node| reduce(g, node, sum_square)).limited(AXES),
    Operator::new("Softmax", 1, Floats, softmax),
];

const AXES: &str = "constant axes";

/// Reads the axes, and removes them afterwards unless the node keeps them.
fn reduce(
    g: &mut Builder,
    node: &mut Node,
    reduced: impl FnOnce(&mut Builder, ValueId, &[usize]) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = node.input(0)?;
    let mut axes = axes_of(&node.ints_or_input(g, "axes", 1)?.unwrap_or_default(), g[x].rank())?;
    if !node.flag("noop_with_empty_axes", false)? && axes.is_empty() {
        axes.extend(0..g[x].rank());
    }
    let y = reduced(g, x, &axes)?;
    if node.flag("keepdims", true)? { Ok(y) } else { squeeze(g, y, &axes) }
}

fn plain(g: &mut Builder, node: &mut Node, reduction: Reduction) -> Result<ValueId> {
    reduce(g, node, |g, x, axes| {
        let ty = g[x].ty;
        let numbers = if ty == ElementType::Bool { g.cast(x, ElementType::U8)? } else { x };
        let y = along(g, numbers, reduction, axes)?;
        Ok(g.cast(y, ty)?)
    })
}

fn along(g: &mut Builder, x: ValueId, reduction: Reduction, axes: &[usize]) -> Result<ValueId> {
    if axes.iter().all(|&axis| g[x].shape[axis] == 1) { Ok(x) } else { Ok(g.reduce(x, reduction, axes)?) }
}

/// The axes stay, with size 1.
pub(super) fn mean(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let count = Dim::product(axes.iter().map(|&axis| &g[x].shape[axis]));
    let ty = g[x].ty;
    // The sum of narrow integers may not fit where their mean does.
    let x = if ty.is_integer() && ty.bytes() < 8 { g.cast(x, ElementType::I64)? } else { x };
    let sum = along(g, x, Reduction::Sum, axes)?;
    match count.as_fixed() {
        Some(count) => Ok(g.map([sum], |[sum]| (sum / count as f64).cast(ty))?),
        None => {
            let count = g.size(&count)?;
            let count = g.cast(count, g[sum].ty)?;
            Ok(g.map([sum, count], |[sum, count]| (sum / count).cast(ty))?)
        }
    }
}

fn l1(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let sizes = g.map([x], |[x]| x.abs())?;
    along(g, sizes, Reduction::Sum, axes)
}

fn sum_square(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let squares = g.map([x], |[x]| x * x)?;
    along(g, squares, Reduction::Sum, axes)
}

fn l2(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let sum = sum_square(g, x, axes)?;
    Ok(g.map([sum], |[sum]| as_float(sum).sqrt().cast(sum.ty()))?)
}

fn log_sum(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let sum = along(g, x, Reduction::Sum, axes)?;
    Ok(g.map([sum], |[sum]| as_float(sum).log().cast(sum.ty()))?)
}

fn log_sum_exp(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let ty = g[x].ty;
    let max = along(g, x, Reduction::Max, axes)?;
    // An infinite shift would turn an infinite result into NaN.
    let shift = g.map([max], |[max]| as_float(max).abs().less(f64::INFINITY).select(as_float(max), 0.0))?;
    let powers = g.map([x, shift], |[x, shift]| (as_float(x) - shift).exp())?;
    let sum = along(g, powers, Reduction::Sum, axes)?;
    Ok(g.map([sum, shift], |[sum, shift]| (sum.log() + shift).cast(ty))?)
}

fn arg_extreme(g: &mut Builder, node: &mut Node, greatest: bool) -> Result<ValueId> {
    let x = node.input(0)?;
    let (axis, last_of_ties) = (node.axis("axis", 0, g[x].rank())?, node.flag("select_last_index", false)?);
    let positions = g.op(Op::ArgExtreme { axis, greatest, last_of_ties }, &[x])?;
    if node.flag("keepdims", true)? { Ok(positions) } else { squeeze(g, positions, &[axis]) }
}

/// Before opset 13 the default axis is 1, and all axes from there on count as one.
pub(super) fn along_softmax_axis(
    g: &mut Builder,
    node: &Node,
    apply: impl FnOnce(&mut Builder, ValueId, usize) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = node.input(0)?;
    if node.opset >= 13 {
        return apply(g, x, node.axis("axis", -1, g[x].rank())?);
    }
    let axis = node.axis("axis", 1, g[x].rank())?;
    merged_from(g, x, axis, |g, rows| apply(g, rows, axis))
}

/// Applies a function that keeps the shape to a view in which the axes from `axis` on are one.
pub(super) fn merged_from(
    g: &mut Builder,
    x: ValueId,
    axis: usize,
    apply: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let shape = g[x].shape.clone();
    let rows = g.reshape(x, [&shape[..axis], &[Dim::product(&shape[axis..])]].concat())?;
    let y = apply(g, rows)?;
    Ok(g.reshape(y, shape)?)
}

fn softmax(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    along_softmax_axis(g, node, |g, x, axis| Ok(g.op(Op::Softmax { axis }, &[x])?))
}

pub(super) fn log_softmax(g: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let max = g.reduce(x, Reduction::Max, &[axis])?;
    let powers = g.map([x, max], |[x, max]| (x - max).exp())?;
    let sum = g.reduce(powers, Reduction::Sum, &[axis])?;
    let log = g.map([sum], |[sum]| sum.log())?;
    Ok(g.map([x, max, log], |[x, max, log]| x - max - log)?)
}
