//! Checks that a graph is well formed, so that a faulty pass is caught where it ran.

use crate::error::ensure;
use crate::infer::infer;
use crate::{Block, Error, Graph, Result, ValueId};

pub fn verify(graph: &Graph) -> Result<()> {
    let (body, states) = (&graph.body, graph.states.len());
    ensure!(body.params.len() == graph.input_names.len() + states, "the parameters are not the inputs and states");
    ensure!(body.results.len() == graph.output_names.len() + states, "the results are not the outputs and states");
    for (&old, &new) in body.params.iter().rev().zip(body.results.iter().rev()).take(states) {
        let keeps_size =
            graph[old].shape.iter().zip(&graph[new].shape).all(|(old, new)| old == new || !old.is_constant());
        ensure!(
            (graph[old].ty, graph[old].rank()) == (graph[new].ty, graph[new].rank()) && keeps_size,
            "state {old} changes form"
        );
    }
    for value in &graph.values {
        if let Some(tensor) = &value.constant {
            ensure!(tensor.ty() == value.ty && tensor.dims() == value.extents(), "a constant belies its type or shape");
        }
        if let Some(layout) = &value.layout {
            let permutes = layout.0.len() == value.rank() && (0..value.rank()).all(|axis| layout.0.contains(&axis));
            ensure!(permutes, "{layout:?} is no order of {} axes", value.rank());
        }
    }
    let visible: Vec<bool> = graph.values.iter().map(|value| value.constant.is_some()).collect();
    Scopes { graph, defined: visible.clone(), visible }.block(body)
}

struct Scopes<'a> {
    graph: &'a Graph,
    defined: Vec<bool>,
    visible: Vec<bool>,
}

impl Scopes<'_> {
    fn define(&mut self, id: ValueId) -> Result<()> {
        ensure!(self.defined.get(id.index()) == Some(&false), "{id} is unknown or defined twice");
        (self.defined[id.index()], self.visible[id.index()]) = (true, true);
        Ok(())
    }

    fn read(&self, id: ValueId) -> Result<()> {
        ensure!(self.visible.get(id.index()) == Some(&true), "{id} is read where it is not defined");
        Ok(())
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        block.params.iter().try_for_each(|&id| self.define(id))?;
        for node in &block.nodes {
            node.operands().try_for_each(|id| self.read(id))?;
            node.blocks.iter().try_for_each(|inner| self.block(inner))?;
            node.outputs.iter().try_for_each(|&id| self.define(id))?;
            let inferred = infer(&self.graph.values, &node.op, &node.inputs, node.epilogue.as_ref(), &node.blocks)
                .map_err(|error| Error(format!("{}: {error}", node.op)))?;
            let declared = node.outputs.iter().map(|&id| (self.graph[id].ty, self.graph[id].shape.clone()));
            ensure!(declared.eq(inferred.iter().cloned()), "{} gives {inferred:?}, not what it declares", node.op);
        }
        block.results.iter().try_for_each(|&id| self.read(id))?;
        for id in block.params.iter().chain(block.nodes.iter().flat_map(|node| &node.outputs)) {
            self.visible[id.index()] = false;
        }
        Ok(())
    }
}
