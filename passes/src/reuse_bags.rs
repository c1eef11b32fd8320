//! Lets a step work in place: its output takes over the bag of an operand that dies there.

use crate::Options;
use crate::program::{Access, BagId, Compute, Home, Port, Program, Step, View};
use modelc_ir::{Op, Result, Role};
use std::collections::{BTreeSet, HashMap};

pub fn run(program: &mut Program, _: &Options) -> Result<()> {
    let mut steps = std::mem::take(&mut program.run);
    let bags = |ports: &[Port]| ports.iter().map(|port| port.view.bag).collect::<Vec<_>>();
    let (inputs, outputs) = (bags(&program.inputs), bags(&program.outputs));
    let everywhere = count_mentions(&steps, &[&inputs[..], &outputs].concat());
    let mut reuse = Reuse { program, everywhere, heirs: HashMap::new() };
    reuse.sequence(&mut steps, &inputs, &outputs, true);
    let Reuse { heirs, .. } = reuse;
    let overlaid = program.overlays.iter_mut().flat_map(|overlay| [&mut overlay.lower, &mut overlay.upper]);
    for bag in overlaid.chain(program.outputs.iter_mut().map(|port| &mut port.view.bag)) {
        *bag = heirs.get(bag).copied().unwrap_or(*bag);
    }
    program.run = steps;
    Ok(())
}

fn count_mentions(steps: &[Step], ports: &[BagId]) -> HashMap<BagId, usize> {
    let mut counts = HashMap::new();
    ports.iter().for_each(|&bag| *counts.entry(bag).or_default() += 1);
    steps.iter().for_each(|step| step.views(&mut |view, _| *counts.entry(view.bag).or_default() += 1));
    counts
}

struct Reuse<'a> {
    program: &'a Program,
    everywhere: HashMap<BagId, usize>,
    /// For each bag that was given up, the one that holds its tensors.
    heirs: HashMap<BagId, BagId>,
}

/// Whether the step reads each element of `old` only to compute the element of `new` at the same offset.
pub fn overwrites_safely(compute: &Compute, old: BagId, new: BagId) -> bool {
    let output = &compute.outputs[0];
    let elementwise = matches!(compute.op, Op::Map { .. } | Op::Softmax { .. } | Op::Normalize { .. });
    let in_step = |view: &View| {
        view.ty.bytes() == output.ty.bytes()
            && view.at.broadcast(&output.at.dims) == output.at
            && view.shift == output.shift
    };
    let fits = |view: &View, allowed: bool| view.bag != old || allowed && output.bag == new && in_step(view);
    compute.band.is_none()
        && compute.inputs.iter().all(|view| fits(view, elementwise))
        && compute.extras.iter().all(|view| fits(view, true))
        && compute.outputs.iter().all(|view| view.bag != old)
}

impl Reuse<'_> {
    /// Only bags that live wholly within the sequence take part, so no trip of a loop spoils one for the next.
    /// The caller fills `inputs` before it, and reads `outputs` after it.
    fn sequence(&mut self, steps: &mut Vec<Step>, inputs: &[BagId], outputs: &[BagId], may_reuse: bool) {
        let mut left = count_mentions(steps, &[inputs, outputs].concat());
        let is_local = |id: &BagId| {
            let bag = &self.program.bags[id];
            bag.home == Home::Arena
                && matches!(bag.role, Role::Activation | Role::Input)
                && left[id] == self.everywhere[id]
        };
        let local: BTreeSet<BagId> = left.keys().copied().filter(is_local).collect();
        let mut seen: BTreeSet<BagId> = inputs.iter().copied().collect();
        inputs.iter().for_each(|input| *left.get_mut(input).expect("counted") -= 1);
        for step in steps.iter_mut() {
            let (mut dying, mut born) = (Vec::new(), Vec::new());
            step.views(&mut |view, access| {
                let remaining = left.get_mut(&view.bag).expect("counted");
                *remaining -= 1;
                let (first, eligible) = (seen.insert(view.bag), local.contains(&view.bag) && view.ring.is_none());
                if eligible && access == Access::Write && first {
                    born.push(view.bag);
                } else if eligible && access == Access::Read && *remaining == 0 && !born.contains(&view.bag) {
                    dying.push(view.bag);
                }
            });
            let plain = match step {
                Step::Parallel(parts) => parts.iter().flatten().all(|step| matches!(step, Step::Compute(_))),
                _ => matches!(step, Step::Compute(_)),
            };
            if let (&[new], true) = (&born[..], plain && may_reuse) {
                let suits = |&old: &BagId| {
                    let mut safe = self.program.bags[&old].bytes == self.program.bags[&new].bytes;
                    step.computes(&mut |compute| safe &= overwrites_safely(compute, old, new));
                    safe
                };
                if let Some(old) = dying.into_iter().find(suits) {
                    self.heirs.insert(new, self.heirs.get(&old).copied().unwrap_or(old));
                }
            }
            let may_reuse = may_reuse && !matches!(step, Step::Parallel(_));
            step.sequences_mut().into_iter().for_each(|inner| self.sequence(inner, &[], &[], may_reuse));
            step.own_views_mut(&mut |view, _| view.bag = self.heirs.get(&view.bag).copied().unwrap_or(view.bag));
        }
        steps
            .retain(|step| !matches!(step, Step::Compute(copy) if copy.is_copy() && copy.inputs[0] == copy.outputs[0]));
    }
}
