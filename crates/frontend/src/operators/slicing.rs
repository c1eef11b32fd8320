//! Operators that cut tensors along an axis, or join them.

use super::prelude::*;
use modelc_ir::Condition;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Concat", 1, Any, join).moves_data(),
    Operator::new("Gather", 1, Any, gather).moves_data().limited("an index out of range fails the run"),
    Operator::new("Slice", 1, Any, slice).moves_data().limited("constant axes"),
    Operator::many("Split", 1, Any, split).moves_data().limited("sizes follow from shapes"),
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
            match (-len..len).contains(&index) {
                true => Ok(index.rem_euclid(len) as i64),
                false => Err(g.misfit(format!("its index {index} is outside axis {axis} of {:?}", g[x].shape))),
            }
        };
        let positions = known.iter().map(position).collect::<Result<_, _>>()?;
        let taken = take(g, x, axis, positions)?;
        return Ok(g.reshape(taken, shape)?);
    }
    if let Some([index]) = node.known_sizes(g, indices).as_deref() {
        let one = g.slice(x, axis, from_start(g, index, &g[x].shape[axis]), 1, 1)?;
        return Ok(g.reshape(one, shape)?);
    }
    let needed = |index: Scalar| index.to_i128().max(-1 - index.to_i128()).min(FAR.into()) as usize + 1;
    if let Some(needed) = node.known(g, indices)?.and_then(|known| known.iter().map(needed).max()) {
        g.require(Condition::at_most(needed, &g[x].shape[axis]))?;
    }
    let indices = if g[indices].ty == ElementType::I32 { indices } else { g.cast(indices, ElementType::I64)? };
    Ok(g.op(Op::Gather { axis }, &[x, indices])?)
}

/// Beyond any axis, and small enough to add to.
const FAR: i64 = 1 << 48;

/// A bound of a slice counts from the end if it is negative.
pub(super) fn from_start(g: &Builder, bound: &Dim, len: &Dim) -> Dim {
    let bound = bound.at_most(Dim::signed(FAR)).at_least(Dim::signed(-FAR));
    let is_negative = g.lesser(&g.greater(&(Dim::ZERO - &bound), 0), 1);
    bound + is_negative * len
}

fn slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let steps = node.optional(4).and_then(|steps| node.known_sizes(g, steps));
    if node.has_data_in(g, &[1, 2, 4])? || steps.is_some_and(|steps| !steps.iter().all(Dim::is_constant)) {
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
        let (least_end, most) = if step > 0 { (0, len.clone()) } else { (-1, &len - 1) };
        let inside = |given: &Dim, least| g.lesser(&g.greater(&from_start(g, given, &len), Dim::signed(least)), &most);
        let (start, end) = (inside(&starts[n], 0), inside(&ends[n], least_end));
        let count = g.greater(&((end - &start) * Dim::signed(step.signum())), 0).div_ceil(step.unsigned_abs() as usize);
        firsts[axis] = if count.extent() > 0 { start } else { Dim::ZERO };
        strides[axis] = if count.extent() > 1 { step as isize } else { 1 };
        shape[axis] = if count == len { count } else { count.tidied() };
    }
    if shape == g[x].shape && strides.iter().all(|&step| step == 1) {
        return Ok(x);
    }
    Ok(g.op(Op::Slice { starts: firsts, steps: strides, shape }, &[x])?)
}

fn split(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let x = node.input(0)?;
    let axis = node.axis("axis", 0, g[x].rank())?;
    let (len, count) = (g[x].shape[axis].clone(), node.output_count());
    let stated = node.get::<usize>("num_outputs")?;
    ensure!(stated.is_none_or(|stated| stated == count), "its num_outputs is not its {count} outputs");
    let sizes = match node.sizes_or_input(g, "split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(sizes) => shape_from(sizes)?,
        None if node.opset < 18 => vec![len.div_floor(count); count],
        None => {
            let chunk = len.div_ceil(count);
            let start = |part: usize| g.lesser(&(&chunk * part), &len);
            (0..count).map(|part| (start(part + 1) - start(part)).tidied()).collect()
        }
    };
    let total = sizes.iter().fold(Dim::ZERO, |total, size| total + size);
    if sizes.len() != count || !may_equal(&total, &len) {
        return Err(g.misfit(format!("{sizes:?} does not split {len} elements into {count} outputs")).into());
    }
    g.require(Condition::equal(total, len))?;
    let mut end = Dim::ZERO;
    let part = |size: Dim| {
        end = &end + &size;
        Ok(g.slice(x, axis, &end - &size, size, 1)?)
    };
    sizes.into_iter().map(part).collect()
}
