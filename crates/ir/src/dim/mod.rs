//! Dimensions: constants, or polynomials in symbols that have constant bounds.

mod bounds;
mod division;
mod periodic;
#[cfg(test)]
mod tests;

pub use division::greatest_common_divisor;

use crate::limits::MAX_SIZE_FACTORS;
use crate::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

pub type Shape = Vec<Dim>;

pub fn shape_of(dims: &[usize]) -> Shape {
    dims.iter().map(|&dim| dim.into()).collect()
}

/// The shape as numbers, for code that cannot work with symbols.
pub fn fixed_shape(shape: &[Dim]) -> Result<Vec<usize>> {
    shape.iter().map(Dim::fixed).collect()
}

/// A size that is known only at run time, between two bounds that are both included.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    pub name: String,
    pub least: usize,
    pub most: usize,
    /// Whether the run computes it. Otherwise it is known before the run starts.
    pub computed: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Factor {
    Symbol(Symbol),
    /// Rounded toward minus infinity. The divisor is positive.
    Quotient(Dim, i64),
    Lesser(Dim, Dim),
}

/// Coefficients, by sorted products of factors. Equal polynomials have equal forms.
type Terms = BTreeMap<Vec<Factor>, i64>;

/// The terms that are no constants, and what follows from them.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Varying {
    terms: Terms,
    bounds: (i64, i64),
    /// Of quotients and minima inside each other.
    depth: usize,
}

/// Arithmetic saturates and may go below zero; the graph builder refuses shapes where it has.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim {
    constant: i64,
    varying: Option<Arc<Varying>>,
}

impl Dim {
    pub const ZERO: Dim = Dim { constant: 0, varying: None };
    pub const ONE: Dim = Dim { constant: 1, varying: None };

    pub fn signed(constant: i64) -> Self {
        Self { constant, varying: None }
    }

    pub fn symbol(symbol: Symbol) -> Self {
        Self::from_terms([(vec![Factor::Symbol(symbol)], 1)])
    }

    fn from_terms(terms: impl IntoIterator<Item = (Vec<Factor>, i64)>) -> Self {
        let mut sum = Terms::new();
        for (mut factors, coefficient) in terms {
            factors.sort();
            let total = sum.entry(factors).or_default();
            *total = total.saturating_add(coefficient);
        }
        let constant = sum.remove(&Vec::new()).unwrap_or(0);
        sum.retain(|_, coefficient| *coefficient != 0);
        let depth = |factor: &Factor| match factor {
            Factor::Symbol(_) => 0,
            Factor::Quotient(dim, _) => dim.depth() + 1,
            Factor::Lesser(a, b) => a.depth().max(b.depth()) + 1,
        };
        let depth = sum.keys().flatten().map(depth).max();
        Self { constant, varying: depth.map(|depth| Arc::new(Varying { bounds: bounds::of(&sum), depth, terms: sum })) }
    }

    fn terms(&self) -> impl Iterator<Item = (&Vec<Factor>, &i64)> {
        self.varying.iter().flat_map(|varying| &varying.terms)
    }

    fn depth(&self) -> usize {
        self.varying.as_ref().map_or(0, |varying| varying.depth)
    }

    /// The products of factors that it is the sum of, each with its coefficient.
    pub fn all_terms(&self) -> impl Iterator<Item = (Vec<Factor>, i64)> + '_ {
        let symbolic = self.terms().map(|(factors, &k)| (factors.clone(), k));
        symbolic.chain((self.constant != 0).then_some((Vec::new(), self.constant)))
    }

    pub fn is_constant(&self) -> bool {
        self.varying.is_none()
    }

    /// Whether its formula is within the limit. Each step of a chain can double it.
    pub fn is_manageable(&self) -> bool {
        self.count_factors(0) <= MAX_SIZE_FACTORS
    }

    /// On top of those `counted` so far. It stops counting past the limit.
    fn count_factors(&self, counted: usize) -> usize {
        self.terms().flat_map(|(factors, _)| factors).fold(counted, |counted, factor| match factor {
            Factor::Quotient(dim, _) if counted <= MAX_SIZE_FACTORS => dim.count_factors(counted + 1),
            Factor::Lesser(a, b) if counted <= MAX_SIZE_FACTORS => b.count_factors(a.count_factors(counted + 1)),
            _ => counted + 1,
        })
    }

    pub fn as_symbol(&self) -> Option<Symbol> {
        self.symbols().into_iter().find(|symbol| Self::symbol(symbol.clone()) == *self)
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let factors = self.terms().flat_map(|(factors, _)| factors);
        let of_factor = |factor: &Factor| match factor {
            Factor::Symbol(symbol) => BTreeSet::from([symbol.clone()]),
            Factor::Quotient(dim, _) => dim.symbols(),
            Factor::Lesser(a, b) => &a.symbols() | &b.symbols(),
        };
        factors.flat_map(of_factor).collect()
    }

    /// With other sizes in place of the symbols that `known` gives one for.
    pub fn substituted(&self, known: &dyn Fn(&Symbol) -> Option<Dim>) -> Dim {
        let of_factor = |factor: &Factor| match factor {
            Factor::Symbol(symbol) => known(symbol).unwrap_or_else(|| Self::symbol(symbol.clone())),
            Factor::Quotient(dim, by) => dim.substituted(known).div_floor(*by as usize),
            Factor::Lesser(a, b) => a.substituted(known).at_most(b.substituted(known)),
        };
        self.all_terms().fold(Self::ZERO, |sum, (factors, coefficient)| {
            sum + factors.iter().fold(Self::signed(coefficient), |product, factor| product * of_factor(factor))
        })
    }

    pub fn at_most(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        match (self - &other).bounds() {
            (_, ..=0) => self.clone(),
            (0.., _) => other,
            _ => Self::from_terms([(vec![Factor::Lesser(self.min(&other).clone(), self.max(&other).clone())], 1)]),
        }
    }

    pub fn at_least(&self, other: impl Into<Dim>) -> Dim {
        Self::ZERO - (Self::ZERO - self).at_most(Self::ZERO - other.into())
    }

    pub fn as_fixed(&self) -> Option<usize> {
        self.varying.is_none().then(|| usize::try_from(self.constant).ok()).flatten()
    }

    /// The number, for code that cannot work with a symbol.
    pub fn fixed(&self) -> Result<usize> {
        self.as_fixed().ok_or_else(|| Error(format!("it needs a fixed size where it has {self}")))
    }

    /// The least and greatest values, both included.
    pub fn bounds(&self) -> (i64, i64) {
        let (least, most) = self.varying.as_ref().map_or((0, 0), |varying| varying.bounds);
        (least.saturating_add(self.constant), most.saturating_add(self.constant))
    }

    /// As a constant, if it is the same in every run.
    pub fn settled(&self) -> Dim {
        let (least, most) = self.bounds();
        if least == most { Self::signed(least) } else { self.clone() }
    }

    /// The size that memory is planned for.
    pub fn extent(&self) -> usize {
        self.bounds().1.max(0) as usize
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Dim {
        dims.into_iter().fold(Dim::ONE, |product, dim| product * dim)
    }

    fn plus(&self, other: &Dim) -> Dim {
        match (&self.varying, &other.varying) {
            (varying, None) | (None, varying) => {
                Self { constant: self.constant.saturating_add(other.constant), varying: varying.clone() }
            }
            _ => Self::from_terms(self.all_terms().chain(other.all_terms())),
        }
    }

    fn minus(&self, other: &Dim) -> Dim {
        self.plus(&other.times(&Self::signed(-1)))
    }

    fn times(&self, other: &Dim) -> Dim {
        match (&self.varying, &other.varying) {
            (None, None) => Self::signed(self.constant.saturating_mul(other.constant)),
            _ => Self::from_terms(self.all_terms().flat_map(|(left, a)| {
                other.all_terms().map(move |(right, b)| ([left.clone(), right].concat(), a.saturating_mul(b)))
            })),
        }
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::signed(i64::try_from(size).unwrap_or(i64::MAX))
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

impl PartialEq<usize> for Dim {
    fn eq(&self, size: &usize) -> bool {
        self.as_fixed() == Some(*size)
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $by:ident),*) => {$(
        impl<T: Into<Dim>> $operator<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.$by(&other.into())
            }
        }

        impl<T: Into<Dim>> $operator<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.$by(&other.into())
            }
        }
    )*};
}
arithmetic!(Add add plus, Sub sub minus, Mul mul times);

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.varying.is_none() {
            return write!(f, "{}", self.constant);
        }
        let terms = self.all_terms().map(|(factors, coefficient)| {
            let number = (coefficient != 1 || factors.is_empty()).then(|| coefficient.to_string());
            let names = factors.iter().map(|factor| match factor {
                Factor::Symbol(symbol) => crate::printable_line(&symbol.name),
                Factor::Quotient(dim, by) => format!("(({dim})/{by})"),
                Factor::Lesser(a, b) => format!("min({a},{b})"),
            });
            number.into_iter().chain(names).collect::<Vec<_>>().join("*")
        });
        f.write_str(&terms.collect::<Vec<_>>().join("+").replace("+-", "-").replace("-1*", "-"))
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
