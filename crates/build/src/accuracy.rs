//! What a build says of the error that `--weights` or `--calibrate` causes.

use crate::error::Result;
use crate::samples::all_of;
use crate::seeded;
use crate::sizes::Run;
use modelc_eval::percent;
use modelc_ir::{Graph, Tensor};
use modelc_passes::{Accuracy, OutputError, Trial};
use serde_json::{Value, json};

/// What a dimension that is left to run time is measured near. A language model then costs little more than its weights.
const SEEDED_SIZE: usize = 8;
const SEEDS: u64 = 16;
/// Of a model with more, only the worst are printed.
const SHOWN_OUTPUTS: usize = 4;

/// How long a build may spend on measuring the error of `--weights`.
#[derive(Clone, Copy)]
pub enum Patience {
    /// Some seconds of optimised code.
    Command,
    /// As long in a build script, which is seldom optimised.
    BuildScript,
}

/// On `samples` if they have every input, or else on seeded inputs.
pub(crate) fn trial(graph: &Graph, samples: &[(String, Tensor)], patience: Patience) -> Result<Trial> {
    let most_work = if let Patience::Command = patience { 1 << 31 } else { 1 << 25 };
    if let Some(inputs) = all_of(samples, &graph.input_names) {
        return Ok(Trial { inputs: "the first data set".into(), frames: vec![inputs], most_work });
    }
    let run = Run::near(graph, &|_| SEEDED_SIZE)?;
    // A state that grows would change the sizes of later runs, and large inputs get one run anyway.
    let is_large = run.graph.inputs().iter().any(|&input| run.graph[input].elements() > 1 << 14);
    let seeds = if is_large || graph.carried_sizes().next().is_some() { 1 } else { SEEDS };
    let frames = (0..seeds).map(|seed| seeded::inputs(&run, seed)).collect();
    Ok(Trial { inputs: format!("seeded inputs{}", run.suffix()), frames, most_work })
}

/// Each with its heading.
pub fn lines(accuracy: &Accuracy) -> Vec<(&'static str, String)> {
    let mut outputs = Vec::from_iter(&accuracy.outputs);
    outputs.sort_by(|a, b| b.distance.rms().total_cmp(&a.distance.rms()));
    let line = |OutputError { name, distance, is_indirect }: &OutputError| {
        let (rms, tensor) = (percent(distance.rms()), if *is_indirect { "the floats behind output" } else { "output" });
        ("error", format!("{rms} rms in {tensor} {name:?} against the float model, on {}", accuracy.inputs))
    };
    let mut lines: Vec<_> = outputs.iter().copied().take(SHOWN_OUTPUTS).map(line).collect();
    if outputs.len() > SHOWN_OUTPUTS {
        lines.push(("error", format!("no more in the other {} output(s)", outputs.len() - SHOWN_OUTPUTS)));
    }
    lines.extend(accuracy.unmeasured.iter().map(|(why, rms)| {
        ("error", format!("{} rms in the weights; the outputs are left to `modelc check`, since {why}", percent(*rms)))
    }));
    lines.extend(kept_layers(accuracy).map(|layers| ("kept float", layers)));
    lines
}

pub fn kept_layers(Accuracy { kept, layers, .. }: &Accuracy) -> Option<String> {
    (!kept.is_empty()).then(|| format!("{} of {layers} layers: {}", kept.len(), kept.join(", ").escape_debug()))
}

/// The report's list of errors.
pub(crate) fn json(accuracy: &Accuracy) -> Value {
    let error = |OutputError { name, distance, .. }: &OutputError| json!({"output": name, "rms": distance.rms(), "largest": distance.largest()});
    accuracy.outputs.iter().map(error).collect()
}
