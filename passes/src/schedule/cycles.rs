//! A rough model of a step's time. It only has to rank the ways to run the same steps.

use crate::program::{Compute, Program, View};
use crate::{Options, choose_kernels};
use modelc_kernels::Problem;
use std::collections::HashMap;

/// What is larger is read from beyond the second-level cache, at the rate below.
pub const CACHE_BYTES: usize = 512 << 10;
const FAR_BYTES_PER_CYCLE: f64 = 8.0;

#[derive(Default)]
pub struct Estimates(HashMap<Problem, f64>);

impl Estimates {
    /// With all that it uses in the cache.
    pub fn of(&mut self, program: &Program, compute: &Compute, options: &Options) -> f64 {
        let problem = compute.problem(program);
        if compute.is_open() {
            return compute.tensors().map(|view| view.at.len()).sum::<usize>() as f64;
        }
        *self.0.entry(problem).or_insert_with_key(|problem| {
            modelc_kernels::cycles(problem, &choose_kernels::choice(problem, options), &options.isas, options.optimize)
        })
    }
}

pub fn fetching(bytes: usize) -> f64 {
    bytes as f64 / FAR_BYTES_PER_CYCLE
}

/// For a tensor that is stored whole.
pub fn far(view: &View) -> f64 {
    if view.bytes() > CACHE_BYTES { fetching(view.bytes()) } else { 0.0 }
}
