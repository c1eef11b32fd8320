//! How well `--calibrate` quantizes, and what it does about `--max-error`.

use crate::narrow::{report, seeded, write_model};
use crate::workbench::Workbench;
use modelc_eval::Distance;
use modelc_ir::ElementType::F32;
use modelc_ir::Tensor;
use serde_json::{Value, json};

/// Replaces each value of a file, given its position.
fn change(bench: &Workbench, file: &str, each: impl Fn(usize, f32) -> f32) {
    let old = bench.tensor(file);
    let values = old.to_vec::<f32>().into_iter().enumerate().map(|(at, value)| each(at, value));
    bench.write_tensor(file, Tensor::new(old.dims(), values.collect()));
}

/// The rms error of compiled code in output `y` for the input `x.npy`, against the float model in the interpreter.
fn error_of_code(bench: &Workbench, options: &str) -> f64 {
    bench.succeeds("modelc run model.json --input x.npy --reference --save float");
    bench.succeeds(&format!("modelc run model.json --input x.npy --target portable --save out {options}"));
    Distance::of(&bench.tensor("out/y.npy"), &bench.tensor("float/y.npy")).rms()
}

fn reported_error(report: &Value) -> f64 {
    report["errors"][0]["rms"].as_f64().unwrap()
}

/// A block of EfficientNet whose channels differ by a factor of 128, which one scale for each tensor cannot serve.
#[test]
fn channels_of_unlike_ranges_are_equalized_across_any_activation() {
    for activation in ["Relu", "HardSwish"] {
        let bench = Workbench::new();
        let nodes = json!([
            {"op": "Conv", "weights": ["expand"]},
            {"op": activation},
            {"op": "Conv", "weights": ["depthwise"], "attributes": {"group": 16, "pads": [1, 1, 1, 1]}},
            {"op": activation, "outputs": ["wide"]},
            {"op": "GlobalAveragePool"},
            {"op": "Conv", "weights": ["excite"]},
            {"op": "Sigmoid"},
            {"op": "Mul", "weights": ["wide"]},
            {"op": "Conv", "weights": ["project"], "outputs": ["y"]},
        ]);
        let weights = [
            ("expand", F32, &[16, 4, 1, 1][..]),
            ("depthwise", F32, &[16, 1, 3, 3]),
            ("excite", F32, &[16, 16, 1, 1]),
            ("project", F32, &[8, 16, 1, 1]),
        ];
        write_model(&bench, json!([{"name": "x", "shape": [1, 4, 8, 8]}]), &weights, nodes);
        let gain = |channel: usize| (1 << (channel % 8)) as f32;
        change(&bench, "expand.npy", |at, weight| weight * gain(at / 4));
        ["excite.npy", "project.npy"].iter().for_each(|file| change(&bench, file, |at, weight| weight / gain(at)));
        bench.write_tensor("samples/all.npy", seeded(F32, &[16, 4, 8, 8], 1));
        bench.write_tensor("x.npy", seeded(F32, &[1, 4, 8, 8], 2));
        assert_eq!(report(&bench, "--calibrate samples")["kept_float"], json!([]), "{activation}");
        let error = error_of_code(&bench, "--calibrate samples");
        assert!((0.001..0.035).contains(&error), "{error} with {activation}");
    }
}

/// As in a transformer, or a table of raw measurements. The rows of the one file count as samples.
#[test]
fn a_channel_far_from_zero_costs_the_others_nothing() {
    let bench = Workbench::new();
    let nodes = json!([{"op": "Gemm", "weights": ["w", "bias"], "outputs": ["y"]}]);
    write_model(
        &bench,
        json!([{"name": "x", "shape": ["batch", 16]}]),
        &[("w", F32, &[16, 8]), ("bias", F32, &[8])],
        nodes,
    );
    let first_row = bench.tensor("w.npy").to_vec::<f32>();
    change(&bench, "bias.npy", |at, _| -500.0 * first_row[at]);
    for (file, rows) in [("samples/all.npy", 128), ("x.npy", 9)] {
        bench.write_tensor(file, seeded(F32, &[rows, 16], rows as u64));
        change(&bench, file, |at, x| if at % 16 == 0 { x + 500.0 } else { x });
    }
    let error = error_of_code(&bench, "--calibrate samples --max-error 2%");
    assert!((0.001..0.02).contains(&error), "{error}");
}

#[test]
fn steps_of_a_sequence_are_no_samples() {
    let bench = Workbench::new();
    let nodes = json!([{"op": "Softmax", "attributes": {"axis": 0}}, {"op": "MatMul", "weights": ["w"]}]);
    write_model(&bench, json!([{"name": "x", "shape": ["time", 16]}]), &[("w", F32, &[16, 8])], nodes);
    bench.write_tensor("samples/all.npy", seeded(F32, &[20, 16], 1));
    bench
        .succeeds("modelc build model.json -o net.c --dim time=20 --calibrate samples")
        .says("only one distinct sample");
}

/// The layer `fragile` takes the small difference of two large inputs.
fn three_layers(bench: &Workbench, last: Value) {
    let nodes = json!([
        {"op": "MatMul", "name": "first", "weights": ["a"]},
        {"op": "MatMul", "name": "sturdy", "weights": ["b"], "outputs": ["most"]},
        {"op": "MatMul", "name": "fragile", "inputs": ["x", "c"]},
        {"op": "Add", "weights": ["most"], "outputs": ["sum"]},
        last,
    ]);
    let weights = [("a", F32, &[16, 16][..]), ("b", F32, &[16, 16]), ("c", F32, &[16, 16])];
    write_model(bench, json!([{"name": "x", "shape": [1, 16]}]), &weights, nodes);
    change(bench, "c.npy", |at, weight| [300.0, -300.0].get(at / 16).map_or(weight, |gain| gain + weight));
    for (file, rows) in [("samples/all.npy", 64), ("x.npy", 1)] {
        let values = seeded(F32, &[rows, 16], rows as u64);
        bench.write_tensor(file, values.clone());
        change(bench, file, |at, x| if at % 16 == 1 { values.get(at - 1).to_f64() as f32 + x / 300.0 } else { x });
    }
}

#[test]
fn only_the_layer_that_spoils_the_output_stays_float() {
    let bench = Workbench::new();
    three_layers(&bench, json!({"op": "Neg", "outputs": ["y"]}));
    let (held, loose) = (report(&bench, "--calibrate samples"), report(&bench, "--calibrate samples --max-error 500%"));
    assert_eq!((&held["kept_float"], &loose["kept_float"]), (&json!(["fragile"]), &json!([])));
    assert!(reported_error(&held) < 0.05 && reported_error(&loose) > 0.1, "{held} and {loose}");
    assert!(error_of_code(&bench, "--calibrate samples") < 0.05);
    assert_eq!(report(&bench, "--calibrate samples --keep-float fragile")["errors"], held["errors"]);
    let ran = bench.succeeds("modelc build model.json -o net.c --calibrate samples");
    ran.prints("rms in output \"y\" against the float model, on 16 samples that gave no ranges")
        .prints("kept float 1 of 3 layers: fragile\n");

    let ran = bench.exits(1, "modelc build model.json -o refused.c --calibrate samples --max-error 0.01%");
    ran.says("no layer can be quantized within --max-error 0.01%").says("help: raise --max-error");
    assert!(!bench.path("refused.c").exists());
}

#[test]
fn a_class_is_judged_by_its_scores() {
    let bench = Workbench::new();
    three_layers(&bench, json!({"op": "ArgMax", "attributes": {"axis": 1}, "outputs": ["y"]}));
    let ran = bench.succeeds("modelc build model.json -o net.c --calibrate samples");
    ran.prints("the floats behind output \"y\"").prints("layers: fragile\n");
}

#[test]
fn check_calls_a_case_beyond_the_error_wrong() {
    let bench = Workbench::new();
    three_layers(&bench, json!({"op": "Neg", "outputs": ["y"]}));
    // Far outside the samples' ranges.
    change(&bench, "x.npy", |at, x| if at < 2 { 0.0 } else { x * 10.0 });
    bench.succeeds("modelc run model.json --input x.npy --reference --save float");
    bench.write("test_data_set_0/input_0.npy", bench.read("x.npy"));
    bench.write("test_data_set_0/output_0.npy", bench.read("float/y.npy"));
    let ran = bench.exits(1, "modelc check . --calibrate samples --target portable");
    ran.prints("beyond --max-error 5%").prints("0 right, 0 refused, 1 wrong");
    bench.succeeds("modelc check model.json --calibrate samples --target portable").prints("kept float: 1 of 3");
}

/// The output of a run depends on `recurrent` only through the state, so no single run shows its error.
#[test]
fn errors_that_add_up_in_a_state_count() {
    let bench = Workbench::new();
    let nodes = json!([
        {"op": "MatMul", "name": "recurrent", "inputs": ["h", "a"]},
        {"op": "Add", "weights": ["x"], "outputs": ["next"]},
        {"op": "MatMul", "name": "head", "inputs": ["h", "b"], "outputs": ["y"]},
    ]);
    let inputs = json!([{"name": "x", "shape": [1, 16]}, {"name": "h", "shape": [1, 16]}]);
    write_model(&bench, inputs, &[("a", F32, &[16, 16]), ("b", F32, &[16, 16])], nodes);
    let mut model: Value = serde_json::from_slice(&bench.read("model.json")).unwrap();
    model["outputs"] = json!(["y", "next"]);
    bench.write("model.json", model.to_string());
    change(&bench, "a.npy", |at, weight| if at % 17 == 0 { 0.99 } else { weight / 300.0 });
    bench.write_tensor("samples/all.npy", seeded(F32, &[200, 16], 1));
    let held = report(&bench, "--calibrate samples --state h=next --max-error 3%");
    assert_eq!(held["kept_float"], json!(["recurrent"]));
    bench.succeeds("modelc check model.json --calibrate samples --state h=next --max-error 3% --target portable");
}

#[test]
fn an_embedding_can_stay_float_too() {
    let bench = Workbench::new();
    let nodes = json!([
        {"op": "Gather", "name": "embed", "inputs": ["table", "ids"]},
        {"op": "MatMul", "weights": ["w"], "outputs": ["y"]},
    ]);
    let weights = [("table", F32, &[40, 32][..]), ("w", F32, &[32, 16])];
    write_model(&bench, json!([{"name": "ids", "type": "i64", "shape": ["n"]}]), &weights, nodes);
    // One large column leaves the others of each row few steps.
    change(&bench, "table.npy", |at, value| if at % 32 == 0 { value * 200.0 } else { value });
    change(&bench, "w.npy", |at, weight| if at < 16 { weight / 200.0 } else { weight });
    // Of so many lengths that they share a graph.
    for len in 20..32 {
        bench.write_tensor(
            &format!("samples/{len}.npy"),
            Tensor::new([len], Vec::from_iter((0..len as i64).map(|n| (n * 7 + len as i64) % 40))),
        );
    }
    assert_eq!(report(&bench, "--calibrate samples --dim n=8")["kept_float"], json!(["embed"]));
}

#[test]
fn one_sample_or_its_copies_cannot_vouch_for_an_error() {
    let bench = Workbench::new();
    for copy in ["a", "b", "c", "d"] {
        bench.write(&format!("same/{copy}.npy"), bench.read("digits/samples/two.npy"));
    }
    let ran = bench.succeeds("modelc build digits/net.json -o net.c --calibrate same");
    ran.says("only one distinct sample").prints("on the only sample, which also gave the ranges");
    bench.exits(1, "modelc build digits/net.json -o net.c --calibrate same --max-error 5%").says("needs others");
    bench.exits(1, "modelc build digits/net.json -o net.c --weights int8 --max-error 5%").says("add --calibrate");
    bench.exits(2, "modelc build digits/net.json -o net.c --calibrate same --max-error 0.5").says("such as 5%");
}

#[test]
fn the_error_that_weights_reports_is_that_of_the_code() {
    let bench = Workbench::new();
    three_layers(&bench, json!({"op": "Neg", "outputs": ["y"]}));
    let error = error_of_code(&bench, "--weights int4");
    bench
        .succeeds("modelc build model.json -o net.c --weights int4")
        .prints("against the float model, on seeded inputs");
    bench.write("test_data_set_0/input_0.npy", bench.read("x.npy"));
    bench.succeeds("modelc build . -o net.c --weights int4 --report r.json").prints("on the first data set");
    let reported = reported_error(&serde_json::from_slice(&bench.read("r.json")).unwrap());
    assert!(error > 0.01 && (reported / error - 1.0).abs() < 0.01, "{reported} for {error}");
}
