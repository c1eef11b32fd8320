//! A whole product: register tiles in an order that suits the caches, each finished through the epilogue.

mod bytes;
mod narrow_row;
pub(crate) mod pairs;
mod rounded;
mod rows;
mod tile;
mod unpacked;

use crate::context::Context;
use crate::microkernel::{DepthAxis, Prefetch};
use crate::narrow::Reader;
use crate::place::{At, Place, Start, coalesce, groups, nest};
use crate::sink::Sink;
use crate::tiling::{ByteDot, Extent, Operands, Tiler, Tiling};
use crate::{NarrowForm, Optimize};
use bytes::Bytes;
use modelc_ir::Op;
use modelc_loops::isa::Class;
use modelc_loops::{Builder, Index, LoopKind, PANEL};
use pairs::Pairs;
use rows::Rows;
use std::ops::Range;
use tile::Site;
use unpacked::Unpacked;

/// What an operand may take of the second-level cache while it is being reused.
const RESIDENT_BYTES: usize = 192 << 10;
/// With fewer row tiles to a block, the right operand would be streamed too often.
const LEAST_BLOCK: usize = 16;
/// With more rows than this, narrow weights are widened once for all the tiles of a block.
pub(crate) const FEW_ROWS: usize = 16;
/// Weights that are read once are fetched so many bytes ahead, on into the next layer's.
const STREAM_AHEAD: usize = 4096;

/// How the right operand lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Right {
    /// In panels. Those that are `streamed` come from far away, and are followed by more of their kind.
    Packed { streamed: bool },
    /// Where it is, with these strides along the depth and along the columns.
    Strided([isize; 2]),
    /// In streamed panels of bytes.
    Narrow(NarrowForm),
}

impl Right {
    /// The problem's own weights.
    pub fn weights(cx: &Context) -> Self {
        cx.problem.narrow().map_or(Right::Packed { streamed: true }, Right::Narrow)
    }
}

/// `left` and `sink` have a stride for each axis of the result.
#[derive(Clone)]
pub(crate) struct Product<'a> {
    /// Only those of the rows may be open.
    pub lens: Vec<Index>,
    /// The axes whose positions make the rows, outermost first.
    pub row_axes: &'a [usize],
    pub column_axis: usize,
    pub left: Place,
    /// Outermost first.
    pub depth: Vec<DepthAxis>,
    /// The length of the depth in this call, if it is one open axis.
    pub steps: Option<Index>,
    pub right: Place,
    pub form: Right,
    pub sink: Sink,
}

#[derive(Clone)]
struct Gemm<'a> {
    product: Product<'a>,
    extent: Extent,
    tiling: Tiling,
    lanes: usize,
    /// The right operand is small and stays in the cache, so rows are the outer loop.
    rows_outside: bool,
    /// Row tiles that stay in the cache while the right operand streams past them.
    per_block: usize,
    most_unroll: usize,
    fetches_ahead: bool,
    /// Holds a tile for a heavy epilogue.
    parked: Option<Place>,
    staged: Staged,
}

/// What is put into the workspace before the tiles read it.
#[derive(Clone)]
enum Staged {
    Nothing,
    /// The weights of one column of tiles, as floats.
    Widened(Place),
    Paired(Pairs),
    /// The rows of a block.
    Rounded {
        dot: ByteDot,
        bytes: Bytes,
        totals: Place,
        unpacked: Option<Unpacked>,
    },
}

pub(crate) fn multiply(b: &mut Builder, cx: &Context, product: Product) {
    let mut lens = product.lens.clone();
    let mut row_axes = coalesce(&mut lens, product.row_axes, product.sink.places().chain([&product.left]));
    let is_open = row_axes.iter().any(|&axis| lens[axis].as_constant().is_none());
    // A tile stays within one run of open rows.
    let outer: Vec<_> = row_axes.drain(..if is_open { row_axes.len() - 1 } else { 0 }).collect();
    let most = |axis: &usize| b.bounds(&lens[*axis]).1 as usize;
    let depth = if product.steps.is_some() { product.depth.clone() } else { merged(&product.depth) };
    let (rows, columns) = (row_axes.iter().map(most).product(), most(&product.column_axis));
    let extent = Extent::new(rows, columns, depth.iter().map(|axis| axis.len).product());
    let extent = Extent { run: row_axes.last().map_or(1, most), ..extent };
    let narrow = if let Right::Narrow(form) = product.form { Some(form) } else { None };
    let has_room = cx.optimize == Optimize::Speed && cx.problem.lean.is_none() && cx.isa.class == Class::Host;
    let stages_weights = rows > FEW_ROWS && has_room;
    let dot = ByteDot::of(cx.isa, narrow.map_or(0, |form| form.bits()), stages_weights);
    let rounding = narrow.and_then(|form| form.rounding);
    let is_in_words = narrow.is_some_and(|form| form.is_in_words());
    let lanes = if is_in_words && dot == ByteDot::Scalars { 1 } else { cx.lanes(product.left.ty) };
    if let (Some(form), false, 1, false, 2.., &[axis]) = (narrow, is_in_words, rows, is_open, lanes, &depth[..])
        && axis.stride != 0
    {
        return narrow_row::multiply_vector(b, cx, &product, form, (columns, axis.stride));
    }
    let widens = narrow.is_some() && rounding.is_none() && (is_in_words || stages_weights);
    let has_pairs =
        widens && narrow.is_some_and(|form| pairs::are_wanted(cx.problem, form, cx.isa)) && Pairs::fit(&depth, lanes);
    let operands = match (narrow, rounding) {
        (_, Some(rounding)) => Operands::Rounded(dot, rounding),
        (Some(form), _) if !widens => Operands::Widened(form),
        _ => Operands::Plain,
    };
    // Open rows of a matrix have code for every height up to the tile's. Those of an image may be short.
    let (is_matrix, small) = (cx.problem.op == Op::MatMul, cx.optimize == Optimize::Size);
    let tiled = if is_open { extent.open(if is_matrix { 9 } else { 6 }) } else { extent };
    let tiling = cx.tiling(Tiler { isa: cx.isa, lanes, operands }, &tiled);
    let (height, width, bytes) = (tiling.tile.rows, tiling.tile.vectors * lanes, product.left.ty.bytes());
    let heavy = small || product.sink.is_heavy(product.column_axis, lanes);
    let parked = heavy.then(|| cx.scratch(height * width, vec![width as isize, 1]));
    let (tiles, tile_bytes) = (tiling.count(), depth.last().map_or(1, |axis| axis.len) * height * bytes);
    let is_near = extent.depth * columns * bytes <= RESIDENT_BYTES && !widens && rounding.is_none();
    let rows_outside = is_near && (is_open || tiles > LEAST_BLOCK);
    let resident = match narrow.zip(rounding) {
        Some(_) if !has_room => 1,
        Some(both) => (RESIDENT_BYTES / 2 / (4 * Bytes::row_len(both, extent.depth) * height)).max(LEAST_BLOCK),
        None if has_pairs => (RESIDENT_BYTES / (2 * extent.depth * height)).max(LEAST_BLOCK),
        // Each block widens the weights again.
        None => (RESIDENT_BYTES / tile_bytes).max(if widens { 2 * LEAST_BLOCK } else { LEAST_BLOCK }),
    };
    let per_block = if is_open { resident } else { tiles.div_ceil(tiles.div_ceil(resident)) };
    let staged_rows = rows.min(per_block * height);
    let staged = match narrow.zip(rounding) {
        Some((form, rounding)) => {
            let sizes = [staged_rows, extent.depth, lanes];
            let bytes = Bytes::new(b, cx, (form, rounding), sizes, rounded::common_zero(dot, form));
            let unpacked = dot.unpacks().then(|| Unpacked::new(b, cx, dot, [extent.depth, width, lanes]));
            Staged::Rounded { dot, bytes, totals: cx.scratch(height * width, vec![1]), unpacked }
        }
        None if has_pairs => Staged::Paired(Pairs::new(cx, [staged_rows, extent.depth, width, lanes])),
        None if widens => Staged::Widened(cx.scratch(extent.depth * width, vec![width as isize, 1])),
        None => Staged::Nothing,
    };
    // A step of a large tile is long enough to hide the loop's own instructions.
    let most_unroll = if small || lanes == 1 || cx.isa.is_jitted || height * tiling.tile.vectors > 14 { 1 } else { 4 };
    let mut heights = match is_matrix {
        _ if small => vec![height, 1],
        true => (1..=height).rev().collect(),
        false => vec![height, height.min(4), height.min(2), 1],
    };
    heights.dedup();
    let rows = if is_open { Rows::Open { len: lens[row_axes[0]].clone(), heights } } else { Rows::Fixed(tiling) };
    let product = Product { lens: lens.clone(), row_axes: &row_axes, depth, ..product };
    let fetches_ahead = lanes > 1 && !cx.isa.is_jitted;
    let gemm =
        Gemm { product, extent, tiling, lanes, rows_outside, per_block, most_unroll, fetches_ahead, parked, staged };
    nest(b, LoopKind::Parallel, &lens, &outer, &At::ORIGIN, &mut |b, at| {
        let mut gemm = gemm.clone();
        (gemm.product.left, gemm.product.sink) = (gemm.product.left.moved(at), gemm.product.sink.moved(at));
        gemm.generate(b, &rows);
    });
}

fn merged(axes: &[DepthAxis]) -> Vec<DepthAxis> {
    let mut merged: Vec<DepthAxis> = Vec::new();
    for &axis in axes.iter().filter(|axis| axis.len != 1) {
        match merged.last_mut() {
            Some(outer) if outer.stride == axis.stride * axis.len as isize => {
                *outer = DepthAxis { len: outer.len * axis.len, ..axis }
            }
            _ => merged.push(axis),
        }
    }
    merged
}

impl Gemm<'_> {
    fn generate(&self, b: &mut Builder, rows: &Rows) {
        let (columns, width) = (self.extent.columns, self.tiling.tile.vectors * self.lanes);
        if self.rows_outside {
            return rows.tiles(b, &rows.whole(), &mut |b, _, row, rows| {
                groups(b, "column", columns, width, &mut |b, column, columns| {
                    self.tile(
                        b,
                        Site { row: row.clone(), rows, first_row: Index::ZERO, column, columns, prefetch: None },
                    );
                });
            });
        }
        rows.blocks(b, self.per_block, &mut |b, block| {
            let pace = self.next_panels_len().and_then(|len| rows.share(b, block, len.div_ceil(self.extent.depth)));
            let range = rows.of(block);
            self.stage_rows(b, &range);
            groups(b, "column", columns, width, &mut |b, column, columns| {
                self.stage_columns(b, &column, columns);
                rows.tiles(b, block, &mut |b, number, row, rows| {
                    let prefetch = self.prefetch((&column, columns), &number, pace.as_ref());
                    self.tile(
                        b,
                        Site { row, rows, first_row: range.start.clone(), column: column.clone(), columns, prefetch },
                    );
                });
            });
        });
    }

    fn stage_rows(&self, b: &mut Builder, rows: &Range<Index>) {
        let Product { left, depth, .. } = &self.product;
        let mut each = |stage: &dyn Fn(&mut Builder, &Index, &Place)| {
            b.range(LoopKind::Parallel, "row", &rows.start, &rows.end, |b, row| {
                let from = left.moved(&self.locate(b, &row));
                stage(b, &(row - &rows.start), &from);
            })
        };
        match &self.staged {
            Staged::Rounded { bytes, .. } => each(&|b, row, from| bytes.open(b, row).round(b, from, depth)),
            Staged::Paired(pairs) => each(&|b, row, from| pairs.stage_row(b, row, from, depth)),
            Staged::Nothing | Staged::Widened(_) => {}
        }
    }

    fn stage_columns(&self, b: &mut Builder, first: &Index, count: usize) {
        let Right::Narrow(form) = self.product.form else { return };
        let mut with_weights = |stage: &dyn Fn(&mut Builder, &Reader)| {
            let weights = Reader::new(b, form, &self.product.right, first, count, self.lanes);
            stage(b, &weights);
        };
        match &self.staged {
            Staged::Widened(floats) => with_weights(&|b, weights| weights.widen(b, floats)),
            Staged::Paired(pairs) => with_weights(&|b, weights| pairs.stage_columns(b, weights)),
            Staged::Rounded { unpacked: Some(codes), .. } => with_weights(&|b, weights| codes.stage(b, form, weights)),
            Staged::Rounded { .. } | Staged::Nothing => {}
        }
    }

    /// The length of a panel of weights that come from far away.
    fn streamed_panel_len(&self) -> Option<usize> {
        match self.product.form {
            Right::Packed { streamed: true } => Some(PANEL * self.extent.depth),
            Right::Narrow(form) => Some(form.panel_bytes()),
            _ => None,
        }
    }

    fn next_panels_len(&self) -> Option<usize> {
        Some((self.tiling.tile.vectors * self.lanes).div_ceil(PANEL) * self.streamed_panel_len()?)
    }

    /// While a panel is used for the tiles of a block, each of them fetches its share of the next.
    fn prefetch(&self, (column, columns): (&Index, usize), tile: &Index, pace: Option<&Index>) -> Option<Prefetch> {
        if let (Staged::Rounded { .. }, 1, true, Some(len)) =
            (&self.staged, self.per_block, self.fetches_ahead, self.streamed_panel_len())
        {
            let Place { buffer, offset, .. } = &self.product.right;
            let start = Start { buffer: *buffer, offset: offset + column / PANEL * len + STREAM_AHEAD };
            return Some(Prefetch { start, pace: len.div_ceil(self.extent.depth).into() });
        }
        let len = self.next_panels_len().filter(|_| self.fetches_ahead && self.per_block > 1)?.div_ceil(self.per_block);
        let (next, share) =
            ((column + (columns + PANEL - 1)) / PANEL, pace.map_or(len.into(), |pace| pace * self.extent.depth));
        let offset = &self.product.right.offset + next * self.streamed_panel_len()? + tile.product(&share);
        let pace = pace.cloned().unwrap_or(len.div_ceil(self.extent.depth).into());
        let pace = if matches!(self.staged, Staged::Paired(_)) { pace * 2 } else { pace };
        Some(Prefetch { start: Start { buffer: self.product.right.buffer, offset }, pace })
    }
}
