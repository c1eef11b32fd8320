//! What a command was pointed at, a model or a case, and the steps from there to a program.

use crate::case::{self, DataSet};
use crate::terminal::{self, working};
use anyhow::{Context, Result, bail};
use modelc_build::Options;
use modelc_build::driver::{Source, is_checkpoint, notes, this_cpu};
use modelc_eval::initial_states;
use modelc_frontend::PixelInput;
use modelc_harness::{Cache, Harness, Program};
use modelc_ir::{Graph, Tensor};
use modelc_passes::Compiled;
use std::path::{Path, PathBuf};

const CACHE_BYTES: u64 = 2 << 30;
const WEIGHTS_CACHE_BYTES: u64 = 16 << 30;

/// Tensors with the model's names for them.
pub type Named = Vec<(String, Tensor)>;

pub struct Subject<'a> {
    pub source: Source,
    pub options: &'a Options,
    /// None for a bare model.
    pub data_sets: Vec<DataSet>,
    /// The user's files that the command was given. No output may replace one.
    pub protected: Vec<PathBuf>,
}

impl<'a> Subject<'a> {
    pub fn open(path: &Path, options: &'a Options) -> Result<Self> {
        let subject = Self::open_for_inputs(path, options)?;
        subject.source.require_preparation_used()?;
        Ok(subject)
    }

    /// The options for pictures and sound may be meant for `--input`.
    pub fn open_for_inputs(path: &Path, options: &'a Options) -> Result<Self> {
        let work = if options.calibrate.is_some() { "calibrating" } else { "reading" };
        let read = |model: &Path| working(work, || Source::read(model, options));
        let path = &crate::hub::resolve(path)?;
        if !path.is_dir() || is_for_text(path) {
            return Self::new(read(path)?, options, Vec::new());
        }
        let model = case::model_in(path).with_context(|| {
            format!(
                "{} is a folder without model.json, model.onnx, model.tflite or config.json\n  help: name the model's file",
                path.display()
            )
        })?;
        Self::new(read(&model)?, options, case::data_sets(path)?)
    }

    pub fn new(source: Source, options: &'a Options, data_sets: Vec<DataSet>) -> Result<Self> {
        let data = data_sets.iter().map(DataSet::files).collect::<Result<Vec<_>>>()?;
        let protected = [source.files.clone(), data.concat()].concat();
        Ok(Self { source, options, data_sets, protected })
    }

    pub fn pixel_input(&self, name: &str) -> Option<&PixelInput> {
        self.source.pixels.iter().find(|input| input.name == name)
    }

    /// Where `--input-format` asks for pixels and the data is the model's own, they are the nearest to it.
    pub fn samples(&self, data_set: &DataSet) -> Result<Named> {
        let as_pixels = |(name, tensor): (String, Tensor)| {
            let nearest = self.pixel_input(&name).and_then(|input| input.nearest_pixels(&tensor));
            (name, nearest.map_or(tensor, |(pixels, _)| pixels))
        };
        Ok(self.stored_inputs(data_set)?.into_iter().map(as_pixels).collect())
    }

    /// The data set's outputs by name, or else why they do not answer what the graph is asked.
    pub fn answers(&self, data_set: &DataSet, graph: &Graph) -> Result<Result<Named, &'static str>> {
        let (inputs, outputs) = (self.stored_inputs(data_set)?, data_set.outputs()?);
        // There is a file for each output of the model, or for each that `--output` and `--state` leave.
        let declared: Vec<_> = self.source.model.outputs().iter().map(|output| output.name.clone()).collect();
        let Some(names) = [&declared, &graph.output_names].into_iter().find(|names| names.len() == outputs.len())
        else {
            bail!("{} has {} output(s), but the model gives {declared:?}", data_set.folder.display(), outputs.len())
        };
        let mut states = graph.states.iter().zip(initial_states(graph));
        if states.any(|(state, initial)| find(&inputs, &state.name).is_some_and(|sample| *sample != initial)) {
            return Ok(Err("the data starts from a state that is not fresh"));
        }
        if inputs.iter().filter_map(|(name, own)| self.pixel_input(name)?.nearest_pixels(own)).any(|(_, exact)| !exact)
        {
            return Ok(Err("no pixels give just the data's inputs"));
        }
        Ok(Ok(names.iter().cloned().zip(outputs).collect()))
    }

    /// A data set has a file for each input of the model, or for each that `--const` and `--state` leave.
    fn stored_inputs(&self, data_set: &DataSet) -> Result<Named> {
        let declared = self.source.model.inputs();
        let mut names: Vec<_> = declared.iter().map(|input| input.name.clone()).collect();
        // The importer has the better words for a model that takes strings or sequences.
        let tensors =
            data_set.inputs().or_else(|unreadable| match declared.iter().any(|input| input.ty.is_none()) {
                true => self.source.import(&[]).map_err(anyhow::Error::from).and(Err(unreadable)),
                false => Err(unreadable),
            })?;
        if tensors.len() != names.len() {
            names.retain(|name| !self.leaves_signature(name));
        }
        if tensors.len() != names.len() {
            bail!("{} has {} input(s), but the model takes {names:?}", data_set.folder.display(), tensors.len());
        }
        Ok(names.into_iter().zip(tensors).collect())
    }

    /// Those of the first data set, if there is one.
    pub fn first_samples(&self) -> Result<Named> {
        self.data_sets.first().map_or(Ok(Vec::new()), |data_set| self.samples(data_set))
    }

    pub fn leaves_signature(&self, input: &str) -> bool {
        let mut patterns = self.options.constants.iter().chain(&self.options.states);
        patterns.any(|(pattern, _)| modelc_frontend::starred_part(pattern, input).is_some())
    }

    /// Prints the notes.
    pub fn import(&self, samples: &Named) -> Result<Graph> {
        let imported = working("importing", || self.source.import(samples))?;
        notes(&imported).iter().for_each(terminal::note);
        Ok(imported.graph)
    }

    /// Prints what is amiss with the tuning file.
    pub fn lower(&self, graph: Graph) -> Result<Compiled> {
        let compiled =
            working("optimising", || self.source.lower(graph, self.options.target.isas(), &mut std::io::stdout()))?;
        self.source.tuning_warnings(&compiled).iter().for_each(terminal::warning);
        Ok(compiled)
    }

    /// For the commands that write no source file.
    pub fn write_report(&self, compiled: &Compiled) -> Result<()> {
        crate::overwriting::write(self.source.report(compiled).as_slice(), &self.protected)
    }

    pub fn compile(&self, compiled: &Compiled, harness: &Harness) -> Result<Program> {
        self.write_report(compiled)?;
        let harness = Harness { cache: cache(), ..harness.clone() };
        let program = working("compiling", || harness.compile(&[&compiled.module]))?.remove(0)?;
        pass_on_warnings(program.warnings());
        Ok(program)
    }
}

/// Those of the user's compiler, if it has any.
pub fn pass_on_warnings(warnings: &str) {
    if !warnings.is_empty() {
        terminal::warning(format_args!("the compiler says of the generated code:\n{warnings}"));
    }
}

/// Whether it is a checkpoint. A folder with a model and data for it is a case, whatever else it holds.
pub fn is_for_text(path: &Path) -> bool {
    let is_case = case::model_in(path).is_some_and(|model| {
        let has_data = case::data_sets(path).is_ok_and(|sets| !sets.is_empty());
        has_data || !model.ends_with("model.onnx") || !path.join("tokenizer.json").exists()
    });
    is_checkpoint(path) && !is_case
}

pub fn find<'a>(tensors: &'a Named, name: &str) -> Option<&'a Tensor> {
    tensors.iter().find(|(other, _)| other == name).map(|(_, tensor)| tensor)
}

/// The interpreter's outputs for each frame of inputs, with the state carried from one to the next.
pub fn interpret(graph: &Graph, frames: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>> {
    Ok(working("interpreting", || modelc_eval::run_frames(graph, frames))?)
}

/// None if the user has turned it off, or has no folder for caches.
pub fn cache() -> Option<Cache> {
    let folder = match std::env::var_os("MODELC_CACHE") {
        Some(named) => Some(named.into()).filter(|folder: &PathBuf| !folder.as_os_str().is_empty()),
        None => dirs::cache_dir().map(|caches| caches.join("modelc")),
    };
    Some(Cache { folder: folder?, most_bytes: CACHE_BYTES, machine: this_cpu().unwrap_or_default() })
}

/// A folder of the cache for models that may be far larger than the others.
pub fn cache_for_weights(name: &str) -> Option<Cache> {
    cache().map(|cache| Cache { folder: cache.folder.join(name), most_bytes: WEIGHTS_CACHE_BYTES, ..cache })
}
