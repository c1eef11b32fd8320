//! The two classification losses.

use super::indexing::{indices, take_along_axis};
use super::prelude::*;
use super::reduction::log_softmax;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("NegativeLogLikelihoodLoss", 12, Floats, |g, node| likelihood_loss(g, node, node.input(0)?)),
    Operator::many("SoftmaxCrossEntropyLoss", 12, Floats, cross_entropy),
];

fn cross_entropy(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let scores = node.input(0)?;
    let logs = log_softmax(g, scores, axis_of(1, g[scores].rank())?)?;
    Ok(vec![likelihood_loss(g, node, logs)?, logs])
}

fn likelihood_loss(g: &mut Builder, node: &Node, logs: ValueId) -> Result<ValueId> {
    let targets = indices(g, node.input(1)?)?;
    let (ty, given, shape) = (g[logs].ty, g[logs].shape.clone(), g[targets].shape.clone());
    let fits = given.len() >= 2 && may_match(&shape, &[&given[..1], &given[2..]].concat());
    ensure!(fits, "its targets {shape:?} do not fit its input {given:?}");
    let ignored = node.get::<i64>("ignore_index")?;
    let counts =
        g.map([targets], |[target]| ignored.map_or(target.scope().constant(true), |ignored| !target.equals(ignored)))?;
    let classes = g.map([counts, targets], |[counts, target]| counts.select(target, 0i64))?;

    let weights = match node.optional(2) {
        Some(weights) => {
            let weights = g.reshape(weights, given[1..2].to_vec())?;
            g.op(Op::Gather { axis: 0 }, &[weights, classes])?
        }
        None => g.scalar(Scalar::from_f64(ty, 1.0)),
    };
    let weights = g.map([counts, weights], |[counts, weight]| counts.select(weight, 0.0))?;
    let classes = unsqueeze(g, classes, 1)?;
    let picked = take_along_axis(g, logs, classes, 1)?;
    let picked = squeeze(g, picked, &[1])?;
    let losses = g.map([counts, picked, weights], |[counts, log, weight]| counts.select(-log * weight, 0.0))?;

    let mut total = |x| {
        let sum = g.reduce(x, Reduction::Sum, &Vec::from_iter(0..shape.len()))?;
        reshape(g, sum, &[])
    };
    match node.choice("reduction", &["mean", "sum", "none"])? {
        "none" => Ok(losses),
        "sum" => total(losses),
        _ => {
            let sums = [total(losses)?, total(weights)?];
            Ok(g.map(sums, |[loss, weight]| loss / weight)?)
        }
    }
}
