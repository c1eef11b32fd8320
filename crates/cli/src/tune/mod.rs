//! `modelc tune`.
//!
//! Kernels are timed in their places in the model, since a kernel timed alone would find its weights in the cache.
//! Algorithms are tried first, then register tiles for the winners, and last the whole model against the untuned one.

mod race;
mod trials;

use crate::arguments::{Lang, ModelOptions, seconds};
use crate::display::{duration, table};
use crate::inputs::Inputs;
use crate::terminal;
use anyhow::{Result, bail};
use clap::Args;
use modelc_build::Options;
use modelc_build::Target;
use modelc_build::driver::{Tuning, describe, require_writable, this_cpu};
use modelc_kernels::{Choice, Optimize, candidates, tiles};
use modelc_loops::Isa;
use modelc_passes::{Chosen, Compiled, Key};
use race::{PASSES, median, ratio, winner};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use trials::{Purpose, Trials};

/// How many rivals a kernel's choice gets: the best few by the cost model.
const ALGORITHMS: usize = 3;
const TILES: usize = 5;

#[derive(Args)]
pub struct Arguments {
    /// A net.json or ONNX file, or a case. Inputs that have no data are seeded
    model: PathBuf,
    /// The tuning file to write
    #[arg(short, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// How long to measure each build, of which there are about twelve
    #[arg(long, default_value = "2", value_parser = seconds)]
    seconds: Duration,
    /// The language to generate and compile
    #[arg(long, value_enum, default_value = "c")]
    lang: Lang,
    #[command(flatten)]
    options: ModelOptions,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (options, harness) = arguments.options.for_harness(arguments.lang, None)?;
    let runs_here = harness.toolchain.runner.is_empty();
    let target = match options.target {
        Target::Cuda => bail!("there is nothing to tune for --target cuda: its init times the kernels on the GPU"),
        Target::Auto if runs_here => Target::Native,
        Target::Auto | Target::Native if !runs_here => {
            bail!("modelc cannot tell which instruction set MODELC_RUNNER has\n  help: name it, as in --target neon")
        }
        named => named,
    };
    let (options, isa) = (Options { target, ..options }, target.isas()[0]);
    let subject = arguments.inputs.open(&arguments.model, &options)?;
    // The result may replace the tuning file that it started from.
    let mut protected = subject.protected.clone();
    protected.retain(|file| Some(file) != options.tuning.as_ref());
    require_writable(&arguments.out, &protected)?;

    let (graph, inputs) = arguments.inputs.import_for_timing(&subject, &[])?;
    let compiled = subject.lower(graph.clone())?;
    let optimize = options.optimize.into();
    let (names, start): (Vec<_>, Vec<_>) = tunable(compiled, isa, optimize).into_iter().unzip();
    let mut trials = Trials::new(&subject, harness, graph, inputs, arguments.seconds);
    // Each round is built once and timed in every pass. The last two are the whole model before and after.
    trials.expect((1 + ALGORITHMS) + (1 + TILES) + 2);
    let algorithms = improve(&mut trials, &start, ALGORITHMS, &|kernel| {
        candidates(&kernel.problem, optimize).into_iter().map(|algorithm| Choice { algorithm, tile: None }).collect()
    })?;
    let winners = improve(&mut trials, &algorithms, TILES, &|Chosen { problem, choice }| {
        // No tile stands for the cost model's first.
        let others = tiles(problem, choice.algorithm, isa, optimize).into_iter().skip(1).map(|tile| Some((isa, tile)));
        [None].into_iter().chain(others).map(|tile| Choice { tile, ..*choice }).collect()
    })?;
    let gain = confirm(&mut trials, &start, &winners)?;
    drop(trials.bar);
    let kept = if gain.is_some() { &winners } else { &start };

    let tuning = Tuning::new(isa, runs_here.then(this_cpu).flatten(), kept);
    let mut files = vec![(arguments.out.clone(), tuning.json().into_bytes())];
    if options.report.is_some() {
        let compiled = trials::lower(&subject, &trials.graph, kept)?;
        files.extend(subject.source.report(&compiled));
    }
    crate::overwriting::write(&files, &protected)?;
    print_changes(&names, &start, kept);
    match gain {
        Some([before, after]) => {
            println!("median {} before, {} after: {:.2}x", duration(before), duration(after), before / after)
        }
        None => println!("no gain that could be measured"),
    }
    if !terminal::is_quiet() {
        println!("wrote {}", arguments.out.display());
    }
    Ok(ExitCode::SUCCESS)
}

/// The kernels that have alternatives, with their names.
fn tunable(compiled: Compiled, isa: Isa, optimize: Optimize) -> Vec<(String, Chosen)> {
    let mut seen = BTreeSet::new();
    let kernels = compiled.module.kernels.into_iter().zip(compiled.chosen);
    let kernels = kernels.filter_map(|(kernel, chosen)| Some((kernel.name, chosen?)));
    let has_alternatives = |Chosen { problem, choice }: &Chosen| {
        candidates(problem, optimize).len() > 1 || tiles(problem, choice.algorithm, isa, optimize).len() > 1
    };
    kernels.filter(|(_, kernel)| has_alternatives(kernel) && seen.insert(Key::of(&kernel.problem))).collect()
}

/// Races each kernel's choice against the first few others on its list. Round `n` gives every kernel its `n`th rival.
fn improve(
    trials: &mut Trials,
    kernels: &[Chosen],
    most_rivals: usize,
    list: &dyn Fn(&Chosen) -> Vec<Choice>,
) -> Result<Vec<Chosen>> {
    let field = |kernel: &Chosen| {
        let rivals = list(kernel).into_iter().filter(|choice| *choice != kernel.choice).take(most_rivals);
        [kernel.choice].into_iter().chain(rivals).collect()
    };
    let fields: Vec<Vec<Choice>> = kernels.iter().map(field).collect();
    let count = fields.iter().map(Vec::len).filter(|&len| len > 1).max().unwrap_or(0);
    trials.skip(1 + most_rivals - count);
    let round = |number: usize| {
        let choice = |(kernel, field): (&Chosen, &Vec<Choice>)| Chosen {
            problem: kernel.problem.clone(),
            choice: *field.get(number).unwrap_or(&kernel.choice),
        };
        kernels.iter().zip(&fields).map(choice).collect()
    };
    let rounds: Vec<Vec<Chosen>> = (0..count).map(round).collect();
    let results = trials.run(&rounds, Purpose::Kernels)?;
    let best = |(kernel, field): (&Chosen, &Vec<Choice>)| {
        let key = Key::of(&kernel.problem);
        let times: Vec<_> = results.iter().take(field.len()).map(|result| Some(result.as_ref()?.of(key))).collect();
        Chosen { problem: kernel.problem.clone(), choice: field[winner(&times)] }
    };
    Ok(kernels.iter().zip(&fields).map(best).collect())
}

/// The seconds of a run before and after, if the winners together are right and faster.
fn confirm(trials: &mut Trials, start: &[Chosen], winners: &[Chosen]) -> Result<Option<[f64; 2]>> {
    if start.iter().zip(winners).all(|(old, new)| old.choice == new.choice) {
        return Ok(None);
    }
    let results = trials.run(&[start.into(), winners.into()], Purpose::Model)?;
    let [Some(before), Some(after)] = &results[..] else { return Ok(None) };
    let times: [[f64; PASSES]; 2] = [before.whole(), after.whole()];
    let medians = times.map(median);
    Ok((ratio(&times[1], &times[0]) < 1.0 && medians[1] < medians[0]).then_some(medians))
}

fn print_changes(names: &[String], start: &[Chosen], kept: &[Chosen]) {
    let changed = names.iter().zip(start.iter().zip(kept)).filter(|(_, (old, new))| old.choice != new.choice);
    let rows: Vec<_> =
        changed.map(|(name, (old, new))| vec![name.clone(), describe(&old.choice), describe(&new.choice)]).collect();
    if !rows.is_empty() {
        let head = ["kernel", "before", "after"].map(String::from).to_vec();
        println!("{}", table(&[vec![head], rows.clone()].concat(), 0));
    }
    println!("changed {} of the {} kernels that have alternatives", rows.len(), names.len());
}
