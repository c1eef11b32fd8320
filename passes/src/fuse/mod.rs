//! Joins nodes so that what passes between them is never stored.

mod attention;
mod biases;
mod epilogues;
mod hoist;
mod maps;
mod masks;
mod subnormals;
mod tables;

use crate::rewrite::{Elementwise, Rewriter, rewrite};
use crate::simplify::{compose_views, softmax_before_reshape};
use modelc_ir::{Graph, Node, Op, Result, ValueId};

/// A larger formula would spill registers in the kernel that runs it.
const MAX_OPERANDS: usize = 12;
const MAX_TERMS: usize = 96;

pub fn run(graph: Graph) -> Result<Graph> {
    // Chains come first: a producer whose result a diamond reads twice has one reader once the diamond is one Map.
    let graph = rewrite(graph, &[maps::merge_producers, maps::merge_across_views, compose_views], &[])?;
    let rules = [
        epilogues::map_the_table,
        epilogues::into_producer,
        tables::tabulate,
        biases::merge,
        softmax_before_reshape,
        compose_views,
    ];
    let graph = rewrite(graph, &rules, &[])?;
    let graph = rewrite(graph, &[attention::form, attention::absorb_scales], &[])?;
    let graph = rewrite(graph, &[masks::compute_in_place], &[])?;
    // These add reshapes, which would hide the patterns above.
    let mut graph =
        rewrite(graph, &[attention::share_repeated_heads, maps::read_repeats_in_place, compose_views], &[])?;
    subnormals::flush(&mut graph);
    Ok(graph)
}

/// A trained constant of one element, which costs what a constant in the formula would.
fn is_number(g: &Rewriter, value: ValueId) -> bool {
    g[value].constant.as_ref().is_some_and(|tensor| tensor.is_trained() && tensor.len() == 1)
}

fn is_small_enough(g: &Rewriter, work: &Elementwise) -> bool {
    work.inputs.iter().filter(|&&input| !is_number(g, input)).count() <= MAX_OPERANDS
        && work.formula.terms().len() <= MAX_TERMS
}

fn is_integer_product(g: &Rewriter, node: &Node) -> bool {
    let ty = |input: usize| g[node.inputs[input]].ty;
    matches!(node.op, Op::Conv { .. } | Op::MatMul) && ty(0).widened_product(ty(1)).is_some()
}
