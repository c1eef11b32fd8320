//! Attention, as exporters write it.

use crate::case::Case;
use modelc_ir::ElementType::{Bool, F32, I32};
use modelc_ir::{Op, Tensor, ValueId};

pub fn masked(c: &mut Case) -> Vec<ValueId> {
    c.kernel = Some("attention");
    // With so many keys, the queries make several blocks.
    let (batch, queries, keys) = match c.number % 4 {
        0 => (vec![1], c.within(49..=75), c.within(600..=700)),
        _ => (c.sizes(0..=2, 4), c.size(33), c.size(47).max(2)),
    };
    let (depth, width, shared) = (c.size(17).max(2), c.size(33), c.broadcastable(&batch));
    let q = c.operand(F32, &[&batch[..], &[queries, depth]].concat());
    let k = c.operand(F32, &[&shared[..], &[depth, keys]].concat());
    let v = c.operand(F32, &[&shared[..], &[keys, width]].concat());
    // The first query sees no key.
    let seen = c.given(Tensor::from_fn(Bool, [queries, keys], |n| (n % keys < n / keys * 3).into()));
    let bias_dims = c.broadcastable(&[&batch[..], &[queries, keys]].concat());
    let bias = c.operand(F32, &bias_dims);
    let product = c.op(Op::MatMul, &[q, k]);
    let scores = match c.number % 4 {
        // Some weights are flushed to zero.
        3 => c.map([product, bias], |[product, bias]| product * 0.5 + bias * 50.0),
        _ => c.map([product, seen], |[product, seen]| seen.select(product * 0.7, f64::NEG_INFINITY)),
    };
    let mut weights = c.op(Op::Softmax { axis: c.dims(scores).len() - 1 }, &[scores]);
    if c.number.is_multiple_of(2) {
        weights = c.map([weights], |[weights]| weights.is_nan().select(weights.like(0.0), weights));
    }
    let y = c.op(Op::MatMul, &[weights, v]);
    vec![c.epilogue(y)]
}

/// Masks that hide whole blocks of keys, before and after those that a query sees.
pub fn windowed(c: &mut Case) -> Vec<ValueId> {
    c.kernel = Some("attention");
    let queries = if c.number % 4 == 3 { c.within(1..=3) } else { c.within(20..=60) };
    let (keys, depth, width, reach) = (c.within(230..=330), c.size(17).max(2), c.size(47), c.within(5..=60));
    let [q, k, v] = [[queries, depth], [depth, keys], [keys, width]].map(|dims| c.operand(F32, &dims));
    let last_seen = c.given(Tensor::from_fn(I32, [queries, 1], |query| (150 + query as i32).into()));
    let places = c.given(Tensor::from_fn(I32, [keys], |key| (key as i32).into()));
    // The mask is finite, so a query that sees no key takes the mean of all values.
    let blind = (c.number % 2 == 1).then_some(2);
    let is_blind = c.given(Tensor::from_fn(Bool, [queries, 1], |query| (Some(query) == blind).into()));
    let product = c.op(Op::MatMul, &[q, k]);
    let scores = c.map([product, last_seen, places, is_blind], |[product, last, place, is_blind]| {
        let is_hidden = last.less(place) | place.less(last - reach as i64) | is_blind;
        product * 3.0 + is_hidden.select(product.like(f64::from(f32::MIN)), 0.0)
    });
    let mut weights = c.op(Op::Softmax { axis: 1 }, &[scores]);
    if c.number % 4 == 2 {
        weights = c.map([weights], |[weights]| weights * weights + 0.01);
    }
    let y = c.op(Op::MatMul, &[weights, v]);
    vec![c.epilogue(y)]
}
