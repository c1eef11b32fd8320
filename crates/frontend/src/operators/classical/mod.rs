//! The operators of `ai.onnx.ml`. Their texts have become positions by the time that they are imported.

pub(super) mod encoders;
pub(super) mod features;
pub(super) mod linear;
pub(super) mod ngrams;
mod pairwise;
mod scores;
pub(super) mod svm;
pub(super) mod trees;

use super::prelude::*;
use ElementType::{F32, F64};

pub(crate) const ML: &str = "ai.onnx.ml";

/// Weights from attributes, as a constant of this type.
fn table(g: &mut Builder, ty: ElementType, dims: &[usize], values: &[f64]) -> Result<ValueId> {
    let len = dims.iter().try_fold(1usize, |len, &dim| len.checked_mul(dim));
    ensure!(len == Some(values.len()), "it has {} values where its other sizes ask for {dims:?}", values.len());
    Ok(g.trained(Tensor::from_fn(ty, dims, |at| Scalar::from_f64(ty, values[at]))))
}

/// The first input as rows of floats, and the length of a row.
fn rows(g: &mut Builder, node: &Node) -> Result<(ValueId, usize)> {
    let x = node.input(0)?;
    let x = if g[x].rank() == 1 { unsqueeze(g, x, 0)? } else { x };
    let [_, features] = shape_of_rank(g, x)?;
    let features = modelc_ir::fixed_shape(&[features])?[0];
    ensure!(features > 0, "its input has no features");
    Ok((g.cast(x, if g[x].ty == F64 { F64 } else { F32 })?, features))
}

/// A list that may be left out.
fn numbers(node: &Node, name: &'static str) -> Result<Vec<f64>> {
    Ok(node.get(name)?.unwrap_or_default())
}

/// The same, where another attribute may hold it as a tensor of doubles.
fn numbers_or_tensor(node: &Node, name: &'static str, tensor: &'static str) -> Result<Vec<f64>> {
    let listed = numbers(node, name)?;
    Ok(node.get::<Tensor>(tensor)?.map_or(listed, |tensor| tensor.iter().map(Scalar::to_f64).collect()))
}

/// One value for all of the last axis, or one for each of its positions.
fn per_column(g: &mut Builder, x: ValueId, name: &str, values: &[f64]) -> Result<ValueId> {
    let columns = g[x].shape.last().cloned().unwrap_or(Dim::ONE);
    ensure!(
        values.len() == 1 || columns == values.len(),
        "its {name} has {} values for {columns} columns",
        values.len()
    );
    table(g, g[x].ty, &Vec::from_iter(Some(values.len()).filter(|&len| len > 1)), values)
}

/// `x` plus an offset for each column, if there are any.
fn shifted(g: &mut Builder, x: ValueId, name: &str, offsets: &[f64]) -> Result<ValueId> {
    let offsets = (!offsets.is_empty()).then(|| per_column(g, x, name, offsets)).transpose()?;
    add_optional(g, x, offsets)
}

/// The product of each row of `x` with each of the `count` rows of the weights.
fn projected(g: &mut Builder, x: ValueId, count: usize, weights: &[f64]) -> Result<ValueId> {
    let weights = table(g, g[x].ty, &[count, g[x].shape[1].extent()], weights)?;
    let weights = g.transpose(weights, &[1, 0])?;
    Ok(g.op(Op::MatMul, &[x, weights])?)
}
