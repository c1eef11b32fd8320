//! Values, the nodes that compute them, and the blocks that order the nodes.

use crate::{Dim, ElementType, Formula, Layout, Op, Shape, Sizes, Streaming, Tensor};
use petgraph::graph::{DiGraph, NodeIndex};
use std::collections::{BTreeSet, HashMap};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub u32);

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Input,
    Activation,
    State,
    Weight,
    Bias,
    Scale,
    Workspace,
}

/// An integer `q` stands for `(q - zero_point) * scale`: one pair, or one for each position along `axis`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    pub scales: Vec<f32>,
    pub zero_points: Vec<i32>,
    pub axis: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: ElementType,
    pub shape: Shape,
    /// The model's name for the tensor, if it has one.
    pub name: Option<Arc<str>>,
    pub role: Role,
    /// A constant has no node, and is visible in every block.
    pub constant: Option<Tensor>,
    pub quantization: Option<Arc<Quantization>>,
    /// Chosen by a pass for values that own storage. None means row-major.
    pub layout: Option<Layout>,
}

impl Value {
    pub fn new(ty: ElementType, shape: Shape, role: Role) -> Self {
        Self { ty, shape, name: None, role, constant: None, quantization: None, layout: None }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The sizes that memory is planned for.
    pub fn extents(&self) -> Vec<usize> {
        self.shape.iter().map(Dim::extent).collect()
    }

    /// Whether one of its sizes is known only at run time.
    pub fn is_open(&self) -> bool {
        !self.shape.iter().all(Dim::is_constant)
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().map(Dim::extent).product()
    }

    pub fn bytes(&self) -> usize {
        self.elements() * self.ty.bytes()
    }
}

/// The names of the model's nodes that a node came from, in their order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin(pub Vec<Arc<str>>);

impl Origin {
    pub fn of(name: &str) -> Self {
        Self(vec![name.into()])
    }

    pub fn merged(&self, other: &Origin) -> Origin {
        Origin(self.0.iter().chain(other.0.iter().filter(|name| !self.0.contains(name))).cloned().collect())
    }
}

/// Elementwise work on a node's first output before it is stored. It keeps the output's shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Epilogue {
    /// Input 0 is the primitive's own result, and input `i + 1` is `inputs[i]`, broadcast to it.
    pub formula: Formula,
    pub inputs: Vec<ValueId>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub epilogue: Option<Epilogue>,
    /// The branches of an `If` or the body of a `Loop`. They may read any value in scope at the node.
    pub blocks: Vec<Block>,
    pub origin: Origin,
}

impl Node {
    /// The inputs, then the epilogue's.
    pub fn operands(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.inputs.iter().chain(self.epilogue.iter().flat_map(|epilogue| &epilogue.inputs)).copied()
    }

    /// The operands, and the values from outside that its blocks read.
    pub fn reads(&self) -> Vec<ValueId> {
        self.operands().chain(self.blocks.iter().flat_map(Block::captures)).collect()
    }
}

/// Nodes in an order in which they can run.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub params: Vec<ValueId>,
    pub nodes: Vec<Node>,
    pub results: Vec<ValueId>,
}

impl Block {
    /// The values that the block reads and does not define, constants included.
    pub fn captures(&self) -> BTreeSet<ValueId> {
        let mut read: BTreeSet<_> =
            self.nodes.iter().flat_map(Node::reads).chain(self.results.iter().copied()).collect();
        for defined in self.params.iter().chain(self.nodes.iter().flat_map(|node| &node.outputs)) {
            read.remove(defined);
        }
        read
    }

    /// Visits the nodes of this block and of those inside it, each before its own blocks.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        for node in &self.nodes {
            visit(node);
            node.blocks.iter().for_each(|block| block.walk(visit));
        }
    }

    /// Node `i` of the result is `nodes[i]`, with an edge to each node that reads one of its outputs.
    /// Any node after a `Measure` may have its size, and so counts as reading it.
    pub fn dependencies(&self) -> DiGraph<(), ValueId> {
        let mut graph = DiGraph::new();
        let mut producers: HashMap<ValueId, NodeIndex> = HashMap::new();
        let mut measured = None;
        for node in &self.nodes {
            let index = graph.add_node(());
            for value in node.reads().into_iter().chain(measured) {
                if let Some(&producer) = producers.get(&value) {
                    graph.add_edge(producer, index, value);
                }
            }
            producers.extend(node.outputs.iter().map(|&output| (output, index)));
            if let Op::Measure(_) = node.op {
                measured = Some(node.outputs[0]);
            }
        }
        graph
    }
}

/// A tensor that the model keeps from one call to the next.
#[derive(Clone, Debug)]
pub struct State {
    pub name: String,
    /// None means zeros.
    pub initial: Option<Tensor>,
}

impl State {
    /// The name of the state that random operators draw from: two `U64`s, the seed and the number of runs since it was
    /// set. Without an initial value, a reset clears only the second.
    pub const GENERATOR: &str = "modelc.random";
}

/// The body's parameters are the inputs and then the states; its results are the outputs and then the next states.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub values: Vec<Value>,
    pub body: Block,
    pub input_names: Vec<String>,
    pub output_names: Vec<String>,
    pub states: Vec<State>,
    pub sizes: Sizes,
    /// The same model at the other sizes of its listed dimensions. This graph is for the largest.
    pub variants: Vec<Graph>,
    /// If it takes its signals block by block. No pass keeps this.
    pub streaming: Option<Streaming>,
    /// How many the model came with. That decides how much may be folded.
    pub weight_elements: usize,
}

impl Graph {
    pub fn inputs(&self) -> &[ValueId] {
        &self.body.params[..self.input_names.len()]
    }

    pub fn outputs(&self) -> &[ValueId] {
        &self.body.results[..self.output_names.len()]
    }

    pub fn constant_elements(&self) -> usize {
        self.values.iter().filter_map(|value| value.constant.as_ref()).map(Tensor::len).sum()
    }

    /// For each value, how many operands and block results name it.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        self.body.results.iter().for_each(|value| counts[value.index()] += 1);
        self.body.walk(&mut |node| {
            let results = node.blocks.iter().flat_map(|block| block.results.iter().copied());
            node.operands().chain(results).for_each(|value| counts[value.index()] += 1);
        });
        counts
    }
}

impl Index<ValueId> for Graph {
    type Output = Value;
    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.index()]
    }
}

impl IndexMut<ValueId> for Graph {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.values[id.index()]
    }
}
