//! The post-processor, as the templates for one text and for two.

use super::Part;
use super::component::{Component, whole_number};
use crate::Result;
use serde_json::Value;

fn text(is_second: bool, type_id: u32) -> Part {
    Part::Text { is_second, type_id }
}

fn template(own: &Component, key: &str) -> Result<Vec<Part>> {
    let parts_of = |entry: &Value| {
        let (kind, entry) = entry.as_object()?.iter().next()?;
        let type_id = whole_number(&entry["type_id"])?;
        match (kind.as_str(), entry["id"].as_str()?) {
            ("Sequence", "A") => Some(vec![text(false, type_id)]),
            ("Sequence", "B") if key == "pair" => Some(vec![text(true, type_id)]),
            ("SpecialToken", name) => {
                let ids = own.get("special_tokens")[name]["ids"].as_array()?;
                ids.iter().map(|id| Some(Part::Token { id: whole_number(id)?, type_id })).collect()
            }
            _ => None,
        }
    };
    let parts = own.list(key)?.iter().map(|entry| {
        parts_of(entry)
            .ok_or_else(|| own.malformed(format!("{entry} in {key:?} is no text or special token of its own")))
    });
    Ok(parts.collect::<Result<Vec<_>>>()?.concat())
}

pub(super) fn read(file: &Component) -> Result<[Vec<Part>; 2]> {
    let mut found = None;
    for own in file.sequence("post_processor", "processors")? {
        let token = |key, type_id| {
            own.read(key, "a token and its id", None, |both| whole_number(&both[1]))
                .map(|id| Part::Token { id, type_id })
        };
        let (options, templates) = match own.kind {
            // It changes only offsets.
            "ByteLevel" => ("add_prefix_space use_regex trim_offsets", None),
            "TemplateProcessing" => {
                ("single pair special_tokens", Some([template(&own, "single")?, template(&own, "pair")?]))
            }
            "BertProcessing" | "RobertaProcessing" => {
                let single = vec![token("cls", 0)?, text(false, 0), token("sep", 0)?];
                let second = match own.kind {
                    "BertProcessing" => vec![text(true, 1), token("sep", 1)?],
                    _ => vec![token("sep", 0)?, text(true, 0), token("sep", 0)?],
                };
                ("cls sep add_prefix_space trim_offsets", Some([single.clone(), [single, second].concat()]))
            }
            _ => return own.refuse_kind(),
        };
        own.allow(options)?;
        if templates.is_some() && found.is_some() {
            return Err(own.unsupported("coming after another template"));
        }
        found = found.or(templates);
    }
    Ok(found.unwrap_or_else(|| [vec![text(false, 0)], vec![text(false, 0), text(true, 1)]]))
}
