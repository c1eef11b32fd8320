//! The custom operators of MediaPipe's segmentation models.

use super::layers::{declared_image, spread_layer};
use super::pools::{bounded, filter};
use super::prelude::*;
use super::window;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("Convolution2DTransposeBias", Floats, transpose_conv),
    builtin_many("MaxPoolingWithArgmax2D", Floats, pool_with_places),
    builtin("MaxUnpooling2D", Floats, unpool).limited("the strides are the window's size"),
];

fn transpose_conv(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let ([_, height, width, _], [_, rows, columns, _]) =
        (shape_of_rank(g, node.input(0)?)?, dims_of_rank(g, node.input(1)?)?);
    let (window, is_padded) = (window::read(node, &[rows, columns])?, window::is_padded(node)?);
    let grown = |(len, axis): (Dim, &modelc_ir::WindowAxis)| {
        (len - 1) * axis.stride + if is_padded { axis.stride } else { axis.size }
    };
    let image =
        declared_image(node, 4).unwrap_or_else(|| [height, width].into_iter().zip(&window).map(grown).collect());
    spread_layer(g, node, [0, 2], &[0, 3, 1, 2], &image)
}

/// The second result is a float: the place of the first maximum in its window, and a tenth that keeps it from
/// rounding down.
fn pool_with_places(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, [rows, columns]) = (node.input(0)?, filter(node)?);
    let [batch, _, _, channels] = shape_of_rank(g, x)?;
    let x = window::channels_first(g, x)?;
    let (mut x, axes) = window::slide(g, node, x, &[rows, columns], f64::NEG_INFINITY)?;
    for (place, axis) in [(3, axes[1]), (2, axes[0])] {
        x = pad_axis(g, x, place, [axis.before, axis.after], f64::NEG_INFINITY)?;
        x = window::unfold(g, x, place, modelc_ir::WindowAxis { before: 0, after: 0, ..axis })?;
    }
    let x = g.transpose(x, &[0, 2, 4, 1, 3, 5])?;
    let x =
        g.reshape(x, vec![batch, g[x].shape[1].clone(), g[x].shape[2].clone(), channels, (rows * columns).into()])?;
    let most = g.reduce(x, Reduction::Max, &[4])?;
    let places = g.op(Op::ArgExtreme { axis: 4, greatest: true, last_of_ties: false }, &[x])?;
    let (most, places) = (bounded(g, node, most)?, g.map([places], |[place]| place.cast(F32) + 0.1)?);
    Ok(vec![squeeze(g, most, &[4])?, squeeze(g, places, &[4])?])
}

/// Each element goes to its place in a window of zeros.
fn unpool(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    // MediaPipe reads neither.
    node.ignore(&["padding", "fused_activation_function"]);
    let (x, places, [rows, columns]) = (node.input(0)?, node.input(1)?, filter(node)?);
    let tiles = window::read(node, &[rows, columns])?.iter().all(|axis| axis.stride == axis.size);
    ensure!(tiles, "its strides must be the size of its window");
    ensure!(g[places].ty.is_float(), "its indices must be floats, as MaxPoolingWithArgmax2D gives them");
    let [n, h, w, c] = shape_of_rank(g, x)?;
    let spaced =
        |rows: usize, columns: usize| vec![n.clone(), h.clone(), rows.into(), w.clone(), columns.into(), c.clone()];
    let operands = [g.reshape(x, spaced(1, 1))?, g.reshape(places, spaced(1, 1))?];
    let y = g.generate(spaced(rows, columns), &operands, |scope, given| {
        given[1].cast(I64).equals(scope.position(2) * columns as i64 + scope.position(4)).select(given[0], 0.0)
    })?;
    Ok(g.reshape(y, vec![n, h * rows, w * columns, c])?)
}
