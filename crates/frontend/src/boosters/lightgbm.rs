//! LightGBM's text file: lines of `key=value` for the model, and then for each tree.

use super::booster::{Booster, Learner, Link};
use crate::network::Trees;
use crate::problem::{Refusal, Result, ensure, refuse};
use crate::splits::{around, split};
use modelc_ir::Reduction;
use modelc_ir::forest::{Forest, ForestBuilder, TreeNode};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::str::FromStr;

/// A value of no greater size counts as zero.
const ZERO: f64 = 1e-35f32 as f64;

/// The bits of a split's `decision_type`.
const IS_CATEGORICAL: u8 = 1;
const MISSING_GOES_LEFT: u8 = 2;
const ZERO_IS_MISSING: u8 = 4;
const NAN_IS_MISSING: u8 = 8;

/// The lines of the header or of one tree. A line without `=` is a key without a value.
#[derive(Default)]
struct Section<'a>(HashMap<&'a str, &'a str>);

impl Section<'_> {
    fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.get(key).copied().unwrap_or_default().split_ascii_whitespace()
    }

    fn any_list<T: FromStr>(&self, key: &str) -> Result<Vec<T>> {
        self.words(key)
            .map(|word| word.parse().map_err(|_| Refusal::new(format!("{key} cannot hold {word:?}"))))
            .collect()
    }

    fn list<T: FromStr>(&self, key: &str, len: usize) -> Result<Vec<T>> {
        let list = self.any_list(key)?;
        ensure!(list.len() == len, "{key} has {} values, not {len}", list.len());
        Ok(list)
    }

    fn count(&self, key: &str) -> Result<usize> {
        Ok(self.list::<u32>(key, 1)?[0] as usize)
    }
}

pub(super) fn read(text: &str) -> Result<Booster> {
    let Some((model, tail)) = text.split_once("end of trees") else {
        refuse!("it ends before the line \"end of trees\"")
    };
    let mut sections = vec![Section::default()];
    for (key, value) in model.split(['\n', '\r']).map(|line| line.split_once('=').unwrap_or((line, ""))) {
        sections.extend((key.trim() == "Tree").then(Section::default));
        sections.last_mut().expect("the header is first").0.insert(key.trim(), value);
    }
    let (header, trees) = (&sections[0], &sections[1..]);
    let (features, outputs) = (header.count("max_feature_idx")? + 1, header.count("num_tree_per_iteration")?);
    let mut forest = ForestBuilder::new(features, outputs, 1)?;
    let listed = header.words("tree_sizes").count();
    ensure!(listed == 0 || listed == trees.len(), "it has {} trees, and its header lists {listed}", trees.len());
    ensure!(trees.len().is_multiple_of(outputs), "its {} trees are no whole rounds of {outputs}", trees.len());
    let rounds = if header.0.contains_key("average_output") { trees.len() / outputs } else { 1 };
    for (number, tree) in trees.iter().enumerate() {
        let nodes = nodes(tree, rounds as f64)
            .map_err(|own| Refusal { what: format!("in tree {number}, {}", own.what), ..own })?;
        forest.add_trees(&nodes, &[(0, number % outputs)])?;
    }
    let mut names: Vec<String> = header.list("feature_names", features)?;
    if names.iter().enumerate().all(|(number, name)| *name == format!("Column_{number}")) {
        names.clear();
    }
    let (trees, mut notes) = (Trees::of(forest, Reduction::Sum)?, Vec::new());
    let (link, categories) = (link(header, &mut notes)?, categories(header, tail, features, &mut notes)?);
    let (producer, thresholds) = ("LightGBM".into(), wide_thresholds(header, &trees.forest));
    let (learner, base) = (Learner::Trees(trees), Vec::new());
    Ok(Booster { producer, features, names, categories, thresholds, learner, base, link, notes })
}

/// What a feature was seen to be in training, from a word of `feature_infos`: `[least:greatest]`, its categories, or `none`.
fn seen(info: &str) -> impl Iterator<Item = f64> {
    info.split(['[', ':', ']']).filter_map(|number| number.parse().ok())
}

/// None unless the model was trained on numbers of 64 bits.
fn wide_thresholds(header: &Section, forest: &Forest) -> BTreeMap<usize, Vec<f64>> {
    let mut all = BTreeMap::<_, Vec<f64>>::new();
    if header.words("feature_infos").flat_map(seen).any(|number| f64::from(number as f32) != number) {
        forest.ranking.columns.iter().for_each(|own| all.entry(own.feature).or_default().extend(&own.bounds));
    }
    all.values_mut().for_each(|own| own.sort_unstable_by(f64::total_cmp));
    all
}

/// The splits, and then the leaves.
fn nodes(tree: &Section, rounds: f64) -> Result<Vec<TreeNode>> {
    if tree.words("is_linear").any(|word| word != "0") {
        return Err(
            Refusal::new("the leaves are linear models, which are not supported").help("train without linear_tree")
        );
    }
    let leaves: Vec<f64> = tree.list("leaf_value", tree.count("num_leaves")?.max(1))?;
    let splits = leaves.len() - 1;
    let (features, thresholds) = (tree.list::<usize>("split_feature", splits)?, tree.list::<f64>("threshold", splits)?);
    let (kinds, children) = (
        tree.list::<u8>("decision_type", splits)?,
        [tree.list::<i32>("left_child", splits)?, tree.list("right_child", splits)?],
    );
    let (ends, words) = (tree.any_list::<usize>("cat_boundaries")?, tree.any_list::<u32>("cat_threshold")?);
    ensure!(ends.is_sorted(), "its cat_boundaries do not rise");
    let mut sets = Vec::from_iter(ends.windows(2).map(|ends| words.get(ends[0]..ends[1])));
    let place = |child: i32| {
        let (kind, number, first, count) =
            if child < 0 { ("leaf", !child, splits, leaves.len()) } else { ("node", child, 0, splits) };
        ensure!((number as usize) < count, "{kind} {number} is out of range: there are {count}");
        Ok(first + number as usize)
    };
    let mut nodes = Vec::with_capacity(splits + leaves.len());
    for n in 0..splits {
        let children = [place(children[0][n])?, place(children[1][n])?];
        if kinds[n] & IS_CATEGORICAL == 0 {
            nodes.push(numerical(features[n], thresholds[n], kinds[n], children));
            continue;
        }
        let Some(set) = sets.get_mut(thresholds[n] as usize).and_then(Option::take) else {
            refuse!("the categories of node {n} are out of range, or are another node's")
        };
        nodes.push(categorical(features[n], set, children));
    }
    nodes.extend(leaves.iter().map(|value| TreeNode::Leaf(vec![value / rounds])));
    Ok(nodes)
}

fn numerical(feature: usize, threshold: f64, kind: u8, children: [usize; 2]) -> TreeNode {
    let goes_left = |x: f64| {
        let is_zero = x.is_nan() || x.abs() <= ZERO;
        match is_zero && kind & ZERO_IS_MISSING != 0 || x.is_nan() && kind & NAN_IS_MISSING != 0 {
            true => kind & MISSING_GOES_LEFT != 0,
            false => (if is_zero { 0.0 } else { x }) <= threshold,
        }
    };
    split(feature, [threshold, (-ZERO).next_down(), ZERO], goes_left, children)
}

/// A value loses its fraction, so all between -1 and 1 is category 0.
fn categorical(feature: usize, set: &[u32], children: [usize; 2]) -> TreeNode {
    let has = |category: usize| set.get(category / 32).is_some_and(|word| word >> (category % 32) & 1 == 1);
    let changes = (1..=32 * set.len()).filter(|&category| has(category) != has(category - 1));
    let edges = changes.flat_map(|category| around(category as f64)).chain([-1.0]);
    split(feature, edges, |x| x > -1.0 && has(x as usize), children)
}

fn link(header: &Section, notes: &mut Vec<String>) -> Result<Link> {
    let slope = || {
        let given = header.words("objective").find_map(|word| word.strip_prefix("sigmoid:")?.parse().ok());
        given.map(Link::Sigmoid).ok_or_else(|| Refusal::new("its objective does not give the sigmoid's slope"))
    };
    Ok(match header.words("objective").next().unwrap_or("custom") {
        "regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape" => {
            if header.words("objective").any(|word| word == "sqrt") { Link::Square } else { Link::Identity }
        }
        "lambdarank" | "rank_xendcg" => Link::Identity,
        "poisson" | "gamma" | "tweedie" => Link::Exp,
        "binary" | "multiclassova" => slope()?,
        "multiclass" => Link::Softmax,
        "cross_entropy" => Link::Sigmoid(1.0),
        "cross_entropy_lambda" => Link::Softplus,
        "custom" => {
            notes.push("the model was trained with a custom objective, so its output is the raw score".into());
            Link::Identity
        }
        other => {
            return Err(Refusal::new(format!("its objective {other:?} is unknown"))
                .help("to get raw scores, delete the line that starts with objective="));
        }
    })
}

/// The Python package stores the categories of each column of a data frame that had some, but not which columns those were.
fn categories(
    header: &Section,
    tail: &str,
    features: usize,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<usize, Vec<String>>> {
    let after = |start: &str| tail.split(['\n', '\r']).find_map(|line| line.trim().strip_prefix(start));
    let lists = serde_json::from_str::<Option<Vec<Vec<Value>>>>(after("pandas_categorical:").unwrap_or("null"));
    let lists =
        lists.map_err(|error| Refusal::new(format!("its pandas_categorical is damaged: {error}")))?.unwrap_or_default();
    let listed = after("[categorical_feature:").unwrap_or_default().trim_end_matches(']').split(',');
    let declared = listed.filter_map(|number| number.trim().parse().ok()).collect();
    let infos = Vec::from_iter(header.words("feature_infos").chain(std::iter::repeat("none")).take(features));
    let Some(columns) = columns(&infos, &declared, &Vec::from_iter(lists.iter().map(Vec::len))) else {
        let doubt = "the file does not tell which features its pandas categories belong to";
        notes.push(format!("{doubt}, so give those as their codes"));
        return Ok(BTreeMap::new());
    };
    let text = |value: &Value| match value.as_f64().filter(|_| value.is_f64()) {
        Some(number) => number.to_string(),
        None => value.as_str().map_or_else(|| value.to_string(), String::from),
    };
    Ok(columns.into_iter().zip(lists.iter().map(|list| list.iter().map(text).collect())).collect())
}

/// The features that have so many categories each, in order, if only one choice fits the codes that training saw.
fn columns(infos: &[&str], declared: &BTreeSet<usize>, counts: &[usize]) -> Option<Vec<usize>> {
    let is_declared = |feature: usize| declared.contains(&feature) || !infos[feature].starts_with(['[', 'n']);
    // Ordered categories are trained on as plain numbers.
    let fits = |feature: usize, count: usize| match is_declared(feature) {
        true => seen(infos[feature]).all(|code| code < count as f64),
        false => seen(infos[feature]).eq([0.0, count as f64 - 1.0]),
    };
    let only_choice = |features: &[usize]| {
        let (mut forward, mut backward) = (features.iter().copied(), features.iter().copied().rev());
        let first = counts.iter().map(|&count| forward.find(|&own| fits(own, count))).collect::<Option<Vec<_>>>()?;
        let last = counts.iter().rev().map(|&count| backward.find(|&own| fits(own, count)));
        last.eq(first.iter().rev().copied().map(Some)).then_some(first)
    };
    let all = Vec::from_iter(0..infos.len());
    only_choice(&Vec::from_iter(all.iter().copied().filter(|&own| is_declared(own)))).or_else(|| only_choice(&all))
}
