//! `--swap`, `--embed none` and `--embed array`.

use crate::boards::check_tflite;
use crate::user_programs::workbench;
use crate::workbench::{LANGUAGES, Workbench};
use modelc_ir::Tensor;
use serde_json::Value;

const STRICT_C: &str = "-std=c99 -Wall -Wextra -Werror -pedantic";

/// Eight rows of a table pass through three products. `skip` and the state `h`, of 2,048 bytes each, wait meanwhile.
const MODEL: &str = r#"{
  "modelc": 1,
  "inputs": [{"name": "ids", "type": "i32", "shape": ["n"]}, {"name": "h", "shape": [8, 64]}],
  "weights": {"table": {"file": "table.npy"}, "first": {"file": "first.npy"},
              "up": {"file": "up.npy"}, "down": {"file": "down.npy"}},
  "nodes": [
    {"name": "embed", "op": "Gather", "inputs": ["table", "ids"]},
    {"name": "first", "op": "MatMul", "weights": ["first"]},
    {"op": "Tanh", "outputs": ["skip"]},
    {"name": "up", "op": "MatMul", "weights": ["up"]},
    {"op": "Relu"},
    {"name": "down", "op": "MatMul", "weights": ["down"]},
    {"op": "Softmax", "outputs": ["deep"]},
    {"op": "Sum", "inputs": ["deep", "skip", "h"], "outputs": ["y"]},
    {"op": "Tanh", "outputs": ["next_h"]}
  ],
  "outputs": ["y", "next_h"]
}"#;
const BASE: &str = "net.json --dim n=8 --state h=next_h";
/// All of three matrices, and eight rows of the table.
const WEIGHT_BYTES: usize = 4 * (64 * 64 + 2 * 64 * 512 + 8 * 64);

fn write_weights(bench: &Workbench, seed: usize) {
    for (name, dims) in [("table", [500, 64]), ("first", [64, 64]), ("up", [64, 512]), ("down", [512, 64])] {
        let value = |n: usize| ((n + seed + name.len()).wrapping_pow(3) % 1009) as f32 / 2000.0 - 0.25;
        bench.write_tensor(&format!("{name}.npy"), Tensor::new(dims, (0..dims[0] * dims[1]).map(value).collect()));
    }
}

fn with_model() -> Workbench {
    let bench = workbench();
    bench.write("net.json", MODEL);
    write_weights(&bench, 0);
    bench
}

fn build(bench: &Workbench, source: &str, options: &str) -> Value {
    bench.succeeds(&format!("modelc build {BASE} --target portable -o {source} --report report.json {options}"));
    serde_json::from_slice(&bench.read("report.json")).unwrap()
}

/// Builds the program of that name around `net` with the options, and `plain` without. Gives what it prints.
fn run_both(bench: &Workbench, program: &str, options: &str) -> [String; 2] {
    [
        ("c", format!("cc {STRICT_C} {program}.c net.c plain.c -lm -pthread")),
        ("rs", format!("rustc --edition 2024 -D warnings {program}.rs")),
    ]
    .map(|(extension, compile)| {
        build(bench, &format!("plain.{extension}"), "--embed file");
        build(bench, &format!("net.{extension}"), options);
        bench.succeeds(&format!("{compile} -o program"));
        bench.succeeds("./program").stdout
    })
}

/// The programs also fail each of the device's calls in turn, and hold it to the rules of start and wait.
#[test]
fn a_device_sees_only_what_each_policy_needs() {
    let bench = with_model();
    // The first run after a reset does not load the state. The workspaces and other activations never leave.
    let spilling = format!(
        "run 1: {WEIGHT_BYTES} weight bytes, 0 twice; 2 writes of 4096 bytes, 1 reads of 2048\n\
         run 2: {WEIGHT_BYTES} weight bytes, 0 twice; 2 writes of 4096 bytes, 2 reads of 4096\n\
         the state is away\n"
    );
    let resident = format!(
        "run 1: {WEIGHT_BYTES} weight bytes, 0 twice; 0 writes of 0 bytes, 0 reads of 0\n\
         run 2: {WEIGHT_BYTES} weight bytes, 0 twice; 0 writes of 0 bytes, 0 reads of 0\n\
         the state is here\n"
    );
    for (options, expected) in [("--ram-budget min", spilling), ("--ram-budget 100000 --no-std", resident)] {
        for printed in run_both(&bench, "device", &format!("--swap net.swap {options}")) {
            assert_eq!(printed, format!("{expected}some loads were started ahead\n"), "{options}");
        }
    }
}

#[test]
fn a_bad_swap_file_is_an_error_and_the_model_outlives_it() {
    let bench = with_model();
    write_weights(&bench, 1);
    build(&bench, "other.c", "--swap other.swap --ram-budget min");
    write_weights(&bench, 0);
    build(&bench, "net.c", "--swap net.swap --ram-budget min");
    let file = bench.read("net.swap");
    bench.write("short.swap", &file[..file.len() - 1]);
    bench.write("unfinished.swap", [&file[..1000], &vec![0; file.len() - 1000]].concat());
    bench.write("newer.swap", [&file[..7], &[2], &file[8..]].concat());
    for printed in run_both(&bench, "swap_file", "--swap net.swap --ram-budget min") {
        let opened = "missing.swap 4\ndigits 4\nother.swap 5\nshort.swap 5\nunfinished.swap 5\nnewer.swap 5\n";
        assert_eq!(printed, format!("{opened}cut short in use 4\n"));
        assert_eq!(bench.read("net.swap"), file);
    }
}

/// The state is spilled, so each process must go on from what it was at the fork, whatever the others write.
#[test]
#[cfg(unix)]
fn parent_and_children_are_right_after_a_fork() {
    let bench = with_model();
    for options in ["--ram-budget min", "--threads 2"] {
        for printed in run_both(&bench, "fork", &format!("--swap net.swap {options}")) {
            assert_eq!(printed, "all agree\n", "{options}");
        }
        assert!(bench.text("net.c").contains(if options == "--threads 2" { "NET_THREADS 2" } else { "write_spill =" }));
    }
}

#[test]
fn lent_weights_are_checked() {
    let bench = with_model();
    write_weights(&bench, 1);
    build(&bench, "other.c", "--embed none");
    write_weights(&bench, 0);
    for printed in run_both(&bench, "lent", "--embed none") {
        assert_eq!(printed, "other 5\nshort 5\nmisaligned 5\nsmall arena 1\nright\n");
    }
    assert!(bench.read("net.c").len().max(bench.read("net.rs").len()) < 100_000);
}

#[test]
fn the_least_that_is_reported_can_be_asked_for() {
    let bench = with_model();
    let arena =
        |options: &str| build(&bench, "net.c", &format!("--swap net.swap {options}"))["arena_bytes"].as_u64().unwrap();
    let (least, read_only) = (arena("--ram-budget min"), arena("--ram-budget min --swap-read-only"));
    // One panel of `down`, and its input and output.
    assert!((32768 + 16384 + 2048..52_000).contains(&least) && read_only >= least + 4000, "{least} {read_only}");
    assert_eq!(arena(&format!("--ram-budget {least}")), least);
    let line = format!("modelc build {BASE} --target portable -o net.c --swap net.swap --ram-budget {}", least - 1);
    bench.exits(1, &line).says(&format!("--ram-budget {least} or more")).says("\"down\"");
    assert_eq!(build(&bench, "net.c", &format!("--swap net.swap --ram-budget {read_only}"))["spill_bytes"], 0);
}

#[test]
fn the_swap_file_replaces_nothing_that_matters() {
    let bench = with_model();
    bench.exits(1, &format!("modelc build {BASE} -o net.c --swap up.npy")).says("one of the files that were read");
    bench.exits(1, &format!("modelc build {BASE} -o net.c --swap net.h")).says("two outputs have that name");
    bench.exits(1, &format!("modelc build {BASE} -o net.c --swap net.swap --embed none")).says("choose one");
    assert!(!bench.path("net.c").exists());
}

#[test]
fn the_profile_counts_transfers() {
    let line = format!("modelc bench {BASE} --swap net.swap --ram-budget min --profile --seconds 0.01");
    let bench = with_model();
    let result: Value = serde_json::from_str(&bench.succeeds(&format!("{line} --json")).stdout).unwrap();
    let swap = &result["swap"];
    assert_eq!([&swap["loaded_bytes"], &swap["write_backs"], &swap["written_bytes"]], [WEIGHT_BYTES + 4096, 2, 4096]);
    assert!(swap["stall_seconds"].as_f64().unwrap() > 0.0);
    bench.succeeds(&line).prints("write-backs").prints("the whole run");
}

#[test]
fn constants_can_be_a_list_of_numbers() {
    let bench = Workbench::new();
    for language in LANGUAGES {
        bench.succeeds(&format!("modelc check digits/net.json --embed array --lang {language}")).quietly();
    }
    bench.succeeds("modelc build digits/net.json --embed array -o net.c");
    assert!(bench.text("net.c").lines().all(|line| !line.trim_start().starts_with('"')));
}

#[test]
#[ignore = "takes a minute"]
fn swapping_goes_with_the_other_options() {
    let bench = with_model();
    for options in [
        "--weights int4 --ram-budget min",
        "--weights f16 --threads 2 --ram-budget 60000 --no-std",
        "--threads 2 --io arena --scratch separate --ram-budget min",
    ] {
        for language in LANGUAGES {
            let swapped = bench.succeeds(&format!("modelc check {BASE} --swap net.swap {options} --lang {language}"));
            swapped.quietly().prints("1 right");
        }
    }
    check_tflite(&["kws", "dtln", "resnet8-float", "mnist-lstm-float"], "--swap net.swap --ram-budget min --threads 2");
    check_tflite(&["anomaly", "vww"], "--swap net.swap --ram-budget 48KiB --io arena --board cortex-m4");
    check_tflite(&["anomaly"], "--swap net.swap --ram-budget min --board cortex-m0 --lang rust");
    check_tflite(&["kws"], "--embed none --board cortex-m4 --lang rust");
}

#[test]
#[ignore = "needs clippy and a C++ compiler"]
fn every_form_is_free_of_warnings() {
    let bench = workbench();
    let model = "extern/net.json --extern Affine --target portable";
    let forms =
        ["--swap net.swap", "--swap net.swap --no-std", "--embed none", "--embed none --no-std", "--embed array"];
    let large = with_model();
    for (bench, model) in [(&bench, model), (&large, &format!("{BASE} --threads 2 --ram-budget min --io arena"))] {
        for form in forms {
            for source in ["net.c", "net.rs"] {
                bench.succeeds(&format!("modelc build {model} {form} -o {source}"));
            }
            bench.succeeds(&format!("cc {STRICT_C} -c net.c"));
            bench.succeeds("c++ -x c++ -Wall -Wextra -Werror -pedantic -fsyntax-only net.c");
            let attribute = if form.contains("--no-std") { "#![no_std]" } else { "" };
            bench.write("lib.rs", format!("{attribute}\npub mod net;"));
            bench.succeeds("clippy-driver --edition 2021 -D warnings --crate-type lib --emit metadata lib.rs");
        }
    }
}
