//! `--io arena`, `--scratch separate` and `--ram-budget`.

use crate::boards::check_tflite;
use crate::suites::public_suite;
use crate::user_programs::workbench;
use crate::workbench::{LANGUAGES, Workbench};
use modelc_ir::Tensor;
use serde_json::Value;

#[test]
fn models_share_a_scratch_buffer_and_keep_their_ports_in_the_arena() {
    let bench = workbench();
    let gru = "modelc build gru/net.json --target portable --state h=next_h";
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("{gru} -o lean.{extension} --io arena --scratch separate")).prints("scratch ");
        bench.succeeds(&format!("{gru} -o plain.{extension}"));
    }
    bench.succeeds("cc -std=c99 -O1 -Wall -Wextra -Werror -pedantic memory.c lean.c plain.c -lm -o in-c");
    bench.succeeds("c++ -x c++ -Wall -Wextra -Werror -pedantic -fsyntax-only lean.c");
    bench.succeeds("clippy-driver --edition 2024 -D warnings memory.rs -o in-rust");
    bench.succeeds("./in-c").prints("50 frames agree");
    bench.succeeds("./in-rust").prints("50 frames agree");
}

fn report(bench: &Workbench, model: &str, options: &str) -> Value {
    bench.succeeds(&format!("modelc build {model} -o net.c --embed file --report report.json {options}"));
    serde_json::from_slice(&bench.read("report.json")).unwrap()
}

fn arena(bench: &Workbench, model: &str, options: &str) -> u64 {
    report(bench, model, options)["arena_bytes"].as_u64().unwrap()
}

/// Two branches that each widen the input and narrow it again. The model lists both wide tensors first.
const BREADTH_FIRST: &str = r#"{
  "modelc": 1,
  "inputs": [{"name": "x", "shape": [100, 1]}, {"name": "u", "shape": [1, 100]}, {"name": "v", "shape": [1, 100]}],
  "weights": {"across": {"type": "i64", "values": [1]}},
  "nodes": [
    {"op": "Add", "inputs": ["x", "u"], "outputs": ["a"]},
    {"op": "Mul", "inputs": ["x", "v"], "outputs": ["b"]},
    {"op": "ReduceMax", "inputs": ["a", "across"], "outputs": ["p"]},
    {"op": "ReduceMin", "inputs": ["b", "across"], "outputs": ["q"]}
  ],
  "outputs": ["p", "q"]
}"#;

#[test]
fn steps_are_ordered_for_the_least_memory() {
    let bench = Workbench::new();
    bench.write("wide.json", BREADTH_FIRST);
    assert!((40_000..41_000).contains(&arena(&bench, "wide.json", "--target portable")));
    bench.succeeds("modelc check wide.json");
}

/// A residual block that also reads a state, and writes the next one.
const RECURRENT: &str = r#"{
  "modelc": 1,
  "inputs": [{"name": "x", "shape": [1, 4, 40, 6]}, {"name": "h", "shape": [1, 4, 40, 6]}],
  "weights": {"wide.w": {"file": "wide.npy"}, "narrow.w": {"file": "narrow.npy"}},
  "nodes": [
    {"op": "Add", "inputs": ["x", "h"], "outputs": ["sum"]},
    {"op": "Conv", "name": "widen", "weights": ["wide.w"], "attributes": {"pads": [1, 1, 1, 1]}},
    {"op": "Tanh"},
    {"op": "Conv", "name": "narrow", "weights": ["narrow.w"], "attributes": {"pads": [1, 1, 1, 1]}, "outputs": ["next_h"]},
    {"op": "Sub", "inputs": ["next_h", "h"], "outputs": ["y"]}
  ],
  "outputs": ["y", "next_h"]
}"#;

fn recurrent() -> Workbench {
    let bench = workbench();
    bench.write("model.json", RECURRENT);
    for (file, dims) in [("wide.npy", [32, 4, 3, 3]), ("narrow.npy", [4, 32, 3, 3])] {
        bench
            .write_tensor(file, Tensor::new(dims, (0..1152).map(|n| (n as f32 * 1.7).sin() / 8.0).collect::<Vec<_>>()));
    }
    bench
}

#[test]
fn a_refusal_gives_the_least_budget_and_the_layers_that_set_it() {
    let bench = recurrent();
    let least = arena(&bench, "model.json", "--ram-budget min");
    assert!(least * 3 < arena(&bench, "model.json", ""));
    assert_eq!(arena(&bench, "model.json", &format!("--ram-budget {least}")), least);
    let (before, line) = (bench.read("net.c"), format!("modelc build model.json -o net.c --ram-budget {}", least - 1));
    bench.exits(1, &line).says(&format!("help: pass --ram-budget {least} ")).says("\"widen\"").says("\"narrow\"");
    assert!(bench.read("net.c") == before);
    bench.exits(2, "modelc build model.json -o net.c --ram-budget 40K").says("40KiB");
}

#[test]
fn a_state_passes_through_a_stream() {
    let bench = recurrent();
    for language in LANGUAGES {
        let options = "--state h=next_h --ram-budget min --io arena --threads 2";
        bench.succeeds(&format!("modelc check model.json {options} --lang {language}")).quietly();
    }
}

#[test]
fn a_budget_counts_the_scratch_buffer() {
    let bench = recurrent();
    let report = report(&bench, "model.json", "--state h=next_h --scratch separate --ram-budget 24KiB");
    let [arena, scratch] = ["arena_bytes", "scratch_bytes"].map(|key| report[key].as_u64().unwrap());
    assert!((3840..4000).contains(&arena) && scratch > 0 && arena + scratch <= 24 << 10, "{arena} and {scratch}");
}

#[test]
fn ports_in_the_arena_can_have_sizes_left_to_run_time() {
    let bench = workbench();
    let open = r#"{"modelc": 1, "inputs": [{"name": "x", "shape": [2, "n"]}], "nodes": [{"op": "Transpose", "outputs": ["y"]}], "outputs": ["y"]}"#;
    bench.write("open.json", open);
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build open.json --dim n=1..5 --io arena --target portable -o net.{extension}"));
    }
    bench.succeeds("cc -std=c99 -Wall -Wextra -Werror -pedantic open_ports.c net.c -lm -o in-c");
    bench.succeeds("clippy-driver --edition 2021 -D warnings open_ports.rs -o in-rust");
    for program in ["./in-c", "./in-rust"] {
        assert_eq!(bench.succeeds(program).stdout, "1 4 2 5 3 6\n1 4 2 5 3 6\n");
    }
}

const MLPERF_BUDGETS: [(&str, u64); 3] = [("kws", 10_000), ("vww", 40_960), ("resnet8", 28_000)];

#[test]
#[ignore = "needs the public suites"]
fn arenas_are_at_the_bound_and_below_micros() {
    let folder = public_suite("tflite");
    let bench = Workbench::new();
    for case in std::fs::read_dir(&folder).unwrap().map(|case| case.unwrap().path()).filter(|case| case.is_dir()) {
        let report = report(&bench, case.to_str().unwrap(), "--target avx2");
        let [arena, bound] = ["arena_bytes", "arena_lower_bound_bytes"].map(|key| report[key].as_u64().unwrap());
        assert!(arena <= bound + bound / 20 + 256, "{}: {arena} against {bound}", case.display());
    }
    for (case, micro) in [("kws", 24_272), ("vww", 103_680), ("resnet8", 55_984), ("anomaly", 3_984)] {
        assert!(arena(&bench, folder.join(case).to_str().unwrap(), "--optimize size") <= micro, "{case}");
    }
}

#[test]
#[ignore = "needs the public suites"]
fn keyword_spotting_is_exact_in_10000_bytes() {
    check_tflite(&["kws"], "--io arena --ram-budget 10000");
}

#[test]
#[ignore = "slow, and needs cross compilers and qemu"]
fn mlperf_models_are_exact_within_their_budgets() {
    let folder = public_suite("tflite");
    for (case, budget) in MLPERF_BUDGETS {
        let options = format!("--io arena --ram-budget {budget}");
        assert!(arena(&Workbench::new(), folder.join(case).to_str().unwrap(), &options) <= budget);
        for machine in ["--lang c", "--lang rust", "--board cortex-m4"] {
            check_tflite(&[case], &format!("{options} {machine}"));
        }
    }
    check_tflite(&["kws", "resnet8", "resnet8-float", "dtln"], "--io arena --ram-budget min");
}
