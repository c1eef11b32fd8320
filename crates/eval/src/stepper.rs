//! A run that stops after each node: to look at what it computed, or to try several endings from one beginning.

use crate::Result;
use crate::interpreter::{Interpreter, admit, last_uses};
use modelc_ir::{Graph, Symbol, Tensor, ValueId};
use std::collections::HashMap;

pub struct Stepper<'a> {
    graph: &'a Graph,
    last_uses: Vec<Vec<ValueId>>,
    live: HashMap<ValueId, Tensor>,
    sizes: HashMap<Symbol, usize>,
    done: usize,
}

impl<'a> Stepper<'a> {
    /// The arguments are those of [`crate::run`].
    pub fn new(graph: &'a Graph, arguments: &[Tensor]) -> Result<Self> {
        let (graph, sizes) = admit(graph, arguments)?;
        let live = graph.body.params.iter().copied().zip(arguments.iter().cloned()).collect();
        Ok(Self { graph, last_uses: last_uses(&graph.body), live, sizes, done: 0 })
    }

    /// Runs the nodes of the body up to this many, and shows each of their outputs.
    pub fn advance(&mut self, nodes: usize, see: &mut dyn FnMut(ValueId, &Tensor)) -> Result<()> {
        let (values, live, sizes) = (&self.graph.values, &mut self.live, std::mem::take(&mut self.sizes));
        let mut interpreter = Interpreter { values, live, sizes, watcher: &mut |_, _, _| (), allowance: None };
        for (node, dying) in self.graph.body.nodes.iter().zip(&self.last_uses).take(nodes).skip(self.done) {
            interpreter.node(node)?;
            node.outputs.iter().for_each(|output| see(*output, &interpreter.live[output]));
            interpreter.free(dying);
            self.done += 1;
        }
        self.sizes = interpreter.sizes;
        Ok(())
    }

    /// Goes on in another graph, which has the nodes that have run and needs no more of their values than this one.
    pub fn branch<'b>(&self, graph: &'b Graph) -> Stepper<'b> {
        let (live, sizes) = (self.live.clone(), self.sizes.clone());
        Stepper { graph, last_uses: last_uses(&graph.body), live, sizes, done: self.done }
    }

    /// Runs the rest, and gives the outputs and then the next states.
    pub fn finish(mut self, see: &mut dyn FnMut(ValueId, &Tensor)) -> Result<Vec<Tensor>> {
        self.advance(usize::MAX, see)?;
        let result = |id: &ValueId| self.graph[*id].constant.as_ref().unwrap_or_else(|| &self.live[id]).clone();
        Ok(self.graph.body.results.iter().map(result).collect())
    }
}
