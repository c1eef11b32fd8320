//! SentencePiece's precompiled character map: the size of a double-array trie, the trie, and the strings it points to.

use super::Step;
use super::component::Component;
use super::words::{Words, letters};
use crate::Result;
use crate::runtime::tokenizer::pieces::STEP_GRAPHEMES;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::collections::HashMap;

/// The tokenizers library looks up nothing longer.
const LONGEST_KEY: usize = 5;
const MOST_NODES: usize = 1 << 18;

/// An extended grapheme cluster, by Unicode's annex 29.
fn grapheme_pattern() -> String {
    let [lead, vowel, tail, open, closed, region, extend, prepend, spacing] =
        ["L", "V", "T", "LV", "LVT", "RI", "Extend", "Prepend", "SpacingMark"].map(|name| format!(r"\p{{gcb={name}}}"));
    let (control, picture) = (r"\p{gcb=Control}\r\n", r"\p{Extended_Pictographic}");
    // Of Devanagari, Bengali, Gujarati, Oriya, Telugu and Malayalam.
    let consonant = r"[[\u0915-\u0939\u0958-\u095F\u0978-\u097F\u0995-\u09B9\u09DC-\u09DF\u09F0\u09F1\u0A95-\u0AB9\u0AF9\u0B15-\u0B39\u0B5C-\u0B5F\u0B71\u0C15-\u0C39\u0C58-\u0C5A\u0D15-\u0D3A]&&\p{L}]";
    let (linker, within) = (r"[\u094D\u09CD\u0ACD\u0B4D\u0C4D\u0D4D]", format!(r"[{extend}\u200D--\u200C]*"));
    let cores = [
        format!("{lead}*(?:{vowel}+|{open}{vowel}*|{closed}){tail}*|{lead}+|{tail}+"),
        format!("{region}{region}"),
        format!(r"{picture}(?:{extend}*\u200D{picture})*"),
        format!("{consonant}(?:{within}{linker}{within}{consonant})+"),
        format!("[^{control}]"),
    ];
    format!(r"\r\n|[{control}]|{prepend}*(?:{})[{extend}{spacing}\u200D]*", cores.join("|"))
}

/// The keys that no other key starts, with the offsets of their strings.
fn shortest_keys(units: &[u32]) -> Option<Vec<(String, usize)>> {
    let offset = |unit: u32| ((unit >> 10) << ((unit & 0x200) >> 6)) as usize;
    // A unit's label tells whose child it is.
    let mut children: HashMap<usize, Vec<usize>> = HashMap::new();
    for (at, &unit) in units.iter().enumerate().filter(|&(_, unit)| unit >> 31 == 0 && unit & 0xFF != 0) {
        children.entry(at ^ (unit & 0xFF) as usize).or_default().push(at);
    }
    let (mut left, mut keys) = (vec![(offset(*units.first()?), Vec::new())], Vec::new());
    let mut budget = MOST_NODES;
    while let Some((base, prefix)) = left.pop() {
        for &at in children.get(&base).into_iter().flatten() {
            let (unit, key) = (units[at], [&prefix[..], &[units[at] as u8]].concat());
            budget = budget.checked_sub(1)?;
            if unit & 0x100 != 0 {
                keys.push((String::from_utf8(key).ok()?, (units.get(at ^ offset(unit))? & 0x7FFF_FFFF) as usize));
            } else if key.len() < LONGEST_KEY {
                left.push((at ^ offset(unit), key));
            }
        }
    }
    Some(keys)
}

fn write_keys(encoded: &str, words: &mut Words) -> Option<u32> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let (size, rest) = bytes.split_first_chunk()?;
    let (trie, strings) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
    let units = Vec::from_iter(trie.as_chunks().0.iter().map(|unit| u32::from_le_bytes(*unit)));
    let (strings, mut places, mut entries) = (str::from_utf8(strings).ok()?, HashMap::new(), Vec::new());
    for (key, offset) in shortest_keys(&units)? {
        let string = strings.get(offset..)?.split('\0').next().filter(|string| string.len() <= 1024)?;
        entries.push((letters(&key), *places.entry(offset).or_insert_with(|| words.string(string))));
    }
    Some(words.trie(entries))
}

pub(super) fn step(normalizer: &Component, words: &mut Words) -> Result<Step> {
    let keys = write_keys(normalizer.text("precompiled_charsmap")?, words);
    let keys = keys.ok_or_else(|| normalizer.malformed("\"precompiled_charsmap\" is not SentencePiece's map"))?;
    Ok([STEP_GRAPHEMES, words.automaton(&grapheme_pattern())?, keys, 0])
}
