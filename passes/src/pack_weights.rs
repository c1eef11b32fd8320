//! Reorders and transforms constant weights for the kernel that reads them.

use crate::Options;
use crate::program::{Bag, Home, Program, View};
use crate::tied::are_kin;
use modelc_ir::limits::Allowance;
use modelc_ir::{Error, Op, Result, Strided, Tensor};
use modelc_loops::PANEL;
use std::collections::HashMap;

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    let (mut packed, mut tables, mut counted) = (HashMap::new(), Vec::new(), Vec::new());
    let stored = program.bags.values().filter(|bag| matches!(bag.home, Home::Constant(_))).map(|bag| bag.bytes).sum();
    let (allowance, mut fits) = (Allowance::for_weights(stored), true);
    let mut uses = HashMap::<_, usize>::new();
    for step in program.run.iter().chain(&program.reset) {
        step.views(&mut |view, _| *uses.entry(view.bag).or_default() += 1);
    }
    let (count, mut steps) = (program.run.len(), std::mem::take(&mut program.run));
    let mut tied_tables = HashMap::new();
    // Tables come first, since products may share their panels.
    for (takes_tables, number) in [true, false].into_iter().flat_map(|first| (0..count).map(move |n| (first, n))) {
        steps[number].computes_mut(&mut |compute| {
            if matches!(compute.op, Op::Gather { .. }) != takes_tables {
                return;
            }
            let entry = &program.kernels[compute.kernel.expect("kernels are chosen first")];
            let Some(packing) = entry.problem.packing(entry.choice.algorithm, &options.isas) else { return };
            let (weights, narrow) = (&mut compute.inputs[entry.problem.weights()], entry.problem.narrow());
            // The rows of a swapped table arrive packed.
            if program.constant(weights).is_none() {
                return;
            }
            let key = (weights.bag, weights.at.span().start as usize, packing);
            // A view can repeat a weight without end.
            let is_forest = matches!(compute.op, Op::Forest(_));
            fits = fits && (is_forest || packed.contains_key(&key) || allowance.spend(key.2.elements()));
            if !fits {
                return;
            }
            let view = packed.entry(key).or_insert_with_key(|(bag, start, packing)| {
                let source = program.constant(weights).expect("only constants are packed");
                let tensor = packing.apply(source, *start).derived((start, packing), [source]);
                let tied = match narrow {
                    Some(form) => part_of(&tables, &tensor, form.panel_bytes(), *start / PANEL),
                    None => {
                        program.tied.get(bag).and_then(|table| columns_of(tied_tables.get(table)?, weights, &tensor))
                    }
                };
                // The sizes of a list each have their own bags, whose equal contents are stored once.
                let (entry, bytes) = ((takes_tables, tensor.clone()), tensor.len() * tensor.ty().bytes());
                if (narrow.is_some() || weights.ty.bytes() == 1) && !counted.contains(&entry) {
                    counted.push(entry);
                    program.narrowed.float_bytes += weights.at.len().min(weights.at.span().len()) * size_of::<f32>();
                    program.narrowed.bytes += if tied.is_some() { 0 } else { bytes };
                }
                if let Some(tied) = tied {
                    return tied;
                }
                let (at, source) = (Strided::row_major(&[tensor.len()]), &program.bags[bag]);
                let (name, role, home) = (source.name.clone(), source.role, Home::Constant(tensor.clone()));
                let view = View::new(program.add_bag(Bag { name, role, bytes, home }), tensor.ty(), at);
                match narrow.filter(|_| takes_tables) {
                    Some(_) => tables.push((view.clone(), tensor)),
                    None => tied_tables.extend(takes_tables.then(|| (*bag, (view.clone(), weights.at.dims[0])))),
                }
                view
            });
            let source = std::mem::replace(weights, view.clone()).bag;
            let left = uses.entry(source).and_modify(|uses| *uses -= 1).or_default();
            // A swapped table is read later, through no view.
            if *left == 0 && options.memory.swap.is_none() {
                program.forget_contents(source);
            }
        });
    }
    program.run = steps;
    fits.then_some(()).ok_or_else(|| Error("packing its repeated weights passes the limit on constant folding".into()))
}

/// The same in a packed table of floats with so many rows, if the weights are columns of its transpose.
fn columns_of((table, rows): &(View, usize), weights: &View, panels: &Tensor) -> Option<View> {
    let (&[.., depth, columns], &[.., down, 1]) = (&weights.at.dims[..], &weights.at.strides[..]) else { return None };
    let (first, width) = (weights.at.offset as usize, panels.dims()[1] / depth);
    let is_a_run =
        down == *rows as isize && first + columns <= *rows && panels.len() == columns.div_ceil(width) * width * depth;
    let is_whole = first.is_multiple_of(width) && table.at.len() == rows.next_multiple_of(width) * depth;
    (is_a_run && is_whole).then(|| table.with(table.at.narrowed(0, first * depth, panels.len())))
}

/// Where a narrow table already holds these panels, as an embedding does those of the last layer that is tied to it.
/// Threads divide that layer, so they may be any run of its panels. Trained ones are sought at panel `own` alone.
fn part_of(tables: &[(View, Tensor)], panels: &Tensor, panel_bytes: usize, own: usize) -> Option<View> {
    tables.iter().filter(|(_, table)| table.ty() == panels.ty() && are_kin(table, panels)).find_map(|(view, table)| {
        let mut starts =
            (0..table.len()).step_by(panel_bytes).filter(|&at| !panels.is_trained() || at == own * panel_bytes);
        let start = starts.find(|&at| table.bytes()[at..].starts_with(panels.bytes()))?;
        Some(view.with(view.at.narrowed(0, start, panels.len())))
    })
}
