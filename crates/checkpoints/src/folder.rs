//! Reads a Hugging Face folder. Its weights are mapped, not copied.

use crate::{Result, Store, has_builder, word_list};
use bytes::Bytes;
use modelc_frontend::{read_json, read_safetensors};
use modelc_ir::ElementType::{BF16, F16};
use modelc_ir::{Narrow, Tensor};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
/// In the order in which they are looked for.
pub const ONNX_FILES: [&str; 6] = [
    "onnx/decoder_model_merged.onnx",
    "onnx/model.onnx",
    "decoder_model_merged.onnx",
    "model.onnx",
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
];
const PARTS: [&str; 4] =
    ["preprocessor_config.json", "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"];

/// The folder that the path stands for. Links stay as they are, since a hub's cache links each file to a blob.
pub(crate) fn around(path: &Path) -> Option<PathBuf> {
    let is_inside = !path.is_dir()
        && path.file_name().is_some_and(|name| [CONFIG, WEIGHTS, INDEX].contains(&&*name.to_string_lossy()));
    let folder = if is_inside { path.parent()? } else { path };
    // A net.json may have any name.
    let is_net_json =
        || std::fs::read(path).is_ok_and(|bytes| read_json(&bytes).is_ok_and(|json| !json["modelc"].is_null()));
    (folder.join(CONFIG).is_file() && !(path.ends_with(CONFIG) && is_net_json())).then(|| folder.to_owned())
}

/// Where an ONNX file is to be used, that is the store's first file, and the only tensors are those of Dense modules.
pub(crate) fn read(root: &Path) -> Result<Store> {
    let mut folder = Folder { root, files: Vec::new() };
    let config = folder.object(CONFIG)?;
    let has_weights = root.join(WEIGHTS).exists() || root.join(INDEX).exists();
    let onnx = ONNX_FILES.iter().map(|name| root.join(name)).find(|path| path.exists());
    let mut tensors = BTreeMap::new();
    match onnx {
        Some(onnx) if !has_weights || !has_builder(&config) => folder.files.push(onnx),
        _ if !has_builder(&config) => return Err(no_builder(&config)),
        _ if !config["quantization_config"].is_null() => {
            return Err("the config key \"quantization_config\" is not supported\n  \
                help: take the model with float weights and give --weights int4, or take its GGUF file"
                .into());
        }
        _ => tensors = folder.tensors("")?,
    }
    folder.files.rotate_left(1);

    let mut parts = BTreeMap::new();
    for name in PARTS {
        parts.extend(folder.json(name)?.map(|part| (name.to_owned(), part)));
    }
    let modules = parts.get("modules.json").and_then(Value::as_array).cloned().unwrap_or_default();
    for path in modules.iter().filter_map(|module| module["path"].as_str()).filter(|path| !path.is_empty()) {
        let name = format!("{path}/{CONFIG}");
        let Some(part) = folder.json(&name)? else { continue };
        if !part["in_features"].is_null() && !parts.contains_key(&name) {
            let own = folder.tensors(&format!("{path}/"))?;
            tensors.extend(own.into_iter().map(|(name, tensor)| (format!("{path}.{name}"), tensor)));
        }
        parts.insert(name, part);
    }
    let tokenizer_config = folder.tokenizer_config()?;
    Ok(Store {
        tokenizer: folder.tokenizer(&config, &tokenizer_config)?,
        config,
        tensors,
        tokenizer_config,
        generation_config: folder.object("generation_config.json")?,
        parts,
        asks_for_bytes: false,
        files: folder.files,
    })
}

pub(crate) fn no_builder(config: &Value) -> String {
    let what = match (&config["model_type"], &config["auto_map"]) {
        (Value::Null, _) => "the config lacks the key \"model_type\"".into(),
        (family, Value::Null) => format!("the config key \"model_type\" is {family}, which modelc has no builder for"),
        _ => "the config key \"auto_map\" says that the model has Python code of its own".into(),
    };
    format!(
        "{what}, and there is no onnx/model.onnx\n  help: export it with `optimum-cli export onnx`. \
         Llama, Mistral, Qwen 2 and 3, SmolLM, Gemma 3, BERT, DistilBERT, RoBERTa, XLM-R and Whisper need no export"
    )
}

struct Folder<'a> {
    root: &'a Path,
    /// Those that were read.
    files: Vec<PathBuf>,
}

impl Folder<'_> {
    /// None if there is no such file.
    fn bytes(&mut self, name: &str) -> Result<Option<Bytes>> {
        let is_inside =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        // A build script tells Cargo of each file in a line.
        if !is_inside || name.contains(char::is_control) {
            return Err(format!("the file {name:?} is outside the folder\n  help: name it by a relative path"));
        }
        let path = self.root.join(name);
        let bytes = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            Ok(about) if !about.is_file() => return Err(format!("{name} is not a plain file")),
            _ => map(&path).map_err(|error| format!("{name}: {error}\n  help: download or copy the folder again"))?,
        };
        self.files.push(path);
        Ok(Some(bytes))
    }

    fn json(&mut self, name: &str) -> Result<Option<Value>> {
        self.bytes(name)?.map(|bytes| read_json(&bytes).map_err(|error| format!("{name}: {error}"))).transpose()
    }

    /// Null if there is no such file.
    fn object(&mut self, name: &str) -> Result<Value> {
        match self.json(name)? {
            Some(other) if !other.is_object() => Err(format!("{name} is not a JSON object")),
            object => Ok(object.unwrap_or_default()),
        }
    }

    fn tokenizer(&mut self, config: &Value, settings: &Value) -> Result<Value> {
        if let Some(bytes) = self.bytes("tokenizer.json")? {
            return tokenizer_in(&bytes);
        }
        let Some(bytes) = self.bytes("vocab.txt")? else { return Ok(Value::Null) };
        let words = str::from_utf8(&bytes).map_err(|error| format!("vocab.txt: {error}"))?;
        word_list::tokenizer(words, config, settings, &self.object("added_tokens.json")?)
    }

    fn tokenizer_config(&mut self) -> Result<Value> {
        let mut config = self.object("tokenizer_config.json")?;
        for (key, token) in self.object("special_tokens_map.json")?.as_object().into_iter().flatten() {
            if config[key].is_null() {
                config[key] = token.clone();
            }
        }
        if let Some(bytes) = self.bytes("chat_template.jinja")? {
            let template = str::from_utf8(&bytes).map_err(|error| format!("chat_template.jinja: {error}"))?;
            config["chat_template"] = template.into();
        }
        Ok(config)
    }

    /// `within` is empty or ends with a slash.
    fn tensors(&mut self, within: &str) -> Result<BTreeMap<String, Tensor>> {
        if let Some(tensors) = self.archive(&format!("{within}{WEIGHTS}"))? {
            return Ok(tensors);
        }
        let index = self.object(&format!("{within}{INDEX}"))?;
        if index.is_null() {
            return Err(self.no_weights(within));
        }
        let places =
            index["weight_map"].as_object().filter(|map| !map.is_empty() && map.values().all(Value::is_string));
        let places = places.ok_or_else(|| format!("{INDEX} has no \"weight_map\" from tensors to files"))?;
        let (mut tensors, index_file) = (BTreeMap::new(), self.files.pop());
        for shard in BTreeSet::from_iter(places.values().filter_map(Value::as_str)) {
            let missing = || format!("{INDEX} names {shard:?}, which is missing\n  help: download every shard");
            for (name, tensor) in self.archive(&format!("{within}{shard}"))?.ok_or_else(missing)? {
                if tensors.insert(name.clone(), tensor).is_some() {
                    return Err(format!("the tensor {name:?} is in several shards\n  help: save the model again"));
                }
            }
        }
        self.files.extend(index_file);
        Ok(tensors)
    }

    fn archive(&mut self, name: &str) -> Result<Option<BTreeMap<String, Tensor>>> {
        let Some(bytes) = self.bytes(name)? else { return Ok(None) };
        let tensors = read_safetensors(&bytes).map_err(|error| format!("{name}: {error}"))?;
        Ok(Some(tensors.into_iter().map(|(key, tensor)| (key, as_floats(tensor))).collect()))
    }

    fn no_weights(&self, within: &str) -> String {
        let has = |name| self.root.join(format!("{within}{name}")).exists();
        match has("pytorch_model.bin") || has("pytorch_model.bin.index.json") {
            true => format!(
                "its weights are only in {within}pytorch_model.bin, a Python pickle, which modelc does not read\n  \
                 help: load the model in transformers and call save_pretrained, which writes {WEIGHTS}"
            ),
            false => format!("it has no {within}{WEIGHTS} and no onnx/model.onnx\n  help: download the weights too"),
        }
    }
}

/// The file is written by programs, and too large for the lenient parser.
pub(crate) fn tokenizer_in(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).map_err(|error| {
        format!("tokenizer.json is not valid JSON: {error}\n  help: download it again, or run `git lfs pull`")
    })
}

pub(crate) fn map(path: &Path) -> std::io::Result<Bytes> {
    // SAFETY: nothing here writes the file. As with any mapped weights, no other program may while it is open.
    unsafe { memmap2::Mmap::map(&File::open(path)?) }.map(Bytes::from_owner)
}

/// Halves become `F32`, and stay stored as they are if they are all finite.
pub(crate) fn as_floats(tensor: Tensor) -> Tensor {
    let exponents: u64 = match tensor.ty() {
        F16 => 0x7c00_7c00_7c00_7c00,
        BF16 => 0x7f80_7f80_7f80_7f80,
        _ => return tensor,
    };
    // Four at a time, in a plain loop, since build scripts run this unoptimised. A full exponent carries into the sign.
    let (ones, (words, rest)) = (exponents & !(exponents << 1), tensor.bytes().as_chunks());
    let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let (mut carries, mut n) = ((last & exponents) + ones, 0);
    while n < words.len() {
        carries |= (u64::from_le_bytes(words[n]) & exponents) + ones;
        n += 1;
    }
    let floats = Tensor::from(Narrow::Half(tensor));
    if carries & 0x8000_8000_8000_8000 == 0 { floats } else { floats.plain() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_finite_halves_stay_narrow() {
        for (ty, largest, infinity) in [(F16, 0xfbff, 0x7c00), (BF16, 0xff7f, 0xff80)] {
            for place in 0..8 {
                let bits = (0..7).flat_map(|n| u16::to_le_bytes(if n == place { infinity } else { largest }));
                let floats = as_floats(Tensor::from_bytes(ty, [7], Vec::from_iter(bits)).unwrap());
                assert_eq!(floats.narrow().is_some(), place == 7, "{ty} at {place}");
            }
        }
    }
}
