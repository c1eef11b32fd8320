//! The register tile that every product is made of: accumulators summed over a list of operand blocks.

use crate::place::{LINE, Span};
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
    /// Rows read the same elements at different steps, as neighbouring windows do.
    pub overlapping: bool,
    pub most_unroll: usize,
    pub prefetch: Option<Prefetch>,
}

/// Where one step reads: the offset in the left operand, and the number of the step.
type Step = (Index, Index);

impl Microkernel<'_> {
    /// The sums, row by row.
    ///
    /// A trip of the innermost loop adds to each accumulator once. Given more, gcc spills a full tile; asked to
    /// unroll the loop itself, it does not.
    pub fn generate(&self, b: &mut Builder) -> Vec<Expr> {
        let sums = self.rows.len() * self.vectors.len();
        // A small tile alternates between two sets of accumulators, so that it does not wait for its own sums.
        let sets = if sums * 2 <= BUSY && self.depth.last().is_some_and(|axis| axis.len >= 16) { 2 } else { 1 };
        let zero = Expr::number(self.accumulator, 0);
        let totals: Vec<_> = (0..sets * sums).map(|n| b.variable(&format!("acc{n}"), zero.clone())).collect();
        self.descend(b, &totals.chunks(sums).collect::<Vec<_>>(), self.depth, (Index::ZERO, Index::ZERO));
        let total =
            |n: usize| totals.iter().skip(n).step_by(sums).map(|total| total.get()).reduce(|sum, next| sum + next);
        (0..sums).filter_map(total).collect()
    }

    fn descend(&self, b: &mut Builder, sets: &[&[Variable]], axes: &[DepthAxis], origin: Step) {
        let Some((axis, inner)) = axes.split_first() else { return self.take(b, sets[0], &origin) };
        let within: usize = inner.iter().map(|axis| axis.len).product();
        let moved = |by: Index| (&origin.0 + &by * axis.stride, &origin.1 + by * within);
        if !inner.is_empty() {
            return b.reduction("tap", axis.len, |b, k| self.descend(b, sets, inner, moved(k)));
        }
        let run = |b: &mut Builder, first: Index, len: usize| {
            sets[..len].iter().enumerate().for_each(|(n, totals)| self.take(b, totals, &moved(&first + n)));
        };
        let trips = axis.len / sets.len();
        let unroll = [4, 3, 2].into_iter().find(|by| trips.is_multiple_of(*by) && *by <= self.most_unroll);
        b.unrolled("k", trips, unroll.unwrap_or(1), |b, k| run(b, k * sets.len(), sets.len()));
        run(b, (axis.len - axis.len % sets.len()).into(), axis.len % sets.len());
    }

    fn take(&self, b: &mut Builder, totals: &[Variable], step: &Step) {
        if let Some(Prefetch { start, len }) = &self.prefetch {
            let pace = len.div_ceil(self.depth.iter().map(|axis| axis.len).product());
            (0..pace).step_by(LINE).for_each(|ahead| b.prefetch(start.buffer, &start.offset + &step.1 * pace + ahead));
        }
        if self.overlapping && self.accumulator.is_vector() {
            // Or compilers keep scalars for a later step, on the stack, when loading them again is free.
            b.reload(self.rows[0].buffer);
        }
        self.multiply(b, totals, step);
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
