//! The steps that change the characters of a piece.

use super::lookup::*;
use super::pieces::*;
use super::splitting::CLASS_BLANK;

/// In a map, where other values are the places of strings and 0 keeps the character.
pub const MAP_BETWEEN_SPACES: u32 = 1;

pub const HANGUL_SYLLABLES: u32 = 0xAC00;
pub const HANGUL_SYLLABLES_END: u32 = 0xD7A4;
const HANGUL_LEADS: u32 = 0x1100;
const HANGUL_VOWELS: u32 = 0x1161;
/// The first stands for none.
const HANGUL_TAILS: u32 = 0x11A7;

fn composed_letter(tables: &[u32], pairs: u32, first: u32, second: u32) -> u32 {
    if first.wrapping_sub(HANGUL_LEADS) < 19 && second.wrapping_sub(HANGUL_VOWELS) < 21 {
        return HANGUL_SYLLABLES + ((first - HANGUL_LEADS) * 21 + (second - HANGUL_VOWELS)) * 28;
    }
    let is_syllable = (HANGUL_SYLLABLES..HANGUL_SYLLABLES_END).contains(&first);
    if is_syllable && (first - HANGUL_SYLLABLES).is_multiple_of(28) && second.wrapping_sub(HANGUL_TAILS + 1) < 27 {
        return first + (second - HANGUL_TAILS);
    }
    trie_pair(tables, pairs, first, second)
}

impl Pieces<'_> {
    pub fn map_letters(&mut self, map: u32, splits_hangul: bool) {
        for at in self.from..self.to {
            let letter = self.letter_at(at);
            let origin = self.work[at] & CELL_ORIGIN;
            let mapped = char_value(self.tables, map, letter);
            if splits_hangul && (HANGUL_SYLLABLES..HANGUL_SYLLABLES_END).contains(&letter) {
                let syllable = letter - HANGUL_SYLLABLES;
                self.put_cell((HANGUL_LEADS + syllable / 28 / 21) | origin);
                self.put_cell((HANGUL_VOWELS + syllable / 28 % 21) | origin);
                if !syllable.is_multiple_of(28) {
                    self.put_cell((HANGUL_TAILS + syllable % 28) | origin);
                }
            } else if mapped == 0 {
                self.put_cell(letter | origin);
            } else if mapped == MAP_BETWEEN_SPACES {
                self.put_cell(0x20 | origin);
                self.put_cell(letter | origin);
                self.put_cell(0x20 | origin);
            } else {
                self.put_string(mapped, origin);
            }
        }
    }

    /// Sorts each run of marks by combining class. One pass for each class in it keeps a long run linear.
    pub fn reorder_marks(&mut self, classes: u32) {
        let mut start = self.from;
        while start < self.to {
            let mut end = start;
            while end < self.to && char_value(self.tables, classes, self.letter_at(end)) != 0 {
                end += 1;
            }
            // The order of the characters changes, but not what opens the text.
            self.pending |= self.work[start] & CELL_OPENING;
            let mut wanted: u32 = 0;
            while end > start + 1 && wanted != ABSENT {
                let mut next = ABSENT;
                for at in start..end {
                    let class = char_value(self.tables, classes, self.letter_at(at));
                    if class == wanted {
                        self.put_cell(self.work[at] & !CELL_OPENING);
                    } else if class > wanted {
                        next = next.min(class);
                    }
                }
                wanted = next;
            }
            if end <= start + 1 {
                self.put_cell(self.work[start]);
            }
            start = end.max(start + 1);
        }
    }

    pub fn compose_marks(&mut self, classes: u32, pairs: u32) {
        let mut starter = usize::MAX;
        let mut last_class: u32 = 0;
        for at in self.from..self.to {
            let letter = self.letter_at(at);
            let class = char_value(self.tables, classes, letter);
            if starter < self.written && (last_class == 0 || last_class < class) {
                let both = composed_letter(self.tables, pairs, self.letter_at(starter), letter);
                if both != ABSENT {
                    self.work[starter] = (self.work[starter] & !CELL_VALUE) | (self.work[at] & CELL_PLAIN) | both;
                    continue;
                }
            }
            if class == 0 {
                starter = self.written;
            }
            last_class = class;
            self.put_cell(self.work[at]);
        }
    }

    /// Writes what the shortest key at the start of the cells maps to, if there is one.
    fn put_mapped(&mut self, keys: u32, from: usize, to: usize) -> bool {
        let mut node = keys;
        for at in from..to {
            node = trie_child(self.tables, node, self.letter_at(at));
            if trie_value(self.tables, node) != ABSENT {
                self.put_string(trie_value(self.tables, node), self.work[from]);
                return true;
            }
        }
        false
    }

    /// SentencePiece's precompiled map as the tokenizers library applies it: to a grapheme of under six bytes as a
    /// whole, and else to each character. If it drops the first, the next opens the text.
    pub fn map_graphemes(&mut self, graphemes: u32, keys: u32) {
        let mut start = self.from;
        self.pending |= self.work[start] & CELL_OPENING;
        while start < self.to {
            let end = self.match_end(graphemes, start).max(start + 1);
            let mut bytes: u32 = 0;
            for at in start..end.min(start + 6) {
                bytes += char_width(self.letter_at(at));
            }
            if end == start + 1 || bytes >= 6 || !self.put_mapped(keys, start, end) {
                for at in start..end {
                    if !self.put_mapped(keys, at, at + 1) {
                        self.put_cell(self.work[at]);
                    }
                }
            }
            start = end;
        }
    }

    pub fn replace_matches(&mut self, automaton: u32, string: u32) {
        let mut at = self.from;
        while at < self.to {
            let end = self.match_end(automaton, at);
            if end == at {
                self.put_cell(self.work[at]);
            } else {
                self.put_string(string, self.work[end - 1] | (self.work[at] & CELL_PLAIN));
            }
            at = end.max(at + 1);
        }
    }

    /// To a piece whose first cell has the `needed` flags and is not the character `unless`.
    pub fn prepend_string(&mut self, string: u32, unless: u32, needed: u32) {
        let first = self.work[self.from];
        if first & CELL_VALUE != unless && first & needed == needed {
            self.put_string(string, first);
        }
        self.put_cells(self.from, self.to);
    }

    pub fn blanks_end(&self, classes: u32, mut at: usize) -> usize {
        while at < self.to && char_value(self.tables, classes, self.letter_at(at)) == CLASS_BLANK {
            at += 1;
        }
        at
    }

    pub fn blanks_start(&self, classes: u32, lowest: usize, mut at: usize) -> usize {
        while at > lowest && char_value(self.tables, classes, self.letter_at(at - 1)) == CLASS_BLANK {
            at -= 1;
        }
        at
    }

    pub fn strip_blanks(&mut self, classes: u32, strips_left: bool, strips_right: bool) {
        let start = if strips_left { self.blanks_end(classes, self.from) } else { self.from };
        let end = if strips_right { self.blanks_start(classes, start, self.to) } else { self.to };
        self.put_cells(start, end);
    }

    /// Writes each byte of UTF-8 as a character of the alphabet.
    pub fn spell_bytes(&mut self, alphabet: u32) {
        for at in self.from..self.to {
            let letter = self.letter_at(at);
            for n in 0..char_width(letter) {
                self.put_cell(self.tables[(alphabet + char_byte(letter, n)) as usize] | (self.work[at] & CELL_ORIGIN));
            }
        }
    }
}
