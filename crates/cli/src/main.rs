//! The `modelc` command.

mod arguments;
mod bench;
mod build;
mod case;
mod check;
mod convert;
mod display;
mod inputs;
mod inspect;
mod ops;
mod ranking;
mod run;
mod seeded;
mod sizes;
mod subject;
mod transfers;
mod tune;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Compiles a neural network to one self-contained Rust or C file.
#[derive(Parser)]
#[command(name = "modelc", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a model as Rust or C
    Build(build::Arguments),
    /// Compile a model, run it once and summarise its outputs
    Run(run::Arguments),
    /// Compare the generated code with a case's data, or with the interpreter
    Check(check::Arguments),
    /// Time the generated code
    Bench(bench::Arguments),
    /// Show a model's layers, what they become, its memory, and all that keeps it from compiling
    Inspect(inspect::Arguments),
    /// Time the kernels' alternatives on this machine, and save the fastest for --tuning
    Tune(tune::Arguments),
    /// Write a model as net.json and safetensors
    Convert(convert::Arguments),
    /// List the supported operators, opsets and types
    Ops(ops::Arguments),
}

fn main() -> ExitCode {
    // Rust ignores SIGPIPE, and `println!` would then panic in `modelc ops | head`.
    sigpipe::reset();
    let outcome = match Cli::parse().command {
        Command::Build(arguments) => build::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Check(arguments) => check::main(arguments),
        Command::Bench(arguments) => bench::main(arguments),
        Command::Inspect(arguments) => inspect::main(arguments),
        Command::Tune(arguments) => tune::main(arguments),
        Command::Convert(arguments) => convert::main(arguments),
        Command::Ops(arguments) => ops::main(arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
