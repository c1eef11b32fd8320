//! Operators that run subgraphs, and the reading of a variable. Subgraphs get all that they read as arguments.

use super::prelude::*;
use crate::network::{Declared, Subgraph};
use crate::operators::control::{block, known_number, params_like, single};
use modelc_ir::{Loop, Trips};
use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin_many("IF", Bools, branch).moves_data().limited("both branches give the same shapes"),
    builtin("READ_VARIABLE", Any, |g, node| like_output(g, node, 0))
        .moves_data()
        .limited("with VAR_HANDLE, ASSIGN_VARIABLE and a CALL_ONCE that assigns constants"),
    builtin_many("STABLEHLO_CASE", Only(&[I32]), case)
        .moves_data()
        .limited("at most 64 branches, which give the same shapes"),
    builtin_many("STABLEHLO_COMPOSITE", Any, |g, node| call(g, node, node.required("decomposition_subgraph")?, 0))
        .moves_data()
        .limited("its decomposition is compiled"),
    builtin_many("WHILE", Any, repeat).moves_data().limited("shapes do not change"),
];

type Declarations<'m> = Vec<Option<&'m Declared>>;

fn inputs_from<'m>(node: &Node<'_, 'm>, first: usize) -> Declarations<'m> {
    (first..node.input_count()).map(|input| node.declared_input(input)).collect()
}

fn outputs<'m>(node: &Node<'_, 'm>) -> Declarations<'m> {
    (0..node.output_count()).map(|output| node.declared_output(output)).collect()
}

fn redeclare_all(g: &mut Builder, values: &[ValueId], from: &Declarations, to: &Declarations) -> Result<Vec<ValueId>> {
    let nth = |list: &Declarations<'_>, n: usize| Affine::declared(list.get(n).copied().flatten());
    values.iter().enumerate().map(|(n, &x)| convert(g, x, Conversion::between(nth(from, n), nth(to, n))?)).collect()
}

/// The arguments come in the scales of `given`, and the results go in those of `wanted`.
fn run<'m>(
    g: &mut Builder,
    node: &mut Node<'_, 'm>,
    graph: &'m Subgraph,
    arguments: &[ValueId],
    [given, wanted]: [&Declarations; 2],
) -> Result<Vec<ValueId>> {
    // In net.json a port may be a bare name, which is declared further on.
    let all = graph.inputs.iter().chain(&graph.outputs).chain(&graph.inner);
    let scaled: HashMap<_, _> =
        all.filter(|tensor| tensor.quantization.is_some()).map(|tensor| (&tensor.name, tensor)).collect();
    let declared = |ports: &[Declared]| ports.iter().map(|port| scaled.get(&port.name).copied()).collect();
    let arguments = redeclare_all(g, arguments, given, &declared(&graph.inputs))?;
    let slots = node.subgraph(g, graph, &arguments)?;
    redeclare_all(g, &node.tensors(slots)?, &declared(&graph.outputs), wanted)
}

/// From the node's inputs, from the `first` on, to its outputs.
fn call<'m>(g: &mut Builder, node: &mut Node<'_, 'm>, graph: &'m Subgraph, first: usize) -> Result<Vec<ValueId>> {
    run(g, node, graph, &node.inputs_from(first)?, [&inputs_from(node, first), &outputs(node)])
}

/// `side` builds what follows from the truth of the condition.
fn either<'m>(
    g: &mut Builder,
    node: &mut Node<'_, 'm>,
    condition: ValueId,
    side: impl Fn(&mut Builder, &mut Node<'_, 'm>, bool) -> Result<Vec<ValueId>>,
) -> Result<Vec<ValueId>> {
    if let Some(truth) = known_number(g, node, condition)? {
        return side(g, node, truth != 0);
    }
    let blocks = vec![block(g, |g| side(g, node, true))?, block(g, |g| side(g, node, false))?];
    Ok(g.node(Op::If, &[condition], None, blocks)?)
}

fn branch(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (yes, no) = (node.required("then_subgraph")?, node.required("else_subgraph")?);
    let condition = single(g, node.input(0)?, ElementType::Bool, "condition")?;
    either(g, node, condition, |g, node, truth| call(g, node, if truth { yes } else { no }, 1))
}

/// An index that names no branch takes the last.
fn case(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| (0..64).map(|n| format!("branch_{n}")).collect());
    let branches = NAMES.iter().map_while(|name| node.get(name).transpose()).collect::<Result<Vec<_>>>()?;
    ensure!(!branches.is_empty(), "it has no branch");
    let index = single(g, node.input(0)?, I32, "index")?;
    let index = g.map([index], |[index]| index.less(0).select(index.like(branches.len() as i64), index))?;
    choose(g, node, index, 0, &branches)
}

/// Halves the branches, of which the first has this number, until one is left.
fn choose<'m>(
    g: &mut Builder,
    node: &mut Node<'_, 'm>,
    index: ValueId,
    first: usize,
    branches: &[&'m Subgraph],
) -> Result<Vec<ValueId>> {
    let (early, late) = branches.split_at(branches.len() / 2);
    if early.is_empty() {
        return call(g, node, late[0], 1);
    }
    let is_early = g.map([index], |[index]| index.less((first + early.len()) as i64))?;
    either(g, node, is_early, |g, node, truth| match truth {
        true => choose(g, node, index, first, early),
        false => choose(g, node, index, first + early.len(), late),
    })
}

/// The values, after the condition that they give.
fn tested<'m>(
    g: &mut Builder,
    node: &mut Node<'_, 'm>,
    test: &'m Subgraph,
    values: &[ValueId],
) -> Result<Vec<ValueId>> {
    let [condition] = run(g, node, test, values, [&inputs_from(node, 0), &Vec::new()])?[..] else {
        refuse!("its condition must be one bool")
    };
    Ok([&[single(g, condition, ElementType::Bool, "condition")?], values].concat())
}

/// What a trip hands to the next has the scales of the node's inputs.
fn repeat(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (test, step) = (node.required("cond_subgraph")?, node.required("body_subgraph")?);
    let (inputs, declared) = (node.inputs_from(0)?, inputs_from(node, 0));
    let first = tested(g, node, test, &inputs)?;
    let body = block(g, |g| {
        g.param(I64, Shape::new())?;
        let carried = params_like(g, &first, 0)?;
        let next = run(g, node, step, &carried[1..], [&declared, &declared])?;
        tested(g, node, test, &next)
    })?;
    let spec = Loop { trips: Trips::Input, carried: first.len(), conditional: true };
    let inputs = [&[g.scalar(i64::MAX)], &first[..]].concat();
    let last = g.node(Op::Loop(spec), &inputs, None, vec![body])?;
    redeclare_all(g, &last[1..], &declared, &outputs(node))
}
