//! Chooses the range of each channel of each tensor, for the least error in the layers that read it.
//!
//! A range for each channel rounds finely, but is soon passed by an input that the samples lack, and makes the next
//! layer's weights uneven. So a rule says how far small ranges are widened toward the largest. The rules compete by
//! cross-validation: each takes its ranges from one half of the samples, and pays for its errors on the other.

use super::Calibration;
use super::observe::Half;
use super::sites::Sites;
use super::stakes::{Downstream, Stakes};
use crate::simplify::channel_axis;
use modelc_eval::Spread;
use modelc_ir::{Graph, Node, Op};
use std::sync::Arc;

const STEPS: f64 = 255.0;
/// The mean of fewer values says more about them than about the model's inputs.
const LEAST_VALUES_FOR_A_MEAN: u64 = 16;
/// The ranges of one half are passed about twice as often as those of all samples will be.
const CLIPPING_COST: f64 = 0.5;
const MARGINS: [f64; 9] = [1.0, 0.85, 0.7, 0.5, 0.35, 1.15, 1.35, 1.6, 2.0];
/// For ranges that one sample gave, which no contest can try. It costs a bit of the eight.
const UNTRIED_MARGIN: f64 = 2.0;
const WIDENINGS: [f64; 6] = [1.0, 0.5, 0.25, 0.125, 1.0 / 16.0, 1.0 / 64.0];
/// Shares of a range to have below zero, beside that of the whole tensor. SiLU and its like want small ones.
const SHARES_BELOW_ZERO: [f64; 5] = [1.0 / 32.0, 1.0 / 16.0, 0.125, 0.25, 0.5];
/// Scales by channel take constants and time, and zero points more, so they must divide the error by this much.
const GAIN_FOR_SCALES: f64 = 1.2;
const GAIN_FOR_ZEROS: f64 = 1.4;
/// Before a matrix of so few columns, whose weights are little beside those constants, they must gain twice that.
const FEW_COLUMNS: f64 = 16.0;
/// A zero point is no further off, in steps, so that the sums keep their precision.
const FURTHEST_ZERO: f64 = 32768.0;

/// `I8` that stands for `(q - zero) * scale`. Each list has one entry, or one for each channel. The zero points are
/// whole, and differ only if the scales may.
#[derive(Debug, PartialEq)]
pub(super) struct Steps {
    pub scales: Vec<f32>,
    pub zeros: Vec<f32>,
}

impl Steps {
    /// With so many scales, however many were chosen. A tensor that gave no range gets one around zero.
    fn steady(chosen: Option<Self>, channels: usize) -> Self {
        let chosen = chosen.unwrap_or(Self { scales: vec![(2.0 / STEPS) as f32], zeros: vec![0.0] });
        Self { scales: (0..channels).map(|channel| chosen.scale(channel)).collect(), ..chosen }
    }

    pub fn is_uniform(&self) -> bool {
        self.scales.len() == 1
    }

    pub fn scale(&self, channel: usize) -> f32 {
        self.scales[channel % self.scales.len()]
    }

    pub fn zero(&self, channel: usize) -> f32 {
        self.zeros[channel % self.zeros.len()]
    }
}

/// Padding holds the zero point, which must then be one for all channels.
pub(super) fn pads(layer: &Node) -> bool {
    matches!(&layer.op, Op::Conv { window, .. } if window.iter().any(|axis| axis.before + axis.after > 0))
}

#[derive(Clone, Copy)]
struct Rule {
    /// The share of every range that is below zero. None gives each channel a zero point of its own.
    below_zero: Option<f64>,
    /// At 1, a range becomes the geometric mean of its own and the one that matters most. None makes all the widest.
    widening: Option<f64>,
    /// Multiplies each range.
    margin: f64,
}

/// What some samples showed of a channel.
#[derive(Clone, Copy, Default)]
struct Seen {
    least: f64,
    most: f64,
    mean: f64,
    /// The summed squares about the mean.
    variation: f64,
}

fn seen(halves: &[&[Spread]]) -> Vec<Seen> {
    let channel = |channel: usize| {
        let spreads = halves.iter().map(move |half| &half[channel]);
        let total = |part: fn(&Spread) -> f64| spreads.clone().map(part).sum::<f64>();
        let mean = total(|spread| spread.sum) / total(|spread| spread.count as f64);
        Seen {
            least: spreads.clone().map(|spread| spread.least.into()).fold(f64::INFINITY, f64::min),
            most: spreads.clone().map(|spread| spread.most.into()).fold(f64::NEG_INFINITY, f64::max),
            mean,
            variation: (total(|spread| spread.squares) - mean * total(|spread| spread.sum)).max(0.0),
        }
    };
    (0..halves[0].len()).map(channel).collect()
}

/// Of all channels, with zero between them.
fn extremes(channels: &[Seen]) -> (f64, f64) {
    channels.iter().fold((0.0, 0.0), |(least, most), channel| (channel.least.min(least), channel.most.max(most)))
}

/// Adds what the calibration lacks for the tensors of this graph.
pub(super) fn choose(graph: &Graph, halves: &[Half; 2], is_replaceable: bool, calibration: &mut Calibration) {
    let sites = Sites::of(graph);
    let mut downstream = Downstream { graph, sites: &sites, known: Default::default() };
    let values = graph.body.params.iter().chain(graph.body.nodes.iter().flat_map(|node| &node.outputs));
    for (&value, site) in values.rev().filter_map(|value| sites.tensors.get_key_value(value)) {
        let halves: Vec<_> = halves.iter().filter_map(|half| half.get(&site.name)).map(Vec::as_slice).collect();
        let halves: Vec<_> =
            halves.into_iter().filter(|half| half.first().is_some_and(|first| first.count > 0)).collect();
        let steps = calibration.steps.entry(site.name.clone()).or_default();
        if halves.is_empty() || halves.iter().copied().flatten().any(|spread| !spread.sum.is_finite()) {
            continue;
        }
        let all = seen(&halves);
        let stakes = downstream.stakes(value, all.iter().map(|channel| channel.most - channel.least).collect());
        let readers = sites.readers_of(value).iter().filter(|place| sites.layers.contains(place));
        let readers: Vec<_> = readers.map(|&place| &graph.body.nodes[place]).collect();
        if halves.iter().map(|half| half[0].count).sum::<u64>() >= LEAST_VALUES_FOR_A_MEAN {
            calibration.means.insert(site.name.clone(), all.iter().map(|channel| channel.mean).collect());
        }
        let may_scale = site.channels > 1 && readers.iter().all(|layer| channel_axis(graph, layer) == site.axis);
        let matrices = readers.iter().filter(|layer| layer.op == Op::MatMul);
        let columns = matrices.map(|layer| graph[layer.inputs[1]].extents()[1] as f64).reduce(|a, b| a + b);
        let price = may_scale.then(|| 1.0 + FEW_COLUMNS / columns.unwrap_or(f64::INFINITY));
        let winner =
            Contest::new(&halves, all, &stakes).winner(price, !is_replaceable && !readers.iter().copied().any(pads));
        *steps = if is_replaceable {
            Some(Steps::steady(winner, if may_scale { site.channels } else { 1 }))
        } else {
            winner
        }
        .map(Arc::new);
        downstream.known.insert(value, stakes);
    }
}

struct Contest<'a> {
    /// What one half showed, and the other's values. Empty if one sample gave the ranges.
    rounds: Vec<(Vec<Seen>, &'a [Spread])>,
    all: Vec<Seen>,
    stakes: &'a Stakes,
    /// A least value that both halves reach is that of an activation such as ReLU, and needs no margin.
    has_floor: bool,
    has_ceiling: bool,
}

impl<'a> Contest<'a> {
    fn new(halves: &[&'a [Spread]], all: Vec<Seen>, stakes: &'a Stakes) -> Self {
        let [first, second] = *halves else {
            return Self { rounds: Vec::new(), all, stakes, has_floor: false, has_ceiling: false };
        };
        let rounds = vec![(seen(&[first]), second), (seen(&[second]), first)];
        let (a, b) = (extremes(&rounds[0].0), extremes(&rounds[1].0));
        Self { rounds, all, stakes, has_floor: (a.0 - b.0).abs() <= -1e-3 * a.0, has_ceiling: a.1 == b.1 }
    }

    /// `price` multiplies what scales by channel must gain, if the readers can take them. None if the tensor was all
    /// zeros, or is beyond what floats can scale.
    fn winner(&self, price: Option<f64>, may_shift: bool) -> Option<Steps> {
        let (least, most) = extremes(&self.all);
        (1e-28..1e32).contains(&(most - least)).then_some(())?;
        let plain = Rule { below_zero: Some(-least / (most - least)), widening: None, margin: 1.0 };
        let mut best = match self.rounds[..] {
            [] => (0.0, Rule { margin: UNTRIED_MARGIN, ..plain }),
            _ => self.with_best_margin(plain),
        };
        if let Some(price) = price.filter(|_| !self.rounds.is_empty()) {
            let shares = SHARES_BELOW_ZERO.into_iter().filter(|_| least < 0.0 && most > 0.0).chain(plain.below_zero);
            let scaled = shares.map(|share| Rule { below_zero: Some(share), widening: Some(0.25), margin: 1.15 });
            let shared =
                least_of(scaled.map(|rule| (self.cost_of_activations(rule) + self.cost_of_weights(rule), rule)));
            let ways = [(shared.1.below_zero, GAIN_FOR_SCALES), (None, GAIN_FOR_ZEROS)];
            for (below_zero, gain) in ways.into_iter().take(1 + usize::from(may_shift)) {
                let rules = WIDENINGS.map(|widening| Rule { below_zero, widening: Some(widening), margin: 1.0 });
                let (cost, rule) = least_of(rules.into_iter().map(|rule| self.with_best_margin(rule)));
                best = least_of([best, (cost * gain * price, rule)].into_iter());
            }
        }
        let (rule, mut ranges) = (best.1, self.ranges(&self.all, best.1));
        ranges.truncate(if rule.widening.is_some() { usize::MAX } else { 1 });
        let zeros = ranges.iter().map(|(start, scale)| (-start / scale).round() as f32 + f32::from(i8::MIN));
        let zeros = zeros.take(if rule.below_zero.is_some() { 1 } else { usize::MAX }).collect();
        Some(Steps { scales: ranges.iter().map(|&(_, scale)| scale as f32).collect(), zeros })
    }

    fn with_best_margin(&self, rule: Rule) -> (f64, Rule) {
        let rules = MARGINS.into_iter().map(|margin| Rule { margin, ..rule });
        let (cost, best) = least_of(rules.map(|rule| (self.cost_of_activations(rule), rule)));
        (cost + self.cost_of_weights(rule), best)
    }

    /// Where the range of each channel starts, and its scale.
    fn ranges(&self, channels: &[Seen], rule: Rule) -> Vec<(f64, f64)> {
        let side = |reach: f64, share: f64| if share > 0.0 { reach.max(0.0) / share } else { 0.0 };
        let needed = |channel: &Seen| match rule.below_zero {
            Some(share) => side(-channel.least, share).max(side(channel.most, 1.0 - share)),
            None => channel.most - channel.least,
        };
        let widths: Vec<_> = channels.iter().map(needed).collect();
        let effects: Vec<_> = widths.iter().zip(&self.stakes.costs).map(|(width, cost)| width * cost.sqrt()).collect();
        let [widest, strongest] = [&widths, &effects].map(|all| all.iter().copied().fold(0.0, f64::max));
        // A channel that the samples left silent may speak up as loudly as a quiet one.
        let quiet = effects.iter().sum::<f64>() / effects.len() as f64 / 4.0;
        let limit = widest * if self.has_floor && self.has_ceiling { rule.margin.min(1.0) } else { rule.margin };
        let floor = if self.has_floor { extremes(&self.all).0 } else { f64::NEG_INFINITY };
        let range = |(number, channel): (usize, &Seen)| {
            let widened = |by: f64| by * (strongest * (effects[number] + quiet) / self.stakes.costs[number]).sqrt();
            let wanted = rule.widening.map(widened).filter(|width| *width > 0.0).unwrap_or(f64::INFINITY);
            let width = (rule.margin * wanted.max(widths[number])).min(limit).max(1e-30);
            let Some(share) = rule.below_zero else {
                let width = width.max(channel.least.abs() * STEPS / FURTHEST_ZERO);
                let below = if widths[number] > 0.0 { (channel.mean - channel.least) / widths[number] } else { 0.5 };
                let start = (channel.least - (width - widths[number]) * below).max(floor);
                return (if channel.least <= 0.0 { start.min(0.0) } else { start }, width / STEPS);
            };
            (-share * width, width / STEPS)
        };
        channels.iter().enumerate().map(range).collect()
    }

    fn cost_of_activations(&self, rule: Rule) -> f64 {
        let round = |(channels, others): &(Vec<Seen>, &[Spread])| -> f64 {
            let error = |((start, scale), spread): ((f64, f64), &Spread)| {
                let rounding = (spread.nonzero as f64 * scale * scale / 12.0).min(spread.squares);
                rounding + CLIPPING_COST * spread.clipping(start, start + STEPS * scale)
            };
            let errors = self.ranges(channels, rule).into_iter().zip(*others).map(error);
            errors.zip(&self.stakes.costs).map(|(error, cost)| error * cost).sum()
        };
        self.rounds.iter().map(round).sum()
    }

    fn cost_of_weights(&self, rule: Rule) -> f64 {
        let scales: Vec<_> = self.ranges(&self.all, rule).into_iter().map(|(_, scale)| scale).collect();
        self.stakes.cost_of_weights(&scales, &Vec::from_iter(self.all.iter().map(|channel| channel.variation)))
    }
}

/// The first of equals.
fn least_of(rules: impl Iterator<Item = (f64, Rule)>) -> (f64, Rule) {
    rules.reduce(|best, other| if other.0 < best.0 { other } else { best }).expect("there is a rule")
}
