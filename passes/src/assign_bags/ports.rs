//! Inputs, outputs and states, and the steps that lead from the ones to the others.

use super::{Assigner, copy, fill};
use crate::program::{Bag, Home, Port, Step, View};
use modelc_ir::{Graph, Op, Origin, Result, Role, Scalar, Strided, ValueId};

/// The most that any of the values has along each axis.
fn bounds<'a>(values: impl IntoIterator<Item = (&'a Graph, ValueId)>) -> Vec<usize> {
    let all = values.into_iter().map(|(graph, value)| graph[value].extents());
    all.reduce(|most, next| most.into_iter().zip(next).map(|(a, b)| a.max(b)).collect()).unwrap_or_default()
}

impl Assigner<'_> {
    pub(super) fn ports(&mut self, graphs: &[Graph]) -> Result<()> {
        let graph = self.graph;
        for (number, (&input, name)) in graph.inputs().iter().zip(&graph.input_names).enumerate() {
            let dims = bounds(graphs.iter().map(|graph| (graph, graph.inputs()[number])));
            let mut port = self.port(input, name, &dims, Role::Input, Home::Input(number));
            // A dimension that equals a sum of others may have a lower bound than the sum has.
            for dimension in &graph.sizes.dimensions {
                let own = dimension.axes.iter().filter(|(input, _)| input == name);
                own.for_each(|&(_, axis)| port.view.at.dims[axis] = dims[axis].min(dimension.symbol.most));
            }
            self.program.inputs.push(port);
        }
        for (number, (&output, name)) in graph.outputs().iter().zip(&graph.output_names).enumerate() {
            let dims = bounds(graphs.iter().map(|graph| (graph, graph.outputs()[number])));
            let port = self.port(output, name, &dims, Role::Activation, Home::Output(number));
            self.program.outputs.push(port);
        }
        for (number, state) in graph.states.iter().enumerate() {
            let both = |graph: &Graph| {
                [
                    graph.body.params[graph.input_names.len() + number],
                    graph.body.results[graph.output_names.len() + number],
                ]
            };
            let (value, dims) =
                (both(graph)[0], bounds(graphs.iter().flat_map(|graph| both(graph).map(|value| (graph, value)))));
            let port = self.port(value, &state.name, &dims, Role::State, Home::Arena);
            let mut reset = std::mem::take(&mut self.program.reset);
            match &state.initial {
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

    pub(super) fn entry_point(&mut self) -> Result<Vec<Step>> {
        let (graph, nowhere) = (self.graph, &Origin::default());
        let (inputs, states) = graph.body.params.split_at(graph.input_names.len());
        let (outputs, next_states) = graph.body.results.split_at(graph.output_names.len());
        let mut run = Vec::new();
        for (&input, port) in inputs.iter().zip(self.program.inputs.clone()) {
            let own = self.own_or_callers(input, &port);
            if own.bag != port.view.bag {
                run.extend(self.unpack(port.view.bag, &own, &graph[input].shape, nowhere));
            }
            self.views.insert(input, own);
        }
        let mut places = Vec::new();
        for ((&state, &next), port) in states.iter().zip(next_states).zip(self.program.states.clone()) {
            let [old, new] = [state, next].map(|value| {
                let (dims, rank) = (graph[value].extents(), graph[value].rank());
                let at = port.view.at.sliced(&vec![0; rank], &vec![1; rank], &dims);
                self.program.opened(port.view.with(at), &graph[value].shape)
            });
            if self.appends(state, next) && new.at == self.own_strides(next) {
                self.views.insert(next, new.clone());
            }
            self.views.insert(state, old);
            places.push(new);
        }
        let ports = self.program.outputs.clone();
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
        let at = Strided::row_major(&self.graph[value].extents());
        if !self.graph[value].is_open() {
            return port.view.with(at);
        }
        let own = self.new_arena_bag(value, at);
        self.program.opened(own, &self.graph[value].shape)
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
