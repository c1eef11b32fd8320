//! Normalizers as steps.
//!
//! The Unicode data comes from the crates that the tokenizers library uses. Newer data would give other ids.

use super::component::Component;
use super::words::{Range, Words};
use super::{Step, pattern, precompiled};
use crate::Result;
use crate::runtime::tokenizer::lookup::ABSENT;
use crate::runtime::tokenizer::normalizers::{HANGUL_SYLLABLES, HANGUL_SYLLABLES_END, MAP_BETWEEN_SPACES};
use crate::runtime::tokenizer::pieces::*;
use crate::runtime::tokenizer::splitting::CLASS_BLANK;
use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::char as unicode;

/// What BERT sets apart as Chinese.
const IDEOGRAPHS: &str = r"[\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}]";

/// The characters worth asking about. The others are unified ideographs, Hangul syllables, private or unassigned.
pub(super) fn varied_letters() -> impl Iterator<Item = char> {
    let ranges = [0..0x4E00, 0xA000..HANGUL_SYLLABLES, HANGUL_SYLLABLES_END..0xD800, 0xF900..0x20000, 0x2F800..0x2FA20];
    ranges.into_iter().chain(Some(0xE0000..0xE01F0)).flatten().filter_map(char::from_u32)
}

pub(super) fn class_ranges(class: &str, value: u32) -> Vec<Range> {
    pattern::class(class).into_iter().map(|(first, last)| (first, last, value)).collect()
}

fn letters_where(test: impl Fn(char) -> bool, value: u32) -> Vec<Range> {
    varied_letters().filter(|&letter| test(letter)).map(|letter| (letter, letter, value)).collect()
}

pub(super) fn map_step(ranges: Vec<Range>, words: &mut Words) -> Step {
    [STEP_MAP, words.char_map(ranges), 0, 0]
}

fn removing(test: fn(char) -> bool, words: &mut Words) -> Step {
    map_step(letters_where(test, words.string("")), words)
}

/// `write` gives what a character becomes.
fn rewriting(words: &mut Words, mut write: impl FnMut(char, &mut String)) -> u32 {
    let (mut ranges, mut text) = (Vec::new(), String::new());
    for letter in varied_letters() {
        text.clear();
        write(letter, &mut text);
        if text != *letter.encode_utf8(&mut [0; 4]) {
            ranges.push((letter, letter, words.string(&text)));
        }
    }
    words.char_map(ranges)
}

fn lowercase(words: &mut Words) -> Step {
    [STEP_MAP, rewriting(words, |letter, text| text.extend(letter.to_lowercase())), 0, 0]
}

/// `form` is NFC, NFD, NFKC or NFKD.
fn normal_form(form: &str, words: &mut Words) -> Vec<Step> {
    let (is_compatible, mut pairs) = (form.contains('K'), Vec::new());
    let decomposed = rewriting(words, |letter, text| {
        unicode::decompose_canonical(letter, |part| text.push(part));
        // Every pair that composes is met on the way back from some character's parts.
        let mut parts = text.chars();
        parts.next().and_then(|first| {
            parts.try_fold(first, |first, second| {
                unicode::compose(first, second)
                    .inspect(|&both| pairs.push(([first.into(), second.into()], both.into())))
            })
        });
        if is_compatible {
            text.clear();
            unicode::decompose_compatible(letter, |part| text.push(part));
        }
    });
    let classes = varied_letters().map(|letter| (letter, letter, unicode::canonical_combining_class(letter).into()));
    let classes = words.char_map(classes.filter(|&(.., class)| class != 0).collect());
    let mut steps = vec![[STEP_MAP, decomposed, 1, 0], [STEP_REORDER, classes, 0, 0]];
    if form.ends_with('C') {
        steps.push([STEP_COMPOSE, classes, words.trie::<[u32; 2]>(pairs), 0]);
    }
    steps
}

fn bert(normalizer: &Component, words: &mut Words) -> Result<Vec<Step>> {
    let (mut steps, lowers) = (Vec::new(), normalizer.flag("lowercase")?);
    if normalizer.flag("clean_text")? {
        let is_dropped = |letter: char| letter == '\u{FFFD}' || (letter.is_other() && !"\t\n\r".contains(letter));
        let (nothing, space) = (words.string(""), words.string(" "));
        let blanks = class_ranges(r"\s", space).into_iter().flat_map(|(first, last, _)| first..=last);
        let blanks = blanks.filter(|&letter| !is_dropped(letter)).map(|letter| (letter, letter, space));
        let dropped = [letters_where(is_dropped, nothing), class_ranges(r"\p{Co}", nothing)];
        steps.push(map_step(dropped.into_iter().flatten().chain(blanks).collect(), words));
    }
    if normalizer.flag("handle_chinese_chars")? {
        steps.push(map_step(class_ranges(IDEOGRAPHS, MAP_BETWEEN_SPACES), words));
    }
    if normalizer.flag_or("strip_accents", lowers)? {
        steps.extend(normal_form("NFD", words));
        steps.push(removing(char::is_mark_nonspacing, words));
    }
    steps.extend(lowers.then(|| lowercase(words)));
    Ok(steps)
}

pub(super) fn steps(normalizer: &Component, words: &mut Words) -> Result<Vec<Step>> {
    let (options, steps) = match normalizer.kind {
        "BertNormalizer" => ("clean_text handle_chinese_chars strip_accents lowercase", bert(normalizer, words)?),
        "NFC" | "NFD" | "NFKC" | "NFKD" => ("", normal_form(normalizer.kind, words)),
        "Lowercase" => ("", vec![lowercase(words)]),
        "StripAccents" => ("", vec![removing(unicode::is_combining_mark, words)]),
        "Strip" => {
            let (left, right) = (normalizer.flag("strip_left")?, normalizer.flag("strip_right")?);
            let blanks = words.char_map(class_ranges(r"\s", CLASS_BLANK));
            ("strip_left strip_right", vec![[STEP_STRIP, blanks, left.into(), right.into()]])
        }
        "Prepend" => match normalizer.text("prepend")? {
            // The library then moves the text's offsets, which Metaspace reads.
            "" => return Err(normalizer.unsupported("prepending nothing")),
            text => ("prepend", vec![[STEP_PREPEND, words.string(text), ABSENT, 0]]),
        },
        "Replace" => {
            let (pattern, content) = (words.pattern_of(normalizer)?, words.string(normalizer.text("content")?));
            ("pattern content", vec![[STEP_REPLACE, pattern, content, 0]])
        }
        "Precompiled" => ("precompiled_charsmap", vec![precompiled::step(normalizer, words)?]),
        _ => return normalizer.refuse_kind(),
    };
    normalizer.allow(options).map(|()| steps)
}
