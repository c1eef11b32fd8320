//! What writes the inner loops of integer products on Cortex-M, in assembly.
//!
//! They need every register. Given C, gcc 12 spills so much that they take twice the instructions on a Cortex-M4 and
//! three times on an M55, and Rust has no other way to Helium. Each gets its left operand in `r0`, its weights in
//! `r1`, and the place for its sums in `r2`.

use crate::isa::Tiles;

#[derive(Default)]
pub(super) struct Assembler {
    pub lines: Vec<String>,
}

impl Assembler {
    pub fn line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    pub fn set(&mut self, register: &str, value: usize) {
        self.line(format!("movw {register}, #{}", value & 0xffff));
        if value > 0xffff {
            self.line(format!("movt {register}, #{}", value >> 16));
        }
    }

    /// Leaves the flags alone. A long way takes `r12`.
    pub fn add(&mut self, to: &str, from: &str, by: isize) {
        let (verb, size) = (if by < 0 { "sub" } else { "add" }, by.unsigned_abs());
        match size {
            0 if to == from => {}
            0 => self.line(format!("mov {to}, {from}")),
            1..4096 => self.line(format!("{verb}w {to}, {from}, #{size}")),
            _ => {
                self.set("r12", size);
                self.line(format!("{verb} {to}, {from}, r12"));
            }
        }
    }
}

impl Tiles {
    /// The steps that come before the loop, of which the first starts the sums if there is one; then the loop's trips, and the steps
    /// of each.
    pub(super) fn unrolling(&self) -> (usize, usize, usize) {
        if self.steps <= self.most_unrolled {
            return (self.steps, 0, 0);
        }
        if self.most_unrolled == 1 {
            return (0, self.steps, 1);
        }
        let most = self.most_unrolled;
        let code = |by: &usize| (self.steps - 1) % by + by;
        let by = (most.div_ceil(2)..=most).rev().min_by_key(|by| code(by).max(most)).expect("the range has a number");
        (1 + (self.steps - 1) % by, (self.steps - 1) / by, by)
    }
}
