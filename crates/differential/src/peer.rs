//! Holds the importer and the interpreter to ONNX Runtime, which runs in a Python process.

use crate::case::Case;
use crate::compiled::{arguments, worst};
use crate::net::write_tensor;
use crate::verdict::{Kind, Verdict};
use anyhow::{Context, Result, ensure};
use modelc_build::driver::Source;
use modelc_harness::contain_panic;
use modelc_ir::{Op, Tensor};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Peer {
    python: String,
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Peer {
    pub fn start(python: &str) -> Result<Self> {
        let mut command = Command::new(python);
        command.args(["-c", include_str!("peer.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().with_context(|| format!("cannot start {python}"))?;
        let mut answers = BufReader::new(process.stdout.take().expect("a pipe"));
        ensure!(answers.read_line(&mut String::new())? > 0, "{python} needs the packages onnx and onnxruntime");
        Ok(Self { python: python.into(), process, answers })
    }

    /// Runs the model of the folder on the inputs there. The inner error is why ONNX Runtime gave no answer.
    fn ask(&mut self, folder: &Path) -> Result<Result<(), String>> {
        let mut answer = String::new();
        writeln!(self.process.stdin.as_mut().expect("a pipe"), "{}", folder.display())?;
        if self.answers.read_line(&mut answer)? == 0 {
            *self = Self::start(&self.python)?;
            answer = "it crashed".into();
        }
        Ok(if answer.trim() == "done" { Ok(()) } else { Err(format!("ONNX Runtime: {}", answer.trim())) })
    }

    pub fn judge(&mut self, case: &Case) -> Result<Verdict> {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        let source = Source::read(case.net.write(folder)?, &case.flags.options()?);
        let Ok(graph) = source.and_then(|source| source.import(&[])).map(|imported| imported.graph) else {
            return Ok(Verdict::Skipped("not imported".into()));
        };
        let mut verdicts = Vec::new();
        for (number, trial) in case.trials.iter().enumerate() {
            let frames = [arguments(&graph, &trial[0]).context("an input has no value")?];
            let mut is_defined = true;
            let mut watch =
                |op: &Op, inputs: &[Tensor], outputs: &mut [Tensor]| is_defined &= defines(op, inputs, outputs);
            let interpreted = contain_panic(|| modelc_eval::run_frames_watched(&graph, &frames, &mut watch));
            let want = match interpreted {
                Err(panic) => return Ok(Verdict::fails(Kind::Crashed, number, panic)),
                Ok(Ok(want)) if is_defined => want,
                Ok(_) => {
                    verdicts.push(Verdict::Skipped("ONNX leaves the result open".into()));
                    continue;
                }
            };
            for (name, tensor) in &trial[0] {
                write_tensor(&folder.join(format!("{name}.input.npy")), tensor)?;
            }
            if let Err(why) = self.ask(folder)? {
                verdicts.push(Verdict::Skipped(why));
                continue;
            }
            let read = |name| modelc_frontend::read_tensor(folder.join(format!("{name}.output.npy")));
            let got = vec![graph.output_names.iter().map(read).collect::<Result<_, _>>()?];
            verdicts.push(Verdict::of_outputs(&graph, &frames, [&got, &want], number, false));
        }
        Ok(worst(verdicts))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.process.wait();
    }
}

/// Runtimes differ on NaNs, infinities and empty tensors, of which ONNX says little.
fn defines(_: &Op, inputs: &[Tensor], outputs: &[Tensor]) -> bool {
    let is_finite = |tensor: &Tensor| tensor.iter().all(|value| value.to_f64().is_finite());
    outputs.iter().all(is_finite) && !inputs.iter().chain(outputs).any(Tensor::is_empty)
}
