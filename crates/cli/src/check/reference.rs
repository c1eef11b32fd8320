//! What generated code is held to, also where options make it differ from the model on purpose.

use modelc_eval::{Distance, Mismatch, Tolerance, compare};
use modelc_ir::Tensor;

/// How much further from the float model than the interpreter right code may be, once activations are rounded.
const ROUNDING_SLACK: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct References {
    pub tolerance: Tolerance,
    /// The last bit of a float can then move an activation by a whole step, and every later layer with it.
    pub rounds_activations: bool,
    /// The rms error against the float model that an output may have. None where the inputs are unlike real ones.
    pub max_error: Option<f64>,
}

impl References {
    /// `narrowed` is the interpreter's answer for the model as options have changed it. Gives the largest error.
    pub fn judge(self, got: &Tensor, float: &Tensor, narrowed: Option<&Tensor>) -> Result<f64, Mismatch> {
        let verdict = compare(got, narrowed.unwrap_or(float), self.tolerance);
        let Some(narrowed) = narrowed.filter(|_| verdict.is_err() && self.rounds_activations) else { return verdict };
        let is_alike = (got.ty(), got.dims()) == (float.ty(), float.dims());
        if is_alike && Distance::of(got, float).rms() <= ROUNDING_SLACK * Distance::of(narrowed, float).rms() {
            return Ok(Distance::of(got, narrowed).largest_error);
        }
        verdict
    }
}
