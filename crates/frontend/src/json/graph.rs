//! The inputs, weights, nodes and outputs of net.json, and of the graphs in its attributes.

use super::syntax::{Json, Parsed};
use super::weights::tensor;
use crate::files::Folder;
use crate::network::{Attribute, Call, Declared, DeclaredDim, Subgraph, domain};
use crate::operators::spelling;
use crate::problem::{Problem, Refusal};
use jsonc_parser::ast::Value;
use modelc_ir::{ElementType, Quantization};

pub(super) const KEYS: &[&str] = &["name", "inputs", "weights", "tensors", "nodes", "outputs"];
pub(super) const NODE_KEYS: &[&str] = &["op", "name", "domain", "inputs", "weights", "outputs", "attributes"];
pub(super) const PORT_KEYS: &[&str] = &["name", "type", "shape", "quantization"];
pub(super) const TENSOR_KEYS: &[&str] = &["type", "shape", "quantization", "state"];
pub(super) const QUANTIZATION_KEYS: &[&str] = &["scale", "zero_point", "axis"];

pub(super) struct Reader<'a> {
    pub folder: &'a mut Folder,
    pub states: Vec<(String, String)>,
    pub problems: Vec<Problem>,
}

impl Reader<'_> {
    /// Notes a problem and goes on, so that all are found at once.
    pub fn keep<T>(&mut self, parsed: Parsed<T>) -> Option<T> {
        parsed.map_err(|problem| self.problems.push(problem)).ok()
    }

    pub fn graph(&mut self, json: Json, is_main: bool) -> Subgraph {
        let items = |key| json.field(key).map(Json::items).unwrap_or_default();
        let mut graph = Subgraph::default();
        for item in items("inputs") {
            let Some(mut input) = self.keep(port(item)) else { continue };
            input.ty = input.ty.or(is_main.then_some(ElementType::F32));
            graph.inputs.push(input);
        }
        for (name, item) in self.keep(json.optional("weights", Json::entries)).flatten().unwrap_or_default() {
            let weight = tensor(item, name, self.folder);
            graph.weights.extend(self.keep(weight).map(|weight| (name.into(), weight)));
        }
        for (name, item) in self.keep(json.optional("tensors", Json::entries)).flatten().unwrap_or_default() {
            let declared = self.declare(&mut graph, name, item, is_main);
            self.keep(declared);
        }
        let mut previous = graph.inputs.first().map(|input| input.name.clone());
        for (place, item) in items("nodes").into_iter().enumerate() {
            let call = self.node(item, place + 1, previous.clone());
            let Some(call) = self.keep(call) else { continue };
            previous = call.outputs.first().cloned();
            graph.nodes.push(call);
        }
        graph.outputs = match json.field("outputs") {
            Some(outputs) => outputs.items().into_iter().filter_map(|item| self.keep(port(item))).collect(),
            None => Vec::from_iter(previous.map(|name| Declared { name, ..Declared::default() })),
        };
        graph
    }

    /// An entry of `tensors`. A state is an input of the graph that the caller does not see.
    fn declare(&mut self, graph: &mut Subgraph, name: &str, json: Json, is_main: bool) -> Parsed<()> {
        json.check_keys(if is_main { TENSOR_KEYS } else { &["type", "shape", "quantization"] })?;
        let declared = declaration(name, json)?;
        if let Some(next) = json.optional("state", Json::text)? {
            self.states.push((name.into(), next.into()));
            if graph.inputs.iter().all(|input| input.name != name) {
                graph.inputs.push(declared.clone());
            }
        }
        graph.inner.push(declared);
        Ok(())
    }

    fn node(&mut self, json: Json, number: usize, previous: Option<String>) -> Parsed<Call> {
        json.check_keys(NODE_KEYS)?;
        let names = |key| json.optional(key, |list| list.each(tensor_name));
        let domain = domain(json.optional("domain", Json::text)?.unwrap_or_default().into());
        let written = json.required("op")?.text()?;
        let operator = spelling(&domain, written).unwrap_or(written);
        let mut inputs =
            names("inputs")?.unwrap_or_else(|| Vec::from_iter(previous.filter(|_| operator != "Constant")));
        inputs.extend(names("weights")?.unwrap_or_default());
        let mut attributes = Vec::new();
        for (name, value) in json.optional("attributes", Json::entries)?.unwrap_or_default() {
            if !value.is_null() {
                attributes.push((name.into(), self.attribute(name, value)?));
            }
        }
        Ok(Call {
            name: json.optional("name", Json::text)?.unwrap_or_default().into(),
            line: Some(json.line()),
            domain,
            operator: operator.into(),
            overload: String::new(),
            inputs,
            outputs: names("outputs")?.filter(|all| !all.is_empty()).unwrap_or(vec![format!("{operator}#{number}")]),
            attributes,
        })
    }

    fn attribute(&mut self, name: &str, json: Json) -> Parsed<Attribute> {
        if json.field("nodes").or(json.field("outputs")).is_some() {
            json.check_keys(KEYS)?;
            return Ok(Attribute::Graph(self.graph(json, false)));
        }
        if json.is_object() {
            return Ok(Attribute::Tensor(tensor(json, name, self.folder)?));
        }
        let kind = json.each(Kind::of)?.into_iter().max().unwrap_or(Kind::Integer);
        let float = |item: Json| Ok(item.number(ElementType::F32)?.to_f64() as f32);
        let text = |item: Json| Ok(item.text()?.as_bytes().to_vec());
        Ok(match (kind, json.is_list()) {
            (Kind::Integer, false) => Attribute::Int(json.integer()?),
            (Kind::Integer, true) => Attribute::Ints(json.each(Json::integer)?),
            (Kind::Float, false) => Attribute::Float(float(json)?),
            (Kind::Float, true) => Attribute::Floats(json.each(float)?),
            (Kind::Text, false) => Attribute::Text(text(json)?),
            (Kind::Text, true) => Attribute::Texts(json.each(text)?),
        })
    }
}

/// A list is of the widest kind among its elements.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Integer,
    Float,
    Text,
}

impl Kind {
    fn of(json: Json) -> Parsed<Self> {
        match json.value {
            Value::BooleanLit(_) => Ok(Self::Integer),
            Value::NumberLit(number) if number.value.parse::<i64>().is_ok() => Ok(Self::Integer),
            Value::NumberLit(_) => Ok(Self::Float),
            Value::StringLit(text) if matches!(&*text.value, "nan" | "inf" | "-inf") => Ok(Self::Float),
            Value::StringLit(_) => Ok(Self::Text),
            _ => Err(json.expected("a number or text")),
        }
    }
}

/// `null` leaves out an optional input or output.
fn tensor_name(json: Json) -> Parsed<String> {
    Ok(if json.is_null() { "" } else { json.text()? }.into())
}

/// An input or output: a name, or an object that says more.
fn port(json: Json) -> Parsed<Declared> {
    if !json.is_object() {
        return Ok(Declared { name: json.text()?.into(), ..Declared::default() });
    }
    json.check_keys(PORT_KEYS)?;
    declaration(json.required("name")?.text()?, json)
}

fn declaration(name: &str, json: Json) -> Parsed<Declared> {
    let dims = json.optional("shape", |shape| {
        if shape.is_list() { shape.each(dim) } else { Ok(vec![DeclaredDim::Fixed(shape.size()?)]) }
    })?;
    Ok(Declared {
        has_guessed_names: false,
        name: name.into(),
        ty: json.optional("type", Json::element_type)?.or(dims.as_ref().map(|_| ElementType::F32)),
        dims,
        foreign_type: None,
        quantization: json.optional("quantization", quantization)?,
    })
}

fn dim(json: Json) -> Parsed<DeclaredDim> {
    match json.value {
        Value::NullKeyword(_) => Ok(DeclaredDim::Unknown),
        Value::StringLit(name) if json.integer().is_err() => Ok(DeclaredDim::from_name(&name.value)),
        _ => json.integer().map(DeclaredDim::from_size),
    }
}

fn quantization(json: Json) -> Parsed<Quantization> {
    json.check_keys(QUANTIZATION_KEYS)?;
    let scales = json.required("scale")?.each(|scale| Ok(scale.number(ElementType::F32)?.to_f64() as f32))?;
    let zero_point = |point: Json| Ok(point.number(ElementType::I32)?.to_i128() as i32);
    let zero_points = json.optional("zero_point", |all| all.each(zero_point))?.unwrap_or(vec![0; scales.len()]);
    let axis = json.optional("axis", Json::size)?;
    if zero_points.len() != scales.len() || (axis.is_none() && scales.len() != 1) {
        return Err(
            json.problem(Refusal::new("it needs one scale and zero point, or an \"axis\" and equally many of each"))
        );
    }
    Ok(Quantization { scales, zero_points, axis })
}
