//! A whole product: register tiles in an order that suits the caches, each finished through the epilogue.

mod narrow_row;
mod open;

use crate::context::Context;
use crate::microkernel::{DepthAxis, Microkernel, Prefetch};
use crate::narrow::Reader;
use crate::pack::column_offset;
use crate::place::{At, LINE, Place, Span, Start, coalesce, groups, vectors};
use crate::sink::Sink;
use crate::tiling::{Extent, Tiling};
use crate::{NarrowForm, Optimize};
use modelc_loops::{Builder, Expr, Index, LoopKind, PANEL, Type};

/// What an operand may take of the second-level cache while it is being reused.
const RESIDENT_BYTES: usize = 192 << 10;
/// With fewer row tiles to a block, the right operand would be streamed too often.
const LEAST_BLOCK: usize = 16;

/// How the right operand lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Right {
    /// In panels. Those that are `streamed` come from far away, and are followed by more of their kind.
    Packed { streamed: bool },
    /// As plain rows, this far apart.
    Rows(isize),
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
    /// The right operand is small and stays in the cache, so rows are the outer loop.
    rows_outside: bool,
    /// Row tiles that stay in the cache while the right operand streams past them.
    per_block: usize,
    most_unroll: usize,
    /// Holds a tile for a heavy epilogue.
    parked: Option<Place>,
    /// What a tile prefetches with each step, if that depends on the call.
    pace: Option<Index>,
}

/// One register tile.
struct Site {
    row: Index,
    rows: usize,
    column: Index,
    columns: usize,
    /// Its number among the row tiles of its block.
    number: Index,
}

pub(crate) fn multiply(b: &mut Builder, cx: &Context, product: Product) {
    if !matches!(cx.problem.op, modelc_ir::Op::Attention(_)) && cx.problem.is_open() {
        return open::multiply(b, cx, product);
    }
    let mut dims = product.dims.to_vec();
    let row_axes = coalesce(&mut dims, product.row_axes, product.sink.places().chain([&product.left]));
    let extent = Extent {
        rows: row_axes.iter().map(|&axis| dims[axis]).product(),
        run: row_axes.last().map_or(1, |&axis| dims[axis]),
        columns: dims[product.column_axis],
        depth: product.depth.iter().map(|axis| axis.len).product(),
    };
    let lanes = cx.lanes(product.left.ty);
    if let (Right::Narrow(form), 1, 2.., &[axis]) = (product.form, extent.rows, lanes, &merged(&product.depth)[..])
        && axis.stride != 0
    {
        return narrow_row::multiply_vector(b, cx, &product, form, axis.stride);
    }
    let tiling = cx.tiling(&extent, lanes);
    let (small, width) = (cx.optimize == Optimize::Size, tiling.tile.vectors * lanes);
    let heavy = small || product.sink.is_heavy(product.column_axis, lanes);
    let parked = heavy.then(|| cx.scratch(tiling.tile.rows * width, vec![width as isize, 1]));
    let (depth, tiles, bytes) = (merged(&product.depth), tiling.count(), product.left.ty.bytes());
    let rows_outside = extent.depth * extent.columns * bytes <= RESIDENT_BYTES && tiles > LEAST_BLOCK;
    let tile_bytes = depth.last().map_or(1, |axis| axis.len) * tiling.tile.rows * bytes;
    let per_block = tiles.div_ceil(tiles.div_ceil((RESIDENT_BYTES / tile_bytes).max(LEAST_BLOCK)));
    // A step of a large tile is long enough to hide the loop's own instructions.
    let most_unroll = if small || lanes == 1 || tiling.tile.rows * tiling.tile.vectors > 14 { 1 } else { 4 };
    let product = Product { dims: &dims, row_axes: &row_axes, depth, ..product };
    Gemm { product, extent, tiling, lanes, rows_outside, per_block, most_unroll, parked, pace: None }.generate(b);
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
        let (width, tiles, per_block) = (self.tiling.tile.vectors * self.lanes, self.tiling.count(), self.per_block);
        if self.rows_outside {
            return self.row_tiles(b, 0.into(), tiles.into(), &mut |b, number, row, rows| {
                groups(b, "column", self.extent.columns, width, &mut |b, column, columns| {
                    self.tile(b, &Site { row: row.clone(), rows, column, columns, number: number.clone() });
                });
            });
        }
        b.parallel("block", tiles.div_ceil(per_block), |b, block| {
            let first = block * per_block;
            let end =
                if tiles.is_multiple_of(per_block) { &first + per_block } else { (&first + per_block).at_most(tiles) };
            groups(b, "column", self.extent.columns, width, &mut |b, column, columns| {
                self.row_tiles(b, first.clone(), end.clone(), &mut |b, number, row, rows| {
                    self.tile(b, &Site { row, rows, column: column.clone(), columns, number: number - &first });
                });
            });
        });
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
    fn prefetch(&self, site: &Site) -> Option<Prefetch> {
        if self.rows_outside || self.lanes == 1 || self.per_block == 1 {
            return None;
        }
        let len = self.next_panels_len()?.div_ceil(self.per_block);
        let next = (&site.column + (site.columns + PANEL - 1)) / PANEL;
        let share = self.pace.as_ref().map_or(len.into(), |pace| pace * self.extent.depth);
        let offset = &self.product.right.offset + next * self.streamed_panel_len()? + site.number.product(&share);
        let pace = self.pace.clone().unwrap_or(len.div_ceil(self.extent.depth).into());
        Some(Prefetch { start: Start { buffer: self.product.right.buffer, offset }, pace })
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

    fn right_vectors(&self, b: &mut Builder, Site { column, columns, .. }: &Site) -> Vec<(Start, Span)> {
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
        Span::covering(0, *columns, self.lanes).into_iter().map(vector).collect()
    }

    /// The axis along which the rows of a run lie.
    fn along(&self) -> usize {
        self.product.row_axes.last().copied().unwrap_or(self.product.column_axis)
    }

    fn tile(&self, b: &mut Builder, site: &Site) {
        let Product { left, depth, .. } = &self.product;
        // Runs of rows that share one address: each its position and its length.
        let runs: Vec<(At, usize)> = match self.tiling.straddles {
            true => (0..site.rows).map(|r| (self.locate(b, &(&site.row + r)), 1)).collect(),
            false => vec![(self.locate(b, &site.row), site.rows)],
        };
        let mut rows = Vec::new();
        for (at, len) in &runs {
            let run = if depth.iter().all(|axis| axis.stride >= 0) { left.open(b, "left", at) } else { left.moved(at) };
            rows.extend(
                (0..*len).map(|r| Start { buffer: run.buffer, offset: run.index(&At::ORIGIN.plus(self.along(), r)) }),
            );
        }
        if !self.rows_outside && self.lanes > 1 {
            self.fetch_destinations(b, site, &runs);
        }
        let apart = left.stride(self.along());
        let reaches_next_row =
            |axis: &DepthAxis| axis.stride != 0 && (1..axis.len as isize).contains(&(apart / axis.stride));
        let narrow = match self.product.form {
            Right::Narrow(form) => {
                Some(Reader::new(b, form, &self.product.right, &site.column, site.columns, self.lanes))
            }
            _ => None,
        };
        let sums = Microkernel {
            accumulator: Type { element: left.ty, lanes: self.lanes },
            rows,
            vectors: if narrow.is_some() { Vec::new() } else { self.right_vectors(b, site) },
            narrow,
            depth,
            step: if let Right::Rows(stride) = self.product.form { stride } else { PANEL as isize },
            most_unroll: self.most_unroll,
            overlapping: depth.iter().any(reaches_next_row),
            prefetch: self.prefetch(site),
        }
        .generate(b);
        self.finish(b, site, &runs, sums);
    }

    /// A column of tiles writes a line here and a line there, in no pattern that the processor would follow.
    fn fetch_destinations(&self, b: &mut Builder, site: &Site, runs: &[(At, usize)]) {
        let (sink, across) = (&self.product.sink, self.product.column_axis);
        let far = self.extent.rows * self.extent.columns * sink.output.ty.bytes() > RESIDENT_BYTES;
        for place in sink.places().filter(|place| far && place.stride(self.along()) != 0 && place.stride(across) == 1) {
            for at in runs.iter().flat_map(|(at, len)| (0..*len).map(|r| at.plus(self.along(), r))) {
                let row = place.index(&at.plus(across, &site.column));
                (0..site.columns).step_by(LINE).for_each(|start| b.prefetch(place.buffer, &row + start));
            }
        }
    }

    fn finish(&self, b: &mut Builder, site: &Site, runs: &[(At, usize)], sums: Vec<Expr>) {
        let (sink, across) = (&self.product.sink, self.product.column_axis);
        let Some(parked) = &self.parked else {
            let (spans, mut sums) = (Span::covering(across, site.columns, self.lanes), sums.into_iter());
            for (at, len) in runs {
                let mut sink = sink.open(b, &at.plus(across, &site.column));
                for r in 0..*len {
                    for ((start, span), sum) in spans.iter().zip(&mut sums) {
                        sink.store(b, &At::ORIGIN.plus(self.along(), r).plus(across, *start), *span, sum);
                    }
                }
            }
            return;
        };
        let whole = Span { axis: 1, count: self.lanes, lanes: self.lanes };
        let slot = |r: Index, start: Index| At::ORIGIN.plus(0, r).plus(1, start);
        let slots = (0..site.rows).flat_map(|r| (0..site.columns).step_by(self.lanes).map(move |start| (r, start)));
        slots.zip(sums).for_each(|((r, start), sum)| parked.store(b, &slot(r.into(), start.into()), whole, sum));
        b.parallel("r", site.rows, |b, r| {
            let at = if self.tiling.straddles {
                self.locate(b, &(&site.row + &r))
            } else {
                runs[0].0.plus(self.along(), &r)
            };
            let sink = sink.open(b, &at.plus(across, &site.column));
            vectors(b, across, site.columns, self.lanes, &mut |b, at, span| {
                let sum = parked.load(b, &slot(r.clone(), at.get(across)), whole);
                sink.put(b, at, span, sum);
            });
        });
    }
}
