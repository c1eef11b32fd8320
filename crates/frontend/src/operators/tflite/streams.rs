//! Micro's operators that buffer a stream. What each keeps is its last inputs, whose next values are its last outputs.

use super::prelude::*;
use crate::operators::control::scan_rows;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin_many("CIRCULAR_BUFFER", Any, circular_buffer),
    builtin_many("SignalDelay", Any, delay),
    builtin_many("SignalFramer", Any, framer).limited("frames overlap or touch"),
    builtin_many("SignalOverlapAdd", FloatsAnd(&[I16]), overlap_add),
    builtin_many("SignalStacker", Any, stacker).limited("stacks overlap or touch"),
];

/// An option that is at least `least`.
fn size(node: &Node, name: &'static str, least: usize) -> Result<usize> {
    let size = node.required(name)?;
    ensure!((least..1 << 24).contains(&size), "its {name} {size} is out of range");
    Ok(size)
}

/// The history with the new elements after it, and the next history.
fn append(g: &mut Builder, history: ValueId, new: ValueId, axis: usize, kept: usize) -> Result<[ValueId; 2]> {
    let whole = concat(g, &[history, new], axis)?;
    ensure!(g[history].shape[axis] == kept, "its history {:?} must be {kept} long", g[history].shape);
    Ok([whole, narrow(g, whole, axis, dims(g, new)?[axis], kept)?])
}

fn counter(g: &mut Builder, node: &Node) -> Result<ValueId> {
    crate::operators::control::single(g, node.input(2)?, I32, "count")
}

fn delay(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let x = node.input(0)?;
    let axis = axis_of(-1, g[x].rank())?;
    let [whole, history] = append(g, node.input(1)?, x, axis, size(node, "delay_length", 0)?)?;
    Ok(vec![narrow(g, whole, axis, 0, dims(g, x)?[axis])?, history])
}

/// Gives the latest rows of axis 1, and whether a stride ends with this call.
fn circular_buffer(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, history, stride) = (node.input(0)?, node.input(1)?, size(node, "cycles_max", 1)? as i64);
    let ([_, 1, _, _], [_, kept, _, _]) = (dims_of_rank(g, x)?, dims_of_rank(g, history)?) else {
        refuse!("its input must have one row")
    };
    let ([y, history], count) = (append(g, history, x, 1, kept)?, counter(g, node)?);
    let ready = g.map([count], |[count]| count.greater_or_equal(stride - 1))?;
    let count = g.map([count, ready], |[count, ready]| ready.select(count.like(0), count + 1))?;
    Ok(vec![y, as_declared(g, node, 1, ready)?, history, count])
}

/// Without `prefill` the first frame starts with the first sample, and calls are not valid until there is one.
fn framer(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, step) = (node.input(0)?, size(node, "frame_step", 1)?);
    let (len, is_prefilled): (_, bool) = (size(node, "frame_size", step)?, node.required("prefill")?);
    let (axis, sizes, spans) = (axis_of(-1, g[x].rank())?, dims(g, x)?, len.div_ceil(step));
    let frames = sizes[axis] / step;
    ensure!(frames > 0 && sizes[axis].is_multiple_of(step), "its {} samples are not steps of {step}", sizes[axis]);
    let kept = if is_prefilled { len } else { spans * step } - step;
    let [whole, history] = append(g, node.input(1)?, x, axis, kept)?;
    // One copy for each frame, or one for each step of a frame: whichever are fewer.
    let y = if frames <= spans {
        let whole = unsqueeze(g, whole, axis)?;
        let rows =
            (0..frames).map(|frame| narrow(g, whole, axis + 1, frame * step, len)).collect::<Result<Vec<_>>>()?;
        concat(g, &rows, axis)?
    } else {
        let whole = pad_axis(g, whole, axis, [0, (spans - 1) * step - kept], 0.0)?;
        let steps = reshape(g, whole, &[&sizes[..axis], &[frames + spans - 1, step]].concat())?;
        let columns = (0..spans).map(|span| {
            let column = narrow(g, steps, axis, span, frames)?;
            narrow(g, column, axis + 1, 0, step.min(len - span * step))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        concat(g, &columns, axis + 1)?
    };
    let (count, needed) = (counter(g, node)?, if is_prefilled { 0 } else { spans as i64 - 1 });
    let valid = g.map([count], |[count]| count.greater_or_equal(needed))?;
    let count = g.map([count], |[count]| (count + frames as i64).min(needed))?;
    Ok(vec![y, as_declared(g, node, 1, valid)?, history, count])
}

/// The first frame stands in for those before it. A stack is valid once its right context is there, and then at
/// every step.
fn stacker(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (channels, step) = (size(node, "num_channels", 1)?, size(node, "stacker_step", 1)?);
    let (left, right) = (size(node, "stacker_left_context", 0)?, size(node, "stacker_right_context", 0)?);
    ensure!(step <= left + right + 1, "its stacker_step {step} is longer than a stack");
    let (x, count) = (reshape(g, node.input(0)?, &[1, channels])?, counter(g, node)?);
    let history = g.map([count, x, node.input(1)?], |[count, x, old]| count.equals(0).select(x, old))?;
    let [whole, history] = append(g, history, x, 0, left + right)?;
    let (first, again) = (right as i64, (right + step) as i64);
    let valid = g.map([count], |[count]| count.equals(first) | count.equals(again))?;
    let count = g.map([count], |[count]| count.equals(again).select(count.like(first), count) + 1)?;
    Ok(vec![reshape(g, whole, &[g[whole].elements()])?, as_declared(g, node, 1, valid)?, history, count])
}

/// Integers saturate with each frame that is added.
fn overlap_add(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    node.ignore(&["T"]);
    let (x, step) = (node.input(0)?, size(node, "frame_step", 1)?);
    let (axis, sizes) = (axis_of(-2, g[x].rank())?, dims(g, x)?);
    let Some(kept) = sizes[axis + 1].checked_sub(step) else { refuse!("its frame_step {step} is longer than a frame") };
    let frames = move_axis(g, x, axis, 0)?;
    let results = scan_rows(g, &[node.input(1)?], &[frames], |g, overlap, frame| {
        let padded = pad_axis(g, overlap[0], axis, [0, step], 0.0)?;
        ensure!(g[padded].shape == g[frame[0]].shape, "its overlap must be {kept} long");
        let sums = g.map([padded, frame[0]], |[a, b]| match b.ty() {
            I16 => saturate(a.cast(I32) + b.cast(I32), I16).cast(I16),
            _ => a + b,
        })?;
        Ok(vec![narrow(g, sums, axis, step, kept)?, narrow(g, sums, axis, 0, step)?])
    })?;
    let y = move_axis(g, results[1], 0, axis)?;
    Ok(vec![reshape(g, y, &[&sizes[..axis], &[sizes[axis] * step]].concat())?, results[0]])
}
