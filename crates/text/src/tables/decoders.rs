//! Decodes every token at compile time, so only decoders that treat each token by itself are taken.

use super::added::Added;
use super::component::Component;
use super::model::Model;
use super::pre_tokenizers::{byte_alphabet, metaspace};
use super::words::Words;
use crate::Result;
use crate::runtime::tokenizer::lookup::*;
use std::collections::HashMap;

const MOST_SPELLED_BYTES: usize = 1 << 28;

/// What WordPiece's `cleanup` replaces, in order.
const CLEANUPS: [(&str, &str); 11] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

/// From a token and whether it is the first.
type Rewrite<'a, To> = Box<dyn Fn(String, bool) -> To + 'a>;

#[derive(Default)]
struct Decoder<'a> {
    rewrites: Vec<Rewrite<'a, String>>,
    to_bytes: Option<Rewrite<'a, Vec<u8>>>,
    /// Whether the tokens have become one text, so that a later decoder sees across them.
    is_fused: bool,
    /// What is taken off the start of the whole text.
    stripped: Option<u8>,
}

fn word_piece(token: String, is_first: bool, prefix: &str, cleans: bool) -> String {
    let token =
        if is_first { token } else { token.strip_prefix(prefix).map_or_else(|| format!(" {token}"), String::from) };
    // Most tokens need no search.
    if !cleans
        || !token.contains(' ')
        || token[usize::from(token.starts_with(' '))..].chars().all(char::is_alphanumeric)
    {
        return token;
    }
    CLEANUPS.iter().fold(token, |token, (from, to)| token.replace(from, to))
}

fn fallback_byte(token: &str) -> Option<u8> {
    u8::from_str_radix(token.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?, 16).ok()
}

impl<'a> Decoder<'a> {
    fn add(&mut self, own: &Component<'a>) -> Result<()> {
        let options = match own.kind {
            "Fuse" => {
                self.is_fused = true;
                ""
            }
            "Strip" if self.is_fused && self.stripped.is_none() => {
                let (content, start) = (own.letter("content")?, own.number("start")?);
                if !content.is_ascii() || start > 1 || own.number("stop")? > 0 {
                    return Err(own.unsupported("stripping more than one byte at the start"));
                }
                self.stripped = (start == 1).then_some(content as u8);
                "content start stop"
            }
            "Strip" => return Err(own.unsupported("stripping each token, or twice,")),
            _ if self.is_fused || self.to_bytes.is_some() => {
                return Err(own.unsupported("coming after tokens are joined"));
            }
            "ByteLevel" => {
                let bytes: HashMap<_, _> = byte_alphabet().into_iter().zip(0..=255).collect();
                self.to_bytes = Some(Box::new(move |token, _| {
                    token
                        .chars()
                        .map(|letter| bytes.get(&letter).copied())
                        .collect::<Option<_>>()
                        .unwrap_or(token.into())
                }));
                self.is_fused = true;
                "add_prefix_space use_regex trim_offsets"
            }
            "ByteFallback" => {
                self.to_bytes =
                    Some(Box::new(|token, _| fallback_byte(&token).map_or(token.into(), |byte| vec![byte])));
                ""
            }
            "WordPiece" => {
                let (prefix, cleans) = (own.text("prefix")?, own.flag("cleanup")?);
                self.rewrites.push(Box::new(move |token, is_first| word_piece(token, is_first, prefix, cleans)));
                "prefix cleanup"
            }
            "Replace" => {
                let from = own.get("pattern")["String"].as_str().filter(|from| !from.is_empty());
                let (from, to) =
                    (from.ok_or_else(|| own.unsupported("a pattern that is no string"))?, own.text("content")?);
                self.rewrites.push(Box::new(move |token, _| token.replace(from, to)));
                "pattern content"
            }
            "Metaspace" => {
                let (replacement, prepends) = metaspace(own)?;
                let space = move |is_first| if is_first && prepends.is_some() { "" } else { " " };
                self.rewrites.push(Box::new(move |token, is_first| token.replace(replacement, space(is_first))));
                return Ok(());
            }
            _ => return own.refuse_kind(),
        };
        own.allow(options)
    }

    /// None if its length takes more than two bytes.
    fn spell(&self, token: &str, is_first: bool) -> Option<Vec<u8>> {
        let fits = |token: &String| token.len() <= usize::from(u16::MAX);
        let start = Some(token.to_string()).filter(fits)?;
        let token =
            self.rewrites.iter().try_fold(start, |token, rewrite| Some(rewrite(token, is_first)).filter(fits))?;
        let mut bytes = if let Some(to_bytes) = &self.to_bytes { to_bytes(token, is_first) } else { token.into() };
        if is_first && self.stripped.is_some() && bytes.first() == self.stripped.as_ref() {
            bytes.remove(0);
        }
        Some(bytes)
    }
}

/// Gives the length of the longest spelling.
pub(super) fn write(file: &Component, model: &Model, added: &[Added], words: &mut Words) -> Result<usize> {
    let mut decoder = Decoder::default();
    file.sequence("decoder", "decoders")?.iter().try_for_each(|own| decoder.add(own))?;
    if file.get("decoder").is_null() {
        decoder.rewrites.push(Box::new(|token, is_first| if is_first { token } else { format!(" {token}") }));
    }
    let added = added.iter().map(|token| (Some(token.text.as_str()).filter(|_| !token.is_special), token.id));
    // The spelling at offset 0 is empty.
    let (mut entries, mut bytes, mut longest) = (Vec::new(), vec![0, 0], 0);
    for (token, id) in model.tokens.iter().map(|&(token, id)| (Some(token), id)).chain(added) {
        entries.resize(entries.len().max(id as usize + 1), 0);
        entries[id as usize] = 0;
        let Some(token) = token else { continue };
        let both =
            decoder.spell(token, false).zip(decoder.spell(token, true)).filter(|_| bytes.len() < MOST_SPELLED_BYTES);
        let (later, first) = both.ok_or_else(|| file.unsupported(format!("decoding id {id} to so much text")))?;
        let difference = match later.split_first() {
            _ if first == later => 0,
            Some((_, rest)) if first == rest => FIRST_SKIPS_BYTE,
            _ => FIRST_FOLLOWS,
        };
        entries[id as usize] = 4 * bytes.len() as u32 + difference;
        for spelling in [later].into_iter().chain((difference == FIRST_FOLLOWS).then_some(first)) {
            longest = longest.max(spelling.len());
            bytes.extend((spelling.len() as u16).to_le_bytes());
            bytes.extend(spelling);
        }
    }
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    words.0[TABLE_ID_COUNT] = entries.len() as u32;
    words.0[TABLE_SPELLINGS] = words.add(entries);
    words.0[TABLE_SPELLED_BYTES] = words.add(bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
    Ok(longest)
}
