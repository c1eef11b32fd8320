//! The options that trade accuracy for size.

use crate::batches::Batches;
use crate::error::{Error, Result};
use crate::samples::Sample;
use crate::{Options, Precision, Target, Weights};
use modelc_frontend::{ImportOptions, Model};
use modelc_passes::{Narrowing, calibrate};

const USUAL_MAX_ERROR: f64 = 0.05;
/// Shorter blocks would spend more on their scales than they save.
const LEAST_BLOCK: usize = 8;

impl Options {
    /// Whether they make the generated code differ from the model on purpose.
    #[doc(hidden)]
    pub fn narrows(&self) -> bool {
        self.stored_weights().is_some()
    }

    /// The form that the options give to weights, or imply.
    fn stored_weights(&self) -> Option<Weights> {
        // What cannot be an integer product, such as an embedding, still has its weights narrowed.
        let implies_bytes = self.calibrate.is_some() || self.precision == Some(Precision::Int8);
        let implies_halves = self.precision == Some(Precision::Bf16);
        self.weights.or(implies_bytes.then_some(Weights::Int8)).or(implies_halves.then_some(Weights::Bf16))
    }

    /// The rms error that `--calibrate` may cause, if it is given.
    #[doc(hidden)]
    pub fn allowed_error(&self) -> Option<f64> {
        self.calibrate.as_ref().map(|_| self.max_error.unwrap_or(USUAL_MAX_ERROR))
    }

    /// In Rust a percentage is easily given in the place of a share.
    pub(crate) fn require_share(&self) -> Result<()> {
        match self.max_error.filter(|share| !(0.0..=1.0).contains(share)) {
            Some(share) => Err(Error::new(format!("max_error({share}) is no share from 0 to 1")).help("5% is 0.05")),
            None => Ok(()),
        }
    }

    pub(crate) fn validate_narrowing(&self) -> Result<()> {
        if self.max_error.is_some() && self.calibrate.is_none() {
            return Err(Error::new("--max-error is measured on samples").help("add --calibrate with a folder of them"));
        }
        let has_integers = matches!(self.stored_weights(), Some(Weights::Int8 | Weights::Int4));
        if let (Some(precision @ (Precision::Int8 | Precision::Bf16)), Some(_)) = (self.precision, &self.calibrate) {
            return Err(Error::new(format!(
                "--precision {precision} and --calibrate are two ways to round activations"
            ))
            .help("leave --precision out to use the samples"));
        }
        if self.precision == Some(Precision::Bf16) && self.stored_weights() != Some(Weights::Bf16) {
            return Err(Error::new("--precision bf16 multiplies bf16 weights").help("leave --weights out"));
        }
        if self.precision == Some(Precision::Int8) && !has_integers {
            return Err(Error::new("--precision int8 multiplies integer weights")
                .help("leave --weights out, or make it int8 or int4"));
        }
        if self.weights_block.is_some()
            && !(has_integers && self.calibrate.as_ref().is_none_or(|_| self.weights.is_some()))
        {
            return Err(Error::new("--weights-block is for integer weights").help("add --weights int8 or int4"));
        }
        if self.weights_block.is_some_and(|block| block < LEAST_BLOCK) {
            return Err(Error::new(format!("--weights-block must be at least {LEAST_BLOCK}")));
        }
        if !self.keep_float.is_empty() && !self.narrows() {
            return Err(Error::new("--keep-float has nothing to exempt a layer from")
                .help("add --weights int8, or calibrate the model"));
        }
        Ok(())
    }

    /// Calibrates, if that is asked for. `notes` gets what the user should know of it.
    pub(crate) fn narrowing(
        &self,
        model: &Model,
        import: &ImportOptions,
        samples: &[Sample],
        notes: &mut Vec<String>,
    ) -> Result<Narrowing> {
        let may_round = self.calibrate.is_none() && self.target != Target::Cuda;
        let narrowing = Narrowing {
            precision: self.stored_weights().map(Into::into),
            rounds_activations: self
                .precision
                .map_or(may_round && model.asks_for_bytes(), |own| own == Precision::Int8),
            may_round_to_bf16: self.precision == Some(Precision::Bf16),
            block: self.weights_block,
            exempt: self.keep_float.clone(),
            is_replaceable: self.replaceable,
            ..Narrowing::default()
        };
        let Some((folder, allowed)) = self.calibrate.as_ref().zip(self.allowed_error()) else { return Ok(narrowing) };
        let (batches, folder) = (Batches::new(model, import, samples), folder.display());
        if batches.samples.len() == 1 {
            let (fault, help) =
                (format!("{folder} has only one distinct sample"), "give a few dozen that cover real inputs");
            if self.max_error.is_some() {
                return Err(Error::new(format!("{fault}, and --max-error needs others to be measured on")).help(help));
            }
            notes.push(format!("{fault}, so the error on any other input is unknown, and may be far greater; {help}"));
        }
        let calibrated = batches.list().and_then(|batches| calibrate(&batches, narrowing, allowed));
        let calibrated = calibrated.map_err(|error| Error::new(format!("cannot calibrate with {folder}: {error}")))?;
        if self.replaceable && !calibrated.kept.is_empty() {
            notes.push("the layers that stay float are part of the structure, and retrained weights may need others\n  help: name them with --keep-float, with any that are near the limit".into());
        }
        Ok(calibrated)
    }
}
