//! The nodes of a graph, with what they read. net.json has no functions, so each call of one is written out.

use super::tensors::number;
use super::{Writer, block, declaration, field, list, object, port, quoted};
use crate::import::needed_nodes;
use crate::network::{Attribute, Call, Declared, Function, Subgraph};
use crate::operators;
use crate::problem::{Refusal, Result, ensure};
use modelc_ir::Tensor;
use modelc_ir::limits::{MAX_NESTING, MAX_NODES};
use std::collections::{HashMap, HashSet};

/// The entries of a graph's keys.
#[derive(Default)]
pub(super) struct Body {
    pub weights: Vec<String>,
    /// By name.
    pub tensors: Vec<(String, String)>,
    nodes: Vec<String>,
}

impl Body {
    pub fn fields(self, inputs: Vec<String>, outputs: Vec<String>) -> Vec<String> {
        let tensors = self.tensors.iter().map(|(name, entry)| field(name, entry)).collect();
        let parts = [
            ("inputs", '[', inputs),
            ("weights", '{', self.weights),
            ("tensors", '{', tensors),
            ("nodes", '[', self.nodes),
        ];
        let parts = parts.into_iter().filter(|(key, _, items)| *key == "nodes" || !items.is_empty());
        parts
            .map(|(key, opening, items)| field(key, block(opening, items)))
            .chain([field("outputs", list(outputs))])
            .collect()
    }
}

/// One call of a function, or the model's own graph.
#[derive(Clone, Default)]
pub(super) struct Frame<'m> {
    /// Goes before the names of the function's own nodes and tensors, as it does when the model is imported.
    prefix: String,
    /// What its inputs and outputs are called outside.
    outer_names: HashMap<&'m str, String>,
    attributes: Vec<(&'m str, &'m Attribute)>,
    depth: usize,
}

impl<'m> Frame<'m> {
    fn name(&self, name: &str) -> String {
        let own = || if name.is_empty() { String::new() } else { format!("{}{name}", self.prefix) };
        self.outer_names.get(name).cloned().unwrap_or_else(own)
    }

    fn names(&self, names: &[String]) -> String {
        list(names.iter().map(|name| quoted(&self.name(name))))
    }

    /// With the caller's in place of references. One that the caller leaves out is left out.
    fn attributes_of(&self, call: &'m Call) -> Vec<(&'m str, &'m Attribute)> {
        let resolved = |attribute: &'m Attribute| match attribute {
            Attribute::Reference(name) => self.attributes.iter().find(|(key, _)| key == name).map(|pair| pair.1),
            _ => Some(attribute),
        };
        call.attributes.iter().filter_map(|(name, attribute)| Some((name.as_str(), resolved(attribute)?))).collect()
    }
}

impl<'m> Writer<'m> {
    /// As much of a graph as `results` need. Weights named in `given` are replaced by something else.
    pub(super) fn add_graph(
        &mut self,
        body: &mut Body,
        graph: &'m Subgraph,
        results: &[&'m str],
        given: &[&str],
        frame: &Frame<'m>,
    ) {
        let calls = needed_nodes(graph, results);
        let read: HashSet<_> = calls.iter().flat_map(|call| call.reads()).chain(results.iter().copied()).collect();
        let mut written: HashSet<_> = given.iter().copied().collect();
        for (name, tensor) in
            graph.weights.iter().filter(|(name, _)| read.contains(name.as_str()) && written.insert(name))
        {
            let name = frame.name(name);
            match tensor {
                Ok(tensor) => body.weights.push(field(&name, self.archive.describe(&name, Some(&name), tensor))),
                Err(refusal) => self.problems.push(refusal.clone().at(format!("weight {name:?}"))),
            }
        }
        self.add_declarations(body, graph, &calls, &read, frame);
        for call in calls {
            if let Err(refusal) = self.add_call(body, call, frame) {
                self.problems.push(refusal.at(format!("node {:?}", frame.prefix.clone() + call.label())));
            }
        }
    }

    /// In net.json they are promises, and ONNX's are often stale. So of those it keeps only the ones that may be all
    /// that is known of a result: those of operators outside the standard.
    fn add_declarations(
        &self,
        body: &mut Body,
        graph: &Subgraph,
        calls: &[&Call],
        read: &HashSet<&str>,
        frame: &Frame,
    ) {
        let is_standard =
            |call: &Call| call.domain.is_empty() && operators::find("", &call.operator, i64::MAX, String::new).is_ok();
        let is_kept =
            |call: &&&Call| self.network.declarations_bind || !is_standard(call) && self.function(call).is_none();
        let mut kept: HashSet<_> =
            calls.iter().filter(is_kept).flat_map(|call| &call.outputs).map(String::as_str).collect();
        if self.network.declarations_bind {
            // Those that this graph does not define are for the graphs inside it.
            let own: HashSet<_> = graph.tensor_names().collect();
            let of_others =
                graph.inner.iter().map(|declared| declared.name.as_str()).filter(|name| !own.contains(name));
            kept.extend(read.iter().copied().chain(of_others));
        }
        let says_something = |declared: &&Declared| declared.ty.is_some() || declared.quantization.is_some();
        // Of several for one name the last counts.
        let all = graph.outputs.iter().chain(&graph.inner).filter(says_something).rev();
        let mut declarations: Vec<_> = all.filter(|declared| kept.remove(declared.name.as_str())).collect();
        declarations.reverse();
        let entry =
            |declared: &Declared| (frame.name(&declared.name), object(declaration(&self.pinned.resolved(declared))));
        body.tensors.extend(declarations.into_iter().map(entry));
    }

    fn function(&self, call: &Call) -> Option<&'m Function> {
        let defines =
            |f: &&Function| (&f.domain, &f.name, &f.overload) == (&call.domain, &call.operator, &call.overload);
        self.network.functions.iter().find(defines)
    }

    fn add_call(&mut self, body: &mut Body, call: &'m Call, frame: &Frame<'m>) -> Result<()> {
        if let Some(function) = self.function(call) {
            return self.add_function(body, call, function, frame);
        }
        let mut fields = vec![field("op", quoted(&call.operator))];
        fields.extend((!call.domain.is_empty()).then(|| field("domain", quoted(&call.domain))));
        let name = frame.prefix.clone() + call.label();
        fields.extend((!call.name.is_empty() || frame.depth > 0).then(|| field("name", quoted(&name))));
        fields.extend([field("inputs", frame.names(&call.inputs)), field("outputs", frame.names(&call.outputs))]);
        let mut attributes = Vec::new();
        for (key, attribute) in frame.attributes_of(call) {
            attributes
                .extend(self.attribute(&format!("{name}.{key}"), attribute, frame)?.map(|value| field(key, value)));
        }
        fields.extend((!attributes.is_empty()).then(|| field("attributes", object(attributes))));
        body.nodes.push(object(fields));
        Ok(())
    }

    fn add_function(
        &mut self,
        body: &mut Body,
        call: &'m Call,
        function: &'m Function,
        outer: &Frame<'m>,
    ) -> Result<()> {
        if !self.problems.is_empty() {
            return Ok(());
        }
        let Subgraph { inputs, outputs, .. } = &function.body;
        ensure!(
            outer.depth < MAX_NESTING && body.nodes.len() < MAX_NODES,
            "its function calls itself, or too many others"
        );
        ensure!(
            call.inputs.len() <= inputs.len() && call.outputs.len() <= outputs.len(),
            "it does not fit its function"
        );
        for (domain, version) in &function.opsets {
            let is_used =
                function.body.nodes.iter().any(|node| node.domain == *domain && self.function(node).is_none());
            let own = self.network.opsets.get(domain).unwrap_or(&1);
            ensure!(
                !is_used || own == version,
                "its function has opset {version}, and net.json only the model's {own}"
            );
        }
        let arguments = call.inputs.iter().map(|name| outer.name(name)).chain(std::iter::repeat(String::new()));
        let mut frame = Frame {
            prefix: format!("{}{}/", outer.prefix, call.label()),
            outer_names: inputs.iter().map(|input| input.name.as_str()).zip(arguments).collect(),
            attributes: outer.attributes_of(call),
            depth: outer.depth + 1,
        };
        frame.attributes.extend(function.defaults.iter().map(|(name, attribute)| (name.as_str(), attribute)));
        let (mut results, mut copies) = (Vec::new(), Vec::new());
        for (output, name) in outputs.iter().zip(&call.outputs).filter(|(_, name)| !name.is_empty()) {
            results.push(output.name.as_str());
            // An input that is handed back, or one result given twice, has a name outside already.
            let (wanted, known) = (outer.name(name), frame.outer_names.entry(&output.name).or_insert(outer.name(name)));
            if *known != wanted {
                let ends = [field("inputs", list([quoted(known)])), field("outputs", list([quoted(&wanted)]))];
                copies.push(object([field("op", quoted("Identity"))].into_iter().chain(ends)));
            }
        }
        self.add_graph(body, &function.body, &results, &[], &frame);
        body.nodes.extend(copies);
        Ok(())
    }

    /// None for an empty list of texts, which could not be told from one of numbers. `key` is for a large tensor.
    fn attribute(&mut self, key: &str, attribute: &'m Attribute, frame: &Frame<'m>) -> Result<Option<String>> {
        let text = |bytes: &Vec<u8>| std::str::from_utf8(bytes).ok().map(quoted);
        Ok(Some(match attribute {
            Attribute::Int(value) => value.to_string(),
            Attribute::Float(value) => number((*value).into()),
            Attribute::Ints(values) => list(values.iter().map(i64::to_string)),
            Attribute::Floats(values) => list(values.iter().map(|&value| number(value.into()))),
            Attribute::Text(bytes) => text(bytes)
                .unwrap_or_else(|| self.archive.describe(key, None, &Tensor::new([bytes.len()], bytes.clone()))),
            Attribute::Texts(texts) if texts.is_empty() => return Ok(None),
            Attribute::Texts(texts) => list(
                texts
                    .iter()
                    .map(text)
                    .collect::<Option<Vec<_>>>()
                    .ok_or_else(|| Refusal::new("its texts are not UTF-8"))?,
            ),
            Attribute::Tensor(tensor) => self.archive.describe(key, None, &tensor.clone()?),
            Attribute::Graph(graph) => block('{', self.subgraph(graph, frame)),
            Attribute::Trees(_) => {
                return Err(Refusal::new("net.json has no form for the trees of LightGBM's and XGBoost's own files")
                    .help("compile the file as it is, or export the model to ONNX"));
            }
            Attribute::Reference(_) | Attribute::Other => quoted("(of a kind that net.json does not have)"),
        }))
    }

    fn subgraph(&mut self, graph: &'m Subgraph, frame: &Frame<'m>) -> Vec<String> {
        let (mut body, results) =
            (Body::default(), Vec::from_iter(graph.outputs.iter().map(|output| output.name.as_str())));
        self.add_graph(&mut body, graph, &results, &[], frame);
        let input = |input: &Declared| match self.network.declarations_bind {
            true => port(&self.pinned.resolved(input)),
            false => quoted(&frame.name(&input.name)),
        };
        body.fields(
            graph.inputs.iter().map(input).collect(),
            results.iter().map(|name| quoted(&frame.name(name))).collect(),
        )
    }
}
