//! The sample rate that a model expects.

use crate::{Data, Reader, is_rate};
use anyhow::{Context, Error, Result, ensure};
use modelc_frontend::Constant;
use modelc_ir::Tensor;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The files that Hugging Face and sherpa publish beside a model.
const CONFIGURATIONS: [&str; 3] = ["preprocessor_config.json", "processor_config.json", "config.json"];
/// The objects in which those files and Piper's nest their settings for sound.
const SECTIONS: [&str; 2] = ["audio", "feature_extractor"];

fn hertz(text: &str) -> Option<u32> {
    let rate = text.trim_matches([' ', '"', '[', ']']).parse::<f64>().ok()?;
    (rate >= 1.0 && rate.fract() == 0.0).then_some(rate as u32)
}

impl Reader<'_> {
    /// From the option, an input for it, the model's metadata, or a file beside the model.
    pub fn rate(&self, beside: &[(String, Tensor)], data: &mut Data) -> Result<Option<u32>> {
        let in_tensor = |tensor: &Tensor| hertz(&tensor.uniform()?.to_string());
        let constants = self.options.constants.iter().map(|(name, constant)| match constant {
            Constant::Text(text) => (name, is_rate(name).then(|| hertz(text))),
            Constant::Tensor(tensor) => (name, is_rate(name).then(|| in_tensor(tensor))),
        });
        let inputs = beside.iter().map(|(name, tensor)| (name, is_rate(name).then(|| in_tensor(tensor))));
        let fed = constants.chain(inputs).find_map(|(name, rate)| Some((name, rate??)));
        if let Some(((name, fed), given)) = fed.zip(self.preparation.sample_rate) {
            ensure!(
                fed == given,
                "--sample-rate is {given}, and input {name:?} is {fed}\n  help: leave out --sample-rate"
            );
        }
        let own = || self.model.metadata().iter().filter(|(key, _)| is_rate(key)).find_map(|(_, value)| hertz(value));
        if let Some(rate) = self.preparation.sample_rate.or(fed.map(|(_, rate)| rate)).or_else(own) {
            return Ok(Some(rate));
        }
        for file in configurations(&self.model.files()[0]).into_iter().filter(|file| file.is_file()) {
            let read = std::fs::read(&file).map_err(|error| error.to_string());
            let root = read.and_then(|bytes| modelc_frontend::read_json(&bytes)).map_err(Error::msg);
            let root = root.with_context(|| format!("cannot look for the sample rate in {}", file.display()))?;
            data.files.push(file);
            let objects =
                [&root].into_iter().chain(SECTIONS.map(|section| &root[section])).filter_map(Value::as_object);
            let mut rates = objects.flatten().filter(|(key, _)| is_rate(key));
            if let Some(rate) = rates.find_map(|(_, value)| hertz(&value.to_string())) {
                return Ok(Some(rate));
            }
        }
        Ok(None)
    }
}

/// Piper's is the model's name and `.json`. Hugging Face keeps its files above a folder named `onnx`.
fn configurations(model: &Path) -> Vec<PathBuf> {
    let model = std::path::absolute(model).unwrap_or(model.into());
    let mut own = model.clone().into_os_string();
    own.push(".json");
    let is_nested = model.parent().is_some_and(|folder| folder.ends_with("onnx"));
    let folders = model.ancestors().skip(1).take(if is_nested { 2 } else { 1 });
    [own.into()].into_iter().chain(folders.flat_map(|folder| CONFIGURATIONS.map(|name| folder.join(name)))).collect()
}
