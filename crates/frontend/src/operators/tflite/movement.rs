//! Operators that reshape, join, pad and repeat tensors.

use super::prelude::*;
use crate::operators::padding::{Ends, UNPADDED, extend, surround_with};
use crate::operators::reshape::reshape_as;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("BROADCAST_ARGS", Integers, broadcast_args),
    builtin("BROADCAST_TO", Any, |g, node| {
        let (x, shape) = (like_output(g, node, 0)?, given_shape(g, node, 1)?);
        Ok(g.broadcast(x, shape)?)
    }),
    builtin("CONCATENATION", Any, concatenation),
    builtin("EXPAND_DIMS", Any, |g, node| {
        let x = like_output(g, node, 0)?;
        let axis = constant_axis(g, node, 1, g[x].rank() + 1)?;
        unsqueeze(g, x, axis)
    })
    .limited("the axis must be constant"),
    builtin("FILL", Integers, |g, node| {
        let (value, shape) = (like_output(g, node, 1)?, given_shape(g, node, 0)?);
        Ok(g.broadcast(value, shape)?)
    }),
    builtin("MIRROR_PAD", Any, mirror_pad).limited(PADDINGS),
    builtin("PACK", Any, pack),
    builtin("PAD", Any, pad).limited(PADDINGS),
    builtin("PADV2", Any, pad).limited(PADDINGS),
    builtin("RANGE", Numbers, |g, node| Ok(as_onnx(g, node, "Range")?[0]))
        .limited("a length that the data decides needs a bound"),
    builtin("RANK", Any, |g, node| Ok(g.scalar(g[node.input(0)?].rank() as i32))),
    builtin("RESHAPE", Any, |g, node| moving(g, node, reshape_to)).limited("the shape must follow from other sizes"),
    builtin("SHAPE", Any, |g, node| {
        let sizes = as_onnx(g, node, "Shape")?[0];
        as_index_type(g, node, 0, sizes)
    }),
    builtin("SQUEEZE", Any, squeeze_dims),
    builtin("TILE", Any, |g, node| moving(g, node, |g, node| Ok(as_onnx(g, node, "Tile")?[0])))
        .limited("the multiples must follow from other sizes"),
    builtin("TRANSPOSE", Any, |g, node| {
        let x = like_output(g, node, 0)?;
        let axes = axes_of(&node.constant_ints(g, 1)?, g[x].rank())?;
        Ok(g.transpose(x, &axes)?)
    })
    .limited("the permutation must be constant"),
    builtin("ZEROS_LIKE", Any, |g, node| {
        let x = node.input(0)?;
        let zero = real_zero(g, node, g[x].ty);
        Ok(g.broadcast(zero, g[x].shape.clone())?)
    }),
];

const PADDINGS: &str = "the paddings must follow from other sizes";

/// The shape to which two shapes broadcast.
fn broadcast_args(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    let ([first], [second]) = (dims_of_rank(g, a)?, dims_of_rank(g, b)?);
    let a = pad_axis(g, a, 0, [second.saturating_sub(first), 0], 1.0)?;
    let b = pad_axis(g, b, 0, [first.saturating_sub(second), 0], 1.0)?;
    // The greater of two sizes can be followed through a range, and a choice between them cannot.
    let has_no_zero = [a, b]
        .map(|list| node.known_sizes(g, list))
        .iter()
        .all(|sizes| sizes.as_ref().is_some_and(|sizes| sizes.iter().all(|size| size.bounds().0 > 0)));
    Ok(g.map([a, b], |[a, b]| if has_no_zero { a.max(b) } else { a.equals(1).select(b, a) })?)
}

fn reshape_to(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, option) = (node.input(0)?, node.get::<Vec<i64>>("new_shape")?);
    let wanted = match (node.optional(1).map(|shape| g[shape].rank()), option) {
        (Some(1), _) | (Some(_), None) => node.sizes(g, 1)?,
        (_, Some(option)) => option.into_iter().map(Dim::signed).collect(),
        (None, None) => refuse!("it has no new shape"),
    };
    reshape_as(g, node, x, &wanted, false)
}

fn squeeze_dims(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let axes = match node.get::<Vec<i64>>("squeeze_dims")?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes_of(&axes, g[x].rank())?,
        None => return moving(g, node, |g, node| Ok(as_onnx(g, node, "Squeeze")?[0])),
    };
    let y = squeeze(g, x, &axes)?;
    taken_from(g, node, 0, y)
}

fn concatenation(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.choice("fused_activation_function", &["NONE"])?;
    let (axis, mut parts) = (node.axis("axis", 0, g[node.input(0)?].rank())?, node.inputs_from(0)?);
    for (n, part) in parts.iter_mut().enumerate() {
        *part = match Affine::given(g, node, n).zip(Affine::declared(node.declared_output(0))) {
            // LiteRT has a kernel for these, which rounds in floats.
            Some((input, output)) if input.ty == U8 && input != output => {
                let factor = input.scale * (1.0 / output.scale);
                let offset = -input.zero as f32 * factor;
                tabulate(g, *part, |q| output.nearest(q.cast(F32) * f64::from(factor) + f64::from(offset)))?
            }
            _ => like_output(g, node, n)?,
        };
    }
    concat(g, &parts, axis)
}

fn pack(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let axis = node.axis("axis", 0, g[node.input(0)?].rank() + 1)?;
    let parts = (0..node.input_count()).map(|n| like_output(g, node, n)).collect::<Result<Vec<_>>>()?;
    ensure!(
        parts.iter().all(|&part| may_match(&g[part].shape, &g[parts[0]].shape)),
        "its inputs have different shapes"
    );
    let parts = parts.into_iter().map(|part| unsqueeze(g, part, axis)).collect::<Result<Vec<_>>>()?;
    concat(g, &parts, axis)
}

/// The widths before and after each axis.
fn paddings(g: &mut Builder, node: &mut Node) -> Result<Vec<Ends>> {
    let (widths, rank) = (shape_from(node.sizes(g, 1)?)?, g[node.input(0)?].rank());
    let fits = widths.len() == 2 * rank && widths.iter().all(|width| width.extent() < 1 << 31);
    ensure!(fits, "its paddings {widths:?} do not fit rank {rank}");
    Ok(widths.chunks(2).map(|pair| [pair[0].settled(), pair[1].settled()]).collect())
}

/// The stored value of a real zero.
pub(super) fn real_zero(g: &mut Builder, node: &Node, ty: ElementType) -> ValueId {
    let zero = Tensor::scalar(Scalar::from_i128(ty, Affine::output(node).map_or(0, |output| output.zero.into())));
    if ty.bytes() == 1 { g.trained(zero) } else { g.constant(zero) }
}

fn pad(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, pads) = (like_output(g, node, 0)?, paddings(g, node)?);
    let value = match node.optional(2) {
        Some(_) => like_output(g, node, 2).and_then(|value| reshape(g, value, &[]))?,
        None => real_zero(g, node, g[x].ty),
    };
    surround_with(g, x, &pads, |_| value)
}

fn mirror_pad(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, pads) = (like_output(g, node, 0)?, paddings(g, node)?);
    let skips_edge = node.choice("mode", &["REFLECT", "SYMMETRIC"])? == "REFLECT";
    pads.into_iter().enumerate().try_fold(x, |x, (axis, ends)| {
        let (len, [before, after]) = (g[x].shape[axis].clone(), ends.clone());
        if skips_edge || ends == UNPADDED {
            return extend(g, x, axis, &ends, "reflect");
        }
        let mirrored = reverse(g, x, axis)?;
        let parts = [cut(g, mirrored, axis, len - &before, before)?, x, narrow(g, mirrored, axis, 0, after)?];
        concat(g, &parts, axis)
    })
}
