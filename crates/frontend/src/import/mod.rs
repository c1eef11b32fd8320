//! Turns a network and the user's options into a graph.
//!
//! A failure is a value: it flows from a node to those that read it, and becomes a problem for the user only if it
//! reaches a kept output. So every obstacle is found in one go, and none that does not matter.

mod attributes;
mod bounds;
mod calls;
mod computed;
mod dimensions;
mod inputs;
mod node;
mod order;
mod pinned;
mod signature;
mod walk;

pub(crate) use node::Node;
pub(crate) use pinned::{Pinned, needed_nodes};
pub(crate) use walk::Slot;

use crate::network::Network;
use crate::operators::NEWEST_OPSET;
use crate::problem::{Problem, Refusal};
use crate::{ImportOptions, Imported};
use inputs::{Feed, Inputs};
use modelc_ir::{Builder, Dim, Graph, Role, State};
use signature::Signature;
use std::collections::{BTreeMap, BTreeSet};
use walk::Importer;

pub(crate) fn import(network: &Network, options: &ImportOptions) -> Result<Imported, Vec<Problem>> {
    dimensions::import_all(network, options, |options, opened| import_once(network, options, opened))
}

fn import_once(
    network: &Network,
    options: &ImportOptions,
    opened: &[dimensions::Opened],
) -> Result<Imported, Vec<Problem>> {
    let signature = Signature::new(network, options)?;
    let mut taken = BTreeSet::new();
    // Each round learns which further offered inputs decide a shape.
    loop {
        let inputs = Inputs::new(network, options, &signature, &taken, opened)?;
        let mut importer = Importer::new(network, options, inputs.named_dims.clone());
        let outcome = build(&mut importer, &signature, inputs);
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
    g.assumes = true;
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
    let mut problems = importer.problems(&slots);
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
                let help = "a state keeps its type and shape, or grows along a range: pin it with --shape, give a range with --dim, or pass it by hand";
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
    let graph = g.finish(results, input_names, output_names, states.into_iter().map(|(_, state)| state).collect());
    let graph = Graph { weight_elements: importer.weight_elements, ..graph };
    let notes = notes.iter().map(|note| modelc_ir::printable_line(note)).collect();
    Ok(Imported { graph, notes, taken: Vec::new() })
}
