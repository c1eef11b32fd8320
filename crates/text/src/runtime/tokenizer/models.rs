//! From a piece to its ids: WordPiece, Unigram, and what they share with BPE.

use super::lookup::*;
use super::pieces::*;

pub const MODEL_BPE: u32 = 0;
pub const MODEL_WORD_PIECE: u32 = 1;
pub const MODEL_UNIGRAM: u32 = 2;

/// A link of Unigram's lattice is an id, and from this bit up the length of its token.
pub const LINK_LENGTH_SHIFT: u32 = 21;

fn score_at(words: &[u32], at: usize) -> f64 {
    f64::from_bits(u64::from(words[at]) | (u64::from(words[at + 1]) << 32))
}

impl Pieces<'_> {
    pub fn give_id(&mut self, token: u32) {
        if self.id_count < self.ids.len() {
            self.ids[self.id_count] = (token & CELL_VALUE) as i32;
        }
        self.id_count += 1;
    }

    pub fn apply_model(&mut self) {
        if self.work[self.from] & CELL_TOKEN != 0 {
            self.give_id(self.work[self.from]);
            return;
        }
        match self.tables[TABLE_MODEL] {
            MODEL_BPE => self.apply_bpe(),
            MODEL_WORD_PIECE => self.apply_word_piece(),
            _ => self.apply_unigram(),
        }
    }

    pub fn whole_token(&self, from: usize, to: usize) -> u32 {
        let mut node = self.tables[TABLE_VOCABULARY];
        let mut cells: u32 = 0;
        for at in from..to {
            node = trie_child(self.tables, node, self.letter_at(at));
            cells |= self.work[at];
        }
        self.allowed_token(node, cells)
    }

    pub fn fallback_id(&self, at: usize, n: u32) -> u32 {
        self.tables[(self.tables[TABLE_FALLBACK_IDS] + char_byte(self.letter_at(at), n)) as usize]
    }

    pub fn has_fallback(&self, from: usize, to: usize) -> bool {
        for at in from..to {
            for n in 0..char_width(self.letter_at(at)) {
                if self.fallback_id(at, n) == ABSENT {
                    return false;
                }
            }
        }
        true
    }

    fn apply_word_piece(&mut self) {
        let before = self.id_count;
        let mut root = self.tables[TABLE_VOCABULARY];
        let continued = trie_after(self.tables, root, self.tables[TABLE_AFFIX]);
        let mut at = self.from;
        let is_short = self.to - self.from <= self.tables[TABLE_LONGEST_WORD] as usize;
        while is_short && at < self.to {
            let token = self.longest_token(root, &mut at);
            if token == ABSENT {
                break;
            }
            self.give_id(token);
            root = continued;
        }
        if at < self.to {
            self.id_count = before;
            self.give_id(self.tables[TABLE_UNKNOWN_ID]);
        }
    }

    /// Keeps the token as the last of the way to `end` if no way is better. The sums are doubles, as the tokenizers
    /// library's are, since their rounding settles ties.
    fn offer_link(&mut self, start: usize, end: usize, id: u32, score_index: u32) {
        let own = score_at(self.tables, (self.tables[TABLE_SCORES] + 2 * score_index) as usize);
        let score = own + score_at(self.work, 3 * start + 1);
        if self.work[3 * end] == 0 || score > score_at(self.work, 3 * end + 1) {
            self.work[3 * end] = id | (((end - start) as u32) << LINK_LENGTH_SHIFT);
            self.work[3 * end + 1] = score.to_bits() as u32;
            self.work[3 * end + 2] = (score.to_bits() >> 32) as u32;
        }
    }

    /// Viterbi's algorithm, with a link and a score for each place between characters.
    fn fill_lattice(&mut self, len: usize) {
        self.work[..3 * len + 3].fill(0);
        for start in 0..len {
            let mut node = self.tables[TABLE_VOCABULARY];
            let mut cells: u32 = 0;
            let mut end = start;
            while node != 0 && end < len {
                node = trie_child(self.tables, node, self.letter_at(self.from + end));
                cells |= self.work[self.from + end];
                end += 1;
                let token = self.allowed_token(node, cells);
                if token != ABSENT {
                    self.offer_link(start, end, token & CELL_VALUE, (token & CELL_VALUE) + 1);
                } else if end == start + 1 {
                    self.offer_link(start, end, self.tables[TABLE_UNKNOWN_ID], 0);
                }
            }
        }
    }

    fn give_unknown(&mut self, from: usize, to: usize) {
        if from == to {
            return;
        }
        let token = self.whole_token(from, to);
        if token != ABSENT {
            self.give_id(token);
        } else if self.has_fallback(from, to) {
            for at in from..to {
                for n in 0..char_width(self.letter_at(at)) {
                    self.give_id(self.fallback_id(at, n));
                }
            }
        } else {
            self.give_id(self.tables[TABLE_UNKNOWN_ID]);
        }
    }

    fn apply_unigram(&mut self) {
        let len = self.to - self.from;
        if len >= self.from / 3 {
            self.is_full = true;
            return;
        }
        self.fill_lattice(len);
        // Each link of the best way moves to where its token starts.
        let mut at = len;
        while at > 0 {
            let link = self.work[3 * at];
            at -= (link >> LINK_LENGTH_SHIFT) as usize;
            self.work[3 * at + 1] = link;
        }
        let mut done = at;
        while at < len {
            let link = self.work[3 * at + 1];
            let end = at + (link >> LINK_LENGTH_SHIFT) as usize;
            if link & CELL_VALUE != self.tables[TABLE_UNKNOWN_ID] {
                self.give_unknown(self.from + done, self.from + at);
                self.give_id(link);
                done = end;
            }
            at = end;
        }
        self.give_unknown(self.from + done, self.to);
    }
}
