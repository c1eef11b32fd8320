//! Sequences and optionals that pass through a branch or a loop, whose blocks know only tensors.

use super::prelude::*;
use super::sequences::Sequence;
use crate::import::Slot;

/// What a result of a branch is made of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Tensor,
    Absent,
    Sequence { len: usize },
}

/// The form of each result, and all their tensors.
pub(super) fn flatten(
    g: &mut Builder,
    node: &mut Node,
    results: impl IntoIterator<Item = Slot>,
) -> Result<(Vec<Form>, Vec<ValueId>)> {
    let (mut forms, mut tensors) = (Vec::new(), Vec::new());
    for slot in node.compiled(results)? {
        forms.push(match (slot, node.sequence_in(slot)) {
            (Slot::Value(tensor), _) => {
                tensors.push(tensor);
                Form::Tensor
            }
            (_, Some(sequence)) => {
                let items = sequence.items(g)?;
                tensors.extend(&items);
                Form::Sequence { len: items.len() }
            }
            _ => Form::Absent,
        });
    }
    Ok((forms, tensors))
}

pub(super) fn unflatten(node: &mut Node, forms: &[Form], tensors: Vec<ValueId>) -> Result<Vec<Slot>> {
    let mut tensors = tensors.into_iter();
    let slot = |form: &Form| match *form {
        Form::Tensor => Ok(tensors.next().map_or(Slot::Absent, Slot::Value)),
        Form::Absent => Ok(Slot::Absent),
        Form::Sequence { len } => node.sequence_slot(Sequence::Items(tensors.by_ref().take(len).collect())),
    };
    forms.iter().map(slot).collect()
}

/// What a loop that is not written out carries. Its body may only append to a sequence, and what it appends is
/// stacked as a scan output is.
pub(super) struct Carried<'a> {
    first: &'a [Slot],
    /// How many items a trip appends to each sequence.
    appended: Vec<usize>,
}

impl<'a> Carried<'a> {
    pub fn new(first: &'a [Slot]) -> Self {
        Self { first, appended: Vec::new() }
    }

    pub fn tensors(&self) -> Vec<ValueId> {
        self.first.iter().filter_map(|slot| slot.value()).collect()
    }

    /// What the body starts from, with a parameter of the open block for each tensor.
    pub fn arguments(&self, g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
        let argument = |slot: &Slot| match *slot {
            Slot::Value(like) => Ok(Slot::Value(g.param(g[like].ty, g[like].shape.clone())?)),
            Slot::Sequence(_) => node.sequence_slot(Sequence::Appended { start: node.sequence_count(), items: vec![] }),
            _ => refuse!("it carries an empty optional"),
        };
        self.first.iter().map(argument).collect()
    }

    /// The block's results: the carried tensors, the appended items, and the scan outputs.
    pub fn results(&mut self, node: &mut Node, arguments: &[Slot], given: &[Slot]) -> Result<Vec<ValueId>> {
        let (mut tensors, mut items) = (Vec::new(), Vec::new());
        for (&before, &after) in arguments.iter().zip(given) {
            match (before, node.sequence_in(after).as_deref()) {
                (Slot::Value(_), _) => tensors.extend(node.tensors([after])?),
                (Slot::Sequence(own), Some(Sequence::Appended { start, items: more })) if own == *start => {
                    self.appended.push(more.len());
                    items.extend(more);
                }
                _ => refuse!("its body does more to a sequence than append to it, which needs a constant trip count"),
            }
        }
        Ok([tensors, items, node.tensors(given[arguments.len()..].iter().copied())?].concat())
    }

    /// The Loop's outputs, from those of the primitive.
    pub fn outputs(&self, g: &mut Builder, node: &mut Node, results: &[ValueId]) -> Result<Vec<Slot>> {
        let (tensors, mut stacks) = results.split_at(self.tensors().len());
        let (mut tensors, mut counts, mut outputs) = (tensors.iter(), self.appended.iter(), Vec::new());
        for &first in self.first {
            outputs.push(match node.sequence_in(first) {
                Some(sequence) => {
                    let own;
                    (own, stacks) = stacks.split_at(*counts.next().expect("a count for each sequence"));
                    node.sequence_slot(sequence.extended(g, own)?)?
                }
                None => Slot::Value(*tensors.next().expect("a result for each tensor")),
            });
        }
        outputs.extend(stacks.iter().copied().map(Slot::Value));
        Ok(outputs)
    }
}
