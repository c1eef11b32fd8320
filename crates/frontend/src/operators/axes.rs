//! Axes as ONNX numbers them, and the views that importers build from them.

use super::prelude::*;
use modelc_ir::{Condition, Scope};

/// A negative axis counts from the end.
pub(crate) fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let counted = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&counted), "axis {axis} is out of range for rank {rank}");
    Ok(counted as usize)
}

/// The axes in the order given. None may repeat.
pub(crate) fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let counted = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<Vec<_>>>()?;
    ensure!((1..counted.len()).all(|n| !counted[..n].contains(&counted[n])), "its axes {axes:?} repeat");
    Ok(counted)
}

/// Numbers from the model that are sizes or counts.
pub(crate) fn sizes_of(values: &[i64]) -> Result<Vec<usize>> {
    ensure!(values.iter().all(|&value| value >= 0), "{values:?} must not be negative");
    Ok(values.iter().map(|&value| value as usize).collect())
}

/// Like [`sizes_of`], for those that may be known only at run time.
pub(crate) fn shape_from(sizes: Vec<Dim>) -> Result<Shape> {
    ensure!(sizes.iter().all(|size| size.bounds().1 >= 0), "{sizes:?} must not be negative");
    Ok(sizes)
}

/// Like [`Builder::generate`], with some sizes as `I64`s beside the operands.
pub(crate) fn generate_with_sizes(
    g: &mut Builder,
    shape: Shape,
    inputs: &[ValueId],
    sizes: &[Dim],
    write: impl for<'a> FnOnce(&'a Scope, &[Expr<'a>], &[Expr<'a>]) -> Expr<'a>,
) -> Result<ValueId> {
    let mut operands = inputs.to_vec();
    for size in sizes.iter().filter(|size| !size.is_constant()) {
        operands.push(g.size(size)?);
    }
    Ok(g.generate(shape, &operands, |scope, operands| {
        let mut open = operands[inputs.len()..].iter().copied();
        let size = |size: &Dim| {
            (!size.is_constant()).then(|| open.next()).flatten().unwrap_or_else(|| scope.constant(size.bounds().0))
        };
        write(scope, &operands[..inputs.len()], &sizes.iter().map(size).collect::<Vec<_>>())
    })?)
}

/// A tensor's sizes, as numbers.
pub(crate) fn dims(g: &Builder, x: ValueId) -> Result<Vec<usize>> {
    Ok(modelc_ir::fixed_shape(&g[x].shape)?)
}

/// The sizes of a tensor that must have rank `N`.
pub(crate) fn dims_of_rank<const N: usize>(g: &Builder, x: ValueId) -> Result<[usize; N]> {
    dims(g, x)?;
    Ok(shape_of_rank(g, x)?.map(|size| size.extent()))
}

/// The shape of a tensor that must have rank `N`.
pub(crate) fn shape_of_rank<const N: usize>(g: &Builder, x: ValueId) -> Result<[Dim; N]> {
    let name = g[x].name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
    let misfit = |shape| g.misfit(format!("its input{name} must have rank {N}, but is {shape:?}")).into();
    g[x].shape.clone().try_into().map_err(misfit)
}

/// Whether two sizes are equal, or a run has to tell.
pub(crate) fn may_equal(a: &Dim, b: &Dim) -> bool {
    Condition::equal(a, b).decided() != Some(false)
}

/// Whether two shapes are equal, or a run has to tell.
pub(crate) fn may_match(a: &[Dim], b: &[Dim]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| may_equal(a, b))
}

/// The tensor at a shape that it [may match](may_match). A run in which it does not fails.
pub(crate) fn assume_shape(g: &mut Builder, x: ValueId, shape: &[Dim]) -> Result<ValueId> {
    Ok(shape.iter().enumerate().try_fold(x, |x, (axis, size)| g.assume_size(x, axis, size))?)
}

pub(crate) fn reshape(g: &mut Builder, x: ValueId, dims: &[usize]) -> Result<ValueId> {
    Ok(g.reshape(x, modelc_ir::shape_of(dims))?)
}

/// Removes axes of size 1.
pub(crate) fn squeeze(g: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    if !axes.iter().all(|&axis| may_equal(&g[x].shape[axis], &Dim::ONE)) {
        return Err(g.misfit(format!("axes {axes:?} of {:?} do not all have size 1", g[x].shape)).into());
    }
    let x = axes.iter().try_fold(x, |x, &axis| g.assume_size(x, axis, &Dim::ONE))?;
    let shape = &g[x].shape;
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis].clone()).collect();
    Ok(g.reshape(x, kept)?)
}

/// Adds an axis of size 1.
pub(crate) fn unsqueeze(g: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let mut shape = g[x].shape.clone();
    shape.insert(axis, Dim::ONE);
    Ok(g.reshape(x, shape)?)
}

/// Takes one axis to another place; the others keep their order.
pub(crate) fn move_axis(g: &mut Builder, x: ValueId, from: usize, to: usize) -> Result<ValueId> {
    let mut axes: Vec<_> = (0..g[x].rank()).filter(|&axis| axis != from).collect();
    axes.insert(to, from);
    Ok(g.transpose(x, &axes)?)
}

pub(crate) fn reverse(g: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let len = g[x].shape[axis].clone();
    if len.extent() <= 1 { Ok(x) } else { Ok(g.slice(x, axis, &len - 1, len, -1)?) }
}

pub(crate) fn concat(g: &mut Builder, parts: &[ValueId], axis: usize) -> Result<ValueId> {
    if let [only] = parts { Ok(*only) } else { Ok(g.op(Op::Concat { axis }, parts)?) }
}

/// Shapes a tensor with one value for each channel so that it broadcasts along axis 1 of `like`.
pub(crate) fn per_channel(g: &mut Builder, values: ValueId, like: ValueId) -> Result<ValueId> {
    let (given, target) = (&g[values].shape, &g[like].shape);
    ensure!(target.len() >= 2, "its input {target:?} has no channel axis");
    ensure!(Dim::product(given) == target[1], "{given:?} is not one value for each of {} channels", target[1]);
    let mut shape = vec![Dim::ONE; target.len() - 1];
    shape[0] = target[1].clone();
    Ok(g.reshape(values, shape)?)
}

/// A tensor with one value everywhere, which takes no memory.
pub(crate) fn filled(g: &mut Builder, value: Scalar, shape: Shape) -> Result<ValueId> {
    let value = g.scalar(value);
    Ok(g.broadcast(value, shape)?)
}

/// `len` neighbouring elements of one axis, from `start` on.
pub(crate) fn narrow(g: &mut Builder, x: ValueId, axis: usize, start: usize, len: impl Into<Dim>) -> Result<ValueId> {
    let len = len.into();
    if start == 0 && g[x].shape.get(axis) == Some(&len) { Ok(x) } else { Ok(g.slice(x, axis, start, len, 1)?) }
}

/// Puts so many copies of a number before and after the elements of one axis.
pub(crate) fn pad_axis(g: &mut Builder, x: ValueId, axis: usize, widths: [usize; 2], value: f64) -> Result<ValueId> {
    if widths == [0, 0] {
        return Ok(x);
    }
    let [before, after] = widths.map(|width| (0..g[x].rank()).map(|n| if n == axis { width } else { 0 }).collect());
    let value = g.scalar(Scalar::from_f64(g[x].ty, value));
    Ok(g.op(Op::Pad { before, after }, &[x, value])?)
}

/// Shapes a list so that it broadcasts along one axis of a tensor of this rank.
pub(crate) fn along_axis(g: &mut Builder, list: ValueId, axis: usize, rank: usize) -> Result<ValueId> {
    let mut shape = vec![Dim::ONE; rank - axis];
    shape[0] = Dim::product(&g[list].shape);
    Ok(g.reshape(list, shape)?)
}

/// Repeats each element in place, so many times along each axis.
pub(crate) fn repeat_elements(g: &mut Builder, x: ValueId, repeats: &[usize]) -> Result<ValueId> {
    let (mut single, mut spread, mut merged) = (Shape::new(), Shape::new(), Shape::new());
    for (size, &times) in g[x].shape.iter().zip(repeats) {
        single.push(size.clone());
        spread.push(size.clone());
        merged.push(size * times);
        if times != 1 {
            single.push(Dim::ONE);
            spread.push(times.into());
        }
    }
    let x = g.reshape(x, single)?;
    let x = g.broadcast(x, spread)?;
    Ok(g.reshape(x, merged)?)
}

/// `x`, plus an addend that broadcasts to its shape if there is one.
pub(crate) fn add_optional(g: &mut Builder, x: ValueId, addend: Option<ValueId>) -> Result<ValueId> {
    let Some(addend) = addend else { return Ok(x) };
    Ok(g.generate(g[x].shape.clone(), &[x, addend], |_, pair| pair[0] + pair[1])?)
}
