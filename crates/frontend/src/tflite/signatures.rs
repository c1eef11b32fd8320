//! A file may hold several functions, each a subgraph with a name. One of them is the model.

use super::flatbuffer::Table;
use crate::problem::{Refusal, Result};

const DEFAULT: &str = "serving_default";

pub(super) struct Signature {
    name: String,
    pub subgraph: i32,
}

pub(super) fn read(model: Table) -> Result<Vec<Signature>> {
    model
        .tables(7)?
        .into_iter()
        .map(|table| Ok(Signature { name: table.text(2)?, subgraph: table.number(4, 0)? }))
        .collect()
}

/// The subgraph to compile, and a note if nothing spoke for that one.
pub(super) fn choose(signatures: &[Signature], entry: Option<&str>) -> Result<(i32, Option<String>)> {
    let listed = Vec::from_iter(signatures.iter().map(|signature| format!("{:?}", signature.name))).join(", ");
    if let Some(named) = signatures.iter().find(|signature| signature.name == entry.unwrap_or(DEFAULT)) {
        return Ok((named.subgraph, None));
    }
    if let Some(entry) = entry {
        let help =
            if listed.is_empty() { "it has none: leave --entry out".into() } else { format!("choose from {listed}") };
        return Err(Refusal::new(format!("it has no signature {entry:?}")).help(help));
    }
    let Some(first) = signatures.iter().min_by_key(|signature| signature.subgraph) else { return Ok((0, None)) };
    let note = format!("the file has the signatures {listed}, and this is {:?}; choose with --entry NAME", first.name);
    Ok((first.subgraph, (signatures.len() > 1).then_some(note)))
}

/// All their names if there are several, starting with that of the subgraph which was chosen.
pub(super) fn names(signatures: &[Signature], chosen: i32) -> Vec<String> {
    let mut several = Vec::from_iter(signatures.iter().filter(|_| signatures.len() > 1));
    several.sort_by_key(|signature| (signature.subgraph != chosen, signature.name != DEFAULT));
    several.into_iter().map(|signature| signature.name.clone()).collect()
}
