//! The ways to compute a problem, and which is likely to be the fastest.

use crate::context::variant;
use crate::tiling::Tiling;
use crate::{Problem, winograd};
use modelc_loops::Isa;
use std::collections::BTreeSet;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

/// Every register tile that suits a product in the algorithm's kernel, by rising estimate of its time.
pub fn tiles(problem: &Problem, algorithm: Algorithm, isa: Isa, optimize: Optimize) -> Vec<Tile> {
    let (_, products) = variant(problem, &Choice { algorithm, tile: None }, (isa, &[isa]), optimize);
    let tilings = products.iter().flat_map(|(extent, lanes)| Tiling::all(extent, isa, *lanes));
    let tiles: BTreeSet<_> = tilings.map(|tiling| tiling.tile).collect();
    let cycles = |tile| {
        products
            .iter()
            .map(|(extent, lanes)| Tiling::choose(extent, isa, *lanes, Some(tile)).cycles(extent, *lanes))
            .sum()
    };
    let mut costed: Vec<(f64, Tile)> = tiles.into_iter().map(|tile| (cycles(tile), tile)).collect();
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    costed.into_iter().map(|(_, tile)| tile).collect()
}

impl Choice {
    /// Whether the generators offer it for the problem. One from a file may be anything.
    pub fn suits(&self, problem: &Problem, optimize: Optimize) -> bool {
        candidates(problem, optimize).contains(&self.algorithm)
            && self.tile.is_none_or(|(isa, tile)| tiles(problem, self.algorithm, isa, optimize).contains(&tile))
    }
}
