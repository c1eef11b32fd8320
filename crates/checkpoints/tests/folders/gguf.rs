//! GGUF files, which `fixtures/checkpoints/record_gguf.py` saves with llama.cpp's converter.

use crate::reading::refuses;
use crate::{check, fixture, last_graph};
use modelc_checkpoints::{Checkpoint, Task, open};
use serde_json::json;
use std::fs;
use tempfile::NamedTempFile;

fn bytes(name: &str) -> Vec<u8> {
    fs::read(fixture(&format!("gguf-{name}/model.gguf"))).unwrap()
}

fn file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

/// With other bytes at an offset from the start of a text.
fn patched(name: &str, text: &str, offset: usize, new: &[u8]) -> NamedTempFile {
    let mut bytes = bytes(name);
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[at + offset..][..new.len()].copy_from_slice(new);
    file(&bytes)
}

fn stops(checkpoint: &Checkpoint) -> &[u32] {
    let Task::Generate(decoder) = &checkpoint.task else { panic!("it does not generate") };
    &decoder.stops
}

#[test]
fn each_architecture_answers_as_the_model_that_was_converted() {
    for name in ["llama", "mistral", "qwen2", "qwen3", "smollm3", "gemma3"] {
        check(fixture(&format!("gguf-{name}")));
    }
}

#[test]
fn every_type_has_the_values_that_gguf_py_reads_and_stays_narrow() {
    let graph = last_graph(&check(fixture("gguf-quantized")));
    let weights =
        graph.values.iter().filter(|value| value.name.as_ref().is_some_and(|name| name.ends_with("_proj.weight")));
    let mut bits = Vec::from_iter(weights.map(|value| value.constant.as_ref().unwrap().narrow().unwrap().bits()));
    bits.sort();
    assert_eq!(bits, [2, 3, 4, 4, 4, 4, 5, 5, 5, 5, 6, 8, 16, 16]);
}

#[test]
fn sentencepiece_becomes_merges_in_the_order_of_the_scores() {
    let checkpoint = open(file(&bytes("mistral")).path(), None).unwrap();
    let tokenizer = &checkpoint.tokenizer;
    let merges = json!([["▁", "a"], ["b", "c"], ["a", "b"], ["▁a", "b"], ["▁", "ab"], ["ab", "c"], ["a", "bc"]]);
    assert_eq!(tokenizer["model"]["merges"], merges);
    assert_eq!(tokenizer["post_processor"]["special_tokens"]["<s>"]["ids"], json!([1]));
    let added =
        tokenizer["added_tokens"].as_array().unwrap().iter().map(|token| json!([token["id"], token["special"]]));
    assert_eq!(json!(Vec::from_iter(added)), json!([[0, true], [1, true], [2, true], [13, false]]));
    assert_eq!(stops(&checkpoint), [13, 2]);
}

#[test]
fn a_byte_level_vocabulary_keeps_its_merges_template_and_stops() {
    let checkpoint = open(file(&bytes("qwen2")).path(), None).unwrap();
    assert_eq!(checkpoint.tokenizer["model"]["merges"], json!([["a", "b"], ["Ġ", "ab"]]));
    assert_eq!(checkpoint.tokenizer["model"]["vocab"].as_object().unwrap().len(), 9);
    assert_eq!(checkpoint.tokenizer["post_processor"]["special_tokens"], json!({}));
    let config = json!({"bos_token": null, "eos_token": "<|a|>", "chat_template": "{{ messages[0].content }}"});
    assert_eq!((&checkpoint.tokenizer_config, stops(&checkpoint)), (&config, &[7, 8][..]));
}

#[test]
fn what_is_not_understood_is_refused_by_name() {
    // A text follows its key after its type and its length. A matrix's type follows its rank and its two sizes.
    let (text, ty) = (4 + 8, 4 + 2 * 8);
    let cases: [(&str, usize, &[u8], &str); 9] = [
        ("GGUF", 4, &[1], "version 1"),
        ("GGUF", 4, &[0, 0, 0, 3], "big-endian"),
        ("GGUF", 8, &[255; 8], "tensors, and the limit is"),
        ("general.architecture", 20 + text, b"mamba", "\"general.architecture\" is \"mamba\""),
        ("tokenizer.ggml.pre", 18 + text, b"other", "\"tokenizer.ggml.pre\" is \"other\""),
        ("llama.rope.freq_base", 0, b"llama.rope.something", "\"llama.rope.something\""),
        ("llama.rope.dimension_count", 26 + 4, &[4], "\"llama.rope.dimension_count\" is 4"),
        ("blk.0.attn_q.weight", 19 + ty, &[20], "\"blk.0.attn_q.weight\" is of the type IQ4_NL"),
        ("blk.0.ffn_up.weight", 6, b"ssm_in", "no tensor \"blk.0.ssm_in.weight\""),
    ];
    for (place, offset, new, words) in cases {
        refuses(patched("quantized", place, offset, new), words);
    }
    refuses(patched("llama", "llama.vocab_size", 0, b"llama.vocab_siz\xff"), "not UTF-8");
}

#[test]
fn a_damaged_file_is_an_error() {
    let whole = bytes("quantized");
    for len in (4..2500).step_by(23).chain([whole.len() / 2, whole.len() - 64]) {
        refuses(file(&whole[..len]), "not a whole GGUF file");
    }
    let mut infinite = whole.clone();
    infinite[whole.len() / 10..].fill(0x7c);
    refuses(file(&infinite), "is not finite");
    let small = bytes("mistral");
    let opens = |at: &usize| {
        let mut bytes = small.clone();
        bytes[*at] ^= 0x80;
        open(file(&bytes).path(), None).is_ok()
    };
    let places = (4..2400).step_by(5);
    assert!(places.clone().filter(opens).count() < places.count() / 2);
}
