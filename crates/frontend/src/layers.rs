//! A model's nodes as its file lists them, which can be told even of a model that does not compile.

use crate::network::{Attribute, Call, Subgraph};
use crate::operators::ML;
use std::collections::HashMap;

pub struct Layer {
    /// As errors and profiles give it.
    pub name: String,
    /// With its domain in front, if that is neither ONNX's nor TFLite's.
    pub operator: String,
    /// The tensors that it reads, weights left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// As they are stored in the file.
    pub weight_bytes: usize,
}

/// The size of what a `Constant` node gives.
fn constant_bytes(call: &Call) -> Option<usize> {
    let bytes = |(_, attribute): &(String, Attribute)| match attribute {
        Attribute::Tensor(Ok(tensor)) => tensor.bytes().len(),
        _ => 0,
    };
    (call.domain.is_empty() && call.operator == "Constant").then(|| call.attributes.iter().map(bytes).sum())
}

/// A branch or a loop is one layer, with the weights inside it.
pub(crate) fn of(graph: &Subgraph) -> Vec<Layer> {
    let stored =
        graph.weights.iter().map(|(name, tensor)| (name, tensor.as_ref().map_or(0, |tensor| tensor.bytes().len())));
    let computed = graph.nodes.iter().filter_map(|call| call.outputs.first().zip(constant_bytes(call)));
    let weights: HashMap<&str, usize> = stored.chain(computed).map(|(name, bytes)| (name.as_str(), bytes)).collect();
    let layer = |call: &Call| {
        let (constants, inputs): (Vec<_>, Vec<_>) =
            call.reads().into_iter().partition(|name| weights.contains_key(name));
        let inner = call.attributes.iter().flat_map(|(_, attribute)| match attribute {
            Attribute::Graph(graph) => of(graph),
            _ => Vec::new(),
        });
        let own = call.attributes.iter().map(|(_, attribute)| match attribute {
            Attribute::Floats(values) if call.domain == ML => size_of_val(&values[..]),
            Attribute::Trees(trees) => trees.forest.nodes() * size_of::<f32>(),
            _ => 0,
        });
        Layer {
            name: call.label().into(),
            operator: match call.domain.as_str() {
                "" | "tflite" => call.operator.clone(),
                domain => format!("{domain}.{}", call.operator),
            },
            inputs: inputs.into_iter().map(String::from).collect(),
            outputs: call.outputs.iter().filter(|name| !name.is_empty()).cloned().collect(),
            weight_bytes: constants
                .iter()
                .map(|name| weights[name])
                .chain(inner.map(|layer| layer.weight_bytes))
                .chain(own)
                .sum(),
        }
    };
    graph.nodes.iter().filter(|call| constant_bytes(call).is_none()).map(layer).collect()
}
