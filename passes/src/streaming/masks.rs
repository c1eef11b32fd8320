//! Finds the window of keys that a query sees by evaluating the masks, however they are spelled.

use super::attention::{Chain, has_no_window};
use super::patterns::diagonals;
use super::rewriter::{Result, Rewriter, Stop, apply, divide, needs_whole_signal, refuse};
use super::sampler::Sampler;
use modelc_eval::Folder;
use modelc_ir::{Op, Tensor, ValueId, shape_of};
use std::collections::BTreeMap;

/// The steps at which masks are evaluated, until a window shows. Each costs its square.
const PROBED_STEPS: [usize; 2] = [384, 2560];
/// The steps for which a window is then confirmed. A whole signal of so many has 4 GB of scores for each head.
const CONFIRMED_STEPS: usize = 1 << 15;
/// Of a chunk, for the pattern to count as one.
const LEAST_REPEATS: usize = 3;

/// For each mask, its value by a query's place in its chunk and by the distance to the key, as `[.., chunk, 2 * steps - 1]`.
/// A window that slides has chunks of one.
pub(super) struct Diagonals {
    length: usize,
    chunk: usize,
    pub steps: usize,
    pub tables: BTreeMap<ValueId, Tensor>,
}

/// The most keys before and after its own that a query sees.
pub(super) struct Window {
    pub before: usize,
    pub after: usize,
    /// Those after it, for each place in a chunk.
    pub reaches: Vec<usize>,
}

fn is_irregular() -> Stop {
    refuse("its mask is not the same window at every step, or at every chunk")
}

/// With its last two axes as one.
pub(super) fn flattened(table: &Tensor) -> Result<Tensor> {
    let (outer, inner) = table.dims().split_at(table.dims().len() - 2);
    Ok(table.reshaped([outer, &[inner[0] * inner[1]]].concat())?)
}

fn picked(table: &Tensor, places: &[i64]) -> Result<Tensor> {
    let (axis, places) = (table.dims().len() - 2, Tensor::new([places.len()], places.to_vec()));
    apply(Op::Gather { axis }, &[flattened(table)?, places])
}

/// Leaves out each pair for which all masks are as for the one before. They are `[.., 1, pairs]`.
fn distinct(masks: &BTreeMap<ValueId, Tensor>, pairs: &[i64]) -> Vec<i64> {
    let mut differs = vec![false; pairs.len()];
    for mask in masks.values() {
        let size = mask.ty().bytes();
        for row in mask.bytes().chunks(mask.dims()[mask.dims().len() - 1] * size) {
            let at = |n: usize| &row[pairs[n] as usize * size..][..size];
            (0..pairs.len()).for_each(|n| differs[n] |= n == 0 || at(n) != at(n - 1));
        }
    }
    pairs.iter().zip(differs).filter_map(|(&pair, differs)| differs.then_some(pair)).collect()
}

impl Rewriter<'_> {
    /// `rate` is that of the queries.
    pub fn find_window(&mut self, chain: &Chain, rate: usize) -> Result<(Window, Diagonals)> {
        let mut why = None;
        for &steps in if self.whole.fixed.is_some() { &PROBED_STEPS[..1] } else { &PROBED_STEPS } {
            let found = self.mask_diagonals(chain, steps);
            // A mask may be cut from a table that ends before the longer probe.
            let Some(masks) = found.map_err(|stop| why.clone().unwrap_or(stop))? else {
                why = Some(is_irregular());
                continue;
            };
            let Some(window) = self.window(chain, &masks)? else {
                why = Some(has_no_window());
                continue;
            };
            divide(rate, masks.chunk)?;
            match self.confirm(chain, &masks, &window, rate) {
                Err(stop @ Stop::Refused(_)) => why = Some(stop),
                done => return done.map(|()| (window, masks)),
            }
        }
        Err(why.unwrap_or_else(has_no_window))
    }

    /// None if the masks do not repeat.
    fn mask_diagonals(&self, chain: &Chain, least: usize) -> Result<Option<Diagonals>> {
        let (whole, product) = (self.whole, chain.product.outputs[0]);
        let length = whole.probe_length(product, self.grain, |dims| dims[dims.len() - 1] >= least)?;
        let steps = self.steps_at(chain, length).ok_or_else(is_irregular)?;
        let mut squares = Vec::new();
        for &mask in &chain.masks {
            let given = whole.evaluate(mask, length)?;
            let shape = shape_of(&[&given.dims()[..given.dims().len().saturating_sub(2)], &[steps, steps]].concat());
            squares.push((mask, apply(Op::Broadcast { shape }, &[given])?.plain()));
        }
        Ok((1..=(steps / LEAST_REPEATS).max(1)).find_map(|chunk| {
            let tables = squares.iter().map(|(mask, square)| Some((*mask, diagonals(square, chunk)?)));
            Some(Diagonals { length, chunk, steps, tables: tables.collect::<Option<_>>()? })
        }))
    }

    /// The queries in a signal of this length, if there are as many keys.
    fn steps_at(&self, chain: &Chain, length: usize) -> Option<usize> {
        let shape = &self.whole.graph[chain.product.outputs[0]].shape;
        let [queries, keys] = [2, 1].map(|back| self.whole.size_at(&shape[shape.len() - back], length).extent());
        (queries == keys).then_some(keys)
    }

    /// For masks of `[.., rows, columns]` and products of zero: whether each entry has a weight in any head, and whether
    /// its score is minus infinity in all.
    fn weigh(&mut self, chain: &Chain, masks: &BTreeMap<ValueId, Tensor>, dims: [usize; 2]) -> Result<[Vec<bool>; 2]> {
        let (product, len) = (&self.whole.graph[chain.product.outputs[0]], dims[0] * dims[1]);
        let zeros = Tensor::zeros(product.ty, [&product.extents()[..product.rank() - 2], &dims].concat());
        let (mut folder, zeros) = (Folder::new(self.whole.graph.weight_elements + zeros.len()), self.g.constant(zeros));
        let known = masks.iter().map(|(&mask, table)| (mask, self.g.constant(table.clone()))).collect();
        let known = self.replay(chain, zeros, known, |_, scores| Ok(scores))?;
        let mut any = |values: &[ValueId], holds: fn(f64) -> bool| {
            let mut found = vec![false; len];
            for value in values {
                let all = folder.value(&self.g, known[value])?;
                let all = all.ok_or_else(|| refuse("its scores are scaled by an input, so its window is unknown"))?;
                all.iter().enumerate().for_each(|(at, number)| found[at % len] |= holds(number.to_f64()));
            }
            Ok::<_, Stop>(found)
        };
        let is_seen = any(&[chain.softmax.outputs[0], chain.weights], |weight| weight != 0.0)?;
        let is_finite = any(&chain.softmax.inputs, |score| score != f64::NEG_INFINITY)?;
        Ok([is_seen, is_finite.into_iter().map(|is_finite| !is_finite).collect()])
    }

    /// None if a query sees about as far as the masks were evaluated.
    fn window(&mut self, chain: &Chain, masks: &Diagonals) -> Result<Option<Window>> {
        let (own, width) = (masks.steps - 1, 2 * masks.steps - 1);
        let [is_seen, is_infinite] = self.weigh(chain, &masks.tables, [masks.chunk, width])?;
        let (mut before, mut reaches) = (0, Vec::new());
        for (is_seen, is_infinite) in is_seen.chunks(width).zip(is_infinite.chunks(width)) {
            let [first, last] = [is_seen.iter().position(|&seen| seen), is_seen.iter().rposition(|&seen| seen)];
            let (first, last) = first.zip(last).unwrap_or((own, own));
            if !(first..=last).contains(&own) && !is_infinite[own] {
                return Err(needs_whole_signal("lets a step at one end see no key, which then weighs all alike"));
            }
            before = own.saturating_sub(first).max(before);
            reaches.push(last.saturating_sub(own));
        }
        let after = reaches.iter().copied().max().unwrap_or(0);
        Ok((before.max(after) + masks.chunk <= own).then_some(Window { before, after, reaches }))
    }

    /// Requires the same window at the lengths next to the probe's, and in the longest signal that can be evaluated.
    fn confirm(&mut self, chain: &Chain, near: &Diagonals, window: &Window, rate: usize) -> Result<()> {
        let (whole, grain) = (self.whole, self.grain);
        if whole.fixed.is_some() {
            return Ok(());
        }
        let mut objection =
            |length: usize| whole.takes(length).then(|| self.departure(chain, near, window, length).ok())?;
        let mut differs = |more: usize| objection(near.length + more).flatten().is_some();
        // Keys may be masked where they pad the signal to a multiple, which the probe's length then happened to be.
        let mut factors = (1..=near.length / grain).filter(|factor| near.length.is_multiple_of(factor * grain));
        match factors.find(|factor| (1..=2).all(|times| !differs(times * factor * grain))) {
            Some(1) => {}
            Some(factor) => return Err(Stop::Grain(factor)),
            None if differs(grain) => return Err(is_irregular()),
            None => {}
        }
        let mut odd = [1, grain.div_ceil(rate), grain / 2, grain - 1].into_iter().filter(|more| more % grain != 0);
        let needs_whole_grains = odd.any(differs);
        let halved = std::iter::successors(Some(CONFIRMED_STEPS), |steps| Some(steps / 2));
        let lengths = halved.take_while(|&steps| steps > near.steps).map(|steps| near.length * steps / near.steps);
        let far = lengths.map(|length| whole.taken_from(length, grain)).find_map(objection).flatten();
        self.needs_whole_grains |= needs_whole_grains;
        far.map_or(Ok(()), Err)
    }

    /// How the masks at this length depart from the window, if they do. An error means that they cannot be evaluated.
    ///
    /// A further band shows at the borders of the square of pairs, and a longer chunk where it cuts the window's edges.
    fn departure(&mut self, chain: &Chain, near: &Diagonals, window: &Window, length: usize) -> Result<Option<Stop>> {
        let Some(len) = self.steps_at(chain, length).map(|len| len as i64) else { return Ok(Some(is_irregular())) };
        let [before, after, chunk, steps] = [window.before, window.after, near.chunk, near.steps].map(|n| n as i64);
        let rows = [0, len - 1].into_iter().flat_map(|query| (0..len).map(move |key| (query, key)));
        let edges = (before..len).map(|at| (at, at - before)).chain((after..len).map(|at| (at - after, at)));
        let pairs = Vec::from_iter(rows.clone().chain(rows.map(|(query, key)| (key, query))).chain(edges));
        let distance = |&pair: &i64| pairs[pair as usize].1 - pairs[pair as usize].0;
        let (inside, outside): (Vec<_>, Vec<_>) =
            (0..pairs.len() as i64).partition(|pair| (-before..=after).contains(&distance(pair)));
        let in_table = |pair: &i64| pairs[*pair as usize].0 % chunk * (2 * steps - 1) + distance(pair) + steps - 1;
        let in_table = Vec::from_iter(inside.iter().map(in_table));
        let (mut sampler, mut masks) = (Sampler::new(self, [length, near.length], &pairs), BTreeMap::new());
        for (&mask, table) in &near.tables {
            let sampled = sampler.of_mask(mask)?;
            if picked(&sampled, &inside)?.bytes() != picked(table, &in_table)?.bytes() {
                return Ok(Some(is_irregular()));
            }
            masks.insert(mask, sampled);
        }
        // Beside what the first and the last query see in the window, nothing outside it may have a weight.
        let mut places = Vec::from_iter(inside.into_iter().take_while(|&pair| pair < 2 * len));
        let seen = places.len();
        places.extend(distinct(&masks, &outside));
        for mask in masks.values_mut() {
            *mask =
                picked(mask, &places)?.reshaped([&mask.dims()[..mask.dims().len() - 1], &[places.len()]].concat())?;
        }
        let [is_seen, _] = self.weigh(chain, &masks, [1, places.len()])?;
        Ok(is_seen[seen..].contains(&true).then(has_no_window))
    }
}
