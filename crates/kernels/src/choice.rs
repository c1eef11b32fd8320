//! The ways to compute a problem, and which is likely to be the fastest.

use crate::{Problem, winograd};
use modelc_loops::Isa;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Optimize {
    #[default]
    Speed,
    /// Small code, and weights that are never enlarged.
    Size,
}

/// It decides how weights are packed, so it is the same for every instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Algorithm {
    #[default]
    Direct,
    /// Minimal filtering, with this many output rows and columns to a tile.
    Winograd { tile: [usize; 2] },
}

/// The accumulators of a product: rows by vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub rows: usize,
    pub vectors: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Choice {
    pub algorithm: Algorithm,
    /// Overrules the cost model for one instruction set.
    pub tile: Option<(Isa, Tile)>,
}

/// Every algorithm that can compute the problem, by rising estimate of its time.
pub fn candidates(problem: &Problem, optimize: Optimize) -> Vec<Algorithm> {
    let mut costed = vec![(winograd::direct_cycles(problem), Algorithm::Direct)];
    if optimize == Optimize::Speed {
        costed.extend(winograd::plans(problem).map(|plan| (plan.cycles(), Algorithm::Winograd { tile: plan.tile() })));
    }
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    costed.into_iter().map(|(_, algorithm)| algorithm).collect()
}
