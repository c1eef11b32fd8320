//! Runs a chain of convolutions and pools depth-first, a row at a time, so that the tensors between them shrink
//! to rings of a few rows and never leave the cache.

use super::threads::shares;
use crate::program::{Bag, BagId, Compute, Home, Program, Step, Trips, View};
use crate::{Optimize, Options};
use modelc_ir::{Op, Role, WindowAxis};
use modelc_kernels::{Algorithm, candidates};
use modelc_loops::Index;
use std::collections::HashMap;
use std::ops::Range;

const ROW_AXIS: usize = 2;
/// A smaller tensor stays in the cache as it is.
const LEAST_TENSOR_BYTES: usize = 256 << 10;
/// What the rings and weights of a chain may take, since all of it is read again for each row.
const MOST_RESIDENT_BYTES: usize = 384 << 10;
/// Narrower rows make poor tiles.
const LEAST_ROW_PIXELS: usize = 24;

fn row_window(compute: &Compute) -> WindowAxis {
    match &compute.op {
        Op::Conv { window, .. } | Op::Pool { window, .. } => window[0],
        _ => unreachable!("a chain has only convolutions and pools"),
    }
}

fn height(view: &View) -> usize {
    view.at.dims[ROW_AXIS]
}

/// What the step keeps in the cache as a link of a chain, if it can be one.
fn resident_bytes(program: &Program, compute: &Compute) -> Option<usize> {
    let problem = compute.problem(program);
    let &[1, _, (2..), (LEAST_ROW_PIXELS..)] = &compute.outputs[0].at.dims[..] else { return None };
    let weights = match compute.op {
        Op::Pool { .. } => 0,
        Op::Conv { .. } if problem.inputs[1].constant => compute.inputs[1].bytes(),
        _ => return None,
    };
    (candidates(&problem, Optimize::Speed)[0] == Algorithm::Direct).then_some(weights)
}

/// The chain that starts these steps; empty if there is none.
pub fn chain<'a>(
    program: &Program,
    options: &Options,
    mentions: &HashMap<BagId, usize>,
    steps: &'a [Step],
) -> Vec<&'a Compute> {
    let (mut chain, mut resident): (Vec<&Compute>, usize) = (Vec::new(), 0);
    for step in steps.iter().filter(|_| options.optimize == Optimize::Speed) {
        let Step::Compute(compute) = step else { break };
        let Some(weights) = resident_bytes(program, compute) else { break };
        resident += weights;
        if let Some(previous) = chain.last() {
            let (between, bag) = (&previous.outputs[0], &program.bags[&previous.outputs[0].bag]);
            let private = bag.role == Role::Activation && bag.home == Home::Arena && mentions[&between.bag] == 2;
            resident += between.bytes() / height(between) * row_window(compute).reach();
            let pays = bag.bytes >= LEAST_TENSOR_BYTES && resident <= MOST_RESIDENT_BYTES;
            if !(private && pays && *between == compute.inputs[0] && bag.bytes == between.bytes()) {
                break;
            }
        }
        chain.push(compute);
    }
    // End at the smallest tensor in reach: it is the one that is stored whole.
    let ends = (2..=chain.len()).rev().min_by_key(|&len| chain[len - 1].outputs[0].bytes());
    chain.truncate(ends.unwrap_or(0));
    chain
}

/// One loop for each thread. Threads compute the rows at their common borders twice rather than wait for them.
pub fn interleave(program: &mut Program, chain: &[&Compute], threads: usize) -> Vec<Step> {
    let rows = height(&chain[chain.len() - 1].outputs[0]);
    shares(rows, threads.min(rows / 8).max(1), 1).into_iter().map(|rows| part(program, chain, rows)).collect()
}

/// A link's rows: it has done those before `pace * trip + lead`, as far as they are among `needed`.
struct Progress {
    needed: Range<usize>,
    pace: usize,
    lead: isize,
}

fn part(program: &mut Program, chain: &[&Compute], rows: Range<usize>) -> Step {
    let mut progress = vec![Progress { lead: rows.start as isize, needed: rows.clone(), pace: 1 }];
    for link in chain[1..].iter().rev() {
        let (next, window) = (&progress[0], row_window(link));
        let lead = (next.lead - 1) * window.stride as isize + window.reach() as isize - window.before as isize;
        let needed = window.needs(next.needed.clone(), height(&link.inputs[0]));
        progress.insert(0, Progress { needed, pace: next.pace * window.stride, lead });
    }
    // The first links get ahead in trips in which the last has nothing to do yet.
    let head_start = |link: &Progress| ((link.lead - link.needed.start as isize).max(0) as usize).div_ceil(link.pace);
    let early = progress.iter().map(head_start).max().unwrap_or(0);
    let (counter, trips) = (program.add_counter("band"), early + rows.len());
    let mut body: Vec<Compute> = Vec::new();
    for (number, (&link, Progress { needed, pace, lead })) in chain.iter().zip(&progress).enumerate() {
        let done = |trip: Index| ((trip - early) * *pace + *lead).at_least(needed.start).at_most(needed.end);
        let band = Some(done(Index::var(counter))..done(Index::var(counter) + 1));
        let share = needed.len() as f64 / (height(&link.outputs[0]) * trips) as f64;
        let mut link = Compute { band, share, ..link.clone() };
        if let Some(previous) = body.last_mut() {
            let (whole, window) = (&link.inputs[0], row_window(&link));
            let live = (pace - 1) * window.stride + window.reach();
            let ring = live.max(progress[number - 1].pace).min(height(whole));
            let bag = Bag { bytes: whole.bytes() / height(whole) * ring, ..program.bags[&whole.bag].clone() };
            let view = View { bag: program.add_bag(bag), ring: Some(ring), ..whole.clone() };
            (previous.outputs[0], link.inputs[0]) = (view.clone(), view);
        }
        body.push(link);
    }
    let body = body.into_iter().map(Step::Compute).collect();
    Step::Loop { counter, trips: Trips::Fixed(trips), while_true: None, body }
}
