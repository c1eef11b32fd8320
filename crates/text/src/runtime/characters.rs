//! UTF-8 on the way in and on the way out.

use super::memory::{Host, Memory, STATE_OPENING, STATE_PENDING};
use super::tokenizer::decode;

/// The length of the character that starts with this byte, or zero if none does.
fn utf8_wanted(first: u8) -> usize {
    match first {
        0..=0x7f => 1,
        0xc2..=0xdf => 2,
        0xe0..=0xef => 3,
        0xf0..=0xf4 => 4,
        _ => 0,
    }
}

/// How many bytes from the start could belong to one character. At least one.
fn utf8_fitting(bytes: &[u8]) -> usize {
    let first = bytes[0];
    let mut least: u8 = if first == 0xe0 {
        0xa0
    } else if first == 0xf0 {
        0x90
    } else {
        0x80
    };
    let mut most: u8 = if first == 0xed {
        0x9f
    } else if first == 0xf4 {
        0x8f
    } else {
        0xbf
    };
    let mut len: usize = 1;
    while len < utf8_wanted(first).min(bytes.len()) && bytes[len] >= least && bytes[len] <= most {
        least = 0x80;
        most = 0xbf;
        len += 1;
    }
    len
}

/// How many bytes from the start are whole characters.
pub fn utf8_whole(bytes: &[u8]) -> usize {
    let mut len: usize = 0;
    while len < bytes.len() && utf8_fitting(&bytes[len..]) == utf8_wanted(bytes[len]) {
        len += utf8_wanted(bytes[len]);
    }
    len
}

/// Python's white space, in which templates trim a message. Gives the length of the character at the start if it is one.
pub fn utf8_blank(bytes: &[u8]) -> usize {
    let len = utf8_wanted(bytes[0]);
    let mut packed: u32 = 0;
    for &byte in &bytes[..len] {
        packed = (packed << 8) | u32::from(byte);
    }
    match packed {
        0x09..=0x0d | 0x1c..=0x20 | 0xc285 | 0xc2a0 | 0xe1_9a80 | 0xe2_8080..=0xe2_808a => len,
        0xe2_80a8 | 0xe2_80a9 | 0xe2_80af | 0xe2_819f | 0xe3_8080 => len,
        _ => 0,
    }
}

/// Hands over the pending characters, with U+FFFD for bytes that cannot become one. False if the caller wants no more.
pub fn reply_flush(memory: &mut Memory, host: &mut impl Host, is_the_end: bool) -> bool {
    let len = memory.state[STATE_PENDING] as usize;
    let mut start: usize = 0;
    memory.state[STATE_PENDING] = 0;
    while start < len {
        let rest = &memory.pending[start..len];
        let whole = utf8_whole(rest);
        if whole > 0 {
            start += whole;
            if !host.hand_over(&rest[..whole]) {
                return false;
            }
        } else if !is_the_end && utf8_wanted(rest[0]) > 0 && utf8_fitting(rest) == rest.len() {
            break;
        } else {
            start += utf8_fitting(rest);
            let mut replacement: [u8; 3] = [0; 3];
            replacement[0] = 0xef;
            replacement[1] = 0xbf;
            replacement[2] = 0xbd;
            if !host.hand_over(&replacement) {
                return false;
            }
        }
    }
    for n in start..len {
        memory.pending[n - start] = memory.pending[n];
    }
    memory.state[STATE_PENDING] = (len - start) as u64;
    true
}

/// Decoders treat the token that opens a text apart.
pub fn reply_begin(memory: &mut Memory, opens_text: bool) {
    memory.state[STATE_PENDING] = 0;
    memory.state[STATE_OPENING] = u64::from(opens_text);
}

/// Decodes a token, and hands over what is whole.
pub fn reply_with(memory: &mut Memory, host: &mut impl Host, id: u32) -> bool {
    let waiting = memory.state[STATE_PENDING] as usize;
    let mut added = decode(memory.tables, id, false, &mut memory.pending[waiting..]);
    if added > 0 && memory.state[STATE_OPENING] == 1 {
        added = decode(memory.tables, id, true, &mut memory.pending[waiting..]);
        memory.state[STATE_OPENING] = 0;
    }
    memory.state[STATE_PENDING] = (waiting + added) as u64;
    reply_flush(memory, host, false)
}
