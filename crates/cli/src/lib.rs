//! The `modelc` command. It is a library only so that the Python module can hold it, and may change with any release.

#[macro_use]
mod stdout;

mod arguments;
mod bench;
mod build;
mod case;
mod check;
mod convert;
mod display;
mod examples;
mod flags;
mod hub;
mod inputs;
mod inspect;
mod integration;
mod interrupt;
mod ops;
mod overwriting;
mod package;
mod ranking;
mod run;
mod scoring;
mod sheet;
mod sound_file;
pub mod stamps;
mod streaming;
mod subject;
mod terminal;
mod text;
mod transfers;
mod tune;

pub use hub::resolve as locate_model;
pub use subject::cache_for_weights;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::process::ExitCode;

/// Compiles a neural network to one self-contained Rust or C file.
#[derive(Parser)]
#[command(name = "modelc", version, after_help = examples::MODELC)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print only results, warnings and errors
    #[arg(long, short, global = true, display_order = 100)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a model as Rust or C
    #[command(after_help = examples::BUILD)]
    Build(build::Arguments),
    /// Write a model as a wheel, an npm package, a crate or an Arduino library
    #[command(after_help = examples::PACKAGE)]
    Package(package::Arguments),
    /// Compile a model and run it: on text, on speech, or once on tensors
    #[command(after_help = examples::RUN)]
    Run(run::Arguments),
    /// Compare the generated code with a case's data, or with the interpreter
    #[command(after_help = examples::CHECK)]
    Check(check::Arguments),
    /// Time the generated code
    #[command(after_help = examples::BENCH)]
    Bench(bench::Arguments),
    /// Show a model's layers, what they become, its memory, and all that keeps it from compiling
    #[command(after_help = examples::INSPECT)]
    Inspect(inspect::Arguments),
    /// Time the kernels' alternatives on this machine, and save the fastest for --tuning
    #[command(after_help = examples::TUNE)]
    Tune(tune::Arguments),
    /// Write a model as net.json and safetensors
    #[command(after_help = examples::CONVERT)]
    Convert(convert::Arguments),
    /// List the supported operators, opsets and types
    #[command(after_help = examples::OPS)]
    Ops(ops::Arguments),
    /// Print the CMake function modelc_add_model
    #[command(after_help = examples::CMAKE)]
    Cmake,
    /// Print a shell's completions
    #[command(after_help = examples::COMPLETIONS)]
    Completions(integration::Completions),
    /// Print the manual's pages
    #[command(after_help = examples::MAN)]
    Man(integration::Man),
}

/// glibc would keep freed blocks of up to 32 MB, and the peak would count one more copy of the weights.
fn return_freed_weights() {
    // SAFETY: it sets a number in the allocator, and no other thread runs yet.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 19);
    }
}

/// The first argument is the program's name.
pub fn main(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> ExitCode {
    let matches = Cli::command().get_matches_from(arguments);
    // Calibration frees tensors and takes new ones all the time, and would spend a third of its time on page faults.
    if !matches.subcommand().is_some_and(|(_, own)| own.ids().any(|id| id == "calibrate")) {
        return_freed_weights();
    }
    if let Err(error) = interrupt::watch() {
        terminal::warning(format_args!("Ctrl-C may leave temporary files: {error}"));
    }
    let Cli { command, quiet } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if quiet {
        terminal::be_quiet();
    }
    let outcome = match command {
        Command::Build(arguments) => build::main(arguments),
        Command::Package(arguments) => package::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Check(arguments) => check::main(arguments),
        Command::Bench(arguments) => bench::main(arguments),
        Command::Inspect(arguments) => inspect::main(arguments),
        Command::Tune(arguments) => tune::main(arguments),
        Command::Convert(arguments) => convert::main(arguments),
        Command::Ops(arguments) => ops::main(arguments),
        Command::Cmake => integration::cmake(),
        Command::Completions(arguments) => integration::completions(arguments, Cli::command()),
        Command::Man(arguments) => integration::man(arguments, Cli::command()),
    };
    interrupt::wait_if_ending();
    outcome.unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
