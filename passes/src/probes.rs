//! Makes the result of each layer an output as well, for `modelc check --layers`.
//!
//! It comes after fusion and adds only copies, so the kernels are as nearly as can be those of the real program.

use modelc_ir::{Formula, Graph, Node, Op, Origin, Role, Value, ValueId};
use std::collections::{BTreeSet, HashMap};

/// Adds an output for each stored tensor that has one of these names, itself or through a view. Gives their layers.
pub fn attach(graph: &mut Graph, names: &BTreeSet<String>) -> Vec<Origin> {
    // The layers whose results have no probe yet, by those results and their views.
    let (mut waiting, mut layers): (HashMap<ValueId, Origin>, _) = Default::default();
    for node in std::mem::take(&mut graph.body.nodes) {
        let layer = if node.op.is_view() { waiting.get(&node.inputs[0]).cloned() } else { Some(node.origin.clone()) };
        let outputs = node.outputs.clone();
        graph.body.nodes.push(node);
        for (output, layer) in outputs.into_iter().filter_map(|output| Some((output, layer.clone()?))) {
            let Value { ty, shape, name, .. } = graph[output].clone();
            let Some(name) = name.filter(|name| names.contains(&**name)) else {
                waiting.insert(output, layer);
                continue;
            };
            let copy = ValueId(graph.values.len() as u32);
            graph.values.push(Value::new(ty, shape.clone(), Role::Activation));
            let (op, origin) = (Op::Map { formula: Formula::identity(ty), shape }, layer.clone());
            let (inputs, outputs) = (vec![output], vec![copy]);
            graph.body.nodes.push(Node { op, inputs, outputs, epilogue: None, blocks: Vec::new(), origin });
            graph.body.results.insert(graph.output_names.len(), copy);
            graph.output_names.push(name.to_string());
            Vec::push(&mut layers, layer);
        }
    }
    layers
}
