//! Direct convolution: a product whose rows are output pixels and whose depth is taps and channels.
//!
//! Padding is made real in a staging buffer, a few rows at a time, so that the microkernel never tests a border.

use crate::context::Context;
use crate::gemm::{Product, Right, multiply};
use crate::map::{clear, copy};
use crate::microkernel::DepthAxis;
use crate::place::{At, Place, ROW_AXIS};
use crate::{bands, pack};
use modelc_ir::{Layout, Strided, Window};
use modelc_loops::{Builder, Index, LoopKind};

const STAGING_BYTES: usize = 128 << 10;
/// With fewer pixels to a block, the weights would be read too often.
const LEAST_PIXELS: usize = 96;
const LEAN_PIXELS: usize = 4;

struct Convolution<'a> {
    cx: &'a Context<'a>,
    window: &'a Window,
    groups: usize,
    filters: Place,
}

pub(crate) fn generate(b: &mut Builder, cx: &Context, window: &Window, groups: usize) {
    let conv = Convolution { cx, window, groups, filters: pack::filters(b, cx) };
    let (x, dims) = (&cx.inputs[0], cx.problem.dims());
    let padded = window.iter().any(|axis| axis.before + axis.after > 0);
    let staged = padded || x.ring.is_some() && window[0].size > 1;
    if !staged && cx.band.is_none() {
        return conv.multiply(b, x, cx.lens(&cx.problem.outputs[0]), &At::ORIGIN);
    }
    let rows = if cx.band.is_some() { cx.problem.grain } else { conv.rows_per_block() };
    let band = cx.band.clone().unwrap_or(Index::ZERO..cx.len(&cx.problem.outputs[0], ROW_AXIS));
    let staging = staged.then(|| {
        let view = conv.staging_view(rows);
        let staging = cx.scratch(view.len(), view.strides.clone());
        if window[1..].iter().any(|axis| axis.before + axis.after > 0) {
            // Many bands are empty.
            b.range(LoopKind::Parallel, "once", 0, (&band.end - &band.start).at_most(1), |b, _| {
                conv.clear_sides(b, rows, &staging)
            });
        }
        staging
    });
    b.parallel("image", dims[0], |b, image| {
        let block = |b: &mut Builder, first: Index, rows: Index| {
            let (image, mut lens) = (At::ORIGIN.plus(0, &image), cx.lens(&cx.problem.outputs[0]));
            let top = image.plus(ROW_AXIS, &first * window[0].stride - window[0].before);
            let source = match &staging {
                Some(staging) => conv.stage(b, &top, staging, (&rows - 1) * window[0].stride + window[0].reach()),
                None => x.moved(&top),
            };
            (lens[0], lens[ROW_AXIS]) = (1.into(), rows);
            conv.multiply(b, &source, lens, &image.plus(ROW_AXIS, first));
        };
        match cx.problem.outputs[0].is_open(ROW_AXIS) {
            true => bands::pieces(b, ["block", "rows"], band.clone(), rows, block),
            false => bands::blocks(b, &band, dims[ROW_AXIS], rows, &mut |b, first, rows| block(b, first, rows.into())),
        }
    });
}

impl Convolution<'_> {
    /// The padded input that `rows` rows of one output image read, with its channels where the input has them.
    fn staging_view(&self, rows: usize) -> Strided {
        let input = &self.cx.problem.inputs[0].view;
        let mut dims = input.dims.clone();
        dims[2..].iter_mut().zip(self.window).for_each(|(dim, axis)| *dim += axis.before + axis.after);
        (dims[0], dims[ROW_AXIS]) = (1, (rows - 1) * self.window[0].stride + self.window[0].reach());
        let layout = if input.is_contiguous(1) { Layout::channels_last } else { Layout::row_major };
        Strided::dense(&dims, &layout(dims.len()))
    }

    /// One loop over everything is the least code, but a band would pay for it again and again.
    fn clear_sides(&self, b: &mut Builder, rows: usize, staging: &Place) {
        let mut lens: Vec<Index> = self.staging_view(rows).dims.into_iter().map(Index::from).collect();
        for (axis, window) in (ROW_AXIS + 1..).zip(&self.window[1..]) {
            lens[axis] = self.cx.len(&self.cx.problem.inputs[0], axis) + (window.before + window.after);
        }
        if self.cx.band.is_none() {
            return clear(b, self.cx, &lens, staging);
        }
        for (axis, window) in (ROW_AXIS + 1..).zip(&self.window[1..]) {
            for (start, width) in [(Index::ZERO, window.before), (&lens[axis] - window.after, window.after)] {
                let side = [&lens[..axis], &[width.into()], &lens[axis + 1..]].concat();
                if width > 0 {
                    clear(b, self.cx, &side, &staging.moved(&At::ORIGIN.plus(axis, start)));
                }
            }
        }
    }

    /// It divides a fixed height, so that blocks are all alike, unless memory is short.
    fn rows_per_block(&self) -> usize {
        let dims = self.cx.problem.dims();
        let (height, row_pixels) = (dims[ROW_AXIS], dims[ROW_AXIS + 1..].iter().product::<usize>());
        if let Some(bytes) = self.cx.problem.lean {
            let least = LEAN_PIXELS.div_ceil(row_pixels).min(height);
            let fitting = (least..=height).take_while(|&rows| self.staging_view(rows).len() * 4 <= bytes);
            return fitting.max_by_key(|&rows| rows * (1 + usize::from(height.is_multiple_of(rows)))).unwrap_or(least);
        }
        let is_even = |rows: usize| height.is_multiple_of(rows) || self.cx.problem.outputs[0].is_open(ROW_AXIS);
        let mut enough = (1..=height).filter(|&rows| is_even(rows) && rows * row_pixels >= LEAST_PIXELS);
        let least = enough.next().unwrap_or(height);
        enough.take_while(|&rows| self.staging_view(rows).len() * 4 <= STAGING_BYTES).last().unwrap_or(least)
    }

    /// Copies the input's rows from `top` on. The borders at the sides stay as they were cleared.
    fn stage(&self, b: &mut Builder, top: &At, staging: &Place, height: Index) -> Place {
        let (cx, mut dims) = (self.cx, self.cx.lens(&self.cx.problem.inputs[0]));
        let (first, input_rows) = (top.get(ROW_AXIS), dims[ROW_AXIS].clone());
        let inside = (3..).zip(&self.window[1..]).fold(At::ORIGIN, |at, (axis, window)| at.plus(axis, window.before));
        let (start, end) =
            ((Index::ZERO - &first).at_least(0).at_most(&height), (input_rows - &first).at_most(&height));
        let start = b.bind_index("start", start);
        let end = b.bind_index("stop", end.at_least(&start));
        dims[0] = 1.into();
        let mut rows = |b: &mut Builder, from: Index, to: Index, present: bool| {
            // Rows whose count is known are copied as one block, which matters where a row is a single pixel.
            let count = (&to - &from).as_constant().filter(|_| cx.inputs[0].ring.is_none());
            dims[ROW_AXIS] = count.unwrap_or(1).into();
            let to = count.map_or(to, |count| &from + count.min(1));
            b.range(LoopKind::Parallel, "r", from, to, |b, r| match present {
                true => copy(
                    b,
                    cx,
                    &dims,
                    &cx.inputs[0].moved(&top.plus(ROW_AXIS, &r)),
                    &staging.moved(&inside.plus(ROW_AXIS, r)),
                ),
                false => clear(b, cx, &dims, &staging.moved(&inside.plus(ROW_AXIS, r))),
            });
        };
        if self.window[0].before > 0 {
            rows(b, Index::ZERO, start.clone(), false);
        }
        rows(b, start, end.clone(), true);
        if self.window[0].after > 0 {
            rows(b, end, height, false);
        }
        staging.clone()
    }

    /// Computes the outputs of these lengths at `at`, from a source that starts at their first tap.
    fn multiply(&self, b: &mut Builder, source: &Place, mut lens: Vec<Index>, at: &At) {
        let (channels, filters) = (self.cx.problem.inputs[1].dims()[1], self.cx.problem.dims()[1] / self.groups);
        lens[1] = filters.into();
        let spatial = || (2..).zip(self.window).map(|(axis, window)| (source.stride(axis), window));
        let taps =
            spatial().map(|(stride, axis)| DepthAxis { len: axis.size, stride: stride * axis.dilation as isize });
        let depth: Vec<_> = taps.chain([DepthAxis { len: channels, stride: source.stride(1) }]).collect();
        let pixels = spatial().map(|(stride, axis)| stride * axis.stride as isize);
        let strides: Vec<_> = [source.stride(0), 0].into_iter().chain(pixels).collect();
        let row_axes: Vec<_> = (0..lens.len()).filter(|&axis| axis != 1).collect();
        b.parallel("group", self.groups, |b, group| {
            let product = Product {
                lens,
                row_axes: &row_axes,
                column_axis: 1,
                left: source.moved(&At::ORIGIN.plus(1, &group * channels)).with_strides(strides),
                depth,
                steps: None,
                right: self.filters.moved(&At::ORIGIN.plus(0, &group)),
                form: Right::weights(self.cx),
                sink: self.cx.sink.moved(&at.plus(1, group * filters)),
            };
            multiply(b, self.cx, product);
        });
    }
}
