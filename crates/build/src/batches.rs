//! Sorts the samples of `--calibrate` by the graph that takes them. They keep their own shapes, whichever the model is
//! built for.

use crate::samples::{Sample, all_of};
use modelc_eval::{Tolerance, compare};
use modelc_frontend::{DeclaredDim, ImportOptions, Model, Size};
use modelc_ir::{Error, Result, Tensor};
use modelc_passes::Batch;
use std::collections::{BTreeMap, HashSet};

/// Fewer samples are too few to hold some out, so the rows of their batches count singly.
const FEW_SAMPLES: usize = 4;
/// That many parts of a batch, at most.
const PARTS: usize = 64;
/// Samples of more shapes, such as sentences, share one graph that leaves those sizes to run time.
const MOST_PINNED_SHAPES: usize = 4;

pub struct Batches<'a> {
    model: &'a Model,
    import: &'a ImportOptions,
    pub samples: Vec<Sample>,
}

fn shapes(sample: &Sample) -> Vec<Vec<usize>> {
    sample.iter().map(|(_, tensor)| tensor.dims().into()).collect()
}

impl<'a> Batches<'a> {
    pub fn new(model: &'a Model, import: &'a ImportOptions, samples: &[Sample]) -> Self {
        let mut batches = Self { model, import, samples: samples.into() };
        let import_first = |first| model.import(&batches.options_for(first));
        if samples.first().and_then(|first| import_first(first).ok()).is_none_or(|one| !one.graph.states.is_empty()) {
            return batches;
        }
        let parts = samples.iter().map(|sample| batches.parts(sample).filter(|_| samples.len() < FEW_SAMPLES));
        if let Some(parts) = parts.collect::<Option<Vec<_>>>().map(|parts| parts.concat())
            && parts.len() > samples.len()
            && batches.ends_alike(&samples[samples.len() - 1], &parts[parts.len() - 1]) == Some(true)
        {
            batches.samples = parts;
        }
        // A copy of a sample that gave ranges is no test of them.
        let mut seen = HashSet::new();
        batches.samples.retain(|sample| seen.insert(sample.clone()));
        batches.samples.sort_by_cached_key(shapes);
        batches
    }

    fn declared(&self, input: &str, axis: usize) -> Option<&DeclaredDim> {
        self.model.inputs().into_iter().find(|one| one.name == input)?.dims.as_ref()?.get(axis)
    }

    /// None unless all its inputs have rows, as many each, and the model takes any number.
    fn parts(&self, sample: &Sample) -> Option<Vec<Sample>> {
        let rows = *sample.first()?.1.dims().first().filter(|&&rows| rows > 0)?;
        let has_rows = |(name, tensor): &(String, Tensor)| {
            matches!(tensor.dims(), [own, _, ..] if *own == rows)
                && !matches!(self.declared(name, 0), Some(DeclaredDim::Fixed(1..)))
        };
        let each = rows.div_ceil(PARTS);
        let part = |first: usize| {
            let cut = |(name, tensor): &(String, Tensor)| {
                let (count, row) = (each.min(rows - first), tensor.bytes().len() / rows);
                let (dims, bytes) = ([&[count], &tensor.dims()[1..]].concat(), tensor.bytes().slice(first * row..));
                Some((name.clone(), Tensor::from_bytes(tensor.ty(), dims, bytes.slice(..count * row)).ok()?))
            };
            sample.iter().map(cut).collect()
        };
        sample.iter().all(has_rows).then(|| (0..rows).step_by(each).map(part).collect())?
    }

    /// Whether the last rows give the same answers alone. They do not if the first axis is time.
    fn ends_alike(&self, whole: &Sample, last: &Sample) -> Option<bool> {
        let [whole, last] = [whole, last].map(|sample| {
            let graph = self.model.import(&self.options_for(sample)).ok()?.graph;
            modelc_eval::run(&graph, &all_of(sample, &graph.input_names)?).ok()
        });
        let is_end_of = |(last, whole): (&Tensor, Tensor)| {
            let end = whole.bytes().slice(whole.bytes().len().saturating_sub(last.bytes().len())..);
            Tensor::from_bytes(last.ty(), last.dims(), end)
                .is_ok_and(|end| compare(last, &end, Tolerance::Model).is_ok())
        };
        Some(last?.iter().zip(whole?).all(is_end_of))
    }

    /// Only a state that the sample lacks may still need the sizes that the model is built for.
    fn options_for(&self, sample: &Sample) -> ImportOptions {
        let is_constant = |input: &String| self.import.constants.iter().any(|(constant, _)| constant == input);
        let is_given = |input: &String| is_constant(input) || sample.iter().any(|(name, _)| name == input);
        let mut options = ImportOptions { offered: sample.clone(), ..self.import.clone() };
        options.shapes.retain(|(input, _)| !is_given(input));
        if self.model.inputs().iter().all(|input| is_given(&input.name)) {
            (options.dims, options.states) = Default::default();
        }
        options
    }

    /// For all samples at once. None if pinned graphs serve better, or the model needs them.
    fn ranged(&self) -> Option<ImportOptions> {
        let (first, mut ranges) = (self.samples.first()?, BTreeMap::new());
        let mut options = self.options_for(first);
        let is_ranked_alike =
            |sample: &Sample| shapes(sample).iter().map(Vec::len).eq(shapes(first).iter().map(Vec::len));
        let has_many = HashSet::<_>::from_iter(self.samples.iter().map(shapes)).len() > MOST_PINNED_SHAPES;
        (has_many && options.dims.is_empty() && self.samples.iter().all(is_ranked_alike)).then_some(())?;
        for (input, tensor) in self.samples.iter().flatten() {
            for (axis, &size) in tensor.dims().iter().enumerate() {
                let name = match self.declared(input, axis) {
                    Some(DeclaredDim::Named(name)) => name.clone(),
                    _ => format!("{input}:{axis}"),
                };
                let (least, most) = ranges.entry(name).or_insert((size, size));
                (*least, *most) = (size.min(*least), size.max(*most));
            }
        }
        ranges.retain(|_, (least, most)| least < most);
        options.dims.extend(ranges.into_iter().map(|(name, (least, most))| (name, Size::Range(least..=most))));
        self.model.import(&options).is_ok_and(|imported| imported.taken.is_empty()).then_some(options)
    }

    /// One for each run of samples that give the same graph.
    pub fn list(&self) -> Result<Vec<Batch<'_>>> {
        let import =
            |options: &ImportOptions| self.model.import(options).map_err(|problems| Error(problems.to_string()));
        let batch = |options, samples| Batch { import: Box::new(move || Ok(import(&options)?.graph)), samples };
        let (mut batches, mut samples) = (Vec::new(), &self.samples[..]);
        if let Some(options) = self.ranged() {
            return Ok(vec![batch(options, samples)]);
        }
        while let Some(first) = samples.first() {
            let options = self.options_for(first);
            let taken = import(&options)?.taken;
            let agree = |((name, a), (_, b)): (&(String, Tensor), &(String, Tensor))| match taken.contains(name) {
                true => a == b,
                false => a.dims() == b.dims(),
            };
            let is_alike = |sample: &&Sample| sample.len() == first.len() && first.iter().zip(*sample).all(agree);
            let (alike, later) = samples.split_at(samples.iter().take_while(is_alike).count());
            batches.push(batch(options, alike));
            samples = later;
        }
        Ok(batches)
    }
}
