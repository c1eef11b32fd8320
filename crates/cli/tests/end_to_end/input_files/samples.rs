//! `--calibrate` reads a folder's files as `run` reads each.

use super::pictures::write_png;
use super::sound::{tone, write_wav};
use crate::workbench::Workbench;
use modelc_build::Options;
use modelc_build::driver::Source;
use modelc_ir::Tensor;
use serde_json::json;

/// The samples of the model's input `x`.
fn samples(bench: &Workbench, model: &str, options: Options) -> Vec<Tensor> {
    let source = Source::read(bench.path(model), &options.calibrate(bench.path("samples"))).unwrap();
    source.samples.into_iter().map(|mut sample| sample.remove(0).1).collect()
}

/// A product of its input, and the sum of those so far.
fn write_model(bench: &Workbench, shape: &[usize]) {
    let inputs = json!([{"name": "x", "shape": shape}, {"name": "sum", "shape": [1, 2]}]);
    let len: usize = shape.iter().product();
    let weights =
        json!({"w": {"shape": [len, 2], "values": Vec::from_iter((0..2 * len).map(|n| 1.0 + (n as f32).sin() / 2.0))}});
    let nodes = json!([
        {"op": "Flatten", "inputs": ["x"]},
        {"op": "MatMul", "weights": ["w"], "outputs": ["y"]},
        {"op": "Add", "inputs": ["y", "sum"], "outputs": ["next"]}
    ]);
    let model = json!({"modelc": 1, "inputs": inputs, "weights": weights, "nodes": nodes, "outputs": ["y", "next"]});
    bench.write("m.json", model.to_string());
}

fn with_state() -> Options {
    Options::default().state("sum", "next")
}

#[test]
fn pictures_in_a_folder_for_each_class() {
    let bench = Workbench::new();
    write_model(&bench, &[1, 3, 1, 1]);
    for (name, pixel) in [("cats/1.png", [10, 20, 30]), ("cats/2.PNG", [40, 50, 60]), ("dogs/1.png", [20, 30, 40])] {
        write_png(&bench, &format!("samples/{name}"), [2, 2], &pixel.repeat(4));
    }
    for other in ["labels.csv", "README.txt", "cats/._1.png"] {
        bench.write(&format!("samples/{other}"), "no sample");
    }
    let prepared = with_state().scale(1.0).mean([4.0]).std([2.0]).bgr();
    let want =
        [[13f32, 8.0, 3.0], [28.0, 23.0, 18.0], [18.0, 13.0, 8.0]].map(|one| Tensor::new([1, 3, 1, 1], one.to_vec()));
    assert_eq!(samples(&bench, "m.json", prepared), want);

    let options = "m.json --state sum=next --scale 1 --mean 4 --std 2 --bgr";
    bench.succeeds(&format!("modelc build {options} --calibrate samples -o net.c --depfile net.d --target portable"));
    assert!(
        bench.text("net.c").contains("--scale 1 --mean 4 --std 2 --bgr") && bench.text("net.d").contains("dogs/1.png")
    );
    bench.exits(1, &format!("modelc build {options} -o net.c")).says("--scale 1 is for pictures and sound");
}

#[test]
fn a_long_sound_gives_consecutive_samples() {
    let bench = Workbench::new();
    write_model(&bench, &[1, 4]);
    let sound = tone(30.0, 8000, 12);
    write_wav(&bench, "samples/a.wav", 1, 8000, &sound);
    let want = Vec::from_iter(sound.chunks(4).map(|piece| Tensor::new([1, 4], piece.to_vec())));
    assert_eq!(samples(&bench, "m.json", with_state()), want);

    write_wav(&bench, "samples/b.wav", 1, 16000, &tone(30.0, 16000, 16));
    let build = "modelc build m.json --calibrate samples -o net.c";
    bench.exits(1, &format!("{build} --state sum=next")).says("has 8000 Hz, and").says("--sample-rate");
    bench.exits(1, &format!("{build} --const sum=0")).says("too long");
    assert_eq!(samples(&bench, "m.json", with_state().sample_rate(8000)).len(), 5);
}

#[test]
fn each_row_of_a_table_is_a_sample() {
    let bench = Workbench::new();
    write_model(&bench, &[1, 2]);
    bench.write("samples/rows.csv", ",a,b\n0,1,2\n1,3,4\n2,2,3\n");
    let want = [[1f32, 2.0], [3.0, 4.0], [2.0, 3.0]].map(|row| Tensor::new([1, 2], row.to_vec()));
    assert_eq!(samples(&bench, "m.json", with_state()), want);
}
