//! Operators that cut tensors along an axis, join them, or extend their edges.

use super::prelude::*;
use modelc_ir::Condition;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Concat", 1, Any, join).moves_data(),
    Operator::new("Gather", 1, Any, gather).moves_data().limited("an index out of range fails the run"),
    Operator::new("Pad", 2, Any, pad).moves_data().limited("constant pads and axes"),
    Operator::new("Slice", 1, Any, slice).moves_data().limited("constant axes"),
    Operator::many("Split", 1, Any, split).moves_data().limited("constant sizes"),
];

fn join(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let first = node.input(0)?;
    let mut parts = node.inputs_from(0)?;
    // PyTorch starts a growing tensor as an empty list, whatever rank it will have.
    parts.retain(|&part| g[part].shape != [Dim::ZERO]);
    if parts.is_empty() {
        parts.push(first);
    }
    let axis = if node.opset < 4 { node.int("axis", 1)? } else { node.required("axis")? };
    concat(g, &parts, axis_of(axis, g[parts[0]].rank())?)
}

/// These positions along an axis: a view if they are evenly spaced.
fn take(g: &mut Builder, x: ValueId, axis: usize, positions: Vec<i64>) -> Result<ValueId> {
    let (len, start) = (positions.len(), positions.first().map_or(0, |&first| first as usize));
    let step = if len > 1 { positions[1] - positions[0] } else { 1 };
    if positions.windows(2).any(|pair| pair[1] - pair[0] != step) {
        let positions = g.constant(Tensor::new([len], positions));
        return Ok(g.op(Op::Gather { axis }, &[x, positions])?);
    }
    if step != 0 {
        return Ok(g.slice(x, axis, start, len, step as isize)?);
    }
    let one = g.slice(x, axis, start, 1, 1)?;
    let mut shape = g[x].shape.clone();
    shape[axis] = len.into();
    Ok(g.broadcast(one, shape)?)
}

fn gather(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let axis = node.axis("axis", 0, g[x].rank())?;
    ensure!(g[indices].ty.is_integer(), "its indices are {}, not integers", g[indices].ty);
    let shape = [&g[x].shape[..axis], &g[indices].shape, &g[x].shape[axis + 1..]].concat();
    if let (Some(known), Some(len)) = (node.known(g, indices)?, g[x].shape[axis].as_fixed()) {
        let position = |index: Scalar| {
            let (index, len) = (index.to_i128(), len as i128);
            ensure!((-len..len).contains(&index), "its index {index} is outside axis {axis} of {:?}", g[x].shape);
            Ok(index.rem_euclid(len) as i64)
        };
        let positions = known.iter().map(position).collect::<Result<_>>()?;
        let taken = take(g, x, axis, positions)?;
        return Ok(g.reshape(taken, shape)?);
    }
    if let Some([index]) = node.known_sizes(g, indices).as_deref() {
        let one = g.slice(x, axis, from_start(index, &g[x].shape[axis]), 1, 1)?;
        return Ok(g.reshape(one, shape)?);
    }
    let indices = if g[indices].ty == ElementType::I32 { indices } else { g.cast(indices, ElementType::I64)? };
    Ok(g.op(Op::Gather { axis }, &[x, indices])?)
}

fn pad(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut x = node.input(0)?;
    let (ty, rank) = (g[x].ty, g[x].rank());
    let mode = node.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    let axes = if node.optional(3).is_some() { node.constant_ints(g, 3) } else { Ok((0..rank as i64).collect()) };
    let pads = node.ints_or_input(g, "pads", 1)?.ok_or_else(|| Refusal::new("it lacks its pads"))?;
    let axes = axes_of(&axes?, rank)?;
    ensure!(pads.len() == 2 * axes.len(), "its pads {pads:?} must be two numbers for each of {} axes", axes.len());
    let value = match node.optional(2).filter(|&value| g[value].elements() > 0) {
        Some(value) => g.reshape(value, Shape::new())?,
        None => g.scalar(Scalar::from_f64(ty, node.float("value", 0.0)?)),
    };
    let (mut before, mut after) = (vec![0; rank], vec![0; rank]);
    for (n, &axis) in axes.iter().enumerate() {
        let ends = [pads[n], pads[axes.len() + n]];
        [before[axis], after[axis]] = ends.map(|pad| pad.max(0) as usize);
        let [front, back] = ends.map(|pad| pad.min(0).unsigned_abs() as usize);
        if front > 0 || back > 0 {
            x = g.slice(x, axis, front, &g[x].shape[axis] - front - back, 1)?;
        }
    }
    let padded: Vec<_> = (0..rank).filter(|&axis| before[axis] > 0 || after[axis] > 0).collect();
    if mode == "constant" && !padded.is_empty() {
        return Ok(g.op(Op::Pad { before, after }, &[x, value])?);
    }
    padded.into_iter().try_fold(x, |x, axis| extend(g, x, axis, [before[axis], after[axis]], mode))
}

/// Continues an axis at both ends with its own elements.
fn extend(g: &mut Builder, x: ValueId, axis: usize, [before, after]: [usize; 2], mode: &str) -> Result<ValueId> {
    if !g[x].shape[axis].is_constant() {
        return extend_open(g, x, axis, [before, after], mode);
    }
    let len = g[x].shape[axis].fixed()? as i64;
    ensure!(len > 0, "it has nothing to repeat along the empty axis {axis}");
    ensure!(before.max(after) < 1 << 24, "its pads are too large");
    let source = |position: i64| match mode {
        "edge" => position.clamp(0, len - 1),
        "wrap" => position.rem_euclid(len),
        _ => len - 1 - (position.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
    };
    let mut edge = |range: std::ops::Range<i64>| {
        (!range.is_empty()).then(|| take(g, x, axis, range.map(source).collect())).transpose()
    };
    let parts = [edge(-(before as i64)..0)?, Some(x), edge(len..len + after as i64)?];
    concat(g, &parts.into_iter().flatten().collect::<Vec<_>>(), axis)
}

/// Like [`extend`], where a run must be long enough for each edge to be one stretch of the axis.
fn extend_open(g: &mut Builder, x: ValueId, axis: usize, [before, after]: [usize; 2], mode: &str) -> Result<ValueId> {
    let (len, mut parts) = (g[x].shape[axis].clone(), vec![x]);
    for (is_front, width) in [(true, before), (false, after)].into_iter().filter(|(_, width)| *width > 0) {
        let edge = match (mode, is_front) {
            ("edge", _) => {
                let one = g.slice(x, axis, if is_front { Dim::ZERO } else { &len - 1 }, 1, 1)?;
                let mut shape = g[x].shape.clone();
                shape[axis] = width.into();
                g.broadcast(one, shape)?
            }
            ("wrap", _) => g.slice(x, axis, if is_front { &len - width } else { Dim::ZERO }, width, 1)?,
            _ => g.slice(x, axis, if is_front { width.into() } else { &len - 2 }, width, -1)?,
        };
        parts.insert(if is_front { 0 } else { parts.len() }, edge);
    }
    concat(g, &parts, axis)
}

/// Beyond any axis, and small enough to add to.
const FAR: i64 = 1 << 48;

/// A bound of a slice counts from the end if it is negative.
fn from_start(bound: &Dim, len: &Dim) -> Dim {
    let bound = bound.at_most(Dim::signed(FAR)).at_least(Dim::signed(-FAR));
    let is_negative = (Dim::ZERO - &bound).at_least(0).at_most(1);
    bound + is_negative * len
}

fn slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    if node.has_data_in(g, &[1, 2, 4])? {
        return super::computed_ranges::slice(g, node);
    }
    let x = node.input(0)?;
    let [starts, ends] = [("starts", 1), ("ends", 2)].map(|(name, input)| node.sizes_or_input(g, name, input));
    let [axes, steps] = [("axes", 3), ("steps", 4)].map(|(name, input)| node.ints_or_input(g, name, input));
    let (Some(starts), Some(ends)) = (starts?, ends?) else { refuse!("it lacks its starts or its ends") };
    let axes = axes_of(&axes?.unwrap_or_else(|| (0..starts.len() as i64).collect()), g[x].rank())?;
    let steps = steps?.unwrap_or_else(|| vec![1; starts.len()]);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "its starts, ends, axes and steps differ in length"
    );
    ensure!(!steps.contains(&0), "a step is zero");

    let mut shape = g[x].shape.clone();
    let (mut firsts, mut strides) = (vec![Dim::ZERO; shape.len()], vec![1; shape.len()]);
    for (n, &axis) in axes.iter().enumerate() {
        let (len, step) = (shape[axis].clone(), steps[n].clamp(-FAR, FAR));
        let (start, end) = (from_start(&starts[n], &len), from_start(&ends[n], &len));
        let (start, end) = if step > 0 {
            (start.at_least(0).at_most(&len), end.at_least(0).at_most(&len))
        } else {
            (start.at_least(0).at_most(&len - 1), end.at_least(Dim::signed(-1)).at_most(&len - 1))
        };
        let count = ((end - &start) * Dim::signed(step.signum())).at_least(0).div_ceil(step.unsigned_abs() as usize);
        firsts[axis] = if count.extent() > 0 { start } else { Dim::ZERO };
        strides[axis] = if count.extent() > 1 { step as isize } else { 1 };
        shape[axis] = count;
    }
    if shape == g[x].shape && strides.iter().all(|&step| step == 1) {
        return Ok(x);
    }
    Ok(g.op(Op::Slice { starts: firsts, steps: strides, shape }, &[x])?)
}

fn split(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let x = node.input(0)?;
    let axis = node.axis("axis", 0, g[x].rank())?;
    if !g[x].shape[axis].is_constant()
        && let Some(sizes) = node.sizes_or_input(g, "split", 1)?
    {
        let total = sizes.iter().fold(Dim::ZERO, |total, size| total + size);
        g.require(Condition::equal(total, &g[x].shape[axis]))?;
        let mut end = Dim::ZERO;
        let part = |size: Dim| {
            end = &end + &size;
            Ok(g.slice(x, axis, &end - &size, size, 1)?)
        };
        return sizes.into_iter().map(part).collect();
    }
    let (len, count) = (g[x].shape[axis].fixed()?, node.output_count());
    let stated = node.get::<usize>("num_outputs")?;
    ensure!(stated.is_none_or(|stated| stated == count), "its num_outputs is not its {count} outputs");
    let sizes = match node.ints_or_input(g, "split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(sizes) => sizes_of(&sizes)?,
        None => {
            ensure!(node.opset >= 18 || len % count == 0, "{len} elements do not make {count} equal parts");
            let chunk = len.div_ceil(count);
            (0..count).map(|part| len.saturating_sub(part * chunk).min(chunk)).collect()
        }
    };
    let total = sizes.iter().try_fold(0usize, |total, &size| total.checked_add(size));
    ensure!(sizes.len() == count && total == Some(len), "{sizes:?} does not split {len} elements into {count} outputs");
    let mut end = 0;
    let part = |size| {
        end += size;
        Ok(g.slice(x, axis, end - size, size, 1)?)
    };
    sizes.into_iter().map(part).collect()
}
