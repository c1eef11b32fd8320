//! The passes that differ for the GPU. Its threads take the place of schedules and blocks, so it needs few.

use crate::choose_kernels::give_workspaces;
use crate::program::{Bag, Compute, Home, Program, View};
use crate::{Options, plan_memory, sizes};
use modelc_ir::{Error, Op, Result, Strided, Tensor};
use modelc_kernels::{Algorithm, Choice, Generated, Problem, gpu};
use modelc_loops::{Grid, KernelId};
use std::collections::HashMap;

/// Bags start at multiples of this many bytes: a line of the GPU's cache.
pub const LINE_BYTES: usize = 128;

/// Stores the constant weights of products in the order that their kernel and the libraries read best.
pub fn pack_weights(program: &mut Program, _: &Options) -> Result<()> {
    let (mut steps, mut packed) = (std::mem::take(&mut program.run), HashMap::new());
    for step in &mut steps {
        step.computes_mut(&mut |compute| {
            if let Some(nodes) = problem(compute, program).packing(Algorithm::Direct, &[]) {
                let leaves = &mut compute.inputs[1];
                let source = program.constant(leaves).expect("leaves are constant");
                let tables = nodes.apply(source, leaves.at.span().start as usize);
                let (at, Bag { name, role, .. }) = (Strided::row_major(tables.dims()), &program.bags[&leaves.bag]);
                let bag =
                    Bag { name: name.clone(), role: *role, bytes: tables.bytes().len(), home: Home::Constant(tables) };
                *leaves = View::new(program.add_bag(bag), leaves.ty, at);
            }
            let Some(layout) = gpu::weight_layout(&problem(compute, program)) else { return };
            let weights = &mut compute.inputs[1];
            let Some(tensor) = program.constant(weights).cloned() else { return };
            // What is broadcast is stored once.
            let repeats =
                (0..weights.at.rank()).filter(|&axis| weights.at.strides[axis] == 0 && !weights.at.is_empty());
            let distinct = repeats.fold(weights.at.clone(), |at, axis| at.narrowed(axis, 0, 1));
            let at = Strided::dense(&distinct.dims, &layout);
            if at.strides == distinct.strides || at.is_empty() {
                return;
            }
            let bag =
                *packed.entry((weights.bag, distinct.transposed(&layout.0))).or_insert_with_key(|(source, from)| {
                    let (tensor, source) = (gathered(&tensor, from).derived(from, [&tensor]), &program.bags[source]);
                    let (name, role, bytes) = (source.name.clone(), source.role, tensor.bytes().len());
                    program.add_bag(Bag { name, role, bytes, home: Home::Constant(tensor) })
                });
            *weights = View::new(bag, weights.ty, at.broadcast(&weights.at.dims));
        });
    }
    program.run = steps;
    Ok(())
}

/// The elements of a view of the tensor, in row-major order.
fn gathered(tensor: &Tensor, view: &Strided) -> Tensor {
    let (size, source, last) = (tensor.ty().bytes(), &tensor.bytes()[..], view.rank() - 1);
    let starts = (0..last).fold(vec![view.offset], |outer, axis| {
        outer
            .iter()
            .flat_map(|base| (0..view.dims[axis] as isize).map(move |i| base + i * view.strides[axis]))
            .collect()
    });
    let mut bytes = Vec::with_capacity(view.len() * size);
    for start in starts {
        for i in 0..view.dims[last] as isize {
            let at = (start + i * view.strides[last]) as usize * size;
            bytes.extend_from_slice(&source[at..at + size]);
        }
    }
    Tensor::from_bytes(tensor.ty(), view.dims.clone(), bytes).expect("it has the view's size")
}

/// Weights are operands like any other here, and only a forest is packed as on a processor.
fn problem(compute: &Compute, program: &Program) -> Problem {
    let mut problem = compute.problem(program);
    if !matches!(problem.op, Op::Forest(_)) {
        problem.inputs.iter_mut().for_each(|input| (input.constant, input.narrow) = (false, None));
    }
    problem
}

/// Every bag of that size is aligned, so it depends on where in its bag the view starts, on every trip of every loop.
fn is_aligned(view: &View) -> bool {
    let (start, is_whole) =
        (view.start(), |elements: isize| (elements.unsigned_abs() * view.ty.bytes()).is_multiple_of(Grid::ALIGNMENT));
    view.operand().span() * view.ty.bytes() >= Grid::ALIGNMENT
        && is_whole(start.constant)
        && start.terms.iter().all(|&(_, by)| is_whole(by))
}

/// Equal problems share their functions and, in the generated code, their descriptors and their algorithm.
pub fn choose_kernels(program: &mut Program, options: &Options) -> Result<()> {
    let (mut reset, mut run) = (std::mem::take(&mut program.reset), std::mem::take(&mut program.run));
    let (mut known, mut refusal, isa) = (HashMap::<_, KernelId>::new(), None, options.isas[0]);
    for steps in [&mut run, &mut reset] {
        give_workspaces(program, steps, &mut |program, compute| {
            let problem = problem(compute, program);
            if let Some(what) = problem.unfollowed().filter(|_| problem.window().is_some()) {
                refusal = Some(sizes::refusal(&compute.origin, what, &program.sizes.declared));
                return 0;
            }
            let matters = compute.is_product() || matches!(compute.op, Op::Attention(_));
            let aligned: Vec<_> = compute.tensors().map(|view| matters && is_aligned(view)).collect();
            let id = *known.entry((problem, aligned)).or_insert_with_key(|(problem, aligned)| {
                let gpu::Ways { functions, routines, workspace_bytes } = gpu::generate(problem, isa, aligned);
                if functions.iter().flat_map(|function| &function.grid).any(|grid| grid.blocks > i32::MAX as usize) {
                    refusal = Some(Error(format!("node \"{}\" is too large for one launch on a GPU", compute.origin)));
                }
                let variants = functions.into_iter().map(|function| (isa, function)).collect();
                program.kernels.add(problem, Choice::default(), Generated { variants, workspace_bytes }, routines)
            });
            compute.kernel = Some(id);
            program.kernels[id].workspace_bytes
        });
    }
    (program.reset, program.run) = (reset, run);
    refusal.map_or(Ok(()), Err)
}

/// The usual planner. It puts bags end to end, so it aligns those whose sizes are whole lines.
pub fn plan_memory(program: &mut Program, options: &Options) -> Result<()> {
    let in_arena = program.bags.values_mut().filter(|bag| bag.home == Home::Arena);
    in_arena.for_each(|bag| bag.bytes = bag.bytes.next_multiple_of(LINE_BYTES));
    plan_memory::run(program, options)?;
    match program.plan.offsets.iter().find(|(_, offset)| !offset.is_multiple_of(Grid::ALIGNMENT)) {
        Some((bag, offset)) => {
            Err(Error(format!("modelc has a fault: {bag} is at {offset}, which the GPU cannot take")))
        }
        None => Ok(()),
    }
}
