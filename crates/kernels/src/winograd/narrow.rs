//! Narrow filters stay as they are stored, and are transformed at run time, a row of points at a time.

use super::kernel::{ACROSS, CHANNEL, DOWN, Winograd};
use super::transform::apply;
use crate::NarrowForm;
use crate::narrow::Reader;
use crate::place::{At, Place, Span};
use modelc_loops::{Builder, Index};

impl Winograd<'_> {
    fn reader(&self, b: &mut Builder, form: NarrowForm, (first, count): (&Index, usize)) -> Reader {
        Reader::new(
            b,
            form,
            &Place { offset: Index::ZERO, ..self.cx.inputs[1].clone() },
            first,
            count,
            self.cx.isa.lanes(),
        )
    }

    /// One row of the points of some filters. `to` has a stride for the channel, the filter and the point in the row.
    pub(super) fn transform_filters(
        &self,
        b: &mut Builder,
        form: NarrowForm,
        filters: (&Index, usize),
        row: &Index,
        to: &Place,
    ) {
        let ([down, across], channels) = (self.plan.filters.transforms, self.plan.filters.view.dims[1]);
        let (reader, lanes, len) = (self.reader(b, form, filters), self.cx.isa.lanes(), form.block.min(channels));
        let (to, scales) = (to.open(b, "points", &At::ORIGIN), reader.last_scales(b));
        for (number, weights) in down.filter().into_iter().enumerate() {
            let transform = |b: &mut Builder, block: Index| {
                let first = |tap: usize| &block * len + tap * channels;
                let blocks: Vec<_> =
                    (0..down.taps * across.taps).map(|tap| reader.block(b, &first(tap), len)).collect();
                b.parallel("channel", len, |b, channel| {
                    for vector in 0..reader.vectors() {
                        let column = |x: usize| {
                            let taps = (x..blocks.len()).step_by(across.taps);
                            let taps =
                                taps.map(|tap| blocks[tap].vector(b, vector, &(first(tap) + &channel))).collect();
                            let sum = apply(b, &vec![weights.clone()], taps).remove(0);
                            b.bind("column", scales.get(vector).into_iter().fold(sum, |sum, scale| sum * scale))
                        };
                        let columns = (0..across.taps).map(column).collect();
                        for (point, value) in apply(b, &across.filter(), columns).into_iter().enumerate() {
                            let at = At(vec![&block * len + &channel, (vector * lanes).into(), point.into()]);
                            to.store(b, &at, Span { axis: CHANNEL, count: lanes, lanes }, value);
                        }
                    }
                });
            };
            let is_this_row = crate::place::is_inside(b, &(row - number), 1, 1);
            b.when(is_this_row, |b| b.parallel("block", channels / len, transform));
        }
    }

    /// Leaves the taps of one channel of a vector of filters in `between`.
    pub(super) fn widen_taps(&self, b: &mut Builder, form: NarrowForm, filter: &Index, channel: &Index) {
        let ([down, across], channels) = (self.plan.filters.transforms, self.plan.filters.view.dims[1]);
        let (lanes, len) = (self.cx.isa.lanes(), form.block.min(channels));
        let reader = self.reader(b, form, (filter, lanes));
        b.parallel("tap", down.taps * across.taps, |b, tap| {
            let block = reader.block(b, &(&tap * channels + channel / len * len), len);
            let weights = block.vector(b, 0, &(&tap * channels + channel));
            let (weights, at) = (reader.finish(b, vec![weights]).remove(0), At::ORIGIN.plus(DOWN, &tap / across.taps));
            self.between.store(
                b,
                &at.plus(ACROSS, tap % across.taps),
                Span { axis: CHANNEL, count: lanes, lanes },
                weights,
            );
        });
    }
}
