//! A product whose number of rows is given at run time. Tall tiles cover most of them, and shorter ones the rest.

use super::{Gemm, LEAST_BLOCK, Product, RESIDENT_BYTES, Site, merged};
use crate::Optimize;
use crate::context::Context;
use crate::place::{At, coalesce, groups, nest, stretches};
use crate::tiling::{Extent, Tiling};
use modelc_ir::Op;
use modelc_loops::{Builder, Expr, Index, LoopKind};

/// For a matrix, every height up to a tile's has code of its own.
const TALLEST: usize = 9;
/// A convolution has three heights, for rows of an image that may be short.
const TALLEST_FOR_PIXELS: usize = 6;
/// A number of rows that favours no height.
const EVEN_ROWS: usize = 2520;

pub(super) fn multiply(b: &mut Builder, cx: &Context, product: Product) {
    let mut lens = cx.lens(&cx.problem.outputs[0]);
    let mut outer = coalesce(&mut lens, product.row_axes, product.sink.places().chain([&product.left]));
    let along = outer.pop().expect("an open axis stays");
    let (rows, most) = (lens[along].clone(), b.bounds(&lens[along]).1 as usize);
    let (columns, depth) = (product.dims[product.column_axis], merged(&product.depth));
    let extent = Extent { rows: most, run: most, columns, depth: depth.iter().map(|axis| axis.len).product() };
    let lanes = cx.lanes(product.left.ty);
    let tiling = tiling(cx, &extent, lanes);
    let (height, width, bytes) = (tiling.tile.rows, tiling.tile.vectors * lanes, product.left.ty.bytes());
    let small = cx.optimize == Optimize::Size;
    let mut heights: Vec<_> = match cx.problem.op {
        _ if small => vec![height, 1],
        Op::MatMul => (1..=height).rev().collect(),
        _ => vec![height, height.div_ceil(2), 1],
    };
    heights.dedup();
    let heavy = small || product.sink.is_heavy(product.column_axis, lanes);
    let parked = heavy.then(|| cx.scratch(height * width, vec![width as isize, 1]));
    let rows_outside = extent.depth * columns * bytes <= RESIDENT_BYTES;
    let per_block = (RESIDENT_BYTES / (depth.last().map_or(1, |axis| axis.len) * height * bytes)).max(LEAST_BLOCK);
    let most_unroll = if small || lanes == 1 || height * tiling.tile.vectors > 14 { 1 } else { 4 };
    nest(b, LoopKind::Parallel, &lens, &outer, &At::ORIGIN, &mut |b, at| {
        let (left, sink, right) = (product.left.moved(at), product.sink.moved(at), product.right.clone());
        let product = Product { row_axes: &[along], left, sink, right, depth: depth.clone(), ..product };
        let parked = parked.clone();
        let mut gemm =
            Gemm { product, extent, tiling, lanes, rows_outside, per_block, most_unroll, parked, pace: None };
        if rows_outside {
            return stretches(b, "tile", &rows, &heights, &mut |b, row, rows| {
                groups(b, "column", columns, width, &mut |b, column, columns| {
                    gemm.tile(b, &Site { row: row.clone(), rows, column, columns, number: Index::ZERO });
                });
            });
        }
        // Blocks are nearly equal, so that the weights are never streamed for a few rows more.
        let tiles = b.bind_index("tiles", (&rows + (height - 1)) / height);
        let (blocks, block_rows) = if most <= per_block * height {
            (Index::from(1), rows.clone())
        } else {
            let blocks = b.bind_index("blocks", (&tiles + (per_block - 1)) / per_block);
            (blocks.clone(), quotient(b, "per_block", &tiles, &blocks, per_block) * height)
        };
        b.parallel("block", blocks, |b, block| {
            let first = b.bind_index("first", block.product(&block_rows));
            let count = b.bind_index("rows", (&rows - &first).at_least(0).at_most(&block_rows));
            gemm.pace = gemm.share_out(b, &((&count + (height - 1)) / height));
            groups(b, "column", columns, width, &mut |b, column, columns| {
                stretches(b, "tile", &count, &heights, &mut |b, row, rows| {
                    let number = b.bind_index("number", &row / height);
                    gemm.tile(b, &Site { row: &first + row, rows, column: column.clone(), columns, number });
                });
            });
        });
    });
}

fn tiling(cx: &Context, extent: &Extent, lanes: usize) -> Tiling {
    let tallest = if cx.problem.op == Op::MatMul { TALLEST } else { TALLEST_FOR_PIXELS };
    let rows = if extent.rows > tallest { EVEN_ROWS } else { extent.rows };
    let even = Extent { rows, run: rows, ..*extent };
    let tilings = Tiling::all(&even, cx.isa, lanes).filter(|tiling| tiling.tile.rows <= tallest);
    let cycles = |tiling: &Tiling| tiling.cycles_with(&even, cx.isa, lanes, cx.problem.narrow());
    tilings.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).expect("one row by one vector fits")
}

/// Rounded up. The caller knows it to be at most `most`.
fn quotient(b: &mut Builder, name: &str, dividend: &Index, divisor: &Index, most: usize) -> Index {
    let divisor = b.bind_index("parts", divisor.at_least(1));
    b.index_from(name, Expr::index(dividend + &divisor - 1) / Expr::index(divisor), most + 1)
}

impl Gemm<'_> {
    /// How much of the next panels each of so many tiles fetches with a step of its reduction.
    fn share_out(&self, b: &mut Builder, tiles: &Index) -> Option<Index> {
        let whole = self.next_panels_len()?.div_ceil(self.extent.depth);
        Some(quotient(b, "pace", &whole.into(), tiles, whole))
    }
}
