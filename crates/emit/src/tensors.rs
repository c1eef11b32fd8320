//! Named constants for the offsets of tensors and weights, so that the steps of a run say what they touch.

use crate::names::{snake_case, unique};
use modelc_loops::{Address, Index, Module, NamedTensor, Space, VarId};
use std::collections::{BTreeSet, HashMap};

/// Of a longer name the end is kept, which is what tells a deep layer from its neighbours.
const LONGEST_NAME: usize = 48;

/// One for each of the module's tensors. Upper case, so that none is a keyword.
pub fn names(module: &Module) -> Vec<String> {
    let (mut taken, mut counts) = (BTreeSet::new(), HashMap::new());
    let name = |tensor: &NamedTensor| {
        let end = String::from_iter(tensor.name.chars().skip(tensor.name.chars().count().saturating_sub(LONGEST_NAME)));
        let stem = snake_case(&end, "tensor").to_uppercase();
        let count = *counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        unique(&mut taken, &if count == 1 { stem } else { format!("{stem}_{count}") }, str::to_owned)
    };
    module.tensors.iter().map(name).collect()
}

/// A line for each, space by space, from its name and a remark on its place.
pub fn definitions(module: &Module, define: impl Fn(&str, &NamedTensor, String) -> String) -> String {
    let (names, mut lines) = (names(module), String::new());
    for (space, place) in [(Space::Data, "constants"), (Space::Arena, "arena"), (Space::Scratch, "scratch buffer")] {
        let own = names.iter().zip(&module.tensors).filter(|(_, tensor)| tensor.space == space);
        lines.extend(own.map(|(name, tensor)| define(name, tensor, format!("{} bytes of the {place}", tensor.bytes))));
    }
    lines
}

/// The offset in terms of its tensor's constant, which is the variable after the counters and the tensors before it.
pub fn offset(module: &Module, address: &Address) -> Index {
    let Some(tensor) = address.tensor else { return address.offset.clone() };
    Index::var(VarId(module.counters.len() + tensor)) + &address.offset - module.tensors[tensor].offset
}
