//! The Rust and C printers: from a module of loop IR to the files that users compile.
//!
//! They know syntax and no operator.

mod options;

pub use options::{Embed, Language, Options, Provenance};

use modelc_ir::{Error, Result};
use modelc_loops::{Action, Call, Module};

#[derive(Clone, Debug)]
pub struct OutputFile {
    /// Without a folder: `net.rs`, `net.rs.bin`, `net.c`, `net.h` or `net.c.bin`.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Prints the module. The source file comes first.
pub fn emit(_module: &Module, options: &Options) -> Result<Vec<OutputFile>> {
    Err(Error(format!("there is no printer for {:?}", options.language)))
}

/// The size of the arena that the generated code asks for, the same in both languages.
pub fn arena_bytes(module: &Module) -> usize {
    module.tensor_bytes + Module::ALIGNMENT - 1 + 16
}

/// The calls of a run, in the order in which [`Options::profile`] numbers them.
pub fn profiled_calls(module: &Module) -> Vec<&Call> {
    let mut calls = Vec::new();
    Action::walk(&module.run, &mut |action| {
        if let Action::Call(call) = action {
            calls.push(call);
        }
    });
    calls
}

/// The name with `_` for what no identifier may hold, and before a leading digit.
pub fn symbol_prefix(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| !first.is_ascii_digit()) { name } else { format!("_{name}") }
}
