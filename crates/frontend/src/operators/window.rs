//! The attributes that convolutions and pools share: kernel shape, strides, dilations and padding.

use super::padding::{Ends, UNPADDED, surround};
use super::prelude::*;
use modelc_ir::{Window, WindowAxis};

/// The sizes after the batch and the channels.
pub(super) fn spatial_dims(g: &Builder, x: ValueId) -> Result<Vec<usize>> {
    let shape = &g[x].shape;
    ensure!(shape.len() > 2, "{shape:?} has no spatial axis after its batch and channels");
    Ok(modelc_ir::fixed_shape(&shape[2..])?)
}

/// Like [`spatial_dims`], with the bound of each size that is left to run time.
pub(super) fn spatial_extents(g: &Builder, x: ValueId) -> Result<Vec<usize>> {
    ensure!(g[x].rank() > 2, "{:?} has no spatial axis after its batch and channels", g[x].shape);
    Ok(g[x].extents().split_off(2))
}

/// The window that slides over `x`, and for each axis of `x` the padding that the window cannot hold: how much keeps
/// the size depends on what the stride leaves over, and so may vary from run to run.
pub(super) fn window_over(g: &Builder, node: &Node, x: ValueId, kernel: &[usize]) -> Result<(Window, Vec<Ends>)> {
    let (mut window, mut pads) = (read_window(node, &spatial_extents(g, x)?, kernel)?, vec![UNPADDED; g[x].rank()]);
    let auto_pad = auto_pad(node)?;
    for ((len, axis), ends) in g[x].shape[2..].iter().zip(&mut window).zip(&mut pads[2..]) {
        if auto_pad.starts_with("SAME") && !len.is_constant() {
            *ends = pad_same(len, axis, auto_pad);
        }
    }
    Ok((window, pads))
}

/// Gives the window the padding that keeps one result for each stride. What it cannot hold is returned.
pub(super) fn pad_same(len: &Dim, axis: &mut WindowAxis, auto_pad: &str) -> Ends {
    let [before, after] = same_padding(len, axis, auto_pad).map(|end| end.settled());
    (axis.before, axis.after) = match before.as_fixed() {
        Some(before) if after.is_constant() => (before, after.extent()),
        // Padding after the last window does no harm.
        Some(before) => (before, axis.reach() - 1 - before),
        None => (0, 0),
    };
    if before.is_constant() { UNPADDED } else { [before, after] }
}

fn auto_pad(node: &Node) -> Result<&'static str> {
    node.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
}

/// The second amount is negative where the last window ends before the input does.
fn same_padding(len: &Dim, axis: &WindowAxis, auto_pad: &str) -> Ends {
    let total =
        (len.div_ceil(axis.stride).at_least(usize::from(len.is_constant())) - 1) * axis.stride + axis.reach() - len;
    let before = (total.at_least(0) + usize::from(auto_pad == "SAME_LOWER")).div_floor(2);
    [before.clone(), total - before]
}

/// Reads `strides`, `dilations`, `pads` and `auto_pad` for a kernel that slides over `input`, the spatial sizes.
pub(super) fn read_window(node: &Node, input: &[usize], kernel: &[usize]) -> Result<Window> {
    let rank = input.len();
    ensure!(kernel.len() == rank, "its kernel {kernel:?} does not fit an input with {rank} spatial axes");
    let list = |name, len: usize, least: usize| {
        let values = node.get::<Vec<usize>>(name)?.filter(|values| !values.is_empty()).unwrap_or(vec![least; len]);
        ensure!(values.len() == len, "its {name} {values:?} must be {len} numbers, for {rank} spatial axes");
        ensure!(values.iter().all(|value| (least..1 << 31).contains(value)), "its {name} {values:?} are out of range");
        Ok(values)
    };
    ensure!(kernel.iter().all(|size| (1..1 << 31).contains(size)), "its kernel {kernel:?} is out of range");
    let (strides, dilations, pads) =
        (list("strides", rank, 1)?, list("dilations", rank, 1)?, list("pads", 2 * rank, 0)?);
    let auto_pad = auto_pad(node)?;
    let axis = |n: usize| {
        let axis = WindowAxis { size: kernel[n], stride: strides[n], dilation: dilations[n], before: 0, after: 0 };
        let [before, after] = match auto_pad {
            "NOTSET" => [pads[n], pads[rank + n]],
            "VALID" => [0, 0],
            _ => same_padding(&input[n].into(), &axis, auto_pad).map(|end| end.extent()),
        };
        WindowAxis { before, after, ..axis }
    };
    Ok((0..rank).map(axis).collect())
}

/// A convolution of `x` by `weights`, as the node's attributes describe it.
pub(super) fn convolve(g: &mut Builder, node: &Node, x: ValueId, weights: ValueId) -> Result<ValueId> {
    let kernel = spatial_dims(g, weights)?;
    let stated = node.get::<Vec<usize>>("kernel_shape")?.filter(|stated| !stated.is_empty());
    ensure!(stated.is_none_or(|stated| stated == kernel), "its kernel_shape is not that of its weights, {kernel:?}");
    let ((window, pads), zero) = (window_over(g, node, x, &kernel)?, Scalar::zero(g[x].ty));
    let x = surround(g, x, &pads, zero)?;
    let groups = node.get("group")?.unwrap_or(1);
    ensure!(groups > 0, "its group must be positive");
    Ok(g.op(Op::Conv { window, groups }, &[x, weights])?)
}
