//! What generated code is held to, also where options make it differ from the model on purpose.

use modelc_eval::{Mismatch, Tolerance, compare};
use modelc_ir::Tensor;

/// How much further from the float model than the interpreter right code may be, once activations are rounded.
const ROUNDING_SLACK: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct References {
    pub tolerance: Tolerance,
    /// The last bit of a float can then move an activation by a whole step, and every later layer with it.
    pub rounds_activations: bool,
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

/// How far tensors are from the expected ones, over the expected values that are finite.
#[derive(Clone, Copy, Default)]
pub struct Distance {
    largest_error: f64,
    largest_value: f64,
    squared_errors: f64,
    squared_values: f64,
}

impl Distance {
    pub fn of(got: &Tensor, want: &Tensor) -> Self {
        let mut distance = Self::default();
        distance.add(got, want);
        distance
    }

    pub fn add(&mut self, got: &Tensor, want: &Tensor) {
        let pairs = got.iter().zip(want.iter()).map(|(got, want)| (got.to_f64(), want.to_f64()));
        for (got, want) in pairs.filter(|(_, want)| want.is_finite()) {
            let error = if got.is_nan() { f64::INFINITY } else { (got - want).abs() };
            self.largest_error = self.largest_error.max(error);
            self.largest_value = self.largest_value.max(want.abs());
            self.squared_errors += error * error;
            self.squared_values += want * want;
        }
    }

    /// The largest error, as a share of the largest value.
    pub fn largest(&self) -> f64 {
        share(self.largest_error, self.largest_value)
    }

    /// The root of the squared errors, as a share of that of the values.
    pub fn rms(&self) -> f64 {
        share(self.squared_errors, self.squared_values).sqrt()
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if part == 0.0 { 0.0 } else { part / whole }
}
