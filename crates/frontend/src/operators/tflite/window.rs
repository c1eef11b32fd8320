//! The options that convolutions and pools share: strides, dilations and padding.

use super::prelude::*;
use crate::operators::padding::{UNPADDED, surround};
use crate::operators::window::pad_same;
use modelc_ir::{Window, WindowAxis};

pub(super) fn channels_first(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    move_axis(g, x, g[x].rank() - 1, 1)
}

pub(super) fn channels_last(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    move_axis(g, x, 1, g[x].rank() - 1)
}

pub(super) fn is_padded(node: &Node) -> Result<bool> {
    Ok(node.choice("padding", &["SAME", "VALID"])? == "SAME")
}

/// A kernel of two or three axes, with no padding yet.
pub(super) fn read(node: &Node, kernel: &[usize]) -> Result<Window> {
    let names =
        [("stride_d", "dilation_d_factor"), ("stride_h", "dilation_h_factor"), ("stride_w", "dilation_w_factor")];
    let axis = |(&size, &(stride, dilation))| {
        let (stride, dilation) = (node.get(stride)?.unwrap_or(1), node.get(dilation)?.unwrap_or(1));
        let fits = [size, stride, dilation].iter().all(|value| (1..1 << 15).contains(value));
        ensure!(fits, "its kernel size, stride or dilation is out of range");
        Ok(WindowAxis { size, stride, dilation, before: 0, after: 0 })
    };
    kernel.iter().zip(&names[names.len() - kernel.len()..]).map(axis).collect()
}

/// The window over a tensor whose channels come first, and the tensor to slide it over. Where the padding in front
/// differs from run to run, that tensor holds it, as copies of `fill`.
pub(super) fn slide(
    g: &mut Builder,
    node: &Node,
    x: ValueId,
    kernel: &[usize],
    fill: f64,
) -> Result<(ValueId, Window)> {
    let (mut window, mut pads) = (read(node, kernel)?, vec![UNPADDED; g[x].rank()]);
    if is_padded(node)? {
        for ((len, axis), ends) in g[x].shape[2..].iter().zip(&mut window).zip(&mut pads[2..]) {
            *ends = pad_same(len, axis, "SAME_UPPER");
        }
    }
    Ok((surround(g, x, &pads, Scalar::from_f64(g[x].ty, fill))?, window))
}

/// Replaces an axis by two: the places of an unpadded window, and its taps.
pub(super) fn unfold(g: &mut Builder, x: ValueId, axis: usize, window: WindowAxis) -> Result<ValueId> {
    let shape = vec![window.output(&g[x].shape[axis]).at_least(0), window.size.into()];
    let places = g.generate(shape, &[], |scope, _| {
        scope.position(0) * window.stride as i64 + scope.position(1) * window.dilation as i64
    })?;
    Ok(g.op(Op::Gather { axis }, &[x, places])?)
}
