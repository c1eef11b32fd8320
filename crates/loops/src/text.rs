//! The calls that take and give text, in a module that was made from a checkpoint.

use crate::DataRange;
use modelc_ir::ElementType;

#[derive(Clone, Debug)]
pub struct Text {
    pub task: TextTask,
    /// The most tokens that the model takes or keeps, and the most bytes that one text may have.
    pub context: usize,
    pub text_bytes: usize,
    /// The `u32`s that the code reads, by the names that it has for them.
    pub tables: Vec<(&'static str, DataRange)>,
    /// Likewise, with their lengths. They follow the tensors in the arena without gaps, the widest type first.
    /// The first is zero after init.
    pub buffers: Vec<(&'static str, ElementType, usize)>,
    /// What the calls run. In C, `@` stands for the prefix of names, and `@@` for that of macros.
    pub c: String,
    pub rust: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TextTask {
    Tokenize,
    Embed {
        len: usize,
    },
    /// The labels are in the module's vocabulary.
    Classify {
        is_for_each_token: bool,
    },
    Generate {
        has_chat: bool,
        chunk: usize,
    },
    Transcribe {
        sample_rate: u32,
    },
}

impl Text {
    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(|(_, ty, len)| ty.bytes() * len).sum()
    }
}
