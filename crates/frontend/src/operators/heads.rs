//! What all attention operators share: splitting into heads, and the two products around the softmax.
//!
//! Query heads that share a key head form an axis of their own, along which keys and values broadcast.

use super::prelude::*;
use super::products::transposed;

/// `[batch, length, heads * size]` as `[batch, length, heads, size]`.
pub(super) fn unpack_heads(g: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let [batch, length, width] = shape_of_rank(g, x)?;
    let width = width.fixed()?;
    ensure!(heads > 0 && width % heads == 0, "{width} features do not make {heads} heads");
    Ok(g.reshape(x, vec![batch, length, heads.into(), (width / heads).into()])?)
}

/// `[batch, length, heads * size]` as `[batch, heads, length, size]`.
pub(super) fn split_heads(g: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let x = unpack_heads(g, x, heads)?;
    move_axis(g, x, 2, 1)
}

/// Undoes [`split_heads`].
pub(super) fn join_heads(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    let [batch, heads, length, size] = shape_of_rank(g, x)?;
    let x = move_axis(g, x, 1, 2)?;
    Ok(g.reshape(x, vec![batch, length, heads * size])?)
}

/// Queries, keys and values, each `[batch, heads, length, size]`.
pub(super) struct Heads {
    inputs: [ValueId; 3],
    /// `[batch, query heads, queries, keys]`
    pub scores: [Dim; 4],
    /// The size of a query or key.
    pub size: usize,
    key_heads: usize,
}

impl Heads {
    pub fn new(g: &Builder, inputs: [ValueId; 3]) -> Result<Self> {
        let [q, k, v]: [[Dim; 4]; 3] =
            [shape_of_rank(g, inputs[0])?, shape_of_rank(g, inputs[1])?, shape_of_rank(g, inputs[2])?];
        let (heads, key_heads) = (q[1].fixed()?, k[1].fixed()?);
        let pairs = [(&q[0], &k[0]), (&q[3], &k[3])].into_iter().chain(k[..3].iter().zip(&v));
        let fits = pairs.into_iter().all(|(a, b)| may_equal(a, b)) && key_heads > 0 && heads % key_heads == 0;
        ensure!(fits, "its queries {q:?}, keys {k:?} and values {v:?} do not fit together");
        let ([batch, heads, queries, size], [_, _, keys, _]) = (q, k);
        Ok(Self { inputs, scores: [batch, heads, queries, keys], size: size.fixed()?, key_heads })
    }

    /// The attribute `scale`, or else the usual one.
    pub fn scale(&self, node: &Node) -> Result<f64> {
        Ok(node.get("scale")?.filter(|&scale| scale != 0.0).unwrap_or(1.0 / (self.size as f64).sqrt()))
    }

    /// Splits the head axis of a tensor that broadcasts to rank 4, if query heads share key heads.
    pub fn grouped(&self, g: &mut Builder, x: ValueId) -> Result<ValueId> {
        let mut sizes = [vec![Dim::ONE; 4usize.saturating_sub(g[x].rank())], g[x].shape.clone()].concat();
        ensure!(sizes.len() == 4, "{sizes:?} does not broadcast to its scores {:?}", self.scores);
        if self.scores[1] != self.key_heads {
            let own = sizes[1].fixed()?;
            let shared = if self.scores[1] == own { self.key_heads } else { own.max(1) };
            sizes.splice(1..2, [shared.into(), (own / shared).into()]);
        }
        Ok(g.reshape(x, sizes)?)
    }

    /// Undoes [`Self::grouped`].
    pub fn ungrouped(&self, g: &mut Builder, x: ValueId) -> Result<ValueId> {
        let shape = &g[x].shape;
        Ok(g.reshape(x, [&shape[..1], &self.scores[1..2], &shape[shape.len() - 2..]].concat())?)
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
        let fits = g[bias]
            .shape
            .iter()
            .rev()
            .zip(self.scores.iter().rev())
            .all(|(own, size)| *own == 1 || may_equal(own, size));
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
