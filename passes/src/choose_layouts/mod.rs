//! Gives every stored tensor an order of axes, and adds the copies that no choice can avoid.
//!
//! Afterwards, with the strides that [`strides`] computes:
//! - Every `Reshape` is a view.
//! - `Conv` and `Pool` write channels-last. `Pool` and a depthwise `Conv` read contiguous channels.
//! - `MatMul` and `Attention` write their last axis innermost.
//! - Block parameters and results, and the inputs and outputs of `Loop`, `If` and `Extern`, are row-major.

mod demands;
mod orders;

use crate::rewrite::prune;
use demands::{Demand, Demands};
use modelc_ir::{Block, Formula, Graph, Layout, Node, Op, Origin, Result, Role, Strided, Value, ValueId};
use orders::Freedom;
use std::collections::HashMap;

pub fn run(graph: Graph) -> Result<Graph> {
    let mut graph = prune(graph);
    let demands = Demands::of(&graph);
    let mut body = std::mem::take(&mut graph.body);
    let strides = graph.values.iter().map(|value| Strided::row_major(&value.extents())).collect();
    Chooser { graph: &mut graph, demands, strides, copies: HashMap::new() }.block(&mut body)?;
    Ok(prune(Graph { body, ..graph }))
}

/// By value, where its elements lie within the storage of the value that it is a view of, or within its own.
/// None for a `Reshape` that needs a copy, and for views of one.
pub fn strides(graph: &Graph) -> Vec<Option<Strided>> {
    let stored = |value: &Value| {
        Some(Strided::dense(&value.extents(), value.layout.as_ref().unwrap_or(&Layout::row_major(value.rank()))))
    };
    let mut strides: Vec<_> = graph.values.iter().map(stored).collect();
    graph.body.walk(&mut |node| {
        if node.op.is_view() {
            let input = strides[node.inputs[0].index()].as_ref();
            strides[node.outputs[0].index()] = input.and_then(|input| input.viewed(&node.op));
        }
    });
    strides
}

struct Chooser<'a> {
    graph: &'a mut Graph,
    demands: Demands,
    strides: Vec<Strided>,
    /// The copies in scope, by the value that they copy.
    copies: HashMap<ValueId, Vec<ValueId>>,
}

impl Chooser<'_> {
    fn block(&mut self, block: &mut Block) -> Result<()> {
        let (first_own, mut nodes) = (self.graph.values.len(), Vec::new());
        let mut origins = HashMap::new();
        for mut node in std::mem::take(&mut block.nodes) {
            for (place, input) in node.inputs.clone().into_iter().enumerate() {
                if let Some(demand) = Demand::of(self.graph, &node, place) {
                    node.inputs[place] = self.meet(input, &demand, &node.origin, &mut nodes);
                }
            }
            node.blocks.iter_mut().try_for_each(|inner| self.block(inner))?;
            self.place_outputs(&node)?;
            self.match_constants(&mut node, &mut nodes)?;
            origins.extend(node.outputs.iter().map(|&output| (output, node.origin.clone())));
            nodes.push(node);
        }
        for result in &mut block.results {
            let origin = origins.get(result).cloned().unwrap_or_default();
            *result = self.meet(*result, &Demand::RowMajor, &origin, &mut nodes);
        }
        block.nodes = nodes;
        self.copies.values_mut().for_each(|copies| copies.retain(|copy| copy.index() < first_own));
        Ok(())
    }

    fn place_outputs(&mut self, node: &Node) -> Result<()> {
        for &output in &node.outputs {
            if node.op.is_view() {
                let viewed = self.strides[node.inputs[0].index()].viewed(&node.op);
                let unviewable = || modelc_ir::Error(format!("no layout lets {} be a view", node.origin));
                self.strides[output.index()] = viewed.ok_or_else(unviewable)?;
            } else {
                let dims = self.graph[output].extents();
                let freedom = Freedom::of(self.graph, &self.strides, node, &dims);
                let layout = freedom.cheapest(&dims, |stored| Some(self.demands.copied(output, stored)));
                self.strides[output.index()] = Strided::dense(&dims, &layout);
                self.graph[output].layout = Some(layout);
            }
        }
        Ok(())
    }

    /// The value, or a copy of it that meets the demand.
    fn meet(&mut self, value: ValueId, demand: &Demand, origin: &Origin, nodes: &mut Vec<Node>) -> ValueId {
        let mut known = [value].into_iter().chain(self.copies.get(&value).into_iter().flatten().copied());
        if let Some(fitting) = known.find(|known| demand.is_met_by(&self.strides[known.index()])) {
            return fitting;
        }
        let source = &self.strides[value.index()];
        let layout =
            Freedom::of_copy(source).cheapest(&source.dims, |stored| self.demands.copied_after(demand, stored));
        let Value { ty, shape, quantization, .. } = self.graph[value].clone();
        let op = Op::Map { formula: Formula::identity(ty), shape: shape.clone() };
        let stored = Strided::dense(&source.dims, &layout);
        let copy = Value { layout: Some(layout), quantization, ..Value::new(ty, shape, Role::Activation) };
        let copy = self.add(copy, stored);
        self.copies.entry(value).or_default().push(copy);
        nodes.push(unary_node(op, value, copy, origin));
        copy
    }

    /// Stores the constant operands of elementwise work in the order in which it runs.
    fn match_constants(&mut self, node: &mut Node, nodes: &mut Vec<Node>) -> Result<()> {
        let operands = match (&node.op, &mut node.epilogue) {
            (Op::Map { .. } | Op::Concat { .. }, _) => &mut node.inputs,
            (_, Some(epilogue)) => &mut epilogue.inputs,
            _ => return Ok(()),
        };
        let order = self.strides[node.outputs[0].index()].layout().0;
        for operand in operands {
            let Some(tensor) = self.graph[*operand].constant.clone() else { continue };
            let added = order.len() - tensor.dims().len();
            let axes: Vec<usize> = order.iter().filter_map(|axis| axis.checked_sub(added)).collect();
            let wanted = Strided::dense(tensor.dims(), &Layout(axes.clone()));
            let mut known = [*operand].into_iter().chain(self.copies.get(operand).into_iter().flatten().copied());
            if let Some(fitting) = known.find(|known| self.strides[known.index()] == wanted) {
                *operand = fitting;
                continue;
            }
            let mut back: Vec<usize> = (0..axes.len()).collect();
            back.sort_by_key(|&place| axes[place]);
            let permuted = modelc_eval::apply(&Op::Transpose { axes }, &[tensor])?.swap_remove(0);
            let view = Value::new(permuted.ty(), self.graph[*operand].shape.clone(), Role::Activation);
            let (shape, dense) = (modelc_ir::shape_of(permuted.dims()), Strided::row_major(permuted.dims()));
            let stored = self.add(Value { constant: Some(permuted), shape, ..self.graph[*operand].clone() }, dense);
            let view = self.add(view, wanted);
            self.copies.entry(*operand).or_default().push(view);
            nodes.push(unary_node(Op::Transpose { axes: back }, stored, view, &node.origin));
            *operand = view;
        }
        Ok(())
    }

    fn add(&mut self, value: Value, strided: Strided) -> ValueId {
        self.graph.values.push(value);
        self.strides.push(strided);
        ValueId(self.strides.len() as u32 - 1)
    }
}

fn unary_node(op: Op, input: ValueId, output: ValueId, origin: &Origin) -> Node {
    Node { op, inputs: vec![input], outputs: vec![output], epilogue: None, blocks: Vec::new(), origin: origin.clone() }
}
