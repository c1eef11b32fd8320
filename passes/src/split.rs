//! Cuts each block into as few phases as its dependencies allow. A phase is run by generated code or by the
//! user's functions, and what crosses from one to another is handed over dense and row-major.

use modelc_ir::{Block, Graph, Node, Op, Result};
use petgraph::Direction;
use petgraph::graph::NodeIndex;
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Runner {
    Host,
    User,
}

fn runner(node: &Node) -> Runner {
    if matches!(node.op, Op::Extern(_)) { Runner::User } else { Runner::Host }
}

pub fn run(mut graph: Graph) -> Result<Graph> {
    group(&mut graph.body);
    Ok(graph)
}

/// Each node joins the earliest phase of its runner that has all of its operands.
fn group(block: &mut Block) {
    let dependencies = block.dependencies();
    let mut phases: Vec<usize> = Vec::new();
    for (place, node) in block.nodes.iter_mut().enumerate() {
        node.blocks.iter_mut().for_each(group);
        let producers = dependencies.neighbors_directed(NodeIndex::new(place), Direction::Incoming);
        let ready = producers.map(|producer| phases[producer.index()]).max().unwrap_or(0);
        // The host has the even phases.
        phases.push(ready + usize::from(ready.is_multiple_of(2) != (runner(node) == Runner::Host)));
    }
    let mut numbered: Vec<_> = phases.into_iter().zip(std::mem::take(&mut block.nodes)).collect();
    numbered.sort_by_key(|(phase, _)| *phase);
    block.nodes = numbered.into_iter().map(|(_, node)| node).collect();
}

/// The text form: the graph, then the phases of its body with what each is handed.
pub struct Phases<'a>(pub &'a Graph);

impl fmt::Display for Phases<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = self.0;
        write!(f, "{graph}")?;
        for (number, nodes) in graph.body.nodes.chunk_by(|a, b| runner(a) == runner(b)).enumerate() {
            let own: BTreeSet<_> = nodes.iter().flat_map(|node| node.outputs.iter().copied()).collect();
            let read: BTreeSet<_> =
                nodes.iter().flat_map(Node::reads).filter(|&id| graph[id].constant.is_none()).collect();
            let handed: Vec<_> =
                read.difference(&own).map(|&id| format!("{}{:?}", graph[id].ty, graph[id].shape)).collect();
            writeln!(
                f,
                "phase {number}: {:?} runs {} node(s), handed {}",
                runner(&nodes[0]),
                nodes.len(),
                handed.join(", ")
            )?;
        }
        Ok(())
    }
}
