//! The pass `narrow-weights`: a form for the weights of each product, and for each embedding table.

use super::coarsest::is_bf16;
use super::exempt::{require_matches, weights_of};
use super::{Narrowing, Precision};
use crate::rewrite::prune;
use crate::tied::is_transpose;
use modelc_eval::{round_to_halves, round_to_levels};
use modelc_ir::{
    Block, ElementType, Graph, Narrow, Node, Op, Result, Rounding, Strided, Tensor, Value, ValueId, WindowAxis,
};
use modelc_kernels::NarrowForm;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

const INT8_BLOCK: usize = 128;
const INT4_BLOCK: usize = 32;
const LEAST_BLOCK: usize = 8;
const LEAST_ROUNDED_COLUMNS: usize = 32;
/// A table with shorter or fewer rows is more likely a list of coefficients than an embedding, and saves little.
const LEAST_TABLE_SIDE: usize = 16;
/// A table with less than this share of the weights keeps eight bits: positions and rotations bear four badly.
const LEAST_INT4_TABLE_SHARE: f64 = 0.05;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Treatment {
    /// Weights that come as `BF16` would have their activations rounded too, unless they lose that form.
    Floats,
    Halves(ElementType),
    Levels {
        bits: usize,
        axes: Range<usize>,
        block: usize,
    },
}

struct Narrower<'a> {
    narrowing: &'a Narrowing,
    all_weights: usize,
    /// Tables that are also a last layer, and those layers' weights. Every logit feels their error, so they keep eight bits.
    tied: Vec<ValueId>,
    treated: HashMap<(ValueId, Option<Treatment>, Option<usize>), ValueId>,
}

pub fn run(graph: Graph, narrowing: &Narrowing) -> Result<Graph> {
    if narrowing.precision.is_some() {
        require_matches(&narrowing.exempt, &graph)?;
    }
    Ok(prune(narrow(graph, narrowing)))
}

/// The values keep their ids, and the weights that were replaced are left in.
pub(super) fn narrow(mut graph: Graph, narrowing: &Narrowing) -> Graph {
    let mut all_weights = 0;
    graph.body.walk(&mut |node| all_weights += weights_of(&graph, node).map_or(0, |id| graph[id].elements()));
    let tied = if narrowing.precision == Some(Precision::Int4) { tied_pairs(&graph) } else { Vec::new() };
    let mut narrower = Narrower { narrowing, all_weights, tied, treated: HashMap::new() };
    let mut body = std::mem::take(&mut graph.body);
    narrower.block(&mut graph, &mut body);
    Graph { body, ..graph }
}

fn tied_pairs(graph: &Graph) -> Vec<ValueId> {
    let [tables, matrices] = [Op::Gather { axis: 0 }, Op::MatMul].map(|op| {
        let mut found = BTreeSet::new();
        graph.body.walk(&mut |node| found.extend(weights_of(graph, node).filter(|_| node.op == op)));
        found
    });
    let pairs = tables.iter().flat_map(|&table| matrices.iter().map(move |&matrix| [table, matrix]));
    let constants = |pair: &[ValueId; 2]| graph[pair[0]].constant.as_ref().zip(graph[pair[1]].constant.as_ref());
    pairs.filter(|pair| constants(pair).is_some_and(|(table, matrix)| is_transpose(table, matrix))).flatten().collect()
}

impl Narrower<'_> {
    fn block(&mut self, graph: &mut Graph, block: &mut Block) {
        for node in &mut block.nodes {
            node.blocks.iter_mut().for_each(|inner| self.block(graph, inner));
            let Some(weights) = weights_of(graph, node) else { continue };
            let (treatment, tensor) = (self.treatment(graph, node, weights), graph[weights].constant.clone());
            let rounds = self.narrowing.rounds_activations && !self.narrowing.leaves_float(graph, node);
            let axis = tensor.as_ref().filter(|_| rounds).and_then(|tensor| rounded_axis(&node.op, tensor.dims()));
            let treated = self.treated.entry((weights, treatment, axis)).or_insert_with_key(|(_, treatment, _)| {
                let narrowed = treatment.as_ref().and_then(|treatment| treat(&node.op, &graph[weights], treatment));
                let rounding =
                    axis.and_then(|axis| with_rounding(&node.op, narrowed.as_ref().or(tensor.as_ref())?, axis));
                let Some(narrow) = rounding.or(narrowed) else { return weights };
                let tensor = narrow.derived((treatment, axis), &tensor);
                graph.values.push(Value { constant: Some(tensor), ..graph[weights].clone() });
                ValueId(graph.values.len() as u32 - 1)
            });
            node.inputs[usize::from(!matches!(node.op, Op::Gather { .. }))] = *treated;
        }
    }

    fn treatment(&self, graph: &Graph, node: &Node, weights: ValueId) -> Option<Treatment> {
        let tensor = graph[weights].constant.as_ref().filter(|tensor| tensor.ty() == ElementType::F32)?;
        let (dims, stored_bits) = (tensor.dims(), tensor.narrow().map_or(32, Narrow::bits));
        if self.narrowing.leaves_float(graph, node) {
            return (self.narrowing.may_round_to_bf16 && is_bf16(tensor)).then_some(Treatment::Floats);
        }
        let precision = self.narrowing.precision?;
        // What has no name is no weight of the model's: an importer made it, for a transform or an interpolation.
        graph[weights].name.as_ref().filter(|_| !tensor.is_empty())?;
        let treatment = match precision {
            Precision::F16 => Treatment::Halves(ElementType::F16),
            Precision::BF16 => Treatment::Halves(ElementType::BF16),
            Precision::Int8 => self.levels(&node.op, dims, 8)?,
            Precision::Int4 if self.tied.contains(&weights) => self.levels(&node.op, dims, 8)?,
            Precision::Int4 => self.levels(&node.op, dims, 4)?,
        };
        let bits = if let Treatment::Levels { bits, .. } = treatment { bits } else { 16 };
        let is_small_table = matches!(node.op, Op::Gather { .. }) && dims.iter().any(|&dim| dim < LEAST_TABLE_SIDE);
        let is_other_half = self.narrowing.may_round_to_bf16 && stored_bits == 16 && !is_bf16(tensor);
        ((bits < stored_bits || is_other_half) && !is_small_table).then_some(treatment)
    }

    fn levels(&self, op: &Op, dims: &[usize], bits: usize) -> Option<Treatment> {
        let (rank, elements) = (dims.len(), dims.iter().product::<usize>());
        let block = self.narrowing.block.unwrap_or(if bits == 8 { INT8_BLOCK } else { INT4_BLOCK });
        let (axes, block) = match op {
            Op::MatMul => (rank - 2..rank - 1, block),
            Op::Gather { .. } if bits == 4 && (elements as f64) < LEAST_INT4_TABLE_SHARE * self.all_weights as f64 => {
                return self.levels(op, dims, 8);
            }
            Op::Gather { .. } => ((rank == 2).then_some(1..2)?, block),
            // A first layer has too few channels for blocks. It has few weights too, and every later layer feels them.
            _ if dims[1] < LEAST_BLOCK || bits == 8 && self.narrowing.block.is_none() => {
                return Some(Treatment::Levels { bits: 8, axes: 1..rank, block: usize::MAX });
            }
            _ if elements == dims[0] * dims[1] || block >= elements / dims[0] => (1..rank, block),
            // A block holds channels of one tap.
            _ => {
                let divisors = (LEAST_BLOCK..=dims[1]).filter(|&len| dims[1].is_multiple_of(len));
                (1..rank, divisors.min_by_key(|len| len.abs_diff(block))?)
            }
        };
        Some(Treatment::Levels { bits, axes, block })
    }
}

/// None where the weights cannot be rounded, or their kernel would not store them narrow.
fn treat(op: &Op, weights: &Value, treatment: &Treatment) -> Option<Tensor> {
    let tensor = weights.constant.as_ref()?;
    let rounded = match treatment {
        Treatment::Floats => return Some(tensor.clone().with_narrow(None)),
        Treatment::Halves(ty) => round_to_halves(tensor, *ty)?,
        Treatment::Levels { bits, axes, block } => round_to_levels(tensor, *bits, axes.clone(), *block)?,
    };
    NarrowForm::of(op, &Strided::row_major(tensor.dims()), &rounded).map(|_| rounded)
}

/// The axis of the weights along which activations would be rounded in blocks. None where that would gain nothing:
/// with few columns, and where Winograd's algorithm saves as much. A table lies as the product that is tied to it.
fn rounded_axis(op: &Op, dims: &[usize]) -> Option<usize> {
    let has_windows = |axis: &WindowAxis| axis.size > 1 && axis.stride == 1 && axis.dilation == 1;
    let (axis, columns) = match op {
        Op::MatMul => (dims.len() - 2, dims[dims.len() - 1]),
        Op::Conv { window, groups: 1 } if !window.iter().all(has_windows) => (1, dims[0]),
        Op::Gather { .. } if dims.len() == 2 => (1, dims[0]),
        _ => return None,
    };
    (columns >= LEAST_ROUNDED_COLUMNS).then_some(axis)
}

fn with_rounding(op: &Op, weights: &Tensor, axis: usize) -> Option<Tensor> {
    let (Narrow::Levels(levels), dims) = (weights.narrow()?, weights.dims()) else { return None };
    NarrowForm::of(op, &Strided::row_major(dims), weights)?;
    let rounding = Rounding::suiting(levels.bits(), levels.block()[axis] * levels.scaling().blocks(), dims[axis])?;
    Some(Narrow::Levels(levels.with_rounding(rounding)).into())
}
