//! How far a narrowed model is from the float one.

use super::exempt::weights_of;
use modelc_eval::{Distance, cost_of_run, run_frames};
use modelc_ir::{Dim, Graph, Symbol, Tensor, ValueId};
use std::collections::{BTreeSet, HashMap};

#[derive(Clone, Debug, Default)]
pub struct Accuracy {
    /// The inputs that it was measured on, in words.
    pub inputs: String,
    pub outputs: Vec<OutputError>,
    /// Where the outputs were not measured: why not, and the rms error of the weights themselves.
    pub unmeasured: Option<(String, f64)>,
    /// The layers that had to stay float, the worst first.
    pub kept: Vec<String>,
    /// How many those were chosen from.
    pub layers: usize,
}

#[derive(Clone, Debug)]
pub struct OutputError {
    pub name: String,
    pub distance: Distance,
    /// It holds integers, such as a class, and the distance is that of the floats which they come from.
    pub is_indirect: bool,
}

/// What to measure the error of `--weights` on.
#[derive(Clone, Debug)]
pub struct Trial {
    /// In words.
    pub inputs: String,
    pub frames: Vec<Vec<Tensor>>,
    /// What the first frame may cost beyond reading the weights, in the units of `modelc_eval::cost`.
    pub most_work: usize,
}

/// Further frames are run only while all cost less than this.
const SMALL_WORK: usize = 1 << 21;
/// A few rows of a product cost this much for each weight.
const WORK_FOR_A_WEIGHT: usize = 3;

/// The outputs of a model, each with the tensors that it is judged by.
pub(super) struct Judged(Vec<(String, bool, Vec<usize>)>);

impl Judged {
    /// Makes those tensors the graph's outputs. A decision flips at the least error where it is close, so integers are
    /// judged by the floats that they are computed from.
    pub fn attach(graph: &mut Graph) -> Self {
        let producers: HashMap<_, _> =
            graph.body.nodes.iter().flat_map(|node| node.outputs.iter().map(move |&output| (output, node))).collect();
        let (mut results, mut judged) = (Vec::<ValueId>::new(), Vec::new());
        for (name, &output) in graph.output_names.iter().zip(graph.outputs()) {
            let (mut seen, mut pending, mut floats) = (BTreeSet::new(), vec![output], Vec::new());
            while let Some(id) = pending.pop() {
                match producers.get(&id).filter(|_| seen.insert(id)) {
                    Some(node) if graph[id].ty.is_float() || !node.blocks.is_empty() => floats.push(id),
                    Some(node) => pending.extend(&node.inputs),
                    None => {}
                }
            }
            let is_indirect = floats.iter().any(|&id| id != output);
            let mut position = |id: ValueId| {
                results.iter().position(|&other| other == id).unwrap_or_else(|| {
                    results.push(id);
                    results.len() - 1
                })
            };
            judged.push((name.clone(), is_indirect, floats.into_iter().map(&mut position).collect()));
        }
        graph.body.results.splice(..graph.output_names.len(), results.iter().copied());
        graph.output_names = (0..results.len()).map(|position| position.to_string()).collect();
        Self(judged)
    }

    /// For each output of the model, the distance of the worst tensor that it is judged by.
    pub fn distances(&self, got: &[Tensor], want: &[Tensor]) -> Vec<Distance> {
        let worst = |(_, _, positions): &(_, _, Vec<usize>)| {
            let distances = positions.iter().map(|&at| Distance::of(&got[at], &want[at]));
            distances.max_by(|a, b| a.rms().total_cmp(&b.rms())).unwrap_or_default()
        };
        self.0.iter().map(worst).collect()
    }

    /// Sums what `distances` gave for each frame.
    pub fn errors<'a>(&self, frames: impl Iterator<Item = &'a Vec<Distance>> + Clone) -> Vec<OutputError> {
        let error = |(output, (name, is_indirect, _)): (usize, &(String, bool, _))| OutputError {
            name: name.clone(),
            distance: frames.clone().map(|frame| frame[output]).sum(),
            is_indirect: *is_indirect,
        };
        self.0.iter().enumerate().map(error).collect()
    }
}

impl Trial {
    /// The sizes that the first frame gives to the graph's symbols. None if it is for another size of a list.
    fn sizes(&self, graph: &Graph) -> Option<HashMap<Symbol, Dim>> {
        let mut sizes: HashMap<_, _> =
            graph.carried_sizes().map(|(symbol, _)| (symbol.clone(), symbol.least.into())).collect();
        for (&id, given) in graph.inputs().iter().zip(self.frames.first()?) {
            for (dim, &size) in graph[id].shape.iter().zip(given.dims()) {
                sizes.extend(dim.as_symbol().map(|symbol| (symbol, size.into())));
                dim.as_fixed().is_none_or(|fixed| fixed == size).then_some(())?;
            }
        }
        Some(sizes)
    }

    /// The graphs differ only in their weights. None if they do not take the frames.
    pub(crate) fn measure(&self, [mut float, mut narrowed]: [Graph; 2]) -> Option<Accuracy> {
        let sizes = self.sizes(&float)?;
        let work = cost_of_run(&float.values, &float.body, &|symbol| sizes.get(symbol).cloned());
        let frames = &self.frames[..(SMALL_WORK / work.max(1)).clamp(1, self.frames.len())];
        let (judged, _) = (Judged::attach(&mut float), Judged::attach(&mut narrowed));
        let answers = match work <= self.most_work + WORK_FOR_A_WEIGHT * float.constant_elements() {
            true => run_frames(&float, frames)
                .and_then(|want| Ok((run_frames(&narrowed, frames)?, want)))
                .map_err(|error| error.to_string()),
            false => Err("a run would take too long".into()),
        };
        Some(match answers {
            Ok((got, want)) => {
                let distances: Vec<_> = got.iter().zip(&want).map(|(got, want)| judged.distances(got, want)).collect();
                Accuracy {
                    inputs: self.inputs.clone(),
                    outputs: judged.errors(distances.iter()),
                    ..Accuracy::default()
                }
            }
            Err(why) => {
                Accuracy { unmeasured: Some((why, error_of_weights(&float, &narrowed))), ..Accuracy::default() }
            }
        })
    }
}

/// From the first few thousand of each layer that changed.
fn error_of_weights(float: &Graph, narrowed: &Graph) -> f64 {
    const COMPARED: usize = 1 << 13;
    let [given, rounded] = [float, narrowed].map(|graph| {
        let mut starts = Vec::new();
        graph.body.walk(&mut |node| {
            starts.extend(weights_of(graph, node).and_then(|id| {
                let (tensor, len) = (graph[id].constant.as_ref()?, graph[id].elements().min(COMPARED));
                let start = tensor.pieces().next()?;
                Some(start.reshaped([start.len()]).ok()?.along(0, 0..len.min(start.len())))
            }));
        });
        starts
    });
    let changed = rounded.iter().zip(&given).filter(|(rounded, given)| rounded != given);
    let squares: Vec<_> =
        changed.map(|(rounded, given)| Distance::of(rounded, given).rms()).map(|rms| rms * rms).collect();
    (squares.iter().sum::<f64>() / squares.len().max(1) as f64).sqrt().abs()
}
