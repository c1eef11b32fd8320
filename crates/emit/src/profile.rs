//! The numbers by which [`Options::profile`](crate::Options::profile) reports the calls and transfers of a run.

use modelc_loops::{Action, Call, Module, Transfer};
use std::collections::HashMap;

pub fn calls(actions: &[Action]) -> Vec<&Call> {
    picked(actions, |action| if let Action::Call(call) = action { Some(call) } else { None })
}

fn picked<T>(actions: &[Action], pick: fn(&Action) -> Option<&T>) -> Vec<&T> {
    let mut found = Vec::new();
    Action::walk(actions, &mut |action| found.extend(pick(action)));
    found
}

/// The calls of a run, in the order of their numbers.
pub fn profiled_calls(module: &Module) -> Vec<&Call> {
    calls(&module.run)
}

/// The transfers of a run, whose numbers follow those of the calls.
pub fn profiled_transfers(module: &Module) -> Vec<&Transfer> {
    picked(&module.run, |action| if let Action::Transfer(transfer) = action { Some(transfer) } else { None })
}

/// How many numbers there are.
pub fn profiled_count(module: &Module) -> usize {
    profiled_calls(module).len() + profiled_transfers(module).len()
}

/// The number of each call and transfer that is reported, by its [`identity`]. Of parallel parts, only the first is.
pub fn numbers(module: &Module, is_profiled: bool) -> HashMap<usize, usize> {
    let transfers = profiled_transfers(module).into_iter().map(identity);
    let all = profiled_calls(module).into_iter().map(identity).chain(transfers);
    let mut numbers = HashMap::from_iter(all.zip(0..).filter(|_| is_profiled));
    let forks = picked(&module.run, |action| if let Action::Parallel(parts) = action { Some(parts) } else { None });
    for part in forks.into_iter().flat_map(|parts| parts.iter().skip(1)).filter(|_| module.threads > 1) {
        calls(part).into_iter().for_each(|call| _ = numbers.remove(&identity(call)));
    }
    numbers
}

/// Two calls may be equal, so they are told apart by where they are in the module.
pub fn identity<T>(of: &T) -> usize {
    std::ptr::from_ref(of).addr()
}
