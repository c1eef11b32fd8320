//! What a graph that takes a signal block by block says about itself.

use crate::{Dim, Symbol, Tensor};

/// An input or an output that has a time axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Track {
    pub axis: usize,
    /// Its steps for each grain.
    pub rate: usize,
    /// How many of the steps that runs give precede its first true one.
    pub delay: usize,
    /// Its true steps, in terms of [`Streaming::length`].
    pub len: Dim,
}

/// The first state of such a graph is a list of `I64`s, whose places are the constants here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Streaming {
    /// The fewest steps of the leading input that all strides divide. A block is whole grains.
    pub grain: usize,
    /// A signal's length must be a multiple of this: 1, or the grain if padding in front depends on the length.
    pub length_multiple: usize,
    /// The grains that the longest history holds.
    pub memory: usize,
    /// The steps of the whole signal, at the leading input.
    pub length: Symbol,
    /// The position of the input whose steps are counted.
    pub leader: usize,
    pub inputs: Vec<Option<Track>>,
    pub outputs: Vec<Option<Track>>,
}

impl Streaming {
    pub const STATE: &str = "modelc.stream";
    /// The grains that runs have taken.
    pub const CLOCK: usize = 0;
    /// The signal's length, which a flush sets. Until then it is negative.
    pub const END: usize = 1;
    /// Whether the last run has left nothing of any output's tail.
    pub const IS_DRAINED: usize = 2;
    /// From here on, for each output, the steps of the last run that lie before its end.
    pub const GIVEN: usize = 3;

    pub fn leading(&self) -> &Track {
        self.inputs[self.leader].as_ref().expect("the leader has a time axis")
    }

    /// A track's true steps, for a signal of this length.
    pub fn steps(&self, track: &Track, length: usize) -> usize {
        track.len.substituted(&|_| Some(length.into())).extent()
    }

    /// The grains after which every output is complete.
    pub fn grains_to_drain(&self, length: usize) -> usize {
        let needed = |track: &Track| (self.steps(track, length) + track.delay).div_ceil(track.rate);
        self.outputs.iter().flatten().map(needed).max().unwrap_or(0)
    }
}

/// One run or flush.
#[derive(Clone, Debug)]
pub struct BlockCall {
    pub inputs: Vec<Tensor>,
    /// For a flush, how many of the leading input's steps belong to the signal.
    pub last_steps: Option<usize>,
}

/// What a call gave.
#[derive(Clone, Debug)]
pub struct BlockAnswer {
    pub outputs: Vec<Tensor>,
    /// After a flush: whether it is the last one needed, and each output's steps before the end.
    pub flushed: Option<(bool, Vec<usize>)>,
}
