//! Which algorithms and tiles suit a problem, and which are likely to be the fastest.

use crate::generate::variant;
use crate::{Algorithm, Choice, Optimize, Problem, Tile, forest, winograd};
use modelc_ir::{Op, WindowAxis};
use modelc_loops::Isa;
use std::collections::BTreeSet;

/// Every algorithm that can compute the problem, by rising estimate of its time.
pub fn candidates(problem: &Problem, optimize: Optimize) -> Vec<Algorithm> {
    if let (Op::Forest(trees), Optimize::Speed) = (&problem.op, optimize) {
        return forest::algorithms(problem, trees);
    }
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
    let tilings = products.iter().flat_map(|(tiler, extent)| tiler.all(extent));
    let tiles: BTreeSet<_> = tilings.map(|tiling| tiling.tile).collect();
    let cycles =
        |tile| products.iter().map(|(tiler, extent)| tiler.cycles(extent, &tiler.choose(extent, Some(tile)))).sum();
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

impl Problem {
    /// The multiply-adds that the algorithm spends on them, without those for padding or for a tile's overhang.
    pub fn executed_macs(&self, algorithm: Algorithm) -> u64 {
        let inside = |(axis, window): (usize, &WindowAxis)| {
            let (input, outputs) = (window.before..window.before + self.inputs[0].dims()[axis], self.dims()[axis]);
            let of_tap = |tap: usize| {
                let outputs_before =
                    |limit: usize| limit.saturating_sub(tap * window.dilation).div_ceil(window.stride).min(outputs);
                outputs_before(input.end) - outputs_before(input.start)
            };
            (0..window.size).map(of_tap).sum::<usize>() as f64 / (outputs * window.size) as f64
        };
        let share: f64 = match algorithm {
            Algorithm::Direct => (2..).zip(self.window().into_iter().flatten()).map(inside).product(),
            Algorithm::Winograd { tile } => winograd::Plan::new(self, tile).share_of_macs(),
            Algorithm::Interleaved | Algorithm::BitSliced => 1.0,
        };
        (self.macs() as f64 * share).round() as u64
    }
}
