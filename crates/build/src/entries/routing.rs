//! Hands each option that names a tensor or a dimension to the entry points that it is for.

use crate::Options;
use crate::error::{Error, Result};
use modelc_frontend::{DeclaredDim, Model, starred_part};

/// An output that gives a state its next value. Each name goes with the position of its entry point.
pub(super) struct Feed {
    pub input: (usize, String),
    pub output: (usize, String),
}

pub(super) struct Router<'a> {
    pub names: &'a [String],
    pub models: &'a [Model],
    /// A name without an entry point is then the first one's, as it is when that is built alone.
    pub are_signatures: bool,
}

type Has = fn(&Model, &str) -> bool;

fn has_input(model: &Model, pattern: &str) -> bool {
    model.inputs().iter().any(|input| starred_part(pattern, &input.name).is_some())
}

fn has_output(model: &Model, name: &str) -> bool {
    model.outputs().iter().any(|output| output.name == name)
}

fn has_dim(model: &Model, name: &str) -> bool {
    let mut dims = model.inputs().into_iter().flat_map(|input| input.dims.iter().flatten());
    dims.any(|dim| matches!(dim, DeclaredDim::Named(own) if own == name))
        || name.rsplit_once(':').is_some_and(|(input, _)| has_input(model, input))
}

impl Router<'_> {
    /// The options of each entry point, and what `--state` joins.
    pub fn route(&self, all: &Options) -> Result<(Vec<Options>, Vec<Feed>)> {
        let mut routed = Vec::new();
        for entry in 0..self.names.len() {
            let outputs = Vec::from_iter(all.outputs.iter().map(|name| (name.clone(), ())));
            routed.push(Options {
                shapes: self.own(entry, "--shape", &all.shapes, has_input)?,
                dims: self.own(entry, "--dim", &all.dims, has_dim)?,
                bounds: self.own(entry, "--bound", &all.bounds, has_output)?,
                constants: self.own(entry, "--const", &all.constants, has_input)?,
                input_formats: self.own(entry, "--input-format", &all.input_formats, has_input)?,
                outputs: self
                    .own(entry, "--output", &outputs, has_output)?
                    .into_iter()
                    .map(|(name, ())| name)
                    .collect(),
                states: Vec::new(),
                ..all.clone()
            });
        }
        let mut feeds = Vec::<Feed>::new();
        for (left, right) in &all.states {
            let fault = |why: Error| Error::new(format!("--state {left}={right}: {why}"));
            for feed in self.feeds(left, right).map_err(fault)? {
                if feeds.iter().any(|known| (&known.input, known.output.0) == (&feed.input, feed.output.0)) {
                    let (input, entry) = (&feed.input.1, &self.names[feed.output.0]);
                    return Err(fault(Error::new(format!("{entry:?} gives {input:?} its next value already"))));
                }
                feeds.push(feed);
            }
        }
        // Those that an entry point feeds itself come first. It leaves the others as they are.
        feeds.sort_by_key(|feed| feed.input.0 != feed.output.0);
        for Feed { input: (reader, input), output: (writer, output) } in &feeds {
            let states = &mut routed[*reader].states;
            if states.iter().all(|(known, _)| known != input) {
                states.push((input.clone(), if reader == writer { output } else { input }.clone()));
            }
        }
        Ok((routed, feeds))
    }

    fn own<T: Clone>(&self, entry: usize, flag: &str, all: &[(String, T)], has: Has) -> Result<Vec<(String, T)>> {
        let mut own = Vec::new();
        for (name, value) in all {
            let (entries, name) = match self.qualified(name) {
                Some((entry, name)) => (vec![entry], name),
                None => {
                    let candidates = 0..if self.are_signatures && flag != "--dim" { 1 } else { self.models.len() };
                    (candidates.filter(|&entry| has(&self.models[entry], name)).collect(), name.as_str())
                }
            };
            if entries.is_empty() && !self.are_signatures {
                return Err(Error::new(format!("{flag} {name}: no entry point declares that name"))
                    .help(format!("check it, or start it with an entry point's, as in {}.{name}", self.names[0])));
            }
            if entries.contains(&entry) || entries.is_empty() && entry == 0 {
                own.push((name.into(), value.clone()));
            }
        }
        Ok(own)
    }

    fn qualified<'n>(&self, name: &'n str) -> Option<(usize, &'n str)> {
        let own = |(entry, own): (usize, &String)| Some((entry, name.strip_prefix(own.as_str())?.strip_prefix('.')?));
        self.names.iter().enumerate().find_map(own)
    }

    /// The inputs may be on either side.
    fn feeds(&self, left: &str, right: &str) -> Result<Vec<Feed>> {
        let sides = [left, right].map(|side| self.qualified(side).or(self.are_signatures.then_some((0, side))));
        let [Some(left), Some(right)] = sides else {
            return Err(Error::new("each side must start with an entry point's name and a dot")
                .help(format!("they are {}", self.names.join(", "))));
        };
        let stars = left.1.matches('*').count();
        if stars > 1 || stars != right.1.matches('*').count() {
            return Err(Error::new("both sides must have one * or none"));
        }
        let is_input = |&(entry, pattern): &(usize, &str)| has_input(&self.models[entry], pattern);
        let Some([(reader, inputs), (writer, outputs)]) =
            [[left, right], [right, left]].into_iter().find(|[one, _]| is_input(one))
        else {
            return Err(Error::new("neither side names an input"));
        };
        let feed = |name: &String| {
            let output = (writer, outputs.replace('*', starred_part(inputs, name)?));
            Some(Feed { input: (reader, name.clone()), output })
        };
        Ok(self.models[reader].inputs().iter().filter_map(|input| feed(&input.name)).collect())
    }
}
