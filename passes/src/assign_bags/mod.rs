//! Turns the graph into a program: each tensor becomes a view of a bag, and each node that computes a step.
//!
//! Views cost nothing. A tensor that is headed for a concatenation, a padded image or a result is computed
//! straight into its place there, so those cost no copy either.

mod control;
mod dense;
mod destinations;
mod ports;
mod sizes;

use crate::program::{Bag, Compute, Home, Program, Step, View};
use crate::sizes::blocks::exact;
use crate::sizes::follow::is_view;
use modelc_ir::{Block, Error, Formula, Graph, Layout, Node, Op, Origin, Result, Role, Scalar, Strided, ValueId};
use modelc_loops::{Entry, Index, SizeAction};
use std::collections::HashMap;

/// An entry point's graphs are one model at each size of its listed dimensions, the largest first. They share ports.
pub fn run(entries: &[(Entry, Vec<Graph>)]) -> Result<Program> {
    let (mut program, all) = (Program::default(), Vec::from_iter(entries.iter().flat_map(|(_, graphs)| graphs)));
    let mut placed = Vec::new();
    for (entry, graphs) in entries {
        let (first_input, first_output) = (program.inputs.len(), program.outputs.len());
        let mut first = Assigner::new(&graphs[0], program);
        first.ports(graphs, &all)?;
        program = first.program;
        let (inputs, outputs) = (first_input..program.inputs.len(), first_output..program.outputs.len());
        placed.push((Entry { inputs, outputs, ..entry.clone() }, &graphs[..]));
    }
    program.entries.extend(placed.iter().map(|(entry, _)| entry.clone()).filter(|entry| !entry.name.is_empty()));
    sizes::declare(&mut program, &placed);
    let mut runs = Vec::new();
    for (entry, graphs) in &placed {
        let mut run = sizes::loads(&mut program, &graphs[0]);
        for graph in *graphs {
            let mut assigner = Assigner::new(graph, program);
            let steps = assigner.entry_point(entry)?;
            program = assigner.program;
            run.extend(sizes::variant(&mut program, entry, graph, steps));
        }
        runs.push(run);
    }
    program.run = sizes::choice(&mut program, runs);
    Ok(program)
}

struct Assigner<'a> {
    graph: &'a Graph,
    program: Program,
    views: HashMap<ValueId, View>,
    /// The view nodes that read each value.
    viewers: HashMap<ValueId, Vec<&'a Node>>,
}

impl<'a> Assigner<'a> {
    fn new(graph: &'a Graph, program: Program) -> Self {
        let mut viewers: HashMap<ValueId, Vec<&Node>> = HashMap::new();
        graph.body.walk(&mut |node| {
            if node.op.is_view() {
                viewers.entry(node.inputs[0]).or_default().push(node);
            }
        });
        Self { graph, program, views: HashMap::new(), viewers }
    }

    /// The value as it lies if it has a bag to itself.
    fn own_strides(&self, value: ValueId) -> Strided {
        let value = &self.graph[value];
        Strided::dense(&value.extents(), value.layout.as_ref().unwrap_or(&Layout::row_major(value.rank())))
    }

    fn new_bag(&mut self, id: ValueId, home: Home, role: Role, at: Strided) -> View {
        let value = &self.graph[id];
        let name = value.name.as_deref().unwrap_or_default().into();
        View::new(self.program.add_bag(Bag { name, role, bytes: value.bytes(), home }), value.ty, at)
    }

    /// A value that has no place yet gets a bag of its own.
    fn view(&mut self, value: ValueId) -> View {
        if !self.views.contains_key(&value) {
            let (home, role) = match &self.graph[value].constant {
                Some(tensor) => (Home::Constant(tensor.clone()), self.graph[value].role),
                None => (Home::Arena, Role::Activation),
            };
            let view = self.new_bag(value, home, role, self.own_strides(value));
            self.views.insert(value, view);
        }
        self.program.opened(self.views[&value].clone(), &self.graph[value].shape)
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
            let (from, to) = (&self.graph[node.inputs[0]], &self.graph[node.outputs[0]]);
            if matches!(node.op, Op::Reshape { .. }) && !is_view(&from.shape, &to.shape) {
                return Err(Error(format!("run-time sizes keep {origin} from being a view")));
            }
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
            Op::If => {
                let [yes, no] = [0, 1].map(|n| self.block(&node.blocks[n], &node.blocks[n].results, &outputs, origin));
                steps.push(Step::If { condition: inputs[0].clone(), yes: yes?, no: no? });
            }
            Op::Concat { .. } => {
                let parts = self.parts(node, &outputs[0]);
                for (input, (part, overhangs)) in inputs.into_iter().zip(parts) {
                    match overhangs {
                        true => steps.extend(exact(&mut self.program, Compute::copy(input, part, origin.clone()))),
                        false => copy(steps, input, part, origin),
                    }
                }
            }
            Op::Pad { before, after } => {
                // Each border spans what the borders of the axes before it have left.
                let (mut inside, graph) = (outputs[0].clone(), self.graph);
                for (axis, len) in graph[node.inputs[0]].shape.iter().enumerate() {
                    for (start, width) in
                        [(Index::ZERO, before[axis]), (self.program.index(len) + before[axis], after[axis])]
                    {
                        let border = inside.cut(axis, &start, width, None);
                        copy(steps, inputs[1].with(inputs[1].at.broadcast(&border.at.dims)), border, origin);
                    }
                    inside = self.stretch(&inside, axis, &before[axis].into(), len);
                }
                copy(steps, inputs[0].clone(), inside, origin);
            }
            Op::Size(dim) => {
                steps.push(Step::Size(SizeAction::Store { size: self.program.index(dim), to: outputs[0].clone() }))
            }
            Op::Measure(symbol) => {
                let (var, least, most) = (self.program.variable(symbol), symbol.least, symbol.most);
                steps.push(Step::Size(SizeAction::Load { var, from: inputs[0].clone(), least, most }));
                copy(steps, inputs[0].clone(), outputs[0].clone(), origin);
            }
            Op::Repack { .. } => steps.extend(self.repack(node, &inputs[0], &outputs[0])),
            Op::Extern(_) if inputs.iter().chain(&outputs).any(|view| !view.open.is_empty()) => {
                return Err(crate::sizes::refusal(origin, "tensors' sizes", &self.graph.sizes));
            }
            Op::Scatter { .. } => {
                copy(steps, inputs[0].clone(), outputs[0].clone(), origin);
                steps.push(Step::Compute(Compute::new(node.op.clone(), inputs[1..].to_vec(), outputs, origin.clone())));
            }
            Op::Extern(call) => {
                let handed = |(&value, view): (&ValueId, View)| {
                    let own = if view.at.is_row_major() { view.clone() } else { self.room(value, &view.at.dims) };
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

    /// Row-major room for a copy of the value.
    fn room(&mut self, id: ValueId, dims: &[usize]) -> View {
        self.new_bag(id, Home::Arena, Role::Activation, Strided::row_major(dims))
    }
}

fn copy(steps: &mut Vec<Step>, from: View, mut to: View, origin: &Origin) {
    if to.open.is_empty() {
        to.open = from.open.clone();
    }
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
