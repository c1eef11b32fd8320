//! The left operand of an integer product: for each output pixel, all that its window reads, in one run of words.
//!
//! A column of pixels shares one run, in which each starts a row of the window further on. So the input is repeated
//! only as often as windows overlap across.

use super::plane::Plane;
use super::weights::Words;
use crate::bytes::{cover, repeat};
use crate::context::Context;
use crate::place::{At, Place};
use modelc_ir::ElementType::{I16, I32};
use modelc_loops::isa::Multiply;
use modelc_loops::{BufferId, Builder, Expr, Index};

/// All distances are in words of four input elements.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    dot: Option<&'static Multiply>,
    lanes: usize,
    /// The input elements that are converted together.
    register: usize,
    /// From a pixel to the one beside it, and from an input row to the next.
    pub across: usize,
    pub per_line: usize,
    words: usize,
}

impl Shape {
    pub fn new(cx: &Context, plane: &Plane, weights: &Words, rows: usize, pixels: usize) -> Self {
        let (row, lines, lanes) = (weights.row_words(), plane.lines(rows), cx.isa.lanes());
        let (across, per_line) = if plane.down.window.size == 1 { (row, pixels * row) } else { (lines * row, row) };
        // A register may be written, or a chunk read, from any word on.
        let words = (pixels * lines * row + lanes.max(cx.order.chunk) - 1).next_multiple_of(lanes);
        let dot = super::tile::dot(cx);
        let register = dot.map_or(1, |_| if cx.inputs[0].ty == I16 { 4 } else { 4 * lanes });
        Self { dot, lanes, register, across, per_line, words }
    }

    pub fn bytes(&self, cx: &Context) -> usize {
        4 * self.words * if self.dot.is_some_and(Multiply::takes_pairs) { 2 } else { cx.inputs[0].ty.bytes() }
    }

    /// Buffer elements to a word.
    pub fn spread(&self) -> usize {
        match self.dot {
            None => 4,
            Some(dot) if dot.takes_pairs() && self.lanes == 1 => 2,
            Some(_) => 1,
        }
    }

    /// How far a word's odd bytes are from its even ones. Without vectors, one instruction loads neighbours.
    pub fn odd_offset(&self) -> usize {
        if self.lanes == 1 { 1 } else { self.words }
    }

    /// Whether so many pixels can be converted from the input itself, which must not be read too far.
    pub fn reads_input(&self, plane: &Plane, weights: &Words, pixels: usize) -> bool {
        let (Plane { x, down, across, channel_axis, .. }, (runs, run)) = (plane, weights.runs());
        let channels = weights.channels();
        let is_dense = (channels == 1 || x.stride(*channel_axis) == 1)
            && (run == channels || x.stride(across.axis) == channels as isize);
        let len = if self.is_flat(plane, weights, x) { pixels * run } else { run };
        let is_whole = self.dot.is_none() || run.is_multiple_of(4) && len >= self.register;
        is_dense && is_whole && runs == 1 && !down.is_padded() && !across.is_padded() && x.stride(across.axis) >= 0
    }

    /// Whether each pixel's run follows the one before it in the source as it does here, in a row of a fixed length.
    fn is_flat(&self, plane: &Plane, weights: &Words, source: &Place) -> bool {
        let apart = source.stride(plane.across.axis) * plane.across.window.stride as isize;
        !plane.is_open() && weights.runs() == (1, 4 * self.across) && apart == 4 * self.across as isize
    }
}

#[derive(Clone)]
pub(super) struct Patches<'a> {
    cx: &'a Context<'a>,
    plane: &'a Plane,
    weights: &'a Words,
    pub shape: Shape,
    buffer: BufferId,
    start: Index,
}

impl<'a> Patches<'a> {
    /// `words` is the workspace as `I32`.
    pub fn new(cx: &'a Context, plane: &'a Plane, weights: &'a Words, shape: Shape, words: BufferId) -> Self {
        let place = super::scratch(cx, shape.bytes(cx));
        let (buffer, start) = if shape.dot.is_some() {
            (words, place.offset * place.ty.bytes() / 4)
        } else {
            (place.buffer, place.offset)
        };
        Self { cx, plane, weights, shape, buffer, start }
    }

    /// Those from a pixel on.
    pub fn after(&self, pixels: &Index) -> Self {
        Self { start: &self.start + pixels * (self.shape.across * self.shape.spread()), ..self.clone() }
    }

    /// How many runs these pixels are converted in from the source, and how long each is.
    fn runs(&self, source: &Place, pixels: &Index) -> (Index, usize) {
        let run = self.weights.runs().1;
        match pixels.as_constant().filter(|_| self.shape.is_flat(self.plane, self.weights, source)) {
            Some(pixels) => (1.into(), pixels as usize * run),
            None => (pixels.clone(), run),
        }
    }

    /// A window from a pixel's run on.
    pub fn open(&self, b: &mut Builder, name: &str, line: &Index, pixel: &Index) -> BufferId {
        let word = line * self.shape.per_line + pixel * self.shape.across;
        b.window(name, self.buffer, &self.start + word * self.shape.spread())
    }

    /// Converts from the input itself. `corner` is the position of the first pixel's first tap.
    pub fn stage_input(&self, b: &mut Builder, corner: &At, lines: Index, pixels: &Index) {
        let Plane { x, down, across, .. } = self.plane;
        let (count, len) = self.runs(x, pixels);
        b.parallel("line", lines, |b, line| {
            let row = x.moved(&corner.plus(down.axis, &line * self.plane.line_step()));
            b.parallel("pixel", count, |b, pixel| {
                let from =
                    b.window("from", x.buffer, row.index(&At::ORIGIN.plus(across.axis, &pixel * across.window.stride)));
                let to = self.open(b, "to", &line, &pixel);
                self.convert(b, (from, Index::ZERO), (to, 0), len);
            });
        });
    }

    /// Converts from staged lines, in whole registers. What goes too far is written over by the next run.
    pub fn stage_lines(&self, b: &mut Builder, image: &Place, lines: Index, pixels: &Index) {
        let (Plane { down, across, .. }, (runs, run)) = (self.plane, self.weights.runs());
        let (count, len) = self.runs(image, pixels);
        let convert = |b: &mut Builder, line: &Index, pixel: &Index| {
            let at = At::ORIGIN.plus(down.axis, line).plus(across.axis, pixel * across.window.stride);
            let (from, to) = (b.window("from", image.buffer, image.index(&at)), self.open(b, "to", line, pixel));
            for tap in 0..runs {
                let start = tap as isize * image.stride(across.axis) * across.window.dilation as isize;
                let len = len.next_multiple_of(self.shape.register);
                self.convert(b, (from, start.into()), (to, tap * run.div_ceil(4)), len);
            }
        };
        if down.window.size == 1 {
            return b.serial("line", lines, |b, line| b.serial("pixel", count, |b, pixel| convert(b, &line, &pixel)));
        }
        let is_short = runs * len <= 4 * self.shape.register;
        b.serial("pixel", count, |b, pixel| match lines.as_constant() {
            Some(lines @ ..=16) if is_short => {
                let lines = lines as usize;
                repeat(b, "line", lines, super::unrolling(self.cx, lines), &mut |b, line| convert(b, &line, &pixel));
            }
            _ => b.serial("line", &lines, |b, line| convert(b, &line, &pixel)),
        });
    }

    fn convert(&self, b: &mut Builder, (from, start): (BufferId, Index), (to, word): (BufferId, usize), len: usize) {
        let (shape, first) = (&self.shape, word * self.shape.spread());
        cover(b, len, shape.register, super::unrolling(self.cx, 4), &mut |b, along| {
            let Some(dot) = shape.dot else {
                let element = b.load(from, &start + &along);
                return b.store(to, along + first, element);
            };
            let at = &along / 4 * shape.spread() + first;
            if self.plane.x.ty == I16 {
                // Pairs of the even elements and of the odd ones, as bytes are widened.
                for (n, apart) in [(0, 0), (1, shape.odd_offset())] {
                    let [low, high] = [n, n + 2].map(|n| b.load(from, &start + &along + n).convert(I32));
                    b.store(to, &at + apart, (low & 0xffff) | high.shift_left(16));
                }
                return;
            }
            let words = b.load_words(from, &start + &along, shape.lanes);
            if dot.takes_pairs() {
                let words = b.bind("words", words);
                b.store(to, &at, words.even_bytes());
                b.store(to, at + shape.odd_offset(), words.odd_bytes());
            } else if dot.takes_unsigned() {
                b.store(to, at, words ^ Expr::constant(0x8080_8080u32).convert(I32));
            } else {
                b.store(to, at, words);
            }
        });
    }
}
