//! One model inside a compiled executable, and the process that runs it.

use crate::host::{STATUS_EXIT, port_bytes, sizes};
use crate::temporary::TemporaryFolder;
use crate::toolchain::run_by;
use crate::{Board, Failure, Harness, Timing};
use modelc_ir::{BlockAnswer, BlockCall, ElementType, Tensor};
use modelc_loops::{Module, Port, Sizes};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use wait_timeout::ChildExt;

pub struct Program {
    folder: Arc<TemporaryFolder>,
    executable: PathBuf,
    position: usize,
    runner: Vec<String>,
    board: Option<Board>,
    timeout: Option<Duration>,
    sizes: Sizes,
    has_words: bool,
    /// As the host program sees them, like the outputs.
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    profiled_calls: usize,
    warnings: String,
}

impl Program {
    pub(crate) fn new(
        harness: &Harness,
        module: &Module,
        folder: Arc<TemporaryFolder>,
        executable: PathBuf,
        position: usize,
        warnings: String,
    ) -> Self {
        let [inputs, outputs] = sizes::ports(module);
        Self {
            folder,
            executable,
            position,
            runner: harness.toolchain.runner.clone(),
            board: harness.toolchain.board,
            timeout: harness.timeout,
            sizes: module.sizes.clone(),
            has_words: sizes::has_words(module),
            inputs,
            outputs,
            profiled_calls: if harness.profile { modelc_emit::profiled_count(module) } else { 0 },
            warnings,
        }
    }

    /// What the compiler said about this model's code. It should be nothing.
    pub fn warnings(&self) -> &str {
        &self.warnings
    }

    /// One run from fresh state.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Failure> {
        Ok(self.run_frames(&[inputs])?.remove(0))
    }

    /// One run for each frame of inputs. The state starts fresh and carries from each to the next.
    pub fn run_frames(&self, frames: &[impl AsRef<[Tensor]>]) -> Result<Vec<Vec<Tensor>>, Failure> {
        let results = self.execute(frames, &[], 0.0)?;
        let mut rest = &results[..];
        frames.iter().map(|_| Ok(self.take_outputs(&mut rest)?.0)).collect()
    }

    /// The runs and flushes of a streaming model, from fresh state.
    pub fn run_blocks(&self, calls: &[BlockCall]) -> Result<Vec<BlockAnswer>, Failure> {
        let (frames, last_steps): (Vec<_>, Vec<_>) = calls.iter().map(|call| (&call.inputs, call.last_steps)).unzip();
        let results = self.execute(&frames, &last_steps, 0.0)?;
        let mut rest = &results[..];
        let answer = |call: &BlockCall| {
            let (outputs, words) = self.take_outputs(&mut rest)?;
            let flushed = |_| (words[0] != 0, words[1..].iter().map(|&steps| steps as usize).collect());
            Ok(BlockAnswer { outputs, flushed: call.last_steps.map(flushed) })
        };
        calls.iter().map(answer).collect()
    }

    /// Runs once to warm up, and then for about this long. On a board, a nanosecond stands for an instruction.
    pub fn time(&self, inputs: &[Tensor], duration: Duration) -> Result<Timing, Failure> {
        let seconds = if self.board.is_some() { 0.0 } else { duration.as_secs_f64() };
        let results = self.execute(&[inputs], &[], seconds.max(1e-6))?;
        let (mut samples, stack_bytes) = match results.split_last_chunk().filter(|_| self.board.is_some()) {
            Some((samples, &stack)) => (samples, Some(u32::from_le_bytes(stack) as usize)),
            None => (&results[..], None),
        };
        self.take_outputs(&mut samples)?;
        Ok(Timing { stack_bytes, ..Timing::from_samples(samples, self.profiled_calls) })
    }

    fn take_outputs(&self, results: &mut &[u8]) -> Result<(Vec<Tensor>, Vec<u32>), Failure> {
        let take = |port: &Port| {
            let fault = |what| Failure::Crashed(format!("output {:?} {what}", port.name));
            let bytes = results.split_off(..port_bytes(port)).ok_or_else(|| fault("did not arrive"))?;

            Ok(Tensor::from_bytes(port.ty, port.dims.clone(), bytes.to_vec()).expect("the port's size"))
        };
        let outputs = self.outputs.iter().map(take).collect::<Result<_, _>>()?;
        let (outputs, words) =
            if self.has_words { sizes::outputs(&self.sizes, outputs)? } else { (outputs, Vec::new()) };
        let is_invalid =
            |output: &Tensor| output.ty() == ElementType::Bool && output.bytes().iter().any(|&byte| byte > 1);
        match outputs.iter().zip(&self.outputs).find(|(output, _)| is_invalid(output)) {
            Some((_, port)) => {
                Err(Failure::Crashed(format!("output {:?} holds a bool that is neither 0 nor 1", port.name)))
            }
            None => Ok((outputs, words)),
        }
    }

    fn request(&self, frames: &[impl AsRef<[Tensor]>], last_steps: &[Option<usize>]) -> Result<Vec<u8>, Failure> {
        let mut request = Vec::new();
        let wanted = self.inputs.len() - usize::from(self.has_words);
        for (number, frame) in frames.iter().map(AsRef::as_ref).enumerate() {
            if frame.len() != wanted {
                return Err(Failure::Refused(format!("the model takes {wanted} input(s), not {}", frame.len())));
            }
            let frame = match (self.has_words, last_steps.get(number).copied().flatten()) {
                (false, _) => frame.to_vec(),
                (true, last_steps) => sizes::request(&self.sizes, &self.inputs, frame, number == 0, last_steps)?,
            };
            for (Port { name, ty, dims, .. }, given) in self.inputs.iter().zip(&frame) {
                if (*ty, &dims[..]) != (given.ty(), given.dims()) {
                    let given = format!("{}{:?}", given.ty(), given.dims());
                    return Err(Failure::Refused(format!("input {name:?} is {ty}{dims:?}, not {given}")));
                }
                match ty {
                    ElementType::Bool => request.extend(given.bytes().iter().map(|&byte| u8::from(byte != 0))),
                    _ => request.extend_from_slice(given.bytes()),
                }
            }
        }
        Ok(request)
    }

    fn execute(
        &self,
        frames: &[impl AsRef<[Tensor]>],
        last_steps: &[Option<usize>],
        seconds: f64,
    ) -> Result<Vec<u8>, Failure> {
        let mut command = self.command(&[self.position.to_string(), frames.len().to_string(), seconds.to_string()]);
        let timeout = self.timeout.map(|timeout| timeout + Duration::from_secs_f64(seconds));
        let (status, results, messages) = self
            .spawn(&mut command, &self.request(frames, last_steps)?, timeout)
            .map_err(|error| Failure::Crashed(format!("cannot run {:?}: {error}", command.get_program())))?;
        let message = String::from_utf8_lossy(&messages).trim().to_owned();
        match status.code() {
            Some(0) => Ok(results),
            Some(code) if (STATUS_EXIT + 1..STATUS_EXIT + 32).contains(&code) => {
                Err(Failure::Status { code: code - STATUS_EXIT, message })
            }
            _ => Err(Failure::Crashed(format!("the generated code ended with {status}\n{message}").trim().into())),
        }
    }

    fn command(&self, arguments: &[String]) -> Command {
        if let Some(board) = self.board {
            return board.command(&self.executable, arguments);
        }
        let mut command = run_by(&self.runner, &self.executable);
        command.args(arguments);
        command
    }

    /// The three streams are files, so that no pipe can fill while this thread waits.
    fn spawn(
        &self,
        command: &mut Command,
        request: &[u8],
        timeout: Option<Duration>,
    ) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
        let folder = TempDir::new_in(self.folder.path())?;
        let stream = |name| File::create_new(folder.path().join(name));
        let (mut stdin, stdout, stderr) = (stream("request")?, stream("results")?, stream("messages")?);
        if self.board.is_some() {
            command.current_dir(folder.path());
        }
        stdin.write_all(request)?;
        stdin.rewind()?;
        let mut child = command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
        if let Some(timeout) = timeout
            && child.wait_timeout(timeout)?.is_none()
        {
            child.kill()?;
            child.wait()?;
            return Err(io::Error::other(format!("it had not finished after {timeout:?}")));
        }
        Ok((child.wait()?, contents(stdout)?, contents(stderr)?))
    }
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
