//! XGBoost's model, which is one document whether it was saved as JSON or as UBJSON.

use super::booster::{Booster, Learner, Link};
use crate::network::Trees;
use crate::problem::{Refusal, Result, ensure, refuse};
use crate::splits::{around, split};
use modelc_ir::forest::{ForestBuilder, TreeNode};
use modelc_ir::{Reduction, Tensor};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};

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
    let (features, (link, to_margin)) = (count(parameters, "num_feature")?, objective(&learner["objective"]["name"])?);
    let scores = parameters["base_score"].as_str().unwrap_or_default().trim_matches(['[', ']']).split(',');
    let base = scores.map(|score| score.trim().parse().ok().map(single).map(to_margin)).collect::<Option<Vec<_>>>();
    let Some(mut base) = base.filter(|base| base.len() == 1 || base.len() == outputs) else {
        refuse!("base_score cannot be {}", parameters["base_score"])
    };
    let model = &booster.get("gbtree").unwrap_or(booster)["model"];
    let learned = match booster["name"].as_str().unwrap_or_default() {
        "gbtree" | "dart" => Learner::Trees(trees(model, numbers(booster, "weight_drop")?, features, outputs)?),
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
    let version = Vec::from_iter(numbers(document, "version")?.iter().map(f64::to_string)).join(".");
    let stopped = number(&learner["attributes"]["best_iteration"]).map(|best| {
        let kept = best + 1.0;
        format!("all trees count, as in Booster.predict; to stop at the best iteration, save booster[:{kept}]")
    });
    let (producer, categories) = (format!("XGBoost {version}"), categories(&model["cats"], features)?);
    // Its Python package counts their letters, and then stores that many bytes.
    let doubt = "XGBoost may have cut up the categories that are not ASCII; `inspect --json` lists them";
    let is_in_doubt = categories.values().flatten().any(|text| !text.is_ascii());
    let notes = stopped.into_iter().chain(is_in_doubt.then(|| doubt.into())).collect();
    Ok(Booster { producer, features, names, categories, learner: learned, base, link, notes })
}

/// What makes a margin of the base score.
type ToMargin = fn(f64) -> f64;

fn objective(name: &Value) -> Result<(Link, ToMargin)> {
    Ok(match name.as_str().unwrap_or_default() {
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
        "reg:logistic" | "binary:logistic" => (Link::Sigmoid(1.0), |share| (share / (1.0 - share)).ln()),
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

/// DART has a weight for each tree.
fn trees(model: &Value, weights: Vec<f64>, features: usize, outputs: usize) -> Result<Trees> {
    let Some(trees) = model["trees"].as_array() else {
        return Err(Refusal::new("it has no trees").help("save the model with save_model, not save_config"));
    };
    ensure!(
        weights.is_empty() || weights.len() == trees.len(),
        "it has {} weights for {} trees",
        weights.len(),
        trees.len()
    );
    let width = trees.first().map_or(Ok(1), |tree| count(&tree["tree_param"], "size_leaf_vector"))?.max(1);
    let mut forest = ForestBuilder::new(features, outputs, width)?;
    for (number, (tree, output)) in trees.iter().zip(list(model, "tree_info", trees.len())?).enumerate() {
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
