//! Gives a checkpoint's module its text calls: their tables, their buffers and their code.

use crate::Options;
use crate::error::{Error, Result};
use modelc_checkpoints::{Decoder, Speech, Task};
use modelc_ir::ElementType::{F32, I32, U8, U32, U64};
use modelc_loops::{DataRange, Module, Text, TextTask};
use modelc_passes::{Compiled, DataEntry};
use modelc_text::runtime::memory::*;
use modelc_text::tables::{Part, Tokenizer};
use modelc_text::{Facts, Sources, Turns};
use serde_json::Value;

/// A text may have so many bytes for each token of the context, and at least the second number. Prose has about four.
const BYTES_PER_TOKEN: usize = 32;
const LEAST_TEXT_BYTES: usize = 4_096;
/// About five hours of speech.
const TRANSCRIPT_TOKENS: usize = 65_536;
/// Of a character that waits for the next token.
const PENDING_BYTES: usize = 4;

/// What the text calls are made of.
pub struct Wording {
    pub task: Task,
    pub tokenizer: Value,
    pub tokenizer_config: Value,
    /// As the user gave them.
    pub options: Options,
}

/// All but the places in the constant array.
pub struct Plan {
    text: Text,
    tables: [(&'static str, Vec<u32>); 2],
}

fn parts(template: &[Part]) -> Vec<u32> {
    let pair = |part: &Part| match *part {
        Part::Token { id, type_id } => [id, type_id],
        Part::Text { is_second, type_id } => [if is_second { SECOND_TEXT } else { FIRST_TEXT }, type_id],
    };
    template.iter().flat_map(pair).collect()
}

fn add_decoder(facts: &mut Facts, decoder: &Decoder) {
    facts.set(FACT_CHUNK, decoder.chunk);
    facts.list(FACT_STOPS, decoder.stops.iter().copied());
}

fn add_turns(facts: &mut Facts, turns: &Turns) {
    facts.set(FACT_TRIMS, turns.trims.into());
    for (place, text) in
        [(FACT_OPENING, &turns.opening), (FACT_BETWEEN, &turns.between), (FACT_CLOSING, &turns.closing)]
    {
        facts.list(place, text.bytes().map(u32::from));
    }
}

fn add_speech(facts: &mut Facts, speech: &Speech) {
    facts.set(FACT_START, speech.start as usize);
    facts.set(FACT_TRANSCRIBE, speech.transcribe.unwrap_or(0) as usize);
    facts.set(FACT_NO_TIMESTAMPS, speech.no_timestamps as usize);
    facts.set(FACT_TIMESTAMP_SAMPLES, speech.samples_per_timestamp);
    facts.set(FACT_LATEST_FIRST, speech.latest_first_timestamp as usize);
    let packed = |code: &str| code.bytes().fold(0, |packed, letter| packed << 8 | u32::from(letter));
    facts.list(FACT_LANGUAGES, speech.languages.iter().flat_map(|(code, token)| [packed(code), *token]));
    facts.list(FACT_SUPPRESSED, speech.suppressed.iter().copied());
    facts.list(FACT_SUPPRESSED_AT_FIRST, speech.suppressed_at_first.iter().copied());
}

impl Wording {
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn labels(&self) -> &[String] {
        if let Task::Classify { labels, .. } = &self.task { labels } else { &[] }
    }

    fn turns(&self, notes: &mut Vec<String>) -> Result<Option<Turns>> {
        let system = self.options.system.as_deref();
        let turns =
            if matches!(self.task, Task::Generate(_)) { Turns::of(&self.tokenizer_config, system) } else { Ok(None) };
        match (turns, system) {
            (Ok(None), Some(_)) => {
                Err(Error::new("--system is for a model with a chat template, and this one has none"))
            }
            (Ok(turns), _) => Ok(turns),
            (Err(why), Some(_)) => Err(Error::new(format!("the chat template fails with --system: {why}"))),
            (Err(why), None) => {
                notes.push(format!("there is no chat call, since the chat template cannot be compiled: {why}"));
                Ok(None)
            }
        }
    }

    pub fn plan(&self, notes: &mut Vec<String>) -> Result<Plan> {
        if self.tokenizer.is_null() {
            return Err(Error::new("the checkpoint has no tokenizer.json, or no vocabulary in its GGUF file")
                .help("load its tokenizer in transformers and call save_pretrained, which writes tokenizer.json"));
        }
        let tokenizer = Tokenizer::compile(&self.tokenizer)
            .map_err(|why| Error::new(format!("cannot compile the tokenizer: {why}")))?;
        let (turns, mut facts) = (self.turns(notes)?, Facts::default());
        let (task, context, calls) = match &self.task {
            &Task::Tokenize { context } => (TextTask::Tokenize, context, vec![]),
            &Task::Embed { context, len } => (TextTask::Embed { len }, context, vec!["call_encode"]),
            &Task::Classify { context, is_for_each_token, .. } => {
                (TextTask::Classify { is_for_each_token }, context, vec!["call_encode"])
            }
            Task::Generate(decoder) => {
                add_decoder(&mut facts, decoder);
                turns.iter().for_each(|turns| add_turns(&mut facts, turns));
                let calls = ["call_generate"].into_iter().chain(turns.as_ref().map(|_| "call_chat"));
                (
                    TextTask::Generate { has_chat: turns.is_some(), chunk: decoder.chunk },
                    decoder.context,
                    calls.collect(),
                )
            }
            Task::Transcribe(decoder, speech) => {
                add_decoder(&mut facts, decoder);
                add_speech(&mut facts, speech);
                (TextTask::Transcribe { sample_rate: speech.sample_rate }, decoder.context, vec!["call_transcribe"])
            }
        };
        let text_bytes = (context * BYTES_PER_TOKEN).max(LEAST_TEXT_BYTES);
        facts.set(FACT_CONTEXT, context);
        facts.set(FACT_TEXT_BYTES, text_bytes);
        facts.list(FACT_SINGLE, parts(&tokenizer.single));
        facts.list(FACT_PAIR, parts(&tokenizer.pair));

        let message_bytes =
            turns.map_or(0, |turns| text_bytes + turns.opening.len().max(turns.between.len()) + turns.closing.len());
        let (ids, types, reply, logits, order, samples) = match &self.task {
            Task::Tokenize { .. } => (0, 0, 0, 0, 0, 0),
            Task::Embed { .. } | Task::Classify { .. } => (context, context, 0, 0, 0, 0),
            Task::Generate(own) => (context + 1, 0, context + 1, own.vocabulary, own.vocabulary, 0),
            Task::Transcribe(own, speech) => (context + 1, 0, TRANSCRIPT_TOKENS, own.vocabulary, 0, speech.window),
        };
        let buffers = vec![
            ("state", U64, STATE_COUNT),
            ("work", U32, tokenizer.work_words(text_bytes.max(message_bytes))),
            ("ids", I32, ids),
            ("types", I32, types),
            ("reply", I32, reply),
            ("logits", F32, logits),
            ("order", U32, order),
            ("samples", F32, samples),
            ("text", U8, message_bytes),
            ("pending", U8, tokenizer.longest_token_bytes() + PENDING_BYTES),
        ];
        let sources = Sources::reached_from(&[&calls[..], &["call_tokenize", "call_detokenize"]].concat());
        let (c, rust) = (sources.c().map_err(Error::new)?, sources.rust());
        let text = Text { task, context, text_bytes, tables: Vec::new(), buffers, c, rust };
        Ok(Plan { text, tables: [("facts", facts.into_words()), ("tables", tokenizer.words)] })
    }
}

impl Plan {
    /// The most that it adds to the arena.
    pub fn arena_bytes(&self) -> usize {
        self.text.bytes() + Module::ALIGNMENT - 1
    }

    pub fn attach(mut self, compiled: &mut Compiled) {
        let data = &mut compiled.module.data;
        data.reserve_exact(self.tables.iter().map(|(_, words)| 4 * words.len() + 2 * Module::ALIGNMENT).sum());
        for (name, words) in self.tables {
            let range = DataRange { offset: data.len().next_multiple_of(Module::ALIGNMENT), bytes: 4 * words.len() };
            data.resize(range.offset, 0);
            data.extend(words.into_iter().flat_map(u32::to_le_bytes));
            compiled.data.push(DataEntry { name: name.into(), kind: "text", offset: range.offset, bytes: range.bytes });
            self.text.tables.push((name, range));
        }
        data.resize(data.len().next_multiple_of(Module::ALIGNMENT), 0);
        compiled.module.text = Some(self.text);
    }
}
