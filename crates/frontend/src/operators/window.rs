//! The attributes that convolutions and pools share: kernel shape, strides, dilations and padding.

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

/// The window that slides over `x`. Padding that keeps the size depends on what the stride leaves over, so a
/// run-time size must leave what its bound does.
pub(super) fn window_over(g: &mut Builder, node: &Node, x: ValueId, kernel: &[usize]) -> Result<Window> {
    let window = read_window(node, &spatial_extents(g, x)?, kernel)?;
    if node.get::<&str>("auto_pad")?.is_some_and(|mode| mode.trim().to_uppercase().starts_with("SAME")) {
        for (size, axis) in g[x].shape.clone()[2..].iter().zip(&window).filter(|(_, axis)| axis.reach() > 1) {
            let rest = size - size.div_floor(axis.stride) * axis.stride;
            g.require(modelc_ir::Condition::equal(rest, size.extent() % axis.stride))?;
        }
    }
    Ok(window)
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
    let auto_pad = node.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let axis = |n: usize| {
        let axis = WindowAxis { size: kernel[n], stride: strides[n], dilation: dilations[n], before: 0, after: 0 };
        let same =
            (input[n].div_ceil(axis.stride).saturating_sub(1) * axis.stride + axis.reach()).saturating_sub(input[n]);
        let (before, after) = match auto_pad {
            "NOTSET" => (pads[n], pads[rank + n]),
            "SAME_UPPER" => (same / 2, same - same / 2),
            "SAME_LOWER" => (same - same / 2, same / 2),
            _ => (0, 0),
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
    let window = window_over(g, node, x, &kernel)?;
    let groups = node.get("group")?.unwrap_or(1);
    ensure!(groups > 0, "its group must be positive");
    Ok(g.op(Op::Conv { window, groups }, &[x, weights])?)
}
