//! `--self-test`: chooses a run, and stores its inputs and outputs with the module.

use crate::error::{Error, Result};
use crate::samples::all_of;
use crate::sizes::Run;
use crate::source::Source;
use crate::streaming::block_sizes;
use crate::{Io, seeded};
use modelc_eval::{Tolerance, cut_into_blocks, run_frames};
use modelc_ir::{Graph, Tensor};
use modelc_loops::{DataRange, Expectation, Module, RunTimeDim, SelfTest};
use modelc_passes::{Compiled, DataEntry};

/// What a dimension that is left to run time is tested near. Larger inputs would mostly cost flash.
const SEEDED_SIZE: usize = 16;
/// That of the widest element.
const ALIGNMENT: usize = 8;
/// Under `--calibrate`, the last bit of a float can move an activation by a step. Right code is then up to this many
/// times as far from the interpreter as that is from the float model.
const ROUNDING_SLACK: f64 = 2.0;

/// One run from fresh state.
pub struct StoredRun {
    inputs: Vec<Tensor>,
    /// Each with its tolerance.
    outputs: Vec<(Tensor, f64)>,
}

/// What the arena needs beyond the tensors, for the outputs of the test.
pub(crate) fn spare_bytes(graph: &Graph, io: Io) -> usize {
    // Of a list of sizes, each is a graph of its own.
    let room = |output: usize| {
        let sizes = [graph].into_iter().chain(&graph.variants).map(|graph| graph[graph.outputs()[output]].bytes());
        sizes.max().unwrap_or(0).next_multiple_of(ALIGNMENT)
    };
    let rooms = (0..graph.outputs().len()).map(room);
    if io == Io::Arena { 0 } else { ALIGNMENT + rooms.sum::<usize>() }
}

impl StoredRun {
    /// Inputs that `samples` does not name are seeded, and the interpreter gives the outputs that `answers` lacks.
    pub fn new(
        source: &Source,
        graph: &Graph,
        samples: &[(String, Tensor)],
        answers: &[(String, Tensor)],
    ) -> Result<Self> {
        // Seeded inputs would lie outside the ranges that were calibrated.
        let calibrated = source.samples.iter().filter_map(|sample| all_of(sample, &graph.input_names));
        let calibrated = calibrated.filter_map(|inputs| match &graph.streaming {
            Some(streaming) => {
                let first = cut_into_blocks(streaming, &inputs, [block_sizes(graph, streaming)[0]]).ok()?.pop()?;
                first.last_steps.is_none().then_some(first.inputs)
            }
            None => Some(inputs),
        });
        let fits = |inputs: &Vec<Tensor>| {
            inputs
                .iter()
                .zip(graph.inputs())
                .all(|(given, &id)| graph[id].is_open() || given.dims() == graph[id].extents())
        };
        let frames = match all_of(samples, &graph.input_names).into_iter().chain(calibrated).find(fits) {
            Some(inputs) => [inputs],
            None => [seeded::inputs(&Run::near(graph, &|_| SEEDED_SIZE)?, 0)],
        };
        let answer = |graph: &Graph| match run_frames(graph, &frames) {
            Ok(mut outputs) => Ok(outputs.remove(0)),
            Err(error) => Err(Error::new(format!("the interpreter cannot give the self-test its outputs: {error}"))
                .help("name a case in place of the model, and its first data set is stored")),
        };
        let of_float_model = || all_of(answers, &graph.output_names).map_or_else(|| answer(graph), Ok);
        let expected = if source.narrows() { answer(&source.narrowed(graph.clone())?)? } else { of_float_model()? };
        let mut outputs: Vec<_> =
            expected.into_iter().map(|want| (Tolerance::Model.allowance(&want)(0.0), want)).collect();
        if source.rounds_activations() {
            for ((tolerance, want), float) in outputs.iter_mut().zip(of_float_model()?) {
                let errors = want.iter().zip(float.iter()).map(|(a, b)| (a.to_f64() - b.to_f64()).abs());
                *tolerance += ROUNDING_SLACK * errors.filter(|error| error.is_finite()).fold(0.0, f64::max);
            }
        }
        let [inputs] = frames;
        Ok(Self { inputs, outputs: outputs.into_iter().map(|(tolerance, want)| (want, tolerance)).collect() })
    }

    /// The module must have been lowered under `--self-test`, so that it has the spare bytes.
    pub fn attach(&self, compiled: &mut Compiled) -> Result<()> {
        let Module { inputs, outputs, sizes, port_offsets, tensor_bytes, data, .. } = &mut compiled.module;
        let tensors = self.inputs.iter().chain(self.outputs.iter().map(|(tensor, _)| tensor));
        let mut stored = Vec::new();
        for (port, tensor) in inputs.iter().chain(&*outputs).zip(tensors) {
            let is_within = tensor.dims().len() == port.dims.len()
                && tensor
                    .dims()
                    .iter()
                    .zip(&port.dims)
                    .all(|(own, most)| own == most || own < most && !sizes.is_empty());
            if tensor.ty() != port.ty || !is_within {
                let (given, taken) =
                    (format!("{}{:?}", tensor.ty(), tensor.dims()), format!("{}{:?}", port.ty, port.dims));
                return Err(Error::new(format!(
                    "the self-test's data for {:?} is {given}, and the model has {taken}",
                    port.name
                )));
            }
            let range = DataRange { offset: data.len().next_multiple_of(ALIGNMENT), bytes: tensor.bytes().len() };
            data.resize(range.offset, 0);
            data.extend_from_slice(tensor.bytes());
            let name = port.name.clone();
            compiled.data.push(DataEntry { name, kind: "self-test", offset: range.offset, bytes: range.bytes });
            stored.push(range);
        }
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);

        let mut end = *tensor_bytes / ALIGNMENT * ALIGNMENT;
        let mut place = |output: usize| match port_offsets {
            Some(offsets) => offsets[inputs.len() + output],
            None => {
                let port = &outputs[output];
                end -= (port.dims.iter().product::<usize>() * port.ty.bytes()).next_multiple_of(ALIGNMENT);
                end
            }
        };
        let expect = |(output, values): (usize, DataRange)| {
            let tolerance = (self.outputs[output].1 as f32).min(f32::MAX);
            Expectation { offset: place(output), values, tolerance }
        };
        let expectations = stored.split_off(inputs.len()).into_iter().enumerate().map(expect).collect();
        let size_of = |dim: &RunTimeDim| {
            let mut axes = dim.dimension.axes.iter();
            axes.find_map(|(input, axis)| {
                Some(self.inputs[inputs.iter().position(|port| port.name == *input)?].dims()[*axis])
            })
        };
        let dims =
            sizes.dims.iter().filter(|dim| !dim.follows_state).filter_map(|dim| Some((dim.offset, size_of(dim)?)));
        let reported = sizes.outputs.iter().map(|size| (size.offset, self.outputs[size.output].0.dims()[size.axis]));
        let test =
            SelfTest { inputs: stored, outputs: expectations, dims: dims.collect(), reported: reported.collect() };
        compiled.module.self_test = Some(test);
        Ok(())
    }
}
