//! Pad, by amounts that may be negative and may follow from run-time sizes.

use super::prelude::*;
use modelc_ir::Condition;

pub(super) const OPERATORS: &[Operator] =
    &[Operator::new("Pad", 2, Any, pad).moves_data().limited("pads follow from shapes; constant axes")];

/// What is added before and after one axis. A negative amount is cut off.
pub(super) type Ends = [Dim; 2];

pub(super) const UNPADDED: Ends = [Dim::ZERO, Dim::ZERO];

fn pad(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let (ty, rank) = (g[x].ty, g[x].rank());
    let mode = node.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    let axes = if node.optional(3).is_some() { node.constant_ints(g, 3) } else { Ok((0..rank as i64).collect()) };
    let given = node.sizes_or_input(g, "pads", 1)?.ok_or_else(|| Refusal::new("it lacks its pads"))?;
    let axes = axes_of(&axes?, rank)?;
    ensure!(given.len() == 2 * axes.len(), "its pads {given:?} must be two numbers for each of {} axes", axes.len());
    let value = match node.optional(2).filter(|&value| g[value].elements() > 0) {
        Some(value) => g.reshape(value, Shape::new())?,
        None => g.scalar(Scalar::from_f64(ty, node.float("value", 0.0)?)),
    };
    let mut pads = vec![UNPADDED; rank];
    for (n, &axis) in axes.iter().enumerate() {
        pads[axis] = [&given[n], &given[axes.len() + n]].map(Dim::settled);
    }
    if mode == "constant" {
        return surround_with(g, x, &pads, |_| value);
    }
    let x = crop(g, x, &mut pads)?;
    pads.iter().enumerate().try_fold(x, |x, (axis, ends)| extend(g, x, axis, ends, mode))
}

/// Does the cuts whose amounts are constant, and takes them out of the pads.
fn crop(g: &mut Builder, mut x: ValueId, pads: &mut [Ends]) -> Result<ValueId> {
    for (axis, ends) in pads.iter_mut().enumerate() {
        let cuts = ends.each_mut().map(|end| match end.is_constant() && end.bounds().0 < 0 {
            true => Dim::ZERO - std::mem::replace(end, Dim::ZERO),
            false => Dim::ZERO,
        });
        if cuts != UNPADDED {
            x = g.slice(x, axis, &cuts[0], &g[x].shape[axis] - &cuts[0] - &cuts[1], 1)?;
        }
    }
    Ok(x)
}

pub(super) fn surround(g: &mut Builder, x: ValueId, pads: &[Ends], value: Scalar) -> Result<ValueId> {
    surround_with(g, x, pads, |g| g.scalar(value))
}

/// Pads each axis with a rank-0 value: by the most that any run needs, of which a run takes its part.
pub(super) fn surround_with(
    g: &mut Builder,
    x: ValueId,
    pads: &[Ends],
    value: impl FnOnce(&mut Builder) -> ValueId,
) -> Result<ValueId> {
    let mut pads = pads.to_vec();
    let x = crop(g, x, &mut pads)?;
    let [before, after] = [0, 1].map(|side| Vec::from_iter(pads.iter().map(|ends| ends[side].extent())));
    let mut y = x;
    if before.iter().chain(&after).any(|&width| width > 0) {
        let value = value(g);
        y = g.op(Op::Pad { before: before.clone(), after }, &[x, value])?;
    }
    for (axis, ends) in pads.iter().enumerate().filter(|(_, ends)| !ends.iter().all(Dim::is_constant)) {
        let len = g[x].shape[axis].clone();
        ends.iter().try_for_each(|end| g.require(Condition::at_most(0, &len + end)))?;
        y = g.slice(y, axis, Dim::from(before[axis]) - &ends[0], (len + &ends[0] + &ends[1]).tidied(), 1)?;
    }
    Ok(y)
}

/// Continues an axis at both ends with its own elements.
pub(super) fn extend(g: &mut Builder, x: ValueId, axis: usize, ends: &Ends, mode: &str) -> Result<ValueId> {
    if *ends == UNPADDED {
        return Ok(x);
    }
    let len = g[x].shape[axis].clone();
    ensure!(len != 0, "it has nothing to repeat along the empty axis {axis}");
    ensure!(ends.iter().all(|end| end.extent() < 1 << 24), "its pads are too large");
    let [front, back] = ends.each_ref().map(|end| g.greater(&(Dim::ZERO - end), 0));
    let kept = &len - &front - back;
    g.require(Condition::at_most(1, &kept))?;
    if let [Some(before), Some(after)] = ends.each_ref().map(Dim::as_fixed)
        && (mode == "edge" || g.proves(&Condition::at_most(before.max(after) + usize::from(mode == "reflect"), &len)))
    {
        return extend_by_stretches(g, x, axis, [before, after], mode);
    }
    let sizes = [&ends[0] + &front, kept, front];
    let places = generate_with_sizes(g, vec![(len + &ends[0] + &ends[1]).tidied()], &[], &sizes, |scope, _, sizes| {
        let (at, kept, front) = (scope.position(0) - sizes[0], sizes[1], sizes[2]);
        let (last, cycled) = (kept - 1i64, |period| (at % period + period) % period);
        let source = match mode {
            "edge" => at.clamp(0i64, last),
            "wrap" => cycled(kept),
            _ => last - (cycled((last * 2i64).max(1i64)) - last).abs(),
        };
        (source + front).cast(ElementType::I32)
    })?;
    Ok(g.op(Op::Gather { axis }, &[x, places])?)
}

/// Where the axis is long enough for each edge to be one stretch of it.
fn extend_by_stretches(g: &mut Builder, x: ValueId, axis: usize, widths: [usize; 2], mode: &str) -> Result<ValueId> {
    let (len, mut parts) = (g[x].shape[axis].clone(), vec![x]);
    for (is_front, width) in [true, false].into_iter().zip(widths).filter(|(_, width)| *width > 0) {
        let edge = match mode {
            "edge" => {
                let one = g.slice(x, axis, if is_front { Dim::ZERO } else { &len - 1 }, 1, 1)?;
                let mut shape = g[x].shape.clone();
                shape[axis] = width.into();
                g.broadcast(one, shape)?
            }
            "wrap" => g.slice(x, axis, if is_front { &len - width } else { Dim::ZERO }, width, 1)?,
            _ => g.slice(x, axis, if is_front { width.into() } else { &len - 2 }, width, -1)?,
        };
        parts.insert(if is_front { 0 } else { parts.len() }, edge);
    }
    concat(g, &parts, axis)
}
