//! A whole product: register tiles in an order that suits the caches, each finished through the epilogue.

mod narrow_row;
mod rows;

use crate::context::Context;
use crate::microkernel::{Columns, DepthAxis, Microkernel, Prefetch};
use crate::narrow::Reader;
use crate::pack::column_offset;
use crate::place::{At, LINE, Place, Span, Start, coalesce, groups, nest, vectors};
use crate::sink::Sink;
use crate::tiling::{Extent, Operands, Tiler, Tiling};
use crate::{NarrowForm, Optimize};
use modelc_ir::Op;
use modelc_loops::{Builder, Expr, Index, LoopKind, PANEL, Type};
use rows::Rows;

/// What an operand may take of the second-level cache while it is being reused.
const RESIDENT_BYTES: usize = 192 << 10;
/// With fewer row tiles to a block, the right operand would be streamed too often.
const LEAST_BLOCK: usize = 16;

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
    /// Holds a tile for a heavy epilogue.
    parked: Option<Place>,
}

/// One register tile.
struct Site {
    row: Index,
    rows: usize,
    column: Index,
    columns: usize,
    prefetch: Option<Prefetch>,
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
    let lanes = cx.lanes(product.left.ty);
    if let (Right::Narrow(form), 1, false, 2.., &[axis]) = (product.form, rows, is_open, lanes, &depth[..])
        && axis.stride != 0
    {
        return narrow_row::multiply_vector(b, cx, &product, form, (columns, axis.stride));
    }
    let operands = if let Right::Narrow(form) = product.form { Operands::Widened(form) } else { Operands::Plain };
    // Open rows of a matrix have code for every height up to the tile's. Those of an image may be short.
    let (is_matrix, small) = (cx.problem.op == Op::MatMul, cx.optimize == Optimize::Size);
    let tiled = if is_open { extent.open(if is_matrix { 9 } else { 6 }) } else { extent };
    let tiling = cx.tiling(Tiler { isa: cx.isa, lanes, operands }, &tiled);
    let (height, width, bytes) = (tiling.tile.rows, tiling.tile.vectors * lanes, product.left.ty.bytes());
    let heavy = small || product.sink.is_heavy(product.column_axis, lanes);
    let parked = heavy.then(|| cx.scratch(height * width, vec![width as isize, 1]));
    let (tiles, tile_bytes) = (tiling.count(), depth.last().map_or(1, |axis| axis.len) * height * bytes);
    let rows_outside = extent.depth * columns * bytes <= RESIDENT_BYTES && (is_open || tiles > LEAST_BLOCK);
    let resident = (RESIDENT_BYTES / tile_bytes).max(LEAST_BLOCK);
    let per_block = if is_open { resident } else { tiles.div_ceil(tiles.div_ceil(resident)) };
    // A step of a large tile is long enough to hide the loop's own instructions.
    let most_unroll = if small || lanes == 1 || height * tiling.tile.vectors > 14 { 1 } else { 4 };
    let mut heights = match is_matrix {
        _ if small => vec![height, 1],
        true => (1..=height).rev().collect(),
        false => vec![height, height.div_ceil(2), 1],
    };
    heights.dedup();
    let rows = if is_open { Rows::Open { len: lens[row_axes[0]].clone(), heights } } else { Rows::Fixed(tiling) };
    let product = Product { lens: lens.clone(), row_axes: &row_axes, depth, ..product };
    let gemm = Gemm { product, extent, tiling, lanes, rows_outside, per_block, most_unroll, parked };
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
                    self.tile(b, Site { row: row.clone(), rows, column, columns, prefetch: None });
                });
            });
        }
        rows.blocks(b, self.per_block, &mut |b, block| {
            let pace = self.next_panels_len().and_then(|len| rows.share(b, block, len.div_ceil(self.extent.depth)));
            groups(b, "column", columns, width, &mut |b, column, columns| {
                rows.tiles(b, block, &mut |b, number, row, rows| {
                    let prefetch = self.prefetch(&(&column + columns), &number, pace.as_ref());
                    self.tile(b, Site { row, rows, column: column.clone(), columns, prefetch });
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
    fn prefetch(&self, next_column: &Index, tile: &Index, pace: Option<&Index>) -> Option<Prefetch> {
        let len = self.next_panels_len().filter(|_| self.lanes > 1 && self.per_block > 1)?.div_ceil(self.per_block);
        let (next, share) =
            ((next_column + (PANEL - 1)) / PANEL, pace.map_or(len.into(), |pace| pace * self.extent.depth));
        let offset = &self.product.right.offset + next * self.streamed_panel_len()? + tile.product(&share);
        let pace = pace.cloned().unwrap_or(len.div_ceil(self.extent.depth).into());
        Some(Prefetch { start: Start { buffer: self.product.right.buffer, offset }, pace })
    }

    /// The position in the result of a row.
    fn locate(&self, b: &mut Builder, row: &Index) -> At {
        let (mut at, mut rest) = (At::ORIGIN, row.clone());
        for (n, &axis) in self.product.row_axes.iter().enumerate().rev() {
            let Some(len) = self.product.lens[axis].as_constant().filter(|_| n > 0) else { return at.plus(axis, rest) };
            let outer = b.bind_index("line", &rest / len);
            at = at.plus(axis, b.bind_index("along", rest % len));
            rest = outer;
        }
        at
    }

    fn columns(&self, b: &mut Builder, Site { column, columns, .. }: &Site) -> Columns {
        let (Product { right, form, .. }, Self { lanes, extent, .. }) = (&self.product, self);
        let strides = match *form {
            Right::Narrow(form) => return Columns::Narrow(Reader::new(b, form, right, column, *columns, *lanes)),
            Right::Packed { .. } => [PANEL as isize, 1],
            Right::Strided(strides) => strides,
        };
        let (whole_panels, mut last) = (PANEL.is_multiple_of(self.tiling.tile.vectors * lanes), None);
        let vector = |(start, span): (usize, Span)| {
            let (offset, count) = match form {
                Right::Strided(_) => ((column + start) * strides[1], span.count),
                _ if whole_panels => (column_offset(column, extent.depth) + start, *lanes),
                _ => (column_offset(&(column + start), extent.depth), *lanes),
            };
            match strides.iter().all(|&stride| stride >= 0) {
                true => (right.open_near(b, "right", offset, &mut last), count),
                false => (Start { buffer: right.buffer, offset: offset + &right.offset }, count),
            }
        };
        Columns::Plain(Span::covering(0, *columns, *lanes).into_iter().map(vector).collect(), strides)
    }

    /// The axis along which the rows of a run lie.
    fn along(&self) -> usize {
        self.product.row_axes.last().copied().unwrap_or(self.product.column_axis)
    }

    fn tile(&self, b: &mut Builder, mut site: Site) {
        let (Product { left, depth, steps, .. }, prefetch, site) = (&self.product, site.prefetch.take(), &site);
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
        let sums = Microkernel {
            accumulator: Type { element: left.ty, lanes: self.lanes },
            rows,
            columns: self.columns(b, site),
            depth,
            steps: steps.as_ref(),
            most_unroll: self.most_unroll,
            overlapping: depth.iter().any(reaches_next_row),
            prefetch,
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
