//! ONNX Runtime's attention for decoders, which also turns positions and keeps the cache.

use super::heads::{Heads, join_heads, softmax, split_heads};
use super::indexing::indices;
use super::prelude::*;
use super::rotary::Rotation;
use crate::network::{Declared, DeclaredDim};
use ElementType::I64;

pub(super) const OPERATORS: &[Operator] = &[Operator::many("GroupQueryAttention", 1, Floats, attention)
    .in_domain(MICROSOFT)
    .limited("no quantized or sliding cache. A batch of one whose cache grows has no padding in it")];

/// The node's inputs.
const PAST: [usize; 2] = [3, 4];
const LAST_POSITIONS: usize = 5;
const TOTAL: usize = 6;
const ANGLES: [usize; 2] = [7, 8];
const POSITIONS: usize = 9;
const BIAS: usize = 10;
const SINKS: usize = 11;

/// Queries, keys and values, each `[batch, heads, length, size]`.
fn projections(g: &mut Builder, node: &Node) -> Result<[ValueId; 3]> {
    let (x, heads, shared): (_, usize, usize) =
        (node.input(0)?, node.required("num_heads")?, node.required("kv_num_heads")?);
    if let Some(keys) = node.optional(1) {
        return Ok([split_heads(g, x, heads)?, split_heads(g, keys, shared)?, split_heads(g, node.input(2)?, shared)?]);
    }
    let all = split_heads(g, x, heads.saturating_add(shared.saturating_mul(2)))?;
    Ok([narrow(g, all, 1, 0, heads)?, narrow(g, all, 1, heads, shared)?, narrow(g, all, 1, heads + shared, shared)?])
}

/// Where the new keys and values go.
struct Cache {
    /// The length of the past, and of the present.
    lengths: [Dim; 2],
    /// Whether they simply follow the past.
    appends: bool,
    /// Each sample's first new position, as `[batch, 1]`.
    starts: ValueId,
}

/// The present has room for the new tokens after the past, or else the past is a buffer with room in it.
fn is_buffer(g: &Builder, node: &mut Node, past: &Dim) -> Result<bool> {
    let length = |declared: Option<&Declared>| declared?.dims.as_ref()?.get(2).cloned();
    Ok(match node.known_sizes(g, node.input(TOTAL)?).as_deref() {
        Some([total]) => (past - total).bounds().0 >= 0,
        _ => length(node.declared_input(PAST[0]))
            .is_some_and(|own| own != DeclaredDim::Unknown && Some(own) == length(node.declared_output(1))),
    })
}

impl Cache {
    fn new(g: &mut Builder, node: &mut Node, batch: &Dim, new: &Dim) -> Result<Self> {
        let past = node.optional(PAST[0]).map(|past| shape_of_rank(g, past)).transpose()?;
        let past = past.map_or(Dim::ZERO, |[_, _, length, _]| length);
        let is_buffer = is_buffer(g, node, &past)?;
        let present = if is_buffer { past.clone() } else { &past + new };
        let appends = past == 0 || (!is_buffer && *batch == 1);
        let last = g.reshape(node.input(LAST_POSITIONS)?, vec![batch.clone(), Dim::ONE])?;
        let operands = [last, reshape(g, node.input(TOTAL)?, &[])?, g.size(new)?, g.size(&present)?];
        let starts = g.map(operands, |operands| {
            let [last, total, new, present] = operands.map(|number| number.cast(I64));
            // A prompt starts at 0, and may be padded at its end.
            let start = total.equals(new).select(new.like(0), last + 1 - new);
            let is_total = if is_buffer { total.less_or_equal(present) } else { total.equals(present) };
            let is_inside = start.greater_or_equal(if appends { present - new } else { new.like(0) });
            let fits = is_total & is_inside & (start + new).less_or_equal(total);
            start + (!fits).cast(I64).check_index(1)
        })?;
        Ok(Self { lengths: [past, present], appends, starts })
    }

    fn extend(&self, g: &mut Builder, past: Option<ValueId>, new: ValueId) -> Result<ValueId> {
        let Some(past) = past else { return Ok(new) };
        if self.appends {
            return concat(g, &[past, new], 2);
        }
        let ([batch, heads, len, size], present) = (shape_of_rank(g, new)?, &self.lengths[1]);
        let whole = if self.lengths[0] == *present {
            past
        } else {
            let zeros = filled(g, Scalar::zero(g[new].ty), g[new].shape.clone())?;
            concat(g, &[past, zeros], 2)?
        };
        let operands = [unsqueeze(g, self.starts, 1)?, g.size(&heads)?, g.size(present)?];
        let places = g.generate(vec![batch.clone(), heads.clone(), len.clone()], &operands, |scope, given| {
            (scope.position(0) * given[1] + scope.position(1)) * given[2] + given[0] + scope.position(2)
        })?;
        let lines = batch * heads;
        let operands = [
            g.reshape(whole, vec![&lines * present, size.clone()])?,
            g.reshape(places, vec![&lines * &len])?,
            g.reshape(new, vec![lines * len, size])?,
        ];
        let rows = g.op(Op::Scatter { reduction: None }, &operands)?;
        Ok(g.reshape(rows, g[whole].shape.clone())?)
    }
}

fn rotation(g: &mut Builder, node: &Node, starts: ValueId, shape: Shape) -> Result<Rotation> {
    let positions = match node.optional(POSITIONS) {
        None => g.generate(shape, &[starts], |scope, start| start[0] + scope.position(1))?,
        // Of a prompt's positions, only the very first is read.
        Some(given) => {
            let given = indices(g, given)?;
            let first = narrow(g, given, 0, 0, 1)?;
            let operands =
                [given, narrow(g, first, 1, 0, 1)?, reshape(g, node.input(TOTAL)?, &[])?, g.size(&shape[1])?];
            g.generate(shape, &operands, |scope, given| {
                given[2].cast(I64).equals(given[3]).select(given[1] + scope.position(1), given[0])
            })?
        }
    };
    Rotation::at(
        g,
        [node.input(ANGLES[0])?, node.input(ANGLES[1])?],
        positions,
        node.flag("rotary_interleaved", false)?,
    )
}

/// What hides from each query the keys after it, and those before its window.
fn mask(g: &mut Builder, node: &Node, heads: &Heads, starts: ValueId) -> Result<ValueId> {
    let ([batch, _, queries, keys], window) = (heads.scores.clone(), node.int("local_window_size", -1)?);
    let (starts, ty) = (g.reshape(starts, vec![batch.clone(), Dim::ONE, Dim::ONE, Dim::ONE])?, g[node.input(0)?].ty);
    Ok(g.generate(vec![batch, Dim::ONE, queries, keys], &[starts], |scope, start| {
        let back = start[0] + scope.position(2) - scope.position(3);
        let is_seen = if window > 0 { back.greater_or_equal(0) & back.less(window) } else { back.greater_or_equal(0) };
        is_seen.select(scope.constant(Scalar::zero(ty)), f64::NEG_INFINITY)
    })?)
}

/// A sink is a further score of each head, which takes its share of the softmax and has no value.
fn weights(g: &mut Builder, node: &Node, heads: &Heads, scores: ValueId) -> Result<ValueId> {
    let sinks = match (node.optional(SINKS), node.int("smooth_softmax", 0)? == 1) {
        (Some(sinks), _) => along_axis(g, sinks, 1, 4)?,
        (None, true) => g.scalar(Scalar::zero(g[scores].ty)),
        (None, false) => return softmax(g, scores),
    };
    let (sinks, last) = (heads.grouped(g, sinks)?, g[scores].rank() - 1);
    let sinks = g.broadcast(sinks, [&g[scores].shape[..last], &[Dim::ONE]].concat())?;
    let scores = concat(g, &[sinks, scores], last)?;
    let weights = softmax(g, scores)?;
    Ok(g.slice(weights, last, 1, &heads.scores[3], 1)?)
}

fn attention(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    // These concern inputs and outputs that are refused.
    node.ignore(&["qk_output", "kv_cache_bit_width", "q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon"]);
    ["k_quant_type", "v_quant_type"].into_iter().try_for_each(|name| node.choice(name, &["NONE"]).map(drop))?;
    ensure!(node.flag("causal", true)?, "it must be causal");
    ensure!(!node.flag("sliding_window_cache", false)?, "its sliding_window_cache is not supported");
    let [mut queries, mut keys, values] = projections(g, node)?;
    let [batch, _, new, _] = shape_of_rank(g, queries)?;
    let cache = Cache::new(g, node, &batch, &new)?;
    if node.flag("do_rotary", false)? {
        let rotation = rotation(g, node, cache.starts, vec![batch, new])?;
        (queries, keys) = (rotation.apply(g, queries, 1)?, rotation.apply(g, keys, 1)?);
    } else {
        node.ignore(&["rotary_interleaved"]);
        [ANGLES[0], ANGLES[1], POSITIONS].into_iter().for_each(|input| _ = node.optional(input));
    }
    let present = [cache.extend(g, node.optional(PAST[0]), keys)?, cache.extend(g, node.optional(PAST[1]), values)?];
    // Of a buffer, only as much is read as the longest sample fills.
    let [keys, values] = match node.known_sizes(g, node.input(TOTAL)?).as_deref() {
        Some([total]) if cache.lengths[0] == cache.lengths[1] => present.map(|x| g.slice(x, 2, 0, total, 1)),
        _ => present.map(Ok),
    };
    let heads = Heads::new(g, [queries, keys?, values?])?;
    let (products, cap) = (heads.products(g, heads.scale(node)?)?, node.float("softcap", 0.0)?);
    let capped = if cap > 0.0 { g.map([products], |[x]| (x / cap).tanh() * cap)? } else { products };
    let (scores, mask) = (heads.biased(g, capped, node.optional(BIAS))?, mask(g, node, &heads, cache.starts)?);
    let scores = heads.biased(g, scores, Some(mask))?;
    let weights = weights(g, node, &heads, scores)?;
    let y = heads.mix(g, weights)?;
    let y = heads.ungrouped(g, y)?;
    Ok(vec![join_heads(g, y)?, present[0], present[1]])
}
