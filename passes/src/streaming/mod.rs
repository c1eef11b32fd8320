//! Rewrites a graph over whole signals into one that takes them block by block, and computes each step once.
//!
//! Each tensor with a time axis becomes a [`signal::Signal`]: a block of it, which lags by a fixed delay. What a layer
//! needs of earlier blocks is a state. A clock tells where in the signal a block lies, so that padding is right at both
//! ends. The rest of the compiler sees an ordinary model with states.
//!
//! This has nothing to do with the streams of `schedule`, which interleave the layers within one run.

mod attention;
mod history;
mod indexed;
mod masks;
mod patterns;
mod ports;
mod recurrent;
mod reshape;
mod rewriter;
mod sampler;
mod signal;
mod splice;
mod stepwise;
mod tables;
mod whole;
mod windows;

use crate::narrow::calibrate;
use crate::{Narrowing, narrow_integers};
use modelc_ir::{Condition, Dim, Dimension, Graph, Symbol};
use rewriter::{Rewriter, Stop};
use whole::Whole;

/// Strides that multiply to more are no longer those of a stream.
const LARGEST_GRAIN: usize = 1 << 20;
/// The steps of a block, or of what a layer remembers.
pub const MOST_STEPS: usize = 1 << 24;

/// An input to stream. The first of a request leads.
#[derive(Clone, Debug)]
pub struct StreamedInput {
    pub name: String,
    pub axis: usize,
    /// Its steps in a block. Only the ratio to the leader's counts.
    pub steps: usize,
}

/// The steps of the leading input in a block, before they are rounded to what the strides divide.
#[derive(Clone, Debug)]
pub enum BlockSize {
    Among(Vec<usize>),
    Between(usize, usize),
}

/// Why a node, an input or an output cannot be streamed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// The node's name, if it is a node's.
    pub node: Option<String>,
    pub what: String,
    pub help: Option<String>,
}

impl From<modelc_ir::Error> for Obstacle {
    fn from(error: modelc_ir::Error) -> Self {
        Self { node: None, what: error.0, help: None }
    }
}

/// The time axes of `graph` are all open, with the bounds of long signals, or all fixed. `dimension` names the block's
/// size, if that is left to run time. Also gives what the user should know.
pub fn rewrite(
    graph: Graph,
    inputs: &[StreamedInput],
    (size, dimension): (&BlockSize, &str),
    narrowing: &Narrowing,
) -> Result<(Graph, Vec<String>), Vec<Obstacle>> {
    // Products get their bytes back first, so that bytes are what they remember.
    let narrowed = |graph| calibrate::run(graph, narrowing).and_then(narrow_integers::run);
    if narrowing.calibration.is_some() {
        whole::require_filters_within_signal(&graph).map_err(|obstacle| vec![obstacle])?;
    }
    let whole = Whole::new(graph, inputs, narrowed).map_err(|obstacle| vec![obstacle])?;
    let mut grain = 1;
    loop {
        match at_grain(&whole, grain, size, dimension) {
            Ok(done) => return Ok(done),
            Err(Stop::Grain(factor)) if grain.saturating_mul(factor) <= LARGEST_GRAIN => grain *= factor,
            Err(Stop::Grain(_)) => {
                let what = format!("its strides multiply to more than {LARGEST_GRAIN} steps");
                return Err(vec![Obstacle { node: None, what, help: None }]);
            }
            Err(Stop::Refused(obstacles)) => return Err(obstacles),
        }
    }
}

fn at_grain(whole: &Whole, grain: usize, size: &BlockSize, name: &str) -> Result<(Graph, Vec<String>), Stop> {
    let nearest = |&steps: &usize| ((steps + grain / 2) / grain).max(1) * grain;
    let (mut sizes, is_range) = match size {
        BlockSize::Among(sizes) => (Vec::from_iter(sizes.iter().map(nearest)), false),
        &BlockSize::Between(least, most) if least.div_ceil(grain) > most / grain => (vec![nearest(&most)], false),
        BlockSize::Between(least, most) => (vec![least.next_multiple_of(grain), most / grain * grain], true),
    };
    sizes.sort_unstable();
    sizes.dedup();
    let (least, most) = (sizes[0], sizes[sizes.len() - 1]);
    let at = |steps: Dim| Rewriter::new(whole, grain, steps, [least / grain, most / grain]).finish();
    if least == most {
        return at(most.into());
    }
    let symbol = Symbol { name: name.into(), least, most, computed: false };
    let axes = whole.timed_inputs().map(|(name, axis)| (name.into(), axis)).collect();
    let mut dimension = Dimension { symbol: symbol.clone(), list: Vec::new(), axes };
    if is_range {
        let steps = Dim::symbol(symbol);
        let (mut graph, notes) = at(steps.clone())?;
        graph.sizes.conditions.extend((grain > 1).then(|| Condition::equal(steps.div_floor(grain) * grain, steps)));
        graph.sizes.dimensions.push(dimension);
        return Ok((graph, notes));
    }
    dimension.list = sizes.clone();
    let mut all = sizes.iter().map(|&steps| at(steps.into())).collect::<Result<Vec<_>, _>>()?;
    for ((graph, _), steps) in all.iter_mut().zip(sizes) {
        (graph.sizes.dimensions, graph.sizes.chosen) = (vec![dimension.clone()], vec![(0, steps)]);
    }
    let (largest, notes) = all.pop().expect("there are several sizes");
    Ok((Graph { variants: all.into_iter().map(|(graph, _)| graph).collect(), ..largest }, notes))
}
