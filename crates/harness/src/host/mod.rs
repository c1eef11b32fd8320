//! The program around the generated code: a fixed part in each language, and a table of the models.
//!
//! It is started as `PROGRAM MODEL FRAMES SECONDS`. For each frame it reads the inputs' bytes from stdin, runs the
//! model and writes the outputs' bytes. If SECONDS is above zero it then times the last frame. Each sample is a row of
//! `f64`s: the seconds of a run, and for each profiled call its seconds and how often it was made in a run.
//! A status from the model ends it with [`STATUS_EXIT`] plus that status.

mod backing;
pub mod cuda;
pub mod sizes;

use crate::{Harness, Language};
use modelc_ir::ElementType;
use modelc_loops::{Isa, Module, Port};
use std::path::Path;

pub const STATUS_EXIT: i32 = 64;

/// As a float it is huge, where a NaN or a tiny value could pass for the right answer.
const POISON: u8 = 0x7b;

pub fn file_stem(position: usize) -> String {
    format!("model{position}")
}

pub fn prefix(harness: &Harness, position: usize) -> String {
    format!("{}{position}", modelc_emit::symbol_prefix(&harness.name))
}

pub fn port_bytes(port: &Port) -> usize {
    port.dims.iter().product::<usize>() * port.ty.bytes()
}

pub fn source(harness: &Harness, folder: &Path, models: &[(usize, &Module)]) -> String {
    let calls = |module| if harness.profile { modelc_emit::profiled_count(module) } else { 0 };
    let (mut definitions, mut table) = (String::new(), String::new());
    for &(position, module) in models {
        let (definition, row) = match harness.toolchain.language {
            Language::C => c_entry(folder, &prefix(harness, position), position, module, calls(module)),
            Language::Rust => rust_entry(folder, position, module, calls(module)),
        };
        definitions += &definition;
        table += &row;
    }
    match harness.toolchain.language {
        Language::C => {
            let (before, after) = include_str!("main.c").split_once("/* MODELS */").expect("the marker");
            let before = before.replace("/* WINDOWS */", include_str!("windows.c"));
            let before = before + &intrinsics(models);
            format!("{before}{definitions}static const struct model models[] = {{\n{table}{{0}}}};{after}")
        }
        Language::Rust => format!("{}\n{definitions}const MODELS: &[Model] = &[\n{table}];\n", include_str!("main.rs")),
    }
}

pub fn intrinsics(models: &[(usize, &Module)]) -> String {
    let uses = |wanted: Isa| models.iter().flat_map(|(_, module)| &module.isas).any(|isa| isa.base() == wanted);
    match (uses(Isa::Avx512), uses(Isa::Avx2)) {
        (true, _) => format!("#define USES_AVX512\n{}", include_str!("intrinsics.c")),
        (false, true) => include_str!("intrinsics.c").into(),
        (false, false) => String::new(),
    }
}

fn c_entry(folder: &Path, name: &str, position: usize, module: &Module, calls: usize) -> (String, String) {
    let [inputs, outputs] = sizes::ports(module);
    let size = |port: &Port| format!("{{{}, {}}}, ", port_bytes(port), port.ty.bytes());
    let sizes: String = inputs.iter().chain(&outputs).map(size).collect();
    let extension = if module.is_for_gpu() { "h" } else { "c" };
    // The functions that nothing calls then cost the compiler no time.
    let linkage = if module.is_for_gpu() {
        String::new()
    } else {
        format!("#define {}_API static inline\n", name.to_uppercase())
    };
    let definition = format!(
        "{linkage}#include \"{}.{extension}\"\n\
         void {name}_profile_begin(unsigned call) {{ profile_begin(call); }}\n\
         void {name}_profile_end(unsigned call) {{ profile_end(call); }}\n\
         static const size_t port_bytes{position}[][2] = {{{sizes}{{0, 0}}}};\n",
        file_stem(position)
    ) + &backing::c_init(folder, name, position, module);
    let (definition, invoke) = match sizes::has_words(module) {
        false => (definition, "invoke"),
        true => (definition + &sizes::c_invoke(name, module), "invoke_sized"),
    };
    let (definition, [init, error_string]) = match module.is_for_gpu() {
        true => (definition + &cuda::c_errors(name), ["init_noted", "error_in_detail"]),
        false => (definition, ["init", "error_string"]),
    };
    let scratch =
        modelc_emit::scratch_bytes(module).map_or("0, NULL".into(), |bytes| format!("{bytes}, {name}_set_scratch"));
    let row = format!(
        "{{{position}, {calls}, {}, {}, port_bytes{position}, {POISON}, {name}_arena_bytes, {name}_{init}, \
         {name}_{invoke}, {name}_release, {name}_{error_string}, {scratch}, {}}},\n",
        inputs.len(),
        outputs.len(),
        u8::from(module.streaming.is_some())
    );
    (definition, row)
}

fn rust_entry(folder: &Path, position: usize, module: &Module, calls: usize) -> (String, String) {
    let name = file_stem(position);
    let [input_ports, output_ports] = sizes::ports(module);
    let whole = |input| format!("_inputs[{input}].elements()");
    let (before, inputs, after) = match sizes::has_words(module) {
        false => (String::new(), (0..module.inputs.len()).map(whole).collect(), String::new()),
        true => sizes::rust_call(&name, module),
    };
    let outputs = (0..module.outputs.len()).map(|output| format!("output{output}.elements_mut()"));
    let arguments = inputs.into_iter().chain(outputs).collect::<Vec<_>>().join(", ");
    let call = sizes::rust_run(module, &arguments);
    let pattern: String = (0..output_ports.len()).map(|output| format!("output{output},")).collect();
    let scratch = module.scratch_bytes.map_or(String::new(), |_| format!(" + {name}::SCRATCH_BYTES"));
    let model = backing::rust_model(folder, position, module, "&mut arena[1..]");
    let definition = format!(
        "mod {name};
        fn start{position}(serve: Serve) {{
            let mut arena = garbage({name}::ARENA_BYTES{scratch});
            let mut model = {model};
            serve(&mut |_inputs, outputs| {{
                let [{pattern}] = outputs else {{ unreachable!() }};
                {before}{call}.unwrap_or_else(|error| fail(error.code(), &error));{after}
            }})
        }}\n"
    );
    let poison = |port: &Port| if port.ty == ElementType::Bool { 1 } else { POISON };
    let inputs: Vec<_> = input_ports.iter().map(|port| (port_bytes(port), port.ty.bytes())).collect();
    let outputs: Vec<_> = output_ports.iter().map(|port| (port_bytes(port), port.ty.bytes(), poison(port))).collect();
    let row = format!(
        "Model {{ id: {position}, calls: {calls}, inputs: &{inputs:?}, outputs: &{outputs:?}, start: start{position}, \
         is_streaming: {} }},\n",
        module.streaming.is_some()
    );
    (definition, row)
}
