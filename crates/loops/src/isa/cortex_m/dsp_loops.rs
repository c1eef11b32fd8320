//! Tiles of two pixels by two channels, or one by four, with `smlad`. The sums are in `r4` to `r7`.

use super::assembler::Assembler;
use crate::isa::Tiles;

/// The bytes of a patch, and of a panel, that a step reads.
const PATCH_STEP: usize = 8;
const PANEL_STEP: usize = 16;

pub(super) fn product(tiles: &Tiles) -> Vec<String> {
    let (mut a, pixels) = (Assembler::default(), tiles.pixels);
    let (first, trips, by) = tiles.unrolling();
    let step = if pixels == 2 { two_by_two } else { one_by_four };
    a.line("push {r4-r11, lr}");
    a.set("r3", tiles.count);
    // No register is left for the place of the sums and the count of tiles.
    a.line("push {r2, r3}");
    if pixels == 2 {
        a.add("r3", "r0", tiles.patch_pitch as isize);
    }
    a.line("2:");
    (0..first).for_each(|n| step(&mut a, n == 0));
    if first == 0 {
        (4..8).for_each(|sum| a.line(format!("movs r{sum}, #0")));
    }
    if trips > 0 {
        a.set("r2", trips);
        a.line("3:");
        (0..by).for_each(|_| step(&mut a, false));
        a.line("subs r2, #1");
        a.line("bne 3b");
    }
    if tiles.count > 1 {
        let onward = (pixels * tiles.patch_pitch) as isize - (tiles.steps * PATCH_STEP) as isize;
        ["r0", "r3"][..pixels].iter().for_each(|patch| a.add(patch, patch, onward));
        a.add("r1", "r1", -((tiles.steps * PANEL_STEP) as isize));
    }
    a.line("pop {r8, r9}");
    a.line("stm r8!, {r4-r7}");
    if tiles.count > 1 {
        a.line("subs r9, #1");
        a.line("push {r8, r9}");
        a.line("bne 2b");
        a.line("add sp, #8");
    }
    a.line("pop {r4-r11, lr}");
    a.lines
}

fn dot(a: &mut Assembler, sum: usize, left: &str, right: &str, starts: bool) {
    a.line(if starts {
        format!("smuad r{sum}, {left}, {right}")
    } else {
        format!("smlad r{sum}, {left}, {right}, r{sum}")
    });
}

fn two_by_two(a: &mut Assembler, starts: bool) {
    a.line(format!("ldrd r9, r11, [r1], #{PANEL_STEP}"));
    for (even, odd) in [("r8", "r9"), ("r10", "r11")] {
        a.line(format!("sxtb16 {even}, {odd}"));
        a.line(format!("sxtb16 {odd}, {odd}, ror #8"));
    }
    for (patch, sum) in [("r0", 4), ("r3", 6)] {
        a.line(format!("ldrd r12, lr, [{patch}], #{PATCH_STEP}"));
        dot(a, sum, "r12", "r8", starts);
        dot(a, sum + 1, "r12", "r10", starts);
        dot(a, sum, "lr", "r9", false);
        dot(a, sum + 1, "lr", "r11", false);
    }
}

fn one_by_four(a: &mut Assembler, starts: bool) {
    a.line(format!("ldrd r12, lr, [r0], #{PATCH_STEP}"));
    a.line("ldm r1!, {r8-r11}");
    for column in 0..4 {
        a.line(format!("sxtb16 r3, r{}", 8 + column));
        dot(a, 4 + column, "r12", "r3", starts);
        a.line(format!("sxtb16 r3, r{}, ror #8", 8 + column));
        dot(a, 4 + column, "lr", "r3", false);
    }
}
