//! What the text calls work on.

pub const OK: i32 = 0;
pub const ERR_INDEX: i32 = 2;
pub const ERR_SHAPE: i32 = 3;
pub const ERR_TEXT: i32 = 12;

// Places in `Memory::facts`. A list takes two: where it starts there, and where it ends.
pub const FACT_CONTEXT: usize = 0;
pub const FACT_CHUNK: usize = 1;
pub const FACT_TRIMS: usize = 2;
pub const FACT_START: usize = 3;
pub const FACT_TRANSCRIBE: usize = 4;
pub const FACT_NO_TIMESTAMPS: usize = 5;
pub const FACT_TIMESTAMP_SAMPLES: usize = 6;
pub const FACT_LATEST_FIRST: usize = 7;
pub const FACT_STOPS: usize = 8;
/// Pairs of a token, or `FIRST_TEXT` or `SECOND_TEXT`, and a type id.
pub const FACT_SINGLE: usize = 10;
pub const FACT_PAIR: usize = 12;
/// The chat template's bytes: before the first message, after a reply, and after a message.
pub const FACT_OPENING: usize = 14;
pub const FACT_BETWEEN: usize = 16;
pub const FACT_CLOSING: usize = 18;
/// Pairs of a language's code, with its first letter in the highest byte that it takes, and its token.
pub const FACT_LANGUAGES: usize = 20;
pub const FACT_SUPPRESSED: usize = 22;
pub const FACT_SUPPRESSED_AT_FIRST: usize = 24;
/// The most that one text may have.
pub const FACT_TEXT_BYTES: usize = 26;
pub const FACT_COUNT: usize = 27;
pub const FIRST_TEXT: u32 = 0xffff_ffff;
pub const SECOND_TEXT: u32 = 0xffff_fffe;

// Places in `Memory::state`, which is zero after init.
pub const STATE_RANDOM: usize = 0;
/// The tokens of the conversation in `Memory::ids`.
pub const STATE_KNOWN: usize = 1;
/// The tokens of the last reply in `Memory::reply`.
pub const STATE_REPLY: usize = 2;
/// The bytes in `Memory::pending`.
pub const STATE_PENDING: usize = 3;
/// One until a token of text has been decoded.
pub const STATE_OPENING: usize = 4;
pub const STATE_COUNT: usize = 5;

/// The parts of the constant array and of the arena that the text calls have to themselves.
pub struct Memory<'a> {
    pub facts: &'a [u32],
    pub tables: &'a [u32],
    pub state: &'a mut [u64],
    /// The tokenizer's scratch.
    pub work: &'a mut [u32],
    /// A message in its template.
    pub text: &'a mut [u8],
    pub ids: &'a mut [i32],
    pub types: &'a mut [i32],
    pub reply: &'a mut [i32],
    pub logits: &'a mut [f32],
    /// A word for each logit.
    pub order: &'a mut [u32],
    /// Decoded bytes that are no whole character yet.
    pub pending: &'a mut [u8],
    pub samples: &'a mut [f32],
}

/// The model at the level of tensors, and the caller. A status is the generated code's.
pub trait Host {
    /// How many tokens the KV cache holds.
    fn cached(&mut self) -> usize;
    fn keep_cached(&mut self, count: usize);
    fn run_tokens(&mut self, ids: &[i32], types: &[i32], results: &mut [f32]) -> i32;
    fn run_sound(&mut self, samples: &[f32]) -> i32;
    /// Whole characters. False if the caller wants no more.
    fn hand_over(&mut self, text: &[u8]) -> bool;
}

pub fn fact(facts: &[u32], place: usize) -> usize {
    facts[place] as usize
}

pub fn fact_list(facts: &[u32], place: usize) -> &[u32] {
    &facts[fact(facts, place)..fact(facts, place + 1)]
}
