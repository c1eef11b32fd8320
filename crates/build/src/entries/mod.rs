//! Several entry points in one module: named models, or the signatures of a TFLite file.

mod routing;
mod sharing;

use crate::error::{Error, Result};
use crate::options::{Options, require_none};
use crate::source::{Source, notes};
use modelc_frontend::Model;
use modelc_ir::Tensor;
use modelc_passes::EntryPoint;
use routing::{Feed, Router};

/// Each is a whole model's code.
const MOST_ENTRIES: usize = 64;
const LONGEST_NAME: usize = 48;

/// What the [`Source`] of the first entry point knows of all.
pub(crate) struct Entries {
    pub names: Vec<String>,
    /// Those after the first.
    pub others: Vec<Source>,
    /// Whether they are a file's signatures. The first then has the plain calls too.
    pub are_signatures: bool,
    /// Before they were handed out among the entry points.
    pub options: Options,
    feeds: Vec<Feed>,
}

pub fn is_entry_name(name: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    name.len() <= LONGEST_NAME && name.starts_with(char::is_alphabetic) && name.split('_').all(is_word)
}

fn validate(names: &[String], options: &Options) -> Result<()> {
    if !(1..=MOST_ENTRIES).contains(&names.len()) {
        return Err(Error::new(format!("a module has 1 to {MOST_ENTRIES} entry points, not {}", names.len())));
    }
    if let Some((_, name)) = names.iter().enumerate().find(|(number, name)| names[..*number].contains(name)) {
        return Err(Error::new(format!("two entry points are named {name:?}")));
    }
    let mut conflicts = vec![(options.entry.is_some(), "--entry")];
    conflicts.extend(options.of_single_graphs());
    conflicts.push((!options.keep_float.is_empty(), "--keep-float"));
    require_none(&conflicts, "a module with named entry points", "leave that out, or build each entry point by itself")
}

impl Source {
    pub(crate) fn read_entries(entries: Vec<(String, crate::Model)>, options: &Options) -> Result<Self> {
        let (names, models): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        if let Some(name) = names.iter().find(|name| !is_entry_name(name)) {
            return Err(Error::new(format!("{name:?} cannot name an entry point"))
                .help(format!("use up to {LONGEST_NAME} lower-case letters and digits, with _ between words")));
        }
        validate(&names, options)?;
        Self::join(names, models.into_iter().map(|model| model.open(None)).collect::<Result<_>>()?, false, options)
    }

    /// None unless it is a TFLite file with several, of which none was asked for.
    pub(crate) fn with_all_signatures(&self) -> Option<Result<Self>> {
        let names = self.model.signature_names();
        (!names.is_empty() && self.entries.is_none()).then(|| {
            validate(names, &self.options)?;
            Self::join(names.into(), self.model.signatures().map_err(Error::new)?, true, &self.options)
        })
    }

    pub(crate) fn join(
        names: Vec<String>,
        models: Vec<Model>,
        are_signatures: bool,
        options: &Options,
    ) -> Result<Self> {
        let (routed, feeds) = Router { names: &names, models: &models, are_signatures }.route(options)?;
        let mut others =
            models.into_iter().zip(&routed).map(|(model, own)| Self::of(model, own)).collect::<Result<Vec<_>>>()?;
        let mut first = others.remove(0);
        for file in others.iter().flat_map(|other| &other.files) {
            first.files.extend((!first.files.contains(file)).then(|| file.clone()));
        }
        first.entries = Some(Entries { names, others, are_signatures, options: options.clone(), feeds });
        Ok(first)
    }

    /// That of each entry point.
    pub(crate) fn each(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.entries.iter().flat_map(|entries| &entries.others))
    }

    /// With the notes. The samples are for the first.
    pub(crate) fn import_entries(&self, samples: &[(String, Tensor)]) -> Result<(Vec<EntryPoint>, Vec<String>)> {
        let Some(entries) = &self.entries else {
            let imported = self.import(samples)?;
            let notes = notes(&imported);
            return Ok((vec![imported.graph.into()], notes));
        };
        let (mut points, mut all_notes) = (Vec::new(), Vec::new());
        for (number, (name, source)) in entries.names.iter().zip(self.each()).enumerate() {
            let imported = source.import(if number == 0 { samples } else { &[] });
            let imported = imported.map_err(|error| Error::new(format!("in entry point {name:?}: {error}")))?;
            all_notes.extend(notes(&imported).into_iter().map(|note| format!("in entry point {name:?}: {note}")));
            let is_default = entries.are_signatures && number == 0;
            points.push(EntryPoint { name: name.clone(), is_default, graph: imported.graph });
        }
        sharing::share(&mut points, &Vec::from_iter(self.each().map(|source| &source.model)), entries)?;
        all_notes.extend(entries.are_signatures.then(|| {
            let (names, first) = (&entries.names, &entries.names[0]);
            format!("the signatures {names:?} are entry points, and plain run is {first:?}; keep one with --entry NAME")
        }));
        Ok((points, all_notes))
    }
}
