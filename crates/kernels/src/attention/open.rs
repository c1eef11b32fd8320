//! Attention for any number of queries and keys.
//!
//! Many queries go through the usual products, a fixed block of them against a fixed stretch of keys, over copies
//! that are filled up with zeros. A few read the keys and values where they lie, which is what a cache needs.

use crate::context::Context;
use crate::gemm::{Right, multiply};
use crate::line::{Fold, Line, horizontal};
use crate::map::{clear, copy};
use crate::math::exp_or_zero;
use crate::matmul::{open::weigh_rows, product};
use crate::pack::column_offset;
use crate::place::{At, Place, Span, nest, stretches, vectors};
use crate::sink::Sink;
use modelc_ir::{Attention, ElementType, Formula, Reduction};
use modelc_loops::{Builder, Expr, Index, LoopKind, PANEL, Type};

/// Up to here, copying the keys costs more than it saves.
const FEW_QUERIES: usize = 3;
/// A multiple of the usual tile heights.
const BLOCK: usize = 12;

struct Head<'a> {
    cx: &'a Context<'a>,
    attention: &'a Attention,
    /// The output's last two axes. Every place has the output's rank.
    down: usize,
    across: usize,
    queries: Index,
    keys: Index,
    most_keys: usize,
    depth: usize,
    /// Keys that are multiplied at a time.
    stretch: usize,
}

pub(super) fn generate(b: &mut Builder, cx: &Context, attention: &Attention) {
    let (problem, dims) = (cx.problem, cx.problem.dims());
    let (down, across, keys) = (dims.len() - 2, dims.len() - 1, &problem.inputs[1]);
    let (depth, most_keys) = (keys.dims()[keys.view.rank() - 2], keys.dims()[keys.view.rank() - 1]);
    let (queries, keys) = (cx.len(&problem.outputs[0], down), cx.len(keys, keys.view.rank() - 1));
    let stretch = if most_keys > 128 { 64 } else { 32 };
    let head = Head { cx, attention, down, across, queries, keys, most_keys, depth, stretch };
    let batch_axes: Vec<_> = (0..down).collect();
    nest(b, LoopKind::Parallel, dims, &batch_axes, &At::ORIGIN, &mut |b, at| match dims[down] {
        ..=FEW_QUERIES => head.in_place(b, at),
        _ => head.in_blocks(b, at),
    });
}

impl Head<'_> {
    fn operands(&self, head: &At) -> [Place; 3] {
        [0, 1, 2].map(|number| self.cx.inputs[number].ranked(self.across + 1).moved(head))
    }

    fn matrix(&self, rows: usize, pitch: usize) -> Place {
        self.cx.scratch(rows * pitch, [vec![0; self.down], vec![pitch as isize, 1]].concat())
    }

    /// With room to fill up the last stretch.
    fn scores(&self, rows: usize) -> Place {
        self.matrix(rows, super::pitch(self.most_keys + self.stretch))
    }

    fn at(&self, row: impl Into<Index>, column: impl Into<Index>) -> At {
        At::ORIGIN.plus(self.down, row).plus(self.across, column)
    }

    fn dims(&self, rows: usize, columns: usize) -> Vec<usize> {
        [vec![1; self.down], vec![rows, columns]].concat()
    }

    fn in_place(&self, b: &mut Builder, head: &At) {
        let ([q, k, v], scores, cx) = (self.operands(head), self.scores(1), self.cx);
        let k = k.with_strides([vec![0; self.down], vec![k.stride(self.across), k.stride(self.down)]].concat());
        let (dims, axes, lanes) = (self.dims(1, self.depth), [self.across], cx.isa.lanes());
        let line = Line { ty: q.ty, dims: &dims, axes: &axes, lanes, across: Vec::new() };
        b.parallel("query", &self.queries, |b, query| {
            let q = q.open(b, "q_at", &self.at(&query, 0));
            b.parallel("key", &self.keys, |b, key| {
                let k = k.open(b, "k_at", &self.at(&key, 0));
                let mut term = |b: &mut Builder, at: &At, span| {
                    q.load(b, at, span).splat(lanes) * k.load(b, at, span).splat(lanes)
                };
                let score = line.fold(b, Fold::With(Reduction::Sum), &mut term)[0].lane(0);
                scores.store(b, &self.at(0, key), Span::ONE, score);
            });
            let row = head.plus(self.down, query);
            self.soften(b, &scores, &row);
            weigh_rows(b, cx, [&scores, &v], &self.keys, &cx.sink.moved(&row));
        });
    }

    fn in_blocks(&self, b: &mut Builder, head: &At) {
        let ([q, k, v], cx, columns) = (self.operands(head), self.cx, self.cx.problem.dims()[self.across]);
        let (keys, values) = (self.pack_keys(b, &k), self.matrix(self.most_keys + self.stretch, columns));
        b.parallel("key", &self.keys, |b, key| {
            copy(b, cx, &self.dims(1, columns), &v.moved(&self.at(&key, 0)), &values.moved(&self.at(key, 0)))
        });
        clear(b, cx, &self.dims(self.stretch, columns), &values.moved(&self.at(&self.keys, 0)));
        // A short last block multiplies the rows that the one before it left, and drops the results.
        let (queries, scores, sums) = (self.matrix(BLOCK, self.depth), self.scores(BLOCK), self.matrix(BLOCK, columns));
        clear(b, cx, &self.dims(BLOCK, self.depth), &queries);
        let stretches = b.bind_index("stretches", (&self.keys + (self.stretch - 1)) / self.stretch);
        let add = Formula::build(|scope| scope.input(0, ElementType::F32) + scope.input(1, ElementType::F32)).ok();
        b.parallel("block", (&self.queries + (BLOCK - 1)) / BLOCK, |b, block| {
            let first = block * BLOCK;
            let rows = b.bind_index("rows", (&self.queries - &first).at_most(BLOCK));
            b.parallel("query", &rows, |b, r| {
                copy(
                    b,
                    cx,
                    &self.dims(1, self.depth),
                    &q.moved(&self.at(&first + &r, 0)),
                    &queries.moved(&self.at(r, 0)),
                )
            });
            b.parallel("stretch", &stretches, |b, n| {
                let right = (
                    Place { offset: &keys.offset + &n * (self.stretch * self.depth), ..keys.clone() },
                    Right::Packed { streamed: false },
                );
                let sink = Sink::plain(scores.moved(&self.at(0, n * self.stretch)));
                multiply(
                    b,
                    cx,
                    product(
                        (&self.dims(BLOCK, self.stretch), &[self.down]),
                        (queries.clone(), self.depth),
                        right,
                        sink,
                    ),
                );
            });
            b.parallel("query", &rows, |b, r| {
                let row = scores.open(b, "scores", &self.at(&r, 0));
                self.soften(b, &row, &head.plus(self.down, &first + r));
                self.fill_up(b, &row, 0.0, self.stretch);
            });
            clear(b, cx, &self.dims(BLOCK, columns), &sums);
            b.reduction("stretch", &stretches, |b, n| {
                let left = (scores.moved(&self.at(0, &n * self.stretch)), self.stretch);
                let right = (values.moved(&self.at(n * self.stretch, 0)), Right::Rows(columns as isize));
                let sink = Sink::new(add.clone(), vec![sums.clone()], sums.clone());
                multiply(b, cx, product((&self.dims(BLOCK, columns), &[self.down]), left, right, sink));
            });
            b.parallel("query", &rows, |b, r| {
                let (sums, sink) = (sums.moved(&self.at(&r, 0)), cx.sink.open(b, &head.plus(self.down, &first + r)));
                vectors(b, self.across, columns, cx.isa.lanes(), &mut |b, at, span| {
                    let sum = sums.load(b, at, span);
                    sink.put(b, at, span, sum);
                });
            });
        });
    }

    /// In panels, with zeros to the end of the last stretch.
    fn pack_keys(&self, b: &mut Builder, keys: &Place) -> Place {
        let packed = self.matrix((self.most_keys + self.stretch).div_ceil(PANEL) * self.depth, PANEL);
        let from = |key: &Index| Place { offset: &packed.offset + column_offset(key, self.depth), ..packed.clone() };
        let rest = from(&(&self.keys / PANEL * PANEL));
        clear(b, self.cx, &self.dims(self.stretch / PANEL * self.depth, PANEL), &rest);
        stretches(b, "panel", &self.keys, &[PANEL, 1], &mut |b, key, count| {
            copy(b, self.cx, &self.dims(self.depth, count), &keys.moved(&self.at(0, &key)), &from(&key))
        });
        packed
    }

    /// Sets so many scores after the last.
    fn fill_up(&self, b: &mut Builder, row: &Place, value: f64, count: usize) {
        let lanes = self.cx.isa.lanes();
        for (start, span) in Span::covering(self.across, count, lanes) {
            row.store(b, &self.at(0, &self.keys + start), span, Expr::number(Type { element: row.ty, lanes }, value));
        }
    }

    /// Turns a row of products into weights. `query` is the row's position in the output.
    fn soften(&self, b: &mut Builder, row: &Place, query: &At) {
        let (lanes, ty) = (self.cx.isa.lanes(), Type { element: row.ty, lanes: self.cx.isa.lanes() });
        let masks =
            self.cx.inputs[3..].iter().map(|mask| mask.ranked(self.across + 1).open(b, "mask", query)).collect();
        let scored = Sink::new(Some(self.attention.scores.clone()), masks, row.clone());
        vectors(b, self.across, &self.keys, lanes, &mut |b, at, span| {
            let product = row.load(b, at, span);
            scored.put(b, at, span, product);
        });
        self.fill_up(b, row, f64::NEG_INFINITY, lanes);
        let whole = Span { axis: self.across, count: lanes, lanes };
        let each = |b: &mut Builder, body: &dyn Fn(&mut Builder, &At, Expr)| {
            b.serial("j", (&self.keys + (lanes - 1)) / lanes, |b, j| {
                let at = self.at(0, j * lanes);
                let score = row.load(b, &at, whole);
                body(b, &at, score);
            })
        };
        let greatest = b.variable("most", Expr::number(ty, f64::NEG_INFINITY));
        each(b, &|b, _, score| b.assign(greatest, greatest.get().max(score)));
        let greatest = horizontal(b, Fold::MaxOfNumbers, greatest.get());
        let sum = b.variable("sum", Expr::number(ty, 0));
        each(b, &|b, at, score| {
            let power = exp_or_zero(b, score - &greatest);
            let power = b.bind("weight", power);
            row.store(b, at, whole, power.clone());
            b.assign(sum, sum.get() + power);
        });
        let sum = horizontal(b, Fold::With(Reduction::Sum), sum.get());
        let scale = b.bind("scale", sum.like(1.0) / &sum);
        let weighted = Sink::new(Some(self.attention.weights.clone()), Vec::new(), row.clone());
        each(b, &|b, at, power| weighted.put(b, at, whole, power * &scale));
    }
}
