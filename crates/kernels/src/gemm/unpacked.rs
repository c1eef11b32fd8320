//! The codes of one column of tiles as signed bytes, so that the tiles' loops only load and multiply.
//!
//! Each word of the depth has a row of vectors. For a multiply of matrices, each two rows are interleaved: the first then has
//! two words of each of the lower columns of a vector, and the second those of the upper ones.

use super::bytes::Window;
use super::rounded::signed;
use crate::NarrowForm;
use crate::context::Context;
use crate::microkernel::{accumulators, outer_product, steps_by_lane};
use crate::narrow::{Reader, UNIT_WORDS};
use crate::place::Start;
use crate::tiling::ByteDot;
use modelc_ir::ElementType::I32;
use modelc_ir::Rounding;
use modelc_loops::{BufferId, Builder, Expr, Index, Operation, Type};

#[derive(Clone)]
pub(super) struct Unpacked {
    dot: ByteDot,
    words: BufferId,
    width: usize,
    lanes: usize,
}

impl Unpacked {
    pub fn new(b: &mut Builder, cx: &Context, dot: ByteDot, [depth, width, lanes]: [usize; 3]) -> Self {
        let (start, all) = (cx.scratch(depth / 4 * width, Vec::new()).offset, b.retyped("words", cx.workspace, I32));
        Self { dot, words: b.window("unpacked", all, start), width, lanes }
    }

    pub fn stage(&self, b: &mut Builder, form: NarrowForm, weights: &Reader) {
        form.each_block(b, &mut |b, first, steps| {
            let (skipped, _) = weights.locate(&first, steps);
            b.serial("unit", steps / Rounding::UNIT, |b, unit| {
                let first = &first + unit * Rounding::UNIT;
                let (row, to) =
                    (&first * form.row_bytes() + &skipped, b.window("to", self.words, &first / 4 * self.width));
                for (vector, word) in
                    (0..weights.vectors()).flat_map(|v| (0..UNIT_WORDS).step_by(2).map(move |w| (v, w)))
                {
                    let both = [word, word + 1].map(|word| {
                        let codes = signed(self.dot, form, weights.codes(b, vector, &row, word));
                        b.bind("codes", codes)
                    });
                    for n in 0..2 {
                        let is_plain = self.dot == ByteDot::Unpacked;
                        let value = if is_plain { both[n].clone() } else { both[0].interleave(&both[1], 1, n) };
                        b.store(to, (word + n) * self.width + vector * self.lanes, value);
                    }
                }
            });
        });
    }

    /// The sums of a tile over `count` words from `first` on, row by row.
    pub fn sums(
        &self,
        b: &mut Builder,
        left: &Window,
        [rows, vectors]: [usize; 2],
        first: &Index,
        count: usize,
    ) -> Vec<Expr> {
        let (lanes, ty) = (self.lanes, Type { element: I32, lanes: self.lanes });
        let right = b.window("right", self.words, first * self.width);
        let codes = |b: &mut Builder, word: Index, vector: usize| {
            let codes = b.load_lanes(right, word * self.width + vector * lanes, 1, lanes, lanes);
            b.bind("b", codes)
        };
        let starts: Vec<_> = (0..rows).map(|row| left.start(row, first)).collect();
        if self.dot == ByteDot::Unpacked {
            let sums = accumulators(b, "acc", ty, rows * vectors);
            steps_by_lane(b, (&sums, count), &starts, |b, word, vector| codes(b, word.clone(), vector));
            return sums.iter().map(|sum| sum.get()).collect();
        }
        // An odd row is its own partner.
        let squares = accumulators(b, "acc", ty, rows.next_multiple_of(2) * vectors);
        b.reduction("k", count / lanes, |b, k| {
            let words = |row: &Start| {
                let words = b.load_lanes(row.buffer, &row.offset + &k * lanes, 1, lanes, lanes);
                b.bind("a", words)
            };
            let words: Vec<_> = starts.iter().map(words).collect();
            for half in 0..2 {
                let two_rows = |b: &mut Builder, pair: usize| {
                    b.bind("two_rows", words[2 * pair].interleave(&words[(2 * pair + 1).min(rows - 1)], 2, half))
                };
                let two_columns = |b: &mut Builder, n: usize| codes(b, &k * lanes + (2 * half + n % 2), n / 2);
                let add = |a: &Expr, codes: &Expr, sum: Expr| sum.plus_product(Operation::DotMatrix, a, codes);
                outer_product(b, (&squares, 2 * vectors, false), two_rows, two_columns, add);
            }
        });
        let sum = |n: usize| {
            let (row, first) = (n / vectors, 2 * (n / vectors / 2 * vectors + n % vectors));
            squares[first].get().interleave(&squares[first + 1].get(), 2, row % 2)
        };
        (0..rows * vectors).map(sum).collect()
    }
}
