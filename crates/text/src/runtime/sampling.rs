//! Chooses the next token, in transformers' order: repetition penalty, temperature, top-k, top-p and min-p.

use super::memory::{Memory, STATE_RANDOM};

/// How the next token is chosen, and how many there may be. Zero turns each off, so the default is greedy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    /// The logits are divided by it. At zero, the likeliest token is taken.
    pub temperature: f32,
    /// Keeps only so many of the likeliest tokens.
    pub top_k: u32,
    /// Keeps the fewest of the likeliest tokens that have this probability together.
    pub top_p: f32,
    /// Drops the tokens with less than this share of the likeliest one's probability.
    pub min_p: f32,
    /// Above one, it makes less likely the tokens that the conversation has already.
    pub repetition_penalty: f32,
    /// The reply ends after so many tokens.
    pub max_tokens: u32,
}

/// For `x <= 0`. It is zero far below, and for NaN.
pub fn exponential(x: f32) -> f32 {
    if x > -80.0 {
        // The logarithm of two is in two parts, of which the first has few bits.
        let halvings = (0.5 - x / 0.693_359_4) as u32;
        let rest = x + halvings as f32 * 0.693_359_4 - halvings as f32 * 2.121_944_4e-4;
        let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (0.166_666_67 + rest * (0.041_9 + rest * 0.008_333))));
        return series * f32::from_bits((127 - halvings) << 23);
    }
    0.0
}

/// The first of the greatest.
pub fn sample_likeliest(logits: &[f32]) -> usize {
    let mut best: usize = 0;
    let mut greatest = f32::MIN;
    for n in 0..logits.len() {
        if logits[n] > greatest {
            greatest = logits[n];
            best = n;
        }
    }
    best
}

/// In `0..1`, by SplitMix64.
fn sample_uniform(state: &mut [u64]) -> f32 {
    state[STATE_RANDOM] = state[STATE_RANDOM].wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mut bits = state[STATE_RANDOM];
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits ^ (bits >> 31)) >> 40) as f32 / 16_777_216.0
}

/// Lets the token at `place` sink in a heap whose top has the greatest weight.
fn sample_sink(heap: &mut [u32], weights: &[f32], mut place: usize) {
    while 2 * place + 1 < heap.len() {
        let mut child = 2 * place + 1;
        if child + 1 < heap.len() && weights[heap[child + 1] as usize] > weights[heap[child] as usize] {
            child += 1;
        }
        if weights[heap[child] as usize] <= weights[heap[place] as usize] {
            return;
        }
        heap.swap(place, child);
        place = child;
    }
}

/// Moves the likeliest tokens to the end, until they are `most` or weigh `enough`. Gives where they start.
fn sample_take(tokens: &mut [u32], weights: &[f32], most: usize, enough: f32) -> usize {
    for place in (0..tokens.len() / 2).rev() {
        sample_sink(tokens, weights, place);
    }
    let mut left = tokens.len();
    let mut taken: f32 = 0.0;
    while left > 0 && tokens.len() - left < most && taken < enough {
        taken += weights[tokens[0] as usize];
        left -= 1;
        tokens.swap(0, left);
        sample_sink(&mut tokens[..left], weights, 0);
    }
    left
}

fn sample_total(tokens: &[u32], weights: &[f32]) -> f32 {
    let mut total: f32 = 0.0;
    for &token in tokens {
        total += weights[token as usize];
    }
    total
}

/// From the logits, which it changes. The first `known` of the ids came before.
pub fn sample_next(memory: &mut Memory, how: &Sampling, known: usize) -> u32 {
    if how.repetition_penalty > 0.0 {
        memory.order.fill(0);
        for n in 0..known {
            let id = memory.ids[n] as usize;
            if id < memory.logits.len() && memory.order[id] == 0 {
                memory.order[id] = 1;
                memory.logits[id] *=
                    if memory.logits[id] < 0.0 { how.repetition_penalty } else { 1.0 / how.repetition_penalty };
            }
        }
    }
    let best = sample_likeliest(memory.logits);
    if how.temperature > 0.0 { sample_draw(memory, how, best) } else { best as u32 }
}

fn sample_draw(memory: &mut Memory, how: &Sampling, best: usize) -> u32 {
    let greatest = memory.logits[best];
    let mut start: usize = 0;
    let mut end: usize = 0;
    for id in 0..memory.logits.len() {
        memory.logits[id] = exponential((memory.logits[id] - greatest) / how.temperature);
        if memory.logits[id] > 0.0 {
            memory.order[end] = id as u32;
            end += 1;
        }
    }
    if how.top_k > 0 {
        start = sample_take(&mut memory.order[..end], memory.logits, how.top_k as usize, f32::MAX);
    }
    if how.top_p > 0.0 && how.top_p < 1.0 {
        let enough = how.top_p * sample_total(&memory.order[start..end], memory.logits);
        start += sample_take(&mut memory.order[start..end], memory.logits, end, enough);
    }
    // The likeliest token weighs one.
    for &token in &memory.order[start..end] {
        if memory.logits[token as usize] < how.min_p {
            memory.logits[token as usize] = 0.0;
        }
    }
    let mut left = sample_uniform(memory.state) * sample_total(&memory.order[start..end], memory.logits);
    for &token in &memory.order[start..end] {
        left -= memory.logits[token as usize];
        if left < 0.0 {
            return token;
        }
    }
    best as u32
}
