//! Which nodes some tensors need, and an order in which they can run.

use crate::network::Subgraph;
use crate::problem::Refusal;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, DfsPostOrder};
use std::collections::{HashMap, HashSet};

pub(super) struct Order<'m> {
    /// Places in the graph's list of nodes. A list that is sorted already keeps its order.
    pub nodes: Vec<usize>,
    /// The tensors that those nodes read, and the ones asked for.
    pub needed: HashSet<&'m str>,
    /// The nodes that no order can help.
    pub faults: HashMap<usize, Refusal>,
}

pub(super) fn order<'m>(graph: &'m Subgraph, results: &[&'m str]) -> Order<'m> {
    let mut faults = HashMap::new();
    let given = graph.inputs.iter().map(|input| &input.name).chain(graph.weights.iter().map(|(name, _)| name));
    let mut defined: HashSet<_> = given.collect();
    let mut producers = HashMap::new();
    for (place, node) in graph.nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            producers.insert(name.as_str(), NodeIndex::new(place));
            if !defined.insert(name) {
                let refusal = Refusal::new(format!("its output {name:?} is defined twice"));
                faults.insert(place, refusal.help("give each tensor a name of its own"));
            }
        }
    }

    // Edges lead from a node to those that it reads. The last node stands for the results.
    let reads: Vec<_> = graph.nodes.iter().map(|node| node.reads()).chain([results.to_vec()]).collect();
    let mut sources = DiGraph::<(), ()>::new();
    let indices: Vec<_> = reads.iter().map(|_| sources.add_node(())).collect();
    for (&reader, names) in indices.iter().zip(&reads) {
        sources.extend_with_edges(names.iter().filter_map(|name| Some((reader, *producers.get(name)?))));
    }
    for mut cycle in kosaraju_scc(&sources) {
        if cycle.len() > 1 || sources.contains_edge(cycle[0], cycle[0]) {
            cycle.sort();
            let names: Vec<_> = cycle.iter().take(8).map(|node| graph.nodes[node.index()].label()).collect();
            let refusal = Refusal::new(format!("it depends on its own result, in a cycle through {names:?}"))
                .help("to feed a result back on the next call, make it an input and an output, and use --state");
            // A name that is defined twice can make a cycle, and is then the better explanation.
            for node in cycle {
                faults.entry(node.index()).or_insert_with(|| refusal.clone());
            }
        }
    }

    let mut reached = Dfs::new(&sources, indices[graph.nodes.len()]);
    while reached.next(&sources).is_some() {}
    let (mut sorted, mut nodes) = (DfsPostOrder::empty(&sources), Vec::new());
    for place in reached.discovered.ones().filter(|&place| place < graph.nodes.len()) {
        sorted.move_to(indices[place]);
        nodes.extend(std::iter::from_fn(|| sorted.next(&sources)).map(NodeIndex::index));
    }
    let needed = reached.discovered.ones().flat_map(|place| reads[place].iter().copied()).collect();
    Order { nodes, needed, faults }
}
