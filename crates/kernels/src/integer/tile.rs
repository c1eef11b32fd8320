//! The register tile of an integer product, for each kind of dot product.

use super::patches::Shape;
use super::weights::Words;
use crate::Optimize;
use crate::context::Context;
use modelc_ir::ElementType::{I8, I32};
use modelc_loops::isa::{Assembly, Multiply};
use modelc_loops::{BufferId, Builder, Expr, Index, Type, Variable};

/// None where elements are multiplied one by one.
pub(super) fn dot(cx: &Context) -> Option<&'static Multiply> {
    cx.isa.multiply(I32).filter(|_| cx.inputs[0].ty == I8)
}

pub(super) fn assembly<'a>(cx: &'a Context) -> Option<&'a Assembly> {
    dot(cx).and(cx.isa.assembly.as_ref())
}

/// `pixels` by `columns` accumulators, each for `lanes` output channels.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub pixels: usize,
    pub columns: usize,
    pub lanes: usize,
}

impl Tile {
    /// In output channels.
    pub fn width(&self) -> usize {
        self.columns * self.lanes
    }

    /// Every tile that fits the registers, and whose columns stay within the padded weights.
    pub fn all(cx: &Context, weights: &Words, most_pixels: usize) -> Vec<Self> {
        let lanes = dot(cx).map_or(1, |dot| dot.n);
        let fits = |&Tile { pixels, columns, .. }: &Tile| match (dot(cx), assembly(cx)) {
            _ if cx.optimize == Optimize::Size && pixels * columns > 4 => false,
            (None, _) => pixels <= 2 && pixels * columns <= 4,
            (_, Some(assembly)) => assembly.tiles.contains(&(pixels, columns)),
            (Some(dot), _) if dot.takes_pairs() => pixels * columns + 2 * columns + 4 <= cx.isa.registers,
            _ if cx.isa.loads_early => pixels * columns + columns + pixels + 4 <= cx.isa.registers,
            _ => pixels * columns + columns + 2 <= cx.isa.registers,
        };
        let panel = cx.order.panel;
        let divides = |tile: &Tile| {
            panel.is_multiple_of(tile.width())
                || tile.width().is_multiple_of(panel) && weights.panels().is_multiple_of(tile.width() / panel)
        };
        let tiles =
            (1..=most_pixels.min(16)).flat_map(|pixels| (1..=4).map(move |columns| Tile { pixels, columns, lanes }));
        tiles.filter(fits).filter(divides).collect()
    }

    /// Roughly the instructions for a word of depth, where they are the limit.
    pub fn cost(&self, cx: &Context) -> f64 {
        let (pixels, columns) = (self.pixels as f64, self.columns as f64);
        let sums = pixels * columns;
        let Some(dot) = dot(cx) else { return 4.0 * (sums + pixels + columns) };
        let products = dot.instructions as f64 * sums;
        match dot.k {
            2 if self.lanes == 1 => 2.0 * products + pixels + 2.0 * columns + 1.0,
            2 => 2.0 * products + 0.6 * pixels + 3.0 * columns + 1.0,
            // Each accumulator waits five cycles for its last sum.
            4 if dot.instructions == 1 => sums.max(pixels + columns).max(10.0) + 0.2 * (pixels + columns) + 0.5,
            k => (products + pixels + columns) / (k / 4) as f64,
        }
    }
}

pub(super) struct Microkernel<'a> {
    pub cx: &'a Context<'a>,
    pub weights: &'a Words,
    pub tile: Tile,
    pub patches: Shape,
}

impl Microkernel<'_> {
    /// The sums, pixel by pixel. `left` starts at the first patch, and `right` at the first column's place in its panel.
    pub fn generate(&self, b: &mut Builder, left: BufferId, right: BufferId) -> Vec<Expr> {
        let (cx, Tile { pixels, columns, lanes }) = (self.cx, self.tile);
        let sum = Type { element: cx.problem.integer_sums().expect("an integer product"), lanes };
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
        let chunk = cx.order.chunk;
        b.reduction("k", self.weights.depth() / chunk, |b, k| {
            for word in 0..chunk {
                let in_panel = &k * (chunk * cx.order.panel) + word + self.weights.header_words();
                self.step(b, &totals, (left, &k * chunk + word), (right, in_panel));
            }
        });
        totals.iter().map(|total| total.get()).collect()
    }

    /// The word at which an accumulator's column starts.
    fn column(&self, column: usize) -> usize {
        let (channel, order) = (column * self.tile.lanes, &self.cx.order);
        channel / order.panel * (self.weights.panel_bytes() / 4) + channel % order.panel * order.chunk
    }

    fn step(
        &self,
        b: &mut Builder,
        totals: &[Variable],
        (left, word): (BufferId, Index),
        (right, in_panel): (BufferId, Index),
    ) {
        let Tile { pixels, columns, lanes } = self.tile;
        let patch = |pixel: usize| (&word + pixel * self.patches.across) * self.patches.spread();
        let weight = |b: &mut Builder, column: usize| {
            let words = b.load_lanes(right, &in_panel + self.column(column), 1, lanes, lanes);
            b.bind("b", words)
        };
        let bound = |b: &mut Builder, value: Expr| b.bind("a", value);
        let add = |b: &mut Builder, pixel: usize, column: usize, a: &Expr, w: &Expr| {
            let total = totals[pixel * columns + column];
            b.assign(total, if dot(self.cx).is_some() { a.dot(w, total.get()) } else { total.get() + a * w });
        };
        match dot(self.cx) {
            None => {
                let sum = totals[0].get().ty.element;
                for element in 0..4 {
                    let widened = |b: &mut Builder, buffer, at: Index| {
                        let value = b.load(buffer, at + element).convert(I32).convert(sum);
                        bound(b, value)
                    };
                    let held: Vec<_> = (0..pixels).map(|pixel| widened(b, left, patch(pixel))).collect();
                    for column in 0..columns {
                        let w = widened(b, right, (&in_panel + self.column(column)) * 4);
                        held.iter().enumerate().for_each(|(pixel, a)| add(b, pixel, column, a, &w));
                    }
                }
            }
            Some(dot) if dot.takes_pairs() => {
                let words: Vec<_> = (0..columns).map(|column| weight(b, column)).collect();
                for (half, apart) in
                    [(Expr::even_bytes as fn(&Expr) -> Expr, 0), (Expr::odd_bytes, self.patches.odd_offset())]
                {
                    let held: Vec<_> = words.iter().map(|w| b.bind("half", half(w))).collect();
                    for pixel in 0..pixels {
                        let a = b.load(left, patch(pixel) + apart).splat(lanes);
                        let a = bound(b, a);
                        held.iter().enumerate().for_each(|(column, w)| add(b, pixel, column, &a, w));
                    }
                }
            }
            Some(_) => {
                let held: Vec<_> = (0..columns).map(|column| weight(b, column)).collect();
                for pixel in 0..pixels {
                    let a = b.load(left, patch(pixel)).splat(lanes);
                    let a = bound(b, a);
                    held.iter().enumerate().for_each(|(column, w)| add(b, pixel, column, &a, w));
                }
            }
        }
    }
}
