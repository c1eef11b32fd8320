//! The loops of an integer product: stage a block, multiply it by each group of columns, and finish the sums.

use super::blocking::{Blocking, Source};
use super::lines::Lines;
use super::parked::Parked;
use super::patches::Patches;
use super::plane::Plane;
use super::tile::{self, Microkernel};
use super::weights::Words;
use crate::context::Context;
use crate::place::At;
use crate::weight_order::Order;
use modelc_ir::ElementType::{I8, I32};
use modelc_loops::isa::{Assembly, Tiles};
use modelc_loops::{BufferId, Builder, Index};

struct Product<'a> {
    cx: &'a Context<'a>,
    plane: &'a Plane,
    weights: &'a Words,
    blocking: Blocking,
    lines: Option<Lines<'a>>,
    patches: Patches<'a>,
    /// The weights, as the tile reads them.
    right: BufferId,
    parked: Parked<'a>,
}

pub(super) fn generate(b: &mut Builder, cx: &Context) {
    let (plane, weights) = (&Plane::of(cx), &Words::of(cx.problem, cx.order));
    let blocking = Blocking::choose(cx, plane, weights);
    let parked = Parked::new(b, cx, plane, blocking.pixels.next_multiple_of(blocking.tile.rows), blocking.group(cx));
    let product = Product {
        patches: Patches::new(cx, plane, weights, blocking.patches, parked.buffer),
        lines: (blocking.source != Source::Input).then(|| {
            Lines::new(b, cx, plane, plane.lines(blocking.rows), blocking.line_width(plane), weights.channels())
        }),
        right: b.retyped("words", cx.inputs[1].buffer, if tile::dot(cx).is_some() { I32 } else { I8 }),
        parked,
        cx,
        plane,
        weights,
        blocking,
    };
    plane.images(b, &mut |b, image| {
        b.parallel("group", weights.groups(), |b, group| {
            plane.row_blocks(b, cx, blocking.rows, |b, row, rows| product.blocks(b, image, &group, (&row, &rows)));
        });
    });
}

impl Product<'_> {
    /// The blocks beside each other. The last moves back to be as wide as the others.
    fn blocks(&self, b: &mut Builder, image: &At, group: &Index, (row, rows): (&Index, &Index)) {
        let (Plane { down, across, channel_axis, .. }, Blocking { pixels, source, .. }) = (self.plane, self.blocking);
        let (origin, lines) =
            (image.plus(*channel_axis, group * self.weights.channels()), self.plane.lines_at_run_time(rows));
        if let (Some(staged), Source::WholeLines) = (&self.lines, source) {
            staged.stage(b, &origin, (row, rows), &Index::ZERO);
        }
        b.parallel("across", across.output.div_ceil(pixels), |b, block| {
            let column = match across.output.is_multiple_of(pixels) {
                true => &block * pixels,
                false => b.bind_index("column", (&block * pixels).at_most(across.output - pixels)),
            };
            match &self.lines {
                None => {
                    let corner =
                        origin.plus(down.axis, down.first_tap(row)).plus(across.axis, across.first_tap(&column));
                    self.patches.stage_input(b, &corner, lines, pixels);
                }
                Some(staged) if source == Source::WholeLines => {
                    let image = staged.image().moved(&At::ORIGIN.plus(across.axis, &column * across.window.stride));
                    self.patches.stage_lines(b, &image, lines, pixels);
                }
                Some(staged) => {
                    staged.stage(b, &origin, (row, rows), &column);
                    self.patches.stage_lines(b, &staged.image(), lines, pixels);
                }
            }
            let at = image.plus(*channel_axis, group * self.weights.columns()).plus(across.axis, &column);
            let width = self.blocking.group(self.cx);
            b.parallel("channels", self.weights.columns().div_ceil(width), |b, channels| {
                b.parallel("r", rows, |b, r| {
                    self.multiply(
                        b,
                        &(&r * self.plane.lines_per_row()),
                        &(group * self.weights.panels()),
                        &(&channels * width),
                    );
                    let fresh = (&(&block * pixels - &column), pixels);
                    self.parked.finish(b, &at.plus(down.axis, row + r), fresh, &channels, self.weights.columns());
                });
            });
        });
    }

    fn multiply(&self, b: &mut Builder, line: &Index, first_panel: &Index, channel: &Index) {
        let (cx, weights, Blocking { tile, pixels, patches, .. }) = (self.cx, self.weights, self.blocking);
        let (order, width, count) = (cx.order, self.blocking.group(cx), pixels.div_ceil(tile.rows));
        let word =
            (first_panel + channel / order.panel) * (weights.panel_bytes() / 4) + channel % order.panel * order.chunk;
        let per_word = if tile::dot(cx).is_some() { 1 } else { 4 };
        b.parallel("part", width / tile::width(cx, tile), |b, part| {
            let right =
                b.window("right", self.right, (word + &part * (tile::width(cx, tile) * order.chunk)) * per_word);
            let open = |b: &mut Builder, number: Index| {
                let first = &self.parked.start + &number * (tile.rows * width) + &part * tile::width(cx, tile);
                (
                    self.patches.open(b, "left", line, &(number * tile.rows)),
                    b.window("parked", self.parked.buffer, first),
                )
            };
            if let Some(assembly) = tile::assembly(cx) {
                let (left, parked) = open(b, Index::ZERO);
                return self.assembly(b, assembly, [left, right, parked], count);
            }
            b.parallel("tile", count, |b, number| {
                let (left, parked) = open(b, number);
                for (n, sum) in
                    (Microkernel { cx, weights, tile, patches }).generate(b, left, right).into_iter().enumerate()
                {
                    b.store(parked, n / tile.vectors * width + n % tile.vectors * tile::tiler(cx).lanes, sum);
                }
            });
        });
    }

    fn assembly(&self, b: &mut Builder, assembly: &Assembly, [left, right, parked]: [BufferId; 3], count: usize) {
        let (cx, Blocking { tile, patches, .. }) = (self.cx, self.blocking);
        let (Order { panel, chunk, .. }, depth, width) = (cx.order, self.weights.depth(), self.blocking.group(cx));
        let tiles = Tiles {
            pixels: tile.rows,
            columns: tile.vectors,
            count,
            steps: depth / chunk,
            most_unrolled: super::unrolling(cx, if tile.rows == 1 { 8 } else { 16 }),
            patch_pitch: 4 * patches.across * patches.spread(),
            sums_pitch: 4 * width,
        };
        let last_pixel = count * tile.rows - 1;
        let reaches = [
            (left, (last_pixel * patches.across + depth) * patches.spread()),
            (right, depth * panel - (panel - tile.vectors) * chunk),
            (parked, last_pixel * width + tile.vectors),
        ];
        b.assembly(&reaches, (assembly.product)(&tiles));
    }
}
