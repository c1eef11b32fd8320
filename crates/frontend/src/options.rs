//! What the user decides about a model before it becomes a graph.

use crate::Size;
use modelc_ir::{Graph, Tensor};

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// `--shape`: an input's name and sizes.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// `--dim`: a dimension, by its name or as `INPUT:AXIS`, and its size.
    pub dims: Vec<(String, Size)>,
    /// `--bound`: a tensor whose size the data decides, and the most that it may be.
    pub bounds: Vec<(String, usize)>,
    /// `--const`: inputs that become constants.
    pub constants: Vec<(String, Constant)>,
    /// `--output`: the tensors to keep, or none for the model's own outputs.
    pub outputs: Vec<String>,
    /// `--state`: an input and the output that gives its next value. Both may hold one `*`.
    pub states: Vec<(String, String)>,
    /// `--extern`: operators that the user supplies.
    pub externs: Vec<String>,
    /// Sample values of inputs. Each pins its input's shape, and becomes a constant only if it decides a shape.
    pub offered: Vec<(String, Tensor)>,
    /// `--replaceable`: trained constants are marked, and none is written into a formula.
    pub replaceable: bool,
}

#[derive(Clone, Debug)]
pub enum Constant {
    /// Numbers between commas, read as the input's own type: `16000`, `0,2`, `true`.
    Text(String),
    Tensor(Tensor),
}

#[derive(Clone, Debug)]
pub struct Imported {
    pub graph: Graph,
    /// What the user should know, such as a batch dimension that became 1.
    pub notes: Vec<String>,
    /// The offered inputs that became constants, in the model's order. They are not among the graph's inputs.
    pub taken: Vec<String>,
}

/// What the pattern's `*` stands for in the name, if it fits. One without a `*` fits only itself.
pub fn starred_part<'n>(pattern: &str, name: &'n str) -> Option<&'n str> {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start)?.strip_suffix(end),
        None => (name == pattern).then_some(""),
    }
}
