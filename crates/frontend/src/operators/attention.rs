//! ONNX's attention operators.

use super::heads::{Heads, join_heads, softmax, split_heads};
use super::indexing::indices;
use super::prelude::*;
use crate::network::Subgraph;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::many("Attention", 23, Floats, attention),
    Operator::new("FlexAttention", 1, Floats, flex_attention).in_domain("ai.onnx.preview"),
];

fn attention(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    // The softmax is as precise as the inputs, and at least f32.
    node.ignore(&["softmax_precision", "q_num_heads", "kv_num_heads"]);
    let mut inputs = [node.input(0)?, node.input(1)?, node.input(2)?];
    let is_packed = g[inputs[0]].rank() == 3;
    if is_packed {
        for (x, count) in inputs.iter_mut().zip(["q_num_heads", "kv_num_heads", "kv_num_heads"]) {
            *x = split_heads(g, *x, node.required(count)?)?;
        }
    }
    let [_, _, new_keys, _] = shape_of_rank(g, inputs[1])?;
    match (node.optional(4), node.optional(5)) {
        (Some(keys), Some(values)) => {
            ensure!(node.optional(6).is_none(), "it has both a past and nonpad_kv_seqlen");
            inputs[1] = concat(g, &[keys, inputs[1]], 2)?;
            inputs[2] = concat(g, &[values, inputs[2]], 2)?;
        }
        (None, None) => {}
        _ => refuse!("it needs both past_key and past_value, or neither"),
    }
    let heads = Heads::new(g, inputs)?;
    let past = &heads.scores[3] - new_keys;
    // Without a mask, a query sees a key if it sees the nearest. So the whole bias need never be stored.
    let nearest = if node.optional(3).is_none() { bias(g, node, &heads, past.clone(), true)? } else { None };
    let bias = bias(g, node, &heads, past, false)?;

    let products = heads.products(g, heads.scale(node)?)?;
    let cap = node.float("softcap", 0.0)?;
    let capped = if cap > 0.0 { g.map([products], |[x]| (x / cap).tanh() * cap)? } else { products };
    let scores = heads.biased(g, capped, bias)?;
    let weights = softmax(g, scores)?;
    // A query that may see no key gives zeros. Deciding that from the bias lets a NaN in the data through.
    let finished = |g: &mut Builder, mut x: ValueId| {
        if let Some(bias) = nearest.or(bias) {
            let bias = heads.grouped(g, bias)?;
            let best = g.reduce(bias, Reduction::Max, &[g[bias].rank() - 1])?;
            x = g.map([x, best], |[x, best]| best.equals(f64::NEG_INFINITY).select(x.like(0.0), x))?;
        }
        heads.ungrouped(g, x)
    };
    let y = heads.mix(g, weights)?;
    let y = finished(g, y)?;

    let mut outputs = vec![if is_packed { join_heads(g, y)? } else { y }, inputs[1], inputs[2]];
    node.narrow_like(2, 2);
    match node.get("qk_matmul_output_mode")?.unwrap_or(0usize) {
        4.. => refuse!("its qk_matmul_output_mode must be from 0 to 3"),
        _ if !node.wants(3) => {}
        3 => outputs.push(finished(g, weights)?),
        stage => outputs.push(heads.ungrouped(g, [products, capped, scores][stage])?),
    }
    Ok(outputs)
}

/// What the mask, causality, the window and the lengths add to the scores, if anything: of every key, or only of the one
/// that is nearest to each query.
fn bias(g: &mut Builder, node: &Node, heads: &Heads, past: Dim, only_nearest: bool) -> Result<Option<ValueId>> {
    let ([batch, _, queries, keys], ty) = (heads.scores.clone(), g[node.input(0)?].ty);
    let mut mask = node.optional(3);
    if let Some(mask) = &mut mask {
        *mask = g.map([*mask], |[x]| match x.ty() {
            ElementType::Bool => x.select(x.cast(ty).like(0.0), f64::NEG_INFINITY),
            _ => x.cast(ty),
        })?;
        if let (Some(covered), Some(keys)) = (g[*mask].shape.last().and_then(Dim::as_fixed), keys.as_fixed()) {
            *mask = pad_axis(g, *mask, g[*mask].rank() - 1, [0, keys.saturating_sub(covered)], f64::NEG_INFINITY)?;
        }
    }

    let (left, right) = (node.int("left_window_size", -1)?, node.int("right_window_size", -1)?);
    ensure!(left.min(right) >= -1, "its window sizes must be -1 or more");
    let right = if node.flag("is_causal", false)? { 0 } else { right };
    let is_banded = left.max(right) >= 0;
    let mut operands = vec![g.size(&past)?, g.size(&queries)?, g.size(&keys)?];
    if let Some(given) = node.optional(6) {
        let given = g.reshape(given, vec![batch.clone(), Dim::ONE, Dim::ONE, Dim::ONE])?;
        operands.push(indices(g, given)?);
    } else if !is_banded {
        return Ok(mask);
    }
    let (samples, rows) =
        (if operands.len() > 3 { batch } else { Dim::ONE }, if is_banded { queries } else { Dim::ONE });
    let columns = if only_nearest { Dim::ONE } else { keys };
    let limits = g.generate(vec![samples, Dim::ONE, rows, columns], &operands, |scope, operands| {
        let (past, queries, keys, length) = (operands[0], operands[1], operands[2], operands.get(3));
        let own = scope.position(2) + length.map_or(past, |&length| length - queries);
        let last = length.map_or(keys, |&length| length.min(keys)) - 1i64;
        let key = if only_nearest { own.min(last).max(0i64) } else { scope.position(3) };
        let rules = [
            length.map(|&length| key.less(length)),
            (left >= 0).then(|| (own - key).less_or_equal(left)),
            (right >= 0).then(|| (key - own).less_or_equal(right)),
        ];
        let zero = scope.constant(Scalar::zero(ty));
        rules.into_iter().flatten().fold(zero, |bias, allows| allows.select(bias, f64::NEG_INFINITY))
    })?;
    Ok(Some(mask.map_or(Ok(limits), |mask| g.map([mask, limits], |[mask, limits]| mask + limits))?))
}

fn flex_attention(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let heads = Heads::new(g, [node.input(0)?, node.input(1)?, node.input(2)?])?;
    let scores = heads.products(g, heads.scale(node)?)?;
    let precision = node.element_type("softmax_precision")?.unwrap_or(g[scores].ty);
    let mut modified = |g: &mut Builder, name, x: ValueId| {
        let Some(graph) = node.get::<&Subgraph>(name)? else { return Ok(x) };
        let argument = heads.ungrouped(g, x)?;
        let argument = g.cast(argument, precision)?;
        let results = node.subgraph(g, graph, &[argument])?;
        let results = node.tensors(results)?;
        let fits = matches!(results[..], [result] if g[result].shape == g[argument].shape);
        ensure!(fits, "its {name} must give one tensor of {:?}", heads.scores);
        let result = g.cast(results[0], g[x].ty)?;
        heads.grouped(g, result)
    };
    let scores = modified(g, "score_mod", scores)?;
    let weights = softmax(g, scores)?;
    let weights = modified(g, "prob_mod", weights)?;
    let y = heads.mix(g, weights)?;
    heads.ungrouped(g, y)
}
