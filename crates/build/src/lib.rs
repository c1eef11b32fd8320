//! Compiles a neural network to Rust from a build script.
//!
//! ```no_run
//! fn main() -> Result<(), modelc_build::Error> {
//!     modelc_build::compile("net.json")
//! }
//! ```
//!
//! The crate then takes the result in with `pub mod net { include!(concat!(env!("OUT_DIR"), "/net.rs")); }`.
//! [`Builder`] has the options of `modelc build`. Outside a build script, [`generate`] gives Rust, C or CUDA in memory.

mod accuracy;
mod batches;
mod budget;
mod builder;
mod cargo;
#[cfg_attr(not(feature = "checkpoints"), path = "no_checkpoints.rs")]
mod checkpoint;
mod choices;
mod cpu;
mod entries;
mod error;
mod files;
mod generate;
mod gpu;
mod narrowing;
mod options;
mod pixels;
mod precompile;
mod report;
mod samples;
mod seeded;
mod self_test;
mod sizes;
mod source;
mod streaming;
#[cfg(feature = "checkpoints")]
mod text;
mod tuning;

pub use budget::RamBudget;
pub use builder::Builder;
pub use choices::{Embed, Io, Optimize, Precision, Scratch, Target, Weights};
pub use error::Error;
pub use generate::{Artifacts, Model, generate};
pub use modelc_frontend::Size;
pub use modelc_inputs::Resize;
pub use options::Options;

/// What the `modelc` command is made of. It may change with any release.
#[doc(hidden)]
pub mod driver {
    pub use crate::accuracy::{Patience, kept_layers, lines as accuracy_lines};
    pub use crate::checkpoint::is_checkpoint;
    pub use crate::cpu::this_cpu;
    pub use crate::entries::is_entry_name;
    pub use crate::files::{require_writable, write_all_or_nothing, write_streamed};
    pub use crate::generate::Caller;
    pub use crate::options::{Flag, Group, Takes, flags, named_size};
    pub use crate::seeded::inputs as seeded_inputs;
    pub use crate::sizes::Run;
    pub use crate::source::{Source, language_of, notes};
    pub use crate::streaming::block_sizes;
    pub use crate::tuning::{Tuning, describe};
}

/// Writes `STEM.rs` and its weights to Cargo's `OUT_DIR`, with the default options.
pub fn compile(model: impl AsRef<std::path::Path>) -> Result<(), Error> {
    Builder::new(model).compile()
}
