//! Runs blocks of nodes in order, with their branches and loops.

use crate::primitive::{apply, derived, primitive};
use crate::{Error, Result};
use modelc_ir::limits::Allowance;
use modelc_ir::{
    Block, Condition, Dim, Dimension, Graph, Loop, Node, Op, Shape, Symbol, Tensor, Trips, Value, ValueId, fixed_shape,
};
use std::collections::HashMap;

/// No tensor that the interpreter computes is larger, so that a damaged model cannot exhaust the memory.
const MAX_TENSOR_BYTES: usize = 1 << 31;
/// For each tensor that a loop hands to its body.
const TRIP_COST: usize = 256;

/// Sees each primitive with its inputs, and may change its outputs.
pub type Watcher<'a> = &'a mut dyn FnMut(&Op, &[Tensor], &mut [Tensor]);

/// Takes the inputs and then the states, and gives the outputs and then the next states.
pub fn run(graph: &Graph, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    run_watched(graph, arguments, &mut |_, _, _| ())
}

pub(crate) fn run_watched(graph: &Graph, arguments: &[Tensor], watcher: Watcher) -> Result<Vec<Tensor>> {
    let (graph, sizes) = admit(graph, arguments)?;
    let mut interpreter =
        Interpreter { values: &graph.values, live: &mut HashMap::new(), sizes, watcher, allowance: None };
    Ok(interpreter.block(&graph.body, arguments.to_vec())?.iter().map(Tensor::plain).collect())
}

/// The graph or the variant of it that takes these arguments, and the sizes that they give it.
pub(crate) fn admit<'a>(graph: &'a Graph, arguments: &[Tensor]) -> Result<(&'a Graph, HashMap<Symbol, usize>)> {
    let params = &graph.body.params;
    if params.len() != arguments.len() {
        return Err(Error::Refused(format!("the model takes {} tensor(s), not {}", params.len(), arguments.len())));
    }
    let names: Vec<_> = graph.input_names.iter().chain(graph.states.iter().map(|state| &state.name)).collect();
    let mut sizes = Vec::new();
    for Dimension { symbol, list, axes } in &graph.sizes.dimensions {
        let size_of = |(name, axis): &(String, usize)| {
            arguments[names.iter().position(|other| *other == name)?].dims().get(*axis).copied()
        };
        let size = axes.iter().find_map(size_of).unwrap_or(symbol.most);
        if !(symbol.least..=symbol.most).contains(&size) || !list.is_empty() && !list.contains(&size) {
            return Err(Error::Refused(format!("the model was not built for {}={size}", symbol.name)));
        }
        sizes.push((symbol.clone(), size));
    }
    let is_chosen = |variant: &&Graph| variant.sizes.chosen.iter().all(|&(dimension, size)| sizes[dimension].1 == size);
    let graph = graph.variants.iter().find(is_chosen).unwrap_or(graph);
    let (live, sizes) = (&mut HashMap::new(), HashMap::from_iter(sizes));
    let interpreter = Interpreter { values: &graph.values, live, sizes, watcher: &mut |_, _, _| (), allowance: None };
    for ((&param, given), name) in graph.body.params.iter().zip(arguments).zip(names) {
        let (ty, dims) = (graph[param].ty, interpreter.dims(&graph[param].shape)?);
        if (ty, &dims[..]) != (given.ty(), given.dims()) {
            return Err(Error::Refused(format!("{name:?} is {ty}{dims:?}, not {}{:?}", given.ty(), given.dims())));
        }
    }
    interpreter.check(&graph.sizes.conditions)?;
    Ok((graph, interpreter.sizes))
}

/// For each node and then for the results, the values of the block that nothing needs afterwards.
pub(crate) fn last_uses(block: &Block) -> Vec<Vec<ValueId>> {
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
    dying
}

pub(crate) struct Interpreter<'a> {
    pub values: &'a [Value],
    pub live: &'a mut HashMap<ValueId, Tensor>,
    pub sizes: HashMap<Symbol, usize>,
    pub watcher: Watcher<'a>,
    /// While compiling. A run may take as long as it likes.
    pub allowance: Option<&'a Allowance>,
}

impl Interpreter<'_> {
    pub fn get(&self, id: ValueId) -> Tensor {
        self.values[id.index()].constant.as_ref().unwrap_or_else(|| &self.live[&id]).clone()
    }

    fn size_of(&self, symbol: &Symbol) -> Option<Dim> {
        self.sizes.get(symbol).map(|&size| size.into())
    }

    fn shape(&self, shape: &[Dim]) -> Shape {
        shape.iter().map(|dim| dim.substituted(&|symbol| self.size_of(symbol))).collect()
    }

    fn dims(&self, shape: &[Dim]) -> Result<Vec<usize>> {
        Ok(fixed_shape(&self.shape(shape))?)
    }

    fn check(&self, conditions: &[Condition]) -> Result<()> {
        let fails =
            |condition: &&Condition| condition.substituted(&|symbol| self.size_of(symbol)).decided() == Some(false);
        conditions
            .iter()
            .find(fails)
            .map_or(Ok(()), |condition| Err(Error::Refused(format!("the model needs {condition}"))))
    }

    fn block(&mut self, block: &Block, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let dying = last_uses(block);
        self.live.extend(block.params.iter().copied().zip(arguments));
        for (node, dying) in block.nodes.iter().zip(&dying) {
            self.node(node)?;
            self.free(dying);
        }
        let results = block.results.iter().map(|&id| self.get(id)).collect();
        self.free(&dying[block.nodes.len()]);
        Ok(results)
    }

    fn spend(&self, cost: impl FnOnce() -> usize) -> Result<()> {
        match self.allowance.is_none_or(|allowance| allowance.spend(cost())) {
            true => Ok(()),
            false => Err(Error::Refused("computing its constant inputs passes the limit on constant folding".into())),
        }
    }

    pub fn free(&mut self, values: &[ValueId]) {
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
        self.spend(|| crate::cost(self.values, node))?;
        let inputs: Vec<Tensor> = node.inputs.iter().map(|&id| self.get(id)).collect();
        let mut outputs = match &node.op {
            Op::If => self.block(&node.blocks[usize::from(!is_true(&inputs[0]))], Vec::new())?,
            Op::Loop(spec) => self.repeat(spec, &node.blocks[0], &inputs, &typed[spec.carried..])?,
            Op::Size(dim) => vec![Tensor::scalar(self.shape(std::slice::from_ref(dim))[0].bounds().0)],
            Op::Measure(symbol) => {
                let count = inputs[0].get(0).to_i128();
                let size = usize::try_from(count).ok().filter(|size| (symbol.least..=symbol.most).contains(size));
                let beyond = || Error::Refused(format!("a size of {count} passes its bound, {}", symbol.most));
                self.sizes.insert(symbol.clone(), size.ok_or_else(beyond)?);
                inputs.clone()
            }
            op if typed.iter().all(|value| !value.is_open())
                && node.inputs.iter().all(|id| !self.values[id.index()].is_open())
                && !matches!(op, Op::Slice { .. }) =>
            {
                derived(
                    primitive(op, &inputs, &typed.first().map_or(Vec::new(), |first| first.extents()))?,
                    op,
                    &inputs,
                )
            }
            op => self.sized(op, &inputs, &typed)?,
        };
        (self.watcher)(&node.op, &inputs, &mut outputs);
        self.live.extend(node.outputs.iter().copied().zip(outputs));
        Ok(())
    }

    /// Runs the primitive at this run's sizes, which it must fit.
    fn sized(&self, op: &Op, inputs: &[Tensor], outputs: &[&Value]) -> Result<Vec<Tensor>> {
        let op = match op.clone() {
            Op::Map { formula, shape } => Op::Map { formula, shape: self.shape(&shape) },
            Op::Reshape { shape } | Op::Repack { shape } => Op::Reshape { shape: self.shape(&shape) },
            Op::Broadcast { shape } => Op::Broadcast { shape: self.shape(&shape) },
            Op::Slice { starts, steps, shape } => {
                Op::Slice { starts: self.shape(&starts), steps, shape: self.shape(&shape) }
            }
            Op::TopK { k, greatest } if inputs[0].dims().last() < Some(&k) => {
                let (len, rank) = (inputs[0].dims()[inputs[0].dims().len() - 1], outputs[0].rank());
                let fill = Op::Pad { before: vec![0; rank], after: [vec![0; rank - 1], vec![k - len]].concat() };
                let filled =
                    |found: Tensor| Ok(apply(&fill, &[found.clone(), Tensor::zeros(found.ty(), [])])?.remove(0));
                return apply(&Op::TopK { k: len, greatest }, inputs)?.into_iter().map(filled).collect();
            }
            op => op,
        };
        match self.dims(&outputs[0].shape)? {
            dims if dims.contains(&0) => Ok(outputs.iter().map(|value| Tensor::zeros(value.ty, &dims[..])).collect()),
            _ => apply(&op, inputs),
        }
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
            self.spend(|| TRIP_COST * (carried.len() + scanned.len() + 1))?;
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
            carried.push(Tensor::from_bytes(value.ty, self.dims(&value.shape)?, stack)?);
        }
        Ok(carried)
    }
}

fn is_true(condition: &Tensor) -> bool {
    condition.get(0).bits() != 0
}
