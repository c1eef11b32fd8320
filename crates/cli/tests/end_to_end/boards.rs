//! `--no-std`, `--section`, `--board` and the firmware examples. The ignored tests need cross compilers, qemu
//! and the public suites.

use crate::suites::public_suite;
use crate::workbench::{LANGUAGES, Ran, Workbench, repository};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Runs the command with the Rust in `MODELC_CROSS_RUST`, if that names the folder of one.
#[track_caller]
pub fn with_cross_rust(command: &mut Command) -> Ran {
    Ran::with_status(0, cross_rust_first(command))
}

/// With one Rust, one profile and one folder, the examples share a build of modelc-build. `.ci/run` does the same.
pub fn for_an_example(cargo: &mut Command) -> &mut Command {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("example");
    cross_rust_first(cargo).env("CARGO_TARGET_DIR", folder).env("CARGO_PROFILE_DEV_DEBUG", "0")
}

fn cross_rust_first(command: &mut Command) -> &mut Command {
    let path = env::var_os("PATH").unwrap();
    let folders = env::var_os("MODELC_CROSS_RUST").map(PathBuf::from).into_iter().chain(env::split_paths(&path));
    command.env("PATH", env::join_paths(folders).unwrap())
}

/// Requires the right answers, and no warnings, for TFLite's cases under `modelc check OPTIONS`.
#[track_caller]
pub fn check_tflite(cases: &[&str], options: &str) {
    let folder = public_suite("tflite");
    let bench = Workbench::new();
    with_cross_rust(bench.command(&format!("modelc check {options}")).args(cases).current_dir(folder))
        .prints(&format!("{} right, 0 refused, 0 wrong, 0 crashed\n", cases.len()));
}

#[test]
fn without_std_the_answers_are_the_same() {
    let bench = Workbench::new();
    for language in LANGUAGES {
        bench.succeeds(&format!("modelc check gru/net.json digits/net.json --no-std --lang {language}")).quietly();
    }
}

#[test]
fn a_section_name_cannot_break_out_of_its_string() {
    Workbench::new()
        .exits(1, "modelc build tiny/net.json -o net.c --section a\"b")
        .says("cannot name a linker section");
}

#[test]
#[cfg(target_os = "linux")]
fn the_weights_are_in_the_named_section() {
    let bench = Workbench::new();
    for embed in ["inline", "file"] {
        for (source, compile) in [("net.c", "cc -c"), ("net.rs", "rustc --edition 2021 --crate-type lib --emit obj")] {
            let options = format!("--target portable --embed {embed} --section .far --report report.json");
            bench.succeeds(&format!("modelc build digits/net.json -o {source} {options}"));
            bench.succeeds(&format!("{compile} {source} -o net.o"));
            let report: serde_json::Value = serde_json::from_slice(&bench.read("report.json")).unwrap();
            assert!(
                section_bytes(&bench, "size", ".far") >= report["data_bytes"].as_u64().unwrap(),
                "{source} {embed}"
            );
        }
    }
}

fn section_bytes(bench: &Workbench, tool: &str, name: &str) -> u64 {
    let table = bench.succeeds(&format!("{tool} -A net.o")).stdout;
    let size = |line: &str| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap();
    table.lines().filter(|line| line.starts_with(name)).map(size).sum()
}

#[test]
#[ignore = "needs arm-none-eabi-gcc"]
fn c_needs_no_system_and_no_ram_and_its_api_is_small() {
    let folder = public_suite("tflite");
    let bench = Workbench::new();
    let compile = |case: &str, options: &str| {
        let mut build = bench.command(&format!("modelc build -o net.c --no-std --target portable {options}"));
        Ran::with_status(0, build.arg(folder.join(case)));
        let flags = "-mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -std=c99 -O2 -Wall -Wextra -Werror";
        bench.succeeds(&format!("arm-none-eabi-gcc {flags} -c net.c"));
        bench.succeeds("arm-none-eabi-nm --print-size --radix=d net.o").stdout
    };
    let symbols = compile("resnet8-float", "--threads 2");
    let is_the_compilers = |name: &str| name.starts_with("__aeabi_") || name.starts_with("mem");
    assert!(
        symbols.lines().filter_map(|line| line.split_once(" U ")).all(|(_, name)| is_the_compilers(name)),
        "{symbols}"
    );
    assert_eq!(
        section_bytes(&bench, "arm-none-eabi-size", ".data") + section_bytes(&bench, "arm-none-eabi-size", ".bss"),
        0
    );

    let symbols = compile("anomaly", "--optimize size");
    // The compiler puts the calls of the layers into `net_invoke`.
    let is_fixed = |line: &&str| line.contains(" T ") && !line.ends_with("net_invoke");
    let api = symbols.lines().filter(is_fixed).map(|line| line.split(' ').nth(1).unwrap());
    let api_bytes: usize = api.map(|size| size.parse::<usize>().unwrap()).sum();
    assert!((100..520).contains(&api_bytes), "{api_bytes}\n{symbols}");
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn portable_code_is_right_on_the_smallest_processors() {
    for board in ["cortex-m0", "rv32"] {
        for language in LANGUAGES {
            let cases = ["micro-speech", "kws", "sine-float", "mnist-lstm-float"];
            check_tflite(&cases, &format!("--board {board} --lang {language}"));
        }
    }
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn cortex_m_kernels_give_the_same_bits() {
    for options in ["cortex-m4", "cortex-m55", "cortex-m4 --optimize size", "cortex-m55 --optimize size"] {
        for language in LANGUAGES {
            check_tflite(&["kws", "resnet8", "anomaly"], &format!("--board {options} --lang {language}"));
        }
    }
}

/// The portable kernels then read weights that are in the order for another instruction set.
#[test]
#[ignore = "needs the public suites"]
fn code_for_a_cortex_m_is_right_on_the_host_too() {
    check_tflite(&["kws"], "--target cortex-m55 --lang c");
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn rust_has_its_float_functions_with_and_without_an_fpu() {
    let bench = Workbench::new();
    let nodes = ["Abs", "Sqrt", "Sin", "Asinh", "Reciprocal", "Floor"]
        .map(|op| format!(r#"{{"op": "{op}", "outputs": ["{op}"]}}"#));
    let model =
        r#"{"modelc": 1, "inputs": [{"name": "x", "shape": [9]}], "nodes": [NODES], "outputs": ["Asinh", "Floor"]}"#;
    bench.write("net.json", model.replace("NODES", &nodes.join(", ")));
    for board in ["cortex-m0", "cortex-m4", "cortex-m55"] {
        with_cross_rust(&mut bench.command(&format!("modelc check net.json --lang rust --board {board}"))).quietly();
    }
}

#[test]
#[ignore = "needs cross compilers and qemu"]
fn bench_counts_instructions_and_stack() {
    let bench = Workbench::new();
    for (board, language) in [("cortex-m4", "rust"), ("cortex-m55", "c")] {
        let line = format!("modelc bench digits/net.json --board {board} --lang {language} --target portable --json");
        let report = with_cross_rust(bench.command(&line).args(["--report", "report.json"])).quietly().stdout;
        let [report, model]: [serde_json::Value; 2] =
            [report, bench.text("report.json")].map(|text| serde_json::from_str(&text).unwrap());
        let per_mac = report["instructions"].as_f64().unwrap() / model["macs"].as_f64().unwrap();
        assert!((0.2..30.0).contains(&per_mac), "{report}");
        assert!((16..4096).contains(&report["stack_bytes"].as_u64().unwrap()), "{report}");
    }
}

#[test]
#[ignore = "needs Rust for the microcontrollers"]
fn rust_has_cortex_m_assembly_only_where_the_core_has_its_instructions() {
    let (model, ..) = keyword_case();
    let bench = Workbench::new();
    bench.write("lib.rs", "#![no_std]\npub mod net;\npub fn start(arena: &mut [core::mem::MaybeUninit<u8>]) { net::Model::with_arena(arena); }");
    Ran::with_status(0, bench.command("modelc build --target cortex-m4 --no-std --embed file -o net.rs").arg(model));
    let targets = [
        ("thumbv6m-none-eabi", false),
        ("thumbv7m-none-eabi", false),
        ("armv7a-none-eabihf", false),
        ("thumbv7em-none-eabihf", true),
    ];
    for (target, has_dsp) in targets {
        with_cross_rust(
            &mut bench.command(&format!("rustc --edition 2024 --crate-type lib --emit asm --target {target} lib.rs")),
        )
        .quietly();
        assert_eq!(bench.text("lib.s").contains("smlad"), has_dsp, "{target}");
    }
}

/// The keyword model, an input, and what the examples should say of it.
fn keyword_case() -> (PathBuf, PathBuf, String) {
    let words = ["down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes", "silence", "unknown"];
    let case = public_suite("tflite").join("kws");
    let scores = fs::read(case.join("test_data_set_0/output_0.npy")).unwrap();
    let scores = scores.last_chunk::<12>().unwrap().map(|score| i32::from(score.cast_signed()) + 128);
    let (word, score) = words.into_iter().zip(scores).max_by_key(|&(_, score)| score).unwrap();
    let said = format!("heard {word} ({:02}%)", score * 100 / 256);
    (case.join("model.tflite"), case.join("test_data_set_0/input_0.npy"), said)
}

#[test]
#[ignore = "needs CMake, arm-none-eabi-gcc and qemu"]
fn the_c_example_hears_its_keyword() {
    let (model, features, said) = keyword_case();
    let bench = Workbench::new();
    let paths = [("MODEL", &*model), ("FEATURES", &features), ("MODELC", Path::new(env!("CARGO_BIN_EXE_modelc")))];
    let mut configure = bench.command("cmake -B build -S");
    configure.arg(repository().join("examples/keywords-c"));
    Ran::with_status(0, configure.args(paths.map(|(name, path)| format!("-D{name}={}", path.display()))));
    bench.succeeds("cmake --build build --target run").says(&said);
}

#[test]
#[ignore = "needs Rust for thumbv7em, and qemu"]
fn the_rust_example_hears_its_keyword() {
    let (model, features, said) = keyword_case();
    let mut cargo = Command::new("cargo");
    cargo.arg("run").current_dir(repository().join("examples/keywords-rust")).env("MODEL", model);
    let ran = Ran::with_status(0, for_an_example(cargo.env("FEATURES", features))).prints(&said);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}
