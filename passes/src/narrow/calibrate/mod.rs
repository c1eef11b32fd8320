//! The pass `calibrate`: turns a float model into one of quantize and dequantize groups, as ONNX would hold them.
//!
//! Activations become `I8` over the range that samples gave them, and weights symmetric bytes by channel. The passes
//! after this one make integer products of such groups, whoever wrote them.

mod bias;
mod groups;
mod observe;
mod sites;

pub use observe::Calibration;

use super::exempt::require_matches;
use crate::{Options, fold_constants, narrow_integers, recognize, simplify};
use modelc_ir::{Graph, Result};

pub fn run(graph: Graph, options: &Options) -> Result<Graph> {
    let Some(calibration) = &options.narrowing.calibration else { return Ok(graph) };
    let graph = prepared(graph)?;
    require_matches(&options.narrowing.exempt, &graph)?;
    groups::insert(graph, &options.narrowing.exempt, calibration)
}

/// Batch norm and scales must be in the weights before those are rounded.
fn prepared(graph: Graph) -> Result<Graph> {
    recognize::run(simplify::run(fold_constants::run(narrow_integers::run(graph)?)?)?)
}
