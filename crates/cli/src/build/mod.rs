//! `modelc build`.

mod depfile;

use crate::arguments::ModelOptions;
use crate::display::{file_names, savings};
use crate::overwriting::Overwriting;
use crate::subject::{Named, Subject};
use crate::terminal::{self, working};
use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::HumanCount;
use modelc_build::Embed;
use modelc_build::driver::{Options, Patience, StoredRun, accuracy_lines, language_of, require_matching};
use modelc_ir::Graph;
use modelc_passes::Compiled;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

/// A literal has about three bytes for each of the weights', and gcc needs fourteen.
const SLOW_INLINE_BYTES: usize = 16_000_000;
const MOST_INLINE_BYTES: usize = 256_000_000;

#[derive(Args)]
pub struct Arguments {
    /// A net.json, ONNX or TFLite file, or a case whose data pins the shapes
    model: PathBuf,
    /// OUT.rs, or OUT.c or OUT.cu, which OUT.h goes with
    #[arg(short, value_name = "OUT", value_parser = source_file)]
    out: PathBuf,
    /// Add a function that checks the weights, and a stored input and output, on the device
    #[arg(long)]
    self_test: bool,
    /// Write nothing, and fail if the files on disk are out of date
    #[arg(long)]
    check: bool,
    /// List the files that were read, for Make or Ninja
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    #[command(flatten)]
    overwriting: Overwriting,
    #[command(flatten)]
    options: ModelOptions,
}

fn source_file(text: &str) -> Result<PathBuf, modelc_build::Error> {
    language_of(text.as_ref()).map(|_| text.into())
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let names_embed = arguments.options.names_embed();
    let options = Options { self_test: arguments.self_test, ..arguments.options.for_file(&arguments.out) };
    require_matching(options.target, &arguments.out)?;
    let mut subject = Subject::open(&arguments.model, &options)?;
    let samples = subject.first_samples()?;
    let graph = subject.import(&samples)?;
    let run = options.self_test.then(|| stored_run(&subject, &graph, &samples)).transpose()?;
    subject.source.measure_weights(&graph, &samples, Patience::Command);
    let mut compiled = subject.lower(graph)?;
    run.iter().try_for_each(|run| run.attach(&mut compiled))?;
    if !names_embed {
        subject.source.options.embed = default_embed(compiled.module.data.len());
    }
    let (report, sizes) = (subject.source.report(&compiled), sizes(&compiled, &options));
    let mut files = working("printing", || subject.source.print(compiled.module, &arguments.out))?;
    if arguments.check {
        return require_current(&files);
    }
    let mut read = subject.source.files.clone();
    read.extend(subject.data_sets.first().map(|data_set| data_set.files()).transpose()?.into_iter().flatten());
    files.extend(report);
    if let Some(path) = &arguments.depfile {
        files.push((path.clone(), depfile::text(&arguments.out, &read)?.into_bytes()));
    }
    let named = [Some(&arguments.out), options.swap.as_ref(), options.report.as_ref(), arguments.depfile.as_ref()];
    let named: Vec<_> = named.into_iter().flatten().map(PathBuf::as_path).collect();
    arguments.overwriting.write(&files, &named, &subject.protected)?;
    if arguments.depfile.is_some() {
        // A source that came out the same would stay older than the model, and be made again and again.
        let touched =
            File::options().write(true).open(&arguments.out).and_then(|file| file.set_modified(SystemTime::now()));
        touched.with_context(|| format!("cannot write {}", arguments.out.display()))?;
    }
    if !terminal::is_quiet() {
        println!("wrote      {}", file_names(&files));
        println!("{}", sizes.join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}

fn default_embed(constant_bytes: usize) -> Embed {
    let megabytes = constant_bytes / 1_000_000;
    if constant_bytes > MOST_INLINE_BYTES {
        terminal::note(format_args!(
            "{megabytes} MB of constants are too many for a string literal, so they go to a file that must lie beside the source"
        ));
        return Embed::File;
    }
    if constant_bytes >= SLOW_INLINE_BYTES {
        terminal::note(format_args!(
            "{megabytes} MB of constants in the source take a compiler much time and memory\n  help: put them beside it with --embed file"
        ));
    }
    Embed::Inline
}

fn stored_run(subject: &Subject, graph: &Graph, samples: &Named) -> Result<StoredRun> {
    let answers = subject.data_sets.first().map(|data_set| subject.answers(data_set, graph)).transpose()?;
    let answers = answers.and_then(Result::ok).unwrap_or_default();
    Ok(working("interpreting", || StoredRun::new(&subject.source, graph, samples, &answers))?)
}

fn require_current(files: &[(PathBuf, Vec<u8>)]) -> Result<ExitCode> {
    let is_stale = |(path, bytes): &&(PathBuf, Vec<u8>)| {
        // Git may have checked text out with other line ends.
        let is_text = language_of(path).is_ok() || path.extension().is_some_and(|extension| extension == "h");
        let is_alike = |old: &[u8]| is_text && old.iter().filter(|&&byte| byte != b'\r').eq(bytes);
        !fs::read(path).is_ok_and(|old| old == *bytes || is_alike(&old))
    };
    let stale = file_names(files.iter().filter(is_stale));
    ensure!(stale.is_empty(), "out of date or missing: {stale}\n  help: run the same command without --check");
    if !terminal::is_quiet() {
        println!("up to date: {}", file_names(files));
    }
    Ok(ExitCode::SUCCESS)
}

fn sizes(compiled: &Compiled, options: &Options) -> Vec<String> {
    let (module, count) = (&compiled.module, |bytes: usize| HumanCount(bytes as u64));
    let mut lines = vec![format!("RAM        {} bytes", count(modelc_emit::arena_bytes(module)))];
    if let Some(bytes) = modelc_emit::device_arena_bytes(module) {
        lines.push(format!("GPU arena  {} bytes", count(bytes)));
    }
    if let Some(bytes) = modelc_emit::scratch_bytes(module) {
        lines.push(format!("scratch    {} bytes", count(bytes)));
    }
    lines.push(format!("constants  {} bytes", count(module.data.len())));
    if options.narrow.narrows() {
        lines.push(format!("weights    {}", savings(compiled.narrowed)));
    }
    lines.extend(
        compiled.accuracy.iter().flat_map(accuracy_lines).map(|(heading, line)| format!("{heading:10} {line}")),
    );
    if let Some((swap, bytes)) = module.swap.as_ref().zip(modelc_emit::swap_file_bytes(module)) {
        lines.push(format!("swap file  {} bytes", count(bytes)));
        if swap.spill_bytes > 0 {
            lines.push(format!("spill      {} bytes of writable space", count(swap.spill_bytes)));
        }
    }
    lines.push(format!("MACs       {}", HumanCount(compiled.macs)));
    lines
}
