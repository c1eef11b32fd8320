//! Sees any integer product as windows that slide down and across images.

use crate::bands::pieces;
use crate::context::Context;
use crate::place::{At, Place, ROW_AXIS, coalesce, nest};
use modelc_ir::{Op, WindowAxis};
use modelc_loops::{Builder, Index, LoopKind};
use std::ops::Range;

#[derive(Clone)]
pub(super) struct Direction {
    /// Beyond the rank if the images have no such direction.
    pub axis: usize,
    pub window: WindowAxis,
    /// The bounds, where it is open.
    pub input: usize,
    pub output: usize,
    /// The lengths in this call.
    pub input_len: Index,
    pub output_len: Index,
}

impl Direction {
    /// How many input positions so many outputs read, padding included.
    pub fn reach(&self, outputs: usize) -> usize {
        (outputs - 1) * self.window.stride + self.window.reach()
    }

    /// The input position of an output's first tap.
    pub fn first_tap(&self, output: &Index) -> Index {
        output * self.window.stride - self.window.before
    }

    pub fn is_open(&self) -> bool {
        self.input_len.as_constant().and(self.output_len.as_constant()).is_none()
    }

    pub fn is_padded(&self) -> bool {
        self.window.before + self.window.after > 0
    }
}

#[derive(Clone)]
pub(super) struct Plane {
    /// The input, at the result's rank.
    pub x: Place,
    pub down: Direction,
    pub across: Direction,
    pub channel_axis: usize,
    lens: Vec<Index>,
    image_axes: Vec<usize>,
}

impl Plane {
    pub fn of(b: &Builder, cx: &Context) -> Self {
        let (problem, mut lens) = (cx.problem, cx.lens(&cx.problem.outputs[0]));
        let (rank, x) = (lens.len(), cx.inputs[0].ranked(lens.len()));
        let channel_axis = if problem.op == Op::MatMul { rank - 1 } else { 1 };
        let sliding = |axis, window, input_len: Index, output_len: Index| {
            let [input, output] = [&input_len, &output_len].map(|len| b.bounds(len).1 as usize);
            Direction { axis, window, input, output, input_len, output_len }
        };
        let none = |axis| sliding(axis, WindowAxis::POINT, 1.into(), 1.into());
        let windows =
            problem.window().filter(|window| problem.banded || window.iter().any(|axis| *axis != WindowAxis::POINT));
        let Some(windows) = windows else {
            // Each matrix of the right operand is for images of its own.
            let is_batch = |axis: &usize| {
                problem.op == Op::MatMul && axis + 2 < rank && cx.inputs[1].ranked(rank).stride(*axis) != 0
            };
            let (batch_axes, axes): (Vec<_>, Vec<_>) =
                (0..rank).filter(|&axis| axis != channel_axis).partition(is_batch);
            let mut image_axes = coalesce(&mut lens, &axes, cx.sink.places().chain([&x]));
            let points = |axis: usize| sliding(axis, WindowAxis::POINT, lens[axis].clone(), lens[axis].clone());
            let across = image_axes.pop().map_or(none(rank + 1), points);
            let down = image_axes.pop().map_or(none(rank), points);
            return Self { x, down, across, channel_axis, lens, image_axes: [batch_axes, image_axes].concat() };
        };
        let direction = |axis: usize| match windows.get(axis - ROW_AXIS) {
            Some(&window) => sliding(axis, window, cx.len(&problem.inputs[0], axis), lens[axis].clone()),
            None => none(axis),
        };
        let (down, across) = (direction(ROW_AXIS), direction(ROW_AXIS + 1));
        let (down, across) = if problem.is_turned() { (across, down) } else { (down, across) };
        Self { x, down, across, channel_axis, lens, image_axes: vec![0] }
    }

    pub fn is_open(&self) -> bool {
        self.down.is_open() || self.across.is_open()
    }

    /// With all pixels of a call in one row, as blocks that ignore the ends of rows see it.
    pub fn in_one_row(&self, cx: &Context) -> Self {
        let (mut plane, rows) = (self.clone(), if cx.band.is_some() { cx.problem.grain } else { self.down.output });
        (plane.down.output, plane.across.output) = (1, rows * self.across.output);
        plane
    }

    pub fn images(&self, b: &mut Builder, body: &mut dyn FnMut(&mut Builder, &At)) {
        nest(b, LoopKind::Parallel, &self.lens, &self.image_axes, &At::ORIGIN, body);
    }

    /// The output rows of this call.
    pub fn rows(&self, cx: &Context) -> Range<Index> {
        cx.band.clone().unwrap_or(Index::ZERO..self.down.output_len.clone())
    }

    /// Gives the body the first output row and the number of rows of each block.
    pub fn row_blocks(
        &self,
        b: &mut Builder,
        cx: &Context,
        height: usize,
        body: impl FnOnce(&mut Builder, Index, Index),
    ) {
        let rows = self.rows(cx);
        if height == 1 {
            return b.range(LoopKind::Parallel, "row", rows.start, rows.end, |b, row| body(b, row, 1.into()));
        }
        pieces(b, ["block", "rows"], rows, height, body);
    }

    /// The input rows that a block needs are this far apart.
    pub fn line_step(&self) -> usize {
        let window = &self.down.window;
        if window.size == 1 { window.stride } else { window.dilation }
    }

    /// How many of those each further output row takes.
    pub fn lines_per_row(&self) -> usize {
        if self.down.window.size == 1 { 1 } else { self.down.window.stride }
    }

    pub fn lines(&self, rows: usize) -> usize {
        (rows - 1) * self.lines_per_row() + self.down.window.size
    }

    pub fn lines_at_run_time(&self, rows: &Index) -> Index {
        (rows - 1) * self.lines_per_row() + self.down.window.size
    }

    /// The most output rows that one block can have.
    pub fn most_rows(&self, cx: &Context) -> usize {
        let window = &self.down.window;
        match window.size > 1 && window.dilation > 1 {
            true => 1,
            false if cx.band.is_some() => cx.problem.grain.clamp(1, self.down.output),
            false => self.down.output,
        }
    }
}

impl crate::Problem {
    /// Whether a convolution has a single column, which is better seen as a single row.
    pub(super) fn is_turned(&self) -> bool {
        let is_column = |window: &Vec<WindowAxis>| window[1..].iter().all(|axis| *axis == WindowAxis::POINT);
        !self.banded && self.window().is_some_and(is_column) && self.dims()[ROW_AXIS + 1..].iter().all(|&dim| dim == 1)
    }
}
