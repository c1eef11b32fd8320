//! Support vector machines, and the distances that their radial kernel is made of.

use super::scores::{both_classes, classes, label, predictions};
use super::*;

pub(in crate::operators) const OPERATORS: &[Operator] = &[
    Operator::new("CDist", 1, Floats, distances).in_domain(MICROSOFT).limited("euclidean and sqeuclidean"),
    Operator::many("SVMClassifier", 1, Numbers, classifier).in_domain(ML),
    Operator::new("SVMRegressor", 1, Numbers, regressor).in_domain(ML),
];

/// A product gives distances with an error that grows with the points' squared lengths. Up to so many times the radial
/// kernel's reach, that stays near 1e-5 of the kernel.
const MOST_SPREAD: f64 = 100.0;
/// One formula sums so many squares.
const SQUARES_AT_ONCE: usize = 8;
/// Each class adds nodes to the graph, and each pair a column to a table.
const MOST_CLASSES: usize = 256;

/// Between each row of `x` and each of `points`, feature by feature, so that nothing cancels.
fn squared_distances(g: &mut Builder, x: ValueId, points: ValueId) -> Result<ValueId> {
    let ([rows, _], [count, features]) = (shape_of_rank(g, x)?, dims_of_rank(g, points)?);
    ensure!(g[x].shape[1] == features, "its rows have {} features, and its points {features}", g[x].shape[1]);
    let (shape, points) = (vec![rows, count.into()], g.transpose(points, &[1, 0])?);
    let mut sum = filled(g, Scalar::zero(g[x].ty), shape.clone())?;
    for first in (0..features).step_by(SQUARES_AT_ONCE) {
        let mut operands = vec![sum];
        for feature in first..features.min(first + SQUARES_AT_ONCE) {
            operands.extend([narrow(g, x, 1, feature, 1)?, narrow(g, points, 0, feature, 1)?]);
        }
        sum = g.generate(shape.clone(), &operands, |_, all| {
            all[1..].chunks(2).map(|pair| pair[0] - pair[1]).fold(all[0], |sum, apart| apart * apart + sum)
        })?;
    }
    Ok(sum)
}

fn distances(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let squares = squared_distances(g, node.input(0)?, node.input(1)?)?;
    let is_squared = node.choice("metric", &["sqeuclidean", "euclidean"])? == "sqeuclidean";
    Ok(if is_squared { squares } else { g.map([squares], |[square]| square.sqrt())? })
}

fn radial(g: &mut Builder, x: ValueId, count: usize, vectors: &[f64], gamma: f64) -> Result<ValueId> {
    let (ty, features) = (g[x].ty, vectors.len() / count);
    let mean = |feature| (vectors.iter().skip(feature).step_by(features).sum::<f64>() / count as f64) as f32;
    let centre = Vec::from_iter((0..features).map(mean).map(f64::from));
    let centred = Vec::from_iter(vectors.iter().zip(centre.iter().cycle()).map(|(own, centre)| own - centre));
    let lengths =
        Vec::from_iter(centred.chunks(features).map(|vector| vector.iter().map(|one| one * one).sum::<f64>()));
    if ty == F32 && lengths.iter().any(|length| length * gamma.abs() > MOST_SPREAD) {
        let points = table(g, ty, &[count, features], vectors)?;
        let squares = squared_distances(g, x, points)?;
        return Ok(g.map([squares], |[square]| (square * -gamma).exp())?);
    }
    let x = shifted(g, x, "centre", &Vec::from_iter(centre.iter().map(|own| -own)))?;
    let (products, squares) = (projected(g, x, count, &centred)?, g.map([x], |[x]| x * x)?);
    let (own, others) = (g.reduce(squares, Reduction::Sum, &[1])?, table(g, ty, &[count], &lengths)?);
    Ok(g.map([products, own, others], |[product, own, other]| ((own + other - 2.0 * product) * -gamma).exp())?)
}

/// For each row, `outputs` sums of its kernel with the `count` support vectors. The weights have a row for each sum.
fn expansion(g: &mut Builder, node: &Node, count: usize, outputs: usize, weights: &[f64]) -> Result<ValueId> {
    let ((x, features), vectors) = (rows(g, node)?, numbers(node, "support_vectors")?);
    let kernel = node.choice("kernel_type", &["LINEAR", "POLY", "RBF", "SIGMOID"])?;
    let parameters = numbers(node, "kernel_params")?;
    let [gamma, offset, degree] = [0, 1, 2].map(|n| parameters.get(n).copied().unwrap_or(0.0));
    if count == 0 {
        return projected(g, x, outputs, weights);
    }
    let fits = count.checked_mul(features) == Some(vectors.len()) && weights.len() == count * outputs;
    ensure!(fits, "its coefficients and support vectors do not fit {count} vectors of {features} features");
    let kernels = match kernel {
        "LINEAR" => {
            let column = |feature| vectors.iter().skip(feature).step_by(features);
            let sum = |weights: &[f64], feature| weights.iter().zip(column(feature)).map(|(a, b)| a * b).sum::<f64>();
            let planes = weights.chunks(count).flat_map(|own| (0..features).map(move |feature| sum(own, feature)));
            return projected(g, x, outputs, &Vec::from_iter(planes));
        }
        "RBF" => radial(g, x, count, &vectors, gamma)?,
        _ => {
            let products = projected(g, x, count, &vectors)?;
            g.map([products], |[product]| match product * gamma + offset {
                inner if kernel == "SIGMOID" => inner.tanh(),
                inner if (1.0..=8.0).contains(&degree) && degree.fract() == 0.0 => {
                    (1..degree as usize).fold(inner, |power, _| power * inner)
                }
                inner => inner.pow(degree),
            })?
        }
    };
    projected(g, kernels, outputs, weights)
}

fn regressor(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (count, weights) = (node.get("n_supports")?.unwrap_or(0), numbers(node, "coefficients")?);
    let sums = expansion(g, node, count, 1, &weights)?;
    let mut scores = shifted(g, sums, "rho", &numbers(node, "rho")?)?;
    if node.flag("one_class", false)? {
        scores = g.map([scores], |[score]| score.greater(0.0).select(score.like(1.0), -1.0))?;
    }
    predictions(g, node, scores)
}

fn classifier(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (classes, weights) = (classes(node, "classlabels_ints")?, numbers(node, "coefficients")?);
    let (sizes, rho) = (node.get::<Vec<usize>>("vectors_per_class")?.unwrap_or_default(), numbers(node, "rho")?);
    let (slopes, offsets) = (numbers(node, "prob_a")?, numbers(node, "prob_b")?);
    let count = sizes.iter().fold(0usize, |count, &size| count.saturating_add(size));
    if count == 0 {
        let sums = expansion(g, node, 0, classes.len(), &weights)?;
        let scores = shifted(g, sums, "rho", &rho)?;
        return Ok(vec![label(g, scores, &classes)?, predictions(g, node, scores)?]);
    }
    let len = classes.len();
    ensure!((2..=MOST_CLASSES).contains(&len), "it has {len} classes, and may have 2 to {MOST_CLASSES}");
    let fits = sizes.len() == len && count.checked_mul(len - 1) == Some(weights.len());
    ensure!(fits, "its coefficients and vectors_per_class do not fit {len} classes");
    // A vector has a coefficient against each other class, and counts in the pairs that its own class is in.
    let owners = Vec::from_iter(sizes.iter().enumerate().flat_map(|(class, &size)| std::iter::repeat_n(class, size)));
    let (pairs, mut by_pair) = (pairwise::pairs(len), Vec::new());
    for &(first, second) in &pairs {
        by_pair.extend(owners.iter().enumerate().map(|(vector, &owner)| match owner {
            _ if owner == first => weights[(second - 1) * count + vector],
            _ if owner == second => weights[first * count + vector],
            _ => 0.0,
        }));
    }
    let sums = expansion(g, node, count, pairs.len(), &by_pair)?;
    let decisions = shifted(g, sums, "rho", &rho)?;
    let votes = pairwise::votes(g, decisions, len)?;
    let scores = match len {
        _ if !slopes.is_empty() => {
            let [slopes, offsets] =
                [("prob_a", slopes), ("prob_b", offsets)].map(|(name, own)| per_column(g, decisions, name, &own));
            let odds = g.map([decisions, slopes?, offsets?], |[decision, slope, offset]| {
                (-(decision * slope + offset)).sigmoid().clamp(1e-7, 1.0 - 1e-7)
            })?;
            pairwise::coupled(g, odds, len)?
        }
        2 => both_classes(g, decisions, 0.0)?,
        _ => decisions,
    };
    Ok(vec![label(g, votes, &classes)?, predictions(g, node, scores)?])
}
