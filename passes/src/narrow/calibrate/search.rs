//! Finds the fewest layers to keep float, so that the error holds on samples that gave no ranges.

use super::blame::{self, Suspect};
use super::observe::{Batch, Frame, Observer, arguments, failure};
use super::parallel::in_parallel;
use super::{Calibration, groups};
use crate::narrow::{Accuracy, Narrowing, OutputError};
use crate::rewrite::prune;
use modelc_eval::{Distance, initial_states, percent};
use modelc_ir::{Error, Graph, Result, Tensor};
use std::sync::Arc;

/// The search stops at the first choice that passes, which may be by luck. So the error must pass with this many of
/// its standard errors added.
const STANDARD_ERRORS: f64 = 1.5;
/// The least that the errors of single samples are taken to differ by, as a share of their size.
const LEAST_SCATTER: f64 = 0.2;
/// Ranking the layers runs the model once for each, on this many samples.
const PROBES: usize = 4;
/// Once a choice passes, the search looks for a better one until it has measured this many.
const MOST_MEASUREMENTS: usize = 6;

/// The error with some of the worst layers kept float.
struct Measurement {
    kept: usize,
    /// For each frame, of each output.
    distances: Vec<Vec<Distance>>,
    outputs: Vec<OutputError>,
    /// What the squared error of the worst output is unlikely to pass on other samples.
    bound: f64,
}

struct Search<'a> {
    observer: Observer<'a>,
    narrowing: &'a Narrowing,
    calibration: Calibration,
    frames: Vec<Frame<'a>>,
    finish: Finish,
}

/// The passes that make of a graph of groups the one that is compiled.
type Finish = fn(Graph, &Narrowing) -> Result<Graph>;

pub fn search(batches: &[Batch], narrowing: Narrowing, max_error: f64, finish: Finish) -> Result<Narrowing> {
    let observer = Observer::new(batches);
    let (calibration, frames) = observer.observe(&narrowing)?;
    let search = Search { observer, narrowing: &narrowing, calibration, frames, finish };
    let (mut measurement, mut suspects) = (search.measure(&[])?, Vec::new());
    if measurement.bound > max_error * max_error {
        suspects = search.rank(&measurement)?;
        measurement = search.fewest(&suspects, measurement, max_error)?;
    }
    let inputs = match search.frames.iter().filter(|frame| frame.held_out.is_some()).count() {
        _ if matches!(batches, [Batch { samples: [_], .. }]) => "the only sample, which also gave the ranges".into(),
        1 => "1 sample that gave no ranges".into(),
        count => format!("{count} samples that gave no ranges"),
    };
    let (kept, names) = suspects[..measurement.kept].iter().map(|one| (one.weights.clone(), one.layer.clone())).unzip();
    let accuracy =
        Accuracy { inputs, outputs: measurement.outputs, unmeasured: None, kept: names, layers: suspects.len() };
    let measured_on = search.frames.iter().map(|frame| frame.sample.clone()).collect();
    let calibration = Some(Arc::new(Calibration { measured_on, accuracy, ..search.calibration }));
    Ok(Narrowing { kept, calibration, ..narrowing })
}

impl Search<'_> {
    /// Runs the graph that would be compiled. It carries its own state, so errors add up as they will.
    fn measure(&self, kept: &[Suspect]) -> Result<Measurement> {
        let narrowing =
            Narrowing { kept: kept.iter().map(|one| one.weights.clone()).collect(), ..self.narrowing.clone() };
        let (mut distances, mut outputs) = (Vec::new(), Vec::new());
        for frames in self.frames.chunk_by(|a, b| a.batch == b.batch) {
            let model = &*self.observer.model(frames[0].batch)?;
            let mut float = model.graph.clone();
            let sizes = std::mem::take(&mut float.sizes);
            let graph = Graph { sizes, ..prune(groups::insert(float, &narrowing, &self.calibration)?) };
            let graph = (self.finish)(graph, &narrowing)?;
            let run = |frame: &Frame, states: &mut Vec<Tensor>| {
                let arguments = arguments(&graph, frame.sample, std::mem::take(states))?;
                let mut got = modelc_eval::run(&graph, &arguments).map_err(failure)?;
                *states = got.split_off(frame.answers.len());
                Ok(model.judged.distances(&got, &frame.answers))
            };
            let mut states = initial_states(&graph);
            distances.extend(match states.is_empty() {
                true => in_parallel(frames, |frame| run(frame, &mut Vec::new()))?,
                false => frames.iter().map(|frame| run(frame, &mut states)).collect::<Result<_>>()?,
            });
            if distances.len() == self.frames.len() {
                outputs = model.judged.errors(self.held_out(&distances).map(|(_, distances)| distances));
            }
        }
        let bound = |output: usize| {
            let held_out = Vec::from_iter(self.held_out(&distances).map(|(_, frame)| frame[output]));
            // With state, the frames that gave ranges run as well, and errors are rare enough to miss.
            upper_bound(&held_out).max(distances.iter().map(|frame| frame[output]).sum::<Distance>().rms())
        };
        let bound = (0..outputs.len()).map(bound).fold(0.0, f64::max);
        Ok(Measurement { kept: kept.len(), distances, outputs, bound: bound * bound })
    }

    fn held_out<'b>(
        &'b self,
        distances: &'b [Vec<Distance>],
    ) -> impl Iterator<Item = (&'b Frame<'b>, &'b Vec<Distance>)> + Clone {
        self.frames.iter().zip(distances).filter(|(frame, _)| frame.held_out.is_some())
    }

    /// The two worst frames are probes, since a range that few samples pass shows in no others. The other probes
    /// stand for the rest.
    fn rank(&self, all_narrowed: &Measurement) -> Result<Vec<Suspect>> {
        let errors =
            Vec::from_iter(all_narrowed.outputs.iter().map(|output| output.distance.rms()).map(|rms| rms * rms));
        let worst = (0..errors.len()).max_by(|&a, &b| errors[a].total_cmp(&errors[b])).unwrap_or(0);
        let mut frames: Vec<_> = self.held_out(&all_narrowed.distances).collect();
        frames.sort_by(|(_, a), (_, b)| b[worst].squared_errors.total_cmp(&a[worst].squared_errors));
        let (worst, rest) = frames.split_at(frames.len().min(2));
        // Where layers are few, more probes cost no more than the samples have.
        let graph = &self.observer.model(frames[0].0.batch)?.graph;
        let wanted = (8 * frames.len() / blame::layers_by_weights(graph).len().max(1)).max(PROBES) - worst.len();
        let parts = worst.chunks(1).chain(rest.chunks(rest.len().div_ceil(wanted).max(1)));
        let mut probes: Vec<_> = parts.map(|part| (part[(part.len() - 1) / 2].0, part.len() as f64)).collect();
        probes.sort_by_key(|(frame, _)| frame.batch);
        blame::rank(&self.observer, self.narrowing, &self.calibration, &probes, &errors)
    }

    /// Narrows down how many of the suspects to keep, between a number that fails and one that passes.
    fn fewest(&self, suspects: &[Suspect], mut failing: Measurement, max_error: f64) -> Result<Measurement> {
        let left = |kept: usize| suspects[kept..].iter().map(|suspect| suspect.blame).sum::<f64>();
        let (mut passing, mut least_step, target) = (None::<Measurement>, 1.0, max_error * max_error);
        for measured in 1.. {
            let (enough, bound) = passing.as_ref().map_or((suspects.len(), 0.0), |one| (one.kept, one.bound));
            let slope = (failing.bound - bound) / (left(failing.kept) - left(enough));
            let is_promising = |&kept: &usize| bound + slope * (left(kept) - left(enough)) <= target;
            let guess = match (failing.kept + 1..enough).find(is_promising) {
                _ if failing.kept + 1 >= enough || passing.is_some() && measured >= MOST_MEASUREMENTS => break,
                _ if !slope.is_finite() => failing.kept.midpoint(enough),
                None if passing.is_some() => break,
                guess => guess.unwrap_or(enough).max(failing.kept + least_step as usize).min(enough - 1),
            };
            match self.measure(&suspects[..guess])? {
                measurement if measurement.bound <= target => (passing, least_step) = (Some(measurement), 1.0),
                // The ranking is misleading, so longer steps get past it.
                measurement => (failing, least_step) = (measurement, least_step * 1.6_f64),
            }
        }
        let worst = failing.outputs.iter().max_by(|a, b| a.distance.rms().total_cmp(&b.distance.rms()));
        match (passing, worst.filter(|worst| worst.distance.rms() > max_error)) {
            (Some(passing), _) => Ok(passing),
            (None, None) => Ok(failing),
            (None, Some(OutputError { name, distance, .. })) => Err(Error(format!(
                "no layer can be quantized within --max-error {}%: with only {:?} quantized, output {name:?} is {} off\n  \
                 help: raise --max-error, give more samples that are like real inputs, or use --weights in place of --calibrate",
                (max_error * 100.0) as f32,
                suspects.last().map_or("", |suspect| &suspect.layer),
                percent(distance.rms()),
            ))),
        }
    }
}

/// The rms error of these frames, and what chance may have taken off it.
fn upper_bound(frames: &[Distance]) -> f64 {
    let (all, count) = (frames.iter().copied().sum::<Distance>(), frames.len() as f64);
    let surplus = |one: &Distance| one.squared_errors / all.squared_errors - one.squared_values / all.squared_values;
    // That of the root is half that of the ratio.
    let standard_error = frames.iter().map(surplus).map(|share| share * share).sum::<f64>().sqrt() / 2.0;
    all.rms() * (1.0 + STANDARD_ERRORS * standard_error.max(LEAST_SCATTER / count.sqrt()))
}
