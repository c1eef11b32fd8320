//! Checkpoints from text or speech to their answers, which are compared with those of transformers.

use crate::user_programs::{STRICT_C, workbench};
use crate::workbench::{LANGUAGES, Ran, Workbench};
use serde_json::{Value, json};
use std::fs::File;

pub const CHAT: &str = "checkpoints/chat";

pub fn answers(bench: &Workbench, folder: &str) -> Value {
    serde_json::from_str(&bench.text(&format!("{folder}/answers.json"))).unwrap()
}

pub fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

fn run(bench: &Workbench, line: &str, texts: &[&str]) -> Value {
    let mut command = bench.command(&format!("modelc run --json {line}"));
    let ran = Ran::with_status(0, command.args(texts.iter().flat_map(|text| ["--text", text]))).quietly();
    let mut answer: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(answer.as_object_mut().unwrap().remove("format"), Some(json!(1)));
    answer
}

fn fed(bench: &Workbench, status: i32, line: &str, lines: impl AsRef<[u8]>) -> Ran {
    bench.write("lines", lines);
    Ran::with_status(status, bench.command(line).stdin(File::open(bench.path("lines")).unwrap()))
}

#[track_caller]
fn assert_near(got: &Value, want: &Value) {
    assert!((got.as_f64().unwrap() - want.as_f64().unwrap()).abs() < 1e-5, "{got} is not {want}");
}

#[test]
fn a_decoder_continues_and_converses() {
    let bench = Workbench::new();
    let want = answers(&bench, CHAT);
    let raw = [want["raw"].as_str().unwrap()];
    let replies =
        String::from_iter((0..2).map(|turn| format!("{}\n", want["replies"][turn]["text"].as_str().unwrap())));
    let mut drawn = Vec::new();
    for (language, threads) in LANGUAGES.into_iter().zip([1, 2]) {
        let line = format!("{CHAT} --lang {language} --threads {threads} --max-tokens 9");
        assert_eq!(run(&bench, &format!("{line} --raw"), &raw), want["continued"]);
        assert_eq!(run(&bench, &format!("{line} --raw --repetition-penalty 3"), &raw), want["penalised"]);
        for narrow in ["--top-k 1", "--top-p 0.001", "--min-p 1"] {
            assert_eq!(run(&bench, &format!("{line} --raw --temperature 9 {narrow}"), &raw), want["continued"]);
        }
        drawn.push([1, 1, 2].map(|seed| run(&bench, &format!("{line} --temperature 9 --top-k 9 --seed {seed}"), &raw)));
        let saved_on_windows = format!("\u{feff}{}\r\n", texts(&want["messages"]).join("\r\n\r\n"));
        assert_eq!(
            fed(&bench, 0, &format!("modelc run {line}"), saved_on_windows).stdout,
            modelc_ir::printable(&replies)
        );
    }
    assert!(drawn[0] == drawn[1] && drawn[0][0] == drawn[0][1] && drawn[0][0] != drawn[0][2], "{drawn:?}");

    let line = &format!("modelc run {CHAT}");
    fed(&bench, 1, line, b"\ncaf\xe9").says("in line 2").says("not UTF-8");
    fed(&bench, 1, &format!("{line} --raw"), "h".repeat(70)).says("the text has 71 tokens, and the context is 64");
    fed(&bench, 1, line, "h".repeat(5000)).says("the limit is 4096");
    bench.exits(1, &format!("{line} --input talk.wav")).says("this model takes text");
    let timed = bench.succeeds(&format!("modelc bench {CHAT} --prompt-tokens 20 --new-tokens 4 --seconds 0 --json"));
    let timed: Value = serde_json::from_str(&timed.stdout).unwrap();
    assert!(["prompt_tokens_per_second", "tokens_per_second"].iter().all(|key| timed[key].as_f64().unwrap() > 0.0));
    bench.exits(1, &format!("modelc bench {CHAT} --prompt-tokens 64")).says("do not fit the context");
}

#[test]
fn errors_leave_the_conversation_as_it_was() {
    let bench = workbench();
    let want = answers(&bench, CHAT);
    bench.succeeds(&format!("modelc build {CHAT} --target portable -o net.c"));
    bench.succeeds(&format!(
        "cc -std=c99 {STRICT_C} -O0 -fsanitize=address,undefined -fno-sanitize-recover chat.c net.c -lm -o chat"
    ));
    let tokens = |turn: usize| want["replies"][turn]["tokens"].to_string().replace(['[', ']'], "") + "\n";
    let ran = Ran::with_status(0, bench.command("./chat").args(texts(&want["messages"])));
    assert_eq!(ran.stdout, [0, 1, 0, 1].map(tokens).concat());
}

#[test]
fn the_calls_of_each_task_are_free_of_warnings() {
    let bench = Workbench::new();
    bench.write("library.rs", "#![deny(missing_docs)]\n//! A crate.\n\n/// A model.\npub mod net;\n");
    let encoders = ["roberta-masked", "bert-tokens --no-std --threads 2", "bert-reranker --embed none --threads 2"];
    for model in ["chat --system */ --name Chat", "speech", "chat/tokenizer.json"].iter().chain(&encoders) {
        for extension in ["c", "rs"] {
            bench.succeeds(&format!("modelc build checkpoints/{model} --target portable -o net.{extension}"));
        }
        for compiler in ["cc -std=c99", "c++ -x c++"] {
            bench.succeeds(&format!("{compiler} {STRICT_C} -fsyntax-only net.c"));
        }
        bench.succeeds("clippy-driver --edition 2021 --crate-type lib -D warnings --emit metadata library.rs");
    }
}

#[test]
fn a_changed_checkpoint_is_compiled_again_and_no_other() {
    let bench = Workbench::new();
    let line = format!("modelc run {CHAT} --text abc --max-tokens 9");
    let programs = || bench.path("programs/checkpoints").read_dir().unwrap().count();
    let first = bench.succeeds(&line).stdout;
    assert_eq!((bench.succeeds(&line).stdout, programs()), (first.clone(), 2));
    let config = format!("{CHAT}/tokenizer_config.json");
    bench.write(&config, bench.text(&config).replace("<u>", "ab "));
    assert_ne!(bench.succeeds(&line).stdout, first);
    assert_eq!(programs(), 4);
}

#[test]
fn encoders_embed_classify_and_tag() {
    let bench = Workbench::new();
    let label_names = ["no", "perhaps", "*/ \"yes\"\n??/é"];
    let config = "checkpoints/bert-tokens/config.json";
    bench.write(
        config,
        bench.text(config).replace("\"yes\":", "\"_\":").replace("\"yes\"", &json!(label_names[2]).to_string()),
    );
    for language in LANGUAGES {
        let answer = |name: &str| {
            let want = answers(&bench, &format!("checkpoints/{name}"));
            (
                run(&bench, &format!("checkpoints/{name} --lang {language}"), &texts(&want["texts"])),
                want["scores"].clone(),
            )
        };
        let (got, want) = answer("roberta-masked");
        assert_eq!(got["embedding"].as_array().unwrap().len(), 16);
        (0..16).for_each(|n| assert_near(&got["embedding"][n], &want[n]));
        let (got, want) = answer("bert-reranker");
        assert_near(&got["labels"][0]["score"], &want[0]);
        let (got, want) = answer("bert-tokens");
        let tagged = got["labels"].as_array().unwrap();
        assert_eq!(Vec::from_iter(tagged.iter().map(|one| one["index"].as_u64().unwrap())), [1, 2, 3, 4, 5, 6]);
        for one in tagged {
            let label = label_names.iter().position(|name| one["label"] == *name).unwrap();
            assert_near(&one["score"], &want[one["index"].as_u64().unwrap() as usize][label]);
        }
    }
    fed(&bench, 1, "modelc run checkpoints/roberta-masked", "a ".repeat(30)).says("the text has 32 tokens");
    bench.exits(1, "modelc run checkpoints/roberta-masked --text a --raw").says("--raw is for a model that generates");
}

#[test]
fn a_list_of_words_stands_for_the_tokenizer() {
    let (bench, folder) = (Workbench::new(), "checkpoints/bert-tokens");
    let answer = || run(&bench, folder, &["A bad CAFÉ[SEP]x!"]);
    let (want, tokenizer) = (answer(), format!("{folder}/tokenizer.json"));
    let ids = &serde_json::from_str::<Value>(&bench.text(&tokenizer)).unwrap()["model"]["vocab"];
    let mut words = Vec::from_iter(ids.as_object().unwrap().keys().cloned());
    words.sort_by_key(|word| ids[word].as_u64());
    std::fs::remove_file(bench.path(&tokenizer)).unwrap();
    bench.write(&format!("{folder}/vocab.txt"), format!("\u{feff}{}\r\n", words.join("\r\n")));
    assert_eq!(answer(), want);
    bench.write(&format!("{folder}/tokenizer_config.json"), r#"{"do_lower_case": false}"#);
    assert_ne!(answer(), want);
    bench.write(&format!("{folder}/tokenizer_config.json"), r#"{"tokenizer_class": "BertJapaneseTokenizer"}"#);
    bench.exits(1, &format!("modelc run {folder} --text a")).says("no tokenizer.json");
}

#[test]
fn a_tokenizer_compiles_alone() {
    let bench = Workbench::new();
    let want = answers(&bench, "checkpoints/bert-tokens");
    for language in LANGUAGES {
        let got =
            run(&bench, &format!("checkpoints/bert-tokens/tokenizer.json --lang {language}"), &texts(&want["texts"]));
        assert_eq!(got["tokens"], want["tokens"]);
    }
}

#[test]
fn whisper_detects_the_language_and_transcribes() {
    let bench = Workbench::new();
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: 16000,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut wav = hound::WavWriter::create(bench.path("tone.wav"), spec).unwrap();
    (0..12000).for_each(|n| wav.write_sample((16384.0 * (f64::from(n * n) / 8000.0).sin()).round() as i16).unwrap());
    wav.finalize().unwrap();
    let want = answers(&bench, "checkpoints/speech");
    for language in LANGUAGES {
        let line = format!("checkpoints/speech --input tone.wav --lang {language}");
        assert_eq!(run(&bench, &line, &[]), want["detected"]);
        assert_eq!(run(&bench, &format!("{line} --language DE"), &[]), want["de"]);
        assert_eq!(run(&bench, &format!("{line} --language en"), &[]), want["en"]);
        bench.exits(1, &format!("modelc run {line} --language fr")).says("no language \"fr\"");
    }
    let line = "modelc run checkpoints/speech --input tone.wav --context";
    bench.exits(1, &format!("{line} 7")).says("does not end within the context");
    bench.exits(1, &format!("{line} 4")).says("too short");
}

#[test]
fn a_budget_covers_the_text_calls() {
    let bench = Workbench::new();
    let build = |more: &str| format!("modelc build {CHAT} -o net.c --target portable --report report.json {more}");
    bench.succeeds(&build("--ram-budget min"));
    let least = serde_json::from_str::<Value>(&bench.text("report.json")).unwrap()["arena_bytes"].as_u64().unwrap();
    bench.succeeds(&build(&format!("--ram-budget {}", least + 64)));
    bench.exits(1, &build(&format!("--ram-budget {}", least - 1))).says("budget");
}

#[test]
fn options_that_do_not_apply_are_refused() {
    let bench = Workbench::new();
    for (line, message) in [
        ("build digits/net.json -o net.c --context 8", "are for a checkpoint"),
        ("run digits/net.json --text a", "--text is for a checkpoint"),
        ("build checkpoints/llama -o net.c", "no tokenizer.json"),
        ("build checkpoints/bert-tokens -o net.c --system Hi", "--system is for a model with a chat template"),
        ("build checkpoints/bert-tokens -o net.c --dim seq=4", "--context N"),
        ("build checkpoints/bert-tokens -o net.c --self-test", "cannot have --self-test"),
    ] {
        bench.exits(1, &format!("modelc {line}")).says(message);
    }
}
