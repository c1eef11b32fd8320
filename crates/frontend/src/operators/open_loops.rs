//! A `Loop` that stacks rows, and whose number of trips is not a constant.
//!
//! Exporters write a loop over a tensor's length with a condition on a counter. Where that can be followed, the number
//! of trips is a size like any other. Otherwise the loop goes round as often as it can at most, idle once its condition
//! fails, and its stacks are cut afterwards.

use super::control::block;
use super::prelude::*;
use ElementType::{I64, U8};
use modelc_eval::Folder;
use modelc_ir::{Block, Condition, Loop, Symbol, Trips};

/// A condition is followed for so many trips. A counter in `f32` is still exact there.
const FARTHEST_TRIP: usize = 1 << 22;

fn counter(name: &str, most: usize) -> Symbol {
    // Unlike any of the user's, which are not computed.
    Symbol { name: name.into(), least: 0, most, computed: true }
}

/// Whether the loop goes on after a trip, as 1 or 0 in terms of the trip's number and of sizes.
pub(super) struct Continuation(Dim);

impl Continuation {
    /// Looks at the open body. Each of `carried` is a first value, its parameter, and its next value.
    pub fn of(g: &Builder, node: &mut Node, number: ValueId, carried: &[[ValueId; 3]], go: ValueId) -> Option<Self> {
        let trip = Dim::symbol(counter("trip", FARTHEST_TRIP));
        let only = |sizes: Option<Vec<Dim>>| <[Dim; 1]>::try_from(sizes?).ok().map(|[size]| size);
        let mut counters = vec![(number, trip.clone())];
        for &[first, param, next] in carried.iter().filter(|[first, ..]| g[*first].elements() == 1) {
            let Some(first) = only(node.known_sizes(g, first)) else { continue };
            let step = only(Folder::supposing([(param, &first + &trip)]).sizes(g, next));
            // So far that shows a constant step only from the values that were supposed.
            let Some(step) = step.map(|next| next - &first - &trip).filter(Dim::is_constant) else { continue };
            let now = &first + &trip * &step;
            if only(Folder::supposing([(param, now.clone())]).sizes(g, next)) == Some(&now + step) {
                counters.push((param, now));
            }
        }
        only(Folder::supposing(counters).sizes(g, go)).map(Self)
    }

    fn is_after(&self, trip: &Dim, truth: usize) -> bool {
        let number = counter("trip", FARTHEST_TRIP);
        self.0.substituted(&|symbol| (*symbol == number).then(|| trip.clone())).settled() == truth
    }

    /// Whether it makes so many trips, if it makes any and nothing else ends it.
    fn reaches(&self, count: &Dim) -> bool {
        let earlier = Dim::symbol(counter("earlier", count.extent().saturating_sub(2)));
        self.0 == 1 || count.extent() <= 1 || count.extent() < FARTHEST_TRIP && self.is_after(&(count - 2 - earlier), 1)
    }

    /// A number of trips that no run exceeds.
    fn bound(&self) -> Option<usize> {
        let (mut low, mut high) = (0, Some(FARTHEST_TRIP).filter(|&last| self.is_after(&last.into(), 0))?);
        while low < high {
            let middle = low.midpoint(high);
            if self.is_after(&middle.into(), 0) { high = middle } else { low = middle + 1 }
        }
        Some(high + 1)
    }
}

pub(super) struct Stacking<'a> {
    /// Takes the trip's number, the condition and the carried tensors. Gives the next of those and then the rows.
    pub body: Block,
    pub trips: Option<ValueId>,
    pub start: ValueId,
    pub carried: &'a [ValueId],
    pub continuation: Option<Continuation>,
}

impl Stacking<'_> {
    /// The last carried tensors, and then the stacks. Unless it `may_idle`, the number of trips must follow from sizes.
    pub fn build(mut self, g: &mut Builder, node: &mut Node, may_idle: bool) -> Result<Vec<ValueId>> {
        let mut rounds = self.body.params[1..].iter().zip(&self.body.results).map(|(&old, &new)| (&g[old], &g[new]));
        if let Some((old, new)) = rounds.find(|(old, new)| (old.ty, &old.shape) != (new.ty, &new.shape)) {
            refuse!("what it carries changes from {}{:?} to {}{:?}", old.ty, old.shape, new.ty, new.shape);
        }
        let row_sizes = self.body.results.iter().flat_map(|&row| &g[row].shape).flat_map(Dim::symbols);
        let is_own = |symbol| self.body.nodes.iter().any(|node| matches!(&node.op, Op::Measure(own) if *own == symbol));
        ensure!(!row_sizes.into_iter().any(is_own), "the size of the rows that it stacks may change from trip to trip");
        let Some(count) = self.count(g, node) else {
            ensure!(may_idle, "its output's size depends on the data");
            return self.cut_short(g, node);
        };
        self.body.params.remove(1);
        self.body.results.remove(0);
        repeat(g, self.body, &count, self.carried)
    }

    /// The number of trips, if it follows from sizes.
    fn count(&self, g: &Builder, node: &mut Node) -> Option<Dim> {
        let mut size = |value: ValueId| (g[value].elements() == 1).then(|| node.known_sizes(g, value)?.pop())?;
        let (starts, continuation) = (size(self.start)?, self.continuation.as_ref()?);
        let allowed = self.trips.map_or(Some(Dim::signed(i64::MAX)), &mut size)?;
        if allowed.extent() < i32::MAX as usize && continuation.reaches(&allowed) {
            return Some(g.greater(&allowed, 0) * starts);
        }
        // What ends it is among the numbers that it reads.
        let limits = self.body.captures().into_iter().filter(|&value| g[value].ty.is_integer()).filter_map(size);
        let is_count = |count: &Dim| {
            let fits = g.proves(&Condition::at_most(1, count)) && g.proves(&Condition::at_most(count, &allowed));
            fits && continuation.reaches(count) && continuation.is_after(&(count - 1), 0)
        };
        Some(limits.into_iter().find(is_count)? * starts)
    }

    fn cut_short(self, g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
        let (Block { mut params, nodes, results }, kept) = (self.body, 1 + self.carried.len());
        let allowed = self.trips.unwrap_or_else(|| g.scalar(i64::MAX));
        let most = node.bound(g, allowed, self.continuation.and_then(|continuation| continuation.bound()))?;
        // One trip more shows that a run passes the bound.
        let rounds = g.map([allowed], |[allowed]| allowed.clamp(0i64, most.saturating_add(1) as i64))?;
        let rounds = node.size_in(g, rounds)?;

        let mut body = block(g, |g| {
            let idle = block(g, |g| {
                let zeros = |&row: &ValueId| filled(g, Scalar::zero(g[row].ty), g[row].shape.clone());
                params[1..].iter().copied().map(Ok).chain(results[kept..].iter().map(zeros)).collect()
            })?;
            let busy = Block { params: Vec::new(), nodes, results };
            let mut results = g.node(Op::If, &[params[1]], None, vec![busy, idle])?;
            let made = g.param(I64, Shape::new())?;
            results.insert(kept, g.map([made, params[1]], |[made, goes]| made + goes.cast(I64))?);
            Ok(results)
        })?;
        params.append(&mut body.params);
        let carried = [&[self.start], self.carried, &[g.scalar(0i64)]].concat();
        let outputs = repeat(g, Block { params, ..body }, &rounds, &carried)?;
        let made = g.measure(outputs[kept], most.min(rounds.extent()))?;
        let stacks = outputs[kept + 1..].iter().map(|&stack| Ok(g.slice(stack, 0, 0, &made, 1)?));
        outputs[1..kept].iter().copied().map(Ok).chain(stacks).collect()
    }
}

/// Stacks take their length from what a loop scans, so it scans a list of nothing.
fn repeat(g: &mut Builder, mut body: Block, count: &Dim, carried: &[ValueId]) -> Result<Vec<ValueId>> {
    let mut inputs = carried.to_vec();
    if !count.is_constant() {
        body.params.extend(block(g, |g| Ok(vec![g.param(U8, Shape::new())?]))?.params);
        inputs.insert(0, g.size(count)?);
        inputs.push(filled(g, Scalar::zero(U8), vec![count.clone()])?);
    }
    let trips = count.as_fixed().map_or(Trips::Input, Trips::Fixed);
    Ok(g.node(Op::Loop(Loop { trips, carried: carried.len(), conditional: false }), &inputs, None, vec![body])?)
}
