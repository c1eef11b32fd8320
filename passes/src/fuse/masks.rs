//! Attention computes a mask itself where that follows from vectors along the queries and along the keys, as causal
//! and sliding masks do. Stored, it would grow with the square of the length.

use super::is_small_enough;
use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::ElementType::{I32, I64};
use modelc_ir::{Attention, Bounds, Dim, Node, Op, Term, ValueId};
use modelc_kernels::vectorizes;

/// How many nodes back a mask, or the bounds of a position, are followed.
const HORIZON: usize = 12;

pub(super) fn compute_in_place(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let Op::Attention(attention) = &node.op else { return None };
    // The queries stand for their product with the keys.
    let (operands, masks) = node.inputs.split_at(3);
    let given = Elementwise { formula: attention.scores.clone(), inputs: [&operands[..1], masks].concat() };
    let mut work = given.clone();
    for &mask in masks.iter().filter(|_| !masks.contains(&operands[0])) {
        let inner = is_square(g, mask).then(|| spelled_out(g, mask, HORIZON)).flatten();
        let inner = inner.and_then(|inner| in_32_bits(g, &inner)).filter(|inner| !inner.inputs.contains(&operands[0]));
        let merged = inner.and_then(|inner| g.substituted(&work, mask, &inner));
        work = merged.filter(|merged| is_small_enough(g, merged) && vectorizes(&merged.formula)).unwrap_or(work);
    }
    let Elementwise { formula, inputs } = (work != given).then(|| work.led_by(operands[0]))??;
    let attention = Attention { scores: formula, weights: attention.weights.clone() };
    g.fused(Op::Attention(Box::new(attention)), &[operands, &inputs[1..]].concat(), node.epilogue.clone())
}

/// Whether it differs both between queries and between keys.
fn is_square(g: &Rewriter, value: ValueId) -> bool {
    g[value].shape.last_chunk::<2>().is_some_and(|last| last.iter().all(|dim| *dim != 1))
}

/// The value as work on operands that are not square.
fn spelled_out(g: &mut Rewriter, value: ValueId, horizon: usize) -> Option<Elementwise> {
    if !is_square(g, value) {
        return Elementwise::write(|scope| Some(g.read(scope, value)));
    }
    let (node, shape) = (g.local_producer(value).filter(|_| horizon > 0)?.clone(), g[value].shape.clone());
    let matrices = |shape: &[Dim]| shape.iter().skip_while(|dim| **dim == 1).cloned().collect::<Vec<_>>();
    let map = match node.op {
        Op::Broadcast { .. } => return spelled_out(g, node.inputs[0], horizon - 1),
        Op::Reshape { .. } if matrices(&g[node.inputs[0]].shape) == matrices(&shape) => {
            return spelled_out(g, node.inputs[0], horizon - 1).filter(|_| g[node.inputs[0]].rank() <= shape.len());
        }
        _ => Elementwise::of(&node).filter(|map| !map.formula.can_fail())?,
    };
    let mut leaves = Vec::new();
    for &(term, _) in map.formula.terms() {
        let leaf = match term {
            Term::Input(n) => spelled_out(g, map.inputs[n], horizon - 1)?,
            Term::Position(axis) => {
                let along = [&shape[axis..=axis], &vec![Dim::ONE; shape.len() - axis - 1]].concat();
                let places = g.map(&Elementwise::write(|scope| Some(scope.position(0)))?, &along)?;
                Elementwise::write(|scope| Some(g.read(scope, places)))?
            }
            _ => continue,
        };
        leaves.push((term, leaf));
    }
    let work = Elementwise::write(|scope| {
        Some(scope.inline(&map.formula, |term, _, _| {
            let (_, leaf) = leaves.iter().find(|(own, _)| *own == term)?;
            Some(leaf.expand(scope, |value| g.read(scope, value)))
        }))
    });
    work.filter(|work| is_small_enough(g, work))
}

/// The same work without `I64`, which no vector has. None unless every such term is known to fit.
fn in_32_bits(g: &mut Rewriter, work: &Elementwise) -> Option<Elementwise> {
    let (terms, bounds) = (work.formula.terms(), term_bounds(g, work, &[], HORIZON));
    terms.iter().zip(bounds).all(|((_, ty), bounds)| *ty != I64 || I32.holds(bounds)).then_some(())?;
    let narrow = |&input: &ValueId| {
        let cast = Elementwise::write(|scope| Some(g.read(scope, input).cast(I32)))?;
        if g[input].ty == I64 { g.map_operands(&cast) } else { Some(input) }
    };
    let inputs: Vec<_> = work.inputs.iter().map(narrow).collect::<Option<_>>()?;
    Elementwise::write(|scope| {
        let mut copies: Vec<modelc_ir::Expr> = Vec::new();
        for &(term, ty) in terms {
            let ty = if ty == I64 { I32 } else { ty };
            copies.push(match term {
                Term::Input(n) => g.read(scope, inputs[n]),
                Term::Constant(value) => scope.constant(value.cast(ty)),
                Term::Cast(x) => copies[x].cast(ty),
                Term::Unary(op, x) => copies[x].unary(op),
                Term::Binary(op, x, y) => copies[x].binary(op, copies[y]),
                Term::Select(test, x, y) => copies[test].select(copies[x], copies[y]),
                Term::Position(_) | Term::Bitcast(_) => return None,
            });
        }
        copies.pop()
    })
}

fn term_bounds(g: &Rewriter, work: &Elementwise, shape: &[Dim], horizon: usize) -> Vec<Bounds> {
    // Each operand gets a share of the horizon, so that the search stays small.
    let further = horizon.saturating_sub(work.inputs.len().min(3));
    work.formula.bounds(|term| match term {
        Term::Input(n) => bounds(g, work.inputs[n], further),
        Term::Position(axis) => Some((0, shape[axis].extent() as i128)),
        _ => None,
    })
}

fn bounds(g: &Rewriter, value: ValueId, horizon: usize) -> Option<Bounds> {
    if let Some(tensor) = &g[value].constant {
        return tensor
            .iter()
            .map(|number| (number.to_i128(), number.to_i128()))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }
    let node = g.producer(value).filter(|node| horizon > 0 && node.epilogue.is_none())?;
    match &node.op {
        Op::Size(dim) => Some((dim.bounds().0.into(), dim.bounds().1.into())),
        op if op.is_view() => bounds(g, node.inputs[0], horizon - 1),
        _ => term_bounds(g, &Elementwise::of(node)?, &g[value].shape, horizon).pop(),
    }
}
