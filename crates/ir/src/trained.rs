//! Constants that retraining changes. Code that must serve for any of their values may not depend on them.

use crate::{Expr, IntoExpr, Tensor};
use std::hash::{DefaultHasher, Hash, Hasher};

/// How a trained constant came about. It stands for the values wherever two constants are compared, since those may
/// agree by chance. It never reaches generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lineage {
    /// The model's weights that it follows from.
    pub sources: u64,
    /// Whether any of those is stored as integers.
    pub has_integers: bool,
    steps: u64,
}

fn hash(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Tensor {
    pub fn is_trained(&self) -> bool {
        self.lineage().is_some()
    }

    /// As one of the model's weights, which `identity` tells from the others.
    pub fn trained(self, identity: impl Hash) -> Self {
        let lineage = Lineage { sources: hash(identity), has_integers: self.ty().is_integer(), steps: 0 };
        self.with_lineage(Some(lineage))
    }

    /// As what `step` made of the operands. It is trained if any of them is.
    pub fn derived<'a>(self, step: impl Hash, operands: impl IntoIterator<Item = &'a Tensor> + Clone) -> Self {
        let trained = Vec::from_iter(operands.clone().into_iter().filter_map(Tensor::lineage));
        let sources = trained.iter().map(|own| own.sources).reduce(|a, b| if a == b { a } else { hash((a, b)) });
        let Some(sources) = sources else { return self };
        let operands = Vec::from_iter(operands.into_iter().map(|operand| operand.lineage().ok_or(operand)));
        let has_integers = trained.iter().any(|own| own.has_integers);
        self.with_lineage(Some(Lineage { sources, has_integers, steps: hash((step, operands)) }))
    }
}

/// A number in a formula that follows from training, such as a scale. Where the [`Builder`](crate::Builder) is for
/// replaceable weights it becomes an operand, and elsewhere a constant.
#[derive(Clone, Copy)]
pub struct Trained<T>(pub T);

impl<'a, T: IntoExpr<'a>> IntoExpr<'a> for Trained<T> {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.trained(self.0)
    }
}
