//! Rounds rows of the left operand to bytes, in blocks. See [`Rounding`] for the rule.
//!
//! A row is its words, and then floats for each block: its scale, and for each of its parts what the weights' zero
//! point takes away.

use crate::NarrowForm;
use crate::context::Context;
use crate::line::{Fold, horizontal};
use crate::microkernel::{DepthAxis, accumulators, each_run};
use crate::narrow::UNIT_WORDS;
use crate::place::{At, Place, Span, Start, odd_lines};
use modelc_ir::ElementType::{F32, I32};
use modelc_ir::{Reduction, Rounding};
use modelc_loops::{BufferId, Builder, Expr, Index, Operation, Type};

/// Adding it leaves a whole number in the low bits.
const ROUNDER: f32 = 12_582_912.0;

#[derive(Clone)]
pub(super) struct Bytes {
    form: NarrowForm,
    pub rounding: Rounding,
    lanes: usize,
    floats: Place,
    /// The workspace as `I32`.
    words: BufferId,
    depth: usize,
    /// The zero point of all weights, or else one. A minimum counts as a zero point of minus one.
    zero: f64,
}

/// Rows from one on.
pub(super) struct Window<'a> {
    bytes: &'a Bytes,
    words: BufferId,
    floats: BufferId,
}

impl Bytes {
    pub fn row_len((form, rounding): (NarrowForm, Rounding), depth: usize) -> usize {
        odd_lines(depth / 4 + (1 + form.parts()) * depth / rounding.block)
    }

    pub fn new(
        b: &mut Builder,
        cx: &Context,
        (form, rounding): (NarrowForm, Rounding),
        [rows, depth, lanes]: [usize; 3],
        zero: f64,
    ) -> Self {
        let pitch = Self::row_len((form, rounding), depth);
        let (floats, words) = (cx.scratch(rows * pitch, vec![pitch as isize]), b.retyped("words", cx.workspace, I32));
        Self { form, rounding, lanes, floats, words, depth, zero }
    }

    pub fn open(&self, b: &mut Builder, row: &Index) -> Window<'_> {
        let first = self.floats.index(&At::ORIGIN.plus(0, row));
        let floats = b.window("factors", self.floats.buffer, &first + self.depth / 4);
        Window { bytes: self, words: b.window("bytes", self.words, first), floats }
    }
}

impl Window<'_> {
    pub fn start(&self, row: usize, word: &Index) -> Start {
        Start { buffer: self.words, offset: word + self.bytes.floats.stride(0) * row as isize }
    }

    pub fn factors(&self, b: &mut Builder, row: usize, block: &Index, part: usize) -> [Expr; 2] {
        let first = block * (1 + self.bytes.form.parts()) + self.bytes.floats.stride(0) * row as isize;
        [0, 1 + part].map(|n| b.load(self.floats, &first + n))
    }

    /// Fills its first row with the elements along these axes.
    pub fn round(&self, b: &mut Builder, from: &Place, axes: &[DepthAxis]) {
        let runs = (Index::ZERO, self.bytes.rounding.block);
        each_run(b, (from, axes), runs, &|b, run, block| self.round_block(b, run, &block));
    }

    fn round_block(&self, b: &mut Builder, from: &Place, block: &Index) {
        let &Bytes { form, rounding: Rounding { block: len, together }, lanes, zero, .. } = self.bytes;
        let (count, units) = (lanes.min(UNIT_WORDS), len / Rounding::UNIT);
        let load = |b: &mut Builder, element: Index| {
            let loaded = from.load(b, &At::ORIGIN.plus(0, element), Span { axis: 0, count, lanes }).splat(lanes);
            b.bind("x", loaded)
        };
        // The bits of floats that are not negative have their order, in which NaN is the greatest.
        let size = b.variable("size", Expr::constant(Rounding::LEAST_SIZE.to_bits() as i32).splat(lanes));
        let measure = |b: &mut Builder, first: Index| {
            let pair = |b: &mut Builder, first: &Index| {
                let [x, y] = [0, UNIT_WORDS].map(|apart| load(b, first + apart));
                match together {
                    1 => [x.abs().bitcast(I32).max(y.abs().bitcast(I32)).bitcast(F32), x],
                    _ => [b.bind("sizes", x.abs() + y.abs()), b.bind("sum", x + y)],
                }
            };
            let own = match (together, pair(b, &first)) {
                (1, [greater, _]) => greater * 2.0,
                (2, [sizes, sum]) => sizes + sum.abs(),
                (_, [sizes, sum]) if lanes > 4 => (&sizes + sizes.exchange(4)) + (&sum + sum.exchange(4)).abs(),
                (_, [sizes, sum]) => {
                    let [more_sizes, more] = pair(b, &(first + 4));
                    (sizes + more_sizes) + (sum + more).abs()
                }
            };
            b.assign(size, size.get().max(own.bitcast(I32)));
        };
        let measured = if together == 4 && lanes <= 4 { 4 } else { UNIT_WORDS };
        self.each(b, 2 * units, measured, &mut |b, half, word| measure(b, half * (2 * UNIT_WORDS) + word));
        let size = horizontal(b, Fold::MaxOfNumbers, size.get()).lane(0).bitcast(F32);
        let (size, limit) = (b.bind("size", size), f64::from(2.0 * self.bytes.rounding.limit()));
        let factor = b.bind("factor", (size.like(limit) / &size).splat(lanes));
        let sums = accumulators(b, "sum", Type { element: F32, lanes }, form.parts());
        self.each(b, units, UNIT_WORDS, &mut |b, unit, word| {
            // A vector may hold the words of both parts.
            let is_first = match (form.parts(), count) {
                (1, _) => Expr::constant(true),
                (_, UNIT_WORDS) => {
                    let words = (0..lanes).map(|lane| Expr::constant((lane % UNIT_WORDS) as f32));
                    b.bind("is_first", Expr::apply(Operation::Pack, factor.ty, words).less(4.0))
                }
                _ => b.is_less(&word, 4),
            };
            let rounded = [0, 1, 2, 3].map(|byte| {
                let step = |word: &Index| &unit * Rounding::UNIT + form.step_in_unit(word, &byte.into());
                let mut x = load(b, step(&word));
                if is_first.ty.is_vector() {
                    x = is_first.select(x, load(b, step(&4.into()) - 4));
                }
                b.bind("rounded", (x * &factor).round())
            });
            let total = b.bind("total", (&rounded[0] + &rounded[1]) + (&rounded[2] + &rounded[3]));
            let shares = [is_first.select(total.clone(), 0), is_first.select(total.like(0), total)];
            sums.iter().zip(shares).for_each(|(&sum, share)| b.assign(sum, sum.get() + share));
            let [first, second, third, last] = rounded.map(|byte| (byte + f64::from(ROUNDER)).bitcast(I32));
            let words =
                (first & 0xff) | (second & 0xff).shift_left(8) | (third & 0xff).shift_left(16) | last.shift_left(24);
            b.store_lanes(self.words, (block * units + unit) * UNIT_WORDS + word, 1, count, words);
        });
        // A repeated element fills the lanes that the others leave empty.
        let copies = if from.stride(0) == 0 { lanes / count } else { 1 };
        // An infinity gives NaN.
        let (scale, first) = (b.bind("scale", size.mul_add(1.0 / limit, &size * 0.0)), block * (1 + sums.len()));
        b.store(self.floats, &first, scale.clone());
        for (part, sum) in sums.iter().enumerate() {
            let sum = horizontal(b, Fold::With(Reduction::Sum), sum.get()).lane(0);
            b.store(self.floats, &first + 1 + part, sum * &scale * (-zero / copies as f64));
        }
    }

    /// The first so many words of each of some parts, a vector at a time. Only scalars are worth a loop.
    fn each(&self, b: &mut Builder, parts: usize, words: usize, body: &mut dyn FnMut(&mut Builder, Index, Index)) {
        if self.bytes.lanes == 1 {
            return b.serial("part", parts, |b, part| b.serial("word", words, |b, word| body(b, part.clone(), word)));
        }
        for part in 0..parts {
            (0..words).step_by(self.bytes.lanes).for_each(|word| body(b, part.into(), word.into()));
        }
    }
}
