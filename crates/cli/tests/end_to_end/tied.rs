//! An embedding and a last layer that are tied.

use crate::narrow::{report, seeded, write_model};
use crate::workbench::{LANGUAGES, Workbench};
use modelc_eval::{Tolerance, compare};
use modelc_ir::{ElementType::F32, Op, Tensor};
use serde_json::json;

/// The last panel is not full, and threads divide the product.
const ROWS: usize = 1001;
const WIDTH: usize = 130;

/// The forms that exporters give the last layer. Folding either factor into the weights would part the two.
fn write_tied_model(bench: &Workbench, form: usize) -> Tensor {
    let last = [
        json!([{"op": "Gemm", "inputs": ["x", "table"], "attributes": {"transB": 1}}]),
        json!([{"op": "Transpose", "inputs": ["table"], "outputs": ["t"]}, {"op": "MatMul", "inputs": ["x", "t"]}]),
        json!([{"op": "MatMul", "inputs": ["x", "copy"]}]),
    ];
    let mut nodes = vec![
        json!({"op": "Gather", "inputs": ["table", "ids"]}),
        json!({"op": "Mul", "weights": ["before"], "outputs": ["x"]}),
    ];
    nodes.extend(last[form].as_array().unwrap().clone());
    nodes.push(json!({"op": "Mul", "weights": ["after"], "outputs": ["y"]}));
    let weights = [
        ("table", F32, &[ROWS, WIDTH][..]),
        ("before", F32, &[1]),
        ("after", F32, &[1]),
        ("copy", F32, &[WIDTH, ROWS]),
    ];
    let inputs = json!([{"name": "ids", "type": "i64", "shape": ["n"]}]);
    write_model(bench, inputs, &weights[..if form == 2 { 4 } else { 3 }], nodes.into());
    let copy = modelc_eval::apply(&Op::Transpose { axes: vec![1, 0] }, &[bench.tensor("table.npy")]).unwrap().remove(0);
    bench.write_tensor("copy.npy", copy.clone());
    copy
}

fn copies(bench: &Workbench, options: &str, bits: f64) -> f64 {
    let bytes = report(bench, options)["data_bytes"].as_f64().unwrap();
    (bytes * 8.0 / bits / (ROWS * WIDTH) as f64 * 10.0).round() / 10.0
}

#[track_caller]
fn assert_right(bench: &Workbench, options: &str, matrix: &Tensor) {
    let (table, matrix) = (bench.tensor("table.npy").to_vec::<f32>(), matrix.to_vec::<f32>());
    let factor = seeded(F32, &[1], 1).get(0).to_f64() * seeded(F32, &[1], 2).get(0).to_f64();
    let want = Tensor::from_fn(F32, [3, ROWS], |at| {
        let row = &table[[ROWS - 1, 0, 533][at / ROWS] * WIDTH..];
        let sum: f64 = (0..WIDTH).map(|k| f64::from(row[k]) * f64::from(matrix[k * ROWS + at % ROWS])).sum();
        ((sum * factor) as f32).into()
    });
    bench.write_tensor("ids.npy", Tensor::new([3], vec![-1i64, 0, 533]));
    bench.succeeds(&format!("modelc run model.json --input ids.npy --save out {options}"));
    compare(&bench.tensor("out/y.npy"), &want, Tolerance::Element).unwrap();
}

#[test]
fn the_table_is_stored_once() {
    let sizes = ["--dim n=3 --threads 2", "--dim n=1..9", "--dim n=1,3"];
    for (form, (options, language)) in sizes.iter().zip(LANGUAGES.iter().cycle()).enumerate() {
        let bench = Workbench::new();
        let matrix = write_tied_model(&bench, form);
        for options in sizes {
            assert_eq!(copies(&bench, options, 32.0), 1.0, "form {form} with {options}");
        }
        assert_eq!(copies(&bench, &format!("{options} --weights int8 --weights-block 130"), 8.25), 1.0, "form {form}");
        assert_right(&bench, &format!("{options} --lang {language}"), &matrix);
    }
}

#[test]
fn a_last_layer_that_differs_in_one_weight_is_its_own() {
    let bench = Workbench::new();
    let mut weights = write_tied_model(&bench, 2).to_vec::<f32>();
    weights[70 * ROWS + 500] += 100.0;
    let matrix = Tensor::new([WIDTH, ROWS], weights);
    bench.write_tensor("copy.npy", matrix.clone());
    assert_eq!(copies(&bench, "--dim n=3", 32.0), 2.0);
    assert_right(&bench, "--dim n=3 --lang c", &matrix);
}
