//! TFLite changes variables in place. Here each write gives a new tensor, and the last is the state's next value.

use crate::network::{Declared, Subgraph};
use crate::problem::Result;
use modelc_ir::{Scalar, Tensor};
use std::collections::BTreeMap;

/// A resource's container and shared name.
pub(super) type Resource = (String, String);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variable {
    /// A variable tensor, by the numbers of its subgraph and itself.
    Tensor(i32, i32),
    Resource(Resource),
    /// What an operator keeps to itself, by its subgraph, its first output and the name of the part.
    Private(i32, i32, &'static str),
    /// An output's value from the last call that reached it.
    Held(String),
}

#[derive(Clone)]
pub(super) struct Versions {
    pub first: Declared,
    pub initial: Result<Tensor>,
    pub latest: String,
}

impl Versions {
    pub fn is_written(&self) -> bool {
        self.latest != self.first.name
    }
}

pub(super) type Variables = BTreeMap<Variable, Versions>;

/// Those that other signatures can reach, each with a key.
pub(super) fn shared(variables: &Variables) -> Vec<(String, Declared)> {
    let reachable = variables.iter().filter(|(variable, _)| !matches!(variable, Variable::Held(_)));
    reachable.map(|(variable, versions)| (format!("{variable:?}"), versions.first.clone())).collect()
}

/// Adds the variables to the model's own graph, and gives its states. A variable that nothing writes is a constant.
pub(super) fn states(variables: Variables, graph: &mut Subgraph) -> Vec<(String, String)> {
    let mut states = Vec::new();
    for versions in variables.into_values() {
        graph.weights.push((versions.first.name.clone(), versions.initial.clone()));
        if versions.is_written() {
            states.push((versions.first.name.clone(), versions.latest));
            graph.inputs.push(versions.first);
        }
    }
    states
}

/// A first value, in the scale that its variable is used with.
pub(super) fn requantized(value: Tensor, from: &Declared, to: &Declared) -> Tensor {
    let scales = from.scale_and_zero_point().zip(to.scale_and_zero_point());
    let Some(((scale, zero), (new_scale, new_zero))) =
        scales.filter(|(from, to)| from != to && from.0 > 0.0 && to.0 > 0.0)
    else {
        return value;
    };
    Tensor::from_fn(value.ty(), value.dims(), |n| {
        let steps = (value.get(n).to_f64() - f64::from(zero)) * f64::from(scale) / f64::from(new_scale);
        Scalar::from_f64(value.ty(), steps.round() + f64::from(new_zero))
    })
}
