//! Bounds on the integers in a formula, which show where a narrowing cast has nothing to cut off.

use modelc_ir::{Binary, ElementType, Formula, Term};

/// For each term, whether it is a cast between integer types that keeps every value that can reach it.
pub(crate) fn exact_casts(formula: &Formula) -> Vec<bool> {
    let whole = |ty: ElementType| {
        if ty.is_integer() {
            (ty.lowest().to_i128(), ty.highest().to_i128())
        } else {
            (i64::MIN.into(), u64::MAX as i128 + 1)
        }
    };
    let (mut ranges, mut exact): (Vec<(i128, i128)>, Vec<bool>) = Default::default();
    for &(term, ty) in formula.terms() {
        let range = match term {
            _ if !ty.is_integer() => None,
            Term::Constant(value) => Some((value.to_i128(), value.to_i128())),
            Term::Cast(x) => Some(ranges[x]),
            Term::Binary(op, x, y) => match (op, ranges[x], ranges[y]) {
                (Binary::Add, (a, b), (c, d)) => Some((a + c, b + d)),
                (Binary::Sub, (a, b), (c, d)) => Some((a - d, b - c)),
                (Binary::Min, (a, b), (c, d)) => Some((a.min(c), b.min(d))),
                (Binary::Max, (a, b), (c, d)) => Some((a.max(c), b.max(d))),
                _ => None,
            },
            _ => None,
        };
        let fitting = range.filter(|&(least, most)| whole(ty).0 <= least && most <= whole(ty).1);
        exact.push(matches!(term, Term::Cast(_)) && fitting.is_some());
        ranges.push(fitting.unwrap_or(whole(ty)));
    }
    exact
}
