//! `--input NAME=FILE`: reads the tensors, and fits them to what the model declares.

use crate::subject::{Named, Subject, find};
use crate::terminal;
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use clap::Args;
use modelc_build::Options;
use modelc_build::driver::{Run, seeded_inputs};
use modelc_frontend::{Declared, DeclaredDim};
use modelc_inputs::{Data, Kind, is_rate};
use modelc_ir::{Dimension, ElementType, Graph, Tensor};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Inputs {
    /// An input's data, as npy, pb, JSON, CSV, PNG, JPEG, WAV, FLAC, MP3 or Ogg. NAME= may be left out for the only input, or a JSON object of inputs
    #[arg(long = "input", value_name = "NAME=FILE")]
    files: Vec<String>,
}

impl Inputs {
    /// The files, unless one is given to an input by name or holds a tensor.
    pub fn sounds(&self) -> Option<&[String]> {
        let is_sound = |text: &String| {
            let is_named = text.contains('=') && !Path::new(text).exists();
            !is_named && Kind::by_name(text.as_ref()).is_none_or(|kind| kind == Kind::Sound)
        };
        self.files.iter().all(is_sound).then_some(&self.files)
    }

    /// The file, if there is just one and it is a table for all of the model's inputs.
    pub fn table(&self, subject: &Subject) -> Option<&Path> {
        let ([text], declared) = (&self.files[..], subject.source.model.inputs()) else { return None };
        let file = match &declared[..] {
            _ if Path::new(text).exists() || !text.contains('=') => text,
            [_] => split(text, &declared).ok()?.1,
            _ => return None,
        };
        let is_whole =
            subject.source.model.schema().is_some() && declared.iter().all(|own| !subject.leaves_signature(&own.name));
        Some(Path::new(file)).filter(|file| is_whole && Kind::by_name(file) == Some(Kind::Table))
    }

    /// Those of the first run.
    pub fn read(&self, subject: &Subject) -> Result<Named> {
        Ok(self.read_runs(subject)?.0.swap_remove(0))
    }

    /// The given files, and for the other inputs a case's first data set. A long sound takes several runs.
    /// Also gives the rate of each sound, by its input.
    pub fn read_runs(&self, subject: &Subject) -> Result<(Vec<Named>, BTreeMap<String, u32>)> {
        let (mut assigned, mut first) = (self.assigned(subject)?, subject.first_samples()?);
        // Sound is resampled to what such an input says.
        assigned.sort_by_key(|(input, _)| !is_rate(&input.name));
        let (mut sounds, mut rates, mut is_prepared) = (Vec::new(), BTreeMap::new(), false);
        for (position, &(input, file)) in assigned.iter().enumerate() {
            let name = &input.name;
            ensure!(assigned[..position].iter().all(|(other, _)| other.name != *name), "input {name:?} is given twice");
            let input = &subject.source.in_files(input);
            let data = subject.source.read_input(file.as_ref(), input, &first)?;
            data.notes.iter().for_each(terminal::note);
            data.warnings.iter().for_each(terminal::warning);
            let tensor = fit(&data, input).with_context(|| format!("{file} does not suit input {name:?}"))?;
            first.retain(|(other, _)| other != name);
            first.push((name.clone(), tensor));
            rates.extend(data.rate.map(|rate| (name.clone(), rate)));
            is_prepared |= data.kind.is_media();
            sounds.extend((data.kind == Kind::Sound).then_some((name, data.pieces)));
        }
        if !is_prepared {
            subject.source.require_preparation_used()?;
        }
        let count = sounds.first().map_or(1, |(_, pieces)| pieces.len());
        if let Some((name, pieces)) = sounds.iter().find(|(_, pieces)| pieces.len() != count) {
            let (other, own) = (sounds[0].0, pieces.len());
            bail!(
                "input {other:?} has sound for {count} run(s), and input {name:?} for {own}\n  help: give them one length"
            );
        }
        let of_run = |run: usize, (name, tensor): &(String, Tensor)| {
            let sound = sounds.iter().find(|(other, _)| *other == name).filter(|_| run > 0);
            (name.clone(), sound.map_or(tensor, |(_, pieces)| &pieces[run]).clone())
        };
        Ok(((0..count).map(|run| first.iter().map(|one| of_run(run, one)).collect()).collect(), rates))
    }

    /// The rate of the sound that this input is given, if it is given one.
    pub fn sound_rate(&self, subject: &Subject, name: &str) -> Result<Option<u32>> {
        let Some((input, file)) = self.assigned(subject)?.into_iter().find(|(input, _)| input.name == name) else {
            return Ok(None);
        };
        Ok(subject.source.read_input(file.as_ref(), &subject.source.in_files(input), &[])?.rate)
    }

    /// The graph and its inputs in order, of which those that have no data are seeded.
    /// `sizes` overrule a case's data; a dimension that nothing decides has its largest size.
    pub fn import_for_timing(&self, subject: &Subject, sizes: &[(String, usize)]) -> Result<(Graph, Vec<Tensor>)> {
        let mut samples = self.read(subject)?;
        let graph = subject.import(&samples)?;
        // A whole signal is no block.
        for (name, track) in
            graph.input_names.iter().zip(graph.streaming.iter().flat_map(|streaming| &streaming.inputs))
        {
            samples.retain(|(other, _)| other != name || track.is_none());
        }
        self.require_used(subject, &graph)?;
        let mut asked = Vec::new();
        for (name, size) in sizes {
            let is_named = |one: &&Dimension| {
                one.symbol.name == *name || one.axes.iter().any(|(input, axis)| format!("{input}:{axis}") == *name)
            };
            let dimension = graph.sizes.dimensions.iter().find(is_named);
            let dimension =
                dimension.with_context(|| format!("--size {name}: no dimension of that name is left to run time"))?;
            asked.push((dimension, *size));
        }
        if !asked.is_empty() {
            ensure!(self.files.is_empty(), "--size and --input both decide the sizes\n  help: leave one out");
            samples.clear();
        }
        let aim = |one: &Dimension| {
            let in_data = one.axes.iter().find_map(|(input, axis)| find(&samples, input)?.dims().get(*axis).copied());
            asked.iter().find(|(other, _)| *other == one).map(|(_, size)| *size).or(in_data).unwrap_or(one.symbol.most)
        };
        let run = Run::near(&graph, &aim)?;
        for (Dimension { symbol, .. }, size) in &asked {
            ensure!(
                run.of(symbol) == Some((*size).into()),
                "a first run cannot have {}={size}; the nearest is{}",
                symbol.name,
                run.suffix()
            );
        }
        let inputs = graph.input_names.iter().zip(seeded_inputs(&run, 0));
        let inputs = inputs.map(|(name, seeded)| find(&samples, name).cloned().unwrap_or(seeded)).collect();
        Ok((graph, inputs))
    }

    /// Each input that is given, with its file. A JSON object without `NAME=` gives all the inputs that it has keys for.
    fn assigned<'m>(&self, subject: &'m Subject) -> Result<Vec<(&'m Declared, &str)>> {
        let (declared, mut assigned) = (subject.source.model.inputs(), Vec::new());
        let fed = Vec::from_iter(declared.iter().copied().filter(|input| !subject.leaves_signature(&input.name)));
        for text in &self.files {
            match split(text, if text.contains('=') || fed.len() != 1 { &declared } else { &fed }) {
                Ok(one) => assigned.push(one),
                Err(unnamed) if text.to_lowercase().ends_with(".json") && !text.contains('=') => {
                    let bytes = std::fs::read(text).with_context(|| format!("cannot read {text}"))?;
                    let object =
                        modelc_frontend::read_json(&bytes).map_err(|why| anyhow!("cannot read {text}: {why}"))?;
                    let keyed: Vec<_> = declared.iter().filter(|input| object.get(&input.name).is_some()).collect();
                    ensure!(!keyed.is_empty(), unnamed);
                    assigned.extend(keyed.into_iter().map(|&input| (input, text.as_str())));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(assigned)
    }

    /// The model, with these files among those that are protected.
    pub fn open<'a>(&self, model: &Path, options: &'a Options) -> Result<Subject<'a>> {
        let mut subject = Subject::open_for_inputs(model, options)?;
        let files: Vec<PathBuf> = match self.table(&subject) {
            Some(table) => vec![table.into()],
            None => self.assigned(&subject)?.into_iter().map(|(_, file)| file.into()).collect(),
        };
        subject.protected.extend(files);
        Ok(subject)
    }

    /// Data for an input that has left the signature would go unused without a word.
    pub fn require_used(&self, subject: &Subject, graph: &Graph) -> Result<()> {
        for (Declared { name, .. }, _) in self.assigned(subject)? {
            let is_constant = subject.options.constants.iter().any(|(input, _)| input == name);
            ensure!(!is_constant, "input {name:?} has both --const and --input");
            let is_state = graph.states.iter().any(|state| state.name == *name);
            ensure!(!is_state, "input {name:?} is a state, which starts fresh\n  help: to feed it, leave out --state");
        }
        Ok(())
    }
}

/// Names and paths may both hold `=`, so the model's names decide where to cut.
fn split<'a, 'm>(text: &'a str, declared: &[&'m Declared]) -> Result<(&'m Declared, &'a str)> {
    let named = declared.iter().filter_map(|&input| Some((input, text.strip_prefix(&input.name)?.strip_prefix('=')?)));
    let names: Vec<_> = declared.iter().map(|input| &input.name).collect();
    match (named.min_by_key(|(_, file)| file.len()), text.split_once('='), declared) {
        (Some(found), ..) => Ok(found),
        (None, Some((name, _)), _) => bail!("the model has no input {name:?}\n  help: its inputs are {names:?}"),
        (None, None, [only]) => Ok((only, text)),
        (None, None, _) => {
            bail!("--input {text} does not say which input it is\n  help: write NAME={text}, with one of {names:?}")
        }
    }
}

/// NumPy makes f64 and i64 by default, and people save one sample without its batch axis.
fn fit(data: &Data, input: &Declared) -> Result<Tensor> {
    let mut tensor = data.pieces[0].clone();
    let (name, given) = (&input.name, format!("{}{:?}", tensor.ty(), tensor.dims()));
    let before = (tensor.ty(), tensor.dims().len());
    if let Some(ty) = input.ty.filter(|&ty| ty != tensor.ty()) {
        tensor = convert(&tensor, ty)?;
    }
    if let Some(declared) = &input.dims {
        let mut dims = vec![1; declared.len().saturating_sub(tensor.dims().len())];
        dims.extend(tensor.dims());
        if declared.is_empty() && tensor.len() == 1 {
            dims.clear();
        }
        let differs = |(dim, size): (&DeclaredDim, &usize)| matches!(dim, DeclaredDim::Fixed(fixed) if fixed != size);
        let fits = dims.len() == declared.len() && !declared.iter().zip(&dims).any(differs);
        let help = "\n  help: a row is one sample, and each of its columns counts, an index too";
        ensure!(
            fits,
            "it is {given}, and the model takes {declared:?}{}",
            if data.kind == Kind::Table { help } else { "" }
        );
        tensor = tensor.reshaped(dims)?;
    }
    if before != (tensor.ty(), tensor.dims().len()) {
        terminal::note(format_args!(
            "input {name:?} is {given} in its file, and is read as {}{:?}",
            tensor.ty(),
            tensor.dims()
        ));
    }
    Ok(tensor)
}

/// Only floats may be rounded.
fn convert(tensor: &Tensor, ty: ElementType) -> Result<Tensor> {
    let converted = modelc_frontend::convert_numbers(tensor, ty).map_err(Error::msg)?;
    let is_rounded = |n: &usize| !tensor.ty().is_float() && tensor.get(*n).to_i128() != converted.get(*n).to_i128();
    match (0..tensor.len()).find(is_rounded) {
        Some(n) => bail!("{} does not fit the type {ty}", tensor.get(n)),
        None => Ok(converted),
    }
}

/// The graph's inputs in its order.
pub fn arguments(graph: &Graph, samples: &Named) -> Result<Vec<Tensor>> {
    let missing: Vec<_> = graph.input_names.iter().filter(|name| find(samples, name).is_none()).collect();
    if !missing.is_empty() {
        let flags: Vec<_> = missing.iter().map(|name| format!("--input {}=FILE", name.escape_debug())).collect();
        bail!(
            "there is no data for {missing:?}\n  help: add {}, with files such as .npy, .json or .png",
            flags.join(" ")
        );
    }
    Ok(graph.input_names.iter().filter_map(|name| find(samples, name).cloned()).collect())
}
