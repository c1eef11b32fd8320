//! Proves that no two live bags overlap. It shares no code with the planner, and runs in every build.

use super::Plan;
use super::pool::Tenancy;
use modelc_ir::{Error, Result};
use std::collections::BTreeMap;

pub fn no_overlaps(tenancies: &[Tenancy], plan: &Plan) -> Result<()> {
    let occupied = tenancies.iter().filter(|tenancy| tenancy.bytes > 0);
    // At one step, arrivals come before departures.
    let mut events: Vec<_> =
        occupied.flat_map(|tenancy| [(tenancy.first, false, tenancy), (tenancy.last, true, tenancy)]).collect();
    events.sort_by_key(|&(step, leaves, _)| (step, leaves));
    let mut live: BTreeMap<usize, &Tenancy> = BTreeMap::new();
    for (step, leaves, tenancy) in events {
        let start = plan.offsets[&tenancy.bag];
        let fault = |what: String| Err(Error(format!("modelc has a fault in its planner: {} {what}", tenancy.bag)));
        if leaves {
            live.remove(&start);
            continue;
        }
        if start + tenancy.bytes > plan.bytes {
            return fault("ends past the arena".into());
        }
        if let Some((offset, other)) = live.range(..start + tenancy.bytes).next_back()
            && offset + other.bytes > start
        {
            return fault(format!("overlaps {} at step {step}", other.bag));
        }
        live.insert(start, tenancy);
    }
    Ok(())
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
            no_overlaps(
                &tenancies,
                &Plan { offsets: [(BagId(0), 50), (BagId(1), offset)].into(), bytes: 200, lower_bound_bytes: 0 },
            )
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
