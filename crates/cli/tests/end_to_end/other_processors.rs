//! Products that only other processors have, in both languages, through the stored run of `--self-test`.

use crate::boards::with_cross_rust;
use crate::narrow::write_model;
use crate::workbench::Workbench;
use modelc_ir::ElementType::{F32, I8};
use serde_json::json;

const C_MAIN: &str = "#include \"net.c\"\nstatic unsigned char arena[NET_ARENA_BYTES];\n\
    int verdict(void) { return net_init(arena, sizeof arena) || net_self_test(arena); }\n\
    #ifndef __wasm__\nint main(void) { return verdict(); }\n#endif\n";
const RUST_MAIN: &str = "#[allow(dead_code)]\nmod net;\n#[unsafe(no_mangle)]\n\
    pub extern \"C\" fn verdict() -> i32 { net::Model::new().self_test().is_err().into() }\n\
    fn main() { std::process::exit(verdict()) }\n";
const NODE_MAIN: &str = "const code = new WebAssembly.Module(require('fs').readFileSync('main.wasm'));\n\
    process.exit(new WebAssembly.Instance(code).exports.verdict());\n";

/// The product of bytes has no kernel for the newest extensions, which must borrow one.
fn floats_and_bytes() -> Workbench {
    let bench = Workbench::new();
    let inputs = json!([{"name": "x", "shape": [19, 64]}, {"name": "q", "type": "i8", "shape": [5, 28]}]);
    let nodes = json!([
        {"op": "MatMul", "inputs": ["x"], "weights": ["a"], "outputs": ["y"]},
        {"op": "MatMulInteger", "inputs": ["q"], "weights": ["b"], "outputs": ["z"]}
    ]);
    write_model(&bench, inputs, &[("a", F32, &[64, 32]), ("b", I8, &[28, 16])], nodes);
    let mut model: serde_json::Value = serde_json::from_slice(&bench.read("model.json")).unwrap();
    model["outputs"] = json!(["y", "z"]);
    bench.write("model.json", model.to_string());
    for (name, text) in [("main.c", C_MAIN), ("main.rs", RUST_MAIN), ("main.js", NODE_MAIN)] {
        bench.write(name, text);
    }
    bench
}

fn build_both(bench: &Workbench, options: &str, instruction: &str) {
    for source in ["net.c", "net.rs"] {
        bench.succeeds(&format!("modelc build model.json -o {source} --self-test {options}"));
        assert!(bench.text(source).contains(instruction), "no {instruction} in {source}");
    }
}

#[test]
#[ignore = "needs Rust, gcc and clang-19 for aarch64, and qemu-aarch64"]
fn arm_processors_of_three_ages_run_one_program() {
    let bench = floats_and_bytes();
    let rust = "rustc --edition 2024 -D warnings --target aarch64-unknown-linux-gnu -Clinker=aarch64-linux-gnu-gcc \
                -Ctarget-feature=+crt-static main.rs";
    let c = |compiler: &str| format!("{compiler} -static -Wall -Wextra -Werror main.c -o main -lm");
    let compilers = [c("aarch64-linux-gnu-gcc"), c("clang-19 --target=aarch64-linux-gnu"), rust.into()];
    for (precision, instruction) in [("int8", "smmla"), ("bf16", "bfdot")] {
        build_both(&bench, &format!("--target neon --precision {precision}"), instruction);
        for compiler in &compilers {
            with_cross_rust(&mut bench.command(compiler));
            for processor in ["cortex-a53", "neoverse-n1", "max"] {
                bench.succeeds(&format!("qemu-aarch64 -cpu {processor} main"));
            }
        }
        bench.succeeds(&c("aarch64-linux-gnu-gcc -march=armv8.4-a"));
    }
}

#[test]
#[ignore = "needs clang-19, lld-19, Rust for WebAssembly, and node 22"]
fn relaxed_simd_gives_the_interpreters_answers() {
    let bench = floats_and_bytes();
    let c = "clang-19 --target=wasm32 -mrelaxed-simd -mbulk-memory -O1 -nostdlib -Wl,--no-entry,--export=verdict \
             -Wall -Werror main.c -o main.wasm";
    let rust = "rustc --edition 2024 -D warnings --target wasm32-unknown-unknown main.rs";
    for (options, instruction) in [("--weights int4 --precision int8", "relaxed_dot"), ("", "relaxed_madd")] {
        build_both(&bench, &format!("--target wasm-relaxed {options}"), instruction);
        for compiler in [c, rust] {
            with_cross_rust(&mut bench.command(compiler));
            bench.succeeds("node main.js");
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_bf16_kernels_of_avx512_compile() {
    let bench = floats_and_bytes();
    build_both(&bench, "--target avx512 --precision bf16", "_mm512_dpbf16_ps");
    bench.succeeds("cc -std=c99 -Wall -Wextra -Werror -c main.c").quietly();
    bench.succeeds("clippy-driver --edition 2024 -D warnings --emit metadata main.rs").quietly();
}
