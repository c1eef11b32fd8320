//! Tied embeddings: a table that a gather reads, and that a product reads transposed, is stored once.

use crate::program::{BagId, Compute, Program, View};
use crate::rewrite::Rewriter;
use modelc_ir::{ElementType, Node, Op, Tensor, ValueId};
use std::collections::{BTreeMap, BTreeSet};

/// By their numbers, since an exporter may store the second as a weight of its own. Retraining may part two
/// weights, so replaceable ones must follow from the same.
pub(crate) fn is_transpose(table: &Tensor, matrix: &Tensor) -> bool {
    let (&[rows, width], ElementType::F32) = (table.dims(), table.ty()) else { return false };
    let agree = |rows: std::ops::Range<usize>| {
        let turned = modelc_eval::apply(&Op::Transpose { axes: vec![1, 0] }, &[matrix.along(1, rows.clone())]);
        turned.is_ok_and(|turned| turned[0] == table.along(0, rows))
    };
    are_kin(table, matrix)
        && matrix.dims() == [width, rows]
        && rows.min(width) > 1
        && agree(rows - 1..rows)
        && table.cuts(0, 1).all(agree)
}

/// Whether they follow from the same trained weights, or both from none.
pub(crate) fn are_kin(a: &Tensor, b: &Tensor) -> bool {
    a.lineage().map(|own| own.sources) == b.lineage().map(|own| own.sources)
}

impl Rewriter<'_> {
    /// Whether the constant is one of such a pair. Folding anything into it would part them.
    pub fn is_tied(&self, value: ValueId) -> bool {
        let Some(own) = &self[value].constant else { return false };
        let [tables, matrices] = self.tables_and_matrices.get_or_init(|| {
            [(Op::Gather { axis: 0 }, 0), (Op::MatMul, 1)].map(|(op, input)| {
                let mut found = Vec::new();
                let constant = |node: &Node| self.source[node.inputs[input]].constant.clone();
                self.source.body.walk(&mut |node| found.extend((node.op == op).then(|| constant(node)).flatten()));
                found
            })
        });
        tables.iter().any(|table| is_transpose(table, own))
            || tables.contains(own) && matrices.iter().any(|matrix| is_transpose(own, matrix))
    }
}

/// For each matrix of floats that is the transpose of a table, that table.
pub(crate) fn pairs(program: &Program) -> BTreeMap<BagId, BagId> {
    let (mut tables, mut matrices) = (BTreeMap::new(), BTreeMap::new());
    let floats = |view: &View| program.constant(view).filter(|tensor| tensor.narrow().is_none());
    let mut visit = |compute: &Compute| match compute.table(program) {
        Some(table) => tables.extend(Some(table).zip(floats(&compute.inputs[0]))),
        None if compute.op == Op::MatMul => {
            matrices.extend(Some(compute.inputs[1].bag).zip(floats(&compute.inputs[1])))
        }
        None => {}
    };
    program.run.iter().for_each(|step| step.computes(&mut visit));
    // Each size of a list has its own pair.
    let mut taken = BTreeSet::new();
    let pair = |(bag, matrix): (BagId, &Tensor)| {
        let (&table, _) = tables.iter().find(|(bag, table)| !taken.contains(*bag) && is_transpose(table, matrix))?;
        taken.insert(table);
        Some((bag, table))
    };
    matrices.into_iter().filter_map(pair).collect()
}
