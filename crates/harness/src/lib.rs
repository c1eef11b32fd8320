//! Compiles generated code with the user's compiler and runs it, many models to one compiler run.
//!
//! Every run starts a process of its own, with garbage in the arena and in the outputs. In C, each buffer ends at an
//! unmapped page and the inputs are read-only; Rust checks its own bounds.
//!
//! [`Harness::compile`] takes modules, and gives a [`Program`] for each that can be run or timed.

mod batch;
mod board;
mod cache;
mod failure;
mod host;
mod program;
mod temporary;
mod text;
mod timing;
mod toolchain;

pub use board::Board;
pub use cache::Cache;
pub use failure::{Failure, contain_panic};
pub use modelc_emit::{Embed, Language};
pub use program::Program;
pub use temporary::{TemporaryFolder, remove_temporary_folders};
pub use text::{TextAnswer, TextCall, TextMain, TextProgram};
pub use timing::{CallTiming, Timing};
pub use toolchain::{GET_A_COMPILER, Toolchain, set_spare_compiler, spare_compiler, words};

use modelc_loops::Module;
use std::io;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Harness {
    pub toolchain: Toolchain,
    /// Each model's C symbols start with this and its position.
    pub name: String,
    pub embed: Embed,
    pub no_std: bool,
    /// Whether [`Program::time`] times each call too.
    pub profile: bool,
    /// A program that runs for longer is ended and counts as crashed.
    pub timeout: Option<Duration>,
    pub cache: Option<Cache>,
}

impl Harness {
    /// With the toolchain that the environment names, and weights in a side file.
    pub fn new(language: Language) -> io::Result<Self> {
        let (toolchain, timeout) = (Toolchain::from_env(language)?, Some(Duration::from_secs(120)));
        Ok(Self {
            toolchain,
            name: "net".into(),
            embed: Embed::File,
            no_std: false,
            profile: false,
            timeout,
            cache: None,
        })
    }

    /// For this machine's GPU.
    pub fn on_gpu() -> io::Result<Self> {
        Ok(Self { toolchain: Toolchain::for_cuda()?, ..Self::new(Language::C)? })
    }

    /// For an emulated microcontroller.
    pub fn on_board(language: Language, board: Board) -> io::Result<Self> {
        Ok(Self { toolchain: Toolchain::for_board(language, board)?, no_std: true, ..Self::new(language)? })
    }

    /// One result for each module. It is one compiler run, unless some do not compile: they are then set apart.
    /// The outer error is the machine's, such as a missing compiler.
    pub fn compile(&self, modules: &[&Module]) -> io::Result<Vec<Result<Program, Failure>>> {
        batch::compile(self, modules)
    }
}
