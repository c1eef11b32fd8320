//! Numbers that stand in for run-time sizes, for rules that only compare, split and merge axes.
//!
//! Each irreducible size gets a prime that divides no fixed size, so products are equal only if the sizes' are.

use super::Rewriter;
use modelc_ir::{Dim, Factor, Graph, Shape, ValueId, greatest_common_divisor};
use std::collections::BTreeSet;

/// More than any rule would repeat a constant by.
const LEAST_PRIME: usize = 1000;

pub(super) struct StandIns(Vec<(Dim, usize)>);

/// A number and some sizes whose product it is.
fn factorized(dim: &Dim) -> (usize, Vec<Dim>) {
    let terms: Vec<_> = dim.all_terms().collect();
    let number = terms.iter().fold(0, |common, (_, by)| greatest_common_divisor(common, by.unsigned_abs() as usize));
    let alone = |factor: &Factor| match factor {
        Factor::Symbol(symbol) => Dim::symbol(symbol.clone()),
        Factor::Quotient(dim, by) => dim.div_floor(*by as usize),
        Factor::Lesser(a, b) => a.at_most(b),
    };
    match &terms[..] {
        [] => (0, Vec::new()),
        [(factors, 1..)] => (number, factors.iter().map(alone).collect()),
        _ => (number, vec![dim.div_floor(number)]),
    }
}

impl StandIns {
    pub fn of(graph: &Graph) -> Self {
        if !graph.values.iter().any(|value| value.is_open()) {
            return Self(Vec::new());
        }
        let dims: BTreeSet<_> = graph.values.iter().flat_map(|value| &value.shape).collect();
        let (numbers, sizes): (BTreeSet<_>, Vec<_>) = dims.into_iter().map(factorized).unzip();
        let is_prime = |n: &usize| (2..=n.isqrt()).all(|by| !n.is_multiple_of(by));
        let is_free = |prime: &usize| numbers.iter().all(|number| *number == 0 || !number.is_multiple_of(*prime));
        Self(
            BTreeSet::from_iter(sizes.concat())
                .into_iter()
                .zip((LEAST_PRIME..).filter(is_prime).filter(is_free))
                .collect(),
        )
    }

    pub fn actual(&self, dims: &[usize]) -> Shape {
        let actual = |&(mut number): &usize| {
            let mut dim = Dim::ONE;
            for (size, prime) in &self.0 {
                while number > 0 && number.is_multiple_of(*prime) {
                    (dim, number) = (dim * size, number / prime);
                }
            }
            dim * number
        };
        dims.iter().map(actual).collect()
    }
}

impl Rewriter<'_> {
    /// The shape as numbers, from which [`Self::reshape_to`] finds the sizes again.
    pub fn nominal(&self, shape: &[Dim]) -> Option<Vec<usize>> {
        let prime = |size: &Dim| Some(self.stand_ins.0.iter().find(|(other, _)| other == size)?.1);
        let number = |dim: &Dim| {
            let (number, sizes) = dim.as_fixed().map_or_else(|| factorized(dim), |fixed| (fixed, Vec::new()));
            sizes.iter().try_fold(number, |product, size| product.checked_mul(prime(size)?))
        };
        let dims = shape.iter().map(number).collect::<Option<Vec<_>>>()?;
        dims.iter().try_fold(256isize, |product, &dim| product.checked_mul(dim.try_into().ok()?)).and(Some(dims))
    }

    pub fn nominal_dims(&self, value: ValueId) -> Option<Vec<usize>> {
        self.nominal(&self[value].shape)
    }
}
