//! `modelc convert`, and the schema of what it writes.

use crate::suites::{own_suite, public_suite};
use crate::workbench::{Workbench, repository};
use modelc_frontend::{ImportOptions, Model, read_tensor};
use modelc_ir::Graph;
use std::fs;
use std::path::Path;

/// What differs between the graphs of a model and of its net.json. Nothing if the model is refused.
pub fn difference_after_converting(file: &Path, options: &ImportOptions) -> Option<String> {
    let model = Model::read(file).ok()?;
    let (original, folder) = (model.import(options).ok()?.graph, tempfile::tempdir().unwrap());
    let converted = model.convert(options, "w.safetensors").and_then(|converted| {
        fs::write(folder.path().join("m.json"), converted.json).unwrap();
        fs::write(folder.path().join("w.safetensors"), converted.safetensors.unwrap_or_default()).unwrap();
        Model::read(folder.path().join("m.json"))?.import(&ImportOptions::default())
    });
    let contents = |graph: &Graph| {
        let values = graph.values.iter().map(|value| (value.constant.clone(), value.quantization.clone()));
        let states: Vec<_> = graph.states.iter().map(|state| state.initial.clone()).collect();
        (graph.to_string(), values.collect::<Vec<_>>(), states)
    };
    // Numbers the values by their first use.
    let folded = |graph| modelc_passes::fold_constants::run(graph).unwrap();
    match converted.map(|imported| (contents(&folded(original)), contents(&folded(imported.graph)))) {
        Ok((original, converted)) => {
            (original != converted).then(|| format!("{}\nbecomes\n{}", original.0, converted.0))
        }
        Err(problems) => Some(problems.to_string()),
    }
}

fn convert_suite(folder: &Path) {
    let mut cases: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    cases.sort();
    let difference = |case: &Path| {
        let file = ["model.onnx", "model.tflite"].map(|name| case.join(name)).into_iter().find(|file| file.exists())?;
        let sample = |(number, input): (usize, &&modelc_frontend::Declared)| {
            let read = |kind| read_tensor(case.join(format!("test_data_set_0/input_{number}.{kind}"))).ok();
            Some((input.name.clone(), read("pb").or_else(|| read("npy"))?))
        };
        let offered = Model::read(&file).ok()?.inputs().iter().enumerate().filter_map(sample).collect();
        let difference = difference_after_converting(&file, &ImportOptions { offered, ..Default::default() })?;
        Some(format!("{}: {difference:.600}\n", case.display()))
    };
    let differences: String = cases.iter().filter_map(|case| difference(case)).collect();
    assert!(cases.len() > 10 && differences.is_empty(), "{differences}");
}

#[test]
fn our_suite_gives_the_same_graphs() {
    convert_suite(&own_suite("traps"));
}

#[test]
#[ignore = "needs the public suites"]
fn the_public_suites_give_the_same_graphs() {
    ["onnx-node", "tflite", "tflite-int16"].into_iter().for_each(|name| convert_suite(&public_suite(name)));
}

#[test]
fn a_converted_model_compiles_to_the_stored_answers() {
    let bench = Workbench::new();
    bench.digits_case("case", &[("two", "two")]);
    fs::remove_file(bench.path("case/digits.safetensors")).unwrap();
    bench.succeeds("modelc convert digits/net.json -o case/model.json").prints("case/model.safetensors").quietly();
    bench.succeeds("modelc check case").prints("1 right");
}

#[test]
fn options_that_settle_the_signature_are_written_down() {
    let bench = Workbench::new();
    let model = r#"{"modelc": 1,
        "inputs": [{"name": "x", "shape": ["n", "m"]}, {"name": "total", "shape": ["n", 1]}, {"name": "k", "shape": []}],
        "weights": {"unused": [1, 2]},
        "nodes": [{"op": "Mul", "inputs": ["total", "k"], "outputs": ["next"]}, {"op": "Add", "inputs": ["x", "next"], "outputs": ["y"]},
                  {"op": "Own", "inputs": ["y", "unused"], "outputs": ["z"]}]}"#;
    bench.write("m.json", model);
    let options = "--dim n=2 --dim m=1..9 --const k=-inf --state total=next --output y";
    assert_eq!(bench.succeeds(&format!("modelc convert m.json -o out.json {options}")).stdout, "wrote out.json\n");
    let expected = r#"{
  "modelc": 1,
  "opset": 21,
  "inputs": [
    {"name": "x", "type": "f32", "shape": [2, "m"]}
  ],
  "weights": {
    "k": {"type": "f32", "shape": [], "values": ["-inf"]}
  },
  "tensors": {
    "total": {"type": "f32", "shape": [2, 1], "state": "next"}
  },
  "nodes": [
    {"op": "Mul", "inputs": ["total", "k"], "outputs": ["next"]},
    {"op": "Add", "inputs": ["x", "next"], "outputs": ["y"]}
  ],
  "outputs": ["y"]
}
"#;
    assert_eq!(bench.text("out.json"), expected);
    bench.succeeds("modelc convert m.json -o whole.json");
    assert!(bench.text("whole.json").contains("\"Own\""));
}

#[test]
fn convert_replaces_none_of_its_sources() {
    let bench = Workbench::new();
    let before = bench.read("digits/digits.safetensors");
    bench.exits(1, "modelc convert digits/net.json -o digits/digits.json").says("one of the files that were read");
    assert!(bench.read("digits/digits.safetensors") == before && !bench.path("digits/digits.json").exists());
    bench.exits(2, "modelc convert digits/net.json -o net.onnx").says("must end in .json");
    bench.exits(1, "modelc convert digits/net.json -o n.json --weights f16").says("keeps the weights as they are");
    bench.exits(1, "modelc convert digits/net.json -o n.json --dim none=1").says("no input has a dimension");
}

#[test]
fn the_published_schema_is_up_to_date() {
    let published = fs::read_to_string(repository().join("docs/net.schema.json")).unwrap();
    let is_fresh = Workbench::new().succeeds("modelc ops --schema").stdout == published;
    assert!(is_fresh, "run `modelc ops --schema > docs/net.schema.json`");
}
