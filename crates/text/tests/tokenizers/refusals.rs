//! What cannot be followed exactly is an error that names it.

use super::{case, ids_of};
use modelc_text::tables::Tokenizer;
use serde_json::{Value, json};

fn assert_refused(name: &str, pointer: &str, value: Value, wanted: &str) {
    let mut file = case(name).recorded["tokenizer"].clone();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    file.pointer_mut(parent).unwrap()[key] = value;
    let error = Tokenizer::compile(&file).map(drop).unwrap_err();
    assert!(error.contains(wanted) && error.contains("\n  help: "), "{error}");
}

#[test]
fn unknown_components_and_options_are_named() {
    for (name, pointer, value, wanted) in [
        ("gpt-4o", "/normalizer", json!({"type": "Nmt"}), "normalizer Nmt: this type is not supported"),
        ("gpt-4o", "/pre_tokenizer", json!({"type": "UnicodeScripts"}), "pre_tokenizer UnicodeScripts"),
        ("gpt-4o", "/decoder", json!({"type": "CTC"}), "decoder CTC"),
        ("gpt-4o", "/model/type", json!("WordLevel"), "model WordLevel"),
        ("gpt-4o", "/model/dropout", json!(0.1), "\"dropout\""),
        ("gpt-4o", "/model/novel", json!(true), "the option \"novel\""),
        ("gpt-4o", "/model/merges", json!(["t 世"]), "\"世\" is not in the vocabulary"),
        ("gpt-4o", "/model/vocab/huge", json!(3_000_000), "an id above"),
        ("gpt-4o", "/model/vocab/twin", json!(7), "have the same id"),
        ("mistral", "/decoder/decoders/3/stop", json!(1), "decoder Strip"),
        ("t5", "/model/unk_id", json!(9999), "outside the vocabulary"),
        ("t5", "/normalizer/normalizers/0/precompiled_charsmap", json!("AAAB"), "not SentencePiece's map"),
    ] {
        assert_refused(name, pointer, value, wanted);
    }
}

#[test]
fn patterns_that_would_match_otherwise_are_named() {
    for (pattern, wanted) in [
        (r"\p{L}++", r"`\p{L}++`"),
        (r"(?<=a)b", "`(?<=`"),
        (r"a(?!bc)", "looking ahead at `bc`"),
        (r"^a", "`^`"),
        (r"\w+", r"`\w`"),
        (r"[[:alpha:]]", "`[:`"),
        (r"(?i:ss)", "`(?i:ss)`"),
        (r"(?m:.)", "`(?m:.)`"),
        (r"a*", "matching the empty text"),
        (r"\p{Nothing}", r"`\p{Nothing}`"),
        (r"(a", "unclosed group"),
        (r"(a{999}){999}", "more than 4096 parts"),
        (r"[ab]*a[ab]{20}", "more than 1024 states"),
    ] {
        assert_refused("gpt-4o", "/pre_tokenizer/pretokenizers/0/pattern/Regex", json!(pattern), wanted);
    }
}

/// Of every value, but only the first few of a vocabulary or of the merges.
fn pointers(value: &Value, own: String) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(all) => all.iter().enumerate().map(|(n, child)| (n.to_string(), child)).collect(),
        Value::Object(all) => {
            all.iter().map(|(key, child)| (key.replace('~', "~0").replace('/', "~1"), child)).collect()
        }
        _ => Vec::new(),
    };
    let most = if children.len() > 12 || own == "/added_tokens" { 1 } else { 12 };
    let below = children.into_iter().take(most).flat_map(|(key, child)| pointers(child, format!("{own}/{key}")));
    below.chain([own.clone()]).collect()
}

#[test]
fn a_damaged_file_is_an_error_or_a_tokenizer_that_runs() {
    let (mut refused, mut taken) = (0, 0);
    let mut damages =
        [json!(null), json!(""), json!(-1), json!([[]]), json!(2), json!({}), json!("é")].into_iter().cycle();
    for name in ["llama-3", "mistral", "t5"] {
        let whole = &case(name).recorded["tokenizer"];
        for pointer in pointers(whole, String::new()) {
            let mut file = whole.clone();
            *file.pointer_mut(&pointer).unwrap() = damages.next().unwrap();
            match Tokenizer::compile(&file) {
                Ok(tokenizer) => taken += ids_of(&tokenizer, "the é 世<s>", 0..0).len().min(1),
                Err(error) => refused += usize::from(error.contains("\n  help: ")),
            }
        }
    }
    assert!(refused > 100 && taken > 10, "{refused} refused, {taken} taken");
}
