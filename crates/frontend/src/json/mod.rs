//! Reads net.json, format 1.

mod graph;
mod schema;
mod syntax;
mod weights;
mod write;

pub use schema::schema;
pub(crate) use write::write;
pub use write::{Converted, is_own_safetensors};

use crate::files::Folder;
use crate::network::{Network, Opsets, domain};
use crate::problem::{Problem, Refusal};
use graph::Reader;
use jsonc_parser::ast::Value;
use jsonc_parser::{CollectOptions, ParseOptions};
use std::borrow::Cow;
use syntax::{Json, Lines, Parsed};

const FORMAT: i64 = 1;
const ROOT_KEYS: &[&str] = &["modelc", "opset", "metadata", "$schema"];
const DEFAULT_OPSET: i64 = 21;

/// Whether the file starts like JSON, or like a comment before it.
pub(crate) fn recognises(bytes: &[u8]) -> bool {
    let (head, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(4096)]);
    head.trim_start().starts_with(['{', '[', '/'])
}

/// The text, and the first place at which it is not UTF-8.
fn decoded(bytes: &[u8]) -> (Cow<'_, str>, Option<Problem>) {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    let refusal = Refusal::new("the text is not UTF-8").help("save the file as UTF-8");
    let offset = is_damaged.then(|| text.find(char::REPLACEMENT_CHARACTER)).flatten();
    let damage = offset.map(|offset| Lines::of(&text).problem(offset, refusal));
    (text, damage)
}

fn parse(text: &str) -> Parsed<Option<Value<'_>>> {
    // A missing comma could be a thousands separator, and is no more a habit than hexadecimal is.
    let options = ParseOptions { allow_missing_commas: false, allow_hexadecimal_numbers: false, ..Default::default() };
    let document = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let place = format!("line {}, column {}", error.line_display(), error.column_display());
        Refusal::new(format!("this is not valid JSON: {}", error.kind().to_string().to_lowercase())).at(place)
    })?;
    Ok(document.value)
}

/// Any other JSON file, with the liberties that a net.json may take.
pub fn read_json(bytes: &[u8]) -> Result<serde_json::Value, String> {
    let shown = |Problem { place, what, .. }| format!("{place}: {what}");
    let (text, damage) = decoded(bytes);
    let document = serde_json::Value::from(parse(&text).map_err(shown)?.ok_or("it is empty, and so not valid JSON")?);
    // A comment may be in any encoding.
    match damage {
        Some(damage) if document.to_string().contains(char::REPLACEMENT_CHARACTER) => Err(shown(damage)),
        _ => Ok(document),
    }
}

pub(crate) fn read(bytes: &[u8], folder: &mut Folder) -> Result<Network, Vec<Problem>> {
    let (text, damage) = decoded(bytes);
    if let Some(damage) = damage {
        return Err(vec![damage]);
    }
    let lines = Lines::of(&text);
    let document = parse(&text).map_err(|problem| vec![problem])?;
    let root = document.as_ref().map(|value| Json { value, lines: &lines });
    let root = root.filter(|root| root.field("modelc").or(root.field("nodes")).is_some()).ok_or_else(|| {
        let help = "a net.json is an object with \"modelc\": 1, \"inputs\" and \"nodes\"";
        vec![Refusal::new("it is JSON, but not a net.json").help(help).at("")]
    })?;
    check_format(root).map_err(|problem| vec![problem])?;

    let mut reader = Reader { folder, states: Vec::new(), problems: Vec::new() };
    reader.keep(root.check_keys(&[graph::KEYS, ROOT_KEYS].concat()));
    reader
        .keep(root.required("modelc").map_err(|problem| Problem { help: Some("add \"modelc\": 1".into()), ..problem }));
    let network = Network {
        name: reader.keep(root.optional("name", Json::text)).flatten().map(String::from),
        metadata: reader.keep(root.optional("metadata", metadata)).flatten().unwrap_or_default(),
        opsets: reader.keep(opsets(root.field("opset"))).unwrap_or_default(),
        graph: reader.graph(root, true),
        states: reader.states,
        declarations_bind: true,
        ..Network::default()
    };
    if reader.problems.is_empty() { Ok(network) } else { Err(reader.problems) }
}

/// A file of another format gets this problem alone, since its keys may all be different.
fn check_format(root: Json) -> Parsed<()> {
    let Some(stated) = root.field("modelc") else { return Ok(()) };
    match stated.integer()? {
        FORMAT => Ok(()),
        other => Err(stated.problem(
            Refusal::new(format!("it is in format {other}, and this modelc reads format {FORMAT}"))
                .help("update modelc"),
        )),
    }
}

fn metadata(json: Json) -> Parsed<Vec<(String, String)>> {
    json.entries()?.into_iter().map(|(key, value)| Ok((key.into(), value.text()?.into()))).collect()
}

/// One number for ONNX's own domain, or an object with one for each domain.
fn opsets(json: Option<Json>) -> Parsed<Opsets> {
    let mut opsets = Opsets::from([(String::new(), DEFAULT_OPSET)]);
    let stated = match json {
        Some(json) if json.is_object() => json.entries()?,
        json => Vec::from_iter(json.map(|json| ("", json))),
    };
    for (name, version) in stated {
        opsets.insert(domain(name.into()), version.integer()?);
    }
    Ok(opsets)
}
