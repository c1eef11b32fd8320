//! One register tile of a product: where its operands are, and where its sums go.

use super::pairs::Pairs;
use super::rounded::RoundedTile;
use super::{Gemm, Product, RESIDENT_BYTES, Right, Staged};
use crate::microkernel::{Columns, DepthAxis, Microkernel, Prefetch};
use crate::narrow::Reader;
use crate::pack::column_offset;
use crate::place::{At, LINE, Place, Span, Start, vectors};
use modelc_loops::{Builder, Expr, Index, PANEL, Type};

pub(super) struct Site {
    pub row: Index,
    pub rows: usize,
    /// Of its block.
    pub first_row: Index,
    pub column: Index,
    pub columns: usize,
    pub prefetch: Option<Prefetch>,
}

impl Gemm<'_> {
    /// The position in the result of a row.
    pub fn locate(&self, b: &mut Builder, row: &Index) -> At {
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
        let (right, column, form) = match &self.staged {
            Staged::Widened(staged) | Staged::Paired(Pairs { right: staged, .. }) => {
                (staged, &Index::ZERO, &Right::Strided([staged.stride(0), 1]))
            }
            _ => (right, column, form),
        };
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

    pub fn tile(&self, b: &mut Builder, mut site: Site) {
        let (Product { left, depth, steps, .. }, prefetch, site) = (&self.product, site.prefetch.take(), &site);
        // Runs of rows that share one address: each its position and its length.
        let runs: Vec<(At, usize)> = match self.tiling.straddles {
            true => (0..site.rows).map(|r| (self.locate(b, &(&site.row + r)), 1)).collect(),
            false => vec![(self.locate(b, &site.row), site.rows)],
        };
        if let (Staged::Rounded { dot, bytes, totals, unpacked }, Right::Narrow(form)) =
            (&self.staged, self.product.form)
        {
            self.fetch_destinations(b, site, &runs);
            let (left, lanes) = (bytes.open(b, &(&site.row - &site.first_row)), self.lanes);
            let right = Reader::new(b, form, &self.product.right, &site.column, site.columns, lanes);
            let (dot, rounding, rows, is_unrolled) = (*dot, bytes.rounding, site.rows, self.most_unroll > 1);
            let unpacked = unpacked.as_ref();
            let sums =
                RoundedTile { dot, form, rounding, left, right, unpacked, rows, lanes, is_unrolled, totals, prefetch }
                    .generate(b);
            return self.finish(b, site, &runs, sums);
        }
        let pairs = if let Staged::Paired(pairs) = &self.staged { Some(pairs) } else { None };
        let (mut rows, mut depth) = (Vec::new(), depth.clone());
        let mut add_run = |run: Place, axis: usize, len: usize| {
            rows.extend((0..len).map(|r| Start { buffer: run.buffer, offset: run.index(&At::ORIGIN.plus(axis, r)) }))
        };
        if let Some(pairs) = pairs {
            add_run(pairs.left.open(b, "left", &At::ORIGIN.plus(0, &site.row - &site.first_row)), 0, site.rows);
            depth = vec![DepthAxis { len: pairs.steps, stride: 1 }];
        }
        for (at, len) in runs.iter().filter(|_| pairs.is_none()) {
            let run = if depth.iter().all(|axis| axis.stride >= 0) { left.open(b, "left", at) } else { left.moved(at) };
            add_run(run, self.along(), *len);
        }
        self.fetch_destinations(b, site, &runs);
        let apart = left.stride(self.along());
        let reaches_next_row =
            |axis: &DepthAxis| axis.stride != 0 && (1..axis.len as isize).contains(&(apart / axis.stride));
        let sums = Microkernel {
            accumulator: Type { element: left.ty, lanes: self.lanes },
            rows,
            columns: self.columns(b, site),
            depth: &depth,
            has_pairs: pairs.is_some(),
            steps: steps.as_ref(),
            most_unroll: self.most_unroll,
            overlapping: pairs.is_none() && depth.iter().any(reaches_next_row),
            prefetch,
        }
        .generate(b);
        self.finish(b, site, &runs, sums);
    }

    /// A column of tiles writes a line here and a line there, in no pattern that the processor would follow.
    fn fetch_destinations(&self, b: &mut Builder, site: &Site, runs: &[(At, usize)]) {
        let (sink, across) = (&self.product.sink, self.product.column_axis);
        let far = self.extent.rows * self.extent.columns * sink.output.ty.bytes() > RESIDENT_BYTES;
        let far = far && !self.rows_outside && self.fetches_ahead;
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
