//! Makes a forest of nodes that name each other by number, and checks that they form trees.

use super::{Child, Forest, Ranking, Split, Test, Tree};
use crate::error::ensure;
use crate::limits::{MAX_FOREST_COLUMNS, MAX_FOREST_NODES, MAX_TREE_DEPTH};
use crate::{Error, Reduction, Result};
use std::collections::HashMap;

/// A node as files list it.
#[derive(Clone, Debug)]
pub enum TreeNode {
    /// With the numbers of its left and right child.
    Split(Test, [usize; 2]),
    /// A value for each of the tree's outputs.
    Leaf(Vec<f64>),
}

pub struct ForestBuilder {
    features: usize,
    outputs: usize,
    width: usize,
    trees: Vec<Tree>,
    nodes: usize,
    tests: HashMap<Test, u32>,
    /// The distinct leaves, and the row of each by its bits.
    values: Vec<f64>,
    rows: HashMap<Vec<u64>, u32>,
}

impl ForestBuilder {
    /// Each tree adds to `width` neighbouring outputs.
    pub fn new(features: usize, outputs: usize, width: usize) -> Result<Self> {
        ensure!(features > 0 && width > 0 && outputs > 0, "it has no features or no outputs");
        let columns = features.max(outputs).max(width);
        ensure!(columns <= MAX_FOREST_COLUMNS, "it has {columns} features or outputs, and the limit is 2^24");
        let (trees, nodes, tests, values, rows) = Default::default();
        Ok(Self { features, outputs, width, trees, nodes, tests, values, rows })
    }

    /// A tree for each root, which comes with the tree's first output. Nodes that no root leads to are left out.
    pub fn add_trees(&mut self, nodes: &[TreeNode], roots: &[(usize, usize)]) -> Result<()> {
        let mut is_reached = vec![false; nodes.len()];
        for &(root, first_output) in roots {
            let tree = self.tree(nodes, root, first_output, &mut is_reached);
            self.trees.push(tree.map_err(|Error(what)| Error(format!("in tree {}, {what}", self.trees.len())))?);
        }
        Ok(())
    }

    fn tree(&mut self, nodes: &[TreeNode], root: usize, first_output: usize, is_reached: &mut [bool]) -> Result<Tree> {
        let outputs = self.outputs;
        let fits = first_output.is_multiple_of(self.width) && first_output.saturating_add(self.width) <= outputs;
        ensure!(fits, "the leaves go to output {first_output}, and there are only {outputs}");
        let mut tree = Tree { first_output, root: Child::Leaf(0), splits: Vec::new(), depth: 0, total_depth: 0 };
        // Each node with its depth, and the split and the side that lead to it.
        let mut pending = vec![(root, 0, None::<(usize, usize)>)];
        while let Some((number, depth, parent)) = pending.pop() {
            ensure!(number < nodes.len(), "node {number} is out of range: there are {} nodes", nodes.len());
            ensure!(depth <= MAX_TREE_DEPTH, "a path is deeper than the limit of {MAX_TREE_DEPTH} splits");
            self.nodes += 1;
            ensure!(self.nodes <= MAX_FOREST_NODES, "the forest passes the limit of 2^26 nodes");
            let child = match &nodes[number] {
                TreeNode::Leaf(values) => {
                    (tree.depth, tree.total_depth) = (tree.depth.max(depth), tree.total_depth + depth);
                    Child::Leaf(self.row(values)?)
                }
                TreeNode::Split(test, children) => {
                    let is_new = !std::mem::replace(&mut is_reached[number], true);
                    ensure!(is_new, "node {number} is reached twice: the nodes form a cycle, or two branches join");
                    let own = tree.splits.len();
                    tree.splits.push(Split { test: self.test(test)?, children: [Child::Leaf(0); 2] });
                    pending.extend([1, 0].map(|side| (children[side], depth + 1, Some((own, side)))));
                    Child::Split(own as u32)
                }
            };
            *parent.map_or(&mut tree.root, |(split, side)| &mut tree.splits[split].children[side]) = child;
        }
        Ok(tree)
    }

    fn test(&mut self, test: &Test) -> Result<u32> {
        let (feature, count) = (test.feature, self.features);
        ensure!(feature < count, "a node tests feature {feature}, and there are only {count}");
        let next = self.tests.len() as u32;
        Ok(self.tests.get(test).copied().unwrap_or_else(|| *self.tests.entry(test.clone()).or_insert(next)))
    }

    fn row(&mut self, values: &[f64]) -> Result<u32> {
        ensure!(values.len() == self.width, "a leaf has {} values, not {}", values.len(), self.width);
        let next = self.rows.len() as u32;
        Ok(*self.rows.entry(values.iter().map(|value| value.to_bits()).collect()).or_insert_with(|| {
            self.values.extend(values);
            next
        }))
    }

    /// The forest, and its table of leaves row by row.
    pub fn finish(mut self, reduction: Reduction) -> Result<(Forest, Vec<f64>)> {
        if self.rows.is_empty() {
            self.row(&vec![0.0; self.width])?;
        }
        let Self { features, outputs, width, trees, values, .. } = self;
        let mut tests = vec![Test::new(0, [], false); self.tests.len()];
        self.tests.into_iter().for_each(|(test, number)| tests[number as usize] = test);
        let (leaves, ranking) = (self.rows.len(), Ranking::of(&tests)?);
        Ok((Forest { features, outputs, leaves, width, reduction, trees, tests, ranking }, values))
    }
}
