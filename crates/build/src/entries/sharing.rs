//! Makes entry points share their states. The passes take states and dimensions of one name for the same.

use super::Entries;
use super::routing::Feed;
use crate::error::{Error, Result};
use modelc_frontend::Model;
use modelc_ir::{Graph, Role, State, Value, ValueId};
use modelc_passes::EntryPoint;
use std::collections::{BTreeMap, BTreeSet};

/// Each state, by its name in the module, as the first entry point that reads it has it.
type States = BTreeMap<String, (State, Value)>;

/// States with equal identities always hold equal values.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Variable(&'a str),
    /// The outputs that feed it, and how many earlier states of its entry point they feed too.
    Fed(BTreeSet<&'a (usize, String)>, usize),
    Own(usize, String),
}

pub(super) fn share(points: &mut [EntryPoint], models: &[&Model], entries: &Entries) -> Result<()> {
    let (states, names) = name_states(points, models, entries)?;
    let mut fed = BTreeSet::new();
    for Feed { input, output: (writer, output) } in entries.feeds.iter().filter(|feed| feed.input.0 != feed.output.0) {
        let ((state, form), EntryPoint { name, graph, .. }) = (&states[&names[input]], &mut points[*writer]);
        if graph.states.iter().all(|own| own.name != state.name) {
            let fault = |why| Error::new(format!("{name}.{output} cannot feed {}: {why}", state.name));
            at_each_size(graph, &mut |graph| write_state(graph, output, state, form).map_err(fault))?;
            fed.insert((*writer, output));
        }
    }
    for (writer, output) in fed {
        at_each_size(&mut points[writer].graph, &mut |graph| {
            let position = graph.output_names.iter().position(|own| own == output).expect("it fed a state");
            graph.output_names.remove(position);
            graph.body.results.remove(position);
            Ok(())
        })?;
    }
    require_alike_dimensions(points)?;
    points.iter_mut().try_for_each(|EntryPoint { name, graph, .. }| {
        at_each_size(graph, &mut |graph| require_whole_growth(name, graph, &states))
    })
}

fn at_each_size(graph: &mut Graph, change: &mut dyn FnMut(&mut Graph) -> Result<()>) -> Result<()> {
    change(graph).and_then(|()| graph.variants.iter_mut().try_for_each(change))
}

/// Of each state, by its entry point and its old name.
type NewNames = BTreeMap<(usize, String), String>;

fn name_states(points: &mut [EntryPoint], models: &[&Model], entries: &Entries) -> Result<(States, NewNames)> {
    let (mut states, mut names, mut known) = (States::new(), BTreeMap::new(), BTreeMap::new());
    for (entry, EntryPoint { name: entry_name, is_default, graph }) in points.iter_mut().enumerate() {
        let variables = BTreeMap::from_iter(models[entry].variables().filter(|_| entries.are_signatures));
        let mut counts = BTreeMap::new();
        for (state, &value) in graph.states.iter().zip(&graph.body.params[graph.input_names.len()..]) {
            let (own, form) = ((entry, state.name.clone()), &graph[value]);
            let feeds =
                BTreeSet::from_iter(entries.feeds.iter().filter(|feed| feed.input == own).map(|feed| &feed.output));
            let is_generator = state.name == State::GENERATOR;
            let identity = match variables.get(state.name.as_str()) {
                _ if is_generator => Identity::Variable(State::GENERATOR),
                Some(key) => Identity::Variable(key),
                None if feeds.is_empty() => Identity::Own(entry, state.name.clone()),
                None => Identity::Fed(feeds.clone(), *counts.entry(feeds).and_modify(|count| *count += 1).or_insert(0)),
            };
            let name = known.entry(identity).or_insert_with(|| {
                let mut name = if *is_default || is_generator {
                    state.name.clone()
                } else {
                    format!("{entry_name}.{}", state.name)
                };
                while states.contains_key(&name) {
                    name.push('_');
                }
                states.insert(name.clone(), (State { name: name.clone(), ..state.clone() }, form.clone()));
                name
            });
            let (first_state, first) = &states[name];
            let is_alike = (first.ty, &first.shape, &first.quantization) == (form.ty, &form.shape, &form.quantization);
            if !is_alike || first_state.initial != state.initial {
                return Err(Error::new(format!(
                    "{entry_name}.{} is the state {name}, but differs from it in type, shape, scale or first value: {}{:?} and {}{:?}",
                    state.name, form.ty, form.shape, first.ty, first.shape
                )));
            }
            names.insert(own, name.clone());
        }
        at_each_size(graph, &mut |graph| {
            graph.states.iter_mut().for_each(|state| state.name = names[&(entry, state.name.clone())].clone());
            Ok(())
        })?;
    }
    Ok((states, names))
}

/// Gives the graph a state that it does not read, whose next value is the output.
fn write_state(graph: &mut Graph, output: &str, state: &State, form: &Value) -> std::result::Result<(), String> {
    let position = graph.output_names.iter().position(|own| own == output);
    let next =
        graph.outputs()[position.ok_or_else(|| format!("that entry point's outputs are {:?}", graph.output_names))?];
    let given = &graph[next];
    let fits = form.shape.iter().zip(&given.shape).all(|(own, given)| match own.as_symbol() {
        Some(symbol) => given.extent() <= symbol.most,
        None => own == given,
    });
    if !fits || (form.ty, form.rank()) != (given.ty, given.rank()) {
        let describe = |value: &Value| format!("{}{:?}", value.ty, value.extents());
        return Err(format!("at their largest, it is {} and the state is {}", describe(given), describe(form)));
    }
    if form.quantization.as_ref().zip(given.quantization.as_ref()).is_some_and(|(own, given)| own != given) {
        return Err("they are quantized with different scales or zero points".into());
    }
    graph.body.params.push(ValueId(graph.values.len() as u32));
    graph.values.push(Value::new(form.ty, form.shape.clone(), Role::State));
    graph.body.results.push(next);
    graph.states.push(state.clone());
    Ok(())
}

fn require_alike_dimensions(points: &[EntryPoint]) -> Result<()> {
    let mut known = BTreeMap::new();
    for EntryPoint { name: entry, graph, .. } in points {
        for own in &graph.sizes.dimensions {
            let (first_entry, first) = *known.entry(&own.symbol.name).or_insert((entry, own));
            if (&first.symbol, &first.list) != (&own.symbol, &own.list) {
                let name = &own.symbol.name;
                return Err(Error::new(format!(
                    "the dimension {name:?} has other sizes in {first_entry:?} than in {entry:?}"
                ))
                .help(
                    "entry points share a dimension that is left to run time: give it the same sizes, or pin it in one",
                ));
            }
        }
    }
    Ok(())
}

/// States that have a dimension in common must all get the same new size along it.
fn require_whole_growth(entry: &str, graph: &Graph, states: &States) -> Result<()> {
    let (mut sizes, own) = (BTreeMap::new(), BTreeSet::from_iter(graph.states.iter().map(|state| &state.name)));
    let refusal = |dimension: &str, why: String| {
        Error::new(format!("entry point {entry:?} changes the dimension {dimension:?} of the states, but {why}"))
    };
    for (symbol, next) in graph.carried_sizes() {
        let first = *sizes.entry(symbol.clone()).or_insert(next);
        if first != next {
            return Err(refusal(&symbol.name, format!("to {first:?} in one and to {next:?} in another")));
        }
    }
    sizes.retain(|symbol, next| next.as_symbol().as_ref() != Some(symbol));
    for (name, (_, form)) in states.iter().filter(|(name, _)| !own.contains(name)) {
        if let Some(symbol) =
            form.shape.iter().filter_map(|dim| dim.as_symbol()).find(|symbol| sizes.contains_key(symbol))
        {
            return Err(refusal(&symbol.name, format!("does not write {name}, which has it too"))
                .help("feed that too, with --state"));
        }
    }
    Ok(())
}
