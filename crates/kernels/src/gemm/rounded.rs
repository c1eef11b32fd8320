//! The register tile for rounded activations: integer sums over a block, which are then scaled into totals of floats.

use super::bytes::{UNIT_WORDS, Window};
use crate::NarrowForm;
use crate::bytes::repeat;
use crate::microkernel::{Prefetch, accumulators, outer_product};
use crate::narrow::{Reader, WORD_ROW_BYTES};
use crate::place::{At, Place, Span};
use crate::tiling::ByteDot;
use modelc_ir::ElementType::{F32, I32};
use modelc_ir::{Rounding, Scaling};
use modelc_loops::{Builder, Expr, Index, Operation, Type, Variable};

/// A trip of the innermost loop takes word `n` of a unit, and word `n` of its second half.
const TRIPS: usize = UNIT_WORDS / 2;

pub(super) struct RoundedTile<'a> {
    pub dot: ByteDot,
    pub form: NarrowForm,
    pub rounding: Rounding,
    pub left: Window<'a>,
    pub right: Reader,
    pub rows: usize,
    pub lanes: usize,
    pub is_unrolled: bool,
    /// Registers cannot hold them beside the integer sums.
    pub totals: &'a Place,
    pub prefetch: Option<Prefetch>,
}

/// What is taken from each code before it is multiplied.
fn shift(dot: ByteDot, form: NarrowForm) -> f64 {
    if form.bits() == 8 && matches!(dot, ByteDot::Signed | ByteDot::Pairs) { 128.0 } else { 0.0 }
}

/// The zero point of the codes as they are multiplied, or one if each block has its own.
pub(super) fn common_zero(dot: ByteDot, form: NarrowForm) -> f64 {
    if form.scaling() == Some(Scaling::Centred) { f64::from(1 << (form.bits() - 1)) - shift(dot, form) } else { 1.0 }
}

impl RoundedTile<'_> {
    /// The sums, row by row.
    pub fn generate(&self, b: &mut Builder) -> Vec<Expr> {
        let (count, len) = (self.rows * self.right.vectors(), self.rounding.block);
        (0..count).for_each(|n| self.store_total(b, n, Expr::constant(0f32)));
        self.form.each_block(b, &mut |b, first, steps| {
            let (skipped, header) = self.right.locate(&first, steps);
            b.reduction("part", steps / len, |b, part| {
                let first = &first + part * len;
                self.prefetch.iter().for_each(|prefetch| prefetch.fetch(b, &first, len));
                let sums = accumulators(b, "acc", Type { element: I32, lanes: self.lanes }, count);
                b.reduction("unit", len / Rounding::UNIT, |b, unit| {
                    let first = &first + unit * Rounding::UNIT;
                    repeat(b, "k", TRIPS, if self.is_unrolled { TRIPS } else { 1 }, &mut |b, k| {
                        let row = &first * self.form.row_bytes() + &skipped + &k * WORD_ROW_BYTES;
                        self.trip(b, &sums, &(&first / 4 + k), &row);
                    });
                });
                self.scale(b, &sums, &(first / len), &header);
            });
        });
        (0..count).map(|n| self.total(b, n)).collect()
    }

    fn total(&self, b: &mut Builder, n: usize) -> Expr {
        self.totals.load(b, &At::ORIGIN.plus(0, n * self.lanes), Span { axis: 0, count: self.lanes, lanes: self.lanes })
    }

    fn store_total(&self, b: &mut Builder, n: usize, total: Expr) {
        let whole = Span { axis: 0, count: self.lanes, lanes: self.lanes };
        self.totals.store(b, &At::ORIGIN.plus(0, n * self.lanes), whole, total);
    }

    /// `word` is the first of the left operand, and `row` the offset in the panel of the weights that it meets.
    fn trip(&self, b: &mut Builder, sums: &[Variable], word: &Index, row: &Index) {
        let (tile, has_nibbles) = ((sums, self.right.vectors(), true), self.form.bits() == 4);
        let left = |b: &mut Builder, r: usize, half: usize| {
            let word = self.left.word(b, r, &(word + half * TRIPS)).splat(self.lanes);
            b.bind("a", word)
        };
        let stored = |b: &mut Builder, v: usize, half: usize| {
            let words = self.right.words(b, v, &(row + half * TRIPS * WORD_ROW_BYTES));
            b.bind("codes", words)
        };
        let nibbles: Vec<_> = (0..self.right.vectors()).filter(|_| has_nibbles).map(|v| stored(b, v, 0)).collect();
        let right = |b: &mut Builder, v: usize, half: usize| {
            let codes = match nibbles.get(v) {
                Some(both) => (if half == 0 { both.clone() } else { both.shift_right(4) }) & 0x0f0f_0f0f,
                None if shift(self.dot, self.form) == 0.0 => stored(b, v, half),
                None => stored(b, v, half) ^ i64::from(0x8080_8080u32 as i32),
            };
            b.bind("b", codes)
        };
        let products = |a: &Expr, codes: &Expr| codes.binary(Operation::ByteProducts, a);
        if self.dot == ByteDot::Shorts && self.rounding.together == 4 {
            let add = |a: &[Expr; 2], codes: &[Expr; 2], sum| {
                widened(&products(&a[0], &codes[0]).binary(Operation::AddHalves, products(&a[1], &codes[1])), sum)
            };
            let both = |b: &mut Builder, part: &dyn Fn(&mut Builder, usize, usize) -> Expr, n| {
                [0, 1].map(|half| part(b, n, half))
            };
            return outer_product(b, tile, |b, r| both(b, &left, r), |b, v| both(b, &right, v), add);
        }
        let add = |a: &Expr, codes: &Expr, sum: Expr| match self.dot {
            ByteDot::Shorts if has_nibbles => sum.binary(Operation::AddHalves, products(a, codes)),
            ByteDot::Shorts => widened(&products(a, codes), sum),
            ByteDot::Unsigned | ByteDot::Signed => codes.dot(a, sum),
            ByteDot::Pairs => codes.odd_bytes().dot(&a.odd_bytes(), codes.even_bytes().dot(&a.even_bytes(), sum)),
            ByteDot::Scalars => (0..4).fold(sum, |sum, byte| {
                sum + a.shift_left(24 - 8 * byte).shift_right(24) * (codes.shift_right(8 * byte) & 0xff)
            }),
        };
        (0..2).for_each(|half| outer_product(b, tile, |b, r| left(b, r, half), |b, v| right(b, v, half), add));
    }

    /// Adds the sums of a block to the totals. The weights' scales are at `header`.
    fn scale(&self, b: &mut Builder, sums: &[Variable], block: &Index, header: &Index) {
        // Or compilers keep a second copy of the totals, on the stack.
        b.reload(self.totals.buffer);
        let of_vector = |v: usize| {
            let (scale, has_own_zero) = (self.right.scale(b, v, header), self.form.scaling() != Some(Scaling::Centred));
            let zero = self.right.zero_point(b, v, header).filter(|_| has_own_zero);
            let zero = zero.map(|zero| if shift(self.dot, self.form) == 0.0 { zero } else { zero - 128.0 });
            (b.bind("step", scale), zero.map(|zero| b.bind("zero", zero)))
        };
        let columns: Vec<_> = (0..self.right.vectors()).map(of_vector).collect();
        for (r, sums) in sums.chunks(columns.len()).enumerate() {
            let [scale, offset] = self.left.factors(b, r, block).map(|factor| factor.splat(self.lanes));
            let (scale, offset) = (b.bind("scale", scale), b.bind("offset", offset));
            for (v, (sum, (step, zero))) in sums.iter().zip(&columns).enumerate() {
                let are_shorts = self.dot == ByteDot::Shorts && self.form.bits() == 4;
                let sum = if are_shorts { widened(&sum.get(), sum.get().like(0)) } else { sum.get() };
                let part =
                    sum.convert(F32).mul_add(&scale, zero.as_ref().map_or(offset.clone(), |zero| zero * &offset));
                let total = part.mul_add(step, self.total(b, r * columns.len() + v));
                self.store_total(b, r * columns.len() + v, total);
            }
        }
    }
}

/// `sum` plus both halves of each lane.
fn widened(halves: &Expr, sum: Expr) -> Expr {
    halves.dot(&halves.like(0x0001_0001), sum)
}
