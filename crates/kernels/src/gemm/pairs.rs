//! Stages both operands as pairs of `BF16`s, for a multiply that takes those. The product is then one of half the depth.
//!
//! A step is paired with the one that is a vector further on, so that pairing needs no shuffle.

use crate::context::Context;
use crate::microkernel::{DepthAxis, each_run};
use crate::narrow::Reader;
use crate::place::{At, Place, Span, odd_lines};
use crate::{NarrowForm, Problem};
use modelc_ir::ElementType::{F32, I32};
use modelc_loops::{Builder, Expr, Index, Isa, Operation};

pub(crate) fn are_wanted(problem: &Problem, form: NarrowForm, isa: Isa) -> bool {
    problem.may_round_to_bf16 && form.is_bf16() && isa.multiplies_by(Operation::MulAddPairs)
}

#[derive(Clone)]
pub(super) struct Pairs {
    /// The rows of a block.
    pub left: Place,
    /// The weights of one column of tiles, with a row for each step.
    pub right: Place,
    pub steps: usize,
    lanes: usize,
}

impl Pairs {
    pub fn fit(depth: &[DepthAxis], lanes: usize) -> bool {
        depth.last().is_some_and(|axis| axis.len.is_multiple_of(2 * lanes))
    }

    pub fn new(cx: &Context, [rows, depth, width, lanes]: [usize; 4]) -> Self {
        let (steps, pitch) = (depth / 2, odd_lines(depth / 2));
        let matrix = |rows: usize, pitch: usize| cx.scratch(rows * pitch, vec![pitch as isize, 1]);
        Self { left: matrix(rows, pitch), right: matrix(steps, width), steps, lanes }
    }

    fn whole(&self, axis: usize) -> Span {
        Span { axis, count: self.lanes, lanes: self.lanes }
    }

    pub fn stage_row(&self, b: &mut Builder, row: &Index, from: &Place, axes: &[DepthAxis]) {
        let (to, lanes) = (self.left.open(b, "pairs", &At::ORIGIN.plus(0, row)), self.lanes);
        each_run(b, (from, axes), (Index::ZERO, 2 * lanes), &|b, run, number| {
            let halves = [0, lanes].map(|start| {
                let x = run.load(b, &At::ORIGIN.plus(0, start), self.whole(0)).splat(lanes);
                rounded(b, x)
            });
            to.store(b, &At::ORIGIN.plus(1, number * lanes), self.whole(1), paired(halves));
        });
    }

    pub fn stage_columns(&self, b: &mut Builder, weights: &Reader) {
        let (lanes, block) = (self.lanes, weights.block(b, &Index::ZERO, 2 * self.steps));
        b.serial("run", self.steps / lanes, |b, run| {
            b.serial("k", lanes, |b, k| {
                for vector in 0..weights.vectors() {
                    let step = &run * (2 * lanes) + &k;
                    let halves = [0, lanes].map(|apart| block.vector(b, vector, &(&step + apart)).bitcast(I32));
                    let at = At(vec![&run * lanes + &k, (vector * lanes).into()]);
                    self.right.store(b, &at, self.whole(1), paired(halves));
                }
            })
        });
    }
}

/// Bits whose upper half is the nearest `BF16`, with ties to even.
fn rounded(b: &mut Builder, x: Expr) -> Expr {
    let x = b.bind("x", x);
    let bits = b.bind("bits", x.bitcast(I32));
    b.bind("rounded", x.equals(&x).select(&bits + (bits.shift_right(16) & 1) + 0x7fff, 0x7fc0_0000))
}

fn paired([first, second]: [Expr; 2]) -> Expr {
    ((first.shift_right(16) & 0xffff) | (second & -0x1_0000)).bitcast(F32)
}
