//! Proves that no two live bags overlap, except where rows are written over rows that nothing reads any more. It
//! shares no code with the planner or the scheduler, and runs in every build.

use super::pool::Tenancy;
use super::{Plan, rehearsal};
use crate::program::Program;
use modelc_ir::{Error, Result};

pub fn no_overlaps(program: &Program, tenancies: &[Tenancy], plan: &Plan) -> Result<()> {
    let fault = |what: String| Error(format!("modelc has a fault in its planner: {what}"));
    let mut arrivals: Vec<_> = tenancies.iter().filter(|tenancy| tenancy.bytes > 0).collect();
    arrivals.sort_by_key(|tenancy| tenancy.first);
    let (streams, mut live) = (rehearsal::streams(&program.run), Vec::<(usize, &Tenancy)>::new());
    for new in arrivals {
        let start = plan.offsets[&new.bag];
        if start + new.bytes > plan.bytes {
            return Err(fault(format!("{} ends past the arena", new.bag)));
        }
        live.retain(|(_, old)| old.last >= new.first);
        for &(offset, old) in
            live.iter().filter(|(offset, old)| *offset < start + new.bytes && start < offset + old.bytes)
        {
            let is_handed_over = old.first < new.first && old.last < new.last;
            let stream = streams.iter().find(|stream| is_handed_over && stream.moments == (new.first..=old.last));
            if !stream.is_some_and(|stream| stream.overwrites_only_the_finished((old.bag, offset), (new.bag, start))) {
                return Err(fault(format!("{} overlaps {} at step {}", new.bag, old.bag, new.first)));
            }
        }
        live.push((start, new));
    }
    match streams.iter().find_map(|stream| stream.misread()) {
        Some(bag) => Err(fault(format!("a row of {bag} is read where it is not"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::BagId;

    #[test]
    fn only_bags_that_share_both_time_and_space_are_faults() {
        let check = |first: usize, offset: usize| {
            let tenancies = [
                Tenancy { bag: BagId(0), bytes: 100, first: 1, last: 3 },
                Tenancy { bag: BagId(1), bytes: 50, first, last: 5 },
            ];
            let plan = Plan { offsets: [(BagId(0), 50), (BagId(1), offset)].into(), bytes: 200, ..Plan::default() };
            no_overlaps(&Program::default(), &tenancies, &plan)
        };
        for (first, offset, fine) in [
            (4, 60, true),
            (3, 60, false),
            (3, 0, true),
            (3, 1, false),
            (0, 149, false),
            (0, 150, true),
            (4, 151, false),
        ] {
            assert_eq!(check(first, offset).is_ok(), fine, "from step {first}, at {offset}");
        }
    }
}
