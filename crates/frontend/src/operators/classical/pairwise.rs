//! From one decision for each pair of classes to a vote, or a probability, for each class.

use super::super::control::{block, params_like};
use super::*;
use modelc_ir::{Loop, Trips};

/// In the order of their decisions.
pub(super) fn pairs(classes: usize) -> Vec<(usize, usize)> {
    (0..classes).flat_map(|first| (first + 1..classes).map(move |second| (first, second))).collect()
}

/// A positive decision is a vote for the pair's first class, and any other for its second.
pub(super) fn votes(g: &mut Builder, decisions: ValueId, classes: usize) -> Result<ValueId> {
    let wins = g.map([decisions], |[decision]| decision.greater(0.0).select(decision.like(1.0), 0.0))?;
    let pairs = pairs(classes);
    let gain = |class: usize, (first, second): (usize, usize)| f64::from(class == first) - f64::from(class == second);
    let gains = Vec::from_iter((0..classes).flat_map(|class| pairs.iter().map(move |&pair| gain(class, pair))));
    let gained = projected(g, wins, classes, &gains)?;
    // Without a win, a class has the votes of the pairs in which it is second.
    shifted(g, gained, "votes", &Vec::from_iter((0..classes).map(|class| class as f64)))
}

/// The second method of Wu, Lin and Weng (2004), which minimises `p Q p`. `odds` are those of each pair's first class.
///
/// LIBSVM stops it well before it settles, so each row takes just the rounds that it would there.
pub(super) fn coupled(g: &mut Builder, odds: ValueId, classes: usize) -> Result<ValueId> {
    let (ty, rows, pairs) = (g[odds].ty, g[odds].shape[0].clone(), pairs(classes));
    // Rows are the last axis, and so fill the lanes of vectors.
    let odds = g.transpose(odds, &[1, 0])?;
    let (mut places, mut sides) = (vec![0i64; classes * classes], vec![0.0; classes * classes]);
    for (place, &(first, second)) in (0..).zip(&pairs) {
        for (at, side) in [(first * classes + second, 1.0), (second * classes + first, -1.0)] {
            (places[at], sides[at]) = (place, side);
        }
    }
    let (places, sides) =
        (g.constant(Tensor::new([classes; 2], places)), table(g, ty, &[classes, classes, 1], &sides)?);
    let odds = g.op(Op::Gather { axis: 0 }, &[odds, places])?;
    let losses = g.map([odds, sides], |[odds, side]| {
        let loss = side.greater(0.0).select(1.0 - odds, odds);
        loss * loss * side.abs()
    })?;
    let diagonal = g.reduce(losses, Reduction::Sum, &[1])?;
    let q = g.map([odds, sides, diagonal], |[odds, side, diagonal]| {
        side.equals(0.0).select(diagonal, (odds - 1.0) * odds)
    })?;

    let even = filled(g, Scalar::from_f64(ty, 1.0 / classes as f64), vec![classes.into(), rows])?;
    let first = [g.scalar(true), even];
    let body = block(g, |g| {
        g.param(ElementType::I64, Shape::new())?;
        let shares = params_like(g, &first, 0)?[1];
        round(g, q, shares, classes)
    })?;
    let spec = Loop { trips: Trips::Fixed(classes.max(100)), carried: first.len(), conditional: true };
    let shares = g.node(Op::Loop(spec), &first, None, vec![body])?[1];
    Ok(g.transpose(shares, &[1, 0])?)
}

/// Whether any row had not settled, and the next probabilities.
fn round(g: &mut Builder, q: ValueId, mut shares: ValueId, classes: usize) -> Result<Vec<ValueId>> {
    let terms = g.map([q, shares], |[q, share]| q * share)?;
    let slopes = g.reduce(terms, Reduction::Sum, &[1])?;
    let mut slopes = squeeze(g, slopes, &[1])?;
    let terms = g.map([slopes, shares], |[slope, share]| slope * share)?;
    let mut value = g.reduce(terms, Reduction::Sum, &[0])?;
    let errors = g.map([slopes, value], |[slope, value]| {
        (slope - value).abs().greater_or_equal(0.005 / classes as f64).select(slope.like(1.0), 0.0)
    })?;
    let is_unsettled = g.reduce(errors, Reduction::Max, &[0])?;
    for class in 0..classes {
        let row = narrow(g, q, 0, class, 1)?;
        let row = squeeze(g, row, &[0])?;
        let (curve, slope) = (narrow(g, row, 0, class, 1)?, narrow(g, slopes, 0, class, 1)?);
        let step =
            g.map([value, slope, curve, is_unsettled], |[value, slope, curve, on]| (value - slope) / curve * on)?;
        let own = Vec::from_iter((0..classes).map(|other| f64::from(other == class)));
        let own = table(g, g[q].ty, &[classes, 1], &own)?;
        value = g.map([value, step, curve, slope], |[value, step, curve, slope]| {
            (value + step * (step * curve + 2.0 * slope)) / ((step + 1.0) * (step + 1.0))
        })?;
        slopes = g.map([slopes, step, row], |[slope, step, q]| (slope + step * q) / (step + 1.0))?;
        shares = g.map([shares, step, own], |[share, step, own]| (share + step * own) / (step + 1.0))?;
    }
    let any = g.reduce(is_unsettled, Reduction::Max, &[1])?;
    let goes_on = g.map([any], |[any]| any.greater(0.0))?;
    Ok(vec![reshape(g, goes_on, &[])?, shares])
}
