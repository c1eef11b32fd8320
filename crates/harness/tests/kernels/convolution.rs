//! Convolutions by each algorithm, and pools.

use crate::case::{Case, Judge};
use modelc_ir::ElementType::{self, F32};
use modelc_ir::{Op, Reduction, Tensor, ValueId, WindowAxis};
use modelc_passes::Optimize;

/// Pads may be uneven, and wider than the window.
fn any_axis(c: &mut Case, most_taps: usize) -> WindowAxis {
    let (size, stride, dilation) = (c.size(most_taps), c.pick(&[1, 1, 1, 2, 2, 3]), c.pick(&[1, 1, 1, 2, 3]));
    let axis = WindowAxis { size, stride, dilation, ..WindowAxis::POINT };
    let [before, after] = [(); 2].map(|_| c.pick(&[0, 0, 1, axis.reach() / 2, axis.reach() / 2, axis.reach() + 1]));
    WindowAxis { before, after, ..axis }
}

/// A window of one to three axes, and sizes that it fits.
pub fn any_window(c: &mut Case, most_taps: usize) -> (Vec<WindowAxis>, Vec<usize>) {
    let rank = c.pick(&[1, 2, 2, 2, 3]);
    let (most_taps, most) = [(most_taps, 97), (5, 17), (3, 5)][rank - 1];
    let axis = |_| {
        let axis = any_axis(c, most_taps);
        (axis, c.size(most).max(axis.reach().saturating_sub(axis.before + axis.after)))
    };
    (0..rank).map(axis).unzip()
}

pub fn same(size: usize, stride: usize) -> WindowAxis {
    WindowAxis { size, stride, dilation: 1, before: size / 2, after: size / 2 }
}

/// With its channels first, last, or anywhere.
pub fn image(c: &mut Case, ty: ElementType, dims: &[usize]) -> ValueId {
    let channels_last: Vec<_> = [0].into_iter().chain(2..dims.len()).chain([1]).collect();
    if c.one_in(2) { c.stored_in_order(ty, dims, &channels_last) } else { c.operand(ty, dims) }
}

fn filter_dims(c: &Case, x: ValueId, filters: usize, window: &[WindowAxis], groups: usize) -> Vec<usize> {
    [filters, c.dims(x)[1] / groups].into_iter().chain(window.iter().map(|axis| axis.size)).collect()
}

pub fn convolve(c: &mut Case, x: ValueId, filters: usize, window: &[WindowAxis], groups: usize) -> ValueId {
    let weights = c.weights(c.g[x].ty, &filter_dims(c, x, filters, window, groups));
    c.op(Op::Conv { window: window.to_vec(), groups }, &[x, weights])
}

fn any_convolution(c: &mut Case, [groups, channels, filters]: [usize; 3], most_taps: usize) -> Vec<ValueId> {
    let (ty, (window, sizes)) = (c.arithmetic_type(), any_window(c, most_taps));
    let dims = [&[c.pick(&[1, 1, 2, 3]), groups * channels], &sizes[..]].concat();
    let x = image(c, ty, &dims);
    let y = if c.number % 3 == 2 {
        let weights = c.operand(ty, &filter_dims(c, x, groups * filters, &window, groups));
        c.op(Op::Conv { window, groups }, &[x, weights])
    } else {
        convolve(c, x, groups * filters, &window, groups)
    };
    vec![c.epilogue(y)]
}

pub fn direct(c: &mut Case) -> Vec<ValueId> {
    let sizes = [c.pick(&[1, 1, 1, 2, 3]), c.size(9), c.size(33)];
    any_convolution(c, sizes, 9)
}

pub fn depthwise(c: &mut Case) -> Vec<ValueId> {
    let channels = c.size(33).max(2);
    any_convolution(c, [channels, 1, 1], 17)
}

/// The padded input is too large to be staged at once.
pub fn staged(c: &mut Case) -> Vec<ValueId> {
    let rows = WindowAxis { dilation: 2, ..any_axis(c, 3) };
    let window = [WindowAxis { before: rows.before.max(1), ..rows }, same(3, c.within(1..=2))];
    let dims = [c.within(1..=2), 17, c.within(44..=60), c.within(97..=110)];
    let x = image(c, F32, &dims);
    let filters = c.size(9);
    let y = convolve(c, x, filters, &window, 1);
    vec![c.epilogue(y)]
}

pub fn winograd(c: &mut Case) -> Vec<ValueId> {
    (c.options.optimize, c.kernel) = (Optimize::Speed, Some("winograd"));
    let (taps, sizes) = match c.number % 3 {
        0 => (vec![3, 3], vec![c.within(41..=47), c.within(41..=47)]),
        1 => (vec![c.pick(&[3, 5])], vec![c.within(701..=730)]),
        _ => (vec![c.pick(&[3, 5]), 3], vec![c.within(19..=23), c.within(19..=23)]),
    };
    let axis = |size| WindowAxis { size, before: c.within(0..=size), after: c.within(0..=size), ..WindowAxis::POINT };
    let window: Vec<_> = taps.into_iter().map(axis).collect();
    let (channels, filters) = (c.pick(&[47, 48, 65]), c.pick(&[47, 64, 96]));
    let x = image(c, F32, &[&[1 + c.number % 3 / 2, channels], &sizes[..]].concat());
    let y = convolve(c, x, filters, &window, 1);
    if c.one_in(2) {
        return vec![c.epilogue(y)];
    }
    // A residual that dies here, so the convolution works in place.
    let other = convolve(c, x, filters, &window, 1);
    let sum = c.map([y, other], |[y, other]| (y + other).max(0.0));
    vec![convolve(c, sum, 3, &vec![WindowAxis::POINT; window.len()], 1)]
}

/// Filters along a signal may be dilated, and so long that they are split in two.
pub fn winograd_signals(c: &mut Case) -> Vec<ValueId> {
    let (size, dilation) = ([7, 11, 3, 5, 8, 15][c.number % 6], c.pick(&[1, 2, 3, 5, 12]));
    // Only hosts split a filter.
    (c.options.optimize, c.kernel) = (Optimize::Speed, (size < 8).then_some("winograd"));
    let (axis, reach) = (WindowAxis { size, dilation, ..WindowAxis::POINT }, (size - 1) * dilation);
    let [before, after] = match c.within(0..=2) {
        0 => [reach, 0],
        1 if size < 8 => [c.within(0..=reach + 1), c.within(0..=reach + 1)],
        _ => [reach / 2, reach - reach / 2],
    };
    let dims = [c.within(1..=2), c.pick(&[33, 48]), c.within(401..=430)];
    let (x, filters) = (image(c, F32, &dims), c.pick(&[32, 47]));
    let y = convolve(c, x, filters, &[WindowAxis { before, after, ..axis }], 1);
    vec![c.epilogue(y)]
}

/// Marks for missing data, alone and in patches, some of them on a black background. Each output is judged by itself.
pub fn winograd_outliers(c: &mut Case) -> Vec<ValueId> {
    (c.options.optimize, c.kernel) = (Optimize::Speed, Some("winograd"));
    c.judges.push(Judge { name: "a convolution beside outliers".into(), tolerance: 1e-3 });
    let (taps, sizes) =
        [(vec![3, 3], vec![30, 33]), (vec![3], vec![701]), (vec![5, 3], vec![22, 23]), (vec![7], vec![701])]
            [c.number % 4]
            .clone();
    let (channels, filters, pixels) = (c.pick(&[47, 48]), c.pick(&[47, 64]), sizes.iter().product::<usize>());
    let mut values: Vec<f32> = (0..pixels * channels).map(|_| c.random.f32() * 2.0 - 1.0).collect();
    values[pixels * 3 / 4 * channels..].fill(0.0);
    let marks = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e6, -9999.0, 1e30, 1e6, 1e6];
    // Each has rows and a channel to itself, so that no two cancel.
    for (n, mark) in marks.into_iter().enumerate() {
        let (first, count) = if n == 0 { (0, 1) } else { (n * pixels / marks.len() + c.within(0..=9), 1 + n % 2) };
        (first..first + count).for_each(|pixel| values[pixel * channels + n] = mark);
    }
    let x = c.given(Tensor::new([&[1], &sizes[..], &[channels]].concat(), values));
    let x = c.g.transpose(x, &[0, sizes.len() + 1].into_iter().chain(1..=sizes.len()).collect::<Vec<_>>()).unwrap();
    // Weights have one sign and no tiny size, but for those that are pruned to zero.
    let dims = [&[filters, channels], &taps[..]].concat();
    let weight = |_| if c.one_in(5) { 0.0 } else { 0.02 + c.random.f32() / 10.0 };
    let weights: Vec<f32> = (0..dims.iter().product()).map(weight).collect();
    let weights = c.g.constant(Tensor::new(dims, weights));
    let dilation = if taps == [7] { 3 } else { 1 };
    let axis = |size: usize| WindowAxis { size, dilation, ..same((size - 1) * dilation, 1) };
    let y = c.op(Op::Conv { window: taps.iter().copied().map(axis).collect(), groups: 1 }, &[x, weights]);
    let bias = c.weights(F32, &[&[filters], &vec![1; sizes.len()][..]].concat());
    vec![c.map([y, bias], |[y, bias]| y + bias)]
}

/// Large enough for threads, whose parts get pads of their own.
pub fn divided(c: &mut Case) -> Vec<ValueId> {
    c.options.threads = 2 + c.number % 2;
    let (rank, channels) = (c.within(1..=2), c.pick(&[6, 18, 34]));
    let window: Vec<_> = (0..rank).map(|_| any_axis(c, 3)).collect();
    let rows = c.pick(&[7, 9, 50]);
    let sizes = if rank == 1 { vec![120_000 / channels] } else { vec![rows, 120_000 / channels / rows] };
    let x = image(c, F32, &[&[1, channels], &sizes[..]].concat());
    let y = match c.pick(&[0, 1, 2, channels]) {
        0 => c.op(Op::Pool { reduction: Reduction::Max, window }, &[x]),
        groups => convolve(c, x, channels, &window, groups),
    };
    vec![c.epilogue(y)]
}

pub fn pools(c: &mut Case) -> Vec<ValueId> {
    let ty = if c.one_in(5) { c.pick(&[ElementType::I8, ElementType::U8]) } else { c.arithmetic_type() };
    let (window, sizes) = any_window(c, 17);
    let dims = [&[c.within(1..=2), c.size(33)], &sizes[..]].concat();
    let x = image(c, ty, &dims);
    let reduction = [Reduction::Max, Reduction::Sum, Reduction::Min][c.number % 3];
    let y = c.op(Op::Pool { reduction, window }, &[x]);
    if c.one_in(2) {
        c.spoil_first_input();
    }
    vec![c.epilogue(y)]
}
