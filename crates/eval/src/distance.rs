//! How far a model's answers are from those of the float model that it was made of.

use crate::number::Number;
use modelc_ir::Tensor;

/// How far tensors are from the expected ones, over the expected values that are finite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Distance {
    pub largest_error: f64,
    pub largest_value: f64,
    pub squared_errors: f64,
    pub squared_values: f64,
}

impl Distance {
    pub fn of(got: &Tensor, want: &Tensor) -> Self {
        let mut distance = Self::default();
        distance.add(got, want);
        distance
    }

    /// Where the data decides a size, the elements that only one of the two has are held to zero.
    pub fn add(&mut self, got: &Tensor, want: &Tensor) {
        let (mut got, mut want) = (f64::widen(got), f64::widen(want));
        let (len, mut i) = (got.len().max(want.len()), 0);
        got.resize(len, 0.0);
        want.resize(len, 0.0);
        let (got, want) = (&got[..], &want[..]);
        while i < len {
            if want[i].is_finite() {
                let error = if got[i].is_nan() { f64::INFINITY } else { (got[i] - want[i]).abs() };
                self.largest_error = self.largest_error.max(error);
                self.largest_value = self.largest_value.max(want[i].abs());
                self.squared_errors += error * error;
                self.squared_values += want[i] * want[i];
            }
            i += 1;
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

impl std::iter::Sum for Distance {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            largest_error: a.largest_error.max(b.largest_error),
            largest_value: a.largest_value.max(b.largest_value),
            squared_errors: a.squared_errors + b.squared_errors,
            squared_values: a.squared_values + b.squared_values,
        })
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if part == 0.0 { 0.0 } else { part / whole }
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent >= 0.01 => format!("{percent:.2}%"),
        percent => format!("{percent:.4}%"),
    }
}
