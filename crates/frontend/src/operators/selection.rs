//! Operators that keep some of their input, so that the data decides their output's size.

use super::control::scan_rows;
use super::prelude::*;
use ElementType::{Bool, I32, I64};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Compress", 9, Any, compress).moves_data(),
    Operator::new("NonZero", 9, Any, non_zero),
    Operator::many("Unique", 11, Any, unique).limited("its time grows with the square of the length"),
];

pub(super) fn flattened(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    Ok(g.reshape(x, vec![Dim::product(&g[x].shape)])?)
}

fn positions(g: &mut Builder, len: &Dim) -> Result<ValueId> {
    Ok(g.generate(vec![len.clone()], &[], |scope, _| scope.position(0))?)
}

fn take(g: &mut Builder, x: ValueId, places: ValueId) -> Result<ValueId> {
    Ok(g.op(Op::Gather { axis: 0 }, &[x, places])?)
}

/// A list of zeros with the values put at their places, or added there.
fn spread(
    g: &mut Builder,
    len: Dim,
    places: ValueId,
    values: ValueId,
    reduction: Option<Reduction>,
) -> Result<ValueId> {
    let zeros = filled(g, 0i64.into(), vec![len])?;
    Ok(g.op(Op::Scatter { reduction }, &[zeros, places, values])?)
}

/// The places at which a list of bools is true, in rising order.
pub(super) fn true_places(g: &mut Builder, node: &mut Node, is_kept: ValueId) -> Result<ValueId> {
    let (len, ones) = (g[is_kept].shape[0].clone(), g.cast(is_kept, I32)?);
    ensure!(len.extent() < 1 << 31, "its input is too large");
    let count = g.reduce(ones, Reduction::Sum, &[0])?;
    let count = node.measure(g, count, Some(len.extent()))?;
    // What is not kept goes to one slot beyond the bound.
    let (running, beyond) = (g.op(Op::Scan { reduction: Reduction::Sum, axis: 0 }, &[ones])?, count.extent());
    let slots = g.map([is_kept, running], |[is_kept, running]| is_kept.select(running - 1, beyond as i64).cast(I64))?;
    let all = positions(g, &len)?;
    let places = spread(g, (beyond + 1).into(), slots, all, None)?;
    Ok(g.slice(places, 0, 0, count, 1)?)
}

/// The input and the axis to work along, which is all elements if the node names none.
fn along(g: &mut Builder, node: &Node) -> Result<(ValueId, usize)> {
    let x = node.input(0)?;
    Ok(match node.get("axis")? {
        Some(axis) => (x, axis_of(axis, g[x].rank())?),
        None => (flattened(g, x)?, 0),
    })
}

fn compress(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let ((x, axis), is_kept) = (along(g, node)?, node.input(1)?);
    ensure!(g[is_kept].ty == Bool && g[is_kept].rank() == 1, "its condition must be a list of bools");
    // What the shorter of the two lacks is not kept.
    let is_kept = g.slice(is_kept, 0, 0, g[is_kept].shape[0].at_most(&g[x].shape[axis]), 1)?;
    let places = true_places(g, node, is_kept)?;
    Ok(g.op(Op::Gather { axis }, &[x, places])?)
}

/// For places in a tensor of this shape, a row of coordinates along each axis.
pub(super) fn coordinates(g: &mut Builder, places: ValueId, shape: &[Dim]) -> Result<Vec<ValueId>> {
    let row = |axis: usize| {
        let operands = [places, g.size(&Dim::product(&shape[axis + 1..]))?, g.size(&shape[axis])?];
        Ok(g.map(operands, |[place, stride, size]| {
            let outer = if axis + 1 < shape.len() { place / stride } else { place };
            if axis > 0 { outer % size } else { outer }
        })?)
    };
    (0..shape.len()).map(row).collect()
}

fn non_zero(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let (shape, is_kept) = (g[x].shape.clone(), g.cast(x, Bool)?);
    let is_kept = flattened(g, is_kept)?;
    let places = true_places(g, node, is_kept)?;
    if shape.is_empty() {
        return filled(g, 0i64.into(), vec![Dim::ZERO, g[places].shape[0].clone()]);
    }
    let rows = coordinates(g, places, &shape)?.into_iter().map(|row| unsqueeze(g, row, 0));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    concat(g, &rows, 0)
}

/// The order that sorts the rows of a matrix like words. Stable sorts by each column, the last one first, give it.
fn row_order(g: &mut Builder, rows: ValueId) -> Result<ValueId> {
    let len = g[rows].shape[0].clone();
    let (columns, unsorted) = (g.transpose(rows, &[1, 0])?, positions(g, &len)?);
    let columns = reverse(g, columns, 0)?;
    let sorted = scan_rows(g, &[unsorted], &[columns], |g, order, column| {
        let keys = take(g, column[0], order[0])?;
        let moves = g.node(Op::TopK { k: len.extent(), greatest: false }, &[keys], None, Vec::new())?[1];
        let moves = g.slice(moves, 0, 0, &len, 1)?;
        Ok(vec![take(g, order[0], moves)?])
    })?;
    Ok(sorted[0])
}

fn unique(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, axis) = along(g, node)?;
    unique_along(g, node, x, axis, node.flag("sorted", true)?)
}

/// The different slices, where each first occurs, which of them each slice is, and how often each occurs.
pub(super) fn unique_along(
    g: &mut Builder,
    node: &mut Node,
    x: ValueId,
    axis: usize,
    is_sorted: bool,
) -> Result<Vec<ValueId>> {
    let (len, rows) = (g[x].shape[axis].clone(), move_axis(g, x, axis, 0)?);
    let rows = g.reshape(rows, vec![len.clone(), Dim::product(&g[rows].shape[1..])])?;
    let rows = if g[rows].ty == Bool { g.cast(rows, I32)? } else { rows };
    let order = row_order(g, rows)?;

    // In sorted order, equal rows make a run that starts with the first of them to occur.
    let (all, previous) =
        (positions(g, &len)?, g.generate(vec![len.clone()], &[], |scope, _| (scope.position(0) - 1).max(0))?);
    let sorted = take(g, rows, order)?;
    let earlier = take(g, sorted, previous)?;
    let differs = g.map([sorted, earlier], |[own, earlier]| (!own.equals(earlier)).cast(I32))?;
    let differs = g.reduce(differs, Reduction::Max, &[1])?;
    let differs = squeeze(g, differs, &[1])?;
    let starts_run = g.map([differs, all], |[differs, place]| differs.greater(0) | place.equals(0))?;
    let starts = g.map([starts_run, all], |[starts_run, place]| starts_run.select(place, 0))?;
    let starts = g.op(Op::Scan { reduction: Reduction::Max, axis: 0 }, &[starts])?;
    let firsts = take(g, order, starts)?;
    let first_of_each = spread(g, len.clone(), order, firsts, None)?;

    let kept = if is_sorted {
        let starts = true_places(g, node, starts_run)?;
        take(g, order, starts)?
    } else {
        let is_first = g.map([first_of_each, all], |[first, place]| first.equals(place))?;
        true_places(g, node, is_first)?
    };
    let (numbers, ones) = (positions(g, &g[kept].shape[0].clone())?, filled(g, 1i64.into(), vec![len.clone()])?);
    let numbers = spread(g, len.clone(), kept, numbers, None)?;
    let counts = spread(g, len, firsts, ones, Some(Reduction::Sum))?;
    Ok(vec![g.op(Op::Gather { axis }, &[x, kept])?, kept, take(g, numbers, first_of_each)?, take(g, counts, kept)?])
}
