//! Keeps weights in a file, and pages them through the arena on a fixed schedule. Where the budget needs it, activations
//! and states leave the arena too.
//!
//! | policy | bags | loaded | written back |
//! |---|---|---|---|
//! | read-only | weights | before each use | never |
//! | temporary | workspaces, and activations that never wait | never | never |
//! | call-lived | activations that wait long | not before their first use | not after their last |
//! | persistent | states | before their first use, unless just reset | after a change |
//!
//! [`run`] looks at shapes alone, so a budget's search can try it. [`fill_pages`] comes once weights are packed.

mod cut;
mod fill;
mod pages;
mod pressure;
mod roll;
mod rows;
mod spill;
mod weights;

pub use fill::run as fill_pages;
pub use roll::roll_pieces;

use crate::choose_kernels::Workspaces;
use crate::outline::outline;
use crate::program::{Bag, Compute, Home, Program, Step, View};
use crate::{Budget, Options, dead_bags, plan_memory};
use modelc_ir::{ElementType, Result, Role, Strided};
use pressure::Pressure;
use spill::Gap;

/// How often the target is lowered, when the planner finds no place for what should fit.
const RETRIES: usize = 3;

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    within(program, options, &mut Workspaces::default(), options.memory.budget)
}

/// Under any budget it comes in the end to what it tries for [`Budget::Least`], so that figure can be asked for.
pub fn within(program: &mut Program, options: &Options, known: &mut Workspaces, budget: Option<Budget>) -> Result<()> {
    let Some(swapping) = options.memory.swap else { return Ok(()) };
    dead_bags::run(program, options)?;
    let Some(budget) = budget else { return pages::arrange(program, options, known, usize::MAX) };

    let (before, needs) = (program.clone(), pressure::least_needs(program, options, known)?);
    let ram_bytes = |program: &Program| options.memory.needed(&outline(program, options));
    let (overhead, limit) = (ram_bytes(program), if let Budget::Bytes(limit) = budget { limit } else { 0 });
    let mut least = usize::MAX;
    // Keeps the arrangement if it is the smallest so far, and gives its size.
    let mut attempt = |spills: &[Gap], target: usize| -> Result<usize> {
        let mut trial = before.clone();
        spill::apply(&mut trial, spills)?;
        pages::arrange(&mut trial, options, known, target)?;
        plan_memory::run(&mut trial, options)?;
        let bytes = ram_bytes(&trial);
        if bytes < least {
            (least, *program) = (bytes, Program { plan: Default::default(), ..trial });
        }
        Ok(bytes)
    };
    let gaps =
        Some(spill::gaps(&before)).filter(|gaps| swapping.may_spill && !spill::choose(gaps, &needs, 0).0.is_empty());
    for gaps in [Vec::new()].into_iter().chain(gaps) {
        let (floor, mut aim) = (spill::choose(&gaps, &needs, 0).1, limit.saturating_sub(overhead));
        for _ in 0..=RETRIES {
            if aim <= floor {
                break;
            }
            match attempt(&spill::choose(&gaps, &needs, aim).0, aim)?.saturating_sub(limit) {
                0 => return Ok(()),
                excess => aim = aim.saturating_sub(excess.max(aim / 64)),
            }
        }
        let spills = spill::choose(&gaps, &needs, floor).0;
        let mut bytes = attempt(&spills, floor)?;
        // The narrowest pieces everywhere are slow, but leave the planner the most freedom.
        if bytes > limit.max(overhead + floor + floor / 64) {
            bytes = attempt(&spills, 0)?;
        }
        if bytes <= limit {
            break;
        }
    }
    Ok(())
}

/// The least of the arena that a step's weights take while it runs, or in a stream while all of that does.
pub fn paged_bytes(program: &Program, options: &Options, compute: &Compute, is_streamed: bool) -> usize {
    let Some(step) = options.memory.swap.map(|_| Step::Compute(compute.clone())) else { return 0 };
    match is_streamed {
        true => weights::least_page(program, options, &step),
        false => rows::least_bytes(program, options, &step).unwrap_or_else(|| cut::least_page(program, options, &step)),
    }
}

/// A new bag in the arena, as bytes.
fn add_room(program: &mut Program, name: &str, role: Role, bytes: usize) -> View {
    let bag = program.add_bag(Bag { name: name.into(), role, bytes, home: Home::Arena });
    View::new(bag, ElementType::U8, Strided::row_major(&[bytes]))
}
