//! Gives every step that reads weights a page to find them in, and loads each page as early as there is room.

use super::pressure::{can_page_inside, repeats};
use super::rows::Lookup;
use super::weights::{self, Footprint};
use super::{Pressure, add_room, cut};
use crate::choose_kernels::Workspaces;
use crate::plan_memory::moments;
use crate::program::{Compute, Program, Step, Transfer, View};
use crate::{Options, choose_kernels};
use modelc_ir::{Origin, Result, Role};
use modelc_loops::{Module, TransferKind};
use std::ops::RangeInclusive;

/// Small weights come with those before them while they add no more than one part in this many. On their own, their
/// short steps would leave no time to load what follows.
const FOLLOWERS: usize = 8;

/// A step, or a piece of one.
struct Unit {
    step: Step,
    /// The pieces of one step have the same number.
    layer: usize,
    weights: usize,
    /// What is in the arena while it runs.
    used: usize,
}

struct Page {
    units: RangeInclusive<usize>,
    bytes: usize,
}

struct Pager<'a> {
    program: &'a mut Program,
    options: &'a Options,
    known: &'a mut Workspaces,
    pressure: Pressure,
    target: usize,
}

/// Gives the steps their workspaces too.
pub fn arrange(program: &mut Program, options: &Options, known: &mut Workspaces, target: usize) -> Result<()> {
    let (pressure, steps) = (Pressure::of(program)?, std::mem::take(&mut program.run));
    program.run =
        Pager { program, options, known, pressure, target }.sequence(steps, &mut { Pressure::FIRST_MOMENT })?;
    Ok(())
}

impl Pager<'_> {
    fn sequence(&mut self, steps: Vec<Step>, moment: &mut usize) -> Result<Vec<Step>> {
        let mut units = Vec::new();
        for (layer, step) in steps.into_iter().enumerate() {
            let first = *moment;
            *moment += moments(&step);
            self.add_units(&mut units, layer, step, first)?;
        }
        let pages = self.group(&units);
        Ok(self.schedule(units, &pages))
    }

    fn add_units(&mut self, units: &mut Vec<Unit>, layer: usize, mut step: Step, first: usize) -> Result<()> {
        let live = self.pressure.during(&step, first);
        let room = self.target.saturating_sub(live);
        if let Some(lookup) = Lookup::of(self.program, self.options, &step) {
            for batch in lookup.batches(self.program, self.options, room)? {
                units.extend(batch.loads.into_iter().map(|step| self.unit(step, layer, live + batch.bytes)));
                let weights = weights::least_page(self.program, self.options, &batch.gather);
                units.push(Unit { step: batch.gather, layer, weights, used: live + batch.bytes });
            }
        } else if can_page_inside(&step) && weights::any(self.program, &step) && !self.loads_once(&step, room) {
            let mut moment = first + 1;
            for inner in step.sequences_mut() {
                *inner = self.sequence(std::mem::take(inner), &mut moment)?;
            }
            units.push(Unit { step, layer, weights: 0, used: live });
        } else {
            let start = units.len();
            units.extend(
                cut::pieces(self.program, self.options, self.known, step, room)
                    .into_iter()
                    .map(|piece| self.unit(piece, layer, live)),
            );
            self.share_workspaces(&mut units[start..]);
        }
        Ok(())
    }

    /// Whether a loop can have all its weights in one page, rather than load them on every trip.
    fn loads_once(&mut self, step: &Step, room: usize) -> bool {
        repeats(step) && !step.any(&|step| Lookup::of(self.program, self.options, step).is_some()) && {
            let Footprint { page, workspace } = weights::footprint(self.program, self.options, self.known, step);
            page + workspace <= room
        }
    }

    fn unit(&mut self, mut step: Step, layer: usize, live: usize) -> Unit {
        let Footprint { page, workspace } = weights::footprint(self.program, self.options, self.known, &step);
        choose_kernels::workspaces_of(self.program, std::slice::from_mut(&mut step), self.known, self.options);
        Unit { step, layer, weights: page, used: live + workspace }
    }

    /// Pieces then differ in nothing but their offsets, and can be rolled into a loop.
    fn share_workspaces(&mut self, pieces: &mut [Unit]) {
        let Some((first, others)) = pieces.split_first_mut() else { return };
        let mut parts: Vec<Compute> = Vec::new();
        first.step.computes(&mut |compute| parts.push(compute.clone()));
        for piece in others {
            let mut parts = parts.iter();
            piece.step.computes_mut(&mut |compute| {
                if let Some(shared) = parts
                    .next()
                    .and_then(|part| part.workspace.clone())
                    .filter(|shared| compute.workspace.as_ref().is_some_and(|own| own.at == shared.at))
                {
                    self.program.bags.get_mut(&shared.bag).expect("a workspace has a bag").role = Role::Activation;
                    compute.workspace = Some(shared);
                }
            });
        }
    }

    fn group(&self, units: &[Unit]) -> Vec<Page> {
        let mut pages: Vec<Page> = Vec::new();
        for (number, unit) in units.iter().enumerate().filter(|(_, unit)| unit.weights > 0) {
            if let Some(page) = pages.last_mut() {
                let (first, bytes) =
                    (*page.units.start(), page.bytes.next_multiple_of(Module::ALIGNMENT) + unit.weights);
                let has_room = |unit: &Unit| !unit.step.swaps() && unit.used + 2 * bytes <= self.target;
                let is_small = bytes <= units[first].weights + units[first].weights / FOLLOWERS;
                if is_small && units[first..=number].iter().all(has_room) {
                    *page = Page { units: first..=number, bytes };
                    continue;
                }
            }
            pages.push(Page { units: number..=number, bytes: unit.weights });
        }
        pages
    }

    fn schedule(&mut self, mut units: Vec<Unit>, pages: &[Page]) -> Vec<Step> {
        let (mut before, mut after) = (vec![Vec::new(); units.len()], vec![None; units.len()]);
        // The rooms of this layer's pages, the one used last at the end. Its pieces take turns in two at most.
        let (mut rooms, mut previous) = (Vec::<View>::new(), 0);
        for Page { units: served, bytes } in pages {
            let (first, last) = (*served.start(), *served.end());
            if units[previous].layer != units[first].layer {
                rooms.clear();
            }
            let is_busy = |unit: &Unit| unit.step.swaps() || unit.used + bytes > self.target;
            let start = (previous..first).rev().take_while(|&number| !is_busy(&units[number])).last();
            let origin = origin_of(&units[first].step);
            let free = rooms.len().saturating_sub(usize::from(start.is_some()));
            let room = match rooms[..free].iter().rposition(|room| room.bytes() >= *bytes) {
                Some(position) => rooms.remove(position),
                None => add_room(self.program, &origin.to_string(), Role::Weight, *bytes),
            };
            units[start.unwrap_or(first)..=last].iter_mut().for_each(|unit| unit.used += room.bytes());
            let transfer = |kind| Transfer::step(kind, 0, &room, &origin);
            if let Some(start) = start {
                before[start].push(transfer(TransferKind::Start));
            }
            before[first].push(transfer(if start.is_some() { TransferKind::Wait } else { TransferKind::Load }));
            after[last] = Some(Step::Release(room.clone()));
            rooms.push(room);
            previous = first;
        }
        let places = before.into_iter().zip(units).zip(after);
        places.flat_map(|((before, unit), after)| before.into_iter().chain([unit.step]).chain(after)).collect()
    }
}

fn origin_of(step: &Step) -> Origin {
    let mut origin = if let Step::Extern { call, .. } = step { Origin::of(&call.node) } else { Origin::default() };
    step.computes(&mut |compute| origin = origin.merged(&compute.origin));
    origin
}
