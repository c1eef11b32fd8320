//! GELU and SiLU: an input times a gate that is computed from it.

use super::product::{Product, Rest};
use super::site::{Expression, Site, is_about};
use crate::rewrite::Rewriter;
use modelc_ir::{Binary, Node, Unary, ValueId};
use std::f64::consts::FRAC_1_SQRT_2;

/// `x * (erf(x / sqrt(2)) + 1) / 2`
pub(super) fn gelu(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let e = Expression::of(g, node)?;
    let (x, rest) = Product::of(&e, &e.root, &[]).factors.iter().find_map(|gate| {
        let (x, gate_scale) = gelu_gate(&e, gate)?;
        let rest = Product::rest(&e, &e.root, &[&x, gate], &[]).filter(|rest| rest.scale * gate_scale == 0.5)?;
        Some((e.operand(&x)?, Rest { scale: 1.0, ..rest }))
    })?;
    let x = x.shaped(g)?;
    rest.times(g, node, x, |x| x.gelu())
}

/// `x` and `c` in `c * erf(x / sqrt(2)) + c`.
fn gelu_gate(e: &Expression, gate: &Site) -> Option<(Site, f64)> {
    let (scaled_erf, offset) = e.with_number(gate, Binary::Add)?;
    let (erf, scale) = e.unscaled(&scaled_erf);
    let (x, slope) = e.unscaled(&e.unary(&erf, Unary::Erf)?);
    (scale == offset && is_about(slope, FRAC_1_SQRT_2)).then_some((x, scale))
}

/// `x * sigmoid(x)` or `x / (exp(-x) + 1)`
pub(super) fn silu(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let e = Expression::of(g, node)?;
    let product = Product::of(&e, &e.root, &[]);
    let gated = product.factors.iter().filter_map(|gate| {
        let x = e.unary(gate, Unary::Sigmoid)?;
        Some((e.operand(&x)?, Product::rest(&e, &e.root, &[&x, gate], &[])?))
    });
    let divided = product.divisors.iter().filter_map(|divisor| {
        let (exp, _) = e.with_number(divisor, Binary::Add).filter(|(_, one)| *one == 1.0)?;
        let x = e.unary(&e.unary(&exp, Unary::Exp)?, Unary::Neg)?;
        Some((e.operand(&x)?, Product::rest(&e, &e.root, &[&x], &[divisor])?))
    });
    let (x, rest) = gated.chain(divided).next()?;
    let x = x.shaped(g)?;
    rest.times(g, node, x, |x| x.silu())
}
