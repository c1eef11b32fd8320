//! Imports one node: as the user's own operator, as a function of the model, or from the operator table.

use super::attributes::Attributes;
use super::inputs::{fixed, resolve};
use super::node::Node;
use super::survey::holds_for_any_shape;
use super::walk::{Frame, Importer, Slot};
use crate::network::{Attribute, Call, Function};
use crate::operators;
use crate::problem::{Refusal, Result, ensure, refuse};
use modelc_ir::limits::MAX_NESTING;
use modelc_ir::{self as ir, Builder, ElementType, Extern, Op, Shape, Tensor, shape_of, shell_option};

impl<'m> Importer<'m> {
    /// One slot for each of the node's outputs.
    pub(super) fn call(&mut self, g: &mut Builder, call: &'m Call) -> Vec<Slot> {
        let place = self.place(call);
        let mut causes: Vec<_> = call.inputs.iter().map(|name| self.read(name, &place)).collect();
        let problem = match self.dispatch(g, call, &mut causes) {
            Ok(Some(slots)) => return slots,
            Ok(None) => None,
            Err(refusal) => {
                Some(refusal.at(place)).filter(|problem| !self.is_guessing() || holds_for_any_shape(problem))
            }
        };
        if problem.is_none() && causes.len() == call.inputs.len() {
            causes.extend(self.look_inside(g, call));
        }
        vec![self.fail_after(problem, causes); call.outputs.len()]
    }

    /// None if the fault lies with one of `slots`: the inputs, and the results of subgraphs that are added to them.
    fn dispatch(&mut self, g: &mut Builder, call: &'m Call, slots: &mut Vec<Slot>) -> Result<Option<Vec<Slot>>> {
        let is_blocked = |slots: &[Slot]| slots.iter().any(|slot| matches!(slot, Slot::Failed(_)));
        let qualified = format!("{}.{}", call.domain, call.operator);
        if let Some(name) = self.options.externs.iter().find(|name| [&call.operator, &qualified].contains(name)) {
            self.used_externs.insert(name);
            return (!is_blocked(slots)).then(|| self.external(g, call, slots)).transpose();
        }
        if let Some(&function) = self.functions.get(&[&call.domain, &call.operator, &call.overload].map(String::as_str))
        {
            return self.inline(g, call, function, slots).map(Some);
        }
        let opset = self.opset(&call.domain);
        let operator = operators::find(&call.domain, &call.operator, opset, || self.ways_round(g, call))?;
        if is_blocked(slots) {
            return Ok(None);
        }
        let attributes = Attributes::new(self.attributes(call))?;
        let too_many =
            || Refusal::new("the tables that it and the nodes before it need pass the limit on constant folding");
        if self.tables_left.left() == 0 {
            return Err(too_many());
        }
        // What a graph or a Constant holds is the model's own.
        let builds_tables = !call.attributes.iter().any(|(_, value)| matches!(value, Attribute::Graph(_)));
        let first_table = (builds_tables && call.operator != "Constant").then_some(g.values().len());
        let mut node = Node::new(self, call, opset, attributes, slots);
        let outcome = node.import(g, operator);
        slots.append(&mut node.inner_failures);
        let made = first_table.iter().flat_map(|&first| &g.values()[first..]);
        if !self.tables_left.spend_or_end(made.filter_map(|value| value.constant.as_ref()).map(Tensor::len).sum()) {
            return Err(too_many());
        }
        match outcome {
            // The problems inside its graphs say all there is to say.
            Err(Refusal { help: None, .. }) if is_blocked(slots) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn opset(&self, domain: &str) -> i64 {
        let own = self.frame.function.and_then(|function| function.opsets.get(domain));
        own.or(self.network.opsets.get(domain)).copied().unwrap_or(1)
    }

    /// The node's attributes, with the caller's in place of references. One that the caller leaves out is left out.
    fn attributes(&self, call: &'m Call) -> Vec<(&'m str, &'m Attribute)> {
        let resolved = |attribute: &'m Attribute| match attribute {
            Attribute::Reference(name) => self.frame.attributes.iter().find(|(key, _)| key == name).map(|pair| pair.1),
            _ => Some(attribute),
        };
        call.attributes.iter().filter_map(|(name, attribute)| Some((name.as_str(), resolved(attribute)?))).collect()
    }

    pub(super) fn check_nesting(&self) -> Result<()> {
        let depth: usize = self.callers.iter().chain([&self.frame]).map(|frame| frame.scopes.len()).sum();
        ensure!(depth <= MAX_NESTING, "functions and subgraphs are nested more than {MAX_NESTING} deep");
        Ok(())
    }

    fn inline(
        &mut self,
        g: &mut Builder,
        call: &'m Call,
        function: &'m Function,
        inputs: &[Slot],
    ) -> Result<Vec<Slot>> {
        self.check_nesting()?;
        let open: Vec<_> = self.callers.iter().chain([&self.frame]).filter_map(|frame| frame.function).collect();
        ensure!(!open.into_iter().any(|other| std::ptr::eq(other, function)), "the function calls itself");
        let body = &function.body;
        ensure!(inputs.len() <= body.inputs.len(), "the function takes only {} inputs", body.inputs.len());
        ensure!(call.outputs.len() <= body.outputs.len(), "the function gives only {} outputs", body.outputs.len());
        let mut attributes = self.attributes(call);
        attributes.extend(function.defaults.iter().map(|(name, attribute)| (name.as_str(), attribute)));
        let prefix = format!("{}/", self.label(call));
        let given = inputs.iter().copied().chain(std::iter::repeat(Slot::Absent));
        let arguments = body.inputs.iter().map(|input| input.name.as_str()).zip(given).collect();
        let results: Vec<_> = body.outputs[..call.outputs.len()].iter().map(|output| output.name.as_str()).collect();

        let frame = Frame { function: Some(function), attributes, prefix, scopes: Vec::new() };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        let slots = self.walk(g, body, arguments, &results);
        self.frame = self.callers.pop().expect("pushed above");
        Ok(slots)
    }

    /// What the user can do about an operator that modelc lacks.
    fn ways_round(&self, g: &Builder, call: &'m Call) -> String {
        let supply = format!("supply it yourself with {}", shell_option("--extern", &call.operator));
        let is_declared = call.outputs.iter().all(|name| name.is_empty() || self.declared_form(name).is_ok());
        let own = if self.attributes(call).into_iter().any(|(name, value)| passed(name, value).is_err()) {
            "export the model without it".into()
        } else if is_declared {
            supply
        } else {
            format!("declare the types and shapes of its outputs in the model and {supply}")
        };
        self.or_stop(g, own)
    }

    fn declared_form(&self, name: &str) -> Result<(ElementType, Shape)> {
        let form = self.scope().declared.get(name).and_then(|declared| {
            Some((declared.ty?, shape_of(&fixed(&resolve(declared.dims.as_ref()?, &self.named_dims)).ok()?)))
        });
        form.ok_or_else(|| {
            Refusal::new(format!("the model does not declare the type and shape of its output {name:?}"))
                .help("declare them under \"tensors\" in net.json, or as a value_info in ONNX")
        })
    }

    fn external(&mut self, g: &mut Builder, call: &'m Call, inputs: &[Slot]) -> Result<Vec<Slot>> {
        ensure!(!inputs.iter().any(|slot| matches!(slot, Slot::Sequence(_))), "an extern function takes no sequence");
        let named = call.outputs.iter().filter(|name| !name.is_empty());
        let attributes = self.attributes(call).into_iter().map(|(name, value)| Ok((name.into(), passed(name, value)?)));
        // An input that is left out keeps its place, as an empty tensor.
        let given = inputs.iter().rposition(|slot| *slot != Slot::Absent).map_or(0, |last| last + 1);
        let quantization = |name: &String| {
            let declared = self.frame.scopes.iter().rev().find_map(|scope| scope.declared.get(name.as_str()))?;
            let ir::Quantization { scales, zero_points, axis } = declared.quantization.clone()?;
            Some((
                Tensor::new([scales.len()], scales),
                Tensor::new([zero_points.len()], zero_points),
                axis.unwrap_or(0),
            ))
        };
        let spec = Extern {
            quantizations: call.inputs[..given].iter().chain(named.clone()).map(quantization).collect(),
            operator: call.operator.clone(),
            node: self.label(call),
            attributes: attributes.collect::<Result<_>>()?,
            outputs: named.map(|name| self.declared_form(name)).collect::<Result<_>>()?,
        };
        let value = |slot: &Slot| match slot {
            Slot::Value(value) => *value,
            _ => g.constant(Tensor::zeros(ElementType::F32, [0])),
        };
        let inputs: Vec<_> = inputs[..given].iter().map(value).collect();
        let mut results = g.node(Op::Extern(Box::new(spec)), &inputs, None, Vec::new())?.into_iter();
        let slot =
            |name: &String| (!name.is_empty()).then(|| results.next()).flatten().map_or(Slot::Absent, Slot::Value);
        Ok(call.outputs.iter().map(slot).collect())
    }
}

/// An attribute as the user's function receives it.
fn passed(name: &str, attribute: &Attribute) -> Result<ir::Attribute> {
    Ok(ir::Attribute::Tensor(match attribute {
        Attribute::Int(value) => Tensor::scalar(*value),
        Attribute::Float(value) => Tensor::scalar(*value),
        Attribute::Ints(values) => Tensor::new([values.len()], values.clone()),
        Attribute::Floats(values) => Tensor::new([values.len()], values.clone()),
        Attribute::Tensor(tensor) => tensor.clone()?,
        Attribute::Text(text) => return Ok(ir::Attribute::Text(text.clone())),
        Attribute::Texts(texts) => return Ok(ir::Attribute::Text(texts.join(&0))),
        _ => refuse!("its attribute {name:?} is of a kind that cannot be handed to an extern function"),
    }))
}
