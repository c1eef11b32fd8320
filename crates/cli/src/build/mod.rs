//! `modelc build`.

mod depfile;

use crate::arguments::ModelOptions;
use crate::display::{file_names, savings};
use crate::flags::Given;
use crate::overwriting::Overwriting;
use crate::subject::{Named, Subject};
use crate::terminal::{self, working};
use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::HumanCount;
use modelc_build::driver::{Caller, Source, accuracy_lines, is_entry_name, language_of};
use modelc_build::{Model, Options};
use modelc_ir::Graph;
use modelc_package::Interface;
use modelc_passes::Compiled;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

#[derive(Args)]
pub struct Arguments {
    /// A net.json, ONNX, TFLite, LightGBM, XGBoost or GGUF file, a Hugging Face folder, hf:OWNER/NAME[/FILE], or a case whose data pins the shapes; or NAME=FILE for each of several entry points
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<PathBuf>,
    /// OUT.rs, or OUT.c or OUT.cu, which OUT.h goes with
    #[arg(short, value_name = "OUT", value_parser = source_file)]
    out: PathBuf,
    #[command(flatten)]
    own_options: Given<true>,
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
    let options = arguments.options.over(arguments.own_options.over(Options::new(&arguments.out)));
    let subject = open(&arguments.models, &options)?;
    let mut command = Command::new(&subject, false)?;
    let mut files = subject.source.generate(&mut command, &mut std::io::stdout())?.files;
    if arguments.check {
        return require_current(&files[..files.len() - usize::from(options.report.is_some())]);
    }
    let mut read = subject.source.files.clone();
    read.extend(subject.data_sets.first().map(|data_set| data_set.files()).transpose()?.into_iter().flatten());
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
        println!("{}", command.sizes.join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn open<'a>(models: &[PathBuf], options: &'a Options) -> Result<Subject<'a>> {
    fn named(model: &Path) -> Option<(&str, &str)> {
        model.to_str()?.split_once('=')
    }
    if let [model] = models
        && (model.exists() || !named(model).is_some_and(|(name, _)| is_entry_name(name)))
    {
        return Subject::open(model, options);
    }
    let help = "name each of several models, as in encode=encoder.onnx decode=decoder.onnx";
    let entries = models
        .iter()
        .map(|model| named(model).with_context(|| format!("{} has no name\n  help: {help}", model.display())));
    let model = Model::entries(entries.collect::<Result<Vec<_>>>()?);
    Subject::new(working("reading", || Source::read(model, options))?, options, Vec::new())
}

/// Gives the driver a case's first data set, and the terminal what the driver has to say.
pub struct Command<'a> {
    subject: &'a Subject<'a>,
    samples: Named,
    /// The same model has been compiled before, so all has been said.
    is_repeat: bool,
    pub sizes: Vec<String>,
    pub interface: Interface,
}

impl<'a> Command<'a> {
    pub fn new(subject: &'a Subject<'a>, is_repeat: bool) -> Result<Self> {
        let (sizes, interface) = Default::default();
        Ok(Self { subject, samples: subject.first_samples()?, is_repeat, sizes, interface })
    }
}

impl Caller for Command<'_> {
    fn working<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
        working(doing, work)
    }

    fn samples(&self) -> Named {
        self.samples.clone()
    }

    fn answers(&self, graph: &Graph) -> Result<Named, String> {
        let Some(data_set) = self.subject.data_sets.first() else { return Ok(Vec::new()) };
        Ok(self.subject.answers(data_set, graph).map_err(|error| format!("{error:#}"))?.unwrap_or_default())
    }

    fn note(&mut self, note: &str) {
        if !self.is_repeat {
            terminal::note(note);
        }
    }

    fn warning(&mut self, warning: &str) {
        terminal::warning(warning);
    }

    fn compiled(&mut self, compiled: &Compiled) {
        self.interface = Interface::of(&compiled.module);
        self.sizes = sizes(compiled, self.subject.options);
    }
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
    if options.narrows() || compiled.accuracy.is_some() {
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
    for (port, track) in module.outputs.iter().zip(module.streaming.iter().flat_map(|streaming| &streaming.outputs)) {
        lines.extend(
            track.as_ref().map(|track| format!("delay      {} steps of output {:?}", count(track.delay), port.name)),
        );
    }
    lines.push(format!("MACs       {}", HumanCount(compiled.macs)));
    lines
}
