//! Why a model cannot be read or compiled: where, what, and what to do.

use modelc_ir::printable_line;
use std::collections::HashMap;
use std::fmt;
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Such as `node "post/nms" (NonMaxSuppression)` or `line 12`; empty if it is the whole file.
    pub place: String,
    pub what: String,
    pub help: Option<String>,
}

impl Problem {
    /// Whether no shapes or values of the model's inputs would cure it. Refusals keep to these words.
    pub fn holds_for_any_inputs(&self) -> bool {
        ["its attribute", "supported", "is unknown", "does not declare"].iter().any(|words| self.what.contains(words))
    }
}

/// Every obstacle at once. It displays without the leading `error: `, and its `Debug` form is the same text.
#[derive(Clone, PartialEq, Eq)]
pub struct Problems {
    /// Such as `cannot compile ocr.onnx`.
    pub title: String,
    pub list: Vec<Problem>,
}

impl Problems {
    pub(crate) fn new(verb: &str, path: &Path, list: Vec<Problem>) -> Self {
        Self { title: format!("cannot {verb} {}", path.display()), list }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A model repeats its layers, so equal problems are told once.
        let mut groups: Vec<(&Problem, usize)> = Vec::new();
        let mut places = HashMap::new();
        for problem in &self.list {
            let place = *places.entry((&problem.what, &problem.help)).or_insert(groups.len());
            match groups.get_mut(place) {
                Some((_, more)) => *more += 1,
                None => groups.push((problem, 0)),
            }
        }
        f.write_str(&self.title)?;
        if groups.len() > 1 {
            write!(f, " ({} problems)", groups.len())?;
        }
        for (Problem { place, what, help }, more) in groups {
            match (place.is_empty(), more) {
                (true, _) => write!(f, "\n  {what}")?,
                (false, 0) => write!(f, "\n  {place}: {what}")?,
                (false, _) => write!(f, "\n  {place} and {more} more: {what}")?,
            }
            if let Some(help) = help {
                write!(f, "\n    help: {help}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Problems {}

/// A problem whose place the caller knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub what: String,
    pub help: Option<String>,
}

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Points to the known name that was probably meant, or else lists some.
    pub fn suggest<'a>(self, given: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const SHOWN: usize = 12;
        let known: Vec<_> = known.into_iter().collect();
        let listed: Vec<_> = known.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
        match nearest(given, known.iter().copied()) {
            Some(name) => self.help(format!("did you mean {name:?}?")),
            None if known.is_empty() => self,
            None => self.help(format!(
                "choose from {}{}",
                listed.join(", "),
                if known.len() > SHOWN { ", ..." } else { "" }
            )),
        }
    }

    /// Names from the model are in all three parts, so none may span lines or steer a terminal.
    pub fn at(self, place: impl Into<String>) -> Problem {
        let help = self.help.as_deref().map(printable_line);
        Problem { place: printable_line(&place.into()), what: printable_line(&self.what), help }
    }
}

impl From<modelc_ir::Error> for Refusal {
    fn from(error: modelc_ir::Error) -> Self {
        Self::new(error.0)
    }
}

/// The known name that a slip of the hand would turn into `given`.
pub(crate) fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A distance costs the product of the lengths.
    const LONGEST: usize = 256;
    let given = given.to_lowercase();
    let is_near = |name: &&str| name.len().abs_diff(given.len()) <= 3 && name.len() <= LONGEST;
    let distances =
        known.into_iter().filter(is_near).map(|name| (strsim::osa_distance(&given, &name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= given.len().div_ceil(3).min(3)).map(|(_, name)| name)
}

/// Returns a [`Refusal`] with this message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::problem::Refusal::new(format!($($message)+)))
    };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            $crate::problem::refuse!($($message)+);
        }
    };
}
pub(crate) use {ensure, refuse};
