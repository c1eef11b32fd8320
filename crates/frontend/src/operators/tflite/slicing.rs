//! Operators that take parts of a tensor.

use super::activation::real_values;
use super::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("DYNAMIC_UPDATE_SLICE", Any, update_slice),
    builtin("EMBEDDING_LOOKUP", Integers, embedding_lookup)
        .limited("a quantized table with float results is stored as floats"),
    builtin("GATHER", Any, gather),
    builtin("GATHER_ND", Any, gather_nd),
    builtin("REVERSE_V2", Any, |g, node| {
        let x = node.input(0)?;
        axes_of(&node.constant_ints(g, 1)?, g[x].rank())?.into_iter().try_fold(x, |x, axis| reverse(g, x, axis))
    })
    .limited("axes must be constant"),
    builtin("SLICE", Any, slice).limited("the sizes must be constant"),
    builtin_many("SPLIT", Integers, split).limited("the type is that of the axis, which must be constant"),
    builtin_many("SPLIT_V", Any, split_sizes).limited("the sizes and the axis must be constant"),
    builtin("STRIDED_SLICE", Any, strided_slice).limited("the ranges must be constant"),
    builtin_many("UNPACK", Any, unpack),
];

/// A start that would put part of the update outside is moved in.
fn update_slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, mut update, starts) = (node.input(0)?, node.input(1)?, node.input(2)?);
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

fn embedding_lookup(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let table = node.input(1)?;
    let table = if g[table].ty.is_integer() && output_type(node)? == F32 { real_values(g, node, 1)? } else { table };
    look_up(g, table, node.input(0)?)
}

fn gather(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, indices, batch) = (node.input(0)?, node.input(1)?, node.int("batch_dims", 0)?);
    let (sizes, given, axis) = (dims(g, x)?, dims(g, indices)?, node.axis("axis", 0, g[x].rank())?);
    let indices = if g[indices].ty == I16 { g.cast(indices, I32)? } else { indices };
    if batch == 0 {
        return Ok(g.op(Op::Gather { axis }, &[x, indices])?);
    }
    let batch = usize::try_from(if batch < 0 { batch + given.len() as i64 } else { batch }).unwrap_or(usize::MAX);
    let fits = batch <= axis.min(given.len()) && sizes[..batch] == given[..batch] && g[indices].ty.is_integer();
    ensure!(fits, "its batch_dims and indices {given:?} do not fit its data {sizes:?}");
    // Each sample has its own indices, so the rows of all samples are numbered through.
    let [samples, between, picks] =
        [&sizes[..batch], &sizes[batch..axis], &given[batch..]].map(|part| part.iter().product());
    let (indices, size) = (reshape(g, indices, &[samples, 1, picks])?, sizes[axis] as i64);
    let places = g.generate(modelc_ir::shape_of(&[samples, between, picks]), &[indices], |scope, index| {
        (scope.position(0) * between as i64 + scope.position(1)) * size + index[0].cast(I64).check_index(size)
    })?;
    let rows = reshape(g, x, &[&[samples * between * sizes[axis]], &sizes[axis + 1..]].concat())?;
    let y = look_up(g, rows, places)?;
    reshape(g, y, &[&sizes[..axis], &given[batch..], &sizes[axis + 1..]].concat())
}

fn gather_nd(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let (sizes, last) = (dims(g, x)?, axis_of(-1, g[indices].rank())?);
    let depth = dims(g, indices)?[last];
    ensure!((1..=sizes.len()).contains(&depth), "its indices have {depth} coordinates, for {sizes:?}");
    let coordinates = (0..depth).map(|n| narrow(g, indices, last, n, 1)).collect::<Result<Vec<_>>>()?;
    let places = g.generate(g[coordinates[0]].shape.clone(), &coordinates, |scope, coordinates| {
        let sizes = sizes.iter().map(|&size| size as i64);
        coordinates
            .iter()
            .zip(sizes)
            .fold(scope.constant(0i64), |row, (at, size)| row * size + at.cast(I64).check_index(size))
    })?;
    let places = squeeze(g, places, &[last])?;
    let rows = reshape(g, x, &[&[sizes[..depth].iter().product()], &sizes[depth..]].concat())?;
    look_up(g, rows, places)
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
        && let Ok(lens) = sizes_of(&node.constant_ints(g, 2)?)
    {
        return moving_slice(g, node.input(0)?, starts, &lens);
    }
    let (mut x, starts, lens) = (node.input(0)?, sizes_of(&node.constant_ints(g, 1)?)?, node.constant_ints(g, 2)?);
    let sizes = dims(g, x)?;
    ensure!(starts.len() == sizes.len() && lens.len() == sizes.len(), "its ranges do not fit {sizes:?}");
    for (axis, &size) in sizes.iter().enumerate() {
        let len = usize::try_from(lens[axis]).unwrap_or(size.saturating_sub(starts[axis]));
        ensure!(starts[axis] + len <= size, "it leaves axis {axis} of {sizes:?}");
        x = narrow(g, x, axis, starts[axis], len)?;
    }
    Ok(x)
}

/// Python's subscripts: bit `n` of each mask speaks of subscript `n`.
fn strided_slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut x = node.input(0)?;
    let (begins, ends, steps) = (node.constant_ints(g, 1)?, node.constant_ints(g, 2)?, node.constant_ints(g, 3)?);
    let count = begins.len();
    ensure!(ends.len() == count && steps.len() == count && count < 32, "its ranges have different lengths");
    let mask = |name| node.int(name, 0).map(|mask| move |n: usize| mask >> n & 1 == 1);
    let (from_start, to_end, is_index) = (mask("begin_mask")?, mask("end_mask")?, mask("shrink_axis_mask")?);
    let (is_ellipsis, is_new, ends_are_lengths) =
        (mask("ellipsis_mask")?, mask("new_axis_mask")?, node.flag("offset", false)?);
    let (sizes, mut axis, mut shape) = (dims(g, x)?, 0, Vec::new());
    let named = (0..count).filter(|&n| !is_ellipsis(n) && !is_new(n)).count();
    let fits = named <= sizes.len() && (0..count).filter(|&n| is_ellipsis(n)).count() <= 1;
    ensure!(fits, "its ranges do not fit {sizes:?}");
    for n in 0..count {
        if is_ellipsis(n) {
            shape.extend(&sizes[axis..][..sizes.len() - named]);
            axis += sizes.len() - named;
            continue;
        }
        if is_new(n) {
            shape.push(1);
            continue;
        }
        let (size, step) = (sizes[axis] as i64, steps[n]);
        ensure!((1..1 << 31).contains(&step.unsigned_abs()), "its stride {step} is out of range");
        let (first, beyond) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let place = |at: i64| if at < 0 { at + size } else { at }.clamp(first.min(beyond), first.max(beyond));
        let start = if from_start(n) { first } else { place(begins[n]) };
        let end = if ends_are_lengths { ends[n].saturating_add(start) } else { ends[n] };
        let distance = (if to_end(n) { beyond } else { place(end) } - start) * step.signum();
        let len = if is_index(n) { 1 } else { (distance.max(0) as usize).div_ceil(step.unsigned_abs() as usize) };
        x = g.slice(x, axis, start.max(0) as usize, len, step as isize)?;
        shape.extend((!is_index(n)).then_some(len));
        axis += 1;
    }
    shape.extend(&sizes[axis..]);
    reshape(g, x, &shape)
}

fn pieces(g: &mut Builder, x: ValueId, axis: usize, lens: &[usize]) -> Result<Vec<ValueId>> {
    let total = lens.iter().fold(0usize, |total, &len| total.saturating_add(len));
    ensure!(dims(g, x)?[axis] == total, "axis {axis} of {:?} does not split into {lens:?}", g[x].shape);
    (0..lens.len()).map(|n| narrow(g, x, axis, lens[..n].iter().sum(), lens[n])).collect()
}

fn split(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, count) = (node.input(1)?, node.output_count());
    let axis = constant_axis(g, node, 0, g[x].rank())?;
    let len = dims(g, x)?[axis] / count.max(1);
    pieces(g, x, axis, &vec![len; count])
}

fn split_sizes(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, lens) = (node.input(0)?, node.constant_ints(g, 1)?);
    let axis = constant_axis(g, node, 2, g[x].rank())?;
    let rest = lens.iter().fold(dims(g, x)?[axis], |rest, &len| rest.saturating_sub(len.max(0) as usize));
    pieces(g, x, axis, &lens.iter().map(|&len| usize::try_from(len).unwrap_or(rest)).collect::<Vec<_>>())
}

fn unpack(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let x = node.input(0)?;
    let axis = node.axis("axis", 0, g[x].rank())?;
    pieces(g, x, axis, &vec![1; node.output_count()])?.into_iter().map(|piece| squeeze(g, piece, &[axis])).collect()
}
