//! A second walk through a model that failed, which goes on past each failure with a stand-in for its result.
//!
//! A stand-in may have the wrong shape, so of what follows it only those problems count that no shape explains.

use super::inputs::resolve;
use super::walk::{Importer, Slot};
use crate::network::{Attribute, Call, DeclaredDim};
use crate::problem::Problem;
use modelc_ir::{Builder, Dim, ElementType, printable_line, shell_option};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// Only the model's own graph gets stand-ins: a body that fails may yet be imported in another way.
#[derive(Default)]
pub(super) struct Survey<'m> {
    /// Whether a state's next value is among what fails, so that no `--output` can avoid the failure.
    cannot_stop: bool,
    /// The failures that stand-ins took the place of.
    pub passed: Vec<Slot>,
    pub progress: Progress,
    /// The stand-ins and what follows from them, each with the options that stop before the failure.
    doubtful: HashMap<&'m str, Option<Rc<str>>>,
    /// The node in hand, and whether it reads anything doubtful.
    call: Option<&'m Call>,
    is_guessing: bool,
}

#[derive(Default)]
pub(super) struct Progress {
    /// How many tensors were imported without a stand-in before them.
    pub sound_tensors: usize,
    pub nodes_walked: usize,
    pub names_read: HashSet<String>,
}

impl Survey<'_> {
    pub fn new(cannot_stop: bool, progress: Progress) -> Self {
        Self { cannot_stop, progress, ..Self::default() }
    }

    pub fn doubts(&self, name: &str) -> bool {
        self.doubtful.contains_key(name)
    }
}

/// Whether the node would have the problem with inputs of any type and shape. Refusals keep to these words.
pub(super) fn holds_for_any_shape(problem: &Problem) -> bool {
    let says = |words: &str| problem.what.contains(words);
    let advises = |option: &str| problem.help.as_ref().is_some_and(|help| help.contains(option));
    problem.holds_for_any_inputs() || (says("decides a shape") && advises("--const")) || advises("--bound")
}

impl<'m> Importer<'m> {
    fn is_outermost(&self) -> bool {
        self.callers.is_empty() && self.frame.scopes.len() == 1
    }

    pub(super) fn is_guessing(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.is_guessing)
    }

    pub(super) fn begin_node(&mut self, call: &'m Call) {
        let is_outermost = self.is_outermost();
        let Some(survey) = &mut self.survey else { return };
        survey.progress.nodes_walked += 1;
        if is_outermost {
            survey.is_guessing = call.reads().into_iter().any(|name| survey.doubts(name));
            survey.call = Some(call);
        }
    }

    /// What a name is to stand for: the slot itself, unless it is a failure that the walk can pass.
    pub(super) fn passing(&mut self, g: &mut Builder, name: &'m str, slot: Slot) -> Slot {
        if self.survey.is_none() || !self.is_outermost() || !self.scope().needed.contains(name) {
            return slot;
        }
        let has_failed = matches!(slot, Slot::Failed(_));
        let cut = if has_failed && !self.is_guessing() { self.cut(g) } else { self.earlier_cut() };
        let stand_in = has_failed.then(|| self.stand_in(g, name)).flatten();
        let survey = self.survey.as_mut().expect("checked above");
        if has_failed || survey.is_guessing {
            survey.doubtful.insert(name, cut);
        } else {
            survey.progress.sound_tensors += 1;
        }
        survey.passed.extend(has_failed.then_some(slot));
        stand_in.unwrap_or(slot)
    }

    /// As the model declares it, and else like the node's first input.
    fn stand_in(&self, g: &mut Builder, name: &str) -> Option<Slot> {
        let inputs = self.survey.as_ref()?.call.into_iter().flat_map(|call| &call.inputs);
        let like = inputs.filter_map(|input| self.find(input)?.value()).next().map(|value| &g[value]);
        let (ty, shape) = like.map_or((ElementType::F32, Vec::new()), |like| (like.ty, like.shape.clone()));
        let declared = self.scope().declared.get(name);
        let dims = declared.and_then(|declared| Some(resolve(declared.dims.as_ref()?, &self.named_dims)));
        let size = |(axis, dim): (usize, &DeclaredDim)| match dim {
            &DeclaredDim::Fixed(size) if i32::try_from(size).is_ok() => size.into(),
            _ => shape.get(axis).cloned().unwrap_or(Dim::ONE),
        };
        let shape = dims.map_or(shape.clone(), |dims| dims.iter().enumerate().map(size).collect());
        g.param(declared.and_then(|declared| declared.ty).unwrap_or(ty), shape).ok().map(Slot::Value)
    }

    /// The failures inside the graphs of a node that could not walk them itself.
    pub(super) fn look_inside(&mut self, g: &mut Builder, call: &'m Call) -> Vec<Slot> {
        let mut failures = Vec::new();
        for (_, attribute) in &call.attributes {
            if let (Attribute::Graph(graph), Some(_), Ok(())) = (attribute, &self.survey, self.check_nesting()) {
                let unknown = self.fail_after(None, Vec::new());
                let arguments = graph.inputs.iter().map(|input| (input.name.as_str(), unknown)).collect();
                let results: Vec<_> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
                failures.extend(self.walk(g, graph, arguments, &results));
            }
        }
        failures
    }

    /// Adds the advice to cut the model before the node in hand, if that leaves something to compile.
    pub(super) fn or_stop(&self, g: &Builder, advice: String) -> String {
        self.cut(g).map(|options| format!("{advice}, or stop before it with {options}")).unwrap_or(advice)
    }

    fn earlier_cut(&self) -> Option<Rc<str>> {
        let survey = self.survey.as_ref().filter(|survey| survey.is_guessing)?;
        survey.call?.reads().into_iter().find_map(|name| survey.doubtful.get(name)?.clone())
    }

    /// Names what the outermost node reads that compiles, and is neither an input nor a constant.
    fn cut(&self, g: &Builder) -> Option<Rc<str>> {
        let survey = self.survey.as_ref().filter(|survey| !survey.cannot_stop)?;
        self.earlier_cut().or_else(|| {
            let mut seen = HashSet::new();
            let is_kept = |name: &&str| {
                let value = self.outermost(name).and_then(Slot::value).filter(|_| !survey.doubts(name));
                let is_computed = |value| g.producer(value).is_some() && !modelc_eval::parameters(g, value).is_empty();
                seen.insert(name.to_string()) && printable_line(name) == *name && value.is_some_and(is_computed)
            };
            let reads = survey.call.filter(|_| self.gives_advice())?.reads();
            let options = Vec::from_iter(reads.into_iter().filter(is_kept).map(|name| shell_option("--output", name)));
            (!options.is_empty()).then(|| options.join(" ").into())
        })
    }
}
