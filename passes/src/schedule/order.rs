//! Orders the steps of each sequence so that the most bytes alive at once are as few as a beam search can make them.
//!
//! The model's own order stays unless another is clearly better, since it tends to keep a tensor in the cache.

use crate::plan_memory::{self, Tenancy, moments};
use crate::program::{Access, BagId, Program, Step};
use crate::reuse_bags::overwrites_safely;
use modelc_ir::Result;
use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};

/// The beam's width times the steps of the sequence.
const EFFORT: usize = 6000;
const WIDTHS: std::ops::RangeInclusive<usize> = 2..=48;
/// Of the steps that are ready, only so many of the earliest are tried, and those that free memory.
const MOST_TRIED: usize = 12;

/// The search ends without a result after this many looks at a step, and as many again for each 65,536 steps.
const MOST_LOOKS: usize = 1 << 24;

/// A bag that comes or goes within the sequence.
struct Guest {
    bytes: usize,
    users: Vec<usize>,
    arrives: bool,
    leaves: bool,
}

#[derive(Default)]
struct Task {
    after: Vec<usize>,
    before: Vec<usize>,
    guests: Vec<usize>,
    /// Pairs of guests: the second can take over the bytes of the first.
    in_place: Vec<(usize, usize)>,
}

struct Tasks {
    tasks: Vec<Task>,
    guests: Vec<Guest>,
    looks: Cell<usize>,
}

/// Some steps in an order.
#[derive(Clone)]
struct Prefix {
    order: Vec<usize>,
    done: Vec<bool>,
    ready: Vec<usize>,
    alive: usize,
    peak: usize,
    /// The same for all orders of the same steps.
    hash: u64,
}

pub fn for_least_memory(program: &mut Program) -> Result<()> {
    let tenancies = plan_memory::tenancies(program)?.into_iter().map(|tenancy| (tenancy.bag, tenancy)).collect();
    reorder(&mut program.run, 1, &tenancies);
    Ok(())
}

/// Gives the moment after the steps.
fn reorder(steps: &mut Vec<Step>, first: usize, tenancies: &BTreeMap<BagId, Tenancy>) -> usize {
    let mut end = first;
    for step in steps.iter_mut() {
        step.sequences_mut().into_iter().fold(end + 1, |first, inner| reorder(inner, first, tenancies));
        end += moments(step);
    }
    if let Some(order) = Tasks::of(steps, first..end, tenancies).better_order() {
        *steps = order.into_iter().map(|number| steps[number].clone()).collect();
    }
    end
}

impl Tasks {
    fn of(steps: &[Step], moments: std::ops::Range<usize>, tenancies: &BTreeMap<BagId, Tenancy>) -> Self {
        let (mut tasks, mut guests) = (Vec::<Task>::new(), Vec::<Guest>::new());
        let mut numbers: BTreeMap<BagId, usize> = BTreeMap::new();
        // For each bag, its last writer and the readers since.
        let (mut history, mut fixed) = (BTreeMap::<BagId, (Option<usize>, Vec<usize>)>::new(), None);
        for (number, step) in steps.iter().enumerate() {
            let mut task = Task { after: fixed.into_iter().collect(), ..Task::default() };
            // More than its bags ties such a step to its place: sizes, or whatever the user's function does.
            if step.any(&|step| matches!(step, Step::Size(_) | Step::Extern { .. })) {
                task.after.extend(fixed.replace(number).unwrap_or(0)..number);
            }
            step.views(&mut |view, access| {
                let (writer, readers) = history.entry(view.bag).or_default();
                task.after.extend(*writer);
                if access == Access::Read {
                    readers.push(number);
                } else {
                    task.after.append(readers);
                    *writer = Some(number);
                }
                let Some(&Tenancy { bytes, first, last, .. }) = tenancies.get(&view.bag) else { return };
                let (arrives, leaves) = (moments.contains(&first), moments.contains(&last));
                if arrives || leaves {
                    let guest = *numbers.entry(view.bag).or_insert_with(|| {
                        guests.push(Guest { bytes, users: Vec::new(), arrives, leaves });
                        guests.len() - 1
                    });
                    if !task.guests.contains(&guest) {
                        task.guests.push(guest);
                        guests[guest].users.push(number);
                    }
                }
            });
            if let Step::Compute(compute) = step {
                let new = compute.outputs[0].bag;
                let pairs = compute.operands().filter(|old| overwrites_safely(compute, old.bag, new));
                task.in_place.extend(pairs.filter_map(|old| Some((*numbers.get(&old.bag)?, *numbers.get(&new)?))));
            }
            task.after.sort_unstable();
            task.after.dedup();
            task.after.retain(|&other| other != number);
            task.after.iter().for_each(|&other| tasks[other].before.push(number));
            tasks.push(task);
        }
        // What lives and dies inside one step is no concern of the order.
        tasks.iter_mut().for_each(|task| {
            task.guests.retain(|&n| !(guests[n].arrives && guests[n].leaves) || guests[n].users.len() > 1)
        });
        Self { tasks, guests, looks: Cell::new(0) }
    }

    fn count(&self, looks: usize) {
        self.looks.set(self.looks.get() + looks);
    }

    fn has_effort_left(&self) -> bool {
        self.looks.get() < MOST_LOOKS + self.tasks.len() * (MOST_LOOKS >> 16)
    }

    fn all(&self, steps: &[usize], test: impl Fn(usize) -> bool) -> bool {
        let failure = steps.iter().position(|&step| !test(step));
        self.count(failure.unwrap_or(steps.len()) + 4);
        failure.is_none()
    }

    /// The bytes that are alive during the step and after it, if it comes next.
    fn alive(&self, prefix: &Prefix, number: usize) -> (usize, usize) {
        let arrives = |n: usize| self.guests[n].arrives && self.all(&self.guests[n].users, |user| !prefix.done[user]);
        let leaves = |n: usize| {
            self.guests[n].leaves && self.all(&self.guests[n].users, |user| user == number || prefix.done[user])
        };
        let (task, bytes) = (&self.tasks[number], |&n: &usize| self.guests[n].bytes);
        let during = prefix.alive + task.guests.iter().filter(|&&n| arrives(n)).map(bytes).sum::<usize>();
        let is_reused = |(old, new): &&(usize, usize)| bytes(old) == bytes(new) && leaves(*old) && arrives(*new);
        let reused = task.in_place.iter().find(is_reused).map_or(0, |(old, _)| bytes(old));
        (during.saturating_sub(reused), during - task.guests.iter().filter(|&&n| leaves(n)).map(bytes).sum::<usize>())
    }

    fn append(&self, prefix: &mut Prefix, number: usize) {
        let (during, after) = self.alive(prefix, number);
        (prefix.peak, prefix.alive, prefix.done[number]) = (prefix.peak.max(during), after, true);
        prefix.hash ^= hash(number);
        prefix.order.push(number);
        prefix.ready.retain(|&other| other != number);
        let is_ready = |&&next: &&usize| self.all(&self.tasks[next].after, |other| prefix.done[other]);
        prefix.ready.extend(self.tasks[number].before.iter().filter(is_ready));
        prefix.ready.sort_unstable();
        // A prefix is copied before it grows.
        self.count(prefix.ready.len() + self.tasks.len() / 256);
    }

    fn better_order(&self) -> Option<Vec<usize>> {
        let count = self.tasks.len();
        let ready = (0..count).filter(|&number| self.tasks[number].after.is_empty()).collect();
        let alive = self.guests.iter().filter(|guest| !guest.arrives).map(|guest| guest.bytes).sum();
        let empty = Prefix { order: Vec::new(), done: vec![false; count], ready, alive, peak: alive, hash: 0 };
        let (mut given, mut has_choice) = (empty.clone(), false);
        for number in 0..count {
            has_choice |= given.ready.len() > 1;
            self.append(&mut given, number);
            self.has_effort_left().then_some(())?;
        }
        let enough = given.peak - given.peak / 64;
        let width = (EFFORT / count.max(1)).clamp(*WIDTHS.start(), *WIDTHS.end());
        let mut beam = Vec::from_iter(has_choice.then_some(empty));
        for _ in 0..count {
            let mut longer = Vec::new();
            for (parent, prefix) in beam.iter().enumerate() {
                self.has_effort_left().then_some(())?;
                let moves = prefix.ready.iter().map(|&number| (self.alive(prefix, number), number));
                let moves: Vec<_> = moves.filter(|((during, _), _)| *during < enough).collect();
                // A step that frees what it takes, and sets no new peak, is never better put off.
                let free =
                    moves.iter().position(|&((during, after), _)| during <= prefix.peak && after <= prefix.alive);
                let tried = moves.iter().enumerate().filter(|(position, ((_, after), _))| {
                    free.map_or(*position < MOST_TRIED || *after <= prefix.alive, |free| free == *position)
                });
                longer.extend(
                    tried.map(|(_, &((during, after), number))| (prefix.peak.max(during), after, parent, number)),
                );
            }
            // Half of the beam is for low peaks, and half for low burdens: a peak may be one that all orders have.
            let (mut seen, mut next) = (HashSet::new(), Vec::new());
            longer.sort_unstable();
            longer.retain(|&(.., parent, number)| seen.insert(beam[parent].hash ^ hash(number)));
            let by_peak = longer.len().min(width / 2);
            longer[by_peak..].sort_by_key(|&(_, after, ..)| after);
            for &(.., parent, number) in longer.iter().take(width) {
                let mut prefix = beam[parent].clone();
                self.append(&mut prefix, number);
                next.push(prefix);
            }
            beam = next;
        }
        beam.into_iter().next().map(|best| best.order)
    }
}

fn hash(number: usize) -> u64 {
    let mixed = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}
