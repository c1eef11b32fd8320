//! What `modelc run` makes of pictures, sound and text, and `--top`.

use crate::workbench::Workbench;
use modelc_ir::Tensor;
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

fn write_png(bench: &Workbench, name: &str, [height, width]: [u32; 2], pixels: &[u8]) {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(if pixels.len() as u32 == height * width {
        png::ColorType::Grayscale
    } else {
        png::ColorType::Rgb
    });
    encoder.write_header().unwrap().write_image_data(pixels).unwrap();
    bench.write(name, bytes);
}

#[test]
fn a_picture_takes_the_layout_and_the_type_of_its_input() {
    let bench = Workbench::new();
    write_png(&bench, "p.png", [1, 2], &[255, 0, 51, 0, 102, 0]);
    let planar = read_as(&bench, json!({"shape": ["n", 3, "h", "w"]}), "p.png --scale 1 --mean 1,2,3 --std 2 --bgr");
    assert_eq!(planar, Tensor::new([1, 3, 1, 2], vec![25f32, -0.5, -1.0, 50.0, 126.0, -1.5]));
    let bytes = read_as(&bench, json!({"type": "i8", "shape": [1, 2, 1, 3]}), "p.png --resize stretch");
    assert_eq!(bytes, Tensor::new([1, 2, 1, 3], [0i8, -77, -102].repeat(2)));
    let quantized = json!({"type": "u8", "shape": ["h", "w", 3], "quantization": {"scale": 0.02, "zero_point": 100}});
    assert_eq!(
        read_as(&bench, quantized, "p.png --mean 0.2"),
        Tensor::new([1, 2, 3], vec![140u8, 90, 100, 90, 110, 90])
    );
    let grey = read_as(&bench, json!({"type": "u8", "shape": [1, 1, 1, 2]}), "p.png");
    assert_eq!(grey.to_vec::<u8>(), [82, 60]);
}

#[test]
fn a_picture_is_resized_as_pillow_does_it() {
    let bench = Workbench::new();
    write_png(&bench, "p.png", [2, 6], &[0, 70, 140, 0, 210, 70].repeat(2));
    let row = |shape: Value, options: &str| {
        let tensor = read_as(&bench, json!({"type": "u8", "shape": shape}), &format!("p.png {options}"));
        (tensor.dims()[2..].to_vec(), tensor.to_vec::<u8>()[..tensor.dims()[3]].to_vec())
    };
    assert_eq!(row(json!([1, 1, 1, "w"]), ""), (vec![1, 3], vec![50, 88, 120]));
    assert_eq!(row(json!([1, 1, 2, 2]), "--resize crop"), (vec![2, 2], vec![140, 0]));
    assert_eq!(row(json!([1, 1, "h", "w"]), "--dim w=12").0, [4, 12]);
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
fn sound_is_mixed_and_fitted() {
    let bench = Workbench::new();
    let spec =
        hound::WavSpec { channels: 2, sample_rate: 8000, bits_per_sample: 16, sample_format: hound::SampleFormat::Int };
    let mut writer = hound::WavWriter::create(bench.path("s.wav"), spec).unwrap();
    [16384i16, 0, -32768, -32768, 6, 2].into_iter().for_each(|sample| writer.write_sample(sample).unwrap());
    writer.finalize().unwrap();
    assert_eq!(read_as(&bench, json!({"shape": ["n", 3]}), "s.wav").to_vec::<f32>()[..2], [0.25, -1.0]);
    assert_eq!(read_as(&bench, json!({"type": "i16", "shape": [4]}), "s.wav").to_vec::<i16>(), [8192, -32768, 4, 0]);
    assert_eq!(read_as(&bench, json!({"shape": ["n", "t", 1]}), "s.wav").dims(), [1, 3, 1]);
}

#[test]
fn numbers_in_text_take_the_shape_that_suits() {
    let bench = Workbench::new();
    bench.write("ids.json", "[101, 7, 102]");
    bench.write("rows.csv", "a,b,c,d\n1,2,3,4\n5,6,7,8\n");
    let ids = read_as(&bench, json!({"type": "i32", "shape": ["n", "t"]}), "ids.json");
    assert_eq!(ids, Tensor::new([1, 3], vec![101, 7, 102]));
    assert_eq!(read_as(&bench, json!({"shape": ["n", 2, 2]}), "rows.csv").dims(), [2, 2, 2]);
    // Its rows would be cut up.
    mirror(&bench, json!({"shape": [4, 2]}));
    bench.exits(1, "modelc run m.json --reference --input rows.csv").says("the model takes [4, 2]");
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
    for (arguments, message) in [
        ("short.png", "cannot read short.png"),
        ("short.jpg", "cannot read short.jpg"),
        ("short.wav", "cannot read short.wav"),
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
