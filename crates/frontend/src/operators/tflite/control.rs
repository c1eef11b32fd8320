//! IF, WHILE, and the reading of a variable. Subgraphs get all that they read as arguments.

use super::prelude::*;
use crate::network::Subgraph;
use crate::operators::control::{block, known_number, params_like, single};
use modelc_ir::{Loop, Trips};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin_many("IF", Bools, branch).moves_data().limited("both branches give the same shapes"),
    builtin("READ_VARIABLE", Any, |_, node| node.input(0))
        .moves_data()
        .limited("with VAR_HANDLE, ASSIGN_VARIABLE and a CALL_ONCE that assigns constants"),
    builtin_many("WHILE", Any, repeat).moves_data().limited("shapes do not change"),
];

fn run<'m>(
    g: &mut Builder,
    node: &mut Node<'_, 'm>,
    graph: &'m Subgraph,
    arguments: &[ValueId],
) -> Result<Vec<ValueId>> {
    let slots = node.subgraph(g, graph, arguments)?;
    node.tensors(slots)
}

fn branch(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (yes, no) = (node.required("then_subgraph")?, node.required("else_subgraph")?);
    let (condition, arguments) = (single(g, node.input(0)?, ElementType::Bool, "condition")?, node.inputs_from(1)?);
    if let Some(truth) = known_number(g, node, condition)? {
        return run(g, node, if truth != 0 { yes } else { no }, &arguments);
    }
    let blocks = vec![block(g, |g| run(g, node, yes, &arguments))?, block(g, |g| run(g, node, no, &arguments))?];
    Ok(g.node(Op::If, &[condition], None, blocks)?)
}

/// The values, after the condition that they give.
fn tested<'m>(
    g: &mut Builder,
    node: &mut Node<'_, 'm>,
    test: &'m Subgraph,
    values: &[ValueId],
) -> Result<Vec<ValueId>> {
    let [condition] = run(g, node, test, values)?[..] else { refuse!("its condition must be one bool") };
    Ok([&[single(g, condition, ElementType::Bool, "condition")?], values].concat())
}

fn repeat(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (test, step) = (node.required("cond_subgraph")?, node.required("body_subgraph")?);
    let inputs = node.inputs_from(0)?;
    let first = tested(g, node, test, &inputs)?;
    let body = block(g, |g| {
        g.param(I64, Shape::new())?;
        let carried = params_like(g, &first, 0)?;
        let next = run(g, node, step, &carried[1..])?;
        tested(g, node, test, &next)
    })?;
    let spec = Loop { trips: Trips::Input, carried: first.len(), conditional: true };
    let inputs = [&[g.scalar(i64::MAX)], &first[..]].concat();
    Ok(g.node(Op::Loop(spec), &inputs, None, vec![body])?.split_off(1))
}
