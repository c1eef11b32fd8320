//! Copies of input rows with their padding made real, and their channels innermost.

use super::plane::Plane;
use crate::bytes::Filler;
use crate::context::Context;
use crate::map::cast;
use crate::place::{At, Place, is_inside, stretches};
use modelc_ir::ElementType;
use modelc_loops::{Builder, Expr, Index, Type};

pub(super) struct Lines<'a> {
    cx: &'a Context<'a>,
    plane: &'a Plane,
    place: Place,
    /// In pixels.
    width: usize,
    channels: usize,
    padding: Filler,
}

/// Where lengths vary, pixels are copied in groups of at least this many elements.
const LEAST_COPY: usize = 64;

/// No vector loads 16-bit elements, so those that a depthwise convolution reads are widened here.
fn element(cx: &Context) -> ElementType {
    if cx.problem.is_depthwise() && super::widens_late(cx) { ElementType::I32 } else { cx.inputs[0].ty }
}

fn pitch(width: usize, channels: usize) -> usize {
    (width * channels).next_multiple_of(4)
}

impl<'a> Lines<'a> {
    /// A register may be read or written from any element on.
    pub fn bytes(cx: &Context, count: usize, width: usize, channels: usize) -> usize {
        count * pitch(width, channels) * element(cx).bytes() + 4 * cx.isa.lanes()
    }

    pub fn new(
        b: &mut Builder,
        cx: &'a Context,
        plane: &'a Plane,
        count: usize,
        width: usize,
        channels: usize,
    ) -> Self {
        let (room, ty) = (super::scratch(cx, Self::bytes(cx, count, width, channels)), element(cx));
        let (buffer, offset) = (b.retyped("wide", room.buffer, ty), &room.offset * room.ty.bytes() / ty.bytes());
        let place = Place { buffer, ty, offset, ..room };
        let given = cx.inputs.get(2).map(|given| b.load(given.buffer, 0).convert(ty));
        let value = given.unwrap_or(Expr::number(Type::scalar(ty), 0));
        Self { cx, plane, padding: Filler::new(b, cx.isa, &place, value), place, width, channels }
    }

    /// With the strides of the input's own axes.
    pub fn image(&self) -> Place {
        let Plane { down, across, channel_axis, .. } = self.plane;
        let mut strides = vec![0; down.axis.max(across.axis).max(*channel_axis) + 1];
        strides[down.axis] = pitch(self.width, self.channels) as isize;
        (strides[across.axis], strides[*channel_axis]) = (self.channels as isize, 1);
        self.place.with_strides(strides)
    }

    /// Stages what a block of output rows reads of the image at `origin`, from output column `column` on. That is
    /// enough for so many `pixels` if they are given, and else whole lines.
    pub fn stage(
        &self,
        b: &mut Builder,
        origin: &At,
        (row, rows): (&Index, &Index),
        (column, pixels): (&Index, Option<&Index>),
    ) {
        let Plane { down, across, x, .. } = self.plane;
        let width =
            pixels.map_or(self.width.into(), |pixels| (pixels - 1) * across.window.stride + across.window.reach());
        b.serial("line", self.plane.lines_at_run_time(rows), |b, line| {
            let (at, own) = (down.first_tap(row) + &line * self.plane.line_step(), At::ORIGIN.plus(down.axis, line));
            // The bounds of a varying part would make its window too long.
            let to = if pixels.is_some() { self.image().moved(&own) } else { self.image().open(b, "to", &own) };
            let inside = if down.is_padded() { is_inside(b, &at, 1, &down.input_len) } else { Expr::constant(true) };
            let (from, left) = (x.moved(&origin.plus(down.axis, at)), across.first_tap(column));
            b.branch(
                inside,
                |b| {
                    if pixels.is_some() {
                        self.part(b, &from, left, &to, &width)
                    } else {
                        self.line(b, &from, left, &to)
                    }
                },
                |b| self.padding.fill(b, &to, 0, &width * self.channels),
            );
        });
    }

    /// Copies so many pixels to the line's `first`, whose pixel 0 is the input's `left`.
    fn pixels(&self, b: &mut Builder, (from, left): (&Place, &Index), (to, first): (&Place, Index), count: usize) {
        let strides = vec![from.stride(self.plane.across.axis), from.stride(self.plane.channel_axis)];
        let from = from.with_strides(strides).open(b, "from", &At::ORIGIN.plus(0, left + &first));
        let to = to.with_strides(vec![self.channels as isize, 1]).moved(&At::ORIGIN.plus(0, first));
        cast(b, self.cx, &[count, self.channels], &from, &to);
    }

    /// Works from left to right, since padding may be written too far.
    fn line(&self, b: &mut Builder, from: &Place, left: Index, to: &Place) {
        let (across, channels) = (&self.plane.across, self.channels);
        let pixels = |b: &mut Builder, first: Index, count: usize| self.pixels(b, (from, &left), (to, first), count);
        match left.as_constant() {
            Some(left) => {
                let start = (-left).clamp(0, self.width as isize) as usize;
                let end = (across.input as isize - left).clamp(start as isize, self.width as isize) as usize;
                self.padding.fill(b, to, 0, start * channels);
                if start < end {
                    pixels(b, start.into(), end - start);
                }
                self.padding.fill(b, to, end * channels, (self.width - end) * channels);
            }
            None if !across.is_padded() => pixels(b, Index::ZERO, self.width),
            None => b.serial("pixel", self.width, |b, n| {
                let inside = is_inside(b, &(&left + &n), 1, across.input);
                b.branch(inside, |b| pixels(b, n.clone(), 1), |b| self.padding.fill(b, to, &n * channels, channels));
            }),
        }
    }

    /// The same for the first `width` pixels of a line.
    fn part(&self, b: &mut Builder, from: &Place, left: Index, to: &Place, width: &Index) {
        let (across, channels) = (&self.plane.across, self.channels);
        let (mut start, mut end) = (Index::ZERO, width.clone());
        if across.window.before > 0 {
            start = b.bind_index("start", (Index::ZERO - &left).at_most(width).at_least(0));
        }
        if across.window.after > 0 {
            end = b.bind_index("stop", (&across.input_len - &left).at_most(width).at_least(&start));
        }
        self.padding.fill(b, to, 0, &start * channels);
        let mut counts = vec![LEAST_COPY.div_ceil(channels), 1];
        counts.dedup();
        stretches(b, "pixels", &(&end - &start), &counts, &mut |b, first, count| {
            self.pixels(b, (from, &left), (to, &start + first), count)
        });
        self.padding.fill(b, to, &end * channels, (width - &end) * channels);
    }
}
