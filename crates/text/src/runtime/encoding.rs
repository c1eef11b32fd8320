//! The calls that keep nothing: from text to tokens and back, and running an encoder.

use super::characters::{reply_begin, reply_flush, reply_with, utf8_whole};
use super::memory::*;
use super::tokenizer::encode;
use super::tokenizer::lookup::TABLE_ID_COUNT;

/// Texts with the tokens that a template adds. Writes the ids and type ids that fit, and gives how many there are in all.
/// That is `usize::MAX` if a text is too long to tell.
pub fn wrap_ids(
    tables: &[u32],
    work: &mut [u32],
    parts: &[u32],
    first: &[u8],
    second: &[u8],
    ids: &mut [i32],
    types: &mut [i32],
) -> usize {
    let room = types.len();
    let mut count: usize = 0;
    for n in 0..parts.len() / 2 {
        let start = count.min(ids.len());
        let mut added: usize = 1;
        if parts[2 * n] >= SECOND_TEXT {
            added =
                encode(tables, work, if parts[2 * n] == FIRST_TEXT { first } else { second }, 0, 0, &mut ids[start..]);
        } else if count < ids.len() {
            ids[count] = parts[2 * n] as i32;
        }
        if added == usize::MAX {
            return added;
        }
        types[count.min(room)..(count + added).min(room)].fill(parts[2 * n + 1] as i32);
        count += added;
    }
    count
}

/// The status for a text by itself.
pub fn call_check(facts: &[u32], text: &[u8]) -> i32 {
    if text.len() > fact(facts, FACT_TEXT_BYTES) {
        return ERR_SHAPE;
    }
    if utf8_whole(text) < text.len() { ERR_TEXT } else { OK }
}

/// `count` gets how many there are, also if they do not fit, and zero if the text is refused for itself.
pub fn call_tokenize(memory: &mut Memory, text: &[u8], ids: &mut [i32], count: &mut usize) -> i32 {
    *count = 0;
    let status = call_check(memory.facts, text);
    if status != OK {
        return status;
    }
    let all = wrap_ids(memory.tables, memory.work, fact_list(memory.facts, FACT_SINGLE), text, text, ids, memory.types);
    *count = if all == usize::MAX { 0 } else { all };
    if all > ids.len() { ERR_SHAPE } else { OK }
}

pub fn call_detokenize(memory: &mut Memory, host: &mut impl Host, ids: &[i32]) -> i32 {
    for &id in ids {
        if id < 0 || id as u32 >= memory.tables[TABLE_ID_COUNT] {
            return ERR_INDEX;
        }
    }
    reply_begin(memory, true);
    for &id in ids {
        if !reply_with(memory, host, id as u32) {
            return OK;
        }
    }
    reply_flush(memory, host, true);
    OK
}

/// Runs an encoder on one text, or with `is_pair` on two. It writes `per_token` results for each token, or if that is
/// zero, all of `results`. `count` gets the tokens as in `call_tokenize`.
pub fn call_encode(
    memory: &mut Memory,
    host: &mut impl Host,
    first: &[u8],
    second: &[u8],
    is_pair: bool,
    results: &mut [f32],
    per_token: usize,
    count: &mut usize,
) -> i32 {
    *count = 0;
    let status = call_check(memory.facts, first).max(call_check(memory.facts, second));
    if status != OK {
        return status;
    }
    let parts = fact_list(memory.facts, if is_pair { FACT_PAIR } else { FACT_SINGLE });
    let all = wrap_ids(memory.tables, memory.work, parts, first, second, memory.ids, memory.types);
    *count = if all == usize::MAX { 0 } else { all };
    if all == 0 || all > fact(memory.facts, FACT_CONTEXT) || all * per_token > results.len() {
        return ERR_SHAPE;
    }
    host.run_tokens(&memory.ids[..all], &memory.types[..all], results)
}
