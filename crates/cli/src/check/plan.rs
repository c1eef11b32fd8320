//! What checking one model takes: the modules to compile, and for each the inputs and the right outputs.

use super::layers::Layers;
use super::reference::References;
use crate::case::DataSet;
use crate::inputs;
use crate::streaming::length_of;
use crate::subject::{Named, Subject, find, interpret};
use anyhow::{Context, Result, ensure};
use modelc_build::Options;
use modelc_build::driver::{Run, block_sizes, kept_layers, notes, seeded_inputs};
use modelc_eval::{Tolerance, cut_into_blocks};
use modelc_harness::{Failure, contain_panic};
use modelc_ir::{BlockCall, Dimension, Graph, Streaming, Tensor};
use modelc_loops::Module;
use modelc_passes::Narrowed;
use std::path::Path;

/// Below this, a model is an operator or a few, and each value can be held to its own size.
const SMALL_MODEL_BYTES: u64 = 64 << 10;
/// Enough to show that a state is carried, and carried again.
const STATEFUL_FRAMES: u64 = 3;

pub struct Plan {
    pub variants: Vec<Variant>,
    pub references: References,
    /// Whether another program gave the expected outputs, and not the interpreter.
    pub has_stored_outputs: bool,
    by_layer: bool,
    /// Of the first variant.
    pub layers: Option<Layers>,
    pub notes: Vec<String>,
    /// The layers that calibration kept float, in words.
    pub kept: Option<String>,
}

/// The model compiled for some of its data sets: those that agree in shapes and in the inputs that decide one.
pub struct Variant {
    pub module: Module,
    pub trials: Vec<Trial>,
    /// The model as options have changed it, which the code is then held to.
    pub narrowed: Option<(Graph, Narrowed)>,
}

/// Runs that start from fresh state.
pub struct Trial {
    pub name: String,
    pub frames: Vec<Vec<Tensor>>,
    pub expected: Vec<Vec<Tensor>>,
    /// Under `--stream`, the runs and flushes. Their joined outputs are then all that is expected.
    pub calls: Vec<BlockCall>,
}

impl Trial {
    /// From one run over whole signals, with blocks of each size in turn.
    fn in_blocks(self, graph: &Graph, streaming: &Streaming) -> Result<Self> {
        let (length, multiple) = (length_of(graph, streaming, &self.frames[0])?, streaming.length_multiple);
        let name = &self.name;
        ensure!(
            length % multiple == 0,
            "{name} has {length} steps, and this stream ends only at a multiple of {multiple}"
        );
        let calls = cut_into_blocks(streaming, &self.frames[0], block_sizes(graph, streaming).into_iter().cycle())?;
        let frames = calls.iter().filter(|call| call.last_steps.is_none()).map(|call| call.inputs.clone()).collect();
        Ok(Self { frames, calls, ..self })
    }
}

impl Plan {
    pub fn new(path: &Path, options: &Options, tolerance: Option<Tolerance>, by_layer: bool) -> Result<Self, Failure> {
        let plan = contain_panic(|| {
            let subject = Subject::open(path, options)?;
            let bytes: u64 = subject.source.files.iter().flat_map(|file| file.metadata()).map(|file| file.len()).sum();
            let usual = if bytes < SMALL_MODEL_BYTES { Tolerance::Element } else { Tolerance::Model };
            let references = References {
                tolerance: tolerance.unwrap_or(usual),
                rounds_activations: subject.source.rounds_activations(),
                max_error: options.allowed_error(),
            };
            let mut plan = Self {
                variants: Vec::new(),
                references,
                has_stored_outputs: false,
                by_layer,
                layers: None,
                notes: Vec::new(),
                kept: None,
            };
            if subject.data_sets.is_empty() { plan.add_seeded(&subject) } else { plan.add_data_sets(&subject) }?;
            anyhow::Ok(plan)
        });
        plan?.map_err(|error| Failure::Refused(format!("{error:#}")))
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.variants.iter().map(|variant| &variant.module).chain(self.layers.iter().map(|layers| &layers.module))
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn add_variant(&mut self, subject: &Subject, graph: Graph, trial: Trial) -> Result<()> {
        let narrowed = subject.source.narrows().then(|| subject.source.narrowed(graph.clone())).transpose()?;
        // What is calibrated streams as integers alone, and each size of a list has other states than the pinned model.
        let has_float_layers =
            graph.streaming.is_none() || subject.options.calibrate.is_none() && graph.variants.is_empty();
        if self.by_layer && has_float_layers && self.variants.is_empty() {
            self.layers = Some(Layers::new(subject, &graph, narrowed.as_ref(), &trial)?);
        }
        let compiled = subject.source.lower(graph, subject.options.target.isas(), &mut std::io::stdout())?;
        subject.source.tuning_warnings(&compiled).into_iter().for_each(|warning| self.note(warning));
        if self.variants.is_empty() {
            subject.write_report(&compiled)?;
            self.kept = compiled.accuracy.as_ref().and_then(kept_layers).map(|layers| format!("kept float: {layers}"));
        }
        let narrowed = narrowed.map(|graph| (graph, compiled.narrowed));
        self.variants.push(Variant { module: compiled.module, trials: vec![trial], narrowed });
        Ok(())
    }

    fn add_seeded(&mut self, subject: &Subject) -> Result<()> {
        let imported = subject.source.import(&[])?;
        self.notes = notes(&imported);
        if let Some(streaming) = &imported.graph.streaming {
            let whole = self.signal_trials(subject, &imported.graph, streaming)?;
            let trials = whole.into_iter().map(|trial| trial.in_blocks(&imported.graph, streaming));
            let trials = trials.collect::<Result<_>>()?;
            return self.add_trials(subject, imported.graph, trials);
        }
        if let Some(trials) = calibration_trials(subject, &imported.graph) {
            self.note("the inputs are samples that chose the float layers; a case with others is a harder test".into());
            return self.add_trials(subject, imported.graph, trials);
        }
        if self.references.max_error.take().is_some() {
            self.note("the samples have other shapes, so the inputs are seeded; --max-error needs a case".into());
        }
        let (graph, mut trials) = (imported.graph, Vec::<Trial>::new());
        let odd = |one: &Dimension| ((2 * one.symbol.least + one.symbol.most) / 3) | 1;
        let aims: [&dyn Fn(&Dimension) -> usize; 3] = [&odd, &|one| one.symbol.least, &|one| one.symbol.most];
        for aim in aims {
            let mut run = Run::near(&graph, aim)?;
            let (name, mut frames) = (format!("seeded inputs{}", run.suffix()), vec![seeded_inputs(&run, 0)]);
            if trials.iter().any(|trial| trial.name == name) {
                continue;
            }
            for seed in (1..STATEFUL_FRAMES).filter(|_| !graph.states.is_empty()) {
                // A state that grows may be full by now.
                let Ok(next) = run.next(&graph, aims[seed as usize % 2]) else { break };
                frames.push(seeded_inputs(&next, seed));
                run = next;
            }
            let expected = interpret(&graph, &frames).context("the interpreter cannot run it on seeded inputs")?;
            trials.push(Trial { name, frames, expected, calls: Vec::new() });
        }
        self.add_trials(subject, graph, trials)
    }

    /// Whole signals, with the interpreter's outputs for the model as it was before the rewrite.
    fn signal_trials(&mut self, subject: &Subject, graph: &Graph, streaming: &Streaming) -> Result<Vec<Trial>> {
        let trial = |name: String, whole: &Graph, inputs: Vec<Tensor>| {
            let frames = vec![inputs];
            let expected = interpret(whole, &frames).context("the interpreter cannot run it on a whole signal")?;
            anyhow::Ok(Trial { name, frames, expected, calls: Vec::new() })
        };
        let mut trials = Vec::new();
        for sample in subject.source.measured_samples() {
            let (whole, name) = (subject.source.import_whole(sample)?.graph, "calibration samples".into());
            trials.push(trial(name, &whole, inputs::arguments(&whole, sample)?)?);
        }
        if !trials.is_empty() {
            return Ok(trials);
        }
        // Every history fills twice, and the signal ends within a block if the model allows that.
        let (grain, block) = (streaming.grain, block_sizes(graph, streaming)[0]);
        let delay = streaming.outputs.iter().flatten().map(|track| track.delay.div_ceil(track.rate)).max().unwrap_or(0);
        let least = (2 * streaming.memory + delay + 2) * grain + 3 * block;
        let lengths = [least + 1, least].into_iter().chain(least + 2..least + grain);
        let mut lengths = lengths.filter(|length| length % streaming.length_multiple == 0);
        let imported = lengths.find_map(|length| subject.source.import_whole_at(length).ok());
        let whole = imported.map_or_else(|| subject.source.import_whole_at(least), Ok)?.graph;
        let inputs = seeded_inputs(&Run::near(&whole, &|_| 0)?, 0);
        let length = inputs[streaming.leader].dims()[streaming.leading().axis];
        Ok(vec![trial(format!("a seeded signal of {length} steps"), &whole, inputs)?])
    }

    fn add_trials(&mut self, subject: &Subject, graph: Graph, mut trials: Vec<Trial>) -> Result<()> {
        self.add_variant(subject, graph, trials.remove(0))?;
        self.variants[0].trials.extend(trials);
        Ok(())
    }

    fn add_data_sets(&mut self, subject: &Subject) -> Result<()> {
        let mut keys = Vec::new();
        for data_set in &subject.data_sets {
            let samples = subject.samples(data_set)?;
            let imported = subject.source.import(&samples)?;
            notes(&imported).into_iter().for_each(|note| self.note(note));
            let (graph, streaming) = (&imported.graph, &imported.graph.streaming);
            let trial = match streaming {
                Some(streaming) => {
                    let whole = subject.source.import_whole(&samples)?.graph;
                    self.trial(subject, data_set, &whole, &samples)?.in_blocks(graph, streaming)?
                }
                None => self.trial(subject, data_set, graph, &samples)?,
            };
            let pinned = |(name, tensor): &(String, Tensor)| {
                let position = graph.input_names.iter().position(|input| input == name);
                let time =
                    streaming.as_ref().zip(position).and_then(|(own, input)| Some(own.inputs[input].as_ref()?.axis));
                let is_open = |axis| {
                    time == Some(axis)
                        || graph.sizes.dimensions.iter().any(|one| one.axes.contains(&(name.clone(), axis)))
                };
                let dims: Vec<_> =
                    tensor.dims().iter().enumerate().map(|(axis, &size)| (!is_open(axis)).then_some(size)).collect();
                (dims, imported.taken.contains(name).then(|| tensor.clone()))
            };
            let key: Vec<_> = samples.iter().map(pinned).collect();
            match keys.iter().position(|other| *other == key) {
                Some(variant) => self.variants[variant].trials.push(trial),
                None => {
                    self.add_variant(subject, imported.graph, trial)?;
                    keys.push(key);
                }
            }
        }
        Ok(())
    }

    /// The interpreter answers where the options ask for something that the data does not hold.
    fn trial(&mut self, subject: &Subject, data_set: &DataSet, graph: &Graph, samples: &Named) -> Result<Trial> {
        let frames = vec![inputs::arguments(graph, samples)?];
        let stored = subject.answers(data_set, graph)?.unwrap_or_else(|why| {
            self.note(format!("{why}, so the interpreter gives the outputs"));
            Named::new()
        });
        self.has_stored_outputs |= !stored.is_empty();
        let mut interpreted = Vec::new();
        if let Some(name) = graph.output_names.iter().find(|name| find(&stored, name).is_none()) {
            if !stored.is_empty() {
                self.note(format!("the data has no output {name:?}, so the interpreter gives it"));
            }
            interpreted = interpret(graph, &frames)?.remove(0);
        }
        let outputs = graph.output_names.iter().enumerate();
        let expected = outputs.map(|(position, name)| find(&stored, name).unwrap_or_else(|| &interpreted[position]));
        Ok(Trial { name: data_set.name(), expected: vec![expected.cloned().collect()], frames, calls: Vec::new() })
    }
}

/// Seeded inputs would lie outside the ranges that were calibrated. None unless the model, as it is built, takes them.
fn calibration_trials(subject: &Subject, graph: &Graph) -> Option<Vec<Trial>> {
    let samples = subject.source.measured_samples();
    let trial = |samples: &[Named]| {
        let frames: Vec<_> =
            samples.iter().map(|sample| inputs::arguments(graph, sample).ok()).collect::<Option<_>>()?;
        Some(Trial {
            name: "calibration samples".into(),
            expected: interpret(graph, &frames).ok()?,
            frames,
            calls: Vec::new(),
        })
    };
    let sequences = samples.chunks(if graph.states.is_empty() { 1 } else { samples.len().max(1) });
    sequences.map(trial).collect::<Option<Vec<_>>>().filter(|trials| !trials.is_empty())
}
