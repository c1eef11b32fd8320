//! Which layers can become integer products, and which tensors bytes.
//!
//! Each tensor is known by a name from the model, so samples may have other shapes than those that it is built for.

use crate::narrow::exempt::weights_of;
use crate::simplify::channel_axis;
use modelc_ir::{Dim, ElementType, Graph, Node, Op, Reduction, ValueId};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub(super) struct Sites {
    /// By their places in the body.
    pub layers: BTreeSet<usize>,
    /// The inputs of those layers, and what convolutions leave in memory on the way to one.
    pub tensors: BTreeMap<ValueId, Site>,
    /// The places of the nodes that read each value.
    readers: HashMap<ValueId, Vec<usize>>,
}

pub(super) struct Site {
    pub name: String,
    /// That of its channels.
    pub axis: usize,
    pub channels: usize,
    /// The layers that read it, or else the one that makes it. It is stored as bytes if they are all quantized.
    pub owners: Vec<usize>,
}

fn is_layer(graph: &Graph, node: &Node) -> bool {
    let Some(weights) = weights_of(graph, node).map(|id| &graph[id]) else { return false };
    let has_a_kernel = matches!((&node.op, weights.rank()), (Op::MatMul, 2) | (Op::Conv { .. }, 3 | 4));
    let is_float = weights.ty == ElementType::F32 && weights.elements() > 0 && graph[node.inputs[0]].elements() > 0;
    has_a_kernel && is_float && weights.name.is_some()
}

/// Whether its results are some of its input's elements, so that it can work on bytes.
pub(super) fn selects(node: &Node) -> bool {
    node.op.is_view() || matches!(node.op, Op::Pool { reduction: Reduction::Max, .. })
}

/// Where an axis of this input is in the node's result, if each of its positions stays apart and in its place.
pub(super) fn axis_after(graph: &Graph, node: &Node, input: ValueId, axis: usize) -> Option<usize> {
    let (from, to) = (&graph[input].shape, &graph[*node.outputs.first()?].shape);
    let after = match &node.op {
        Op::Map { .. } | Op::Broadcast { .. } => axis + to.len() - from.len(),
        Op::Reduce { axes, .. } if !axes.contains(&axis) => axis,
        Op::Pool { .. } if axis < 2 => axis,
        Op::Slice { steps, .. } if steps[axis] == 1 => axis,
        Op::Transpose { axes } => axes.iter().position(|&own| own == axis)?,
        Op::Reshape { .. } => (0..to.len())
            .find(|&own| to[own] == from[axis] && Dim::product(&to[..own]) == Dim::product(&from[..axis]))?,
        _ => return None,
    };
    (to[after] == from[axis]).then_some(after)
}

impl Sites {
    pub fn of(graph: &Graph) -> Self {
        let nodes = &graph.body.nodes;
        let layers = (0..nodes.len()).filter(|&place| is_layer(graph, &nodes[place])).collect();
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        for (place, node) in nodes.iter().enumerate() {
            node.reads().into_iter().for_each(|value| readers.entry(value).or_default().push(place));
        }
        let mut sites = Self { layers, tensors: BTreeMap::new(), readers };
        for &place in &sites.layers {
            let (node, x) = (&nodes[place], nodes[place].inputs[0]);
            let of_layer = || format!("{:?} in {}", graph[node.inputs[1]].name, node.origin);
            let (name, axis) =
                (graph[x].name.as_deref().map_or_else(of_layer, String::from), channel_axis(graph, node));
            let site = Site { name, axis, channels: graph[x].extents()[axis], owners: Vec::new() };
            sites.tensors.entry(x).or_insert(site).owners.push(place);
        }
        sites.add_stored_results(graph);
        let mut taken: HashMap<String, usize> = HashMap::new();
        for site in sites.tensors.values_mut() {
            let earlier = taken.entry(site.name.clone()).or_default();
            site.name = format!("{} #{earlier}, {} along {}", site.name, site.channels, site.axis);
            *earlier += 1;
        }
        sites
    }

    pub fn readers_of(&self, value: ValueId) -> &[usize] {
        self.readers.get(&value).map_or(&[], Vec::as_slice)
    }

    /// A `Map` ends up in the epilogue of the last node that it waits for. What any other node reads is stored.
    fn add_stored_results(&mut self, graph: &Graph) {
        let (nodes, mut makers) = (&graph.body.nodes, HashMap::new());
        let mut maker_at = Vec::new();
        for (place, node) in nodes.iter().enumerate() {
            let awaited = node.inputs.iter().filter_map(|input| makers.get(input).copied()).max();
            maker_at.push(awaited.filter(|_| matches!(node.op, Op::Map { .. })).unwrap_or(place));
            makers.extend(node.outputs.iter().map(|&output| (output, maker_at[place])));
        }
        let mut reaches_a_layer = HashSet::new();
        for (place, node) in nodes.iter().enumerate().rev() {
            if self.layers.contains(&place) || node.outputs.iter().any(|output| reaches_a_layer.contains(output)) {
                reaches_a_layer.extend(node.reads());
            }
        }
        for (place, node) in nodes.iter().enumerate() {
            let (maker, Some(&value)) = (maker_at[place], node.outputs.first()) else { continue };
            let is_convolved = self.layers.contains(&maker) && matches!(nodes[maker].op, Op::Conv { .. });
            let readers = || self.readers_of(value).iter();
            let is_stored = readers().any(|&reader| maker_at[reader] != maker);
            // A join that becomes bytes rounds its parts itself.
            let is_joined =
                |reader: &Node| matches!(reader.op, Op::Concat { .. }) && self.tensors.contains_key(&reader.outputs[0]);
            if let Some(name) = graph[value].name.as_ref().filter(|_| graph[value].ty == ElementType::F32)
                && is_convolved
                && is_stored
                && !readers().all(|&reader| is_joined(&nodes[reader]))
                && reaches_a_layer.contains(&value)
                && let Some(channels) = graph[value].shape[1].as_fixed()
            {
                self.tensors.entry(value).or_insert(Site {
                    name: name.to_string(),
                    axis: 1,
                    channels,
                    owners: vec![maker],
                });
            }
        }
    }
}
