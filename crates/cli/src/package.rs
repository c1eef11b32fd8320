//! `modelc package`.

use crate::arguments::ModelOptions;
use crate::build::{Command, open};
use crate::flags::Given;
use crate::overwriting::Overwriting;
use crate::terminal;
use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use modelc_build::Options;
use modelc_package::{Ecosystem, Files, Generated, Name, Package};
use sha2::{Digest, Sha256};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// It has the digest of each file that was written, by which one that is still modelc's own is known.
const LEDGER: &str = ".modelc-package";

#[derive(Args)]
pub struct Arguments {
    /// Any model that `build` takes. The package is named after its file, or after --name
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<PathBuf>,
    /// What to make
    #[arg(long = "for", value_name = "ECOSYSTEM")]
    ecosystem: For,
    /// The folder to write
    #[arg(short, value_name = "DIR")]
    out: PathBuf,
    /// The package's version
    #[arg(long, value_name = "X.Y.Z", default_value = "0.1.0", value_parser = version)]
    package_version: String,
    #[command(flatten)]
    own_options: Given<true>,
    #[command(flatten)]
    overwriting: Overwriting,
    #[command(flatten)]
    options: ModelOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum For {
    /// A wheel that needs only NumPy, and its source package
    Python,
    /// An npm package: an ES module, its types and WebAssembly
    Js,
    /// A crate with no dependencies
    Cargo,
    /// A library for Arduino, PlatformIO and ESP-IDF
    Arduino,
}

fn version(text: &str) -> Result<String, &'static str> {
    let numbers: Vec<_> =
        text.split('.').map(|part| part.parse::<u32>().is_ok_and(|own| own.to_string() == part)).collect();
    if numbers == [true; 3] { Ok(text.into()) } else { Err("it is three numbers, as in 1.2.0") }
}

fn name_of(models: &[PathBuf]) -> Name {
    let own = match models {
        [folder] if folder.is_dir() => folder.canonicalize().ok().and_then(|whole| whole.file_name().map(Into::into)),
        [model] if model.is_file() => model.file_stem().map(PathBuf::from),
        [model] if !model.to_string_lossy().contains('=') => model.file_name().map(PathBuf::from),
        _ => None,
    };
    Name::nearest(&own.unwrap_or_default().to_string_lossy())
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { models, out, package_version: version, .. } = &arguments;
    ensure!(
        !out.is_file(),
        "{} is a file\n  help: a package is a folder; `modelc build` writes one file",
        out.display()
    );
    let given = arguments.options.over(arguments.own_options.over(Options::default()));
    let name = given.name.as_deref().map_or_else(|| Ok(name_of(models)), Name::new)?;
    let (ecosystem, use_it) = match arguments.ecosystem {
        For::Python => (Ecosystem::Python, format!("pip install the wheel, and import {}", name.identifier())),
        For::Js => (Ecosystem::Js, format!("npm install the folder, and import {{load}} from \"{}\"", name.as_given())),
        For::Cargo => (Ecosystem::Cargo, format!("cargo add --path the folder, and use {}::Model", name.identifier())),
        For::Arduino => {
            (Ecosystem::Arduino, format!("put the folder among your libraries, and #include <{}.h>", name.identifier()))
        }
    };
    let package = Package { ecosystem, name, version: version.clone() };
    let options = package.options(given)?;
    let mut subject = open(models, &options)?;
    let mut first: Option<(Vec<String>, Files)> = None;
    let mut generate = |target| {
        subject.source.options.target = target;
        let mut command = Command::new(&subject, first.is_some())?;
        let files = subject.source.generate(&mut command, &mut std::io::stdout())?.files;
        let (generated, report) = Generated::new(files, command.interface, &options);
        first.get_or_insert((command.sizes, report));
        Ok(generated)
    };
    let files = package.files(&options, &mut generate)?;
    let (sizes, report) = first.expect("it was generated");
    write(&arguments, files, report, &subject.protected)?;
    if !terminal::is_quiet() {
        println!("wrote      {}: {use_it}\n{}", out.display(), sizes.join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}

fn write(
    Arguments { out, overwriting, .. }: &Arguments,
    own: Files,
    report: Files,
    protected: &[PathBuf],
) -> Result<()> {
    let line = |path: &Path, bytes: &[u8]| format!("{:x}  {}", Sha256::digest(bytes), path.display());
    let known = fs::read_to_string(out.join(LEDGER)).unwrap_or_default();
    let is_unchanged =
        |path: &Path| fs::read(out.join(path)).is_ok_and(|old| known.lines().any(|own| own == line(path, &old)));
    let mut replaceable =
        Vec::from_iter(own.iter().filter(|(path, _)| is_unchanged(path)).map(|(path, _)| out.join(path)));
    replaceable.extend(report.iter().map(|(path, _)| path.clone()).chain([out.join(LEDGER)]));
    // Files of other packages in the folder stay known.
    let is_other = |old: &&str| own.iter().all(|(path, _)| !old.ends_with(&format!("  {}", path.display())));
    let lines =
        known.lines().filter(is_other).map(String::from).chain(own.iter().map(|(path, bytes)| line(path, bytes)));
    let ledger = (PathBuf::from(LEDGER), lines.map(|line| line + "\n").collect::<String>().into_bytes());
    let files = own.into_iter().chain([ledger]).map(|(path, bytes)| (out.join(path), bytes)).chain(report);
    overwriting.write(&Vec::from_iter(files), &Vec::from_iter(replaceable.iter().map(PathBuf::as_path)), protected)
}
