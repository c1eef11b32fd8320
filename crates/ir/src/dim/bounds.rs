//! The least and greatest values of a polynomial. Memory is planned for them, and they decide comparisons.

use super::periodic::Periodic;
use super::{Factor, Terms};
use std::collections::{BTreeMap, BTreeSet};

type Interval = (i128, i128);
type Sum<'a> = BTreeMap<&'a [Factor], i128>;

/// A product of so many factors is tried at every corner of their ranges.
const MOST_CORNER_FACTORS: usize = 6;
/// Quotients are written out while they are few, and while no sum can overflow.
const MOST_QUOTIENTS: usize = 16;
const MOST_MAGNITUDE: i128 = 1 << 62;

pub(super) fn of(terms: &Terms) -> (i64, i64) {
    // The ends of its dividend's range already give a lone quotient's.
    let is_lone = terms.len() == 1 && !terms.keys().flatten().any(|factor| matches!(factor, Factor::Lesser(..)));
    let (least, most) = match (!is_lone).then(|| Periodic::of(terms)).flatten() {
        Some(periodic) => hull(periodic.extremes().map(|value| (value, value))),
        None => with_quotients_written_out(terms),
    };
    let narrowed = |bound: i128| bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    (narrowed(least), narrowed(most))
}

/// A quotient is its dividend less a remainder, over its divisor. Written so, it cancels against the dividend:
/// `h - 7*(h/7)` is from 0 to 6, whatever `h` is.
fn with_quotients_written_out(terms: &Terms) -> Interval {
    let mut sum: Sum = terms.iter().map(|(factors, &coefficient)| (&factors[..], coefficient.into())).collect();
    let (mut least, mut most) = of_independent(&sum);
    // The polynomial is `(sum + rest) / scale`.
    let (mut rest, mut scale) = ((0, 0), 1);
    for _ in 0..MOST_QUOTIENTS {
        let quotients = sum.keys().filter_map(|&factors| match factors {
            [Factor::Quotient(dividend, by)] if terms.len() > 1 => Some((factors, dividend, i128::from(*by))),
            _ => None,
        });
        let Some((quotient, dividend, by)) = quotients.max_by_key(|(_, dividend, _)| dividend.depth()) else { break };
        if sum.values().chain([&rest.0, &rest.1, &scale]).any(|number| number.abs() > MOST_MAGNITUDE) {
            break;
        }
        let times = sum.remove(quotient).unwrap_or(0);
        sum.values_mut().for_each(|coefficient| *coefficient *= by);
        for (factors, &coefficient) in dividend.terms() {
            *sum.entry(factors).or_default() += times * i128::from(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        let ends = [0, by - 1].map(|remainder| times * (i128::from(dividend.constant) - remainder));
        (rest, scale) = ((rest.0 * by + ends[0].min(ends[1]), rest.1 * by + ends[0].max(ends[1])), scale * by);
        let (low, high) = of_independent(&sum);
        if low.unsigned_abs().max(high.unsigned_abs()) < 1 << 120 {
            least = least.max(-(-low - rest.0).div_euclid(scale));
            most = most.min((high + rest.1).div_euclid(scale));
        }
    }
    (least, most)
}

fn of_factor(factor: &Factor) -> Interval {
    let (least, most) = match factor {
        Factor::Symbol(symbol) => (symbol.least as i64, symbol.most as i64),
        Factor::Quotient(dim, by) => (dim.bounds().0.div_euclid(*by), dim.bounds().1.div_euclid(*by)),
        Factor::Lesser(a, b) => (a.bounds().0.min(b.bounds().0), a.bounds().1.min(b.bounds().1)),
    };
    (least.into(), most.into())
}

fn hull(intervals: impl IntoIterator<Item = Interval>) -> Interval {
    intervals.into_iter().fold((i128::MAX, i128::MIN), |all, one| (all.0.min(one.0), all.1.max(one.1)))
}

/// As if no factor said anything about another. Without squares the extremes lie at corners, so that
/// `(h-2)*(w-2)` has the bounds of its two sides.
fn of_independent(sum: &Sum) -> Interval {
    let multiplied = sum.keys().filter(|factors| factors.len() > 1);
    let factors = Vec::from_iter(multiplied.clone().copied().flatten().collect::<BTreeSet<_>>());
    if factors.len() > MOST_CORNER_FACTORS || !multiplied.into_iter().all(|term| term.is_sorted_by(|a, b| a < b)) {
        return term_by_term(sum, &of_factor);
    }
    hull((0..1usize << factors.len()).map(|corner| {
        term_by_term(sum, &|factor| match (of_factor(factor), factors.binary_search(&factor)) {
            (interval, Err(_)) => interval,
            ((least, _), Ok(place)) if corner >> place & 1 == 0 => (least, least),
            ((_, most), Ok(_)) => (most, most),
        })
    }))
}

fn term_by_term(sum: &Sum, interval: &dyn Fn(&Factor) -> Interval) -> Interval {
    sum.iter().fold((0, 0), |(least, most), (factors, &coefficient)| {
        let (low, high) = factors.iter().map(interval).fold((coefficient, coefficient), |(low, high), (a, b)| {
            let ends = [low.saturating_mul(a), low.saturating_mul(b), high.saturating_mul(a), high.saturating_mul(b)];
            hull(ends.map(|end| (end, end)))
        });
        (least.saturating_add(low), most.saturating_add(high))
    })
}
