//! Joins two products and the softmax between them, once scales, masks and guards are their epilogues.

use super::hoist::Views;
use super::is_number;
use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::{Attention, Binary, ElementType, Epilogue, Formula, Node, Op, Term, ValueId};

pub(super) fn form(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::MatMul, &[reshaped, v]) = (&node.op, &node.inputs[..]) else { return None };
    let weights = match g.sole_producer(reshaped)? {
        Node { op: Op::Reshape { .. }, inputs, .. } => inputs[0],
        _ => reshaped,
    };
    let last = g[weights].rank().checked_sub(1)?;
    let softmax = g.sole_producer(weights).filter(|softmax| softmax.op == Op::Softmax { axis: last })?;
    let product = g.sole_producer(softmax.inputs[0]).filter(|product| product.op == Op::MatMul)?;
    let (scores, guard) = (epilogue_of(product), epilogue_of(softmax));
    let (q, k) = (product.inputs[0], product.inputs[1]);
    // Constant keys or values are better off packed, as the weights of a plain product.
    if g[v].ty != ElementType::F32 || !guard.inputs.is_empty() || g[k].constant.is_some() || g[v].constant.is_some() {
        return None;
    }
    let op = Op::Attention(Box::new(Attention { scores: scores.formula, weights: guard.formula }));
    if weights == reshaped {
        return g.fused(op, &[&[q, k, v], &scores.inputs[..]].concat(), node.epilogue.clone());
    }
    // Only the heads were regrouped between the softmax and the second product, so the values can be too.
    let (from, to, v_dims) = (g.nominal_dims(weights)?, g.nominal_dims(reshaped)?, g.nominal_dims(v)?);
    let ((heads, matrix), (v_heads, v_matrix)) = (from.split_last_chunk::<2>()?, v_dims.split_last_chunk::<2>()?);
    if to != [v_heads, matrix].concat() || node.epilogue.is_some() {
        return None;
    }
    let v = g.reshape_to(v, &[heads, v_matrix].concat())?;
    let attended = g.op(op, &[&[q, k, v], &scores.inputs[..]].concat())?;
    g.reshape(attended, &g.result(node).shape)
}

fn epilogue_of(node: &Node) -> Epilogue {
    node.epilogue.clone().unwrap_or(Epilogue { formula: Formula::identity(ElementType::F32), inputs: Vec::new() })
}

/// Queries or keys that are multiplied by a number in a pass of their own leave that to the scores.
pub(super) fn absorb_scales(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let Op::Attention(attention) = &node.op else { return None };
    let (mut inputs, mut scale, mut trained) = (node.inputs.clone(), 1.0, Vec::new());
    for input in &mut inputs[..2] {
        let views = Views::behind(g, *input);
        if let Some((x, factor)) = scaled(g, views.base) {
            *input = views.replay(g, x)?;
            scale *= factor;
        } else if let Some([x, factor]) = scaled_by_trained(g, views.base) {
            *input = views.replay(g, x)?;
            trained.push(g.reshape_to(factor, &[])?);
        }
    }
    if inputs == node.inputs || !(scale as f32).is_normal() {
        return None;
    }
    if !trained.is_empty() {
        let product = Elementwise::write(|scope| {
            Some(trained.iter().fold(scope.constant(scale as f32), |all, &factor| all * g.read(scope, factor)))
        })?;
        inputs.push(g.map_operands(&product)?);
    }
    let scores = Formula::build(|scope| {
        let factor = || {
            if trained.is_empty() {
                scope.constant(scale as f32)
            } else {
                scope.input(inputs.len() - 3, ElementType::F32)
            }
        };
        scope.inline(&attention.scores, |term, ty, _| (term == Term::Input(0)).then(|| scope.input(0, ty) * factor()))
    });
    let attention = Attention { scores: scores.ok()?, weights: attention.weights.clone() };
    g.fused(Op::Attention(Box::new(attention)), &inputs, node.epilogue.clone())
}

fn scaled(g: &Rewriter, value: ValueId) -> Option<(ValueId, f64)> {
    let map = Elementwise::of(g.sole_producer(value)?)?;
    let factor = match *map.formula.terms() {
        [(Term::Input(_), _), (Term::Constant(factor), _), (Term::Binary(Binary::Mul, ..), _)]
        | [(Term::Constant(factor), _), (Term::Input(_), _), (Term::Binary(Binary::Mul, ..), _)] => factor.to_f64(),
        _ => return None,
    };
    (g[map.inputs[0]].shape == g[value].shape).then(|| (map.inputs[0], factor))
}

fn scaled_by_trained(g: &Rewriter, value: ValueId) -> Option<[ValueId; 2]> {
    let map = Elementwise::of(g.sole_producer(value)?)?;
    let &[(Term::Input(a), _), (Term::Input(b), _), (Term::Binary(Binary::Mul, ..), _)] = map.formula.terms() else {
        return None;
    };
    let mut orders = [[a, b], [b, a]].map(|pair| pair.map(|n| map.inputs[n])).into_iter();
    orders.find(|&[x, factor]| is_number(g, factor) && g[x].shape == g[value].shape)
}

/// Grouped-query attention repeats each key and value head for several query heads. With the groups as an axis
/// of their own, the products broadcast over it and nothing is copied.
pub(super) fn share_repeated_heads(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::Attention(_), None, &[q, k, v, ref masks @ ..]) = (&node.op, &node.epilogue, &node.inputs[..]) else {
        return None;
    };
    let (k_dims, result) = (g.nominal_dims(k)?, g.result(node));
    let (heads, &[_, keys]) = k_dims.split_last_chunk()?;
    let ((k, groups), (v, v_groups)) = (unrepeated(g, k)?, unrepeated(g, v)?);
    let q_dims = g.nominal_dims(q)?;
    let (q_heads, &[queries, depth]) = q_dims.split_last_chunk()?;
    if groups != v_groups || q_heads != heads || g.nominal(&result.shape[..result.rank() - 2])? != heads {
        return None;
    }
    let mut inputs = vec![g.reshape_to(q, &[&groups[..], &[queries, depth]].concat())?, k, v];
    let [from, to] = [heads, &groups].map(|batch| [batch, &[queries, keys]].concat());
    for &mask in masks {
        inputs.push(g.reshape_operand(mask, &from, &to)?);
    }
    let attended = g.op(node.op.clone(), &inputs)?;
    g.reshape(attended, &result.shape)
}

/// Matrices that were repeated and then merged into fewer leading axes: what was repeated, and the axes that
/// the repeats had.
fn unrepeated(g: &mut Rewriter, matrices: ValueId) -> Option<(ValueId, Vec<usize>)> {
    let swapping = |rank: usize| (0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>();
    let swap = Op::Transpose { axes: swapping(g[matrices].rank()) };
    let unswapped = g.viewed_by(matrices, |op| *op == swap);
    let merged = unswapped.unwrap_or(matrices);
    let repeated = g.viewed_by(merged, |op| matches!(op, Op::Reshape { .. }))?;
    let mut small = g.viewed_by(repeated, |op| matches!(op, Op::Broadcast { .. }))?;
    let dims = g.nominal_dims(repeated)?;
    let (groups, matrix) = dims.split_last_chunk::<2>()?;
    if !g.nominal_dims(merged)?.ends_with(matrix) || !g.nominal_dims(small)?.ends_with(matrix) {
        return None;
    }
    if unswapped.is_some() {
        small = g.transpose(small, &swapping(g[small].rank()))?;
    }
    Some((small, groups.to_vec()))
}
