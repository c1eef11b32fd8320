//! The calls that give a reply: to a bare prompt, and in a conversation.

use super::characters::{reply_begin, reply_flush, reply_with, utf8_blank, utf8_whole};
use super::encoding::{call_check, wrap_ids};
use super::memory::*;
use super::sampling::{Sampling, sample_next};
use super::tokenizer::encode;

/// Brings the KV cache up to the first `known` ids, and leaves the logits that follow them.
pub fn feed_ids(memory: &mut Memory, host: &mut impl Host, known: usize) -> i32 {
    let mut status = OK;
    while status == OK && host.cached() < known {
        let start = host.cached();
        let end = known.min(start + fact(memory.facts, FACT_CHUNK));
        status = host.run_tokens(&memory.ids[start..end], memory.types, memory.logits);
    }
    status
}

/// Replies to the first `known` ids, and adds the reply to them. The KV cache then lacks only its last token.
fn reply_to(memory: &mut Memory, host: &mut impl Host, how: &Sampling, known: usize, opens_text: bool) -> i32 {
    let mut len: usize = 0;
    let mut status = OK;
    reply_begin(memory, opens_text);
    while how.max_tokens == 0 || len < how.max_tokens as usize {
        status = if known + len > fact(memory.facts, FACT_CONTEXT) {
            ERR_SHAPE
        } else {
            feed_ids(memory, host, known + len)
        };
        if status != OK {
            break;
        }
        let id = sample_next(memory, how, known + len);
        if fact_list(memory.facts, FACT_STOPS).contains(&id) {
            break;
        }
        memory.ids[known + len] = id as i32;
        memory.reply[len] = id as i32;
        len += 1;
        if !reply_with(memory, host, id) {
            break;
        }
    }
    reply_flush(memory, host, true);
    memory.state[STATE_REPLY] = len as u64;
    status
}

/// It ends any conversation, unless the text is refused.
pub fn call_generate(memory: &mut Memory, host: &mut impl Host, text: &[u8], how: &Sampling) -> i32 {
    memory.state[STATE_REPLY] = 0;
    let status = call_check(memory.facts, text);
    if status != OK {
        return status;
    }
    let parts = fact_list(memory.facts, FACT_SINGLE);
    let count = wrap_ids(memory.tables, memory.work, parts, text, text, memory.reply, memory.types);
    if count == 0 || count > fact(memory.facts, FACT_CONTEXT) {
        return ERR_SHAPE;
    }
    memory.ids[..count].copy_from_slice(&memory.reply[..count]);
    memory.state[STATE_KNOWN] = 0;
    host.keep_cached(0);
    reply_to(memory, host, how, count, text.is_empty())
}

fn append_bytes(text: &mut [u8], len: usize, bytes: &[u32]) -> usize {
    for n in 0..bytes.len() {
        text[len + n] = bytes[n] as u8;
    }
    len + bytes.len()
}

/// Without white space at its ends.
fn call_trim(text: &[u8]) -> &[u8] {
    let mut start = text.len();
    let mut end: usize = 0;
    let mut at: usize = 0;
    while at < text.len() {
        let mut len: usize = 1;
        while utf8_whole(&text[at..at + len]) == 0 {
            len += 1;
        }
        if utf8_blank(&text[at..]) == 0 {
            start = start.min(at);
            end = at + len;
        }
        at += len;
    }
    &text[start.min(end)..end]
}

/// After any error, the conversation is as it was before the call.
pub fn call_chat(memory: &mut Memory, host: &mut impl Host, text: &[u8], how: &Sampling) -> i32 {
    memory.state[STATE_REPLY] = 0;
    let status = call_check(memory.facts, text);
    if status != OK {
        return status;
    }
    // A reset empties the KV cache, and runs at the level of tensors fill it with something else.
    let cached = host.cached();
    let remembered = memory.state[STATE_KNOWN] as usize;
    let before = if cached > 0 && cached <= remembered { remembered } else { 0 };
    let message = if fact(memory.facts, FACT_TRIMS) == 0 { text } else { call_trim(text) };
    let start =
        append_bytes(memory.text, 0, fact_list(memory.facts, if before == 0 { FACT_OPENING } else { FACT_BETWEEN }));
    let end = start + message.len();
    memory.text[start..end].copy_from_slice(message);
    let len = append_bytes(memory.text, end, fact_list(memory.facts, FACT_CLOSING));
    let count = encode(memory.tables, memory.work, &memory.text[..len], start, end, &mut memory.ids[before..]);
    if count == 0 || count > fact(memory.facts, FACT_CONTEXT).saturating_sub(before) {
        return ERR_SHAPE;
    }
    host.keep_cached(cached.min(before));
    let outcome = reply_to(memory, host, how, before + count, true);
    if outcome == OK {
        memory.state[STATE_KNOWN] = (before + count) as u64 + memory.state[STATE_REPLY];
    } else {
        memory.state[STATE_KNOWN] = before as u64;
        host.keep_cached(cached.min(before));
    }
    outcome
}
