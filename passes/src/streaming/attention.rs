//! Attention whose mask lets each query see a window of keys.

use super::masks::{Window, flattened};
use super::rewriter::{Known, Result, Rewriter, Stop, needs_whole_signal, refuse};
use super::signal::{Pace, Signal, floor_mod};
use super::stepwise::resized;
use modelc_ir::{Dim, Node, Op, Scalar, Tensor, ValueId, shape_of};
use std::collections::{BTreeMap, BTreeSet};

/// The nodes from the product of queries and keys to the weights, in order.
pub(super) struct Chain<'a> {
    pub product: &'a Node,
    pub softmax: &'a Node,
    pub weights: ValueId,
    later: Vec<&'a Node>,
    /// Their other operands, where those differ among queries or among keys.
    pub masks: BTreeSet<ValueId>,
}

pub(super) fn has_no_window() -> Stop {
    refuse("it attends to the whole signal, or to all of its past")
        .help("a stream needs a mask that lets each step see a fixed window, of up to 2,500 steps")
}

impl<'a> Rewriter<'a> {
    /// Whether the node multiplies each step of one signal by each step of another.
    pub fn makes_pairs(&self, node: &Node, read: &[Known]) -> bool {
        let (Op::MatMul, [Known::Signal(queries), Known::Signal(keys)]) = (&node.op, read) else { return false };
        queries.axis + 2 == self.g[queries.value].rank() && keys.axis + 1 == self.g[keys.value].rank()
    }

    pub fn with_pairs(&mut self, node: &Node, read: &[Known]) -> Result<Known> {
        let shape = &self.whole.graph[node.outputs[0]].shape;
        let keeps_pairs =
            |input: ValueId| shape.len() >= 2 && self.whole.graph[input].shape.ends_with(&shape[shape.len() - 2..]);
        match (&node.op, read) {
            (Op::MatMul, [Known::Signal(_), Known::Signal(_)]) => Ok(Known::Pairs),
            (Op::MatMul, [Known::Pairs, Known::Signal(values)]) if values.axis + 2 == self.g[values.value].rank() => {
                self.attend(node, values).map(Known::Signal)
            }
            (Op::Softmax { axis }, _) if axis + 1 == shape.len() => Ok(Known::Pairs),
            (Op::Map { formula, .. }, _) if !formula.uses_position() => Ok(Known::Pairs),
            (Op::Reshape { .. } | Op::Repack { .. } | Op::Broadcast { .. }, _) if keeps_pairs(node.inputs[0]) => {
                Ok(Known::Pairs)
            }
            // A view that only renames a size.
            (Op::Slice { starts, steps, .. }, _)
                if self.whole.fixed.is_none()
                    && starts.iter().all(|start| *start == 0)
                    && steps.iter().all(|&step| step == 1) =>
            {
                Ok(Known::Pairs)
            }
            _ => Err(needs_whole_signal("relates each step to every other")),
        }
    }

    fn chain(&mut self, weights: ValueId) -> Result<Chain<'a>> {
        let (whole, mut masks) = (self.whole, BTreeSet::new());
        let (mut nodes, mut pending) = (BTreeMap::new(), vec![weights]);
        while let Some(value) = pending.pop() {
            match (self.known(value), whole.producer(value)) {
                (Known::Pairs, Some(node)) => {
                    if nodes.insert(value, node).is_none() && node.op != Op::MatMul {
                        pending.extend(&node.inputs);
                    }
                }
                _ if whole.graph[value].shape.iter().rev().take(2).all(|dim| *dim == 1) => {}
                _ if whole.ancestry(&[value], &[]).is_some() => _ = masks.insert(value),
                _ => {
                    return Err(refuse("its mask depends on an input, so its window is unknown")
                        .help("give that input a value with --const"));
                }
            }
        }
        let (products, later): (Vec<_>, Vec<_>) = nodes.into_values().partition(|node| node.op == Op::MatMul);
        let softmaxes = Vec::from_iter(later.iter().copied().filter(|node| matches!(node.op, Op::Softmax { .. })));
        match (&products[..], &softmaxes[..]) {
            (&[product], &[softmax]) if !masks.is_empty() => Ok(Chain { product, softmax, weights, later, masks }),
            _ => Err(has_no_window()),
        }
    }

    /// Runs the chain on `product`, with `known` for its masks and `admit` just before the softmax. Gives all its values.
    pub fn replay(
        &mut self,
        chain: &Chain,
        product: ValueId,
        mut known: BTreeMap<ValueId, ValueId>,
        admit: impl Fn(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<BTreeMap<ValueId, ValueId>> {
        let pairs = self.g[product].shape[self.g[product].rank() - 2..].to_vec();
        known.insert(chain.product.outputs[0], product);
        for node in &chain.later {
            self.g.origin = node.origin.clone();
            let operand = |input: &ValueId| known.get(input).map_or_else(|| self.plain(*input), |&own| Ok(own));
            let mut inputs = node.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
            if node.outputs == chain.softmax.outputs {
                inputs[0] = admit(self, inputs[0])?;
            }
            let shape = &self.whole.graph[node.outputs[0]].shape;
            let op = resized(&node.op, [&shape[..shape.len() - 2], &pairs].concat());
            known.insert(node.outputs[0], self.g.op(op, &inputs)?);
        }
        Ok(known)
    }

    fn attend(&mut self, node: &Node, values: &Signal) -> Result<Signal> {
        let chain = self.chain(node.inputs[0])?;
        let (Known::Signal(queries), Known::Signal(keys)) =
            (self.known(chain.product.inputs[0]), self.known(chain.product.inputs[1]))
        else {
            unreachable!("pairs come from two signals")
        };
        let pace = &queries.pace;
        if [&queries, &keys, values].iter().any(|one| (one.pace.rate, one.pace.outer) != (pace.rate, 1)) {
            return Err(refuse("its queries and its keys go by at different rates"));
        }
        let (Window { before, after, reaches }, masks) = self.find_window(&chain, pace.rate)?;
        let period = reaches.len() as i64;
        self.attended = self.attended.max(before + 1 + after);
        let end_is_known = if after > 0 { self.overrun(&keys.pace.len, pace.rate)? } else { 0 };
        let of_keys = keys.least_delay().max(values.least_delay()).max(end_is_known);
        let delay_for = |ahead: usize| of_keys.max(queries.least_delay() - ahead as i64);
        // A block that ends with a chunk holds all that the chunk's queries see, so they need not wait.
        let suffices = |&ahead: &usize| {
            let last = -delay_for(ahead) - ahead as i64 - 1;
            (0..period).all(|back| reaches[(last - back).rem_euclid(period) as usize] <= ahead + back as usize)
        };
        let after = (0..after).find(suffices).unwrap_or(after);
        let delay = delay_for(after);
        let mut recall = |signal: &Signal, zeroes: bool| {
            let mut signal = self.settled(signal, delay)?;
            // A weight of zero does not silence a NaN.
            if zeroes {
                signal.value = self.zeroed_outside(&signal)?;
            }
            self.with_past(&signal, before + after)
        };
        let (seen_keys, seen_values) = (recall(&keys, false)?, recall(values, true)?);
        let queries = self.settled(&queries, delay + after as i64)?;

        self.g.origin = chain.product.origin.clone();
        let product = self.g.op(Op::MatMul, &[queries.value, seen_keys])?;
        let (rows, last) = (self.block_len(pace.rate), 2 * masks.steps as i64 - 2);
        let (shape, most) = (vec![rows.clone(), &rows + before + after], self.most * pace.rate);
        let mut known = BTreeMap::new();
        for (&mask, table) in &masks.tables {
            // At the largest block it is a constant, of which any other takes a corner.
            let places = self.g.generate(shape_of(&[most, most + before + after]), &[], |scope, _| {
                let distance = scope.position(1) - scope.position(0) + (masks.steps - 1 - before) as i64;
                floor_mod(scope.position(0) - queries.pace.delay, period) * (last + 1) + distance.clamp(0i64, last)
            })?;
            let (axis, table) = (table.dims().len() - 2, self.g.constant(flattened(table)?));
            let all = self.g.op(Op::Gather { axis }, &[table, places])?;
            let corner = |all, (n, len): (usize, &Dim)| self.g.slice(all, axis + n, 0, len, 1);
            known.insert(mask, shape.iter().enumerate().try_fold(all, corner)?);
        }
        let seen = Pace { delay: delay + (before + after) as i64, ..keys.pace.clone() };
        let known = self.replay(&chain, product, known, |this, scores| {
            let axis = this.g[scores].rank() - 1;
            let nothing = Tensor::scalar(Scalar::from_f64(this.g[scores].ty, f64::NEG_INFINITY));
            let scores = Signal { value: scores, axis, pace: seen.clone(), channels: None, border: None };
            this.masked(&scores, Some(0), Some(&seen.len), &nothing)
        })?;
        self.g.origin = node.origin.clone();
        let value = self.g.op(Op::MatMul, &[known[&chain.weights], seen_values])?;
        let rank = self.g[value].rank();
        Ok(Signal { value, axis: rank - 2, pace: queries.pace, channels: Some(rank - 1), border: None })
    }
}
