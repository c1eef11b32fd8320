//! The Rust and C printers: from a module of loop IR to the files that users compile.
//!
//! They know syntax and no operator.

mod backing;
mod c;
mod comments;
mod constants;
mod entries;
mod expression;
mod memory;
mod names;
mod options;
mod quantization;
mod rust;
mod self_test;
mod sizes;
mod status;
mod table;
mod template;
mod tensors;

pub use backing::{profiled_count, profiled_transfers, swap_file_bytes};
pub use c::cuda::libraries as cuda_libraries;
pub use comments::is_own_header;
pub use constants::is_own_side_file;
pub use names::symbol_prefix;
pub use options::{Embed, Language, Options, Provenance};

use modelc_ir::Result;
use modelc_loops::{Action, Call, Function, Isa, Kernel, KernelId, Module};
use std::collections::BTreeSet;

/// ONNX's number for text, among those of the element types.
const TEXT_TYPE: i32 = 8;

#[derive(Clone, Debug)]
pub struct OutputFile {
    /// Without a folder: `net.rs`, `net.rs.bin`, `net.c`, `net.h`, `net.c.bin`, `net.cu`, `net.cu.bin` or `net.swap`.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Prints the module. The source file comes first, and a swap file last.
pub fn emit(module: &Module, options: &Options) -> Result<Vec<OutputFile>> {
    let (files, trailer) = all_but_side_file(module, options)?;
    Ok(with_side_file(files, trailer.map(|trailer| [&module.data[..], &trailer].concat()), module))
}

/// The same without a copy of the weights: the constant array itself becomes the side file.
pub fn emit_owned(mut module: Module, options: &Options) -> Result<Vec<OutputFile>> {
    let (files, trailer) = all_but_side_file(&module, options)?;
    let side_file = trailer.map(|trailer| {
        module.data.reserve_exact(trailer.len());
        module.data.extend(trailer);
        std::mem::take(&mut module.data)
    });
    Ok(with_side_file(files, side_file, &module))
}

fn with_side_file(mut files: Vec<OutputFile>, bytes: Option<Vec<u8>>, module: &Module) -> Vec<OutputFile> {
    if let Some(bytes) = bytes {
        let name = format!("{}.bin", files[0].name);
        files.insert(files.len() - usize::from(module.swap.is_some()), OutputFile { name, bytes });
    }
    files
}

/// If there is a side file, it is the whole constant array and then the trailer that this gives.
fn all_but_side_file(module: &Module, options: &Options) -> Result<(Vec<OutputFile>, Option<Vec<u8>>)> {
    let constants = constants::Constants::new(module, options.embed);
    let mut files = match options.language {
        Language::C => c::files(module, options, &constants)?,
        Language::Rust => vec![rust::file(module, options, &constants)?],
    };
    if let Some(swap) = &module.swap {
        let bytes = backing::swap_file(swap, &constants.swap_stamp);
        files.push(OutputFile { name: format!("{}.swap", options.file_stem), bytes });
    }
    Ok((files, constants.fingerprint.map(|_| constants.trailer())))
}

/// The size of the arena that the generated code asks for, the same in both languages.
pub fn arena_bytes(module: &Module) -> usize {
    let tensors = if module.is_for_gpu() { c::cuda::Places::of(module).host_bytes } else { module.tensor_bytes };
    header_bytes(module) + Module::ALIGNMENT - 1 + tensors
}

/// The size of the arena on the GPU, if the module is for one.
pub fn device_arena_bytes(module: &Module) -> Option<usize> {
    module.is_for_gpu().then(|| c::cuda::Places::of(module).device_bytes)
}

/// The size of the second buffer, if the generated code asks for one.
pub fn scratch_bytes(module: &Module) -> Option<usize> {
    module.scratch_bytes.map(|bytes| Module::ALIGNMENT - 1 + bytes)
}

/// All the memory that the generated code asks for.
pub fn ram_bytes(module: &Module) -> usize {
    arena_bytes(module) + scratch_bytes(module).unwrap_or(0)
}

/// Room for what C keeps in front of the tensors. The generated code checks that it is enough.
fn header_bytes(module: &Module) -> usize {
    let pool = if module.threads > 1 { 384 + 128 * module.threads } else { 0 };
    8 + if module.externs.is_empty() { 0 } else { 8 }
        + if module.scratch_bytes.is_some() { 8 } else { 0 }
        + if module.is_for_gpu() { c::cuda::HEADER_BYTES } else { 0 }
        + pool
        + backing::header_bytes(module)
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

/// The functions to print for an instruction set, or with none those that all of them share.
fn called_kernels(module: &Module, isa: Option<Isa>) -> Vec<(KernelId, &Function)> {
    let mut called = BTreeSet::new();
    for actions in [&module.reset, &module.run] {
        Action::walk(actions, &mut |action| {
            if let Action::Call(call) = action {
                called.insert(call.kernel);
            }
        });
    }
    let function = |id: KernelId| {
        let kernel = &module.kernels[id.0];
        let variant = kernel.variants.iter().find(|(own, _)| *own == isa.unwrap_or(Isa::Portable))?;
        (is_shared(kernel) == isa.is_none()).then_some((id, &variant.1))
    };
    called.into_iter().filter_map(function).collect()
}

fn is_shared(kernel: &Kernel) -> bool {
    matches!(kernel.variants[..], [(Isa::Portable, _)])
}

fn can_fail(kernel: &Kernel) -> bool {
    kernel.variants.iter().any(|(_, function)| function.can_fail())
}
