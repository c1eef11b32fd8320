//! Holds generated code to the interpreter, many models to one compiler run.

use crate::case::{Flags, Frame, Trial};
use crate::machine::Machine;
use crate::rounding::Outputs;
use crate::verdict::{Kind, Verdict};
use anyhow::Result;
use modelc_build::driver::Source;
use modelc_eval::{Error, run_frames};
use modelc_harness::{Failure, Program, contain_panic};
use modelc_ir::ElementType::I64;
use modelc_ir::{Graph, Scalar, Tensor};
use modelc_loops::Module;
use std::path::Path;

const INDEX_ERROR: i32 = 2;
const SHAPE_ERROR: i32 = 3;

/// A model that has been through the passes.
pub struct Lowered {
    source: Source,
    /// What the code is held to: the model as imported or, with narrow weights, as narrowed.
    reference: Graph,
    /// Whether each trial can be compared with the model imported at that trial's sizes.
    can_be_pinned: bool,
    module: Module,
}

pub fn lower(model: &Path, flags: &Flags) -> Result<Lowered, Verdict> {
    let lowered = contain_panic(|| {
        let skipped = |error: &dyn ToString| {
            Verdict::Skipped(format!("not imported: {}", error.to_string().lines().last().unwrap_or_default()))
        };
        let options = flags.options().map_err(|error| skipped(&error))?;
        let source = Source::read(model, &options).map_err(|error| skipped(&error))?;
        let graph = source.import(&[]).map_err(|error| skipped(&error))?.graph;
        let refused = |error: modelc_build::Error| match error.to_string() {
            // A budget that is too small is refused with the least that fits.
            text if text.contains("budget") && flags.values("--ram-budget").any(|budget| budget != "min") => {
                Verdict::Skipped("the budget is too small".into())
            }
            text => Verdict::fails(Kind::Refused, 0, text),
        };
        let narrows = options.narrows();
        let can_be_pinned = !options.dims.is_empty() && graph.states.is_empty() && !narrows;
        let reference = if narrows { source.narrowed(graph.clone()).map_err(refused)? } else { graph.clone() };
        let module = source.lower(graph, options.target.isas(), &mut std::io::sink()).map_err(refused)?.module;
        Ok(Lowered { source, reference, can_be_pinned, module })
    });
    lowered.unwrap_or_else(|panic| Err(Verdict::fails(Kind::Crashed, 0, panic)))
}

/// One verdict for each model, on its trials.
pub fn judge(machine: &Machine, models: Vec<(Result<Lowered, Verdict>, &[Trial])>) -> Result<Vec<Verdict>> {
    let modules: Vec<_> = models.iter().flat_map(|(lowered, _)| lowered).map(|lowered| &lowered.module).collect();
    let mut programs = machine.harness.compile(&modules)?.into_iter();
    let verdict = |(lowered, trials): (Result<Lowered, Verdict>, &[Trial])| {
        let lowered = lowered?;
        let program = programs.next().expect("a program for each module").map_err(|failure| failed(failure, 0))?;
        if !program.warnings().is_empty() {
            return Err(Verdict::fails(Kind::DoesNotCompile, 0, program.warnings()));
        }
        let verdicts = trials.iter().enumerate().map(|(number, trial)| {
            contain_panic(|| lowered.try_out(&program, number, trial)).unwrap_or_else(|panic| failed(panic, number))
        });
        Ok(worst(verdicts.collect()))
    };
    Ok(models.into_iter().map(verdict).map(|verdict| verdict.unwrap_or_else(|early| early)).collect())
}

/// A trial that was not judged counts only if none was.
pub fn worst(verdicts: Vec<Verdict>) -> Verdict {
    let judged = verdicts.iter().filter(|verdict| !matches!(verdict, Verdict::Skipped(_))).max();
    judged.or(verdicts.first()).expect("a case has a trial").clone()
}

fn failed(failure: Failure, trial: usize) -> Verdict {
    let kind = match failure {
        Failure::Refused(_) => Kind::Refused,
        Failure::DoesNotCompile(_) => Kind::DoesNotCompile,
        Failure::Status { .. } => Kind::Status,
        Failure::Crashed(_) => Kind::Crashed,
    };
    Verdict::fails(kind, trial, failure)
}

/// None if the frame lacks an input.
pub fn arguments(graph: &Graph, frame: &Frame) -> Option<Vec<Tensor>> {
    graph.input_names.iter().map(|name| frame.get(name).cloned()).collect()
}

/// Whether the outputs are the same with the first position in the place of this index as with the last.
fn is_idle(graph: &Graph, frames: &[Vec<Tensor>], index: i64, size: i64, got: &Outputs) -> bool {
    [0, size - 1].into_iter().all(|position| {
        let mend =
            |value: Scalar| if value.ty() == I64 && value.to_i128() == index.into() { position.into() } else { value };
        let mended = |input: &Tensor| Tensor::from_fn(input.ty(), input.dims(), |i| mend(input.get(i)));
        let frames: Vec<Vec<_>> = frames.iter().map(|frame| frame.iter().map(mended).collect()).collect();
        match run_frames(graph, &frames) {
            Ok(want) => !matches!(Verdict::of_outputs(graph, &frames, [got, &want], 0, false), Verdict::Fails(_)),
            Err(Error::IndexOutOfRange { index: next, size }) if next != index => {
                is_idle(graph, &frames, next, size, got)
            }
            Err(_) => false,
        }
    })
}

impl Lowered {
    fn try_out(&self, program: &Program, number: usize, trial: &Trial) -> Verdict {
        let graph = &self.reference;
        let Some(frames) = trial.iter().map(|frame| arguments(graph, frame)).collect::<Option<Vec<_>>>() else {
            return Verdict::Skipped("an input has no value".into());
        };
        match (program.run_frames(&frames), run_frames(graph, &frames)) {
            (Ok(got), Ok(want)) => {
                let has_winograd = self.module.kernels.iter().any(|kernel| kernel.name.starts_with("winograd"));
                let verdict = Verdict::of_outputs(graph, &frames, [&got, &want], number, has_winograd);
                verdict.max(self.compare_pinned(number, &trial[0], &want))
            }
            (Err(Failure::Status { code: INDEX_ERROR, .. }), Err(Error::IndexOutOfRange { .. })) => Verdict::Agrees,
            (Err(Failure::Status { code: SHAPE_ERROR, .. }), Err(Error::Refused(_))) => Verdict::Agrees,
            (Err(Failure::Refused(_)), Err(Error::Refused(_))) => Verdict::Skipped("the inputs do not fit".into()),
            (Err(failure), _) => failed(failure, number),
            (Ok(got), Err(Error::IndexOutOfRange { index, size })) if is_idle(graph, &frames, index, size, &got) => {
                Verdict::Skipped("no output depends on the index that is out of range".into())
            }
            (Ok(_), Err(error)) => Verdict::fails(Kind::Status, number, format!("the run should fail: {error}")),
        }
    }

    /// The interpreter and the code share the importer's reasoning about ranges. This does without it.
    fn compare_pinned(&self, number: usize, frame: &Frame, ranged: &Outputs) -> Verdict {
        if !self.can_be_pinned {
            return Verdict::Agrees;
        }
        let samples: Vec<_> =
            self.reference.input_names.iter().map(|name| (name.clone(), frame[name].clone())).collect();
        let graph = match self.source.import_pinned(&samples) {
            Ok(imported) => imported.graph,
            Err(error) => return Verdict::fails(Kind::Sizes, number, format!("the run should fail: {error}")),
        };
        let frames = [arguments(&graph, frame).expect("the same inputs")];
        match run_frames(&graph, &frames)
            .map(|want| Verdict::of_outputs(&graph, &frames, [ranged, &want], number, false))
        {
            Ok(Verdict::Fails(fault)) => Verdict::fails(Kind::Sizes, number, fault.detail),
            Ok(_) => Verdict::Agrees,
            Err(Error::IndexOutOfRange { index, size })
                if is_idle(&graph, &frames, index, size, &ranged[..1].to_vec()) =>
            {
                Verdict::Skipped("no output depends on the index that is out of range".into())
            }
            Err(error) => Verdict::fails(Kind::Sizes, number, format!("pinned, the run fails: {error}")),
        }
    }
}
