//! What `modelc run` and `--calibrate` make of pictures, sound and text, and `--top`.

mod pictures;
mod samples;
mod sound;
mod tables;

use crate::workbench::{Ran, Workbench, copy_folder, repository};
use modelc_ir::Tensor;
use pictures::write_png;
use serde_json::{Value, json};

/// Writes a model that returns its one input.
fn mirror(bench: &Workbench, mut input: Value) {
    input["name"] = "x".into();
    let model = json!({"modelc": 1, "inputs": [input], "nodes": [{"op": "Identity", "outputs": ["y"]}]});
    bench.write("m.json", model.to_string());
}

/// The tensor that a model with this input gets.
#[track_caller]
fn read_as(bench: &Workbench, input: Value, arguments: &str) -> Tensor {
    mirror(bench, input);
    bench.succeeds(&format!("modelc run m.json --reference --save out --input {arguments}"));
    bench.tensor("out/y.npy")
}

#[track_caller]
fn refused_as(bench: &Workbench, input: Value, arguments: &str) -> Ran {
    mirror(bench, input);
    bench.exits(1, &format!("modelc run m.json --reference --input {arguments}"))
}

/// With the files that `record.py` wrote.
fn with_recorded() -> Workbench {
    let bench = Workbench::new();
    copy_folder(&repository().join("crates/cli/tests/end_to_end/input_files/files"), &bench.path(""));
    bench
}

#[track_caller]
fn assert_near(got: &[f32], want: &[f32], tolerance: f32, what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    for (n, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= tolerance, "{what}: {got} in place of {want} at {n}");
    }
}

#[test]
fn a_digit_is_read_from_a_jpeg_and_named() {
    let bench = Workbench::new();
    bench.write("labels.txt", "zero\none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine\n");
    let run = "modelc run digits/net.json --input digits/samples/seven.jpg --reference";
    let ran = bench.succeeds(&format!("{run} --top 2 --labels labels.txt")).quietly();
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert!(lines.len() == 3 && lines[1].ends_with("  7  seven"), "{lines:?}");
    bench.write("labels.txt", "zero\none");
    bench.exits(1, &format!("{run} --labels labels.txt")).says("2 labels, but the outputs have [10] classes");
}

#[test]
fn files_and_options_that_do_not_suit_are_explained() {
    let bench = Workbench::new();
    let jpeg = bench.read("digits/samples/seven.jpg");
    write_png(&bench, "whole.png", [1, 2], &[1, 2]);
    bench.write("short.png", &bench.read("whole.png")[..40]);
    bench.write("short.jpg", &jpeg[..jpeg.len() / 4]);
    bench.write("short.wav", "RIFF\0\0\0\0WAVE");
    bench.write("x.webp", "");
    bench.write("half.jpg", &jpeg[..jpeg.len() - 20]);
    bench.write("x.m4a", "\0\0\0\x18ftypM4A ");
    for (arguments, message) in [
        ("short.png", "cannot read short.png"),
        ("short.jpg", "cannot read short.jpg"),
        ("short.wav", "cannot read short.wav"),
        ("half.jpg", "cannot read half.jpg"),
        ("x.m4a", "convert it to WAV"),
        ("x.webp", "convert it to PNG"),
        ("whole.png --mean 1,2", "2 numbers for 1 channel"),
        ("whole.png --std 0", "cannot be zero"),
        ("digits/samples/two.npy --mean 1", "no input is one"),
    ] {
        bench.exits(1, &format!("modelc run digits/net.json --reference --input {arguments}")).says(message);
    }
    mirror(&bench, json!({"shape": [1, 10]}));
    bench.exits(1, "modelc run m.json --reference --input whole.png").says("not that of one picture");
}

#[test]
fn one_object_gives_several_inputs() {
    let bench = Workbench::new();
    bench.write("x.json", "[[[1, 2]]]");
    bench.write("h.json", "[[[0.5, 0, -1]]]");
    bench.write("both.json", r#"{"h": [[[0.5, 0, -1]]], "text": "unused", "x": [[[1, 2]]]}"#);
    let run = |status, inputs: &str| bench.exits(status, &format!("modelc run gru/net.json --reference {inputs}"));
    assert_eq!(run(0, "--input both.json").stdout, run(0, "--input x=x.json --input h=h.json").stdout);
    run(1, "--input x.json").says("does not say which input");
    run(1, "--input both.json --input h=h.json").says("given twice");
}
