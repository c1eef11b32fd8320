//! All that is wrong with a model that failed. Its open dimensions get example sizes, so that they hide nothing.

use super::inputs::{Inputs, Pins, resolve};
use super::signature::Signature;
use super::survey::{Progress, holds_for_any_shape};
use crate::network::{Declared, DeclaredDim, Network};
use crate::problem::{Problem, Refusal};
use crate::{ImportOptions, Size};
use modelc_ir::shell_option;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// The first is tried first. Twice that suits a mask that covers the past and the new tokens.
const SIZES: [usize; 10] = [64, 224, 1, 128, 3, 256, 512, 32, 16, 16000];
/// For an input whose rank is unknown too.
const SHAPES: [&[usize]; 5] = [&[1, 3, 224, 224], &[1, 64], &[1, 64, 64], &[64], &[]];
const MOST_TRIALS: usize = 48;
/// Of all trials together, in weights. A node counts as so many.
const MOST_WORK: usize = 1 << 29;
const NODE_WORK: usize = 1 << 12;

/// `first` is what a plain import found.
pub(super) fn all(network: &Network, options: &ImportOptions, first: Vec<Problem>) -> Vec<Problem> {
    let Some(open) = open_inputs(network, options) else { return first };
    let best = Search::new(network, options, &open).best();
    let mut problems = Vec::new();
    for input in &open {
        let what = if input.dims.is_some() { "them" } else { "it" };
        let example = format!("pin {what}, for example {}", best.examples.options(input).join(" "));
        let problem = input.refusal.clone().help(example).at(format!("input {:?}", input.declared.name));
        let is_known = first.iter().any(|other| other.place == problem.place);
        problems.extend((is_known || best.progress.names_read.contains(&input.declared.name)).then_some(problem));
    }
    let has_examples = !problems.is_empty();
    problems.extend(best.problems.into_iter().map(|problem| match has_examples && !holds_for_any_shape(&problem) {
        true => Problem { what: format!("at those sizes, {}", problem.what), ..problem },
        false => problem,
    }));
    let places: HashSet<_> = problems.iter().map(|problem| problem.place.clone()).collect();
    // The rest of the first ones may only have followed from the open dimensions.
    let stands = |problem: &Problem| places.is_empty() || holds_for_any_shape(problem);
    problems.extend(first.into_iter().filter(|problem| stands(problem) && !places.contains(&problem.place)));
    problems
}

struct OpenInput<'m> {
    declared: &'m Declared,
    refusal: Refusal,
    /// With the sizes that the options give.
    dims: Option<Vec<DeclaredDim>>,
    /// `--shape` would contradict a list of sizes.
    takes_shape: bool,
}

/// None if the options themselves are at fault.
fn open_inputs<'m>(network: &'m Network, options: &ImportOptions) -> Option<Vec<OpenInput<'m>>> {
    let (signature, taken) = (Signature::new(network, options).ok()?, BTreeSet::new());
    let Inputs { feeds, named_dims, .. } = Inputs::new(network, options, &signature, &taken, &[]).ok()?;
    let axes = Pins::new(&network.graph.inputs, options, &taken).ok()?.axes;
    let mut refusals: BTreeMap<_, _> = feeds.into_iter().filter_map(|(name, feed)| Some((name, feed.err()?))).collect();
    let takes_shape = options.dims.iter().all(|(_, size)| matches!(size, Size::One(_)));
    let weights = network.graph.weights_by_name();
    let open = |declared: &'m Declared| {
        let name = declared.name.as_str();
        let refusal = refusals.remove(name).filter(|_| declared.ty.is_some() && !weights.contains_key(name))?;
        let mut dims = declared.dims.as_ref().map(|dims| resolve(dims, &named_dims));
        let has_batch = dims.as_ref().is_some_and(|dims| dims.len() > 1 && dims[0] == DeclaredDim::Unknown);
        for (axis, dim) in dims.iter_mut().flatten().enumerate() {
            let size = axes.get(&(name.to_owned(), axis)).copied().or((axis == 0 && has_batch).then_some(1));
            *dim = size.map_or(dim.clone(), DeclaredDim::Fixed);
        }
        Some(OpenInput { declared, refusal, dims, takes_shape })
    };
    Some(network.graph.inputs.iter().filter_map(open).collect())
}

/// What an example has to give.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Unknown {
    /// As `--dim` spells it.
    Size(String),
    Shape(String),
}

impl OpenInput<'_> {
    fn unknown(&self, axis: usize) -> Option<String> {
        match &self.dims.as_ref()?[axis] {
            DeclaredDim::Fixed(_) => None,
            DeclaredDim::Named(name) => Some(name.clone()),
            DeclaredDim::Unknown => Some(format!("{}:{axis}", self.declared.name)),
        }
    }
}

/// A place in `SIZES` or `SHAPES` for each unknown.
#[derive(Clone, PartialEq)]
struct Examples(BTreeMap<Unknown, usize>);

impl Examples {
    /// Every size is the one at this place, but for batches.
    fn all_at(open: &[OpenInput], place: usize) -> Self {
        let one = SIZES.iter().position(|&size| size == 1).expect("it is listed");
        let mut places = BTreeMap::new();
        for input in open {
            let Some(dims) = &input.dims else {
                places.insert(Unknown::Shape(input.declared.name.clone()), place % SHAPES.len());
                continue;
            };
            // A recurrent state: layers, batch, features.
            let is_state = matches!(dims[..], [DeclaredDim::Fixed(2..), DeclaredDim::Unknown, DeclaredDim::Fixed(_)]);
            for name in (0..dims.len()).filter_map(|axis| input.unknown(axis)) {
                let is_batch = is_state || name.to_lowercase().contains("batch");
                places.insert(Unknown::Size(name), if is_batch { one } else { place });
            }
        }
        Self(places)
    }

    fn size(&self, name: String) -> usize {
        SIZES[self.0[&Unknown::Size(name)]]
    }

    fn pinning(&self, options: &ImportOptions) -> ImportOptions {
        let mut options = options.clone();
        for (unknown, &place) in &self.0 {
            match unknown {
                Unknown::Size(name) => options.dims.push((name.clone(), SIZES[place].into())),
                Unknown::Shape(name) => options.shapes.push((name.clone(), SHAPES[place].into())),
            }
        }
        options
    }

    /// Those that pin one input, as they are typed.
    fn options(&self, input: &OpenInput) -> Vec<String> {
        let name = &input.declared.name;
        let shape = |sizes: Vec<usize>| {
            let sizes = Vec::from_iter(sizes.iter().map(usize::to_string));
            vec![format!("{}={}", shell_option("--shape", name), sizes.join("x"))]
        };
        let Some(dims) = &input.dims else { return shape(SHAPES[self.0[&Unknown::Shape(name.clone())]].into()) };
        if input.takes_shape && dims.contains(&DeclaredDim::Unknown) {
            let size = |(axis, dim): (usize, &DeclaredDim)| match dim {
                DeclaredDim::Fixed(size) => Some(*size),
                _ => input.unknown(axis).map(|name| self.size(name)),
            };
            return shape(dims.iter().enumerate().filter_map(size).collect());
        }
        let names: BTreeSet<_> = (0..dims.len()).filter_map(|axis| input.unknown(axis)).collect();
        names.into_iter().map(|name| format!("{}={}", shell_option("--dim", &name), self.size(name.clone()))).collect()
    }
}

struct Trial {
    examples: Examples,
    problems: Vec<Problem>,
    progress: Progress,
}

impl Trial {
    fn run(network: &Network, options: &ImportOptions, examples: Examples) -> Self {
        let progress = RefCell::default();
        let problems = super::attempt(network, &examples.pinning(options), Some(&progress)).err().unwrap_or_default();
        Self { examples, problems, progress: progress.into_inner() }
    }

    /// Whether other sizes could not do better.
    fn is_settled(&self) -> bool {
        self.problems.iter().all(holds_for_any_shape)
    }
}

/// Looks for the examples that get furthest: all sizes alike, and then one changed at a time.
struct Search<'a> {
    network: &'a Network,
    options: &'a ImportOptions,
    open: &'a [OpenInput<'a>],
    best: Trial,
    trials_left: usize,
}

impl<'a> Search<'a> {
    fn new(network: &'a Network, options: &'a ImportOptions, open: &'a [OpenInput]) -> Self {
        let best = Trial::run(network, options, Examples::all_at(open, 0));
        let work = network.weight_elements() + best.progress.nodes_walked.max(1) * NODE_WORK;
        Self { network, options, open, best, trials_left: MOST_TRIALS.min(MOST_WORK / work) }
    }

    fn consider(&mut self, examples: Examples) {
        if self.trials_left > 0 && !self.best.is_settled() && examples != self.best.examples {
            self.trials_left -= 1;
            let trial = Trial::run(self.network, self.options, examples);
            if trial.is_settled() || trial.progress.sound_tensors > self.best.progress.sound_tensors {
                self.best = trial;
            }
        }
    }

    fn best(mut self) -> Trial {
        // With ones everywhere, tensors broadcast that do not belong together.
        for (place, _) in SIZES.iter().enumerate().filter(|(_, size)| **size > 3) {
            self.consider(Examples::all_at(self.open, place));
        }
        let unknowns = Vec::from_iter(self.best.examples.0.keys().take(self.trials_left).cloned());
        for unknown in unknowns {
            for place in 0..if let Unknown::Size(_) = unknown { SIZES.len() } else { SHAPES.len() } {
                let mut examples = self.best.examples.clone();
                examples.0.insert(unknown.clone(), place);
                self.consider(examples);
            }
        }
        self.best
    }
}
