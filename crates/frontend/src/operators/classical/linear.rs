//! Linear models.

use super::scores::{both_classes, classes, label, predictions};
use super::*;

pub(in crate::operators) const OPERATORS: &[Operator] = &[
    Operator::many("LinearClassifier", 1, Numbers, classifier).in_domain(ML),
    Operator::new("LinearRegressor", 1, Numbers, regressor).in_domain(ML),
];

fn scores(g: &mut Builder, node: &Node) -> Result<ValueId> {
    let ((x, features), weights) = (rows(g, node)?, node.required::<Vec<f64>>("coefficients")?);
    let scores = projected(g, x, weights.len().div_ceil(features).max(1), &weights)?;
    shifted(g, scores, "intercepts", &numbers(node, "intercepts")?)
}

fn regressor(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (scores, targets) = (scores(g, node)?, node.get("targets")?.unwrap_or(1usize));
    ensure!(g[scores].shape[1] == targets, "its coefficients do not fit its input and {targets} target(s)");
    predictions(g, node, scores)
}

fn classifier(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    // It says how the model was trained.
    node.ignore(&["multi_class"]);
    let (mut scores, classes) = (scores(g, node)?, classes(node, "classlabels_ints")?);
    if g[scores].shape[1] == 1 && classes.len() == 2 {
        scores = both_classes(g, scores, 0.0)?;
    }
    Ok(vec![label(g, scores, &classes)?, predictions(g, node, scores)?])
}
