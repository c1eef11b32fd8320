//! Bounds on the integers in a formula, which show where a narrower type loses nothing.

use crate::{Binary, ElementType, Formula, Term, Unary};

/// The least and the greatest value.
pub type Bounds = (i128, i128);

impl ElementType {
    /// For a type that is no integer, more than any integer holds.
    pub fn bounds(self) -> Bounds {
        match self {
            Self::Bool => (0, 1),
            _ if self.is_integer() => (self.lowest().to_i128(), self.highest().to_i128()),
            _ => (i64::MIN.into(), u64::MAX as i128 + 1),
        }
    }

    pub fn holds(self, (least, most): Bounds) -> bool {
        self.bounds().0 <= least && most <= self.bounds().1
    }
}

impl Formula {
    /// For each term. `leaf` gives what is known of an input or a position.
    pub fn bounds(&self, mut leaf: impl FnMut(Term) -> Option<Bounds>) -> Vec<Bounds> {
        let mut all: Vec<Bounds> = Vec::new();
        for &(term, ty) in self.terms() {
            let own = match term {
                _ if !ty.is_integer() => None,
                Term::Input(_) | Term::Position(_) => leaf(term),
                Term::Constant(value) => Some((value.to_i128(), value.to_i128())),
                Term::Cast(x) => Some(all[x]),
                Term::Unary(Unary::Neg, x) => Some((-all[x].1, -all[x].0)),
                Term::Unary(Unary::Abs, x) => Some((0, all[x].1.max(-all[x].0))),
                Term::Select(_, x, y) => Some((all[x].0.min(all[y].0), all[x].1.max(all[y].1))),
                Term::Binary(op, x, y) => match (op, all[x], all[y]) {
                    (Binary::Add, (a, b), (c, d)) => Some((a + c, b + d)),
                    (Binary::Sub, (a, b), (c, d)) => Some((a - d, b - c)),
                    (Binary::Mul, (a @ 0.., b), (c @ 0.., d)) => Some((a.saturating_mul(c), b.saturating_mul(d))),
                    (Binary::Div, (0.., b), (0.., _)) | (Binary::Rem, (0.., b), _) => Some((0, b)),
                    (Binary::Min, (a, b), (c, d)) => Some((a.min(c), b.min(d))),
                    (Binary::Max, (a, b), (c, d)) => Some((a.max(c), b.max(d))),
                    _ => None,
                },
                _ => None,
            };
            all.push(own.filter(|&own| ty.holds(own)).unwrap_or(ty.bounds()));
        }
        all
    }
}
