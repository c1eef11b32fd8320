//! The layout of the tables, and the ways to look things up in them. A place is an index into the tables.

pub const ABSENT: u32 = u32::MAX;

// The header. Each step is four words: its kind and its arguments.
pub const TABLE_STEPS: usize = 0;
pub const TABLE_STEPS_END: usize = 1;
pub const TABLE_MODEL: usize = 2;
/// A trie of the model's tokens.
pub const TABLE_VOCABULARY: usize = 3;
pub const TABLE_UNKNOWN_ID: usize = 4;
/// The id that stands for each byte of a character outside the vocabulary.
pub const TABLE_FALLBACK_IDS: usize = 5;
/// BPE: a trie from pairs of ids to ranks.
pub const TABLE_RANKS: usize = 6;
/// BPE: the id that the merge of each rank makes.
pub const TABLE_MERGED_IDS: usize = 7;
pub const TABLE_FUSES_UNKNOWN: usize = 8;
pub const TABLE_IGNORES_MERGES: usize = 9;
/// What ends a word in BPE, or continues one in WordPiece.
pub const TABLE_AFFIX: usize = 10;
pub const TABLE_LONGEST_WORD: usize = 11;
/// Unigram: the bits of a double for an unknown character, and then for each id.
pub const TABLE_SCORES: usize = 12;
pub const TABLE_ID_COUNT: usize = 13;
/// For each id, four times the offset of its bytes, plus how they differ at the start of a text.
pub const TABLE_SPELLINGS: usize = 14;
/// Four bytes to a word. Each spelling follows two bytes of length.
pub const TABLE_SPELLED_BYTES: usize = 15;
pub const TABLE_HEADER_LEN: usize = 16;

pub const FIRST_SKIPS_BYTE: u32 = 1;
pub const FIRST_FOLLOWS: u32 = 2;

/// A character map has the values of ASCII, a count of ranges, and the first character and the value of each range.
pub fn char_value(tables: &[u32], map: u32, letter: u32) -> u32 {
    if letter < 128 {
        return tables[(map + letter) as usize];
    }
    let mut left = tables[map as usize + 128] as usize;
    let mut range = map as usize + 129;
    while left > 1 {
        let half = left / 2;
        range = if tables[range + 2 * half] <= letter { range + 2 * half } else { range };
        left -= half;
    }
    tables[range + 1]
}

/// A node of a trie is a symbol, a value, and the place of its first child. Its children are sorted, and end where
/// those of the next node start. Place 0 is no node.
pub fn trie_child(tables: &[u32], node: u32, symbol: u32) -> u32 {
    if node == 0 {
        return 0;
    }
    let mut child = tables[node as usize + 2];
    let mut left = (tables[node as usize + 5] - child) / 3;
    if symbol < left && tables[(child + 3 * symbol) as usize] == symbol {
        return child + 3 * symbol;
    }
    while left > 1 {
        let half = left / 2;
        child = if tables[(child + 3 * half) as usize] <= symbol { child + 3 * half } else { child };
        left -= half;
    }
    if left == 1 && tables[child as usize] == symbol { child } else { 0 }
}

pub fn trie_value(tables: &[u32], node: u32) -> u32 {
    if node == 0 { ABSENT } else { tables[node as usize + 1] }
}

pub fn trie_pair(tables: &[u32], root: u32, first: u32, second: u32) -> u32 {
    trie_value(tables, trie_child(tables, trie_child(tables, root, first), second))
}

/// A string is its length and its characters.
pub fn string_at(tables: &[u32], place: u32) -> &[u32] {
    &tables[place as usize + 1..(place + 1 + tables[place as usize]) as usize]
}

pub fn trie_after(tables: &[u32], mut node: u32, string: u32) -> u32 {
    for &letter in string_at(tables, string) {
        node = trie_child(tables, node, letter);
    }
    node
}

/// In bytes of UTF-8.
pub fn char_width(letter: u32) -> u32 {
    1 + u32::from(letter >= 0x80) + u32::from(letter >= 0x800) + u32::from(letter >= 0x10000)
}

pub fn char_byte(letter: u32, n: u32) -> u32 {
    let width = char_width(letter);
    let bits = letter >> (6 * (width - 1 - n));
    if width == 1 {
        letter
    } else if n == 0 {
        ((0xF00 >> width) & 0xFF) | bits
    } else {
        0x80 | (bits & 0x3F)
    }
}
