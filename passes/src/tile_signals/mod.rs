//! Runs the layers around a long signal's largest tensors depth-first, one stretch of time after another.
//!
//! A vocoder's last layers hold a hundred times the bytes of the sound that they make. Each *tile* of their result is
//! computed by the same nodes from a stretch of their inputs that is longer by a *halo* on both sides. The nodes pad that
//! stretch as if it were the whole signal, which spoils only the halo. So every kernel serves as it is.

mod tiling;
mod time;

use crate::Options;
use modelc_ir::{Dim, Graph, Node, Op, Result, Term, Value, ValueId, greatest_common_divisor};
use std::collections::{BTreeMap, BTreeSet};
use tiling::Tiling;
use time::Time;

/// Where no signal takes more, tiles would save too little to pay for their halos.
const LEAST_BYTES: usize = 8 << 20;
/// A signal that is smaller than the largest by this factor is stored whole. Halos grow with each layer in a tile.
const STORED_SHARE: usize = 4;
/// So a twenty-fourth of the work is done twice.
const HALOS_PER_TILE: usize = 48;
/// Earlier stages get shorter tiles if they would else need the most memory, and more than this.
const LEAST_STAGE_BYTES: usize = 3 * LEAST_BYTES;
const LEAST_HALOS_PER_TILE: usize = 16;
/// Of a tile's largest tensor. Shorter tiles would read the weights too often.
const LEAST_TILE_BYTES: usize = 1 << 20;

/// How many steps at the start and at the end of a stretch may differ from those of the whole signal.
type Spoilt = [usize; 2];

/// Neighbouring nodes that can run tile by tile.
#[derive(Default)]
struct Region {
    nodes: Vec<Node>,
    spoilt: BTreeMap<ValueId, Spoilt>,
}

pub fn run(mut graph: Graph, options: &Options) -> Result<Graph> {
    if largest_signal(&graph) < LEAST_BYTES || options.is_for_gpu() {
        return Ok(graph);
    }
    let mut room = None;
    while largest_signal(&graph) > 0
        && let Some(bytes) = tile_largest(&mut graph, room)?
    {
        room = Some(bytes.max(room.unwrap_or(LEAST_STAGE_BYTES)));
    }
    Ok(graph)
}

/// In bytes, of those that are not in tiles yet.
fn largest_signal(graph: &Graph) -> usize {
    let signals = graph.body.nodes.iter().filter(|node| is_along_time(node)).flat_map(|node| &node.outputs);
    signals.map(|&id| &graph[id]).filter(|value| value.is_open()).map(Value::bytes).max().unwrap_or(0)
}

/// Leaves what fits the `room` that other tiles need anyway. Gives the most bytes that a new loop needs, if it made one.
fn tile_largest(graph: &mut Graph, room: Option<usize>) -> Result<Option<usize>> {
    let (largest, uses, mut region, mut needed) = (largest_signal(graph), graph.use_counts(), Region::default(), None);
    for node in std::mem::take(&mut graph.body.nodes) {
        let is_large = |id: ValueId| graph[id].is_open() && graph[id].bytes() > largest / STORED_SHARE;
        let belongs = node.operands().chain(node.outputs.iter().copied()).any(is_large);
        if let Some(spoilt) = belongs.then(|| region.spoilt_after(graph, &node)).flatten() {
            region.spoilt.insert(node.outputs[0], spoilt);
            region.nodes.push(node);
            continue;
        }
        // A node that needs nothing of the region goes before it.
        if node.reads().iter().any(|id| region.spoilt.contains_key(id)) {
            needed = needed.max(std::mem::take(&mut region).add_to(graph, &uses, room)?);
        }
        graph.body.nodes.push(node);
    }
    Ok(needed.max(region.add_to(graph, &uses, room)?))
}

fn is_along_time(node: &Node) -> bool {
    matches!(&node.op, Op::Conv { window, .. } if window.len() == 1)
}

impl Region {
    /// None unless the node's result moves along time as its operands do, and each step needs only steps near it.
    fn spoilt_after(&self, graph: &Graph, node: &Node) -> Option<Spoilt> {
        let (&[output], &[first, ..]) = (&node.outputs[..], &node.inputs[..]) else { return None };
        let time = Time::of(&graph[output].shape)?;
        let signals = Vec::from_iter(node.operands().filter(|&id| graph[id].is_open()));
        let is_alike = |id: &ValueId| Time::of(&graph[*id].shape).is_some_and(|own| own.symbol == time.symbol);
        if signals.is_empty() || !signals.iter().chain(self.spoilt.keys().take(1)).all(is_alike) {
            return None;
        }
        let of = |id: ValueId| self.spoilt.get(&id).copied().unwrap_or_default();
        let widest = |all: Spoilt, id: &ValueId| [0, 1].map(|side| all[side].max(of(*id)[side]));
        let ([early, late], has_one_signal) = (of(first), node.inputs[1..].iter().all(|&id| !graph[id].is_open()));
        let from = || Time::of(&graph[first].shape).filter(|_| has_one_signal);
        let own = match &node.op {
            Op::Map { formula, .. } => {
                let counts_steps = formula.terms().iter().any(|(term, _)| *term == Term::Position(time.axis));
                (!counts_steps && !formula.can_fail()).then(|| signals.iter().fold([0, 0], widest))?
            }
            Op::Concat { axis } | Op::Softmax { axis } | Op::Normalize { axis, .. } if *axis != time.axis => {
                node.inputs.iter().fold([0, 0], widest)
            }
            Op::Transpose { .. } | Op::Broadcast { .. } | Op::Reduce { .. } => from().map(|_| [early, late])?,
            Op::MatMul if time.axis + 1 < graph[output].rank() => from().map(|_| [early, late])?,
            Op::Conv { window, .. } | Op::Pool { window, .. } => {
                let window = window[from()?.axis.checked_sub(2)?];
                [early + window.before, late + window.after].map(|steps| steps.div_ceil(window.stride))
            }
            Op::Pad { before, after } => from().map(|_| [early + before[time.axis], late + after[time.axis]])?,
            Op::Slice { starts, steps, .. } => {
                let from =
                    from().filter(|from| (from.axis, from.rate, 1) == (time.axis, time.rate, steps[time.axis]))?;
                let start = modelc_ir::fixed_shape(starts).ok()?[time.axis];
                let cut = usize::try_from(from.extra - start as isize - time.extra).ok()?;
                [early.saturating_sub(start), late.saturating_sub(cut)]
            }
            Op::Reshape { shape } => {
                let outer = |from: &Time| Dim::product(&graph[first].shape[..from.axis]);
                let from = from().filter(|from| outer(from) == Dim::product(&shape[..time.axis]))?;
                [early, late].map(|steps| (steps * time.rate).div_ceil(from.rate))
            }
            _ => return None,
        };
        Some(node.epilogue.iter().flat_map(|epilogue| &epilogue.inputs).fold(own, widest))
    }

    /// Appends the nodes to the body: in a loop over tiles if that saves memory, and else as they are. Gives the loop's bytes.
    fn add_to(mut self, graph: &mut Graph, uses: &[usize], room: Option<usize>) -> Result<Option<usize>> {
        match self.tiling(graph, uses, room) {
            Some((tiling, bytes)) => tiling.add_loop(graph, self.nodes).map(|()| Some(bytes)),
            None => {
                graph.body.nodes.append(&mut self.nodes);
                Ok(None)
            }
        }
    }

    /// The most bytes of its results that are needed at once.
    fn peak_bytes(&self, graph: &Graph) -> usize {
        let (mut live, mut bytes, mut peak) = (BTreeSet::new(), 0, 0);
        let mut stored = BTreeMap::new();
        for node in &self.nodes {
            let own = if node.op.is_view() { stored.get(&node.inputs[0]).copied() } else { Some(node.outputs[0]) };
            stored.extend(own.map(|own| (node.outputs[0], own)));
        }
        for node in self.nodes.iter().rev() {
            let needed = node.operands().chain([node.outputs[0]]).filter_map(|id| stored.get(&id));
            bytes += needed.filter(|&&id| live.insert(id)).map(|&id| graph[id].bytes()).sum::<usize>();
            peak = bytes.max(peak);
            bytes -= if live.remove(&node.outputs[0]) { graph[node.outputs[0]].bytes() } else { 0 };
        }
        peak
    }

    fn tiling(&self, graph: &Graph, uses: &[usize], room: Option<usize>) -> Option<(Tiling, usize)> {
        let mut inner_uses = BTreeMap::<_, usize>::new();
        self.nodes.iter().flat_map(Node::operands).for_each(|id| *inner_uses.entry(id).or_default() += 1);
        let is_read_outside = |id: &ValueId| uses[id.index()] > inner_uses.get(id).copied().unwrap_or(0);
        let [result] = Vec::from_iter(self.spoilt.keys().copied().filter(is_read_outside))[..] else { return None };
        let is_input = |id: &ValueId| graph[*id].is_open() && !self.spoilt.contains_key(id);
        let inputs = BTreeSet::from_iter(inner_uses.into_keys().filter(is_input));

        let stored = self.nodes.iter().filter(|node| !node.op.is_view());
        let largest = stored.map(|node| graph[node.outputs[0]].bytes()).max()?;
        let ends: usize = inputs.iter().chain([&result]).map(|&id| graph[id].bytes()).sum();
        let times = inputs.iter().chain(self.spoilt.keys()).map(|&id| Time::of(&graph[id].shape));
        let (times, last) = (times.collect::<Option<Vec<_>>>()?, Time::of(&graph[result].shape)?);

        let ticks = times.iter().fold(0, |common, time| greatest_common_divisor(common, time.rate));
        let in_ticks = |time: &Time, steps: isize| (steps.max(0) as usize).div_ceil(time.rate / ticks);
        let [early, late] = self.spoilt[&result].map(|steps| steps as isize);
        // The last stretch must still be long enough for the layers that shorten it.
        let shortest = times.iter().map(|time| in_ticks(time, -time.extra)).max()? + in_ticks(&last, last.extra);
        let halo = in_ticks(&last, early.max(late - last.extra)).max(shortest);
        let most = last.symbol.most * ticks;
        let (peak, least) = (self.peak_bytes(graph), LEAST_TILE_BYTES.div_ceil(largest.div_ceil(most)));
        let fitting = room.map(|room| (room.saturating_sub(ends) / peak.div_ceil(most)).saturating_sub(2 * halo));
        let tile = fitting.unwrap_or(usize::MAX).clamp(LEAST_HALOS_PER_TILE * halo, HALOS_PER_TILE * halo).max(least);
        let bytes = ends + peak.div_ceil(most) * (tile + 2 * halo);
        let saves = room.map_or(ends < largest, |room| peak > room && 3 * bytes < 2 * peak);
        let pays = saves && 2 * tile <= most && self.nodes.iter().any(is_along_time);
        pays.then_some((Tiling { inputs, result, ticks, halo, tile }, bytes))
    }
}
