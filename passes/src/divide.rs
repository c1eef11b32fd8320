//! Divides one step among threads. Each part is the same operator over narrower views, so parts of equal size
//! share a kernel.

use crate::program::{Compute, OpenAxis, Program, View};
use crate::sizes::blocks::part;
use modelc_ir::{Op, shape_of};
use modelc_loops::{Index, PANEL};
use std::ops::Range;

/// A part with less work would lose more in starting and in moving data between cores than it gains.
const LEAST_MACS: u64 = 200_000;
/// Moving an element takes about as long as this many multiply-adds.
const MACS_PER_ELEMENT: u64 = 6;
const MACS_PER_NODE: u64 = 8;

/// At most `count` ranges of nearly equal size that cover `len` and start at multiples of `unit`.
pub fn shares(len: usize, count: usize, unit: usize) -> Vec<Range<usize>> {
    let units = len.div_ceil(unit);
    let border = |part: usize| ((units * part).div_ceil(count) * unit).min(len);
    (0..count).map(|part| border(part)..border(part + 1)).filter(|share| !share.is_empty()).collect()
}

pub fn divide(program: &Program, compute: &Compute, threads: usize) -> Vec<Compute> {
    let elements: usize = compute.arguments().map(|view| view.at.len()).sum();
    let work = match &compute.op {
        Op::Forest(forest) => {
            (compute.outputs[0].at.dims[0] as u64).saturating_mul(forest.visits() as u64 * MACS_PER_NODE)
        }
        _ => compute.problem(program).macs() + elements as u64 * MACS_PER_ELEMENT,
    };
    let count = threads.min((work / LEAST_MACS) as usize);
    let dims = &compute.outputs[0].at.dims;
    // The most even division that can be made wins, and of equal ones the first.
    let divisions =
        axes(compute).into_iter().filter(|_| count > 1).map(|(axis, unit)| (axis, shares(dims[axis], count, unit)));
    let unevenness = |(axis, shares): &(usize, Vec<Range<usize>>)| shares[0].len() * count * 12 / dims[*axis];
    let mut divisions = Vec::from_iter(divisions.filter(|(_, shares)| shares.len() > 1));
    divisions.sort_by_key(unevenness);
    let parts = divisions
        .into_iter()
        .find_map(|(axis, shares)| shares.into_iter().map(|share| share_of(compute, axis, share)).collect());
    parts.unwrap_or_else(|| vec![compute.clone()])
}

/// The axes of the output that can be divided, best first, each with the unit to divide it in.
pub fn axes(compute: &Compute) -> Vec<(usize, usize)> {
    let (output, rank) = (&compute.outputs[0].at, compute.outputs[0].at.rank());
    let outer_first = |except: &[usize]| {
        let axes = output.layout().0.into_iter().filter(|axis| !except.contains(axis));
        axes.map(|axis| (axis, if output.strides[axis] == 1 { PANEL } else { 1 })).collect::<Vec<_>>()
    };
    // Each thread reads all of the operand that is not divided, so divide the larger one.
    let product =
        |rows: Vec<(usize, usize)>, columns: usize| match compute.inputs[1].bytes() > compute.inputs[0].bytes() {
            true => [vec![(columns, PANEL)], rows].concat(),
            false => [rows, vec![(columns, PANEL)]].concat(),
        };
    let pixels = || {
        (0..rank).filter(|&axis| axis != 1).map(|axis| (axis, if output.dims[axis] >= 48 { 4 } else { 1 })).collect()
    };
    match &compute.op {
        _ if compute.can_fail() => Vec::new(),
        // Columns are as many in a short run as in a long one.
        Op::MatMul if compute.is_open() && output.dims[rank - 1] >= 4 * PANEL => vec![(rank - 1, PANEL)],
        Op::Map { formula, .. } if !formula.uses_position() => outer_first(&[]),
        Op::Softmax { axis } | Op::Normalize { axis, .. } => outer_first(&[*axis]),
        Op::Reduce { axes, .. } => outer_first(axes),
        Op::Forest(_) => vec![(0, 1)],
        Op::Attention(_) => (0..rank - 1).map(|axis| (axis, 1)).collect(),
        Op::MatMul => product(outer_first(&[rank - 1]), rank - 1),
        Op::Conv { groups: 1, .. } => product(pixels(), 1),
        Op::Conv { .. } | Op::Pool { .. } => pixels(),
        _ => Vec::new(),
    }
}

/// Along an open axis, a thread has the same fraction of each run's length as of the bound.
fn share_of(compute: &Compute, axis: usize, share: Range<usize>) -> Option<Compute> {
    let open_in = |view: &View| view.open.iter().find(|open| open.axis == axis).cloned();
    let slides = axis >= 2 && matches!(compute.op, Op::Conv { .. } | Op::Pool { .. });
    let input = compute.inputs.first().filter(|_| slides).and_then(open_in);
    let Some(open) = open_in(&compute.outputs[0]) else {
        return narrowed(compute, axis, share).filter(|_| input.is_none());
    };
    // A share of a long axis would overflow the indices of a 32-bit target.
    if open.most > usize::from(u16::MAX / 2) {
        return None;
    }
    if slides {
        return share_of_image(compute, &input?, &open, share);
    }
    let [start, end] = [share.start, share.end].map(|border| &open.len * border / open.most);
    Some(part(compute, axis, &start, share.len(), Some(&(end - &start))))
}

/// The first share has all outputs that read the padding before the axis, so that no amount of it varies. Any share may
/// meet the padding after the axis, which starts where its input ends.
fn share_of_image(compute: &Compute, input: &OpenAxis, output: &OpenAxis, share: Range<usize>) -> Option<Compute> {
    let (Op::Conv { window, .. } | Op::Pool { window, .. }) = &compute.op else { return None };
    let (axis, window) = (output.axis, window[output.axis - 2]);
    let (padded, needed) = (window.before.div_ceil(window.stride), window.needs(share.clone(), input.most));
    if needed.is_empty() || (1..padded).contains(&share.start) || share.end < padded {
        return None;
    }
    // Borders move back no further than the input's end does, so no run reads more than `needed` rows.
    let whole =
        (Index::from(output.most) - (Index::from(input.most) - &input.len) / window.stride).at_least(&output.len);
    let border = |at: usize| match &whole * at / output.most {
        border if at > 0 && padded > 0 => border.at_least(padded),
        border => border,
    };
    let (start, before) = (border(share.start), if share.start == 0 { window.before } else { 0 });
    let len = (border(share.end).at_most(&output.len) - &start).at_least(0);
    let first = &start * window.stride + before - window.before;
    let read = match (&len - 1) * window.stride + window.reach() - before {
        read if read == len && window.after == 0 => read,
        read => read.at_most(&input.len - &first).at_least(0),
    };
    let mut part = part(compute, axis, &start, share.len(), Some(&len));
    part.inputs[0] = compute.inputs[0].cut(axis, &first, needed.len(), Some(read));
    if let Op::Conv { window, .. } | Op::Pool { window, .. } = &mut part.op {
        window[axis - 2].before = before;
    }
    Some(part)
}

/// The step that computes this share of the output's axis. None if it would read nothing but padding.
pub fn narrowed(compute: &Compute, axis: usize, share: Range<usize>) -> Option<Compute> {
    let (mut part, rank) = (compute.clone(), compute.outputs[0].at.rank());
    let cut =
        |view: &mut View, axis: usize, range: &Range<usize>| view.at = view.at.narrowed(axis, range.start, range.len());
    // For a view that broadcasts against the output.
    let follow = |view: &mut View| {
        if let Some(own) = (axis + view.at.rank()).checked_sub(rank).filter(|&own| view.at.dims[own] > 1) {
            cut(view, own, &share);
        }
    };
    part.outputs.iter_mut().chain(&mut part.extras).for_each(follow);
    match &mut part.op {
        Op::Conv { .. } if axis == 1 => cut(&mut part.inputs[1], 0, &share),
        Op::Conv { .. } | Op::Pool { .. } if axis == 0 => follow(&mut part.inputs[0]),
        Op::Conv { window, .. } | Op::Pool { window, .. } => {
            let window = &mut window[axis - 2];
            let needed =
                Some(window.needs(share.clone(), part.inputs[0].at.dims[axis])).filter(|rows| !rows.is_empty())?;
            window.before = window.before.saturating_sub(share.start * window.stride);
            window.after = (share.len() - 1) * window.stride + window.reach() - window.before - needed.len();
            cut(&mut part.inputs[0], axis, &needed);
        }
        Op::Forest(_) => follow(&mut part.inputs[0]),
        Op::MatMul if axis >= rank - 2 => follow(&mut part.inputs[axis + 2 - rank]),
        Op::Attention(_) if axis == rank - 2 => {
            part.inputs
                .iter_mut()
                .enumerate()
                .filter(|(number, _)| !matches!(number, 1 | 2))
                .for_each(|(_, view)| follow(view));
        }
        op => {
            if let Op::Map { shape, .. } = op {
                *shape = shape_of(&part.outputs[0].at.dims);
            }
            part.inputs.iter_mut().for_each(follow);
        }
    }
    Some(part)
}
