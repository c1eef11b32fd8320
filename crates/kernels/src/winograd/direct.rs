//! Convolves one tile by the definition, so that each output sees only its own window.
//!
//! The taps are recovered from the transformed filters, since a second copy would add a quarter or more to them.

use super::kernel::{ACROSS, CHANNEL, DOWN, Winograd};
use crate::map::clear;
use crate::pack::column_offset;
use crate::place::{At, Place, Span, nest, vectors};
use modelc_loops::{Builder, Expr, Index, LoopKind, PANEL, Type};

impl Winograd<'_> {
    /// For one block of filters. `sums` is space to work in.
    pub(super) fn convolve_directly(&self, b: &mut Builder, corner: &At, group: &Index, pixels: &Place, sums: &Place) {
        let (filters, lanes) = (&self.plan.filters, self.cx.isa.lanes());
        let ([down, across], channels, pitch) = (filters.transforms, filters.view.dims[1], filters.matrix_len());
        let points =
            self.cx.inputs[1].with_strides([0, 1, pitch * across.points(), pitch].map(|n| n as isize).to_vec());
        clear(b, self.cx, &[1, filters.block, down.outputs, across.outputs], sums);
        vectors(b, CHANNEL, filters.block, lanes, &mut |b, filter, span| {
            let (sums, whole) = (sums.moved(filter), Span { count: lanes, ..span });
            b.serial("channel", channels, |b, channel| {
                let offset = group * (filters.points() * pitch) + column_offset(&filter.get(CHANNEL), channels);
                let noise = match self.cx.problem.narrow() {
                    None => self.recover_taps(b, &Place { offset: offset + &channel * PANEL, ..points.clone() }, whole),
                    Some(form) => {
                        self.widen_taps(b, form, &(group * filters.block + filter.get(CHANNEL)), &channel);
                        Expr::constant(0f32)
                    }
                };
                b.serial("row", down.taps, |b, row| {
                    let tap = |n: usize| {
                        let tap = self.between.load(b, &At::ORIGIN.plus(DOWN, &row).plus(ACROSS, n), whole);
                        let tap = b.bind("tap", tap);
                        // A weight of zero must stay one, or a huge pixel would leak through it.
                        b.bind("weight", tap.abs().less(&noise).select(tap.like(0.0), tap))
                    };
                    let taps: Vec<_> = (0..across.taps).map(tap).collect();
                    let pixels = pixels.moved(&At::ORIGIN.plus(CHANNEL, channel).plus(DOWN, row));
                    self.each_output(b, corner, &mut |b, at| {
                        let mut sum = sums.load(b, at, span);
                        for (n, tap) in taps.iter().enumerate() {
                            sum = tap.mul_add(b.load(pixels.buffer, pixels.index(&at.plus(ACROSS, n))), sum);
                        }
                        sums.store(b, at, span, sum);
                    });
                });
            });
            let sink = self.sink.moved(corner).moved(filter).each(|place| self.dilated(place));
            self.each_output(b, corner, &mut |b, at| {
                let sum = sums.load(b, at, span);
                let sum = b.bind("sum", sum);
                sink.put(b, at, span, sum);
            });
        });
    }

    /// Leaves the taps of one channel of a vector of filters in `between`, and gives the most that they may be off.
    fn recover_taps(&self, b: &mut Builder, points: &Place, span: Span) -> Expr {
        let ([down, across], taps) = (self.plan.filters.transforms, &self.between);
        b.parallel("strip", across.points(), |b, n| {
            let at = At::ORIGIN.plus(ACROSS, n);
            self.pass_into(b, &down.recovery(), [&points.moved(&at), &taps.moved(&at)], DOWN, span.lanes);
        });
        b.parallel("strip", down.taps, |b, n| {
            let row = taps.moved(&At::ORIGIN.plus(DOWN, n));
            self.pass_into(b, &across.recovery(), [&row, &row], ACROSS, span.lanes);
        });
        let largest = b.variable("largest", Expr::number(Type { element: taps.ty, lanes: span.lanes }, 0));
        nest(b, LoopKind::Reduction, &[1, 1, down.taps, across.taps], &[DOWN, ACROSS], &At::ORIGIN, &mut |b, at| {
            let tap = taps.load(b, at, span);
            b.assign(largest, largest.get().max(tap.abs()));
        });
        let rounding = f64::from(f32::EPSILON) / 2.0 * down.recovery_growth() * across.recovery_growth();
        b.bind("noise", largest.get() * rounding)
    }
}
