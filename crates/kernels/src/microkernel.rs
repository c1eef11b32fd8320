//! The register tile that every product is made of: accumulators summed over a list of operand blocks.

use crate::narrow::{Block, Reader};
use crate::place::{LINE, Span, Start};
use crate::tiling::BUSY;
use modelc_loops::{Builder, Expr, Index, Type, Variable};

/// One loop of the reduction, and how far the left operand moves with it. The right one moves evenly through all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DepthAxis {
    pub len: usize,
    pub stride: isize,
}

/// A run of elements to bring into the cache, `pace` of them with each step of the reduction.
pub(crate) struct Prefetch {
    pub start: Start,
    pub pace: Index,
}

pub(crate) struct Microkernel<'a> {
    pub accumulator: Type,
    pub rows: Vec<Start>,
    pub vectors: Vec<(Start, Span)>,
    /// In place of `vectors`.
    pub narrow: Option<Reader>,
    pub depth: &'a [DepthAxis],
    /// How far the right operand moves with each step.
    pub step: isize,
    /// Rows read the same elements at different steps, as neighbouring windows do.
    pub overlapping: bool,
    pub most_unroll: usize,
    pub prefetch: Option<Prefetch>,
}

/// Steps between one prefetch and the next.
const STRETCH: usize = 16;

/// Where one step reads: the offset in the left operand, and the number of the step.
type Step = (Index, Index);

impl Microkernel<'_> {
    /// The sums, row by row.
    ///
    /// A trip of the innermost loop adds to each accumulator once. Given more, gcc spills a full tile; asked to
    /// unroll the loop itself, it does not.
    pub fn generate(&self, b: &mut Builder) -> Vec<Expr> {
        let sums = self.rows.len() * self.width();
        // A small tile alternates between two sets of accumulators, so that it does not wait for its own sums.
        let sets = if sums * 2 <= BUSY && self.depth.last().is_some_and(|axis| axis.len >= 16) { 2 } else { 1 };
        let zero = Expr::number(self.accumulator, 0);
        let totals: Vec<_> = (0..sets * sums).map(|n| b.variable(&format!("acc{n}"), zero.clone())).collect();
        self.descend(b, &totals.chunks(sums).collect::<Vec<_>>(), self.depth, (Index::ZERO, Index::ZERO));
        let total =
            |n: usize| totals.iter().skip(n).step_by(sums).map(|total| total.get()).reduce(|sum, next| sum + next);
        let sums = (0..sums).filter_map(total).collect();
        match &self.narrow {
            Some(reader) => reader.finish(b, sums),
            None => sums,
        }
    }

    fn width(&self) -> usize {
        self.narrow.as_ref().map_or(self.vectors.len(), Reader::vectors)
    }

    fn descend(&self, b: &mut Builder, sets: &[&[Variable]], axes: &[DepthAxis], origin: Step) {
        let (axis, inner) = axes.split_first().unwrap_or((&DepthAxis { len: 1, stride: 0 }, &[]));
        let within: usize = inner.iter().map(|axis| axis.len).product();
        let moved = |by: Index| (&origin.0 + &by * axis.stride, &origin.1 + by * within);
        if !inner.is_empty() {
            return b.reduction("tap", axis.len, |b, k| self.descend(b, sets, inner, moved(k)));
        }
        // Fetching between stretches of steps keeps it out of the innermost loop.
        let stretch = if self.prefetch.is_some() && axis.len >= 2 * STRETCH { STRETCH } else { axis.len };
        let stretch = self.narrow.as_ref().and_then(Reader::block_len).unwrap_or(stretch);
        let run = |b: &mut Builder, first: Index, len: usize| {
            let block =
                self.narrow.as_ref().filter(|_| len > 0).map(|reader| reader.block(b, &moved(first.clone()).1, len));
            self.fetch(b, &moved(first.clone()).1, len);
            let take = |b: &mut Builder, from: Index, count: usize| {
                (0..count).for_each(|n| self.multiply(b, sets[n], block.as_ref(), &moved(&first + &from + n)));
            };
            let trips = len / sets.len();
            let unroll = [4, 3, 2].into_iter().find(|by| trips.is_multiple_of(*by) && *by <= self.most_unroll);
            b.unrolled("k", trips, unroll.unwrap_or(1), |b, k| take(b, k * sets.len(), sets.len()));
            take(b, (trips * sets.len()).into(), len % sets.len());
        };
        b.reduction("stretch", axis.len / stretch, |b, n| run(b, n * stretch, stretch));
        run(b, (axis.len - axis.len % stretch).into(), axis.len % stretch);
    }

    /// The share of the prefetch that goes with `count` steps from `first` on.
    fn fetch(&self, b: &mut Builder, first: &Index, count: usize) {
        let Some(Prefetch { start, pace }) = &self.prefetch else { return };
        let (line, from) =
            (LINE * size_of::<f32>() / b.element(start.buffer).bytes(), &start.offset + first.product(pace));
        match (pace * count).as_constant() {
            Some(len) => (0..len).step_by(line).for_each(|ahead| b.prefetch(start.buffer, &from + ahead)),
            None => {
                b.serial("ahead", (pace * count + (line - 1)) / line, |b, n| b.prefetch(start.buffer, from + n * line))
            }
        }
    }

    /// Keeps the shorter side of the tile in registers, and streams the other past it.
    fn multiply(&self, b: &mut Builder, totals: &[Variable], block: Option<&Block>, (left, step): &Step) {
        if self.overlapping && self.accumulator.is_vector() {
            // Or compilers keep scalars for a later step, on the stack, when loading them again is free.
            b.reload(self.rows[0].buffer);
        }
        let (lanes, height, width) = (self.accumulator.lanes, self.rows.len(), self.width());
        let row = |b: &mut Builder, r: usize| {
            let value = b.load(self.rows[r].buffer, &self.rows[r].offset + left).splat(lanes);
            if width > 1 { b.bind("a", value) } else { value }
        };
        let vector = |b: &mut Builder, v: usize| {
            let value = match block {
                Some(block) => block.vector(b, v, step),
                None => {
                    let (start, span) = &self.vectors[v];
                    b.load_lanes(start.buffer, &start.offset + step * self.step, 1, span.count, lanes)
                }
            };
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
