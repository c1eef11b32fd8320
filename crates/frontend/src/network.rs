//! A model as its file describes it, whatever the format: named tensors, and operators in ONNX's vocabulary.

use crate::problem::Result;
use crate::schema::Schema;
use modelc_ir::forest::{Forest, ForestBuilder};
use modelc_ir::{ElementType, Quantization, Reduction, Tensor};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

/// The opset of each domain. ONNX's own domain is the empty string.
pub(crate) type Opsets = BTreeMap<String, i64>;

/// ONNX's own domain has two spellings.
pub(crate) fn domain(name: String) -> String {
    if name == "ai.onnx" { String::new() } else { name }
}

#[derive(Default)]
pub(crate) struct Network {
    /// A tokenizer alone has no tensors.
    pub may_be_empty: bool,
    pub name: Option<String>,
    pub metadata: Vec<(String, String)>,
    pub opsets: Opsets,
    pub graph: Subgraph,
    pub functions: Vec<Function>,
    /// Inputs that the model itself keeps between calls, each with the tensor that gives its next value.
    pub states: Vec<(String, String)>,
    /// The names of a TFLite file's signatures, this one's first, if it has several and none was asked for.
    pub signatures: Vec<String>,
    /// What other signatures may use too: each variable with a key that is the same in all of them.
    pub variables: Vec<(String, Declared)>,
    /// Whether declared shapes are promises. Exporters leave stale ones behind, so ONNX's are not.
    pub declarations_bind: bool,
    /// What the user should know about how the file was read.
    pub notes: Vec<String>,
    /// If it is a classical model.
    pub schema: Option<Schema>,
}

impl Network {
    /// Of all the tensors that it holds.
    pub fn weight_elements(&self) -> usize {
        let bodies = self.functions.iter().map(|function| &function.body);
        bodies.chain([&self.graph]).map(Subgraph::weight_elements).sum()
    }
}

#[derive(Default)]
pub(crate) struct Subgraph {
    pub inputs: Vec<Declared>,
    pub outputs: Vec<Declared>,
    /// What is said about other tensors.
    pub inner: Vec<Declared>,
    /// A weight that cannot be read matters only if an output needs it.
    pub weights: Vec<(String, Result<Tensor>)>,
    pub nodes: Vec<Call>,
}

impl Subgraph {
    /// The names that it reads from the graphs around it.
    fn captures(&self) -> BTreeSet<&str> {
        let outputs = self.outputs.iter().map(|output| output.name.as_str());
        let mut names: BTreeSet<_> = self.nodes.iter().flat_map(Call::reads).chain(outputs).collect();
        for name in self.tensor_names() {
            names.remove(name);
        }
        names
    }

    fn weight_elements(&self) -> usize {
        let len = |tensor: &Result<Tensor>| tensor.as_ref().map_or(0, Tensor::len);
        let attributes = self.nodes.iter().flat_map(|node| &node.attributes).map(|(_, attribute)| match attribute {
            Attribute::Tensor(tensor) => len(tensor),
            Attribute::Graph(graph) => graph.weight_elements(),
            Attribute::Floats(values) => values.len(),
            Attribute::Trees(trees) => trees.leaves.len(),
            _ => 0,
        });
        attributes.chain(self.weights.iter().map(|(_, tensor)| len(tensor))).sum()
    }

    /// For many lookups: older files list every weight among their inputs.
    pub fn weights_by_name(&self) -> HashMap<&str, &Result<Tensor>> {
        self.weights.iter().rev().map(|(name, tensor)| (name.as_str(), tensor)).collect()
    }

    /// The names that it defines.
    pub fn tensor_names(&self) -> impl Iterator<Item = &str> {
        let given = self.inputs.iter().map(|input| &input.name).chain(self.weights.iter().map(|(name, _)| name));
        given
            .chain(self.nodes.iter().flat_map(|node| &node.outputs))
            .map(String::as_str)
            .filter(|name| !name.is_empty())
    }

    pub fn weight(&self, name: &str) -> Option<&Result<Tensor>> {
        self.weights.iter().find(|(other, _)| other == name).map(|(_, tensor)| tensor)
    }
}

/// What a model says about a tensor.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub name: String,
    /// None if the model does not say, or if modelc has no such type.
    pub ty: Option<ElementType>,
    /// None if even the rank is unknown.
    pub dims: Option<Vec<DeclaredDim>>,
    /// The type's name, where modelc has no such type.
    pub(crate) foreign_type: Option<String>,
    pub(crate) quantization: Option<Quantization>,
    /// The names of its dimensions are guesses, so a size that is given for this input holds for no other.
    pub(crate) has_guessed_names: bool,
}

impl Declared {
    /// If one pair holds for the whole tensor.
    pub fn scale_and_zero_point(&self) -> Option<(f32, i32)> {
        let quantization = self.quantization.as_ref().filter(|quantization| quantization.scales.len() == 1)?;
        Some((quantization.scales[0], *quantization.zero_points.first()?))
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum DeclaredDim {
    Fixed(usize),
    Named(String),
    Unknown,
}

impl DeclaredDim {
    pub(crate) fn from_size(size: i64) -> Self {
        usize::try_from(size).map_or(Self::Unknown, Self::Fixed)
    }

    pub(crate) fn from_name(name: &str) -> Self {
        if matches!(name, "" | "?" | "-1") { Self::Unknown } else { Self::Named(name.into()) }
    }
}

impl fmt::Display for DeclaredDim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Named(name) => write!(f, "{}", name.escape_debug()),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Debug for DeclaredDim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One node. An empty name among its inputs or outputs is one that is left out.
#[derive(Default)]
pub(crate) struct Call {
    pub name: String,
    /// Where it stands, if the file is text.
    pub line: Option<usize>,
    pub domain: String,
    pub operator: String,
    /// Tells apart functions that share a name.
    pub overload: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
}

impl Call {
    /// Its own name, or else its first output's.
    pub fn label(&self) -> &str {
        [&self.name].into_iter().chain(&self.outputs).find(|name| !name.is_empty()).unwrap_or(&self.operator)
    }

    /// Its inputs, and what its graphs read from outside.
    pub fn reads(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
        for (_, attribute) in &self.attributes {
            if let Attribute::Graph(graph) = attribute {
                names.extend(graph.captures());
            }
        }
        names
    }
}

pub(crate) enum Attribute {
    Int(i64),
    Float(f32),
    Text(Vec<u8>),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<Vec<u8>>),
    Tensor(Result<Tensor>),
    Graph(Subgraph),
    #[cfg_attr(not(feature = "forests"), allow(dead_code))]
    Trees(Trees),
    /// Inside a function: the caller's attribute of this name.
    Reference(String),
    /// A kind whose value no operator in scope uses.
    Other,
}

/// A forest, and its table of leaves.
#[derive(Clone)]
pub(crate) struct Trees {
    pub forest: Arc<Forest>,
    pub leaves: Arc<[f64]>,
}

impl Trees {
    /// Under this name, a library's own file gives a `TreeEnsemble` all its trees at once.
    pub const ATTRIBUTE: &str = "trees";

    pub fn of(builder: ForestBuilder, reduction: Reduction) -> Result<Self> {
        let (forest, leaves) = builder.finish(reduction)?;
        Ok(Self { forest: forest.into(), leaves: leaves.into() })
    }
}

/// An operator that the model defines in terms of others.
pub(crate) struct Function {
    pub domain: String,
    pub name: String,
    pub overload: String,
    pub opsets: Opsets,
    pub defaults: Vec<(String, Attribute)>,
    pub body: Subgraph,
}
