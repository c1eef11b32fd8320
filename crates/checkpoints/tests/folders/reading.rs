//! Which files are read, and what is refused.

use crate::{changed, check, copy, fixture, json};
use modelc_checkpoints::{Task, is_checkpoint, open};
use modelc_frontend::Size;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

#[track_caller]
pub fn refuses(folder: impl AsRef<Path>, words: &str) {
    let error = open(folder.as_ref(), None).err().unwrap_or_else(|| panic!("it was accepted despite {words}"));
    assert!(error.contains(words), "{words} is not in: {error}");
}

#[test]
fn a_folder_is_known_by_itself_or_by_its_main_files() {
    for path in ["llama", "llama/config.json", "llama/model.safetensors", "mistral/model.safetensors.index.json"] {
        assert!(is_checkpoint(&fixture(path)), "{path}");
        assert!(open(&fixture(path), None).unwrap().files[0].extension().is_some_and(|end| end == "safetensors"));
    }
    for path in ["", "llama/expected.json", "gpt2-onnx/onnx/model.onnx", "../digits/digits.safetensors"] {
        assert!(!is_checkpoint(&fixture(path)), "{path}");
    }
}

#[cfg(unix)]
#[test]
fn files_may_be_links_as_in_a_hubs_cache() {
    let cache = tempfile::tempdir().unwrap();
    let snapshot = cache.path().join("snapshot");
    fs::create_dir(&snapshot).unwrap();
    for (number, file) in fs::read_dir(fixture("mistral")).unwrap().map(Result::unwrap).enumerate() {
        fs::copy(file.path(), cache.path().join(number.to_string())).unwrap();
        std::os::unix::fs::symlink(format!("../{number}"), snapshot.join(file.file_name())).unwrap();
    }
    assert!(check(&snapshot).files.iter().all(|file| file.starts_with(&snapshot)));
    open(&snapshot.join("config.json"), None).unwrap();
}

#[test]
fn the_hash_follows_the_weights_and_the_config() {
    let hash = |folder: &Path| open(folder, None).unwrap().entries[0].1.hash();
    let (own, folder) = (hash(&fixture("llama")), copy("llama"));
    assert_eq!(hash(folder.path()), own);
    let mut weights = fs::read(folder.path().join("model.safetensors")).unwrap();
    *weights.last_mut().unwrap() ^= 1;
    fs::write(folder.path().join("model.safetensors"), weights).unwrap();
    assert_ne!(hash(folder.path()), own);
    assert_ne!(hash(changed("llama", "config.json", &json!({"rms_norm_eps": 0.1})).path()), own);
}

#[test]
fn the_context_is_the_models_own_up_to_a_limit() {
    let long = changed("llama", "config.json", &json!({"max_position_embeddings": 8192}));
    let dims = |context| open(long.path(), context).map(|checkpoint| checkpoint.dims);
    let ranges = |seq, past| Ok(vec![("seq".into(), Size::Range(1..=seq)), ("past".into(), Size::Range(0..=past))]);
    assert_eq!(dims(None), ranges(128, 2047));
    assert_eq!(dims(Some(8192)), ranges(128, 8191));
    assert_eq!(dims(Some(10)), ranges(10, 9));
    assert!(dims(Some(8193)).unwrap_err().contains("more than the model's own 8192"));
    assert!(dims(Some(0)).unwrap_err().contains("at least 2"));
    assert!(matches!(open(&fixture("bert-sentences"), Some(20)).unwrap().task, Task::Embed { context: 20, .. }));
}

#[test]
fn the_tokenizer_gets_its_template_and_its_casing() {
    let folder = changed("bert-sentences", "sentence_bert_config.json", &json!({"do_lower_case": true}));
    fs::write(folder.path().join("tokenizer.json"), r#"{"normalizer": {"type": "NFC"}}"#).unwrap();
    fs::write(folder.path().join("tokenizer_config.json"), r#"{"chat_template": "old"}"#).unwrap();
    fs::write(folder.path().join("chat_template.jinja"), "new").unwrap();
    let checkpoint = open(folder.path(), None).unwrap();
    assert_eq!(checkpoint.tokenizer["normalizer"]["normalizers"], json!([{"type": "Lowercase"}, {"type": "NFC"}]));
    assert_eq!(checkpoint.tokenizer_config["chat_template"], "new");
}

#[test]
fn a_key_that_may_change_the_result_is_refused_by_name() {
    let cases = [
        ("llama", "config.json", "attention_sinks", json!(4)),
        ("llama", "config.json", "output_multiplier", json!(0.5)),
        ("llama", "config.json", "pruned_heads", json!({"0": [1]})),
        ("llama", "config.json", "sliding_window", json!(4)),
        ("llama", "config.json", "hidden_act", json!("xielu")),
        ("llama", "config.json", "partial_rotary_factor", json!(0.5)),
        ("llama", "config.json", "rope_interleaved", json!(true)),
        ("llama", "config.json", "num_key_value_heads", json!(3)),
        ("llama", "config.json", "quantization_config", json!({"bits": 4})),
        ("llama", "config.json", "auto_map", json!({"AutoModel": "own.Model"})),
        ("llama", "config.json", "model_type", json!("mamba")),
        ("llama", "config.json", "architectures", json!(["LlamaForSequenceClassification"])),
        ("qwen2", "config.json", "layer_types", json!(["full_attention", "linear_attention"])),
        ("gemma3", "config.json", "attn_logit_softcapping", json!(50)),
        ("gemma3", "config.json", "use_bidirectional_attention", json!(true)),
        ("bert-tokens", "config.json", "position_embedding_type", json!("relative_key")),
        ("bert-tokens", "config.json", "is_decoder", json!(true)),
        ("bert-tokens", "config.json", "architectures", json!(["BertForQuestionAnswering"])),
        ("bert-tokens", "config.json", "id2label", json!({"0": "a", "2": "b"})),
        ("bert-sentences", "1_Pooling/config.json", "pooling_mode", json!("attention")),
        ("bert-sentences", "2_Dense/config.json", "use_residual", json!(true)),
        ("bert-sentences", "config_sentence_transformers.json", "truncate_dim", json!(2)),
        ("whisper", "config.json", "scale_embedding", json!(true)),
        ("whisper", "preprocessor_config.json", "dither", json!(0.1)),
        ("whisper", "generation_config.json", "lang_to_id", Value::Null),
    ];
    for (name, file, key, value) in cases {
        refuses(changed(name, file, &json!({key: value})), &format!("{key:?}"));
    }
    refuses(changed("llama", "config.json", &json!({"rope_scaling": {"type": "longrope"}})), "longrope");
    refuses(changed("llama", "config.json", &json!({"rope_scaling": {"mrope_section": [2]}})), "mrope_section");
    check(changed("llama", "config.json", &json!({"unsloth_fixed": true, "torch_dtype": "float16", "new": null})));
}

#[test]
fn tensors_must_be_those_that_the_config_describes() {
    let with = |changes| changed("llama", "config.json", &changes);
    refuses(with(json!({"num_hidden_layers": 3})), "lacks the tensor \"model.layers.2.");
    refuses(with(json!({"tie_word_embeddings": false})), "lacks the tensor \"lm_head.weight\"");
    refuses(with(json!({"num_hidden_layers": 1})), "no use for the tensor \"model.layers.1.");
    refuses(with(json!({"mlp_bias": false})), "no use for the tensor \"model.layers.0.mlp.down_proj.bias\" and 5 more");
    refuses(with(json!({"intermediate_size": 13})), "is [12, 16], but the config makes it [13, 16]");
}

#[test]
fn no_value_of_any_key_panics() {
    let files = ["qwen3/config.json", "gemma3/config.json", "roberta-masked/config.json", "whisper/config.json"];
    for (name, file) in
        files.into_iter().chain(["whisper/preprocessor_config.json"]).filter_map(|path| path.split_once('/'))
    {
        let folder = copy(name);
        let (path, mut refused) = (folder.path().join(file), 0);
        let own = json(&path);
        for key in own.as_object().unwrap().keys() {
            for value in
                [json!(0), json!(1), json!(-1), json!(u64::MAX), json!(1e300), json!("x"), json!([]), Value::Null]
            {
                let mut config = own.clone();
                config[key] = value;
                fs::write(&path, config.to_string()).unwrap();
                refused += usize::from(open(folder.path(), None).is_err());
            }
        }
        assert!(refused > 20, "{name}: {refused}");
    }
}

#[test]
fn damaged_and_missing_files_are_named() {
    let folder = copy("llama");
    let weights = folder.path().join("model.safetensors");
    fs::write(&weights, &fs::read(&weights).unwrap()[..9000]).unwrap();
    refuses(&folder, "model.safetensors: it is not a whole safetensors file");
    fs::write(&weights, "version https://git-lfs.github.com/spec/v1").unwrap();
    refuses(&folder, "git lfs pull");
    fs::write(&weights, "").unwrap();
    refuses(&folder, "it is empty");
    fs::rename(&weights, folder.path().join("pytorch_model.bin")).unwrap();
    refuses(&folder, "save_pretrained");
    fs::write(folder.path().join("config.json"), "{\n\"a\" 1}").unwrap();
    refuses(&folder, "config.json: line 2");

    let index = |shard| changed("mistral", "model.safetensors.index.json", &json!({"weight_map": {"a": shard}}));
    refuses(index("other.safetensors"), "\"other.safetensors\", which is missing");
    refuses(index("../other.safetensors"), "outside the folder");
    let folder = copy("bert-sentences");
    fs::remove_dir_all(folder.path().join("1_Pooling")).unwrap();
    refuses(folder, "lacks \"1_Pooling/config.json\"");
}
