//! Added tokens, which are found in the text before the model sees it.

use super::Step;
use super::component::Component;
use super::model::{Model, check_token};
use super::normalizers::class_ranges;
use super::words::{Words, letters};
use crate::Result;
use crate::runtime::tokenizer::pieces::{CELL_PLAIN, CELL_VALUE, Pieces, STEP_ADDED};
use crate::runtime::tokenizer::splitting::*;
use std::collections::{BTreeMap, HashMap};

pub(super) struct Added<'a> {
    pub id: u32,
    pub content: &'a str,
    /// What is looked for, and decoded: the content, normalized if the token is.
    pub text: String,
    pub is_special: bool,
    is_normalized: bool,
    flags: u32,
}

fn normalized(text: &str, words: &Words, steps: &[Step]) -> Option<String> {
    let mut work = vec![0; 16 * text.len() + 256];
    let mut pieces = Pieces::over(&words.0, &mut work, &mut []);
    pieces.read_text(text.as_bytes(), 0, 0);
    pieces.apply_steps(steps.as_flattened());
    let cells = pieces.work.get(pieces.to..).filter(|cells| !pieces.is_full && !cells.is_empty())?;
    cells.iter().map(|cell| char::from_u32(cell & CELL_VALUE)).collect()
}

/// As in the tokenizers library, a token that the model lacks gets the next id, whatever id the file gives it.
pub(super) fn read<'a>(
    file: &Component<'a>,
    model: &Model,
    words: &Words,
    normalizing: &[Step],
) -> Result<Vec<Added<'a>>> {
    let listed = if file.get("added_tokens").is_null() { &[] } else { file.list("added_tokens")? };
    let (mut tokens, mut new_ids) = (BTreeMap::new(), HashMap::new());
    for value in listed {
        let token = file.child("added token", value)?;
        token.allow("id content single_word lstrip rstrip normalized special")?;
        let (content, is_special) = (token.text("content")?, token.flag("special")?);
        if content.is_empty() {
            continue;
        }
        let next_id = (model.tokens.len() + new_ids.len()) as u32;
        let id = model.ids.get(content).copied().unwrap_or_else(|| *new_ids.entry(content).or_insert(next_id));
        check_token(&token, content, id)?;
        let mut flags = 0;
        for (key, flag) in
            [("lstrip", ADDED_STRIPS_LEFT), ("rstrip", ADDED_STRIPS_RIGHT), ("single_word", ADDED_SINGLE_WORD)]
        {
            flags |= if token.flag(key)? { flag } else { 0 };
        }
        let is_normalized = token.flag("normalized")?;
        let text = if is_normalized { normalized(content, words, normalizing) } else { Some(content.into()) };
        let text =
            text.ok_or_else(|| token.unsupported(format!("{content:?}, which normalizes to nothing or too much,")))?;
        tokens.insert(id, Added { id, content, text, is_special, is_normalized, flags });
    }
    Ok(tokens.into_values().collect())
}

/// The step that finds the tokens that are looked for after normalizing, or those before.
pub(super) fn step(file: &Component, all: &[Added], is_normalized: bool, words: &mut Words) -> Result<Option<Step>> {
    let tokens = Vec::from_iter(all.iter().filter(|token| token.is_normalized == is_normalized));
    let (mut entries, mut contents) = (Vec::new(), HashMap::new());
    for token in &tokens {
        if let Some(other) = contents.insert(&token.text, token.content) {
            return Err(file.malformed(format!("the added tokens {other:?} and {:?} normalize alike", token.content)));
        }
        entries.push((letters(&token.text), token.id | token.flags | if token.is_special { CELL_PLAIN } else { 0 }));
    }
    let mut classes = class_ranges(r"\s", CLASS_BLANK);
    if tokens.iter().any(|token| token.flags & ADDED_SINGLE_WORD != 0) {
        classes.extend(class_ranges(r"\w", CLASS_WORD));
    }
    Ok((!entries.is_empty()).then(|| [STEP_ADDED, words.trie(entries), words.char_map(classes), 0]))
}
