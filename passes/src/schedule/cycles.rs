//! A rough model of a step's time. It only has to rank the ways to run the same steps.

use super::link::Link;
use crate::program::{Compute, Program, View};
use modelc_kernels::{Algorithm, Problem};

const MACS_PER_CYCLE: f64 = 16.0;
const ELEMENTS_PER_CYCLE: f64 = 4.0;
/// Loading a product's weights for a call takes as long as using them for this many pixels.
const PIXELS_PER_LOAD: f64 = 2.0;
const CALL_CYCLES: f64 = 60.0;
/// What is larger is read from beyond the second-level cache, at the rate below.
pub const CACHE_BYTES: usize = 512 << 10;
const FAR_BYTES_PER_CYCLE: f64 = 8.0;
/// What a kernel is taken to lose for its smaller workspace.
const LEAN: f64 = 1.15;
/// Winograd's transforms, as a factor on its multiplications.
const TRANSFORMS: f64 = 1.6;

fn elements(compute: &Compute) -> f64 {
    let tensors = compute.tensors().enumerate().filter(|(number, _)| *number != 1 || !compute.is_product());
    tensors.map(|(_, view)| view.at.len()).sum::<usize>() as f64
}

fn slowed(cycles: f64, lean: bool) -> f64 {
    if lean { cycles * LEAN } else { cycles }
}

pub fn whole(compute: &Compute, problem: &Problem, algorithm: Algorithm) -> f64 {
    let macs = match algorithm {
        Algorithm::Direct => problem.macs() as f64,
        _ => (problem.executed_macs(algorithm) as f64 * TRANSFORMS).min(problem.macs() as f64 * 0.95),
    };
    slowed(macs / MACS_PER_CYCLE + elements(compute) / ELEMENTS_PER_CYCLE, compute.lean) + CALL_CYCLES
}

/// With all that it uses in the cache.
pub fn banded(program: &Program, link: &Link, grain: usize, lean: bool) -> f64 {
    let (compute, window) = (&link.compute, link.compute.row_window());
    let arithmetic =
        compute.problem(program).macs() as f64 / MACS_PER_CYCLE * (1.0 + PIXELS_PER_LOAD / link.pixels(grain));
    // Each call prepares the rows that it shares with the one before.
    let again = window.reach().saturating_sub(window.stride) as f64 / (grain * window.stride) as f64;
    let elements = elements(compute) + again * compute.inputs.first().map_or(0, |input| input.at.len()) as f64;
    slowed(arithmetic + elements / ELEMENTS_PER_CYCLE, lean) + link.rows.div_ceil(grain) as f64 * CALL_CYCLES
}

pub fn fetching(bytes: usize) -> f64 {
    bytes as f64 / FAR_BYTES_PER_CYCLE
}

/// For a tensor that is stored whole.
pub fn far(view: &View) -> f64 {
    if view.bytes() > CACHE_BYTES { fetching(view.bytes()) } else { 0.0 }
}
