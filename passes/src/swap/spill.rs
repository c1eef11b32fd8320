//! Moves activations and states to the device while they wait, where the budget needs their room.

use super::add_room;
use crate::assign_bags::fill;
use crate::program::{Access, Bag, BagId, Home, Program, Step, Transfer, View};
use modelc_ir::{ElementType, Origin, Result, Role, Scalar, Strided};
use modelc_loops::{Module, TransferKind};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A smaller bag is not worth a transfer.
const LEAST_BYTES: usize = 256;

/// Steps of a run that do not mention a bag which is alive.
#[derive(Clone)]
pub struct Gap {
    bag: BagId,
    bytes: usize,
    steps: Range<usize>,
    /// It is before a state's first use or after its last. A state that leaves the arena at all does so between runs.
    is_outer: bool,
}

fn accesses(step: &Step) -> BTreeMap<BagId, bool> {
    let mut is_written = BTreeMap::new();
    step.views(&mut |view, access| *is_written.entry(view.bag).or_default() |= access != Access::Read);
    is_written
}

pub fn gaps(program: &Program) -> Vec<Gap> {
    let mut uses: BTreeMap<BagId, Vec<usize>> = BTreeMap::new();
    for (number, step) in program.run.iter().enumerate() {
        accesses(step).into_keys().for_each(|bag| uses.entry(bag).or_default().push(number));
    }
    let mut gaps = Vec::new();
    for (bag, uses) in uses {
        let Bag { bytes, role, ref home, .. } = program.bags[&bag];
        let is_state = program.states.iter().any(|port| port.view.bag == bag);
        let is_port = program.inputs.iter().chain(&program.outputs).any(|port| port.view.bag == bag);
        if *home != Home::Arena || bytes < LEAST_BYTES || is_port || !(is_state || role == Role::Activation) {
            continue;
        }
        let inner = uses.windows(2).map(|pair| (pair[0] + 1..pair[1], false)).filter(|(steps, _)| !steps.is_empty());
        let outer = [0..uses[0], uses[uses.len() - 1] + 1..program.run.len()].map(|steps| (steps, true));
        let all = inner.chain(outer.into_iter().filter(|_| is_state));
        gaps.extend(all.map(|(steps, is_outer)| Gap { bag, bytes, steps, is_outer }));
    }
    gaps
}

/// The gaps that bring the steps' needs down to the target, or as near as they can, and the largest need then.
pub fn choose(gaps: &[Gap], needs: &[usize], target: usize) -> (Vec<Gap>, usize) {
    let (mut left, mut chosen, mut needs) = (gaps.to_vec(), Vec::new(), needs.to_vec());
    loop {
        let (peak, most) = needs.iter().copied().enumerate().max_by_key(|&(_, need)| need).unwrap_or_default();
        let excess = most.saturating_sub(target);
        // The smallest that is enough, or else the largest.
        let helping = left.iter().filter(|gap| excess > 0 && gap.steps.contains(&peak));
        let Some(best) = helping.min_by_key(|gap| (gap.bytes < excess, gap.bytes.abs_diff(excess))).cloned() else {
            return (chosen, most);
        };
        for gap in left.extract_if(.., |gap| gap.bag == best.bag && (gap.is_outer || gap.steps == best.steps)) {
            needs[gap.steps.clone()].iter_mut().for_each(|need| *need -= gap.bytes);
            chosen.push(gap);
        }
    }
}

fn rename(step: &mut Step, old: BagId, new: BagId) {
    step.views_mut(&mut |view| view.bag = if view.bag == old { new } else { view.bag });
}

/// Each stretch between a bag's gaps gets a bag of its own.
pub fn apply(program: &mut Program, gaps: &[Gap]) -> Result<()> {
    let (count, mut is_stored) = (program.run.len(), None);
    let (mut before, mut after) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for bag in gaps.iter().map(|gap| gap.bag).collect::<BTreeSet<_>>() {
        let Bag { name, bytes, .. } = program.bags[&bag].clone();
        let (origin, state) = (Origin::of(&name), program.states.iter().position(|port| port.view.bag == bag));
        let offset = program.swapped.spill_bytes.next_multiple_of(Module::ALIGNMENT);
        program.swapped.spill_bytes = offset + bytes;
        program.swapped.spilled.push((name.clone(), if state.is_some() { "persistent" } else { "call-lived" }, bytes));
        let uses: Vec<_> =
            (0..count).filter_map(|number| Some((number, *accesses(&program.run[number]).get(&bag)?))).collect();
        let is_joined = |last: &(usize, bool), next: &(usize, bool)| {
            !gaps.iter().any(|gap| gap.bag == bag && gap.steps == (last.0 + 1..next.0))
        };
        for stretch in uses.chunk_by(is_joined) {
            let (first, last) = (stretch[0].0, stretch[stretch.len() - 1].0);
            let room = add_room(program, &name, Role::Activation, bytes);
            stretch.iter().for_each(|&(number, _)| move_to(program, number, bag, room.bag));
            let transfer = |kind| Transfer::step(kind, offset, &room, &origin);
            let is_changed = stretch.iter().any(|&(_, is_written)| is_written);
            if first > uses[0].0 {
                before[first].push(transfer(TransferKind::Reload));
            } else if let Some(state) = state {
                // A reset only clears the flag. The next run gives the state its initial value, and reads nothing.
                let flag = is_stored.get_or_insert_with(|| add_room(program, "states are stored", Role::State, 8));
                let mut no: Vec<_> = program.reset.extract_if(.., |step| accesses(step).contains_key(&bag)).collect();
                no.iter_mut().for_each(|step| rename(step, bag, room.bag));
                no.extend((!is_changed).then(|| transfer(TransferKind::WriteBack)));
                before[first].push(Step::If { condition: scalar(flag), yes: vec![transfer(TransferKind::Reload)], no });
                // Its port keeps its type and shape, over no storage of its own.
                let view = &mut program.states[state].view;
                (view.bag, view.at.strides) = (flag.bag, vec![0; view.at.rank()]);
                program.swapped.states.push(state);
            }
            if is_changed && (state.is_some() || last < uses[uses.len() - 1].0) {
                after[last].push(transfer(TransferKind::WriteBack));
            }
        }
    }
    let places = before.into_iter().zip(std::mem::take(&mut program.run)).zip(after);
    program.run = places.flat_map(|((before, step), after)| before.into_iter().chain([step]).chain(after)).collect();
    if let Some(flag) = &is_stored {
        fill(&mut program.reset, Scalar::from(0u8), scalar(flag), &Origin::default())?;
        fill(&mut program.run, Scalar::from(1u8), scalar(flag), &Origin::default())?;
    }
    Ok(())
}

fn scalar(room: &View) -> View {
    View::new(room.bag, ElementType::U8, Strided::row_major(&[]))
}

/// Has one step of the run use the new bag, also where it writes rows over another's.
fn move_to(program: &mut Program, number: usize, old: BagId, new: BagId) {
    let mentioned = accesses(&program.run[number]);
    let is_here = |bag: BagId| mentioned.contains_key(&bag);
    for overlay in program.overlays.iter_mut().filter(|overlay| is_here(overlay.lower) && is_here(overlay.upper)) {
        [&mut overlay.lower, &mut overlay.upper].into_iter().filter(|bag| **bag == old).for_each(|bag| *bag = new);
    }
    rename(&mut program.run[number], old, new);
}
