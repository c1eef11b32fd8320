//! Attention, a block of queries at a time, so that the scores never leave the cache.

mod open;

use crate::context::Context;
use crate::gemm::multiply;
use crate::line::Line;
use crate::math::exp_or_zero;
use crate::matmul::{RightOperand, product};
use crate::normalize::softmax_line;
use crate::place::{At, LINE, nest};
use crate::sink::Sink;
use modelc_ir::Attention;
use modelc_loops::{Builder, LoopKind};

const SCORE_BYTES: usize = 96 << 10;
/// Enough queries to make reading the keys and values worth it, and a multiple of the usual tile heights.
const LEAST_QUERIES: usize = 24;

/// Of a row of scores. An odd number of cache lines keeps the rows of a tile out of each other's cache sets.
fn pitch(keys: usize) -> usize {
    (keys.div_ceil(LINE) | 1) * LINE
}

pub(crate) fn generate(b: &mut Builder, cx: &Context, attention: &Attention) {
    if cx.problem.is_open() {
        return open::generate(b, cx, attention);
    }
    let (dims, rank) = (cx.problem.dims(), cx.problem.dims().len());
    let (row_axis, column_axis) = (rank - 2, rank - 1);
    let last = |input: usize| *cx.problem.inputs[input].dims().last().expect("a matrix");
    let (queries, depth, keys) = (dims[row_axis], last(0), last(1));
    let blocks = queries.div_ceil((SCORE_BYTES / (keys * 4 * LEAST_QUERIES)).max(1) * LEAST_QUERIES);
    let rows = queries.div_ceil(blocks);
    let block_dims = |columns: usize| [&dims[..row_axis], &[rows, columns]].concat();
    let (score_dims, result_dims) = (block_dims(keys), block_dims(dims[column_axis]));
    let pitch = pitch(keys);
    let scores = cx.scratch(rows * pitch, [vec![0; row_axis], vec![pitch as isize, 1]].concat());
    let masks = cx.inputs[3..].iter().map(|mask| mask.ranked(rank)).collect::<Vec<_>>();
    let (key_operand, value_operand) =
        (RightOperand::new(cx, 1, rank, queries), RightOperand::new(cx, 2, rank, queries));
    let batch_axes: Vec<_> = (0..row_axis).collect();
    nest(b, LoopKind::Parallel, dims, &batch_axes, &At::ORIGIN, &mut |b, head| {
        let (key_matrix, value_matrix) = (key_operand.matrix(b, cx, head), value_operand.matrix(b, cx, head));
        b.parallel("queries_block", blocks, |b, block| {
            // The last block overlaps the one before it, which spares a second copy of the code.
            let first = if blocks * rows == queries { block * rows } else { (block * rows).at_most(queries - rows) };
            let at = head.plus(row_axis, b.bind_index("first", first));
            let masks = masks.iter().map(|mask| mask.moved(&at)).collect();
            let scored = Sink::new(Some(attention.scores.clone()), masks, scores.clone());
            let left = (cx.inputs[0].ranked(rank).moved(&at), depth);
            multiply(b, cx, product((&score_dims, &[row_axis]), left, key_matrix, scored));
            b.parallel("query", rows, |b, query| {
                let row = scores.open(b, "scores", &At::ORIGIN.plus(row_axis, query));
                let line = Line {
                    ty: row.ty,
                    dims: &score_dims,
                    axes: &[column_axis],
                    lanes: cx.isa.lanes(),
                    across: Vec::new(),
                };
                let weighted = Sink::new(Some(attention.weights.clone()), Vec::new(), row.clone());
                softmax_line(b, &line, [&row, &row], &weighted, exp_or_zero);
            });
            multiply(
                b,
                cx,
                product((&result_dims, &[row_axis]), (scores.clone(), keys), value_matrix, cx.sink.moved(&at)),
            );
        });
    });
}
