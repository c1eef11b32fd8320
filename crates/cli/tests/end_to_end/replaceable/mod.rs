//! `--replaceable`: code that was built for one training of a model takes the weights of another.

mod models;

use crate::narrow::seeded;
use crate::user_programs::{STRICT_C, workbench};
use crate::workbench::Workbench;
use modelc_frontend::{ImportOptions, Model};
use modelc_ir::ElementType::F32;
use models::Training;
use serde_json::{Value, json};

type Structure = fn(&mut Training) -> Value;

fn trained(structure: Structure) -> Value {
    structure(&mut Training::Seeded(fastrand::Rng::with_seed(7)))
}

fn build(bench: &Workbench, name: &str, model: &Value, output: &str, options: &str) -> String {
    bench.write(&format!("{name}.json"), model.to_string());
    bench.succeeds(&format!("modelc build {name}.json -o {output} --target native --replaceable {options}"));
    bench.text(output)
}

#[track_caller]
fn assert_same(first: &str, second: &str) {
    // The fingerprint differs whenever anything else does.
    let lines = first.lines().zip(second.lines()).filter(|(own, other)| own != other);
    assert!(first == second, "{:#?}", Vec::from_iter(lines.take(12)));
}

/// Builds from uniform weights and from seeded ones, and runs the first code with the last weights. The error is a share
/// of the largest result.
#[track_caller]
fn assert_replaceable(structure: Structure, extension: &str, options: &str, most_error: f32) -> Workbench {
    let (bench, model) = (workbench(), trained(structure));
    let dims: Vec<usize> = serde_json::from_value(model["inputs"][0]["shape"].clone()).unwrap();
    (0..24).for_each(|n| bench.write_tensor(&format!("samples/{n}.npy"), seeded(F32, &dims, n)));
    let source = build(&bench, "trained", &model, &format!("new/net.{extension}"), options);
    for (name, number) in [("ones", 1.0), ("zeros", 0.0)] {
        let untrained = structure(&mut Training::Uniform(number));
        assert_same(&build(&bench, name, &untrained, &format!("net.{extension}"), options), &source);
    }
    bench.succeeds(match extension {
        "c" => "cc -O0 -Wall -Wextra -Werror replaced.c net.c -lm -pthread -o replaced",
        _ => "rustc --edition 2021 -D warnings replaced.rs",
    });
    let x = seeded(F32, &dims, 3);
    bench.write("x.bin", x.bytes());
    let printed = bench.succeeds(&format!("./replaced new/net.{extension}.bin")).stdout;
    let got = Vec::from_iter(printed.lines().map(|line| line.parse::<f32>().unwrap()));
    let graph = Model::read(bench.path("trained.json")).unwrap().import(&ImportOptions::default()).unwrap().graph;
    let want = modelc_eval::run(&graph, &[x]).unwrap()[0].to_vec::<f32>();
    let largest = want.iter().fold(0.0, |largest, y| y.abs().max(largest));
    assert!(want.iter().any(|y| (y - want[0]).abs() > 0.05 * largest), "the results say nothing: {want:?}");
    let is_near = got.len() == want.len() && got.iter().zip(&want).all(|(a, b)| (a - b).abs() <= most_error * largest);
    assert!(is_near, "{got:?}\n{want:?}");
    bench
}

#[test]
fn single_numbers_and_equal_tensors_stay_out_of_the_source() {
    assert_replaceable(models::convolutions, "c", "", 1e-5);
}

#[test]
fn literals_stay_in_the_source() {
    let bench = assert_replaceable(models::sequences, "rs", "", 1e-5);
    let fused = bench.succeeds("modelc build ones.json -o net.c --replaceable --dump-after fuse");
    let dump = (fused.stdout + &fused.stderr).to_lowercase();
    assert!(["attention", "layer_norm", "gelu"].iter().all(|found| dump.contains(found)), "{dump}");
}

#[test]
fn a_table_is_tied_only_to_itself() {
    for (options, bits, most_error) in [("", 32, 1e-5), ("--weights int8", 9, 0.03)] {
        let bench = assert_replaceable(models::tied, "c", options, most_error);
        assert_eq!(bench.read("net.c.bin").len() * 8 / bits / (48 * 32), 2);
    }
}

#[test]
fn scales_and_zero_points_of_onnx_are_weights() {
    assert_replaceable(models::groups, "c", "", 1e-4);
}

#[test]
fn scales_and_zero_points_of_tflite_are_weights() {
    assert_replaceable(models::integers, "c", "", 0.0);
}

#[test]
fn narrowed_and_calibrated_weights_are_replaceable() {
    assert_replaceable(models::convolutions, "c", "--weights int4", 0.2);
    assert_replaceable(models::convolutions, "c", "--calibrate samples --max-error 50%", 0.05);
}

#[test]
fn names_and_merged_copies_are_no_part_of_the_structure() {
    let bench = Workbench::new();
    let model = |names: [&str; 2], metadata: &str| {
        let nodes = json!([
            {"op": "Mul", "name": names[1], "weights": [names[0]]},
            {"op": "Tanh"},
            {"op": "Mul", "weights": [names[1]], "outputs": ["y"]},
        ]);
        let weights = json!({names[0]: [1, 1, 1], names[1]: [1, 1, 1]});
        let inputs = json!([{"name": "x", "shape": [3]}]);
        json!({"modelc": 1, "metadata": {"version": metadata}, "inputs": inputs, "weights": weights, "nodes": nodes})
    };
    for (output, options) in [("net.c", ""), ("net.rs", "--embed none")] {
        let first = build(&bench, "first", &model(["shared", "shared"], "1"), output, "");
        assert_same(&first, &build(&bench, "second", &model(["a", "b"], "2"), output, options));
    }
    assert_eq!(bench.read("net.c.bin"), bench.read("net.rs.bin"));
    build(&bench, "first", &model(["a", "b"], "1"), "other.c", "--name other");
    assert_eq!(bench.read("other.c.bin"), bench.read("net.c.bin"));
}

#[test]
fn what_a_stream_starts_with_is_among_the_weights() {
    let bench = Workbench::new();
    let [untrained, trained] = [models::signal(&mut Training::Uniform(0.0)), trained(models::signal)];
    let [first, second] = [untrained, trained].map(|model| build(&bench, "model", &model, "net.c", "--stream x:2=4"));
    assert_same(&first, &second);
}

#[test]
fn init_takes_new_scales_and_refuses_damage_and_other_structures() {
    let bench = workbench();
    let model = |op: &str, scale: f32, zero_point: i32| {
        let declared = |name, scale| json!({"name": name, "type": "i8", "shape": [2], "quantization": {"scale": scale, "zero_point": zero_point}});
        json!({
            "modelc": 1, "inputs": [declared("x", scale)], "outputs": [declared("y", 2.0 * scale)],
            "nodes": [{"op": op, "domain": "tflite", "inputs": ["x", "x"], "outputs": ["y"]}],
        })
    };
    build(&bench, "new", &model("ADD", 0.25, -3), "new.c", "");
    build(&bench, "other", &model("SUB", 0.25, -3), "other.c", "");
    assert_eq!(bench.read("other.c.bin").len(), bench.read("new.c.bin").len());
    for output in ["net.c", "net.rs"] {
        build(&bench, "old", &model("ADD", 1.0, 0), output, "");
    }
    bench.succeeds(&format!("cc -std=c99 {STRICT_C} rescaled.c net.c -lm -o in-c"));
    bench.succeeds(&format!("c++ -x c++ {STRICT_C} -fsyntax-only net.c"));
    bench.succeeds("clippy-driver --edition 2021 -D warnings rescaled.rs -o in-rust");
    for program in ["./in-c", "./in-rust"] {
        assert_eq!(bench.succeeds(program).stdout, "other 5\ndamaged 0\n0.25 -3 0.5 -3\n3 3\n-11 -4\n");
    }
}

#[test]
fn options_that_keep_trained_values_in_the_program_are_refused() {
    let bench = Workbench::new();
    for option in ["--embed inline", "--embed file", "--self-test", "--swap net.swap"] {
        let named = option.trim_end_matches(" net.swap");
        let line = format!("modelc build digits/net.json -o net.c --replaceable {option}");
        bench.exits(1, &line).says(&format!("--replaceable cannot have {named}"));
    }
    bench.digits_case("case", &[("two", "two")]);
    bench.succeeds("modelc check case --lang c --replaceable");
}
