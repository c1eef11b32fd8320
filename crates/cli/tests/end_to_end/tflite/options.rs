//! The options that choose a signature and that size open dimensions.

use super::{bytes, case, ranges, records};
use crate::workbench::Workbench;
use modelc_ir::Tensor;

/// A case with one input and one output.
fn with_signatures(model: &[u8], x: f32, y: f32) -> Workbench {
    let bench = Workbench::new();
    bench.write("case/model.tflite", model);
    bench.write_tensor("case/test_data_set_0/input_0.npy", Tensor::new([1], vec![x]));
    bench.write_tensor("case/test_data_set_0/output_0.npy", Tensor::new([1], vec![y]));
    bench
}

#[test]
fn the_default_signature_is_the_model_unless_another_is_named() {
    let model = include_bytes!("signatures.tflite");
    with_signatures(model, 2.0, 25.0).succeeds("modelc check case").prints("1 right");
    let bench = with_signatures(model, 2.0, 205.0);
    bench.succeeds("modelc check case --entry restore").prints("1 right");
    let misspelt = bench.exits(1, "modelc build case/model.tflite -o net.c --entry infer");
    misspelt.says("no signature \"infer\"").says("\"train\", \"serving_default\", \"restore\"");
    bench.exits(1, "modelc build digits/net.json -o net.c --entry infer").says("only TFLite files");
}

#[test]
fn without_a_default_signature_the_choice_is_named() {
    let bench = with_signatures(include_bytes!("no_default.tflite"), 2.0, 7.0);
    bench.succeeds("modelc check case").prints("1 right");
    let built = bench.succeeds("modelc build case/model.tflite -o net.c");
    built.says("[\"encode\", \"decode\"] are entry points, and plain run is \"encode\"").says("--entry NAME");
    assert!(!bench.succeeds("modelc build case/model.tflite -o net.c --entry decode").stderr.contains("signatures"));
}

#[test]
fn open_lists_have_the_length_of_the_batch_or_each_their_own() {
    let bench = Workbench::new();
    bench.write("lists.tflite", include_bytes!("lists.tflite"));
    for (options, len) in [("", 2), ("--dim batch=4", 8), ("--shape t0=2 --shape t1=5", 7), ("--dim t1:0=9", 10)] {
        bench.succeeds(&format!("modelc inspect lists.tflite {options}")).prints(&format!("[{len}]"));
    }
}

/// The recorded models whose sizes differ from call to call, through the command.
fn open_sizes(language: &str) {
    let bench = Workbench::new();
    for (line, record) in records().enumerate().filter(|(_, record)| !record["shapes"].is_null()) {
        bench.write(&format!("{line}/model.tflite"), bytes(&record["model"]));
        let flags: String = ranges(&record).dims.iter().map(|(name, size)| format!(" --dim {name}={size}")).collect();
        let case = case((line, record));
        for (side, calls) in [("input", case.inputs), ("output", case.outputs)] {
            for (call, tensors) in calls.into_iter().enumerate() {
                for (n, tensor) in tensors.into_iter().enumerate() {
                    bench.write_tensor(&format!("{line}/test_data_set_{call}/{side}_{n}.npy"), tensor);
                }
            }
        }
        bench.succeeds(&format!("modelc check {line} --lang {language}{flags}")).prints("1 right");
    }
}

#[test]
fn open_sizes_in_c() {
    open_sizes("c");
}

#[test]
#[ignore = "takes a while"]
fn open_sizes_in_rust() {
    open_sizes("rust");
}
