//! Generators for the GPU. They share formulas and epilogues with the others, and differ in who computes what.
//!
//! Each takes any open axis: its grid covers the bounds, and threads beyond a length store nothing.

mod attention;
mod elements;
mod libraries;
mod lines;
mod product;
mod shape;
mod threads;
mod tiles;
mod windows;

pub use shape::weight_layout;

use crate::context::Context;
use crate::parameters::with_parameters;
use crate::{Problem, forest, ordering};
use modelc_ir::{ElementType, Op};
use modelc_loops::{Builder, Function, Isa, Routine};

/// Ways to compute one problem. All have the same parameters, and the generated code times them against each other.
pub struct Ways {
    /// The likeliest to win comes first.
    pub functions: Vec<Function>,
    pub routines: Vec<Routine>,
    /// Zero if there is no workspace parameter.
    pub workspace_bytes: usize,
}

/// Only the GPU can tell which of these many tilings is the quickest.
const TILINGS_TO_TIME: usize = 4;
/// Below this, any way takes about as long as its launch.
const LEAST_MACS_TO_TIME: u64 = 1 << 18;

/// For each input, extra and output, `aligned` tells whether its address is a multiple of `Grid::ALIGNMENT`.
pub fn generate(problem: &Problem, isa: Isa, aligned: &[bool]) -> Ways {
    let is_timed = problem.macs() >= LEAST_MACS_TO_TIME
        && !problem.is_open()
        && [&problem.inputs[0], &problem.outputs[0]].iter().all(|operand| operand.ty == ElementType::F32);
    let (mut functions, mut routines) = (Vec::new(), Vec::new());
    match shape::Shape::of(problem, aligned) {
        Some(shape) => {
            let tilings = tiles::likeliest(&shape).into_iter().take(if is_timed { TILINGS_TO_TIME } else { 1 });
            functions.extend(
                tilings.map(|tiling| with_parameters(problem, isa, |b, cx| product::generate(b, cx, &shape, &tiling))),
            );
            if is_timed {
                routines = libraries::routines(problem, isa, aligned);
            }
        }
        None => functions.push(with_parameters(problem, isa, |b, cx| dispatch(b, cx, aligned))),
    }
    let mut all: Vec<_> =
        functions.iter_mut().chain(routines.iter_mut().flat_map(|routine| &mut routine.then)).collect();
    let workspaces = all.iter().map(|function| &function.buffers[function.buffer_params - 1]);
    let workspace_bytes = workspaces.map(|buffer| buffer.len * buffer.element.bytes()).max().unwrap_or(0);
    if workspace_bytes == 0 {
        all.iter_mut().for_each(|function| function.buffer_params -= 1);
    }
    Ways { functions, routines, workspace_bytes }
}

fn dispatch(b: &mut Builder, cx: &Context, aligned: &[bool]) {
    match &cx.problem.op {
        _ if cx.problem.outputs[0].view.is_empty() && !matches!(cx.problem.op, Op::Scatter { .. }) => {}
        Op::Map { formula, .. } => elements::map(b, cx, formula),
        Op::Gather { axis } => elements::gather(b, cx, *axis),
        Op::Scatter { reduction } => elements::scatter(b, cx, *reduction),
        Op::Forest(trees) => {
            let lens = cx.lens(&cx.problem.outputs[0]);
            threads::each_position(b, &lens, &[0], &mut |b, at| forest::one_row(b, cx, trees, &at.get(0)));
        }
        Op::Conv { window, groups } => windows::convolve(b, cx, window, *groups),
        Op::Pool { reduction, window } => windows::pool(b, cx, window, *reduction),
        Op::Reduce { reduction, axes } => lines::reduce(b, cx, *reduction, axes),
        Op::Softmax { axis } => lines::softmax(b, cx, *axis),
        &Op::Normalize { axis, centred, epsilon } => lines::norm(b, cx, axis, centred, f64::from_bits(epsilon)),
        Op::Attention(attention) => attention::generate(b, cx, attention, aligned),
        _ => ordering::generate(b, cx, threads::each_position),
    }
}
