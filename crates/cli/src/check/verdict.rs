//! Runs one model's programs, and says how it did.

use super::plan::{Plan, Trial, Variant};
use super::reference::References;
use crate::display::savings;
use crate::subject::interpret;
use crate::terminal;
use modelc_eval::{Distance, join_blocks, percent, run_blocks};
use modelc_harness::{Failure, Program};
use modelc_ir::{State, Tensor};
use std::fmt;
use std::path::Path;

/// The status of generated code on a processor that lacks its instructions.
const CPU_ERROR: i32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Right,
    Refused,
    Wrong,
    /// modelc panicked, or its code did not compile or did not finish.
    Crashed,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Right, Self::Refused, Self::Wrong, Self::Crashed];
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Right => "right",
            Self::Refused => "refused",
            Self::Wrong => "wrong",
            Self::Crashed => "crashed",
        })
    }
}

pub struct Outcome {
    pub verdict: Verdict,
    detail: String,
    /// What narrowing costs, and the errors by layer.
    findings: Vec<String>,
    notes: Vec<String>,
    pub warnings: String,
}

impl Outcome {
    fn new(verdict: Verdict, detail: String) -> Self {
        Self { verdict, detail, findings: Vec::new(), notes: Vec::new(), warnings: String::new() }
    }

    pub fn print_remarks(&self, subject: &Path) {
        let subject = subject.display();
        self.notes.iter().for_each(|note| terminal::note(format_args!("{subject}: {note}")));
        if !self.warnings.is_empty() {
            terminal::warning(format_args!("{subject}: the compiler says of the generated code:\n{}", self.warnings));
        }
    }

    pub fn print(&self, subject: &Path) {
        self.print_verdict(subject);
        self.findings.iter().flat_map(|finding| finding.lines()).for_each(|line| println!("  {line}"));
    }

    fn print_verdict(&self, subject: &Path) {
        const SHOWN_LINES: usize = 40;
        let subject = subject.display();
        if self.verdict == Verdict::Right {
            return println!("{:8}{subject} ({})", self.verdict, self.detail);
        }
        println!("{:8}{subject}", self.verdict);
        self.detail.lines().take(SHOWN_LINES).for_each(|line| println!("  {line}"));
        if let more @ 1.. = self.detail.lines().skip(SHOWN_LINES).count() {
            println!("  and {more} more lines");
        }
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        let verdict = match failure {
            Failure::Refused(_) | Failure::Status { code: CPU_ERROR, .. } => Verdict::Refused,
            Failure::Status { .. } => Verdict::Wrong,
            Failure::DoesNotCompile(_) | Failure::Crashed(_) => Verdict::Crashed,
        };
        Self::new(verdict, failure.to_string())
    }
}

/// There is one program for each of the plan's modules.
pub fn judge(plan: Plan, mut programs: Vec<Result<Program, Failure>>) -> Outcome {
    let warnings = programs.iter().flatten().map(Program::warnings).find(|text| !text.is_empty());
    let warnings = warnings.unwrap_or_default().to_owned();
    let by_layer = plan.layers.as_ref().and_then(|layers| Some((layers, programs.pop()?)));
    let mut distances = vec![Distance::default(); plan.variants[0].module.outputs.len()];
    let mut outcome = match largest_error(&plan, programs, &mut distances) {
        Ok(error) => Outcome::new(Verdict::Right, format!("largest error {error:.1e}")),
        Err(outcome) => outcome,
    };
    if let Some((layers, program)) = by_layer {
        let report = |program| layers.report(&program, &plan.variants[0].trials, plan.references);
        let report = program.map_err(anyhow::Error::from).and_then(report);
        outcome.findings.push(report.unwrap_or_else(|error| format!("the layers cannot be followed: {error:#}")));
    }
    if let (Verdict::Right, Variant { module, narrowed: Some((_, narrowed)), .. }) =
        (outcome.verdict, &plan.variants[0])
    {
        outcome.findings.push(format!("weights: {}", savings(*narrowed)));
        outcome.findings.extend(plan.kept.iter().cloned());
        outcome.findings.extend(module.outputs.iter().zip(&distances).map(|(port, distance)| {
            let (name, largest, rms) = (&port.name, percent(distance.largest()), percent(distance.rms()));
            format!("output {name:?} is off the float model's by up to {largest} of its largest value (rms {rms})")
        }));
        let mut floats = module.outputs.iter().zip(&distances).filter(|(port, _)| port.ty.is_float());
        if let Some(most) = plan.references.max_error
            && let Some((port, distance)) = floats.find(|(_, distance)| distance.rms() > most)
        {
            outcome.verdict = Verdict::Wrong;
            outcome.detail = format!(
                "output {:?} is {} off the float model's, beyond --max-error {}%\n\
                 help: add inputs like these to the samples of --calibrate",
                port.name,
                percent(distance.rms()),
                (most * 100.0) as f32
            );
        }
    }
    Outcome { notes: plan.notes, warnings, ..outcome }
}

/// `distances` gets those of the outputs from the float model's, if the model is narrowed.
fn largest_error(
    plan: &Plan,
    programs: Vec<Result<Program, Failure>>,
    distances: &mut [Distance],
) -> Result<f64, Outcome> {
    let mut largest = 0.0;
    for (variant, program) in plan.variants.iter().zip(programs) {
        let program = program?;
        for trial in &variant.trials {
            if plan.has_stored_outputs && depends_on_draws(&program, variant, trial)? {
                let why = format!("{} cannot be checked: its outputs depend on random numbers", trial.name);
                let help = "store a run without noise, or check the bare model against the interpreter";
                return Err(Outcome::new(Verdict::Refused, format!("{why}\nhelp: {help}")));
            }
            largest = f64::max(largest, try_once(&program, variant, trial, plan.references, distances)?);
        }
    }
    Ok(largest)
}

/// Whether runs on the same inputs differ, although random operators have the only state.
fn depends_on_draws(program: &Program, variant: &Variant, trial: &Trial) -> Result<bool, Failure> {
    /// A few coins may well fall alike twice.
    const RUNS: usize = 4;
    if !matches!(&variant.module.states[..], [(state, _)] if state.name == State::GENERATOR) {
        return Ok(false);
    }
    let runs = program.run_frames(&vec![trial.frames[0].clone(); RUNS])?;
    let values =
        |run: &[Tensor]| Vec::from_iter(run.iter().flat_map(Tensor::iter).map(|x| (x.to_f64() + 0.0).to_bits()));
    Ok(runs[1..].iter().any(|run| values(run) != values(&runs[0])))
}

fn try_once(
    program: &Program,
    variant: &Variant,
    trial: &Trial,
    references: References,
    distances: &mut [Distance],
) -> Result<f64, Outcome> {
    let streaming = variant.module.streaming.as_ref();
    let interpreted = |(graph, _): &(_, _)| match streaming {
        Some(streaming) => Ok(vec![join_blocks(streaming, &run_blocks(graph, streaming, &trial.calls)?)?]),
        None => interpret(graph, &trial.frames),
    };
    let narrowed = variant.narrowed.as_ref().map(interpreted).transpose();
    let narrowed = narrowed.map_err(|error| Failure::Refused(format!("the interpreter cannot run it: {error:#}")))?;
    let (mut largest, mut mismatches) = (0.0, Vec::new());
    let results = match streaming {
        Some(streaming) => {
            let joined = join_blocks(streaming, &program.run_blocks(&trial.calls)?);
            vec![joined.map_err(|error| Outcome::new(Verdict::Wrong, format!("{}: {error}", trial.name)))?]
        }
        None => program.run_frames(&trial.frames)?,
    };
    for (frame, (got, want)) in results.iter().zip(&trial.expected).enumerate() {
        let run = if results.len() > 1 { format!(", run {}", frame + 1) } else { String::new() };
        for (number, ((got, want), port)) in got.iter().zip(want).zip(&variant.module.outputs).enumerate() {
            let narrowed = narrowed.as_ref().map(|frames| &frames[frame][number]);
            if narrowed.is_some() {
                distances[number].add(got, want);
            }
            match references.judge(got, want, narrowed) {
                Ok(error) => largest = f64::max(largest, error),
                Err(mismatch) => mismatches.push(format!("{}{run}, output {:?}: {mismatch}", trial.name, port.name)),
            }
        }
    }
    if mismatches.is_empty() { Ok(largest) } else { Err(Outcome::new(Verdict::Wrong, mismatches.join("\n"))) }
}
