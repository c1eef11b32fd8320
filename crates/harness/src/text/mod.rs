//! A running program that serves the text calls of one model.
//!
//! It is started as `PROGRAM WEIGHTS`. A request is three `u32`s, a [`TextCall`] and the bytes of two parts, and then
//! those parts. The answer is frames, each a kind, a length and so many bytes: pieces of text, numbers, and last a status.
//! A status before any request says that it has started.

use crate::host::intrinsics;
use crate::temporary::TemporaryFolder;
use crate::toolchain::run_by;
use crate::{Cache, Harness, Language};
use modelc_loops::{Module, TextTask};
use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

/// With what the two parts hold, where that is not only a text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextCall {
    /// Gives what [`TextMain::new`] took.
    About,
    Tokenize,
    /// Ids.
    Detokenize,
    /// Embeds, classifies or tags.
    Encode,
    EncodePair,
    /// A text, and the fields of the sampling.
    Generate,
    Chat,
    /// Samples, and a language or nothing.
    Transcribe,
    /// A `u64`.
    Seed,
    Reset,
    /// Ids for one run at the level of tensors.
    Feed,
}

#[derive(Default)]
pub struct TextAnswer {
    pub status: i32,
    pub text: String,
    /// Ids, or the bits of floats.
    pub numbers: Vec<u32>,
}

/// The source of the program around the generated code, which is `net.c` or `net.rs` under `--embed none`.
pub struct TextMain {
    source: String,
    flags: Vec<String>,
}

impl TextMain {
    /// Panics if the module has no text calls.
    pub fn new(module: &Module, language: Language, about: &str) -> Self {
        let calls: &[&str] = match module.text.as_ref().expect("text calls").task {
            TextTask::Tokenize => &[],
            TextTask::Embed { .. } => &["embed"],
            TextTask::Classify { is_for_each_token: false, .. } => &["classify"],
            TextTask::Classify { .. } => &["tag"],
            TextTask::Generate { has_chat: false, .. } => &["generate"],
            TextTask::Generate { .. } => &["generate", "chat"],
            TextTask::Transcribe { .. } => &["transcribe"],
        };
        let (source, flags) = match language {
            Language::C => (
                intrinsics(&[(0, module)]) + include_str!("main.c"),
                calls.iter().map(|call| format!("-DHAS_{}", call.to_uppercase())).collect(),
            ),
            Language::Rust => {
                (include_str!("main.rs").into(), calls.iter().map(|call| format!("--cfg=has_{call}")).collect())
            }
        };
        let most_results = module.outputs.iter().map(|port| port.dims.iter().product()).max().unwrap_or(0usize);
        let about = String::from_iter(about.bytes().map(|byte| format!("{byte},")));
        Self { source: source.replace("MOST_RESULTS", &most_results.to_string()).replace("/* ABOUT */", &about), flags }
    }
}

pub struct TextProgram {
    child: Child,
    answers: BufReader<ChildStdout>,
    _folder: Option<TemporaryFolder>,
}

/// Those of the program and of its weights.
fn entries<'a>(harness: &'a Harness, key: Option<&str>) -> Option<(&'a Cache, [PathBuf; 2])> {
    let (cache, key) = harness.cache.as_ref().zip(key)?;
    let parts = [key, include_str!("main.c"), include_str!("main.rs")].map(str::as_bytes);
    let program = cache.entry_of(&harness.toolchain, parts).ok()?;
    let weights = program.with_file_name(format!("weights-{}", program.file_name()?.display()));
    Some((cache, [program, weights]))
}

impl TextProgram {
    /// The program that was compiled under this key, which must say all that decides the generated code.
    pub fn cached(harness: &Harness, key: &str) -> Option<Self> {
        let (_, files) = entries(harness, Some(key))?;
        files.iter().try_for_each(|entry| Cache::mark_used(entry)).ok()?;
        // Another process may have removed them in the meantime.
        Self::start(harness, &files, None).ok()
    }

    /// `files` are the generated ones. It also gives what the compiler said, which should be nothing.
    pub fn compile(
        harness: &Harness,
        main: TextMain,
        files: Vec<(PathBuf, Vec<u8>)>,
        key: Option<&str>,
    ) -> io::Result<(Self, String)> {
        let folder = TemporaryFolder::new_in(&std::env::temp_dir())?;
        for (name, bytes) in files {
            fs::write(folder.path().join(name), bytes)?;
        }
        let mut toolchain = harness.toolchain.clone();
        toolchain.flags.extend(main.flags);
        let extension = if toolchain.language == Language::C { "c" } else { "rs" };
        let source = folder.path().join(format!("main.{extension}"));
        fs::write(&source, main.source)?;
        let own = [format!("program{}", std::env::consts::EXE_SUFFIX), format!("net.{extension}.bin")];
        let own = own.map(|name| folder.path().join(name));
        let (has_succeeded, messages) = toolchain.compile(&source, &own[0])?;
        if !has_succeeded {
            return Err(io::Error::other(format!("the generated code does not compile:\n{messages}")));
        }
        if let Some((cache, entries)) = entries(harness, key).filter(|_| messages.is_empty()) {
            // A cache that cannot be used costs only time.
            cache.store(&entries[1], &own[1]).and_then(|()| cache.store(&entries[0], &own[0])).ok();
        }
        Ok((Self::start(harness, &own, Some(folder))?, messages))
    }

    fn start(
        harness: &Harness,
        [program, weights]: &[impl AsRef<Path>; 2],
        folder: Option<TemporaryFolder>,
    ) -> io::Result<Self> {
        let mut command = run_by(&harness.toolchain.runner, program.as_ref());
        let mut child = command.arg(weights.as_ref()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut started =
            Self { answers: BufReader::new(child.stdout.take().expect("a pipe")), child, _folder: folder };
        // Writing to a program that has ended would raise a signal.
        started.answer(&mut |_| ()).map_err(|error| started.ended(error))?;
        Ok(started)
    }

    /// `pieces` gets the text as it comes.
    pub fn call(
        &mut self,
        call: TextCall,
        first: &[u8],
        second: &[u8],
        pieces: &mut dyn FnMut(&str),
    ) -> io::Result<TextAnswer> {
        self.request(call, [first, second]).and_then(|()| self.answer(pieces)).map_err(|error| self.ended(error))
    }

    fn ended(&mut self, error: io::Error) -> io::Error {
        match self.child.kill().and_then(|()| self.child.wait()) {
            Ok(status) => io::Error::other(format!("the generated code ended with {status}: {error}")),
            Err(_) => error,
        }
    }

    fn request(&mut self, call: TextCall, parts: [&[u8]; 2]) -> io::Result<()> {
        let requests = self.child.stdin.as_mut().expect("a pipe");
        for word in [call as usize, parts[0].len(), parts[1].len()] {
            requests.write_all(&u32::try_from(word).map_err(io::Error::other)?.to_le_bytes())?;
        }
        parts.iter().try_for_each(|part| requests.write_all(part))
    }

    fn answer(&mut self, pieces: &mut dyn FnMut(&str)) -> io::Result<TextAnswer> {
        let words = |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        let mut answer = TextAnswer::default();
        loop {
            let mut head = [0; 8];
            self.answers.read_exact(&mut head)?;
            let mut body = vec![0; words(&head)[1] as usize];
            self.answers.read_exact(&mut body)?;
            match words(&head)[0] {
                0 => {
                    let piece = str::from_utf8(&body).map_err(io::Error::other)?;
                    pieces(piece);
                    answer.text += piece;
                }
                1 => answer.numbers = words(&body),
                _ => return Ok(TextAnswer { status: words(&body)[0] as i32, ..answer }),
            }
        }
    }
}

impl Drop for TextProgram {
    /// Waiting closes its stdin, and that ends it.
    fn drop(&mut self) {
        self.child.wait().ok();
    }
}
