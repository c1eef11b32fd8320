//! Operators that show the same elements in another shape or order, or repeat them.

use super::prelude::*;
use modelc_ir::Condition;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Expand", 8, Any, expand).moves_data().limited("the shape follows from shapes"),
    Operator::new("Flatten", 1, Any, flatten).moves_data(),
    Operator::new("Reshape", 1, Any, reshape_to).moves_data().limited("the shape follows from shapes"),
    Operator::new("Squeeze", 1, Any, squeeze_axes).moves_data().limited("constant axes"),
    Operator::new("Tile", 6, Any, tile).moves_data().limited("repeats follow from shapes"),
    Operator::new("Transpose", 1, Any, transpose).moves_data(),
    Operator::new("Unsqueeze", 1, Any, unsqueeze_axes).moves_data().limited("constant axes"),
];

fn expand(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, shape) = (node.input(0)?, shape_from(node.sizes(g, 1)?)?);
    let shape = g.broadcast_shape(&g[x].shape, &shape)?;
    Ok(g.broadcast(x, shape)?)
}

fn flatten(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let rank = g[x].rank();
    let axis = if node.int("axis", 1)? == rank as i64 { rank } else { node.axis("axis", 1, rank)? };
    let (outer, inner) = g[x].shape.split_at(axis);
    Ok(g.reshape(x, vec![Dim::product(outer), Dim::product(inner)])?)
}

fn reshape_to(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let wanted =
        node.sizes_or_input(g, "shape", 1)?.ok_or_else(|| Refusal::new("it lacks its second input, the shape"))?;
    reshape_as(g, node, x, &wanted, !node.flag("allowzero", false)?)
}

/// One size may be -1, for what the others leave. A zero may stand for the size that the axis has.
pub(super) fn reshape_as(
    g: &mut Builder,
    node: &mut Node,
    x: ValueId,
    wanted: &[Dim],
    zero_copies: bool,
) -> Result<ValueId> {
    let from = g[x].shape.clone();
    let misfit = |g: &Builder| g.misfit(format!("{from:?} cannot be reshaped to {wanted:?}"));
    let open = wanted.iter().position(|size| *size == Dim::signed(-1));
    let dim = |(axis, size): (usize, &Dim)| match size.as_fixed() {
        Some(0) if zero_copies => from.get(axis).cloned(),
        _ if Some(axis) == open => Some(Dim::ONE),
        _ => (size.bounds().1 >= 0).then(|| size.clone()),
    };
    let mut shape: Shape = wanted.iter().enumerate().map(dim).collect::<Option<_>>().ok_or_else(|| misfit(g))?;
    if let Some(axis) = open {
        shape[axis] = inferred_size(g, node, &from, &shape)?.ok_or_else(|| misfit(g))?;
    }
    Ok(g.reshape(x, shape)?)
}

/// What -1 stands for beside the other sizes. Whether run-time sizes leave a remainder is for the run to check.
fn inferred_size(g: &mut Builder, node: &mut Node, from: &[Dim], others: &[Dim]) -> Result<Option<Dim>> {
    let (all, known) = (Dim::product(from), Dim::product(others));
    // An axis that is split in two, as `h` into `h/2` and 2, is meant to be their product.
    let as_split = |size: &Dim| {
        let mut parts = others.iter().filter_map(Dim::as_fixed).filter(|&part| part > 1 && !size.is_constant());
        let part = parts.find(|&part| others.contains(&size.div_floor(part)));
        part.map_or(size.clone(), |part| size.div_floor(part) * part)
    };
    let in_form = |form: &dyn Fn(&Dim) -> Dim, sizes: &[Dim]| Dim::product(&Vec::from_iter(sizes.iter().map(form)));
    let exact = (all.div_exact(&known))
        .or_else(|| in_form(&Dim::tidied, from).div_exact(&in_form(&Dim::tidied, others)))
        .or_else(|| in_form(&as_split, from).div_exact(&known));
    if exact.is_some() || known == 0 || all.is_constant() && known.is_constant() {
        return Ok(exact);
    }
    let sizes = [g.size(&all)?, g.size(&known)?];
    let quotient = g.map(sizes, |[all, known]| all / known.max(1i64))?;
    known.as_fixed().map_or_else(|| node.size_in(g, quotient), |known| Ok(all.div_floor(known))).map(Some)
}

fn squeeze_axes(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let axes = match node.ints_or_input(g, "axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes_of(&axes, g[x].rank())?,
        None => {
            let may_be_one = |size: &&Dim| !size.is_constant() && !g.proves(&Condition::at_most(2, *size));
            if let Some(size) = g[x].shape.iter().find(may_be_one) {
                refuse!("it names no axes, so its rank depends on whether {size} is 1");
            }
            (0..g[x].rank()).filter(|&axis| g[x].shape[axis] == 1).collect()
        }
    };
    squeeze(g, x, &axes)
}

fn unsqueeze_axes(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let axes = node.ints_or_input(g, "axes", 1)?.ok_or_else(|| Refusal::new("it lacks its axes"))?;
    let mut axes = axes_of(&axes, g[x].rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = g[x].shape.clone();
    axes.into_iter().for_each(|axis| shape.insert(axis, Dim::ONE));
    Ok(g.reshape(x, shape)?)
}

/// A broadcast along a new axis before each one that repeats.
fn tile(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, repeats) = (node.input(0)?, shape_from(node.sizes(g, 1)?)?);
    ensure!(repeats.len() == g[x].rank(), "its repeats {repeats:?} do not fit {:?}", g[x].shape);
    let (mut spread, mut repeated, mut merged) = (Shape::new(), Shape::new(), Shape::new());
    for (dim, count) in g[x].shape.iter().zip(&repeats) {
        if *count != 1 && *dim != 1 {
            spread.push(Dim::ONE);
            repeated.push(count.into());
        }
        spread.push(dim.clone());
        repeated.push(if *dim == 1 { count.into() } else { dim.clone() });
        merged.push(dim * count);
    }
    let x = g.reshape(x, spread)?;
    let x = g.broadcast(x, repeated)?;
    Ok(g.reshape(x, merged)?)
}

fn transpose(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let axes = match node.get::<Vec<i64>>("perm")? {
        Some(axes) => axes_of(&axes, g[x].rank())?,
        None => (0..g[x].rank()).rev().collect(),
    };
    Ok(g.transpose(x, &axes)?)
}
