//! Turns a library's rule for a split into the one form that forests have.

use modelc_ir::forest::{Test, TreeNode};

/// `takes_first` is the rule, NaN included. Its answer may change only just above one of the `edges`.
pub(crate) fn split(
    feature: usize,
    edges: impl IntoIterator<Item = f64>,
    takes_first: impl Fn(f64) -> bool,
    [first, second]: [usize; 2],
) -> TreeNode {
    let mut edges = Vec::from_iter(edges.into_iter().filter(|edge| !edge.is_nan()).chain([f64::INFINITY]));
    edges.sort_unstable_by(f64::total_cmp);
    let lowest = takes_first(edges[0]);
    let bounds = edges.windows(2).filter(|pair| takes_first(pair[0]) != takes_first(pair[1])).map(|pair| pair[0]);
    let test = Test::new(feature, bounds, takes_first(f64::NAN) != lowest);
    TreeNode::Split(test, if lowest { [first, second] } else { [second, first] })
}

/// The edges of a rule that may tell this value from its neighbours on either side.
pub(crate) fn around(value: f64) -> [f64; 2] {
    [value.next_down(), value]
}
