//! The examples that need more than a fixture, built and run as their README says.

use crate::boards::for_an_example;
use crate::suites::public_suite;
use crate::text::{CHAT, answers, texts};
use crate::workbench::{Ran, Workbench, copy_folder, repository};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const RATE: usize = 16000;

/// With the example's files at its top.
fn workbench(example: &str) -> Workbench {
    let bench = Workbench::new();
    copy_folder(&repository().join("examples").join(example), &bench.path(""));
    bench
}

#[test]
#[ignore = "downloads and builds the example's dependencies"]
fn the_classifier_gives_the_scores_of_tensorflow_lite_micro() {
    let case = public_suite("tflite").join("vww");
    let bench = Workbench::new();
    let [input, output] = ["input_0.npy", "output_0.npy"]
        .map(|name| modelc_frontend::read_tensor(case.join("test_data_set_0").join(name)).unwrap().to_vec::<i8>());
    let pixels = input.iter().map(|&value| (i16::from(value) + 128) as u8);
    bench.write("picture.ppm", Vec::from_iter(b"P6 96 96 255\n".iter().copied().chain(pixels)));
    let mut cargo = bench.command("cargo run --manifest-path");
    cargo.arg(repository().join("examples/classifier/Cargo.toml")).arg("picture.ppm");
    let ran = Ran::with_status(0, for_an_example(cargo.env("MODEL", case.join("model.tflite"))));
    let [nobody, person] = [0, 1].map(|class| (f32::from(output[class]) + 128.0) / 2.56);
    assert_eq!(ran.stdout, format!("{nobody:5.1}% no person\n{person:5.1}% person\n"));
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

fn spoken(bench: &Workbench, text: &str) -> Vec<i16> {
    bench.write("text", text);
    bench.succeeds("espeak-ng -z -f text -w speech.wav");
    let mut wav = hound::WavReader::open(bench.path("speech.wav")).unwrap();
    let (rate, own) = (wav.spec().sample_rate as usize, wav.samples().map(Result::unwrap).collect::<Vec<i16>>());
    (0..own.len() * RATE / rate).map(|n| own[n * rate / RATE]).collect()
}

#[test]
#[ignore = "downloads a model, and needs espeak-ng"]
fn voice_finds_two_sentences_and_no_tone() {
    let bench = workbench("voice");
    let speech = spoken(&bench, "The quick brown fox jumps over the lazy dog");
    let tone: Vec<_> = (0..RATE).map(|n| (8000.0 * (0.3 * n as f32).sin()) as i16).collect();
    let pause = vec![0; RATE];
    let sound = [&pause[..], &speech, &pause, &tone, &pause, &speech].concat();
    bench.write("sound.raw", Vec::from_iter(sound.into_iter().flat_map(i16::to_le_bytes)));

    bench.succeeds("make");
    let sound = File::open(bench.path("sound.raw")).unwrap();
    let said = Ran::with_status(0, bench.command("./voice").stdin(sound)).stdout;
    let times: Vec<f32> = said.split(' ').flat_map(str::parse).collect();
    let length = speech.len() as f32 / RATE as f32;
    let expected = [1.0, 1.0 + length, 4.0 + length, 4.0 + 2.0 * length];
    assert!(
        times.len() == 4 && times.iter().zip(expected).all(|(got, want)| (got - want).abs() < 0.25),
        "{said}{expected:?}"
    );
}

#[test]
#[ignore = "downloads a model, and needs espeak-ng"]
fn transcription_goes_on_past_the_first_window() {
    let bench = workbench("transcription");
    let sentences = ["Hello, this is a test.", "One, two, three, four, five.", "Thank you very much."];
    let pause = vec![0; 14 * RATE];
    let sound = sentences.map(|sentence| spoken(&bench, sentence)).join(&pause[..]);
    assert!(sound.len() > 30 * RATE);
    bench.write("sound.raw", Vec::from_iter(sound.into_iter().flat_map(i16::to_le_bytes)));
    bench.succeeds("make");
    let said = Ran::with_status(0, bench.command("./transcribe").stdin(File::open(bench.path("sound.raw")).unwrap()));
    assert_eq!(said.stdout, " Hello, this is a test. 1, 2, 3, 4, 5. Thank you very much.\n");
}

#[test]
#[ignore = "downloads a model, and needs espeak-ng"]
fn speech_sounds_as_in_onnx_runtime() {
    let bench = workbench("speech");
    bench.succeeds("make CFLAGS=-O1");
    let header = bench.text("net.h");
    let arena =
        header.split("define NET_ARENA_BYTES ").nth(1).and_then(|rest| rest.split(' ').next()?.parse::<u32>().ok());
    assert!(arena.unwrap() < 32_000_000, "{arena:?}");
    bench.write("text", "Hello, the weather is very nice today");
    bench.write("phonemes", bench.succeeds("espeak-ng -q --ipa -v en-us -f text").stdout);
    let [plain, lively] = ["./speak said.wav 0", "./speak said.wav"].map(|line| {
        Ran::with_status(0, bench.command(line).stdin(File::open(bench.path("phonemes")).unwrap()));
        let mut wav = hound::WavReader::open(bench.path("said.wav")).unwrap();
        assert_eq!((wav.spec().sample_rate, wav.spec().channels), (22050, 1));
        wav.samples().map(Result::unwrap).collect::<Vec<i16>>()
    });
    // ONNX Runtime's, without noise. The loudest is 11,146.
    let want = [-723, 81, -570, -3395, 118, -371, -2089, 924, 14];
    let got = Vec::from_iter(plain.iter().skip(2000).step_by(6000));
    assert!(plain.len() == 51456 && got.iter().zip(want).all(|(got, want)| (*got - want).abs() < 11), "{got:?}");
    assert!(lively != plain && lively.len().abs_diff(plain.len()) < plain.len() / 4);
}

#[test]
#[ignore = "builds the example's dependencies"]
fn chat_replies_as_transformers_does() {
    let bench = Workbench::new();
    let want = answers(&bench, CHAT);
    bench.write("messages", texts(&want["messages"]).join("\n"));
    let mut cargo = bench.command("cargo run --manifest-path");
    cargo
        .arg(repository().join("examples/chat/Cargo.toml"))
        .arg("9")
        .stdin(File::open(bench.path("messages")).unwrap());
    let ran = Ran::with_status(0, for_an_example(cargo.env("CHAT_MODEL", bench.path(CHAT))));
    assert_eq!(
        ran.stdout,
        [0, 1].map(|turn| format!("{}\n", want["replies"][turn]["text"].as_str().unwrap())).concat()
    );
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

/// Draws each of its digits with the pointer, and leaves what the page made of them in the title.
const DRAWING: &str = r#"<script type="module">
    const [canvas, output, button] = ["canvas", "output", "button"].map(tag => document.querySelector(tag));
    while (output.value != "Ready") await new Promise(done => setTimeout(done, 10));
    const draw = points => {
        const corner = canvas.getBoundingClientRect();
        button.click();
        points.forEach(([x, y], n) => canvas.dispatchEvent(new PointerEvent(n ? "pointermove" : "pointerdown",
            {clientX: corner.x + x, clientY: corner.y + y, buttons: 1})));
        return output.value[0];
    };
    const circle = Array.from({length: 27}, (_, n) => [128 + 55 * Math.sin(n / 4), 128 + 108 * Math.cos(n / 4)]);
    const seven = [[64, 20], [200, 20], [100, 240]], two = [[80, 40], [120, 16], [160, 60], [80, 230], [200, 230]];
    document.title = [circle, seven, two].map(draw).join();
</script>"#;

#[test]
#[ignore = "needs clang and Chromium"]
fn the_web_page_reads_what_is_drawn() {
    let bench = workbench("web");
    bench.succeeds("make --always-make MODEL=digits/net.json");
    bench.write("index.html", bench.text("index.html") + DRAWING);
    let mut server = bench.command("python3 -u -m http.server 0 --bind 127.0.0.1");
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let greeting = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args("--headless --disable-background-networking --virtual-time-budget=20000 --dump-dom".split(' '));
    chromium.args((bench.succeeds("id -u").stdout == "0\n").then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", bench.path("profile").display()))
        .args(greeting.split(['(', ')']).nth(1));
    let output = chromium.output();
    server.kill().and_then(|()| server.wait()).unwrap();
    let page = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(page.contains("<title>0,7,2</title>"), "{page}");
}
