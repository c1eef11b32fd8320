//! The facts as a terminal shows them. The summary comes last, where it stays in sight.

use crate::display::{duration, table};
use indicatif::HumanCount;
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};

/// TFLite's converter joins the names of all that it fused.
const MOST_NAME_LETTERS: usize = 64;
const MOST_TENSORS_NAMED: usize = 4;
const LINE: usize = 100;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or(0) as usize
}

fn count(value: &Value) -> String {
    value.as_u64().filter(|&count| count > 0).map_or("-".into(), |count| HumanCount(count).to_string())
}

fn plain(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Escaped, and with the middle of a long one left out.
fn name(value: &Value) -> String {
    let letters: Vec<char> = plain(value).escape_debug().collect();
    if letters.len() <= MOST_NAME_LETTERS {
        return letters.into_iter().collect();
    }
    let (start, end) = (&letters[..MOST_NAME_LETTERS / 2], &letters[letters.len() - MOST_NAME_LETTERS / 2 + 3..]);
    format!("{}...{}", String::from_iter(start), String::from_iter(end))
}

fn shape(sizes: &Value) -> String {
    let size = |size: &Value| match size {
        Value::Null => "?".into(),
        Value::String(_) => name(size),
        _ => size.to_string(),
    };
    if sizes.is_null() {
        String::new()
    } else {
        format!("[{}]", list(sizes).iter().map(size).collect::<Vec<_>>().join(", "))
    }
}

fn typed(tensor: &Value) -> String {
    format!("{}{}", plain(&tensor["type"]), shape(&tensor["shape"]))
}

/// Each step is shown with the layer that leads it.
pub fn layers(facts: &Value) -> String {
    let (is_timed, compiles) = (facts["seconds"].is_number(), facts["compiles"] == true);
    let row = |(position, layer): (usize, &Value)| {
        let steps = list(&layer["steps"]).iter().map(|step| &facts["steps"][number(step)]);
        let (own, others): (Vec<_>, Vec<_>) = steps.partition(|step| step["lead"] == position);
        let kernel = |step: &&Value| {
            format!("{}{}", name(&step["kernel"]), if step["stream"].is_null() { "" } else { " by rows" })
        };
        let becomes = match (&own[..], others.first()) {
            ([], Some(step)) => format!("fused into {}", number(&step["lead"])),
            ([], None) => "no code".into(),
            ([first, _, _, ..], _) => format!("{} and {} more", kernel(first), own.len() - 1),
            _ => own.iter().map(kernel).collect::<Vec<_>>().join(", "),
        };
        let seconds: f64 = own.iter().filter_map(|step| step["seconds"].as_f64()).sum();
        let time = if own.is_empty() { "-".into() } else { duration(seconds) };
        let [macs, weights, result] = ["macs", "weight_bytes", "result_bytes"].map(|key| count(&layer[key]));
        [
            position.to_string(),
            time,
            macs,
            weights,
            result,
            typed(layer),
            name(&layer["operator"]),
            becomes,
            name(&layer["name"]),
        ]
    };
    let head = ["", "time", "MACs", "weight bytes", "result bytes", "result", "operator", "becomes", "layer"]
        .map(String::from);
    let is_imported = list(&facts["layers"]).iter().any(|layer| layer["macs"].is_number());
    let shown = [true, is_timed, is_imported, true, is_imported, is_imported, true, compiles, true];
    let cells =
        |row: [String; 9]| row.into_iter().zip(shown).filter_map(|(cell, shown)| shown.then_some(cell)).collect();
    let rows: Vec<_> =
        [head].into_iter().chain(list(&facts["layers"]).iter().enumerate().map(row)).map(cells).collect();
    table(&rows, shown[..5].iter().filter(|&&shown| shown).count())
}

/// As one line, or none.
fn first_few(items: &[Value], shown: impl Fn(&Value) -> String) -> Vec<String> {
    const MOST: usize = 8;
    let more = (items.len() > MOST).then(|| format!("and {} more", items.len() - MOST));
    vec![Vec::from_iter(items.iter().take(MOST).map(shown).chain(more)).join(", ")]
}

pub fn summary(facts: &Value) -> String {
    let mut text = String::new();
    let mut section = |label: &str, lines: Vec<String>| {
        for (position, line) in lines.iter().flat_map(|line| line.lines()).enumerate() {
            text += &format!("{:12}{line}\n", if position == 0 { label } else { "" });
        }
    };
    let port = |port: &Value| {
        let differs = !port["declared_shape"].is_null() && port["declared_shape"] != port["shape"];
        let declared =
            if differs { format!(", declared as {}", shape(&port["declared_shape"])) } else { String::new() };
        format!("{}: {}{declared}", plain(&port["name"]).escape_debug(), typed(port))
    };
    section("model", vec![format!("{}, {} layers", name(&facts["file"]), list(&facts["layers"]).len())]);
    for kind in ["inputs", "outputs", "states"] {
        section(kind, list(&facts[kind]).iter().map(port).collect());
    }
    let feature = |own: &Value| {
        let known = if own["name"].is_null() { format!("column {}", own["column"]) } else { name(&own["name"]) };
        own["categories"].as_array().map_or(known.clone(), |texts| format!("{known} ({} categories)", texts.len()))
    };
    section("features", first_few(list(&facts["features"]), feature));
    section("classes", first_few(list(&facts["classes"]), name));
    section("operators", operators(&facts["operators"]));
    section("notes", list(&facts["notes"]).iter().map(|note| plain(note).into()).collect());
    if facts["compiles"] == false {
        section("obstacles", obstacles(list(&facts["obstacles"])));
        return text;
    }
    let bytes =
        |key: &str, about: &str| (number(&facts[key]) > 0).then(|| format!("{} bytes{about}", count(&facts[key])));
    section("target", vec![format!("{}, in {} steps", plain(&facts["target"]), list(&facts["steps"]).len())]);
    section("MACs", vec![HumanCount(number(&facts["macs"]) as u64).to_string()]);
    section("time", facts["seconds"].as_f64().map(duration).into_iter().collect());
    let ram =
        [bytes("arena_bytes", ""), bytes("scratch_bytes", " of scratch"), bytes("device_arena_bytes", " on the GPU")];
    section("RAM", ram.into_iter().flatten().collect());
    section("at its peak", peak(facts));
    let flash = [bytes("data_bytes", " of constants, and the code"), bytes("swap_bytes", " in the swap file")];
    section("flash", flash.into_iter().flatten().collect());
    section("obstacles", vec!["none".into()]);
    text
}

/// The most frequent first.
fn operators(counts: &Value) -> Vec<String> {
    let mut counts: Vec<_> = counts.as_object().into_iter().flatten().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(number(count)));
    let mut lines: Vec<String> = Vec::new();
    for word in counts.into_iter().map(|(operator, count)| format!("{count} {}", operator.escape_debug())) {
        lines.last_mut().into_iter().for_each(|line| line.push(','));
        match lines.last_mut().filter(|line| line.len() + word.len() < LINE) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word),
        }
    }
    lines
}

/// A model repeats its layers, so equal obstacles are told once.
fn obstacles(all: &[Value]) -> Vec<String> {
    let mut groups = HashMap::<_, (usize, usize)>::new();
    for (position, one) in all.iter().enumerate() {
        groups.entry((&one["what"], &one["help"])).and_modify(|(_, more)| *more += 1).or_insert((position, 0));
    }
    let firsts = BTreeSet::from_iter(groups.into_values()).into_iter().map(|(position, more)| (&all[position], more));
    let told = |(obstacle, more): (&Value, usize)| {
        let place = match (plain(&obstacle["place"]), more) {
            ("", _) => String::new(),
            (place, 0) => format!("{place}: "),
            (place, more) => format!("{place} and {more} more: "),
        };
        let help = obstacle["help"].as_str().map(|help| format!("\n  help: {help}")).unwrap_or_default();
        format!("{place}{}{help}", plain(&obstacle["what"]))
    };
    firsts.map(told).collect()
}

/// The largest tensors that are alive then.
fn peak(facts: &Value) -> Vec<String> {
    let alive = list(&facts["alive_bytes"]).iter().map(number).enumerate().rev();
    let Some((moment, _)) = alive.max_by_key(|&(_, bytes)| bytes) else { return Vec::new() };
    let is_alive = |tensor: &&Value| (number(&tensor["first"])..=number(&tensor["last"])).contains(&moment);
    let mut tensors: Vec<_> = list(&facts["tensors"]).iter().filter(is_alive).collect();
    tensors.sort_by_key(|tensor| std::cmp::Reverse(number(&tensor["bytes"])));
    let rest = tensors.split_off(tensors.len().min(MOST_TENSORS_NAMED));
    let row = |tensor: &&Value| vec![count(&tensor["bytes"]), plain(&tensor["kind"]).into(), name(&tensor["name"])];
    let rest_bytes: usize = rest.iter().map(|tensor| number(&tensor["bytes"])).sum();
    let others =
        (!rest.is_empty()).then(|| vec![count(&rest_bytes.into()), format!("{} more", rest.len()), String::new()]);
    vec![table(&tensors.iter().map(row).chain(others).collect::<Vec<_>>(), 1)]
}
