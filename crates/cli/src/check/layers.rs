//! Follows the error through a model: a second program returns the result of every layer.

use super::plan::Trial;
use super::reference::References;
use crate::display;
use crate::subject::{Subject, interpret};
use anyhow::Result;
use modelc_eval::{Distance, percent};
use modelc_harness::Program;
use modelc_ir::{ElementType, Graph, Origin, Quantization, Scalar, Tensor, ValueId, fixed_shape};
use modelc_loops::Module;
use std::collections::{BTreeSet, HashMap};

/// Every layer of each is held three times over.
const MOST_FRAMES: usize = 4;

pub struct Layers {
    /// Its last outputs are those of the layers.
    pub module: Module,
    layers: Vec<Origin>,
    /// The model as it was read, with only those outputs.
    float: Graph,
    /// Likewise, if options narrow it.
    narrowed: Option<Graph>,
}

/// The tensors that the model's own graph computes, by the names that only one of them has.
fn named_tensors(graph: &Graph) -> HashMap<&str, ValueId> {
    let mut named: HashMap<&str, Vec<ValueId>> = HashMap::new();
    for &id in graph.body.nodes.iter().flat_map(|node| &node.outputs) {
        graph[id].name.iter().for_each(|name| named.entry(name).or_default().push(id));
    }
    named.into_iter().filter(|(_, ids)| ids.len() == 1).map(|(name, ids)| (name, ids[0])).collect()
}

fn with_outputs(graph: &Graph, names: &[String]) -> Graph {
    let (named, mut probed) = (named_tensors(graph), graph.clone());
    probed.body.results.splice(..graph.output_names.len(), names.iter().map(|name| named[name.as_str()]));
    Graph { output_names: names.into(), ..probed }
}

impl Layers {
    pub fn new(subject: &Subject, float: &Graph, narrowed: Option<&Graph>, first: &Trial) -> Result<Self> {
        // Each size of a list has its own layers, so follow one of them.
        if !float.variants.is_empty() {
            let samples: Vec<_> = float.input_names.iter().cloned().zip(first.frames[0].clone()).collect();
            let pinned = subject.source.import_pinned(&samples)?.graph;
            let narrowed = narrowed.map(|_| subject.source.narrowed(pinned.clone())).transpose()?;
            return Self::new(subject, &pinned, narrowed.as_ref(), first);
        }
        let built = narrowed.unwrap_or(float);
        let in_both = named_tensors(built);
        let names: BTreeSet<_> =
            named_tensors(float).into_keys().filter(|name| in_both.contains_key(name)).map(String::from).collect();
        let compiled = subject.source.lower_probed(built.clone(), subject.options.target.isas(), names)?;
        let names: Vec<_> =
            compiled.module.outputs[float.output_names.len()..].iter().map(|port| port.name.clone()).collect();
        let narrowed = narrowed.map(|graph| with_outputs(graph, &names));
        Ok(Self { module: compiled.module, layers: compiled.probed, float: with_outputs(float, &names), narrowed })
    }

    /// A table of each layer's distance from the float model, and a line about the first that the code gets wrong.
    pub fn report(&self, program: &Program, trials: &[Trial], references: References) -> Result<String> {
        let (count, mut first_wrong) = (self.layers.len(), None);
        let mut distances = vec![Distance::default(); count];
        let is_taken = |trial: &&Trial| {
            let mut inputs = trial.frames.iter().flat_map(|frame| frame.iter().zip(self.float.inputs()));
            inputs.all(|(x, &id)| fixed_shape(&self.float[id].shape).map_or(true, |dims| dims == x.dims()))
        };
        for Trial { frames, .. } in trials.iter().filter(is_taken).take(MOST_FRAMES) {
            let frames = &frames[..frames.len().min(MOST_FRAMES)];
            let float = interpret(&self.float, frames)?;
            let narrowed = self.narrowed.as_ref().map(|graph| interpret(graph, frames)).transpose()?;
            for (frame, outputs) in program.run_frames(frames)?.iter().enumerate() {
                for (layer, got) in outputs[outputs.len() - count..].iter().enumerate() {
                    let float = &float[frame][layer];
                    let narrowed = narrowed.as_ref().map(|frames| self.like_float(layer, &frames[frame][layer]));
                    let got = self.like_float(layer, got);
                    distances[layer].add(&got, float);
                    if let Err(mismatch) = references.judge(&got, float, narrowed.as_ref())
                        && first_wrong.as_ref().is_none_or(|(first, _)| layer < *first)
                    {
                        first_wrong = Some((layer, mismatch));
                    }
                }
            }
        }
        let mut rows = vec![["largest", "rms", "layer", "tensor"].map(String::from).into()];
        rows.extend(distances.iter().enumerate().map(|(layer, distance)| {
            let tensor = self.float.output_names[layer].escape_debug().to_string();
            vec![percent(distance.largest()), percent(distance.rms()), self.name(layer), tensor]
        }));
        let conclusion = match first_wrong {
            Some((layer, mismatch)) => format!("the first layer that differs is \"{}\": {mismatch}", self.name(layer)),
            None => "every layer agrees with the interpreter".into(),
        };
        Ok(format!("the error of each layer against the float model:\n{}{conclusion}", display::table(&rows, 2)))
    }

    fn name(&self, layer: usize) -> String {
        self.layers[layer].0.first().map_or("-".into(), |name| name.escape_debug().to_string())
    }

    /// What a layer's integers stand for, if they are floats in the model.
    fn like_float(&self, layer: usize, tensor: &Tensor) -> Tensor {
        let value = self.narrowed.as_ref().map(|graph| &graph[graph.outputs()[layer]]);
        let was_float = self.float[self.float.outputs()[layer]].ty == ElementType::F32;
        match value.and_then(|value| value.quantization.as_deref()).filter(|_| was_float && tensor.ty().is_integer()) {
            Some(Quantization { scales, zero_points, axis }) => {
                let run: usize = axis.map_or(1, |axis| tensor.dims()[axis + 1..].iter().product());
                let channel = |position: usize| position / run % scales.len();
                let real = |(at, q): (usize, Scalar)| {
                    (q.to_f64() as f32 - zero_points[channel(at)] as f32) * scales[channel(at)]
                };
                Tensor::new(tensor.dims(), tensor.iter().enumerate().map(real).collect())
            }
            None => tensor.clone(),
        }
    }
}
