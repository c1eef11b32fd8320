//! Decision trees. The code is the same for any number of trees, whose nodes are tables in one constant.
//!
//! Both traversals compare integers only, so no compiler's flags or processor's mode can move a decision.

mod layout;
mod pack;
mod ranks;
mod sweep;
mod tables;
mod walk;

pub use pack::Nodes;

use crate::context::Context;
use crate::formula::identity;
use crate::place::{At, Span};
use crate::{Algorithm, Problem};
use layout::Layout;
use modelc_ir::forest::Forest;
use modelc_loops::{Builder, Expr, Index, Isa};
use std::sync::Arc;
use tables::{Tables, least};

/// The algorithms for speed, likeliest first.
pub(crate) fn algorithms(problem: &Problem, forest: &Arc<Forest>) -> Vec<Algorithm> {
    let layout = Layout::new(problem, forest, Algorithm::Interleaved);
    let pays = layout.can_sweep() && layout.least_swept_rows() <= problem.dims()[0].min(sweep::rows(Isa::TYPICAL));
    [Algorithm::BitSliced].into_iter().filter(|_| pays).chain([Algorithm::Interleaved]).collect()
}

pub(crate) fn generate(b: &mut Builder, cx: &Context, forest: &Arc<Forest>, algorithm: Algorithm) {
    let layout = Layout::new(cx.problem, forest, algorithm);
    let (tables, rows) = (Tables::open(b, cx, &layout), cx.len(&cx.problem.outputs[0], 0));
    b.parallel("row", &rows, |b, row| clear(b, cx, forest, &row));
    if layout.groups.is_empty() {
        return;
    }
    let walk = |b: &mut Builder, first: &Index, count: &Index| {
        let most = walk::rows(&layout).min(cx.problem.dims()[0]).max(1);
        blocks(b, count, most, |b, start, count| walk::block(b, &tables, &(first + start), count, most, 0.into()));
    };
    let block = sweep::rows(cx.isa);
    match (layout.sweeps, layout.walks) {
        (true, false) => blocks(b, &rows, block, |b, first, count| sweep::block(b, &tables, first, count)),
        (true, true) if layout.least_swept_rows() < block => blocks(b, &rows, block, |b, first, count| {
            let is_short = b.is_less(count, layout.least_swept_rows());
            b.branch(is_short, |b| walk(b, first, count), |b| sweep::block(b, &tables, first, count));
        }),
        _ => walk(b, &Index::ZERO, &rows),
    }
}

/// The whole work of one row, among as many as run at once.
pub(crate) fn one_row(b: &mut Builder, cx: &Context, forest: &Arc<Forest>, row: &Index) {
    let layout = Layout::new(cx.problem, forest, Algorithm::Direct);
    let tables = Tables::open(b, cx, &layout);
    clear(b, cx, forest, row);
    if !layout.groups.is_empty() {
        walk::block(b, &tables, row, &1.into(), cx.problem.dims()[0], row.clone());
    }
}

fn clear(b: &mut Builder, cx: &Context, forest: &Forest, row: &Index) {
    let y = &cx.outputs[0];
    b.parallel("output", forest.outputs, |b, output| {
        let nothing = Expr::constant(identity(forest.reduction, y.ty));
        y.store(b, &At::ORIGIN.plus(0, row).plus(1, output), Span::ONE, nothing);
    });
}

/// The body gets each block's first row and its length.
fn blocks(b: &mut Builder, rows: &Index, most: usize, body: impl FnOnce(&mut Builder, &Index, &Index)) {
    let count = if b.bounds(rows).1 <= most as isize { 1.into() } else { (rows + (most - 1)) / most };
    b.serial("block", count, |b, block| {
        let first = block * most;
        let count = least(b, rows - &first, most);
        body(b, &first, &count);
    });
}
