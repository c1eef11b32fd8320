//! The kernels that steps call. Equal problems share one.

use modelc_kernels::{Choice, Generated, Problem};
use modelc_loops::{Isa, Kernel, KernelId, Routine};
use std::collections::HashMap;

#[derive(Clone)]
pub struct Entry {
    pub problem: Problem,
    pub choice: Choice,
    pub kernel: Kernel,
    pub workspace_bytes: usize,
}

#[derive(Clone, Default)]
pub struct KernelCache {
    entries: Vec<Entry>,
    pub known: HashMap<(Problem, Vec<Isa>), KernelId>,
    namesakes: HashMap<String, usize>,
}

impl KernelCache {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn add(&mut self, problem: &Problem, choice: Choice, generated: Generated, routines: Vec<Routine>) -> KernelId {
        let (stem, Generated { variants, workspace_bytes }) = (problem.name(&choice), generated);
        let number = self.namesakes.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        let kernel = Kernel { name: format!("{stem}_{number}"), about: problem.about(&choice), variants, routines };
        self.entries.push(Entry { problem: problem.clone(), choice, kernel, workspace_bytes });
        KernelId(self.entries.len() - 1)
    }
}

impl std::ops::Index<KernelId> for KernelCache {
    type Output = Entry;
    fn index(&self, id: KernelId) -> &Entry {
        &self.entries[id.0]
    }
}
