//! A *strip* of queries against a block of keys.
//!
//! Queries lie across the lanes, and each key is a row. So the softmax needs no sum across a vector, any number of keys
//! fills whole vectors, and neither keys nor values are transposed.

use super::{Head, at};
use crate::Optimize;
use crate::gemm::Right;
use crate::line::{Fold, horizontal};
use crate::map::{clear, copy};
use crate::math::exp_or_zero;
use crate::matmul::multiply_matrix;
use crate::place::{At, LINE, Place, Span, odd_lines, stored_as, stretches, vectors};
use crate::sink::Sink;
use modelc_ir::ElementType::F32;
use modelc_ir::Formula;
use modelc_loops::{Builder, Expr, Index, PANEL};

/// A score below the first has no weight beside one above the second.
const HIDDEN: f64 = -1e30;
pub(super) const SEEN: f64 = -1e29;

const LONGEST_WRITTEN_OUT: usize = 128;
/// Keys and queries may lie too far apart for the processor to see that they are read in order.
const AHEAD: usize = 8;

/// The rows of a strip's state. Its queries and then its sums of values follow them.
pub(super) const GREATEST: usize = 0;
const TOTAL: usize = 1;
/// What the sums so far lose by a block with a greater score.
const DECAY: usize = 2;
const QUERIES: usize = 3;

/// One sweep over the keys. A formula that needs the final weights takes two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sweep {
    Online,
    OnlyTotals,
    Weighted,
}

pub(super) struct Strip<'a> {
    head: &'a Head<'a>,
    /// Its queries, and their vectors.
    across: usize,
    spans: Vec<(usize, Span)>,
    per_block: usize,
    keys: Place,
    values: Place,
    scores: Place,
    /// For each mask that differs between queries, a copy with those innermost.
    turned: Vec<Option<Place>>,
}

/// So many keys from `first` on.
pub(super) struct Keys {
    first: Index,
    count: Index,
}

impl<'a> Strip<'a> {
    pub fn new(b: &mut Builder, head: &'a Head, across: usize, per_block: usize) -> Self {
        let matrix = |rows: usize, pitch: usize| head.cx.scratch(rows * pitch, vec![pitch as isize, 1]);
        let mut turned = |mask: &Place| {
            let (rows, pitch) = if mask.stride(0) == 0 { (1, 0) } else { (per_block, across as isize) };
            let offset = matrix(rows, across).offset * 4 / mask.ty.bytes();
            let buffer = b.retyped("turned", head.cx.workspace, stored_as(mask.ty));
            Place { buffer, ty: mask.ty, offset, strides: vec![pitch, 1], ring: None }
        };
        Self {
            turned: head.masks.iter().map(|mask| (mask.stride(1) != 0).then(|| turned(mask))).collect(),
            spans: Span::covering(1, across, head.cx.isa.lanes()),
            keys: matrix(per_block, head.depth),
            // A tile reads down them.
            values: matrix(per_block, if head.width > 2 * PANEL { odd_lines(head.width) } else { head.width }),
            scores: matrix(per_block, across),
            head,
            across,
            per_block,
        }
    }

    pub fn state_rows(&self) -> usize {
        QUERIES + self.head.depth + self.head.width
    }

    fn sums(&self, state: &Place) -> Place {
        state.moved(&at(QUERIES + self.head.depth, 0))
    }

    /// Copies a block of keys and values, so that their strides cannot slow the products.
    pub fn stage(&self, b: &mut Builder, first: Index) -> Keys {
        let (Head { cx, k, v, keys, depth, width, .. }, lanes) = (self.head, self.head.cx.isa.lanes());
        let count = match keys.as_constant() {
            Some(all) if (all as usize).is_multiple_of(self.per_block) => self.per_block.into(),
            _ => b.bind_index("count", (keys - &first).at_least(0).at_most(self.per_block)),
        };
        b.parallel("key", &count, |b, key| {
            for (from, to, len) in [(k, &self.keys, *depth), (v, &self.values, *width)] {
                let (from, to) = (from.open(b, "from", &at(&first + &key, 0)), to.open(b, "to", &at(&key, 0)));
                if from.stride(1) != 1 || lanes == 1 || cx.optimize == Optimize::Size || len > LONGEST_WRITTEN_OUT {
                    copy(b, cx, &[1, len], &from, &to);
                    continue;
                }
                (0..len).step_by(LINE).for_each(|start| b.prefetch(from.buffer, from.index(&at(AHEAD, start))));
                for (start, span) in Span::covering(1, len, lanes) {
                    let elements = from.load(b, &at(0, start), span);
                    to.store(b, &at(0, start), span, elements);
                }
            }
        });
        Keys { first, count }
    }

    /// Fetches a share of the keys and values after these, so that they arrive while the strips work.
    pub fn fetch_next(&self, b: &mut Builder, keys: &Keys, (share, shares): (&Index, usize)) {
        let (Head { cx, k, v, depth, width, .. }, each) = (self.head, self.per_block.div_ceil(shares));
        b.serial("ahead", if cx.isa.lanes() > 1 && each <= AHEAD { each } else { 0 }, |b, n| {
            let key = &keys.first + self.per_block + share * each + n;
            for (from, len) in [(k, *depth), (v, *width)].into_iter().filter(|(from, _)| from.stride(1) == 1) {
                (0..len).step_by(LINE).for_each(|start| b.prefetch(from.buffer, from.index(&at(&key, start))));
            }
        });
    }

    /// Copies so many rows of the columns from `query` on. The last query fills the lanes after it.
    fn turn(&self, b: &mut Builder, query: &Index, rows: &Index, [from, to]: [&Place; 2]) {
        b.parallel("lane", self.across, |b, lane| {
            let query = b.bind_index("query", (query + &lane).at_most(&self.head.queries - 1));
            let (from, to) = (from.moved(&at(0, query)), to.open(b, "to", &at(0, lane)));
            let from = if rows.as_constant().is_some() { from.open(b, "from", &At::ORIGIN) } else { from };
            if let (Some(len), 1, 2..) = (rows.as_constant(), from.stride(0), self.head.cx.isa.lanes()) {
                (0..len).step_by(LINE).for_each(|row| b.prefetch(from.buffer, from.index(&at(row, AHEAD))));
            }
            let by = if self.head.cx.optimize == Optimize::Speed { 8 } else { 1 };
            stretches(b, "rows", rows, &[by, 1], &mut |b, first, count| {
                for row in (0..count).map(|n| &first + n) {
                    let element = b.load(from.buffer, from.index(&at(&row, 0)));
                    b.store(to.buffer, to.index(&at(row, 0)), element);
                }
            });
        });
    }

    pub fn start(&self, b: &mut Builder, query: &Index, state: &Place) {
        let Head { cx, q, depth, width, .. } = self.head;
        let turned = q.with_strides(vec![q.stride(1), q.stride(0)]);
        self.turn(b, query, &(*depth).into(), [&turned, &state.moved(&at(QUERIES, 0))]);
        clear(b, cx, &[*width, self.across], &self.sums(state));
        for &(start, span) in &self.spans {
            // It is finite, so that a block of minus infinities gives no NaN.
            state.store(b, &at(GREATEST, start), span, Expr::constant(f32::MIN));
            state.store(b, &at(TOTAL, start), span, Expr::constant(0f32));
        }
    }

    /// Takes a block of keys into the state.
    pub fn attend(
        &self,
        b: &mut Builder,
        (query, state): (&Index, &Place),
        keys: &Keys,
        sweep: Sweep,
        may_skip: Option<&Expr>,
    ) {
        let Head { cx, depth, width, .. } = self.head;
        let mask = |(mask, turned): (&Place, &Option<Place>)| {
            let (rows, mask) =
                (if mask.stride(0) == 0 { 1.into() } else { keys.count.clone() }, mask.moved(&at(&keys.first, 0)));
            turned.iter().for_each(|turned| self.turn(b, query, &rows, [&mask, turned]));
            turned.clone().unwrap_or(mask)
        };
        let masks: Vec<_> = self.head.masks.iter().zip(&self.turned).map(mask).collect();
        let is_needed = may_skip.map_or(Expr::constant(true), |may_skip| self.is_needed(b, &masks, keys, may_skip));
        b.when(is_needed, |b| {
            let right = |place: Place| (place, Right::Strided([self.across as isize, 1]));
            let (lens, queries) =
                ([keys.count.clone(), self.across.into(), (*depth).into()], state.moved(&at(QUERIES, 0)));
            multiply_matrix(b, cx, lens, self.keys.clone(), right(queries), Sink::plain(self.scores.clone()));
            self.soften(b, state, &masks, keys, sweep);
            if sweep != Sweep::OnlyTotals {
                let add = Formula::build(|scope| scope.input(1, F32) * scope.input(2, F32) + scope.input(0, F32)).ok();
                let decay = state.moved(&at(DECAY, 0)).with_strides(vec![0, 1]);
                let sink = Sink::new(add, vec![self.sums(state), decay], self.sums(state));
                let lens = [(*width).into(), self.across.into(), keys.count.clone()];
                let values = self.values.with_strides(vec![1, self.values.stride(0)]);
                multiply_matrix(b, cx, lens, values, right(self.scores.clone()), sink);
            }
        });
    }

    /// False only if the masks hide every key of the block from every query. Its first and last mostly tell.
    fn is_needed(&self, b: &mut Builder, masks: &[Place], keys: &Keys, may_skip: &Expr) -> Expr {
        let zero = Expr::constant(0f32);
        let seen = b.variable("seen", may_skip.select(zero.clone(), 1.0).splat(self.head.cx.isa.lanes()));
        let look = |b: &mut Builder, key: Index| {
            for &(start, span) in &self.spans {
                let score = self.head.score(b, &zero, masks, &at(&key, start), span);
                b.assign(seen, score.less(HIDDEN).select(seen.get(), 1.0));
            }
        };
        let any = |b: &mut Builder| zero.less(horizontal(b, Fold::MaxOfNumbers, seen.get()).lane(0));
        look(b, Index::ZERO);
        look(b, (&keys.count - 1).at_least(0));
        let at_an_end = any(b);
        b.when(!at_an_end, |b| b.serial("key", &keys.count, look));
        any(b)
    }

    /// Turns the products into weights.
    fn soften(&self, b: &mut Builder, state: &Place, masks: &[Place], keys: &Keys, sweep: Sweep) {
        let row = |b: &mut Builder, name: &str, row: usize| -> Vec<_> {
            let load = |&(start, span): &(usize, Span)| {
                let loaded = state.load(b, &at(row, start), span);
                b.variable(name, loaded)
            };
            self.spans.iter().map(load).collect()
        };
        let each = |b: &mut Builder, body: &dyn Fn(&mut Builder, usize, &At, Expr) -> Option<Expr>| {
            b.serial("key", &keys.count, |b, key| {
                for (n, &(start, span)) in self.spans.iter().enumerate() {
                    let (at, value) = (at(&key, start), self.scores.load(b, &at(&key, start), span));
                    body(b, n, &at, value).into_iter().for_each(|changed| self.scores.store(b, &at, span, changed));
                }
            })
        };
        let (greatest, totals) = (row(b, "most", GREATEST), row(b, "total", TOTAL));
        each(b, &|b, n, at, product| {
            let score = self.head.score(b, &product, masks, at, self.spans[n].1);
            b.assign(greatest[n], greatest[n].get().max(&score));
            (!self.head.attention.scores.is_identity()).then_some(score)
        });
        for (n, &(start, span)) in self.spans.iter().enumerate() {
            let before = state.load(b, &at(GREATEST, start), span);
            let decay = exp_or_zero(b, before - greatest[n].get());
            let decay = b.bind("decay", decay);
            b.assign(totals[n], totals[n].get() * &decay);
            let decay = if sweep == Sweep::Online { self.head.weight(b, decay) } else { decay };
            state.store(b, &at(DECAY, start), span, decay);
            state.store(b, &at(GREATEST, start), span, greatest[n].get());
        }
        each(b, &|b, n, _, score| {
            let power = exp_or_zero(b, score - greatest[n].get());
            if sweep == Sweep::Weighted {
                return Some(self.head.weight(b, power / totals[n].get()));
            }
            let power = b.bind("weight", power);
            b.assign(totals[n], totals[n].get() + &power);
            // A guard keeps NaN out of the sums, and the total remembers it.
            Some(if sweep == Sweep::Online { self.head.weight(b, power) } else { power })
        });
        for (&(start, span), total) in self.spans.iter().zip(totals) {
            state.store(b, &at(TOTAL, start), span, total.get());
        }
    }

    /// Stores the results. Those that `are_unscaled` still lack the division by their total.
    pub fn finish(&self, b: &mut Builder, query: &Index, state: &Place, are_unscaled: bool) {
        let Head { cx, attention, queries, keys, width, .. } = self.head;
        let is_whole = queries.as_constant().is_some_and(|all| (all as usize).is_multiple_of(self.across));
        let count = if is_whole { self.across.into() } else { (queries - query).at_most(self.across) };
        b.parallel("lane", count, |b, lane| {
            let total = state.load(b, &at(TOTAL, &lane), Span::ONE);
            let (total, zero) = (b.bind("total", total), Expr::constant(0f32));
            // Without keys, the sum of their values is zero.
            let is_kept = if attention.weights.is_identity() { b.is_less(0, keys) } else { zero.less(&total) };
            let scale = b.bind("scale", is_kept.select(zero.like(1.0) / total, 0.0));
            let sums = self.sums(state).moved(&at(0, &lane)).with_strides(vec![0, self.across as isize]);
            let (sums, sink) = (sums.open(b, "sums", &At::ORIGIN), self.head.sink.open(b, &at(query + lane, 0)));
            vectors(b, 1, *width, cx.isa.lanes(), &mut |b, at, span| {
                let sum = sums.load(b, at, span);
                sink.put(b, at, span, if are_unscaled { sum * &scale } else { sum });
            });
        });
    }
}
