//! One subgraph while it is being read: its tensors, its variables, and the graph so far.

use super::flatbuffer::{Table, damaged, entry};
use super::tensors::{Entry, Names};
use super::variables::{Resource, Variable, Variables, Versions};
use crate::network::{Declared, DeclaredDim, Subgraph};
use crate::problem::Result;
use modelc_ir::Tensor;
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Scope {
    /// The subgraph's number in the file.
    pub number: i32,
    /// How many subgraphs lie around it.
    pub depth: usize,
    pub tensors: Vec<Entry>,
    pub names: Names,
    pub variables: Variables,
    /// What the tensors that are handles stand for. They are no part of the graph.
    pub handles: HashMap<i32, Resource>,
    /// For each of the subgraph's outputs, what it stands for if it is a handle.
    pub returned_handles: Vec<Option<Resource>>,
    pub graph: Subgraph,
}

impl Scope {
    pub fn tensor(&self, number: i32) -> Result<&Entry> {
        entry(&self.tensors, number, "tensor")
    }

    /// The name of the tensor's present value; empty for an operand that is left out.
    pub fn name(&self, number: i32) -> Result<String> {
        match self.variables.get(&Variable::Tensor(self.number, number)) {
            Some(versions) => Ok(versions.latest.clone()),
            None if number == -1 => Ok(String::new()),
            None => Ok(self.tensor(number)?.declared.name.clone()),
        }
    }

    /// The names of the tensors that are not handles.
    pub fn names(&self, numbers: &[i32]) -> Result<Vec<String>> {
        numbers.iter().filter(|number| !self.handles.contains_key(number)).map(|&number| self.name(number)).collect()
    }

    pub fn note_handle(&mut self, operator: Table) -> Result<()> {
        let options = operator.table(4)?.ok_or_else(|| damaged("a variable has no name"))?;
        let handle = *entry(&operator.numbers(2)?, 0, "output")?;
        self.handles.insert(handle, (options.text(0)?, options.text(1)?));
        Ok(())
    }

    pub fn resource(&self, handle: i32) -> Result<Resource> {
        self.handles.get(&handle).cloned().ok_or_else(|| damaged("a variable is used without a handle"))
    }

    /// Makes a variable known, if it is not yet, under a name like the declared one.
    pub fn declare(&mut self, variable: &Variable, like: &Declared, initial: &Result<Tensor>) -> &Versions {
        self.variables.entry(variable.clone()).or_insert_with(|| {
            let first = Declared { name: self.names.unique(like.name.clone()), ..like.clone() };
            Versions { latest: first.name.clone(), first, initial: initial.clone() }
        })
    }

    /// The names of a variable's present value, and of the value that takes its place from here on.
    pub fn rewrite(&mut self, variable: &Variable) -> Result<(String, String)> {
        let versions = self.variables.get_mut(variable).ok_or_else(|| damaged("an operator lacks its variable"))?;
        let next = self.names.unique(format!("{}/next", versions.first.name));
        self.graph.inner.push(Declared { name: next.clone(), ..versions.first.clone() });
        Ok((std::mem::replace(&mut versions.latest, next.clone()), next))
    }

    /// Names the leading dimension, if it is open, so that one option sizes all tensors that have it.
    pub fn name_batch(&mut self, number: i32) -> Result<()> {
        self.tensor(number)?;
        let declared = &mut self.tensors[number as usize].declared;
        if let Some([first @ DeclaredDim::Unknown, rest @ ..]) = declared.dims.as_deref_mut() {
            *first = DeclaredDim::Named("batch".into());
            // A plain list may as well be the samples of a sound.
            declared.has_guessed_names = rest.is_empty();
        }
        Ok(())
    }
}
