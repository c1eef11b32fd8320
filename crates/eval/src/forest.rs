//! Follows each row down each tree, comparing its features with the thresholds as they were trained.

use modelc_ir::forest::{Child, Forest};
use modelc_ir::{Reduction, Scalar, Tensor};

pub(crate) fn forest(forest: &Forest, x: &Tensor, leaves: &Tensor) -> Tensor {
    let (identity, combine): (f64, fn(f64, f64) -> f64) = match forest.reduction {
        Reduction::Sum => (0.0, |a, b| a + b),
        Reduction::Product => (1.0, |a, b| a * b),
        Reduction::Max => (f64::NEG_INFINITY, |a, b| if b.is_nan() || b > a { b } else { a }),
        Reduction::Min => (f64::INFINITY, |a, b| if b.is_nan() || b < a { b } else { a }),
    };
    let (rows, features) = (x.dims()[0], Vec::from_iter(x.iter().map(Scalar::to_f64)));
    let mut totals = vec![identity; rows * forest.outputs];
    for (features, totals) in features.chunks(forest.features).zip(totals.chunks_mut(forest.outputs)) {
        for tree in &forest.trees {
            let mut node = tree.root;
            let leaf = loop {
                match node {
                    Child::Leaf(row) => break row as usize,
                    Child::Split(number) => {
                        let split = tree.splits[number as usize];
                        let test = &forest.tests[split.test as usize];
                        node = split.children[usize::from(test.goes_right(features[test.feature]))];
                    }
                }
            };
            for (column, total) in totals[tree.first_output..][..forest.width].iter_mut().enumerate() {
                *total = combine(*total, leaves.get(leaf * forest.width + column).to_f64());
            }
        }
    }
    Tensor::from_fn(leaves.ty(), [rows, forest.outputs], |at| Scalar::from_f64(leaves.ty(), totals[at]))
}
