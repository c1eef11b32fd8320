//! The layers that ONNX Runtime's transformer optimiser puts into BERT-like models.

use super::heads::{Heads, join_heads, softmax, split_heads};
use super::indexing::indices;
use super::normalization::{affine, moments, normalize};
use super::prelude::*;
use super::products::matmul;
use super::quantization::{Affine, centred};
use ElementType::{F32, I32};
use modelc_ir::Condition;

const NO_BUFFER: &str = "no do_rotary or past_present_share_buffer";

pub(super) const OPERATORS: &[Operator] = &[
    Operator::many("Attention", 1, Floats, attention).in_domain(MICROSOFT).limited(NO_BUFFER),
    Operator::many("EmbedLayerNormalization", 1, Integers, |g, node| embed(g, node, false)).in_domain(MICROSOFT),
    Operator::many("MultiHeadAttention", 1, Floats, multi_head)
        .in_domain(MICROSOFT)
        .limited("no packed or shared buffers"),
    Operator::many("QAttention", 1, Integers, quantized_attention).in_domain(MICROSOFT).limited(NO_BUFFER),
    Operator::many("QEmbedLayerNormalization", 1, Integers, |g, node| embed(g, node, true)).in_domain(MICROSOFT),
    Operator::many("SkipLayerNormalization", 1, Floats, |g, node| skip_norm(g, node, true)).in_domain(MICROSOFT),
    Operator::many("SkipSimplifiedLayerNormalization", 1, Floats, |g, node| skip_norm(g, node, false))
        .in_domain(MICROSOFT),
];

const EPSILON: f64 = 1e-12;

fn last_axis(g: &Builder, x: ValueId) -> Result<usize> {
    axis_of(-1, g[x].rank())
}

fn skip_norm(g: &mut Builder, node: &mut Node, centred: bool) -> Result<Vec<ValueId>> {
    let (shift, bias) = if centred { (node.optional(3), node.optional(4)) } else { (None, node.optional(3)) };
    let biased = add_optional(g, node.input(0)?, bias)?;
    let sum = add_optional(g, biased, Some(node.input(1)?))?;
    let (axis, epsilon) = (last_axis(g, sum)?, node.float("epsilon", EPSILON)?);
    let y = normalize(g, sum, axis, centred, epsilon)?;
    let y = affine(g, y, node.input(2)?, shift)?;
    let [mean, variance] = moments(g, sum, &[axis])?;
    let inverse = g.map([mean, variance], |[mean, variance]| {
        1.0 / (if centred { variance } else { variance + mean * mean } + epsilon).sqrt()
    })?;
    let mean = if centred { mean } else { filled(g, Scalar::zero(g[mean].ty), g[mean].shape.clone())? };
    (1..3).for_each(|statistic| node.narrow_output(statistic, F32));
    Ok(vec![y, mean, inverse, sum])
}

fn embed(g: &mut Builder, node: &mut Node, is_quantized: bool) -> Result<Vec<ValueId>> {
    node.ignore(&["mask_index_type"]);
    let words = node.input(0)?;
    let [batch, length] = shape_of_rank(g, words)?;
    // Of the five tables from input 2 on, the scales start at 8 and the zero points at 13. Only rows that are read are widened.
    let real = |g: &mut Builder, table: usize, x: ValueId| match is_quantized {
        true => Affine { scale: node.input(table + 6)?, zero_point: node.optional(table + 11) }.dequantize(g, x),
        false => Ok(x),
    };
    let look_up = |g: &mut Builder, table, ids| {
        let rows = g.op(Op::Gather { axis: 0 }, &[node.input(table)?, ids])?;
        real(g, table, rows)
    };
    let places = match node.optional(8).filter(|_| !is_quantized) {
        Some(positions) => look_up(g, 3, positions)?,
        None => {
            let rows = g.slice(node.input(3)?, 0, 0, &length, 1)?;
            real(g, 3, rows)?
        }
    };
    let sum = look_up(g, 2, words)?;
    let sum = add_optional(g, sum, Some(places))?;
    let segments = node.optional(1).map(|segments| look_up(g, 4, segments)).transpose()?;
    let sum = add_optional(g, sum, segments)?;
    let y = normalize(g, sum, last_axis(g, sum)?, true, node.float("epsilon", EPSILON)?)?;
    let (gain, shift) = (real(g, 5, node.input(5)?)?, node.optional(6).map(|shift| real(g, 6, shift)).transpose()?);
    let y = affine(g, y, gain, shift)?;

    let mask = node.optional(7).unwrap_or_else(|| g.scalar(0i32));
    let seen = g.generate(vec![batch, length], &[mask], |_, mask| mask[0].equals(1i64).cast(I32))?;
    let lengths = g.reduce(seen, Reduction::Sum, &[1])?;
    Ok(vec![y, squeeze(g, lengths, &[1])?, sum])
}

fn attention(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let projected = matmul(g, node.input(0)?, node.input(1)?)?;
    self_attention(g, node, projected, [node.optional(3), node.optional(4), node.optional(5)])
}

fn quantized_attention(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, weights) =
        (centred(g, node.input(0)?, node.optional(6), I32)?, centred(g, node.input(1)?, node.optional(7), I32)?);
    let sums = matmul(g, x, weights)?;
    let scale = g.map([node.input(3)?, node.input(4)?], |[x, weights]| x * weights)?;
    let projected = Affine { scale, zero_point: None }.dequantize(g, sums)?;
    self_attention(g, node, projected, [node.optional(5), node.optional(8), None])
}

/// `projected` holds the queries, keys and values side by side, still without their bias.
fn self_attention(
    g: &mut Builder,
    node: &Node,
    projected: ValueId,
    [mask, past, bias]: [Option<ValueId>; 3],
) -> Result<Vec<ValueId>> {
    node.ignore(&["rotary_embedding_dim"]);
    for name in ["do_rotary", "past_present_share_buffer"] {
        if node.flag(name, false)? {
            return Err(
                Refusal::new(format!("its {name} is not supported")).help("use the model as it was before optimising")
            );
        }
    }
    let projected = add_optional(g, projected, node.optional(2))?;
    let width = shape_of_rank::<3>(g, projected)?[2].fixed()?;
    let widths = node.get::<Vec<usize>>("qkv_hidden_sizes")?.unwrap_or(vec![width / 3; 3]);
    let fits = widths.len() == 3 && widths.iter().try_fold(width, |left, &part| left.checked_sub(part)) == Some(0);
    ensure!(fits, "its {width} projected features are not queries, keys and values of {widths:?}");
    let mut inputs = [projected; 3];
    for (n, x) in inputs.iter_mut().enumerate() {
        *x = narrow(g, *x, 2, widths[..n].iter().sum(), widths[n])?;
        *x = split_heads(g, *x, node.required("num_heads")?)?;
        if let Some(past) = past.filter(|_| n > 0) {
            let earlier = narrow(g, past, 0, n - 1, 1)?;
            let earlier = squeeze(g, earlier, &[0])?;
            *x = concat(g, &[earlier, *x], 2)?;
        }
    }
    let earlier = past.map_or(Dim::ZERO, |past| g[past].shape[3].clone());
    let mut outputs = vec![attend(g, node, inputs, earlier, mask, bias)?];
    if node.wants(1) {
        let present = [unsqueeze(g, inputs[1], 0)?, unsqueeze(g, inputs[2], 0)?];
        outputs.push(concat(g, &present, 0)?);
    }
    Ok(outputs)
}

fn multi_head(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (mut inputs, mut start) = ([node.input(0)?, node.input(1)?, node.input(2)?], 0);
    for (x, past) in inputs.iter_mut().zip([None, node.optional(6), node.optional(7)]) {
        // Keys and values that are already in heads have had their bias.
        if g[*x].rank() != 4 {
            let width = shape_of_rank::<3>(g, *x)?[2].fixed()?;
            let bias = node.optional(3).map(|bias| narrow(g, bias, 0, start, width)).transpose()?;
            start += width;
            *x = add_optional(g, *x, bias)?;
            *x = split_heads(g, *x, node.required("num_heads")?)?;
        }
        if let Some(past) = past {
            *x = concat(g, &[past, *x], 2)?;
        }
    }
    let earlier = node.optional(6).map_or(Dim::ZERO, |past| g[past].shape[2].clone());
    Ok(vec![attend(g, node, inputs, earlier, node.optional(4), node.optional(5))?, inputs[1], inputs[2]])
}

/// `earlier` is the number of keys from before the first query.
fn attend(
    g: &mut Builder,
    node: &Node,
    inputs: [ValueId; 3],
    earlier: Dim,
    mask: Option<ValueId>,
    bias: Option<ValueId>,
) -> Result<ValueId> {
    let heads = Heads::new(g, inputs)?;
    let scores = heads.products(g, heads.scale(node)?)?;
    let (ty, hidden) = (g[scores].ty, node.float("mask_filter_value", -10000.0)?);
    let mut scores = heads.biased(g, scores, bias)?;
    if let Some(mask) = mask {
        let is_seen = visible_keys(g, mask, heads.scores.clone())?;
        let penalty = g.map([is_seen], |[is_seen]| is_seen.select(is_seen.cast(ty).like(0.0), hidden))?;
        scores = heads.biased(g, scores, Some(penalty))?;
    }
    if node.flag("unidirectional", false)? {
        let (keys, earlier) = (&earlier + &heads.scores[2], g.size(&earlier)?);
        ensure!(may_equal(&keys, &heads.scores[3]), "it is unidirectional, so it needs a new key for each query");
        g.require(Condition::equal(keys, &heads.scores[3]))?;
        let penalty = g.generate(heads.scores[2..].to_vec(), &[earlier], |scope, earlier| {
            let is_seen = scope.position(1).less_or_equal(scope.position(0) + earlier[0]);
            is_seen.select(scope.constant(Scalar::zero(ty)), f64::NEG_INFINITY)
        })?;
        scores = heads.biased(g, scores, Some(penalty))?;
    }
    let weights = softmax(g, scores)?;
    let y = heads.mix(g, weights)?;
    let y = heads.ungrouped(g, y)?;
    join_heads(g, y)
}

/// Reads a mask of zeros and ones, of lengths, or of ends and then starts.
fn visible_keys(g: &mut Builder, mask: ValueId, [batch, _, queries, keys]: [Dim; 4]) -> Result<ValueId> {
    let mask = indices(g, mask)?;
    match &g[mask].shape.clone()[..] {
        [len] if *len != 0 && (*len == batch || *len == &batch * 2) => {
            let mut bounds = Vec::new();
            for part in 0..if *len == batch { 1 } else { 2 } {
                let bound = g.slice(mask, 0, &batch * part, &batch, 1)?;
                bounds.push(along_axis(g, bound, 0, 4)?);
            }
            Ok(g.generate(vec![batch, Dim::ONE, Dim::ONE, keys], &bounds, |scope, bounds| {
                let key = scope.position(3);
                bounds.get(1).map_or(key.less(bounds[0]), |&start| key.less(bounds[0]) & key.greater_or_equal(start))
            })?)
        }
        [samples, covered] | [samples, _, covered] if may_equal(covered, &keys) => {
            let rows = if g[mask].rank() == 3 { queries } else { Dim::ONE };
            let mask = g.reshape(mask, vec![samples.clone(), Dim::ONE, rows, covered.clone()])?;
            Ok(g.map([mask], |[mask]| mask.greater(0i64))?)
        }
        _ => refuse!("its mask {:?} does not fit {batch} samples of {keys} keys", g[mask].shape),
    }
}
