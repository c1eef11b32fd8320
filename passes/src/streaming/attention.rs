//! Attention whose mask lets each query see a window of keys. The mask is read off by evaluating it, however it is spelled.

use super::pairs::Pairs;
use super::patterns::diagonals;
use super::rewriter::{Known, Result, Rewriter, Stop, needs_whole_signal, refuse};
use super::signal::{Pace, Signal};
use super::stepwise::resized;
use modelc_ir::{Dim, Node, Op, Scalar, Tensor, ValueId, shape_of};
use std::collections::{BTreeMap, BTreeSet};

/// The steps at which masks are evaluated, until a window shows. Each costs its square.
const PROBED_STEPS: [usize; 2] = [384, 2560];
/// The steps for which a window is then confirmed. A whole signal of so many has 16 GB of scores for each head.
const CONFIRMED_STEPS: usize = 1 << 16;

/// The nodes from the product of queries and keys to the weights, in order.
struct Chain<'a> {
    product: &'a Node,
    softmax: &'a Node,
    later: Vec<&'a Node>,
    /// Their other operands, where those differ among queries or among keys.
    masks: BTreeSet<ValueId>,
}

/// For each mask, its value at each distance from query to key.
struct Diagonals {
    length: usize,
    steps: usize,
    tables: BTreeMap<ValueId, Tensor>,
}

fn is_irregular() -> Stop {
    refuse("its mask is not the same window at every step")
}

fn has_no_window() -> Stop {
    refuse("it attends to the whole signal, or to all of its past")
        .help("a stream needs a mask that lets each step see a fixed window, of up to 2,500 steps")
}

impl<'a> Rewriter<'a> {
    /// Whether the node multiplies each step of one signal by each step of another.
    pub fn makes_pairs(&self, node: &Node, read: &[Known]) -> bool {
        let (Op::MatMul, [Known::Signal(queries), Known::Signal(keys)]) = (&node.op, read) else { return false };
        queries.axis + 2 == self.g[queries.value].rank() && keys.axis + 1 == self.g[keys.value].rank()
    }

    pub fn with_pairs(&mut self, node: &Node, read: &[Known]) -> Result<Known> {
        let shape = &self.whole.graph[node.outputs[0]].shape;
        let keeps_pairs =
            |input: ValueId| shape.len() >= 2 && self.whole.graph[input].shape.ends_with(&shape[shape.len() - 2..]);
        match (&node.op, read) {
            (Op::MatMul, [Known::Signal(_), Known::Signal(_)]) => Ok(Known::Pairs),
            (Op::MatMul, [Known::Pairs, Known::Signal(values)]) if values.axis + 2 == self.g[values.value].rank() => {
                self.attend(node, values).map(Known::Signal)
            }
            (Op::Softmax { axis }, _) if axis + 1 == shape.len() => Ok(Known::Pairs),
            (Op::Map { formula, .. }, _) if !formula.uses_position() => Ok(Known::Pairs),
            (Op::Reshape { .. } | Op::Repack { .. } | Op::Broadcast { .. }, _) if keeps_pairs(node.inputs[0]) => {
                Ok(Known::Pairs)
            }
            // A view that only renames a size.
            (Op::Slice { starts, steps, .. }, _)
                if self.whole.fixed.is_none()
                    && starts.iter().all(|start| *start == 0)
                    && steps.iter().all(|&step| step == 1) =>
            {
                Ok(Known::Pairs)
            }
            _ => Err(needs_whole_signal("relates each step to every other")),
        }
    }

    fn chain(&mut self, weights: ValueId) -> Result<Chain<'a>> {
        let (whole, mut masks) = (self.whole, BTreeSet::new());
        let (mut nodes, mut pending) = (BTreeMap::new(), vec![weights]);
        while let Some(value) = pending.pop() {
            match (self.known(value), whole.producer(value)) {
                (Known::Pairs, Some(node)) => {
                    if nodes.insert(value, node).is_none() && node.op != Op::MatMul {
                        pending.extend(&node.inputs);
                    }
                }
                _ if whole.graph[value].shape.iter().rev().take(2).all(|dim| *dim == 1) => {}
                _ if whole.ancestry(&[value], &[]).is_some() => _ = masks.insert(value),
                _ => {
                    return Err(refuse("its mask depends on an input, so its window is unknown")
                        .help("give that input a value with --const"));
                }
            }
        }
        let (products, later): (Vec<_>, Vec<_>) = nodes.into_values().partition(|node| node.op == Op::MatMul);
        let softmaxes = Vec::from_iter(later.iter().copied().filter(|node| matches!(node.op, Op::Softmax { .. })));
        match (&products[..], &softmaxes[..]) {
            (&[product], &[softmax]) if !masks.is_empty() => Ok(Chain { product, softmax, later, masks }),
            _ => Err(has_no_window()),
        }
    }

    /// Runs the chain on `product`, with `known` for its masks and `admit` just before the softmax. Gives all its values.
    fn replay(
        &mut self,
        chain: &Chain,
        product: ValueId,
        mut known: BTreeMap<ValueId, ValueId>,
        admit: impl Fn(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<BTreeMap<ValueId, ValueId>> {
        let pairs = self.g[product].shape[self.g[product].rank() - 2..].to_vec();
        known.insert(chain.product.outputs[0], product);
        for node in &chain.later {
            self.g.origin = node.origin.clone();
            let operand = |input: &ValueId| known.get(input).map_or_else(|| self.plain(*input), |&own| Ok(own));
            let mut inputs = node.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
            if node.outputs == chain.softmax.outputs {
                inputs[0] = admit(self, inputs[0])?;
            }
            let shape = &self.whole.graph[node.outputs[0]].shape;
            let op = resized(&node.op, [&shape[..shape.len() - 2], &pairs].concat());
            known.insert(node.outputs[0], self.g.op(op, &inputs)?);
        }
        Ok(known)
    }

    fn mask_diagonals(&mut self, chain: &Chain, least: usize) -> Result<Diagonals> {
        let (whole, product) = (self.whole, chain.product.outputs[0]);
        let length = whole.probe_length(product, self.grain, |dims| dims[dims.len() - 1] >= least)?;
        let dims = Vec::from_iter(whole.graph[product].shape.iter().map(|dim| whole.size_at(dim, length).extent()));
        let steps = dims[dims.len() - 1];
        let mut tables = BTreeMap::new();
        for &mask in &chain.masks {
            let given = whole.evaluate(mask, length)?;
            let shape = shape_of(&[&given.dims()[..given.dims().len().saturating_sub(2)], &[steps, steps]].concat());
            let full = modelc_eval::apply(&Op::Broadcast { shape }, &[given]).ok();
            let table = full.filter(|_| dims[dims.len() - 2] == steps).and_then(|full| diagonals(&full[0]));
            tables.insert(mask, table.ok_or_else(is_irregular)?);
        }
        Ok(Diagonals { length, steps, tables })
    }

    /// Whether a long signal has the same window. A further band would show in what its first and its last query see, and
    /// the edge of a chunk where it cuts the window's outermost keys.
    fn confirm(&mut self, chain: &Chain, weights: ValueId, near: &Diagonals, window: [usize; 2]) -> Result<bool> {
        let (whole, product) = (self.whole, chain.product.outputs[0]);
        let halved = |length: &usize| Some(whole.taken_from(length / 2, self.grain)).filter(|half| half < length);
        let longest = whole.taken_from(near.length * CONFIRMED_STEPS / near.steps, self.grain);
        let taken = std::iter::successors(Some(longest), halved).find(|&length| whole.takes(length));
        let Some(length) = taken.filter(|&length| whole.fixed.is_none() && length > near.length) else {
            return Ok(true);
        };
        let len = whole.graph[product].shape.last().map_or(0, |keys| whole.size_at(keys, length).extent()) as i64;
        let [before, after] = window.map(|steps| steps as i64);
        let by_distance = (0..len).map(|key| (len - 1, key)).chain((1..len).map(|key| (0, key)));
        let edges = (before..len).map(|at| (at, at - before)).chain((after..len).map(|at| (at - after, at)));
        let (queries, keys): (Vec<_>, Vec<_>) = by_distance.chain(edges).unzip();
        let distances = Vec::from_iter(keys.iter().zip(&queries).map(|(key, query)| key - query));
        let inside = Vec::from_iter((0..distances.len()).filter(|&pair| (-before..=after).contains(&distances[pair])));
        let in_table = Vec::from_iter(inside.iter().map(|&pair| distances[pair] + near.steps as i64 - 1));
        let inside = Vec::from_iter(inside.into_iter().map(|pair| pair as i64));
        let pick = |table: &Tensor, places: &[i64]| {
            let (axis, places) = (table.dims().len() - 1, Tensor::new([places.len()], places.to_vec()));
            modelc_eval::apply(&Op::Gather { axis }, &[table.clone(), places]).map(|mut picked| picked.remove(0))
        };
        let pairs = Pairs { rewriter: self, length, short: near.length, steps: [queries, keys] };
        let mut tables = BTreeMap::new();
        for (&mask, table) in &near.tables {
            let far = pairs.of_mask(mask)?;
            if pick(&far, &inside)?.bytes() != pick(table, &in_table)?.bytes() {
                return Err(is_irregular());
            }
            let far = far.reshaped([&table.dims()[..table.dims().len() - 1], &[distances.len()]].concat())?;
            tables.insert(mask, far.along(far.dims().len() - 1, 0..2 * len as usize - 1));
        }
        Ok(self.window(chain, weights, &Diagonals { length, steps: len as usize, tables })? == Some(window))
    }

    /// How many keys before and after its own a query sees. None if it sees as far as the masks were evaluated.
    fn window(&mut self, chain: &Chain, weights: ValueId, masks: &Diagonals) -> Result<Option<[usize; 2]>> {
        let (width, product) = (2 * masks.steps - 1, &self.whole.graph[chain.product.outputs[0]]);
        let dims = [&product.extents()[..product.rank() - 2], &[1, width]].concat();
        let zeros = self.g.constant(Tensor::zeros(product.ty, dims));
        let mut known = BTreeMap::new();
        for (&mask, table) in &masks.tables {
            let row = table.reshaped([&table.dims()[..table.dims().len() - 1], &[1, width]].concat())?;
            known.insert(mask, self.g.constant(row));
        }
        let known = self.replay(chain, zeros, known, |_, scores| Ok(scores))?;
        let mut seen = BTreeSet::from([masks.steps - 1]);
        for value in [chain.softmax.outputs[0], weights] {
            let all = self.folder.value(&self.g, known[&value]).ok().flatten();
            let all = all.ok_or_else(|| refuse("its scores are scaled by an input, so its window is unknown"))?;
            seen.extend(all.iter().enumerate().filter(|(_, weight)| weight.to_f64() != 0.0).map(|(at, _)| at % width));
        }
        let (first, last) = (seen.first().copied().unwrap_or(0), seen.last().copied().unwrap_or(0));
        Ok((first > 0 && last + 1 < width).then(|| [masks.steps - 1 - first, last + 1 - masks.steps]))
    }

    fn attend(&mut self, node: &Node, values: &Signal) -> Result<Signal> {
        let chain = self.chain(node.inputs[0])?;
        let (mut found, probed) = (None, if self.whole.fixed.is_some() { &PROBED_STEPS[..1] } else { &PROBED_STEPS });
        for &steps in probed {
            let masks = self.mask_diagonals(&chain, steps)?;
            if let Some(window) = self.window(&chain, node.inputs[0], &masks)?
                && self.confirm(&chain, node.inputs[0], &masks, window)?
            {
                found = Some((window, masks));
                break;
            }
        }
        let ([before, after], masks) = found.ok_or_else(has_no_window)?;
        self.attended = self.attended.max(before + 1 + after);
        let (Known::Signal(queries), Known::Signal(keys)) =
            (self.known(chain.product.inputs[0]), self.known(chain.product.inputs[1]))
        else {
            unreachable!("pairs come from two signals")
        };
        let pace = &queries.pace;
        if [&queries, &keys, values].iter().any(|one| (one.pace.rate, one.pace.outer) != (pace.rate, 1)) {
            return Err(refuse("its queries and its keys go by at different rates"));
        }
        let end_is_known = if after > 0 { self.overrun(&keys.pace.len, pace.rate)? } else { 0 };
        let delay =
            keys.least_delay().max(values.least_delay()).max(end_is_known).max(queries.least_delay() - after as i64);
        let mut recall = |signal: &Signal, zeroes: bool| {
            let mut signal = self.settled(signal, delay)?;
            // A weight of zero does not silence a NaN.
            if zeroes {
                signal.value = self.zeroed_outside(&signal)?;
            }
            self.with_past(&signal, before + after)
        };
        let (seen_keys, seen_values) = (recall(&keys, false)?, recall(values, true)?);
        let queries = self.settled(&queries, delay + after as i64)?;

        self.g.origin = chain.product.origin.clone();
        let product = self.g.op(Op::MatMul, &[queries.value, seen_keys])?;
        let (rows, last) = (self.block_len(pace.rate), 2 * masks.steps as i64 - 2);
        let (shape, most) = (vec![rows.clone(), &rows + before + after], self.most * pace.rate);
        let mut known = BTreeMap::new();
        for (&mask, table) in &masks.tables {
            // At the largest block it is a constant, of which any other takes a corner.
            let places = self.g.generate(shape_of(&[most, most + before + after]), &[], |scope, _| {
                (scope.position(1) - scope.position(0) + (masks.steps - 1 - before) as i64).clamp(0i64, last)
            })?;
            let (axis, table) = (table.dims().len() - 1, self.g.constant(table.clone()));
            let all = self.g.op(Op::Gather { axis }, &[table, places])?;
            let corner = |all, (n, len): (usize, &Dim)| self.g.slice(all, axis + n, 0, len, 1);
            known.insert(mask, shape.iter().enumerate().try_fold(all, corner)?);
        }
        let seen = Pace { delay: delay + (before + after) as i64, ..keys.pace.clone() };
        let known = self.replay(&chain, product, known, |this, scores| {
            let axis = this.g[scores].rank() - 1;
            let nothing = Tensor::scalar(Scalar::from_f64(this.g[scores].ty, f64::NEG_INFINITY));
            let scores = Signal { value: scores, axis, pace: seen.clone(), channels: None, border: None };
            this.masked(&scores, Some(0), Some(&seen.len), &nothing)
        })?;
        self.g.origin = node.origin.clone();
        let value = self.g.op(Op::MatMul, &[known[&node.inputs[0]], seen_values])?;
        let rank = self.g[value].rank();
        Ok(Signal { value, axis: rank - 2, pace: queries.pace, channels: Some(rank - 1), border: None })
    }
}
