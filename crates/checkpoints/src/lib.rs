//! Published checkpoints: a Hugging Face folder or a GGUF file becomes models with the fixed signatures of a [`Task`].

use modelc_frontend::{Model, Size};
use modelc_ir::Tensor;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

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
    pub latest_first_timestamp: u32,
    pub suppressed: Vec<u32>,
    pub suppressed_at_first: Vec<u32>,
}
