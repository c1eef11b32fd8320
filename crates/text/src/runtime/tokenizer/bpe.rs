//! Byte-pair encoding. The scratch is three rows: the symbols, the rank of each with the next, and a tournament tree
//! whose root is the pair to merge. A symbol that was merged into the one before it is absent.

use super::lookup::*;
use super::pieces::*;

impl Pieces<'_> {
    /// As in the tokenizers library, an unknown character waits for the next known one, even behind fallback bytes.
    fn put_symbols(&mut self) {
        let unknown = self.tables[TABLE_UNKNOWN_ID];
        let mut is_waiting = false;
        for at in self.from..self.to {
            let plain = self.work[at] & CELL_PLAIN;
            let mut node = trie_child(self.tables, self.tables[TABLE_VOCABULARY], self.letter_at(at));
            if at + 1 == self.to {
                node = trie_after(self.tables, node, self.tables[TABLE_AFFIX]);
            }
            let token = self.allowed_token(node, plain);
            if token == ABSENT && self.has_fallback(at, at + 1) {
                for n in 0..char_width(self.letter_at(at)) {
                    self.put_cell(self.fallback_id(at, n) | plain);
                }
                continue;
            }
            if is_waiting && (token != ABSENT || self.tables[TABLE_FUSES_UNKNOWN] == 0) {
                self.put_cell(unknown);
            }
            if token != ABSENT {
                self.put_cell((token & CELL_VALUE) | plain);
            }
            is_waiting = token == ABSENT && unknown != ABSENT;
        }
        if is_waiting {
            self.put_cell(unknown);
        }
    }

    fn next_symbol(&self, mut at: usize) -> usize {
        at += 1;
        while at < self.written && self.work[at] == ABSENT {
            at += 1;
        }
        at
    }

    fn merged_token(&self, rank: u32) -> u32 {
        self.tables[(self.tables[TABLE_MERGED_IDS] + rank) as usize]
    }

    fn pair_rank(&self, left: usize) -> u32 {
        let right = self.next_symbol(left);
        if right == self.written {
            return ABSENT;
        }
        let rank = trie_pair(self.tables, self.tables[TABLE_RANKS], self.letter_at(left), self.letter_at(right));
        let plain = (self.work[left] | self.work[right]) & CELL_PLAIN;
        if rank != ABSENT && plain != 0 && self.merged_token(rank) & plain != 0 { ABSENT } else { rank }
    }

    fn winner_of(&self, node: usize) -> usize {
        if node >= self.written { node - self.written } else { self.work[2 * self.written + node] as usize }
    }

    /// The lower rank wins, and of equals the one further left.
    fn play_node(&mut self, node: usize) {
        let one = self.winner_of(2 * node);
        let other = self.winner_of(2 * node + 1);
        let left = one.min(other);
        let right = one.max(other);
        let winner = if self.work[self.written + right] < self.work[self.written + left] { right } else { left };
        self.work[2 * self.written + node] = winner as u32;
    }

    fn change_rank(&mut self, at: usize, rank: u32) {
        let mut node = self.written + at;
        if self.work[node] == rank {
            return;
        }
        self.work[node] = rank;
        while node > 1 {
            node /= 2;
            self.play_node(node);
        }
    }

    fn merge_symbols(&mut self) {
        let count = self.written;
        for at in 0..count {
            self.work[count + at] = self.pair_rank(at);
        }
        for node in (1..count).rev() {
            self.play_node(node);
        }
        loop {
            let mut left = self.winner_of(1);
            let rank = self.work[count + left];
            if rank == ABSENT {
                return;
            }
            let right = self.next_symbol(left);
            let plain = (self.work[left] | self.work[right]) & CELL_PLAIN;
            self.work[left] = (self.merged_token(rank) & CELL_VALUE) | plain;
            self.work[right] = ABSENT;
            self.change_rank(right, ABSENT);
            self.change_rank(left, self.pair_rank(left));
            if left > 0 {
                left -= 1;
                while self.work[left] == ABSENT {
                    left -= 1;
                }
                self.change_rank(left, self.pair_rank(left));
            }
        }
    }

    pub fn apply_bpe(&mut self) {
        let whole = if self.tables[TABLE_IGNORES_MERGES] == 0 { ABSENT } else { self.whole_token(self.from, self.to) };
        if whole != ABSENT {
            self.give_id(whole);
            return;
        }
        self.written = 0;
        self.put_symbols();
        if self.written > self.from / 3 {
            self.is_full = true;
            return;
        }
        if self.written > 1 {
            self.merge_symbols();
        }
        for at in 0..self.written {
            if self.work[at] != ABSENT {
                self.give_id(self.work[at]);
            }
        }
    }
}
