//! The register tile of an integer product, for each kind of dot product.

use super::patches::Shape;
use super::weights::Words;
use super::{MOST_SHORT_PRODUCTS, widens_late};
use crate::context::Context;
use crate::microkernel::{outer_product, plus_halves, steps_by_lane};
use crate::place::Start;
use crate::tiling::{Operands, Tiler};
use crate::{Optimize, Tile};
use modelc_ir::ElementType::{I8, I16, I32};
use modelc_loops::isa::{Assembly, Multiply};
use modelc_loops::{BufferId, Builder, Expr, Index, Operation, Type, Variable};

/// None where elements are multiplied one by one.
pub(super) fn dot(cx: &Context) -> Option<&'static Multiply> {
    let in_shorts = cx.isa.multiply(I16).filter(|_| cx.problem.has_small_weights && cx.order.has_corrections);
    let in_words = cx.isa.multiply(I32).filter(|dot| cx.inputs[0].ty == I8 || widens_late(cx) && dot.takes_pairs());
    in_shorts.or(in_words)
}

/// Whether weights are loaded four at a time.
pub(super) fn reads_words(cx: &Context) -> bool {
    dot(cx).is_some() || widens_late(cx)
}

/// How many words of the depth the accumulators can sum.
pub(super) fn stretch(cx: &Context, weights: &Words) -> usize {
    if widens_late(cx) { MOST_SHORT_PRODUCTS / 4 } else { weights.depth() }
}

pub(super) fn stretches(cx: &Context, weights: &Words) -> usize {
    weights.depth().div_ceil(stretch(cx, weights))
}

pub(super) fn assembly<'a>(cx: &'a Context) -> Option<&'a Assembly> {
    dot(cx).and(cx.isa.assembly.as_ref())
}

/// A tile's rows are pixels, and its lanes output channels.
pub(super) fn tiler(cx: &Context) -> Tiler {
    match dot(cx) {
        None if widens_late(cx) => Tiler { isa: cx.isa, lanes: cx.isa.lanes(), operands: Operands::Plain },
        dot => Tiler {
            isa: cx.isa,
            lanes: dot.map_or(1, |dot| dot.n * dot.sum.bytes() / 4),
            operands: Operands::Integers(dot),
        },
    }
}

/// In output channels.
pub(super) fn width(cx: &Context, tile: Tile) -> usize {
    tile.vectors * tiler(cx).lanes
}

/// Every tile whose columns stay within the padded weights.
pub(super) fn all(cx: &Context, weights: &Words, most_pixels: usize) -> Vec<Tile> {
    let (panel, tiles) = (cx.order.panel, tiler(cx).tiles(Tile { rows: most_pixels.min(16), vectors: 4 }));
    let divides = |width: usize| {
        panel.is_multiple_of(width) || width.is_multiple_of(panel) && weights.panels().is_multiple_of(width / panel)
    };
    let is_small_enough = |tile: &Tile| cx.optimize == Optimize::Speed || tile.rows * tile.vectors <= 4;
    tiles.filter(|&tile| divides(width(cx, tile))).filter(is_small_enough).collect()
}

pub(super) struct Microkernel<'a> {
    pub cx: &'a Context<'a>,
    pub weights: &'a Words,
    pub tile: Tile,
    pub patches: Shape,
}

impl Microkernel<'_> {
    /// The sums over so many `words` of the depth from `start` on, pixel by pixel. `left` starts at the first patch,
    /// and `right` at the first column's place in its panel.
    pub fn generate(&self, b: &mut Builder, [left, right]: [BufferId; 2], start: &Index, words: usize) -> Vec<Expr> {
        let (cx, Tile { rows: pixels, vectors: columns }, lanes) = (self.cx, self.tile, tiler(self.cx).lanes);
        let sum = Type { element: super::accumulator(cx), lanes };
        let first = |column: usize| match dot(cx) {
            Some(dot) if dot.takes_unsigned() => {
                let correction = b.load_lanes(right, self.column(column), 1, lanes, lanes);
                b.bind("correction", correction)
            }
            _ => Expr::number(sum, 0),
        };
        let firsts: Vec<_> = (0..columns).map(first).collect();
        let totals: Vec<_> =
            (0..pixels * columns).map(|n| b.variable(&format!("acc{n}"), firsts[n % columns].clone())).collect();
        let (chunk, panel, header) = (cx.order.chunk, cx.order.panel, self.weights.header_words());
        if dot(cx).is_some() && cx.isa.multiplies_by(Operation::DotLane) {
            let row = |pixel: usize| Start { buffer: left, offset: start + pixel * self.patches.across };
            steps_by_lane(b, (&totals, words), &Vec::from_iter((0..pixels).map(row)), |b, word, column| {
                self.words(b, (right, &((start + word) * panel + header)), column)
            });
        } else {
            b.reduction("k", words / chunk, |b, k| {
                let k = start / chunk + k;
                for word in 0..chunk {
                    self.step(b, &totals, (left, &k * chunk + word), (right, &k * (chunk * panel) + word + header));
                }
            });
        }
        totals.iter().map(|total| total.get()).collect()
    }

    /// The word at which an accumulator's column starts.
    fn column(&self, column: usize) -> usize {
        let (channel, order) = (column * tiler(self.cx).lanes, &self.cx.order);
        channel / order.panel * (self.weights.panel_bytes() / 4) + channel % order.panel * order.chunk
    }

    fn words(&self, b: &mut Builder, (right, in_panel): (BufferId, &Index), column: usize) -> Expr {
        let lanes = tiler(self.cx).lanes;
        let words = b.load_lanes(right, in_panel + self.column(column), 1, lanes, lanes);
        b.bind("b", words)
    }

    fn step(
        &self,
        b: &mut Builder,
        totals: &[Variable],
        (left, word): (BufferId, Index),
        (right, in_panel): (BufferId, Index),
    ) {
        let (columns, lanes) = (self.tile.vectors, tiler(self.cx).lanes);
        let patch = |pixel: usize| (&word + pixel * self.patches.across) * self.patches.spread();
        let Some(dot) = dot(self.cx) else {
            for element in 0..4 {
                let widened = |b: &mut Builder, buffer, at: Index| {
                    let value = b.load(buffer, at + element).convert(I32).convert(totals[0].get().ty.element);
                    b.bind("a", value.splat(lanes))
                };
                let row = |b: &mut Builder, pixel| widened(b, left, patch(pixel));
                let column = |b: &mut Builder, column| {
                    let at = &in_panel + self.column(column);
                    if lanes == 1 {
                        return widened(b, right, at * 4);
                    }
                    let words = b.load_lanes(right, at, self.cx.order.chunk as isize, lanes, lanes);
                    let highest = if element == 3 { words } else { words.shift_left(24 - 8 * element) };
                    b.bind("b", highest.shift_right(24))
                };
                outer_product(b, (totals, columns, false), row, column, |a, w, total| total + a * w);
            }
            return;
        };
        let words: Vec<_> = (0..columns).map(|column| self.words(b, (right, &in_panel), column)).collect();
        let halves = [(Expr::even_bytes as fn(&Expr) -> Expr, 0), (Expr::odd_bytes, self.patches.odd_offset())];
        for (part, apart) in if dot.takes_pairs() { halves.to_vec() } else { vec![(Expr::clone as _, 0)] } {
            let row = |b: &mut Builder, pixel| {
                let a = b.load(left, patch(pixel) + apart).splat(lanes);
                b.bind("a", a)
            };
            let add = |a: &Expr, weights: &Expr, total| match dot.sum {
                I16 => plus_halves(&a.binary(Operation::ByteProducts, weights), total),
                _ => a.dot(weights, total),
            };
            outer_product(b, (totals, columns, true), row, |b, column| b.bind("half", part(&words[column])), add);
        }
    }
}
