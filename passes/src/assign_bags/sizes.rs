//! The steps around a run that has sizes to read, check and report. All checks come before anything is written.

use crate::program::{Bag, Home, Program, Step, View};
use modelc_ir::{Condition, Dim, Dimension, ElementType, Graph, Role, Strided, Symbol};
use modelc_loops::{Comparison, Entry, Index, SizeAction};
use std::collections::BTreeMap;

fn slot(program: &Program, number: usize) -> View {
    let bag = program.sizes.bag.expect("the sizes have a bag");
    View::new(bag, ElementType::I64, Strided::new(Vec::new(), Vec::new(), number as isize))
}

fn store(program: &mut Program, number: usize, size: &Dim) -> Step {
    Step::Size(SizeAction::Store { size: program.index(size), to: slot(program, number) })
}

/// Gives the sizes of all entry points their bag and their reset.
pub(super) fn declare(program: &mut Program, entries: &[(Entry, &[Graph])]) {
    let sizes = &mut program.sizes;
    for (entry, graphs) in entries {
        let first = &graphs[0];
        for dimension in &first.sizes.dimensions {
            // `INPUT:AXIS` does not say of which entry point.
            let axes = if entry.is_default { dimension.axes.clone() } else { Vec::new() };
            let is_new = sizes.declared.dimensions.iter().all(|known| known.symbol != dimension.symbol);
            sizes.declared.dimensions.extend(is_new.then(|| Dimension { axes, ..dimension.clone() }));
            let number = sizes.declared.dimensions.iter().take_while(|known| known.symbol != dimension.symbol).count();
            sizes.inputs.extend(dimension.axes.iter().filter_map(|(name, axis)| {
                Some([entry.inputs.start + first.input_names.iter().position(|own| own == name)?, *axis, number])
            }));
        }
        for (number, &output) in first.outputs().iter().enumerate() {
            let varies = |&(axis, dim): &(usize, &Dim)| {
                !dim.is_constant() || graphs.iter().any(|graph| graph[graph.outputs()[number]].shape[axis] != *dim)
            };
            let axes = first[output].shape.iter().enumerate().filter(varies);
            sizes.outputs.extend(axes.map(|(axis, _)| (entry.outputs.start + number, axis)));
        }
        for (symbol, next) in first.carried_sizes() {
            if !changes(&sizes.carried, &symbol) {
                sizes.carried.insert(symbol, next.clone());
            }
        }
    }
    let (dimensions, reported) = (sizes.declared.dimensions.clone(), sizes.outputs.len());
    let bytes = (dimensions.len() + reported + usize::from(!program.entries.is_empty())) * size_of::<i64>();
    if bytes > 0 {
        program.sizes.bag =
            Some(program.add_bag(Bag { name: "sizes".into(), role: Role::State, bytes, home: Home::Arena }));
    }
    for (number, Dimension { symbol, .. }) in dimensions.iter().enumerate() {
        if changes(&program.sizes.carried, symbol) {
            let restore = store(program, number, &symbol.least.into());
            program.reset.push(restore);
        }
    }
    let unreported: Vec<_> =
        (dimensions.len()..).take(reported).map(|number| store(program, number, &Dim::ZERO)).collect();
    program.reset.extend(unreported);
}

fn changes(carried: &BTreeMap<Symbol, Dim>, symbol: &Symbol) -> bool {
    carried.get(symbol).is_some_and(|next| next.as_symbol().as_ref() != Some(symbol))
}

/// The steps that read the graph's own sizes.
pub(super) fn loads(program: &mut Program, graph: &Graph) -> Vec<Step> {
    let own = |(_, known): &(usize, Dimension)| graph.sizes.dimensions.iter().any(|own| own.symbol == known.symbol);
    let dimensions = program.sizes.declared.dimensions.clone().into_iter().enumerate().filter(own);
    let load = |(number, Dimension { symbol, .. })| {
        let (var, from) = (program.variable(&symbol), slot(program, number));
        Step::Size(SizeAction::Load { var, from, least: symbol.least, most: symbol.most })
    };
    dimensions.map(load).collect()
}

/// The whole run, from that of each entry point.
pub(super) fn choice(program: &mut Program, mut runs: Vec<Vec<Step>>) -> Vec<Step> {
    if program.entries.is_empty() {
        return runs.remove(0);
    }
    let from = slot(program, program.sizes.declared.dimensions.len() + program.sizes.outputs.len());
    let var = program.add_counter("entry");
    let load = Step::Size(SizeAction::Load { var, from, least: 0, most: runs.len() - 1 });
    // Figures such as MACs are those of the case that is not exact.
    let is = |number: usize| Comparison { left: Index::var(var), right: number.into(), exact: number > 0 };
    let cases = runs.into_iter().enumerate().map(|(number, run)| program.when(vec![is(number)], run));
    [load].into_iter().chain(cases).collect()
}

/// The steps of one graph, between its checks and its reports, for the runs that have its sizes.
pub(super) fn variant(program: &mut Program, entry: &Entry, graph: &Graph, body: Vec<Step>) -> Vec<Step> {
    if program.sizes.bag.is_none() {
        return body;
    }
    let (mut steps, dimensions) = (Vec::new(), program.sizes.declared.dimensions.clone());
    for Condition { left, right, exact } in &graph.sizes.conditions {
        let comparison = Comparison { left: program.index(left), right: program.index(right), exact: *exact };
        steps.push(Step::Size(SizeAction::Require(comparison)));
    }
    let ports = [&program.inputs[entry.inputs.clone()], &program.outputs[entry.outputs.clone()]].concat();
    for (&value, port) in graph.inputs().iter().chain(graph.outputs()).zip(ports) {
        let is_computed = |dim: &Dim| dim.symbols().iter().any(|symbol| symbol.computed);
        let needed =
            graph[value].shape.iter().map(|dim| if is_computed(dim) { dim.extent().into() } else { dim.clone() });
        let bytes = program.index(&(Dim::product(&needed.collect::<Vec<_>>()) * port.view.ty.bytes()));
        steps.push(Step::Size(SizeAction::Expect { port: port.view, bytes }));
    }
    steps.extend(body);
    let reported = (dimensions.len()..).zip(program.sizes.outputs.clone());
    for (number, (output, axis)) in reported.filter(|(_, (output, _))| entry.outputs.contains(output)) {
        steps.push(store(program, number, &graph[graph.outputs()[output - entry.outputs.start]].shape[axis]));
    }
    for (number, dimension) in dimensions.iter().enumerate() {
        let next = graph.carried_sizes().find(|(symbol, _)| *symbol == dimension.symbol);
        steps.extend(next.map(|(_, next)| store(program, number, next)));
    }
    let mut comparisons = Vec::new();
    for &(number, size) in &graph.sizes.chosen {
        let symbol = &graph.sizes.dimensions[number].symbol;
        let (given, size, is_largest) = (Index::var(program.variable(symbol)), Index::from(size), size == symbol.most);
        comparisons.push(match is_largest {
            true => Comparison { left: size, right: given, exact: false },
            false => Comparison { left: given, right: size, exact: true },
        });
    }
    if comparisons.is_empty() { steps } else { vec![program.when(comparisons, steps)] }
}
