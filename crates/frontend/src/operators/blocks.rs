//! The operators that rearrange the blocks and borders of an image.

use super::padding::{UNPADDED, surround};
use super::prelude::*;
use super::window::{read_window, spatial_extents};
use modelc_ir::{Condition, shape_of};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("CenterCropPad", 18, Any, center_crop_pad).moves_data().limited("shape follows from shapes"),
    Operator::new("Col2Im", 18, Numbers, col_to_im).limited("image_shape follows from shapes; constant block_shape"),
    Operator::new("DepthToSpace", 1, Any, depth_to_space).moves_data(),
    Operator::new("MaxUnpool", 9, Numbers, max_unpool).moves_data().limited("output_shape follows from shapes"),
    Operator::new("SpaceToDepth", 1, Any, space_to_depth).moves_data(),
];

/// The side of a block, and whether the channel is the outermost part of the depth.
fn read_block(node: &Node) -> Result<(usize, bool)> {
    let side = node.required("blocksize")?;
    ensure!((1..1 << 16).contains(&side), "its blocksize {side} is out of range");
    Ok((side, node.choice("mode", &["DCR", "CRD"])? == "CRD"))
}

fn depth_to_space(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, (side, channel_first)) = (node.input(0)?, read_block(node)?);
    let [n, depth, h, w] = shape_of_rank(g, x)?;
    let depth = depth.fixed()?;
    ensure!(depth % (side * side) == 0, "its {depth} channels do not make blocks of {side} by {side}");
    let [c, side] = [depth / (side * side), side].map(Dim::from);
    let (split, order) = match channel_first {
        true => ([&n, &c, &side, &side, &h, &w], [0, 1, 4, 2, 5, 3]),
        false => ([&n, &side, &side, &c, &h, &w], [0, 3, 4, 1, 5, 2]),
    };
    let x = g.reshape(x, split.map(Dim::from).into())?;
    let x = g.transpose(x, &order)?;
    Ok(g.reshape(x, vec![n, c, h * &side, w * side])?)
}

fn space_to_depth(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, (side, channel_first)) = (node.input(0)?, read_block(node)?);
    let [n, c, h, w] = shape_of_rank(g, x)?;
    let (rows, columns) = (h.div_floor(side), w.div_floor(side));
    let whole = [n.clone(), c.clone(), &rows * side, &columns * side];
    ensure!(may_match(&g[x].shape, &whole), "its image of {h} by {w} does not make blocks of {side} by {side}");
    let x = assume_shape(g, x, &whole)?;
    let x = g.reshape(x, vec![n.clone(), c.clone(), rows.clone(), side.into(), columns.clone(), side.into()])?;
    let x = g.transpose(x, if channel_first { &[0, 1, 3, 5, 2, 4] } else { &[0, 3, 5, 1, 2, 4] })?;
    Ok(g.reshape(x, vec![n, c * side * side, rows, columns])?)
}

fn center_crop_pad(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, sizes) = (node.input(0)?, shape_from(node.sizes(g, 1)?)?);
    let axes = node.get::<Vec<i64>>("axes")?.unwrap_or_else(|| (0..g[x].rank() as i64).collect());
    ensure!(axes.len() == sizes.len(), "its shape {sizes:?} does not fit the axes {axes:?}");
    let mut pads = vec![UNPADDED; g[x].rank()];
    for (axis, size) in axes_of(&axes, g[x].rank())?.into_iter().zip(sizes) {
        let extra = size - &g[x].shape[axis];
        let before = extra.at_least(0).div_floor(2) - (Dim::ZERO - &extra).at_least(0).div_floor(2);
        pads[axis] = [before.clone(), extra - before];
    }
    surround(g, x, &pads, Scalar::zero(g[x].ty))
}

/// Adds each column's elements into a padded image, which is then cropped.
fn col_to_im(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let (image, block) = (shape_from(node.sizes(g, 1)?)?, sizes_of(&node.constant_ints(g, 2)?)?);
    let extents = Vec::from_iter(image.iter().map(Dim::extent));
    ensure!(extents.iter().all(|&size| size < 1 << 31), "its image_shape {image:?} is out of range");
    let (window, rank) = (read_window(node, &extents, &block)?, image.len());
    let padded: Shape = window.iter().zip(&image).map(|(axis, size)| size + axis.before + axis.after).collect();
    let counts: Shape = window.iter().zip(&image).map(|(axis, size)| axis.output(size)).collect();
    let ([batch, depth, columns], taps) = (shape_of_rank(g, x)?, Dim::product(&shape_of(&block)));
    let channels = depth.div_exact(&taps).filter(|_| may_equal(&columns, &Dim::product(&counts)));
    let Some(channels) = channels else {
        refuse!("its input {:?} does not hold {counts:?} blocks of {block:?}", g[x].shape)
    };
    counts.iter().try_for_each(|count| g.require(Condition::at_most(1, count)))?;
    let x = g.assume_size(x, 2, &Dim::product(&counts))?;

    let (planes, elements) = (&batch * &channels, taps * Dim::product(&counts));
    let zeros = filled(g, Scalar::zero(g[x].ty), vec![Dim::product(&padded), planes.clone()])?;
    let places = generate_with_sizes(g, [shape_of(&block), counts].concat(), &[], &padded, |scope, _, padded| {
        window.iter().enumerate().fold(scope.constant(0i64), |outer, (n, axis)| {
            outer * padded[n] + scope.position(n) * axis.dilation as i64 + scope.position(rank + n) * axis.stride as i64
        })
    })?;
    let places = g.reshape(places, vec![elements.clone()])?;
    let rows = g.reshape(x, vec![planes, elements])?;
    let rows = g.transpose(rows, &[1, 0])?;
    let sums = g.op(Op::Scatter { reduction: Some(Reduction::Sum) }, &[zeros, places, rows])?;
    let y = g.transpose(sums, &[1, 0])?;
    let y = g.reshape(y, [vec![batch, channels], padded].concat())?;
    (0..rank).try_fold(y, |y, n| narrow(g, y, n + 2, window[n].before, &image[n]))
}

fn max_unpool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, places) = (node.input(0)?, node.input(1)?);
    let mut shape = g[x].shape.clone();
    ensure!(may_match(&g[places].shape, &shape), "its indices {:?} do not fit its input {shape:?}", g[places].shape);
    let (places, list) = (assume_shape(g, places, &shape)?, vec![Dim::product(&shape)]);
    let window = read_window(node, &spatial_extents(g, x)?, &node.required::<Vec<usize>>("kernel_shape")?)?;
    for (size, axis) in shape[2..].iter_mut().zip(window) {
        *size = (&*size - 1) * axis.stride + axis.reach() - axis.before - axis.after;
    }
    if node.optional(2).is_some() {
        shape = shape_from(node.sizes(g, 2)?)?;
    }
    let zeros = filled(g, Scalar::zero(g[x].ty), vec![Dim::product(&shape)])?;
    let (places, values) = (g.reshape(places, list.clone())?, g.reshape(x, list)?);
    let y = g.op(Op::Scatter { reduction: None }, &[zeros, places, values])?;
    Ok(g.reshape(y, shape)?)
}
