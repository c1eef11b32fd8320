//! Which layers become integer products, and which tensors bytes.
//!
//! Each is known by a name from the model, so samples may have other shapes than those that the model is built for.

use crate::narrow::exempt::{is_exempt, weights_of};
use modelc_ir::{ElementType, Graph, Node, Op, ValueId};
use std::collections::{BTreeMap, HashMap, HashSet};

pub(super) struct Sites {
    /// By their places in the body.
    pub layers: BTreeMap<usize, String>,
    /// The inputs of those layers, and what convolutions leave in memory on the way to one.
    pub tensors: BTreeMap<ValueId, String>,
    /// The places of the nodes that read each value.
    pub readers: HashMap<ValueId, Vec<usize>>,
}

fn layer_name(graph: &Graph, node: &Node, exempt: &[String]) -> Option<String> {
    let weights = &graph[weights_of(graph, node)?];
    let has_a_kernel = matches!((&node.op, weights.rank()), (Op::MatMul, 2) | (Op::Conv { .. }, 3 | 4));
    let is_float = weights.ty == ElementType::F32 && weights.elements() > 0 && graph[node.inputs[0]].elements() > 0;
    let name = weights.name.as_ref().filter(|_| has_a_kernel && is_float && !is_exempt(exempt, graph, node))?;
    Some(format!("{name} in {}", node.origin))
}

impl Sites {
    pub fn of(graph: &Graph, exempt: &[String]) -> Self {
        let nodes = &graph.body.nodes;
        let named = |(place, node)| Some((place, layer_name(graph, node, exempt)?));
        let layers: BTreeMap<_, _> = nodes.iter().enumerate().filter_map(named).collect();
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        for (place, node) in nodes.iter().enumerate() {
            node.reads().into_iter().for_each(|value| readers.entry(value).or_default().push(place));
        }
        let mut sites = Self { layers, tensors: BTreeMap::new(), readers };
        for (&place, layer) in &sites.layers {
            let x = nodes[place].inputs[0];
            sites.tensors.entry(x).or_insert_with(|| graph[x].name.as_deref().unwrap_or(layer).into());
        }
        sites.add_stored_results(graph, exempt);
        sites
    }

    pub fn readers_of(&self, value: ValueId) -> &[usize] {
        self.readers.get(&value).map_or(&[], Vec::as_slice)
    }

    /// A `Map` ends up in the epilogue of the last node that it waits for. What any other node reads is stored.
    fn add_stored_results(&mut self, graph: &Graph, exempt: &[String]) {
        let (nodes, mut makers) = (&graph.body.nodes, HashMap::new());
        let mut maker_at = Vec::new();
        for (place, node) in nodes.iter().enumerate() {
            let awaited = node.inputs.iter().filter_map(|input| makers.get(input).copied()).max();
            maker_at.push(awaited.filter(|_| matches!(node.op, Op::Map { .. })).unwrap_or(place));
            makers.extend(node.outputs.iter().map(|&output| (output, maker_at[place])));
        }
        let mut reaches_a_layer = HashSet::new();
        for (place, node) in nodes.iter().enumerate().rev() {
            if self.layers.contains_key(&place) || node.outputs.iter().any(|output| reaches_a_layer.contains(output)) {
                reaches_a_layer.extend(node.reads());
            }
        }
        for (place, node) in nodes.iter().enumerate() {
            let (maker, Some(&value)) = (maker_at[place], node.outputs.first()) else { continue };
            let is_convolved = self.layers.contains_key(&maker) && matches!(nodes[maker].op, Op::Conv { .. });
            let readers = || self.readers_of(value).iter();
            let is_stored = readers().any(|&reader| maker_at[reader] != maker);
            // A join that becomes bytes rounds its parts itself, and an exempt layer is to see floats.
            let is_joined =
                |reader: &Node| matches!(reader.op, Op::Concat { .. }) && self.tensors.contains_key(&reader.outputs[0]);
            let is_left = readers()
                .map(|&reader| &nodes[reader])
                .all(|reader| is_joined(reader) || is_exempt(exempt, graph, reader));
            if let Some(name) = graph[value].name.as_ref().filter(|_| graph[value].ty == ElementType::F32)
                && is_convolved
                && is_stored
                && !is_left
                && reaches_a_layer.contains(&value)
            {
                self.tensors.insert(value, name.to_string());
            }
        }
    }
}
