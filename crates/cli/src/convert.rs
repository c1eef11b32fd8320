//! `modelc convert`.

use crate::arguments::ModelOptions;
use crate::display::file_names;
use crate::overwriting::Overwriting;
use crate::subject::Subject;
use crate::terminal::{self, working};
use anyhow::{Context, Result, ensure};
use clap::Args;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Arguments {
    /// An ONNX, TFLite or net.json file, or a case whose data pins the shapes
    model: PathBuf,
    /// OUT.json, whose weights go to OUT.safetensors
    #[arg(short, value_name = "OUT", value_parser = json_file)]
    out: PathBuf,
    #[command(flatten)]
    overwriting: Overwriting,
    #[command(flatten)]
    options: ModelOptions,
}

fn json_file(text: &str) -> Result<PathBuf, &'static str> {
    let is_json = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "json");
    Some(text.into()).filter(is_json).ok_or("the output's name must end in .json")
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let options = arguments.options.for_build();
    ensure!(
        !options.narrows(),
        "convert keeps the weights as they are\n  help: give --weights or --calibrate to `modelc build`"
    );
    let subject = Subject::open(&arguments.model, &options)?;
    let weights = arguments.out.with_extension("safetensors");
    let name = weights.file_name().and_then(|name| name.to_str()).context("the output's name must be valid Unicode")?;
    let samples = subject.first_samples()?;
    let converted = working("converting", || subject.source.convert(&samples, name))?;
    let mut files = vec![(arguments.out.clone(), converted.json.into_bytes())];
    files.extend(converted.safetensors.map(|bytes| (weights, bytes)));
    arguments.overwriting.write(&files, &[&arguments.out], &subject.protected)?;
    if !terminal::is_quiet() {
        println!("wrote {}", file_names(&files));
    }
    Ok(ExitCode::SUCCESS)
}
