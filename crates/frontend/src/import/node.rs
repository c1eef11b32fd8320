//! What an operator's importer sees of its node: inputs, attributes, constants and subgraphs.
//!
//! An input or attribute that the importer never asks for is refused, so nothing is ignored by mistake.

use super::attributes::Attributes;
use super::walk::{Importer, Slot};
use crate::network::{Call, Declared, Subgraph};
use crate::operators::{Import, Operator, Sequence};
use crate::problem::{Refusal, Result, ensure, refuse};
use modelc_ir::{Builder, ElementType, Scalar, Tensor, ValueId, shell_option};
use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

/// Dereferences to its [`Attributes`]: `node.int("axis", 0)?`.
pub(crate) struct Node<'a, 'm> {
    /// The opset of the node's domain.
    pub opset: i64,
    pub(super) importer: &'a mut Importer<'m>,
    pub(super) call: &'m Call,
    attributes: Attributes<'m>,
    /// Each input, and whether it was asked for.
    inputs: Vec<(Slot, Cell<bool>)>,
    /// The type that each `F32` output is narrowed to.
    narrow: Vec<ElementType>,
    /// The type of each input before it was widened.
    stored: Vec<Option<ElementType>>,
    pub(super) inner_failures: Vec<Slot>,
}

impl<'m> Deref for Node<'_, 'm> {
    type Target = Attributes<'m>;
    fn deref(&self) -> &Attributes<'m> {
        &self.attributes
    }
}

impl<'a, 'm> Node<'a, 'm> {
    pub(super) fn new(
        importer: &'a mut Importer<'m>,
        call: &'m Call,
        opset: i64,
        attributes: Attributes<'m>,
        inputs: &[Slot],
    ) -> Self {
        let inputs = inputs.iter().map(|&slot| (slot, Cell::new(false))).collect();
        let narrow = vec![ElementType::F32; call.outputs.len()];
        Self { opset, importer, call, attributes, inputs, narrow, stored: Vec::new(), inner_failures: Vec::new() }
    }

    /// Runs the operator's importer, and gives one slot for each output.
    pub(super) fn import(&mut self, g: &mut Builder, operator: &Operator) -> Result<Vec<Slot>> {
        if let Some(&(Slot::Value(first), _)) = self.inputs.first() {
            operator.types.check(g[first].ty)?;
        }
        if operator.widens_halves {
            self.widen(g)?;
        }
        let values = |values: Vec<ValueId>| values.into_iter().map(Slot::Value).collect();
        let mut slots: Vec<Slot> = match operator.import {
            Import::One(import) => values(vec![import(g, self)?]),
            Import::Many(import) => values(import(g, self)?),
            Import::Slots(import) => import(g, self)?,
        };
        if let Some(refusal) = self.attributes.unasked(|_| true) {
            return Err(refusal);
        }
        if let Some(extra) = self.inputs.iter().position(|(slot, asked)| *slot != Slot::Absent && !asked.get()) {
            self.input(extra)?;
            refuse!("in opset {} it has no use for its input {:?}", self.opset, self.call.inputs[extra]);
        }
        if let Some(extra) = (slots.len()..self.output_count()).find(|&output| self.wants(output)) {
            refuse!("it has no output {:?}: it gives {}", self.call.outputs[extra], slots.len());
        }
        slots.resize(self.output_count(), Slot::Absent);
        for (slot, &ty) in slots.iter_mut().zip(&self.narrow) {
            if let Slot::Value(value) = slot
                && let Some(tensor) = self.importer.folder.despite_sizes(g, *value)
            {
                *value = g.constant(tensor);
            }
            if let Slot::Value(wide) = *slot
                && g[wide].ty == ElementType::F32
                && ty.is_half()
            {
                let narrow = g.cast(wide, ty)?;
                self.importer.wide.insert(narrow, wide);
                *slot = Slot::Value(narrow);
            }
        }
        Ok(slots)
    }

    /// Primitives do no arithmetic in half types. Results return to the type of the first float input.
    fn widen(&mut self, g: &mut Builder) -> Result<()> {
        self.stored = self.inputs.iter().map(|(slot, _)| slot.value().map(|value| g[value].ty)).collect();
        if let Some(&ty) = self.stored.iter().flatten().find(|ty| ty.is_float()) {
            self.narrow.fill(ty);
        }
        for (slot, _) in &mut self.inputs {
            if let Slot::Value(value) = slot
                && g[*value].ty.is_half()
            {
                *value =
                    self.importer.wide.get(value).map_or_else(|| g.cast(*value, ElementType::F32), |&wide| Ok(wide))?;
            }
        }
        Ok(())
    }

    /// Overrides the half type that an `F32` output returns to. `F32` leaves it as it is.
    pub fn narrow_output(&mut self, output: usize, ty: ElementType) {
        if let Some(narrow) = self.narrow.get_mut(output) {
            *narrow = ty;
        }
    }

    /// Makes an `F32` output return to the type that this input was given in.
    pub fn narrow_like(&mut self, output: usize, input: usize) {
        if let Some(&Some(ty)) = self.stored.get(input) {
            self.narrow_output(output, ty);
        }
    }

    pub fn output_count(&self) -> usize {
        self.call.outputs.len()
    }

    /// Whether anything reads this output.
    pub fn wants(&self, output: usize) -> bool {
        self.call.outputs.get(output).is_some_and(|name| self.importer.scope().needed.contains(name.as_str()))
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn optional(&self, input: usize) -> Option<ValueId> {
        let (slot, asked) = self.inputs.get(input)?;
        slot.value().inspect(|_| asked.set(true))
    }

    /// An input that need not be a tensor.
    pub fn slot(&self, input: usize) -> Slot {
        self.inputs.get(input).inspect(|(_, asked)| asked.set(true)).map_or(Slot::Absent, |(slot, _)| *slot)
    }

    pub fn sequence(&self, input: usize) -> Result<Rc<Sequence>> {
        let refusal = || Refusal::new(format!("its input {} (counting from 1) must be a sequence", input + 1));
        self.sequence_in(self.slot(input)).ok_or_else(refusal)
    }

    pub fn sequence_in(&self, slot: Slot) -> Option<Rc<Sequence>> {
        if let Slot::Sequence(place) = slot { Some(self.importer.sequences[place].clone()) } else { None }
    }

    /// The number that the next sequence gets.
    pub fn sequence_count(&self) -> usize {
        self.importer.sequences.len()
    }

    pub fn sequence_slot(&mut self, sequence: Sequence) -> Result<Slot> {
        if let Sequence::Items(items) | Sequence::Appended { items, .. } = &sequence {
            let fits = self.importer.tables_left.spend_or_end(items.len());
            ensure!(fits, "its sequences and those before it pass the limit on constant folding");
        }
        self.importer.sequences.push(Rc::new(sequence));
        Ok(Slot::Sequence(self.sequence_count() - 1))
    }

    pub fn input(&self, input: usize) -> Result<ValueId> {
        if let Some((Slot::Sequence(_), _)) = self.inputs.get(input) {
            refuse!("its input {:?} is a sequence, not a tensor", self.call.inputs[input]);
        }
        self.optional(input).ok_or_else(|| {
            Refusal::new(format!("it lacks input {} (counting from 1)", input + 1))
                .help("see the operator's definition in ONNX for its inputs and their order")
        })
    }

    /// What the model says about an input, such as its scale.
    pub fn declared_input(&self, input: usize) -> Option<&'m Declared> {
        self.declared(self.call.inputs.get(input)?)
    }

    pub fn declared_output(&self, output: usize) -> Option<&'m Declared> {
        self.declared(self.call.outputs.get(output)?)
    }

    fn declared(&self, name: &str) -> Option<&'m Declared> {
        self.importer.frame.scopes.iter().rev().find_map(|scope| scope.declared.get(name)).copied()
    }

    /// Every input from this one on.
    pub fn inputs_from(&self, first: usize) -> Result<Vec<ValueId>> {
        (first..self.input_count()).map(|input| self.input(input)).collect()
    }

    /// The value of any tensor, if it depends on constants only.
    pub fn known(&mut self, g: &Builder, value: ValueId) -> Result<Option<Tensor>> {
        self.importer.folder.value(g, value).map_err(|error| Refusal::new(error.to_string()))
    }

    /// The value of an input that decides a shape, and so must be a constant.
    pub fn constant(&mut self, g: &Builder, input: usize) -> Result<Tensor> {
        let value = self.input(input)?;
        if let Some(tensor) = self.known(g, value)? {
            return Ok(tensor);
        }
        let name = &self.call.inputs[input];
        let refusal = Refusal::new(format!("its input {name:?} decides a shape, but is not known until run time"));
        Err(self.ask_for(g, value, refusal))
    }

    /// Says how to make a value constant, and takes the inputs that it comes from if they were offered.
    pub fn ask_for(&mut self, g: &Builder, value: ValueId, refusal: Refusal) -> Refusal {
        if !self.importer.gives_advice() {
            return refusal;
        }
        let sources =
            modelc_eval::parameters(g, value).into_iter().map(|source| self.importer.inputs.get(&source).copied());
        // A state or a loop's variable is a source without a name.
        let Some(sources) = sources.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty()) else {
            return refusal.help(self.importer.or_stop(g, "export the model with that value fixed".into()));
        };
        if sources.iter().all(|name| self.importer.options.offered.iter().any(|(offered, _)| offered == name)) {
            self.importer.wanted.extend(sources.iter().map(|&name| name.to_owned()));
        }
        let flags: Vec<_> = sources.iter().map(|name| format!("{}=VALUE", shell_option("--const", name))).collect();
        refusal.help(self.importer.or_stop(g, format!("fix it with {}", flags.join(" "))))
    }

    /// A constant input's elements, as integers.
    pub fn constant_ints(&mut self, g: &Builder, input: usize) -> Result<Vec<i64>> {
        let tensor = self.constant(g, input)?;
        let whole = tensor.iter().all(|value| value.to_f64().fract() == 0.0);
        ensure!(whole, "its input {:?} must hold integers", self.call.inputs[input]);
        Ok(tensor.iter().map(|value| value.to_i128().clamp(i64::MIN.into(), i64::MAX.into()) as i64).collect())
    }

    /// The one element of a constant input.
    pub fn constant_scalar(&mut self, g: &Builder, input: usize) -> Result<Scalar> {
        let tensor = self.constant(g, input)?;
        ensure!(
            tensor.len() == 1,
            "its input {:?} must be one number, not {:?}",
            self.call.inputs[input],
            tensor.dims()
        );
        Ok(tensor.get(0))
    }

    /// Integers that were an attribute in older opsets and are a constant input in newer ones.
    pub fn ints_or_input(&mut self, g: &Builder, name: &'static str, input: usize) -> Result<Option<Vec<i64>>> {
        match self.get(name)? {
            None if self.optional(input).is_some() => self.constant_ints(g, input).map(Some),
            attribute => Ok(attribute),
        }
    }

    /// Imports a graph into the open block. A result that failed is reported only if an output needs it.
    pub fn subgraph(&mut self, g: &mut Builder, graph: &'m Subgraph, arguments: &[ValueId]) -> Result<Vec<Slot>> {
        self.subgraph_of(g, graph, &Vec::from_iter(arguments.iter().copied().map(Slot::Value)))
    }

    /// The same, for arguments that need not be tensors.
    pub fn subgraph_of(&mut self, g: &mut Builder, graph: &'m Subgraph, arguments: &[Slot]) -> Result<Vec<Slot>> {
        self.importer.check_nesting()?;
        let parameters = graph.inputs.iter().map(|input| input.name.as_str());
        let required = parameters.clone().filter(|name| graph.weight(name).is_none()).count();
        let fits = (required..=graph.inputs.len()).contains(&arguments.len());
        ensure!(fits, "its graph takes {required} inputs, but gets {}", arguments.len());
        let arguments = parameters.zip(arguments.iter().copied()).collect();
        let results: Vec<_> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
        Ok(self.importer.walk(g, graph, arguments, &results))
    }

    /// The results of a graph that this node cannot do without. Their problems become this node's too.
    pub fn compiled(&mut self, results: impl IntoIterator<Item = Slot>) -> Result<Vec<Slot>> {
        let (results, earlier) = (Vec::from_iter(results), self.inner_failures.len());
        self.inner_failures.extend(results.iter().filter(|slot| matches!(slot, Slot::Failed(_))));
        ensure!(self.inner_failures.len() == earlier, "its graph cannot be compiled");
        Ok(results)
    }

    /// The same, where only tensors will do.
    pub fn tensors(&mut self, results: impl IntoIterator<Item = Slot>) -> Result<Vec<ValueId>> {
        let refusal = || Refusal::new("its graph gives a sequence or an empty optional in place of a tensor");
        self.compiled(results)?.into_iter().map(|slot| slot.value().ok_or_else(refusal)).collect()
    }

    /// Drops the problems of the graphs imported so far, before trying another way.
    pub fn forget_failures(&mut self) {
        self.inner_failures.clear();
    }
}
