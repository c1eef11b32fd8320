//! XGBoost's model, which is one document whether it was saved as JSON or as UBJSON.

use super::booster::{Booster, LEAST_GAP, Learner, Link};
use crate::network::Trees;
use crate::problem::{Refusal, Result, ensure, refuse};
use crate::splits::{around, split};
use modelc_ir::forest::{ForestBuilder, TreeNode};
use modelc_ir::{Reduction, Tensor};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The last release whose files and predictions were compared.
const LAST_KNOWN: [f64; 2] = [3.0, 4.0];

/// XGBoost writes `NaN` and `Infinity` as bare words, which JSON lacks. They are read as texts.
pub(super) fn json(text: &str) -> Result<Value> {
    let mut quoted = String::with_capacity(text.len());
    let (mut rest, mut is_in_text) = (text, false);
    while let Some(at) = rest.find(if is_in_text { ['"', '\\', '"'] } else { ['"', 'N', 'I'] }) {
        let word = ["NaN", "Infinity"].into_iter().find(|word| rest[at..].starts_with(word));
        let is_escape = rest[at..].starts_with("\\\\") || rest[at..].starts_with("\\\"");
        let (before, after) = rest.split_at(at + word.map_or(1 + usize::from(is_escape), str::len));
        if word.is_some() {
            let start = rest[..at].strip_suffix('-').map_or(at, str::len);
            quoted.extend([&before[..start], "\"", &before[start..], "\""]);
        } else {
            quoted.push_str(before);
        }
        (is_in_text, rest) = (is_in_text != rest[at..].starts_with('"'), after);
    }
    serde_json::from_str(&(quoted + rest)).map_err(|error| Refusal::new(format!("its JSON is damaged: {error}")))
}

/// Parameters are numbers in quotes, and flags were once `true` and `false`.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_bool().map(f64::from)).or_else(|| value.as_str()?.trim().parse().ok())
}

/// One that is left out is empty.
fn numbers(object: &Value, key: &str) -> Result<Vec<f64>> {
    let list = object[key].as_array().into_iter().flatten().map(number).collect::<Option<_>>();
    list.ok_or_else(|| Refusal::new(format!("{key} holds something that is no number")))
}

fn list(object: &Value, key: &str, len: usize) -> Result<Vec<f64>> {
    let list = numbers(object, key)?;
    ensure!(list.len() == len, "{key} has {} values, not {len}", list.len());
    Ok(list)
}

/// Every float of the model has 32 bits.
fn single(value: f64) -> f64 {
    f64::from(value as f32)
}

fn index(value: f64) -> Result<usize> {
    ensure!(value >= 0.0 && value.fract() == 0.0, "the index {value} is out of range");
    Ok(value as usize)
}

/// One that is left out is zero.
fn count(object: &Value, key: &str) -> Result<usize> {
    let count = if object[key].is_null() { Some(0.0) } else { number(&object[key]) };
    let count = count.and_then(|count| index(count).ok()).filter(|&count| count <= u32::MAX as usize);
    count.ok_or_else(|| Refusal::new(format!("{key} cannot be {}", object[key])))
}

pub(super) fn read(document: &Value) -> Result<Booster> {
    let learner = &document["learner"];
    let (parameters, booster) = (&learner["learner_model_param"], &learner["gradient_booster"]);
    let outputs = count(parameters, "num_class")?.max(count(parameters, "num_target")?).max(1);
    let (features, version) = (count(parameters, "num_feature")?, numbers(document, "version")?);
    let (link, to_margin) = objective(&learner["objective"]["name"], outputs, &version)?;
    let scores = parameters["base_score"].as_str().unwrap_or_default().trim_matches(['[', ']']).split(',');
    let base = scores.map(|score| score.trim().parse().ok().map(single).map(to_margin)).collect::<Option<Vec<_>>>();
    let Some(mut base) = base.filter(|base| base.len() == 1 || base.len() == outputs) else {
        refuse!("base_score cannot be {}", parameters["base_score"])
    };
    if let Link::Rising(_) = link {
        let gaps = base.windows(2).map(|pair| (pair[1] - pair[0] - f64::from(LEAST_GAP)).max(LEAST_GAP.into()));
        base = base[..1].iter().copied().chain(gaps.map(|gap| gap + (-(-gap).exp_m1()).ln())).collect();
    }
    let (model, mut notes) = (&booster.get("gbtree").unwrap_or(booster)["model"], Vec::new());
    let learned = match booster["name"].as_str().unwrap_or_default() {
        "gbtree" | "dart" => {
            // DART's weights moved into the model with release 3.4.
            let weights = numbers(if booster.get("weight_drop").is_some() { booster } else { model }, "weight_drop")?;
            let most = counted_trees(&learner["attributes"], model, outputs, &mut notes)?;
            Learner::Trees(trees(model, weights, most, [features, outputs])?)
        }
        "gblinear" => {
            let weights = list(model, "weights", (features + 1).saturating_mul(outputs))?;
            let (weights, biases) = weights.split_at(features * outputs);
            // This booster takes the first base score for every output.
            base = biases.iter().map(|bias| bias + base[0]).collect();
            Learner::Plane(Tensor::new([features, outputs], weights.iter().map(|&weight| weight as f32).collect()))
        }
        other => refuse!("its booster {other:?} is unknown"),
    };
    let names = learner["feature_names"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let names = Vec::from_iter(names.map(String::from));
    ensure!(names.is_empty() || names.len() == features, "it names {} features, and has {features}", names.len());
    let producer = format!("XGBoost {}", Vec::from_iter(version.iter().map(f64::to_string)).join("."));
    if version.iter().take(2).gt(&LAST_KNOWN) {
        notes.push(format!("{producer} is newer than this modelc, so compare a few of its predictions"));
    }
    let categories = categories(&model["cats"], features)?;
    // Until then, its Python package counted their letters, and stored that many bytes.
    if version[..] < [3.0, 4.0][..] && categories.values().flatten().any(|text| !text.is_ascii()) {
        notes.push("XGBoost may have cut up the categories that are not ASCII; `inspect --json` lists them".into());
    }
    let mut kinds = learner["feature_types"].as_array().into_iter().flatten().zip(&names).enumerate();
    if let Some((_, (_, name))) = kinds.find(|(n, (kind, _))| *kind == "c" && !categories.contains_key(n)) {
        notes.push(format!("the file does not list the categories of features such as {name:?}, so give their codes"));
    }
    let thresholds = BTreeMap::new();
    Ok(Booster { producer, features, names, categories, thresholds, learner: learned, base, link, notes })
}

/// After early stopping, the estimators for scikit-learn predict with the trees up to the best round, and a `Booster` with
/// all. A file tells which of them saved it.
fn counted_trees(attributes: &Value, model: &Value, outputs: usize, notes: &mut Vec<String>) -> Result<usize> {
    // Old releases name a best round also where nothing was scored.
    if attributes["best_score"].is_null() {
        return Ok(usize::MAX);
    }
    let rounds = count(attributes, "best_iteration")? + 1;
    let each = count(&model["gbtree_model_param"], "num_parallel_tree")?.saturating_mul(outputs);
    let listed = numbers(model, "iteration_indptr")?.get(rounds).copied().map(index).transpose()?;
    let best = listed.or((each > 0).then(|| rounds.saturating_mul(each)));
    if let Some(best) = best.filter(|_| attributes.get("scikit_learn").is_some()) {
        return Ok(best);
    }
    if best.is_none_or(|best| best < model["trees"].as_array().map_or(0, Vec::len)) {
        let help = format!("to stop at the best iteration, save booster[:{rounds}]");
        notes.push(format!("all trees count, as in Booster.predict; {help}"));
    }
    Ok(usize::MAX)
}

/// What makes a margin of the base score.
type ToMargin = fn(f64) -> f64;

fn objective(name: &Value, outputs: usize, version: &[f64]) -> Result<(Link, ToMargin)> {
    let logit: ToMargin = |share| (share / (1.0 - share)).ln();
    Ok(match name.as_str().unwrap_or_default() {
        "binary:logitraw" if version < &[1.0, 3.0, 1.0] => (Link::Identity, logit),
        "reg:quantileerror" if version >= &[3.0, 4.0] && outputs > 1 => (Link::Sorted(outputs), |score| score),
        "reg:expectileerror" => (Link::Rising(outputs), |score| score),
        "reg:squarederror"
        | "reg:linear"
        | "reg:squaredlogerror"
        | "reg:pseudohubererror"
        | "reg:absoluteerror"
        | "reg:quantileerror"
        | "binary:logitraw"
        | "rank:pairwise"
        | "rank:ndcg"
        | "rank:map" => (Link::Identity, |score| score),
        "reg:logistic" | "binary:logistic" => (Link::Sigmoid(1.0), logit),
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => (Link::Exp, f64::ln),
        "binary:hinge" => (Link::Step, |score| score),
        "multi:softmax" => (Link::Best, |score| score),
        "multi:softprob" => (Link::Softmax, |score| score),
        _ => {
            return Err(Refusal::new(format!("its objective {name} is unknown"))
                .help("export the model to ONNX, or train it with one of XGBoost's own objectives"));
        }
    })
}

/// DART has a weight for each tree, but for those that were added without it.
fn trees(model: &Value, weights: Vec<f64>, most: usize, [features, outputs]: [usize; 2]) -> Result<Trees> {
    let Some(trees) = model["trees"].as_array() else {
        return Err(Refusal::new("it has no trees").help("save the model with save_model, not save_config"));
    };
    ensure!(weights.len() <= trees.len(), "it has {} weights for {} trees", weights.len(), trees.len());
    let width = trees.first().map_or(Ok(1), |tree| count(&tree["tree_param"], "size_leaf_vector"))?.max(1);
    let mut forest = ForestBuilder::new(features, outputs, width)?;
    for (number, (tree, output)) in trees.iter().zip(list(model, "tree_info", trees.len())?).take(most).enumerate() {
        let nodes = nodes(tree, width, weights.get(number).copied().unwrap_or(1.0));
        let nodes = nodes.map_err(|own| Refusal::new(format!("in tree {number}, {}", own.what)))?;
        forest.add_trees(&nodes, &[(0, index(output)?)])?;
    }
    Trees::of(forest, Reduction::Sum)
}

fn nodes(tree: &Value, width: usize, weight: f64) -> Result<Vec<TreeNode>> {
    let left = numbers(tree, "left_children")?;
    let [right, features, thresholds, defaults] =
        ["right_children", "split_indices", "split_conditions", "default_left"].map(|key| list(tree, key, left.len()));
    let (right, features, thresholds, defaults, sets) = (right?, features?, thresholds?, defaults?, sets(tree)?);
    let kinds = numbers(tree, "split_type")?;
    // Newer files list the vectors of the leaves alone, and number them in place of a right child.
    let are_numbered = width > 1 && tree.get("leaf_weights").is_some();
    let values = match width {
        1 => thresholds.clone(),
        _ => numbers(tree, if are_numbered { "leaf_weights" } else { "base_weights" })?,
    };
    let leaf_count = left.iter().filter(|&&child| child == -1.0).count();
    ensure!(leaf_count <= values.len() / width, "its {leaf_count} leaves have only {} values", values.len());
    let node = |n: usize| {
        if left[n] == -1.0 {
            let own = values.chunks_exact(width).nth(if are_numbered { index(right[n])? } else { n });
            let Some(own) = own else { refuse!("the values of leaf {n} are out of range") };
            return Ok(TreeNode::Leaf(own.iter().map(|&value| single(value) * weight).collect()));
        }
        let (feature, children, threshold) =
            (index(features[n])?, [index(left[n])?, index(right[n])?], single(thresholds[n]));
        let or_default = |x: f64, goes_left: bool| if x.is_nan() { defaults[n] != 0.0 } else { goes_left };
        if kinds.get(n).is_none_or(|&kind| kind == 0.0) {
            return Ok(split(feature, around(threshold), |x| or_default(x, x < threshold), children));
        }
        let Some(set) = sets.get(&n) else { refuse!("node {n} has no categories") };
        let edges = set.iter().flat_map(|&own| [own as f64, own as f64 + 1.0]).map(f64::next_down);
        Ok(split(feature, edges, |x| or_default(x, x < 0.0 || !set.contains(&(x as usize))), children))
    };
    (0..left.len()).map(node).collect()
}

/// For each categorical node, the categories that go right.
fn sets(tree: &Value) -> Result<HashMap<usize, BTreeSet<usize>>> {
    let (nodes, all) = (numbers(tree, "categories_nodes")?, numbers(tree, "categories")?);
    let (starts, sizes) =
        (list(tree, "categories_segments", nodes.len())?, list(tree, "categories_sizes", nodes.len())?);
    let (mut sets, mut end) = (HashMap::new(), 0);
    for ((node, start), size) in nodes.into_iter().zip(starts).zip(sizes) {
        let (start, size) = (index(start)?, index(size)?);
        let Some(own) = all.get(start..start.saturating_add(size)).filter(|_| start >= end) else {
            refuse!("the categories of node {node} are out of range, or are another node's")
        };
        end = start + size;
        sets.insert(index(node)?, own.iter().map(|&category| index(category)).collect::<Result<_>>()?);
    }
    Ok(sets)
}

/// Those of the data frame that it was trained on: for each feature its numbers, or its texts as bytes and offsets.
fn categories(stored: &Value, features: usize) -> Result<BTreeMap<usize, Vec<String>>> {
    let mut all = BTreeMap::new();
    for (feature, own) in stored["enc"].as_array().into_iter().flatten().take(features).enumerate() {
        let (values, ends) = (numbers(own, "values")?, numbers(own, "offsets")?);
        ensure!(ends.is_sorted(), "the categories of feature {feature} are out of order");
        let bytes = Vec::from_iter(values.iter().map(|&byte| byte as i64 as u8));
        let text =
            |ends: &[f64]| Some(String::from_utf8_lossy(bytes.get(ends[0] as usize..ends[1] as usize)?).into_owned());
        let texts = if ends.is_empty() {
            Some(values.iter().map(f64::to_string).collect())
        } else {
            ends.windows(2).map(text).collect()
        };
        let Some(texts): Option<Vec<_>> = texts else {
            refuse!("the categories of feature {feature} are out of range")
        };
        all.extend((!texts.is_empty()).then_some((feature, texts)));
    }
    Ok(all)
}
