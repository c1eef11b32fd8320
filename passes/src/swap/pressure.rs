//! How much of the arena each step needs before any page is added.

use super::{cut, rows, weights};
use crate::Options;
use crate::choose_kernels::Workspaces;
use crate::plan_memory::{moments, tenancies};
use crate::program::{Overlay, Program, Step, Trips};
use modelc_ir::{Result, Role};

/// The bytes of tensors that are alive at each moment, without workspaces.
pub struct Pressure(Vec<usize>);

impl Pressure {
    pub const FIRST_MOMENT: usize = 1;

    pub fn of(program: &Program) -> Result<Self> {
        let mut tenancies = tenancies(program)?;
        tenancies.retain(|tenancy| program.bags[&tenancy.bag].role != Role::Workspace);
        let mut live = vec![0; program.run.iter().map(moments).sum::<usize>() + 2];
        for tenancy in &tenancies {
            live[tenancy.first..=tenancy.last].iter_mut().for_each(|bytes| *bytes += tenancy.bytes);
        }
        for &Overlay { lower, upper, distance } in &program.overlays {
            let [lower, upper] = [lower, upper].map(|bag| tenancies.iter().find(|tenancy| tenancy.bag == bag));
            let Some((lower, upper)) = lower.zip(upper) else { continue };
            let shared = lower.bytes.saturating_sub(distance).min(upper.bytes);
            (lower.first.max(upper.first)..=lower.last.min(upper.last)).for_each(|moment| live[moment] -= shared);
        }
        Ok(Self(live))
    }

    /// The most while a step runs that begins at this moment.
    pub fn during(&self, step: &Step, first: usize) -> usize {
        self.0[first..first + moments(step)].iter().copied().max().unwrap_or(0)
    }
}

/// Whether the steps inside it can have pages of their own. A stream of rows would load them for every row.
pub fn can_page_inside(step: &Step) -> bool {
    matches!(step, Step::If { .. } | Step::Loop { .. }) && step.bands().next().is_none()
}

/// Whether it may run the steps inside more than once.
pub fn repeats(step: &Step) -> bool {
    matches!(step, Step::Loop { trips, .. } if !matches!(trips, Trips::If(_)))
}

/// For each step of a run, the least bytes that it can do with: tensors, a workspace and the smallest page.
pub fn least_needs(program: &Program, options: &Options, known: &mut Workspaces) -> Result<Vec<usize>> {
    let pressure = Pressure::of(program)?;
    Ok(needs(program, options, known, &pressure, &program.run, &mut { Pressure::FIRST_MOMENT }))
}

fn needs(
    program: &Program,
    options: &Options,
    known: &mut Workspaces,
    pressure: &Pressure,
    steps: &[Step],
    moment: &mut usize,
) -> Vec<usize> {
    let of_step = |step: &Step| {
        let (live, mut inner) = (pressure.during(step, *moment), *moment + 1);
        *moment += moments(step);
        if can_page_inside(step) && weights::any(program, step) {
            let sequences = step.sequences().into_iter();
            sequences
                .flat_map(|steps| needs(program, options, known, pressure, steps, &mut inner))
                .fold(live, usize::max)
        } else {
            live + rows::least_bytes(program, options, step)
                .unwrap_or_else(|| cut::least_bytes(program, options, known, step))
        }
    };
    steps.iter().map(of_step).collect()
}
