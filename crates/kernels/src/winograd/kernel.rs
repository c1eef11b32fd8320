//! The loops of a Winograd convolution. Each transform is a pass down a tile and a pass across it.

use super::plan::{Plan, with_rows};
use super::transform::{Matrix, apply};
use crate::context::Context;
use crate::gemm::{Right, multiply};
use crate::matmul::product;
use crate::place::{At, Place, Span, vectors};
use crate::sink::Sink;
use modelc_loops::{Builder, Expr, Index, LoopKind, Type};

/// The axes of images, and of the buffers here, whose first axis counts tiles.
const CHANNEL: usize = 1;
const DOWN: usize = 2;
const ACROSS: usize = 3;

struct Winograd<'a> {
    cx: &'a Context<'a>,
    plan: Plan,
    x: Place,
    sink: Sink,
    /// One tile between its two passes.
    between: Place,
}

pub(crate) fn generate(b: &mut Builder, cx: &Context, tile: [usize; 2]) {
    let plan = Plan::new(cx.problem, tile);
    let (filters, rows, tiles) = (plan.filters.clone(), plan.tiles_per_block(), plan.tiles());
    let (channels, width) = (filters.view.dims[1], filters.transforms[1].points());
    let points = |tiles: usize, channels: usize| {
        // An odd number of cache lines from point to point keeps a tile's points out of each other's cache sets.
        let pitch = ((tiles * channels).div_ceil(16) | 1) * 16;
        cx.scratch(pitch * filters.points(), [channels, 1, pitch * width, pitch].map(|stride| stride as isize).to_vec())
    };
    let (inputs, products) = (points(rows, channels), points(rows, filters.block));
    let as_image = |place: &Place| place.with_strides(with_rows(&place.strides, 0));
    let between = points(1, channels.max(filters.block));
    let winograd = Winograd { cx, plan, x: as_image(&cx.inputs[0]), sink: cx.sink.each(as_image), between };
    b.parallel("tiles", tiles.div_ceil(rows), |b, block| {
        // A short last block multiplies the rows that the one before it left, and drops the results.
        let first = block * rows;
        let count = if tiles.is_multiple_of(rows) { rows.into() } else { (Index::from(tiles) - &first).at_most(rows) };
        b.parallel("t", count.clone(), |b, t| winograd.input(b, &first + &t, &inputs.moved(&At::ORIGIN.plus(0, t))));
        b.parallel("filters", filters.view.dims[0] / filters.block, |b, group| {
            b.parallel("point", filters.points(), |b, point| {
                let at = At::ORIGIN.plus(ACROSS, &point);
                let matrix = |place: &Place| place.moved(&at).with_strides(place.strides[..2].to_vec());
                let offset = (&group * filters.points() + &point) * filters.matrix_len();
                let right = (Place { offset, ..cx.inputs[1].clone() }, Right::Packed { streamed: true });
                let sink = Sink::plain(matrix(&products));
                multiply(b, cx, product((&[rows, filters.block], &[0]), (matrix(&inputs), channels), right, sink));
            });
            b.parallel("t", count, |b, t| {
                winograd.output(b, &first + &t, &products.moved(&At::ORIGIN.plus(0, t)), group * filters.block);
            });
        });
    });
}

type Store<'a> = dyn FnMut(&mut Builder, &At, Span, Vec<Expr>) + 'a;

impl Winograd<'_> {
    /// The position in the output of a tile's first pixel.
    fn corner(&self, b: &mut Builder, number: Index) -> At {
        let ([down, across], tile) = (self.plan.grid(), self.plan.tile());
        let line = if across == 1 { number.clone() } else { b.bind_index("line", &number / across) };
        let (image, row) = if self.plan.images == 1 { (Index::ZERO, line) } else { (&line / down, line % down) };
        let row = if down == 1 { Index::ZERO } else { b.bind_index("down", row) };
        let column = b.bind_index("across", number % across);
        At::ORIGIN.plus(0, image).plus(DOWN, row * tile[0]).plus(ACROSS, column * tile[1])
    }

    /// For every vector of channels, transforms the values that `from` has along an axis.
    fn pass(
        &self,
        b: &mut Builder,
        matrix: &Matrix,
        (from, axis): (&Place, usize),
        channels: usize,
        store: &mut Store,
    ) {
        let from = from.open(b, "from", &At::ORIGIN);
        vectors(b, CHANNEL, channels, self.cx.isa.lanes(), &mut |b, at, span| {
            let load = |n: usize| {
                let value = from.load(b, &at.plus(axis, n), span).splat(span.lanes);
                b.bind("d", value)
            };
            let values = (0..matrix[0].len()).map(load).collect();
            let results = apply(b, matrix, values);
            store(b, at, span, results);
        });
    }

    fn pass_into(&self, b: &mut Builder, matrix: &Matrix, [from, to]: [&Place; 2], axis: usize, channels: usize) {
        let to = to.open(b, "to", &At::ORIGIN);
        self.pass(b, matrix, (from, axis), channels, &mut |b, at, span, results| {
            store_all(b, &to, at, axis, span, results)
        });
    }

    fn input(&self, b: &mut Builder, number: Index, to: &Place) {
        let (plan, corner) = (&self.plan, self.corner(b, number));
        let corner = corner.plus(DOWN, -(plan.before[0] as isize)).plus(ACROSS, -(plan.before[1] as isize));
        let ([down, across], channels) = (plan.filters.transforms, plan.filters.view.dims[1]);
        // The first pass reads the image, so it must be one that does something.
        let (first, second, axis, other) =
            if down.points() > 1 { (down, across, DOWN, ACROSS) } else { (across, down, ACROSS, DOWN) };
        let (matrix, half_done) = (first.input(), if second.points() > 1 { &self.between } else { to });
        let inside = |b: &Builder, at: &At, axis: usize, len: usize| {
            let tests = [b.is_less(-1, at.get(axis)), b.is_less(at.get(axis) + (len - 1), plan.input[axis - DOWN])];
            all(tests)
        };
        b.parallel("strip", second.points(), |b, n| {
            let (start, half_done) = (corner.plus(other, &n), half_done.moved(&At::ORIGIN.plus(other, n)));
            let strip = inside(b, &start, other, 1);
            let strip = b.bind("in_image", strip);
            let whole =
                |b: &mut Builder| self.pass_into(b, &matrix, [&self.x.moved(&start), &half_done], axis, channels);
            b.branch(all([strip.clone(), inside(b, &start, axis, first.points())]), whole, |b| {
                let half_done = half_done.open(b, "to", &At::ORIGIN);
                vectors(b, CHANNEL, channels, self.cx.isa.lanes(), &mut |b, at, span| {
                    let load = |n: usize| {
                        let pixel = start.plus(axis, n).plus(CHANNEL, at.get(CHANNEL));
                        let value = b.variable("d", Expr::number(Type { element: self.x.ty, lanes: span.lanes }, 0));
                        b.when(all([strip.clone(), inside(b, &pixel, axis, 1)]), |b| {
                            let loaded = self.x.load(b, &pixel, span);
                            b.assign(value, loaded);
                        });
                        value.get()
                    };
                    let values = (0..first.points()).map(load).collect();
                    let results = apply(b, &matrix, values);
                    store_all(b, &half_done, at, axis, span, results);
                });
            });
        });
        if second.points() > 1 {
            b.parallel("strip", first.points(), |b, n| {
                let at = At::ORIGIN.plus(axis, n);
                self.pass_into(b, &second.input(), [&self.between.moved(&at), &to.moved(&at)], other, channels);
            });
        }
    }

    fn output(&self, b: &mut Builder, number: Index, from: &Place, channel: Index) {
        let (plan, corner) = (&self.plan, self.corner(b, number).plus(CHANNEL, channel));
        let ([down, across], channels) = (plan.filters.transforms, plan.filters.block);
        let (first, second, axis, other) =
            if across.points() > 1 { (down, across, DOWN, ACROSS) } else { (across, down, ACROSS, DOWN) };
        let half_done = if first.points() > 1 { &self.between } else { from };
        if first.points() > 1 {
            b.parallel("strip", second.points(), |b, n| {
                let at = At::ORIGIN.plus(other, n);
                self.pass_into(b, &first.output(), [&from.moved(&at), &half_done.moved(&at)], axis, channels);
            });
        }
        let size = |axis: usize| plan.output[axis - DOWN];
        let left = Index::from(size(axis)) - corner.get(axis);
        let strips =
            if size(axis).is_multiple_of(first.outputs) { first.outputs.into() } else { left.at_most(first.outputs) };
        // Results that every tile has, the last included.
        let certain = (size(other) - 1) % second.outputs + 1;
        b.range(LoopKind::Parallel, "strip", 0, strips, |b, n| {
            let (start, from) = (corner.plus(axis, &n), half_done.moved(&At::ORIGIN.plus(axis, n)));
            self.pass(b, &second.output(), (&from, other), channels, &mut |b, at, span, results| {
                let (start, mut results) = (start.plus(CHANNEL, at.get(CHANNEL)), results.into_iter().enumerate());
                let mut store = |b: &mut Builder, count: usize| {
                    let mut sink = self.sink.open(b, &start);
                    (&mut results)
                        .take(count)
                        .for_each(|(n, result)| sink.store(b, &At::ORIGIN.plus(other, n), span, result));
                };
                store(b, certain);
                if certain < second.outputs {
                    b.when(b.is_less(start.get(other) + certain, size(other)), |b| store(b, second.outputs));
                }
            });
        });
    }
}

fn store_all(b: &mut Builder, to: &Place, at: &At, axis: usize, span: Span, values: Vec<Expr>) {
    values.into_iter().enumerate().for_each(|(n, value)| to.store(b, &at.plus(axis, n), span, value));
}

/// The conjunction, leaving out what is known.
fn all(tests: [Expr; 2]) -> Expr {
    match tests.each_ref().map(|test| test.as_constant().map(|known| known.bits() != 0)) {
        [Some(false), _] | [_, Some(true)] => tests[0].clone(),
        [_, Some(false)] | [Some(true), _] => tests[1].clone(),
        _ => &tests[0] & &tests[1],
    }
}
