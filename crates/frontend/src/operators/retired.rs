//! Experimental operators that ONNX dropped in opset 10. Converted Core ML and Caffe models still have them.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Affine", 1, Floats, |g, node| {
        let (alpha, beta) = (node.float("alpha", 1.0)?, node.float("beta", 0.0)?);
        Ok(g.map([node.input(0)?], |[x]| x * alpha + beta)?)
    }),
    Operator::new("Crop", 1, Any, crop).moves_data(),
    Operator::new("ImageScaler", 1, Floats, scale_image),
];

fn crop(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut x, sizes) = (node.input(0)?, node.get::<Vec<usize>>("scale")?.unwrap_or_default());
    let [left, top, right, bottom] = node.required::<Vec<usize>>("border")?[..] else {
        refuse!("its border must have four numbers")
    };
    ensure!(matches!(sizes.len(), 0 | 2), "its scale must be a height and a width");
    let [.., height, width] = shape_of_rank::<4>(g, x)?;
    for (axis, len, before, after) in [(2, height, top, bottom), (3, width, left, right)] {
        let [start, end] = [before, after].map(|edge| edge.min(len.extent() + 1));
        let kept = sizes.get(axis - 2).map_or(&len - start - end, |&size| size.min(len.extent() + 1).into());
        ensure!(kept.bounds().1 >= 0, "its border is wider than its input's {len}");
        x = g.slice(x, axis, start, kept, 1)?;
    }
    Ok(x)
}

fn scale_image(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, scale) = (node.input(0)?, node.float("scale", 1.0)?);
    let scaled = g.map([x], |[x]| x * scale)?;
    let Some(bias) = node.get::<Vec<f64>>("bias")? else { return Ok(scaled) };
    let bias = g.constant(Tensor::new([bias.len()], bias));
    let bias = g.cast(bias, g[x].ty)?;
    let bias = per_channel(g, bias, x)?;
    add_optional(g, scaled, Some(bias))
}
