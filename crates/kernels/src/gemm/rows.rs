//! The rows of a product, in blocks that stay in the cache and in register tiles.

use crate::place::stretches;
use crate::tiling::Tiling;
use modelc_loops::{Builder, Expr, Index, LoopKind};
use std::ops::Range;

pub(super) enum Rows {
    Fixed(Tiling),
    /// Tiles of the first height cover most of them, and shorter ones the rest.
    Open {
        len: Index,
        heights: Vec<usize>,
    },
}

/// A range of tiles, or of rows where they are open.
pub(super) struct Block(Range<Index>);

/// Gets the number of a tile within its block, its first row and its height.
pub(super) type EachTile<'a> = dyn FnMut(&mut Builder, Index, Index, usize) + 'a;

/// Rounded up. The caller knows it to be at most `most`.
fn quotient(b: &mut Builder, name: &str, dividend: &Index, divisor: &Index, most: usize) -> Index {
    let divisor = b.bind_index("parts", divisor.at_least(1));
    b.index_from(name, Expr::index(dividend + &divisor - 1) / Expr::index(divisor), most + 1)
}

impl Rows {
    pub fn whole(&self) -> Block {
        match self {
            Rows::Fixed(tiling) => Block(Index::ZERO..tiling.count().into()),
            Rows::Open { len, .. } => Block(Index::ZERO..len.clone()),
        }
    }

    /// Blocks of at most so many tiles. They are nearly equal, so that weights are never streamed for a few rows more.
    pub fn blocks(&self, b: &mut Builder, most: usize, body: &mut dyn FnMut(&mut Builder, &Block)) {
        match self {
            Rows::Fixed(tiling) => b.parallel("block", tiling.count().div_ceil(most), |b, block| {
                let (first, tiles) = (block * most, tiling.count());
                let end = if tiles.is_multiple_of(most) { &first + most } else { (&first + most).at_most(tiles) };
                body(b, &Block(first..end));
            }),
            Rows::Open { len, heights } if b.bounds(len).1 as usize <= most * heights[0] => body(b, &self.whole()),
            Rows::Open { len, heights } => {
                let tiles = b.bind_index("tiles", (len + (heights[0] - 1)) / heights[0]);
                let blocks = b.bind_index("blocks", (&tiles + (most - 1)) / most);
                let rows = quotient(b, "per_block", &tiles, &blocks, most) * heights[0];
                b.parallel("block", blocks, |b, block| {
                    let first = b.bind_index("first", block.product(&rows));
                    let count = b.bind_index("rows", (len - &first).at_least(0).at_most(&rows));
                    body(b, &Block(first.clone()..first + count));
                });
            }
        }
    }

    pub fn of(&self, Block(Range { start, end }): &Block) -> Range<Index> {
        let Rows::Fixed(Tiling { tile, tall, short_rows, short, .. }) = *self else {
            return start.clone()..end.clone();
        };
        let first_row = |n: &Index| {
            if short == 0 { n * tile.rows } else { n * short_rows + n.at_most(tall) * (tile.rows - short_rows) }
        };
        first_row(start)..first_row(end)
    }

    /// What each tile of a block gets of `whole`, if their number depends on the call.
    pub fn share(&self, b: &mut Builder, Block(range): &Block, whole: usize) -> Option<Index> {
        let Rows::Open { heights, .. } = self else { return None };
        Some(quotient(b, "pace", &whole.into(), &((&range.end - &range.start + (heights[0] - 1)) / heights[0]), whole))
    }

    pub fn tiles(&self, b: &mut Builder, Block(Range { start, end }): &Block, body: &mut EachTile) {
        match *self {
            Rows::Fixed(Tiling { tile, tall, short_rows, short, .. }) => {
                let tall_end = if short == 0 { end.clone() } else { end.at_most(tall) };
                b.range(LoopKind::Parallel, "tile", start, tall_end, |b, n| {
                    body(b, &n - start, n * tile.rows, tile.rows)
                });
                if short > 0 {
                    b.range(LoopKind::Parallel, "tile", start.at_least(tall), end, |b, n| {
                        body(b, &n - start, n * short_rows + tall * (tile.rows - short_rows), short_rows);
                    });
                }
            }
            Rows::Open { ref heights, .. } => stretches(b, "tile", &(end - start), heights, &mut |b, row, rows| {
                let number = b.bind_index("number", &row / heights[0]);
                body(b, number, start + row, rows);
            }),
        }
    }
}
