//! Operators that rearrange the blocks of an image.

use super::movement::real_zero;
use super::prelude::*;
use crate::operators::padding::{UNPADDED, surround_with};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("BATCH_TO_SPACE_ND", Any, batch_to_space).limited(BLOCKS),
    builtin("DEPTH_TO_SPACE", Any, depth_to_space),
    builtin("SPACE_TO_BATCH_ND", Any, space_to_batch).limited(BLOCKS),
    builtin("SPACE_TO_DEPTH", Any, space_to_depth),
];

const BLOCKS: &str = "rank 3 or 4; the block must be constant";
pub(super) const MAX_SIDE: usize = 1 << 16;

/// Splits the axes into six, puts those in this order, and merges them again, so many at a time.
fn rearrange(g: &mut Builder, x: ValueId, split: [Dim; 6], order: [usize; 6], merged: [usize; 4]) -> Result<ValueId> {
    let x = g.reshape(x, split.to_vec())?;
    let mut sizes = order.iter().map(|&axis| &split[axis]);
    let (x, shape) = (g.transpose(x, &order)?, merged.map(|count| Dim::product(sizes.by_ref().take(count))));
    Ok(g.reshape(x, shape.to_vec())?)
}

fn block_size(node: &Node) -> Result<usize> {
    let side = node.required("block_size")?;
    ensure!((1..MAX_SIDE).contains(&side), "its block_size {side} is out of range");
    Ok(side)
}

fn depth_to_space(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, side) = (like_output(g, node, 0)?, block_size(node)?);
    let [n, h, w, depth] = shape_of_rank(g, x)?;
    rearrange(g, x, [n, h, w, side.into(), side.into(), depth.div_floor(side * side)], [0, 1, 3, 2, 4, 5], [1, 2, 2, 1])
}

fn space_to_depth(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, side) = (like_output(g, node, 0)?, block_size(node)?);
    let [n, h, w, c] = shape_of_rank(g, x)?;
    let split = [n, h.div_floor(side), side.into(), w.div_floor(side), side.into(), c];
    rearrange(g, x, split, [0, 1, 3, 2, 4, 5], [1, 1, 1, 3])
}

/// The input as an image, the block's height and width, and the borders. A sequence is an image of one column.
fn blocks(g: &mut Builder, node: &mut Node) -> Result<(ValueId, [usize; 2], [Dim; 4])> {
    let x = like_output(g, node, 0)?;
    let (x, block, borders) = if g[x].rank() == 3 {
        let ([rows], [top, bottom]) = (constant_sizes(g, node, 1)?, given_sizes(g, node, 2)?);
        (unsqueeze(g, x, 2)?, [rows, 1], [top, bottom, Dim::ZERO, Dim::ZERO])
    } else {
        (x, constant_sizes(g, node, 1)?, given_sizes(g, node, 2)?)
    };
    ensure!(block.iter().all(|side| (1..MAX_SIDE).contains(side)), "its block {block:?} is out of range");
    shape_of_rank::<4>(g, x)?;
    Ok((x, block, borders))
}

fn at_input_rank(g: &mut Builder, node: &Node, y: ValueId) -> Result<ValueId> {
    if g[node.input(0)?].rank() == 3 { squeeze(g, y, &[2]) } else { Ok(y) }
}

fn space_to_batch(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, [rows, columns], [top, bottom, left, right]) = blocks(g, node)?;
    let zero = real_zero(g, node, g[x].ty);
    let x = surround_with(g, x, &[UNPADDED, [top, bottom], [left, right], UNPADDED], |_| zero)?;
    let [n, h, w, c] = shape_of_rank(g, x)?;
    let split = [n, h.div_floor(rows), rows.into(), w.div_floor(columns), columns.into(), c];
    let y = rearrange(g, x, split, [2, 4, 0, 1, 3, 5], [3, 1, 1, 1])?;
    at_input_rank(g, node, y)
}

fn batch_to_space(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, [rows, columns], [top, bottom, left, right]) = blocks(g, node)?;
    let [batch, h, w, c] = shape_of_rank(g, x)?;
    let split = [rows.into(), columns.into(), batch.div_floor(rows * columns), h, w, c];
    let mut y = rearrange(g, x, split, [2, 3, 0, 4, 1, 5], [1, 2, 2, 1])?;
    for (axis, front, back) in [(1, top, bottom), (2, left, right)] {
        let len = &g[y].shape[axis] - &front - back;
        y = cut(g, y, axis, front, if len.is_constant() { len.at_least(0) } else { len })?;
    }
    at_input_rank(g, node, y)
}
