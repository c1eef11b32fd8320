//! Published checkpoints: a Hugging Face folder or a GGUF file becomes models with the fixed signatures of a [`Task`].

mod attention;
mod bert;
mod config;
mod folder;
mod gguf;
mod llama;
mod lone_tokenizer;
mod mel;
mod net;
mod published;
mod rope;
mod scores;
mod sentences;
mod whisper;
mod word_list;

pub use folder::ONNX_FILES;

use modelc_frontend::{Model, Size};
use modelc_ir::Tensor;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Says where, what is wrong, and on a line that starts with `  help: ` what to do.
pub type Result<T> = std::result::Result<T, String>;

/// What a checkpoint holds, in the form of a Hugging Face folder, whatever its own.
#[derive(Default)]
pub struct Store {
    pub config: Value,
    /// By transformers' names, with a row for each output. All are `F32`, and keep any narrow form that the file has.
    pub tensors: BTreeMap<String, Tensor>,
    /// The contents of `tokenizer.json`. Like the next two, it is null if there is none.
    pub tokenizer: Value,
    /// With any `chat_template.jinja` as its `chat_template`.
    pub tokenizer_config: Value,
    pub generation_config: Value,
    /// Other JSON files by their paths in the folder: `preprocessor_config.json`, and those of sentence-transformers.
    pub parts: BTreeMap<String, Value>,
    /// Its weights are integers that are meant to meet rounded activations.
    pub asks_for_bytes: bool,
    /// Every file that was read, the one with the weights first.
    pub files: Vec<PathBuf>,
}

pub struct Checkpoint {
    pub task: Task,
    /// One model with an empty name, or several entry points.
    pub entries: Vec<(String, Model)>,
    /// What `--dim` and `--state` must be for them.
    pub dims: Vec<(String, Size)>,
    pub states: Vec<(String, String)>,
    /// As in [`Store`].
    pub tokenizer: Value,
    pub tokenizer_config: Value,
    pub files: Vec<PathBuf>,
}

/// `context` is the most tokens that a model takes or keeps. Tokens are `input_ids`, of `i32[1, seq]`.
pub enum Task {
    /// A tokenizer alone.
    Tokenize { context: usize },
    /// The tokens follow `past` others, and give the `logits`, `f32[1, vocabulary]`, of the next.
    Generate(Decoder),
    /// The tokens and their `token_type_ids` give an `embedding` of `f32[1, len]`.
    Embed { context: usize, len: usize },
    /// The same inputs give `scores`: `f32[1, labels]`, or `f32[1, seq, labels]` for each token.
    Classify { context: usize, labels: Vec<String>, is_for_each_token: bool },
    /// The entry point `encode` takes `samples`, `f32[1, window]`, and leaves states for `decode`, which generates.
    Transcribe(Decoder, Speech),
}

pub struct Decoder {
    pub context: usize,
    /// The most that `seq` may be.
    pub chunk: usize,
    pub vocabulary: usize,
    /// The tokens that end a reply.
    pub stops: Vec<u32>,
}

pub struct Speech {
    pub sample_rate: u32,
    pub window: usize,
    pub start: u32,
    /// Each code, as in `en`, with its token. Empty for a model of one language, which has no `transcribe` either.
    pub languages: Vec<(String, u32)>,
    pub transcribe: Option<u32>,
    /// The timestamps follow it.
    pub no_timestamps: u32,
    pub samples_per_timestamp: usize,
    /// Counted from the first timestamp.
    pub latest_first_timestamp: u32,
    pub suppressed: Vec<u32>,
    pub suppressed_at_first: Vec<u32>,
}

/// Whether it is a folder with a `config.json`, that file or the weights beside it, a GGUF file, or a `tokenizer.json`.
pub fn is_checkpoint(path: &Path) -> bool {
    folder::around(path).is_some() || path.ends_with("tokenizer.json") || is_gguf(path)
}

fn is_gguf(path: &Path) -> bool {
    let mut magic = [0; 4];
    // Reading from a pipe would take its start away.
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && &magic == b"GGUF"
}

/// Whether a folder with this `config.json` is built from its safetensors. Any other needs published ONNX files.
pub fn has_builder(config: &Value) -> bool {
    builder(config).is_some() && config["auto_map"].is_null()
}

type Builder = fn(&Store, Option<usize>) -> Result<Checkpoint>;

fn builder(config: &Value) -> Option<Builder> {
    match config["model_type"].as_str()? {
        "llama" | "mistral" | "qwen2" | "qwen3" | "smollm3" | "gemma3" | "gemma3_text" => Some(llama::build),
        "bert" | "distilbert" | "roberta" | "xlm-roberta" | "camembert" => Some(bert::build),
        "whisper" => Some(whisper::build),
        _ => None,
    }
}

/// `context` is the most tokens that it takes or keeps. The default is the model's own, up to 2,048.
pub fn open(path: &Path, context: Option<usize>) -> Result<Checkpoint> {
    let opened = match folder::around(path) {
        Some(folder) => folder::read(&folder).and_then(|store| build(store, context)),
        None if is_gguf(path) => gguf::read(path).and_then(|store| build(store, context)),
        None if path.ends_with("tokenizer.json") => lone_tokenizer::read(path, context),
        None => Err("it is not a folder with a config.json\n  help: give the folder of a Hugging Face model".into()),
    };
    opened.map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn build(store: Store, context: Option<usize>) -> Result<Checkpoint> {
    let built = match builder(&store.config) {
        _ if store.files[0].extension().is_some_and(|extension| extension == "onnx") => published::build,
        Some(build) => build,
        None => return Err(folder::no_builder(&store.config)),
    }(&store, context)?;
    let tokenizer = sentences::with_casing(store.tokenizer, &store.parts);
    Ok(Checkpoint { tokenizer, tokenizer_config: store.tokenizer_config, ..built })
}

impl Checkpoint {
    /// Without the tokenizer.
    fn new(task: Task, entries: Vec<(String, Model)>) -> Self {
        let (dims, states) = match &task {
            Task::Tokenize { .. } => (Vec::new(), Vec::new()),
            Task::Generate(decoder) => (decoder.dims(), vec![("past_key_values.*", "present.*")]),
            Task::Transcribe(decoder, _) => (
                decoder.dims(),
                vec![("decode.past_key_values.*", "decode.present.*"), ("decode.cross.*", "encode.cross.*")],
            ),
            Task::Embed { context, .. } | Task::Classify { context, .. } => {
                (vec![("seq".into(), Size::Range(1..=*context))], Vec::new())
            }
        };
        let states = states.into_iter().map(|(input, output)| (input.into(), output.into())).collect();
        let files = entries[0].1.files().to_vec();
        Self { task, entries, dims, states, tokenizer: Value::Null, tokenizer_config: Value::Null, files }
    }
}

impl Decoder {
    /// Enough rows for full tiles in every product, with activations that still fit the cache.
    const CHUNK: usize = 128;

    fn new(store: &Store, context: usize, vocabulary: usize) -> Result<Self> {
        let stops = config::generation(store, "eos_token_id").tokens("eos_token_id", vocabulary)?;
        Ok(Self { context, chunk: context.min(Self::CHUNK), vocabulary, stops })
    }

    fn dims(&self) -> Vec<(String, Size)> {
        vec![("seq".into(), Size::Range(1..=self.chunk)), ("past".into(), Size::Range(0..=self.context - 1))]
    }
}
