//! Small tokenizers against the answers of the tokenizers library, which `suites/tokenizer_ids.py --record` wrote.

mod program;
mod refusals;

use modelc_text::runtime::tokenizer::{decode, encode};
use modelc_text::tables::{Part, Tokenizer};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::ops::Range;
use std::process::Command;
use std::sync::LazyLock;

struct Case {
    recorded: Value,
    tokenizer: Tokenizer,
}

fn recorded() -> impl Iterator<Item = Value> {
    include_str!("recorded.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

static TEXTS: LazyLock<Vec<String>> =
    LazyLock::new(|| serde_json::from_value(recorded().next().unwrap()["texts"].take()).unwrap());
static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let case = |recorded: Value| Case { tokenizer: Tokenizer::compile(&recorded["tokenizer"]).unwrap(), recorded };
    recorded().skip(1).map(case).collect()
});

fn case(name: &str) -> &'static Case {
    CASES.iter().find(|case| case.recorded["name"] == name).unwrap()
}

fn ids_of(tokenizer: &Tokenizer, text: &str, plain: Range<usize>) -> Vec<i32> {
    let (mut work, mut ids) = (vec![u32::MAX; tokenizer.work_words(text.len())], vec![0; 4 * text.len() + 64]);
    let count = encode(&tokenizer.words, &mut work, text.as_bytes(), plain.start, plain.end, &mut ids);
    ids[..count].to_vec()
}

fn spelling(tokenizer: &Tokenizer, id: i32, is_first: bool) -> Vec<u8> {
    let mut out = vec![0; tokenizer.longest_token_bytes()];
    let count = decode(&tokenizer.words, id as u32, is_first, &mut out);
    out[..count].to_vec()
}

fn decoded(tokenizer: &Tokenizer, ids: &[i32]) -> Vec<u8> {
    let shown = ids.iter().filter(|&&id| !spelling(tokenizer, id, false).is_empty());
    shown.enumerate().flat_map(|(n, &id)| spelling(tokenizer, id, n == 0)).collect()
}

fn assert_recorded(Case { recorded, .. }: &Case, n: usize, ids: &[i32], decoded: &[u8]) {
    let own = [json!(ids), json!(String::from_utf8_lossy(decoded))];
    assert_eq!(
        own.each_ref(),
        [&recorded["ids"][n], &recorded["decoded"][n]],
        "{} on {:?}",
        recorded["name"],
        TEXTS[n]
    );
}

#[test]
fn rust_gives_the_recorded_answers() {
    for case in &*CASES {
        for (n, text) in TEXTS.iter().enumerate() {
            let ids = ids_of(&case.tokenizer, text, 0..0);
            assert_recorded(case, n, &ids, &decoded(&case.tokenizer, &ids));
        }
    }
}

#[test]
fn c_and_cpp_give_the_recorded_answers() {
    let folder = tempfile::tempdir().unwrap();
    let [source, main, tables, requests] =
        ["main.c", "main", "tables", "requests"].map(|name| folder.path().join(name));
    fs::write(&source, program::source()).unwrap();
    let request = |text: &String| [&(text.len() as u32).to_ne_bytes()[..], &[0; 8], text.as_bytes()].concat();
    fs::write(&requests, Vec::from_iter(TEXTS.iter().flat_map(request))).unwrap();
    for (compiler, language) in [("cc", "-std=c99"), ("c++", "-xc++")] {
        let flags = [language, "-O1", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror", "-o"];
        assert!(Command::new(compiler).args(flags).args([&main, &source]).status().unwrap().success());
        for case in &*CASES {
            fs::write(&tables, program::tables_file(&case.tokenizer)).unwrap();
            let output = Command::new(&main).arg(&tables).stdin(File::open(&requests).unwrap()).output().unwrap();
            let lines = Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines());
            assert_eq!(lines.len(), TEXTS.len() + 1);
            for (n, line) in lines[..TEXTS.len()].iter().enumerate() {
                let (ids, digits) = line.split_once('|').unwrap();
                let ids = Vec::from_iter(ids.split_whitespace().map(|id| id.parse().unwrap()));
                let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap());
                assert_recorded(case, n, &ids, &Vec::from_iter(bytes));
            }
        }
    }
}

#[test]
fn templates_give_the_recorded_ids_and_types() {
    for Case { recorded, tokenizer } in &*CASES {
        for (key, template) in [("single", &tokenizer.single), ("pair", &tokenizer.pair)] {
            let filled = template.iter().flat_map(|part| match *part {
                Part::Token { id, type_id } => vec![(id as i32, type_id)],
                Part::Text { is_second, type_id } => {
                    let ids = ids_of(tokenizer, if is_second { "in" } else { "to" }, 0..0);
                    ids.into_iter().map(|id| (id, type_id)).collect()
                }
            });
            let filled: (Vec<_>, Vec<_>) = filled.unzip();
            assert_eq!(json!(filled), recorded[key], "{}", recorded["name"]);
        }
    }
}

#[test]
fn a_special_token_that_overlaps_plain_text_stays_text() {
    for Case { recorded, tokenizer } in &*CASES {
        let special = tokenizer.id_of("<s>").unwrap() as i32;
        for (plain, count) in [(0..0, 2), (5..5, 2), (3..4, 2), (2..4, 1), (3..5, 1), (5..6, 1), (2..5, 0), (0..7, 0)] {
            let found = ids_of(tokenizer, "<s> <s>", plain.clone()).iter().filter(|&&id| id == special).count();
            assert_eq!(found, count, "{} with {plain:?}", recorded["name"]);
        }
    }
    // Its merges make the token, and `ignore_merges` would take it whole.
    for ignores_merges in [false, true] {
        let vocab = json!({"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 4});
        let mut file = json!({"added_tokens": [case("qwen").recorded["tokenizer"]["added_tokens"][1]]});
        file["model"] = json!({"vocab": vocab, "merges": ["< s", "<s >"], "ignore_merges": ignores_merges});
        assert_eq!(ids_of(&Tokenizer::compile(&file).unwrap(), "<s>", 0..3), [3, 2]);
    }
    // NFKC makes it of wide letters.
    let tokenizer = &case("unigram-fallback").tokenizer;
    assert_eq!(decoded(tokenizer, &ids_of(tokenizer, "＜ｓ＞", 0..9)), b"<s>");
}

#[test]
fn too_little_room_is_reported_and_changes_no_id() {
    let text = "  İ \u{FDFA}한<mask> e\u{301}\u{323}";
    for Case { tokenizer, .. } in &*CASES {
        let (wanted, mut outcomes) = (ids_of(tokenizer, text, 0..0), [0, 0]);
        for words in 0..256 {
            let mut ids = [0; 3];
            let count = encode(&tokenizer.words, &mut vec![1; words], text.as_bytes(), 0, 0, &mut ids);
            let fit = wanted.len().min(3);
            assert!(count == usize::MAX || (count == wanted.len() && ids[..fit] == wanted[..fit]));
            outcomes[usize::from(count == usize::MAX)] += 1;
        }
        assert!(!outcomes.contains(&0));
    }
}

#[test]
fn the_promised_scratch_holds_one_long_word() {
    for Case { tokenizer, .. } in &*CASES {
        for unit in ["t", " ", "世", "t."] {
            let text = unit.repeat(1500);
            let mut work = vec![0; tokenizer.work_words(text.len())];
            assert_ne!(encode(&tokenizer.words, &mut work, text.as_bytes(), 0, 0, &mut []), usize::MAX);
        }
    }
}

#[test]
fn special_and_unknown_ids_decode_to_nothing() {
    let tokenizer = &case("qwen").tokenizer;
    let last = tokenizer.id_of("wo rd").unwrap() as i32;
    assert_eq!(spelling(tokenizer, last, false), b"wo rd");
    for id in [tokenizer.id_of("<mask>").unwrap() as i32, last + 1, -1] {
        assert_eq!(spelling(tokenizer, id, false), b"");
    }
}
