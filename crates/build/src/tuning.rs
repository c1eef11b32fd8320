//! The tuning file: the kernel choices that `modelc tune` saves, and how far they suit a build.

use crate::error::{Error, Result};
use modelc_kernels::{Algorithm, Choice, Tile};
use modelc_loops::Isa;
use modelc_passes::{Choices, Chosen, Compiled, Key};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: u64 = 1;
/// Holds the format, and tells the file from any other JSON.
const FORMAT_KEY: &str = "modelc_tuning";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, PartialEq)]
pub struct Tuning {
    /// Of the modelc that made it.
    version: String,
    isa: Isa,
    cpu: Option<String>,
    kernels: BTreeMap<Key, Entry>,
}

#[derive(Debug, PartialEq)]
struct Entry {
    /// For people only.
    about: String,
    choice: Choice,
}

impl Tuning {
    pub fn new(isa: Isa, cpu: Option<String>, kernels: &[Chosen]) -> Self {
        let entry = |Chosen { problem, choice }: &Chosen| {
            (Key::of(problem), Entry { about: problem.about(&Choice::default()), choice: *choice })
        };
        Self { version: VERSION.into(), isa, cpu, kernels: kernels.iter().map(entry).collect() }
    }

    pub fn json(&self) -> String {
        let kernel = |(key, Entry { about, choice }): (&Key, &Entry)| {
            json!({
                "key": format!("{:016x}", key.0),
                "about": about,
                "algorithm": algorithm_text(choice.algorithm),
                "tile": choice.tile.map(|(_, tile)| tile_text(tile)),
            })
        };
        let file = json!({
            FORMAT_KEY: FORMAT,
            "version": self.version,
            "isa": self.isa.name(),
            "cpu": self.cpu,
            "kernels": self.kernels.iter().map(kernel).collect::<Value>(),
        });
        format!("{file:#}\n")
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let failure = |why: String| Error::new(format!("cannot read the tuning file {}: {why}", path.display()));
        let bytes = std::fs::read(path).map_err(|error| failure(error.to_string()))?;
        Self::parse(&bytes).map_err(|why| failure(why).help("make it again with `modelc tune MODEL -o FILE`"))
    }

    fn parse(contents: &[u8]) -> std::result::Result<Self, String> {
        let file = modelc_frontend::read_json(contents)?;
        match file[FORMAT_KEY].as_f64().filter(|format| format.fract() == 0.0).map(|format| format as u64) {
            Some(FORMAT) => {}
            Some(newer @ FORMAT..) => {
                return Err(format!("it has format {newer}, from a newer modelc; this one reads format {FORMAT}"));
            }
            _ => return Err(format!("it is some other JSON, without \"{FORMAT_KEY}\": {FORMAT}")),
        }
        let isa = field(&file, "isa", |name| {
            let name = name.as_str()?;
            Isa::auto().into_iter().find(|isa| name.eq_ignore_ascii_case(isa.name()))
        })?;
        let mut kernels = BTreeMap::new();
        for (number, kernel) in (1..).zip(field(&file, "kernels", Value::as_array)?) {
            let (key, entry) = Entry::parse(kernel, isa).map_err(|why| format!("in kernel {number}, {why}"))?;
            if kernels.insert(key, entry).is_some() {
                return Err(format!("kernel {number} has the key of an earlier one"));
            }
        }
        let version = field(&file, "version", Value::as_str)?.into();
        Ok(Self { version, isa, cpu: field(&file, "cpu", or_null(|cpu| Some(cpu.into())))?, kernels })
    }

    /// None at all for other instruction sets than the one that was timed.
    pub(crate) fn choices_for(&self, isas: &[Isa]) -> Choices {
        self.kernels.iter().filter(|_| isas.contains(&self.isa)).map(|(key, entry)| (*key, entry.choice)).collect()
    }

    /// Each continues a sentence that starts with the file's name. `cpu` is the one that will run the code, if known.
    pub(crate) fn faults(&self, compiled: &Compiled, cpu: Option<&str>) -> Vec<String> {
        if !compiled.module.isas.contains(&self.isa) {
            let isas: Vec<_> = compiled.module.isas.iter().map(|isa| isa.name()).collect();
            let (tuned, built) = (self.isa.name(), isas.join(", "));
            return vec![format!(
                "is foreign, and is not used: it was timed with {tuned}, and this build is for {built}"
            )];
        }
        let mut faults = Vec::new();
        if let Some((timed, here)) = self.cpu.as_deref().zip(cpu).filter(|(timed, here)| timed != here) {
            faults.push(format!("is foreign, and may be slow here: it was timed on {timed:?}, and this is {here:?}"));
        }
        let made: Choices =
            compiled.chosen.iter().flatten().map(|made| (Key::of(&made.problem), made.choice)).collect();
        let unmatched = self.kernels.keys().filter(|key| !made.contains_key(key)).count();
        let is_passed_over = |(key, entry): &(&Key, &Entry)| made.get(key).is_some_and(|made| *made != entry.choice);
        let passed_over = self.kernels.iter().filter(is_passed_over).count();
        for (count, why) in [
            (unmatched, "match no kernel of this model with these options"),
            (passed_over, "are no longer candidates for their kernels"),
        ] {
            if count > 0 {
                faults.push(format!("is stale: {count} of its {} choices {why}, and are not used", self.kernels.len()));
            }
        }
        if self.version != VERSION {
            faults.push(format!(
                "may be stale: it timed the kernels of modelc {:?}, and this is {VERSION}",
                self.version
            ));
        }
        faults
    }
}

impl Entry {
    fn parse(kernel: &Value, isa: Isa) -> std::result::Result<(Key, Self), String> {
        let key = field(kernel, "key", |key| u64::from_str_radix(key.as_str()?, 16).ok())?;
        let algorithm = field(kernel, "algorithm", |algorithm| match algorithm.as_str()?.to_lowercase().as_str() {
            "direct" => Some(Algorithm::Direct),
            "interleaved" => Some(Algorithm::Interleaved),
            "bit-sliced" => Some(Algorithm::BitSliced),
            other => Some(Algorithm::Winograd { tile: pair(other.strip_prefix("winograd ")?)? }),
        })?;
        let tile = field(kernel, "tile", or_null(pair))?.map(|[rows, vectors]| (isa, Tile { rows, vectors }));
        Ok((
            Key(key),
            Self { about: field(kernel, "about", Value::as_str)?.into(), choice: Choice { algorithm, tile } },
        ))
    }
}

fn field<'a, T>(
    object: &'a Value,
    name: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> std::result::Result<T, String> {
    let value = object.get(name).ok_or_else(|| format!("{name:?} is missing"))?;
    read(value).ok_or_else(|| format!("{name:?} cannot be {value}"))
}

/// For a field that holds text or null.
fn or_null<T>(read: impl FnOnce(&str) -> Option<T>) -> impl FnOnce(&Value) -> Option<Option<T>> {
    |value| if value.is_null() { Some(None) } else { read(value.as_str()?).map(Some) }
}

fn pair(text: &str) -> Option<[usize; 2]> {
    let (first, second) = text.split_once(['x', 'X'])?;
    Some([first.parse().ok()?, second.parse().ok()?])
}

fn algorithm_text(algorithm: Algorithm) -> String {
    match algorithm {
        Algorithm::Direct => "direct".into(),
        Algorithm::Interleaved => "interleaved".into(),
        Algorithm::BitSliced => "bit-sliced".into(),
        Algorithm::Winograd { tile: [rows, columns] } => format!("winograd {rows}x{columns}"),
    }
}

fn tile_text(Tile { rows, vectors }: Tile) -> String {
    format!("{rows}x{vectors}")
}

/// In the file's words.
pub fn describe(choice: &Choice) -> String {
    let algorithm = algorithm_text(choice.algorithm);
    choice.tile.map_or(algorithm.clone(), |(_, tile)| format!("{algorithm}, tile {}", tile_text(tile)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_is_written_back_unchanged() {
        let stored = include_str!("../../../fixtures/tuning/format-1.json");
        let tuning = Tuning::parse(stored.as_bytes()).unwrap();
        let choices: Vec<_> = tuning.choices_for(&[Isa::Portable]).into_values().collect();
        let tile = Some((Isa::Portable, Tile { rows: 3, vectors: 2 }));
        assert!(choices.contains(&Choice { algorithm: Algorithm::Winograd { tile: [2, 4] }, tile }));
        assert!(choices.contains(&Choice::default()));
        assert_eq!(tuning.json(), stored.replace("\r\n", "\n"));
    }
}
