//! Operators that take parts of a tensor.

use super::prelude::*;
use super::products::hybrid_weights;
use crate::operators::slicing::from_start;
use modelc_ir::Condition;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("DYNAMIC_UPDATE_SLICE", Any, update_slice),
    builtin("EMBEDDING_LOOKUP", Integers, embedding_lookup),
    builtin("GATHER", Any, |g, node| moving(g, node, gather)),
    builtin("GATHER_ND", Any, |g, node| moving(g, node, |g, node| Ok(as_onnx(g, node, "GatherND")?[0]))),
    builtin("REVERSE_SEQUENCE", Any, |g, node| moving(g, node, reverse_sequence)),
    builtin("REVERSE_V2", Any, |g, node| {
        let x = like_output(g, node, 0)?;
        axes_of(&node.constant_ints(g, 1)?, g[x].rank())?.into_iter().try_fold(x, |x, axis| reverse(g, x, axis))
    })
    .limited("axes must be constant"),
    builtin("SLICE", Any, |g, node| moving(g, node, slice)).limited("the sizes must follow from other sizes"),
    builtin_many("SPLIT", Integers, split).limited("the type is that of the axis, which must be constant"),
    builtin_many("SPLIT_V", Any, split_sizes)
        .limited("the sizes must follow from other sizes, and the axis be constant"),
    builtin("STRIDED_SLICE", Any, |g, node| moving(g, node, strided_slice))
        .limited("ranges must follow from other sizes; the data may decide a single index"),
    builtin_many("UNPACK", Any, unpack),
];

/// A start that would put part of the update outside is moved in.
fn update_slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, mut update, starts) = (like_output(g, node, 0)?, like_output(g, node, 1)?, node.input(2)?);
    if let (Some((size, row)), Some((len, new_row))) = (g[x].shape.split_first(), g[update].shape.split_first())
        && row == new_row
        && g[starts].shape == [row.len() + 1]
    {
        // Whole rows are written in place.
        let (len, last) = (len.clone(), size - len);
        g.require(Condition::at_most(0, &last))?;
        let start = narrow(g, starts, 0, 0, 1)?;
        let rows = generate_with_sizes(g, vec![len], &[start], &[last], |scope, start, last| {
            scope.position(0) + start[0].cast(I64).clamp(0, last[0])
        })?;
        return Ok(g.op(Op::Scatter { reduction: None }, &[x, rows, update])?);
    }
    let (sizes, lens) = (dims(g, x)?, dims(g, update)?);
    let fits = lens.len() == sizes.len() && lens.iter().zip(&sizes).all(|(len, size)| (1..=*size).contains(len));
    ensure!(fits && dims(g, starts)? == [sizes.len()], "its update {lens:?} or its starts do not fit {sizes:?}");
    let mut inside = g.scalar(true);
    for axis in (0..sizes.len()).filter(|&axis| lens[axis] < sizes[axis]) {
        let (start, size, len) = (narrow(g, starts, 0, axis, 1)?, sizes[axis] as i64, lens[axis] as i64);
        let offsets = g.generate(vec![sizes[axis].into()], &[start], |scope, start| {
            scope.position(0) - start[0].cast(I64).clamp(0, size - len)
        })?;
        let places = g.map([offsets], |[offset]| offset.clamp(0, len - 1))?;
        update = g.op(Op::Gather { axis }, &[update, places])?;
        let offsets = along_axis(g, offsets, axis, sizes.len())?;
        inside = g.map([inside, offsets], |[inside, offset]| inside & offset.greater_or_equal(0) & offset.less(len))?;
    }
    Ok(g.map([inside, update, x], |[inside, new, old]| inside.select(new, old))?)
}

/// Only the rows that are asked for become floats.
fn embedding_lookup(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (ids, table, ty) = (node.input(0)?, node.input(1)?, output_type(node)?);
    if g[table].ty.is_float() || !ty.is_float() {
        let rows = look_up(g, table, ids)?;
        node.narrow_output(0, ty);
        return taken_from(g, node, 1, rows);
    }
    let (table, given) = (hybrid_weights(g, node, 1)?, quantization(node.declared_input(1))?);
    let mut rows = look_up(g, table, ids)?;
    if given.axis == Some(0) {
        let mut lists = [
            Tensor::new([given.scales.len()], given.scales.clone()),
            Tensor::new([given.scales.len()], given.zero_points.clone()),
        ]
        .map(|list| g.trained(list));
        for list in &mut lists {
            *list = along_axis(g, *list, 0, g[table].rank()).and_then(|list| look_up(g, list, ids))?;
        }
        rows = g.map([rows, lists[0], lists[1]], |[q, scale, zero]| (q.cast(I32) - zero).cast(F32) * scale)?;
    } else {
        ensure!(given.axis.is_none() || g[ids].rank() == 1, "its ids must be a list");
        rows = dequantized(g, rows, node.declared_input(1))?;
    }
    Ok(g.cast(rows, ty)?)
}

fn gather(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, indices, batch) = (node.input(0)?, node.input(1)?, node.int("batch_dims", 0)?);
    if batch == 0 {
        return Ok(as_onnx(g, node, "Gather")?[0]);
    }
    let (sizes, given, axis) = (g[x].shape.clone(), g[indices].shape.clone(), node.axis("axis", 0, g[x].rank())?);
    let batch = usize::try_from(if batch < 0 { batch + given.len() as i64 } else { batch }).unwrap_or(usize::MAX);
    let fits =
        batch <= axis.min(given.len()) && may_match(&sizes[..batch], &given[..batch]) && g[indices].ty.is_integer();
    ensure!(fits, "its batch_dims and indices {given:?} do not fit its data {sizes:?}");
    // Each sample has its own indices, so the rows of all samples are numbered through.
    let [samples, between, picks] = [&sizes[..batch], &sizes[batch..axis], &given[batch..]].map(Dim::product);
    let indices = g.reshape(indices, vec![samples.clone(), Dim::ONE, picks.clone()])?;
    let (shape, lens) = (vec![samples, between.clone(), picks], [between, sizes[axis].clone()]);
    let places = generate_with_sizes(g, shape, &[indices], &lens, |scope, index, lens| {
        (scope.position(0) * lens[0] + scope.position(1)) * lens[1] + index[0].cast(I64).check_index(lens[1])
    })?;
    let rows = g.reshape(x, [&[Dim::product(&sizes[..=axis])], &sizes[axis + 1..]].concat())?;
    let y = look_up(g, rows, places)?;
    Ok(g.reshape(y, [&sizes[..axis], &given[batch..], &sizes[axis + 1..]].concat())?)
}

fn reverse_sequence(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, rank) = (node.input(0)?, g[node.input(0)?].rank());
    let (batch, time) = (node.axis("batch_dim", 0, rank)?, node.axis("seq_dim", 0, rank)?);
    ensure!(batch != time, "its batch_dim and seq_dim are the same");
    let order = Vec::from_iter([batch, time].into_iter().chain((0..rank).filter(|axis| ![batch, time].contains(axis))));
    let x = g.transpose(x, &order)?;
    let y = crate::operators::indexing::reverse_starts(g, x, node.input(1)?, 0)?;
    let mut back = Vec::from_iter(0..rank);
    back.sort_by_key(|&place| order[place]);
    Ok(g.transpose(y, &back)?)
}

/// A slice whose starts are known only at run time. One that leaves the tensor fails the run.
fn moving_slice(g: &mut Builder, mut x: ValueId, starts: ValueId, lens: &[usize]) -> Result<ValueId> {
    let sizes = dims(g, x)?;
    ensure!(dims(g, starts)? == [sizes.len()] && lens.len() == sizes.len(), "its ranges do not fit {sizes:?}");
    for (axis, (&size, &len)) in sizes.iter().zip(lens).enumerate() {
        ensure!(len <= size, "it leaves axis {axis} of {sizes:?}");
        let (start, choices) = (narrow(g, starts, 0, axis, 1)?, (size - len + 1) as i64);
        let places = g.generate(vec![len.into()], &[start], |scope, start| {
            let start = start[0].cast(I64);
            start.less(0).select(start.like(choices), start).check_index(choices) + scope.position(0)
        })?;
        x = g.op(Op::Gather { axis }, &[x, places])?;
    }
    Ok(x)
}

fn slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let starts = node.input(1)?;
    if node.known(g, starts)?.is_none()
        && node.known_sizes(g, starts).is_none()
        && let Ok(lens) = sizes_of(&node.constant_ints(g, 2)?)
    {
        return moving_slice(g, node.input(0)?, starts, &lens);
    }
    let (mut x, starts, lens) = (node.input(0)?, shape_from(node.sizes(g, 1)?)?, node.sizes(g, 2)?);
    let sizes = g[x].shape.clone();
    ensure!(starts.len() == sizes.len() && lens.len() == sizes.len(), "its ranges do not fit {sizes:?}");
    for (axis, (start, len)) in starts.into_iter().zip(lens).enumerate() {
        let len = if len.bounds().1 < 0 { (&sizes[axis] - &start).at_least(0) } else { len };
        ensure!(
            g.require(Condition::at_most(&start + &len, &sizes[axis])).is_ok(),
            "it leaves axis {axis} of {sizes:?}"
        );
        x = cut(g, x, axis, start, len)?;
    }
    Ok(x)
}

/// Python's subscripts: bit `n` of each mask speaks of subscript `n`.
fn strided_slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut x, steps) = (node.input(0)?, node.constant_ints(g, 3)?);
    let (count, indices) = (steps.len(), node.input(1)?);
    // They may stay unknown as long as no range asks for them.
    let [begins, ends] = [1, 2].map(|input| match node.has_data_in(g, &[input])? {
        true => Err(Refusal::new("the data decides its ranges").help("export the model with slices of a fixed length")),
        false => node.sizes(g, input),
    });
    let is_listed = |input| node.input(input).is_ok_and(|list| g[list].elements() == count);
    ensure!(is_listed(1) && is_listed(2) && count < 32, "its ranges have different lengths");
    let given = |list: &Result<Vec<Dim>>, n: usize| list.as_ref().map(|list| list[n].clone()).map_err(Refusal::clone);
    let mask = |name| node.int(name, 0).map(|mask| move |n: usize| mask >> n & 1 == 1);
    let (from_start_on, to_end, is_index) = (mask("begin_mask")?, mask("end_mask")?, mask("shrink_axis_mask")?);
    let (is_ellipsis, is_new, ends_are_lengths) =
        (mask("ellipsis_mask")?, mask("new_axis_mask")?, node.flag("offset", false)?);
    let (sizes, mut axis, mut shape) = (g[x].shape.clone(), 0, Shape::new());
    let named = (0..count).filter(|&n| !is_ellipsis(n) && !is_new(n)).count();
    let fits = named <= sizes.len() && (0..count).filter(|&n| is_ellipsis(n)).count() <= 1;
    ensure!(fits, "its ranges do not fit {sizes:?}");
    for (n, &step) in steps.iter().enumerate() {
        if is_ellipsis(n) {
            shape.extend_from_slice(&sizes[axis..][..sizes.len() - named]);
            axis += sizes.len() - named;
            continue;
        }
        if is_new(n) {
            shape.push(Dim::ONE);
            continue;
        }
        let size = &sizes[axis];
        ensure!((1..1 << 31).contains(&step.unsigned_abs()), "its stride {step} is out of range");
        let (low, high) = if step > 0 { (Dim::ZERO, size.clone()) } else { (Dim::signed(-1), size - 1) };
        let (first, beyond) = if step > 0 { (&low, &high) } else { (&high, &low) };
        let place = |g: &Builder, at: Dim| g.lesser(&g.greater(&from_start(g, &at, size), &low), &high);
        if is_index(n) && !from_start_on(n) && begins.is_err() {
            let index = narrow(g, indices, 0, n, 1)?;
            x = g.op(Op::Gather { axis }, &[x, index])?;
        } else if is_index(n) {
            let index = if from_start_on(n) { first.clone() } else { from_start(g, &given(&begins, n)?, size) };
            x = cut(g, x, axis, index, Dim::ONE)?;
        } else {
            let start = if from_start_on(n) { first.clone() } else { place(g, given(&begins, n)?) };
            let end = match to_end(n) {
                true => beyond.clone(),
                false => place(g, given(&ends, n)? + if ends_are_lengths { &start } else { &Dim::ZERO }),
            };
            let len =
                g.greater(&((end - &start) * Dim::signed(step.signum())), 0).div_ceil(step.unsigned_abs() as usize);
            let start = if len.extent() == 0 { Dim::ZERO } else { start };
            shape.push(len.clone());
            x = if step == 1 { cut(g, x, axis, start, len)? } else { g.slice(x, axis, start, len, step as isize)? };
        }
        axis += 1;
    }
    shape.extend_from_slice(&sizes[axis..]);
    Ok(g.reshape(x, shape)?)
}

/// Parts of one of the node's inputs, each in the scale of its output.
fn pieces(g: &mut Builder, node: &Node, input: usize, axis: usize, lens: Vec<Dim>) -> Result<Vec<ValueId>> {
    let (x, total) = (node.input(input)?, lens.iter().fold(Dim::ZERO, |total, len| total + len));
    let fits = g.require(Condition::equal(total, &g[x].shape[axis])).is_ok();
    ensure!(fits, "axis {axis} of {:?} does not split into {lens:?}", g[x].shape);
    let mut end = Dim::ZERO;
    let piece = |(n, len): (usize, Dim)| {
        end = &end + &len;
        let piece = cut(g, x, axis, &end - &len, len)?;
        redeclare(g, piece, node.declared_input(input), node.declared_output(n))
    };
    lens.into_iter().enumerate().map(piece).collect()
}

fn split(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, count) = (node.input(1)?, node.output_count());
    let axis = constant_axis(g, node, 0, g[x].rank())?;
    pieces(g, node, 1, axis, vec![g[x].shape[axis].div_floor(count.max(1)); count])
}

fn split_sizes(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, lens) = (node.input(0)?, node.sizes(g, 1)?);
    let (axis, is_rest) = (constant_axis(g, node, 2, g[x].rank())?, |len: &Dim| len.bounds().1 < 0);
    let rest = lens.iter().filter(|len| !is_rest(len)).fold(g[x].shape[axis].clone(), |rest, len| rest - len);
    let lens = lens.into_iter().map(|len| if is_rest(&len) { rest.clone() } else { len }).collect();
    pieces(g, node, 0, axis, shape_from(lens)?)
}

fn unpack(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let axis = node.axis("axis", 0, g[node.input(0)?].rank())?;
    let pieces = pieces(g, node, 0, axis, vec![Dim::ONE; node.output_count()])?;
    pieces.into_iter().map(|piece| squeeze(g, piece, &[axis])).collect()
}
