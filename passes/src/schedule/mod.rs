//! Decides which steps run interleaved over bands of rows, and how steps are shared out among threads.

mod bands;
mod threads;

use crate::Options;
use crate::program::{BagId, Program, Step};
use modelc_ir::Result;
use std::collections::HashMap;

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    let mut mentions: HashMap<BagId, usize> = HashMap::new();
    let mut steps = std::mem::take(&mut program.run);
    steps.iter().for_each(|step| step.views(&mut |view, _| *mentions.entry(view.bag).or_default() += 1));
    program.outputs.iter().for_each(|port| *mentions.entry(port.view.bag).or_default() += 1);
    schedule(program, options, &mentions, &mut steps);
    program.run = steps;
    Ok(())
}

fn schedule(program: &mut Program, options: &Options, mentions: &HashMap<BagId, usize>, steps: &mut Vec<Step>) {
    let mut rest = &std::mem::take(steps)[..];
    while let Some(step) = rest.first() {
        let chain = bands::chain(program, options, mentions, rest);
        rest = &rest[chain.len().max(1)..];
        let parts = match step {
            _ if !chain.is_empty() => bands::interleave(program, &chain, options.threads),
            Step::Compute(compute) => {
                threads::divide(program, compute, options.threads).into_iter().map(Step::Compute).collect()
            }
            _ => {
                let mut step = step.clone();
                step.sequences_mut().into_iter().for_each(|inner| schedule(program, options, mentions, inner));
                vec![step]
            }
        };
        match <[Step; 1]>::try_from(parts) {
            Ok([only]) => steps.push(only),
            Err(parts) => steps.push(Step::Parallel(parts.into_iter().map(|part| vec![part]).collect())),
        }
    }
}
