//! Runs samples through the interpreter, and keeps what quantizing needs to know of each tensor.

use super::prepared;
use super::sites::Sites;
use modelc_ir::{Error, Graph, Op, Result, Tensor, ValueId};
use std::collections::BTreeMap;

/// The mean of fewer values says more about them than about the model's inputs.
const LEAST_VALUES_FOR_A_MEAN: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// By tensor, with zero in each. A NaN makes its range infinite.
    ranges: BTreeMap<String, (f32, f32)>,
    /// By layer: the sum of each channel of its input, and how many values each sum has.
    sums: BTreeMap<String, (Vec<f64>, usize)>,
}

impl Calibration {
    /// A sample has a tensor for each input by name. A state that it lacks is what the sample before left.
    pub fn observe(&mut self, graph: Graph, exempt: &[String], samples: &[Vec<(String, Tensor)>]) -> Result<()> {
        let mut graph = Graph { sizes: graph.sizes.clone(), variants: Vec::new(), ..prepared(graph)? };
        let (sites, inputs) = (Sites::of(&graph, exempt), graph.input_names.len());
        graph.body.results.splice(..graph.output_names.len(), sites.tensors.keys().copied());
        graph.output_names = sites.tensors.values().cloned().collect();
        let least = |id: ValueId| graph[id].shape.iter().map(|dim| dim.bounds().0 as usize).collect::<Vec<_>>();
        let fresh = graph.states.iter().zip(&graph.body.params[inputs..]);
        let mut states: Vec<_> = fresh
            .map(|(state, &id)| state.initial.clone().unwrap_or_else(|| Tensor::zeros(graph[id].ty, least(id))))
            .collect();
        for sample in samples {
            let given =
                |name: &String| sample.iter().find(|(other, _)| other == name).map(|(_, tensor)| tensor.clone());
            let input = |name| given(name).ok_or_else(|| Error(format!("a sample has no data for input {name:?}")));
            let mut arguments = graph.input_names.iter().map(input).collect::<Result<Vec<_>>>()?;
            arguments.extend(graph.states.iter().zip(states).map(|(state, last)| given(&state.name).unwrap_or(last)));
            let mut results = modelc_eval::run(&graph, &arguments).map_err(|error| Error(error.to_string()))?;
            states = results.split_off(sites.tensors.len());
            let results: BTreeMap<_, _> = sites.tensors.keys().zip(results).collect();
            sites.tensors.iter().for_each(|(value, name)| self.widen_range(name, &results[value]));
            for (&place, layer) in &sites.layers {
                let (node, x) = (&graph.body.nodes[place], &results[&graph.body.nodes[place].inputs[0]]);
                self.add_to_sums(layer, x, if node.op == Op::MatMul { x.dims().len() - 1 } else { 1 });
            }
        }
        Ok(())
    }

    fn widen_range(&mut self, name: &str, tensor: &Tensor) {
        let (least, most) = self.ranges.entry(name.into()).or_default();
        for x in tensor.to_vec::<f32>() {
            (*least, *most) = (least.min(x), if x.is_nan() { f32::INFINITY } else { most.max(x) });
        }
    }

    fn add_to_sums(&mut self, layer: &str, x: &Tensor, axis: usize) {
        if x.is_empty() {
            return;
        }
        let (channels, run) = (x.dims()[axis], x.dims()[axis + 1..].iter().product());
        let (sums, count) = self.sums.entry(layer.into()).or_default();
        sums.resize(channels, 0.0);
        for (number, values) in x.to_vec::<f32>().chunks(run).enumerate() {
            sums[number % channels] += values.iter().map(|&value| f64::from(value)).sum::<f64>();
        }
        *count += x.len() / channels;
    }

    /// The scale and the zero point of `I8`. None if the samples left it all zeros, or not finite.
    pub(super) fn steps(&self, tensor: &str) -> Option<(f32, i32)> {
        let &(least, most) = self.ranges.get(tensor)?;
        let scale = (most - least) / 255.0;
        (1e-30..1e30).contains(&scale).then(|| (scale, (-least / scale).round() as i32 + i32::from(i8::MIN)))
    }

    /// Of each channel of the layer's input.
    pub(super) fn means(&self, layer: &str) -> Option<Vec<f64>> {
        let (sums, count) = self.sums.get(layer).filter(|(_, count)| *count >= LEAST_VALUES_FOR_A_MEAN)?;
        Some(sums.iter().map(|sum| sum / *count as f64).collect())
    }
}
