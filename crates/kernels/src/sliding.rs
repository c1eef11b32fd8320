//! Windows that slide over each channel on its own: depthwise convolution and pooling, with vectors of channels.
//!
//! Taps along the last axis are written out, and those in the padding left out. Other axes clip their loops.

use crate::Optimize;
use crate::context::Context;
use crate::formula::{accumulator, combine, identity, reduced};
use crate::pack::{self, column_offset};
use crate::place::{At, LINE, Place, ROW_AXIS, Span, stretches, vectors};
use modelc_ir::{ElementType, Op, Reduction, Window, WindowAxis};
use modelc_loops::{Builder, Expr, Index, LoopKind, PANEL, Variable};
use std::collections::BTreeMap;
use std::ops::Range;

const CHANNEL_AXIS: usize = 1;
/// A tensor of up to this size is likely to be in the second-level cache.
const NEAR_BYTES: usize = 256 << 10;
/// A longer last axis is a loop like the others.
const MOST_TAPS: usize = 15;
/// Borders that need more different tiles than this are clipped in loops too.
const MOST_BORDER_TILES: usize = 6;

struct Sliding<'a> {
    cx: &'a Context<'a>,
    window: &'a Window,
    reduction: Reduction,
    filters: Option<Place>,
    lanes: usize,
    /// Outputs along the last axis that are computed together. None if that axis is not written out.
    width: Option<usize>,
}

pub(crate) fn depthwise(b: &mut Builder, cx: &Context, window: &Window) {
    let filters = pack::filters(b, cx);
    Sliding::new(cx, window, Reduction::Sum, Some(filters)).generate(b);
}

pub(crate) fn pool(b: &mut Builder, cx: &Context, window: &Window, reduction: Reduction) {
    Sliding::new(cx, window, reduction, None).generate(b);
}

/// The tiles of `width` outputs that read no padding.
fn interior(axis: &WindowAxis, input: usize, output: usize, width: usize) -> Range<usize> {
    let clear = (input + axis.before + 1).saturating_sub(axis.reach()).div_ceil(axis.stride).min(output);
    let first = axis.before.div_ceil(axis.stride).div_ceil(width).min(output.div_ceil(width));
    first..(clear / width).max(first)
}

impl<'a> Sliding<'a> {
    fn new(cx: &'a Context, window: &'a Window, reduction: Reduction, filters: Option<Place>) -> Self {
        let (last, axis) = (window.len() + 1, &window[window.len() - 1]);
        let (input, output) = (cx.problem.inputs[0].dims()[last], cx.problem.dims()[last]);
        let lanes = if cx.problem.dims()[CHANNEL_AXIS] > 1 { cx.lanes(Self::accumulator(cx, reduction)) } else { 1 };
        let most = match lanes == 1 || cx.sink.is_heavy(CHANNEL_AXIS, lanes) {
            true => 4,
            false => cx.isa.registers.saturating_sub(axis.size + 2).clamp(7, 8),
        };
        let width = output.div_ceil(output.div_ceil(most));
        let borders = output.div_ceil(width) - interior(axis, input, output, width).len();
        let banded = cx.band.is_some() && last == ROW_AXIS;
        let written_out =
            axis.size <= MOST_TAPS && borders <= MOST_BORDER_TILES && !banded && cx.optimize == Optimize::Speed;
        Self { cx, window, reduction, filters, lanes, width: written_out.then_some(width) }
    }

    fn accumulator(cx: &Context, reduction: Reduction) -> ElementType {
        if let Op::Pool { .. } = cx.problem.op { accumulator(reduction, cx.inputs[0].ty) } else { cx.inputs[0].ty }
    }

    fn generate(&self, b: &mut Builder) {
        b.parallel("image", self.cx.problem.dims()[0], |b, image| self.outputs(b, &At::ORIGIN.plus(0, image), &[]));
    }

    /// Loops over the next spatial axis of the output. `taps` are those inside the input on the axes before it.
    fn outputs(&self, b: &mut Builder, at: &At, taps: &[Range<Index>]) {
        let (axis, dims) = (taps.len() + 2, self.cx.problem.dims());
        if axis == dims.len() {
            return self.tile(b, at, taps, &[vec![(0, 0)]]);
        }
        let (window, input) = (&self.window[taps.len()], self.cx.problem.inputs[0].dims()[axis]);
        if let (Some(width), true) = (self.width, axis + 1 == dims.len()) {
            return self.line(b, at, taps, width);
        }
        let all = self
            .cx
            .band
            .clone()
            .filter(|_| axis == ROW_AXIS)
            .unwrap_or(Index::ZERO..self.cx.len(&self.cx.problem.outputs[0], axis));
        b.range(LoopKind::Parallel, "out", all.start, all.end, |b, position| {
            let first_tap = &position * window.stride - window.before;
            let taps_before = |limit: usize| {
                ((Index::from(limit) - &first_tap).at_least(0) + (window.dilation - 1)) / window.dilation
            };
            let first = if window.before == 0 { Index::ZERO } else { taps_before(0) };
            let end = if window.after == 0 { window.size.into() } else { taps_before(input).at_most(window.size) };
            let inside = b.bind_index("first_tap", first)..b.bind_index("end_tap", end);
            self.outputs(b, &at.plus(axis, position), &[taps, &[inside]].concat());
        });
    }

    fn line(&self, b: &mut Builder, at: &At, taps: &[Range<Index>], width: usize) {
        let (axis, window) = (taps.len() + 2, &self.window[taps.len()]);
        let (input, output) = (self.cx.problem.inputs[0].dims()[axis], self.cx.problem.dims()[axis]);
        // For each output of a tile, its taps that are inside, with how far each is from the tile's first tap.
        let reads = |tile: usize| -> Vec<Vec<(usize, usize)>> {
            let inside = |offset: usize| {
                (window.before..window.before + input).contains(&(tile * width * window.stride + offset))
            };
            let of_output =
                |n: usize| (0..window.size).map(move |tap| (tap, n * window.stride + tap * window.dilation));
            (0..width.min(output - tile * width))
                .map(|n| of_output(n).filter(|read| inside(read.1)).collect())
                .collect()
        };
        if self.cx.problem.outputs[0].is_open(axis) {
            // An open window has no padding, so all tiles are alike.
            return stretches(
                b,
                "tile",
                &self.cx.len(&self.cx.problem.outputs[0], axis),
                &[width, 1],
                &mut |b, first, count| self.tile(b, &at.plus(axis, first), taps, &reads(0)[..count]),
            );
        }
        let middle = interior(window, input, output, width);
        let border = |b: &mut Builder, tile: usize| self.tile(b, &at.plus(axis, tile * width), taps, &reads(tile));
        (0..middle.start).for_each(|tile| border(b, tile));
        b.range(LoopKind::Parallel, "tile", middle.start, middle.end, |b, tile| {
            self.tile(b, &at.plus(axis, tile * width), taps, &reads(middle.start));
        });
        (middle.end..output.div_ceil(width)).for_each(|tile| border(b, tile));
    }

    fn tile(&self, b: &mut Builder, at: &At, taps: &[Range<Index>], reads: &[Vec<(usize, usize)>]) {
        let (x, dims) = (&self.cx.inputs[0], self.cx.problem.dims());
        let corner = (2..).zip(self.window).map(|(axis, window)| (axis, at.get(axis) * window.stride - window.before));
        let corner = corner.fold(At::ORIGIN.plus(0, at.get(0)), |corner, (axis, index)| corner.plus(axis, index));
        let ty = Self::accumulator(self.cx, self.reduction);
        let nothing = Expr::constant(identity(self.reduction, x.ty)).convert(ty).splat(self.lanes);
        vectors(b, CHANNEL_AXIS, dims[CHANNEL_AXIS], self.lanes, &mut |b, channel, span| {
            let channel = channel.get(CHANNEL_AXIS);
            self.fetch_next_tile(b, at, &corner, &channel, reads.len());
            let totals: Vec<_> = (0..reads.len()).map(|n| b.variable(&format!("acc{n}"), nothing.clone())).collect();
            self.taps(b, &corner.plus(CHANNEL_AXIS, &channel), taps, 0, Index::ZERO, &mut |b, from, tap| {
                self.accumulate(b, (from, tap), span, &totals, reads);
            });
            let mut sink = self.cx.sink.open(b, &at.plus(CHANNEL_AXIS, channel));
            for (n, total) in totals.iter().enumerate() {
                let total = if ty == x.ty { total.get() } else { reduced(self.reduction, x.ty, total.get()) };
                sink.store(b, &At::ORIGIN.plus(dims.len() - 1, n), span, total);
            }
        });
    }

    /// A tile jumps from pixel to pixel for each vector of channels, which hides from the processor that it reads
    /// in order. So each vector fetches its share of what is new to the next tile.
    fn fetch_next_tile(&self, b: &mut Builder, at: &At, corner: &At, channel: &Index, width: usize) {
        let (x, y, last) = (&self.cx.inputs[0], &self.cx.sink.output, self.window.len() + 1);
        let ([down, across], true) =
            (self.window.as_slice().try_into().unwrap_or([WindowAxis::POINT; 2]), self.lanes > 1 && width > 1)
        else {
            return;
        };
        let mut fetch = |place: &Place, from: At, pixels: usize| {
            let first = place.index(&from) + channel * pixels;
            (0..pixels * self.lanes).step_by(LINE).for_each(|ahead| b.prefetch(place.buffer, &first + ahead));
        };
        let far = |operand: &crate::Operand| operand.span() * operand.ty.bytes() > NEAR_BYTES;
        if far(&self.cx.problem.inputs[0]) {
            for row in down.reach().saturating_sub(down.stride)..down.reach() {
                let from = corner.plus(ROW_AXIS, row).plus(last, width * across.stride + across.reach() - 1);
                fetch(x, from, width * across.stride);
            }
        }
        if far(&self.cx.problem.outputs[0]) {
            fetch(y, at.plus(last, width), width);
        }
    }

    /// Gives the body the input position and the number of each tap of the axes that are loops.
    fn taps(
        &self,
        b: &mut Builder,
        from: &At,
        ranges: &[Range<Index>],
        done: usize,
        tap: Index,
        body: &mut dyn FnMut(&mut Builder, &At, Index),
    ) {
        let Some(range) = ranges.get(done) else { return body(b, from, tap) };
        let within: usize = self.window[done + 1..].iter().map(|axis| axis.size).product();
        b.range(LoopKind::Reduction, "tap", range.start.clone(), range.end.clone(), |b, k| {
            let from = from.plus(done + 2, &k * self.window[done].dilation);
            self.taps(b, &from, ranges, done + 1, tap + k * within, body);
        });
    }

    fn accumulate(
        &self,
        b: &mut Builder,
        (from, tap): (&At, Index),
        span: Span,
        totals: &[Variable],
        reads: &[Vec<(usize, usize)>],
    ) {
        let last = self.window.len() + 1;
        let mut uses: BTreeMap<usize, Vec<(usize, Variable)>> = BTreeMap::new();
        for (reads, &total) in reads.iter().zip(totals) {
            reads.iter().for_each(|&(tap, offset)| uses.entry(offset).or_default().push((tap, total)));
        }
        let Some(&nearest) = uses.keys().next() else { return };
        let row = self.cx.inputs[0].open(b, "x_at", &from.plus(last, nearest));
        let filters = self.filters.as_ref().map(|filters| {
            let all_taps = self.window.iter().map(|axis| axis.size).product();
            b.window(
                "w_at",
                filters.buffer,
                &filters.offset + column_offset(&from.get(CHANNEL_AXIS), all_taps) + tap * PANEL,
            )
        });
        let mut weights: BTreeMap<usize, Expr> = BTreeMap::new();
        for (offset, uses) in uses {
            let pixel = row.load(b, &At::ORIGIN.plus(last, offset - nearest), span);
            let pixel = pixel.convert(Self::accumulator(self.cx, self.reduction)).splat(self.lanes);
            let pixel = b.bind("pixel", pixel);
            for (tap, total) in uses {
                let updated = match filters {
                    None => combine(b, self.reduction, total.get(), pixel.clone()),
                    Some(filters) => {
                        let weight = weights.entry(tap).or_insert_with(|| {
                            let weight = b.load_lanes(filters, tap * PANEL, 1, self.lanes, self.lanes);
                            b.bind("weight", weight)
                        });
                        pixel.mul_add(&*weight, total.get())
                    }
                };
                b.assign(total, updated);
            }
        }
    }
}
