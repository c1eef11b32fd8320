//! Writes a network of any format as net.json and safetensors, with a line for each node.

mod nodes;
mod tensors;

pub use tensors::is_own_safetensors;

use super::FORMAT;
use crate::import::Pinned;
use crate::network::{Declared, DeclaredDim, Network};
use crate::problem::{Problem, Refusal};
use modelc_ir::Quantization;
use nodes::{Body, Frame};
use std::collections::BTreeMap;
use tensors::{Archive, number};

/// The two files of a converted model.
pub struct Converted {
    pub json: String,
    /// None if all its tensors are small enough to stand in the text.
    pub safetensors: Option<Vec<u8>>,
}

struct Writer<'m> {
    network: &'m Network,
    pinned: &'m Pinned<'m>,
    archive: Archive,
    problems: Vec<Problem>,
}

/// `weights_file` is the name that the safetensors will have, beside the text.
pub(crate) fn write<'m>(
    network: &'m Network,
    pinned: &'m Pinned<'m>,
    weights_file: &str,
) -> Result<Converted, Vec<Problem>> {
    let mut writer = Writer { network, pinned, archive: Archive::new(weights_file), problems: Vec::new() };
    let mut fields = vec![field("modelc", FORMAT)];
    fields.extend(network.name.iter().map(|name| field("name", quoted(name))));
    let opsets = network.opsets.iter().map(|(domain, version)| field(domain, version));
    match network.opsets.first_key_value() {
        Some((domain, version)) if domain.is_empty() && network.opsets.len() == 1 => {
            fields.push(field("opset", version))
        }
        Some(_) => fields.push(field("opset", object(opsets))),
        None => {}
    }
    let metadata: BTreeMap<_, _> =
        network.metadata.iter().map(|(key, value)| (key, field(key, quoted(value)))).collect();
    fields.extend((!metadata.is_empty()).then(|| field("metadata", block('{', metadata.into_values().collect()))));
    fields.extend(writer.main_graph());
    match writer.problems.is_empty() {
        true => Ok(Converted { json: block('{', fields) + "\n", safetensors: writer.archive.finish() }),
        false => Err(writer.problems),
    }
}

impl Writer<'_> {
    fn main_graph(&mut self) -> Vec<String> {
        let (pinned, mut body) = (self.pinned, Body::default());
        let states = pinned.inputs.iter().filter_map(|(state, next)| Some((state, (*next)?)));
        let mut results: Vec<_> = pinned.outputs.iter().copied().chain(states.clone().map(|(_, next)| next)).collect();
        // A state's first value is the weight of its name, whether or not a node reads it.
        results.extend(states.clone().map(|(state, _)| state.name.as_str()));
        let fed = pinned.inputs.iter().filter(|(_, next)| next.is_none()).map(|(input, _)| input);
        let given = fed.clone().map(|input| input.name.as_str()).chain(pinned.constants.iter().map(|(name, _)| *name));
        for (name, tensor) in &pinned.constants {
            body.weights.push(field(name, self.archive.describe(name, Some(name), tensor)));
        }
        self.add_graph(&mut body, &self.network.graph, &results, &given.collect::<Vec<_>>(), &Frame::default());

        body.tensors.retain(|(name, _)| pinned.inputs.iter().all(|(input, _)| input.name != *name));
        let state = |(state, next): (&Declared, &str)| {
            (state.name.clone(), object(declaration(state).into_iter().chain([field("state", quoted(next))])))
        };
        body.tensors.splice(..0, states.map(state));
        for (input, _) in pinned.inputs.iter().filter(|(input, _)| input.ty.is_none()) {
            let ty = input.foreign_type.as_deref().unwrap_or("unknown");
            self.problems
                .push(Refusal::new(format!("net.json has no type {ty}")).at(format!("input {:?}", input.name)));
        }
        body.fields(fed.map(port).collect(), pinned.outputs.iter().map(|name| quoted(name)).collect())
    }
}

fn port(declared: &Declared) -> String {
    object([field("name", quoted(&declared.name))].into_iter().chain(declaration(declared)))
}

/// A shape without a type would be read as one of `f32`.
fn declaration(declared: &Declared) -> Vec<String> {
    let dim = |dim: &DeclaredDim| match dim {
        DeclaredDim::Fixed(size) => size.to_string(),
        DeclaredDim::Named(name) if name.parse::<f64>().is_err() => quoted(name),
        _ => quoted("?"),
    };
    let mut fields = Vec::from_iter(declared.ty.map(|ty| field("type", quoted(ty.name()))));
    let dims = declared.dims.as_ref().filter(|_| declared.ty.is_some());
    fields.extend(dims.map(|dims| field("shape", list(dims.iter().map(dim)))));
    fields.extend(declared.quantization.as_ref().map(|given| field("quantization", quantization(given))));
    fields
}

fn quantization(Quantization { scales, zero_points, axis }: &Quantization) -> String {
    let all = |mut numbers: Vec<String>| if numbers.len() == 1 { numbers.remove(0) } else { list(numbers) };
    let scales = all(scales.iter().map(|&scale| number(scale.into())).collect());
    let fields = [field("scale", scales), field("zero_point", all(zero_points.iter().map(i32::to_string).collect()))];
    object(fields.into_iter().chain(axis.map(|axis| field("axis", axis))))
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn field(key: &str, value: impl std::fmt::Display) -> String {
    format!("{}: {value}", quoted(key))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn object(fields: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(fields).join(", "))
}

/// A list or an object with each item on a line of its own.
fn block(opening: char, items: Vec<String>) -> String {
    let closing = if opening == '{' { '}' } else { ']' };
    match items.is_empty() {
        true => format!("{opening}{closing}"),
        false => format!("{opening}\n  {}\n{closing}", items.join(",\n").replace('\n', "\n  ")),
    }
}
