//! `modelc build`.

use crate::arguments::ModelOptions;
use crate::display::savings;
use crate::subject::Subject;
use anyhow::Result;
use clap::Args;
use indicatif::HumanCount;
use modelc_build::driver::language_of;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Arguments {
    /// A net.json, ONNX or TFLite file, or a case whose data pins the shapes
    model: PathBuf,
    /// OUT.rs, or OUT.c for OUT.c and OUT.h
    #[arg(short, value_name = "OUT", value_parser = source_file)]
    out: PathBuf,
    #[command(flatten)]
    options: ModelOptions,
}

fn source_file(text: &str) -> Result<PathBuf, modelc_build::Error> {
    language_of(text.as_ref()).map(|_| text.into())
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let options = arguments.options.for_build();
    let subject = Subject::open(&arguments.model, &options)?;
    let compiled = subject.lower(subject.import(&subject.first_samples()?)?)?;
    let built = subject.source.write(&compiled, &arguments.out)?;
    let files: Vec<_> = built.files.iter().map(|file| file.display().to_string()).collect();
    println!("wrote      {}", files.join(", "));
    println!("RAM        {} bytes", HumanCount(built.arena_bytes as u64));
    if let Some(bytes) = built.scratch_bytes {
        println!("scratch    {} bytes", HumanCount(bytes as u64));
    }
    println!("constants  {} bytes", HumanCount(built.data_bytes as u64));
    if options.narrow.narrows() {
        println!("weights    {}", savings(compiled.narrowed));
    }
    if let Some((swap, bytes)) = compiled.module.swap.as_ref().zip(modelc_emit::swap_file_bytes(&compiled.module)) {
        println!("swap file  {} bytes", HumanCount(bytes as u64));
        if swap.spill_bytes > 0 {
            println!("spill      {} bytes of writable space", HumanCount(swap.spill_bytes as u64));
        }
    }
    println!("MACs       {}", HumanCount(built.macs));
    Ok(ExitCode::SUCCESS)
}
