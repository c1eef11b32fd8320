//! Text in, text out: tokenizers as tables, and the code that the generated file runs on them.

mod chat;
mod facts;
pub mod runtime;
mod sources;
pub mod tables;
mod to_c;

pub use chat::Turns;
pub use facts::Facts;
pub use sources::Sources;

/// Says what is wrong, and on a line that starts with `  help: ` what to do.
pub type Result<T> = std::result::Result<T, String>;
