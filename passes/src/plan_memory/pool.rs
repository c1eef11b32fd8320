//! The tensor pool: the first request for a name creates it, and later ones extend it.

use crate::program::BagId;
use modelc_ir::{Error, Result};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifespan {
    Step,
    Call,
    /// It keeps its contents between calls.
    Model,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub bytes: usize,
    pub lifespan: Lifespan,
    pub steps: RangeInclusive<usize>,
}

/// A bag's claim on the arena, from its first step to its last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenancy {
    pub bag: BagId,
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

#[derive(Default)]
pub struct TensorPool {
    requests: BTreeMap<BagId, Request>,
}

impl TensorPool {
    pub fn request(&mut self, name: BagId, request: Request) -> Result<()> {
        let known = match self.requests.entry(name) {
            Entry::Vacant(entry) => entry.insert(request.clone()),
            Entry::Occupied(entry) => entry.into_mut(),
        };
        if known.bytes != request.bytes {
            return Err(Error(format!("{name} is requested with {} bytes and with {}", known.bytes, request.bytes)));
        }
        known.lifespan = known.lifespan.max(request.lifespan);
        if known.lifespan == Lifespan::Step && known.steps != request.steps {
            return Err(Error(format!("{name} lives for one step, but two request it")));
        }
        known.steps = *known.steps.start().min(request.steps.start())..=*known.steps.end().max(request.steps.end());
        Ok(())
    }

    /// A bag that is used both inside and outside a loop lives for all of it. Inner loops come first.
    pub fn tenancies(&self, loops: &[RangeInclusive<usize>]) -> Vec<Tenancy> {
        let end = self.requests.values().map(|request| *request.steps.end()).max().unwrap_or(0);
        let tenancy = |(&bag, request): (&BagId, &Request)| {
            let (mut first, mut last) =
                if request.lifespan == Lifespan::Model { (0, end) } else { request.steps.clone().into_inner() };
            for steps in loops {
                if steps.contains(&first) != steps.contains(&last) {
                    (first, last) = (first.min(*steps.start()), last.max(*steps.end()));
                }
            }
            Tenancy { bag, bytes: request.bytes, first, last }
        };
        self.requests.iter().map(tenancy).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(bytes: usize, lifespan: Lifespan, step: usize) -> Request {
        Request { bytes, lifespan, steps: step..=step }
    }

    #[test]
    fn a_second_request_extends_the_first() {
        let mut pool = TensorPool::default();
        let uses = [(0, Lifespan::Call, 1), (0, Lifespan::Call, 4), (1, Lifespan::Call, 4), (1, Lifespan::Call, 5)];
        for (bag, lifespan, step) in uses.into_iter().chain([(2, Lifespan::Call, 9), (2, Lifespan::Model, 2)]) {
            pool.request(BagId(bag), request(64, lifespan, step)).unwrap();
        }
        let lives: Vec<_> = pool.tenancies(&[3..=6]).iter().map(|tenancy| (tenancy.first, tenancy.last)).collect();
        assert_eq!(lives, [(1, 6), (4, 5), (0, 9)]);
    }

    #[test]
    fn requests_that_disagree_are_refused() {
        let mut pool = TensorPool::default();
        pool.request(BagId(0), request(64, Lifespan::Step, 1)).unwrap();
        assert!(pool.request(BagId(0), request(32, Lifespan::Step, 1)).unwrap_err().0.contains("64 bytes and with 32"));
        assert!(pool.request(BagId(0), request(64, Lifespan::Step, 2)).unwrap_err().0.contains("two request it"));
    }
}
