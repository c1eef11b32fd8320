//! Decides which weights are stored in fewer bits, and rounds them to what those bits can hold.
//!
//! The graph stays one of floats, so the interpreter can run it. Each such constant holds only its narrow form, which
//! kernels then store.

mod accuracy;
pub mod calibrate;
mod coarsest;
mod exempt;
mod weights;

pub use accuracy::{Accuracy, OutputError, Trial};
pub(crate) use coarsest::at_its_coarsest;
pub(crate) use weights::run;

use calibrate::Calibration;
use std::collections::BTreeSet;
use std::sync::Arc;

/// How weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    F16,
    BF16,
    Int8,
    Int4,
}

#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    /// None keeps them as the model has them.
    pub precision: Option<Precision>,
    /// Products by integer weights round their other operand to bytes.
    pub rounds_activations: bool,
    /// Products by `BF16` weights round their other operand likewise, on processors that are quicker for it.
    pub may_round_to_bf16: bool,
    /// How many integers share a scale, if not the usual number.
    pub block: Option<usize>,
    /// Names of layers or of their weights, in which `*` stands for anything.
    pub exempt: Vec<String>,
    /// The names of the weights that calibration found must stay float.
    pub kept: BTreeSet<String>,
    /// With it, products work on bytes wherever the samples reached them.
    pub calibration: Option<Arc<Calibration>>,
    /// With it, compiling measures the error that narrowing the weights causes.
    pub trial: Option<Trial>,
    /// Calibration then gives each tensor a form that no weight or sample decides.
    pub is_replaceable: bool,
}
