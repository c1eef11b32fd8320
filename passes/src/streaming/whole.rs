//! The model over whole signals: its lengths as formulas in one symbol, and the values of what no input decides.

use super::rewriter::{Result, refuse};
use super::{Obstacle, StreamedInput};
use crate::rewrite::prune;
use modelc_ir::{Block, Condition, Dim, Graph, Node, Op, Symbol, Tensor, Value, ValueId};
use std::collections::{BTreeMap, BTreeSet};

/// So many lengths in a row show all that a formula with remainders does.
pub(super) const LENGTHS_TRIED: usize = 1024;
const LONGEST_PROBE: usize = 1 << 24;

pub(super) struct Whole {
    /// Its states have become constants: a stream equals one long run from fresh state.
    pub graph: Graph,
    /// The leading input's steps.
    pub length: Symbol,
    /// That length, if the model has only one.
    pub fixed: Option<usize>,
    pub leader: usize,
    /// For each input with a time axis: the axis, and its steps for so many of the leader's.
    pub timed: Vec<Option<(usize, [usize; 2])>>,
    /// The inputs and the outputs as they were imported, since passes may lose their scales.
    pub ports: [Vec<Value>; 2],
    symbols: BTreeMap<Symbol, Dim>,
    conditions: Vec<Condition>,
    producers: Vec<Option<usize>>,
}

fn obstacle(what: String, help: &str) -> Obstacle {
    Obstacle { node: None, what, help: Some(help.into()) }
}

/// Calibration simplifies a model first, and so drops the taps that meet only padding at its one length.
pub(super) fn require_filters_within_signal(graph: &Graph) -> std::result::Result<(), Obstacle> {
    let is_cut = |node: &&Node| match &node.op {
        Op::Conv { window, .. } => {
            window.iter().zip(&graph[node.inputs[0]].shape[2..]).any(|(axis, len)| axis.reach() > len.extent() + 2)
        }
        _ => false,
    };
    graph.body.nodes.iter().find(is_cut).map_or(Ok(()), |node| {
        let what = "its filter is longer than the signal that it is calibrated on".into();
        Err(Obstacle { node: Some(node.origin.to_string()), ..obstacle(what, "export the model for a longer signal") })
    })
}

impl Whole {
    pub fn new(
        mut graph: Graph,
        inputs: &[StreamedInput],
        prepare: impl FnOnce(Graph) -> modelc_ir::Result<Graph>,
    ) -> std::result::Result<Self, Obstacle> {
        if graph.states.iter().any(|state| state.name == modelc_ir::State::GENERATOR) {
            let what = "it has random operators, whose numbers depend on the length of the whole signal".into();
            return Err(obstacle(what, "export the model with its noise as an input, and stream that too"));
        }
        let ports =
            [graph.inputs(), graph.outputs()].map(|ids| Vec::from_iter(ids.iter().map(|&id| graph[id].clone())));
        let (conditions, has_lists) = (std::mem::take(&mut graph.sizes).conditions, !graph.variants.is_empty());
        let mut timed = vec![None; graph.input_names.len()];
        let position = |input: &StreamedInput| {
            graph.input_names.iter().position(|name| *name == input.name).ok_or_else(|| {
                obstacle(format!("input {:?} is a constant or a state", input.name), "stream an input that runs take")
            })
        };
        for input in inputs {
            timed[position(input)?] = Some((input.axis, [input.steps, inputs[0].steps]));
        }
        let leader = position(&inputs[0])?;
        let own = &ports[0][leader].shape[inputs[0].axis];
        let (fixed, (least, most)) = (own.as_fixed(), own.bounds());
        let most = most as usize + if fixed.is_some() { LENGTHS_TRIED } else { 0 };
        let length = Symbol { name: "length".into(), least: least as usize, most, computed: false };

        let mut symbols = BTreeMap::new();
        for (port, &(axis, [own, leading])) in ports[0].iter().zip(&timed).filter_map(|(a, b)| Some((a, b.as_ref()?))) {
            let steps = (Dim::symbol(length.clone()) * own).div_floor(leading);
            symbols.extend(port.shape[axis].as_symbol().map(|symbol| (symbol, steps)));
        }
        // An input that shares the model's name for the length is streamed without being named.
        for (port, timed) in ports[0].iter().zip(&mut timed).filter(|(_, timed)| timed.is_none()) {
            *timed = port.shape.iter().position(|dim| fixed.is_none() && dim == own).map(|axis| (axis, [1, 1]));
        }
        let is_other = |(port, timed): (&Value, &Option<(usize, _)>)| {
            let mut axes = port.shape.iter().enumerate();
            axes.any(|(axis, dim)| !dim.is_constant() && timed.is_none_or(|(time, _)| time != axis))
        };
        let states = graph.body.params.split_off(graph.input_names.len());
        if has_lists || ports[0].iter().zip(&timed).any(is_other) || states.iter().any(|&state| graph[state].is_open())
        {
            let what = "a dimension other than time is left to run time".into();
            return Err(obstacle(what, "pin it with --dim; what a stream remembers has one shape"));
        }
        graph.body.params.extend(&states);

        let mut graph = prepare(graph)?;
        let initial = modelc_eval::initial_states(&graph);
        for (state, initial) in graph.body.params.split_off(graph.input_names.len()).into_iter().zip(initial) {
            (graph[state].constant, graph[state].role) = (Some(initial), modelc_ir::Role::Weight);
        }
        graph.body.results.truncate(graph.output_names.len());
        graph.states.clear();
        let graph = prune(graph);
        let mut producers = vec![None; graph.values.len()];
        for (place, node) in graph.body.nodes.iter().enumerate() {
            node.outputs.iter().for_each(|output| producers[output.index()] = Some(place));
        }
        Ok(Self { graph, length, fixed, leader, timed, ports, symbols, conditions, producers })
    }

    pub fn timed_inputs(&self) -> impl Iterator<Item = (&str, usize)> {
        self.graph.input_names.iter().zip(&self.timed).filter_map(|(name, timed)| Some((&name[..], timed.as_ref()?.0)))
    }

    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.producers[value.index()].map(|place| &self.graph.body.nodes[place])
    }

    /// A size of the graph, in terms of the length.
    pub fn in_length(&self, dim: &Dim) -> Result<Dim> {
        if !dim.symbols().iter().all(|symbol| self.symbols.contains_key(symbol)) {
            return Err(refuse("one of its sizes depends on the data"));
        }
        Ok(dim.substituted(&|symbol| self.symbols.get(symbol).cloned()))
    }

    /// A size of the graph, for a signal of this length.
    pub fn size_at(&self, dim: &Dim, length: usize) -> Dim {
        dim.substituted(&|symbol| self.symbols.get(symbol).map(|steps| Dim::signed(at(steps, length))))
    }

    pub fn takes(&self, length: usize) -> bool {
        let fails = |Condition { left, right, exact }: &Condition| {
            let [left, right] = [left, right].map(|side| self.size_at(side, length));
            Condition { left, right, exact: *exact }.decided() == Some(false)
        };
        !self.conditions.iter().any(fails)
    }

    /// The nodes that compute the values from constants, sizes and what is given, in order. None if an input has a part.
    pub fn ancestry(&self, values: &[ValueId], given: &[ValueId]) -> Option<Vec<&Node>> {
        let (mut places, mut pending) = (BTreeSet::new(), values.to_vec());
        while let Some(value) = pending.pop() {
            if self.graph[value].constant.is_none() && !given.contains(&value) {
                let place = self.producers[value.index()]?;
                let node = Some(&self.graph.body.nodes[place]).filter(|node| !matches!(node.op, Op::Extern(_)))?;
                pending.extend(places.insert(place).then(|| node.reads()).into_iter().flatten());
            }
        }
        Some(places.into_iter().map(|place| &self.graph.body.nodes[place]).collect())
    }

    /// The value for a signal of this length. No input has a part in it.
    pub fn evaluate(&self, value: ValueId, length: usize) -> Result<Tensor> {
        let nodes = self.ancestry(&[value], &[]).ok_or_else(|| refuse("the steps that it reads depend on an input"))?;
        let (size, mut values) = (|dim: &mut Dim| *dim = self.size_at(dim, length), self.graph.values.clone());
        let mut nodes = Vec::from_iter(nodes.into_iter().cloned());
        for node in &mut nodes {
            node.outputs.iter().for_each(|output| values[output.index()].shape.iter_mut().for_each(size));
            match &mut node.op {
                Op::Map { shape, .. } | Op::Reshape { shape } | Op::Repack { shape } | Op::Broadcast { shape } => {
                    shape.iter_mut().for_each(size)
                }
                Op::Slice { starts, shape, .. } => starts.iter_mut().chain(shape).for_each(size),
                Op::Size(dim) => size(dim),
                _ => {}
            }
        }
        let body = Block { params: Vec::new(), nodes, results: vec![value] };
        let graph = Graph { values, body, output_names: vec![String::new()], ..Graph::default() };
        modelc_ir::verify(&graph)?;
        Ok(modelc_eval::run(&graph, &[])?.remove(0))
    }

    /// A length to evaluate the value at: whole grains if the model takes such, and long enough for `steps`.
    pub fn probe_length(&self, value: ValueId, grain: usize, is_enough: impl Fn(&[usize]) -> bool) -> Result<usize> {
        if let Some(length) = self.fixed {
            return Ok(length);
        }
        let nodes = self.ancestry(&[value], &[]).unwrap_or_default();
        let open = nodes.iter().flat_map(|node| &node.outputs).flat_map(|&output| &self.graph[output].shape);
        let open = BTreeSet::from_iter(open.filter(|dim| dim.bounds().0 > 0));
        let suits = |&length: &usize| {
            let sizes = Vec::from_iter(self.graph[value].shape.iter().map(|dim| self.size_at(dim, length).extent()));
            open.iter().all(|dim| self.size_at(dim, length).extent() > 0) && is_enough(&sizes)
        };
        let doubling = std::iter::successors(Some(grain), |length| Some(length * 2));
        let long_enough = doubling.take_while(|&length| length <= LONGEST_PROBE).find(suits);
        Ok(self.taken_from(long_enough.ok_or_else(|| refuse("it does not grow with the signal"))?, grain))
    }

    /// The first length from this one on that the model takes, and rather one of whole grains.
    pub fn taken_from(&self, first: usize, grain: usize) -> usize {
        let by = |step: usize| (0..LENGTHS_TRIED).map(move |n| first.next_multiple_of(step) + n * step);
        by(grain).chain(by(1)).find(|&length| self.takes(length)).unwrap_or(first)
    }
}

/// A formula in the length, at one length.
pub(super) fn at(formula: &Dim, length: usize) -> i64 {
    formula.at(length as i64).unwrap_or(i64::MAX)
}
