//! Decides which nodes become constants, and computes them.
//!
//! A node that would make much data out of little stays, but a small result of it is still folded.

use super::Rewriter;
use modelc_ir::{Node, Op, Tensor, ValueId};

/// A result with this many elements more than its operands hold is still stored.
const MAX_GROWTH: usize = 1 << 16;
/// How many nodes that were left unfolded are computed on the way to one constant, and how large each may be.
const MAX_PASSING_NODES: usize = 16;
const MAX_PASSING_ELEMENTS: usize = 1 << 24;
/// Up to so many, a few copies of a model's weights cost less than computing them again.
const MAX_COPIED_WEIGHTS: usize = 12_000_000;

impl Rewriter<'_> {
    /// The outputs of the value's node, if they are constant and worth storing. A node that fails stays, and
    /// fails when it is run.
    pub(super) fn worth_folding(&self, value: ValueId) -> Option<Vec<Tensor>> {
        let node = self.producer(value)?;
        let widens = |&input: &ValueId| self[input].ty.bytes() < self[value].ty.bytes() && self[input].rank() > 1;
        if self.keeps_bytes && node.inputs.first().is_some_and(widens) {
            return None;
        }
        let stored = self.stored_elements(node, &mut if self.keeps_bytes { 0 } else { MAX_PASSING_NODES })?;
        let limit = match node.op {
            Op::Broadcast { .. } => self[node.inputs[0]].elements(),
            Op::Concat { .. } | Op::Pad { .. } | Op::Conv { .. } | Op::MatMul => 2 * stored + MAX_GROWTH,
            _ => stored + MAX_GROWTH,
        };
        if self[value].elements() <= limit { self.evaluate(node) } else { None }
    }

    /// How many elements the constants hold from which the node follows; none unless it follows from constants.
    fn stored_elements(&self, node: &Node, budget: &mut usize) -> Option<usize> {
        if !node.blocks.is_empty() || node.epilogue.is_some() || matches!(node.op, Op::Extern(_)) {
            return None;
        }
        let stored = node.inputs.iter().map(|&input| match &self[input].constant {
            Some(tensor) => Some(tensor.len()),
            None => {
                *budget = budget.checked_sub(1)?;
                let producer = self.producer(input).filter(|_| self[input].elements() <= MAX_PASSING_ELEMENTS)?;
                self.stored_elements(producer, budget)
            }
        });
        stored.sum()
    }

    fn evaluate(&self, node: &Node) -> Option<Vec<Tensor>> {
        self.foldable.spend(modelc_eval::cost(self.builder.values(), node)).then_some(())?;
        let inputs = node.inputs.iter().map(|&input| {
            self[input].constant.clone().or_else(|| {
                let producer = self.producer(input)?;
                let place = producer.outputs.iter().position(|&output| output == input)?;
                Some(self.evaluate(producer)?.swap_remove(place))
            })
        });
        let inputs = inputs.collect::<Option<Vec<_>>>()?;
        modelc_eval::fold(&node.op, &inputs, self.source.weight_elements > MAX_COPIED_WEIGHTS).ok()
    }
}
