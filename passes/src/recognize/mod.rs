//! Finds the functions that exporters spell out in arithmetic, and names them.

mod activations;
mod normalize;
mod product;
mod site;
mod softmax;

use crate::rewrite::{Rule, rewrite};
use crate::simplify::compose_views;
use modelc_ir::{Graph, Result};

const RULES: &[Rule] = &[
    activations::gelu,
    activations::silu,
    normalize::scaled_deviation,
    normalize::distributed_scale,
    softmax::softmax,
    compose_views,
];

pub fn run(graph: Graph) -> Result<Graph> {
    rewrite(graph, RULES, &[])
}
