//! A whole product: register tiles in an order that suits the caches, each finished through the epilogue.

use crate::Optimize;
use crate::context::Context;
use crate::microkernel::{DepthAxis, Microkernel, Prefetch, Start};
use crate::pack::{PANEL, column_offset};
use crate::place::{At, Place, Span, coalesce, groups};
use crate::sink::Sink;
use crate::tiling::{Extent, Tiling};
use modelc_loops::{Builder, Index, LoopKind, Type};

/// What an operand may take of the second-level cache while it is being reused.
const RESIDENT_BYTES: usize = 192 << 10;
/// An epilogue with more instructions is a loop over the stored tile: written out, it would spill and bloat.
const LIGHT_EPILOGUE: usize = 7;

/// How the right operand lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Right {
    /// In panels. Those that are `streamed` come from far away, and are followed by more of their kind.
    Packed { streamed: bool },
    /// As plain rows, this far apart.
    Rows(isize),
}

/// `left` and `sink` have a stride for each axis of the result.
pub(crate) struct Product<'a> {
    pub dims: &'a [usize],
    /// The axes whose positions make the rows, outermost first.
    pub row_axes: &'a [usize],
    pub column_axis: usize,
    pub left: Place,
    /// Outermost first.
    pub depth: Vec<DepthAxis>,
    pub right: Place,
    pub form: Right,
    pub sink: Sink,
}

struct Gemm<'a> {
    product: Product<'a>,
    extent: Extent,
    tiling: Tiling,
    lanes: usize,
    unroll: usize,
    /// Holds a tile for a heavy epilogue.
    parked: Option<Place>,
}

pub(crate) fn multiply(b: &mut Builder, cx: &Context, product: Product) {
    let mut dims = product.dims.to_vec();
    let row_axes = coalesce(&mut dims, product.row_axes, product.sink.places().chain([&product.left]));
    let extent = Extent {
        rows: row_axes.iter().map(|&axis| dims[axis]).product(),
        run: row_axes.last().map_or(1, |&axis| dims[axis]),
        columns: dims[product.column_axis],
        depth: product.depth.iter().map(|axis| axis.len).product(),
    };
    let lanes = cx.lanes(product.left.ty);
    let tiling = Tiling::choose(&extent, cx.isa, lanes, cx.tile);
    let (small, width) = (cx.optimize == Optimize::Size, tiling.tile.vectors * lanes);
    let heavy = small || product.sink.instructions(product.column_axis, lanes) > LIGHT_EPILOGUE;
    let parked = heavy.then(|| cx.scratch(tiling.tile.rows * width, vec![width as isize, 1]));
    let product = Product { dims: &dims, row_axes: &row_axes, depth: merged(&product.depth), ..product };
    Gemm { product, extent, tiling, lanes, unroll: if small || lanes == 1 { 1 } else { 2 }, parked }.generate(b);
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
    fn generate(&self, b: &mut Builder) {
        let (Extent { columns, depth, .. }, Tiling { tile, .. }) = (self.extent, self.tiling);
        let (width, tiles, bytes) = (tile.vectors * self.lanes, self.tiling.count(), self.product.left.ty.bytes());
        let streamed = self.product.form == Right::Packed { streamed: true };
        if depth * columns * bytes <= RESIDENT_BYTES && tiles > 16 {
            // The right operand stays in the cache, and the rest is read and written once, in order.
            self.row_tiles(b, 0.into(), tiles.into(), &mut |b, _, row, rows| {
                groups(b, "column", columns, width, &mut |b, column, count| {
                    self.tile(b, (&row, rows), (&column, count), None)
                });
            });
            return;
        }
        // A block of rows stays in the cache, and each panel is used for all of it while the next is fetched.
        let row_bytes = self.product.depth.last().map_or(1, |axis| axis.len) * bytes;
        let blocks = tiles.div_ceil((RESIDENT_BYTES / (row_bytes * tile.rows)).max(12));
        let per_block = tiles.div_ceil(blocks);
        b.parallel("block", tiles.div_ceil(per_block), |b, block| {
            let first = block * per_block;
            let end =
                if tiles.is_multiple_of(per_block) { &first + per_block } else { (&first + per_block).at_most(tiles) };
            groups(b, "column", columns, width, &mut |b, column, count| {
                self.row_tiles(b, first.clone(), end.clone(), &mut |b, number, row, rows| {
                    let share = (width.next_multiple_of(PANEL) * depth).div_ceil(per_block);
                    let next = (&column + (count + PANEL - 1)) / PANEL * (PANEL * depth);
                    let offset = &self.product.right.offset + next + (number - &first) * share;
                    let start = Start { buffer: self.product.right.buffer, offset };
                    let prefetch = (streamed && self.lanes > 1 && tiles > 1).then_some(Prefetch { start, len: share });
                    self.tile(b, (&row, rows), (&column, count), prefetch);
                });
            });
        });
    }

    /// Gives the body the number, first row and height of each tile in a range.
    fn row_tiles(
        &self,
        b: &mut Builder,
        first: Index,
        end: Index,
        body: &mut dyn FnMut(&mut Builder, Index, Index, usize),
    ) {
        let Tiling { tile, tall, short_rows, short, .. } = self.tiling;
        let tall_end = if short == 0 { end.clone() } else { end.at_most(tall) };
        b.range(LoopKind::Parallel, "tile", first.clone(), tall_end, |b, n| {
            body(b, n.clone(), n * tile.rows, tile.rows)
        });
        if short > 0 {
            b.range(LoopKind::Parallel, "tile", first.at_least(tall), end, |b, n| {
                body(b, n.clone(), n * short_rows + tall * (tile.rows - short_rows), short_rows);
            });
        }
    }

    /// The position in the result of a row.
    fn locate(&self, b: &mut Builder, row: &Index) -> At {
        let (mut at, mut rest) = (At::ORIGIN, row.clone());
        for (n, &axis) in self.product.row_axes.iter().enumerate().rev() {
            let len = self.product.dims[axis];
            if n == 0 {
                return at.plus(axis, rest);
            }
            let outer = b.bind_index("line", &rest / len);
            at = at.plus(axis, b.bind_index("along", rest % len));
            rest = outer;
        }
        at
    }

    fn right_vectors(&self, b: &mut Builder, column: &Index, count: usize) -> Vec<(Start, Span)> {
        let Product { right, form, .. } = &self.product;
        let whole_panels = PANEL.is_multiple_of(self.tiling.tile.vectors * self.lanes);
        let mut opened: Option<(Index, Start)> = None;
        let vector = |(start, span): (usize, Span)| {
            let (offset, span) = match form {
                Right::Rows(_) => (column + start, span),
                _ if whole_panels => {
                    (column_offset(column, self.extent.depth) + start, Span { count: self.lanes, ..span })
                }
                _ => (column_offset(&(column + start), self.extent.depth), Span { count: self.lanes, ..span }),
            };
            let offset = offset + &right.offset;
            if let Some((origin, first)) = &opened
                && let Some(apart @ 0..) = (&offset - origin).as_constant()
            {
                return (Start { offset: &first.offset + apart, ..*first }, span);
            }
            let start = Start { buffer: b.window("right", right.buffer, offset.clone()), offset: Index::ZERO };
            opened = Some((offset, start.clone()));
            (start, span)
        };
        Span::covering(0, count, self.lanes).into_iter().map(vector).collect()
    }

    fn tile(
        &self,
        b: &mut Builder,
        (row, rows): (&Index, usize),
        (column, count): (&Index, usize),
        prefetch: Option<Prefetch>,
    ) {
        let Product { left, depth, sink, column_axis, row_axes, form, .. } = &self.product;
        let along = row_axes.last().copied().unwrap_or(*column_axis);
        // Runs of rows that share one address: each its position and its length.
        let runs: Vec<(At, usize)> = match self.tiling.straddles {
            true => (0..rows).map(|r| (self.locate(b, &(row + r)), 1)).collect(),
            false => vec![(self.locate(b, row), rows)],
        };
        let mut starts = Vec::new();
        for (at, len) in &runs {
            let forward = depth.iter().all(|axis| axis.stride >= 0);
            let run = if forward { left.open(b, "left", at) } else { left.moved(at) };
            starts
                .extend((0..*len).map(|r| Start { buffer: run.buffer, offset: run.index(&At::ORIGIN.plus(along, r)) }));
        }
        let sums = Microkernel {
            accumulator: Type { element: left.ty, lanes: self.lanes },
            rows: starts,
            vectors: self.right_vectors(b, column, count),
            depth,
            step: if let Right::Rows(stride) = form { *stride } else { PANEL as isize },
            unroll: self.unroll,
            prefetch,
        }
        .generate(b);
        let spans = Span::covering(*column_axis, count, self.lanes);
        let mut sums = sums.into_iter();
        let Some(parked) = &self.parked else {
            for (at, len) in &runs {
                let mut sink = sink.open(b, &at.plus(*column_axis, column));
                for r in 0..*len {
                    for ((start, span), sum) in spans.iter().zip(&mut sums) {
                        sink.store(b, &At::ORIGIN.plus(along, r).plus(*column_axis, *start), *span, sum);
                    }
                }
            }
            return;
        };
        let slot = |r: Index, start: Index| At::ORIGIN.plus(0, r).plus(1, start);
        let whole = Span { axis: 1, count: self.lanes, lanes: self.lanes };
        for r in 0..rows {
            spans
                .iter()
                .zip(&mut sums)
                .for_each(|((start, _), sum)| parked.store(b, &slot(r.into(), (*start).into()), whole, sum));
        }
        b.parallel("r", rows, |b, r| {
            let at = if self.tiling.straddles { self.locate(b, &(row + &r)) } else { runs[0].0.plus(along, &r) };
            let sink = sink.open(b, &at.plus(*column_axis, column));
            crate::place::vectors(b, *column_axis, count, self.lanes, &mut |b, at, span| {
                let sum = parked.load(b, &slot(r.clone(), at.get(*column_axis)), whole);
                sink.put(b, at, span, sum);
            });
        });
    }
}
