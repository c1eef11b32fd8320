//! Windows that slide over each channel on its own: depthwise convolution and pooling, with vectors of channels.
//!
//! Taps along the last axis are written out, and those in the padding left out. Other axes clip their loops.
//! Where the last axis is open, a tile at its border tests each pixel.

use crate::Optimize;
use crate::context::Context;
use crate::formula::{accumulator, combine, identity, reduced};
use crate::pack::{self, column_offset};
use crate::place::{At, LINE, Place, ROW_AXIS, Span, all, vectors};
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

/// A tile on an open axis that may pass either of its ends.
struct Border {
    /// The position of its first tap, which may be negative.
    first_tap: Index,
    /// What is left of the input from there on, and of the output from its first result on.
    inputs: Index,
    outputs: Index,
}

/// For each output of a tile, its taps, with how far each is from the tile's first tap.
type Reads = [Vec<(usize, usize)>];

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
        let is_open = cx.problem.inputs[0].is_open(last);
        let width = if is_open { most.min(output) } else { output.div_ceil(output.div_ceil(most)) };
        let borders = if is_open { 1 } else { output.div_ceil(width) - interior(axis, input, output, width).len() };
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
            return self.tile(b, at, taps, &[vec![(0, 0)]], None);
        }
        let (window, input) = (&self.window[taps.len()], self.cx.len(&self.cx.problem.inputs[0], axis));
        if let (Some(width), true) = (self.width, axis + 1 == dims.len()) {
            let line = if input.as_constant().is_some() { Self::line } else { Self::open_line };
            return line(self, b, at, taps, width);
        }
        let positions = self
            .cx
            .band
            .clone()
            .filter(|_| axis == ROW_AXIS)
            .unwrap_or(Index::ZERO..self.cx.len(&self.cx.problem.outputs[0], axis));
        b.range(LoopKind::Parallel, "out", positions.start, positions.end, |b, position| {
            let first_tap = &position * window.stride - window.before;
            let taps_before =
                |limit: Index| ((limit - &first_tap).at_least(0) + (window.dilation - 1)) / window.dilation;
            let first = if window.before == 0 { Index::ZERO } else { taps_before(Index::ZERO) };
            let end = if window.after == 0 { window.size.into() } else { taps_before(input).at_most(window.size) };
            let inside = b.bind_index("first_tap", first)..b.bind_index("end_tap", end);
            self.outputs(b, &at.plus(axis, position), &[taps, &[inside]].concat());
        });
    }

    /// The reads of a tile of so many outputs, at the offsets that are wanted.
    fn reads(&self, outputs: usize, is_wanted: impl Fn(usize) -> bool) -> Vec<Vec<(usize, usize)>> {
        let window = &self.window[self.window.len() - 1];
        let of_output = |n: usize| (0..window.size).map(move |tap| (tap, n * window.stride + tap * window.dilation));
        (0..outputs).map(|n| of_output(n).filter(|read| is_wanted(read.1)).collect()).collect()
    }

    fn open_line(&self, b: &mut Builder, at: &At, taps: &[Range<Index>], width: usize) {
        let (axis, window, problem) = (taps.len() + 2, &self.window[taps.len()], self.cx.problem);
        let [input, output] = [&problem.inputs[0], &problem.outputs[0]].map(|operand| self.cx.len(operand, axis));
        let (reads, reach) = (self.reads(width, |_| true), (width - 1) * window.stride + window.reach());
        b.parallel("tile", (&output + (width - 1)) / width, |b, tile| {
            let (at, first_tap) = (at.plus(axis, &tile * width), &tile * (width * window.stride) - window.before);
            let border = Border { inputs: &input - &first_tap, outputs: &output - &tile * width, first_tap };
            let is_whole = all([b.is_less(reach - 1, &border.inputs), b.is_less(width - 1, &border.outputs)]);
            b.branch(
                all([b.is_less(-1, &border.first_tap), is_whole]),
                |b| self.tile(b, &at, taps, &reads, None),
                |b| self.tile(b, &at, taps, &reads, Some(&border)),
            );
        });
    }

    fn line(&self, b: &mut Builder, at: &At, taps: &[Range<Index>], width: usize) {
        let (axis, window) = (taps.len() + 2, &self.window[taps.len()]);
        let (input, output) = (self.cx.problem.inputs[0].dims()[axis], self.cx.problem.dims()[axis]);
        let reads = |tile: usize| {
            let inside = window.before..window.before + input;
            self.reads(width.min(output - tile * width), |at| inside.contains(&(tile * width * window.stride + at)))
        };
        let middle = interior(window, input, output, width);
        let border =
            |b: &mut Builder, tile: usize| self.tile(b, &at.plus(axis, tile * width), taps, &reads(tile), None);
        (0..middle.start).for_each(|tile| border(b, tile));
        b.range(LoopKind::Parallel, "tile", middle.start, middle.end, |b, tile| {
            self.tile(b, &at.plus(axis, tile * width), taps, &reads(middle.start), None);
        });
        (middle.end..output.div_ceil(width)).for_each(|tile| border(b, tile));
    }

    fn tile(&self, b: &mut Builder, at: &At, taps: &[Range<Index>], reads: &Reads, border: Option<&Border>) {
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
                self.accumulate(b, (from, tap), span, &totals, (reads, border));
            });
            // A window on a tile at the border might pass the end of its buffer.
            let at = at.plus(CHANNEL_AXIS, channel);
            let mut sink = if border.is_some() { self.cx.sink.moved(&at) } else { self.cx.sink.open(b, &at) };
            for (n, total) in totals.iter().enumerate() {
                let total = if ty == x.ty { total.get() } else { reduced(self.reduction, x.ty, total.get()) };
                let at = At::ORIGIN.plus(dims.len() - 1, n);
                match border {
                    Some(border) => b.when(b.is_less(n, &border.outputs), |b| sink.put(b, &at, span, total)),
                    None => sink.store(b, &at, span, total),
                }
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
        (reads, border): (&Reads, Option<&Border>),
    ) {
        let last = self.window.len() + 1;
        let mut uses: BTreeMap<usize, Vec<(usize, Variable)>> = BTreeMap::new();
        for (reads, &total) in reads.iter().zip(totals) {
            reads.iter().for_each(|&(tap, offset)| uses.entry(offset).or_default().push((tap, total)));
        }
        let Some(&nearest) = uses.keys().next() else { return };
        let (x, first) = (&self.cx.inputs[0], from.plus(last, nearest));
        let row = if border.is_some() { x.moved(&first) } else { x.open(b, "x_at", &first) };
        let filters = self.filters.as_ref().map(|filters| {
            let all_taps = self.window.iter().map(|axis| axis.size).product();
            b.window(
                "w_at",
                filters.buffer,
                &filters.offset + column_offset(&from.get(CHANNEL_AXIS), all_taps) + tap * PANEL,
            )
        });
        let mut weights: BTreeMap<usize, Expr> = BTreeMap::new();
        let mut weight = |b: &mut Builder, tap: usize| {
            let filters = filters?;
            let known = weights.entry(tap).or_insert_with(|| {
                let weight = b.load_lanes(filters, tap * PANEL, 1, self.lanes, self.lanes);
                b.bind("weight", weight)
            });
            Some(known.clone())
        };
        for (offset, uses) in uses {
            let mut inside = Expr::constant(true);
            if let Some(Border { first_tap, inputs, .. }) = border {
                inside = all([b.is_less(-1 - offset as isize, first_tap), b.is_less(offset, inputs)]);
                // Later pixels use them too, so they are loaded outside the branch.
                for &(tap, _) in &uses {
                    weight(b, tap);
                }
            }
            b.when(inside, |b| {
                let pixel = row.load(b, &At::ORIGIN.plus(last, offset - nearest), span);
                let pixel = pixel.convert(Self::accumulator(self.cx, self.reduction)).splat(self.lanes);
                let pixel = b.bind("pixel", pixel);
                for (tap, total) in uses {
                    let updated = match weight(b, tap) {
                        None => combine(b, self.reduction, total.get(), pixel.clone()),
                        Some(weight) => pixel.mul_add(&weight, total.get()),
                    };
                    b.assign(total, updated);
                }
            });
        }
    }
}
