//! Pre-tokenizers as steps.

use super::Step;
use super::component::Component;
use super::normalizers::{map_step, varied_letters};
use super::words::Words;
use crate::Result;
use crate::runtime::tokenizer::pieces::*;
use regex_syntax::escape;
use unicode_categories::UnicodeCategories;

const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";

/// The character that stands for each byte: itself if it is visible, and else the next from U+0100.
pub(super) fn byte_alphabet() -> [char; 256] {
    let mut spare = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        visible @ (b'!'..=b'~' | 0xA1..=0xAC | 0xAE..) => visible.into(),
        _ => spare.next().expect("there are more characters"),
    })
}

fn class_where(test: fn(char) -> bool) -> String {
    format!("[{}]", escape(&String::from_iter(varied_letters().filter(|&letter| test(letter)))))
}

fn punctuation() -> String {
    class_where(|letter| letter.is_ascii_punctuation() || letter.is_punctuation())
}

/// With `inverts`, what lies between the matches is the delimiter.
fn split(owner: &Component, automaton: u32, behavior: &str, inverts: bool) -> Result<Step> {
    let cuts_between: fn(bool, bool) -> bool = match behavior {
        "Isolated" | "Removed" => |_, _| true,
        "Contiguous" => |before, after| before != after,
        "MergedWithPrevious" => |before, after| before || !after,
        "MergedWithNext" => |before, after| !before || after,
        _ => return Err(owner.unsupported(format!("the behavior {behavior:?}"))),
    };
    let cuts = (1..4).filter(|pair| cuts_between((pair & 2 != 0) != inverts, (pair & 1 != 0) != inverts));
    let kept = if behavior == "Removed" { 1 << u32::from(inverts) } else { 3 };
    Ok([STEP_SPLIT, automaton, cuts.map(|pair| 1 << pair).sum(), kept])
}

/// Metaspace's replacement, and the flags that a piece needs to get it in front, if any does.
pub(super) fn metaspace(component: &Component) -> Result<(char, Option<u32>)> {
    component.allow("replacement str_rep add_prefix_space prepend_scheme split")?;
    let adds = component.flag_or("add_prefix_space", true)?;
    let needed = match component.text_or("prepend_scheme", if adds { "always" } else { "never" })? {
        "never" => None,
        _ if !adds => return Err(component.malformed("\"add_prefix_space\" contradicts \"prepend_scheme\"")),
        "always" => Some(0),
        "first" => Some(CELL_OPENING),
        other => return Err(component.unsupported(format!("the prepend_scheme {other:?}"))),
    };
    Ok((component.letter("replacement")?, needed))
}

pub(super) fn steps(own: &Component, words: &mut Words) -> Result<Vec<Step>> {
    let at = |words: &mut Words, source: &str, behavior| split(own, words.automaton(source)?, behavior, false);
    let (options, steps) = match own.kind {
        "BertPreTokenizer" => ("", vec![at(words, r"\s", "Removed")?, at(words, &punctuation(), "Isolated")?]),
        "WhitespaceSplit" => ("", vec![at(words, r"\s", "Removed")?]),
        "Whitespace" => ("", vec![split(own, words.automaton(r"\w+|[^\w\s]+")?, "Removed", true)?]),
        "Punctuation" => ("behavior", vec![at(words, &punctuation(), own.text_or("behavior", "Isolated")?)?]),
        "CharDelimiterSplit" => {
            ("delimiter", vec![at(words, &escape(&own.letter("delimiter")?.to_string()), "Removed")?])
        }
        "Digits" => {
            let behavior = if own.flag("individual_digits")? { "Isolated" } else { "Contiguous" };
            ("individual_digits", vec![at(words, &class_where(char::is_numeric), behavior)?])
        }
        "Split" => {
            let step = split(own, words.pattern_of(own)?, own.text("behavior")?, own.flag("invert")?)?;
            ("pattern behavior invert", vec![step])
        }
        "ByteLevel" => {
            let mut steps = Vec::new();
            if own.flag("add_prefix_space")? {
                steps.push([STEP_PREPEND, words.string(" "), ' '.into(), 0]);
            }
            if own.flag_or("use_regex", true)? {
                steps.push(at(words, GPT2_WORDS, "Isolated")?);
            }
            steps.push([STEP_BYTES, words.add(byte_alphabet().map(u32::from)), 0, 0]);
            ("add_prefix_space use_regex trim_offsets", steps)
        }
        "Metaspace" => {
            let (replacement, needed) = metaspace(own)?;
            let string = words.string(&replacement.to_string());
            let mut steps = vec![map_step(vec![(' ', ' ', string)], words)];
            steps.extend(needed.map(|needed| [STEP_PREPEND, string, replacement.into(), needed]));
            if own.flag_or("split", true)? {
                steps.push(at(words, &escape(&replacement.to_string()), "MergedWithNext")?);
            }
            return Ok(steps);
        }
        _ => return own.refuse_kind(),
    };
    own.allow(options).map(|()| steps)
}
