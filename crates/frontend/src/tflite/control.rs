//! Takes variables through control flow: a subgraph gets those that it uses as further arguments, and gives them back.

use super::Reader;
use super::flatbuffer::{Table, damaged, entry};
use super::schema;
use super::scope::Scope;
use super::variables::{Variable, Variables};
use crate::network::{Attribute, Call, Declared, Subgraph};
use crate::operators::TFLITE;
use crate::problem::{Result, ensure};
use std::collections::BTreeSet;

impl Reader<'_> {
    /// An operator that runs subgraphs.
    pub(super) fn control(&mut self, name: String, operator: Table, scope: &mut Scope) -> Result<Call> {
        let (is_loop, is_composite) = (name == "WHILE", name == "STABLEHLO_COMPOSITE");
        let unnamed = || damaged(format!("{name} names no subgraphs"));
        let options = operator.table(if name.starts_with("STABLEHLO") { 12 } else { 4 })?.ok_or_else(unnamed)?;
        let numbers = match name.as_str() {
            "STABLEHLO_CASE" => options.numbers(0)?,
            _ if is_composite => vec![options.number(1, 0)?],
            _ => vec![options.number(0, 0)?, options.number(1, 0)?],
        };
        let (inputs, outputs) = (operator.numbers::<i32>(1)?, operator.numbers::<i32>(2)?);
        let arguments = inputs.iter().skip(usize::from(!is_loop && !is_composite));
        let handles: Vec<_> = arguments.map(|number| scope.handles.get(number).cloned()).collect();
        let read = |number| self.subgraph(number, scope.depth + 1, &handles);
        let mut bodies = numbers.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        let returned = &bodies.last().ok_or_else(unnamed)?.returned_handles;
        let is_steady =
            if is_loop { *returned == handles } else { bodies.iter().all(|body| body.returned_handles == *returned) };
        ensure!(is_steady, "which variable a handle stands for must not depend on its {name}");
        let returned = outputs.iter().zip(returned);
        scope.handles.extend(returned.filter_map(|(&output, handle)| Some((output, handle.clone()?))));

        let (mut inputs, mut outputs) = (scope.names(&inputs)?, scope.names(&outputs)?);
        let used: Variables = bodies.iter().flat_map(|body| body.variables.clone()).collect();
        for (variable, like) in &used {
            inputs.push(scope.declare(variable, &like.first, &like.initial).latest.clone());
            let own = Vec::from_iter(
                bodies.iter_mut().map(|body| body.declare(variable, &like.first, &like.initial).clone()),
            );
            let is_written = own.iter().any(|versions| versions.is_written());
            ensure!(!(is_loop && own[0].is_written()), "a WHILE whose condition writes a variable is not supported");
            for (n, (body, versions)) in bodies.iter_mut().zip(own).enumerate() {
                let gives_back = if is_loop { n == 1 } else { is_written };
                body.graph.outputs.extend(gives_back.then(|| named(&versions.latest)));
                body.graph.inputs.push(versions.first);
            }
            if is_loop || is_written {
                outputs.push(if is_written { scope.rewrite(variable)?.1 } else { String::new() });
            }
        }
        Ok(Call { inputs, outputs, ..with_graphs(&name, bodies.into_iter().map(|body| body.graph)) })
    }

    /// What the subgraph in this field of the options makes of two numbers. LiteRT takes only these forms, too.
    pub(super) fn reduce_function(&self, operator: Table, field: usize) -> Result<(String, Attribute)> {
        let options = operator.table(12)?.ok_or_else(|| damaged("a reduction names no subgraph"))?;
        let body = entry(&self.graphs, options.number(field, 0i32)?, "subgraph")?;
        let (arguments, results) = (body.numbers::<i32>(1)?, body.numbers::<i32>(2)?);
        let function = match body.tables(3)?[..] {
            [] if arguments.get(1..) == Some(&results) => "REPLACE".into(),
            [only] if BTreeSet::from_iter(only.numbers(1)?) == BTreeSet::from_iter(arguments) => {
                let is_plain = schema::attributes(only)?
                    .iter()
                    .all(|(_, value)| matches!(value, Attribute::Text(word) if word == b"NONE"));
                match self.code(only)?.name.trim_start_matches("STABLEHLO_") {
                    _ if !is_plain => "UNSUPPORTED",
                    "MULTIPLY" => "MUL",
                    "AND" | "LOGICAL_AND" => "ALL",
                    "OR" | "LOGICAL_OR" => "ANY",
                    name => name,
                }
                .into()
            }
            _ => "UNSUPPORTED".into(),
        };
        Ok(("reduce_function".into(), Attribute::Text(function)))
    }
}

fn named(name: &str) -> Declared {
    Declared { name: name.into(), ..Declared::default() }
}

fn with_graphs(operator: &str, graphs: impl IntoIterator<Item = Subgraph>) -> Call {
    let name = |n: usize| match operator {
        "IF" => ["then_subgraph", "else_subgraph"][n].into(),
        "WHILE" => ["cond_subgraph", "body_subgraph"][n].into(),
        "STABLEHLO_CASE" => format!("branch_{n}"),
        _ => "decomposition_subgraph".into(),
    };
    let attributes = graphs.into_iter().enumerate().map(|(n, graph)| (name(n), Attribute::Graph(graph))).collect();
    Call { domain: TFLITE.into(), operator: operator.into(), attributes, ..Call::default() }
}

/// A place at which a call ends early, unless a tensor is true. That is how a `CIRCULAR_BUFFER` makes a stride.
pub(super) struct Pause {
    pub nodes_before: usize,
    pub goes_on: String,
    pub variables: Variables,
}

/// Puts the nodes after each pause into an `IF`. Outputs that a call does not reach keep their last values.
pub(super) fn skip_after(pauses: Vec<Pause>, graph: Table, scope: &mut Scope, outputs: &[i32]) -> Result<()> {
    let mut held = BTreeSet::new();
    for pause in pauses.into_iter().rev() {
        let mut rest = Subgraph { nodes: scope.graph.nodes.split_off(pause.nodes_before), ..Subgraph::default() };
        let (mut skipped, mut results) = (Subgraph::default(), Vec::new());
        for (place, &output) in outputs.iter().enumerate() {
            let name = scope.graph.outputs[place].name.clone();
            if rest.tensor_names().any(|other| other == name) && !results.contains(&name) {
                let tensor = scope.tensor(output)?;
                let (like, zeros) =
                    (Declared { name: format!("{name}/held"), ..tensor.declared.clone() }, tensor.zeros(graph));
                skipped.outputs.push(named(&scope.declare(&Variable::Held(name.clone()), &like, &zeros).latest));
                rest.outputs.push(named(&name));
                held.insert(name.clone());
                results.push(name);
            }
        }
        for (variable, now) in scope.variables.clone() {
            let before = pause.variables.get(&variable).map_or(&now.first.name, |then| &then.latest);
            if *before != now.latest {
                skipped.outputs.push(named(before));
                rest.outputs.push(named(&now.latest));
                results.push(scope.rewrite(&variable)?.1);
            }
        }
        scope.graph.nodes.push(Call {
            inputs: vec![pause.goes_on],
            outputs: results,
            ..with_graphs("IF", [rest, skipped])
        });
    }
    for name in held {
        scope.variables.entry(Variable::Held(name.clone())).and_modify(|versions| versions.latest = name);
    }
    Ok(())
}
