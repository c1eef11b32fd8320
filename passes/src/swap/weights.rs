//! The constants that a step reads, and the room that they and its workspace take.

use crate::Options;
use crate::choose_kernels::{Workspaces, choice};
use crate::program::{BagId, Home, Program, Step, View};
use modelc_kernels::{Algorithm, Packing, Problem};
use modelc_loops::{Index, Module};
use std::ops::Range;

/// The bytes of its bag that a view of a constant can reach. None for any other view.
pub fn reach(program: &Program, view: &View) -> Option<(BagId, Range<usize>)> {
    let (bag, span) = (&program.bags[&view.bag], view.at.span());
    let bytes = |elements: isize| elements as usize * view.ty.bytes();
    let range = if view.shift == Index::ZERO { bytes(span.start)..bytes(span.end) } else { 0..bag.bytes };
    (matches!(bag.home, Home::Constant(_)) && !view.at.is_empty()).then_some((view.bag, range))
}

pub fn any(program: &Program, step: &Step) -> bool {
    let mut found = false;
    step.views(&mut |view, _| found |= reach(program, view).is_some());
    found
}

/// Where so many bytes start in a page that has been filled up to `end`.
pub fn place_after(end: usize, bytes: usize) -> usize {
    end.next_multiple_of(bytes.next_power_of_two().clamp(8, Module::ALIGNMENT))
}

pub fn packed_bytes(problem: &Problem, packing: &Packing) -> usize {
    packing.elements() * if problem.narrow().is_some() { 1 } else { problem.inputs[problem.weights()].ty.bytes() }
}

/// What a step takes of the arena besides its tensors.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub page: usize,
    pub workspace: usize,
}

/// The page under the plain algorithms, which none undercuts. It generates no kernel.
pub fn least_page(program: &Program, options: &Options, step: &Step) -> usize {
    page(program, options, step, &mut |_| Algorithm::Direct)
}

pub fn footprint(program: &Program, options: &Options, known: &mut Workspaces, step: &Step) -> Footprint {
    let mut of_part = |steps: &[Step]| {
        let mut most = 0;
        steps.iter().for_each(|step| {
            step.computes(&mut |compute| most = known.bytes(compute.problem(program), options).max(most))
        });
        most
    };
    let workspace = match step {
        Step::Parallel(parts) => parts.iter().map(|part| of_part(part)).sum(),
        _ => of_part(std::slice::from_ref(step)),
    };
    Footprint { page: page(program, options, step, &mut |problem| choice(problem, options).algorithm), workspace }
}

fn page(program: &Program, options: &Options, step: &Step, algorithm: &mut dyn FnMut(&Problem) -> Algorithm) -> usize {
    let mut packed = Vec::new();
    step.computes(&mut |compute| {
        let problem = compute.problem(program);
        if let Some(packing) = problem.packing(algorithm(&problem), &options.isas) {
            packed.push((&raw const compute.inputs[problem.weights()], packed_bytes(&problem, &packing), packing));
        }
    });
    let (mut seen, mut end) = (Vec::new(), 0);
    step.views(&mut |view, _| {
        let Some((bag, range)) = reach(program, view) else { return };
        let form = packed.iter().find(|(weights, ..)| std::ptr::eq(*weights, view));
        let (bytes, key) = (form.map_or(range.len(), |form| form.1), (bag, range, form.map(|form| &form.2)));
        if !seen.contains(&key) {
            seen.push(key);
            end = place_after(end, bytes) + bytes;
        }
    });
    end
}
