//! Builds one model with several sets of choices, checks the builds' outputs, and times them in turns.

use super::race::{PASSES, Times};
use crate::subject::Subject;
use crate::terminal;
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use modelc_eval::{Tolerance, compare};
use modelc_harness::{Harness, Program, Timing};
use modelc_ir::{Graph, Tensor};
use modelc_loops::Action;
use modelc_passes::{Chosen, Compiled, Key};
use std::time::Duration;

/// On the progress bar, making a build counts as much as timing it.
const STEPS_PER_BUILD: u64 = 2 * PASSES as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// With a timer around each call, and all on one thread.
    Kernels,
    /// As the user will run it.
    Model,
}

pub struct Trials<'a> {
    subject: &'a Subject<'a>,
    harness: Harness,
    pub graph: Graph,
    inputs: Vec<Tensor>,
    /// For all passes of one build.
    duration: Duration,
    /// The outputs of the first build, which all others must give.
    expected: Option<Vec<Tensor>>,
    pub bar: ProgressBar,
}

/// A build whose outputs are right.
pub struct Trial {
    program: Program,
    /// The key of each profiled call.
    keys: Vec<Option<Key>>,
    passes: Vec<Timing>,
}

impl Trial {
    pub fn whole(&self) -> Times {
        std::array::from_fn(|pass| self.passes[pass].median)
    }

    /// All calls of one kernel.
    pub fn of(&self, key: Key) -> Times {
        std::array::from_fn(|pass| {
            let calls = self.keys.iter().zip(&self.passes[pass].calls);
            calls.filter(|(called, _)| **called == Some(key)).map(|(_, call)| call.median).sum()
        })
    }
}

pub fn lower(subject: &Subject, graph: &Graph, kernels: &[Chosen]) -> Result<Compiled> {
    let choices = kernels.iter().map(|kernel| (Key::of(&kernel.problem), kernel.choice)).collect();
    Ok(subject.source.lower_with(graph.clone(), subject.options.target.isas(), choices)?)
}

impl<'a> Trials<'a> {
    pub fn new(subject: &'a Subject, harness: Harness, graph: Graph, inputs: Vec<Tensor>, duration: Duration) -> Self {
        let bar = terminal::bar(0, "{msg:9} {wide_bar} {percent}% {elapsed}");
        Self { subject, harness, graph, inputs, duration, expected: None, bar }
    }

    /// Tells the progress bar of builds to come.
    pub fn expect(&self, builds: usize) {
        self.bar.inc_length(builds as u64 * STEPS_PER_BUILD);
    }

    /// Tells it of expected ones that are not needed.
    pub fn skip(&self, builds: usize) {
        self.bar.dec_length(builds as u64 * STEPS_PER_BUILD);
    }

    /// One trial for each round, or None with a warning if its build fails or gives other outputs.
    pub fn run(&mut self, rounds: &[Vec<Chosen>], purpose: Purpose) -> Result<Vec<Option<Trial>>> {
        let mut trials = Vec::new();
        self.bar.set_message("compiling");
        for kernels in rounds {
            trials.push(match self.build(kernels, purpose) {
                Ok(trial) => Some(trial),
                Err(error) if self.expected.is_none() => return Err(error),
                Err(error) => {
                    terminal::warning(format_args!("a set of candidates is left out: {error:#}"));
                    None
                }
            });
            self.bar.inc(STEPS_PER_BUILD - PASSES as u64);
        }
        self.bar.set_message("timing");
        for pass in 0..PASSES {
            // No build always runs first.
            for turn in pass..pass + trials.len() {
                if let Some(trial) = &mut trials[turn % rounds.len()] {
                    trial.passes.push(trial.program.time(&self.inputs, self.duration / PASSES as u32)?);
                }
                self.bar.inc(1);
            }
        }
        Ok(trials)
    }

    fn build(&mut self, kernels: &[Chosen], purpose: Purpose) -> Result<Trial> {
        let Compiled { mut module, chosen, .. } = lower(self.subject, &self.graph, kernels)?;
        let profile = purpose == Purpose::Kernels;
        if profile {
            (module.run, module.threads) = (serial(std::mem::take(&mut module.run)), 1);
        }
        let program = Harness { profile, ..self.harness.clone() }.compile(&[&module])?.remove(0)?;
        let outputs = program.run(&self.inputs)?;
        let expected = self.expected.get_or_insert_with(|| outputs.clone());
        for (port, (got, want)) in module.outputs.iter().zip(outputs.iter().zip(expected)) {
            compare(got, want, Tolerance::Model).with_context(|| format!("they change output {:?}", port.name))?;
        }
        let keys: Vec<_> = chosen.iter().map(|kernel| Some(Key::of(&kernel.as_ref()?.problem))).collect();
        let keys = modelc_emit::profiled_calls(&module).iter().map(|call| keys[call.kernel.0]).collect();
        Ok(Trial { program, keys, passes: Vec::new() })
    }
}

/// Only the first thread's calls are profiled, so it takes all parts in turn.
fn serial(actions: Vec<Action>) -> Vec<Action> {
    let flatten = |mut action| {
        match &mut action {
            Action::Parallel(parts) => return parts.drain(..).flat_map(serial).collect(),
            Action::If { yes, no, .. } => (*yes, *no) = (serial(std::mem::take(yes)), serial(std::mem::take(no))),
            Action::Repeat { body, .. } => *body = serial(std::mem::take(body)),
            Action::Call(_) | Action::Extern(_) | Action::Size(_) | Action::Transfer(_) => {}
        }
        vec![action]
    };
    actions.into_iter().flat_map(flatten).collect()
}
