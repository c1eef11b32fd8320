//! Finds the tiles in which a NaN, an infinity or a huge pixel would spoil outputs whose windows do not hold it.
//!
//! The transforms mix a tile's pixels, so every output's rounding error follows the whole tile's *energy*: the sum of
//! its squares, each times its channel's gain. That is harmless while no window has far less energy than the tile.

use super::kernel::{ACROSS, CHANNEL, DOWN, Winograd};
use crate::line::{Fold, horizontal};
use crate::map::{clear, copy};
use crate::place::{At, Place, Span, all, nest, vectors};
use modelc_ir::Reduction;
use modelc_loops::{Builder, Expr, Index, LoopKind, Type, Variable};
use std::ops::Range;

/// Of a tile's energy to a window's. At this ratio, rounding takes about 1e-4 of what the window usually gives.
const MOST_RATIO: f64 = 1024.0;
/// Sums of squares start here, so that they are never subnormal, which is slow.
const FLOOR: f64 = 1e-24;
/// A window with less holds only zeros, as masks and black backgrounds do. It counts as one whose results are near 1.
const BLANK: f64 = 1e-20;

/// A sum in the making, with a part in each lane.
pub(super) struct Energy {
    sum: Variable,
    gains: Place,
}

impl Energy {
    pub fn new(b: &mut Builder, winograd: &Winograd) -> Self {
        let Winograd { cx, plan, x, .. } = winograd;
        let (buffer, offset) = (b.retyped("gains", cx.inputs[1].buffer, x.ty), plan.filters.gains_offset().into());
        let gains = Place { buffer, offset, ..cx.inputs[1].with_strides(vec![0, 1]) };
        Self { sum: b.variable("energy", Expr::number(Type { element: x.ty, lanes: cx.isa.lanes() }, FLOOR)), gains }
    }

    /// Pixels of one vector of channels.
    pub fn add(&self, b: &mut Builder, at: &At, span: Span, pixels: &[Expr]) {
        let squares = pixels.iter().fold(self.sum.get().like(FLOOR), |sum, pixel| pixel.mul_add(pixel, sum));
        let gain = self.gains.load(b, at, span);
        b.assign(self.sum, squares.mul_add(gain, self.sum.get()));
    }
}

fn total(b: &mut Builder, parts: Expr) -> Expr {
    let parts = b.bind("parts", parts);
    horizontal(b, Fold::With(Reduction::Sum), parts).lane(0)
}

impl Winograd<'_> {
    /// Sets `mark`. A tile that has an outlier gets its pixels in `points`, with zeros for padding.
    pub(super) fn mark_outliers(&self, b: &mut Builder, corner: &At, energy: Energy, points: &Place, mark: &Place) {
        let (needed, zero) = (b.bind("needed", energy.sum.get() * (1.0 / MOST_RATIO)), Expr::constant(0f32));
        mark.store(b, &At::ORIGIN, Span::ONE, zero.clone());
        // A NaN fails these comparisons, and so does an infinity.
        let probes = self.energies(b, &self.probes(corner)).into_iter();
        let is_even = probes.map(|probe| zero.less(total(b, probe - &needed))).reduce(|a, b| a & b);
        let is_even = is_even.expect("a tile has a window");
        let look_closer = |b: &mut Builder| {
            let (weakest, needed) = (self.weakest_window(b, corner), total(b, needed));
            b.when(!needed.less(weakest), |b| {
                mark.store(b, &At::ORIGIN, Span::ONE, zero.like(1.0));
                self.each_pixel(b, corner, &mut |b, pixel, at, is_inside| {
                    let (dims, to) = ([1, self.plan.filters.view.dims[1], 1, 1], points.moved(at));
                    let from = self.x.moved(pixel);
                    b.branch(is_inside, |b| copy(b, self.cx, &dims, &from, &to), |b| clear(b, self.cx, &dims, &to));
                });
            });
        };
        b.rarely(!is_even, look_closer, |_| {});
    }

    /// If two neighbouring pixels can touch every window, the columns at each side of the tile count as windows too.
    /// A huge pixel between them would otherwise leak through weights of zero.
    fn rims(&self) -> Vec<Range<usize>> {
        let [down, across] = self.plan.filters.transforms;
        let width = across.outputs.min(across.taps) - 1;
        let has_rims = width > 0 && down.taps >= down.outputs && across.taps + 1 >= across.outputs;
        if has_rims { vec![0..width, across.points() - width..across.points()] } else { Vec::new() }
    }

    /// A few pixels of which every window of the tile holds one. They settle nearly all tiles.
    fn probes(&self, corner: &At) -> Vec<At> {
        let first = self.first_read(corner);
        let along = |axis: usize| -> Vec<Index> {
            let (transform, last) = (self.plan.filters.transforms[axis - DOWN], &self.input[axis] - 1);
            let offsets = (0..transform.outputs)
                .step_by(transform.taps)
                .map(|n| (n + transform.taps).min(transform.points()) - 1)
                .chain(self.rims().into_iter().filter(|_| axis == ACROSS).map(|rim| rim.start));
            // In place of padding, the nearest pixel of the tile that is in the image.
            let (start, dilation) = (first.get(axis), self.dilation(axis));
            let lowest = (&start + self.plan.before[axis - DOWN] * dilation) % dilation;
            let highest = match dilation {
                1 => last,
                _ => ((&last - &lowest).at_least(0) / dilation * dilation + &lowest).at_most(&last),
            };
            offsets.map(|offset| (&start + offset * dilation).at_least(&lowest).at_most(&highest)).collect()
        };
        let (image, columns) = (At::ORIGIN.plus(0, corner.get(0)), along(ACROSS));
        let rows = along(DOWN).into_iter().map(|row| image.plus(DOWN, row));
        rows.flat_map(|row| columns.iter().map(move |column| row.plus(ACROSS, column))).collect()
    }

    fn energies(&self, b: &mut Builder, pixels: &[At]) -> Vec<Expr> {
        let pixels: Vec<_> = pixels.iter().map(|at| (self.x.open(b, "pixel", at), Energy::new(b, self))).collect();
        vectors(b, CHANNEL, self.plan.filters.view.dims[1], self.cx.isa.lanes(), &mut |b, at, span| {
            for (pixel, energy) in &pixels {
                let value = pixel.load(b, at, span).splat(span.lanes);
                let value = b.bind("d", value);
                energy.add(b, at, span, &[value]);
            }
        });
        pixels.iter().map(|(_, energy)| energy.sum.get()).collect()
    }

    /// The body gets each pixel's position in the image and in the tile, and whether it is no padding.
    fn each_pixel(&self, b: &mut Builder, corner: &At, body: &mut dyn FnMut(&mut Builder, &At, &At, Expr)) {
        let ([down, across], first) = (self.plan.filters.transforms, self.first_read(corner));
        nest(
            b,
            LoopKind::Parallel,
            &[1, 1, down.points(), across.points()],
            &[DOWN, ACROSS],
            &At::ORIGIN,
            &mut |b, at| {
                let pixel = first.plus(DOWN, at.get(DOWN)).plus(ACROSS, at.get(ACROSS) * self.dilation(ACROSS));
                let is_inside = all([DOWN, ACROSS].map(|axis| self.inside(b, &pixel, axis, 1)));
                body(b, &pixel, at, is_inside);
            },
        );
    }

    /// The least energy among the windows of a tile's outputs.
    fn weakest_window(&self, b: &mut Builder, corner: &At) -> Expr {
        let zero = Expr::constant(0f32);
        self.each_pixel(b, corner, &mut |b, pixel, at, is_inside| {
            self.between.store(b, at, Span::ONE, zero.clone());
            b.when(is_inside, |b| {
                let energy = self.energies(b, std::slice::from_ref(pixel)).remove(0);
                let energy = total(b, energy);
                self.between.store(b, at, Span::ONE, energy);
            });
        });
        let (weakest, [down, across]) = (b.variable("weakest", Expr::constant(f32::MAX)), self.plan.filters.transforms);
        let weigh = |b: &mut Builder, first: &At, [rows, columns]: [usize; 2]| {
            let sum = b.variable("window", zero.clone());
            nest(b, LoopKind::Reduction, &[1, 1, rows, columns], &[DOWN, ACROSS], first, &mut |b, at| {
                let energy = b.load(self.between.buffer, self.between.index(at));
                b.assign(sum, sum.get() + energy);
            });
            b.assign(weakest, weakest.get().min(sum.get().less(BLANK).select(zero.like(1.0), sum.get())));
        };
        self.each_output(b, corner, &mut |b, output| weigh(b, output, [down.taps, across.taps]));
        for rim in self.rims() {
            weigh(b, &At::ORIGIN.plus(ACROSS, rim.start), [down.points(), rim.len()]);
        }
        weakest.get()
    }

    /// The body gets the position in the tile of each output that is in the image.
    pub(super) fn each_output(&self, b: &mut Builder, corner: &At, body: &mut dyn FnMut(&mut Builder, &At)) {
        let counts = [1.into(), 1.into(), self.outputs_along(corner, DOWN), self.outputs_along(corner, ACROSS)];
        nest(b, LoopKind::Parallel, &counts, &[DOWN, ACROSS], &At::ORIGIN, body);
    }
}
