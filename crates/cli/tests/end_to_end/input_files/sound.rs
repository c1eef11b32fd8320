//! Sound: its formats, its rate, its channels and its length.

use super::{assert_near, mirror, read_as, refused_as, with_recorded};
use crate::workbench::Workbench;
use modelc_ir::Tensor;
use serde_json::json;

const PCM: u16 = 1;
const FLOAT: u16 = 3;

fn chunk(name: &[u8], body: &[u8]) -> Vec<u8> {
    [name, &(body.len() as u32).to_le_bytes(), body].concat()
}

fn format(tag: u16, channels: u16, rate: u32, sample_bytes: u16, bits: u16) -> Vec<u8> {
    let frame = channels * sample_bytes;
    let halves = |numbers: [u16; 2]| numbers.map(u16::to_le_bytes).concat();
    [halves([tag, channels]), [rate, rate * u32::from(frame)].map(u32::to_le_bytes).concat(), halves([frame, bits])]
        .concat()
}

fn extensible(tag: u8, sample_bytes: u16, bits: u8) -> Vec<u8> {
    let extension = [22, 0, bits, 0, 4, 0, 0, 0, tag, 0, 0, 0, 0, 0, 0x10, 0, 0x80, 0, 0, 0xaa, 0, 0x38, 0x9b, 0x71];
    [format(0xfffe, 1, 8000, sample_bytes, 8 * sample_bytes), extension.into()].concat()
}

fn wav(format: &[u8], between: &[u8], data: &[u8]) -> Vec<u8> {
    chunk(b"RIFF", &[b"WAVE", &chunk(b"fmt ", format)[..], between, &chunk(b"data", data)].concat())
}

pub fn write_wav(bench: &Workbench, name: &str, channels: u16, rate: u32, samples: &[f32]) {
    let data = Vec::from_iter(samples.iter().flat_map(|sample| sample.to_le_bytes()));
    bench.write(name, wav(&format(FLOAT, channels, rate, 4, 32), &[], &data));
}

pub fn tone(hertz: f32, rate: u32, len: usize) -> Vec<f32> {
    let phase = |n: usize| std::f64::consts::TAU * f64::from(hertz) * n as f64 / f64::from(rate);
    (0..len).map(|n| 0.5 * phase(n).sin() as f32).collect()
}

#[test]
fn every_form_of_wav_gives_its_samples() {
    let bench = Workbench::new();
    let (levels, fine) = ([0.5, -0.25, 1.0 / 128.0], [0.5, -0.25, 3.0 / 8388608.0]);
    let (short, short_format) = ([16384i16, -8192, 256].map(i16::to_le_bytes).concat(), format(PCM, 1, 8000, 2, 16));
    let low = [1 << 22, -1 << 21, 3i32];
    let (high, low) = (low.map(|x| (x << 8).to_le_bytes()).concat(), low.map(i32::to_le_bytes).concat());
    let doubles = fine.map(|x: f32| f64::from(x).to_le_bytes()).concat();
    let piped = |riff_len: u32, data_len: u32| {
        let mut file = wav(&short_format, &[], &short);
        file[4..8].copy_from_slice(&riff_len.to_le_bytes());
        file[40..44].copy_from_slice(&data_len.to_le_bytes());
        file
    };
    let companded = |levels: [i16; 3]| levels.map(|level| f32::from(level) / 32768.0);
    for (what, file, want) in [
        ("8 bits", wav(&format(PCM, 1, 8000, 1, 8), &[], &[192, 96, 129]), levels),
        ("12 bits in 16", wav(&format(PCM, 1, 8000, 2, 12), &[], &short), levels),
        ("24 bits", wav(&format(PCM, 1, 8000, 3, 24), &[], &[0, 0, 0x40, 0, 0, 0xe0, 3, 0, 0]), fine),
        ("24 bits in 32", wav(&extensible(1, 4, 24), &[], &high), fine),
        ("24 bits in 32, plain", wav(&format(PCM, 1, 8000, 4, 24), &[], &high), fine),
        ("24 bits in 32, from ALSA", wav(&format(PCM, 1, 8000, 4, 24), &[], &low), fine),
        ("f64", wav(&format(FLOAT, 1, 8000, 8, 64), &[], &doubles), fine),
        ("f64, extensible", wav(&extensible(3, 8, 64), &[], &doubles), fine),
        ("A-law", wav(&format(6, 1, 8000, 1, 8), &[], &[0xd5, 0x2a, 0xaa]), companded([8, -32256, 32256])),
        ("µ-law", wav(&format(7, 1, 8000, 1, 8), &[], &[0xff, 0x00, 0xfe]), companded([0, -32124, 8])),
        ("piped by ffmpeg", piped(u32::MAX, u32::MAX), levels),
        ("piped by sox", piped(0x7fff_f024, 0x7fff_f000), levels),
        ("piped without lengths", piped(0, 0), levels),
        ("never finished", piped(36, 0), levels),
        ("an odd chunk", wav(&short_format, b"LIST\x03\0\0\0abc\0", &short), levels),
        ("an odd chunk without padding", wav(&short_format, b"note\x03\0\0\0abc", &short), levels),
        ("a chunk at the end", [wav(&short_format, &[], &short), chunk(b"LIST", b"INFO")].concat(), levels),
    ] {
        bench.write("s.wav", file);
        assert_eq!(read_as(&bench, json!({"shape": ["t"]}), "s.wav").to_vec::<f32>(), want, "{what}");
    }
    bench.write("s.wav", piped(100, 64));
    refused_as(&bench, json!({"shape": ["t"]}), "s.wav").says("cut short");
    let only_tags = [chunk(b"fmt ", &short_format), chunk(b"data", &[]), chunk(b"LIST", b"INFO")].concat();
    bench.write("s.wav", chunk(b"RIFF", &[b"WAVE", &only_tags[..]].concat()));
    refused_as(&bench, json!({"shape": ["t"]}), "s.wav").says("it has no sound");
}

#[test]
fn other_formats_give_the_tone_that_went_in() {
    let bench = with_recorded();
    for (extension, tolerance) in [("flac", 4e-5), ("aiff", 4e-5), ("mp3", 0.05), ("ogg", 0.05)] {
        let samples = read_as(&bench, json!({"shape": ["t"]}), &format!("tone.{extension}")).to_vec::<f32>();
        assert_eq!(samples.len(), 1600, "{extension}");
        assert_near(&samples[100..1500], &tone(440.0, 16000, 1600)[100..1500], tolerance, extension);
    }
    let flac = bench.read("tone.flac");
    bench.write("cut.flac", &flac[..flac.len() - 100]);
    refused_as(&bench, json!({"shape": ["t"]}), "cut.flac").says("cut short");
}

#[test]
fn resampling_keeps_the_phase_and_drops_what_is_too_high() {
    let bench = Workbench::new();
    for rate in [8000, 22050, 44100, 48000] {
        let len = rate as usize / 10;
        let shrill = if rate > 20000 { tone(9000.0, rate, len) } else { vec![0.0; len] };
        write_wav(
            &bench,
            "s.wav",
            1,
            rate,
            &Vec::from_iter(tone(3000.0, rate, len).iter().zip(shrill).map(|(a, b)| a + b)),
        );
        let samples = read_as(&bench, json!({"shape": [1, 1600]}), "s.wav --sample-rate 16000").to_vec::<f32>();
        assert_near(&samples[300..1300], &tone(3000.0, 16000, 1600)[300..1300], 1e-3, &format!("{rate} Hz"));
    }
}

#[test]
fn the_rate_comes_from_the_model_or_its_folder() {
    let bench = with_recorded();
    let run = |status, arguments: &str| bench.exits(status, &format!("modelc run {arguments} --reference"));
    let mut model = json!({"modelc": 1, "inputs": [{"name": "x", "shape": ["t"]}], "nodes": [{"op": "Neg"}]});
    for (path, file, text) in [
        ("a/m.onnx", "a/preprocessor_config.json", r#"{"sampling_rate": 8000}"#),
        ("b/onnx/m.onnx", "b/preprocessor_config.json", r#"{"sampling_rate": 8000}"#),
        ("c/m.onnx", "c/m.onnx.json", r#"{"audio": {"sample_rate": 8000}}"#),
    ] {
        bench.write(path, model.to_string());
        run(0, &format!("{path} --input tone.flac --quiet")).prints("f32[1600]").says("does not say its sample rate");
        bench.write(file, text);
        run(0, &format!("{path} --input tone.flac --quiet")).quietly().prints("f32[800]");
    }
    run(0, "a/m.onnx --input tone.flac --sample-rate 4000").prints("f32[400]");
    run(0, "sound.tflite --input tone.flac").says("800 samples at 8000 Hz");
    model["metadata"] = json!({"sample_rate": "32000"});
    bench.write("a/m.onnx", model.to_string());
    run(0, "a/m.onnx --input tone.flac").prints("f32[3200]");

    let inputs = json!([{"name": "x", "shape": ["t"]}, {"name": "sr", "type": "i64", "shape": []}]);
    bench
        .write("m.json", json!({"modelc": 1, "inputs": inputs, "nodes": [{"op": "Neg", "inputs": ["x"]}]}).to_string());
    bench.write("sr.json", "8000");
    run(0, "m.json --input tone.flac --const sr=8000").prints("f32[800]");
    run(0, "m.json --input x=tone.flac --input sr=sr.json").prints("f32[800]");
    run(1, "m.json --input tone.flac --const sr=8000 --sample-rate 16000").says("input \"sr\" is 8000");
}

#[test]
fn channels_go_to_their_axis_or_are_mixed() {
    let bench = Workbench::new();
    write_wav(&bench, "s.wav", 2, 8000, &[0.5, 0.0, -1.0, -0.5, 0.25, 0.75]);
    write_wav(&bench, "mono.wav", 1, 8000, &[0.5, -1.0, 0.25]);
    let (planar, interleaved) = ([0.5f32, -1.0, 0.25, 0.0, -0.5, 0.75], [0.5, 0.0, -1.0, -0.5, 0.25, 0.75]);
    for (file, shape, dims, want) in [
        ("s.wav", json!([1, 2, 3]), &[1, 2, 3][..], &planar[..]),
        ("s.wav", json!(["n", 2, "t"]), &[1, 2, 3], &planar),
        ("s.wav", json!([1, "t", 2]), &[1, 3, 2], &interleaved),
        ("s.wav", json!(["t", 2]), &[3, 2], &interleaved),
        ("s.wav", json!(["n", "t", 1]), &[1, 3, 1], &[0.25, -0.75, 0.5]),
        ("s.wav", json!(["n", 4]), &[1, 4], &[0.25, -0.75, 0.5, 0.0]),
        ("mono.wav", json!([1, 2, "t"]), &[1, 2, 3], &[0.5, -1.0, 0.25, 0.5, -1.0, 0.25]),
    ] {
        assert_eq!(read_as(&bench, json!({"shape": shape}), file), Tensor::new(dims, want.to_vec()), "{shape}");
    }
    refused_as(&bench, json!({"shape": [1, 4, "t"]}), "s.wav").says("it has 2 channels, and the input takes 4");
}

#[test]
fn integer_inputs_get_pcm_or_their_own_scale() {
    let bench = Workbench::new();
    write_wav(&bench, "s.wav", 1, 8000, &[0.25, -1.0]);
    assert_eq!(read_as(&bench, json!({"type": "i16", "shape": [3]}), "s.wav").to_vec::<i16>(), [8192, -32768, 0]);
    for (scale, want) in [(0.01, [30, -95]), (512.0, [21, -59])] {
        let input = json!({"type": "i8", "shape": [2], "quantization": {"scale": scale, "zero_point": 5}});
        assert_eq!(read_as(&bench, input, "s.wav").to_vec::<i8>(), want);
    }
}

#[test]
fn a_long_sound_runs_piece_by_piece_only_with_state() {
    let bench = Workbench::new();
    write_wav(&bench, "s.wav", 1, 8000, &[0.125, 0.25, 0.5, 0.25, 0.25, 0.25, 0.125]);
    refused_as(&bench, json!({"shape": [1, 3]}), "s.wav").says("it has 7 samples").says("takes 3").says("--state");
    refused_as(&bench, json!({"shape": [1, "t"]}), "s.wav --dim t=1..6").says("too long");
    mirror(&bench, json!({"shape": [1, "t"]}));
    bench.succeeds("modelc run m.json --reference --input s.wav --dim t=4,8,16").prints("f32[1, 8]");

    let inputs = json!([{"name": "x", "shape": [1, 3]}, {"name": "sum", "shape": [1, 3]}]);
    let nodes = json!([{"op": "Add", "inputs": ["x", "sum"], "outputs": ["next"]}, {"op": "Neg", "outputs": ["y"]}]);
    bench.write("m.json", json!({"modelc": 1, "inputs": inputs, "nodes": nodes, "outputs": ["y", "next"]}).to_string());
    for how in ["--reference", "--lang c"] {
        let ran = bench.succeeds(&format!("modelc run m.json --input s.wav --state sum=next --save out {how}"));
        ran.says("in 3 pieces of 3")
            .prints("y, piece 0: f32[1, 3]")
            .prints("y, piece 2: f32[1, 3]\n  -0.5000 -0.5000 -0.7500");
        let sums = [0.125f32, 0.25, 0.5, 0.375, 0.5, 0.75, 0.5, 0.5, 0.75];
        assert_eq!(bench.tensor("out/y.npy"), Tensor::new([3, 1, 3], sums.map(|sum| -sum).to_vec()));
        std::fs::remove_dir_all(bench.path("out")).unwrap();
    }
}
