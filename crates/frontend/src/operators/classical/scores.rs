//! From a model's raw scores to its outputs: the post-transforms, and a classifier's label.

use super::*;
use std::f64::consts::{PI, SQRT_2};

/// In the order of their numbers.
pub(super) const TRANSFORMS: &[&str] = &["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"];

pub(super) fn transformed(g: &mut Builder, scores: ValueId, transform: &str) -> Result<ValueId> {
    Ok(match transform {
        "SOFTMAX" => g.op(Op::Softmax { axis: 1 }, &[scores])?,
        "LOGISTIC" => g.map([scores], |[score]| score.sigmoid())?,
        "SOFTMAX_ZERO" => {
            let greatest = g.reduce(scores, Reduction::Max, &[1])?;
            let weights =
                g.map([scores, greatest], |[own, most]| own.abs().greater(1e-7).select((own - most).exp(), 0.0))?;
            let sum = g.reduce(weights, Reduction::Sum, &[1])?;
            g.map([weights, sum], |[own, sum]| sum.equals(0.0).select(own, own / sum))?
        }
        "PROBIT" => g.map([scores], |[score]| probit(score))?,
        _ => scores,
    })
}

/// By Winitzki's approximation of the inverse error function, which ONNX's reference defines it with.
fn probit(share: Expr) -> Expr {
    const A: f64 = 0.147;
    let log = (4.0 * share * (1.0 - share)).log();
    let middle = 2.0 / (PI * A) + 0.5 * log;
    let size = ((middle * middle - log / A).sqrt() - middle).sqrt() * SQRT_2;
    share.less(0.5).select(-size, size)
}

/// A regressor's output.
pub(super) fn predictions(g: &mut Builder, node: &Node, scores: ValueId) -> Result<ValueId> {
    let scores = transformed(g, scores, node.choice("post_transform", TRANSFORMS)?)?;
    Ok(g.cast(scores, F32)?)
}

/// A classifier's labels. Texts stand for their positions.
pub(super) fn classes(node: &Node, integers: &'static str) -> Result<Vec<i64>> {
    let texts = node.get::<Vec<&str>>("classlabels_strings")?.unwrap_or_default();
    let classes = node.get::<Vec<i64>>(integers)?.filter(|own| !own.is_empty());
    let classes = classes.unwrap_or_else(|| (0..texts.len() as i64).collect());
    ensure!(!classes.is_empty(), "it names no classes");
    Ok(classes)
}

/// Of two classes, where one score is given for the second. The first has what it leaves of `whole`.
pub(super) fn both_classes(g: &mut Builder, second: ValueId, whole: f64) -> Result<ValueId> {
    let first = g.map([second], |[second]| whole - second)?;
    concat(g, &[first, second], 1)
}

/// For each row, the first class with the greatest score.
pub(super) fn label(g: &mut Builder, scores: ValueId, classes: &[i64]) -> Result<ValueId> {
    ensure!(g[scores].shape[1] == classes.len(), "it has {} scores for {} classes", g[scores].shape[1], classes.len());
    let best = g.op(Op::ArgExtreme { axis: 1, greatest: true, last_of_ties: false }, &[scores])?;
    let best = squeeze(g, best, &[1])?;
    if classes.iter().copied().eq(0..classes.len() as i64) {
        return Ok(best);
    }
    let classes = g.constant(Tensor::new([classes.len()], classes.to_vec()));
    Ok(g.op(Op::Gather { axis: 0 }, &[classes, best])?)
}
