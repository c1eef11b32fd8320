//! Chooses an integer product's tile, and the block of output pixels that is staged at a time.

use super::lines::Lines;
use super::patches::Shape;
use super::plane::Plane;
use super::tile;
use super::weights::Words;
use crate::context::Context;
use crate::{Optimize, Tile};

/// Instructions to start a tile, and to start the epilogue of a row's channels.
const TILE_START: f64 = 8.0;
const EPILOGUE_START: f64 = 14.0;
/// More pixels to a block would save nothing.
const MOST_TILES: usize = 16;
const MOST_ROWS: usize = 16;
/// Larger weights come from beyond the second-level cache for each block.
const NEAR_BYTES: usize = 384 << 10;

/// Where patches are converted from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Input,
    /// Lines that span the image, staged once for all the blocks beside each other.
    WholeLines,
    BlockLines,
}

#[derive(Clone, Copy)]
pub(super) struct Blocking {
    pub tile: Tile,
    pub rows: usize,
    pub pixels: usize,
    pub source: Source,
    pub patches: Shape,
}

impl Blocking {
    /// The quickest that fits the budget, or else one of the smallest.
    pub fn choose(cx: &Context, plane: &Plane, weights: &Words) -> Self {
        let (width, budget) = (plane.across.output, super::budget_bytes(cx));
        // A host that is not short of memory loses little by going on to its second-level cache.
        let is_roomy = cx.order.is_for_hosts && cx.optimize == Optimize::Speed && cx.problem.lean.is_none();
        let leeway = if is_roomy { 12.0 } else { 1.0 };
        let mut tiles = tile::all(cx, weights, width);
        let work = |&tile: &Tile| {
            let count = width.div_ceil(tile.rows) * weights.columns().div_ceil(tile::width(cx, tile));
            count as f64 * (tile::tiler(cx).step(tile) * weights.depth() as f64 + TILE_START)
        };
        tiles.sort_by(|a, b| work(a).total_cmp(&work(b)));
        let mut best: Option<(f64, Self)> = None;
        for (rank, tile) in tiles.into_iter().enumerate() {
            let widths = (1..=MOST_TILES).map(|tiles| tiles * tile.rows).take_while(|&pixels| pixels < width);
            // Only a tile that is among the best is tried with larger blocks.
            for pixels in widths.chain([width]).take(if rank < 4 { MOST_TILES } else { 1 }) {
                for rows in 1..=plane.most_rows(cx).min(MOST_ROWS) {
                    let blocking = Self::new(cx, plane, weights, tile, [rows, pixels]);
                    let excess = (blocking.bytes(cx, plane, weights) as f64 / budget as f64).max(1.0);
                    let penalty = match cx.problem.lean {
                        Some(_) => excess * excess,
                        None if excess <= leeway => 1.0 + 0.1 * (excess - 1.0) / excess,
                        None => 1.1 * excess / leeway,
                    };
                    let cost = blocking.cost(cx, plane, weights) * penalty;
                    best = best.filter(|(least, _)| *least <= cost).or(Some((cost, blocking)));
                    if excess > leeway {
                        break;
                    }
                }
            }
        }
        best.expect("one accumulator fits").1
    }

    fn new(cx: &Context, plane: &Plane, weights: &Words, tile: Tile, [rows, pixels]: [usize; 2]) -> Self {
        let patches = Shape::new(cx, plane, weights, rows, pixels.next_multiple_of(tile.rows));
        let whole = Lines::bytes(cx, plane.lines(rows), plane.across.reach(plane.across.output), weights.channels());
        let source = match plane.across.is_padded() && !plane.is_open() && 2 * whole <= super::budget_bytes(cx) {
            _ if patches.reads_input(plane, weights, pixels) => Source::Input,
            true => Source::WholeLines,
            false => Source::BlockLines,
        };
        Self { tile, rows, pixels, source, patches }
    }

    /// In pixels.
    pub fn line_width(&self, plane: &Plane) -> usize {
        plane.across.reach(if self.source == Source::WholeLines { plane.across.output } else { self.pixels })
    }

    /// The output channels whose sums are finished together: a tile's, but at least a vector.
    pub fn group(&self, cx: &Context) -> usize {
        tile::width(cx, self.tile).max(cx.isa.lanes())
    }

    fn parked(&self, cx: &Context) -> usize {
        self.pixels.next_multiple_of(self.tile.rows) * self.group(cx)
    }

    fn bytes(&self, cx: &Context, plane: &Plane, weights: &Words) -> usize {
        let lines = Lines::bytes(cx, plane.lines(self.rows), self.line_width(plane), weights.channels());
        self.patches.bytes(cx)
            + 4 * self.parked(cx) * tile::stretches(cx, weights)
            + if self.source == Source::Input { 0 } else { lines }
    }

    fn cost(&self, cx: &Context, plane: &Plane, weights: &Words) -> f64 {
        let Self { tile, rows, pixels, source, .. } = *self;
        let (height, lanes) = (plane.down.output, cx.isa.lanes());
        let tiles = pixels.div_ceil(tile.rows) * weights.columns().div_ceil(tile::width(cx, tile));
        let row = tiles as f64 * (tile::tiler(cx).step(tile) * weights.depth() as f64 + TILE_START)
            + weights.columns().div_ceil(lanes) as f64 * EPILOGUE_START;
        let tests_borders = source == Source::BlockLines
            && plane.across.is_padded()
            && pixels < plane.across.output
            && !plane.is_open();
        let line =
            pixels as f64 * (weights.row_words() as f64 * 5.0 / lanes as f64 + if tests_borders { 10.0 } else { 2.0 });
        let block = (line + 12.0) * plane.lines(rows) as f64 + fetching(cx, weights);
        plane.across.output.div_ceil(pixels) as f64 * (row * height as f64 + block * height.div_ceil(rows) as f64)
    }
}

/// What it costs a block, in instructions, to wait for the weights.
fn fetching(cx: &Context, weights: &Words) -> f64 {
    let bytes = weights.panels() * weights.panel_bytes();
    if cx.order.is_for_hosts && bytes > NEAR_BYTES { bytes as f64 / 6.0 } else { 0.0 }
}
