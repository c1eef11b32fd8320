//! Positions and loop bounds: signed sums of multiples of variables, kept in one simplified form.

use crate::VarId;
use std::ops::{Add, Div, Mul, Rem, Sub};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Var(VarId),
    /// The dividend is never negative and the divisor is positive, as in `Rem`.
    Div(Box<Index>, isize),
    Rem(Box<Index>, isize),
    Min(Box<Index>, Box<Index>),
    Max(Box<Index>, Box<Index>),
    Product(Box<Index>, Box<Index>),
}

/// Printed as `isize` or `ptrdiff_t`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    /// No coefficient is zero and no atom repeats.
    pub terms: Vec<(Atom, isize)>,
    pub constant: isize,
}

impl Index {
    pub const ZERO: Index = Index { terms: Vec::new(), constant: 0 };

    pub fn var(var: VarId) -> Self {
        Self::atom(Atom::Var(var))
    }

    fn atom(atom: Atom) -> Self {
        Self { terms: vec![(atom, 1)], constant: 0 }
    }

    pub fn as_constant(&self) -> Option<isize> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn at_most(&self, other: impl Into<Index>) -> Index {
        let other = other.into();
        match (self - &other).as_constant() {
            Some(difference) => [self, &other][usize::from(difference > 0)].clone(),
            None => Self::atom(Atom::Min(self.clone().into(), other.into())),
        }
    }

    pub fn at_least(&self, other: impl Into<Index>) -> Index {
        let other = other.into();
        match (self - &other).as_constant() {
            Some(difference) => [self, &other][usize::from(difference < 0)].clone(),
            None => Self::atom(Atom::Max(self.clone().into(), other.into())),
        }
    }

    pub fn product(&self, other: &Index) -> Index {
        match (self.as_constant(), other.as_constant()) {
            (Some(by), _) => other.times(by),
            (_, Some(by)) => self.times(by),
            _ => Self::atom(Atom::Product(self.clone().into(), other.clone().into())),
        }
    }

    /// Bounds of the value, both included, from those of the variables.
    pub fn bounds(&self, of: &impl Fn(VarId) -> (isize, isize)) -> (isize, isize) {
        self.terms.iter().fold((self.constant, self.constant), |(least, most), (atom, by)| {
            let (low, high) = match atom {
                Atom::Var(var) => of(*var),
                Atom::Div(index, by) => (index.bounds(of).0.max(0) / by, index.bounds(of).1 / by),
                Atom::Rem(index, by) => (0, index.bounds(of).1.min(by - 1)),
                Atom::Product(a, b) => {
                    let (a, b) = (a.bounds(of), b.bounds(of));
                    let ends = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1];
                    ends.into_iter().fold((isize::MAX, isize::MIN), |(low, high), end| (low.min(end), high.max(end)))
                }
                Atom::Min(a, b) | Atom::Max(a, b) => {
                    let pick = if matches!(atom, Atom::Min(..)) { isize::min } else { isize::max };
                    let (a, b) = (a.bounds(of), b.bounds(of));
                    (pick(a.0, b.0), pick(a.1, b.1))
                }
            };
            (least + (low * by).min(high * by), most + (low * by).max(high * by))
        })
    }

    pub fn visit_vars(&self, visit: &mut impl FnMut(VarId)) {
        for (atom, _) in &self.terms {
            match atom {
                Atom::Var(var) => visit(*var),
                Atom::Div(index, _) | Atom::Rem(index, _) => index.visit_vars(visit),
                Atom::Min(a, b) | Atom::Max(a, b) | Atom::Product(a, b) => {
                    [a, b].iter().for_each(|index| index.visit_vars(visit))
                }
            }
        }
    }

    fn plus(&self, other: Index) -> Index {
        let mut sum = Index { terms: self.terms.clone(), constant: self.constant + other.constant };
        for (atom, by) in other.terms {
            match sum.terms.iter_mut().find(|(known, _)| *known == atom) {
                Some((_, total)) => *total += by,
                None => sum.terms.push((atom, by)),
            }
        }
        sum.terms.retain(|(_, by)| *by != 0);
        sum
    }

    fn minus(&self, other: Index) -> Index {
        self.plus(other.times(-1))
    }

    fn times(&self, by: isize) -> Index {
        let terms = self.terms.iter().filter(|_| by != 0).map(|(atom, own)| (atom.clone(), own * by)).collect();
        Index { terms, constant: self.constant * by }
    }

    fn quotient(&self, by: isize) -> Index {
        if self.terms.iter().any(|(_, own)| own % by != 0) {
            return Self::atom(Atom::Div(self.clone().into(), by));
        }
        let terms = self.terms.iter().map(|(atom, own)| (atom.clone(), own / by)).collect();
        Index { terms, constant: self.constant.div_euclid(by) }
    }

    fn remainder(&self, by: isize) -> Index {
        if self.terms.iter().any(|(_, own)| own % by != 0) {
            return Self::atom(Atom::Rem(self.clone().into(), by));
        }
        self.constant.rem_euclid(by).into()
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Self {
        index.clone()
    }
}

macro_rules! with_index {
    ($($operator:ident $method:ident $by:ident),*) => {$(
        impl<T: Into<Index>> $operator<T> for Index {
            type Output = Index;
            fn $method(self, other: T) -> Index {
                self.$by(other.into())
            }
        }

        impl<T: Into<Index>> $operator<T> for &Index {
            type Output = Index;
            fn $method(self, other: T) -> Index {
                self.$by(other.into())
            }
        }
    )*};
}
with_index!(Add add plus, Sub sub minus);

macro_rules! with_number {
    ($number:ty) => {
        impl From<$number> for Index {
            fn from(constant: $number) -> Self {
                Self { terms: Vec::new(), constant: constant as isize }
            }
        }
        with_number!($number, Mul mul times, Div div quotient, Rem rem remainder);
    };
    ($number:ty, $($operator:ident $method:ident $by:ident),*) => {$(
        impl $operator<$number> for Index {
            type Output = Index;
            fn $method(self, number: $number) -> Index {
                self.$by(number as isize)
            }
        }

        impl $operator<$number> for &Index {
            type Output = Index;
            fn $method(self, number: $number) -> Index {
                self.$by(number as isize)
            }
        }
    )*};
}
with_number!(usize);
with_number!(isize);
with_number!(i32);

impl std::iter::Sum for Index {
    fn sum<I: Iterator<Item = Index>>(indices: I) -> Index {
        indices.fold(Index::ZERO, |sum, index| sum + index)
    }
}
