//! Small TFLite models against the answers that `record.py` wrote down, and files that are damaged.

mod options;

use crate::workbench::quick_harness;
use modelc_eval::{Tolerance, compare};
use modelc_frontend::{ImportOptions, Model, Problems, Size};
use modelc_harness::{Harness, Language};
use modelc_ir::{Graph, Tensor, ValueId};
use serde_json::Value;
use std::collections::BTreeSet;

/// Every run compiles one in this many of the models that take one call, and of those that take several.
const SAMPLING: [usize; 2] = [37, 4];

struct Case {
    name: String,
    graph: Graph,
    /// For each call.
    inputs: Vec<Vec<Tensor>>,
    outputs: Vec<Vec<Tensor>>,
    /// The answers are real results that were rounded once, so an integer may be a step away.
    is_real: bool,
}

fn records() -> impl Iterator<Item = Value> {
    include_str!("cases.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn bytes(hexadecimal: &Value) -> Vec<u8> {
    let text = hexadecimal.as_str().unwrap();
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

fn model(name: &str) -> Vec<u8> {
    bytes(&records().find(|record| record["name"] == name).unwrap()["model"])
}

fn ranges(record: &Value) -> ImportOptions {
    let range = |(name, ends): (&String, &Value)| {
        let [least, most] = [0, 1].map(|end| ends[end].as_u64().unwrap() as usize);
        (name.clone(), Size::Range(least..=most))
    };
    ImportOptions {
        dims: record["ranges"].as_object().into_iter().flatten().map(range).collect(),
        ..Default::default()
    }
}

fn import(model: &[u8]) -> Result<Graph, Problems> {
    import_with(model, &ImportOptions::default())
}

fn import_with(model: &[u8], options: &ImportOptions) -> Result<Graph, Problems> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, model).unwrap();
    Ok(Model::read(file.path())?.import(options)?.graph)
}

fn case(record: (usize, Value)) -> Case {
    try_case(record).unwrap_or_else(|refusal| panic!("{refusal}"))
}

fn try_case(record: (usize, Value)) -> Result<Case, String> {
    imported_case(record, false)
}

fn imported_case((line, record): (usize, Value), replaceable: bool) -> Result<Case, String> {
    let name = format!("line {}, {}", line + 1, record["name"]);
    let graph = import_with(&bytes(&record["model"]), &ImportOptions { replaceable, ..ranges(&record) })
        .map_err(|problems| format!("{name}: {problems}\n"))?;
    let calls = |key: &str, ports: &[ValueId]| {
        assert_eq!(record[key].as_array().unwrap().len(), ports.len(), "{name}");
        let mut calls = vec![Vec::new(); record["calls"].as_u64().unwrap() as usize];
        for (n, port) in ports.iter().map(|&port| &graph[port]).enumerate() {
            let all = bytes(&record[key][n]);
            let mut rest = &all[..];
            for (number, call) in calls.iter_mut().enumerate() {
                let dims = serde_json::from_value(record["shapes"][key][n][number].clone()).unwrap_or(port.extents());
                let part = rest.split_off(..dims.iter().product::<usize>() * port.ty.bytes()).expect(&name);
                call.push(Tensor::from_bytes(port.ty, dims, part.to_vec()).unwrap());
            }
            assert!(rest.is_empty(), "{name}");
        }
        calls
    };
    let (inputs, outputs) = (calls("inputs", graph.inputs()), calls("outputs", graph.outputs()));
    Ok(Case { inputs, outputs, name, graph, is_real: record["source"] == "real numbers" })
}

fn is_within_a_step(got: &Tensor, want: &Tensor) -> bool {
    let is_quantized = want.ty().is_integer() && want.ty().bytes() <= 2;
    let is_near = got.iter().zip(want.iter()).all(|(got, want)| (got.to_f64() - want.to_f64()).abs() <= 1.0);
    is_quantized && (got.ty(), got.dims()) == (want.ty(), want.dims()) && is_near
}

impl Case {
    fn first_mismatch(&self, got: &[Vec<Tensor>]) -> Option<String> {
        assert_eq!(got.concat().len(), self.outputs.concat().len());
        got.iter().zip(&self.outputs).enumerate().find_map(|(call, (got, want))| {
            let mut pairs = got.iter().zip(want).filter(|(got, want)| !(self.is_real && is_within_a_step(got, want)));
            let mismatch = pairs.find_map(|(got, want)| compare(got, want, Tolerance::Element).err())?;
            Some(format!("{}, call {call}: {mismatch}\n", self.name))
        })
    }

    fn interpret(&self) -> Vec<Vec<Tensor>> {
        let mut states: Vec<_> = self.graph.states.iter().map(|state| state.initial.clone().unwrap()).collect();
        let call = |inputs: &Vec<Tensor>| {
            let mut results = modelc_eval::run(&self.graph, &[&inputs[..], &states].concat()).unwrap();
            states = results.split_off(self.graph.output_names.len());
            results
        };
        self.inputs.iter().map(call).collect()
    }
}

#[test]
fn the_interpreter_gives_every_recorded_answer() {
    let check = |case: Result<Case, String>| case.map_or_else(Some, |case| case.first_mismatch(&case.interpret()));
    let mismatches: String = records().enumerate().map(try_case).filter_map(check).collect();
    assert!(mismatches.is_empty(), "{mismatches}");
}

#[test]
#[ignore = "takes a while"]
fn so_do_the_formulas_that_take_any_scales() {
    let check = |case: Result<Case, String>| case.map_or_else(Some, |case| case.first_mismatch(&case.interpret()));
    let mismatches: String =
        records().enumerate().map(|record| imported_case(record, true)).filter_map(check).collect();
    assert!(mismatches.is_empty(), "{mismatches}");
}

#[test]
#[ignore = "takes a while"]
fn every_recorded_model_converts_to_the_same_graph() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let difference = |record: Value| {
        std::fs::write(&file, bytes(&record["model"])).unwrap();
        let mut pinned = ranges(&record);
        pinned.dims.iter_mut().for_each(|(_, size)| *size = Size::One(size.most()));
        let difference = crate::convert::difference_after_converting(file.path(), &pinned)?;
        Some(format!("{}: {difference:.600}\n", record["name"]))
    };
    let differences: String = records().filter_map(difference).collect();
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn models_with_state_take_a_hundred_calls_that_do_not_saturate() {
    for case in records().enumerate().map(case).filter(|case| !case.graph.states.is_empty()) {
        let values: Vec<_> = case.outputs.iter().flat_map(|call| call[0].iter()).collect();
        let at_limits = values.iter().filter(|value| [value.ty().lowest(), value.ty().highest()].contains(value));
        let distinct: BTreeSet<_> = case.outputs.iter().map(|call| call[0].bytes()).collect();
        let (saturated, varied) = (at_limits.count() * 100 / values.len(), distinct.len());
        assert!(case.outputs.len() >= 100 && saturated < 20 && varied > 20, "{}: {saturated}%, {varied}", case.name);
    }
}

#[test]
fn every_operator_has_a_recorded_answer() {
    let names = records().map(|record| record["name"].as_str().unwrap().split(' ').next().unwrap().to_owned());
    // These draw numbers of their own, and `random` tests their distributions.
    let recorded: BTreeSet<_> =
        names.chain(["MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"].map(String::from)).collect();
    let supported = modelc_frontend::operators().into_iter().filter(|operator| operator.domain == "tflite");
    assert_eq!(recorded, supported.map(|operator| operator.name.to_owned()).collect());
}

fn compiled(harness: Harness, first: usize, steps: [usize; 2]) {
    let chosen =
        records().enumerate().filter(|(line, record)| line % steps[usize::from(record["calls"] != 1)] == first);
    let cases: Vec<_> = chosen.filter(|(_, record)| record["shapes"].is_null()).map(case).collect();
    let options = modelc_passes::Options { isas: modelc_build::Target::Native.isas(), ..Default::default() };
    let lower = |case: &Case| modelc_passes::compile(case.graph.clone(), &options, &mut |_, _| ()).unwrap().module;
    let modules: Vec<_> = cases.iter().map(lower).collect();
    // A compiler's time grows faster than its file.
    let programs = modules.chunks(64).flat_map(|some| harness.compile(&Vec::from_iter(some)).unwrap());
    let mut mismatches = String::new();
    for (case, program) in cases.iter().zip(programs) {
        let program = program.unwrap_or_else(|failure| panic!("{}: {failure:?}", case.name));
        assert_eq!(program.warnings(), "");
        mismatches.extend(case.first_mismatch(&program.run_frames(&case.inputs).unwrap()));
    }
    assert!(mismatches.is_empty(), "{mismatches}");
}

#[test]
fn some_recorded_answers_in_c() {
    compiled(Harness::new(Language::C).unwrap(), 0, SAMPLING);
}

#[test]
#[ignore = "takes half a minute"]
fn some_recorded_answers_in_rust() {
    compiled(Harness::new(Language::Rust).unwrap(), 2, SAMPLING);
}

#[test]
#[ignore = "takes minutes"]
fn every_recorded_answer_in_one_language() {
    compiled(quick_harness(Language::C), 1, [2, 2]);
    compiled(quick_harness(Language::Rust), 0, [2, 2]);
}

#[test]
fn a_file_that_is_cut_short_is_called_damaged() {
    let whole = model("CONV_2D int8 int32");
    for len in (8..whole.len() - 8).step_by(3) {
        let message = import(&whole[..len]).expect_err("it is refused").to_string();
        assert!(message.contains("damaged TFLite model"), "{len}: {message}");
    }
}

#[test]
#[ignore = "takes half a minute"]
fn a_changed_byte_gives_an_error_or_a_sound_graph() {
    let names = ["CONV_2D int8 int32", "SVDF int8 int32", "READ_VARIABLE float32", "WHILE with variables"];
    let custom = ["SignalStacker int16", "SignalRfft int16", "DENSIFY float32", "TFLM_DECODE uint8 int16"];
    let further =
        ["EMBEDDING_LOOKUP blockwise int2", "STABLEHLO_SCATTER float32 int64", "RFFT2D float32 int32 complex64"];
    for whole in names.into_iter().chain(custom).chain(further).map(model) {
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= [0x01, 0x80, 0xff][at % 3];
            if let Ok(graph) = import(&changed) {
                modelc_ir::verify(&graph).unwrap();
            }
        }
    }
}

#[test]
fn weights_in_blocks_keep_four_bits() {
    for name in ["FULLY_CONNECTED blockwise int4", "EMBEDDING_LOOKUP blockwise int4"] {
        let options = modelc_passes::Options { isas: modelc_build::Target::Portable.isas(), ..Default::default() };
        let module = modelc_passes::compile(import(&model(name)).unwrap(), &options, &mut |_, _| ()).unwrap().module;
        // They have about a thousand weights, and panels are padded.
        assert!(module.data.len() < 2048, "{name}: {} bytes", module.data.len());
    }
}

#[test]
fn what_cannot_be_compiled_is_refused_with_its_reason() {
    let bench = crate::workbench::Workbench::new();
    for (operator, reason) in
        [("SKIP_GRAM", "strings"), ("HASHTABLE_FIND", "hash table"), ("FlexErf", "TensorFlow itself")]
    {
        let node = format!(r#"{{"op": "{operator}", "domain": "tflite", "inputs": ["x"], "outputs": ["y"]}}"#);
        bench.write(
            "net.json",
            format!(r#"{{"modelc": 1, "inputs": [{{"name": "x", "shape": [2]}}], "nodes": [{node}]}}"#),
        );
        bench.exits(1, "modelc build net.json -o net.c").says(reason);
    }
}

#[test]
fn a_custom_operator_is_refused_by_name_or_gets_its_option_bytes_and_scales() {
    let bench = crate::user_programs::workbench();
    bench.write("custom.tflite", include_bytes!("custom.tflite"));
    bench.exits(1, "modelc build custom.tflite -o net.c").says("operator Shift is not").says("--extern Shift");
    bench.succeeds("modelc build custom.tflite -o net.c --target portable --extern Shift");
    bench.succeeds("cc custom.c net.c -lm -o in-c");
    bench.succeeds("modelc build custom.tflite -o net.rs --target portable --extern Shift");
    bench.succeeds("clippy-driver --edition 2024 -D warnings custom.rs -o in-rust");
    let expected = "0.5 -3, axis 0\n1 0, 2 0, 4 0, axis 1\n0.25 7, axis 0\ncustom_options: 8 2 2\n";
    assert_eq!(bench.succeeds("./in-c").stdout, expected);
    assert_eq!(bench.succeeds("./in-rust").stdout, expected);
}

#[test]
fn net_json_takes_tflite_operators_and_the_api_converts_their_numbers() {
    let bench = crate::user_programs::workbench();
    bench.write(
        "net.json",
        r#"{"modelc": 1,
            "inputs": [{"name": "x", "type": "i8", "shape": [5], "quantization": {"scale": 0.5, "zero_point": -3}}],
            "tensors": {"y": {"type": "u8", "quantization": {"scale": 0.25, "zero_point": 100}}},
            "nodes": [{"op": "QUANTIZE", "domain": "tflite", "inputs": ["x"], "outputs": ["y"]}]}"#,
    );
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build net.json --target portable -o net.{extension}"));
    }
    bench.succeeds("cc -std=c99 -Wall -Wextra -Werror -pedantic quantized.c net.c -lm -o in-c");
    bench.succeeds("clippy-driver --edition 2024 -D warnings quantized.rs -o in-rust");
    // The reals are 1.25, -1.25, 1e30, -1e30 and NaN. Ties go away from zero, and both types saturate.
    let expected = "0.5 -3 0.25 100\n0 1.5\n-6 -1.5\n127 38.75\n-128 -25\n-3 0\n";
    assert_eq!(bench.succeeds("./in-c").stdout, expected);
    assert_eq!(bench.succeeds("./in-rust").stdout, expected);
}
