//! Reads ONNX files. Weights stay where they are in the file's bytes.

mod nibbles;
mod proto;
mod tensor;
mod texts;

pub(crate) use tensor::{element_type, read_tensor};

use crate::files::Folder;
use crate::network::{Attribute, Call, Declared, DeclaredDim, Function, Network, Opsets, Subgraph, domain};
use crate::operators::ML;
use crate::problem::{Refusal, Result};
use bytes::Bytes;
use modelc_ir::ElementType;
use modelc_ir::limits::MAX_NESTING;
use prost::Message;

pub(crate) fn read(bytes: Bytes, folder: &mut Folder) -> Result<Network> {
    let damaged = |reason: &str| {
        Refusal::new(format!("it is neither a net.json nor a whole ONNX model ({reason})"))
            .help("if it was cut short or changed on the way, export or download it again")
    };
    let model = proto::Model::decode(bytes).map_err(|error| match error.to_string() {
        reason if reason.ends_with("recursion limit reached") => {
            Refusal::new(format!("its subgraphs are nested more than {MAX_NESTING} deep"))
        }
        reason => damaged(&reason),
    })?;
    let mut graph = model.graph.ok_or_else(|| damaged("it has no graph"))?;
    if model.opset_import.is_empty() {
        return Err(damaged("it names no opset"));
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    let is_from_skl2onnx = model.producer_name == b"skl2onnx";
    let own = [
        ("producer", text(&[model.producer_name, model.producer_version].join(&b' '))),
        ("version", if model.model_version == 0 { String::new() } else { model.model_version.to_string() }),
        ("description", text(&model.doc_string)),
    ];
    let own = own.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.to_owned(), value));
    let is_classical = graph.node.iter().any(|node| node.domain == ML) || is_from_skl2onnx;
    let (schema, misread) = is_classical.then(|| texts::to_positions(&mut graph)).unzip();
    let (name, mut graph) = (Some(graph.name.clone()).filter(|name| !name.is_empty()), subgraph(graph, folder));
    let refusal = Refusal::new("the type string is not supported, except by the encoders of categories")
        .help("turn text into numbers in your program, and export the model from there on");
    graph.weights.extend(misread.into_iter().flatten().map(|name| (name, Err(refusal.clone()))));
    Ok(Network {
        name,
        schema,
        metadata: own.chain(model.metadata_props.into_iter().map(|entry| (entry.key, text(&entry.value)))).collect(),
        opsets: opsets(model.opset_import),
        graph,
        functions: model.functions.into_iter().map(|proto| function(proto, folder)).collect(),
        ..Network::default()
    })
}

fn opsets(imports: Vec<proto::Opset>) -> Opsets {
    imports.into_iter().map(|opset| (domain(opset.domain), opset.version)).collect()
}

fn subgraph(graph: proto::Graph, folder: &mut Folder) -> Subgraph {
    let widened = nibbles::only_widened(&graph);
    let weight = |proto: proto::Tensor| match widened.contains(&proto.name) {
        true => (proto.name.clone(), nibbles::as_bytes(proto, folder)),
        false => (proto.name.clone(), tensor::dense(proto, folder)),
    };
    let mut weights: Vec<_> = graph.initializer.into_iter().map(weight).collect();
    let sparse = graph.sparse_initializer.into_iter();
    weights.extend(sparse.map(|proto| (proto.values.name.clone(), tensor::sparse(proto, folder))));
    Subgraph {
        inputs: graph.input.into_iter().map(declared).collect(),
        outputs: graph.output.into_iter().map(declared).collect(),
        inner: graph.value_info.into_iter().map(declared).collect(),
        weights,
        nodes: graph.node.into_iter().map(|node| call(node, folder)).collect(),
    }
}

fn function(proto: proto::Function, folder: &mut Folder) -> Function {
    let untyped = |names: Vec<String>| names.into_iter().map(|name| Declared { name, ..Declared::default() }).collect();
    Function {
        domain: domain(proto.domain),
        name: proto.name,
        overload: proto.overload,
        opsets: opsets(proto.opset_import),
        defaults: proto.attribute_proto.into_iter().map(|proto| attribute(proto, folder)).collect(),
        body: Subgraph {
            inputs: untyped(proto.input),
            outputs: untyped(proto.output),
            inner: proto.value_info.into_iter().map(declared).collect(),
            weights: Vec::new(),
            nodes: proto.node.into_iter().map(|node| call(node, folder)).collect(),
        },
    }
}

fn declared(info: proto::ValueInfo) -> Declared {
    let proto::Type { tensor, sequence, map, sparse_tensor, optional } = info.ty;
    let Some(tensor) = tensor else {
        let kinds = [(sequence, "sequence"), (map, "map"), (sparse_tensor, "sparse tensor"), (optional, "optional")];
        let foreign_type = kinds.into_iter().find_map(|(kind, name)| kind.map(|()| name.to_owned()));
        return Declared { name: info.name, foreign_type, ..Declared::default() };
    };
    let ty = ElementType::from_code(tensor.elem_type);
    let dim =
        |dim: &proto::Dimension| dim.value.map_or_else(|| DeclaredDim::from_name(&dim.param), DeclaredDim::from_size);
    Declared {
        has_guessed_names: false,
        name: info.name,
        ty,
        dims: tensor.shape.map(|shape| shape.dim.iter().map(dim).collect()),
        foreign_type: (ty.is_none() && tensor.elem_type != 0).then(|| tensor::foreign_type(tensor.elem_type.into())),
        quantization: None,
    }
}

fn call(node: proto::Node, folder: &mut Folder) -> Call {
    Call {
        name: node.name,
        line: None,
        domain: domain(node.domain),
        operator: node.op_type,
        overload: node.overload,
        inputs: node.input,
        outputs: node.output,
        attributes: node.attribute.into_iter().map(|proto| attribute(proto, folder)).collect(),
    }
}

fn attribute(proto: proto::Attribute, folder: &mut Folder) -> (String, Attribute) {
    use proto::Attribute as Stored;
    let name = proto.name.clone();
    // Old files give no kind, and some writers leave out a value that is zero or empty.
    let value = match proto {
        Stored { ref_attr_name, .. } if !ref_attr_name.is_empty() => Attribute::Reference(ref_attr_name),
        Stored { kind: 1, f, .. } | Stored { kind: 0, f: f @ Some(_), .. } => Attribute::Float(f.unwrap_or(0.0)),
        Stored { kind: 2, i, .. } | Stored { kind: 0, i: i @ Some(_), .. } => Attribute::Int(i.unwrap_or(0)),
        Stored { kind: 3, s, .. } | Stored { kind: 0, s: s @ Some(_), .. } => Attribute::Text(s.unwrap_or_default()),
        Stored { t: Some(proto), .. } => Attribute::Tensor(tensor::dense(proto, folder)),
        Stored { sparse_tensor: Some(proto), .. } => Attribute::Tensor(tensor::sparse(proto, folder)),
        Stored { g: Some(graph), .. } => Attribute::Graph(subgraph(graph, folder)),
        Stored { kind, floats, .. } if kind == 6 || !floats.is_empty() => Attribute::Floats(floats),
        Stored { kind, ints, .. } if kind == 7 || !ints.is_empty() => Attribute::Ints(ints),
        Stored { kind, strings, .. } if kind == 8 || !strings.is_empty() => Attribute::Texts(strings),
        _ => Attribute::Other,
    };
    (name, value)
}
