//! A model that a program writes node by node, in ONNX's vocabulary, from nothing or around one that was read.

use crate::network::{Attribute, Call, Declared, DeclaredDim, Network, Opsets, Subgraph};
use crate::operators::NEWEST_OPSET;
use modelc_ir::{ElementType, Tensor};
use sha2::{Digest, Sha256};

/// Of each weight, so many rows go into the hash.
const HASHED_ROWS: usize = 16;

/// The value of a node's attribute.
#[derive(Clone, Copy)]
pub enum Setting<'a> {
    Int(i64),
    Float(f32),
    Text(&'a str),
    Ints(&'a [i64]),
}

/// Its nodes may come in any order. Nothing is checked before the [`crate::Model`] that it becomes is imported.
pub struct Draft(pub(crate) Network);

/// In the newest opset.
impl Default for Draft {
    fn default() -> Self {
        Self(Network {
            may_be_empty: true,
            opsets: Opsets::from([(String::new(), NEWEST_OPSET)]),
            ..Network::default()
        })
    }
}

impl Draft {
    pub fn input(&mut self, name: &str, ty: ElementType, dims: Vec<DeclaredDim>) {
        self.0.graph.inputs.push(Declared { name: name.into(), ty: Some(ty), dims: Some(dims), ..Declared::default() });
    }

    pub fn output(&mut self, name: &str) {
        self.0.graph.outputs.push(Declared { name: name.into(), ..Declared::default() });
    }

    pub fn weight(&mut self, name: &str, tensor: Tensor) {
        self.0.graph.weights.push((name.into(), Ok(tensor)));
    }

    /// It goes by the name of its first output.
    pub fn node(&mut self, operator: &str, inputs: Vec<String>, outputs: Vec<String>, settings: &[(&str, Setting)]) {
        let attribute = |setting| match setting {
            Setting::Int(number) => Attribute::Int(number),
            Setting::Float(number) => Attribute::Float(number),
            Setting::Text(text) => Attribute::Text(text.into()),
            Setting::Ints(numbers) => Attribute::Ints(numbers.into()),
        };
        let attributes = settings.iter().map(|&(name, setting)| (name.into(), attribute(setting))).collect();
        self.0.graph.nodes.push(Call { operator: operator.into(), inputs, outputs, attributes, ..Call::default() });
    }

    /// Wherever the tensor is defined or read.
    pub fn rename(&mut self, old: &str, new: &str) {
        rename(&mut self.0.graph, old, new);
    }

    /// Covers the nodes, every vector, and evenly spaced rows of the other weights, so it reads little of a large file.
    pub(crate) fn hash(network: &Network) -> impl IntoIterator<Item = u8> + use<> {
        let mut hash = Sha256::new();
        for Call { operator, inputs, outputs, attributes, .. } in &network.graph.nodes {
            hash.update(format!("{operator}{inputs:?}{outputs:?}"));
            for (name, attribute) in attributes {
                hash.update(match attribute {
                    Attribute::Int(number) => format!("{name}={number}"),
                    Attribute::Float(number) => format!("{name}={number}"),
                    Attribute::Text(text) => format!("{name}={text:?}"),
                    Attribute::Ints(numbers) => format!("{name}={numbers:?}"),
                    _ => name.clone(),
                });
            }
        }
        for tensor in network.graph.weights.iter().flat_map(|(_, tensor)| tensor) {
            hash.update(format!("{}{:?}", tensor.ty(), tensor.dims()));
            match *tensor.dims() {
                [rows, _, ..] => (0..rows)
                    .step_by(rows.div_ceil(HASHED_ROWS).max(1))
                    .for_each(|row| hash.update(tensor.along(0, row..row + 1).bytes())),
                _ => hash.update(tensor.plain().bytes()),
            }
        }
        hash.finalize()
    }
}

fn rename(graph: &mut Subgraph, old: &str, new: &str) {
    let Subgraph { inputs, outputs, inner, weights, nodes } = graph;
    let declared = inputs.iter_mut().chain(outputs).chain(inner).map(|declared| &mut declared.name);
    let mut names = Vec::from_iter(declared.chain(weights.iter_mut().map(|(name, _)| name)));
    for Call { inputs, outputs, attributes, .. } in nodes {
        names.extend(inputs.iter_mut().chain(outputs));
        for (_, attribute) in attributes {
            if let Attribute::Graph(graph) = attribute {
                rename(graph, old, new);
            }
        }
    }
    names.into_iter().filter(|name| *name == old).for_each(|name| *name = new.into());
}
