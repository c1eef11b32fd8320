//! Turns a `tokenizer.json` into the tables that [`crate::runtime::tokenizer`] reads.

/// A token that the tokenizer adds, or one of the texts, with its type id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Token { id: u32, type_id: u32 },
    Text { is_second: bool, type_id: u32 },
}
