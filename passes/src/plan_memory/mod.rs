//! Gives every bag in the arena its offset.

mod check;
mod placement;
mod pool;

use crate::Options;
use crate::program::{BagId, Home, Program, Step};
use modelc_ir::{Result, Role};
use pool::{Lifespan, Request, TensorPool};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

#[derive(Default)]
pub struct Plan {
    pub offsets: BTreeMap<BagId, usize>,
    pub bytes: usize,
    /// The most bytes that are alive at one step.
    pub lower_bound_bytes: usize,
}

pub fn run(program: &mut Program, _: &Options) -> Result<()> {
    let mut walk = Walk { program, pool: TensorPool::default(), clock: 0, loops: Vec::new() };
    for port in &program.states {
        walk.request(port.view.bag, 0..=0)?;
    }
    walk.sequence(&program.run)?;
    let tenancies = walk.pool.tenancies(&walk.loops);
    let plan = placement::place(&tenancies);
    check::no_overlaps(&tenancies, &plan)?;
    program.plan = plan;
    Ok(())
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
        if bag.home == Home::Arena {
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
                last = self.clock;
                self.loops.push(first..=last);
                // Rings are the only bags that are first written in one trip and read in another.
                step.views(&mut |view, _| bags.extend(view.ring.map(|_| view.bag)));
            }
            bags.into_iter().try_for_each(|bag| self.request(bag, first..=last))?;
        }
        Ok(())
    }
}
