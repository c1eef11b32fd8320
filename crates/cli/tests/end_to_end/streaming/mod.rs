//! `--stream`: the command, the generated calls, and a sample of networks against their runs over whole signals.

mod layers;
mod masks;

use crate::user_programs::{STRICT_C, workbench};
use crate::workbench::{LANGUAGES, Workbench, copy_folder, repository};
use modelc_build::Options;
use modelc_build::driver::{Run, Source, block_sizes, seeded_inputs};
use modelc_eval::{Tolerance, compare, cut_into_blocks, join_blocks, run_blocks};
use modelc_ir::Tensor;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

fn own_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end/streaming")
}

/// With this folder's networks and the example's effect.
fn with_networks() -> Workbench {
    let bench = workbench();
    copy_folder(&own_folder(), &bench.path(""));
    for example in ["overdrive", "keywords-c"] {
        copy_folder(&repository().join("examples").join(example), &bench.path(example));
    }
    bench
}

/// Streams a seeded signal in the interpreter, and compares that with the whole. Gives each output's delay.
fn delays_if_right(model: impl Into<modelc_build::Model>, options: &Options, length: usize) -> Vec<usize> {
    let source = Source::read(model, options).unwrap();
    let graph = source.import(&[]).unwrap_or_else(|error| panic!("{error}")).graph;
    let streaming = graph.streaming.as_ref().unwrap();
    let whole = source.import_whole_at(length.next_multiple_of(streaming.length_multiple)).unwrap().graph;
    let signals = seeded_inputs(&Run::near(&whole, &|_| 0).unwrap(), 0);
    let calls = cut_into_blocks(streaming, &signals, block_sizes(&graph, streaming).into_iter().cycle()).unwrap();
    let got = join_blocks(streaming, &run_blocks(&graph, streaming, &calls).unwrap()).unwrap();
    for (got, want) in got.iter().zip(&modelc_eval::run_frames(&whole, &[signals]).unwrap()[0]) {
        compare(got, want, Tolerance::Model).unwrap_or_else(|mismatch| panic!("{:?}: {mismatch}", source.files));
    }
    streaming.outputs.iter().flatten().map(|track| track.delay).collect()
}

fn networks() -> Vec<PathBuf> {
    let mut models = Vec::from_iter(own_folder().join("networks").read_dir().unwrap().map(|file| file.unwrap().path()));
    models.sort();
    assert!(models.len() > 20);
    models
}

#[test]
fn random_networks_stream_in_the_interpreter() {
    let models = networks();
    for (model, steps) in models.iter().zip(["24", "5..40", "7,32"].into_iter().cycle()) {
        delays_if_right(model, &Options::default().flag("--stream", &format!("x:2={steps}")).unwrap(), 331);
    }
}

#[test]
#[ignore = "slow"]
fn random_networks_stream_when_compiled() {
    let bench = with_networks();
    let models = networks();
    for (lang, steps, share) in [("c", "16", 0), ("c", "1..20", 1), ("rust", "6..30", 2)] {
        let own = models
            .iter()
            .skip(share)
            .step_by(3)
            .map(|path| format!(" networks/{}", path.file_name().unwrap().display()));
        bench.succeeds(&format!(
            "modelc check --stream x:2={steps} --tolerance model --lang {lang}{}",
            own.collect::<String>()
        ));
    }
}

#[test]
fn tflite_streams_give_the_recorded_answers() {
    let bench = with_networks();
    let ran = bench.succeeds("modelc check tflite --stream t0:1=7").prints("3 right");
    ran.says("the strides divide only multiples of 2 steps, so a run takes those: 8, not 7");
    bench.succeeds("modelc build tflite/int8 --stream t0:1=8 -o net.c --report report.json");
    let report: Value = serde_json::from_str(&bench.text("report.json")).unwrap();
    assert_eq!((&report["stream_delay"], &report["stream_steps"]), (&json!([9]), &json!(8)));
    let states = report["states"].as_array().unwrap();
    assert!(states[1..].iter().all(|state| state["type"] == "i8"), "{states:?}");
    assert!(bench.text("net.h").contains("#define NET_OUTPUT_0_DELAY 9 "));

    bench.write_tensor("odd.npy", Tensor::new([1, 31, 1, 2], vec![3i8; 62]));
    let ran = bench.succeeds("modelc run tflite/int8-open/model.tflite --stream t0:1=8 --input odd.npy --reference");
    ran.says("the signal has 31 steps, and gets silence up to 32").prints("i8[1, 16, 1, 4]");
}

#[test]
fn a_flush_gives_the_tail_and_refuses_more() {
    let bench = workbench();
    // The input has the name of a parameter of flush.
    let model = json!({"modelc": 1, "inputs": [{"name": "steps", "shape": [1, "time"]}],
        "weights": {"axis": {"type": "i64", "values": [1]}, "ones": [[[1, 1, 1]]]},
        "nodes": [{"op": "Unsqueeze", "weights": ["axis"]}, {"op": "Conv", "weights": ["ones"], "attributes": {"pads": [1, 1]}}]});
    bench.write("sum.json", model.to_string());
    for extension in ["c", "rs"] {
        bench.succeeds(&format!("modelc build sum.json --target portable --stream steps:time=1..4 -o net.{extension}"));
    }
    bench.succeeds(&format!("cc -std=c99 {STRICT_C} flush.c net.c -lm -o in-c"));
    bench.succeeds(&format!("c++ -x c++ {STRICT_C} -fsyntax-only net.c"));
    bench.succeeds("clippy-driver --edition 2024 -D warnings flush.rs -o in-rust");
    let expected = "delay 1, at most 4 steps\n0 3 6 | 9 12 | 9 | \n0 3 6 | 9 7 | \n";
    assert_eq!(bench.succeeds("./in-c").stdout, expected);
    assert_eq!(bench.succeeds("./in-rust").stdout, expected);
}

/// The example's note, and what the effect makes of it as a whole.
fn plucked_note(bench: &Workbench) -> [Vec<f32>; 2] {
    let note = Vec::from_iter((0..1500).map(|step| (step % 50 - 25) as f32 / (50 + step) as f32));
    bench.write_tensor("note.npy", Tensor::new([1, 1, note.len()], note.clone()));
    bench.succeeds("modelc run overdrive/net.json --input note.npy --reference --save whole");
    [note, bench.tensor("whole/wet.npy").to_vec()]
}

pub fn write_sound(path: &Path, samples: &[f32]) {
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: 16000,
        bits_per_sample: 32,
        sample_format: hound::SampleFormat::Float,
    };
    let mut writer = hound::WavWriter::create(path, spec).unwrap();
    samples.iter().for_each(|&sample| writer.write_sample(sample).unwrap());
}

#[track_caller]
fn assert_sounds_alike(got: &[i32], want: &[f32]) {
    assert_eq!(got.len(), want.len());
    assert!(got.iter().zip(want).all(|(&got, want)| (got as f32 - want * 32768.0).abs() < 3.0), "{got:?}");
}

#[test]
fn run_streams_a_sound_into_a_sound() {
    let bench = with_networks();
    let [note, want] = plucked_note(&bench);
    write_sound(&bench.path("note.wav"), &note);
    for lang in LANGUAGES {
        bench.succeeds(&format!(
            "modelc run overdrive/net.json --stream dry:2=64 --input note.wav --save out --lang {lang}"
        ));
        let mut sound = hound::WavReader::open(bench.path("out/wet.wav")).unwrap();
        assert_eq!((sound.spec().sample_rate, sound.spec().channels), (16000, 1));
        assert_sounds_alike(&Vec::from_iter(sound.samples().map(Result::unwrap)), &want);
        compare(&bench.tensor("out/wet.npy"), &bench.tensor("whole/wet.npy"), Tolerance::Element).unwrap();
    }
    write_sound(&bench.path("out/wet.wav"), &note);
    let line = "modelc run overdrive/net.json --stream dry:2=64 --input note.wav --save out --reference";
    bench.exits(1, line).says("modelc did not write it");
}

#[test]
fn bench_gives_the_real_time_factor_and_the_worst_call() {
    let bench = with_networks();
    let ran =
        bench.succeeds("modelc bench overdrive/net.json --stream dry:2=16..64 --size time=32 --seconds 0.01 --json");
    let result: Value = serde_json::from_str(&ran.stdout).unwrap();
    let [median, rare, worst, factor] = ["median_seconds", "p999_seconds", "worst_seconds", "real_time_factor"]
        .map(|key| result[key].as_f64().unwrap());
    assert!(median <= rare && rare <= worst && (factor * 32.0 / 16000.0 / median - 1.0).abs() < 1e-9, "{result}");
}

#[test]
fn calibration_and_the_self_test_take_whole_signals() {
    let bench = with_networks();
    for seed in 0..6 {
        let signal = (0..900).map(|step| (step as f32 * (0.05 + seed as f32 / 40.0)).sin() / 3.0);
        bench.write_tensor(&format!("samples/{seed}.npy"), Tensor::new([1, 1, 900], signal.collect()));
    }
    let options = "overdrive/net.json --stream dry:2=32 --calibrate samples";
    bench.succeeds(&format!("modelc check {options}")).prints("off the float model's");
    bench.succeeds(&format!("modelc build {options} --self-test -o net.c"));
    assert!(bench.text("net.h").contains("history 5\": i8 [1, 800, 1]"));
}

#[test]
fn a_wrong_option_is_explained() {
    let bench = with_networks();
    let faults = [
        ("dry=64", "write INPUT:AXIS=N, with the axis counted from 0; the inputs are \"dry\" [1, 1, time]"),
        ("dry:3=64", "has no axis 3"),
        ("dry:2=0", "a run takes from 1 to"),
        ("dry:2=64..16", "a run takes from 1 to"),
        ("dry:2=8 --stream dry:-1=8", "is streamed twice"),
        ("dry:1=8", "it has unknown dimensions"),
        ("dry:2=8 --swap net.swap", "cannot have --swap without --swap-read-only"),
    ];
    for (option, message) in faults {
        bench.exits(1, &format!("modelc build overdrive/net.json -o net.c --stream {option}")).says(message);
    }
}

#[test]
#[ignore = "needs the cross compiler for Cortex-M, qemu and make"]
fn the_example_streams_on_a_cortex_m4() {
    let bench = with_networks();
    let printed = bench.succeeds("make -C overdrive run").stderr;
    assert_sounds_alike(&Vec::from_iter(printed.lines().map(|line| line.parse().unwrap())), &plucked_note(&bench)[1]);
}
