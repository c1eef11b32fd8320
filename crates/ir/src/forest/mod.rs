//! Decision trees, in one form whatever trained them.

mod grow;
mod ranking;

pub use grow::{ForestBuilder, TreeNode};
pub use ranking::{Column, Ranked, Ranking};

use crate::Reduction;
use std::fmt;
use std::hash::{Hash, Hasher};

/// What [`Op::Forest`](crate::Op::Forest) computes: each tree leads a row of features to a row of the table of leaves.
#[derive(PartialEq, Eq)]
pub struct Forest {
    pub features: usize,
    pub outputs: usize,
    /// The rows and the columns of the table of leaves.
    pub leaves: usize,
    pub width: usize,
    /// Combines the leaves that go to one output. An output without a tree has its identity.
    pub reduction: Reduction,
    pub trees: Vec<Tree>,
    /// No two are equal.
    pub tests: Vec<Test>,
    pub ranking: Ranking,
}

#[derive(PartialEq, Eq)]
pub struct Tree {
    /// Its leaves go to the forest's `width` outputs from this one on.
    pub first_output: usize,
    pub root: Child,
    /// Each comes before those below it.
    pub splits: Vec<Split>,
    /// The splits on its longest path, and on all its paths together.
    pub depth: usize,
    pub total_depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Split {
    /// Among the forest's.
    pub test: u32,
    /// Left, then right.
    pub children: [Child; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Child {
    /// Among the tree's.
    Split(u32),
    /// A row of the table of leaves.
    Leaf(u32),
}

/// A value goes right if it is greater than an odd number of the bounds. One bound is a threshold, and several
/// enclose a set of categories.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub feature: usize,
    /// They rise, and none is NaN or a negative zero.
    bounds: Box<[f64]>,
    /// The way of a NaN.
    pub missing_goes_right: bool,
}

impl Test {
    /// The bounds may come in any order. Two equal ones cancel, and no value is greater than a NaN.
    pub fn new(feature: usize, bounds: impl IntoIterator<Item = f64>, missing_goes_right: bool) -> Self {
        let mut given = Vec::from_iter(bounds.into_iter().filter(|&bound| bound < f64::INFINITY).map(|one| one + 0.0));
        given.sort_unstable_by(f64::total_cmp);
        let bounds = given.chunk_by(|a, b| a == b).filter(|equal| equal.len() % 2 == 1).map(|equal| equal[0]);
        Self { feature, bounds: bounds.collect(), missing_goes_right }
    }

    pub fn bounds(&self) -> &[f64] {
        &self.bounds
    }

    pub fn goes_right(&self, value: f64) -> bool {
        if value.is_nan() { self.missing_goes_right } else { self.bounds.partition_point(|&own| own < value) % 2 == 1 }
    }
}

impl Eq for Test {}

impl Hash for Test {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.feature, self.missing_goes_right).hash(state);
        self.bounds.iter().for_each(|bound| bound.to_bits().hash(state));
    }
}

impl Tree {
    /// The length of a path, if every leaf is as likely.
    pub fn mean_depth(&self) -> f64 {
        self.total_depth as f64 / (self.splits.len() + 1) as f64
    }
}

impl Forest {
    /// Splits and leaves.
    pub fn nodes(&self) -> usize {
        self.trees.iter().map(|tree| 2 * tree.splits.len() + 1).sum()
    }

    /// About how many nodes one row visits.
    pub fn visits(&self) -> usize {
        self.trees.iter().map(|tree| tree.mean_depth() + 1.0).sum::<f64>() as usize
    }
}

/// Tells most forests apart without reading them.
impl Hash for Forest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.outputs, self.leaves, self.trees.len(), self.tests.len(), self.tests.last()).hash(state);
    }
}

impl fmt::Debug for Forest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let depth = self.trees.iter().map(|tree| tree.depth).max().unwrap_or(0);
        let reduction = format!("{:?}", self.reduction).to_lowercase();
        write!(f, "{reduction} of {} trees, {} nodes, depth {depth}", self.trees.len(), self.nodes())
    }
}
