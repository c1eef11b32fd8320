//! `--stream`: imports a model for long signals, and has it rewritten to take them block by block.

use crate::error::{Error, Result};
use crate::options::require_none;
use crate::source::Source;
use crate::{Options, Size, Target};
use modelc_frontend::{Declared, DeclaredDim, ImportOptions, Imported, Problem, Problems};
use modelc_ir::{Graph, Streaming, Tensor, shell_option};
use modelc_passes::Narrowing;
use modelc_passes::streaming::{self, BlockSize, MOST_STEPS, Obstacle, StreamedInput};
use std::ops::RangeInclusive;

/// The lengths that an open time axis is imported for, until the model takes some. They are long, so that no size has a
/// special case for a short signal, and few enough for the importer to try each.
const LONG_SIGNALS: [RangeInclusive<usize>; 4] = [1 << 14..=1 << 15, 1 << 10..=1 << 11, 1 << 17..=9 << 14, 64..=128];

fn least(size: &Size) -> usize {
    match size {
        Size::One(size) => *size,
        Size::List(sizes) => sizes.iter().copied().min().unwrap_or(0),
        Size::Range(range) => range.clone().next().unwrap_or(0),
    }
}

impl Options {
    pub(crate) fn validate_streams(&self) -> Result<()> {
        let Some((_, first)) = self.streams.first() else { return Ok(()) };
        for (place, size) in &self.streams {
            if least(size) == 0 || size.most() > MOST_STEPS {
                return Err(Error::new(format!("--stream {place}={size}: a run takes from 1 to {MOST_STEPS} steps"))
                    .help("write a number, such as 64, or a range from the least to the largest, such as 16..512"));
            }
            if size != first && !matches!((size, first), (Size::One(_), Size::One(_))) {
                return Err(Error::new(format!("--stream {place}={size} differs from {first}"))
                    .help("inputs that go by at different rates each take a fixed number of steps"));
            }
        }
        let conflicts = [
            (self.target == Target::Cuda, "--target cuda"),
            (self.swap.is_some() && !self.swap_read_only, "--swap without --swap-read-only"),
        ];
        require_none(&conflicts, "a model with --stream", "what it remembers stays in the processor's memory")
    }
}

/// The inputs and axes that the options name.
pub(crate) fn streamed_inputs(declared: &[&Declared], options: &Options) -> Result<Vec<StreamedInput>> {
    let mut inputs = Vec::<StreamedInput>::new();
    for (place, size) in &options.streams {
        let fault = |what: String| Error::new(format!("--stream {place}: {what}"));
        let named = |name: &str| declared.iter().find(|input| input.name == name);
        let Some((input, axis)) = place.rsplit_once(':').and_then(|(name, axis)| Some((named(name)?, axis))) else {
            let shown = |input: &&Declared| format!("{:?} {:?}", input.name, input.dims.as_deref().unwrap_or_default());
            let all = Vec::from_iter(declared.iter().map(shown)).join(", ");
            return Err(fault("it names no input and axis".into())
                .help(format!("write INPUT:AXIS=N, with the axis counted from 0; the inputs are {all}")));
        };
        let pinned = options.shapes.iter().find(|(name, _)| *name == input.name).map(|(_, dims)| dims.len());
        let Some(rank) = input.dims.as_ref().map(Vec::len).or(pinned) else {
            return Err(fault("the model does not give that input's shape".into()).help("pin it with --shape"));
        };
        let by_name = input.dims.iter().flatten().position(|dim| *dim == DeclaredDim::Named(axis.into()));
        let by_number =
            axis.parse::<isize>().ok().and_then(|axis| if axis < 0 { rank } else { 0 }.checked_add_signed(axis));
        let Some(axis) = by_number.or(by_name).filter(|&axis| axis < rank) else {
            let dims = input.dims.as_deref().unwrap_or_default();
            return Err(fault(format!("input {:?} is {dims:?}, and has no axis {axis}", input.name)));
        };
        if inputs.iter().any(|other| other.name == input.name) {
            return Err(fault(format!("input {:?} is streamed twice", input.name)));
        }
        inputs.push(StreamedInput { name: input.name.clone(), axis, steps: size.most() });
    }
    Ok(inputs)
}

/// The steps of the leading input that a run may take: all of a list, or a range's ends and one between. Largest first.
pub fn block_sizes(graph: &Graph, streaming: &Streaming) -> Vec<usize> {
    let most = graph[graph.inputs()[streaming.leader]].shape[streaming.leading().axis].extent();
    match graph.sizes.dimensions.first() {
        None => vec![most],
        Some(listed) if !listed.list.is_empty() => listed.list.iter().rev().copied().collect(),
        Some(range) => {
            let between = (((range.symbol.least * 2 + most) / 3 / streaming.grain) | 1) * streaming.grain;
            vec![most, range.symbol.least, between.clamp(range.symbol.least, most)]
        }
    }
}

impl Source {
    pub fn streams(&self) -> bool {
        !self.streamed.is_empty()
    }

    fn declared_time(&self, input: &StreamedInput) -> Option<&DeclaredDim> {
        self.model.inputs().into_iter().find(|own| own.name == input.name)?.dims.as_ref()?.get(input.axis)
    }

    /// The time axis of an input that is streamed, if only because it shares its length's name with one that is.
    fn time_axis(&self, input: &Declared) -> Option<usize> {
        let is_time = |dim: &DeclaredDim| {
            matches!(dim, DeclaredDim::Named(_)) && self.streamed.iter().any(|one| self.declared_time(one) == Some(dim))
        };
        let named = self.streamed.iter().find(|one| one.name == input.name).map(|one| one.axis);
        named.or_else(|| input.dims.as_ref()?.iter().position(is_time))
    }

    /// Whether `--dim` with this name sets the length of a signal.
    fn names_time(&self, name: &str) -> bool {
        self.streamed.iter().any(|input| {
            name == format!("{}:{}", input.name, input.axis)
                || self.declared_time(input) == Some(&DeclaredDim::Named(name.into()))
        })
    }

    /// The input as a file has it: a streamed one may have any length.
    pub fn in_files(&self, input: &Declared) -> Declared {
        let mut input = input.clone();
        if let Some(axis) = self.time_axis(&input) {
            let pinned = self.options.shapes.iter().find(|(name, _)| *name == input.name);
            input.dims = pinned.map(|(_, dims)| dims.iter().copied().map(DeclaredDim::Fixed).collect()).or(input.dims);
            input.dims.iter_mut().for_each(|dims| dims[axis] = DeclaredDim::Unknown);
        }
        input
    }

    /// Without what pins the length of a signal.
    pub(crate) fn for_any_length(&self, mut options: ImportOptions) -> ImportOptions {
        options.dims.retain(|(name, _)| !self.names_time(name));
        options.shapes.retain(|(name, _)| self.streamed.iter().all(|input| input.name != *name));
        options
    }

    /// The model as it is, for whole signals of the samples' length, or else of the only one that it takes.
    pub fn import_whole(&self, samples: &[(String, Tensor)]) -> Result<Imported> {
        let at_own_length = |problems| self.model.import(&self.offering_other_axes(samples)).map_err(|_| problems);
        self.model.import(&self.for_any_length(self.offering(samples))).or_else(at_own_length).map_err(Error::new)
    }

    /// A sample pins the other axes, and leaves a fixed length as it is.
    fn offering_other_axes(&self, samples: &[(String, Tensor)]) -> ImportOptions {
        let mut options = self.offering(samples);
        for (name, sample) in &mut options.offered {
            let input = self.streamed.iter().find(|input| input.name == *name && input.axis < sample.dims().len());
            if let Some((input, &DeclaredDim::Fixed(len @ 1..))) =
                input.and_then(|one| Some((one, self.declared_time(one)?)))
            {
                let mut dims = sample.dims().to_vec();
                dims[input.axis] = len;
                *sample = Tensor::zeros(sample.ty(), dims);
            }
        }
        options
    }

    /// Likewise, where no samples give the length. A model that has only one ignores it.
    pub fn import_whole_at(&self, length: usize) -> Result<Imported> {
        let options = self.offering(&[]);
        let is_pinned = options.dims.iter().any(|(name, _)| self.names_time(name));
        let options = if is_pinned { options } else { self.with_lengths(options, length..=length) };
        self.model.import(&options).map_err(Error::new)
    }

    fn has_open_time(&self, input: &StreamedInput) -> bool {
        !matches!(self.declared_time(input), Some(DeclaredDim::Fixed(1..)))
    }

    /// With these lengths for the leading input, and those that go with them for the others.
    fn with_lengths(&self, mut options: ImportOptions, lengths: RangeInclusive<usize>) -> ImportOptions {
        options.dims.retain(|(name, _)| !self.names_time(name));
        for input in self.streamed.iter().filter(|input| self.has_open_time(input)) {
            let [least, most] =
                [lengths.start(), lengths.end()].map(|length| length * input.steps / self.streamed[0].steps);
            options.dims.push((format!("{}:{}", input.name, input.axis), Size::Range(least.max(1)..=most.max(1))));
        }
        options
    }

    pub(crate) fn import_streamed(
        &self,
        samples: &[(String, Tensor)],
        narrowing: &Narrowing,
    ) -> std::result::Result<Imported, Problems> {
        let options = self.offering_other_axes(samples);
        let pinned = || self.rewritten(self.model.import(&options)?, narrowing);
        if !self.streamed.iter().all(|input| self.has_open_time(input)) {
            return pinned();
        }
        let (mut first_problems, mut imports) = (None, 0);
        for lengths in LONG_SIGNALS {
            let whole = self.model.import(&self.with_lengths(options.clone(), lengths));
            let takes_any_length = whole.as_ref().is_ok_and(|whole| whole.graph.sizes.conditions.is_empty());
            imports += usize::from(whole.is_ok());
            match whole
                .map_err(|problems| self.without_lists(problems))
                .and_then(|whole| self.rewritten(whole, narrowing))
            {
                // Any other may end among these lengths, as a table of positions does, and take shorter ones.
                Err(problems) if !takes_any_length => _ = first_problems.get_or_insert(problems),
                done => return done,
            }
        }
        let pins_time = |(name, _): &(String, _)| self.streamed.iter().any(|input| input.name == *name);
        let is_pinned =
            options.shapes.iter().any(pins_time) || options.dims.iter().any(|(name, _)| self.names_time(name));
        // What keeps a model of many lengths from streaming would only be hidden in the constants of one.
        first_problems.filter(|_| !is_pinned || imports > 1).map_or_else(pinned, Err)
    }

    /// The importer advises a list of sizes where a range fails.
    fn without_lists(&self, mut problems: Problems) -> Problems {
        let place = format!("{}:{}", self.streamed[0].name, self.streamed[0].axis);
        let help =
            format!("if the model was exported for one length, give that with {}=N", shell_option("--dim", &place));
        for problem in &mut problems.list {
            if problem.place == "--dim" || problem.help.as_ref().is_none_or(|help| help.starts_with("a range cannot")) {
                problem.help = Some(help.clone());
            }
        }
        problems
    }

    fn rewritten(&self, whole: Imported, narrowing: &Narrowing) -> std::result::Result<Imported, Problems> {
        let (leader, asked) = (&self.streamed[0], &self.options.streams[0].1);
        let size = match asked {
            Size::One(steps) => BlockSize::Among(vec![*steps]),
            Size::List(sizes) => BlockSize::Among(sizes.clone()),
            Size::Range(range) => BlockSize::Between(*range.start(), *range.end()),
        };
        let name = match self.declared_time(leader) {
            Some(DeclaredDim::Named(name)) => name.clone(),
            _ => format!("{}:{}", leader.name, leader.axis),
        };
        let rewritten = streaming::rewrite(whole.graph, &self.streamed, (&size, &name), narrowing);
        let (graph, own_notes) = rewritten.map_err(|obstacles| self.problems(obstacles))?;
        // What the importer says of the lengths that it was given is no concern of the user's.
        let mut notes = whole.notes;
        notes.retain(|note| !note.starts_with("a run fails unless"));
        notes.extend(graph.streaming.iter().flat_map(|streaming| size_notes(asked, &graph, streaming)));
        notes.extend(own_notes);
        Ok(Imported { graph, notes, taken: whole.taken })
    }

    fn problems(&self, obstacles: Vec<Obstacle>) -> Problems {
        let layers = self.model.layers();
        let place = |node: String| match layers.iter().find(|layer| layer.name == node) {
            Some(layer) => format!("node {node:?} ({})", layer.operator.escape_debug()),
            None => format!("node {node:?}"),
        };
        let problem =
            |Obstacle { node, what, help }| Problem { place: node.map(place).unwrap_or_default(), what, help };
        let title = format!("cannot stream {}", self.model.files()[0].display());
        Problems { title, list: obstacles.into_iter().map(problem).collect() }
    }
}

fn size_notes(asked: &Size, graph: &Graph, streaming: &Streaming) -> Vec<String> {
    let (sizes, grain) = (block_sizes(graph, streaming), streaming.grain);
    let mut notes = Vec::new();
    let given = match (asked, &sizes[..]) {
        (_, &[only]) => Size::One(only),
        (Size::Range(_), &[most, least, _]) => Size::Range(least..=most),
        _ => Size::List(sizes.iter().rev().copied().collect()),
    };
    let is_exact = match asked {
        Size::One(steps) => steps % grain == 0,
        Size::List(sizes) => sizes.iter().all(|steps| steps % grain == 0),
        Size::Range(_) => grain == 1,
    };
    if !is_exact {
        let instead = if given == *asked { String::new() } else { format!(", not {asked}") };
        notes.push(format!(
            "the strides divide only multiples of {grain} steps, so a run takes those: {given}{instead}"
        ));
    }
    if streaming.length_multiple > 1 {
        notes.push(format!(
            "the model's padding depends on the signal's length, so a flush takes a multiple of {grain} steps"
        ));
    }
    notes
}
