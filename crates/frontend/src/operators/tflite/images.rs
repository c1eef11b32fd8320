//! Operators that resize an image or rearrange its blocks.

use super::movement::zero_point;
use super::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("BATCH_TO_SPACE_ND", Any, batch_to_space).limited(BLOCKS),
    builtin("DEPTH_TO_SPACE", Any, depth_to_space),
    builtin("RESIZE_BILINEAR", SIGNED, resize_bilinear).limited("the size must be constant"),
    builtin("RESIZE_NEAREST_NEIGHBOR", Any, resize_nearest).limited("the size must be constant"),
    builtin("SPACE_TO_BATCH_ND", Any, space_to_batch).limited(BLOCKS),
    builtin("SPACE_TO_DEPTH", Any, space_to_depth),
];

const BLOCKS: &str = "rank 3 or 4; the block and the borders must be constant";
const MAX_SIDE: usize = 1 << 16;

fn rearrange(g: &mut Builder, x: ValueId, split: [usize; 6], order: [usize; 6], merged: [usize; 4]) -> Result<ValueId> {
    let x = reshape(g, x, &split)?;
    let x = g.transpose(x, &order)?;
    reshape(g, x, &merged)
}

fn block_size(node: &Node) -> Result<usize> {
    let side = node.required("block_size")?;
    ensure!((1..MAX_SIDE).contains(&side), "its block_size {side} is out of range");
    Ok(side)
}

fn depth_to_space(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, side) = (node.input(0)?, block_size(node)?);
    let [n, h, w, depth] = dims_of_rank(g, x)?;
    let c = depth / (side * side);
    rearrange(g, x, [n, h, w, side, side, c], [0, 1, 3, 2, 4, 5], [n, h * side, w * side, c])
}

fn space_to_depth(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, side) = (node.input(0)?, block_size(node)?);
    let [n, h, w, c] = dims_of_rank(g, x)?;
    let (h, w) = (h / side, w / side);
    rearrange(g, x, [n, h, side, w, side, c], [0, 1, 3, 2, 4, 5], [n, h, w, side * side * c])
}

/// The input as an image, the block's height and width, and the borders. A sequence is an image of one column.
fn blocks(g: &mut Builder, node: &mut Node) -> Result<(ValueId, [usize; 2], [usize; 4])> {
    let x = node.input(0)?;
    let (x, block, borders) = if g[x].rank() == 3 {
        let ([rows], [top, bottom]) = (constant_sizes(g, node, 1)?, constant_sizes(g, node, 2)?);
        (unsqueeze(g, x, 2)?, [rows, 1], [top, bottom, 0, 0])
    } else {
        (x, constant_sizes(g, node, 1)?, constant_sizes(g, node, 2)?)
    };
    ensure!(block.iter().all(|side| (1..MAX_SIDE).contains(side)), "its block {block:?} is out of range");
    dims_of_rank::<4>(g, x)?;
    Ok((x, block, borders))
}

fn at_input_rank(g: &mut Builder, node: &Node, y: ValueId) -> Result<ValueId> {
    if g[node.input(0)?].rank() == 3 { squeeze(g, y, &[2]) } else { Ok(y) }
}

fn space_to_batch(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, [rows, columns], [top, bottom, left, right]) = blocks(g, node)?;
    let x = pad_axis(g, x, 1, [top, bottom], zero_point(node))?;
    let x = pad_axis(g, x, 2, [left, right], zero_point(node))?;
    let [n, h, w, c] = dims_of_rank(g, x)?;
    let (h, w) = (h / rows, w / columns);
    let y = rearrange(g, x, [n, h, rows, w, columns, c], [2, 4, 0, 1, 3, 5], [rows * columns * n, h, w, c])?;
    at_input_rank(g, node, y)
}

fn batch_to_space(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, [rows, columns], [top, bottom, left, right]) = blocks(g, node)?;
    let [batch, h, w, c] = dims_of_rank(g, x)?;
    let n = batch / (rows * columns);
    let y = rearrange(g, x, [rows, columns, n, h, w, c], [2, 3, 0, 4, 1, 5], [n, h * rows, w * columns, c])?;
    let y = narrow(g, y, 1, top, (h * rows).saturating_sub(top + bottom))?;
    let y = narrow(g, y, 2, left, (w * columns).saturating_sub(left + right))?;
    at_input_rank(g, node, y)
}

/// One axis of a resize. `from` input pixels span as much as `to` output pixels.
struct Stretch {
    axis: usize,
    last: i32,
    len: usize,
    from: usize,
    to: usize,
    aligns_corners: bool,
    centres: bool,
}

impl Stretch {
    fn read(g: &Builder, node: &mut Node) -> Result<[Self; 2]> {
        let ([_, h, w, _], [rows, columns]) = (dims_of_rank(g, node.input(0)?)?, constant_sizes(g, node, 1)?);
        ensure!([h, w, rows, columns].iter().all(|side| (1..MAX_SIDE).contains(side)), "its sizes are out of range");
        let (aligns_corners, centres) = (node.flag("align_corners", false)?, node.flag("half_pixel_centers", false)?);
        ensure!(!(aligns_corners && centres), "it cannot have both align_corners and half_pixel_centers");
        Ok([(1, h, rows), (2, w, columns)].map(|(axis, size, len)| {
            let inset = usize::from(aligns_corners && len > 1);
            Self { axis, last: size as i32 - 1, len, from: size - inset, to: len - inset, aligns_corners, centres }
        }))
    }

    /// Where an output pixel lies in the input.
    fn source(&self, n: usize) -> f32 {
        (n as f32 + if self.centres { 0.5 } else { 0.0 }) * (self.from as f32 / self.to as f32)
    }

    fn take(&self, g: &mut Builder, x: ValueId, place: impl Fn(usize) -> i32) -> Result<ValueId> {
        let places = g.constant(Tensor::new([self.len], (0..self.len).map(|n| place(n).clamp(0, self.last)).collect()));
        Ok(g.op(Op::Gather { axis: self.axis }, &[x, places])?)
    }
}

fn resize_nearest(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    Stretch::read(g, node)?.iter().try_fold(node.input(0)?, |x, stretch| {
        let whole = if stretch.aligns_corners { f32::round } else { f32::floor };
        stretch.take(g, x, |n| whole(stretch.source(n)) as i32)
    })
}

/// For integers, places and weights have 10 fractional bits, and the result is rounded once.
fn resize_bilinear(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut x = node.input(0)?;
    let ty = g[x].ty;
    let (wide, one) = if ty.is_float() { (ty, 1.0) } else { (I64, 1024.0) };
    for stretch in Stretch::read(g, node)? {
        let step = (1024 * stretch.from + stretch.to / 2) / stretch.to;
        let source = |n: usize| match (ty.is_float(), stretch.centres) {
            (true, centres) => f64::from(stretch.source(n) - if centres { 0.5 } else { 0.0 }),
            (false, true) => (n * step + step / 2) as f64 / 1024.0 - 0.5,
            (false, false) => (n * step) as f64 / 1024.0,
        };
        let low = stretch.take(g, x, |n| source(n).floor() as i32)?;
        let high = stretch.take(g, x, |n| source(n).ceil() as i32)?;
        let shares =
            g.constant(Tensor::from_fn(wide, [stretch.len], |n| Scalar::from_f64(wide, source(n).fract() * one)));
        let shares = along_axis(g, shares, stretch.axis, 4)?;
        x =
            g.map([low, high, shares], |[low, high, share]| low.cast(wide) * (one - share) + high.cast(wide) * share)?;
    }
    Ok(if ty.is_float() { x } else { g.map([x], |[x]| shift_rounding(x, 20).cast(ty))? })
}
