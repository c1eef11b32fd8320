//! Turns a `tokenizer.json` into the tables that [`crate::runtime::tokenizer`] reads.

mod added;
mod automaton;
mod component;
mod decoders;
mod model;
mod normalizers;
mod pattern;
mod pre_tokenizers;
mod precompiled;
mod templates;
mod words;

use crate::Result;
use crate::runtime::tokenizer::lookup::{TABLE_MODEL, TABLE_STEPS, TABLE_STEPS_END};
use crate::runtime::tokenizer::models::MODEL_WORD_PIECE;
use component::Component;
use serde_json::Value;
use std::collections::HashMap;
use words::Words;

/// A token that the tokenizer adds, or one of the texts, with its type id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Token { id: u32, type_id: u32 },
    Text { is_second: bool, type_id: u32 },
}

/// A kind and its arguments, as `Pieces::apply_step` takes them.
type Step = [u32; 4];

#[derive(Clone, Debug)]
pub struct Tokenizer {
    pub words: Vec<u32>,
    /// The post-processor's template for one text.
    pub single: Vec<Part>,
    pub pair: Vec<Part>,
    ids: HashMap<String, u32>,
    longest_token_bytes: usize,
}

impl Tokenizer {
    /// Refuses by name what it would not follow exactly. Padding and truncation are left to the caller.
    pub fn compile(json: &Value) -> Result<Self> {
        let file = Component::file(json)?;
        file.allow("version truncation padding added_tokens normalizer pre_tokenizer model post_processor decoder")?;
        let mut words = Words::new();
        let (mut normalizing, mut splitting) = (Vec::new(), Vec::new());
        for normalizer in file.sequence("normalizer", "normalizers")? {
            normalizing.extend(normalizers::steps(&normalizer, &mut words)?);
        }
        for pre_tokenizer in file.sequence("pre_tokenizer", "pretokenizers")? {
            splitting.extend(pre_tokenizers::steps(&pre_tokenizer, &mut words)?);
        }
        let model = model::Model::read(file.child("model", file.get("model"))?)?;
        let added = added::read(&file, &model, &words, &normalizing)?;
        model.write(&added, splitting.last(), &mut words)?;

        let (before, after) =
            (added::step(&file, &added, false, &mut words)?, added::step(&file, &added, true, &mut words)?);
        let steps = Vec::from_iter(before.into_iter().chain(normalizing).chain(after).chain(splitting).flatten());
        words.0[TABLE_STEPS] = words.add(steps);
        words.0[TABLE_STEPS_END] = words.end();

        let longest_token_bytes = decoders::write(&file, &model, &added, &mut words)?;
        let [single, pair] = templates::read(&file)?;
        let ids = model.ids.into_iter().chain(added.iter().map(|token| (token.content, token.id)));
        let ids = ids.map(|(token, id)| (token.to_string(), id)).collect();
        Ok(Self { words: words.0, single, pair, ids, longest_token_bytes })
    }

    /// The scratch that `encode` needs for a text of that size, unless normalizing makes it much longer.
    pub fn work_words(&self, most_text_bytes: usize) -> usize {
        // A cell for each byte, three words more for BPE or Unigram or one for the next row, and one to grow by.
        let per_byte = if self.words[TABLE_MODEL] == MODEL_WORD_PIECE { 3 } else { 5 };
        most_text_bytes.saturating_mul(per_byte).saturating_add(1024)
    }

    /// The most that one `decode` writes.
    pub fn longest_token_bytes(&self) -> usize {
        self.longest_token_bytes
    }

    pub fn id_of(&self, token: &str) -> Option<u32> {
        self.ids.get(token).copied()
    }
}
