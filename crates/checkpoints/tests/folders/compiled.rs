//! The graphs have the forms that the passes make fast and small.

use crate::{fixture, last_graph};
use modelc_checkpoints::open;
use modelc_passes::{Narrowing, Options, Precision, compile};

/// The graph before it becomes a program, and the names of the stored weights.
fn compiled(name: &str, narrowing: Narrowing) -> (String, Vec<String>) {
    let (graph, mut text) = (last_graph(&open(&fixture(name), None).unwrap()), String::new());
    let compiled = compile(graph, &Options { narrowing, ..Options::default() }, &mut |pass, graph| {
        if pass == "choose-layouts" {
            text = graph.to_string();
        }
    });
    let weights = compiled.unwrap().data.into_iter().filter(|entry| entry.kind == "weight");
    (text, weights.map(|entry| entry.name).collect())
}

#[test]
fn attention_is_fused_halves_stay_halves_and_a_tied_embedding_is_stored_once() {
    for name in ["llama", "gemma3"] {
        let (text, weights) = compiled(name, Narrowing::default());
        assert_eq!(text.matches("= attention{").count(), 2, "{text}");
        assert!(!text.contains("seq, past+seq]"), "a mask or the scores are stored: {text}");
        // Every product's weights, and the table.
        assert_eq!(text.matches(" in 16 bits").count(), text.matches("= matmul(").count() + 1, "{text}");
        assert_eq!(weights.iter().filter(|name| name.contains("embed_tokens")).count(), 1, "{weights:?}");
    }
}

#[test]
fn layers_are_kept_float_by_transformers_names() {
    let exempt = vec!["model.layers.1.*".into()];
    let (text, _) = compiled("llama", Narrowing { precision: Some(Precision::Int8), exempt, ..Narrowing::default() });
    assert!(text.contains("in 8 bits  # model.layers.0.self_attn.o_proj.weight"), "{text}");
    assert!(text.contains("in 16 bits  # model.layers.1.self_attn.o_proj.weight"), "{text}");
}

#[test]
fn quantized_weights_keep_their_size_and_a_tied_table_is_stored_once() {
    let path = fixture("gguf-quantized/model.gguf");
    for rounds_activations in [false, true] {
        let options =
            Options { narrowing: Narrowing { rounds_activations, ..Narrowing::default() }, ..Options::default() };
        let compiled = compile(last_graph(&open(&path, None).unwrap()), &options, &mut |_, _| {}).unwrap();
        let weights = compiled.data.iter().filter(|entry| entry.kind == "weight");
        // The table is a tenth of the file, and any matrix in floats would add a quarter.
        let (stored, given) =
            (weights.map(|entry| entry.bytes).sum::<usize>(), path.metadata().unwrap().len() as usize);
        assert!(stored < given + given / 25, "{stored} bytes for a file of {given}");
    }
}
