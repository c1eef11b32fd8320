//! What the commands do under `--stream`, where their data is whole signals and the model takes blocks.

use crate::display::duration;
use crate::sound_file::sound_file;
use crate::subject::Subject;
use crate::terminal::{self, working};
use anyhow::{Result, ensure};
use modelc_build::driver::block_sizes;
use modelc_eval::{cut_into_blocks, join_blocks, run_blocks};
use modelc_harness::{Harness, Timing};
use modelc_ir::{Graph, Op, Quantization, Scalar, Streaming, Tensor, Track};
use serde_json::{Value, json};
use std::sync::Arc;

/// For a real-time factor, where nothing tells the rate.
const USUAL_RATE: u32 = 48_000;

/// The signals' length at the leading input. They must have the axes, and the lengths, that the blocks are cut from.
pub fn length_of(graph: &Graph, streaming: &Streaming, signals: &[Tensor]) -> Result<usize> {
    let length = signals[streaming.leader].dims().get(streaming.leading().axis).copied().unwrap_or(0);
    for (number, track) in streaming.inputs.iter().enumerate() {
        let Some(track) = track else { continue };
        let (mut dims, given) = (graph[graph.inputs()[number]].extents(), signals[number].dims());
        dims[track.axis] = streaming.steps(track, length);
        ensure!(
            dims == given,
            "input {:?} is {given:?}, and the signal's length makes it {dims:?}",
            graph.input_names[number]
        );
    }
    Ok(length)
}

/// The outputs for whole signals, from the generated code or else from the interpreter.
pub fn run(subject: &Subject, graph: Graph, signals: Vec<Tensor>, harness: Option<&Harness>) -> Result<Vec<Tensor>> {
    let streaming = &graph.streaming.clone().expect("the model streams");
    let signals = completed(&graph, streaming, signals)?;
    let calls = cut_into_blocks(streaming, &signals, std::iter::repeat(block_sizes(&graph, streaming)[0]))?;
    let answers = match harness {
        Some(harness) => {
            let program = subject.compile(&subject.lower(graph)?, harness)?;
            working("running", || program.run_blocks(&calls))?
        }
        None => {
            let graph = if subject.source.narrows() { subject.source.narrowed(graph)? } else { graph };
            working("interpreting", || run_blocks(&graph, streaming, &calls))?
        }
    };
    Ok(join_blocks(streaming, &answers)?)
}

/// With silence after them, if the model cannot end where they do.
fn completed(graph: &Graph, streaming: &Streaming, signals: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let length = length_of(graph, streaming, &signals)?;
    let complete = length.next_multiple_of(streaming.length_multiple);
    if complete == length {
        return Ok(signals);
    }
    terminal::note(format_args!("the signal has {length} steps, and gets silence up to {complete}"));
    let padded = |(number, signal): (usize, Tensor)| {
        let (Some(track), port) = (&streaming.inputs[number], &graph[graph.inputs()[number]]) else {
            return Ok(signal);
        };
        let (before, mut after) = (vec![0; port.rank()], vec![0; port.rank()]);
        after[track.axis] = streaming.steps(track, complete) - signal.dims()[track.axis];
        let silence = Scalar::from_i128(port.ty, port.quantization.as_ref().map_or(0, |own| own.zero_points[0].into()));
        Ok(modelc_eval::apply(&Op::Pad { before, after }, &[signal, Tensor::scalar(silence)])?.remove(0))
    };
    signals.into_iter().enumerate().map(padded).collect()
}

/// For each output, its WAV file if it is a sound. `rate` is the leading input's.
pub fn sounds<'a>(
    streaming: &Streaming,
    outputs: impl Iterator<Item = ((&'a String, &'a Tensor), &'a Option<Arc<Quantization>>)>,
    rate: u32,
    scale: Option<f32>,
) -> Vec<Option<Vec<u8>>> {
    let sound = |(((name, tensor), quantization), track): (((&String, _), &Option<Arc<_>>), &Option<Track>)| {
        let own_rate = (rate as usize * track.as_ref()?.rate + streaming.grain / 2) / streaming.grain;
        let file = sound_file(tensor, track.as_ref()?.axis, own_rate, quantization.as_deref(), scale)?;
        if file.clipped > 0 {
            terminal::warning(format_args!(
                "output {name:?} has {} samples beyond -1 to 1, which its WAV file clips; its .npy file has them",
                file.clipped
            ));
        }
        Some(file.bytes)
    };
    outputs.zip(&streaming.outputs).map(sound).collect()
}

/// A block's time against the time that it lasts.
pub struct RealTime<'a> {
    pub timing: &'a Timing,
    pub steps: usize,
    /// None if nothing tells it.
    pub rate: Option<u32>,
}

impl RealTime<'_> {
    fn block_seconds(&self) -> f64 {
        self.steps as f64 / f64::from(self.rate.unwrap_or(USUAL_RATE))
    }

    pub fn add_to(&self, result: &mut Value) {
        let &Timing { median, rare, max, .. } = self.timing;
        result["steps"] = json!(self.steps);
        result["sample_rate"] = json!(self.rate.unwrap_or(USUAL_RATE));
        result["real_time_factor"] = json!(median / self.block_seconds());
        result["p999_seconds"] = json!(rare);
        result["worst_seconds"] = json!(max);
        result["worst_real_time_factor"] = json!(max / self.block_seconds());
    }

    pub fn lines(&self) -> String {
        let (&Timing { median, rare, max, .. }, block) = (self.timing, self.block_seconds());
        let (rate, source) = self.rate.map_or((USUAL_RATE, "; --sample-rate gives another rate"), |rate| (rate, ""));
        format!(
            "real-time factor {:.4} ({} steps last {} at {rate} Hz{source})\n\
             worst call {}, {:.1}% of its block; 999 in 1,000 take at most {}",
            median / block,
            self.steps,
            duration(block),
            duration(max),
            100.0 * max / block,
            duration(rare)
        )
    }
}
