//! Bad input is refused with a reason, and spoils nothing.

use crate::workbench::{Ran, Workbench};
use modelc_ir::{ElementType, Tensor};

/// Builds over an older output, which must survive.
#[track_caller]
fn refused(bench: &Workbench, arguments: &str) -> Ran {
    ["out/net.c", "out/net.h"].iter().for_each(|file| bench.write(file, "old"));
    let ran = bench.exits(1, &format!("modelc build {arguments} -o out/net.c --force"));
    assert_eq!((bench.text("out/net.c"), bench.text("out/net.h")), ("old".into(), "old".into()));
    assert_eq!(bench.path("out").read_dir().unwrap().count(), 2);
    assert_eq!(ran.stdout, "");
    ran.says("error: ")
}

#[track_caller]
fn refused_nodes(nodes: &str, outputs: &str) -> Ran {
    let bench = Workbench::new();
    let inputs = r#"[{"name": "x", "shape": [2, 3]}]"#;
    bench
        .write("bad.json", format!(r#"{{"modelc": 1, "inputs": {inputs}, "nodes": [{nodes}], "outputs": {outputs}}}"#));
    refused(&bench, "bad.json")
}

#[test]
fn missing_files() {
    let bench = Workbench::new();
    refused(&bench, "nowhere.onnx").says("nowhere.onnx");
    refused(&bench, "digits/samples").says("without model.json");
    refused(&bench, "tiny/net.json --const x=@nowhere.npy").says("nowhere.npy");
    std::fs::remove_file(bench.path("digits/digits.safetensors")).unwrap();
    refused(&bench, "digits/net.json").says("digits.safetensors");
}

#[test]
fn damaged_files() {
    let bench = Workbench::new();
    let (model, weights) = (bench.read("digits/net.json"), bench.read("digits/digits.safetensors"));
    for damaged in [&model[..model.len() / 2], b"", b"\x08\x07\x3a\xff\xff\x03truncated", &weights] {
        bench.write("damaged.onnx", damaged);
        refused(&bench, "damaged.onnx").says("damaged.onnx");
    }
    bench.write("digits/digits.safetensors", &weights[..weights.len() - 1]);
    refused(&bench, "digits/net.json").says("digits.safetensors");
}

#[test]
fn every_obstacle_is_told_at_once() {
    let nodes = r#"
        {"name": "first", "op": "Rellu", "inputs": ["x"], "outputs": ["a"]},
        {"name": "second", "op": "Softmax", "inputs": ["x"], "attributes": {"axes": 1}, "outputs": ["b"]},
        {"name": "third", "op": "MatMul", "inputs": ["x", "x"], "outputs": ["c"]}"#;
    refused_nodes(nodes, r#"["a", "b", "c"]"#)
        .says("cannot compile bad.json (3 problems)")
        .says(r#"node "first" (Rellu)"#)
        .says("did you mean Relu?")
        .says(r#"node "second" (Softmax)"#)
        .says("axes")
        .says(r#"node "third" (MatMul)"#);
}

#[test]
fn a_cycle() {
    let nodes = r#"
        {"name": "hen", "op": "Add", "inputs": ["x", "b"], "outputs": ["a"]},
        {"name": "egg", "op": "Relu", "inputs": ["a"], "outputs": ["b"]}"#;
    refused_nodes(nodes, r#"["b"]"#).says("cycle").says("hen");
}

#[test]
fn options_that_name_nothing() {
    let bench = Workbench::new();
    for option in ["--shape z=1x3", "--dim z=3", "--const z=1", "--output z", "--state z=y", "--state x=z"] {
        refused(&bench, &format!("tiny/net.json {option}")).says("\"z\"");
    }
    refused(&bench, "extern/net.json").says("--extern Affine");
}

#[test]
fn no_output_replaces_what_was_read() {
    let bench = Workbench::new();
    for file in ["digits/net.json", "digits/digits.safetensors"] {
        let before = bench.read(file);
        refused(&bench, &format!("digits/net.json --report {file}")).says("one of the files that were read");
        assert_eq!(bench.read(file), before);
    }
    refused(&bench, "digits/net.json --report out/net.h").says("two outputs");
    refused(&bench, "digits/net.json --report digits").says("not a plain file");
}

#[test]
fn wrong_usage_exits_with_two() {
    let bench = Workbench::new();
    let options = ["--target none", "--embed nowhere", "--dim seq=1..x", "--dim seq=32,,64", "--shape x=1xa"];
    for option in options.into_iter().chain(["--threads 0", "--const x", "--dump-after nothing"]) {
        bench.exits(2, &format!("modelc build tiny/net.json -o net.c {option}"));
    }
    bench.exits(2, "modelc build tiny/net.json -o net.txt").says(".rs for Rust, .c for C or .cu for CUDA");
    bench.exits(2, "modelc bench tiny/net.json --seconds nan");
    bench.exits(2, "modelc check tiny/net.json gru/net.json --report report.json");
    bench.exits(2, "modelc check");
}

#[test]
fn inputs_that_do_not_suit() {
    let bench = Workbench::new();
    bench.write_tensor("wide.npy", Tensor::zeros(ElementType::F32, [1, 4]));
    bench.write_tensor("x.npy", Tensor::zeros(ElementType::F32, [1, 3]));
    let run = |options: &str| bench.exits(1, &format!("modelc run tiny/net.json {options}"));
    run("").says("--input x=FILE");
    run("--input x=wide.npy").says("f32[1, 4]").says("[1, 3]");
    run("--input z=x.npy").says(r#"no input "z""#);
    run("--input x=tiny/net.json").says("tiny/net.json");
    run("--input x=x.npy --input x=x.npy").says("twice");
    run("--input x=x.npy --const x=1").says("both --const and --input");
}
