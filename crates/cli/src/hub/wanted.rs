//! Which files of a repository to download. Most hold the same weights in several formats.

use anyhow::{Context, Result, bail, ensure};
use modelc_checkpoints::{ONNX_FILES, has_builder};
use serde_json::Value;

const SHOWN: usize = 30;
/// Beside the configs.
const SETTINGS: [&str; 7] = [
    "tokenizer.json",
    "vocab.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "modules.json",
    "config_sentence_transformers.json",
];

fn choices(listed: &[String]) -> String {
    let is_model =
        |name: &&String| [".gguf", ".onnx", ".tflite", "tokenizer.json"].iter().any(|end| name.ends_with(end));
    match Vec::from_iter(listed.iter().filter(is_model).take(SHOWN).map(String::as_str)).join(", ") {
        names if names.is_empty() => String::new(),
        names => format!("\n  help: add one of these, as in hf:OWNER/NAME/FILE: {names}"),
    }
}

pub fn config(listed: &[String]) -> Result<&String> {
    listed
        .iter()
        .find(|name| *name == "config.json")
        .with_context(|| format!("it has no config.json{}", choices(listed)))
}

/// The file last, after any that hold its weights.
pub fn with_file(listed: &[String], file: &str) -> Result<Vec<String>> {
    ensure!(listed.iter().any(|name| name == file), "it has no file {file:?}{}", choices(listed));
    let others = listed.iter().filter(|name| *name != file && name.starts_with(file));
    Ok(others.cloned().chain([file.into()]).collect())
}

pub fn of_checkpoint(listed: &[String], config: &Value) -> Result<Vec<String>> {
    // sentence-transformers keeps its modules in numbered folders.
    let own_name = |path: &str| match path.split_once('/') {
        Some((folder, name)) if folder.starts_with(|first: char| first.is_ascii_digit()) => name.to_owned(),
        _ => path.to_owned(),
    };
    let is_setting = |name: &str| !name.contains('/') && (name.ends_with("config.json") || SETTINGS.contains(&name));
    let is_weights = |name: &str| name.starts_with("model") && name.contains(".safetensors") && !name.contains('/');
    let of_modules = |path: &&String| is_setting(&own_name(path)) || path.contains('/') && is_weights(&own_name(path));
    let own_weights = Vec::from_iter(listed.iter().filter(|name| is_weights(name)).cloned());
    let onnx = ONNX_FILES.into_iter().find(|file| listed.iter().any(|name| name == file));
    let weights = match onnx {
        _ if has_builder(config) && !own_weights.is_empty() => own_weights,
        Some(file) => with_file(listed, file)?,
        None if listed.iter().any(|name| name.ends_with(".gguf")) => {
            bail!("its weights are in GGUF files{}", choices(listed))
        }
        // Reading the folder says what is missing.
        None => Vec::new(),
    };
    Ok(listed.iter().filter(of_modules).cloned().chain(weights).collect())
}
