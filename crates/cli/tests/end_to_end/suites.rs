//! The suites of cases: ours in `suites/`, and the public ones that `suites/fetch.py` puts into a cache.

use crate::workbench::{LANGUAGES, Ran, is_sweep, quick_flags, repository};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Every run takes one in this many of ONNX's cases.
const SAMPLING: usize = 36;
/// Rust is compiled for one in this many of the cases with the same operators, since printers know no operator.
const RUST_SAMPLING: usize = 6;
const LEAST_CORE_CASES_RIGHT: usize = 1510;

pub fn own_suite(name: &str) -> PathBuf {
    repository().join("suites").join(name)
}

/// A test that calls this is `#[ignore]`d, since a clone does not have these.
#[track_caller]
pub fn public_suite(name: &str) -> PathBuf {
    let in_home = || env::home_dir().unwrap().join(".cache/modelc-suites");
    let folder = env::var_os("MODELC_SUITES").map_or_else(in_home, |cache| repository().join(cache)).join(name);
    assert!(folder.is_dir(), "{} is missing\n  help: `python3 suites/fetch.py` downloads it", folder.display());
    folder
}

fn check(folder: &Path, language: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_modelc"));
    command.current_dir(folder).args(["check", "--tolerance", "element", "--lang", language]);
    command
}

fn traps(language: &str, arguments: &[&str], variables: &[(&str, &str)]) {
    let folder = &own_suite("traps");
    Ran::with_status(0, check(folder, language).arg(".").args(arguments).envs(variables.iter().copied()))
        .prints("22 right, 0 refused, 0 wrong, 0 crashed\n");
}

#[test]
fn traps_in_c() {
    traps("c", &["--target", "native"], &[]);
}

#[test]
fn traps_in_rust() {
    traps("rust", &["--target", "native"], &[]);
}

#[test]
fn traps_in_portable_c() {
    traps("c", &["--target", "portable"], &Vec::from_iter(quick_flags()));
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn traps_on_neon() {
    let tools = [("CC", "aarch64-linux-gnu-gcc"), ("CFLAGS", "-static"), ("MODELC_RUNNER", "qemu-aarch64")];
    traps("c", &["--target", "neon"], &tools);
}

/// Each is built from its bare model first, because `check` makes a constant of an input that decides a shape.
fn exports(language: &str) {
    let folder = own_suite("exports");
    let cases: BTreeSet<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(cases.len(), 13);
    let (scratch, mut failures) = (tempfile::tempdir().unwrap(), String::new());
    for case in cases {
        let flags = fs::read_to_string(case.join("flags.txt")).unwrap_or_default();
        let model = ["model.onnx", "model.tflite"].into_iter().find(|name| case.join(name).exists()).unwrap();
        let mut build = Command::new(env!("CARGO_BIN_EXE_modelc"));
        let source = scratch.path().join(if language == "c" { "net.c" } else { "net.rs" });
        build.arg("build").arg(case.join(model)).arg("-o").arg(source);
        let mut check = check(&folder, language);
        check.arg(&case).args(["--target", "native"]).envs(quick_flags());
        for (mut command, verdict) in [(build, ""), (check, "1 right, 0 refused")] {
            let output = command.args(flags.split_whitespace()).output().unwrap();
            let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
            if !output.status.success() || !said.contains(verdict) || said.contains("its data is a constant") {
                failures += &format!("{}:\n{said}\n", case.display());
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn exports_in_c() {
    exports("c");
}

#[test]
#[ignore = "runs rustc for each case"]
fn exports_in_rust() {
    exports("rust");
}

/// A case is right unless `known_refusals.txt` lists it. Of the disputed ones, only a crash counts.
fn node_cases(language: &str, first: usize, step: usize) {
    let folder = &public_suite("onnx-node");
    let table = fs::read_to_string(own_suite("onnx-node.tsv")).unwrap();
    let rows = table.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>());
    let kinds: BTreeMap<_, _> = rows.clone().map(|row| (row[0], row[1])).collect();
    let operators: BTreeMap<_, _> = rows.map(|row| (row[0], row[2])).collect();
    let refusals: BTreeSet<_> =
        include_str!("known_refusals.txt").lines().filter(|line| !line.starts_with('#')).collect();
    let core = kinds.iter().filter(|&(case, &kind)| kind == "core" && !refusals.contains(case));
    assert!(core.count() >= LEAST_CORE_CASES_RIGHT, "too many core cases are known refusals");

    let mut cases: Vec<_> = kinds.keys().skip(first).step_by(step).collect();
    if step == 1 && language == "rust" && !is_sweep() {
        let mut turns = BTreeMap::new();
        cases.retain(|&case| turns.entry(operators[case]).or_insert(0..).next().unwrap() % RUST_SAMPLING == 0);
    }
    // Only one path would run anyway. The samples show that the others compile, and are optimised.
    let target = if step == 1 { "native" } else { "auto" };
    let (target, language) = if language == "cuda" { ("cuda", "c") } else { (target, language) };
    let mut command = check(folder, language);
    command.args(["--target", target]).env("NVCC", crate::gpu::stand_in()).env("NVCCFLAGS", "-O0");
    command.envs(quick_flags().filter(|_| step == 1));
    let output = command.args(&cases).output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let mut lines = stdout.lines().peekable();
    let mut surprises = String::new();
    for case in cases {
        let line = lines.next().unwrap_or_else(|| panic!("no verdict on {case}\n{stderr}"));
        let details: Vec<_> = std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' '))).collect();
        let words: Vec<_> = line.split_whitespace().collect();
        assert_eq!(words[1], *case);
        let expected = if refusals.contains(case) { "refused" } else { "right" };
        if words[0] != expected && (kinds[case] != "disputed" || words[0] == "crashed") {
            surprises += &format!("{line}, expected {expected}\n{}\n", details.join("\n"));
        }
    }
    assert!(surprises.is_empty(), "{surprises}");
    assert!(!lines.next().unwrap().contains("compiler warnings"), "{stderr}");
}

#[test]
#[ignore = "needs the public suites"]
fn some_node_cases_in_c() {
    node_cases("c", 0, SAMPLING);
}

#[test]
#[ignore = "needs the public suites"]
fn some_node_cases_in_rust() {
    node_cases("rust", SAMPLING / 2, SAMPLING);
}

#[test]
#[ignore = "needs the public suites"]
fn some_node_cases_on_cudas_stand_in() {
    node_cases("cuda", 1, SAMPLING / 2);
}

#[test]
#[ignore = "needs the public suites, and takes minutes"]
fn all_node_cases_in_c() {
    node_cases("c", 0, 1);
}

#[test]
#[ignore = "needs the public suites, and takes minutes"]
fn every_operators_node_cases_in_rust() {
    node_cases("rust", 0, 1);
}

/// Checks one in `step` of a TFLite suite's cases. Integers must be equal.
fn tflite_cases(suite: &str, total: usize, language: &str, first: usize, step: usize) {
    let folder = public_suite(suite);
    let all: BTreeSet<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(all.len(), total);
    let cases: Vec<_> = all.into_iter().skip(first).step_by(step).collect();
    // Samples have every instruction set. The real models are optimised when all are checked.
    let mut command = check(&folder, language);
    command.args(["--target", if step == 1 { "native" } else { "auto" }]);
    Ran::with_status(0, command.envs(quick_flags().filter(|_| suite != "tflite" || step > 1)).args(&cases))
        .prints(&format!("\n{} right, 0 refused, 0 wrong, 0 crashed\n", cases.len()));
}

#[test]
#[ignore = "needs the public suites"]
fn some_tflite_cases_in_c() {
    tflite_cases("tflite", 14, "c", 1, 5);
    tflite_cases("tflite-int16", 127, "c", 0, 14);
}

#[test]
#[ignore = "needs the public suites"]
fn some_tflite_cases_in_rust() {
    tflite_cases("tflite", 14, "rust", 3, 9);
    tflite_cases("tflite-int16", 127, "rust", 7, 14);
}

#[test]
#[ignore = "needs the public suites, and takes minutes"]
fn all_tflite_cases() {
    for language in LANGUAGES {
        tflite_cases("tflite", 14, language, 0, 1);
        tflite_cases("tflite-int16", 127, language, 0, 1);
    }
}
