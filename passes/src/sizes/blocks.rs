//! Runs a step as loops of fixed blocks along each open axis that its kernel does not follow. A block is the same
//! operator over narrower, shifted views, so any kernel can be used this way.

use crate::Options;
use crate::program::{Compute, OpenAxis, Program, Step, Trips, View};
use modelc_ir::{Op, Result, shape_of};
use modelc_loops::{Comparison, Index};

/// A call with this many elements does enough to pay for itself.
const ENOUGH_ELEMENTS: usize = 128;

pub fn run(program: &mut Program, _: &Options) -> Result<()> {
    let mut steps = std::mem::take(&mut program.run);
    sequence(program, &mut steps)?;
    program.run = steps;
    Ok(())
}

fn sequence(program: &mut Program, steps: &mut Vec<Step>) -> Result<()> {
    for mut step in std::mem::take(steps) {
        match step {
            Step::Compute(compute) if compute.is_open() => steps.extend(followed(program, compute)?),
            _ => {
                step.sequences_mut().into_iter().try_for_each(|inner| sequence(program, inner))?;
                steps.push(step);
            }
        }
    }
    Ok(())
}

/// The output's open axes, outermost first.
pub fn open_axes(compute: &Compute) -> Vec<OpenAxis> {
    let output = &compute.outputs[0];
    output
        .at
        .layout()
        .0
        .into_iter()
        .filter_map(|axis| output.open.iter().find(|open| open.axis == axis).cloned())
        .collect()
}

fn followed(program: &mut Program, compute: Compute) -> Result<Vec<Step>> {
    let (problem, open) = (compute.problem(program), open_axes(&compute));
    if let Some(what) = problem.unfollowed() {
        return Err(super::refusal(&compute.origin, what, &program.sizes.declared));
    }
    if let Some(position) = open.iter().position(|open| !problem.follows(open.axis)) {
        // Only the innermost axis needs more than one size of block.
        let is_last = position + 1 == open.len();
        let mut steps = in_blocks(program, &compute, &open[position], is_last);
        sequence(program, &mut steps)?;
        return Ok(steps);
    }
    let has_weights = compute.op == Op::MatMul && problem.inputs[1].constant;
    Ok(match &open[..] {
        [rows]
            if (has_weights || matches!(compute.op, Op::Attention(_)))
                && program.sizes.least(&rows.len) <= 1
                && rows.most > 1 =>
        {
            with_one_row(program, compute, rows)
        }
        _ => vec![Step::Compute(compute)],
    })
}

/// One row, as when text is generated, is bound by memory and not by arithmetic. So it has a kernel of its own.
fn with_one_row(program: &mut Program, compute: Compute, rows: &OpenAxis) -> Vec<Step> {
    let one = part(&compute, rows.axis, &Index::ZERO, 1, None);
    let cases = [
        (one, Comparison { left: rows.len.clone(), right: 1.into(), exact: true }),
        (compute, Comparison { left: 2.into(), right: rows.len.clone(), exact: false }),
    ];
    cases.map(|(compute, comparison)| program.when(vec![comparison], vec![Step::Compute(compute)])).into()
}

/// A copy whose kernels have fixed sizes, for memory that ends where the run's tensor does.
pub fn exact(program: &mut Program, copy: Compute) -> Vec<Step> {
    let open = open_axes(&copy);
    let Some(outermost) = open.first() else { return vec![Step::Compute(copy)] };
    let mut loops = in_blocks(program, &copy, outermost, open.len() == 1);
    for body in loops.iter_mut().flat_map(Step::sequences_mut) {
        if let Some(Step::Compute(block)) = body.pop() {
            *body = exact(program, block);
        }
    }
    loops
}

fn in_blocks(program: &mut Program, compute: &Compute, open: &OpenAxis, is_last: bool) -> Vec<Step> {
    let each = compute.outputs[0].at.len() / open.most.max(1);
    let widths: &[usize] = match compute.op {
        _ if !is_last => &[1],
        Op::MatMul if open.axis > 0 || compute.outputs[0].at.rank() == 2 => &[64, 16, 4, 1],
        _ if each >= ENOUGH_ELEMENTS => &[1],
        _ if each * 8 >= ENOUGH_ELEMENTS => &[8, 1],
        _ => &[64, 8, 1],
    };
    let (mut left, mut loops) = (open.len.clone(), Vec::new());
    for &width in widths.iter().filter(|&&width| width <= open.most) {
        let counter = program.add_counter("block");
        let block = part(compute, open.axis, &(&open.len - &left + Index::var(counter) * width), width, None);
        loops.push(Step::Loop {
            counter,
            trips: Trips::Counted(&left / width),
            while_true: None,
            body: vec![Step::Compute(block)],
        });
        left = &open.len % width;
    }
    loops
}

/// The step that computes `most` positions of an open axis of the output from `start` on, or only `len` of them.
/// Along an image, it is left to the caller to cut the input under the window.
pub fn part(compute: &Compute, axis: usize, start: &Index, most: usize, len: Option<&Index>) -> Compute {
    let (mut part, rank) = (compute.clone(), compute.outputs[0].at.rank());
    let cut = |view: &mut View, axis: usize| *view = view.cut(axis, start, most, len.cloned());
    // For a view that broadcasts against the output.
    let follow = |view: &mut View| {
        let own = (axis + view.at.rank()).checked_sub(rank);
        if let Some(own) = own.filter(|&own| view.at.dims[own] > 1 || view.open.iter().any(|open| open.axis == own)) {
            cut(view, own);
        }
    };
    part.outputs.iter_mut().chain(&mut part.extras).for_each(follow);
    match &mut part.op {
        Op::Conv { .. } | Op::Pool { .. } if axis >= 2 => {}
        Op::Conv { .. } | Op::Forest(_) => follow(&mut part.inputs[0]),
        Op::MatMul if axis + 2 >= rank => follow(&mut part.inputs[axis + 2 - rank]),
        Op::Attention(_) if axis + 2 == rank => {
            let (queries, masks) = part.inputs.split_at_mut(3);
            queries[..1].iter_mut().chain(masks).for_each(follow);
        }
        &mut Op::Gather { axis: picked } => match part.inputs[1].at.rank() {
            _ if axis < picked => cut(&mut part.inputs[0], axis),
            indices if axis < picked + indices => cut(&mut part.inputs[1], axis - picked),
            indices => cut(&mut part.inputs[0], axis + 1 - indices),
        },
        op => {
            if let Op::Map { shape, .. } = op {
                *shape = shape_of(&part.outputs[0].at.dims);
            }
            part.inputs.iter_mut().for_each(follow);
        }
    }
    part
}
