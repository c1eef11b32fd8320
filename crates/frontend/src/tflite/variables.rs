//! TFLite changes variables in place. Here each write gives a new tensor, and the last is the state's next value.

use super::tensors::Entry;
use crate::network::{Declared, Subgraph};
use crate::problem::Result;
use modelc_ir::Tensor;
use std::collections::BTreeMap;

/// A resource's container and shared name.
pub(super) type Resource = (String, String);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variable {
    /// A variable tensor, by its number.
    Tensor(i32),
    Resource(Resource),
}

struct Versions {
    first: Declared,
    initial: Result<Tensor>,
    latest: String,
}

#[derive(Default)]
pub(super) struct Variables {
    versions: BTreeMap<Variable, Versions>,
    /// What the model's initialising subgraph assigns.
    pub initial: BTreeMap<Resource, Result<Tensor>>,
}

impl Variables {
    pub fn latest(&self, variable: &Variable) -> Option<&String> {
        self.versions.get(variable).map(|versions| &versions.latest)
    }

    /// Makes a state with the type and shape of `like`, unless the variable is known.
    pub fn declare(&mut self, variable: &Variable, like: &Entry, name: impl FnOnce() -> String) {
        self.versions.entry(variable.clone()).or_insert_with(|| {
            let assigned = match variable {
                Variable::Resource(resource) => self.initial.get(resource).cloned(),
                Variable::Tensor(_) => None,
            };
            let first = Declared { name: name(), ..like.declared.clone() };
            Versions { latest: first.name.clone(), first, initial: assigned.unwrap_or_else(|| like.zeros()) }
        });
    }

    pub fn write(&mut self, variable: &Variable, value: String) {
        self.versions.get_mut(variable).expect("it is declared before it is written").latest = value;
    }

    /// Adds the variables to the graph, and gives its states. A variable that nothing writes is a constant.
    pub fn finish(self, graph: &mut Subgraph) -> Vec<(String, String)> {
        let mut states = Vec::new();
        for Versions { first, initial, latest } in self.versions.into_values() {
            graph.weights.push((first.name.clone(), initial));
            if latest != first.name {
                states.push((first.name.clone(), latest));
                graph.inputs.push(first);
            }
        }
        states
    }
}
