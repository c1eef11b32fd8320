//! What a caller in another language must know of a module, as JSON. Names from the model are only ever its strings.

use modelc_ir::{Streaming, Track};
use modelc_loops::{Module, Port, RunTimeDim, Text, TextTask};
use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct Interface(pub Value);

impl Interface {
    pub fn of(module: &Module) -> Self {
        let entries = modelc_emit::calls(module).into_iter().map(|calls| {
            let [(first_input, inputs), (first_output, outputs)] = calls.ports;
            let input = |(port, number): (&Port, usize)| {
                let of_axis = |axis| module.sizes.inputs.iter().find(|own| own[..2] == [number, axis]);
                tensor(port, |axis| Some(json!(*module.sizes.dims[of_axis(axis)?[2]].dimension.symbol.name)))
            };
            let output = |(port, number): (&Port, usize)| {
                let varies = |axis| module.sizes.outputs.iter().any(|size| (size.output, size.axis) == (number, axis));
                tensor(port, |axis| varies(axis).then_some(Value::Null))
            };
            let categories = module.vocabularies.get(calls.number).map(|own| &own.categories);
            json!({
                "stem": calls.stem,
                "features": Value::from_iter(categories.into_iter().flatten().map(|(name, _)| name.as_str())),
                "inputs": Value::from_iter(inputs.iter().zip(first_input..).map(input)),
                "outputs": Value::from_iter(outputs.iter().zip(first_output..).map(output)),
            })
        });
        let dim = |RunTimeDim { dimension, follows_state, .. }: &RunTimeDim| {
            let symbol = &dimension.symbol;
            json!({"name": *symbol.name, "least": symbol.least, "most": symbol.most, "list": dimension.list, "follows_state": follows_state})
        };
        let is_set_apart = |dim: usize| module.sizes.inputs.iter().all(|own| own[2] != dim);
        Self(json!({
            "arena_bytes": modelc_emit::arena_bytes(module),
            "scratch_bytes": modelc_emit::scratch_bytes(module).unwrap_or(0),
            "entries": Value::from_iter(entries),
            "states": Value::from_iter(module.states.iter().map(|(port, _)| tensor(port, |_| None))),
            "dims": Value::from_iter(module.sizes.dims.iter().map(dim)),
            "remembers": !module.states.is_empty()
                || module.text.is_none() && (0..module.sizes.dims.len()).any(is_set_apart)
                || module.text.as_ref().is_some_and(|text| matches!(text.task, TextTask::Generate { .. } | TextTask::Transcribe { .. })),
            "text": module.text.as_ref().map(text),
            "stream": module.streaming.as_ref().map(stream),
        }))
    }

    pub(crate) fn entries(&self) -> &[Value] {
        list(&self.0["entries"])
    }

    /// For a README, in a block of code that no name can end.
    pub(crate) fn summary(&self) -> String {
        let mut lines = String::new();
        for entry in self.entries() {
            lines += &format!("    {}run\n", stem(entry));
            for (side, kind) in [("inputs", "input "), ("outputs", "output")] {
                let line =
                    |own: &Value| format!("      {kind} {} {} {}\n", own["name"], word(&own["type"]), own["shape"]);
                lines.extend(list(&entry[side]).iter().map(line));
            }
        }
        modelc_ir::printable(&lines)
    }
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// For the strings that modelc made itself.
pub(crate) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn stem(entry: &Value) -> &str {
    word(&entry["stem"])
}

/// `open` gives what stands in the shape for an axis that varies.
fn tensor(port: &Port, open: impl Fn(usize) -> Option<Value>) -> Value {
    let shape = port.dims.iter().enumerate().map(|(axis, &size)| open(axis).unwrap_or(size.into()));
    json!({"name": port.name, "type": port.ty.name(), "bounds": port.dims, "shape": Value::from_iter(shape)})
}

fn text(text: &Text) -> Value {
    let mut about = json!({"context": text.context, "text_bytes": text.text_bytes});
    match text.task {
        TextTask::Embed { len } => about["embedding_len"] = len.into(),
        TextTask::Transcribe { sample_rate } => about["sample_rate"] = sample_rate.into(),
        _ => {}
    }
    about
}

fn stream(streaming: &Streaming) -> Value {
    let track = |Track { axis, rate, delay, .. }: &Track| json!({"axis": axis, "rate": rate, "delay": delay});
    let tracks = |all: &[Option<Track>]| Value::from_iter(all.iter().map(|own| own.as_ref().map(track)));
    json!({"leader": streaming.leader, "grain": streaming.grain, "inputs": tracks(&streaming.inputs), "outputs": tracks(&streaming.outputs)})
}
