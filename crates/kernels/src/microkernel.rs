//! The register tile that every product is made of: accumulators summed over a list of operand blocks.

use crate::place::Span;
use crate::tiling::BUSY;
use modelc_loops::{BufferId, Builder, Expr, Index, Type, Variable};

/// One loop of the reduction, and how far the left operand moves with it. The right one moves evenly through all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DepthAxis {
    pub len: usize,
    pub stride: isize,
}

/// Where a row of the left operand, or a vector of the right, starts.
#[derive(Clone)]
pub(crate) struct Start {
    pub buffer: BufferId,
    pub offset: Index,
}

/// A run of `len` elements to bring into the cache, a little with each step of the reduction.
pub(crate) struct Prefetch {
    pub start: Start,
    pub len: usize,
}

pub(crate) struct Microkernel<'a> {
    pub accumulator: Type,
    pub rows: Vec<Start>,
    pub vectors: Vec<(Start, Span)>,
    pub depth: &'a [DepthAxis],
    /// How far the right operand moves with each step.
    pub step: isize,
    pub unroll: usize,
    pub prefetch: Option<Prefetch>,
}

/// Inner loops of up to this many steps in all are written out.
const WRITTEN_OUT: usize = 9;
const LINE: usize = 16;

/// Where one step reads: the offset in the left operand, and the number of the step.
type Step = (Index, Index);

impl Microkernel<'_> {
    /// The sums, row by row.
    pub fn generate(&self, b: &mut Builder) -> Vec<Expr> {
        let (sums, steps) = (self.rows.len() * self.vectors.len(), self.steps());
        // A small tile alternates between two sets of accumulators, so that it does not wait for its own sums.
        let sets = if sums * 2 <= BUSY && steps >= 16 && self.unroll > 1 { 2 } else { 1 };
        let zero = Expr::number(self.accumulator, 0);
        let totals: Vec<_> = (0..sets * sums).map(|n| b.variable(&format!("acc{n}"), zero.clone())).collect();
        self.descend(b, &totals, self.depth, (Index::ZERO, Index::ZERO));
        let total =
            |n: usize| totals.iter().skip(n).step_by(sums).map(|total| total.get()).reduce(|sum, next| sum + next);
        (0..sums).filter_map(total).collect()
    }

    fn steps(&self) -> usize {
        self.depth.iter().map(|axis| axis.len).product()
    }

    fn descend(&self, b: &mut Builder, totals: &[Variable], axes: &[DepthAxis], origin: Step) {
        let inner: usize = axes.iter().skip(1).map(|axis| axis.len).product();
        let moved = |(left, step): &Step, axis: &DepthAxis, by: Index, steps: usize| {
            (left + &by * axis.stride, step + by * steps)
        };
        let written_out = |axes: &[DepthAxis], origin: Step| {
            (0..axes.len()).fold(vec![origin], |steps, n| {
                let within = axes[n + 1..].iter().map(|axis| axis.len).product();
                steps
                    .iter()
                    .flat_map(|step| (0..axes[n].len).map(move |k| moved(step, &axes[n], k.into(), within)))
                    .collect()
            })
        };
        let most = if self.unroll > 1 { WRITTEN_OUT } else { 1 };
        match axes {
            [axis] if axis.len > most => {
                let (trips, rest) = (axis.len / self.unroll, axis.len % self.unroll);
                let run =
                    |first: Index, len| written_out(&[DepthAxis { len, ..*axis }], moved(&origin, axis, first, 1));
                b.reduction("k", trips, |b, k| self.block(b, totals, &run(k * self.unroll, self.unroll)));
                self.block(b, totals, &run((trips * self.unroll).into(), rest));
            }
            [axis, rest @ ..] if axis.len * inner > most => {
                b.reduction("tap", axis.len, |b, k| self.descend(b, totals, rest, moved(&origin, axis, k, inner)));
            }
            _ => self.block(b, totals, &written_out(axes, origin)),
        }
    }

    fn block(&self, b: &mut Builder, totals: &[Variable], steps: &[Step]) {
        if let (Some(Prefetch { start, len }), Some((_, first))) = (&self.prefetch, steps.first()) {
            let pace = len.div_ceil(self.steps());
            for ahead in (0..pace * steps.len()).step_by(LINE) {
                b.prefetch(start.buffer, &start.offset + first * pace + ahead);
            }
        }
        let sets = totals.chunks(self.rows.len() * self.vectors.len()).cycle();
        steps.iter().zip(sets).for_each(|(step, totals)| self.multiply(b, totals, step));
    }

    /// Keeps the shorter side of the tile in registers, and streams the other past it.
    fn multiply(&self, b: &mut Builder, totals: &[Variable], (left, step): &Step) {
        let (lanes, height, width) = (self.accumulator.lanes, self.rows.len(), self.vectors.len());
        let row = |b: &mut Builder, r: usize| {
            let value = b.load(self.rows[r].buffer, &self.rows[r].offset + left).splat(lanes);
            if width > 1 { b.bind("a", value) } else { value }
        };
        let vector = |b: &mut Builder, v: usize| {
            let (start, span) = &self.vectors[v];
            let value = b.load_lanes(start.buffer, &start.offset + step * self.step, 1, span.count, lanes);
            if height > 1 { b.bind("b", value) } else { value }
        };
        let add = |b: &mut Builder, r: usize, v: usize, left: &Expr, right: &Expr| {
            b.assign(totals[r * width + v], left.mul_add(right, totals[r * width + v].get()));
        };
        if width <= height {
            let held: Vec<_> = (0..width).map(|v| vector(b, v)).collect();
            for r in 0..height {
                let left = row(b, r);
                held.iter().enumerate().for_each(|(v, right)| add(b, r, v, &left, right));
            }
        } else {
            let held: Vec<_> = (0..height).map(|r| row(b, r)).collect();
            for v in 0..width {
                let right = vector(b, v);
                held.iter().enumerate().for_each(|(r, left)| add(b, r, v, left, &right));
            }
        }
    }
}
