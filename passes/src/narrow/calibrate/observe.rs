//! Runs samples through the float model. Three in four give ranges, and the others the answers to measure against.

use super::parallel::in_parallel;
use super::sites::Sites;
use super::{Calibration, prepared, ranges};
use crate::narrow::Narrowing;
use crate::narrow::accuracy::Judged;
use crate::narrow::exempt::require_matches;
use modelc_eval::{Spread, Stepper, add_to_spreads, initial_states};
use modelc_ir::{Error, Graph, Result, Tensor, ValueId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Mutex;

/// A tensor for each input by name. A state that it lacks is what the sample before left.
pub type Sample = Vec<(String, Tensor)>;

/// Samples that one graph takes.
pub struct Batch<'a> {
    /// It is called whenever the graph is needed, so that there is only one at a time.
    pub import: Box<dyn Fn() -> Result<Graph> + 'a>,
    pub samples: &'a [Sample],
}

/// For each tensor, the spread of each channel in one half of the samples that give ranges.
pub(super) type Half = BTreeMap<String, Vec<Spread>>;

/// A graph that is ready to be quantized, and whose outputs are those that it is judged by.
pub(super) struct FloatModel {
    pub graph: Graph,
    pub judged: Judged,
}

/// A sample that the error is measured on.
pub(super) struct Frame<'a> {
    pub batch: usize,
    pub sample: &'a Sample,
    pub answers: Vec<Tensor>,
    /// What the float model was given, states included. None if the sample gave ranges, and runs for its state's sake.
    pub held_out: Option<Vec<Tensor>>,
}

pub(super) struct Observer<'a> {
    batches: &'a [Batch<'a>],
    last: RefCell<Option<(usize, Rc<FloatModel>)>>,
}

#[derive(Clone, Copy)]
struct Duty {
    half: usize,
    gives_ranges: bool,
    is_held_out: bool,
}

/// One of each four is held out, at a place that follows no pattern which the samples could have too.
fn duties(count: usize) -> Vec<Duty> {
    let mut so_far = [0, 0];
    let duty = |number: usize| {
        let place = 3 - ((number as u32 / 4).wrapping_mul(0x9e37_79b9) >> 30) as usize;
        let is_held_out = number % 4 == place || count < 4 && number + 1 == count;
        so_far[usize::from(is_held_out)] += 1;
        Duty { half: (so_far[usize::from(is_held_out)] - 1) % 2, gives_ranges: !is_held_out || count == 1, is_held_out }
    };
    (0..count).map(duty).collect()
}

pub(super) fn arguments(graph: &Graph, sample: &Sample, states: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let given = |name: &String| sample.iter().find(|(other, _)| other == name).map(|(_, tensor)| tensor.clone());
    let input = |name| given(name).ok_or_else(|| Error(format!("a sample has no data for input {name:?}")));
    let mut arguments = graph.input_names.iter().map(input).collect::<Result<Vec<_>>>()?;
    arguments.extend(graph.states.iter().zip(states).map(|(state, last)| given(&state.name).unwrap_or(last)));
    Ok(arguments)
}

pub(super) fn failure(error: modelc_eval::Error) -> Error {
    Error(error.to_string())
}

impl<'a> Observer<'a> {
    pub fn new(batches: &'a [Batch<'a>]) -> Self {
        Self { batches, last: RefCell::default() }
    }

    pub fn model(&self, batch: usize) -> Result<Rc<FloatModel>> {
        let model = match self.last.take().filter(|(last, _)| *last == batch) {
            Some((_, model)) => model,
            None => {
                let mut imported = (self.batches[batch].import)()?;
                let sizes = std::mem::take(&mut imported.sizes);
                let mut graph = Graph { sizes, variants: Vec::new(), ..prepared(imported)? };
                Rc::new(FloatModel { judged: Judged::attach(&mut graph), graph })
            }
        };
        self.last.replace(Some((batch, model.clone())));
        Ok(model)
    }

    /// The ranges, and the frames in the order of their batches.
    pub fn observe(&self, narrowing: &Narrowing) -> Result<(Calibration, Vec<Frame<'a>>)> {
        let mut duties = duties(self.batches.iter().map(|batch| batch.samples.len()).sum()).into_iter();
        let (halves, mut frames) = (<[Mutex<Half>; 2]>::default(), Vec::new());
        for (number, batch) in self.batches.iter().enumerate() {
            let graph = &self.model(number)?.graph;
            require_matches(&narrowing.exempt, graph)?;
            let (sites, all) = (Sites::of(graph), Vec::from_iter(batch.samples.iter().zip(duties.by_ref())));
            // Each half gets its samples in their order, so its sums are the same on every machine.
            let queues = match graph.states.is_empty() {
                true => <[Vec<_>; 2]>::from(all.into_iter().partition(|(_, duty)| duty.half == 0)).into(),
                false => vec![all],
            };
            let answered = in_parallel(&queues, |queue| run(graph, &sites, number, queue, &halves))?;
            frames.extend(answered.into_iter().flatten());
        }
        let halves = halves.map(|half| half.into_inner().expect("no run has panicked"));
        let mut calibration = Calibration::default();
        for number in (0..self.batches.len()).rev() {
            if halves.iter().flat_map(Half::keys).any(|name| !calibration.steps.contains_key(name)) {
                ranges::choose(&self.model(number)?.graph, &halves, narrowing.is_replaceable, &mut calibration);
            }
        }
        Ok((calibration, frames))
    }
}

fn run<'a>(
    graph: &Graph,
    sites: &Sites,
    batch: usize,
    queue: &[(&'a Sample, Duty)],
    halves: &[Mutex<Half>; 2],
) -> Result<Vec<Frame<'a>>> {
    let (mut states, mut frames) = (initial_states(graph), Vec::new());
    for &(sample, duty) in queue {
        let mut half = halves[duty.half].lock().expect("no run has panicked");
        let mut see = |id: ValueId, tensor: &Tensor| {
            if let Some(site) = sites.tensors.get(&id).filter(|_| duty.gives_ranges) {
                let spreads = half.entry(site.name.clone()).or_insert_with(|| vec![Spread::default(); site.channels]);
                add_to_spreads(spreads, tensor, site.axis);
            }
        };
        let arguments = arguments(graph, sample, states)?;
        let stepper = Stepper::new(graph, &arguments).map_err(failure)?;
        graph.body.params.iter().zip(&arguments).for_each(|(&id, tensor)| see(id, tensor));
        let mut answers = stepper.finish(&mut see).map_err(failure)?;
        states = answers.split_off(graph.output_names.len());
        if duty.is_held_out || !states.is_empty() {
            frames.push(Frame { batch, sample, answers, held_out: duty.is_held_out.then_some(arguments) });
        }
    }
    Ok(frames)
}
