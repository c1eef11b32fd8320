//! Attention for any number of queries and keys. The scores never leave the cache.

mod blocks;
mod formulas;
mod rows;
mod strip;

use crate::context::Context;
use crate::formula::evaluate;
use crate::place::{At, Place, Span, nest};
use crate::sink::Sink;
use modelc_ir::{Attention, Term};
use modelc_loops::{Builder, Expr, Index, LoopKind};

/// Up to here, vectors across the queries would be mostly empty.
const FEW_QUERIES: usize = 3;

/// One head. Every place is a matrix.
struct Head<'a> {
    cx: &'a Context<'a>,
    attention: &'a Attention,
    /// A row for each query, like the sink.
    q: Place,
    /// A row for each key, like `v`.
    k: Place,
    v: Place,
    /// A row for each key, and a column for each query.
    masks: Vec<Place>,
    sink: Sink,
    queries: Index,
    keys: Index,
    /// The elements of a key, and of a value.
    depth: usize,
    width: usize,
}

fn at(row: impl Into<Index>, column: impl Into<Index>) -> At {
    At(vec![row.into(), column.into()])
}

pub(crate) fn generate(b: &mut Builder, cx: &Context, attention: &Attention) {
    let (dims, keys) = (cx.problem.dims(), &cx.problem.inputs[1]);
    let (down, across, key_axis) = (dims.len() - 2, dims.len() - 1, keys.view.rank() - 1);
    nest(b, LoopKind::Parallel, dims, &Vec::from_iter(0..down), &At::ORIGIN, &mut |b, head| {
        let matrix = |place: &Place, axes: [usize; 2]| {
            let place = place.ranked(dims.len());
            place.moved(head).with_strides(axes.map(|axis| place.stride(axis)).to_vec())
        };
        let head = Head {
            cx,
            attention,
            q: matrix(&cx.inputs[0], [down, across]),
            k: matrix(&cx.inputs[1], [across, down]),
            v: matrix(&cx.inputs[2], [down, across]),
            masks: cx.inputs[3..].iter().map(|mask| matrix(mask, [across, down])).collect(),
            sink: cx.sink.each(|place| matrix(place, [down, across])),
            queries: cx.len(&cx.problem.outputs[0], down),
            keys: cx.len(keys, key_axis),
            depth: keys.dims()[key_axis - 1],
            width: dims[across],
        };
        if dims[down] <= FEW_QUERIES { rows::generate(b, &head) } else { blocks::generate(b, &head) }
    });
}

impl Head<'_> {
    fn score(&self, b: &mut Builder, product: &Expr, masks: &[Place], at: &At, span: Span) -> Expr {
        let score = evaluate(b, &self.attention.scores, &mut |b, term| match term {
            Term::Input(0) => product.clone(),
            Term::Input(n) => masks[n - 1].load(b, at, span),
            _ => unreachable!("scores have no positions"),
        });
        b.bind("score", score.splat(span.lanes))
    }

    fn weight(&self, b: &mut Builder, share: Expr) -> Expr {
        let (lanes, share) = (share.ty.lanes, b.bind("share", share));
        evaluate(b, &self.attention.weights, &mut |_, _| share.clone()).splat(lanes)
    }
}
