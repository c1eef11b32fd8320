//! Every form of the generated API, in one program, under each compiler and what clang can imitate of others.
//!
//! `crates/harness/tests/kernels/compilers.rs` runs the kernels under them.

mod names;
#[allow(dead_code)]
#[path = "../end_to_end/workbench.rs"]
mod workbench;

use crate::workbench::{Ran, Workbench};
use std::path::Path;

const STRICT: &str = "-Wall -Wextra -Werror -pedantic";
/// MinGW's stand in for them, and must be read as by gcc.
const MSVC_HEADERS: &str = "#define WIN32_LEAN_AND_MEAN\n#include <windows.h>\n#include <math.h>\n#include <stdio.h>\n\
    #include <stdint.h>\n#include <string.h>\n#include <intrin.h>\n#include <immintrin.h>\n#undef __GNUC__\n#undef __forceinline\n";

const QUANTIZED: &str = r#"{
  "modelc": 1,
  "inputs": [{"name": "x", "type": "i8", "shape": [3, 8], "quantization": {"scale": 0.5, "zero_point": 3}},
             {"name": "w", "type": "i8", "shape": [8, 20]}],
  "nodes": [{"op": "MatMulInteger", "inputs": ["x", "w"], "outputs": ["y"]}],
  "outputs": ["y", "x"]
}"#;

const DOT_PRODUCTS: &str = "modelc build digits/net.json --calibrate digits/samples --embed array -o dots.c";

/// Between them they have each part of each template. The first has every instruction set.
const FORMS: [(&str, &str); 7] = [
    ("bytes", "quantized.json --self-test"),
    ("sized", "cache/net.json --state seen=all --dim seq=1..5 --dim past=0..8 --dim total=1..9 --io arena"),
    ("team", "digits/net.json --threads 2 --scratch separate --io arena --weights f16 --self-test"),
    ("paged", "digits/net.json --swap paged.swap --ram-budget min --self-test"),
    ("spilled", "gru/net.json --state h=next_h --swap spilled.swap --ram-budget min"),
    ("bare", "digits/net.json --no-std --embed none --weights int4 --optimize size"),
    ("custom", "extern/net.json --extern Affine"),
];

/// With `all.c` or `all.rs`, which holds every form. `embed` is for those that name none.
fn with_forms(extension: &str, embed: &str) -> Workbench {
    let bench = Workbench::new();
    bench.write("quantized.json", QUANTIZED);
    let mut all = String::new();
    for (position, (name, model)) in FORMS.into_iter().enumerate() {
        let target = if position == 0 { "auto" } else { "portable" };
        let embed = if model.contains("--embed") { String::new() } else { format!("--embed {embed}") };
        bench.succeeds(&format!("modelc build {model} --target {target} {embed} -o {name}.{extension}"));
        all += &if extension == "c" { format!("#include \"{name}.c\"\n") } else { format!("pub mod {name};\n") };
    }
    bench.write(&format!("all.{extension}"), all);
    bench
}

#[test]
#[ignore = "needs clang-19, tcc and MinGW"]
fn c_builds_without_warnings() {
    let bench = with_forms("c", "file");
    for compiler in ["gcc -std=c99", "g++ -x c++ -std=c++11", "clang++-19 -x c++ -std=c++20 -ffast-math"] {
        bench.succeeds(&format!("{compiler} {STRICT} -fsyntax-only all.c")).quietly();
    }
    // These are assembled, since each object format has its own directives for the side file.
    let apple = "clang-19 --target=arm64-apple-macos -U__nonnull -isystem /usr/aarch64-linux-gnu/include";
    for compiler in ["x86_64-w64-mingw32-gcc", apple] {
        bench.succeeds(&format!("{compiler} -std=c99 {STRICT} -c all.c")).quietly();
    }

    let bench = with_forms("c", "array");
    bench.succeeds("tcc -Wall -Werror -c all.c").quietly();
    bench.succeeds(DOT_PRODUCTS);
    // First as clang-cl, then as MSVC itself, whose warning of unused functions the file turns off by its number.
    // It allows any intrinsic anywhere.
    let itself = "#undef __clang__\n#define _M_FP_FAST\n#pragma GCC diagnostic ignored \"-Wunused-function\"\n";
    let dots = "#include \"dots.c\"\n#if !defined(DOTS_HAS_AVX_VNNI)\n#error no vector kernels\n#endif\n";
    for (rest, features) in [("", ""), (itself, "-march=sapphirerapids")] {
        bench.write("msvc.c", format!("{MSVC_HEADERS}{rest}#include \"all.c\"\n{dots}"));
        let target = "--target=x86_64-pc-windows-msvc -fgnuc-version=4.2.1 -isystem /usr/x86_64-w64-mingw32/include";
        bench
            .succeeds(&format!(
                "clang-19 {target} {features} {STRICT} -Wno-language-extension-token -Wno-cpp -c msvc.c"
            ))
            .quietly();
    }
    // Keil's compiler is clang. IAR's and the older Arm compiler's pragmas are only passed over.
    let arm = format!("clang-19 --target=thumbv7em-none-eabihf -isystem /usr/include/newlib {STRICT} -c all.c");
    let plain = "-fgnuc-version=0 -U__clang__ -Wno-unknown-pragmas -Wno-unused-function";
    for imitation in
        ["-ffast-math".into(), format!("{plain} -D__ICCARM__"), format!("{plain} -D__CC_ARM -D__forceinline=inline")]
    {
        bench.succeeds(&format!("{arm} {imitation}")).quietly();
    }
}

#[test]
#[ignore = "needs tcc"]
fn gnu_extensions_are_behind_guards() {
    let bench = with_forms("c", "array");
    bench.succeeds("modelc build quantized.json --target cortex-m55 -o bytes.c");
    // The system's headers are left out, as glibc's would define the extensions away.
    let source = FORMS.map(|(name, _)| bench.text(&format!("{name}.c"))).concat();
    bench.write("plain.c", source.replace("#include <", "// "));
    let plain = bench.succeeds("tcc -E -P plain.c").stdout;
    assert!(plain.contains("custom_invoke"));
    assert_eq!(plain.lines().find(|line| line.contains("__") || line.contains("pragma")), None);
}

#[test]
#[ignore = "needs tcc"]
fn the_vector_kernels_for_msvc_have_no_gnu_extension() {
    let bench = Workbench::new();
    bench.succeeds(DOT_PRODUCTS);
    bench.succeeds("modelc build digits/net.json --weights int4 --embed array -o nibbles.c");
    let source = [bench.text("dots.c"), bench.text("nibbles.c")].concat();
    bench.write("plain.c", source.replace("#include <", "// "));
    for (machine, intrinsics) in [
        ("_M_X64", ["__cpuidex", "_mm512_dpbusd_epi32"]),
        ("_M_ARM64", ["IsProcessorFeaturePresent", "vdotq_laneq_s32"]),
    ] {
        let line = format!("tcc -E -P -U__linux__ -D_WIN32 -D_MSC_VER=1930 -D{machine} plain.c");
        let plain = bench.succeeds(&line).stdout;
        assert!(intrinsics.iter().all(|name| plain.contains(name)), "{machine}");
        let is_gnu = |line: &&str| {
            ["__builtin", "__attribute", "__asm", "__typeof", "GCC"].iter().any(|word| line.contains(word))
        };
        assert_eq!(plain.lines().find(is_gnu), None);
    }
}

#[test]
#[ignore = "needs the sanitizers"]
fn the_forms_link_into_one_program_and_are_clean_under_sanitizers() {
    let bench = with_forms("c", "file");
    bench.write("main.c", include_str!("forms.c"));
    let sources = FORMS.map(|(name, _)| format!("{name}.c")).join(" ");
    let sanitizers = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all";
    bench.succeeds(&format!("gcc -std=c99 {STRICT} {sanitizers} main.c {sources} -lm -pthread -o forms"));
    bench.succeeds("./forms").prints("all agree").quietly();
}

#[test]
#[ignore = "needs MinGW and wine"]
fn the_forms_run_under_wine() {
    let bench = with_forms("c", "file");
    bench.write("main.c", include_str!("forms.c"));
    bench.succeeds(&format!("x86_64-w64-mingw32-gcc -std=c99 {STRICT} -static main.c all.c -o forms.exe"));
    bench.succeeds("wine forms.exe").prints("all agree");
}

/// `MODELC_OLDEST_RUST` names the folder of its programs.
#[test]
#[ignore = "needs the oldest Rust that the docs name"]
fn rust_builds_on_the_oldest_compiler() {
    let folder =
        std::env::var_os("MODELC_OLDEST_RUST").expect("MODELC_OLDEST_RUST should name a Rust; see docs/testing.md");
    let bench = with_forms("rs", "file");
    let run = |program: &str, arguments: &str| {
        let mut command = std::process::Command::new(Path::new(&folder).join(program));
        Ran::with_status(0, command.args(arguments.split(' ')).current_dir(bench.path("")))
    };
    run("rustc", "--version").prints(&format!("rustc {}.", env!("CARGO_PKG_RUST_VERSION")));
    run("clippy-driver", "--edition 2021 -D warnings --crate-type lib --emit metadata all.rs");
    run("rustc", "--edition 2024 -D warnings --crate-type lib --emit obj all.rs");
}

#[test]
#[ignore = "needs clang-19"]
fn a_target_of_16_bits_is_refused() {
    let bench = Workbench::new();
    bench.succeeds("modelc build tiny/net.json --target portable --no-std -o net.c");
    bench.exits(1, "clang-19 --target=msp430 -ffreestanding -fsyntax-only net.c").says("32 bits or more");
}

#[test]
fn a_big_endian_target_is_refused() {
    let bench = Workbench::new();
    for form in ["--embed inline", "--embed none --no-std"] {
        for (source, compile) in [
            ("net.c", "cc -fsyntax-only -U__BYTE_ORDER__ -D__BYTE_ORDER__=__ORDER_BIG_ENDIAN__"),
            (
                "net.rs",
                "rustc --edition 2021 --crate-type lib -A explicit_builtin_cfgs_in_flags --cfg target_endian=\"big\"",
            ),
        ] {
            bench.succeeds(&format!("modelc build tiny/net.json --target portable {form} -o {source}"));
            bench.exits(1, &format!("{compile} {source}")).says("constants are little-endian");
        }
    }
}
