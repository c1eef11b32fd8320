//! Text to token ids and back, by the tables that [`crate::tables`] makes.
//!
//! The text becomes a row of cells, one for each character. The steps in the tables rewrite the row one after another:
//! they find added tokens, normalize, and cut it into pieces. The model then turns each piece into ids.

pub mod bpe;
pub mod lookup;
pub mod models;
pub mod normalizers;
pub mod pieces;
pub mod splitting;

use lookup::*;
use pieces::*;

/// Writes the ids that fit and returns how many there are in all, or the largest size if the normalized text outgrows
/// `work`. The text is valid UTF-8. No special token overlaps its bytes from `plain_from` to `plain_to`.
pub fn encode(
    tables: &[u32],
    work: &mut [u32],
    text: &[u8],
    plain_from: usize,
    plain_to: usize,
    ids: &mut [i32],
) -> usize {
    let mut pieces = Pieces::over(tables, work, ids);
    pieces.read_text(text, plain_from, plain_to);
    pieces.apply_steps(&tables[tables[TABLE_STEPS] as usize..tables[TABLE_STEPS_END] as usize]);
    while pieces.next_piece() {
        pieces.apply_model();
    }
    if pieces.is_full { usize::MAX } else { pieces.id_count }
}

fn packed_byte(words: &[u32], at: usize) -> usize {
    ((words[at / 4] >> (at % 4 * 8)) & 0xFF) as usize
}

fn packed_length(words: &[u32], at: usize) -> usize {
    packed_byte(words, at) + 256 * packed_byte(words, at + 1)
}

/// Writes the bytes of one token, which may be part of a character, and returns how many. A special token has none, nor
/// has an id outside the vocabulary. Decoders strip a leading space from the token that `is_first` in the text.
pub fn decode(tables: &[u32], id: u32, is_first: bool, out: &mut [u8]) -> usize {
    if id >= tables[TABLE_ID_COUNT] {
        return 0;
    }
    let entry = tables[(tables[TABLE_SPELLINGS] + id) as usize];
    let packed = &tables[tables[TABLE_SPELLED_BYTES] as usize..];
    let mut start = (entry >> 2) as usize + 2;
    let mut end = start + packed_length(packed, start - 2);
    if is_first && entry & 3 == FIRST_SKIPS_BYTE {
        start += 1;
    } else if is_first && entry & 3 == FIRST_FOLLOWS {
        start = end + 2;
        end = start + packed_length(packed, end);
    }
    let count = out.len().min(end - start);
    for n in 0..count {
        out[n] = packed_byte(packed, start + n) as u8;
    }
    count
}
