//! Each family gives what transformers gives.

use crate::{changed, check, check_with, fixture, json};
use modelc_checkpoints::{Task, open};
use modelc_frontend::ImportOptions;
use modelc_ir::Tensor;
use serde_json::json;

#[test]
fn decoders_prefill_and_then_use_their_cache() {
    for name in ["llama", "mistral", "qwen2", "qwen3", "smollm3", "gemma3", "gpt2-onnx"] {
        let Task::Generate(decoder) = check(fixture(name)).task else { panic!("{name} does not generate") };
        assert_eq!((decoder.vocabulary, decoder.stops), (24, vec![2]), "{name}");
    }
}

#[test]
fn configs_in_the_form_of_transformers_4_mean_the_same() {
    let mut scaling = json(&fixture("qwen3/config.json"))["rope_parameters"].take();
    let theta = scaling["rope_theta"].take();
    scaling["type"] = scaling["rope_type"].take();
    let cases = [
        ("qwen3", json!({"rope_parameters": null, "rope_scaling": scaling, "rope_theta": theta})),
        ("qwen2", json!({"layer_types": null})),
        ("smollm3", json!({"layer_types": null, "no_rope_layers": null})),
        (
            "gemma3",
            json!({
                "layer_types": null, "sliding_window_pattern": 2, "rope_parameters": null,
                "rope_scaling": {"rope_type": "linear", "factor": 2},
            }),
        ),
    ];
    for (name, changes) in cases {
        check(changed(name, "config.json", &changes));
    }
}

#[test]
fn gemma_is_found_in_the_config_of_a_model_that_also_sees() {
    let (folder, text) = (crate::copy("gemma3"), json(&fixture("gemma3/config.json")));
    let config = json!({"model_type": "gemma3", "text_config": text, "vision_config": {}, "image_token_index": 23});
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    check(folder);
}

#[test]
fn encoders_embed() {
    let cases = [
        ("bert-sentences", 16, 5),
        ("roberta-masked", 18, 16),
        ("qwen3-sentences", 16, 16),
        ("gemma3-sentences", 16, 16),
        ("electra-onnx", 20, 16),
    ];
    for (name, own_context, own_len) in cases {
        let Task::Embed { context, len } = check(fixture(name)).task else { panic!("{name} does not embed") };
        assert_eq!((context, len), (own_context, own_len), "{name}");
    }
}

#[test]
fn older_pooling_flags_mean_the_same() {
    let mut flags = json!({"pooling_mode": null, "word_embedding_dimension": 16});
    for name in ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"] {
        flags[format!("pooling_mode_{name}")] = true.into();
    }
    check(changed("bert-sentences", "1_Pooling/config.json", &flags));
}

#[test]
fn heads_classify() {
    let cases = [
        ("bert-reranker", "LABEL_0", false),
        ("bert-tokens", "no perhaps yes", true),
        ("distilbert-classes", "no perhaps yes", false),
        ("roberta-regression", "LABEL_0", false),
        ("xlm-roberta-tags", "no perhaps yes", false),
    ];
    for (name, own_labels, each) in cases {
        let Task::Classify { labels, is_for_each_token, .. } = check(fixture(name)).task else { panic!("{name}") };
        assert_eq!((&*labels.join(" "), is_for_each_token), (own_labels, each), "{name}");
    }
}

#[test]
fn whisper_decodes_what_it_encoded_from_samples() {
    let sample = |n: i32| if n < 12_000 { (0.5 * (f64::from(n * n) / 8000.0).sin()) as f32 } else { 0.0 };
    let encode = open(&fixture("whisper"), None).unwrap().entries[0].1.import(&ImportOptions::default()).unwrap();
    let cross = modelc_eval::run(&encode.graph, &[Tensor::new([1, 16_000], (0..16_000).map(sample).collect())]);
    let Task::Transcribe(decoder, speech) = check_with(&fixture("whisper"), &cross.unwrap()).task else { panic!() };
    assert_eq!((decoder.context, decoder.stops), (16, vec![10]));
    assert_eq!((speech.sample_rate, speech.window, speech.samples_per_timestamp), (16_000, 16_000, 320));
    assert_eq!((speech.start, speech.transcribe, speech.no_timestamps), (11, Some(15), 16));
    assert_eq!(speech.languages, [("de".into(), 13), ("en".into(), 12)]);
    assert_eq!((speech.suppressed, speech.suppressed_at_first), (vec![1, 2], vec![10]));
    assert_eq!(speech.latest_first_timestamp, 3);
}
