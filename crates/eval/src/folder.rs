//! Evaluates, on demand, the values of a graph under construction that depend on constants only.

use crate::Result;
use crate::interpreter::Interpreter;
use modelc_ir::limits::Allowance;
use modelc_ir::{Builder, Dim, Node, Op, Tensor, ValueId};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// Remembers what it has learnt, so one folder serves one builder.
pub struct Folder {
    known: HashMap<ValueId, Tensor>,
    varying: HashSet<ValueId>,
    /// By value, up to the last that was asked for.
    pub(crate) sized: Vec<Option<Vec<crate::sizes::Element>>>,
    pub(crate) supposed: HashMap<ValueId, Dim>,
    allowance: Allowance,
}

impl Folder {
    /// For a model whose weights have so many elements.
    pub fn new(weight_elements: usize) -> Self {
        let allowance = Allowance::for_weights(weight_elements);
        Self { known: HashMap::new(), varying: HashSet::new(), sized: Vec::new(), supposed: HashMap::new(), allowance }
    }

    /// None, with nothing computed, if the value depends on a parameter, a run-time size or a user's function.
    pub fn value(&mut self, builder: &Builder, value: ValueId) -> Result<Option<Tensor>> {
        // A node's outputs are numbered after all that it reads, so this order is one to run them in.
        let mut needed = BTreeMap::new();
        let mut pending = vec![value];
        while let Some(id) = pending.pop() {
            if builder[id].constant.is_some() || self.known.contains_key(&id) {
                continue;
            }
            match builder.producer(id) {
                Some(node) if !self.varying.contains(&id) && !builder[id].is_open() && is_pure(node) => {
                    if needed.insert(node.outputs[0], node).is_none() {
                        pending.extend(node.reads());
                    }
                }
                _ => {
                    self.varying.insert(value);
                    return Ok(None);
                }
            }
        }
        let (values, live, allowance) = (builder.values(), &mut self.known, Some(&self.allowance));
        let mut interpreter =
            Interpreter { values, live, sizes: HashMap::new(), watcher: &mut |_, _, _| (), allowance };
        needed.into_values().try_for_each(|node| interpreter.node(node))?;
        Ok(Some(interpreter.get(value)))
    }
}

fn is_pure(node: &Node) -> bool {
    let pure = match &node.op {
        Op::Extern(_) | Op::Size(_) | Op::Measure(_) => false,
        Op::Slice { starts, .. } => starts.iter().all(Dim::is_constant),
        _ => true,
    };
    pure && node.blocks.iter().flat_map(|block| &block.nodes).all(is_pure)
}

/// The parameters, of the graph or of an open block, that a value depends on, in the order of their definition.
pub fn parameters(builder: &Builder, value: ValueId) -> Vec<ValueId> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![value]);
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            pending.extend(builder.producer(id).into_iter().flat_map(|node| node.reads()));
        }
    }
    seen.into_iter().filter(|&id| builder[id].constant.is_none() && builder.producer(id).is_none()).collect()
}
