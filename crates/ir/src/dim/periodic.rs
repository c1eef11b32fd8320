//! Formulas in one symbol that repeat themselves, as the lengths behind strides and crops do. One period tells all about
//! them, however they are written.

use super::{Dim, Factor, Symbol, Terms, greatest_common_divisor};
use crate::limits::MAX_SIZE_FACTORS;

/// Factors that are evaluated to go through one period.
const MOST_EVALUATIONS: usize = 1 << 16;

/// A formula gains `rise` whenever its symbol gains `period`.
#[derive(Clone, Copy)]
struct Slope {
    period: i64,
    rise: i64,
}

impl Slope {
    const FLAT: Self = Self { period: 1, rise: 0 };

    /// The shortest period of both, and what each gains in it.
    fn beside(self, other: Self) -> Option<(i64, [i64; 2])> {
        let common = greatest_common_divisor(self.period as usize, other.period as usize) as i64;
        let period = (self.period / common).checked_mul(other.period)?;
        Some((period, [self.rise.checked_mul(period / self.period)?, other.rise.checked_mul(period / other.period)?]))
    }
}

struct Survey<'a> {
    symbol: Option<&'a Symbol>,
    factors: usize,
}

impl<'a> Survey<'a> {
    fn of_sum(&mut self, mut terms: impl Iterator<Item = (&'a Vec<Factor>, &'a i64)>) -> Option<Slope> {
        terms.try_fold(Slope::FLAT, |sum, (factors, coefficient)| {
            let [factor] = &factors[..] else { return None };
            let (period, [before, own]) = sum.beside(self.of_factor(factor)?)?;
            Some(Slope { period, rise: before.checked_add(own.checked_mul(*coefficient)?)? })
        })
    }

    fn of_factor(&mut self, factor: &'a Factor) -> Option<Slope> {
        self.factors += 1;
        (self.factors <= MAX_SIZE_FACTORS).then_some(())?;
        match factor {
            Factor::Symbol(own) => (*self.symbol.get_or_insert(own) == own).then_some(Slope { period: 1, rise: 1 }),
            Factor::Quotient(dividend, by) => {
                let Slope { period, rise } = self.of_sum(dividend.terms())?;
                let common = greatest_common_divisor(rise.unsigned_abs() as usize, *by as usize) as i64;
                Some(Slope { period: period.checked_mul(by / common)?, rise: rise / common })
            }
            Factor::Lesser(a, b) => {
                let (period, [rise, other]) = self.of_sum(a.terms())?.beside(self.of_sum(b.terms())?)?;
                (rise == other).then_some(Slope { period, rise })
            }
        }
    }
}

pub(super) struct Periodic<'a> {
    symbol: &'a Symbol,
    /// The formula where the symbol is 0, 1 and so on, up to and with the period.
    values: Vec<i64>,
}

impl<'a> Periodic<'a> {
    pub fn of(terms: &'a Terms) -> Option<Self> {
        let mut survey = Survey { symbol: None, factors: 0 };
        let period = survey.of_sum(terms.iter())?.period;
        (period as usize).checked_mul(survey.factors).filter(|&work| work <= MOST_EVALUATIONS)?;
        let values = (0..=period).map(|size| sum_at(terms.iter(), size)).collect::<Option<_>>()?;
        Some(Self { symbol: survey.symbol?, values })
    }

    fn period(&self) -> usize {
        self.values.len() - 1
    }

    fn at(&self, size: usize) -> i128 {
        let rise = i128::from(self.values[self.period()]) - i128::from(self.values[0]);
        i128::from(self.values[size % self.period()]) + rise * (size / self.period()) as i128
    }

    /// Values among which the least and the greatest are: those of the range's first period and of its last.
    pub fn extremes(&self) -> impl Iterator<Item = i128> {
        let sizes = self.symbol.least..=self.symbol.most;
        sizes.clone().take(self.period()).chain(sizes.rev().take(self.period())).map(|size| self.at(size))
    }

    /// The same formula as a multiple of the symbol and a quotient for each step that differs from the usual one.
    pub fn as_staircases(&self) -> Option<Dim> {
        let all = self.values.windows(2).map(|pair| pair[1].checked_sub(pair[0])).collect::<Option<Vec<_>>>()?;
        let period =
            (1..=all.len()).find(|&len| all.len().is_multiple_of(len) && all[len..] == all[..all.len() - len])?;
        let mut sorted = all[..period].to_vec();
        sorted.sort_unstable();
        let usual = sorted.chunk_by(|a, b| a == b).max_by_key(|run| (run.len(), run[0] == 0))?[0];
        let size = Dim::symbol(self.symbol.clone());
        let mut terms = vec![(vec![], self.values[0]), (vec![Factor::Symbol(self.symbol.clone())], usual)];
        for (from, step) in all[..period].iter().enumerate() {
            terms.push((vec![Factor::Quotient(&size + (period - 1 - from), period as i64)], step.checked_sub(usual)?));
        }
        Some(Dim::from_terms(terms))
    }
}

/// The value if every symbol has this size. None if it overflows.
fn sum_at<'a>(mut terms: impl Iterator<Item = (&'a Vec<Factor>, &'a i64)>, size: i64) -> Option<i64> {
    terms.try_fold(0i64, |sum, (factors, &coefficient)| {
        let times = |product: i64, factor: &Factor| match factor {
            Factor::Symbol(_) => product.checked_mul(size),
            Factor::Quotient(dim, by) => product.checked_mul(dim.at(size)?.div_euclid(*by)),
            Factor::Lesser(a, b) => product.checked_mul(a.at(size)?.min(b.at(size)?)),
        };
        sum.checked_add(factors.iter().try_fold(coefficient, times)?)
    })
}

impl Dim {
    /// The value if every symbol has this size. None if it overflows.
    pub fn at(&self, size: i64) -> Option<i64> {
        sum_at(self.terms(), size)?.checked_add(self.constant)
    }
}
