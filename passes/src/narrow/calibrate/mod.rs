//! The pass `calibrate`: turns a float model into one of quantize and dequantize groups, as ONNX would hold them.
//!
//! Activations become `I8` over ranges that samples gave them, and weights symmetric bytes by channel. The passes
//! after this one make integer products of such groups, whoever wrote them.

mod blame;
mod groups;
mod observe;
mod parallel;
mod ranges;
mod rounding;
mod search;
mod sites;
mod stakes;

pub use observe::{Batch, Sample};
pub use search::search;

use super::{Accuracy, Narrowing};
use crate::rewrite::prune;
use crate::{fold_constants, narrow_integers, recognize, simplify};
use modelc_ir::{Graph, Result};
use ranges::Steps;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What samples told of a model's tensors, by the names that `Sites` gives them.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// None for a tensor that was all zeros, or not finite.
    steps: BTreeMap<String, Option<Arc<Steps>>>,
    /// Of each channel, if it had enough values.
    means: BTreeMap<String, Vec<f64>>,
    /// The samples that the error was measured on. Those of a model with state are all, in their order.
    pub measured_on: Vec<Sample>,
    pub accuracy: Accuracy,
}

pub fn run(graph: Graph, narrowing: &Narrowing) -> Result<Graph> {
    // A model that streams was calibrated while it still took whole signals.
    let Some(calibration) = narrowing.calibration.as_ref().filter(|_| graph.streaming.is_none()) else {
        return Ok(graph);
    };
    Ok(prune(groups::insert(prepared(graph)?, narrowing, calibration)?))
}

/// Batch norm and scales must be in the weights before those are rounded.
fn prepared(graph: Graph) -> Result<Graph> {
    recognize::run(simplify::run(fold_constants::run(narrow_integers::run(graph)?)?)?)
}
