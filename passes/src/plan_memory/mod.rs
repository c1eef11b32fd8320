//! Gives every bag in the arena its offset.

mod check;
mod placement;
mod pool;
mod rehearsal;
mod sweep;

pub use pool::Tenancy;

use crate::Options;
use crate::program::{BagId, Home, Plan, Program, Step};
use modelc_ir::{Result, Role};
use pool::{Lifespan, Request, TensorPool};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    let tenancies = tenancies(program)?;
    let place = |tenancies: &[Tenancy]| {
        let plan = placement::place(tenancies, &program.overlays, options.memory.budget.is_some());
        check::no_overlaps(program, tenancies, &plan).map(|()| plan)
    };
    program.plan = if options.memory.separate_scratch {
        let lasting = outliving_a_call(program);
        let (kept, passing): (Vec<_>, Vec<_>) =
            tenancies.into_iter().partition(|tenancy| lasting.contains(&tenancy.bag));
        Plan { scratch: Some(Box::new(place(&passing)?)), ..place(&kept)? }
    } else {
        place(&tenancies)?
    };
    Ok(())
}

/// The bags that the caller may look at between runs.
pub fn outliving_a_call(program: &Program) -> BTreeSet<BagId> {
    let ports = program.inputs.iter().chain(&program.outputs).chain(&program.states).map(|port| port.view.bag);
    let states = program.bags.iter().filter(|(_, bag)| bag.role == Role::State).map(|(&id, _)| id);
    ports.chain(states).collect()
}

/// How many moments the step takes. Its own comes first, then those of the steps inside, and a loop has one to end.
pub fn moments(step: &Step) -> usize {
    let inner = || step.sequences().into_iter().flatten().map(moments).sum::<usize>();
    match step {
        Step::Parallel(_) => 1,
        Step::Loop { .. } => 2 + inner(),
        _ => 1 + inner(),
    }
}

/// Inputs arrive at moment zero, the run's first step is moment one, and outputs are taken after its last.
pub fn tenancies(program: &Program) -> Result<Vec<Tenancy>> {
    let mut walk = Walk { program, pool: TensorPool::default(), clock: 0, loops: Vec::new() };
    for port in program.states.iter().chain(&program.inputs) {
        walk.request(port.view.bag, 0..=0)?;
    }
    walk.sequence(&program.run)?;
    let end = walk.clock + 1;
    for port in program.states.iter().chain(&program.outputs) {
        walk.request(port.view.bag, end..=end)?;
    }
    Ok(walk.pool.tenancies(&walk.loops))
}

/// Numbers the steps, and lets each request the bags that it uses.
struct Walk<'a> {
    program: &'a Program,
    pool: TensorPool,
    clock: usize,
    /// The steps of each loop, inner loops first.
    loops: Vec<RangeInclusive<usize>>,
}

impl Walk<'_> {
    fn request(&mut self, name: BagId, steps: RangeInclusive<usize>) -> Result<()> {
        let bag = &self.program.bags[&name];
        let lifespan = match bag.role {
            Role::State => Lifespan::Model,
            Role::Workspace => Lifespan::Step,
            _ => Lifespan::Call,
        };
        if bag.home == Home::Arena
            || self.program.has_spare_ports && matches!(bag.home, Home::Input(_) | Home::Output(_))
        {
            self.pool.request(name, Request { bytes: bag.bytes, lifespan, steps })
        } else {
            Ok(())
        }
    }

    fn sequence(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            self.clock += 1;
            let (first, mut bags) = (self.clock, Vec::new());
            if let Step::Parallel(_) = step {
                // Nothing is known of the order of the parts, so they are one step.
                step.views(&mut |view, _| bags.push(view.bag));
            } else {
                step.own_views(&mut |view, _| bags.push(view.bag));
                step.sequences().into_iter().try_for_each(|inner| self.sequence(inner))?;
            }
            let mut last = first;
            if let Step::Loop { .. } = step {
                self.clock += 1;
                last = self.clock;
                self.loops.push(first..=last);
                // Only bands leave rows for a later trip in a bag that nothing outside the loop uses.
                bags.extend(step.bands().flat_map(|band| band.tensors()).map(|view| view.bag));
            }
            bags.into_iter().try_for_each(|bag| self.request(bag, first..=last))?;
        }
        Ok(())
    }
}
