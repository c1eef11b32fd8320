//! The options that trade accuracy for size.

use crate::Weights;
use crate::error::{Error, Result};
use crate::samples::Sample;
use modelc_frontend::{ImportOptions, Model};
use modelc_ir::Tensor;
use modelc_passes::{Calibration, Narrowing};
use std::path::PathBuf;
use std::sync::Arc;

/// Shorter blocks would spend more on their scales than they save.
const LEAST_BLOCK: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct NarrowOptions {
    pub weights: Option<Weights>,
    pub weights_block: Option<usize>,
    pub calibrate: Option<PathBuf>,
    pub keep_float: Vec<String>,
}

impl NarrowOptions {
    /// Whether the generated code differs from the model on purpose.
    pub fn narrows(&self) -> bool {
        self.weights.is_some() || self.calibrate.is_some()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.weights_block.is_some() && !matches!(self.weights, Some(Weights::Int8 | Weights::Int4)) {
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

    pub(crate) fn for_passes(&self, model: &Model, import: &ImportOptions, samples: &[Sample]) -> Result<Narrowing> {
        let calibrated = |folder: &PathBuf| {
            let calibration = calibrate(model, import, &self.keep_float, samples).map(Arc::new);
            calibration.map_err(|error| Error::new(format!("cannot calibrate with {}: {error}", folder.display())))
        };
        let calibration = self.calibrate.as_ref().map(calibrated).transpose()?;
        // What cannot be an integer product, such as an embedding, still has its weights narrowed.
        let precision = self.weights.or(calibration.as_ref().map(|_| Weights::Int8)).map(Into::into);
        Ok(Narrowing { precision, block: self.weights_block, exempt: self.keep_float.clone(), calibration })
    }

    /// As they would be typed.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.weights.map(|weights| format!("--weights {weights}")));
        words.extend(self.weights_block.map(|block| format!("--weights-block {block}")));
        let folder = self.calibrate.as_ref().map(|folder| folder.file_name().unwrap_or(".".as_ref()));
        words.extend(folder.map(|name| format!("--calibrate {}", name.display())));
        words.extend(self.keep_float.iter().map(|layer| format!("--keep-float {layer}")));
        words
    }
}

fn is_constant(import: &ImportOptions, input: &str) -> bool {
    import.constants.iter().any(|(constant, _)| constant == input)
}

/// Imports the model once for each run of samples that give the same graph.
fn calibrate(model: &Model, import: &ImportOptions, exempt: &[String], mut samples: &[Sample]) -> Result<Calibration> {
    let mut calibration = Calibration::default();
    while let Some(first) = samples.first() {
        // Samples keep their own shapes, whichever the model is built for. Only a state may still need those.
        let is_given = |input: &String| is_constant(import, input) || first.iter().any(|(name, _)| name == input);
        let mut options = ImportOptions { offered: first.clone(), ..import.clone() };
        options.shapes.retain(|(input, _)| !is_given(input));
        if model.inputs().iter().all(|input| is_given(&input.name)) {
            (options.dims, options.states) = Default::default();
        }
        let imported = model.import(&options).map_err(Error::new)?;
        let agree = |((name, a), (_, b)): (&(String, Tensor), &(String, Tensor))| match imported.taken.contains(name) {
            true => a == b,
            false => a.dims() == b.dims(),
        };
        let is_alike = |sample: &&Sample| sample.len() == first.len() && first.iter().zip(*sample).all(agree);
        let (alike, later) = samples.split_at(samples.iter().take_while(is_alike).count());
        calibration.observe(imported.graph, exempt, alike).map_err(Error::new)?;
        samples = later;
    }
    Ok(calibration)
}
