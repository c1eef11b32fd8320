//! `modelc check`: spreads the cases over threads, and reports on each and on all.

mod layers;
mod plan;
mod reference;
mod verdict;

use crate::arguments::{Lang, ModelOptions, seconds};
use crate::{case, terminal};
use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use modelc_build::Options;
use modelc_eval::Tolerance;
use modelc_harness::Harness;
use plan::Plan;
use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{io, thread};
use verdict::{Outcome, Verdict};

#[derive(Args)]
pub struct Arguments {
    /// Models, cases, or folders of cases
    #[arg(value_name = "MODEL|CASE", required = true)]
    subjects: Vec<PathBuf>,
    /// The language to generate and compile
    #[arg(long, value_enum, default_value = "c")]
    lang: Lang,
    /// Run on this emulated microcontroller
    #[arg(long, value_parser = crate::arguments::board())]
    board: Option<modelc_harness::Board>,
    /// How floats are judged [default: element for a model under 64 KiB, model otherwise]
    #[arg(long, value_enum)]
    tolerance: Option<ToleranceName>,
    /// List each layer's error, and name the first that differs from the interpreter
    #[arg(long)]
    layers: bool,
    /// How many cases to work on at once [default: the number of cores]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// End a run of generated code that takes longer
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    options: ModelOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum ToleranceName {
    /// Within 1e-3 of the output's largest expected value
    Model,
    /// Each value within 1e-3 of itself, plus 2e-5 of the largest, plus 1e-6
    Element,
}

/// A compiler run ends its batch at either limit: more saves no time, and holds results back.
const BATCH_KERNELS: usize = 300;
const BATCH_BYTES: usize = 16 << 20;
/// That of a main thread, so that a model which `build` takes cannot overflow it here.
const STACK_BYTES: usize = 8 << 20;

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (options, harness) = arguments.options.for_harness(arguments.lang, arguments.board)?;
    let subjects = expand(arguments.subjects)?;
    let writes_about_one = options.report.is_some() || !options.dump_after.is_empty();
    if writes_about_one && subjects.len() > 1 {
        clap::Error::raw(ErrorKind::ArgumentConflict, "--report and --dump-after take one model at a time\n").exit();
    }
    let jobs = arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZero::get).min(subjects.len());
    let work = Work {
        queue: Mutex::new(subjects.iter().enumerate()),
        batch_subjects: subjects.len().div_ceil(jobs),
        options: &options,
        by_layer: arguments.layers || options.narrows(),
        harness: Harness { timeout: Some(arguments.timeout), ..harness },
        tolerance: arguments.tolerance.map(|name| match name {
            ToleranceName::Model => Tolerance::Model,
            ToleranceName::Element => Tolerance::Element,
        }),
    };
    let outcomes = thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for sender in vec![sender; jobs] {
            let work = &work;
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work.serve(&sender))?;
        }
        report(&subjects, receiver)
    })?;

    let count = |verdict| outcomes.iter().filter(|outcome| outcome.verdict == verdict).count();
    let counts: Vec<_> = Verdict::ALL.into_iter().map(|verdict| format!("{} {verdict}", count(verdict))).collect();
    match outcomes.iter().filter(|outcome| !outcome.warnings.is_empty()).count() {
        0 => println!("{}", counts.join(", ")),
        warned => println!("{}; {warned} with compiler warnings", counts.join(", ")),
    }
    Ok(if count(Verdict::Right) == subjects.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A folder that holds cases stands for them.
fn expand(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut subjects = Vec::new();
    for path in paths {
        let mut cases = if path.is_dir() && case::model_in(&path).is_none() { case::entries(&path)? } else { vec![] };
        cases.retain(|entry| case::model_in(entry).is_some());
        subjects.extend(if cases.is_empty() { vec![path] } else { cases });
    }
    Ok(subjects)
}

/// A subject's position and outcome, or a failure of the machine that ends the whole check.
type Message = io::Result<(usize, Outcome)>;

struct Work<'a> {
    queue: Mutex<std::iter::Enumerate<std::slice::Iter<'a, PathBuf>>>,
    batch_subjects: usize,
    options: &'a Options,
    by_layer: bool,
    harness: Harness,
    tolerance: Option<Tolerance>,
}

impl Work<'_> {
    /// Works until the queue is empty or nobody listens.
    fn serve(&self, sender: &mpsc::Sender<Message>) -> Option<()> {
        loop {
            let (mut batch, mut kernels, mut bytes) = (Vec::new(), 0, 0);
            while batch.len() < self.batch_subjects && kernels < BATCH_KERNELS && bytes < BATCH_BYTES {
                let Some((position, path)) = self.queue.lock().ok()?.next() else { break };
                match Plan::new(path, self.options, self.tolerance, self.by_layer) {
                    Ok(plan) => {
                        kernels += plan.modules().map(|module| 1 + module.kernels.len()).sum::<usize>();
                        bytes += plan.modules().map(|module| module.data.len() + module.tensor_bytes).sum::<usize>();
                        batch.push((position, plan));
                    }
                    Err(failure) => sender.send(Ok((position, failure.into()))).ok()?,
                }
            }
            if batch.is_empty() {
                return Some(());
            }
            let modules: Vec<_> = batch.iter().flat_map(|(_, plan)| plan.modules()).collect();
            let mut programs = match self.harness.compile(&modules) {
                Ok(programs) => programs.into_iter(),
                Err(error) => return sender.send(Err(error)).ok(),
            };
            for (position, plan) in batch {
                let own = programs.by_ref().take(plan.modules().count()).collect();
                sender.send(Ok((position, verdict::judge(plan, own)))).ok()?;
            }
        }
    }
}

/// Prints the outcomes in the order of the subjects, each as soon as those before it are known.
fn report(subjects: &[PathBuf], messages: mpsc::Receiver<Message>) -> Result<Vec<Outcome>> {
    let bar = terminal::bar(subjects.len() as u64, "{wide_bar} {pos}/{len} {elapsed}");
    let (mut outcomes, mut early) = (Vec::new(), BTreeMap::new());
    for message in messages {
        early.extend([message?]);
        bar.inc(1);
        while let Some(outcome) = early.remove(&outcomes.len()) {
            let subject = &subjects[outcomes.len()];
            outcome.print_remarks(subject);
            bar.suspend(|| outcome.print(subject));
            outcomes.push(outcome);
        }
    }
    Ok(outcomes)
}
