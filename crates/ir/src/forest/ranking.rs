//! A forest's tests in terms of ranks. The *rank* of a value is the number of its column's bounds that are below it.

use super::Test;
use crate::Result;
use crate::error::ensure;
use crate::limits::MAX_FOREST_SET_BITS;

#[derive(Default, PartialEq, Eq)]
pub struct Ranking {
    pub columns: Vec<Column>,
    /// One for each of the forest's tests.
    pub tests: Vec<Ranked>,
}

/// A feature as some of its tests see it. A NaN has one rank, so tests that disagree on it need two columns.
#[derive(PartialEq)]
pub struct Column {
    pub feature: usize,
    /// They rise. Only a NaN can be above an infinite one.
    pub bounds: Vec<f64>,
    pub missing_rank: usize,
}

impl Eq for Column {}

/// A value goes right if its rank is greater than an odd number of these, of which there is at least one.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Ranked {
    pub column: usize,
    pub ranks: Box<[u32]>,
}

impl Ranking {
    pub(super) fn of(tests: &[Test]) -> Result<Self> {
        let mut ranking = Self { columns: Vec::new(), tests: vec![Ranked::default(); tests.len()] };
        let mut order = Vec::from_iter(0..tests.len());
        order.sort_by_key(|&number| tests[number].feature);
        let threshold = |number: usize| tests[number].bounds().first().copied().unwrap_or(f64::INFINITY);
        for numbers in order.chunk_by(|&a, &b| tests[a].feature == tests[b].feature) {
            let feature = tests[numbers[0]].feature;
            let (sets, plain): (Vec<usize>, Vec<usize>) =
                numbers.iter().partition(|&&own| tests[own].bounds().len() > 1);
            let (right, left): (Vec<_>, Vec<_>) = plain.into_iter().partition(|&own| tests[own].missing_goes_right);
            let listed = |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|&own| (own, vec![threshold(own)])));
            let least_left = left.iter().map(|&own| threshold(own)).reduce(f64::min);
            if least_left.is_none_or(|least| right.iter().all(|&own| threshold(own) < least)) {
                ranking.add_column(feature, listed(&[left, right].concat()), least_left);
            } else {
                ranking.add_column(feature, listed(&left), least_left);
                ranking.add_column(feature, listed(&right), None);
            }
            let with_missing = |number: usize| {
                let (bounds, right) = (tests[number].bounds(), tests[number].missing_goes_right);
                let turns = (bounds.len() % 2 == 1) != right;
                (number, bounds.iter().copied().chain(turns.then_some(f64::INFINITY)).collect())
            };
            ranking.add_column(feature, sets.into_iter().map(with_missing).collect(), None);
        }
        let bits: u64 = ranking.sets().map(|(_, set)| ranking.columns[set.column].bounds.len() as u64 + 1).sum();
        ensure!(bits <= MAX_FOREST_SET_BITS, "its sets of categories pass the limit of 2^31 bits");
        Ok(ranking)
    }

    /// `missing` is the value that a NaN goes with, or none for one above all.
    fn add_column(&mut self, feature: usize, tests: Vec<(usize, Vec<f64>)>, missing: Option<f64>) {
        if tests.is_empty() {
            return;
        }
        let mut bounds = Vec::from_iter(tests.iter().flat_map(|(_, bounds)| bounds).copied());
        bounds.sort_unstable_by(f64::total_cmp);
        bounds.dedup();
        let rank = |value: f64| bounds.partition_point(|&bound| bound < value);
        for (number, own) in tests {
            let ranks = own.into_iter().map(|bound| rank(bound) as u32).collect();
            self.tests[number] = Ranked { column: self.columns.len(), ranks };
        }
        self.columns.push(Column { feature, missing_rank: missing.map_or(bounds.len(), rank), bounds });
    }

    /// The tests that are more than a threshold, with their numbers.
    pub fn sets(&self) -> impl Iterator<Item = (usize, &Ranked)> {
        self.tests.iter().enumerate().filter(|(_, test)| test.ranks.len() > 1)
    }
}
