//! Operators that reshape, join, pad and repeat tensors.

use super::prelude::*;
use modelc_ir::shape_of;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("BROADCAST_ARGS", Integers, broadcast_args),
    builtin("BROADCAST_TO", Any, |g, node| {
        let shape = shape_of(&sizes_of(&node.constant_ints(g, 1)?)?);
        Ok(g.broadcast(node.input(0)?, shape)?)
    })
    .limited(SHAPE),
    builtin("CONCATENATION", Any, concatenation).limited("only u8 is rescaled"),
    builtin("EXPAND_DIMS", Any, |g, node| {
        let x = node.input(0)?;
        let axis = constant_axis(g, node, 1, g[x].rank() + 1)?;
        unsqueeze(g, x, axis)
    })
    .limited("the axis must be constant"),
    builtin("FILL", Integers, |g, node| {
        let shape = shape_of(&sizes_of(&node.constant_ints(g, 0)?)?);
        Ok(g.broadcast(node.input(1)?, shape)?)
    })
    .limited(SHAPE),
    builtin("MIRROR_PAD", Any, mirror_pad).limited(PADDINGS),
    builtin("PACK", Any, pack),
    builtin("PAD", Any, pad).limited(PADDINGS),
    builtin("PADV2", Any, pad).limited(PADDINGS),
    builtin("RESHAPE", Any, reshape_to).limited(SHAPE),
    builtin("SHAPE", Any, |g, node| {
        let sizes: Vec<_> = dims(g, node.input(0)?)?.into_iter().map(|size| size as i64).collect();
        let sizes = g.constant(Tensor::new([sizes.len()], sizes));
        Ok(g.cast(sizes, output_type(node)?)?)
    }),
    builtin("SQUEEZE", Any, squeeze_dims),
    builtin("TILE", Any, tile).limited("the multiples must be constant"),
    builtin("TRANSPOSE", Any, |g, node| {
        let x = node.input(0)?;
        let axes = axes_of(&node.constant_ints(g, 1)?, g[x].rank())?;
        Ok(g.transpose(x, &axes)?)
    })
    .limited("the permutation must be constant"),
    builtin("ZEROS_LIKE", Numbers, |g, node| {
        let x = node.input(0)?;
        filled(g, Scalar::zero(g[x].ty), g[x].shape.clone())
    }),
];

const SHAPE: &str = "the shape must be constant";
const PADDINGS: &str = "the paddings must be constant";

/// The shape to which two shapes broadcast.
fn broadcast_args(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    let ([first], [second]) = (dims_of_rank(g, a)?, dims_of_rank(g, b)?);
    let a = pad_axis(g, a, 0, [second.saturating_sub(first), 0], 1.0)?;
    let b = pad_axis(g, b, 0, [first.saturating_sub(second), 0], 1.0)?;
    Ok(g.map([a, b], |[a, b]| a.equals(1).select(b, a))?)
}

fn reshape_to(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, option) = (node.input(0)?, node.get::<Vec<i64>>("new_shape")?);
    let wanted = match (node.optional(1).map(|shape| g[shape].rank()), option) {
        (Some(1), _) | (Some(_), None) => node.constant_ints(g, 1)?,
        (_, Some(option)) => option,
        (None, None) => refuse!("it has no new shape"),
    };
    let known = sizes_of(&wanted.iter().copied().filter(|&size| size != -1).collect::<Vec<_>>())?;
    let rest = g[x].elements() / known.iter().fold(1usize, |len, &size| len.saturating_mul(size)).max(1);
    let sizes: Vec<_> = wanted.iter().map(|&size| usize::try_from(size).unwrap_or(rest)).collect();
    let len = sizes.iter().try_fold(1usize, |len, &size| len.checked_mul(size));
    ensure!(len == Some(g[x].elements()), "{:?} cannot be reshaped to {wanted:?}", g[x].shape);
    reshape(g, x, &sizes)
}

fn squeeze_dims(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let axes = match node.get::<Vec<i64>>("squeeze_dims")?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes_of(&axes, g[x].rank())?,
        None => (0..g[x].rank()).filter(|&axis| g[x].shape[axis] == 1).collect(),
    };
    squeeze(g, x, &axes)
}

fn concatenation(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.choice("fused_activation_function", &["NONE"])?;
    let (axis, mut parts) = (node.axis("axis", 0, g[node.input(0)?].rank())?, node.inputs_from(0)?);
    if let Ok(output) = Affine::output(node) {
        for (n, part) in parts.iter_mut().enumerate() {
            let Some(input) = Affine::input(g, node, n).ok().filter(|&input| input != output) else { continue };
            ensure!(input.ty == U8, "its inputs must have its output's scale and zero point");
            let factor = input.scale * (1.0 / output.scale);
            let offset = -input.zero as f32 * factor;
            *part = tabulate(g, *part, |q| output.nearest(q.cast(F32) * f64::from(factor) + f64::from(offset)))?;
        }
    }
    concat(g, &parts, axis)
}

fn pack(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let axis = node.axis("axis", 0, g[node.input(0)?].rank() + 1)?;
    let parts = node.inputs_from(0)?;
    ensure!(parts.iter().all(|&part| g[part].shape == g[parts[0]].shape), "its inputs have different shapes");
    let parts = parts.into_iter().map(|part| unsqueeze(g, part, axis)).collect::<Result<Vec<_>>>()?;
    concat(g, &parts, axis)
}

/// The widths before and after each axis.
fn paddings(g: &Builder, node: &mut Node) -> Result<(Vec<usize>, Vec<usize>)> {
    let (widths, rank) = (sizes_of(&node.constant_ints(g, 1)?)?, g[node.input(0)?].rank());
    let fits = widths.len() == 2 * rank && widths.iter().all(|&width| width < 1 << 31);
    ensure!(fits, "its paddings {widths:?} do not fit rank {rank}");
    Ok(widths.chunks(2).map(|pair| (pair[0], pair[1])).unzip())
}

/// The stored value of a real zero.
pub(super) fn zero_point(node: &Node) -> f64 {
    Affine::output(node).map_or(0.0, |output| output.zero as f64)
}

fn pad(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, (before, after)) = (node.input(0)?, paddings(g, node)?);
    let value = match node.optional(2) {
        Some(value) => reshape(g, value, &[])?,
        None => g.scalar(Scalar::from_f64(g[x].ty, zero_point(node))),
    };
    Ok(g.op(Op::Pad { before, after }, &[x, value])?)
}

fn mirror_pad(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut x, (before, after)) = (node.input(0)?, paddings(g, node)?);
    let edge = usize::from(node.choice("mode", &["REFLECT", "SYMMETRIC"])? == "REFLECT");
    for (axis, len) in dims(g, x)?.into_iter().enumerate().filter(|&(axis, _)| before[axis] + after[axis] > 0) {
        ensure!(before[axis].max(after[axis]) + edge <= len, "its paddings are wider than axis {axis}");
        let mirrored = reverse(g, x, axis)?;
        let front = narrow(g, mirrored, axis, len - edge - before[axis], before[axis])?;
        let back = narrow(g, mirrored, axis, edge, after[axis])?;
        x = concat(g, &[front, x, back], axis)?;
    }
    Ok(x)
}

fn tile(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, times) = (node.input(0)?, sizes_of(&node.constant_ints(g, 1)?)?);
    let sizes = dims(g, x)?;
    ensure!(times.len() == sizes.len(), "its multiples {times:?} do not fit {sizes:?}");
    let x = reshape(g, x, &sizes.iter().flat_map(|&size| [1, size]).collect::<Vec<_>>())?;
    let spread: Vec<_> = times.iter().zip(&sizes).flat_map(|(&times, &size)| [times, size]).collect();
    let x = g.broadcast(x, shape_of(&spread))?;
    reshape(g, x, &spread.chunks(2).map(|pair| pair[0] * pair[1]).collect::<Vec<_>>())
}
