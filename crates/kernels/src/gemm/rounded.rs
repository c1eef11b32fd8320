//! The register tile for rounded activations: integer sums over a block, which are then scaled into totals of floats.

use super::bytes::Window;
use super::unpacked::Unpacked;
use crate::NarrowForm;
use crate::bytes::repeat;
use crate::microkernel::{Prefetch, accumulators, outer_product, plus_halves};
use crate::narrow::{Reader, UNIT_WORDS, WORD_ROW_BYTES};
use crate::place::{At, Place, Span, Start};
use crate::tiling::ByteDot;
use modelc_ir::ElementType::{F32, I32};
use modelc_ir::Rounding;
use modelc_loops::{Builder, Expr, Index, Operation, Type, Variable};

/// A trip of the innermost loop takes word `n` of a unit, and word `n` of its second half.
const TRIPS: usize = UNIT_WORDS / 2;

pub(super) struct RoundedTile<'a> {
    pub dot: ByteDot,
    pub form: NarrowForm,
    pub rounding: Rounding,
    pub left: Window<'a>,
    pub right: Reader,
    /// Its codes, if they are not read where they are stored.
    pub unpacked: Option<&'a Unpacked>,
    pub rows: usize,
    pub lanes: usize,
    pub is_unrolled: bool,
    /// Registers cannot hold them beside the integer sums.
    pub totals: &'a Place,
    pub prefetch: Option<Prefetch>,
}

/// What is taken from each code before it is multiplied.
fn shift(dot: ByteDot, form: NarrowForm) -> f64 {
    if form.bits() == 8 && (dot.unpacks() || matches!(dot, ByteDot::Signed | ByteDot::Pairs)) { 128.0 } else { 0.0 }
}

/// Words of codes, less that shift.
pub(super) fn signed(dot: ByteDot, form: NarrowForm, codes: Expr) -> Expr {
    if shift(dot, form) == 0.0 { codes } else { codes ^ i64::from(0x8080_8080u32 as i32) }
}

/// The zero point of the codes as they are multiplied, or one if each block has its own, or minus one for minima.
pub(super) fn common_zero(dot: ByteDot, form: NarrowForm) -> f64 {
    if form.has_minimum() { -1.0 } else { form.centre().map_or(1.0, |centre| f64::from(centre) - shift(dot, form)) }
}

impl RoundedTile<'_> {
    /// The sums, row by row.
    pub fn generate(&self, b: &mut Builder) -> Vec<Expr> {
        let (count, len) = (self.rows * self.right.vectors(), self.rounding.block);
        (0..count).for_each(|n| self.store_total(b, n, Expr::constant(0f32)));
        self.form.each_block(b, &mut |b, first, steps| {
            let (skipped, header) = self.right.locate(&first, steps);
            b.reduction("stretch", steps / len, |b, stretch| {
                let first = &first + &stretch * len;
                self.prefetch.iter().for_each(|prefetch| prefetch.fetch(b, &first, len));
                for part in 0..self.form.parts() {
                    let sums = self.sums(b, (&first, part), &skipped);
                    let in_block = &stretch * self.form.parts() + part;
                    self.scale(b, &sums, (&(&first / len), part), (&header, &in_block));
                }
            });
        });
        (0..count).map(|n| self.total(b, n)).collect()
    }

    /// Over a part of the block of activations that starts at step `first`.
    fn sums(&self, b: &mut Builder, (first, part): (&Index, usize), skipped: &Index) -> Vec<Expr> {
        let (vectors, len) = (self.right.vectors(), self.rounding.block);
        if let Some(unpacked) = self.unpacked {
            let count = len / 4 / self.form.parts();
            return unpacked.sums(b, &self.left, [self.rows, vectors], &(first / 4 + part * count), count);
        }
        let sums = accumulators(b, "acc", Type { element: I32, lanes: self.lanes }, self.rows * vectors);
        b.reduction("unit", len / Rounding::UNIT, |b, unit| {
            let first = first + unit * Rounding::UNIT;
            self.unit(b, &sums, (&(&first / 4), part), &(&first * self.form.row_bytes() + skipped));
        });
        sums.iter().map(|sum| sum.get()).collect()
    }

    fn total(&self, b: &mut Builder, n: usize) -> Expr {
        self.totals.load(b, &At::ORIGIN.plus(0, n * self.lanes), Span { axis: 0, count: self.lanes, lanes: self.lanes })
    }

    fn store_total(&self, b: &mut Builder, n: usize, total: Expr) {
        let whole = Span { axis: 0, count: self.lanes, lanes: self.lanes };
        self.totals.store(b, &At::ORIGIN.plus(0, n * self.lanes), whole, total);
    }

    /// `word` is the first of the left operand, and `row` the offset in the panel of the weights that it meets.
    fn unit(&self, b: &mut Builder, sums: &[Variable], (word, part): (&Index, usize), row: &Index) {
        if matches!(self.form.bits(), 4 | 8) && self.form.parts() == 1 {
            return repeat(b, "k", TRIPS, if self.is_unrolled { TRIPS } else { 1 }, &mut |b, k| {
                self.trip(b, sums, &(word + &k), &(row + k * WORD_ROW_BYTES));
            });
        }
        for n in self.form.words_of(part) {
            let left = |b: &mut Builder, r: usize| self.left_word(b, r, &(word + n));
            let right = |b: &mut Builder, v: usize| self.right.codes(b, v, row, n);
            outer_product(b, (sums, self.right.vectors(), true), left, right, |a, codes, sum| self.add(a, codes, sum));
        }
    }

    fn left_word(&self, b: &mut Builder, row: usize, word: &Index) -> Expr {
        let Start { buffer, offset } = self.left.start(row, word);
        let word = b.load(buffer, offset);
        b.word_for_dot(word, self.lanes)
    }

    /// Whether the halves of each lane hold sums of their own. [`Rounding::suiting`] sees to it that they can.
    fn sums_in_shorts(&self) -> bool {
        self.dot == ByteDot::Shorts && self.form.bits() < 8
    }

    fn add(&self, a: &Expr, codes: &Expr, sum: Expr) -> Expr {
        match self.dot {
            _ if self.sums_in_shorts() => sum.binary(Operation::AddHalves, products(a, codes)),
            ByteDot::Shorts => plus_halves(&products(a, codes), sum),
            ByteDot::Unsigned | ByteDot::Signed | ByteDot::Unpacked | ByteDot::Matrices => codes.dot(a, sum),
            ByteDot::Small => sum.plus_product(Operation::DotSmall, codes, a),
            ByteDot::Pairs => codes.odd_bytes().dot(&a.odd_bytes(), codes.even_bytes().dot(&a.even_bytes(), sum)),
            ByteDot::Scalars => (0..4).fold(sum, |sum, byte| {
                sum + a.shift_left(24 - 8 * byte).shift_right(24) * (codes.shift_right(8 * byte) & 0xff)
            }),
        }
    }

    /// Of bytes or of nibbles, whose words all lie alike.
    fn trip(&self, b: &mut Builder, sums: &[Variable], word: &Index, row: &Index) {
        let (tile, has_nibbles) = ((sums, self.right.vectors(), true), self.form.bits() == 4);
        let left = |b: &mut Builder, r: usize, half: usize| self.left_word(b, r, &(word + half * TRIPS));
        let stored = |b: &mut Builder, v: usize, half: usize| {
            let words = self.right.words(b, v, &(row + half * TRIPS * WORD_ROW_BYTES));
            b.bind("codes", words)
        };
        let nibbles: Vec<_> = (0..self.right.vectors()).filter(|_| has_nibbles).map(|v| stored(b, v, 0)).collect();
        let right = |b: &mut Builder, v: usize, half: usize| {
            let codes = match nibbles.get(v) {
                Some(both) => (if half == 0 { both.clone() } else { both.shift_right(4) }) & 0x0f0f_0f0f,
                None => signed(self.dot, self.form, stored(b, v, half)),
            };
            b.bind("b", codes)
        };
        if self.dot == ByteDot::Shorts && self.rounding.together == 4 {
            let add = |a: &[Expr; 2], codes: &[Expr; 2], sum| {
                plus_halves(&products(&a[0], &codes[0]).binary(Operation::AddHalves, products(&a[1], &codes[1])), sum)
            };
            let both = |b: &mut Builder, part: &dyn Fn(&mut Builder, usize, usize) -> Expr, n| {
                [0, 1].map(|half| part(b, n, half))
            };
            return outer_product(b, tile, |b, r| both(b, &left, r), |b, v| both(b, &right, v), add);
        }
        let add = |a: &Expr, codes: &Expr, sum: Expr| self.add(a, codes, sum);
        (0..2).for_each(|half| outer_product(b, tile, |b, r| left(b, r, half), |b, v| right(b, v, half), add));
    }

    /// Adds the sums of a part of a block of activations to the totals. The weights' scales are at `header`.
    fn scale(
        &self,
        b: &mut Builder,
        sums: &[Expr],
        (block, part): (&Index, usize),
        (header, in_block): (&Index, &Index),
    ) {
        // Or compilers keep a second copy of the totals, on the stack.
        b.reload(self.totals.buffer);
        let of_vector = |v: usize| {
            let zero = self.right.zero_point(b, v, header).filter(|_| self.form.centre().is_none());
            let zero = zero.map(|zero| if shift(self.dot, self.form) == 0.0 { zero } else { zero - 128.0 });
            (self.right.line(b, v, header, in_block), zero.map(|zero| b.bind("zero", zero)))
        };
        let columns: Vec<_> = (0..self.right.vectors()).map(of_vector).collect();
        for (r, sums) in sums.chunks(columns.len()).enumerate() {
            let [scale, offset] = self.left.factors(b, r, block, part).map(|factor| factor.splat(self.lanes));
            let (scale, offset) = (b.bind("scale", scale), b.bind("offset", offset));
            for (v, (sum, ((step, minimum), zero))) in sums.iter().zip(&columns).enumerate() {
                let sum = if self.sums_in_shorts() { plus_halves(sum, sum.like(0)) } else { sum.clone() };
                let (sum, total) = (sum.convert(F32), self.total(b, r * columns.len() + v));
                let total = match (minimum, zero) {
                    (Some(minimum), _) => (sum * &scale).mul_add(step, minimum.mul_add(&offset, total)),
                    (_, Some(zero)) => sum.mul_add(&scale, zero * &offset).mul_add(step, total),
                    _ => sum.mul_add(&scale, &offset).mul_add(step, total),
                };
                self.store_total(b, r * columns.len() + v, total);
            }
        }
    }
}

fn products(a: &Expr, codes: &Expr) -> Expr {
    codes.binary(Operation::ByteProducts, a)
}
