//! Transposed convolution, as ordinary convolutions whose results are interleaved.
//!
//! Along an axis, input `i` and tap `k` meet at position `i * stride + k * dilation`. Positions with one remainder
//! modulo the stride form a *phase*. A phase uses only some of the taps, so no inserted zero is ever multiplied.

use super::prelude::*;
use super::window::{read_window, spatial_dims, spatial_extents};
use modelc_ir::{Condition, WindowAxis, shape_of};

pub(super) const OPERATORS: &[Operator] = &[Operator::new("ConvTranspose", 1, Floats, conv_transpose)];

/// With more phases than this, padding the kernel so that they share one convolution costs less than their code.
const FEW_PHASES: usize = 27;
const MAX_SEPARATE_PHASES: usize = 1 << 14;

/// One spatial axis. The output is `len` positions from `before` on, if the input is at its bound.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub window: WindowAxis,
    pub len: usize,
}

fn conv_transpose(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let kernel = spatial_dims(g, weights)?;
    let is_stated = node.get::<Vec<usize>>("output_shape")?.is_some_and(|shape| !shape.is_empty());
    let axes = read_axes(node, &if is_stated { spatial_dims(g, x) } else { spatial_extents(g, x) }?, &kernel)?;
    let groups = node.get("group")?.unwrap_or(1usize);
    let (channels, given) = (g[x].shape[1].fixed()?, dims(g, weights)?);
    let fits = groups > 0 && groups <= channels && given[0] == channels && channels % groups == 0;
    ensure!(fits, "its weights {given:?} in {groups} group(s) do not fit {channels} channels");

    let weights = reshape(g, weights, &[&[groups, channels / groups], &given[1..]].concat())?;
    let weights = move_axis(g, weights, 2, 1)?;
    let filters = groups * given[1];
    let weights = reshape(g, weights, &[&[filters, channels / groups], &kernel[..]].concat())?;
    let bias = node.optional(2).map(|bias| reshape(g, bias, &[filters])).transpose()?;
    spread(g, [x, weights], bias, groups, axes)
}

/// The weights are `[filters, channels / groups, kernel..]`, as for an ordinary convolution.
pub(super) fn spread(
    g: &mut Builder,
    [x, weights]: [ValueId; 2],
    bias: Option<ValueId>,
    groups: usize,
    axes: Vec<Axis>,
) -> Result<ValueId> {
    let filters = dims(g, weights)?[0];
    g[x].shape.clone()[2..].iter().try_for_each(|size| g.require(Condition::at_most(1, size)))?;
    let phases = axes.iter().fold(1usize, |phases, axis| phases.saturating_mul(axis.window.stride));
    let is_even = axes.iter().all(|axis| axis.window.size % axis.window.stride == 0);
    let is_dense = groups == 1 && axes.iter().all(|axis| axis.window.dilation == 1);
    let together = is_dense && (is_even || phases > FEW_PHASES);
    let stacked = if together {
        phases_together(g, x, weights, bias, &axes)?
    } else {
        ensure!(phases <= MAX_SEPARATE_PHASES, "its strides are too large for a grouped or dilated kernel");
        let parts = (0..phases).map(|phase| one_phase(g, x, weights, bias, groups, &axes, phase));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        concat(g, &parts, 1)?
    };
    let mut y = interleave(g, stacked, filters, &axes)?;
    for (n, Axis { window, len }) in axes.into_iter().enumerate() {
        let len = Dim::from(len) - shortfall(g, x, n) * window.stride;
        g.require(Condition::at_most(1, &len))?;
        y = narrow(g, y, n + 2, if together { window.before % window.stride } else { 0 }, len)?;
    }
    Ok(y)
}

/// How much shorter than its bound a spatial axis is in a run.
fn shortfall(g: &Builder, x: ValueId, n: usize) -> Dim {
    Dim::from(g[x].shape[n + 2].extent()) - &g[x].shape[n + 2]
}

fn read_axes(node: &Node, input: &[usize], kernel: &[usize]) -> Result<Vec<Axis>> {
    let (rank, window) = (input.len(), read_window(node, input, kernel)?);
    ensure!(input.iter().all(|size| (1..1 << 31).contains(size)), "its input's size {input:?} is out of range");
    let list = |name| Ok::<_, Refusal>(node.get::<Vec<usize>>(name)?.filter(|list| !list.is_empty()));
    let stated = list("kernel_shape")?;
    ensure!(stated.is_none_or(|stated| stated == kernel), "its kernel_shape is not that of its weights, {kernel:?}");
    let extra = list("output_padding")?.unwrap_or(vec![0; rank]);
    ensure!(extra.len() == rank, "its output_padding {extra:?} does not fit {rank} spatial axes");
    // Some exporters put the batch and the channels in front.
    let wanted = list("output_shape")?.map(|shape| if shape.len() == rank + 2 { shape[2..].to_vec() } else { shape });
    ensure!(wanted.as_ref().is_none_or(|shape| shape.len() == rank), "its output_shape does not fit its input");
    let auto_pad = node.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;

    let axis = |(n, mut window): (usize, WindowAxis)| {
        let full = ((input[n] - 1) * window.stride + window.reach()).saturating_add(extra[n]);
        let same = auto_pad.starts_with("SAME").then_some(input[n] * window.stride);
        let mut len = full.saturating_sub(window.before + window.after);
        if let Some(wanted) = wanted.as_ref().map(|shape| shape[n]).or(same) {
            let cut = full.saturating_sub(wanted);
            (len, window.before) = (wanted, if auto_pad == "SAME_UPPER" { cut / 2 } else { cut - cut / 2 });
        }
        ensure!((1..1 << 31).contains(&len), "its output would have {len} elements along axis {}", n + 2);
        ensure!(window.before < 1 << 31, "its padding is out of range");
        Ok(Axis { window, len })
    };
    window.into_iter().enumerate().map(axis).collect()
}

/// Along one axis, `len` outputs of a convolution with stride 1. The last tap of the first reads input `last`.
struct Span {
    last: i64,
    dilation: usize,
    len: usize,
}

fn convolve_spans(
    g: &mut Builder,
    [x, weights]: [ValueId; 2],
    bias: Option<ValueId>,
    groups: usize,
    spans: &[Span],
) -> Result<ValueId> {
    let (mut window, mut skipped) = (Vec::new(), Vec::new());
    for ((span, size), input) in spans.iter().zip(spatial_dims(g, weights)?).zip(spatial_extents(g, x)?) {
        let first = span.last - ((size - 1) * span.dilation) as i64;
        let (before, after) = ((-first).max(0) as usize, (span.last + span.len as i64 - input as i64).max(0) as usize);
        window.push(WindowAxis { size, stride: 1, dilation: span.dilation, before, after });
        skipped.push(first.max(0) as usize);
    }
    let y = g.op(Op::Conv { window, groups }, &[x, weights])?;
    let bias = bias.map(|bias| per_channel(g, bias, y)).transpose()?;
    let y = add_optional(g, y, bias)?;
    (0..spans.len()).try_fold(y, |y, n| narrow(g, y, n + 2, skipped[n], Dim::from(spans[n].len) - shortfall(g, x, n)))
}

/// One convolution whose filters are all the phases, each with all the channels.
fn phases_together(
    g: &mut Builder,
    x: ValueId,
    weights: ValueId,
    bias: Option<ValueId>,
    axes: &[Axis],
) -> Result<ValueId> {
    let (given, rank) = (dims(g, weights)?, axes.len());
    let taps: Vec<_> = axes.iter().map(|axis| axis.window.size.div_ceil(axis.window.stride)).collect();
    let (mut weights, mut split) = (weights, given[..2].to_vec());
    for (n, Axis { window, .. }) in axes.iter().enumerate() {
        weights = pad_axis(g, weights, n + 2, [0, taps[n] * window.stride - window.size], 0.0)?;
        split.extend([taps[n], window.stride]);
    }
    weights = reshape(g, weights, &split)?;
    let order: Vec<_> = (0..rank).map(|n| 2 * n + 3).chain([0, 1]).chain((0..rank).map(|n| 2 * n + 2)).collect();
    weights = g.transpose(weights, &order)?;
    weights = (0..rank).try_fold(weights, |weights, n| reverse(g, weights, rank + 2 + n))?;
    let phases: usize = axes.iter().map(|axis| axis.window.stride).product();
    weights = reshape(g, weights, &[&[phases * given[0], given[1]], &taps[..]].concat())?;
    let bias = bias.map(|bias| g.broadcast(bias, shape_of(&[phases, given[0]]))).transpose()?;
    let span = |&Axis { window: WindowAxis { before, stride, .. }, len }| Span {
        last: (before / stride) as i64,
        dilation: 1,
        len: (before % stride + len).div_ceil(stride),
    };
    convolve_spans(g, [x, weights], bias, 1, &axes.iter().map(span).collect::<Vec<_>>())
}

/// Every stride-th output, from the offsets that are the digits of `phase`.
fn one_phase(
    g: &mut Builder,
    x: ValueId,
    mut weights: ValueId,
    bias: Option<ValueId>,
    groups: usize,
    axes: &[Axis],
    phase: usize,
) -> Result<ValueId> {
    let lens: Vec<_> = axes.iter().map(|axis| axis.len.div_ceil(axis.window.stride)).collect();
    let mut spans = Vec::new();
    for (n, Axis { window, .. }) in axes.iter().enumerate() {
        let WindowAxis { size, stride, dilation, before, .. } = *window;
        let position = before + phase / axes[n + 1..].iter().map(|axis| axis.window.stride).product::<usize>() % stride;
        let taps: Vec<_> = (0..size).filter(|tap| tap * dilation % stride == position % stride).collect();
        let Some(&first) = taps.first() else {
            let spatial = lens.iter().enumerate().map(|(n, &len)| Dim::from(len) - shortfall(g, x, n));
            let shape: Vec<_> = [x, weights].map(|of| g[of].shape[0].clone()).into_iter().chain(spatial).collect();
            let zeros = filled(g, Scalar::zero(g[x].ty), shape.clone())?;
            let Some(bias) = bias else { return Ok(zeros) };
            let bias = per_channel(g, bias, zeros)?;
            return Ok(g.broadcast(bias, shape)?);
        };
        let step = taps.get(1).map_or(1, |second| second - first);
        weights = g.slice(weights, n + 2, taps[taps.len() - 1], taps.len(), -(step as isize))?;
        let last = (position as i64 - (first * dilation) as i64) / stride as i64;
        spans.push(Span { last, dilation: (step * dilation / stride).max(1), len: lens[n] });
    }
    convolve_spans(g, [x, weights], bias, groups, &spans)
}

/// Moves the phases from the channel axis to their places among the positions.
fn interleave(g: &mut Builder, stacked: ValueId, filters: usize, axes: &[Axis]) -> Result<ValueId> {
    let (given, rank) = (g[stacked].shape.clone(), axes.len());
    let strides: Vec<_> = axes.iter().map(|axis| axis.window.stride).collect();
    if strides.iter().all(|&stride| stride == 1) {
        return Ok(stacked);
    }
    let split = g.reshape(stacked, [&given[..1], &shape_of(&strides), &[filters.into()], &given[2..]].concat())?;
    let order: Vec<_> = [0, rank + 1].into_iter().chain((0..rank).flat_map(|n| [rank + 2 + n, 1 + n])).collect();
    let woven = g.transpose(split, &order)?;
    let merged: Vec<_> =
        [given[0].clone(), filters.into()].into_iter().chain((0..rank).map(|n| &given[n + 2] * strides[n])).collect();
    Ok(g.reshape(woven, merged)?)
}
