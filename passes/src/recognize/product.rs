//! Sees a tree of multiplications and divisions as a list of factors, in whatever order they were written.

use super::site::{Expression, Operand, Site};
use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::{Binary, Expr, Node, ValueId};

/// No spelling nests deeper.
const MAX_DEPTH: usize = 4;

#[derive(Clone)]
pub(super) struct Product {
    pub scale: f64,
    pub factors: Vec<Site>,
    pub divisors: Vec<Site>,
}

impl Product {
    /// Sites in `whole` stay one factor even if they are products themselves.
    pub fn of(expression: &Expression, site: &Site, whole: &[&Site]) -> Self {
        let mut product = Self { scale: 1.0, factors: Vec::new(), divisors: Vec::new() };
        let mut work = vec![(site.clone(), false, 0)];
        while let Some((site, inverted, depth)) = work.pop() {
            let split = |op| expression.binary(&site, op).filter(|_| depth < MAX_DEPTH && !whole.contains(&&site));
            if let Some(number) = expression.number(&site) {
                product.scale *= if inverted { 1.0 / number } else { number };
            } else if let Some([a, b]) = split(Binary::Mul) {
                work.extend([(b, inverted, depth + 1), (a, inverted, depth + 1)]);
            } else if let Some([a, b]) = split(Binary::Div) {
                work.extend([(b, !inverted, depth + 1), (a, inverted, depth + 1)]);
            } else {
                if inverted { &mut product.divisors } else { &mut product.factors }.push(site);
            }
        }
        product
    }

    /// What else multiplies `factors / divisors` at the site; none unless all of those are there.
    pub fn rest(expression: &Expression, site: &Site, factors: &[&Site], divisors: &[&Site]) -> Option<Rest> {
        let mut product = Self::of(expression, site, &[factors, divisors].concat());
        for (found, wanted) in [(&mut product.factors, factors), (&mut product.divisors, divisors)] {
            for site in wanted {
                found.remove(found.iter().position(|other| other == *site)?);
            }
        }
        let factors = product.factors.iter().map(|site| expression.operand(site)).collect::<Option<_>>()?;
        product.divisors.is_empty().then_some(Rest { scale: product.scale, factors })
    }
}

/// The factors beside a function that was found, such as a gate or a normalization's weights.
pub(super) struct Rest {
    pub scale: f64,
    pub factors: Vec<Operand>,
}

impl Rest {
    /// Builds `function(x)` times the factors, in the shape of the node's output.
    pub fn times(&self, g: &mut Rewriter, node: &Node, x: ValueId, function: fn(Expr) -> Expr) -> Option<ValueId> {
        let factors = self.factors.iter().map(|factor| factor.shaped(g)).collect::<Option<Vec<_>>>()?;
        let work = Elementwise::write(|scope| {
            let product = factors.iter().fold(function(g.read(scope, x)), |all, &factor| all * g.read(scope, factor));
            Some(if self.scale == 1.0 { product } else { product * self.scale })
        })?;
        g.map(&work, &g.result(node).shape)
    }
}
