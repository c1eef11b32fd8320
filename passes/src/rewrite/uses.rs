//! Counts the uses of new values while the graph is rebuilt, so that rules know which nodes they may absorb.
//!
//! The counts decide only what pays: a producer that is absorbed despite other uses stays, and is computed twice.

use super::Rewriter;
use modelc_ir::{Node, Origin, ValueId};

/// A kernel that stands for more of the model's nodes than this is named after the first of them.
const MAX_ORIGIN_NAMES: usize = 64;

impl Rewriter<'_> {
    /// How often the value is read, the node in hand included.
    pub fn uses(&self, value: ValueId) -> usize {
        self.uses.get(&value).copied().unwrap_or(0)
    }

    /// The node that computes the value, if it is in the open block.
    pub fn local_producer(&self, value: ValueId) -> Option<&Node> {
        self.producer(value).filter(|_| self.builder.is_local(value))
    }

    /// The node that computes the value, if it is in the open block and dies with the value's one reader.
    pub fn sole_producer(&self, value: ValueId) -> Option<&Node> {
        self.local_producer(value).filter(|_| self.uses(value) == 1)
    }

    /// Adds uses. A node reads its operands only while its output is used.
    pub(super) fn hold(&mut self, value: ValueId, count: usize) {
        let mut work = vec![(value, count)];
        while let Some((value, count)) = work.pop() {
            let uses = self.uses.entry(value).or_default();
            if *uses == 0 && count > 0 {
                work.extend(self.builder.producer(value).into_iter().flat_map(Node::operands).map(|read| (read, 1)));
            }
            *uses += count;
        }
    }

    /// Takes one use from each value, and returns those that are left with none, in the order of their definition.
    pub(super) fn release(&mut self, mut work: Vec<ValueId>) -> Vec<ValueId> {
        let mut dead = Vec::new();
        while let Some(value) = work.pop() {
            let Some(uses @ 1..) = self.uses.get_mut(&value) else { continue };
            *uses -= 1;
            if *uses == 0 {
                dead.push(value);
                work.extend(self.producer(value).into_iter().flat_map(Node::operands));
            }
        }
        dead.sort_unstable();
        dead
    }

    /// Puts the origins of absorbed nodes before those of the nodes that were added from `first_new` on.
    pub(super) fn credit(&mut self, absorbed: &[ValueId], first_new: usize) {
        let origins = absorbed.iter().filter_map(|&value| self.origin_of_work(value));
        let Some(earlier) = origins.reduce(|all, origin| merged(&all, &origin)) else { return };
        for value in (first_new..self.builder.values().len()).map(|index| ValueId(index as u32)) {
            if let Some(own) = self.origin_of_work(value) {
                self.origins.insert(value, merged(&earlier, &own));
            }
        }
    }

    fn origin_of_work(&self, value: ValueId) -> Option<Origin> {
        let node = self.producer(value).filter(|node| !node.op.is_view())?;
        Some(self.origins.get(&value).unwrap_or(&node.origin).clone())
    }
}

fn merged(first: &Origin, second: &Origin) -> Origin {
    let mut origin = first.merged(second);
    origin.0.truncate(MAX_ORIGIN_NAMES);
    origin
}
