//! The JSON Schema of net.json, for editors. Its keys, types and operators come from the lists that the reader uses.
//!
//! It describes the usual spellings. The reader takes more, such as any letter case.

use super::{FORMAT, ROOT_KEYS, graph, weights};
use crate::operators::operators;
use modelc_ir::ElementType;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

pub fn schema() -> String {
    let mut root = object(&[graph::KEYS, ROOT_KEYS].concat(), &["modelc"]);
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root["title"] = format!("modelc's net.json, format {FORMAT}").into();
    let mut node = object(graph::NODE_KEYS, &["op"]);
    for key in ["inputs", "weights", "outputs"] {
        node["properties"][key] = json!({"type": ["array", "string"], "items": {"type": ["string", "null"]}});
    }
    let tensor = object(weights::KEYS, &[]);
    let (graph, plain) = (object(graph::KEYS, &[]), json!({"type": ["array", "number", "string", "boolean", "null"]}));
    root["definitions"] = json!({
        "attribute": {"anyOf": [plain, defined("tensor"), graph]},
        "declaration": object(graph::TENSOR_KEYS, &[]),
        "node": node,
        "port": {"anyOf": [{"type": "string"}, object(graph::PORT_KEYS, &["name"])]},
        "quantization": object(graph::QUANTIZATION_KEYS, &["scale"]),
        "tensor": {"anyOf": [{"type": ["array", "number"]}, tensor]},
        "type": {"enum": ElementType::ALL.map(ElementType::name)},
    });
    format!("{root:#}\n")
}

fn defined(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn object(keys: &[&str], required: &[&str]) -> Value {
    let properties: Map<_, _> = keys.iter().map(|&key| (key.into(), property(key))).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn property(key: &str) -> Value {
    let list = |name| json!({"type": "array", "items": defined(name)});
    let by_name = |value: Value| json!({"type": "object", "additionalProperties": value});
    // Any other name is allowed too: it may be an operator of the user's.
    let suggested = |names: BTreeSet<&str>| json!({"type": "string", "examples": names});
    let (mut property, about) = match key {
        "$schema" => (json!({"type": "string"}), "Where an editor finds this schema"),
        "attributes" => (by_name(defined("attribute")), "The operator's attributes, as ONNX names them"),
        "axis" => (json!({"type": "integer", "minimum": 0}), "The axis that lists of scales follow"),
        "domain" => (suggested(operators().iter().map(|op| op.domain).collect()), "The operator's, if not ONNX's own"),
        "file" => (json!({"type": "string"}), "A .npy or safetensors file, relative to the model"),
        "inputs" | "outputs" => (list("port"), "Names or declarations"),
        "key" => (json!({"type": "string"}), "The tensor's name in a safetensors file, if it is not the weight's"),
        "metadata" => (by_name(json!({"type": "string"})), "Texts that are copied into the generated source"),
        "modelc" => (json!({"const": FORMAT}), "The format"),
        "name" => (json!({"type": "string"}), "What errors and generated code call it"),
        "nodes" => (list("node"), "A node without inputs takes the first output of the one before"),
        "op" => (suggested(operators().iter().map(|op| op.name).collect()), "The operator"),
        "opset" => (json!({"type": ["integer", "object"]}), "ONNX's opset, or one for each domain"),
        "quantization" | "type" => return defined(key),
        "scale" | "zero_point" => (json!({"type": ["number", "array"]}), "q stands for (q - zero_point) * scale"),
        "shape" => (json!({"type": "array", "items": {"type": ["integer", "string", "null"]}}), "Sizes and names"),
        "state" => (json!({"type": "string"}), "The tensor that gives its value in the next call"),
        "tensors" => (by_name(defined("declaration")), "Inner tensors and state"),
        "values" => (json!({}), "Nested lists, or a flat one with a shape"),
        "weights" => (by_name(defined("tensor")), "Constant tensors by name"),
        _ => unreachable!("the schema lacks the key {key:?}"),
    };
    property["description"] = about.into();
    property
}
