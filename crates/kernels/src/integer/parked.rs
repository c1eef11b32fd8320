//! Sums that wait in the workspace for the epilogue, which then runs down a row with its constants in registers.

use super::plane::Plane;
use crate::bytes::repeat;
use crate::context::Context;
use crate::place::{At, Span};
use modelc_ir::ElementType::I32;
use modelc_loops::isa::Class;
use modelc_loops::{BufferId, Builder, Expr, Index, LoopKind};

/// A row of pixels, with `width` channels each. Sums that were cut into stretches lie in a layer for each.
pub(super) struct Parked<'a> {
    cx: &'a Context<'a>,
    plane: &'a Plane,
    /// The whole workspace, in the type of the accumulators.
    pub buffer: BufferId,
    pub start: Index,
    /// The length of each.
    pub layer: usize,
    layers: usize,
    width: usize,
    lanes: usize,
}

impl<'a> Parked<'a> {
    pub fn new(b: &mut Builder, cx: &'a Context, plane: &'a Plane, [layers, pixels, width]: [usize; 3]) -> Self {
        let (sum, layer) = (super::accumulator(cx), pixels * width);
        let place = super::scratch(cx, layers * layer * sum.bytes());
        let lanes = if cx.problem.integer_sums() == Some(I32) && cx.sink.vectorizes() { cx.isa.lanes() } else { 1 };
        let (buffer, start) = (b.retyped("sums", place.buffer, sum), place.offset * place.ty.bytes() / sum.bytes());
        Self { cx, plane, buffer, start, layer, layers, width, lanes }
    }

    fn load(&self, b: &mut Builder, parked: BufferId, at: Index) -> Expr {
        let wide = self.cx.problem.integer_sums().expect("an integer product");
        let first = b.load_lanes(parked, &at, 1, self.lanes, self.lanes).convert(wide);
        if self.layers == 1 {
            return first;
        }
        let total = b.variable("total", first);
        b.reduction("stretch", self.layers - 1, |b, n| {
            let next = b.load(parked, at + (n + 1) * self.layer).convert(wide);
            b.assign(total, total.get() + next);
        });
        total.get()
    }

    /// Stores these pixels of the row that starts at `at`, for the `number`th group of its `channels`.
    pub fn finish(&self, b: &mut Builder, at: &At, (first, end): (&Index, &Index), number: &Index, channels: usize) {
        let (&Self { cx, width, lanes, .. }, Plane { across, channel_axis, .. }) = (self, self.plane);
        let vector = |b: &mut Builder, start: Index, count: usize| {
            let span = Span { axis: *channel_axis, count, lanes };
            let at = at.plus(*channel_axis, number * width + &start);
            // A window for the most pixels might pass the end of its buffer.
            let mut sink = if end.as_constant().is_some() { cx.sink.open(b, &at) } else { cx.sink.moved(&at) };
            let parked = b.window("parked", self.buffer, &self.start + start);
            sink.hold_invariants(b, across.axis, span);
            let mut finish = |b: &mut Builder, pixel: Index| {
                let sum = self.load(b, parked, &pixel * width);
                sink.put(b, &At::ORIGIN.plus(across.axis, pixel), span, sum);
            };
            let repeats =
                *first == Index::ZERO && cx.isa.class == Class::Microcontroller && lanes == 1 && cx.sink.is_short();
            match end.as_constant().filter(|_| repeats).map(|end| end as usize) {
                Some(end) => {
                    repeat(b, "pixel", end, super::unrolling(cx, if end % 5 == 0 { 5 } else { 4 }), &mut finish)
                }
                None => b.range(LoopKind::Parallel, "pixel", first, end, finish),
            }
        };
        let (whole, rest) = (width / lanes, channels % lanes);
        let left = Index::from(channels / lanes) - number * whole;
        let count = if channels.is_multiple_of(width) { whole.into() } else { left.at_most(whole) };
        b.parallel("vector", count, |b, n| vector(b, n * lanes, lanes));
        if rest > 0 {
            let is_last = b.is_less(Index::from(channels / width) - 1, number);
            b.when(is_last, |b| vector(b, (channels % width - rest).into(), rest));
        }
    }
}
