//! Gathers and scatters by several indices. Each checks its indices, and joins them into one row number.

use super::prelude::*;
use ElementType::{Bool, I64, U8};
use modelc_ir::Condition;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("GatherElements", 11, Any, gather_elements).moves_data(),
    Operator::new("GatherND", 11, Any, gather_nd).moves_data(),
    Operator::new("ReverseSequence", 10, Any, reverse_sequence).moves_data(),
    Operator::new("Scatter", 9, Any, scatter_elements),
    Operator::new("ScatterElements", 11, Any, scatter_elements),
    Operator::new("ScatterND", 11, Any, scatter_nd),
    Operator::new("TensorScatter", 24, Any, tensor_scatter).moves_data(),
];

pub(super) fn indices(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    ensure!(g[x].ty.is_integer(), "its indices are {}, not integers", g[x].ty);
    Ok(g.cast(x, I64)?)
}

/// Like [`Expr::check_index`], but a negative index fails too.
fn check_from_start<'a>(index: Expr<'a>, size: Expr<'a>) -> Expr<'a> {
    index.less(0i64).select(size, index).check_index(size)
}

/// Joins the first `axes` axes into one.
pub(super) fn as_rows(g: &mut Builder, x: ValueId, axes: usize) -> Result<ValueId> {
    let (outer, inner) = g[x].shape.split_at(axes);
    Ok(g.reshape(x, [&[Dim::product(outer)], inner].concat())?)
}

/// For each index, the row-major place in `data` of its own position with that index along `axis`.
fn element_places(g: &mut Builder, data: ValueId, picks: ValueId, axis: usize) -> Result<ValueId> {
    let (sizes, given, picks) = (g[data].shape.clone(), g[picks].shape.clone(), indices(g, picks)?);
    let mut fits = |n: usize| n == axis || g.require(Condition::at_most(&given[n], &sizes[n])).is_ok();
    ensure!(
        sizes.len() == given.len() && (0..sizes.len()).all(&mut fits),
        "its indices {given:?} do not fit its data {sizes:?}"
    );
    generate_with_sizes(g, given, &[picks], &sizes, |scope, pick, sizes| {
        sizes.iter().enumerate().fold(scope.constant(0i64), |outer, (n, &size)| {
            outer * size + if n == axis { pick[0].check_index(size) } else { scope.position(n) }
        })
    })
}

pub(super) fn take_along_axis(g: &mut Builder, data: ValueId, picks: ValueId, axis: usize) -> Result<ValueId> {
    let (places, elements) = (element_places(g, data, picks, axis)?, as_rows(g, data, g[data].rank())?);
    Ok(g.op(Op::Gather { axis: 0 }, &[elements, places])?)
}

fn gather_elements(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let data = node.input(0)?;
    take_along_axis(g, data, node.input(1)?, node.axis("axis", 0, g[data].rank())?)
}

/// The data as rows, and the row that each tuple of indices names.
pub(super) fn tuple_rows(g: &mut Builder, data: ValueId, tuples: ValueId, batch: usize) -> Result<[ValueId; 2]> {
    let (sizes, given, tuples) = (g[data].shape.clone(), g[tuples].shape.clone(), indices(g, tuples)?);
    let fitting = given
        .split_last()
        .and_then(|(len, outer)| Some((len.as_fixed()?, outer)))
        .filter(|(len, outer)| batch <= outer.len() && batch + len <= sizes.len() && outer[..batch] == sizes[..batch]);
    let Some((len, outer)) = fitting else { refuse!("its indices {given:?} do not fit its data {sizes:?}") };
    let mut parts = Vec::new();
    for n in 0..len {
        let part = narrow(g, tuples, outer.len(), n, 1)?;
        parts.push(g.reshape(part, outer.to_vec())?);
    }
    let rows = generate_with_sizes(g, outer.to_vec(), &parts, &sizes[..batch + len], |scope, parts, sizes| {
        sizes.iter().enumerate().fold(scope.constant(0i64), |outer, (n, &size)| {
            outer * size + if n < batch { scope.position(n) } else { parts[n - batch].check_index(size) }
        })
    })?;
    Ok([as_rows(g, data, batch + len)?, rows])
}

fn gather_nd(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let operands = tuple_rows(g, node.input(0)?, node.input(1)?, node.get("batch_dims")?.unwrap_or(0))?;
    Ok(g.op(Op::Gather { axis: 0 }, &operands)?)
}

fn scatter_elements(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let data = node.input(0)?;
    let places = element_places(g, data, node.input(1)?, node.axis("axis", 0, g[data].rank())?)?;
    let elements = as_rows(g, data, g[data].rank())?;
    scatter_rows(g, node, [elements, places])
}

fn scatter_nd(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let rows = tuple_rows(g, node.input(0)?, node.input(1)?, 0)?;
    scatter_rows(g, node, rows)
}

/// Applies the node's updates and its reduction, and restores the shape of its data.
fn scatter_rows(g: &mut Builder, node: &Node, [rows, places]: [ValueId; 2]) -> Result<ValueId> {
    let (data, updates) = (node.input(0)?, node.input(2)?);
    let (ty, expected) = (g[data].ty, [&g[places].shape, &g[rows].shape[1..]].concat());
    let fits = g[updates].ty == ty && may_match(&g[updates].shape, &expected);
    ensure!(fits, "its updates are {}{:?}, not {ty}{expected:?}", g[updates].ty, g[updates].shape);
    let updates = assume_shape(g, updates, &expected)?;
    let (updates, places) = (as_rows(g, updates, g[places].rank())?, as_rows(g, places, g[places].rank())?);

    let name = node.choice("reduction", &["none", "add", "mul", "max", "min", "mean"])?;
    let (reduction, working) = match (name, ty) {
        ("none", _) => (None, ty),
        ("add" | "max", Bool) => (Some(Reduction::Max), U8),
        ("mul" | "min", Bool) => (Some(Reduction::Min), U8),
        (_, Bool) => refuse!("it cannot take the mean of bool"),
        ("mul", _) => (Some(Reduction::Product), ty),
        ("max", _) => (Some(Reduction::Max), ty),
        ("min", _) => (Some(Reduction::Min), ty),
        ("mean", _) if ty.is_integer() && ty.bytes() < 8 => (Some(Reduction::Sum), I64),
        _ => (Some(Reduction::Sum), ty),
    };
    let operands = [g.cast(rows, working)?, places, g.cast(updates, working)?];
    let mut y = g.op(Op::Scatter { reduction }, &operands)?;
    if name == "mean" {
        let one = Scalar::from_i128(working, 1);
        let (own, added) = (filled(g, one, g[rows].shape[..1].to_vec())?, filled(g, one, g[places].shape.clone())?);
        let counts = g.op(Op::Scatter { reduction }, &[own, places, added])?;
        let counts = along_axis(g, counts, 0, g[y].rank())?;
        y = g.map([y, counts], |[sum, count]| {
            if ty.is_signed_integer() { sum / count - (sum % count).less(0i64).cast(working) } else { sum / count }
        })?;
    }
    let y = g.cast(y, ty)?;
    Ok(g.reshape(y, g[data].shape.clone())?)
}

fn tensor_scatter(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (cache, update) = (node.input(0)?, node.input(1)?);
    let (sizes, given) = (g[cache].shape.clone(), g[update].shape.clone());
    let axis = node.axis("axis", -2, sizes.len())?;
    ensure!(axis > 0, "its axis cannot be that of the batch");
    let mut expected = sizes.clone();
    expected[axis] = given.get(axis).cloned().unwrap_or(Dim::ZERO);
    let fits = may_match(&given, &expected) && g.require(Condition::at_most(&expected[axis], &sizes[axis])).is_ok();
    ensure!(fits, "its update {given:?} does not fit {sizes:?}");
    let update = assume_shape(g, update, &expected)?;
    let is_circular = node.choice("mode", &["linear", "circular"])? == "circular";
    let starts = match node.optional(2) {
        Some(starts) => g.reshape(starts, vec![sizes[0].clone(), Dim::ONE, Dim::ONE])?,
        None => g.scalar(0i64),
    };
    let (starts, between) = (indices(g, starts)?, Dim::product(&sizes[1..axis]));
    let shape = vec![sizes[0].clone(), between.clone(), given[axis].clone()];
    let places = generate_with_sizes(g, shape, &[starts], &[between, sizes[axis].clone()], |scope, start, sizes| {
        let (at, between, size) = (start[0] + scope.position(2), sizes[0], sizes[1]);
        let at = if is_circular { (at % size).check_index(size) } else { check_from_start(at, size) };
        (scope.position(0) * between + scope.position(1)) * size + at
    })?;
    let operands = [as_rows(g, cache, axis + 1)?, as_rows(g, places, 3)?, as_rows(g, update, axis + 1)?];
    let y = g.op(Op::Scatter { reduction: None }, &operands)?;
    Ok(g.reshape(y, sizes)?)
}

fn reverse_sequence(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, lengths) = (node.input(0)?, node.input(1)?);
    let (batch, time) = (node.axis("batch_axis", 1, g[x].rank())?, node.axis("time_axis", 0, g[x].rank())?);
    ensure!(batch + time == 1, "its batch_axis and time_axis must be the first two axes");
    reverse_starts(g, x, lengths, batch)
}

/// Reverses so many steps at the start of each sample. Of the first two axes, one is `batch` and the other is time.
pub(super) fn reverse_starts(g: &mut Builder, x: ValueId, lengths: ValueId, batch: usize) -> Result<ValueId> {
    let (sizes, time) = (g[x].shape.clone(), 1 - batch);
    let lengths = g.reshape(lengths, vec![sizes[batch].clone()])?;
    let lengths = indices(g, lengths)?;
    let lengths = along_axis(g, lengths, batch, 2)?;
    let places = generate_with_sizes(g, sizes[..2].to_vec(), &[lengths], &sizes[..2], |scope, length, sizes| {
        let (length, step) = (check_from_start(length[0], sizes[time] + 1i64), scope.position(time));
        let mut at = [scope.position(0), scope.position(1)];
        at[time] = step.less(length).select(length - step - 1i64, step);
        at[0] * sizes[1] + at[1]
    })?;
    let rows = as_rows(g, x, 2)?;
    Ok(g.op(Op::Gather { axis: 0 }, &[rows, places])?)
}
