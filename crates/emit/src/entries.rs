//! The sets of calls that the generated API has: one for each entry point, and the plain one.

use crate::names::{snake_case, unique};
use modelc_loops::{Module, Port};
use std::collections::BTreeSet;

pub struct Calls<'a> {
    /// What their names start with, as in `encode_`. Empty for the plain ones.
    pub stem: String,
    /// The entry point's position.
    pub number: usize,
    /// Its inputs and its outputs, each with the position of the first among the module's.
    pub ports: [(usize, &'a [Port]); 2],
}

impl<'a> Calls<'a> {
    pub fn sides(&self) -> [(&'static str, (usize, &'a [Port])); 2] {
        [("input", self.ports[0]), ("output", self.ports[1])]
    }
}

pub fn calls(module: &Module) -> Vec<Calls<'_>> {
    let (mut all, mut taken) = (Vec::new(), BTreeSet::new());
    for (number, entry) in module.entries.iter().enumerate() {
        let ports = [(&entry.inputs, &module.inputs), (&entry.outputs, &module.outputs)];
        let ports = ports.map(|(own, all)| (own.start, &all[own.clone()]));
        let stem = unique(&mut taken, &snake_case(&entry.name, "entry"), str::to_owned) + "_";
        all.extend(entry.is_default.then(|| Calls { stem: String::new(), number, ports }));
        all.push(Calls { stem, number, ports });
    }
    let ports = [(0, &module.inputs[..]), (0, &module.outputs[..])];
    all.extend(all.is_empty().then(|| Calls { stem: String::new(), number: 0, ports }));
    all
}
