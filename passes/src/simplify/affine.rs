//! Maps of the form `x * scale + shift` with constant coefficients: biases, scales and batch normalization.

use crate::rewrite::{Elementwise, Rewriter, aligned};
use modelc_ir::{Binary, ElementType, Expr, Narrow, Node, Op, Scope, Tensor, Term, Unary, ValueId};

/// Adding a larger number and taking it away again is a way to round, which must not be cancelled.
const MAX_ADDEND: f64 = 65536.0;

/// `x * scale + shift`, where the coefficients are finite constants.
struct Affine {
    x: ValueId,
    scale: ValueId,
    shift: ValueId,
}

/// The scale of each output channel goes into the weights of a `Conv` or `MatMul`, and what is added after it
/// becomes one bias. Weights that other nodes share are left alone: the scaled ones would be a second copy.
pub(super) fn fold_into_weights(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let outer = Elementwise::of(node)?;
    let x = only_variable(g, &outer)?;
    let inner = Elementwise::of(g.sole_producer(x)?);
    let work = inner.as_ref().map_or(Some(outer.clone()), |inner| g.substituted(&outer, x, inner))?;
    let x = only_variable(g, &work)?;
    let product = g.sole_producer(x).filter(|product| matches!(product.op, Op::Conv { .. } | Op::MatMul))?.clone();
    let shape = &g.result(node).shape;
    let mut affine = coefficients(g, &work).filter(|_| g[x].shape == *shape)?;
    match scaled_weights(g, &product, affine.scale) {
        Some(weights) => {
            affine.x = g.op(product.op, &[product.inputs[0], weights])?;
            affine.scale = g.constant(Tensor::scalar(1f32));
        }
        None if inner.is_some() => {}
        None => return None,
    }
    let work = written(g, &affine)?;
    g.map(&work, shape)
}

/// A batch normalization that follows no weights keeps two of its constants, and no square root.
pub(super) fn collect_coefficients(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let work = Elementwise::of(node).filter(|work| work.inputs.len() > 3)?;
    let affine = coefficients(g, &work)?;
    let work = written(g, &affine)?;
    g.map(&work, &g.result(node).shape)
}

fn written(g: &Rewriter, affine: &Affine) -> Option<Elementwise> {
    let plain = Elementwise::write(|scope| {
        Some(g.read(scope, affine.x) * g.read(scope, affine.scale) + g.read(scope, affine.shift))
    })?;
    Elementwise::write(|scope| Some(plain.expand(scope, |value| g.read(scope, value))))
}

fn scaled_weights(g: &mut Rewriter, product: &Node, scale: ValueId) -> Option<ValueId> {
    let (weights, rank) = (product.inputs[1], g[product.outputs[0]].rank());
    let factors = g[scale].constant.as_ref()?;
    let channel = if product.op == Op::MatMul { rank - 1 } else { 1 };
    let by_channel = aligned(factors.dims(), rank)[channel] == factors.len();
    let is_one = factors.uniform() == Some(1f32.into());
    // Scaled halves would need all 32 bits, be they the weights or their scales.
    let has_halves = |narrow: &Narrow| matches!(narrow, Narrow::Half(_)) || narrow.rigid_form().is_some();
    let are_halves = g[weights].constant.as_ref()?.narrow().is_some_and(has_halves);
    if !by_channel || is_one || are_halves || g.uses(weights) > 1 || g.is_tied(weights) {
        return None;
    }
    let mut dims = vec![1; g[weights].rank()];
    dims[if product.op == Op::MatMul { g[weights].rank() - 1 } else { 0 }] = factors.len();
    let factors = g.reshape_to(scale, &dims)?;
    let work = Elementwise::write(|scope| Some(g.read(scope, weights) * g.read(scope, factors)))?;
    let scaled = g.map(&work, &g[weights].shape.clone())?;
    g.is_finite(scaled).then_some(scaled)
}

fn only_variable(g: &Rewriter, work: &Elementwise) -> Option<ValueId> {
    let mut variables = work.inputs.iter().filter(|&&input| g[input].constant.is_none());
    variables.next().copied().filter(|_| variables.next().is_none())
}

fn coefficients(g: &mut Rewriter, work: &Elementwise) -> Option<Affine> {
    let x = only_variable(g, work)?;
    let scale = Elementwise::write(|scope| line(g, scope, work, x)?.slope)?;
    // Adding zero gives every zero one sign, so that a shift of nothing is seen to be uniform.
    let shift = Elementwise::write(|scope| Some(line(g, scope, work, x)?.offset + 0.0))?;
    let (scale, shift) = (g.map_operands(&scale)?, g.map_operands(&shift)?);
    let largest = work.inputs.iter().filter(|&&input| input != x).map(|&input| g[input].elements()).max();
    let compact = g[scale].elements().max(g[shift].elements()) <= largest.unwrap_or(1);
    (compact && g.is_finite(scale) && g.is_finite(shift)).then_some(Affine { x, scale, shift })
}

/// A term as a function of `x`. It has no slope if it does not depend on `x`.
#[derive(Clone, Copy)]
struct Line<'s> {
    slope: Option<Expr<'s>>,
    offset: Expr<'s>,
}

fn line<'s>(g: &Rewriter, scope: &'s Scope, work: &Elementwise, x: ValueId) -> Option<Line<'s>> {
    let mut lines: Vec<Line> = Vec::new();
    for &(term, ty) in work.formula.terms() {
        let flat = |offset| Line { slope: None, offset };
        lines.push(match term {
            _ if ty != ElementType::F32 => return None,
            Term::Input(n) if work.inputs[n] == x => {
                Line { slope: Some(scope.constant(1f32)), offset: scope.constant(0f32) }
            }
            Term::Input(n) => flat(g.read(scope, work.inputs[n])),
            Term::Constant(value) if value.to_f64().abs() <= MAX_ADDEND => flat(scope.constant(value)),
            Term::Unary(op, a) if op == Unary::Neg || lines[a].slope.is_none() => {
                Line { slope: lines[a].slope.map(|slope| -slope), offset: lines[a].offset.unary(op) }
            }
            Term::Binary(op, a, b) => {
                let (a, b) = (lines[a], lines[b]);
                let slope = match (op, a.slope, b.slope) {
                    (_, None, None) => None,
                    (Binary::Add, Some(slope), None) | (Binary::Add, None, Some(slope)) => Some(slope),
                    (Binary::Sub, Some(slope), None) => Some(slope),
                    (Binary::Sub, None, Some(slope)) => Some(-slope),
                    (Binary::Mul | Binary::Div, Some(slope), None) => Some(slope.binary(op, b.offset)),
                    (Binary::Mul, None, Some(slope)) => Some(slope * a.offset),
                    _ => return None,
                };
                // A shift of nothing stays so under a trained factor, whose product with it would not be seen to be zero.
                let is_unshifted = |line: &Line| line.slope.is_some() && line.offset.is(scope.constant(0f32));
                let kept = [a, b].into_iter().find(is_unshifted).filter(|_| matches!(op, Binary::Mul | Binary::Div));
                Line { slope, offset: kept.map_or_else(|| a.offset.binary(op, b.offset), |line| line.offset) }
            }
            _ => return None,
        });
    }
    lines.pop()
}
