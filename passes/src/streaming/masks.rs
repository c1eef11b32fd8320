//! Finds the window of keys that a query sees by evaluating the masks, however they are spelled.

use super::attention::{Chain, has_no_window};
use super::pairs::Pairs;
use super::patterns::diagonals;
use super::rewriter::{Result, Rewriter, Stop, refuse};
use modelc_ir::{Op, Tensor, ValueId, shape_of};
use std::collections::BTreeMap;

/// The steps at which masks are evaluated, until a window shows. Each costs its square.
const PROBED_STEPS: [usize; 2] = [384, 2560];
/// The steps for which a window is then confirmed. A whole signal of so many has 16 GB of scores for each head.
const CONFIRMED_STEPS: usize = 1 << 16;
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
    Ok(modelc_eval::apply(&Op::Gather { axis }, &[flattened(table)?, places])?.remove(0))
}

impl Rewriter<'_> {
    pub fn find_window(&mut self, chain: &Chain, weights: ValueId) -> Result<(Window, Diagonals)> {
        let mut why = has_no_window();
        for &steps in if self.whole.fixed.is_some() { &PROBED_STEPS[..1] } else { &PROBED_STEPS } {
            let Some(masks) = self.mask_diagonals(chain, steps)? else {
                why = is_irregular();
                continue;
            };
            why = match self.window(chain, weights, &masks)? {
                Some(window) => match self.objection(chain, weights, &masks, &window)? {
                    Some(why) => why,
                    None => return Ok((window, masks)),
                },
                None => has_no_window(),
            };
        }
        Err(why)
    }

    /// None if the masks do not repeat.
    fn mask_diagonals(&self, chain: &Chain, least: usize) -> Result<Option<Diagonals>> {
        let (whole, product) = (self.whole, chain.product.outputs[0]);
        let length = whole.probe_length(product, self.grain, |dims| dims[dims.len() - 1] >= least)?;
        let dims = Vec::from_iter(whole.graph[product].shape.iter().map(|dim| whole.size_at(dim, length).extent()));
        let steps = dims[dims.len() - 1];
        if dims[dims.len() - 2] != steps {
            return Err(is_irregular());
        }
        let mut squares = Vec::new();
        for &mask in &chain.masks {
            let given = whole.evaluate(mask, length)?;
            let shape = shape_of(&[&given.dims()[..given.dims().len().saturating_sub(2)], &[steps, steps]].concat());
            squares.push((mask, modelc_eval::apply(&Op::Broadcast { shape }, &[given])?.remove(0).plain()));
        }
        Ok((1..=(steps / LEAST_REPEATS).max(1)).find_map(|chunk| {
            let tables = squares.iter().map(|(mask, square)| Some((*mask, diagonals(square, chunk)?)));
            Some(Diagonals { length, chunk, steps: steps + 1 - chunk, tables: tables.collect::<Option<_>>()? })
        }))
    }

    /// None if a query sees as far as the masks were evaluated.
    fn window(&mut self, chain: &Chain, weights: ValueId, masks: &Diagonals) -> Result<Option<Window>> {
        let (own, width, product) = (masks.steps - 1, 2 * masks.steps - 1, &self.whole.graph[chain.product.outputs[0]]);
        let dims = [&product.extents()[..product.rank() - 2], &[masks.chunk, width]].concat();
        let zeros = self.g.constant(Tensor::zeros(product.ty, dims));
        let known = masks.tables.iter().map(|(&mask, table)| (mask, self.g.constant(table.clone()))).collect();
        let known = self.replay(chain, zeros, known, |_, scores| Ok(scores))?;
        let (mut before, mut reaches) = (0, vec![0; masks.chunk]);
        for value in [chain.softmax.outputs[0], weights] {
            let all = self.folder.value(&self.g, known[&value]).ok().flatten();
            let all = all.ok_or_else(|| refuse("its scores are scaled by an input, so its window is unknown"))?;
            for (at, _) in all.iter().enumerate().filter(|(_, weight)| weight.to_f64() != 0.0) {
                let reach = &mut reaches[at / width % masks.chunk];
                (before, *reach) =
                    (own.saturating_sub(at % width).max(before), (at % width).saturating_sub(own).max(*reach));
            }
        }
        let after = reaches.iter().copied().max().unwrap_or(0);
        Ok((before.max(after) < own).then_some(Window { before, after, reaches }))
    }

    /// None if a long signal has the same window. A further band would show in what its first and its last query see, and
    /// the edge of a longer chunk where it cuts the window's outermost keys.
    fn objection(
        &mut self,
        chain: &Chain,
        weights: ValueId,
        near: &Diagonals,
        window: &Window,
    ) -> Result<Option<Stop>> {
        let (whole, product) = (self.whole, chain.product.outputs[0]);
        let halved = |length: &usize| Some(whole.taken_from(length / 2, self.grain)).filter(|half| half < length);
        let longest = whole.taken_from(near.length * CONFIRMED_STEPS / near.steps, self.grain);
        let taken = std::iter::successors(Some(longest), halved).find(|&length| whole.takes(length));
        let Some(length) = taken.filter(|&length| whole.fixed.is_none() && length > near.length) else {
            return Ok(None);
        };
        let len = whole.graph[product].shape.last().map_or(0, |keys| whole.size_at(keys, length).extent()) as i64;
        let [before, after, chunk, steps] = [window.before, window.after, near.chunk, near.steps].map(|n| n as i64);
        let by_distance = (0..len).map(|key| (len - 1, key)).chain((1..len).map(|key| (0, key)));
        let edges = (before..len).map(|at| (at, at - before)).chain((after..len).map(|at| (at - after, at)));
        let pairs = Vec::from_iter(by_distance.chain(edges));
        let inside = (0..).zip(&pairs).filter(|(_, (query, key))| (-before..=after).contains(&(key - query)));
        let (inside, in_table): (Vec<_>, Vec<_>) = inside
            .map(|(pair, (query, key))| (pair, query % chunk * (2 * steps - 1) + key - query + steps - 1))
            .unzip();
        let pairs = Pairs { rewriter: self, length, short: near.length, steps: <(_, _)>::from_iter(pairs).into() };
        let mut tables = BTreeMap::new();
        for (&mask, table) in &near.tables {
            let far = pairs.of_mask(mask)?;
            if picked(&far, &inside)?.bytes() != picked(table, &in_table)?.bytes() {
                return Ok(Some(is_irregular()));
            }
            tables.insert(mask, far.along(far.dims().len() - 1, 0..2 * len as usize - 1));
        }
        let far = self.window(chain, weights, &Diagonals { length, chunk: 1, steps: len as usize, tables })?;
        Ok(far.is_none_or(|far| far.before > window.before || far.after > window.after).then(has_no_window))
    }
}
