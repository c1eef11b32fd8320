//! Codes in words, as a multiply of bytes takes them.
//!
//! The steps of a [`Rounding::UNIT`] are eight words of four codes for each column. They are stored in as many words as
//! a code has bits: each byte takes the whole codes that fit it, and the others are cut up to fill the spare bits.

use super::NarrowForm;
use modelc_ir::Rounding;
use modelc_loops::{Index, PANEL};
use std::ops::Range;

/// A stored word of each column of a panel.
pub(crate) const WORD_ROW_BYTES: usize = 4 * PANEL;
pub(crate) const UNIT_WORDS: usize = Rounding::UNIT / 4;

/// Some bits of the four codes of a word.
pub(super) struct Field {
    /// The stored word that has them.
    pub row: usize,
    /// How much further up each byte they lie than in their code.
    pub shift: usize,
    /// Where they are in the codes.
    pub mask: u32,
}

pub(super) fn fields(bits: usize, word: usize) -> Vec<Field> {
    let field = |row, from: usize, to: usize, len: usize| Field {
        row,
        shift: from - to,
        mask: (((1u32 << len) - 1) << to) * 0x0101_0101,
    };
    // There are as many whole codes in the stored words as there are bits of them in a byte.
    let (whole, spare) = (8 / bits * bits, 8 % bits);
    if word < whole {
        return vec![field(word % bits, word / bits * bits, 0, bits)];
    }
    let (first, end) = ((word - whole) * bits, (word - whole + 1) * bits);
    let in_row = |row: usize| {
        let (start, end) = (first.max(row * spare), end.min((row + 1) * spare));
        field(row, whole + start % spare, start - first, end - start)
    };
    (first / spare..end.div_ceil(spare)).map(in_row).collect()
}

impl NarrowForm {
    pub(crate) fn is_in_words(&self) -> bool {
        self.rounding.is_some() || self.half_scaling().is_some()
    }

    /// A unit has two parts where sixteen steps share a scale. Each then has half of the words.
    pub(crate) fn parts(&self) -> usize {
        self.half_scaling().map_or(1, |halves| Rounding::UNIT * halves.blocks / self.block)
    }

    pub(crate) fn words_of(&self, part: usize) -> Range<usize> {
        part * UNIT_WORDS / self.parts()..(part + 1) * UNIT_WORDS / self.parts()
    }

    /// Which step of a unit a byte of a word stands for. Its neighbour in a half of the word is eight steps away.
    pub(crate) fn step_in_unit(&self, word: &Index, byte: &Index) -> Index {
        if self.parts() == 1 { word + byte * 8 } else { word / 4 * 16 + word % 4 + byte % 2 * 8 + byte / 2 * 4 }
    }
}
