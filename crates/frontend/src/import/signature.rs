//! Which tensors are outputs and which are state, after `--output` and `--state`.

use crate::ImportOptions;
use crate::network::{Network, Subgraph};
use crate::problem::{Problem, Refusal, Result, ensure};
use modelc_ir::shell_option;

pub(super) struct Signature<'m> {
    pub outputs: Vec<&'m str>,
    /// An input and the tensor that gives its next value, in the order of the model's inputs.
    pub states: Vec<(&'m str, &'m str)>,
}

impl<'m> Signature<'m> {
    pub fn new(network: &'m Network, options: &'m ImportOptions) -> Result<Self, Vec<Problem>> {
        let graph = &network.graph;
        let mut problems = Vec::new();
        let mut states: Vec<_> = network.states.iter().map(|(input, next)| (input.as_str(), next.as_str())).collect();
        for (input, output) in &options.states {
            match pairs(graph, input, output, &states) {
                Ok(pairs) => states.extend(pairs),
                Err(refusal) => problems.push(refusal.at(format!("--state {input}={output}"))),
            }
        }
        states.sort_by_key(|(name, _)| graph.inputs.iter().position(|input| input.name == *name));

        let mut outputs = Vec::new();
        for name in &options.outputs {
            match tensor(graph, name) {
                Ok(name) if outputs.contains(&name) => {}
                Ok(name) => outputs.push(name),
                Err(refusal) => problems.push(refusal.at(format!("--output {name}"))),
            }
        }
        if options.outputs.is_empty() {
            let is_state = |name: &str| {
                states.iter().any(|(input, next)| *next == name && network.states.iter().all(|own| own.0 != *input))
            };
            outputs.extend(graph.outputs.iter().map(|output| output.name.as_str()).filter(|name| !is_state(name)));
        }
        if outputs.is_empty() && problems.is_empty() && !network.may_be_empty {
            let last = graph.outputs.first().map(|output| &output.name).or(graph
                .nodes
                .iter()
                .flat_map(|node| &node.outputs)
                .next_back());
            let help = format!(
                "name a tensor to keep, as in {}",
                shell_option("--output", last.map_or("NAME", String::as_str))
            );
            problems.push(Refusal::new("no output is left").help(help).at(""));
        }
        if problems.is_empty() { Ok(Self { outputs, states }) } else { Err(problems) }
    }
}

fn tensor<'m>(graph: &'m Subgraph, name: &str) -> Result<&'m str> {
    graph.tensor_names().find(|other| *other == name).ok_or_else(|| {
        let known = graph.outputs.iter().map(|output| output.name.as_str());
        let inner = crate::problem::nearest(name, graph.tensor_names());
        Refusal::new(format!("the model has no tensor {name:?}")).suggest(name, known.chain(inner))
    })
}

/// Every input that the pattern matches, each with the tensor whose name has the same text in place of the `*`.
fn pairs<'m>(
    graph: &'m Subgraph,
    input: &str,
    output: &str,
    known: &[(&str, &str)],
) -> Result<Vec<(&'m str, &'m str)>> {
    let stars = input.matches('*').count();
    ensure!(stars <= 1 && stars == output.matches('*').count(), "both sides must have one * or none");
    let names = || graph.inputs.iter().map(|input| input.name.as_str());
    let mut pairs = Vec::new();
    for name in names() {
        if let Some(middle) = crate::starred_part(input, name) {
            ensure!(known.iter().all(|(state, _)| *state != name), "{name:?} is a state already");
            pairs.push((name, tensor(graph, &output.replace('*', middle))?));
        }
    }
    if pairs.is_empty() {
        return Err(Refusal::new(format!("the model has no input {input:?}")).suggest(input, names()));
    }
    Ok(pairs)
}
