//! Softmax as `exp(x - max(x)) / sum(exp(x - max(x)))`.

use super::product::Product;
use super::site::Expression;
use crate::rewrite::Rewriter;
use modelc_ir::{Binary, Node, Op, Reduction, Unary, ValueId};

pub(super) fn softmax(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let e = Expression::of(g, node)?;
    let (x, axes, rest) = Product::of(&e, &e.root, &[]).divisors.iter().find_map(|sum| {
        let (exp, axes) = e.reduced(sum, Reduction::Sum)?;
        let [x, greatest] = e.binary(&e.unary(&exp, Unary::Exp)?, Binary::Sub)?;
        let rest = Product::rest(&e, &e.root, &[&exp], &[sum])?;
        let operand = e.operand(&x)?;
        (e.reduced(&greatest, Reduction::Max)? == (x, axes.clone())).then_some((operand, axes, rest))
    })?;
    let softmax = x.along(g, &axes, |axis| Op::Softmax { axis })?;
    rest.times(g, node, softmax, |x| x)
}
