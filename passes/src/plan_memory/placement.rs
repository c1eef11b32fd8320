//! Places tenancies in the arena: greedily, in several orders, keeping the smallest result.

use super::Plan;
use super::pool::Tenancy;
use modelc_loops::Module;
use std::cmp::Reverse;

/// Small bags need not waste a cache line each.
fn alignment(bytes: usize) -> usize {
    bytes.next_power_of_two().min(Module::ALIGNMENT)
}

pub fn place(tenancies: &[Tenancy]) -> Plan {
    let mut by_start: Vec<usize> = (0..tenancies.len()).collect();
    by_start.sort_by_key(|&n| tenancies[n].first);
    // For each tenancy, those that are alive together with it; and the most bytes alive when it starts.
    let (mut rivals, mut pressure) = (vec![Vec::new(); tenancies.len()], vec![0; tenancies.len()]);
    let mut alive: Vec<usize> = Vec::new();
    for &n in &by_start {
        alive.retain(|&other| tenancies[other].last >= tenancies[n].first);
        alive.iter().for_each(|&other| rivals[other].push(n));
        rivals[n].extend(&alive);
        alive.push(n);
        let bytes: usize = alive.iter().map(|&other| tenancies[other].bytes).sum();
        alive.iter().for_each(|&other| pressure[other] = bytes.max(pressure[other]));
    }
    let length = |n: usize| tenancies[n].last - tenancies[n].first + 1;
    let priorities: [&dyn Fn(usize) -> (usize, usize); 5] = [
        &|n| (tenancies[n].bytes, length(n)),
        &|n| (pressure[n], tenancies[n].bytes),
        &|n| (pressure[n], length(n)),
        &|n| (tenancies[n].bytes.saturating_mul(length(n)), 0),
        &|_| (0, 0),
    ];
    let plans = priorities.map(|priority| {
        let mut order = by_start.clone();
        order.sort_by_key(|&n| Reverse(priority(n)));
        lowest_fit(tenancies, &rivals, &order)
    });
    let best = plans.into_iter().min_by_key(|plan| plan.bytes).expect("there are several orders");
    Plan { lower_bound_bytes: pressure.into_iter().max().unwrap_or(0), ..best }
}

fn lowest_fit(tenancies: &[Tenancy], rivals: &[Vec<usize>], order: &[usize]) -> Plan {
    let (mut offsets, mut plan) = (vec![None; tenancies.len()], Plan::default());
    for &n in order {
        let Tenancy { bag, bytes, .. } = tenancies[n];
        let mut taken: Vec<(usize, usize)> =
            rivals[n].iter().filter_map(|&other| Some((offsets[other]?, tenancies[other].bytes))).collect();
        taken.sort_unstable();
        let mut offset = 0;
        for (start, len) in taken {
            if offset + bytes <= start {
                break;
            }
            offset = offset.max((start + len).next_multiple_of(alignment(bytes)));
        }
        offsets[n] = Some(offset);
        plan.offsets.insert(bag, offset);
        plan.bytes = plan.bytes.max(offset + bytes);
    }
    plan
}
