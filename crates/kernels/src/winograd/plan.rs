//! The sizes of a Winograd convolution, and an estimate of its time beside the direct one's.
//!
//! Estimates are in cycles of a core with eight-lane vectors. They must not depend on the instruction set,
//! since the weights are packed once for all.

use super::Filters;
use super::transform::{MOST_POINTS, MOST_TAPS, Transform};
use crate::Problem;
use crate::tiling::{Extent, Operands, Tiler};
use modelc_ir::{ElementType, Op, Strided, WindowAxis};
use modelc_loops::{Index, Isa};

const LANES: usize = 8;
/// Weights are taken to come from main memory, once in a run.
const MEMORY_BYTES_PER_CYCLE: f64 = 3.5;
/// What a block's transformed inputs may take of the cache.
const BLOCK_BYTES: usize = 256 << 10;
/// Fewer tiles to a block would read the weights too often.
const LEAST_TILES: usize = 24;
const KEPT_BYTES: usize = 640 << 10;
/// For a vector of one point of narrow filters.
const TRANSFORM_CYCLES: f64 = 2.2;
/// Rounding errors grow with the points of both axes together.
const MOST_POINTS_IN_ALL: usize = 49;
/// More would save a short filter little, and take much room.
const USUAL_POINTS: usize = 8;

/// A convolution as two-dimensional: one that has a single spatial axis has one row.
pub(crate) struct Plan {
    pub filters: Filters,
    pub(super) images: usize,
    pub(super) output: [usize; 2],
    pub(super) before: [usize; 2],
    pub(super) dilation: [usize; 2],
}

/// Gives a list for the axes of a one-dimensional image an entry for its rows.
pub(super) fn with_rows<T: Clone>(axes: &[T], row: T) -> Vec<T> {
    if axes.len() == 3 { [&axes[..2], &[row], &axes[2..]].concat() } else { axes.to_vec() }
}

fn window(problem: &Problem) -> [WindowAxis; 2] {
    match problem.window().map(Vec::as_slice) {
        Some(&[rows, columns]) => [rows, columns],
        Some(&[columns]) => [WindowAxis::POINT, columns],
        _ => unreachable!("planned for one or two spatial axes only"),
    }
}

impl Problem {
    /// Along one axis.
    pub const MOST_WINOGRAD_TAPS: usize = MOST_TAPS;
}

/// Every plan that suits the problem.
pub(crate) fn plans(problem: &Problem) -> impl Iterator<Item = Plan> {
    let suits = matches!(&problem.op, Op::Conv { window, groups: 1 }
        if window.len() <= 2 && window.iter().all(|axis| axis.stride == 1 && axis.size <= MOST_TAPS)
            && (window.len() == 1 || window.iter().all(|axis| axis.dilation == 1)))
        && problem.inputs[0].ty == ElementType::F32
        && problem.inputs[1].constant
        && problem.narrow().is_none_or(|form| form.rounding.is_none())
        && !problem.banded
        && problem.lean.is_none();
    let sizes = |axis: usize| match suits.then(|| window(problem)[axis].size) {
        None => 0..0,
        Some(1) => 1..2,
        Some(taps @ 5..) if problem.dims().len() == 3 && problem.narrow().is_none() => 1..MOST_POINTS + 2 - taps,
        // Rounding grows with the channels, and costs so short a filter more than two further points gain.
        Some(taps @ ..=3) if problem.dims().len() == 3 && problem.inputs[1].dims()[1] > 128 => 1..8 - taps,
        Some(taps) => 1..USUAL_POINTS + 2 - taps,
    };
    let tiles = sizes(0).flat_map(|rows| sizes(1).map(move |columns| [rows, columns])).collect::<Vec<_>>();
    let plans = tiles.into_iter().filter(|tile| *tile != [1, 1]).map(|tile| Plan::new(problem, tile));
    plans.filter(|plan| plan.filters.points() <= MOST_POINTS_IN_ALL)
}

/// Arithmetic and the stream of weights overlap, though not perfectly.
fn overlapped(arithmetic: f64, bytes: usize) -> f64 {
    let memory = bytes as f64 / MEMORY_BYTES_PER_CYCLE;
    arithmetic.max(memory) + 0.3 * arithmetic.min(memory)
}

fn product_cycles(rows: usize, columns: usize, depth: usize) -> f64 {
    let (extent, tiler) =
        (Extent::new(rows, columns, depth), Tiler { isa: Isa::TYPICAL, lanes: LANES, operands: Operands::Plain });
    tiler.cycles(&extent, &tiler.choose(&extent, None))
}

/// Zero for what is no convolution, which has no rival.
pub(crate) fn direct_cycles(problem: &Problem) -> f64 {
    let Op::Conv { .. } = problem.op else { return 0.0 };
    let (weights, filters) = (problem.inputs[1].view.len(), problem.dims()[1]);
    overlapped(
        product_cycles(problem.outputs[0].view.len() / filters, filters, weights / filters),
        weights * problem.narrow().map_or(32, |form| form.bits()) / 8,
    )
}

impl Plan {
    pub fn new(problem: &Problem, tile: [usize; 2]) -> Self {
        let (window, weights) = (window(problem), &problem.inputs[1].view);
        let view = Strided::new(with_rows(&weights.dims, 1), with_rows(&weights.strides, 0), weights.offset);
        let transforms = [0, 1].map(|axis| Transform { outputs: tile[axis], taps: window[axis].size });
        let block = [64, 48, 32].into_iter().find(|block| view.dims[0].is_multiple_of(*block)).unwrap_or(view.dims[0]);
        Self {
            filters: Filters {
                view,
                transforms,
                block,
                narrow: problem.panels().filter(|panels| panels.narrow.is_some()),
            },
            images: problem.dims()[0],
            output: [2, 3].map(|axis| with_rows(problem.dims(), 1)[axis]),
            before: window.map(|axis| axis.before),
            dilation: window.map(|axis| axis.dilation),
        }
    }

    pub fn tile(&self) -> [usize; 2] {
        self.filters.transforms.map(|transform| transform.outputs)
    }

    /// The tiles that cover so many outputs along an axis. Those of a dilated filter interleave, and none is empty.
    pub(super) fn tiles_along(&self, axis: usize, outputs: &Index) -> Index {
        let (dilation, span) = (self.dilation[axis], self.dilation[axis] * self.tile()[axis]);
        match dilation {
            1 => (outputs + (span - 1)) / span,
            _ => outputs / span * dilation + (outputs % span).at_most(dilation),
        }
    }

    pub(super) fn tiles(&self) -> usize {
        let along = |axis: usize| self.tiles_along(axis, &self.output[axis].into()).constant as usize;
        self.images * along(0) * along(1)
    }

    /// Whether the filters are narrow, and too many to keep their points for the whole run.
    pub(super) fn transforms_for_each_block(&self) -> bool {
        let is_kept = 4 * self.filters.transformed_len() <= KEPT_BYTES && self.tiles() > 2 * LEAST_TILES;
        self.filters.narrow.is_some() && !is_kept
    }

    /// Tiles that are transformed and multiplied together.
    pub(super) fn tiles_per_block(&self) -> usize {
        let tile_bytes = self.filters.points() * (self.filters.view.dims[1] + self.filters.block) * 4;
        let least = if self.transforms_for_each_block() { 2 * LEAST_TILES } else { LEAST_TILES };
        let wanted = (BLOCK_BYTES / tile_bytes).clamp(least, 4 * LEAST_TILES);
        let blocks = (self.tiles() + wanted / 4).div_euclid(wanted).max(1);
        self.tiles().div_ceil(blocks)
    }

    /// Of the direct convolution's multiplications.
    pub fn share_of_macs(&self) -> f64 {
        self.filters.transforms.iter().map(|axis| axis.points() as f64 / (axis.outputs * axis.taps) as f64).product()
    }

    pub fn cycles(&self) -> f64 {
        let (Filters { view, block, .. }, points, rows) =
            (&self.filters, self.filters.points(), self.tiles_per_block());
        let (filters, channels, blocks) = (view.dims[0], view.dims[1], self.tiles().div_ceil(rows));
        let products = (blocks * points * filters / block) as f64 * product_cycles(rows, *block, channels);
        let passes = self.filters.transforms.iter().filter(|transform| transform.points() > 1).count();
        let vectors = self.tiles() * points * (channels.div_ceil(LANES) + filters.div_ceil(LANES));
        let transforms = vectors as f64 * (2.0 + 2.0 * passes as f64) + (self.tiles() * points * 10) as f64;
        if self.filters.narrow.is_none() {
            return overlapped(products, 4 * self.filters.packed_len()) + transforms;
        }
        let of_filters =
            self.filters.transformed_len() / LANES * if self.transforms_for_each_block() { blocks } else { 1 };
        overlapped(products + of_filters as f64 * TRANSFORM_CYCLES, self.filters.packed_len()) + transforms
    }
}
