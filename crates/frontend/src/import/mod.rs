//! Turns a network and the user's options into a graph.
//!
//! A failure is a value: it flows from a node to those that read it, and becomes a problem for the user only if it
//! reaches a kept output. A model that fails is then surveyed, for the obstacles that the first ones hide.

mod attributes;
mod bounds;
mod calls;
mod computed;
mod dimensions;
mod generator;
mod inputs;
mod node;
mod obstacles;
mod order;
mod pinned;
mod signature;
mod survey;
mod walk;

pub(crate) use node::Node;
pub(crate) use pinned::{Pinned, needed_nodes};
pub(crate) use walk::Slot;

use crate::network::{DeclaredDim, Network};
use crate::operators::NEWEST_OPSET;
use crate::problem::{Problem, Refusal};
use crate::{ImportOptions, Imported};
use inputs::{Feed, Inputs};
use modelc_ir::{Builder, Dim, Graph, Role, State, Value, shell_option};
use signature::Signature;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use survey::{Progress, Survey};
use walk::Importer;

pub(crate) fn import(network: &Network, options: &ImportOptions) -> Result<Imported, Vec<Problem>> {
    let mut imported = attempt(network, options, None).map_err(|first| obstacles::all(network, options, first))?;
    if options.replaceable {
        crate::trained::mark(&mut imported.graph);
    }
    Ok(imported)
}

/// With `progress` it is a survey.
fn attempt(
    network: &Network,
    options: &ImportOptions,
    progress: Option<&RefCell<Progress>>,
) -> Result<Imported, Vec<Problem>> {
    dimensions::import_all(network, options, |options, opened| import_once(network, options, opened, progress))
}

fn import_once(
    network: &Network,
    options: &ImportOptions,
    opened: &[dimensions::Opened],
    progress: Option<&RefCell<Progress>>,
) -> Result<Imported, Vec<Problem>> {
    let signature = Signature::new(network, options)?;
    let (mut taken, mut cannot_stop) = (BTreeSet::new(), false);
    // Each round learns which further offered inputs decide a shape.
    loop {
        let inputs = Inputs::new(network, options, &signature, &taken, opened)?;
        let mut importer = Importer::new(network, options, inputs.named_dims.clone());
        importer.survey = progress.map(|progress| Survey::new(cannot_stop, progress.take()));
        let outcome = build(&mut importer, &signature, inputs);
        if let Some((survey, progress)) = importer.survey.take().zip(progress) {
            let blocks_states = signature.states.iter().any(|(_, next)| survey.doubts(next));
            progress.replace(survey.progress);
            if blocks_states && !std::mem::replace(&mut cannot_stop, true) {
                continue;
            }
        }
        if importer.wanted.is_subset(&taken) {
            let names = network.graph.inputs.iter().map(|input| &input.name);
            let taken = names.filter(|name| taken.contains(*name)).cloned().collect();
            return outcome.map(|imported| Imported { taken, ..imported });
        }
        taken.append(&mut importer.wanted);
    }
}

fn build<'m>(
    importer: &mut Importer<'m>,
    signature: &Signature<'m>,
    inputs: Inputs<'m>,
) -> Result<Imported, Vec<Problem>> {
    let (network, mut notes) = (importer.network, inputs.notes);
    let mut g = Builder::default();
    (g.assumes, g.is_replaceable) = (true, importer.options.replaceable);
    let (mut arguments, mut input_names, mut states) = (Vec::new(), Vec::new(), Vec::new());
    for (name, feed) in inputs.feeds {
        let value = feed.and_then(|feed| match feed {
            Feed::Constant(tensor) => Ok(g.constant(tensor)),
            Feed::Input(ty, shape) => {
                let value = g.param(ty, shape)?;
                input_names.push(name.to_owned());
                importer.inputs.insert(value, name);
                Ok(value)
            }
            Feed::State(ty, shape, initial) => {
                let value = g.param(ty, shape)?;
                g[value].role = Role::State;
                states.push((value, State { name: name.to_owned(), initial }));
                Ok(value)
            }
        });
        let slot = value.map(Slot::Value).unwrap_or_else(|refusal| {
            notes.push(format!("input {name:?} is left out: no output needs it, and {}", refusal.what));
            importer.fail(refusal.at(format!("input {name:?}")))
        });
        arguments.push((name, slot));
    }

    let names: Vec<_> = signature.outputs.iter().copied().chain(signature.states.iter().map(|pair| pair.1)).collect();
    let slots = importer.walk(&mut g, &network.graph, arguments, &names);
    let passed = importer.survey.as_ref().map_or(&[][..], |survey| &survey.passed);
    let mut problems = importer.problems(&[passed, &slots].concat());
    let mut results = Vec::new();
    for (name, slot) in names.iter().zip(slots) {
        match slot {
            Slot::Value(value) => results.push(value),
            Slot::Sequence(_) => {
                let refusal = Refusal::new("it is a sequence, and generated code takes and gives only tensors")
                    .help("export the model with its items as outputs, or joined by ConcatFromSequence");
                problems.push(refusal.at(format!("output {name:?}")));
            }
            Slot::Absent => problems.push(Refusal::new("it is an empty optional").at(format!("output {name:?}"))),
            Slot::Failed(_) => {}
        }
    }
    if problems.is_empty() {
        let mut carried = BTreeMap::new();
        for ((old, state), &new) in states.iter().zip(&results[signature.outputs.len()..]) {
            let (old, new) = (&g[*old], &g[new]);
            // A dimension that is left to run time follows the states, which must agree on its next size.
            let mut follows = |(old, new): (&Dim, &Dim)| {
                old.as_symbol().map_or(old == new, |symbol| carried.entry(symbol).or_insert(new.clone()) == new)
            };
            if (old.ty, old.rank()) != (new.ty, new.rank()) || !old.shape.iter().zip(&new.shape).all(&mut follows) {
                let what = format!("it is {}{:?}, but its next value is {}{:?}", old.ty, old.shape, new.ty, new.shape);
                let help = match growing_dimension(network, &state.name, old, new) {
                    Some(name) => {
                        format!("a state can grow along a range, such as {}=0..512", shell_option("--dim", &name))
                    }
                    None => "a state keeps its type and shape; pass this one by hand, as an input and an output".into(),
                };
                problems.push(Refusal::new(what).help(help).at(format!("state {:?}", state.name)));
            }
        }
    }
    if problems.is_empty() {
        let idle = importer.options.bounds.iter().filter(|(name, _)| !importer.used_bounds.contains(name.as_str()));
        let refusal = Refusal::new("no node gives that tensor a size that depends on the data")
            .help("name an output of a node such as NonZero, NonMaxSuppression or Range");
        problems.extend(idle.map(|(name, _)| refusal.clone().at(format!("--bound {name}"))));
    }
    if !problems.is_empty() {
        return Err(problems);
    }

    if let Some(opset) = network.opsets.get("").filter(|&&opset| opset > NEWEST_OPSET) {
        notes.push(format!("opset {opset} is newer than modelc knows; its operators are read as in {NEWEST_OPSET}"));
    }
    let unused = importer.options.externs.iter().filter(|name| !importer.used_externs.contains(name.as_str()));
    notes.extend(unused.map(|name| format!("--extern {name} changes nothing: no output needs such an operator")));
    let output_names = signature.outputs.iter().map(|&name| name.to_owned()).collect();
    let mut states = Vec::from_iter(states.into_iter().map(|(_, state)| state));
    if states.iter().any(|state| state.name == State::GENERATOR) {
        let refusal = Refusal::new("that name is kept for the state of random operators").help("rename the input");
        return Err(vec![refusal.at(format!("state {:?}", State::GENERATOR))]);
    }
    if let Some(generator) = importer.generator {
        results.push(generator.advanced(&mut g).map_err(|error| vec![Refusal::from(error).at("")])?);
        states.push(State { name: State::GENERATOR.into(), initial: None });
    }
    let graph = g.finish(results, input_names, output_names, states);
    let graph = Graph { weight_elements: importer.weight_elements, ..graph };
    let notes = notes.iter().map(|note| modelc_ir::printable_line(note)).collect();
    Ok(Imported { graph, notes, taken: Vec::new() })
}

/// The open dimension along which a state's next value is longer, as `--dim` spells it.
fn growing_dimension(network: &Network, state: &str, old: &Value, new: &Value) -> Option<String> {
    let axis = old.extents().iter().zip(new.extents()).position(|(&old, new)| old < new)?;
    let declared = network.graph.inputs.iter().find(|input| input.name == state)?;
    match declared.dims.as_ref()?.get(axis).filter(|_| (old.ty, old.rank()) == (new.ty, new.rank()))? {
        DeclaredDim::Fixed(_) => None,
        DeclaredDim::Named(name) => Some(name.clone()),
        DeclaredDim::Unknown => Some(format!("{state}:{axis}")),
    }
}
