//! A model that has been read, and is built whenever a session meets new shapes.

use crate::library::{self, Built};
use crate::refusal;
use anyhow::{Context, Result};
use modelc_build::{Model, Options, Size, Target, driver};
use modelc_cli::stamps::{own_file, stamp};
use modelc_frontend::{Declared, DeclaredDim, Problems, starred_part};
use modelc_ir::{ElementType, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// An input's name, the name of its type, its shape and its bytes.
type Sample<'py> = (String, String, Vec<usize>, Bound<'py, PyBytes>);

#[pyclass(frozen)]
pub struct Source {
    source: Mutex<driver::Source>,
    /// None if the model came as bytes.
    path: Option<PathBuf>,
    /// Of modelc and of the files, as they were when they were read.
    stamps: Option<String>,
    /// Whether the first run's inputs are needed to build it.
    waits_for_inputs: bool,
}

#[pymethods]
impl Source {
    #[new]
    fn new(py: Python<'_>, model: &Bound<'_, PyAny>, flags: Vec<(String, String)>) -> PyResult<Self> {
        let given = match model.cast::<PyBytes>() {
            Ok(bytes) => Err(Model::from_bytes("model", bytes.as_bytes())),
            Err(_) => Ok(model.extract::<PathBuf>()?),
        };
        py.detach(|| Self::read(given, &flags)).map_err(refusal)
    }

    /// As JSON.
    fn describe(&self) -> String {
        let source = self.source();
        let (model, options) = (&source.model, &source.options);
        let input = |input: &Declared| {
            let mut about = tensor(input);
            about["open"] = json!(open_sizes(input, options));
            let columns = model.schema().and_then(|schema| schema.inputs.iter().find(|own| own.input == input.name));
            about["categories"] = json!(columns.map(|own| &own.categories));
            about["is_one_vocabulary"] = json!(columns.is_some_and(|own| own.is_one_vocabulary));
            about
        };
        let is_kept =
            |output: &&Declared| options.states.iter().all(|(_, fed)| starred_part(fed, &output.name).is_none());
        let chosen = |name: &String| match model.outputs().iter().find(|output| output.name == *name) {
            Some(output) => tensor(output),
            None => json!({"name": name, "type": null, "shape": null}),
        };
        let mut outputs = match &options.outputs[..] {
            [] => Value::from_iter(model.outputs().iter().filter(is_kept).map(tensor)),
            names => names.iter().map(chosen).collect(),
        };
        for output in outputs.as_array_mut().into_iter().flatten() {
            output["labels"] =
                json!(model.schema().zip(output["name"].as_str()).map(|(schema, name)| schema.labels_of(name)));
        }
        let files = source.files.iter().skip(usize::from(self.path.is_none())).flat_map(std::path::absolute);
        let about = json!({
            "path": self.path.as_ref().map(|path| path.to_string_lossy()),
            "files": Value::from_iter(files.map(|file| file.to_string_lossy().into_owned())),
            "name": model.name(),
            "metadata": model.metadata(),
            "inputs": Value::from_iter(fed_inputs(&source).into_iter().map(input)),
            "outputs": outputs,
            "waits_for_inputs": self.waits_for_inputs,
        });
        about.to_string()
    }

    /// The samples pin the sizes that have no range.
    fn build(
        &self,
        py: Python<'_>,
        samples: Vec<Sample<'_>>,
        ranges: Vec<(String, (usize, usize))>,
    ) -> PyResult<Built> {
        let tensor = |(name, ty, dims, bytes): Sample| {
            let ty = ElementType::ALL.into_iter().find(|own| own.name() == ty).context("an input has no type")?;
            anyhow::Ok((name, Tensor::from_bytes(ty, dims, bytes.as_bytes().to_vec())?))
        };
        let samples = samples.into_iter().map(tensor).collect::<Result<Vec<_>>>().map_err(refusal)?;
        let build = || {
            let mut source = self.source();
            let given = source.options.dims.len();
            source
                .options
                .dims
                .extend(ranges.into_iter().map(|(name, (least, most))| (name, Size::from(least..=most))));
            let built = library::build(&source, samples, self.stamps.as_deref());
            source.options.dims.truncate(given);
            built
        };
        py.detach(build).map_err(refusal)
    }
}

impl Source {
    fn source(&self) -> MutexGuard<'_, driver::Source> {
        self.source.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read(given: Result<PathBuf, Model>, flags: &[(String, String)]) -> Result<Self> {
        let defaults = Options::default().target(Target::Native);
        let options = flags.iter().try_fold(defaults, |options, (flag, value)| options.flag(flag, value))?;
        let options = modelc_package::for_a_library(options, "a session")?;
        let (model, path) = match given {
            Ok(path) => {
                let path = std::path::absolute(modelc_cli::locate_model(&path)?)?;
                (Model::from(&path), Some(path))
            }
            Err(bytes) => (bytes, None),
        };
        let source = driver::Source::read(model, &options)?;
        // The hash of any other model covers its own file.
        let is_checkpoint = path.as_deref().is_some_and(driver::is_checkpoint);
        let stamps = source.files.iter().skip(usize::from(!is_checkpoint)).chain(&own_file()).map(stamp).collect();
        let is_settled = is_checkpoint || !options.streams.is_empty();
        let is_open = |input: &&Declared| {
            open_sizes(input, &source.options).is_none_or(|sizes| sizes.iter().any(Option::is_some))
        };
        let waits_for_inputs = !is_settled
            && match source.import_or_problems(&[]) {
                Ok(_) => fed_inputs(&source).iter().any(is_open),
                Err(problems) => require_curable(problems, &source).map(|()| true)?,
            };
        Ok(Self { source: Mutex::new(source), path, stamps, waits_for_inputs })
    }
}

/// A model that no inputs would help is refused now, and not in its first run.
fn require_curable(mut problems: Problems, source: &driver::Source) -> Result<(), Problems> {
    let inputs = fed_inputs(source);
    if !inputs.is_empty() && inputs.iter().all(|input| input.ty.is_some()) {
        problems.list.retain(|problem| problem.holds_for_any_inputs());
    }
    if problems.list.is_empty() { Ok(()) } else { Err(problems) }
}

fn fed_inputs(source: &driver::Source) -> Vec<&Declared> {
    let taken = Vec::from_iter(source.options.constants.iter().chain(&source.options.states));
    let is_fed = |input: &&Declared| taken.iter().all(|(pattern, _)| starred_part(pattern, &input.name).is_none());
    source.model.inputs().into_iter().filter(is_fed).collect()
}

/// For each axis, its name for `--dim` if neither the model nor the options size it. None if the rank is open too.
fn open_sizes(input: &Declared, options: &Options) -> Option<Vec<Option<String>>> {
    if options.shapes.iter().any(|(name, _)| *name == input.name) {
        return Some(Vec::new());
    }
    let is_given = |name: &String| options.dims.iter().any(|(given, _)| given == name);
    let open = |(axis, dim): (usize, &DeclaredDim)| {
        let place = format!("{}:{axis}", input.name);
        match dim {
            _ if is_given(&place) => None,
            DeclaredDim::Fixed(_) => None,
            DeclaredDim::Named(name) => Some(name.clone()).filter(|name| !is_given(name)),
            DeclaredDim::Unknown => Some(place),
        }
    };
    Some(input.dims.as_ref()?.iter().enumerate().map(open).collect())
}

fn tensor(declared: &Declared) -> Value {
    let size = |dim: &DeclaredDim| match dim {
        DeclaredDim::Fixed(size) => json!(size),
        DeclaredDim::Named(name) => json!(name),
        DeclaredDim::Unknown => Value::Null,
    };
    let shape = declared.dims.as_ref().map(|dims| Value::from_iter(dims.iter().map(size)));
    json!({"name": declared.name, "type": declared.ty.map(ElementType::name), "shape": shape})
}
