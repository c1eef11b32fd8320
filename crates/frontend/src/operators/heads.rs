//! What all attention operators share: splitting into heads, and the two products around the softmax.
//!
//! Query heads that share a key head form an axis of their own, along which keys and values broadcast.

use super::prelude::*;
use super::products::transposed;

/// `[batch, length, heads * size]` as `[batch, length, heads, size]`.
pub(super) fn unpack_heads(g: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let [batch, length, width] = dims_of_rank(g, x)?;
    ensure!(heads > 0 && width % heads == 0, "{width} features do not make {heads} heads");
    reshape(g, x, &[batch, length, heads, width / heads])
}

/// `[batch, length, heads * size]` as `[batch, heads, length, size]`.
pub(super) fn split_heads(g: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let x = unpack_heads(g, x, heads)?;
    move_axis(g, x, 2, 1)
}

/// Undoes [`split_heads`].
pub(super) fn join_heads(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    let [batch, heads, length, size] = dims_of_rank(g, x)?;
    let x = move_axis(g, x, 1, 2)?;
    reshape(g, x, &[batch, length, heads * size])
}

/// Queries, keys and values, each `[batch, heads, length, size]`.
pub(super) struct Heads {
    inputs: [ValueId; 3],
    /// `[batch, query heads, queries, keys]`
    pub scores: [usize; 4],
    /// The size of a query or key.
    pub size: usize,
    key_heads: usize,
}

impl Heads {
    pub fn new(g: &Builder, inputs: [ValueId; 3]) -> Result<Self> {
        let [q, k, v]: [[usize; 4]; 3] =
            [dims_of_rank(g, inputs[0])?, dims_of_rank(g, inputs[1])?, dims_of_rank(g, inputs[2])?];
        let fits = (q[0], q[3]) == (k[0], k[3]) && k[..3] == v[..3] && k[1] > 0 && q[1] % k[1] == 0;
        ensure!(fits, "its queries {q:?}, keys {k:?} and values {v:?} do not fit together");
        Ok(Self { inputs, scores: [q[0], q[1], q[2], k[2]], size: q[3], key_heads: k[1] })
    }

    /// The attribute `scale`, or else the usual one.
    pub fn scale(&self, node: &Node) -> Result<f64> {
        Ok(node.get("scale")?.filter(|&scale| scale != 0.0).unwrap_or(1.0 / (self.size as f64).sqrt()))
    }

    /// Splits the head axis of a tensor that broadcasts to rank 4, if query heads share key heads.
    pub fn grouped(&self, g: &mut Builder, x: ValueId) -> Result<ValueId> {
        let mut sizes = [vec![1; 4usize.saturating_sub(g[x].rank())], dims(g, x)?].concat();
        ensure!(sizes.len() == 4, "{sizes:?} does not broadcast to its scores {:?}", self.scores);
        if self.key_heads != self.scores[1] {
            let shared = if sizes[1] == self.scores[1] { self.key_heads } else { sizes[1].max(1) };
            sizes.splice(1..2, [shared, sizes[1] / shared]);
        }
        reshape(g, x, &sizes)
    }

    /// Undoes [`Self::grouped`].
    pub fn ungrouped(&self, g: &mut Builder, x: ValueId) -> Result<ValueId> {
        let last = dims(g, x)?[g[x].rank() - 1];
        reshape(g, x, &[&self.scores[..3], &[last]].concat())
    }

    /// The grouped and scaled products of queries and keys.
    pub fn products(&self, g: &mut Builder, scale: f64) -> Result<ValueId> {
        let (q, k) = (self.grouped(g, self.inputs[0])?, self.grouped(g, self.inputs[1])?);
        let k = transposed(g, k)?;
        let products = g.op(Op::MatMul, &[q, k])?;
        Ok(g.map([products], |[product]| product * scale)?)
    }

    /// Adds a bias that broadcasts to [`Self::scores`] to grouped scores.
    pub fn biased(&self, g: &mut Builder, scores: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
        let Some(bias) = bias else { return Ok(scores) };
        let fits =
            g[bias].shape.iter().rev().zip(self.scores.iter().rev()).all(|(own, &size)| *own == 1 || *own == size);
        ensure!(fits, "its mask {:?} does not broadcast to its scores {:?}", g[bias].shape, self.scores);
        let bias = self.grouped(g, bias)?;
        add_optional(g, scores, Some(bias))
    }

    /// The grouped sums of the values under grouped weights.
    pub fn mix(&self, g: &mut Builder, weights: ValueId) -> Result<ValueId> {
        let values = self.grouped(g, self.inputs[2])?;
        let values = g.cast(values, g[weights].ty)?;
        Ok(g.op(Op::MatMul, &[weights, values])?)
    }
}

pub(super) fn softmax(g: &mut Builder, scores: ValueId) -> Result<ValueId> {
    Ok(g.op(Op::Softmax { axis: g[scores].rank() - 1 }, &[scores])?)
}
