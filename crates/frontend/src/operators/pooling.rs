//! Pools over a sliding window, and over the whole image.

use super::padding::{Ends, UNPADDED, surround};
use super::prelude::*;
use super::reduction::mean;
use super::window::{spatial_dims, spatial_extents, window_over};
use modelc_ir::{Window, WindowAxis};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("AveragePool", 1, Floats, |g, node| average_windows(g, node, node.input(0)?)),
    Operator::new("GlobalAveragePool", 1, Floats, global_average_pool),
    Operator::new("GlobalLpPool", 1, Floats, global_lp_pool),
    Operator::new("GlobalMaxPool", 1, Floats, |g, node| global(g, node.input(0)?, Reduction::Max)),
    Operator::new("LpPool", 1, Floats, lp_pool),
    Operator::many("MaxPool", 1, Numbers, max_pool),
];

/// Tables with an entry for each output position are built while importing, so their size has a limit.
const MAX_TABLE: usize = 1 << 22;

struct Pooling {
    input: Vec<usize>,
    /// With the padding that the node asks for.
    stated: Window,
    /// With the overhang of `ceil_mode` as further padding.
    window: Window,
    /// The padding that varies from run to run, for each axis of the input.
    pads: Vec<Ends>,
}

impl Pooling {
    fn read(g: &mut Builder, node: &Node, x: ValueId) -> Result<Self> {
        let input = spatial_extents(g, x)?;
        let (stated, pads) = window_over(g, node, x, &node.required::<Vec<usize>>("kernel_shape")?)?;
        let mut window = stated.clone();
        if node.flag("ceil_mode", false)? {
            for (axis, size) in window.iter_mut().zip(&g[x].shape[2..]) {
                let Some(len) = size.as_fixed() else {
                    axis.after = (axis.after + axis.stride - 1).min(axis.reach() - 1);
                    continue;
                };
                // A window overhangs by less than a stride, so an input that is shorter still has none.
                let overhung = len + axis.before + axis.after + axis.stride - 1;
                let Some(travel) = overhung.checked_sub(axis.reach()) else { continue };
                let last = travel - travel % axis.stride;
                // No window starts beyond the input.
                let last = if last >= len + axis.before { last.saturating_sub(axis.stride) } else { last };
                axis.after = (last + axis.reach()).saturating_sub(len + axis.before);
            }
        }
        Ok(Self { input, stated, window, pads })
    }

    fn apply(&self, g: &mut Builder, x: ValueId, reduction: Reduction) -> Result<ValueId> {
        let nothing = if reduction == Reduction::Max { g[x].ty.lowest() } else { Scalar::zero(g[x].ty) };
        let x = surround(g, x, &self.pads, nothing)?;
        Ok(g.op(Op::Pool { reduction, window: self.window.clone() }, &[x])?)
    }
}

/// Where the taps of one window lie in the input, negative ones in the padding before it.
fn taps(axis: WindowAxis, output: usize) -> impl Iterator<Item = i64> + Clone {
    (0..axis.size).map(move |tap| (output * axis.stride + tap * axis.dilation) as i64 - axis.before as i64)
}

pub(super) fn average_windows(g: &mut Builder, node: &Node, x: ValueId) -> Result<ValueId> {
    let (pooling, counts_padding) = (Pooling::read(g, node, x)?, node.flag("count_include_pad", false)?);
    let sum = pooling.apply(g, x, Reduction::Sum)?;
    let extents = spatial_extents(g, sum)?;
    let taps_counted = extents.iter().zip(&pooling.stated).map(|(outputs, axis)| outputs.saturating_mul(axis.size));
    let is_large = taps_counted.chain([extents.iter().product()]).any(|len| len > MAX_TABLE);
    if is_large || !g[x].shape[2..].iter().all(Dim::is_constant) {
        return average_open(g, x, sum, &pooling, counts_padding);
    }
    let output = spatial_dims(g, sum)?;
    let mut counts = vec![1.0];
    for ((&axis, &len), &outputs) in pooling.stated.iter().zip(&pooling.input).zip(&output) {
        let counted = if counts_padding { -(axis.before as i64)..(len + axis.after) as i64 } else { 0..len as i64 };
        let along: Vec<_> = (0..outputs).map(|n| taps(axis, n).filter(|tap| counted.contains(tap)).count()).collect();
        counts = counts.iter().flat_map(|outer| along.iter().map(move |&count| outer * count as f64)).collect();
    }
    let ty = g[sum].ty;
    let shares = Tensor::from_fn(ty, output, |position| Scalar::from_f64(ty, 1.0 / counts[position].max(1.0)));
    if let Some(share) = shares.uniform() {
        return Ok(g.map([sum], |[sum]| sum * share)?);
    }
    let shares = g.constant(shares);
    Ok(g.map([sum, shares], |[sum, share]| sum * share)?)
}

/// Counts the taps of each window by pooling ones.
fn average_open(g: &mut Builder, x: ValueId, sum: ValueId, pooling: &Pooling, counts_padding: bool) -> Result<ValueId> {
    let (mut shape, mut window) = ([&[Dim::ONE; 2], &g[x].shape[2..]].concat(), pooling.window.clone());
    for ((size, axis), stated) in shape[2..].iter_mut().zip(&mut window).zip(&pooling.stated).filter(|_| counts_padding)
    {
        let after = stated.after.min(axis.after);
        (*size, axis.before, axis.after) = (&*size + stated.before + after, 0, axis.after - after);
    }
    let are_all_counted = counts_padding || pooling.pads.iter().all(|ends| *ends == UNPADDED);
    if are_all_counted && window.iter().all(|axis| axis.before + axis.after == 0) {
        let share = 1.0 / window.iter().map(|axis| axis.size as f64).product::<f64>();
        return Ok(g.map([sum], |[sum]| sum * share)?);
    }
    let ones = filled(g, Scalar::from_f64(g[sum].ty, 1.0), shape)?;
    let ones = surround(g, ones, &pooling.pads, Scalar::from_f64(g[sum].ty, u8::from(counts_padding).into()))?;
    let counts = g.op(Op::Pool { reduction: Reduction::Sum, window }, &[ones])?;
    Ok(g.map([sum, counts], |[sum, count]| sum / count.max(1.0))?)
}

pub(super) fn window_maxima(g: &mut Builder, node: &Node, x: ValueId) -> Result<ValueId> {
    Pooling::read(g, node, x)?.apply(g, x, Reduction::Max)
}

fn max_pool(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, pooling) = (node.input(0)?, Pooling::read(g, node, node.input(0)?)?);
    let column_major = node.flag("storage_order", false)?;
    let y = pooling.apply(g, x, Reduction::Max)?;
    Ok(if node.wants(1) { vec![y, max_positions(g, x, y, &pooling, column_major)?] } else { vec![y] })
}

/// For each element of `y`, the flat position in `x` of its window's first maximum.
fn max_positions(g: &mut Builder, x: ValueId, y: ValueId, pooling: &Pooling, column_major: bool) -> Result<ValueId> {
    let (given, output, rank) = (g[x].shape.clone(), g[y].shape.clone(), pooling.window.len());
    let size = pooling.window.iter().fold(1usize, |size, axis| size.saturating_mul(axis.size));
    let (area, before) = (Dim::product(&given[2..]), pooling.pads[2..].iter().map(|[before, _]| before.clone()));
    let sizes = Vec::from_iter(given[2..].iter().cloned().chain(before).chain([given[1].clone(), area.clone()]));
    let sources = generate_with_sizes(g, [&output[2..], &[size.into()]].concat(), &[], &sizes, |scope, _, sizes| {
        tap_position(&pooling.window, scope.position(rank), 0, sizes, false).cast(ElementType::I32)
    })?;
    let planes = g.reshape(x, [&given[..2], &[area]].concat())?;
    let values = g.op(Op::Gather { axis: 2 }, &[planes, sources])?;
    let tap = g.op(Op::ArgExtreme { axis: rank + 2, greatest: true, last_of_ties: false }, &[values])?;
    let tap = g.reshape(tap, output.clone())?;
    generate_with_sizes(g, output, &[tap], &sizes, |scope, tap, sizes| {
        let plane = scope.position(0) * sizes[2 * rank] + scope.position(1);
        plane * sizes[2 * rank + 1] + tap_position(&pooling.window, tap[0], 2, sizes, column_major)
    })
}

/// Where in its plane a tap lies, for the window whose place is the position from `first_axis` on. A tap in the padding
/// stands for the nearest tap inside. `sizes` has the input's, and then the padding before each that varies.
fn tap_position<'a>(
    window: &Window,
    tap: Expr<'a>,
    first_axis: usize,
    sizes: &[Expr<'a>],
    column_major: bool,
) -> Expr<'a> {
    let mut axes = Vec::from_iter(window.iter().enumerate());
    if column_major {
        axes.reverse();
    }
    axes.into_iter().fold(tap.like(0i64), |outer, (n, axis)| {
        let (len, dilation) = (sizes[n], axis.dilation as i64);
        let own = tap / window[n + 1..].iter().map(|axis| axis.size as i64).product::<i64>() % axis.size as i64;
        let start =
            tap.scope().position(first_axis + n) * axis.stride as i64 - axis.before as i64 - sizes[window.len() + n];
        let (first, last) = (((-start).max(0i64) + (dilation - 1)) / dilation, (len - start - 1i64) / dilation);
        outer * len + (start + own.clamp(first, last) * dilation).clamp(0i64, len - 1i64)
    })
}

fn lp_pool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let pooling = Pooling::read(g, node, node.input(0)?)?;
    norm(g, node, |g, powers| pooling.apply(g, powers, Reduction::Sum))
}

fn global_lp_pool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    norm(g, node, |g, powers| global(g, powers, Reduction::Sum))
}

fn norm(g: &mut Builder, node: &Node, sum: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>) -> Result<ValueId> {
    let p = node.float("p", 2.0)?;
    ensure!(p.is_finite() && p > 0.0, "its p must be a positive number");
    let powers = g.map([node.input(0)?], |[x]| if p == 2.0 { x * x } else { x.abs().pow(p) })?;
    let sum = sum(g, powers)?;
    Ok(g.map([sum], |[sum]| if p == 2.0 { sum.sqrt() } else { sum.pow(1.0 / p) })?)
}

fn spatial_axes(g: &Builder, x: ValueId) -> Result<Vec<usize>> {
    Ok((2..2 + spatial_extents(g, x)?.len()).collect())
}

fn global(g: &mut Builder, x: ValueId, reduction: Reduction) -> Result<ValueId> {
    Ok(g.reduce(x, reduction, &spatial_axes(g, x)?)?)
}

fn global_average_pool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    mean(g, x, &spatial_axes(g, x)?)
}
