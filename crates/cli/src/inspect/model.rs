//! What the model's file says, with the shapes and the work of its layers if it could be imported.

use crate::subject::Subject;
use modelc_frontend::{Declared, DeclaredDim, Layer, Schema};
use modelc_ir::{Dim, Graph, Node, Op, Trips};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub fn facts(subject: &Subject, graph: Option<&Graph>) -> Value {
    let (model, layers) = (&subject.source.model, subject.source.model.layers());
    let values = graph.iter().flat_map(|graph| &graph.values);
    let named: HashMap<&str, &modelc_ir::Value> =
        values.filter_map(|value| Some((value.name.as_deref()?, value))).collect();
    let mut macs = vec![0; layers.len()];
    let numbers = Numbers::of(layers.iter().map(|layer| layer.name.as_str()));
    for (graph, node) in graph.iter().flat_map(|graph| graph.body.nodes.iter().map(move |node| (graph, node))) {
        if let Some(number) = node.origin.0.first().and_then(|name| numbers.find(name)) {
            macs[number] += work(graph, node);
        }
    }
    let (mut writers, mut operators) = (HashMap::new(), BTreeMap::<&str, usize>::new());
    for (number, layer) in layers.iter().enumerate() {
        writers.extend(layer.outputs.iter().map(|output| (output, number)));
        *operators.entry(&layer.operator).or_default() += 1;
    }
    let layer = |(layer, macs): (&Layer, u64)| {
        let result = layer.outputs.first().and_then(|output| named.get(output.as_str()));
        json!({
            "name": layer.name,
            "operator": layer.operator,
            "inputs": layer.inputs,
            "outputs": layer.outputs,
            "after": layer.inputs.iter().filter_map(|input| writers.get(input).copied()).collect::<Value>(),
            "type": result.map(|value| value.ty.name()),
            "shape": result.map(|value| shape(&value.shape)),
            "result_bytes": result.map(|value| value.bytes()),
            "weight_bytes": layer.weight_bytes,
            "macs": graph.map(|_| macs),
        })
    };
    let (inputs, outputs) = (model.inputs(), model.outputs().iter().collect());
    json!({
        "file": subject.source.files[0].file_name().map(|name| name.to_string_lossy()),
        "name": model.name(),
        "metadata": model.metadata().iter().map(|(key, value)| (key.clone(), json!(value))).collect::<serde_json::Map<_, _>>(),
        "target": subject.options.target.to_string(),
        "inputs": ports(inputs, graph.map(|graph| (graph, &graph.input_names, graph.inputs()))),
        "outputs": ports(outputs, graph.map(|graph| (graph, &graph.output_names, graph.outputs()))),
        "features": model.schema().map(features),
        "classes": model.schema().map(|schema| &schema.classes),
        "labels": model.schema().map(|schema| &schema.labels),
        "operators": operators,
        "layers": layers.iter().zip(macs).map(layer).collect::<Value>(),
    })
}

/// Finds layers by the names that the compiler has for them.
pub struct Numbers<'a>(HashMap<&'a str, usize>);

impl<'a> Numbers<'a> {
    pub fn of(names: impl DoubleEndedIterator<Item = &'a str> + ExactSizeIterator) -> Self {
        Self(names.enumerate().rev().map(|(number, name)| (name, number)).collect())
    }

    /// A node of one of the model's functions has its call's name and a slash in front of its own.
    pub fn find(&self, name: &str) -> Option<usize> {
        let callers = name.rmatch_indices('/').map(|(end, _)| &name[..end]);
        [name].into_iter().chain(callers).find_map(|name| self.0.get(name).copied())
    }
}

fn shape(dims: &[Dim]) -> Value {
    dims.iter().map(|dim| if dim.is_constant() { json!(dim.extent()) } else { json!(dim.to_string()) }).collect()
}

/// Those of the compiled model if there is one, and else as they are declared. An unknown size is null.
fn ports(declared: Vec<&Declared>, imported: Option<(&Graph, &Vec<String>, &[modelc_ir::ValueId])>) -> Value {
    let size = |dim: &DeclaredDim| match dim {
        DeclaredDim::Fixed(size) => json!(size),
        DeclaredDim::Named(name) => json!(name),
        DeclaredDim::Unknown => Value::Null,
    };
    let declared_shape = |port: &Declared| port.dims.as_ref().map(|dims| dims.iter().map(size).collect::<Value>());
    let Some((graph, names, values)) = imported else {
        let port = |port: &Declared| {
            let (ty, shape) = (port.ty.map(|ty| ty.name()), declared_shape(port));
            json!({"name": port.name, "type": ty, "shape": shape, "declared_shape": shape})
        };
        return declared.into_iter().map(port).collect();
    };
    let port = |(name, &value): (&String, &modelc_ir::ValueId)| {
        let declared = declared.iter().find(|port| port.name == *name).and_then(|port| declared_shape(port));
        json!({"name": name, "type": graph[value].ty.name(), "shape": shape(&graph[value].shape), "declared_shape": declared})
    };
    names.iter().zip(values).map(port).collect()
}

/// Multiply-adds, counted as the report counts them.
fn work(graph: &Graph, node: &Node) -> u64 {
    let results = || graph[node.outputs[0]].elements() as u64;
    let inside = node.blocks.iter().map(|block| block.nodes.iter().map(|node| work(graph, node)).sum::<u64>());
    match &node.op {
        Op::MatMul => results() * graph[node.inputs[0]].extents().pop().unwrap_or(0) as u64,
        Op::Conv { .. } => results() * graph[node.inputs[1]].extents()[1..].iter().product::<usize>() as u64,
        &Op::Loop(modelc_ir::Loop { trips: Trips::Fixed(trips), conditional: false, .. }) => {
            inside.sum::<u64>().saturating_mul(trips as u64)
        }
        _ => inside.max().unwrap_or(0),
    }
}

/// Those that have a name or categories.
fn features(schema: &Schema) -> Value {
    let of_input = schema.inputs.iter().flat_map(|own| {
        let known = BTreeSet::from_iter((0..own.names.len()).chain(own.categories.keys().copied()));
        known.into_iter().map(move |n| {
            json!({"input": own.input, "column": n, "name": own.names.get(n), "categories": own.categories.get(&n)})
        })
    });
    of_input.collect()
}
