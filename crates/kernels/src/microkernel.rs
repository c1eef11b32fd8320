//! The register tile that every product is made of: accumulators summed over a list of operand blocks.

use crate::narrow::{Block, Reader};
use crate::place::{At, LINE, Place, Start, stretches};
use crate::tiling::BUSY;
use modelc_loops::{Builder, Expr, Index, Operation, Type, Variable};

/// One loop of the reduction, and how far the left operand moves with it. The right one moves evenly through all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DepthAxis {
    pub len: usize,
    pub stride: isize,
}

/// Gives the body each run of `len` elements of a row, which lie along the last axis, and its number from `first` on.
pub(crate) fn each_run(
    b: &mut Builder,
    (row, axes): (&Place, &[DepthAxis]),
    (first, len): (Index, usize),
    body: &dyn Fn(&mut Builder, &Place, Index),
) {
    let &[axis, ref inner @ ..] = axes else { unreachable!("a run has several elements") };
    if inner.is_empty() {
        return b.parallel("block", axis.len / len, |b, n| {
            let run = row.with_strides(vec![axis.stride]).open(b, "from", &At::ORIGIN.plus(0, &n * len));
            body(b, &run, first + n);
        });
    }
    let within = inner.iter().map(|axis| axis.len).product::<usize>() / len;
    b.parallel("tap", axis.len, |b, n| {
        let row = Place { offset: &row.offset + &n * axis.stride, ..row.clone() };
        each_run(b, (&row, inner), (first + n * within, len), body);
    });
}

/// A run of elements to bring into the cache, `pace` of them with each step of the reduction.
pub(crate) struct Prefetch {
    pub start: Start,
    pub pace: Index,
}

impl Prefetch {
    /// The share that goes with `count` steps from `first` on.
    pub fn fetch(&self, b: &mut Builder, first: &Index, count: usize) {
        let Prefetch { start, pace } = self;
        let (line, from) =
            (LINE * size_of::<f32>() / b.element(start.buffer).bytes(), &start.offset + first.product(pace));
        match (pace * count).as_constant() {
            Some(len) => (0..len).step_by(line).for_each(|ahead| b.prefetch(start.buffer, &from + ahead)),
            None => {
                b.serial("ahead", (pace * count + (line - 1)) / line, |b, n| b.prefetch(start.buffer, from + n * line))
            }
        }
    }
}

/// The vectors of the right operand.
pub(crate) enum Columns {
    /// Where each starts and how many lanes it fills, and the strides along the depth and from lane to lane.
    Plain(Vec<(Start, usize)>, [isize; 2]),
    Narrow(Reader),
}

pub(crate) struct Microkernel<'a> {
    pub accumulator: Type,
    pub rows: Vec<Start>,
    pub columns: Columns,
    pub depth: &'a [DepthAxis],
    /// The length of the only axis of the depth, if that is open.
    pub steps: Option<&'a Index>,
    /// Rows read the same elements at different steps, as neighbouring windows do.
    pub overlapping: bool,
    /// Each element of both operands is a pair of `BF16`s.
    pub has_pairs: bool,
    pub most_unroll: usize,
    pub prefetch: Option<Prefetch>,
}

/// Steps between one prefetch and the next.
const STRETCH: usize = 16;

/// Where one step reads: the offset in the left operand, and the number of the step.
type Step = (Index, Index);

pub(crate) fn accumulators(b: &mut Builder, name: &str, ty: Type, count: usize) -> Vec<Variable> {
    (0..count).map(|n| b.variable(&format!("{name}{n}"), Expr::number(ty, 0))).collect()
}

/// One step of a tile, whose `totals` lie row by row: each gains the product of its row's value and its column's.
/// One side is kept in registers, and the other streams past it.
pub(crate) fn outer_product<T>(
    b: &mut Builder,
    (totals, width, keeps_columns): (&[Variable], usize, bool),
    row: impl Fn(&mut Builder, usize) -> T,
    column: impl Fn(&mut Builder, usize) -> T,
    add: impl Fn(&T, &T, Expr) -> Expr,
) {
    let add = |b: &mut Builder, n: usize, left: &T, right: &T| b.assign(totals[n], add(left, right, totals[n].get()));
    if keeps_columns {
        let kept: Vec<_> = (0..width).map(|v| column(b, v)).collect();
        for r in 0..totals.len() / width {
            let left = row(b, r);
            kept.iter().enumerate().for_each(|(v, right)| add(b, r * width + v, &left, right));
        }
    } else {
        let kept: Vec<_> = (0..totals.len() / width).map(|r| row(b, r)).collect();
        for v in 0..width {
            let right = column(b, v);
            kept.iter().enumerate().for_each(|(r, left)| add(b, r * width + v, left, &right));
        }
    }
}

/// `sum` plus both halves of each lane.
pub(crate) fn plus_halves(halves: &Expr, sum: Expr) -> Expr {
    halves.dot(&halves.like(0x0001_0001), sum)
}

/// So many steps of a tile of dot products, where the instruction set has [`Operation::DotLane`]. The words of each of
/// the `rows` lie together, so one load serves a step for each lane.
pub(crate) fn steps_by_lane(
    b: &mut Builder,
    (totals, count): (&[Variable], usize),
    rows: &[Start],
    column: impl Fn(&mut Builder, &Index, usize) -> Expr,
) {
    let (lanes, tile) = (totals[0].get().ty.lanes, (totals, totals.len() / rows.len(), false));
    b.reduction("k", count / lanes, |b, k| {
        let words = |row: &Start| {
            let words = b.load_lanes(row.buffer, &row.offset + &k * lanes, 1, lanes, lanes);
            b.bind("a", words)
        };
        let words: Vec<_> = rows.iter().map(words).collect();
        for lane in 0..lanes {
            let add = |words: &Expr, right: &Expr, total| right.dot_lane((words, lane), total);
            outer_product(b, tile, |_, r| words[r].clone(), |b, v| column(b, &(&k * lanes + lane), v), add);
        }
    });
    for step in (count - count % lanes..count).map(Index::from) {
        let word = |b: &mut Builder, r: usize| {
            let word = b.load(rows[r].buffer, &rows[r].offset + &step);
            b.word_for_dot(word, lanes)
        };
        outer_product(b, tile, word, |b, v| column(b, &step, v), Expr::dot);
    }
}

impl Microkernel<'_> {
    /// The sums, row by row.
    ///
    /// A trip of the innermost loop adds to each accumulator once. Given more, gcc spills a full tile; asked to
    /// unroll the loop itself, it does not.
    pub fn generate(&self, b: &mut Builder) -> Vec<Expr> {
        let sums = self.rows.len() * self.width();
        // A small tile alternates between two sets of accumulators, so that it does not wait for its own sums.
        let sets = if sums * 2 <= BUSY && self.depth.last().is_some_and(|axis| axis.len >= 16) { 2 } else { 1 };
        let totals = accumulators(b, "acc", self.accumulator, sets * sums);
        self.descend(b, &totals.chunks(sums).collect::<Vec<_>>(), self.depth, (Index::ZERO, Index::ZERO));
        let total =
            |n: usize| totals.iter().skip(n).step_by(sums).map(|total| total.get()).reduce(|sum, next| sum + next);
        let sums = (0..sums).filter_map(total).collect();
        match self.narrow() {
            Some(reader) => reader.finish(b, sums),
            None => sums,
        }
    }

    fn narrow(&self) -> Option<&Reader> {
        if let Columns::Narrow(reader) = &self.columns { Some(reader) } else { None }
    }

    fn width(&self) -> usize {
        match &self.columns {
            Columns::Plain(vectors, _) => vectors.len(),
            Columns::Narrow(reader) => reader.vectors(),
        }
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
        let stretch = self.narrow().and_then(Reader::block_len).unwrap_or(stretch);
        let run = |b: &mut Builder, first: Index, len: usize| {
            let block = self.narrow().filter(|_| len > 0).map(|reader| reader.block(b, &moved(first.clone()).1, len));
            self.prefetch.iter().for_each(|prefetch| prefetch.fetch(b, &moved(first.clone()).1, len));
            let take = |b: &mut Builder, from: Index, count: usize| {
                (0..count).for_each(|n| self.multiply(b, sets[n], block.as_ref(), &moved(&first + &from + n)));
            };
            let trips = len / sets.len();
            let unroll = [4, 3, 2].into_iter().find(|by| trips.is_multiple_of(*by) && *by <= self.most_unroll);
            b.unrolled("k", trips, unroll.unwrap_or(1), |b, k| take(b, k * sets.len(), sets.len()));
            take(b, (trips * sets.len()).into(), len % sets.len());
        };
        if let Some(steps) = self.steps {
            return stretches(b, "stretch", steps, &[STRETCH / 2, 1], &mut { run });
        }
        b.reduction("stretch", axis.len / stretch, |b, n| run(b, n * stretch, stretch));
        run(b, (axis.len - axis.len % stretch).into(), axis.len % stretch);
    }

    fn multiply(&self, b: &mut Builder, totals: &[Variable], block: Option<&Block>, (left, step): &Step) {
        if self.overlapping && self.accumulator.is_vector() {
            // Or compilers keep scalars for a later step, on the stack, when loading them again is free.
            b.reload(self.rows[0].buffer);
        }
        let (lanes, height, width) = (self.accumulator.lanes, self.rows.len(), self.width());
        let row = |b: &mut Builder, r: usize| {
            let value = b.load(self.rows[r].buffer, &self.rows[r].offset + left);
            let value = if self.has_pairs { value } else { value.splat(lanes) };
            if width > 1 { b.bind("a", value) } else { value }
        };
        let vector = |b: &mut Builder, v: usize| {
            let value = match &self.columns {
                Columns::Narrow(_) => block.expect("a step lies in a block").vector(b, v, step),
                Columns::Plain(vectors, [down, across]) => {
                    let (start, count) = &vectors[v];
                    b.load_lanes(start.buffer, &start.offset + step * *down, *across, *count, lanes)
                }
            };
            if height > 1 { b.bind("b", value) } else { value }
        };
        outer_product(b, (totals, width, width <= height), row, vector, |left, right, total| {
            if self.has_pairs {
                total.plus_product(Operation::MulAddPairs, left, right)
            } else {
                left.mul_add(right, total)
            }
        });
    }
}
