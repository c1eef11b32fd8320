//! A network's signature as the options settle it, for writing the network out again. Nothing is imported.

use super::inputs::{NamedDims, Pins, resolve};
use super::order::order;
use super::signature::Signature;
use crate::network::{Call, Declared, DeclaredDim, Network, Subgraph};
use crate::problem::Problem;
use crate::{ImportOptions, Size};
use modelc_ir::Tensor;
use std::collections::BTreeSet;

pub(crate) struct Pinned<'m> {
    /// Those that are fed, and the states, each with the tensor that gives its next value.
    pub inputs: Vec<(Declared, Option<&'m str>)>,
    pub constants: Vec<(&'m str, Tensor)>,
    pub outputs: Vec<&'m str>,
    named_dims: NamedDims,
}

impl<'m> Pinned<'m> {
    /// `taken` names the offered inputs that become constants. A range or a list of sizes leaves its dimension open.
    pub fn new(
        network: &'m Network,
        options: &'m ImportOptions,
        taken: &BTreeSet<String>,
    ) -> Result<Self, Vec<Problem>> {
        let (graph, Signature { outputs, states }) = (&network.graph, Signature::new(network, options)?);
        let mut fixed = options.clone();
        fixed.dims.retain(|(_, size)| matches!(size, Size::One(_)));
        let pins = Pins::new(&graph.inputs, &fixed, taken)?;
        let mut inputs = Vec::new();
        for input in &graph.inputs {
            let name = input.name.as_str();
            let next = states.iter().find(|(state, _)| *state == name).map(|(_, next)| *next);
            let is_stored = graph.weight(name).is_some() && next.is_none() && !pins.shapes.contains_key(name);
            if is_stored || pins.constants.contains_key(name) {
                continue;
            }
            let whole = pins.shapes.get(name).map(|dims| dims.iter().copied().map(DeclaredDim::Fixed).collect());
            let mut dims = whole.or_else(|| Some(resolve(input.dims.as_ref()?, &pins.named)));
            for (axis, dim) in dims.iter_mut().flatten().enumerate() {
                let is_left_open = |(other, size): &(String, Size)| {
                    let declared = input.dims.as_ref().and_then(|dims| dims.get(axis));
                    let is_meant =
                        *other == format!("{name}:{axis}") || declared == Some(&DeclaredDim::Named(other.clone()));
                    is_meant && !matches!(size, Size::One(_))
                };
                if options.dims.iter().any(is_left_open) {
                    *dim = input.dims.iter().flatten().nth(axis).cloned().unwrap_or(DeclaredDim::Unknown);
                } else if let Some(&size) = pins.axes.get(&(input.name.clone(), axis)) {
                    *dim = DeclaredDim::Fixed(size);
                }
            }
            inputs.push((Declared { dims, ..input.clone() }, next));
        }
        Ok(Self { inputs, constants: pins.constants.into_iter().collect(), outputs, named_dims: pins.named })
    }

    /// With sizes in place of the names that are pinned.
    pub fn resolved(&self, declared: &Declared) -> Declared {
        Declared { dims: declared.dims.as_ref().map(|dims| resolve(dims, &self.named_dims)), ..declared.clone() }
    }
}

/// The nodes that these tensors need, in an order in which they can run.
pub(crate) fn needed_nodes<'m>(graph: &'m Subgraph, results: &[&'m str]) -> Vec<&'m Call> {
    order(graph, results).nodes.into_iter().map(|place| &graph.nodes[place]).collect()
}
