//! Depthwise integer convolution, with vectors of channels over staged lines.

use super::lines::Lines;
use super::parked::Parked;
use super::plane::Plane;
use super::weights::Words;
use crate::Optimize;
use crate::bands::pieces;
use crate::context::Context;
use crate::place::{At, Place, groups, stretches, vectors};
use modelc_ir::ElementType::{self, I32};
use modelc_loops::isa::{Class, DepthwiseLoop};
use modelc_loops::{BufferId, Builder, Expr, Index, Type, Variable};
use std::collections::BTreeMap;

/// A larger window loops over its rows, or over all its taps.
const MOST_TAPS: usize = 15;

/// What is staged at a time. The pixels and the channels divide those of a row, or its bound.
#[derive(Clone, Copy)]
struct Block {
    rows: usize,
    pixels: usize,
    channels: usize,
}

struct Depthwise<'a> {
    cx: &'a Context<'a>,
    plane: &'a Plane,
    weights: Words,
    sum: ElementType,
    lanes: usize,
    block: Block,
    /// For sums that the epilogue takes in 64 bits.
    parked: Option<Parked<'a>>,
}

pub(super) fn generate(b: &mut Builder, cx: &Context) {
    let (plane, sum) = (&Plane::of(b, cx), super::accumulator(cx));
    let (Plane { down, across, channel_axis, .. }, channels) = (plane, cx.problem.dims()[1]);
    let lanes = if sum == I32 && cx.sink.vectorizes() || super::widens_late(cx) { cx.isa.lanes() } else { 1 };
    let block = choose_block(cx, plane, channels);
    let parked = super::widens_late(cx).then(|| Parked::new(b, cx, plane, [1, block.pixels, lanes]));
    let depthwise = Depthwise { cx, plane, weights: Words::of(cx.problem, cx.order), sum, lanes, block, parked };
    let lines = Lines::new(b, cx, plane, plane.lines(block.rows), across.reach(block.pixels), block.channels);
    let parked = assembly(cx, plane).map(|own| (own, Parked::new(b, cx, plane, [1, block.pixels, cx.order.panel])));
    plane.images(b, &mut |b, image| {
        plane.row_blocks(b, cx, block.rows, |b, row, rows| {
            pieces(
                b,
                ["across", "pixels"],
                Index::ZERO..across.output_len.clone(),
                block.pixels,
                |b, column, pixels| {
                    b.parallel("slice", channels / block.channels, |b, slice| {
                        let origin = image.plus(*channel_axis, slice * block.channels);
                        lines.stage(b, &origin, (&row, &rows), (&column, across.is_open().then_some(&pixels)));
                        let at = origin.plus(down.axis, &row).plus(across.axis, column);
                        match &parked {
                            Some(parked) => {
                                depthwise.block_in_assembly(b, &lines.image(), parked, &at, (&rows, &pixels))
                            }
                            None => depthwise.block(b, &lines.image(), &at, (&rows, &pixels)),
                        }
                    });
                },
            );
        });
    });
}

fn assembly(cx: &Context, plane: &Plane) -> Option<DepthwiseLoop> {
    super::tile::assembly(cx)?
        .depthwise
        .filter(|own| 4 * plane.down.window.size * plane.across.window.size <= own.reach)
}

/// The block that fits the budget and copies least, or else the smallest that is still worth a tile.
fn choose_block(cx: &Context, plane: &Plane, channels: usize) -> Block {
    let (width, unit) = (plane.across.output, cx.order.panel);
    let slices =
        (1..=channels).filter(|&slice| slice == channels || slice % unit == 0 && channels.is_multiple_of(slice));
    let widths = (width.min(4)..=width).filter(|&pixels| width.is_multiple_of(pixels));
    let blocks = slices.flat_map(|channels| widths.clone().map(move |pixels| (channels, pixels)));
    let blocks = blocks.flat_map(|(channels, pixels)| {
        (1..=plane.most_rows(cx).min(32)).map(move |rows| Block { rows, pixels, channels })
    });
    let cost = |block: &Block| {
        let (lines, reach) = (plane.lines(block.rows), plane.across.reach(block.pixels));
        let excess = (Lines::bytes(cx, lines, reach, block.channels) as f64 / super::budget_bytes(cx) as f64).max(1.0);
        // Instructions for each channel, of which the sums take about 25 for each vector of an output.
        let per_pixel = if block.channels < channels || block.pixels < width { 6.0 } else { 0.0 };
        let line =
            (reach as f64 * per_pixel + 16.0) / block.channels as f64 + reach as f64 * 0.6 / cx.isa.lanes() as f64;
        let staging =
            (line * lines as f64 + 20.0 / cx.isa.lanes() as f64) * plane.down.output.div_ceil(block.rows) as f64;
        let is_far = assembly(cx, plane).is_some_and(|own| block.channels * plane.across.window.stride > own.reach);
        let sums = (if is_far { 33 } else { 25 } * block.pixels + 10) as f64 * plane.down.output as f64
            / cx.isa.lanes() as f64;
        (staging + sums) / block.pixels as f64 * excess * excess
    };
    blocks.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("one row of all channels is a block")
}

impl Depthwise<'_> {
    fn taps(&self) -> [usize; 2] {
        [self.plane.down.window.size, self.plane.across.window.size]
    }

    /// Whether the weights of a vector of channels stay in registers for a whole block.
    fn holds_weights(&self) -> bool {
        self.lanes > 1 && self.taps().iter().product::<usize>() + 7 <= self.cx.isa.registers.min(MOST_TAPS + 7)
    }

    /// How many neighbouring outputs share their loads.
    fn tile_width(&self) -> usize {
        let most: usize = match self.cx.isa.registers {
            _ if self.cx.optimize == Optimize::Size || self.parked.is_none() && !self.cx.sink.is_short() => 2,
            ..=8 => 2,
            24.. => 8,
            _ => 5,
        };
        let pixels = self.block.pixels;
        if self.plane.across.is_open() {
            return most.min(pixels);
        }
        let even = (most.div_ceil(2).max(2)..=most).rev().find(|width| pixels.is_multiple_of(*width));
        even.unwrap_or(pixels.div_ceil(pixels.div_ceil(most)))
    }

    /// Gives the body the first pixel and the width of each tile of a row.
    fn tiles(&self, b: &mut Builder, pixels: &Index, body: &mut dyn FnMut(&mut Builder, Index, usize)) {
        let width = self.tile_width();
        match pixels.as_constant() {
            Some(pixels) => groups(b, "tile", pixels as usize, width, body),
            None => stretches(b, "tile", pixels, &[width, width.min(2), 1], body),
        }
    }

    fn block(&self, b: &mut Builder, image: &Place, at: &At, (rows, pixels): (&Index, &Index)) {
        let (cx, Plane { down, across, channel_axis, .. }) = (self.cx, self.plane);
        vectors(b, *channel_axis, self.block.channels, self.lanes, &mut |b, own, span| {
            let (first_channel, at, panel) = (at, at.plus(*channel_axis, own.get(*channel_axis)), cx.order.panel);
            let channel = at.get(*channel_axis);
            let filters =
                b.window("w_at", cx.inputs[1].buffer, &channel / panel * self.weights.panel_bytes() + &channel % panel);
            let taps = if self.holds_weights() { self.taps().iter().product() } else { 0 };
            let held: Vec<_> = (0..taps).map(|tap| self.weight(b, filters, tap.into())).collect();
            b.parallel("r", rows, |b, r| {
                let mut sink = cx.sink.open(b, &at.plus(down.axis, &r));
                if self.holds_weights() && self.parked.is_none() {
                    sink.hold_invariants(b, across.axis, span);
                }
                self.tiles(b, pixels, &mut |b, first, count| {
                    let corner = own.plus(down.axis, &r * self.plane.lines_per_row());
                    let source = image.open(b, "x_at", &corner.plus(across.axis, &first * across.window.stride));
                    let totals = self.sums(b, &source, count, (filters, &held));
                    let mut sink = sink.clone();
                    for (n, total) in totals.iter().enumerate() {
                        match &self.parked {
                            Some(parked) => {
                                b.store(parked.buffer, &parked.start + (&first + n) * self.lanes, total.get())
                            }
                            None => sink.store(b, &At::ORIGIN.plus(across.axis, &first + n), span, total.get()),
                        }
                    }
                });
                if let Some(parked) = &self.parked {
                    let (row, number) = (first_channel.plus(down.axis, r), own.get(*channel_axis) / self.lanes);
                    parked.finish(b, &row, (&Index::ZERO, pixels), &number, self.block.channels);
                }
            });
        });
    }

    fn block_in_assembly(
        &self,
        b: &mut Builder,
        image: &Place,
        (own, parked): &(DepthwiseLoop, Parked),
        at: &At,
        (rows, wanted): (&Index, &Index),
    ) {
        let (cx, Plane { down, across, channel_axis, .. }, Block { pixels, channels, .. }) =
            (self.cx, self.plane, self.block);
        let ([height, width], panel) = (self.taps(), cx.order.panel);
        let offset = |tap: usize| {
            tap / width * image.stride(down.axis).unsigned_abs() + tap % width * across.window.dilation * channels
        };
        let (taps, apart): (Vec<_>, _) = ((0..height * width).map(offset).collect(), across.window.stride * channels);
        let most = super::unrolling(cx, own.most_pixels).max(2);
        let lines = (own.lines)(&taps, apart, pixels, pixels.div_ceil(pixels.div_ceil(most)));
        b.parallel("channels", channels.div_ceil(panel), |b, number| {
            let filters = (at.get(*channel_axis) / panel + &number) * self.weights.panel_bytes();
            let filters = b.window("w_at", cx.inputs[1].buffer, filters);
            b.parallel("r", rows, |b, r| {
                let corner =
                    At::ORIGIN.plus(*channel_axis, &number * panel).plus(down.axis, &r * self.plane.lines_per_row());
                let (source, sums) = (
                    b.window("x_at", image.buffer, image.index(&corner)),
                    b.window("parked", parked.buffer, &parked.start),
                );
                let reach = taps[taps.len() - 1] + (pixels - 1) * apart + panel;
                b.assembly(&[(source, reach), (filters, taps.len() * panel), (sums, pixels * panel)], lines);
                parked.finish(b, &at.plus(down.axis, r), (&Index::ZERO, wanted), &number, channels);
            });
        });
    }

    /// A short dot product of pairs is quicker than a product of whole lanes, and gives the same if one half is zero.
    fn multiplies_pairs(&self) -> bool {
        self.lanes > 1 && self.cx.isa.multiply(I32).is_some_and(|dot| dot.takes_pairs() && dot.instructions <= 2)
    }

    fn load(&self, b: &mut Builder, buffer: BufferId, at: Index) -> Expr {
        b.load_lanes(buffer, at, 1, self.lanes, self.lanes).convert(I32).convert(self.sum)
    }

    fn weight(&self, b: &mut Builder, filters: BufferId, tap: Index) -> Expr {
        let weight = self.load(b, filters, tap * self.cx.order.panel);
        b.bind("weight", if self.multiplies_pairs() { weight & 0xffff } else { weight })
    }

    fn sums(
        &self,
        b: &mut Builder,
        source: &Place,
        count: usize,
        (filters, held): (BufferId, &[Expr]),
    ) -> Vec<Variable> {
        let (Plane { down, across, .. }, [height, width]) = (self.plane, self.taps());
        let zero = Expr::number(Type { element: self.sum, lanes: self.lanes }, 0);
        let totals: Vec<_> = (0..count).map(|n| b.variable(&format!("acc{n}"), zero.clone())).collect();
        // So many taps of a row, from the one given on.
        let run = |b: &mut Builder, row: Index, first: Index, taps: usize| {
            let mut uses: BTreeMap<usize, Vec<(usize, Variable)>> = BTreeMap::new();
            for (n, tap) in (0..count).flat_map(|n| (0..taps).map(move |tap| (n, tap))) {
                uses.entry(n * across.window.stride + tap * across.window.dilation).or_default().push((tap, totals[n]));
            }
            let weight = |b: &mut Builder, tap: Index| match tap.as_constant().and_then(|tap| held.get(tap as usize)) {
                Some(weight) => weight.clone(),
                None => self.weight(b, filters, tap),
            };
            if self.cx.isa.class == Class::Microcontroller {
                // Or gcc loads all rows first, and spills them.
                b.reload(source.buffer);
            }
            let mut weights: BTreeMap<usize, Expr> = BTreeMap::new();
            for (offset, uses) in uses {
                let at = At::ORIGIN.plus(down.axis, &row).plus(across.axis, &first * across.window.dilation + offset);
                let pixel = self.load(b, source.buffer, source.index(&at));
                let pixel = b.bind("pixel", pixel);
                for (tap, total) in uses {
                    let weight = &*weights.entry(tap).or_insert_with(|| weight(b, &row * width + &first + tap));
                    let sum = if self.multiplies_pairs() {
                        pixel.dot(weight, total.get())
                    } else {
                        b.multiply_add(&pixel, weight, total.get())
                    };
                    b.assign(total, sum);
                }
            }
        };
        if height * width <= MOST_TAPS && (self.cx.optimize == Optimize::Speed || !held.is_empty()) {
            (0..height).for_each(|row| run(b, row.into(), Index::ZERO, width));
        } else if width <= MOST_TAPS {
            b.reduction("tap", height, |b, row| run(b, row, Index::ZERO, width));
        } else {
            b.reduction("tap", height, |b, row| b.reduction("k", width, |b, tap| run(b, row, tap, 1)));
        }
        totals
    }
}
