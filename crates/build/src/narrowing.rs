//! The options that trade accuracy for size.

use crate::error::{Error, Result};
use crate::{Weights, samples};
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
            return Err(
                Error::new("--keep-float has nothing to exempt a layer from").help("add --weights or --calibrate")
            );
        }
        Ok(())
    }

    /// Runs the samples of `--calibrate`, and adds their files to `files`.
    pub(crate) fn for_passes(
        &self,
        model: &Model,
        import: ImportOptions,
        files: &mut Vec<PathBuf>,
    ) -> Result<Narrowing> {
        let calibration = self.calibration(model, import, files)?.map(Arc::new);
        // What cannot be an integer product, such as an embedding, still has its weights narrowed.
        let precision = self.weights.or(calibration.as_ref().map(|_| Weights::Int8)).map(Into::into);
        Ok(Narrowing { precision, block: self.weights_block, exempt: self.keep_float.clone(), calibration })
    }

    fn calibration(
        &self,
        model: &Model,
        import: ImportOptions,
        files: &mut Vec<PathBuf>,
    ) -> Result<Option<Calibration>> {
        let Some(folder) = &self.calibrate else { return Ok(None) };
        let is_constant = |name: &String| import.constants.iter().any(|(constant, _)| constant == name);
        let is_state = |name: &str| {
            import.states.iter().any(|(pattern, _)| match pattern.split_once('*') {
                Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
                None => pattern == name,
            })
        };
        let mut open = model.inputs();
        open.retain(|input| !is_constant(&input.name) && !is_state(&input.name));
        files.push(folder.clone());
        let mut samples = samples::read(folder, &model.inputs(), &open, files)?;
        samples.iter_mut().for_each(|sample| sample.retain(|(name, _)| !is_constant(name)));

        let (mut calibration, mut rest) = (Calibration::default(), &samples[..]);
        while let Some(first) = rest.first() {
            // Samples keep their own shapes, whichever the model is built for. Only a state may still need those.
            let mut options = ImportOptions { offered: first.clone(), ..import.clone() };
            options.shapes.retain(|(input, _)| first.iter().all(|(name, _)| name != input));
            if model
                .inputs()
                .iter()
                .all(|input| is_constant(&input.name) || first.iter().any(|(name, _)| *name == input.name))
            {
                options.dims.clear();
            }
            let refusal = |error: &dyn std::fmt::Display| {
                Error::new(format!("cannot calibrate with {}: {error}", folder.display()))
            };
            let imported = model.import(&options).map_err(|error| refusal(&error))?;
            let is_alike = |sample: &&samples::Sample| {
                let same =
                    |((name, a), (_, b)): (&(String, Tensor), &(String, Tensor))| match imported.taken.contains(name) {
                        true => a == b,
                        false => a.dims() == b.dims(),
                    };
                sample.len() == first.len() && first.iter().zip(*sample).all(same)
            };
            let (alike, later) = rest.split_at(rest.iter().take_while(is_alike).count());
            calibration.observe(imported.graph, &self.keep_float, alike).map_err(|error| refusal(&error))?;
            rest = later;
        }
        Ok(Some(calibration))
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
