//! Gives each step its algorithm, its kernel and its workspace, through a cache: equal problems share one function.

use crate::program::{Bag, Compute, Home, KernelCache, Program, Step, View};
use crate::{Key, Optimize, Options};
use modelc_ir::{ElementType, Op, Result, Role, Strided};
use modelc_kernels::{Choice, Extremes, Problem, candidates, generate};
use modelc_loops::isa::Class;
use modelc_loops::{Isa, KernelId};
use std::collections::HashMap;

impl KernelCache {
    pub fn kernel(&mut self, problem: Problem, isas: &[Isa], options: &Options) -> KernelId {
        let key = (problem, isas.to_vec());
        if let Some(&id) = self.known.get(&key) {
            return id;
        }
        let choice = choice(&key.0, options);
        let id = self.add(&key.0, choice, generate(&key.0, &choice, isas, options.optimize), Vec::new());
        self.known.insert(key, id);
        id
    }
}

const LEAST_USES: u64 = 512;

/// The size of each problem's workspace, for schedules that are only being tried.
#[derive(Default)]
pub struct Workspaces(HashMap<Problem, usize>);

impl Workspaces {
    pub fn bytes(&mut self, problem: Problem, options: &Options) -> usize {
        *self.0.entry(problem).or_insert_with_key(|problem| {
            generate(problem, &choice(problem, options), &options.isas, options.optimize).workspace_bytes
        })
    }
}

/// Whether a convolution uses each weight so seldom that loading larger ones would cost more than they save.
fn loads_outweigh_arithmetic(problem: &Problem) -> bool {
    problem.inputs.get(1).is_some_and(|weights| problem.macs() < LEAST_USES * weights.view.len() as u64)
}

pub fn choice(problem: &Problem, options: &Options) -> Choice {
    let tuned = (!options.choices.is_empty()).then(|| options.choices.get(&Key::of(problem))).flatten();
    let keeps_size = options.memory.swap.is_some() && loads_outweigh_arithmetic(problem);
    // Walking many trees at once takes memory and registers, and hides only waits that a small processor does not have.
    let is_small =
        options.memory.budget.is_some() || options.isas.iter().any(|isa| isa.class == Class::Microcontroller);
    let optimize =
        if keeps_size || is_small && matches!(problem.op, Op::Forest(_)) { Optimize::Size } else { options.optimize };
    let estimated = || Choice { algorithm: candidates(problem, optimize)[0], tile: None };
    tuned.filter(|choice| choice.suits(problem, options.optimize)).copied().unwrap_or_else(estimated)
}

/// Before steps are cut or scheduled, since it changes their workspaces.
pub fn mark_small_weights(program: &mut Program, options: &Options) {
    if options.isas.iter().all(|isa| isa.multiply(ElementType::I16).is_none()) {
        return;
    }
    let mut run = std::mem::take(&mut program.run);
    let mut mark = |compute: &mut Compute| {
        if let [x, view, ..] = &compute.inputs[..]
            && (compute.is_product() && [x.ty, view.ty] == [ElementType::I8; 2])
            && let Some(weights) = program.constant(view).filter(|weights| !weights.is_trained())
            && !compute.problem(program).is_depthwise()
        {
            let axis = if compute.op == Op::MatMul { view.at.rank() - 1 } else { 0 };
            compute.has_small_weights =
                Extremes::of_channels(weights.bytes(), &view.at, axis).all(|channel| channel.are_small_around(0));
        }
    };
    run.iter_mut().for_each(|step| step.computes_mut(&mut mark));
    program.run = run;
}

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    // A swapped table is loaded row by row, and panels would take sixteen times the room.
    if options.memory.swap.is_none() {
        program.tied = crate::tied::pairs(program);
    }
    let (mut reset, mut run) = (std::mem::take(&mut program.reset), std::mem::take(&mut program.run));
    for (steps, isas) in [(&mut run, &options.isas[..]), (&mut reset, &[Isa::Portable])] {
        give_workspaces(program, steps, &mut |program, compute| {
            let id = compute.kernel.unwrap_or_else(|| program.kernels.kernel(compute.problem(program), isas, options));
            compute.kernel = Some(id);
            program.kernels[id].workspace_bytes
        });
    }
    (program.reset, program.run) = (reset, run);
    Ok(())
}

/// All that the planner needs of this pass.
pub fn only_workspaces(program: &mut Program, known: &mut Workspaces, options: &Options) {
    let mut run = std::mem::take(&mut program.run);
    workspaces_of(program, &mut run, known, options);
    program.run = run;
}

/// The same for some steps. They keep these workspaces when their kernels are chosen.
pub fn workspaces_of(program: &mut Program, steps: &mut [Step], known: &mut Workspaces, options: &Options) {
    give_workspaces(program, steps, &mut |program, compute| match compute.kernel {
        Some(id) => program.kernels[id].workspace_bytes,
        None => known.bytes(compute.problem(program), options),
    });
}

pub type Need<'a> = &'a mut dyn FnMut(&mut Program, &mut Compute) -> usize;

pub fn give_workspaces(program: &mut Program, steps: &mut [Step], need: Need) {
    for step in steps {
        match step {
            // All parts are one step to the planner, so the calls of one part share a bag.
            Step::Parallel(parts) => parts.iter_mut().for_each(|part| share_workspace(program, part, need)),
            Step::Compute(_) => share_workspace(program, std::slice::from_mut(step), need),
            _ => step.sequences_mut().into_iter().for_each(|inner| give_workspaces(program, inner, need)),
        }
    }
}

fn share_workspace(program: &mut Program, steps: &mut [Step], need: Need) {
    let mut shared = None;
    let mut give = |compute: &mut Compute| {
        let bytes = need(program, compute);
        if compute.workspace.is_some() {
            return;
        }
        compute.workspace = (bytes > 0).then(|| {
            let id = *shared.get_or_insert_with(|| {
                let name = compute.kernel.map_or(String::new(), |id| program.kernels[id].kernel.name.clone());
                program.add_bag(Bag { name, role: Role::Workspace, bytes, home: Home::Arena })
            });
            program.bags.entry(id).and_modify(|bag| bag.bytes = bytes.max(bag.bytes));
            View::new(id, ElementType::U8, Strided::row_major(&[bytes]))
        });
    };
    steps.iter_mut().for_each(|step| step.computes_mut(&mut give));
}
