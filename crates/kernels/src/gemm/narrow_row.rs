//! One row times narrow weights, where each weight is used once and widening it is most of the work.
//!
//! So a block is summed as it is stored, and its scale and zero point are applied to the sum. Panels are taken one
//! at a time: the weights are then one stream, which is fetched well ahead and runs on into the next layer's.

use super::{Product, STREAM_AHEAD};
use crate::context::Context;
use crate::line::{Fold, horizontal};
use crate::microkernel::accumulators;
use crate::narrow::{NarrowForm, Reader};
use crate::place::{At, Place, Span, groups};
use modelc_ir::ElementType::F32;
use modelc_ir::Reduction;
use modelc_loops::{Builder, Expr, Index, PANEL, Type, Variable};

const LINE_BYTES: usize = 64;
/// Steps in a trip of the innermost loop: a line of nibbles.
const TRIP: usize = 8;
/// Enough that none waits for its last sum.
const ACCUMULATORS: usize = 4;

/// Beyond it the sums of stored numbers may overflow, and taking the zero points from an infinity gives NaN.
const MOST_ROW_SUM: f64 = 1e28;

struct RowProduct {
    form: NarrowForm,
    /// Along axis 0.
    row: Place,
    /// For each block, minus the sum of its part of the row.
    row_sums: Option<Place>,
    ty: Type,
}

/// The product has so many columns and one row, whose elements are `stride` apart.
pub(crate) fn multiply_vector(
    b: &mut Builder,
    cx: &Context,
    product: &Product,
    form: NarrowForm,
    (columns, stride): (usize, isize),
) {
    let (lanes, across) = (cx.lanes(F32), product.column_axis);
    let row = product.left.with_strides(vec![stride]).open(b, "left", &At::ORIGIN);
    let row_sums = form.has_offset().then(|| cx.scratch(form.blocks(), vec![1]));
    let work = RowProduct { form, row, row_sums, ty: Type { element: F32, lanes } };
    let is_unusual = work.sum_the_row(b).map(|sum| b.bind("is_unusual", !sum.abs().less(MOST_ROW_SUM)));
    groups(b, "column", columns, PANEL, &mut |b, column, count| {
        let reader = Reader::new(b, form, &product.right, &column, count, lanes);
        let totals = accumulators(b, "total", work.ty, reader.vectors());
        let by_blocks =
            |b: &mut Builder| form.each_block(b, &mut |b, first, len| work.add_block(b, &reader, &totals, &first, len));
        match is_unusual.clone() {
            Some(is_unusual) => b.rarely(is_unusual, |b| work.add_each_weight(b, &reader, &totals), by_blocks),
            None => by_blocks(b),
        }
        let mut sink = product.sink.open(b, &At::ORIGIN.plus(across, column));
        for ((start, span), total) in Span::covering(across, count, lanes).into_iter().zip(totals) {
            sink.store(b, &At::ORIGIN.plus(across, start), span, total.get());
        }
    });
}

impl RowProduct {
    /// Gives the sum over all blocks, if there are zero points.
    fn sum_the_row(&self, b: &mut Builder) -> Option<Expr> {
        let (row_sums, lanes) = (self.row_sums.as_ref()?, self.ty.lanes);
        let whole = b.variable("whole", Expr::number(self.ty, 0));
        self.form.each_block(b, &mut |b, first, len| {
            let sum = b.variable("sum", Expr::number(self.ty, 0));
            let take = |b: &mut Builder, from: Index, count: usize| {
                let Place { buffer, strides, .. } = &self.row;
                let at = self.row.index(&At::ORIGIN.plus(0, &first + from));
                let values = b.load_lanes(*buffer, at, strides[0], count, lanes);
                b.assign(sum, sum.get() - values);
            };
            b.reduction("k", len / lanes, |b, k| take(b, k * lanes, lanes));
            if !len.is_multiple_of(lanes) {
                take(b, (len - len % lanes).into(), len % lanes);
            }
            let sum = horizontal(b, Fold::With(Reduction::Sum), sum.get());
            row_sums.store(b, &At::ORIGIN.plus(0, &first / self.form.block), Span::ONE, sum.lane(0));
            b.assign(whole, whole.get() + sum);
        });
        Some(whole.get().lane(0))
    }

    /// The slow way, with each weight widened before it is multiplied.
    fn add_each_weight(&self, b: &mut Builder, reader: &Reader, totals: &[Variable]) {
        self.form.each_block(b, &mut |b, first, len| {
            let block = reader.block(b, &first, len);
            b.reduction("k", len, |b, k| {
                for (vector, &total) in totals.iter().enumerate() {
                    let left = self.row.load(b, &At::ORIGIN.plus(0, &first + &k), Span::ONE);
                    let right = block.vector(b, vector, &(&first + &k));
                    b.assign(total, right.mul_add(left, total.get()));
                }
            });
        });
        let sums = reader.finish(b, totals.iter().map(|total| total.get()).collect());
        totals.iter().zip(sums).filter(|_| self.form.scales_last()).for_each(|(&total, sum)| b.assign(total, sum));
    }

    fn add_block(&self, b: &mut Builder, reader: &Reader, totals: &[Variable], first: &Index, len: usize) {
        let (form, vectors, (skipped, header)) = (&self.form, totals.len(), reader.locate(first, len));
        let sets = (ACCUMULATORS / vectors).clamp(1, len);
        let sums = accumulators(b, "acc", self.ty, sets * vectors);
        let fetch = |b: &mut Builder, from: &Index, bytes: usize| {
            (0..bytes).step_by(LINE_BYTES).for_each(|line| reader.prefetch(b, from + line + STREAM_AHEAD));
        };
        let take = |b: &mut Builder, from: Index, count: usize| {
            let start = (first + &from) * form.row_bytes() + &skipped;
            fetch(b, &start, count * form.row_bytes());
            for n in 0..count {
                let left = self.row.load(b, &At::ORIGIN.plus(0, first + &from + n), Span::ONE).splat(self.ty.lanes);
                let left = if vectors > 1 { b.bind("a", left) } else { left };
                for (vector, &sum) in sums[n % sets * vectors..][..vectors].iter().enumerate() {
                    let right = reader.stored(b, vector, &(&start + n * form.row_bytes()));
                    b.assign(sum, left.mul_add(right, sum.get()));
                }
            }
        };
        b.reduction("k", len / TRIP, |b, k| take(b, k * TRIP, TRIP));
        take(b, (len - len % TRIP).into(), len % TRIP);
        fetch(b, &header, form.scaling_bytes());
        for (vector, &total) in totals.iter().enumerate() {
            let parts = sums.iter().skip(vector).step_by(vectors).map(|sum| sum.get());
            let mut sum = reader.in_place(parts.reduce(|sum, part| sum + part).expect("there is a set"));
            if let Some((zero, row_sums)) = reader.zero_point(b, vector, &header).zip(self.row_sums.as_ref()) {
                sum = zero.mul_add(row_sums.load(b, &At::ORIGIN.plus(0, first / form.block), Span::ONE), sum);
            }
            let value = match form.scaling() {
                Some(_) => sum.mul_add(reader.scale(b, vector, &header), total.get()),
                None => sum,
            };
            b.assign(total, value);
        }
    }
}
