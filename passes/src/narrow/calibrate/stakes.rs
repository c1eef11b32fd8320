//! How much an error in each channel of a tensor matters, going by the weights that it passes later.

use super::rounding::Wiring;
use super::sites::{Sites, axis_after};
use crate::simplify::channel_axis;
use modelc_ir::{Graph, Node, ValueId};
use std::collections::HashMap;

/// A bias, an activation that is spelt out and a gate are all that lies between two layers.
const MAX_NODES_BETWEEN: usize = 10;
/// Some rows of a large layer tell as much as all.
const MOST_WEIGHTS_READ: usize = 1 << 17;

pub(super) struct Stakes {
    /// What a squared error in each channel costs.
    pub costs: Vec<f64>,
    /// From each channel's least value to its greatest.
    widths: Vec<f64>,
    rows: Vec<Row>,
}

/// The weights of one output of a layer that reads the tensor.
struct Row {
    /// What a squared error in it costs, times the taps, and times the rows that it stands for.
    cost: f64,
    first_channel: usize,
    /// For each channel from there on.
    largest: Vec<f32>,
}

/// The stakes of the tensors that come later in a graph than the one that is asked for.
pub(super) struct Downstream<'a> {
    pub graph: &'a Graph,
    pub sites: &'a Sites,
    pub known: HashMap<ValueId, Stakes>,
}

impl Downstream<'_> {
    /// Each reader counts alike.
    pub fn stakes(&self, value: ValueId, widths: Vec<f64>) -> Stakes {
        let (axis, channels) = (self.sites.tensors[&value].axis, widths.len());
        let mut stakes = Stakes { costs: vec![0.0; channels], widths, rows: Vec::new() };
        for place in self.sites.readers_of(value) {
            let node = &self.graph.body.nodes[*place];
            let (costs, rows) = if self.sites.layers.contains(place) && channel_axis(self.graph, node) == axis {
                self.through_layer(node, channels)
            } else if let Some(next) = self.after(node, value, axis, MAX_NODES_BETWEEN) {
                let slope = |channel: usize| {
                    Some(next.widths[channel] / stakes.widths[channel]).filter(|slope| slope.is_finite())
                };
                let cost = |channel: usize| slope(channel).map_or(0.0, |slope| next.costs[channel] * slope * slope);
                ((0..channels).map(cost).collect(), Vec::new())
            } else {
                (vec![1.0; channels], Vec::new())
            };
            let total: f64 = costs.iter().zip(&stakes.widths).map(|(cost, width)| cost * width * width).sum();
            if total.is_normal() {
                stakes.costs.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost / total);
                stakes.rows.extend(rows.into_iter().map(|row| Row { cost: row.cost / total, ..row }));
            }
        }
        stakes
    }

    /// Those of the next tensor with the same channels, by way of this node.
    fn after(&self, node: &Node, input: ValueId, axis: usize, nodes: usize) -> Option<&Stakes> {
        self.from(node.outputs.first().copied()?, axis_after(self.graph, node, input, axis)?, nodes.checked_sub(1)?)
    }

    fn from(&self, value: ValueId, axis: usize, nodes: usize) -> Option<&Stakes> {
        let own = self.known.get(&value).filter(|_| self.sites.tensors[&value].axis == axis);
        // The last reader of a gate's input is the one that passes it on.
        own.or_else(|| self.after(&self.graph.body.nodes[*self.sites.readers_of(value).last()?], value, axis, nodes))
    }

    fn through_layer(&self, layer: &Node, channels: usize) -> (Vec<f64>, Vec<Row>) {
        let tensor = self.graph[layer.inputs[1]].constant.as_ref().expect("a layer's weights are constant");
        let (wiring, weights) = (Wiring::of(layer, tensor.dims()), tensor.elements::<f32>());
        let next = self.from(layer.outputs[0], channel_axis(self.graph, layer), MAX_NODES_BETWEEN);
        let of_outputs = next.map_or_else(|| vec![1.0; wiring.outputs], |next| next.costs.clone());
        let (mut costs, weights) = (vec![0.0; channels], &weights[..]);
        wiring.each(|at, output, input| costs[input] += of_outputs[output] * (weights[at] as f64 * weights[at] as f64));
        let apart = (wiring.outputs * wiring.fan_in).div_ceil(MOST_WEIGHTS_READ);
        let row = |output: usize| {
            let largest =
                |n| weights[wiring.between(output, n)].iter().fold(0.0, |most: f32, weight| most.max(weight.abs()));
            let (cost, first_channel) = (of_outputs[output] * (wiring.taps * apart) as f64, wiring.first_input(output));
            Row { cost, first_channel, largest: (0..wiring.fan_in).map(largest).collect() }
        };
        (costs, (0..wiring.outputs).step_by(apart).map(row).collect())
    }
}

impl Stakes {
    /// What it costs to round the readers' weights once they hold these scales. `variations` has the summed squares of
    /// each channel about its mean, which the bias takes care of.
    pub fn cost_of_weights(&self, scales: &[f64], variations: &[f64]) -> f64 {
        let in_steps: Vec<_> =
            variations.iter().zip(scales).map(|(variation, scale)| variation / (scale * scale)).collect();
        let cost = |Row { cost, first_channel, largest }: &Row| {
            let (scales, in_steps, largest) = (&scales[*first_channel..], &in_steps[*first_channel..], &largest[..]);
            let (mut most, mut variation, mut n) = (0.0, 0.0, 0);
            while n < largest.len() {
                let weight = largest[n] as f64 * scales[n];
                (most, variation, n) = (if weight > most { weight } else { most }, variation + in_steps[n], n + 1);
            }
            cost * (most / 127.0) * (most / 127.0) / 12.0 * variation
        };
        self.rows.iter().map(cost).sum()
    }
}
