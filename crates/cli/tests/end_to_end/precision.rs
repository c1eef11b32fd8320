//! `--precision` on processors, and masks that attention computes itself.

use crate::narrow::{report, seeded, write_model};
use crate::workbench::{LANGUAGES, Workbench};
use modelc_eval::Distance;
use modelc_ir::ElementType::{BF16, F32, U8};
use modelc_ir::Tensor;
use serde_json::json;

fn output(bench: &Workbench, options: &str) -> Tensor {
    bench.succeeds(&format!("modelc run model.json --input x.npy --save out --force {options}"));
    bench.tensor("out/y.npy")
}

#[test]
fn bytes_stay_near_the_floats_with_any_number_of_rows() {
    let bench = Workbench::new();
    let nodes = json!([{"op": "MatMul", "weights": ["a"]}, {"op": "Relu"}, {"op": "MatMul", "weights": ["b"], "outputs": ["y"]}]);
    write_model(
        &bench,
        json!([{"name": "x", "shape": ["rows", 96]}]),
        &[("a", F32, &[96, 64]), ("b", F32, &[64, 40])],
        nodes,
    );
    bench.write_tensor("x.npy", seeded(F32, &[23, 96], 9));
    let [floats, weights_alone] =
        ["", "--weights int8"].map(|options| output(&bench, &format!("--reference {options}")));
    for language in LANGUAGES {
        let options = format!("--precision int8 --dim rows=1..300 --threads 2 --lang {language}");
        let got = output(&bench, &options);
        let [error, of_activations] = [&floats, &weights_alone].map(|want| Distance::of(&got, want).rms());
        assert!(error < 0.02 && of_activations > 1e-3, "{error}, of which {of_activations}");
        bench.succeeds(&format!("modelc check model.json {options}")).prints("is off the float model's");
    }
    let refused =
        |options: &str| bench.exits(1, &format!("modelc build model.json --dim rows=1 --precision int8 {options}"));
    refused("-o net.c --weights f16").says("integer weights");
    refused("-o net.cu").says("--precision int8");
}

#[test]
fn bf16_is_measured_with_its_activations_rounded_on_any_processor() {
    let bench = Workbench::new();
    let nodes = json!([{"op": "MatMul", "name": "layer", "weights": ["a"], "outputs": ["y"]}]);
    write_model(&bench, json!([{"name": "x", "shape": [23, 96]}]), &[("a", F32, &[96, 64])], nodes);
    let x = seeded(F32, &[23, 96], 9);
    bench.write_tensor("x.npy", x.clone());
    let [floats, coarsest, exempt] = ["", "--precision bf16", "--precision bf16 --keep-float layer"]
        .map(|options| output(&bench, &format!("--reference {options}")));
    assert!(Distance::of(&output(&bench, "--precision bf16"), &floats).rms() < 4e-3);
    assert_eq!(exempt, floats);
    bench.succeeds("modelc check model.json --precision bf16").prints("is off the float model's");
    bench.write_tensor("x.npy", modelc_eval::round_to_halves(&x, BF16).unwrap().plain());
    assert_eq!(output(&bench, "--reference --weights bf16"), coarsest);
    bench.exits(1, "modelc build model.json -o net.c --precision bf16 --weights int8").says("bf16 weights");
    bench.exits(1, "modelc build model.json -o net.cu --precision bf16").says("--precision bf16");
}

#[test]
fn a_file_may_ask_for_bytes() {
    let bench = Workbench::new();
    bench.write_tensor("x.npy", seeded(F32, &[3, 64], 9));
    let with_level = |level: i64, options: &str| {
        let attributes = json!({"K": 64, "N": 32, "block_size": 32, "accuracy_level": level});
        let node = json!({"op": "MatMulNBits", "domain": "com.microsoft", "weights": ["b", "s"], "attributes": attributes, "outputs": ["y"]});
        let weights = [("b", U8, &[32, 2, 16][..]), ("s", F32, &[64])];
        write_model(&bench, json!([{"name": "x", "shape": [3, 64]}]), &weights, json!([node]));
        output(&bench, options)
    };
    let (exact, rounded) = (with_level(0, ""), with_level(4, ""));
    assert!((1e-4..1e-2).contains(&Distance::of(&rounded, &exact).rms()));
    assert_eq!((with_level(4, "--precision f32"), with_level(0, "--precision int8")), (exact, rounded));
}

#[test]
fn a_mask_from_positions_is_not_stored() {
    let bench = Workbench::new();
    let node = json!({"op": "Attention", "inputs": ["x", "x", "x"], "attributes": {"is_causal": 1}, "outputs": ["y"]});
    let inputs = json!([{"name": "x", "shape": [1, 2, "tokens", 8]}]);
    bench.write("model.json", json!({"modelc": 1, "opset": 23, "inputs": inputs, "nodes": [node]}).to_string());
    for tokens in ["1..4096", "4096"] {
        let figures = report(&bench, &format!("--dim tokens={tokens}"));
        let bytes = figures["arena_bytes"].as_u64().unwrap() + figures["data_bytes"].as_u64().unwrap();
        assert!(bytes < 1 << 20, "{tokens} tokens take {bytes} bytes");
    }
    for language in LANGUAGES {
        bench.succeeds(&format!("modelc check model.json --dim tokens=1..300 --lang {language}"));
    }
}

#[test]
fn weights_of_seven_bits_take_the_quicker_multiply_only_where_it_is_exact() {
    // The weights of every column, their zero point, and whether they are small and need no second product.
    let cases = [
        ([128, 128], 64, true, true),
        ([0, 0], 64, true, true),
        ([127, 0], 40, true, false),
        ([129, 0], 64, false, true),
    ];
    for (ends, zero, is_small, is_alone) in cases {
        let bench = Workbench::new();
        let rows = [ends[0], ends[0], ends[1], ends[1]];
        let model = json!({"modelc": 1, "inputs": [{"name": "x", "type": "u8", "shape": [1, 4]}],
            "weights": {"w": {"type": "u8", "values": rows.map(|row| [row; 16])}, "zero": {"type": "u8", "values": zero}},
            "nodes": [{"op": "MatMulInteger", "weights": ["w", "", "zero"], "outputs": ["y"]}]});
        bench.write("model.json", model.to_string());
        bench.write_tensor("x.npy", Tensor::new([1, 4], vec![255u8; 4]));
        let want = 255 * rows.iter().map(|row| row - zero).sum::<i32>();
        assert_eq!(output(&bench, "--target native").to_vec::<i32>(), [want; 16], "{ends:?}");
        bench.succeeds("modelc build model.json -o net.c --target avx2");
        let source = bench.text("net.c");
        let is_quick = |line: &str| line.contains("i8[4, 16]") && line.contains("with small weights");
        assert_eq!((source.lines().any(is_quick), !source.contains("i8[4, 1]")), (is_small, is_alone), "{ends:?}");
    }
}
