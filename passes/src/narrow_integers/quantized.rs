//! Finds the narrow integers behind a wide tensor.

use crate::rewrite::{Elementwise, Rewriter, aligned};
use modelc_ir::ElementType::{F32, I8, I16, I32, I64, U8};
use modelc_ir::{Binary, Node, Op, Tensor, Term, TermId, ValueId};

/// Widening, a zero point, a scale and some views are all that lies between.
const MAX_NODES: usize = 12;

/// A tensor that equals `(q - zero) * scale`.
#[derive(Clone, Copy)]
pub(super) struct Quantized {
    /// `I8`, `U8` or `I16`, in the tensor's own shape.
    pub q: ValueId,
    /// `I32`, within the range of `q`. It broadcasts to `q`, like the scale.
    pub zero: Option<ValueId>,
    pub scale: Option<ValueId>,
}

impl Quantized {
    pub fn behind(g: &mut Rewriter, value: ValueId) -> Option<Self> {
        of_value(g, value, MAX_NODES)
    }
}

fn of_value(g: &mut Rewriter, value: ValueId, nodes: usize) -> Option<Quantized> {
    match g[value].ty {
        I8 | U8 | I16 => return Some(Quantized { q: value, zero: None, scale: None }),
        I32 | I64 | F32 => {}
        _ => return None,
    }
    let (node, nodes) = (g.producer(value)?.clone(), nodes.checked_sub(1)?);
    if let Op::Map { formula, shape } = &node.op {
        return of_term(g, &node, formula.result(), nodes).filter(|found| g[found.q].shape == *shape);
    }
    if let Op::Concat { .. } = node.op {
        // Each part is followed a short way, so that the time stays linear.
        let plain = |&part: &ValueId| of_value(g, part, nodes.min(2)).filter(|part| part.zero.or(part.scale).is_none());
        let parts: Vec<_> = node.inputs.iter().map(plain).map(|part| Some(part?.q)).collect::<Option<_>>()?;
        return Some(Quantized { q: g.op(node.op.clone(), &parts)?, zero: None, scale: None });
    }
    let from = *node.inputs.first().filter(|_| node.op.is_view() || matches!(node.op, Op::Pad { .. }))?;
    let Quantized { q, zero, scale } = of_value(g, from, nodes)?;
    let mut follow = |parameter: Option<ValueId>| match parameter {
        Some(parameter) => viewed_parameter(g, &node, parameter).map(Some),
        None => Some(None),
    };
    let (zero, scale) = (follow(zero)?, follow(scale)?);
    let q = match &node.op {
        Op::Pad { .. } => {
            g[node.inputs[1]].constant.as_ref().filter(|padding| padding.get(0).to_f64() == 0.0)?;
            let zero = zero.unwrap_or_else(|| g.constant(Tensor::scalar(0i32)));
            let padding = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, zero).cast(g[q].ty)))?)?;
            g.op(node.op.clone(), &[q, padding])?
        }
        view => g.view(view, q)?,
    };
    Some(Quantized { q, zero, scale })
}

/// A zero point or a scale, as it applies to the result of a view or a pad.
fn viewed_parameter(g: &mut Rewriter, node: &Node, parameter: ValueId) -> Option<ValueId> {
    let own = aligned(&g.dims(parameter)?, g[node.inputs[0]].rank());
    match &node.op {
        _ if g[parameter].elements() == 1 => g.reshape_to(parameter, &[]),
        Op::Transpose { axes } => {
            let ranked = g.reshape_to(parameter, &own)?;
            g.transpose(ranked, axes)
        }
        Op::Reshape { .. } => g.reshape_operand(parameter, &g.dims(node.inputs[0])?, &g.dims(node.outputs[0])?),
        _ => None,
    }
}

fn terms(map: &Node) -> &[(Term, modelc_ir::ElementType)] {
    if let Op::Map { formula, .. } = &map.op { formula.terms() } else { &[] }
}

fn of_term(g: &mut Rewriter, map: &Node, id: TermId, nodes: usize) -> Option<Quantized> {
    let (term, ty) = terms(map)[id];
    let is_wide = matches!(ty, I32 | I64 | F32);
    match term {
        Term::Input(n) => of_value(g, map.inputs[n], nodes),
        Term::Cast(x) if is_wide => of_term(g, map, x, nodes).filter(|found| found.scale.is_none()),
        Term::Binary(Binary::Sub, x, zero) if is_wide => {
            let found = of_term(g, map, x, nodes).filter(|found| found.zero.is_none() && found.scale.is_none())?;
            let zero = zero_point(g, map, zero, found.q)?;
            Some(Quantized { zero: Some(zero), ..found })
        }
        Term::Binary(Binary::Mul, x, scale) if ty == F32 => {
            let found = of_term(g, map, x, nodes).filter(|found| found.scale.is_none())?;
            let scale = g.leaf(terms(map)[scale].0, &map.inputs).filter(|&scale| g[scale].ty == F32)?;
            // A scale that is not finite would spoil the products with zeros, and not their sum.
            (g[scale].constant.is_none() || g.is_finite(scale)).then_some(Quantized { scale: Some(scale), ..found })
        }
        _ => None,
    }
}

fn zero_point(g: &mut Rewriter, map: &Node, id: TermId, q: ValueId) -> Option<ValueId> {
    let id = if let Term::Cast(narrow) = terms(map)[id].0 { narrow } else { id };
    let (zero, ty) = (g.leaf(terms(map)[id].0, &map.inputs)?, g[q].ty);
    let Some(given) = g[zero].constant.clone() else {
        let widened = Elementwise::write(|scope| Some(g.read(scope, zero).cast(I32))).filter(|_| g[zero].ty == ty)?;
        return g.map_operands(&widened);
    };
    let fits = given.iter().all(|zero| zero.cast(ty).to_f64() == zero.to_f64());
    let widened = match given.uniform() {
        Some(zero) => Tensor::scalar(zero.cast(I32)),
        None => Tensor::from_fn(I32, given.dims(), |n| given.get(n).cast(I32)).derived("widened", [&given]),
    };
    fits.then(|| g.constant(widened))
}

/// Whether a zero point is zero throughout, and stays so if the model is retrained.
pub(super) fn is_zero(g: &Rewriter, zero: ValueId) -> bool {
    g[zero].constant.as_ref().and_then(Tensor::uniform).is_some_and(|zero| zero.bits() == 0)
}
