//! The commands that compile generated code and start the result.

use crate::Board;
use modelc_emit::Language;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

pub const GET_A_COMPILER: &str = "`pip install \"modelc-cli[compiler]\"` gets a C compiler";

static SPARE_COMPILER: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// A C compiler for a system that has no `cc`: the program and its first arguments.
pub fn set_spare_compiler(compiler: Option<Vec<String>>) {
    *SPARE_COMPILER.lock().unwrap_or_else(PoisonError::into_inner) = compiler;
}

pub fn spare_compiler() -> Option<Vec<String>> {
    SPARE_COMPILER.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub language: Language,
    /// The program and its first arguments.
    pub compiler: Vec<String>,
    /// They follow the harness's own flags, and so override them.
    pub flags: Vec<String>,
    /// A prefix for the compiled program, such as an emulator. Empty to start it directly.
    pub runner: Vec<String>,
    /// A board has an emulator of its own.
    pub board: Option<Board>,
    /// The compiler is nvcc, and modules are for the GPU.
    pub is_cuda: bool,
}

impl Toolchain {
    /// Reads `CC` and `CFLAGS`, or `RUSTC` and `RUSTFLAGS`, and `MODELC_RUNNER`.
    pub fn from_env(language: Language) -> io::Result<Self> {
        let (compiler, default, flags) = match language {
            Language::C => ("CC", "cc", "CFLAGS"),
            Language::Rust => ("RUSTC", "rustc", "RUSTFLAGS"),
        };
        Self::named_by(language, compiler, default, flags)
    }

    /// Reads `NVCC`, `NVCCFLAGS` and `MODELC_RUNNER`.
    pub fn for_cuda() -> io::Result<Self> {
        let mut toolchain = Self { is_cuda: true, ..Self::named_by(Language::C, "NVCC", "nvcc", "NVCCFLAGS")? };
        let names_gpu = |flag: &String| {
            ["-arch", "--gpu-architecture", "-gencode", "--generate-code"].iter().any(|name| flag.starts_with(name))
        };
        if !toolchain.compiler.iter().chain(&toolchain.flags).any(names_gpu) {
            toolchain.flags.push("-arch=native".into());
        }
        Ok(toolchain)
    }

    fn named_by(language: Language, compiler: &str, default: &str, flags: &str) -> io::Result<Self> {
        let mut compiler = words(compiler)?;
        if compiler.is_empty() {
            let is_needed = |_: &_| default == "cc" && Command::new(default).arg("--version").output().is_err();
            compiler = spare_compiler().filter(is_needed).unwrap_or(vec![default.into()]);
        }
        Ok(Self {
            language,
            compiler,
            flags: words(flags)?,
            runner: words("MODELC_RUNNER")?,
            board: None,
            is_cuda: false,
        })
    }

    /// Like [`Toolchain::from_env`], but `CC` defaults to the board's cross compiler.
    pub fn for_board(language: Language, board: Board) -> io::Result<Self> {
        let mut toolchain = Self { board: Some(board), ..Self::from_env(language)? };
        if language == Language::C && words("CC")?.is_empty() {
            toolchain.compiler = vec![board.c_compiler().into()];
        }
        Ok(toolchain)
    }

    /// Whether the compiler succeeds, and its messages.
    pub(crate) fn compile(&self, source: &Path, program: &Path) -> io::Result<(bool, String)> {
        let folder = source.parent().expect("a folder");
        // The compiler's own temporary files hold the weights too.
        let output = self.compile_command(source, program).env("TMPDIR", folder).output().map_err(|error| {
            let other =
                if self.is_cuda { "or name it in NVCC" } else { "name another in CC or RUSTC, or change --lang" };
            let is_plain_c = self.language == Language::C && !self.is_cuda && self.board.is_none();
            let spare = if is_plain_c { format!("\n  help: {GET_A_COMPILER}") } else { String::new() };
            io::Error::other(format!(
                "cannot start the compiler {:?}: {error}\n  help: install it, {other}{spare}",
                self.compiler[0]
            ))
        })?;
        let in_folder = format!("{}{}", folder.display(), std::path::MAIN_SEPARATOR);
        Ok((output.status.success(), String::from_utf8_lossy(&output.stderr).replace(&in_folder, "").trim().to_owned()))
    }

    /// No CPU flags: the generated code must be fast without them.
    pub(crate) fn compile_command(&self, source: &Path, program: &Path) -> Command {
        let (before, after): (&[&str], &[&str]) = match self.language {
            Language::C if self.is_cuda => (&["-O2"], &["-lcudnn", "-lcublasLt"]),
            Language::C if self.board.is_some() => (&["-O2", "-Wall", "-Wextra"], &["-lm"]),
            Language::C => (&["-O2", "-Wall", "-Wextra"], &["-lm", "-pthread"]),
            // One unit spares LLVM from writing the weights out as bitcode, which takes twelve times their size.
            Language::Rust => (&["-O", "-Ccodegen-units=1", "--edition=2021", "--error-format=short"], &[]),
        };
        let mut command = Command::new(&self.compiler[0]);
        let for_board =
            self.board.iter().flat_map(|board| board.flags(self.language, source.parent().expect("a folder")));
        command.args(&self.compiler[1..]).args(before).args(for_board);
        let for_gpu = self.is_cuda.then(|| source.with_file_name(crate::host::cuda::SOURCE));
        command.args(&self.flags).arg(source).args(for_gpu).arg("-o").arg(program).args(after);
        command
    }
}

/// Starts the program through the runner, if there is one.
pub(crate) fn run_by(runner: &[String], program: &Path) -> Command {
    let mut words = runner.iter().map(OsStr::new).chain([program.as_os_str()]);
    let mut command = Command::new(words.next().expect("the program"));
    command.args(words);
    command
}

/// Those of an environment variable, as a shell would split them.
pub fn words(variable: &str) -> io::Result<Vec<String>> {
    let value = std::env::var(variable).unwrap_or_default();
    shlex::split(&value).ok_or_else(|| io::Error::other(format!("{variable} has a quote that is not closed")))
}
