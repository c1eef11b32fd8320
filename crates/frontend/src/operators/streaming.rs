//! The sequence layers that hand a state of fixed size from one call to the next.

use super::control::scan_rows;
use super::heads::unpack_heads;
use super::prelude::*;
use modelc_ir::{WindowAxis, shape_of};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::many("CausalConvWithState", 27, Floats, causal_conv),
    Operator::many("LinearAttention", 27, Floats, linear_attention),
];

/// The state at this input, or zeros.
fn initial_state(g: &mut Builder, node: &Node, input: usize, batch: &Dim, sizes: &[usize]) -> Result<ValueId> {
    let shape = [vec![batch.clone()], shape_of(sizes)].concat();
    let Some(state) = node.optional(input) else {
        return filled(g, Scalar::zero(g[node.input(0)?].ty), shape);
    };
    ensure!(may_match(&g[state].shape, &shape), "its past_state is {:?}, not {shape:?}", g[state].shape);
    assume_shape(g, state, &shape)
}

fn causal_conv(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let ([batch, channels, length], [filters, _, size]) = (shape_of_rank(g, x)?, dims_of_rank(g, weights)?);
    let channels = channels.fixed()?;
    let window = WindowAxis { size, dilation: node.get("dilation")?.unwrap_or(1), ..WindowAxis::POINT };
    ensure!(filters == channels && channels > 0, "its {filters} filters do not fit {channels} channels");
    ensure!(size.min(window.dilation) > 0, "its kernel size and dilation must be positive");
    let remembered = window.reach() - 1;
    let past = initial_state(g, node, 3, &batch, &[channels, remembered])?;
    let all = concat(g, &[past, x], 2)?;

    let y = if length == 0 { x } else { g.op(Op::Conv { window: vec![window], groups: channels }, &[all, weights])? };
    let bias = node.optional(2).map(|bias| per_channel(g, bias, y)).transpose()?;
    let mut y = add_optional(g, y, bias)?;
    if node.choice("activation", &["none", "silu", "swish"])? != "none" {
        y = g.map([y], |[y]| y.silu())?;
    }
    Ok(vec![y, g.slice(all, 2, length, remembered, 1)?])
}

fn linear_attention(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    node.ignore(&["chunk_size"]);
    let (query_heads, key_heads): (usize, usize) = (node.required("q_num_heads")?, node.required("kv_num_heads")?);
    let heads = node.get("v_num_heads")?.filter(|&heads| heads > 0).unwrap_or(key_heads);
    let (q, k) = (unpack_heads(g, node.input(0)?, query_heads)?, unpack_heads(g, node.input(1)?, key_heads)?);
    let v = unpack_heads(g, node.input(2)?, heads)?;
    let fits =
        query_heads % key_heads == 0 && heads % key_heads == 0 && (heads == key_heads || query_heads == key_heads);
    ensure!(fits, "its {query_heads} query, {key_heads} key and {heads} value heads do not fit together");
    let ([batch, length, _, size], [.., value_size]) = (shape_of_rank(g, q)?, shape_of_rank::<4>(g, v)?);
    let (size, value_size) = (size.fixed()?, value_size.fixed()?);
    let per_token = |sizes: &[usize]| [vec![batch.clone(), length.clone()], shape_of(sizes)].concat();
    let scale = node.get("scale")?.filter(|&scale| scale != 0.0).unwrap_or(1.0 / (size as f64).sqrt());
    let rule = node.choice("update_rule", &["gated_delta", "gated", "delta", "linear"])?;
    let (is_gated, is_delta) = (rule.starts_with("gated"), rule.ends_with("delta"));

    // For one token, each of these holds a matrix for each sample and head.
    let repeats = [1, 1, heads / key_heads, 1];
    let (q, k) = (repeat_elements(g, q, &repeats)?, repeat_elements(g, k, &repeats)?);
    let mut sequences = vec![
        g.reshape(q, per_token(&[heads, query_heads / key_heads, size]))?,
        g.reshape(k, per_token(&[heads, size, 1]))?,
        g.reshape(v, per_token(&[heads, 1, value_size]))?,
    ];
    if is_gated {
        let decay = unpack_heads(g, node.input(4)?, heads)?;
        let decay = g.map([decay], |[log]| log.exp())?;
        sequences.push(unsqueeze(g, decay, 4)?);
    }
    if is_delta {
        let [.., rates] = shape_of_rank::<3>(g, node.input(5)?)?;
        sequences.push(g.reshape(node.input(5)?, per_token(&[rates.fixed()?, 1, 1]))?);
    }
    let sequences = sequences.into_iter().map(|x| move_axis(g, x, 1, 0)).collect::<Result<Vec<_>>>()?;

    let (initial, keeps_states) = (initial_state(g, node, 3, &batch, &[heads, size, value_size])?, node.wants(2));
    let mut outputs = scan_rows(g, &[initial], &sequences, |g, state, token| {
        let (mut state, query, key, mut update) = (state[0], token[0], token[1], token[2]);
        if is_gated {
            state = g.map([state, token[3]], |[state, decay]| state * decay)?;
        }
        if is_delta {
            let row = move_axis(g, key, 3, 2)?;
            let recalled = g.op(Op::MatMul, &[row, state])?;
            update =
                g.map([token[token.len() - 1], update, recalled], |[rate, value, recalled]| rate * (value - recalled))?;
        }
        state = g.map([state, key, update], |[state, key, update]| state + key * update)?;
        let y = g.op(Op::MatMul, &[query, state])?;
        Ok([state, g.map([y], |[y]| y * scale)?].into_iter().chain(keeps_states.then_some(state)).collect())
    })?;
    for stack in &mut outputs[1..] {
        *stack = move_axis(g, *stack, 0, 1)?;
    }
    outputs.swap(0, 1);
    outputs[0] = g.reshape(outputs[0], per_token(&[heads.max(query_heads) * value_size]))?;
    node.narrow_like(1, 3);
    node.narrow_like(2, 3);
    Ok(outputs)
}
