//! What a command was pointed at, a model or a case, and the steps from there to a program.

use crate::case::{self, DataSet};
use anyhow::{Context, Result, bail};
use modelc_build::driver::{Options, Source, write_all_or_nothing};
use modelc_frontend::Imported;
use modelc_harness::{Harness, Program};
use modelc_ir::{Graph, Tensor};
use modelc_passes::Compiled;
use std::path::Path;

/// Tensors with the model's names for them.
pub type Named = Vec<(String, Tensor)>;

pub struct Subject<'a> {
    pub source: Source,
    pub options: &'a Options,
    /// None for a bare model.
    pub data_sets: Vec<DataSet>,
}

impl<'a> Subject<'a> {
    pub fn open(path: &Path, options: &'a Options) -> Result<Self> {
        if !path.is_dir() {
            return Ok(Self { source: Source::read(path, options)?, options, data_sets: Vec::new() });
        }
        let model = case::model_in(path).with_context(|| {
            format!(
                "{} is a folder without model.json, model.onnx or model.tflite\n  help: name the model's file",
                path.display()
            )
        })?;
        Ok(Self { source: Source::read(&model, options)?, options, data_sets: case::data_sets(path)? })
    }

    /// A data set has a file for each input of the model, or for each that `--const` and `--state` leave.
    pub fn samples(&self, data_set: &DataSet) -> Result<Named> {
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

    fn leaves_signature(&self, input: &str) -> bool {
        self.options.constants.iter().chain(&self.options.states).any(|(pattern, _)| match pattern.split_once('*') {
            Some((start, end)) => input.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => pattern == input,
        })
    }

    /// Prints the notes.
    pub fn import(&self, samples: &Named) -> Result<Graph> {
        let imported = self.source.import(samples)?;
        notes(&imported).iter().for_each(|note| eprintln!("note: {note}"));
        Ok(imported.graph)
    }

    /// Prints what is amiss with the tuning file.
    pub fn lower(&self, graph: Graph) -> Result<Compiled> {
        let compiled = self.source.lower(graph, self.options.target.isas(), &mut std::io::stdout())?;
        self.source.tuning_warnings(&compiled).iter().for_each(|warning| eprintln!("warning: {warning}"));
        Ok(compiled)
    }

    /// For the commands that write no source file.
    pub fn write_report(&self, compiled: &Compiled) -> Result<()> {
        Ok(write_all_or_nothing(self.source.report(compiled).as_slice(), &self.source.files)?)
    }

    pub fn compile(&self, compiled: &Compiled, harness: &Harness) -> Result<Program> {
        self.write_report(compiled)?;
        let program = harness.compile(&[&compiled.module])?.remove(0)?;
        if !program.warnings().is_empty() {
            eprintln!("warning: the compiler says of the generated code:\n{}", program.warnings());
        }
        Ok(program)
    }
}

pub fn notes(imported: &Imported) -> Vec<String> {
    let taken =
        imported.taken.iter().map(|input| format!("input {input:?} decides a shape, so its data is a constant"));
    imported.notes.iter().cloned().chain(taken).collect()
}

pub fn find<'a>(tensors: &'a Named, name: &str) -> Option<&'a Tensor> {
    tensors.iter().find(|(other, _)| other == name).map(|(_, tensor)| tensor)
}

/// The interpreter's outputs for each frame of inputs, with the state carried from one to the next.
pub fn interpret(graph: &Graph, frames: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>> {
    let mut states = initial_states(graph);
    let run = |inputs: &Vec<Tensor>| {
        let mut outputs = modelc_eval::run(graph, &[&inputs[..], &states].concat())?;
        states = outputs.split_off(graph.output_names.len());
        Ok(outputs)
    };
    frames.iter().map(run).collect()
}

pub fn initial_states(graph: &Graph) -> Vec<Tensor> {
    let values = graph.body.params[graph.input_names.len()..].iter().map(|&id| &graph[id]);
    let least = |value: &modelc_ir::Value| value.shape.iter().map(|dim| dim.bounds().0 as usize).collect::<Vec<_>>();
    let states = graph.states.iter().zip(values);
    states
        .map(|(state, value)| state.initial.clone().unwrap_or_else(|| Tensor::zeros(value.ty, least(value))))
        .collect()
}
