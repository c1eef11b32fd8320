//! Evaluates what is constant, without spelling broadcasts out, and removes control flow that is decided already.
//!
//! The rewriter itself folds and shares every node that it adds; the rules here clear the way for that.

mod broadcasts;
mod control;

pub(crate) use broadcasts::{narrow_map, unbroadcast_weights, view_before_broadcast};
pub(crate) use control::RULES as CONTROL_RULES;

use crate::rewrite::rewrite;
use modelc_ir::{Graph, Result};

pub fn run(graph: Graph) -> Result<Graph> {
    rewrite(graph, &[narrow_map, view_before_broadcast, unbroadcast_weights], CONTROL_RULES)
}
