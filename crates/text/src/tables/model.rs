//! The vocabulary, with the merges of BPE or the scores of Unigram.

use super::Step;
use super::added::Added;
use super::component::{Component, whole_number};
use super::pre_tokenizers::byte_alphabet;
use super::words::{Words, letters};
use crate::Result;
use crate::runtime::tokenizer::lookup::*;
use crate::runtime::tokenizer::models::*;
use crate::runtime::tokenizer::pieces::{CELL_PLAIN, CELL_VALUE, STEP_BYTES};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

const MOST_TOKEN_LETTERS: usize = (u32::MAX >> LINK_LENGTH_SHIFT) as usize;
/// How much less likely Unigram takes an unknown character to be than its rarest token.
const UNKNOWN_PENALTY: f64 = 10.0;

pub(super) struct Model<'a> {
    own: Component<'a>,
    pub tokens: Vec<(&'a str, u32)>,
    pub ids: HashMap<&'a str, u32>,
    scores: Vec<f64>,
}

pub(super) fn check_token(owner: &Component, token: &str, id: u32) -> Result<()> {
    if id >= CELL_VALUE {
        return Err(owner.unsupported(format!("an id above {}, as {token:?} has,", CELL_VALUE - 1)));
    } else if token.len() > MOST_TOKEN_LETTERS && token.chars().count() > MOST_TOKEN_LETTERS {
        return Err(owner.unsupported(format!("a token of more than {MOST_TOKEN_LETTERS} characters, as id {id} is,")));
    }
    Ok(())
}

fn merged_pair(merge: &Value) -> Option<(&str, &str)> {
    match merge.as_array().map(Vec::as_slice) {
        Some([left, right]) => left.as_str().zip(right.as_str()),
        _ => merge.as_str()?.split_once(' ').filter(|(_, right)| !right.contains(' ')),
    }
}

impl<'a> Model<'a> {
    pub fn read(mut own: Component<'a>) -> Result<Self> {
        // Old files give no type.
        if own.kind.is_empty() {
            let kinds = [("merges", "BPE"), ("max_input_chars_per_word", "WordPiece"), ("unk_id", "Unigram")];
            own.kind = kinds.into_iter().find(|(key, _)| !own.get(key).is_null()).map_or("", |(_, kind)| kind);
        }
        own.allow(match own.kind {
            "BPE" => "vocab merges dropout unk_token continuing_subword_prefix end_of_word_suffix fuse_unk byte_fallback ignore_merges",
            "WordPiece" => "vocab unk_token continuing_subword_prefix max_input_chars_per_word",
            "Unigram" => "vocab unk_id byte_fallback",
            _ => return own.refuse_kind(),
        })?;
        let (mut tokens, mut scores) = (Vec::new(), Vec::new());
        if own.kind == "Unigram" {
            for (id, entry) in (0..).zip(own.list("vocab")?) {
                let both = entry[0].as_str().zip(entry[1].as_f64());
                let (token, score) = both.ok_or_else(|| own.malformed(format!("entry {id} is no token and score")))?;
                tokens.push((token, id));
                scores.push(score);
            }
        } else {
            for (token, id) in own.read("vocab", "an object", None, Value::as_object)? {
                tokens.push((token, whole_number(id).ok_or_else(|| own.malformed(format!("{token:?} has no id")))?));
            }
            tokens.sort_unstable_by_key(|&(_, id)| id);
        }
        tokens.iter().try_for_each(|&(token, id)| check_token(&own, token, id))?;
        if let Some(both) = tokens.windows(2).find(|both| both[0].1 == both[1].1) {
            return Err(own.malformed(format!("{:?} and {:?} have the same id", both[0].0, both[1].0)));
        }
        Ok(Self { ids: tokens.iter().copied().collect(), own, tokens, scores })
    }

    fn id(&self, token: &str, role: &str) -> Result<u32> {
        self.ids
            .get(token)
            .copied()
            .ok_or_else(|| self.own.malformed(format!("its {role} {token:?} is not in the vocabulary")))
    }

    /// `last_step` is the one that the model comes after.
    pub fn write(&self, added: &[Added], last_step: Option<&Step>, words: &mut Words) -> Result<()> {
        let own = &self.own;
        let special = added.iter().filter(|token| token.is_special);
        let special: HashSet<_> = special.map(|token| token.id).collect();
        let marked = |id| if special.contains(&id) { id | CELL_PLAIN } else { id };
        let falls_back = own.flag_or("byte_fallback", false)?;
        let fallback = |byte| self.ids.get(format!("<0x{byte:02X}>").as_str()).copied().filter(|_| falls_back);
        let fallback: [_; 256] = std::array::from_fn(|byte| fallback(byte).unwrap_or(ABSENT));
        let mut longest_key = usize::MAX;
        let (kind, unknown, affix) = match own.kind {
            "BPE" => {
                let suffix = own.text_or("end_of_word_suffix", "")?;
                if falls_back && !suffix.is_empty() {
                    return Err(own.unsupported("\"end_of_word_suffix\" with \"byte_fallback\""));
                }
                self.write_merges(marked, words)?;
                if words.0[TABLE_IGNORES_MERGES] == 0 {
                    longest_key = 1 + suffix.chars().count();
                }
                let has_letter = |letter: &char| self.ids.contains_key(letter.to_string().as_str());
                let is_byte_level = last_step.is_some_and(|step| step[0] == STEP_BYTES) && suffix.is_empty();
                let knows_all =
                    !fallback.contains(&ABSENT) || (is_byte_level && byte_alphabet().iter().all(has_letter));
                let is_needless = knows_all || own.get("unk_token").is_null();
                (MODEL_BPE, if is_needless { ABSENT } else { self.id(own.text("unk_token")?, "unk_token")? }, suffix)
            }
            "WordPiece" => {
                words.0[TABLE_LONGEST_WORD] = own.number("max_input_chars_per_word")?;
                (
                    MODEL_WORD_PIECE,
                    self.id(own.text("unk_token")?, "unk_token")?,
                    own.text("continuing_subword_prefix")?,
                )
            }
            _ => (MODEL_UNIGRAM, self.write_scores(words)?, ""),
        };
        let keys = self.tokens.iter().filter(|(token, _)| token.chars().count() <= longest_key);
        words.0[TABLE_VOCABULARY] = words.trie(keys.map(|&(token, id)| (letters(token), marked(id))).collect());
        words.0[TABLE_FALLBACK_IDS] = words.add(fallback);
        words.0[TABLE_AFFIX] = words.string(affix);
        (words.0[TABLE_MODEL], words.0[TABLE_UNKNOWN_ID]) = (kind, unknown);
        Ok(())
    }

    fn write_merges(&self, marked: impl Fn(u32) -> u32, words: &mut Words) -> Result<()> {
        let own = &self.own;
        if own.read("dropout", "a number", Some(0.0), Value::as_f64)? != 0.0 {
            return Err(own.unsupported("\"dropout\""));
        } else if !own.text_or("continuing_subword_prefix", "")?.is_empty() {
            return Err(own.unsupported("\"continuing_subword_prefix\""));
        }
        // With a node for every id, the first of a pair is found without a search.
        let mut ranks = Vec::from_iter(self.tokens.iter().map(|&(_, id)| (vec![id], ABSENT)));
        let mut merged = Vec::new();
        let is_comment = |merge: &Value| merge.as_str().is_some_and(|line| line.starts_with("#version"));
        for (rank, merge) in (0..).zip(own.list("merges")?.iter().filter(|merge| !is_comment(merge))) {
            let pair = merged_pair(merge).filter(|(left, right)| !left.is_empty() && !right.is_empty());
            let (left, right) = pair.ok_or_else(|| own.malformed(format!("the merge {merge} is not of two tokens")))?;
            ranks.push((vec![self.id(left, "merged token")?, self.id(right, "merged token")?], rank));
            merged.push(marked(self.id(&[left, right].concat(), "merged token")?));
        }
        words.0[TABLE_RANKS] = words.trie(ranks);
        words.0[TABLE_MERGED_IDS] = words.add(merged);
        words.0[TABLE_FUSES_UNKNOWN] = own.flag_or("fuse_unk", false)?.into();
        words.0[TABLE_IGNORES_MERGES] = own.flag_or("ignore_merges", false)?.into();
        Ok(())
    }

    /// Gives the unknown id.
    fn write_scores(&self, words: &mut Words) -> Result<u32> {
        if self.own.get("unk_id").is_null() {
            return Err(self.own.unsupported("having no \"unk_id\""));
        }
        let unknown = self.own.number("unk_id")?;
        if unknown as usize >= self.scores.len() {
            return Err(self.own.malformed("\"unk_id\" is outside the vocabulary"));
        }
        let lowest = self.scores.iter().copied().fold(f64::INFINITY, f64::min);
        let bits = [lowest - UNKNOWN_PENALTY].into_iter().chain(self.scores.iter().copied()).map(f64::to_bits);
        words.0[TABLE_SCORES] = words.add(bits.flat_map(|bits| [bits as u32, (bits >> 32) as u32]));
        Ok(unknown)
    }
}
