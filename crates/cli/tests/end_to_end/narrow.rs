//! `--weights`, `--calibrate`, models that are narrow already, and `check --layers`.

use crate::workbench::{LANGUAGES, Ran, Workbench};
use modelc_eval::{Tolerance, compare};
use modelc_ir::{ElementType, Scalar, Tensor};
use serde_json::{Value, json};

const DIGITS: [(&str, &str); 3] = [("two", "two"), ("five", "five"), ("seven", "seven")];

/// Floats within one of zero, or integers over all of their type.
pub fn seeded(ty: ElementType, dims: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    Tensor::from_fn(ty, dims, |_| match ty.is_float() {
        true => Scalar::from_f64(ty, random.f64() * 2.0 - 1.0),
        false => Scalar::from_bits(ty, random.u64(..)),
    })
}

/// Writes `model.json`, whose weights are seeded files. Each is its name, its type and its shape.
pub fn write_model(bench: &Workbench, inputs: Value, weights: &[(&str, ElementType, &[usize])], nodes: Value) {
    let mut files = serde_json::Map::new();
    for (seed, &(name, ty, dims)) in (0..).zip(weights) {
        bench.write_tensor(&format!("{name}.npy"), seeded(ty, dims, seed));
        files.insert(name.into(), json!({"file": format!("{name}.npy"), "type": ty.name()}));
    }
    bench.write("model.json", json!({"modelc": 1, "inputs": inputs, "weights": files, "nodes": nodes}).to_string());
}

pub fn report(bench: &Workbench, options: &str) -> Value {
    bench.succeeds(&format!("modelc build model.json -o net.c --target portable --report r.json {options}"));
    serde_json::from_slice(&bench.read("r.json")).unwrap()
}

fn data_bytes(bench: &Workbench, options: &str) -> f64 {
    report(bench, options)["data_bytes"].as_f64().unwrap()
}

/// The largest error that `check` lists for a layer, in percent.
#[track_caller]
fn listed_error(ran: &Ran, layer: &str) -> f64 {
    let row = ran
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .find(|row| row.get(2) == Some(&layer));
    row.unwrap_or_else(|| panic!("no {layer} in\n{}", ran.stdout))[0].trim_end_matches('%').parse().unwrap()
}

fn two_layers(bench: &Workbench) {
    let nodes = json!([
        {"op": "MatMul", "name": "first", "weights": ["a"]},
        {"op": "MatMul", "name": "second", "weights": ["b"]},
        {"op": "Relu", "outputs": ["y"]},
    ]);
    let weights = [("a", ElementType::F32, &[256, 128][..]), ("b", ElementType::F32, &[128, 32])];
    write_model(bench, json!([{"name": "x", "shape": [1, 256]}]), &weights, nodes);
}

#[test]
fn each_form_has_its_size_and_its_error() {
    let bench = Workbench::new();
    two_layers(&bench);
    let whole = data_bytes(&bench, "");
    bench.write_tensor("x.npy", seeded(ElementType::F32, &[1, 256], 9));
    bench.succeeds("modelc run model.json --input x.npy --reference --save float");
    let want: Vec<f32> = bench.tensor("float/y.npy").to_vec();
    let forms = [("f16", 16.0, 2e-3), ("bf16", 16.0, 1e-2), ("int8", 8.25, 2e-2), ("int4", 5.0, 0.15)];
    for ((form, bits, most), language) in forms.into_iter().zip(LANGUAGES.iter().cycle()) {
        let measured = data_bytes(&bench, &format!("--weights {form}")) / whole * 32.0;
        assert!((measured - bits).abs() < 0.05, "{form} takes {measured} bits");
        bench.succeeds(&format!("modelc run model.json --input x.npy --weights {form} --lang {language} --save out"));
        let got: Vec<f32> = bench.tensor("out/y.npy").to_vec();
        let error = got.iter().zip(&want).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        let error = error / want.iter().copied().fold(0.0, f32::max);
        assert!((most / 50.0..most).contains(&error), "{form} is off by {error}");
    }
    assert!(data_bytes(&bench, "--weights int4 --weights-block 128") < data_bytes(&bench, "--weights int4") * 0.9);
    let saved = "weights    73,728 bytes in place of 147,456 as f32: 73,728 saved (50%)";
    bench.succeeds("modelc build model.json -o net.rs --weights f16").prints(saved);
}

#[test]
fn an_exempt_layer_has_no_error() {
    let bench = Workbench::new();
    two_layers(&bench);
    let ran = bench.succeeds("modelc check model.json --weights int4 --keep-float f*t").prints("output \"y\" is off");
    assert!(listed_error(&ran, "first") < 0.001 && listed_error(&ran, "second") > 1.0, "{}", ran.stdout);
    assert_eq!(report(&bench, "--weights int4 --keep-float a")["narrow_weight_bytes_as_f32"], 128 * 32 * 4);
}

#[test]
fn sizes_may_be_left_to_run_time() {
    let bench = Workbench::new();
    let nodes =
        json!([{"op": "Gather", "inputs": ["table", "ids"]}, {"op": "MatMul", "name": "dense", "weights": ["w"]}]);
    let weights = [("table", ElementType::F32, &[40, 48][..]), ("w", ElementType::F32, &[48, 16])];
    write_model(&bench, json!([{"name": "ids", "type": "i64", "shape": ["n"]}]), &weights, nodes);
    bench.write_tensor("samples/ids.npy", Tensor::new([5], vec![0i64, 9, 19, 29, 39]));
    for options in ["n=1..9 --weights int4", "n=1,5 --weights int8", "n=1..9 --calibrate samples"] {
        let ran = bench.succeeds(&format!("modelc check model.json --dim {options}")).prints("every layer agrees");
        assert!(listed_error(&ran, "dense") > 0.05, "{}", ran.stdout);
    }
    let bytes = |sizes| report(&bench, &format!("--weights f16 --dim n={sizes}"))["narrow_weight_bytes"].clone();
    assert_eq!(bytes("1,5"), bytes("5"));
}

#[test]
fn weights_that_a_form_cannot_hold_stay_floats() {
    let bench = Workbench::new();
    two_layers(&bench);
    for (odd, form) in [(7e4, "f16"), (f32::NAN, "bf16"), (f32::NEG_INFINITY, "int8"), (f32::NAN, "int4")] {
        let mut values = vec![0.5; 128 * 32];
        values[77] = odd;
        bench.write_tensor("b.npy", Tensor::new([128, 32], values));
        assert_eq!(report(&bench, &format!("--weights {form}"))["narrow_weight_bytes_as_f32"], 256 * 128 * 4, "{form}");
    }
}

#[test]
fn tied_weights_are_stored_once() {
    let bench = Workbench::new();
    let nodes = json!([{"op": "Gather", "inputs": ["table", "id"]}, {"op": "Gemm", "weights": ["table"], "attributes": {"transB": 1}}]);
    let inputs = json!([{"name": "id", "type": "i64", "shape": [1]}]);
    write_model(&bench, inputs, &[("table", ElementType::F32, &[800, 128])], nodes);
    for threads in [1, 2] {
        let bytes = data_bytes(&bench, &format!("--weights f16 --threads {threads}"));
        assert!((bytes / (800.0 * 128.0 * 2.0) - 1.0).abs() < 0.01, "{bytes} with {threads} thread(s)");
    }
}

/// Through a transpose, a scale that is folded into the weights, and projections that are merged.
#[test]
fn narrow_weights_of_a_model_stay_narrow() {
    use ElementType::{F16, F32, I8, U8};
    let bench = Workbench::new();
    let weights = [
        ("h", F16, &[64, 64][..]),
        ("q", I8, &[64, 64]),
        ("k", U8, &[64, 64]),
        ("s", F32, &[64]),
        ("z", U8, &[64]),
        ("b", I8, &[64, 64]),
        ("bs", F32, &[2, 64]),
        ("n", U8, &[64, 2, 16]),
        ("ns", F32, &[64, 2]),
    ];
    let sizes = json!({"K": 64, "N": 64, "block_size": 32});
    let nodes = json!([
        {"op": "Cast", "inputs": ["h"], "attributes": {"to": 1}, "outputs": ["hf"]},
        {"op": "DequantizeLinear", "inputs": ["q", "s"], "attributes": {"axis": 0}},
        {"op": "Transpose", "outputs": ["qf"]},
        {"op": "DequantizeLinear", "inputs": ["k", "s", "z"], "outputs": ["kf"]},
        {"op": "DequantizeLinear", "inputs": ["b", "bs"], "attributes": {"axis": 0, "block_size": 32}, "outputs": ["bf"]},
        {"op": "Gemm", "inputs": ["x", "hf"], "attributes": {"transB": 1, "alpha": 0.3}, "outputs": ["t"]},
        {"op": "MatMul", "inputs": ["t", "qf"]},
        {"op": "Transpose", "outputs": ["queries"]},
        {"op": "MatMul", "inputs": ["t", "kf"]},
        {"op": "Transpose", "outputs": ["keys"]},
        {"op": "Add", "inputs": ["queries", "keys"]},
        {"op": "Transpose"},
        {"op": "MatMul", "weights": ["bf"]},
        {"op": "Mul", "weights": ["s"]},
        {"op": "MatMulNBits", "domain": "com.microsoft", "weights": ["n", "ns"], "attributes": sizes},
    ]);
    write_model(&bench, json!([{"name": "x", "shape": [3, 64]}]), &weights, nodes);
    let report = report(&bench, "");
    assert_eq!(report["narrow_weight_bytes_as_f32"], 5 * 64 * 64 * 4);
    let (codes, scales) = (64 * 64 * (4 + 2 + 2 + 2 + 1) / 2, 64 * 4 * (2 + 2 + 2 + 2));
    assert_eq!(report["narrow_weight_bytes"], codes + scales);
    bench.succeeds("modelc check model.json --tolerance model").prints("1 right");
}

#[test]
fn calibration_keeps_the_answer_for_a_digit_that_it_did_not_see() {
    let bench = Workbench::new();
    bench.digits_case("known", &DIGITS[..2]);
    bench.digits_case("unseen", &DIGITS[2..]);
    let ran = bench.succeeds("modelc check unseen --calibrate known").prints("every layer agrees").prints("saved");
    for layer in ["conv1", "conv2", "dense"] {
        assert!((0.05..25.0).contains(&listed_error(&ran, layer)), "{}", ran.stdout);
    }
    bench.succeeds("modelc run unseen --calibrate known --lang rust").prints(" at 7\n");
}

/// A residual sum, a join, both kinds of pool, and a channel without weights.
#[test]
fn calibrated_images_are_stored_as_bytes() {
    use ElementType::F32;
    let bench = Workbench::new();
    let padded = json!({"pads": [1, 1, 1, 1]});
    let nodes = json!([
        {"op": "Conv", "weights": ["a", "bias"], "attributes": padded},
        {"op": "Relu", "outputs": ["stem"]},
        {"op": "Conv", "weights": ["b"], "outputs": ["short"]},
        {"op": "Conv", "inputs": ["stem", "c"], "attributes": padded},
        {"op": "Add", "weights": ["short"], "outputs": ["sum"]},
        {"op": "Concat", "inputs": ["sum", "stem"], "attributes": {"axis": 1}},
        {"op": "Conv", "weights": ["d"]},
        {"op": "MaxPool", "attributes": {"kernel_shape": [2, 2], "strides": [2, 2]}},
        {"op": "GlobalAveragePool"},
        {"op": "Flatten"},
        {"op": "MatMul", "weights": ["e"], "outputs": ["y"]},
    ]);
    let weights = [
        ("a", F32, &[8, 3, 3, 3][..]),
        ("bias", F32, &[8]),
        ("b", F32, &[8, 8, 1, 1]),
        ("c", F32, &[8, 8, 3, 3]),
        ("d", F32, &[8, 16, 1, 1]),
        ("e", F32, &[8, 5]),
    ];
    write_model(&bench, json!([{"name": "x", "shape": ["batch", 3, "side", "side"]}]), &weights, nodes);
    let mut filters: Vec<f32> = bench.tensor("a.npy").to_vec();
    filters[..27].fill(0.0);
    bench.write_tensor("a.npy", Tensor::new([8, 3, 3, 3], filters));
    // Several samples in one file, of another size than the model is built for.
    bench.write_tensor("samples/all.npy", seeded(F32, &[6, 3, 20, 20], 1));
    bench.write_tensor("x.npy", seeded(F32, &[1, 3, 16, 16], 2));
    bench.succeeds("modelc run model.json --input x.npy --reference --save float");
    let ran = bench.succeeds("modelc run model.json --input x.npy --calibrate samples --save out --dump-after fuse");
    let float_images = ran.stdout.lines().filter(|line| line.contains(": f32[1, ") && line.contains("16, 16] = "));
    assert_eq!(float_images.collect::<Vec<_>>(), [""; 0]);
    let [got, want]: [Vec<f32>; 2] = ["out/y.npy", "float/y.npy"].map(|file| bench.tensor(file).to_vec());
    let largest = want.iter().map(|y| y.abs()).fold(0.0, f32::max);
    assert!(got.iter().zip(&want).all(|(a, b)| (a - b).abs() < 0.03 * largest), "{got:?} for {want:?}");

    bench.succeeds("modelc run model.json --input x.npy --calibrate samples --keep-float * --reference --save out");
    compare(&bench.tensor("out/y.npy"), &bench.tensor("float/y.npy"), Tolerance::Element).unwrap();
}

#[test]
fn layers_names_the_first_that_a_faulty_compiler_spoils() {
    let bench = Workbench::new();
    two_layers(&bench);
    let spoil =
        r#"for word; do case $word in *.c) sed -i 's/a > b ? a : b/a < b ? a : b/' "${word%/*}"/*.c;; esac; done"#;
    bench.write("faulty.sh", format!("{spoil}\nexec cc \"$@\"\n"));
    let mut command = bench.command("modelc check model.json --layers --target portable");
    command.env("CC", format!("sh {}", bench.path("faulty.sh").display()));
    let ran = Ran::with_status(1, &mut command).prints("the first layer that differs is \"second\"");
    assert!(listed_error(&ran, "first") < 0.001, "{}", ran.stdout);
}

#[test]
fn faulty_options_and_samples_are_explained() {
    let bench = Workbench::new();
    bench.write("net.c", "old");
    bench.write("empty/notes.txt", "");
    bench.write("damaged/x.npy", "no tensor");
    bench.write_tensor("small/x.npy", seeded(ElementType::F32, &[1, 1, 4, 4], 0));
    bench.write_tensor("nan/x.npy", Tensor::new([8, 8], vec![f32::NAN; 64]));
    bench.write_tensor("gap/test_data_set_0/input_1.npy", seeded(ElementType::F32, &[8, 8], 0));
    for (options, message) in [
        ("--weights int8 --keep-float conv3", "\"conv3\" names no layer"),
        ("--calibrate digits/samples --keep-float conv3", "\"conv3\" names no layer"),
        ("--keep-float conv1", "add --weights int8"),
        ("--weights f16 --weights-block 32", "is for integer weights"),
        ("--weights int4 --weights-block 0", "at least 8"),
        ("--calibrate missing", "cannot list missing"),
        ("--calibrate empty", "holds no samples"),
        ("--calibrate damaged", "x.npy"),
        ("--calibrate small", "it is f32[1, 1, 4, 4], and the model takes"),
        ("--calibrate nan", "it holds a NaN"),
        ("--calibrate gap", "exactly one file for input_0"),
    ] {
        bench.exits(1, &format!("modelc build digits/net.json -o net.c {options}")).says(message);
    }
    assert_eq!(bench.text("net.c"), "old");
}

#[test]
#[ignore = "compiles for emulated boards"]
fn on_boards() {
    let bench = Workbench::new();
    bench.digits_case("case", &DIGITS[..1]);
    for options in [
        "cortex-m0 --weights f16",
        "cortex-m4 --weights int4",
        "cortex-m55 --weights int4",
        "cortex-m55 --calibrate case",
    ] {
        bench.succeeds(&format!("modelc check case --board {options}")).prints("every layer agrees");
    }
}
