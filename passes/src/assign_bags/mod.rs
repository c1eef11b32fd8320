//! Turns the graph into a program: each tensor becomes a view of a bag, and each node that computes a step.
//!
//! Views cost nothing. A tensor that is headed for a concatenation, a padded image or a result is computed
//! straight into its place there, so those cost no copy either.

mod control;
mod destinations;

use crate::program::{Bag, Compute, Home, Port, Program, Step, View};
use modelc_ir::{Block, Error, Formula, Graph, Layout, Node, Op, Origin, Result, Role, Scalar, Strided, ValueId};
use std::collections::HashMap;

pub fn run(graph: &Graph) -> Result<Program> {
    let mut viewers: HashMap<ValueId, Vec<&Node>> = HashMap::new();
    graph.body.walk(&mut |node| {
        if node.op.is_view() {
            viewers.entry(node.inputs[0]).or_default().push(node);
        }
    });
    let mut assigner = Assigner { graph, program: Program::default(), views: HashMap::new(), viewers };
    assigner.entry_points()?;
    Ok(assigner.program)
}

struct Assigner<'a> {
    graph: &'a Graph,
    program: Program,
    views: HashMap<ValueId, View>,
    /// The view nodes that read each value.
    viewers: HashMap<ValueId, Vec<&'a Node>>,
}

impl Assigner<'_> {
    fn entry_points(&mut self) -> Result<()> {
        let graph = self.graph;
        let (inputs, states) = graph.body.params.split_at(graph.input_names.len());
        let (outputs, next_states) = graph.body.results.split_at(graph.output_names.len());
        for (number, (&input, name)) in inputs.iter().zip(&graph.input_names).enumerate() {
            let port = self.port(input, name, Role::Input, Home::Input(number));
            self.views.insert(input, port.view.clone());
            self.program.inputs.push(port);
        }
        for (number, (&output, name)) in outputs.iter().zip(&graph.output_names).enumerate() {
            let port = self.port(output, name, Role::Activation, Home::Output(number));
            self.program.outputs.push(port);
        }
        for (&value, state) in states.iter().zip(&graph.states) {
            let port = self.port(value, &state.name, Role::State, Home::Arena);
            let mut reset = std::mem::take(&mut self.program.reset);
            match &state.initial {
                None => fill(&mut reset, Scalar::zero(port.view.ty), port.view.clone(), &Origin::default())?,
                Some(initial) => {
                    let home = Home::Constant(initial.clone());
                    let initial = self.port(value, &state.name, Role::State, home).view;
                    copy(&mut reset, initial, port.view.clone(), &Origin::default());
                }
            }
            self.program.reset = reset;
            self.views.insert(value, port.view.clone());
            self.program.states.push(port);
        }
        let views = |ports: &[Port]| ports.iter().map(|port| port.view.clone()).collect::<Vec<_>>();
        let (output_views, state_views) = (views(&self.program.outputs), views(&self.program.states));
        let mut run = self.block(&graph.body, outputs, &output_views, &Origin::default())?;
        self.replace_all(&mut run, next_states, &state_views, &Origin::default());
        self.program.run = run;
        Ok(())
    }

    fn port(&mut self, value: ValueId, name: &str, role: Role, home: Home) -> Port {
        let value = &self.graph[value];
        let bag = self.program.add_bag(Bag { name: name.into(), role, bytes: value.bytes(), home });
        Port { name: name.into(), view: View::new(bag, value.ty, Strided::row_major(&value.extents())) }
    }

    /// The value as it lies if it has a bag to itself.
    fn own_strides(&self, value: ValueId) -> Strided {
        let value = &self.graph[value];
        Strided::dense(&value.extents(), value.layout.as_ref().unwrap_or(&Layout::row_major(value.rank())))
    }

    fn new_bag(&mut self, id: ValueId, at: Strided) -> View {
        let value = &self.graph[id];
        let (home, role) = match &value.constant {
            Some(tensor) => (Home::Constant(tensor.clone()), value.role),
            None => (Home::Arena, Role::Activation),
        };
        let name = value.name.as_deref().unwrap_or_default().into();
        View::new(self.program.add_bag(Bag { name, role, bytes: value.bytes(), home }), value.ty, at)
    }

    /// A value that has no place yet gets a bag of its own.
    fn view(&mut self, value: ValueId) -> View {
        if !self.views.contains_key(&value) {
            let view = self.new_bag(value, self.own_strides(value));
            self.views.insert(value, view);
        }
        self.views[&value].clone()
    }

    fn all_views(&mut self, values: &[ValueId]) -> Vec<View> {
        values.iter().map(|&value| self.view(value)).collect()
    }

    /// The block's steps, which leave `results` in `destinations`.
    fn block(
        &mut self,
        block: &Block,
        results: &[ValueId],
        destinations: &[View],
        origin: &Origin,
    ) -> Result<Vec<Step>> {
        self.choose_destinations(block, results, destinations);
        let mut steps = Vec::new();
        for node in &block.nodes {
            self.node(&mut steps, node)?;
        }
        for (&result, destination) in results.iter().zip(destinations) {
            copy(&mut steps, self.view(result), destination.clone(), origin);
        }
        Ok(steps)
    }

    fn node(&mut self, steps: &mut Vec<Step>, node: &Node) -> Result<()> {
        let (inputs, origin) = (self.all_views(&node.inputs), &node.origin);
        if node.op.is_view() {
            let at =
                inputs[0].at.viewed(&node.op).ok_or_else(|| Error(format!("no layout lets {origin} be a view")))?;
            self.views.insert(node.outputs[0], inputs[0].with(at));
            return Ok(());
        }
        if let Op::Loop(spec) = &node.op {
            return self.repeat(steps, node, spec, inputs);
        }
        let outputs = self.all_views(&node.outputs);
        match &node.op {
            Op::If => self.branch(steps, node, &inputs[0], &outputs)?,
            Op::Concat { .. } => {
                let parts = self.parts(node, &outputs[0]);
                inputs.into_iter().zip(parts).for_each(|(input, part)| copy(steps, input, part, origin));
            }
            Op::Pad { before, after } => {
                // Each border spans what the borders of the axes before it have left.
                let mut inside = outputs[0].at.clone();
                for (axis, &len) in inputs[0].at.dims.iter().enumerate() {
                    for (start, width) in [(0, before[axis]), (before[axis] + len, after[axis])] {
                        let border = inside.narrowed(axis, start, width);
                        copy(
                            steps,
                            inputs[1].with(inputs[1].at.broadcast(&border.dims)),
                            outputs[0].with(border),
                            origin,
                        );
                    }
                    inside = inside.narrowed(axis, before[axis], len);
                }
                copy(steps, inputs[0].clone(), outputs[0].with(inside), origin);
            }
            Op::Scatter { .. } => {
                copy(steps, inputs[0].clone(), outputs[0].clone(), origin);
                steps.push(Step::Compute(Compute::new(node.op.clone(), inputs[1..].to_vec(), outputs, origin.clone())));
            }
            Op::Extern(call) => {
                let handed = |(&value, view): (&ValueId, View)| {
                    let dense = || Strided::row_major(&view.at.dims);
                    let own = if view.at.is_row_major() { view.clone() } else { self.new_arena_bag(value, dense()) };
                    copy(steps, view, own.clone(), origin);
                    own
                };
                let inputs = node.inputs.iter().zip(inputs).map(handed).collect();
                steps.push(Step::Extern { call: (**call).clone(), inputs, outputs });
            }
            op => {
                let epilogue = node.epilogue.as_ref();
                let extras = self.all_views(epilogue.map_or(&[], |epilogue| &epilogue.inputs));
                let compute = Compute::new(op.clone(), inputs, outputs, origin.clone());
                steps.push(Step::Compute(Compute { epilogue: epilogue.map(|e| e.formula.clone()), extras, ..compute }));
            }
        }
        Ok(())
    }

    /// Room for a copy of the value.
    fn new_arena_bag(&mut self, value: ValueId, at: Strided) -> View {
        let view = self.new_bag(value, at);
        let bag = self.program.bags.get_mut(&view.bag).expect("just added");
        (bag.home, bag.role) = (Home::Arena, Role::Activation);
        view
    }
}

fn copy(steps: &mut Vec<Step>, from: View, to: View, origin: &Origin) {
    if from != to && !to.at.is_empty() {
        steps.push(Step::Compute(Compute::copy(from, to, origin.clone())));
    }
}

pub(crate) fn fill(steps: &mut Vec<Step>, value: Scalar, to: View, origin: &Origin) -> Result<()> {
    let op =
        Op::Map { formula: Formula::build(|scope| scope.constant(value))?, shape: modelc_ir::shape_of(&to.at.dims) };
    if !to.at.is_empty() {
        steps.push(Step::Compute(Compute::new(op, Vec::new(), vec![to], origin.clone())));
    }
    Ok(())
}
