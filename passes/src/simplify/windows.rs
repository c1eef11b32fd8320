//! Gives convolutions and pools the form that is cheapest to run.

use super::degenerate::identity_of;
use crate::rewrite::Rewriter;
use modelc_ir::{Dim, Node, Op, Reduction, ValueId, WindowAxis, fixed_shape};

/// A `Pad` of the image with what the window's own padding counts as.
pub(super) fn pad_into_window(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let mut op = node.op.clone();
    let (window, reduction) = match &mut op {
        Op::Conv { window, .. } => (window, Reduction::Sum),
        Op::Pool { window, reduction } => (window, *reduction),
        _ => return None,
    };
    // A model with its channels last pads before it transposes.
    let (padded, axes) = match g.producer(node.inputs[0])? {
        Node { op: Op::Transpose { axes }, inputs, .. } => (inputs[0], axes.clone()),
        _ => (node.inputs[0], (0..window.len() + 2).collect()),
    };
    let pad = g.producer(padded)?.clone();
    let Op::Pad { before, after } = &pad.op else { return None };
    let [before, after] = [before, after].map(|amounts| axes.iter().map(|&axis| amounts[axis]).collect::<Vec<_>>());
    let element = |value: ValueId| g[value].constant.as_ref().map(|tensor| (tensor.get(0), tensor.is_trained()));
    let own =
        node.inputs.get(2).map_or(Some((identity_of(reduction, g[padded].ty), false)), |&given| element(given))?;
    if element(pad.inputs[1])? != own || before[..2] != [0, 0] || after[..2] != [0, 0] {
        return None;
    }
    for (axis, (before, after)) in window.iter_mut().zip(before[2..].iter().zip(&after[2..])) {
        axis.before += before;
        axis.after += after;
    }
    let inputs = [&[g.transpose(pad.inputs[0], &axes)?], &node.inputs[1..]].concat();
    g.op(op, &inputs)
}

pub(super) fn reduce_for_whole_pool(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let Op::Pool { reduction, window } = &node.op else { return None };
    let shape = &g[node.inputs[0]].shape;
    let covers = |(axis, dim): (&WindowAxis, &Dim)| *dim == axis.size && axis.before + axis.after == 0;
    let axes = (2..shape.len()).collect();
    window
        .iter()
        .zip(&shape[2..])
        .all(covers)
        .then(|| g.op(Op::Reduce { reduction: *reduction, axes }, &node.inputs))?
}

/// On a small image, the outer taps of a filter may meet nothing but padding.
pub(super) fn trim_idle_taps(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::Conv { window, groups }, &[x, all_weights]) = (&node.op, &node.inputs[..]) else { return None };
    let (inputs, outputs) = (g.dims(x)?, fixed_shape(&g.result(node).shape).ok()?);
    let (mut window, mut weights) = (window.clone(), all_weights);
    for (place, axis) in (2..).zip(&mut window) {
        // How far into the padding the first tap of the last window lies, and the last tap of the first.
        let travel = (outputs[place] - 1) * axis.stride;
        let leading = axis.before.saturating_sub(travel).div_ceil(axis.dilation).min(axis.before / axis.dilation);
        let beyond = axis.reach().saturating_sub(axis.before + inputs[place]);
        let trailing = beyond.div_ceil(axis.dilation).min(axis.after / axis.dilation);
        if (1..axis.size).contains(&(leading + trailing)) && g.is_finite(all_weights) {
            axis.size -= leading + trailing;
            axis.before -= leading * axis.dilation;
            axis.after -= trailing * axis.dilation;
            weights = g.slice_axis(weights, place, leading, axis.size, 1)?;
        }
    }
    if weights == all_weights { None } else { g.op(Op::Conv { window, groups: *groups }, &[x, weights]) }
}

/// A strided 1x1 convolution is a plain one over the pixels that it reads.
pub(super) fn slice_for_strided_point(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let Op::Conv { window, groups } = &node.op else { return None };
    let is_point = window.iter().all(|axis| axis.size == 1 && axis.before + axis.after == 0);
    if !is_point || window.iter().all(|axis| *axis == WindowAxis::POINT) {
        return None;
    }
    let x = node.inputs[0];
    let shape = [&g[x].shape[..2], &g.result(node).shape[2..]].concat();
    let strides = window.iter().map(|axis| isize::try_from(axis.stride).ok());
    let steps = [Some(1), Some(1)].into_iter().chain(strides).collect::<Option<Vec<_>>>()?;
    let pixels = g.slice(x, &vec![Dim::ZERO; shape.len()], &steps, &shape)?;
    g.op(Op::Conv { window: vec![WindowAxis::POINT; window.len()], groups: *groups }, &[pixels, node.inputs[1]])
}
