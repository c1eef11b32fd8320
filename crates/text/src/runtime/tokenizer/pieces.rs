//! The row of cells, and the steps that rewrite it.

use super::lookup::*;

/// A character or an id.
pub const CELL_VALUE: u32 = 0x1F_FFFF;
/// It comes from text in which no token is special. In the tables, the same bit marks the special tokens.
pub const CELL_PLAIN: u32 = 1 << 21;
/// It comes from the first character of the text.
pub const CELL_OPENING: u32 = 1 << 22;
pub const CELL_ORIGIN: u32 = CELL_PLAIN | CELL_OPENING;
/// It is an added token, and a piece by itself.
pub const CELL_TOKEN: u32 = 1 << 23;
/// It starts a piece.
pub const CELL_BREAK: u32 = 1 << 24;
/// The bits from here up hold the state in which an automaton last came to the cell.
pub const CELL_STATE_SHIFT: u32 = 25;

pub const STEP_ADDED: u32 = 0;
pub const STEP_MAP: u32 = 1;
pub const STEP_REORDER: u32 = 2;
pub const STEP_COMPOSE: u32 = 3;
pub const STEP_GRAPHEMES: u32 = 4;
pub const STEP_REPLACE: u32 = 5;
pub const STEP_PREPEND: u32 = 6;
pub const STEP_STRIP: u32 = 7;
pub const STEP_SPLIT: u32 = 8;
pub const STEP_BYTES: u32 = 9;

/// The row lies at the end of `work`, and the piece in hand from `from` to `to`. All before the piece is free: a step
/// writes the next row there, and a model its scratch.
pub struct Pieces<'a> {
    pub tables: &'a [u32],
    pub work: &'a mut [u32],
    pub from: usize,
    pub to: usize,
    pub written: usize,
    /// The flags that the next cell written gets.
    pub pending: u32,
    pub is_full: bool,
    pub ids: &'a mut [i32],
    pub id_count: usize,
}

impl<'a> Pieces<'a> {
    pub fn over(tables: &'a [u32], work: &'a mut [u32], ids: &'a mut [i32]) -> Self {
        let end = work.len();
        Self { tables, work, from: end, to: end, written: 0, pending: 0, is_full: false, ids, id_count: 0 }
    }

    pub fn letter_at(&self, at: usize) -> u32 {
        self.work[at] & CELL_VALUE
    }

    pub fn put_cell(&mut self, cell: u32) {
        if self.written == self.from {
            self.is_full = true;
            return;
        }
        self.work[self.written] = (cell & (CELL_BREAK - 1)) | self.pending;
        self.written += 1;
        self.pending = 0;
    }

    pub fn put_cells(&mut self, from: usize, to: usize) {
        for at in from..to {
            self.put_cell(self.work[at]);
        }
    }

    /// As if it came from that cell.
    pub fn put_string(&mut self, string: u32, cell: u32) {
        for &letter in string_at(self.tables, string) {
            self.put_cell(letter | (cell & CELL_ORIGIN));
        }
    }

    /// Makes what was written the row.
    fn turn_row(&mut self) {
        self.to = self.work.len() - self.written;
        for n in (0..self.written).rev() {
            self.work[self.to + n] = self.work[n];
        }
        self.written = 0;
    }

    pub fn next_piece(&mut self) -> bool {
        if self.is_full || self.to == self.work.len() {
            return false;
        }
        self.from = self.to;
        self.to += 1;
        while self.to < self.work.len() && self.work[self.to] & CELL_BREAK == 0 {
            self.to += 1;
        }
        true
    }

    pub fn read_text(&mut self, text: &[u8], plain_from: usize, plain_to: usize) {
        let mut at: usize = 0;
        self.pending = CELL_OPENING;
        while at < text.len() {
            let mut letter = u32::from(text[at]);
            let more = usize::from(letter >= 0xC0) + usize::from(letter >= 0xE0) + usize::from(letter >= 0xF0);
            let end = text.len().min(at + 1 + more);
            letter &= 0x7F >> more;
            for n in at + 1..end {
                letter = (letter << 6) | u32::from(text[n] & 0x3F);
            }
            let origin = if at.max(plain_from) < end.min(plain_to) { CELL_PLAIN } else { 0 };
            self.put_cell((letter & CELL_VALUE) | origin);
            at = end;
        }
        self.turn_row();
    }

    pub fn apply_steps(&mut self, steps: &[u32]) {
        for n in 0..steps.len() / 4 {
            while self.next_piece() {
                self.pending = CELL_BREAK;
                if self.work[self.from] & CELL_TOKEN == 0 {
                    self.apply_step(&steps[4 * n..4 * n + 4]);
                } else {
                    self.put_cell(self.work[self.from]);
                }
            }
            self.turn_row();
        }
        self.pending = 0;
    }

    fn apply_step(&mut self, step: &[u32]) {
        match step[0] {
            STEP_ADDED => self.find_added(step[1], step[2]),
            STEP_MAP => self.map_letters(step[1], step[2] != 0),
            STEP_REORDER => self.reorder_marks(step[1]),
            STEP_COMPOSE => self.compose_marks(step[1], step[2]),
            STEP_GRAPHEMES => self.map_graphemes(step[1], step[2]),
            STEP_REPLACE => self.replace_matches(step[1], step[2]),
            STEP_PREPEND => self.prepend_string(step[1], step[2], step[3]),
            STEP_STRIP => self.strip_blanks(step[1], step[2] != 0, step[3] != 0),
            STEP_SPLIT => self.split_matches(step[1], step[2], step[3]),
            _ => self.spell_bytes(step[1]),
        }
    }
}
