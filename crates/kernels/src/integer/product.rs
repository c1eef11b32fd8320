//! The loops of an integer product: stage a block, multiply it by each group of columns, and finish the sums.
//!
//! In an image of fixed size a block is a rectangle. In an open one it is a run of pixels in reading order, so that
//! its tiles are full however short the rows turn out.

use super::blocking::{Blocking, Source};
use super::lines::Lines;
use super::parked::Parked;
use super::patches::Patches;
use super::plane::Plane;
use super::repack::Repacked;
use super::tile::{self, Microkernel};
use super::weights::Words;
use crate::bands::pieces;
use crate::context::Context;
use crate::place::{At, groups};
use crate::weight_order::Order;
use modelc_ir::ElementType::{I8, I32};
use modelc_loops::isa::{Assembly, Tiles};
use modelc_loops::{BufferId, Builder, Expr, Index, LoopKind};

struct Product<'a> {
    cx: &'a Context<'a>,
    plane: &'a Plane,
    weights: &'a Words,
    blocking: Blocking,
    lines: Option<Lines<'a>>,
    patches: Patches<'a>,
    /// The weights, as the tile reads them.
    right: BufferId,
    repacked: Option<Repacked>,
    parked: Parked<'a>,
}

/// The pixels of one row in a block of an open image.
struct Segment {
    row: Index,
    /// The column that the block's first pixel would have in this row.
    origin: Index,
    /// Among the block's pixels.
    first: Index,
    end: Index,
}

pub(super) fn generate(b: &mut Builder, cx: &Context) {
    let (plane, weights) = (&Plane::of(b, cx), &Words::of(cx.problem, cx.order));
    let blocking = Blocking::choose(cx, &if plane.is_open() { plane.in_one_row(cx) } else { plane.clone() }, weights);
    let pixels = blocking.pixels.next_multiple_of(blocking.tile.rows);
    let parked = Parked::new(b, cx, plane, [tile::stretches(cx, weights), pixels, blocking.group(cx)]);
    let repacked = (!cx.problem.inputs[1].constant).then(|| Repacked::new(b, cx, weights));
    let right = if repacked.is_some() { cx.workspace } else { cx.inputs[1].buffer };
    let product = Product {
        patches: Patches::new(cx, plane, weights, blocking.patches, parked.buffer),
        lines: (blocking.source != Source::Input).then(|| {
            Lines::new(b, cx, plane, plane.lines(blocking.rows), blocking.line_width(plane), weights.channels())
        }),
        right: b.retyped("words", right, if tile::reads_words(cx) { I32 } else { I8 }),
        repacked,
        parked,
        cx,
        plane,
        weights,
        blocking,
    };
    plane.images(b, &mut |b, image| {
        product.repacked.iter().for_each(|repacked| repacked.fill(b, cx, weights, image));
        b.parallel("group", weights.groups(), |b, group| match plane.is_open() {
            true => product.open_blocks(b, image, &group),
            false => {
                plane.row_blocks(b, cx, blocking.rows, |b, row, rows| product.blocks(b, image, &group, (&row, &rows)))
            }
        });
    });
}

impl Product<'_> {
    /// The blocks beside each other. The last moves back to be as wide as the others.
    fn blocks(&self, b: &mut Builder, image: &At, group: &Index, (row, rows): (&Index, &Index)) {
        let (Plane { down, across, channel_axis, .. }, Blocking { pixels, source, .. }) = (self.plane, self.blocking);
        let origin = image.plus(*channel_axis, group * self.weights.channels());
        if let (Some(staged), Source::WholeLines) = (&self.lines, source) {
            staged.stage(b, &origin, (row, rows), (&Index::ZERO, None));
        }
        b.parallel("across", across.output.div_ceil(pixels), |b, block| {
            let column = match across.output.is_multiple_of(pixels) {
                true => &block * pixels,
                false => b.bind_index("column", (&block * pixels).at_most(across.output - pixels)),
            };
            self.stage(b, &self.patches, &origin, (row, rows), (&column, &pixels.into()));
            let at = image.plus(*channel_axis, group * self.weights.columns()).plus(across.axis, &column);
            let width = self.blocking.group(self.cx);
            b.parallel("channels", self.weights.columns().div_ceil(width), |b, channels| {
                b.parallel("r", rows, |b, r| {
                    self.multiply(b, (&(&r * self.plane.lines_per_row()), &pixels.into()), group, &channels);
                    let fresh = (&(&block * pixels - &column), &pixels.into());
                    self.parked.finish(b, &at.plus(down.axis, row + r), fresh, &channels, self.weights.columns());
                });
            });
        });
    }

    fn open_blocks(&self, b: &mut Builder, image: &At, group: &Index) {
        let (Plane { down, across, channel_axis, .. }, weights) = (self.plane, self.weights);
        let (origin, width) = (image.plus(*channel_axis, group * weights.channels()), &across.output_len);
        let rows = self.plane.rows(self.cx);
        let all = b.bind_index("begin", rows.start.product(width))..b.bind_index("finish", rows.end.product(width));
        pieces(b, ["block", "pixels"], all, self.blocking.pixels, |b, start, pixels| {
            let mut row_of = |pixel: Index| match down.output {
                1 => Index::ZERO,
                rows => b.index_from("row", Expr::index(pixel) / Expr::index(width.at_least(1)), rows),
            };
            let (top, bottom) = (row_of(start.clone()), row_of(&start + &pixels - 1));
            let segments = |b: &mut Builder, body: &dyn Fn(&mut Builder, Segment)| {
                b.range(LoopKind::Serial, "r", &top, &bottom + 1, |b, row| {
                    let origin = b.bind_index("origin", &start - row.product(width));
                    let (first, end) = match down.output {
                        1 => (Index::ZERO, pixels.clone()),
                        _ => ((Index::ZERO - &origin).at_least(0), (width - &origin).at_most(&pixels)),
                    };
                    let (first, end) = (b.bind_index("first", first), b.bind_index("end", end));
                    body(b, Segment { row, origin, first, end });
                })
            };
            segments(b, &|b, Segment { row, origin: left, first, end }| {
                let (patches, columns) = (self.patches.after(&first), (&(left + &first), &(end - &first)));
                self.stage(b, &patches, &origin, (&row, &1.into()), columns);
            });
            let at = image.plus(*channel_axis, group * weights.columns());
            b.parallel("channels", weights.columns().div_ceil(self.blocking.group(self.cx)), |b, channels| {
                self.multiply(b, (&Index::ZERO, &pixels), group, &channels);
                segments(b, &|b, Segment { row, origin, first, end }| {
                    let at = at.plus(down.axis, row).plus(across.axis, origin);
                    self.parked.finish(b, &at, (&first, &end), &channels, weights.columns());
                });
            });
        });
    }

    /// Makes the patches of a rectangle of outputs.
    fn stage(
        &self,
        b: &mut Builder,
        patches: &Patches,
        origin: &At,
        (row, rows): (&Index, &Index),
        (column, pixels): (&Index, &Index),
    ) {
        let (Plane { down, across, .. }, lines) = (self.plane, self.plane.lines_at_run_time(rows));
        match &self.lines {
            None => {
                let corner = origin.plus(down.axis, down.first_tap(row)).plus(across.axis, across.first_tap(column));
                patches.stage_input(b, &corner, lines, pixels);
            }
            Some(staged) if self.blocking.source == Source::WholeLines => {
                let image = staged.image().moved(&At::ORIGIN.plus(across.axis, column * across.window.stride));
                patches.stage_lines(b, &image, lines, pixels);
            }
            Some(staged) => {
                staged.stage(b, origin, (row, rows), (column, self.plane.is_open().then_some(pixels)));
                patches.stage_lines(b, &staged.image(), lines, pixels);
            }
        }
    }

    /// Parks the sums of so many pixels whose patches start at this line, for one of a group's sets of `channels`.
    fn multiply(&self, b: &mut Builder, (line, pixels): (&Index, &Index), group: &Index, channels: &Index) {
        let (cx, weights, Blocking { tile, patches, .. }) = (self.cx, self.weights, self.blocking);
        let (order, width, count) = (cx.order, self.blocking.group(cx), (pixels + (tile.rows - 1)) / tile.rows);
        let (first_panel, channel) = (&(group * weights.panels()), &(channels * width));
        let word =
            (first_panel + channel / order.panel) * (weights.panel_bytes() / 4) + channel % order.panel * order.chunk;
        let word = word + self.repacked.as_ref().map_or(Index::ZERO, |repacked| repacked.first_word.clone());
        let per_word = if tile::reads_words(cx) { 1 } else { 4 };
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
            if let (Some(assembly), Some(count)) = (tile::assembly(cx), count.as_constant()) {
                let (left, parked) = open(b, Index::ZERO);
                return self.assembly(b, assembly, [left, right, parked], count as usize);
            }
            b.parallel("tile", count, |b, number| {
                let (left, parked) = open(b, number);
                if let Some(assembly) = tile::assembly(cx) {
                    return self.assembly(b, assembly, [left, right, parked], 1);
                }
                let most = tile::stretch(cx, weights);
                groups(b, "stretch", weights.depth(), most, &mut |b, first, words| {
                    let sums = Microkernel { cx, weights, tile, patches }.generate(b, [left, right], &first, words);
                    for (n, sum) in sums.into_iter().enumerate() {
                        let slot = n / tile.vectors * width + n % tile.vectors * tile::tiler(cx).lanes;
                        b.store(parked, &first / most * self.parked.layer + slot, sum);
                    }
                });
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
