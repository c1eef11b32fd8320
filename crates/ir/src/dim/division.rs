//! Quotients of sizes. Each has one form, so that two ways to the same size arrive at equal ones.

use super::periodic::Periodic;
use super::{Dim, Factor};
use crate::limits::MAX_SIZE_FACTORS;

pub fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl Dim {
    /// Rounds toward minus infinity. The divisor is positive.
    pub fn div_floor(&self, divisor: usize) -> Dim {
        let by = i64::try_from(divisor).unwrap_or(i64::MAX);
        let (whole, rest): (Vec<_>, Vec<_>) =
            self.terms().map(|(factors, &k)| (factors.clone(), k)).partition(|(_, k)| k % by == 0);
        let over = |terms: Vec<(Vec<Factor>, i64)>, by: i64| {
            Self::from_terms(terms.into_iter().map(|(factors, k)| (factors, k / by)))
        };
        let whole = over(whole, by) + Self::signed(self.constant.div_euclid(by));
        let common = rest.iter().fold(divisor, |all, (_, k)| greatest_common_divisor(all, k.unsigned_abs() as usize));
        let common = i64::try_from(common).unwrap_or(1);
        let (constant, by) = (Self::signed(self.constant.rem_euclid(by) / common), by / common);
        let rest = over(rest, common);
        match &rest.terms().map(|(factors, &k)| (&factors[..], k)).collect::<Vec<_>>()[..] {
            [] => whole,
            [(_, first), ..] if *first < 0 => whole - (Self::ZERO - &rest - constant).div_ceil(by as usize),
            // A step further down a pyramid of strides.
            [([Factor::Quotient(dividend, first)], 1)] => {
                whole + (dividend + constant * *first as usize).div_floor(by.saturating_mul(*first) as usize)
            }
            _ => whole + Self::from_terms([(vec![Factor::Quotient(&rest + constant, by)], 1)]),
        }
    }

    pub fn div_ceil(&self, divisor: usize) -> Dim {
        (self + (divisor - 1)).div_floor(divisor)
    }

    /// The shortest of the forms that a formula in one symbol has: `h + h%2` is a multiple of one quotient. Without this,
    /// each crop to another tensor's length would double it.
    pub fn tidied(&self) -> Dim {
        let tidy = match self.varying.as_ref().and_then(|varying| Periodic::of(&varying.terms)) {
            Some(periodic) => periodic.as_staircases().map(|steps| steps + Self::signed(self.constant)),
            None => self.as_staircase(),
        };
        tidy.filter(|tidy| tidy.count_factors(0) < self.count_factors(0)).as_ref().unwrap_or(self).settled()
    }

    /// For a formula that climbs in even steps only within its symbol's range.
    fn as_staircase(&self) -> Option<Dim> {
        /// Every size is tried.
        const WIDEST_RANGE: usize = 1 << 14;
        let symbols = (self.terms().count() > 1 && self.is_manageable()).then(|| self.symbols())?;
        let symbol = symbols.first().filter(|one| symbols.len() == 1 && one.most - one.least <= WIDEST_RANGE)?;
        let (sizes, first) = (symbol.least as i64..=symbol.most as i64, self.at(symbol.least as i64)?);
        let mut steps = sizes.clone().skip(1).filter(|&size| self.at(size) != self.at(size - 1));
        let Some(edge) = steps.next() else { return Some(Self::signed(first)) };
        let (width, rise) = (steps.next()? - edge, self.at(edge)?.checked_sub(first)?);
        let steps = (Self::symbol(symbol.clone()) - edge as usize).div_floor(width as usize) + 1;
        let tidy = steps * Self::signed(rise) + Self::signed(first);
        sizes.into_iter().all(|size| self.at(size).is_some_and(|own| tidy.at(size) == Some(own))).then_some(tidy)
    }

    /// The quotient, where long division of the polynomials leaves nothing.
    pub fn div_exact(&self, divisor: &Dim) -> Option<Dim> {
        let leading = |dim: &Dim| dim.all_terms().max_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        let ((factors, by), mut rest, mut quotient) = (leading(divisor)?, self.clone(), Dim::ZERO);
        for _ in 0..=MAX_SIZE_FACTORS {
            let Some((mut others, coefficient)) = leading(&rest) else { return Some(quotient) };
            for factor in &factors {
                others.remove(others.iter().position(|other| other == factor)?);
            }
            let term = (coefficient.checked_rem(by)? == 0).then(|| Self::from_terms([(others, coefficient / by)]))?;
            (rest, quotient) = (rest - &term * divisor, quotient + term);
        }
        None
    }
}
