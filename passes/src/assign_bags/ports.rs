//! Inputs, outputs and states, and the steps that lead from the ones to the others.

use super::{Assigner, copy, fill};
use crate::program::{Bag, Home, Port, Step, View};
use modelc_ir::{Graph, Node, Op, Origin, Result, Role, Scalar, State, Strided, ValueId};
use modelc_loops::Entry;
use std::collections::HashMap;

/// The most that any of the values has along each axis.
fn bounds<'a>(values: impl IntoIterator<Item = (&'a Graph, ValueId)>) -> Vec<usize> {
    let all = values.into_iter().map(|(graph, value)| graph[value].extents());
    all.reduce(|most, next| most.into_iter().zip(next).map(|(a, b)| a.max(b)).collect()).unwrap_or_default()
}

impl Assigner<'_> {
    /// `graphs` are those of this entry point, and `all` those of the module.
    pub(super) fn ports(&mut self, graphs: &[Graph], all: &[&Graph]) -> Result<()> {
        let graph = self.graph;
        for (number, (&input, name)) in graph.inputs().iter().zip(&graph.input_names).enumerate() {
            let dims = bounds(graphs.iter().map(|graph| (graph, graph.inputs()[number])));
            let mut port = self.port(input, name, &dims, Role::Input, Home::Input(self.program.inputs.len()));
            // A dimension that equals a sum of others may have a lower bound than the sum has.
            for dimension in &graph.sizes.dimensions {
                let own = dimension.axes.iter().filter(|(input, _)| input == name);
                own.for_each(|&(_, axis)| port.view.at.dims[axis] = dims[axis].min(dimension.symbol.most));
            }
            self.program.inputs.push(port);
        }
        for (number, (&output, name)) in graph.outputs().iter().zip(&graph.output_names).enumerate() {
            let dims = bounds(graphs.iter().map(|graph| (graph, graph.outputs()[number])));
            let port = self.port(output, name, &dims, Role::Activation, Home::Output(self.program.outputs.len()));
            self.program.outputs.push(port);
        }
        let mut versions = HashMap::<&str, Vec<_>>::new();
        for &graph in all {
            let (old, new) =
                (&graph.body.params[graph.input_names.len()..], &graph.body.results[graph.output_names.len()..]);
            for (state, (&old, &new)) in graph.states.iter().zip(old.iter().zip(new)) {
                versions.entry(&state.name).or_default().extend([(graph, old), (graph, new)]);
            }
        }
        self.program.states.iter().for_each(|known| drop(versions.remove(known.name.as_str())));
        for (state, &value) in graph.states.iter().zip(&graph.body.params[graph.input_names.len()..]) {
            let Some(dims) = versions.remove(state.name.as_str()).map(bounds) else { continue };
            let port = self.port(value, &state.name, &dims, Role::State, Home::Arena);
            let mut reset = std::mem::take(&mut self.program.reset);
            match &state.initial {
                None if state.name == State::GENERATOR => {
                    let runs = port.view.with(port.view.at.narrowed(0, 1, 1));
                    fill(&mut reset, Scalar::zero(runs.ty), runs, &Origin::default())?
                }
                None => fill(&mut reset, Scalar::zero(port.view.ty), port.view.clone(), &Origin::default())?,
                Some(initial) => {
                    let initial =
                        self.port(value, &state.name, &dims, Role::State, Home::Constant(initial.clone())).view;
                    copy(&mut reset, initial, port.view.clone(), &Origin::default());
                }
            }
            self.program.reset = reset;
            self.program.states.push(port);
        }
        Ok(())
    }

    fn port(&mut self, value: ValueId, name: &str, dims: &[usize], role: Role, home: Home) -> Port {
        let (ty, at) = (self.graph[value].ty, Strided::row_major(dims));
        let bag = self.program.add_bag(Bag { name: name.into(), role, bytes: at.len() * ty.bytes(), home });
        Port { name: name.into(), view: View::new(bag, ty, at) }
    }

    pub(super) fn entry_point(&mut self, entry: &Entry) -> Result<Vec<Step>> {
        let (graph, nowhere) = (self.graph, &Origin::default());
        let (inputs, states) = graph.body.params.split_at(graph.input_names.len());
        let (outputs, next_states) = graph.body.results.split_at(graph.output_names.len());
        let mut run = Vec::new();
        for (&input, port) in inputs.iter().zip(self.program.inputs[entry.inputs.clone()].to_vec()) {
            let own = self.own_or_callers(input, &port);
            if own.bag != port.view.bag {
                run.extend(self.unpack(port.view.bag, &own, &graph[input].shape, nowhere));
            }
            self.views.insert(input, own);
        }
        let mut places = Vec::new();
        let ports: HashMap<_, _> = self.program.states.iter().map(|port| (&port.name, port)).collect();
        let ports = Vec::from_iter(graph.states.iter().map(|state| ports[&state.name].clone()));
        for ((&state, &next), port) in states.iter().zip(next_states).zip(ports) {
            let [old, new] = [state, next].map(|value| {
                let (dims, rank) = (graph[value].extents(), graph[value].rank());
                let at = port.view.at.sliced(&vec![0; rank], &vec![1; rank], &dims);
                self.program.opened(port.view.with(at), &graph[value].shape)
            });
            if (self.appends(state, next) || self.scatters_into(state, next)) && new.at == self.own_strides(next) {
                self.views.insert(next, new.clone());
            }
            self.views.insert(state, old);
            places.push(new);
        }
        let ports = self.program.outputs[entry.outputs.clone()].to_vec();
        let results: Vec<_> =
            outputs.iter().zip(&ports).map(|(&output, port)| self.own_or_callers(output, port)).collect();
        run.extend(self.block(&graph.body, outputs, &results, nowhere)?);
        for ((&output, own), port) in
            outputs.iter().zip(&results).zip(&ports).filter(|((_, own), port)| own.bag != port.view.bag)
        {
            run.extend(self.pack(own, port.view.bag, &graph[output].shape, nowhere));
        }
        self.replace_all(&mut run, next_states, &places, nowhere);
        Ok(run)
    }

    /// The caller's tensors are dense, and others have the strides of their bounds. So an open one is copied.
    fn own_or_callers(&mut self, value: ValueId, port: &Port) -> View {
        let dims = self.graph[value].extents();
        if !self.graph[value].is_open() {
            return port.view.with(Strided::row_major(&dims));
        }
        let own = self.room(value, &dims);
        self.program.opened(own, &self.graph[value].shape)
    }

    /// Whether a state's next value is the state with some rows replaced, and nothing else reads what it held.
    fn scatters_into(&self, state: ValueId, next: ValueId) -> bool {
        let (graph, body) = (self.graph, &self.graph.body);
        let is_once =
            |values: &[ValueId], value, times| values.iter().filter(|&&other| other == value).count() == times;
        let mut readers = body.nodes.iter().filter(|node| node.reads().contains(&state));
        let is_scatter = |node: &Node| {
            matches!(node.op, Op::Scatter { .. }) && node.outputs == [next] && !node.inputs[1..].contains(&state)
        };
        readers.next().is_some_and(is_scatter)
            && readers.next().is_none()
            && !graph[state].is_open()
            && is_once(&body.results, next, 1)
            && is_once(&body.results, state, 0)
    }

    /// Whether a state's next value is the state with more after it. What it holds then stays where it is.
    fn appends(&self, state: ValueId, next: ValueId) -> bool {
        let is_next_once =
            self.graph.body.results[self.graph.output_names.len()..].iter().filter(|&&other| other == next).count()
                == 1;
        let mut joins = self.graph.body.nodes.iter().filter(|node| matches!(node.op, Op::Concat { .. }));
        self.graph[state].is_open()
            && is_next_once
            && joins.any(|node| (node.inputs[0], node.outputs[0]) == (state, next))
    }
}
