//! Both generations of tree ensembles.

use super::scores::{TRANSFORMS, both_classes, classes, label, predictions, transformed};
use super::*;
use crate::network::Trees;
use crate::splits::{around, split};
use modelc_ir::forest::{ForestBuilder, TreeNode};
use std::collections::{BTreeSet, HashMap};

pub(in crate::operators) const OPERATORS: &[Operator] = &[
    Operator::new("TreeEnsemble", 5, Floats, ensemble).in_domain(ML),
    Operator::many("TreeEnsembleClassifier", 1, Numbers, classifier).in_domain(ML),
    Operator::new("TreeEnsembleRegressor", 1, Numbers, regressor).in_domain(ML),
];

/// In the order of their numbers.
const MODES: [&str; 7] =
    ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER"];
const AGGREGATES: [&str; 4] = ["AVERAGE", "SUM", "MIN", "MAX"];
/// The leaves of all trees, once each has a value for every output of its tree.
const MOST_LEAF_VALUES: usize = 1 << 28;

/// A node as both generations have it.
enum Listed {
    Branch(Branch),
    /// What it gives to which outputs.
    Leaf(Vec<(usize, f64)>),
}

struct Branch {
    feature: usize,
    mode: &'static str,
    /// The threshold, or the members.
    values: Vec<f64>,
    missing_is_true: bool,
    /// Where a true test leads, and where a false one does.
    children: [usize; 2],
}

impl Branch {
    fn node(&self) -> TreeNode {
        let mut values = Vec::from_iter(self.values.iter().map(|value| value + 0.0));
        values.sort_unstable_by(f64::total_cmp);
        let is_true = |x: f64| match self.mode {
            _ if x.is_nan() => self.missing_is_true || self.mode == "BRANCH_NEQ",
            "BRANCH_LEQ" => x <= values[0],
            "BRANCH_LT" => x < values[0],
            "BRANCH_GTE" => x >= values[0],
            "BRANCH_GT" => x > values[0],
            mode => values.binary_search_by(|own| own.total_cmp(&(x + 0.0))).is_ok() != (mode == "BRANCH_NEQ"),
        };
        split(self.feature, values.iter().flat_map(|&value| around(value)), is_true, self.children)
    }
}

/// Exporters spell a set as a chain of tests for equality that all lead to one node. The first takes in the others.
fn join_chains(nodes: &mut [Listed]) {
    let link = |nodes: &[Listed], number: usize| match nodes.get(number) {
        Some(Listed::Branch(own)) if own.mode == "BRANCH_EQ" => Some((own.feature, own.children)),
        _ => None,
    };
    for number in 0..nodes.len() {
        while let Some((feature, [yes, no])) = link(nodes, number)
            && link(nodes, no).is_some_and(|(other, [also, _])| (other, also) == (feature, yes))
            && let Ok([Listed::Branch(own), Listed::Branch(next)]) = nodes.get_disjoint_mut([number, no])
        {
            if own.values.len() < next.values.len() {
                std::mem::swap(&mut own.values, &mut next.values);
            }
            own.values.append(&mut next.values);
            (own.missing_is_true, own.children[1]) = (own.missing_is_true || next.missing_is_true, next.children[1]);
            // Whatever else leads there now meets a cycle, and is refused.
            (next.mode, next.children) = ("BRANCH_MEMBER", [no; 2]);
        }
    }
}

/// For each root, the output that all its leaves go to. None if some tree has several.
fn sole_outputs(nodes: &[Listed], roots: &[usize]) -> Option<Vec<usize>> {
    let mut is_seen = vec![false; nodes.len()];
    let sole = |&root: &usize| {
        let (mut pending, mut outputs) = (vec![root], BTreeSet::new());
        while let Some(number) = pending.pop() {
            match nodes.get(number) {
                Some(Listed::Leaf(votes)) => outputs.extend(votes.iter().take(2).map(|&(output, _)| output)),
                Some(Listed::Branch(own)) if !std::mem::replace(&mut is_seen[number], true) => {
                    pending.extend(own.children)
                }
                _ => {}
            }
        }
        (outputs.len() <= 1).then(|| outputs.first().copied().unwrap_or(0))
    };
    let has_one_vote = |node: &Listed| !matches!(node, Listed::Leaf(votes) if votes.len() > 1);
    nodes.iter().all(has_one_vote).then(|| roots.iter().map(sole).collect()).flatten()
}

fn grown(mut nodes: Vec<Listed>, roots: &[usize], [features, outputs]: [usize; 2], aggregate: &str) -> Result<Trees> {
    let (reduction, nothing, combine): (_, _, fn(f64, f64) -> f64) = match aggregate {
        "MIN" => (Reduction::Min, f64::INFINITY, f64::min),
        "MAX" => (Reduction::Max, f64::NEG_INFINITY, f64::max),
        _ => (Reduction::Sum, 0.0, |a, b| a + b),
    };
    join_chains(&mut nodes);
    let (width, firsts) = sole_outputs(&nodes, roots).map_or((outputs, vec![0; roots.len()]), |firsts| (1, firsts));
    let mut forest = ForestBuilder::new(features, outputs, width)?;
    ensure!(nodes.len() / 2 * width <= MOST_LEAF_VALUES, "its leaves pass the limit of 2^28 values");
    let node = |node: &Listed| match node {
        Listed::Branch(branch) => Ok(branch.node()),
        Listed::Leaf(votes) => {
            let mut values = vec![nothing; width];
            for &(output, weight) in votes {
                ensure!(output < outputs, "a leaf goes to output {output}, and there are only {outputs}");
                values[output % width] = combine(values[output % width], weight);
            }
            Ok(TreeNode::Leaf(values))
        }
    };
    let nodes = nodes.iter().map(node).collect::<Result<Vec<_>>>()?;
    forest.add_trees(&nodes, &Vec::from_iter(roots.iter().copied().zip(firsts)))?;
    Trees::of(forest, reduction)
}

fn scores(g: &mut Builder, x: ValueId, ty: ElementType, trees: &Trees, aggregate: &str) -> Result<ValueId> {
    if g.is_replaceable {
        return Err(Refusal::new("the layout of trees follows from their training, so they cannot be replaced")
            .help("leave out --replaceable, and build the retrained model anew"));
    }
    let Trees { forest, leaves } = trees;
    let leaves = table(g, ty, &[forest.leaves, forest.width], leaves)?;
    let scores = g.op(Op::Forest(forest.clone()), &[x, leaves])?;
    Ok(match aggregate {
        "SUM" => scores,
        "AVERAGE" => g.map([scores], |[sum]| sum / forest.trees.len().max(1) as f64)?,
        // An output that no leaf went to is zero.
        _ => g.map([scores], |[best]| best.abs().equals(f64::INFINITY).select(best.like(0.0), best))?,
    })
}

/// A list with an item for each of `len` nodes or leaves.
fn each<T>(name: &str, list: Vec<T>, len: usize) -> Result<Vec<T>> {
    ensure!(list.len() == len, "its {name} has {} items, and the lists beside it have {len}", list.len());
    Ok(list)
}

fn indices(node: &Node, name: &'static str, len: usize) -> Result<Vec<usize>> {
    // A leaf may have anything here, and any other node is then out of range.
    let list = node.get::<Vec<i64>>(name)?.unwrap_or_default();
    each(name, list.into_iter().map(|own| usize::try_from(own).unwrap_or(usize::MAX)).collect(), len)
}

fn missing_ways(node: &Node, len: usize) -> Result<Vec<f64>> {
    let (name, ways) = ("nodes_missing_value_tracks_true", numbers(node, "nodes_missing_value_tracks_true")?);
    if ways.is_empty() { Ok(vec![0.0; len]) } else { each(name, ways, len) }
}

/// The nodes of the first generation, and their roots. `votes` names the lists of trees, nodes and outputs.
fn listed(node: &Node, votes: [&'static str; 3], weights: &[f64]) -> Result<(Vec<Listed>, Vec<usize>)> {
    node.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
    let modes = node.get::<Vec<&str>>("nodes_modes")?.unwrap_or_default();
    let names = ["nodes_treeids", "nodes_nodeids", "nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids"];
    let [trees, ids, features, yes, no] = names.map(|name| indices(node, name, modes.len()));
    let (trees, ids, features, children) = (trees?, ids?, features?, [yes?, no?]);
    let values = each("nodes_values", numbers_or_tensor(node, "nodes_values", "nodes_values_as_tensor")?, modes.len())?;
    let ways = missing_ways(node, modes.len())?;
    let numbers: HashMap<_, _> = (0..modes.len()).map(|number| ((trees[number], ids[number]), number)).collect();
    ensure!(numbers.len() == modes.len(), "two of its nodes have the same tree and id");
    let find = |tree: usize, id: usize| {
        let absent =
            || Refusal::new(format!("in tree {tree}, node {} is out of range: no node has that id", id as isize));
        numbers.get(&(tree, id)).copied().ok_or_else(absent)
    };
    let (mut nodes, mut is_child) = (Vec::new(), vec![false; modes.len()]);
    for (n, &given) in modes.iter().enumerate() {
        let Some(mode) = MODES[..6].iter().copied().find(|&mode| mode == given) else {
            ensure!(given == "LEAF", "a node has the unknown mode {given:?}");
            nodes.push(Listed::Leaf(Vec::new()));
            continue;
        };
        let children = [find(trees[n], children[0][n])?, find(trees[n], children[1][n])?];
        children.into_iter().for_each(|child| is_child[child] = true);
        let (feature, values, missing_is_true) = (features[n], vec![values[n]], ways[n] != 0.0);
        nodes.push(Listed::Branch(Branch { feature, mode, values, missing_is_true, children }));
    }
    let [vote_trees, vote_ids, outputs] = votes.map(|name| indices(node, name, weights.len()));
    for (((tree, id), output), &weight) in vote_trees?.into_iter().zip(vote_ids?).zip(outputs?).zip(weights) {
        if let Listed::Leaf(votes) = &mut nodes[find(tree, id)?] {
            votes.push((output, weight));
        }
    }
    // A tree starts at its first node that is nobody's child. One that has none is a cycle, which is then found.
    let (mut starts, mut rooted) = (Vec::from_iter(0..nodes.len()), BTreeSet::new());
    starts.sort_by_key(|&number| is_child[number]);
    starts.retain(|&number| rooted.insert(trees[number]));
    Ok((nodes, starts))
}

fn regressor(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let ((x, features), outputs) = (rows(g, node)?, node.required("n_targets")?);
    let aggregate = node.choice("aggregate_function", &["SUM", "AVERAGE", "MIN", "MAX"])?;
    let weights = numbers_or_tensor(node, "target_weights", "target_weights_as_tensor")?;
    let (nodes, roots) = listed(node, ["target_treeids", "target_nodeids", "target_ids"], &weights)?;
    let sums = scores(g, x, F32, &grown(nodes, &roots, [features, outputs], aggregate)?, aggregate)?;
    let scores = shifted(g, sums, "base_values", &numbers_or_tensor(node, "base_values", "base_values_as_tensor")?)?;
    predictions(g, node, scores)
}

fn classifier(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let ((x, features), classes) = (rows(g, node)?, classes(node, "classlabels_int64s")?);
    let weights = numbers_or_tensor(node, "class_weights", "class_weights_as_tensor")?;
    let base = numbers_or_tensor(node, "base_values", "base_values_as_tensor")?;
    let (mut nodes, roots) = listed(node, ["class_treeids", "class_nodeids", "class_ids"], &weights)?;
    // Of two classes, exporters give only the second one's scores, and under either number.
    let is_binary = classes.len() == 2 && BTreeSet::from_iter(indices(node, "class_ids", weights.len())?).len() == 1;
    for node in nodes.iter_mut().filter(|_| is_binary) {
        if let Listed::Leaf(votes) = node {
            votes.iter_mut().for_each(|(class, _)| *class = 0);
        }
    }
    let (outputs, base) =
        if is_binary { (1, &base[base.len().saturating_sub(1)..]) } else { (classes.len(), &base[..]) };
    let sums = scores(g, x, F32, &grown(nodes, &roots, [features, outputs], "SUM")?, "SUM")?;
    let mut scores = shifted(g, sums, "base_values", base)?;
    if is_binary {
        let is_plain = matches!(node.choice("post_transform", TRANSFORMS)?, "NONE" | "PROBIT");
        let are_shares = is_plain && weights.iter().all(|&weight| weight >= 0.0);
        scores = both_classes(g, scores, are_shares.into())?;
    }
    Ok(vec![label(g, scores, &classes)?, predictions(g, node, scores)?])
}

fn by_number(node: &Node, name: &'static str, default: usize, words: &[&'static str]) -> Result<&'static str> {
    let number = node.get(name)?.unwrap_or(default);
    words.get(number).copied().ok_or_else(|| Refusal::new(format!("its {name} cannot be {number}")))
}

fn ensemble(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let ((x, features), aggregate) = (rows(g, node)?, by_number(node, "aggregate_function", 1, &AGGREGATES)?);
    let trees = match node.get::<&Trees>(Trees::ATTRIBUTE)? {
        Some(read) => read.clone(),
        None => {
            let (nodes, roots) = branches_and_leaves(node)?;
            grown(nodes, &roots, [features, node.required("n_targets")?], aggregate)?
        }
    };
    let scores = scores(g, x, g[x].ty, &trees, aggregate)?;
    transformed(g, scores, by_number(node, "post_transform", 0, TRANSFORMS)?)
}

/// The nodes of the second generation, with the leaves after the branches, and their roots.
fn branches_and_leaves(node: &Node) -> Result<(Vec<Listed>, Vec<usize>)> {
    node.ignore(&["nodes_hitrates"]);
    let floats = |name| {
        Ok::<_, Refusal>(
            node.get::<Tensor>(name)?.iter().flat_map(Tensor::iter).map(Scalar::to_f64).collect::<Vec<_>>(),
        )
    };
    let (modes, weights, members) = (floats("nodes_modes")?, floats("leaf_weights")?, floats("membership_values")?);
    let names = ["nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids", "nodes_trueleafs", "nodes_falseleafs"];
    let [features, yes, no, yes_is_leaf, no_is_leaf] = names.map(|name| indices(node, name, modes.len()));
    let (features, children, are_leaves) = (features?, [yes?, no?], [yes_is_leaf?, no_is_leaf?]);
    let (values, ways) =
        (each("nodes_splits", floats("nodes_splits")?, modes.len())?, missing_ways(node, modes.len())?);
    let place = |id: usize, is_leaf: bool| {
        let (kind, first, count) =
            if is_leaf { ("leaf", modes.len(), weights.len()) } else { ("node", 0, modes.len()) };
        ensure!(id < count, "{kind} {} is out of range: there are {count}", id as isize);
        Ok(first + id)
    };
    let (mut nodes, mut sets) = (Vec::new(), members.split(|member| member.is_nan()));
    for (n, &mode) in modes.iter().enumerate() {
        let Some(&mode) = MODES.get(mode as usize) else { refuse!("a node has the unknown mode {mode}") };
        let Some(values) = (if mode == "BRANCH_MEMBER" { sets.next() } else { Some(&values[n..=n]) }) else {
            refuse!("its membership_values have fewer sets than its nodes need")
        };
        let [yes, no] = [0, 1].map(|side| place(children[side][n], are_leaves[side][n] != 0));
        let (feature, values, missing_is_true) = (features[n], values.to_vec(), ways[n] != 0.0);
        nodes.push(Listed::Branch(Branch { feature, mode, values, missing_is_true, children: [yes?, no?] }));
    }
    let votes = indices(node, "leaf_targetids", weights.len())?.into_iter().zip(&weights);
    nodes.extend(votes.map(|(output, &weight)| Listed::Leaf(vec![(output, weight)])));
    let roots = node.required::<Vec<usize>>("tree_roots")?.into_iter().map(|root| place(root, false));
    Ok((nodes, roots.collect::<Result<_>>()?))
}
