//! Transcribes sound as Whisper does. Sound that is longer than the model's window is decoded with timestamps, and each
//! window starts where the last whole phrase of the one before it ended.

use super::characters::{reply_begin, reply_flush, reply_with};
use super::generation::feed_ids;
use super::memory::*;
use super::sampling::{exponential, sample_likeliest};

fn speech_forbid(logits: &mut [f32], from: usize, to: usize) {
    let end = to.min(logits.len());
    logits[from.min(end)..end].fill(f32::MIN);
}

fn speech_forbid_each(logits: &mut [f32], ids: &[u32]) {
    for &id in ids {
        speech_forbid(logits, id as usize, id as usize + 1);
    }
}

/// Timestamps open and close each phrase, and never go back. `said` is the window's tokens so far.
fn speech_follow_timestamps(facts: &[u32], said: &[i32], logits: &mut [f32]) {
    let first = fact(facts, FACT_NO_TIMESTAMPS) + 1;
    let len = said.len();
    speech_forbid(logits, first - 1, first);
    let is_after_one = len > 0 && said[len - 1] as usize >= first;
    let has_closed = is_after_one && len > 1 && (said[len - 2] as usize) < first;
    if len == 0 {
        speech_forbid(logits, 0, first);
        speech_forbid(logits, first + fact(facts, FACT_LATEST_FIRST) + 1, usize::MAX);
    } else if has_closed {
        speech_forbid(logits, 0, fact_list(facts, FACT_STOPS)[0] as usize);
    } else if is_after_one {
        speech_forbid(logits, first, usize::MAX);
    }
    for n in (0..len).rev() {
        if said[n] as usize >= first {
            speech_forbid(logits, first, said[n] as usize + usize::from(!has_closed));
            break;
        }
    }
    // A timestamp comes next if all of them together are likelier than any word.
    let greatest = logits[sample_likeliest(logits)];
    let mut together: f32 = 0.0;
    for id in first..logits.len() {
        together += exponential(logits[id] - greatest);
    }
    if together > exponential(logits[sample_likeliest(&logits[..first])] - greatest) {
        speech_forbid(logits, 0, first);
    }
}

/// The token of a language's code, or zero if the model has none such.
fn speech_language(facts: &[u32], code: &[u8]) -> u32 {
    let languages = fact_list(facts, FACT_LANGUAGES);
    let mut packed: u32 = 0;
    for &letter in &code[..code.len().min(4)] {
        packed = (packed << 8) | u32::from(letter);
    }
    // A model without languages knows English.
    if languages.is_empty() && code.len() == 2 && packed == 0x656e {
        return u32::MAX;
    }
    for n in 0..languages.len() / 2 {
        if code.len() <= 4 && languages[2 * n] == packed {
            return languages[2 * n + 1];
        }
    }
    0
}

fn speech_detect(languages: &[u32], logits: &[f32]) -> u32 {
    let mut best = languages[1];
    for n in 1..languages.len() / 2 {
        if logits[languages[2 * n + 1] as usize] > logits[best as usize] {
            best = languages[2 * n + 1];
        }
    }
    best
}

/// Adds a window's tokens to the first `start` ids. `end` gets how many there are then.
fn speech_decode(
    memory: &mut Memory,
    host: &mut impl Host,
    start: usize,
    has_timestamps: bool,
    end: &mut usize,
) -> i32 {
    *end = start;
    while *end < fact(memory.facts, FACT_CONTEXT) {
        let status = feed_ids(memory, host, *end);
        if status != OK {
            return status;
        }
        speech_forbid_each(memory.logits, fact_list(memory.facts, FACT_SUPPRESSED));
        if *end == start {
            speech_forbid_each(memory.logits, fact_list(memory.facts, FACT_SUPPRESSED_AT_FIRST));
        }
        if has_timestamps {
            speech_follow_timestamps(memory.facts, &memory.ids[start..*end], memory.logits);
        }
        let id = sample_likeliest(memory.logits) as u32;
        if fact_list(memory.facts, FACT_STOPS).contains(&id) {
            return OK;
        }
        memory.ids[*end] = id as i32;
        *end += 1;
    }
    // With timestamps, the next window takes up what this one had no room for.
    if has_timestamps { OK } else { ERR_SHAPE }
}

/// How many of a window's tokens are whole phrases, if more that are not follow them. Otherwise zero.
fn speech_whole_phrases(said: &[i32], first_timestamp: i32) -> usize {
    let len = said.len();
    if len > 1 && said[len - 1] >= first_timestamp && said[len - 2] < first_timestamp {
        return 0;
    }
    for n in (1..len).rev() {
        if said[n] >= first_timestamp && said[n - 1] >= first_timestamp {
            return n;
        }
    }
    0
}

/// False if the caller wants no more.
fn speech_hand_over(memory: &mut Memory, host: &mut impl Host, start: usize, end: usize) -> bool {
    for n in start..end {
        let id = memory.ids[n];
        let len = memory.state[STATE_REPLY] as usize;
        if id as usize > fact(memory.facts, FACT_NO_TIMESTAMPS) {
            continue;
        }
        if len < memory.reply.len() {
            memory.reply[len] = id;
            memory.state[STATE_REPLY] += 1;
        }
        if !reply_with(memory, host, id as u32) {
            return false;
        }
    }
    true
}

/// An empty `code` has the language detected, in the first window.
pub fn call_transcribe(memory: &mut Memory, host: &mut impl Host, sound: &[f32], code: &[u8]) -> i32 {
    memory.state[STATE_REPLY] = 0;
    reply_begin(memory, true);
    let mut language = if code.is_empty() { 0 } else { speech_language(memory.facts, code) };
    if language == 0 && !code.is_empty() {
        return ERR_TEXT;
    }
    let languages = fact_list(memory.facts, FACT_LANGUAGES);
    let first_timestamp = fact(memory.facts, FACT_NO_TIMESTAMPS) as i32 + 1;
    let window = memory.samples.len();
    let has_timestamps = sound.len() > window;
    let mut done: usize = 0;
    while done < sound.len() {
        let count = window.min(sound.len() - done);
        memory.samples[..count].copy_from_slice(&sound[done..done + count]);
        memory.samples[count..].fill(0.0);
        host.keep_cached(0);
        memory.ids[0] = fact(memory.facts, FACT_START) as i32;
        let mut start: usize = 1;
        let mut status = host.run_sound(memory.samples);
        if !languages.is_empty() {
            if status == OK && language == 0 {
                status = feed_ids(memory, host, 1);
                language = speech_detect(languages, memory.logits);
            }
            memory.ids[1] = language as i32;
            memory.ids[2] = fact(memory.facts, FACT_TRANSCRIBE) as i32;
            start = 3;
        }
        if !has_timestamps {
            memory.ids[start] = first_timestamp - 1;
            start += 1;
        }
        let mut end = start;
        if status == OK {
            status = speech_decode(memory, host, start, has_timestamps, &mut end);
        }
        if status != OK {
            speech_hand_over(memory, host, start, end);
            return status;
        }
        let whole = if has_timestamps { speech_whole_phrases(&memory.ids[start..end], first_timestamp) } else { 0 };
        let steps = if whole > 0 { (memory.ids[start + whole - 1] - first_timestamp) as usize } else { 0 };
        if !speech_hand_over(memory, host, start, if steps > 0 { start + whole } else { end }) {
            return OK;
        }
        done += if steps > 0 { steps * fact(memory.facts, FACT_TIMESTAMP_SAMPLES) } else { count };
    }
    reply_flush(memory, host, true);
    OK
}
