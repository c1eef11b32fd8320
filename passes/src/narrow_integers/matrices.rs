//! Turns an integer product of two quantized matrices into one of their narrow operands, also where the right one is
//! an activation or has a batch.
//!
//! The zero points come off as in `products`, but with sums that the run computes.

use super::products::signed;
use super::quantized::{Quantized, is_zero};
use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::ElementType::I16;
use modelc_ir::{Node, Op, Reduction, ValueId};

pub(super) fn narrow(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::MatMul, &[x, w], result) = (&node.op, &node.inputs[..], g.result(node)) else { return None };
    if !result.ty.is_integer() || g[x].ty.bytes() < 4 || [x, w].iter().any(|&operand| g[operand].elements() == 0) {
        return None;
    }
    let depth = g[x].shape.last()?.as_fixed()?;
    let (x, w) = (Quantized::behind(g, x)?, Quantized::behind(g, w)?);
    let is_even = |zero: Option<ValueId>, from_end: usize| {
        zero.is_none_or(|zero| g[zero].shape.iter().rev().nth(from_end).is_none_or(|dim| *dim == 1))
    };
    if g[w.q].ty == I16 || result.ty.bytes() > g[x.q].ty.bytes() * 4 || !is_even(x.zero, 0) || !is_even(w.zero, 1) {
        return None;
    }
    let ((left, left_zero), (right, right_zero)) = (signed(g, &x)?, signed(g, &w)?);
    let mut y = g.op(Op::MatMul, &[left, right])?;
    let wide = g[y].ty;
    let totals = |g: &mut Rewriter, mut q: ValueId, from_end: usize| {
        if g[q].ty == I16 {
            q = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, q).cast(wide)))?)?;
        }
        g.op(Op::Reduce { reduction: Reduction::Sum, axes: vec![g[q].rank() - 1 - from_end] }, &[q])
    };

    if !is_zero(g, left_zero) {
        let columns = totals(g, right, 1)?;
        let work = Elementwise::write(|scope| {
            let [y, zero, columns] = [y, left_zero, columns].map(|value| g.read(scope, value).cast(wide));
            Some(y - zero * columns)
        })?;
        y = g.map(&work, &result.shape)?;
    }
    if !is_zero(g, right_zero) {
        let rows = totals(g, left, 0)?;
        let work = Elementwise::write(|scope| {
            let [y, own, other, rows] = [y, left_zero, right_zero, rows].map(|value| g.read(scope, value).cast(wide));
            Some(y - (rows - own * depth as i64) * other)
        })?;
        y = g.map(&work, &result.shape)?;
    }
    g.map(&Elementwise::write(|scope| Some(g.read(scope, y).cast(result.ty)))?, &result.shape)
}
