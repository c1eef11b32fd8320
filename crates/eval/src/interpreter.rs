//! Runs blocks of nodes in order, with their branches and loops.

use crate::primitive::primitive;
use crate::{Error, Result};
use modelc_ir::{Block, Graph, Loop, Node, Op, Tensor, Trips, Value, ValueId, fixed_shape};
use std::collections::HashMap;

/// No tensor that the interpreter computes is larger, so that a damaged model cannot exhaust the memory.
const MAX_TENSOR_BYTES: usize = 1 << 31;

/// Takes the inputs and then the states, and gives the outputs and then the next states.
pub fn run(graph: &Graph, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    let params = &graph.body.params;
    if params.len() != arguments.len() {
        return Err(Error::Refused(format!("the model takes {} tensor(s), not {}", params.len(), arguments.len())));
    }
    let names = graph.input_names.iter().chain(graph.states.iter().map(|state| &state.name));
    for ((&param, given), name) in params.iter().zip(arguments).zip(names) {
        let (ty, dims) = (graph[param].ty, fixed_shape(&graph[param].shape)?);
        if (ty, &dims[..]) != (given.ty(), given.dims()) {
            return Err(Error::Refused(format!("{name:?} is {ty}{dims:?}, not {}{:?}", given.ty(), given.dims())));
        }
    }
    Interpreter { values: &graph.values, live: &mut HashMap::new() }.block(&graph.body, arguments.to_vec())
}

pub(crate) struct Interpreter<'a> {
    pub values: &'a [Value],
    pub live: &'a mut HashMap<ValueId, Tensor>,
}

impl Interpreter<'_> {
    pub fn get(&self, id: ValueId) -> Tensor {
        self.values[id.index()].constant.as_ref().unwrap_or_else(|| &self.live[&id]).clone()
    }

    fn block(&mut self, block: &Block, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut last_use: HashMap<ValueId, usize> = block.params.iter().map(|&id| (id, 0)).collect();
        for (place, node) in block.nodes.iter().enumerate() {
            for id in node.reads() {
                last_use.entry(id).and_modify(|last| *last = place);
            }
            last_use.extend(node.outputs.iter().map(|&id| (id, place)));
        }
        let mut dying = vec![Vec::new(); block.nodes.len() + 1];
        for (id, place) in last_use {
            dying[if block.results.contains(&id) { block.nodes.len() } else { place }].push(id);
        }

        self.live.extend(block.params.iter().copied().zip(arguments));
        for (node, dying) in block.nodes.iter().zip(&dying) {
            self.node(node)?;
            self.free(dying);
        }
        let results = block.results.iter().map(|&id| self.get(id)).collect();
        self.free(&dying[block.nodes.len()]);
        Ok(results)
    }

    fn free(&mut self, values: &[ValueId]) {
        values.iter().for_each(|id| drop(self.live.remove(id)));
    }

    /// Makes the outputs live. All that the node reads must be live or constant.
    pub fn node(&mut self, node: &Node) -> Result<()> {
        if node.epilogue.is_some() {
            return Err(Error::Refused("the interpreter does not run fused nodes".into()));
        }
        let typed: Vec<&Value> = node.outputs.iter().map(|id| &self.values[id.index()]).collect();
        if let Some(Value { ty, shape, .. }) = typed.iter().find(|value| value.bytes() > MAX_TENSOR_BYTES) {
            return Err(Error::Refused(format!("a tensor of {ty}{shape:?} is too large to evaluate")));
        }
        let inputs: Vec<Tensor> = node.inputs.iter().map(|&id| self.get(id)).collect();
        let outputs = match &node.op {
            Op::If => self.block(&node.blocks[usize::from(!is_true(&inputs[0]))], Vec::new())?,
            Op::Loop(spec) => self.repeat(spec, &node.blocks[0], &inputs, &typed[spec.carried..])?,
            op => primitive(op, &inputs, &typed.first().map_or(Ok(Vec::new()), |first| fixed_shape(&first.shape))?)?,
        };
        self.live.extend(node.outputs.iter().copied().zip(outputs));
        Ok(())
    }

    fn repeat(&mut self, spec: &Loop, body: &Block, inputs: &[Tensor], stacked: &[&Value]) -> Result<Vec<Tensor>> {
        let (trips, inputs) = match spec.trips {
            Trips::Fixed(trips) => (trips, inputs),
            Trips::Input => (inputs[0].get(0).to_i128().max(0) as usize, &inputs[1..]),
        };
        let (mut carried, scanned) = (inputs[..spec.carried].to_vec(), &inputs[spec.carried..]);
        let mut stacks = vec![Vec::new(); stacked.len()];
        for trip in 0..trips {
            if spec.conditional && !is_true(&carried[0]) {
                break;
            }
            let mut arguments = [vec![Tensor::scalar(trip as i64)], carried].concat();
            for x in scanned {
                let row = x.bytes().len() / trips;
                arguments.push(Tensor::from_bytes(x.ty(), &x.dims()[1..], x.bytes().slice(trip * row..).slice(..row))?);
            }
            carried = self.block(body, arguments)?;
            for (stack, row) in stacks.iter_mut().zip(carried.split_off(spec.carried)) {
                stack.extend_from_slice(row.bytes());
            }
        }
        for (value, stack) in stacked.iter().zip(stacks) {
            carried.push(Tensor::from_bytes(value.ty, fixed_shape(&value.shape)?, stack)?);
        }
        Ok(carried)
    }
}

fn is_true(condition: &Tensor) -> bool {
    condition.get(0).bits() != 0
}
