//! The steps that cut a piece: at added tokens, and at the matches of a regular expression.

use super::lookup::*;
use super::pieces::*;

// Beside the id of an added token.
pub const ADDED_STRIPS_LEFT: u32 = 1 << 22;
pub const ADDED_STRIPS_RIGHT: u32 = 1 << 23;
pub const ADDED_SINGLE_WORD: u32 = 1 << 24;

pub const CLASS_BLANK: u32 = 1;
pub const CLASS_WORD: u32 = 2;

impl Pieces<'_> {
    /// The end of the match that starts there, or `start` if none does. Each call for a piece starts after the one
    /// before it, and not within its match.
    ///
    /// An automaton is the place of a map from characters to columns, the number of columns, and a row for each state
    /// from 1. Column 0 is the end of the piece. An entry is twice the next state, plus 1 if a match ends before it.
    pub fn match_end(&mut self, automaton: u32, start: usize) -> usize {
        let columns = self.tables[automaton as usize];
        let width = self.tables[automaton as usize + 1];
        let mut state: u32 = 1;
        let mut end = start;
        let mut at = start;
        while state != 0 {
            let mut column: u32 = 0;
            if at < self.to {
                let cell = self.work[at];
                // An earlier try went on from here in vain. Without this, a long run could take quadratic time.
                if cell >> CELL_STATE_SHIFT == state {
                    break;
                }
                if state <= u32::MAX >> CELL_STATE_SHIFT {
                    self.work[at] = (cell & ((1 << CELL_STATE_SHIFT) - 1)) | (state << CELL_STATE_SHIFT);
                }
                column = char_value(self.tables, columns, cell & CELL_VALUE);
            }
            let entry = self.tables[(automaton + 2 + (state - 1) * width + column) as usize];
            if entry & 1 != 0 {
                end = at;
            }
            state = entry >> 1;
            at += 1;
        }
        end
    }

    /// With 1 for a match and 0 for a character outside one, bit `2 * before + after` of `cuts` says whether a piece
    /// ends between two of them, and the bits of `kept` say which stay.
    pub fn split_matches(&mut self, automaton: u32, cuts: u32, kept: u32) {
        let mut at = self.from;
        let mut before: u32 = 0;
        while at < self.to {
            let end = self.match_end(automaton, at);
            let after = u32::from(end > at);
            if (cuts >> (2 * before + after)) & 1 != 0 {
                self.pending = CELL_BREAK;
            }
            if (kept >> after) & 1 != 0 {
                self.put_cells(at, end.max(at + 1));
            }
            before = after;
            at = end.max(at + 1);
        }
    }

    /// The value of the node, unless it is a special token and one of the `cells`, or-ed together, is plain.
    pub fn allowed_token(&self, node: u32, cells: u32) -> u32 {
        let token = trie_value(self.tables, node);
        if token & cells & CELL_PLAIN == 0 { token } else { ABSENT }
    }

    /// The longest token that starts at `*at`, which then moves past it.
    pub fn longest_token(&self, mut node: u32, at: &mut usize) -> u32 {
        let mut longest = ABSENT;
        let mut cells: u32 = 0;
        let mut end = *at;
        while node != 0 && end < self.to {
            node = trie_child(self.tables, node, self.letter_at(end));
            cells |= self.work[end];
            end += 1;
            if self.allowed_token(node, cells) != ABSENT {
                longest = trie_value(self.tables, node);
                *at = end;
            }
        }
        longest
    }

    fn touches_word(&self, classes: u32, start: usize, end: usize) -> bool {
        (start > self.from && char_value(self.tables, classes, self.letter_at(start - 1)) == CLASS_WORD)
            || (end < self.to && char_value(self.tables, classes, self.letter_at(end)) == CLASS_WORD)
    }

    /// As in the tokenizers library, the search goes on right after a token, even through blanks that it strips.
    pub fn find_added(&mut self, tokens: u32, classes: u32) {
        let mut at = self.from;
        let mut done = self.from;
        let mut stripped = self.from;
        while at < self.to {
            let mut start = at;
            let token = self.longest_token(tokens, &mut at);
            if token == ABSENT {
                at += 1;
                continue;
            }
            if token & ADDED_SINGLE_WORD != 0 && self.touches_word(classes, start, at) {
                continue;
            }
            if token & ADDED_STRIPS_LEFT != 0 {
                start = self.blanks_start(classes, done, start).max(done);
            }
            self.put_cells(done, start);
            done = at;
            if token & ADDED_STRIPS_RIGHT != 0 {
                stripped = self.blanks_end(classes, at.max(stripped));
                done = stripped;
            }
            if start < done {
                self.pending = CELL_BREAK;
                self.put_cell((token & CELL_VALUE) | CELL_TOKEN);
            }
            self.pending = CELL_BREAK;
        }
        self.put_cells(done, self.to);
    }
}
