//! Products with `vmladav`, which sums sixteen bytes into an even core register, and depthwise sums in vectors.

use super::assembler::Assembler;
use crate::isa::{DepthwiseLoop, Tiles};

const CHUNK: usize = 16;
const PANEL_STEP: usize = 4 * CHUNK;
const REACH: usize = 127;
/// Two of the eight registers hold the operands.
pub(super) const DEPTHWISE: DepthwiseLoop = DepthwiseLoop { reach: REACH, most_pixels: 6, lines: depthwise };

pub(super) fn product(tiles: &Tiles) -> Vec<String> {
    let (mut a, pixels, columns) = (Assembler::default(), tiles.pixels, tiles.columns);
    let (first, trips, by) = tiles.unrolling();
    let patches = &["r3", "r5", "r7"][..pixels];
    let sum = |pixel: usize, column: usize| format!("r{}", 2 * (pixel * columns + column));
    let step = |a: &mut Assembler, starts: bool| {
        let multiply = |a: &mut Assembler, pixel, column, left: &str, right: &str| {
            a.line(format!("vmladav{}.s8 {}, {left}, {right}", if starts { "" } else { "a" }, sum(pixel, column)))
        };
        // Loads and products take turns, since the processor overlaps one with the other.
        if pixels == 1 {
            a.line(format!("vldrw.32 q0, [r3], #{CHUNK}"));
            for column in 0..columns {
                a.line(format!("vldrw.32 q1, [r1], #{CHUNK}"));
                multiply(a, 0, column, "q0", "q1");
            }
            return;
        }
        a.line(format!("vldrw.32 q1, [r1], #{CHUNK}"));
        for (pixel, patch) in patches.iter().enumerate() {
            a.line(format!("vldrw.32 q0, [{patch}], #{CHUNK}"));
            multiply(a, pixel, 0, "q0", "q1");
            if pixel == 0 {
                a.line(format!("vldrw.32 q2, [r1], #{}", PANEL_STEP - CHUNK));
            }
            multiply(a, pixel, 1, "q0", "q2");
        }
    };
    a.line("push {r4-r11, lr}");
    a.line("vpush {d0-d5}");
    (0..).zip(patches).for_each(|(pixel, patch)| a.add(patch, "r0", pixel * tiles.patch_pitch as isize));
    a.line("mov r9, r2");
    let counter = if trips > 0 { "r11" } else { "lr" };
    a.set(counter, tiles.count);
    a.line("2:");
    (0..first).for_each(|n| step(&mut a, n == 0));
    if first == 0 {
        (0..pixels * columns).for_each(|n| a.line(format!("movs r{}, #0", 2 * n)));
    }
    if trips > 0 {
        a.set("lr", trips);
        a.line("3:");
        (0..by).for_each(|_| step(&mut a, false));
        a.line("le lr, 3b");
    }
    for pixel in 0..pixels {
        a.line(match columns {
            4 => "stm r9!, {r0, r2, r4, r6}".into(),
            _ => format!("strd {}, {}, [r9], #{}", sum(pixel, 0), sum(pixel, 1), tiles.sums_pitch),
        });
    }
    if tiles.count > 1 {
        let onward = (pixels * tiles.patch_pitch) as isize - (tiles.steps * CHUNK) as isize;
        patches.iter().for_each(|patch| a.add(patch, patch, onward));
        a.add("r1", "r1", -((tiles.steps * PANEL_STEP) as isize));
        if trips > 0 {
            a.line("subs r11, #1");
        }
        a.line(if trips > 0 { "bne 2b" } else { "le lr, 2b" });
    }
    a.line("vpop {d0-d5}");
    a.line("pop {r4-r11, lr}");
    a.lines
}

fn depthwise(taps: &[usize], apart: usize, pixels: usize, width: usize) -> Vec<String> {
    let mut a = Assembler::default();
    // `r0` follows the loads, which go back and forth over a tile so that each is within reach of the last.
    let tile = |a: &mut Assembler, width: usize| {
        let mut position = 0;
        for (number, tap) in taps.iter().enumerate() {
            a.line(format!("vldrb.s32 q0, [r1, #{}]", 4 * number));
            for pixel in (0..width).map(|n| if number % 2 == 0 { n } else { width - 1 - n }) {
                let wanted = (tap + pixel * apart) as isize;
                let by = wanted - std::mem::replace(&mut position, wanted);
                if by.unsigned_abs() > REACH {
                    a.add("r0", "r0", by);
                }
                a.line(if by.unsigned_abs() > REACH {
                    "vldrb.s32 q1, [r0]".into()
                } else {
                    format!("vldrb.s32 q1, [r0, #{by}]!")
                });
                a.line(format!("vmul.i32 q{}, q1, q0", if number == 0 { 2 + pixel } else { 1 }));
                if number > 0 {
                    a.line(format!("vadd.i32 q{0}, q{0}, q1", 2 + pixel));
                }
            }
        }
        (0..width).for_each(|pixel| a.line(format!("vstrw.32 q{}, [r2], #16", 2 + pixel)));
        (width * apart) as isize - position
    };
    a.line("push {r4, lr}");
    a.line("vpush {d0-d15}");
    a.set("lr", pixels / width);
    a.line("2:");
    let onward = tile(&mut a, width);
    a.add("r0", "r0", onward);
    a.line("le lr, 2b");
    if !pixels.is_multiple_of(width) {
        tile(&mut a, pixels % width);
    }
    a.line("vpop {d0-d15}");
    a.line("pop {r4, lr}");
    a.lines
}
