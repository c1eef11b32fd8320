//! The loops of a Winograd convolution. Each transform is a pass down a tile and a pass across it.

use super::outliers::Energy;
use super::plan::{Plan, with_rows};
use super::transform::{Matrix, apply};
use super::weights::Weights;
use crate::context::Context;
use crate::matmul::multiply_matrix;
use crate::place::{At, Place, Span, all, is_inside, odd_lines, vectors};
use crate::sink::Sink;
use modelc_loops::{Builder, Expr, Index, Type};

/// The axes of images, and of the buffers here, whose first axis counts tiles.
pub(super) const CHANNEL: usize = 1;
pub(super) const DOWN: usize = 2;
pub(super) const ACROSS: usize = 3;

pub(super) struct Winograd<'a> {
    pub cx: &'a Context<'a>,
    pub plan: Plan,
    pub x: Place,
    pub sink: Sink,
    /// The lengths of the images in this call, by axis.
    pub input: Vec<Index>,
    pub output: Vec<Index>,
    /// One tile between its two passes.
    pub between: Place,
}

pub(crate) fn generate(b: &mut Builder, cx: &Context, tile: [usize; 2]) {
    let plan = Plan::new(cx.problem, tile);
    let (filters, rows) = (plan.filters.clone(), plan.tiles_per_block());
    let (channels, width) = (filters.view.dims[1], filters.transforms[1].points());
    let points = |tiles: usize, channels: usize| {
        let pitch = odd_lines(tiles * channels);
        cx.scratch(pitch * filters.points(), [channels, 1, pitch * width, pitch].map(|stride| stride as isize).to_vec())
    };
    let (inputs, products) = (points(rows, channels), points(rows, filters.block));
    let as_image = |place: &Place| place.with_strides(with_rows(&place.strides, 0));
    let between = points(1, channels.max(filters.block));
    // Nonzero for a tile with an outlier. Its inputs are then its pixels as they came.
    let marks = cx.scratch(rows, vec![1]);
    let [input, output] =
        [&cx.problem.inputs[0], &cx.problem.outputs[0]].map(|image| with_rows(&cx.lens(image), 1.into()));
    let winograd =
        Winograd { cx, plan, x: as_image(&cx.inputs[0]), sink: cx.sink.each(as_image), input, output, between };
    let [down, across] = winograd.grid();
    let tiles = b.bind_index("tiles", winograd.output[0].product(&down).product(&across));
    let weights = Weights::new(b, &winograd);
    b.parallel("tiles", (&tiles + (rows - 1)) / rows, |b, block| {
        let first = block * rows;
        let count = match tiles.as_constant() {
            Some(tiles) if (tiles as usize).is_multiple_of(rows) => rows.into(),
            _ => (&tiles - &first).at_least(0).at_most(rows),
        };
        // A short last block multiplies the rows that the one before it left, and drops the results.
        let multiplied = if tiles.as_constant().is_some() { rows.into() } else { b.bind_index("count", count.clone()) };
        b.parallel("t", count.clone(), |b, t| {
            let (corner, tile) = (winograd.corner(b, &first + &t), At::ORIGIN.plus(0, t));
            let energy = winograd.input(b, &corner, &inputs.moved(&tile));
            winograd.mark_outliers(b, &corner, energy, &inputs.moved(&tile), &marks.moved(&tile));
        });
        b.parallel("filters", filters.view.dims[0] / filters.block, |b, group| {
            weights.each_matrix(b, &winograd, &group, &mut |b, point, (filter, count), right| {
                let at = At::ORIGIN.plus(ACROSS, point);
                let matrix = |place: &Place| place.moved(&at).with_strides(place.strides[..2].to_vec());
                let sink = Sink::plain(matrix(&products).moved(&At::ORIGIN.plus(CHANNEL, filter)));
                multiply_matrix(
                    b,
                    cx,
                    [multiplied.clone(), count.into(), channels.into()],
                    matrix(&inputs),
                    right,
                    sink,
                );
            });
            b.parallel("t", count, |b, t| {
                let corner = winograd.corner(b, &first + &t).plus(CHANNEL, &group * filters.block);
                let tile = At::ORIGIN.plus(0, t);
                let (pixels, products) = (inputs.moved(&tile), products.moved(&tile));
                let mark = b.load(marks.buffer, marks.index(&tile));
                b.rarely(
                    mark.equals(1.0),
                    |b| winograd.convolve_directly(b, &corner, &group, &pixels, &products),
                    |b| winograd.output(b, &corner, &products),
                );
            });
        });
    });
}

type Strip<'a> = dyn FnMut(&mut Builder, &At, Span, Vec<Expr>) + 'a;

impl Winograd<'_> {
    /// Tiles down and across one image.
    fn grid(&self) -> [Index; 2] {
        [0, 1].map(|axis| self.plan.tiles_along(axis, &self.output[DOWN + axis]))
    }

    /// The position in the output of a tile's first pixel.
    fn corner(&self, b: &mut Builder, number: Index) -> At {
        let ([down, across], tile) = (self.grid(), self.plan.tile());
        let (line, column) = divide(b, "line", &number, &across);
        let (image, row) = if self.plan.images == 1 { (Index::ZERO, line) } else { divide(b, "image", &line, &down) };
        let row = if down == 1.into() { Index::ZERO } else { b.bind_index("down", row) };
        let column = b.bind_index("across", column);
        let dilation = self.dilation(ACROSS);
        let first = b.bind_index("first", &column / dilation * (tile[1] * dilation) + column % dilation);
        At::ORIGIN.plus(0, image).plus(DOWN, row * tile[0]).plus(ACROSS, first)
    }

    /// How far apart the pixels of a tile lie in the images.
    pub(super) fn dilation(&self, axis: usize) -> usize {
        self.plan.dilation[axis - DOWN]
    }

    /// The place of an image, as one that moves from pixel to pixel of a tile.
    pub(super) fn dilated(&self, place: &Place) -> Place {
        let mut strides = place.strides.clone();
        strides[ACROSS] *= self.dilation(ACROSS) as isize;
        place.with_strides(strides)
    }

    /// The position in the input of the first pixel that a tile reads, which may be padding.
    pub(super) fn first_read(&self, corner: &At) -> At {
        corner.plus(DOWN, -(self.plan.before[0] as isize)).plus(ACROSS, -(self.plan.before[1] as isize))
    }

    /// Whether `len` pixels of a tile from this one on along an axis are all in the image.
    pub(super) fn inside(&self, b: &Builder, at: &At, axis: usize, len: usize) -> Expr {
        is_inside(b, &at.get(axis), (len - 1) * self.dilation(axis) + 1, &self.input[axis])
    }

    /// How many of a tile's outputs along an axis are in the image.
    pub(super) fn outputs_along(&self, corner: &At, axis: usize) -> Index {
        let (size, tile) = (&self.output[axis], self.plan.tile()[axis - DOWN]);
        let dilation = self.dilation(axis);
        match size.as_constant().is_some_and(|size| (size as usize).is_multiple_of(tile * dilation)) {
            true => tile.into(),
            false => ((size - corner.get(axis) + (dilation - 1)) / dilation).at_most(tile),
        }
    }

    /// For every vector of channels, gives the body the `len` values that `from` has along an axis.
    pub(super) fn strip(
        &self,
        b: &mut Builder,
        (from, axis): (&Place, usize),
        [len, channels]: [usize; 2],
        body: &mut Strip,
    ) {
        let from = from.open(b, "from", &At::ORIGIN);
        vectors(b, CHANNEL, channels, self.cx.isa.lanes(), &mut |b, at, span| {
            let load = |n: usize| {
                let value = from.load(b, &at.plus(axis, n), span).splat(span.lanes);
                b.bind("d", value)
            };
            let values = (0..len).map(load).collect();
            body(b, at, span, values);
        });
    }

    pub(super) fn pass_into(
        &self,
        b: &mut Builder,
        matrix: &Matrix,
        [from, to]: [&Place; 2],
        axis: usize,
        channels: usize,
    ) {
        let to = to.open(b, "to", &At::ORIGIN);
        self.strip(b, (from, axis), [matrix[0].len(), channels], &mut |b, at, span, values| {
            transform_into(b, matrix, &to, (at, axis), span, values)
        });
    }

    fn input(&self, b: &mut Builder, corner: &At, to: &Place) -> Energy {
        let (filters, corner, energy) = (&self.plan.filters, self.first_read(corner), Energy::new(b, self));
        let ([down, across], channels) = (filters.transforms, filters.view.dims[1]);
        // The first pass reads the image, so it must be one that does something.
        let (first, second, axis, other) =
            if down.points() > 1 { (down, across, DOWN, ACROSS) } else { (across, down, ACROSS, DOWN) };
        let (matrix, half_done) = (first.input(), if second.points() > 1 { &self.between } else { to });
        b.parallel("strip", second.points(), |b, n| {
            let (start, half_done) = (corner.plus(other, &n), half_done.moved(&At::ORIGIN.plus(other, n)));
            let strip = self.inside(b, &start, other, 1);
            let strip = b.bind("in_image", strip);
            let half_done = half_done.open(b, "to", &At::ORIGIN);
            let take = |b: &mut Builder, at: &At, span: Span, values: Vec<Expr>| {
                energy.add(b, at, span, &values);
                transform_into(b, &matrix, &half_done, (at, axis), span, values);
            };
            let whole = |b: &mut Builder| {
                self.strip(b, (&self.dilated(&self.x.moved(&start)), axis), [first.points(), channels], &mut { take })
            };
            b.branch(all([strip.clone(), self.inside(b, &start, axis, first.points())]), whole, |b| {
                vectors(b, CHANNEL, channels, self.cx.isa.lanes(), &mut |b, at, span| {
                    let load = |n: usize| {
                        let pixel = start.plus(axis, n * self.dilation(axis)).plus(CHANNEL, at.get(CHANNEL));
                        let value = b.variable("d", Expr::number(Type { element: self.x.ty, lanes: span.lanes }, 0));
                        b.when(all([strip.clone(), self.inside(b, &pixel, axis, 1)]), |b| {
                            let loaded = self.x.load(b, &pixel, span);
                            b.assign(value, loaded);
                        });
                        value.get()
                    };
                    let values = (0..first.points()).map(load).collect();
                    take(b, at, span, values);
                });
            });
        });
        if second.points() > 1 {
            b.parallel("strip", first.points(), |b, n| {
                let at = At::ORIGIN.plus(axis, n);
                self.pass_into(b, &second.input(), [&self.between.moved(&at), &to.moved(&at)], other, channels);
            });
        }
        energy
    }

    fn output(&self, b: &mut Builder, corner: &At, from: &Place) {
        let plan = &self.plan;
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
        let (size, dilation) = (&self.output[other], self.dilation(other));
        // Results that every tile has, the last included. Where the size is fixed, a tile has those or all.
        let fixed = size.as_constant().filter(|_| dilation == 1);
        let certain = fixed.map_or(1, |size| (size as usize - 1) % second.outputs + 1);
        let at_once = if fixed.is_some() { second.outputs } else { 1 };
        b.parallel("strip", self.outputs_along(corner, axis), |b, n| {
            let (start, from) = (corner.plus(axis, &n), half_done.moved(&At::ORIGIN.plus(axis, n)));
            self.strip(b, (&from, other), [second.points(), channels], &mut |b, at, span, values| {
                let results = apply(b, &second.output(), values);
                let (start, mut results) = (start.plus(CHANNEL, at.get(CHANNEL)), results.into_iter().enumerate());
                let mut store = |b: &mut Builder, count: usize| {
                    let mut sink = self.sink.open(b, &start);
                    (&mut results)
                        .take(count)
                        .for_each(|(n, result)| sink.store(b, &At::ORIGIN.plus(other, n * dilation), span, result));
                };
                store(b, certain);
                for next in (certain..second.outputs).step_by(at_once) {
                    b.when(b.is_less(start.get(other) + next * dilation, size), |b| store(b, at_once));
                }
            });
        });
    }
}

fn transform_into(
    b: &mut Builder,
    matrix: &Matrix,
    to: &Place,
    (at, axis): (&At, usize),
    span: Span,
    values: Vec<Expr>,
) {
    for (n, result) in apply(b, matrix, values).into_iter().enumerate() {
        to.store(b, &at.plus(axis, n), span, result);
    }
}

/// The quotient and the remainder.
fn divide(b: &mut Builder, name: &str, number: &Index, by: &Index) -> (Index, Index) {
    if let Some(by) = by.as_constant() {
        return (b.bind_index(name, number / by), number % by);
    }
    let quotient = Expr::index(number.clone()) / Expr::index(by.at_least(1));
    let quotient = b.index_from(name, quotient, b.bounds(number).1 as usize + 1);
    (quotient.clone(), (number - quotient.product(by)).at_least(0).at_most(b.bounds(by).1 - 1))
}
