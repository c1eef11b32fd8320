//! The steps around a run that has sizes to read, check and report. All checks come before anything is written.

use crate::program::{Bag, Home, Program, Step, View};
use modelc_ir::{Condition, Dim, ElementType, Graph, Role, Strided};
use modelc_loops::{Comparison, Index, SizeAction};

fn slot(program: &Program, number: usize) -> View {
    let bag = program.sizes.bag.expect("the sizes have a bag");
    View::new(bag, ElementType::I64, Strided::new(Vec::new(), Vec::new(), number as isize))
}

fn store(program: &mut Program, number: usize, size: &Dim) -> Step {
    Step::Size(SizeAction::Store { size: program.index(size), to: slot(program, number) })
}

/// Gives the sizes their bag and their reset, and returns the steps that read them.
pub(super) fn opening(program: &mut Program, graphs: &[Graph]) -> Vec<Step> {
    let (first, dimensions) = (&graphs[0], &graphs[0].sizes.dimensions);
    for (number, &output) in first.outputs().iter().enumerate() {
        let varies = |&(axis, dim): &(usize, &Dim)| {
            !dim.is_constant() || graphs.iter().any(|graph| graph[graph.outputs()[number]].shape[axis] != *dim)
        };
        program
            .sizes
            .outputs
            .extend(first[output].shape.iter().enumerate().filter(varies).map(|(axis, _)| (number, axis)));
    }
    let slots = dimensions.len() + program.sizes.outputs.len();
    if slots == 0 {
        return Vec::new();
    }
    let bag = Bag { name: "sizes".into(), role: Role::State, bytes: slots * size_of::<i64>(), home: Home::Arena };
    program.sizes.bag = Some(program.add_bag(bag));
    program.sizes.carried = first.carried_sizes().map(|(symbol, next)| (symbol, next.clone())).collect();
    let mut steps = Vec::new();
    for (number, symbol) in dimensions.iter().map(|dimension| &dimension.symbol).enumerate() {
        let (var, from) = (program.variable(symbol), slot(program, number));
        steps.push(Step::Size(SizeAction::Load { var, from, least: symbol.least, most: symbol.most }));
        if program.sizes.carried.get(symbol).is_some_and(|next| next.as_symbol().as_ref() != Some(symbol)) {
            let restore = store(program, number, &symbol.least.into());
            program.reset.push(restore);
        }
    }
    let unreported: Vec<_> = (dimensions.len()..slots).map(|number| store(program, number, &Dim::ZERO)).collect();
    program.reset.extend(unreported);
    steps
}

/// The steps of one graph, between its checks and its reports, for the runs that have its sizes.
pub(super) fn variant(program: &mut Program, graph: &Graph, body: Vec<Step>) -> Vec<Step> {
    if program.sizes.bag.is_none() {
        return body;
    }
    let (mut steps, dimensions) = (Vec::new(), &graph.sizes.dimensions);
    for Condition { left, right, exact } in &graph.sizes.conditions {
        let comparison = Comparison { left: program.index(left), right: program.index(right), exact: *exact };
        steps.push(Step::Size(SizeAction::Require(comparison)));
    }
    let ports = [program.inputs.clone(), program.outputs.clone()].concat();
    for (&value, port) in graph.inputs().iter().chain(graph.outputs()).zip(ports) {
        let is_computed = |dim: &Dim| dim.symbols().iter().any(|symbol| symbol.computed);
        let needed =
            graph[value].shape.iter().map(|dim| if is_computed(dim) { dim.extent().into() } else { dim.clone() });
        let bytes = program.index(&(Dim::product(&needed.collect::<Vec<_>>()) * port.view.ty.bytes()));
        steps.push(Step::Size(SizeAction::Expect { port: port.view, bytes }));
    }
    steps.extend(body);
    for (number, (output, axis)) in (dimensions.len()..).zip(program.sizes.outputs.clone()) {
        steps.push(store(program, number, &graph[graph.outputs()[output]].shape[axis]));
    }
    for (number, dimension) in dimensions.iter().enumerate() {
        let next = graph.carried_sizes().find(|(symbol, _)| *symbol == dimension.symbol);
        steps.extend(next.map(|(_, next)| store(program, number, next)));
    }
    let mut comparisons = Vec::new();
    for &(number, size) in &graph.sizes.chosen {
        let symbol = &dimensions[number].symbol;
        let (given, size, is_largest) = (Index::var(program.variable(symbol)), Index::from(size), size == symbol.most);
        comparisons.push(match is_largest {
            true => Comparison { left: size, right: given, exact: false },
            false => Comparison { left: given, right: size, exact: true },
        });
    }
    if comparisons.is_empty() { steps } else { vec![program.when(comparisons, steps)] }
}
