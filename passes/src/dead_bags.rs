//! Drops every bag that no output or state needs, with the steps that only fill it: weights that were packed,
//! tensors that became rings or moved into another's bag, and whatever a loop carries for nobody.

use crate::Options;
use crate::program::{Access, BagId, Program, Step};
use modelc_ir::Result;
use modelc_loops::SizeAction;
use std::collections::BTreeSet;

pub fn run(program: &mut Program, _: &Options) -> Result<()> {
    let mut needed: BTreeSet<BagId> = program.outputs.iter().chain(&program.states).map(|port| port.view.bag).collect();
    needed.extend(program.sizes.bag);
    // A loop's body may need what a later step of it fills, so go round until nothing new is needed.
    let mut known = 0;
    while needed.len() > std::mem::replace(&mut known, needed.len()) {
        mark(&program.run, &mut needed);
    }
    sweep(&mut program.run, &needed);
    let mut kept: BTreeSet<BagId> = program.inputs.iter().map(|port| port.view.bag).chain(needed).collect();
    for step in program.reset.iter().chain(&program.run) {
        step.views(&mut |view, _| kept.extend([view.bag]));
    }
    program.bags.retain(|id, _| kept.contains(id));
    Ok(())
}

fn is_needed(step: &Step, needed: &BTreeSet<BagId>) -> bool {
    let checks_sizes = |step: &Step| matches!(step, Step::Size(action) if !matches!(action, SizeAction::Store { .. }));
    let mut found = step.swaps() || step.any(&checks_sizes);
    step.views(&mut |view, access| found |= access == Access::Write && needed.contains(&view.bag));
    found
}

fn mark(steps: &[Step], needed: &mut BTreeSet<BagId>) {
    for step in steps.iter().rev() {
        if is_needed(step, needed) {
            step.own_views(&mut |view, access| needed.extend((access == Access::Read).then_some(view.bag)));
            step.sequences().into_iter().for_each(|inner| mark(inner, needed));
        }
    }
}

fn sweep(steps: &mut Vec<Step>, needed: &BTreeSet<BagId>) {
    steps.retain(|step| is_needed(step, needed));
    steps.iter_mut().flat_map(Step::sequences_mut).for_each(|inner| sweep(inner, needed));
}
