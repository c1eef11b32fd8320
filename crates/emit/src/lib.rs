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
mod profile;
mod quantization;
mod replaceable;
mod rust;
mod seed;
mod self_test;
mod sizes;
mod status;
mod streaming;
mod table;
mod template;
mod tensors;
mod text;
mod vocabulary;

pub use backing::swap_file_bytes;
pub use c::cuda::libraries as cuda_libraries;
pub use comments::is_own_header;
pub use constants::is_own_side_file;
pub use entries::{Calls, calls};
pub use names::symbol_prefix;
pub use options::{Embed, Language, Options, Provenance};
pub use profile::{profiled_calls, profiled_count, profiled_transfers};

use constants::Constants;
use modelc_ir::Result;
use modelc_loops::{Function, Isa, Kernel, KernelId, Module};
use std::collections::BTreeSet;
use template::Template;

/// ONNX's number for text, among those of the element types.
const TEXT_TYPE: i32 = 8;

#[derive(Clone, Debug)]
pub struct OutputFile {
    /// Without a folder: `net.rs`, `net.rs.bin`, `net.c`, `net.h`, `net.c.bin`, `net.cu`, `net.cu.bin` or `net.swap`.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Prints the module. The source file comes first, and a swap file last.
pub fn emit(mut module: Module, options: &Options) -> Result<Vec<OutputFile>> {
    let structure = module.is_replaceable.then(|| {
        replaceable::prepare(&mut module);
        replaceable::fingerprint(&mut module)
    });
    // The structure stands where the model's own hash would.
    let anonymous = structure.map(|structure| options.of_structure(structure));
    let options = anonymous.as_ref().unwrap_or(options);
    let constants = Constants::new(&module, options.embed, structure);
    let mut files = match options.language {
        Language::C => c::files(&module, options, &constants)?,
        Language::Rust => vec![rust::file(&module, options, &constants)?],
    };
    let Constants { trailer, swap_stamp, .. } = constants;
    if !trailer.is_empty() {
        // The constant array itself becomes the side file, so the weights are not copied.
        module.data.reserve_exact(trailer.len());
        module.data.extend(trailer);
        files.push(OutputFile { name: format!("{}.bin", files[0].name), bytes: module.data });
    }
    if let Some(swap) = &module.swap {
        let bytes = backing::swap_file(swap, &swap_stamp);
        files.push(OutputFile { name: format!("{}.swap", options.file_stem), bytes });
    }
    Ok(files)
}

/// What the templates of both languages know of the module. `prefix` is C's.
fn describe(module: &Module, options: &Options, constants: &Constants, prefix: &str) -> Template {
    let mut template = Template::with_prefix(prefix);
    template
        .set("opening", comments::opening(module, options, if options.language == Language::C { " *" } else { "//" }));
    template.set("threads", module.threads);
    template.flag("threads", module.threads > 1);
    template.flag("no_std", options.no_std);
    template.flag("externs", !module.externs.is_empty());
    constants.describe(&mut template, module, options.language);
    memory::describe(&mut template, module);
    backing::describe(&mut template, module, options, prefix);
    sizes::describe(&mut template, module, options.language, prefix);
    self_test::describe(&mut template, module, options.language);
    streaming::describe(&mut template, module, options.language, prefix);
    text::describe(&mut template, module, options.language, prefix);
    seed::describe(&mut template, module);
    template
}

/// The size of the arena that the generated code asks for, the same in both languages.
pub fn arena_bytes(module: &Module) -> usize {
    let tensors = if module.is_for_gpu() { c::cuda::Places::of(module).host_bytes } else { module.tensor_bytes };
    let all = module.text.as_ref().map_or(tensors, |own| text::offset(module) + own.bytes());
    header_bytes(module) + Module::ALIGNMENT - 1 + all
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

/// The functions to print for an instruction set, or with none those that all of them share.
fn called_kernels(module: &Module, isa: Option<Isa>) -> Vec<(KernelId, &Function)> {
    let calls = [&module.reset, &module.run].into_iter().flat_map(|actions| profile::calls(actions));
    let called = BTreeSet::from_iter(calls.map(|call| call.kernel));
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
