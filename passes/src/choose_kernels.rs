//! Gives each step its algorithm, its kernel and its workspace, through a cache: equal problems share one function.

use crate::program::{Bag, Compute, Home, Program, View};
use crate::{Key, Options};
use modelc_ir::{ElementType, Result, Role, Strided};
use modelc_kernels::{Choice, Problem, candidates, generate};
use modelc_loops::{Isa, Kernel, KernelId};
use std::collections::HashMap;

pub struct Entry {
    pub problem: Problem,
    pub choice: Choice,
    pub kernel: Kernel,
    pub workspace_bytes: usize,
}

#[derive(Default)]
pub struct KernelCache {
    entries: Vec<Entry>,
    known: HashMap<(Problem, Vec<Isa>), KernelId>,
    namesakes: HashMap<String, usize>,
}

impl KernelCache {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn kernel(&mut self, problem: Problem, isas: &[Isa], options: &Options) -> KernelId {
        *self.known.entry((problem, isas.to_vec())).or_insert_with_key(|(problem, _)| {
            let tuned = options.choices.get(&Key::of(problem)).filter(|choice| choice.suits(problem, options.optimize));
            let estimated = || Choice { algorithm: candidates(problem, options.optimize)[0], tile: None };
            let choice = tuned.copied().unwrap_or_else(estimated);
            let generated = generate(problem, &choice, isas, options.optimize);
            let stem = problem.name(&choice);
            let number = self.namesakes.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
            let kernel = Kernel {
                name: format!("{stem}_{number}"),
                about: problem.about(&choice),
                variants: generated.variants,
            };
            self.entries.push(Entry {
                problem: problem.clone(),
                choice,
                kernel,
                workspace_bytes: generated.workspace_bytes,
            });
            KernelId(self.entries.len() - 1)
        })
    }
}

impl std::ops::Index<KernelId> for KernelCache {
    type Output = Entry;
    fn index(&self, id: KernelId) -> &Entry {
        &self.entries[id.0]
    }
}

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    let (mut reset, mut run) = (std::mem::take(&mut program.reset), std::mem::take(&mut program.run));
    for (steps, isas) in [(&mut run, &options.isas[..]), (&mut reset, &[Isa::Portable])] {
        steps.iter_mut().for_each(|step| step.computes_mut(&mut |compute| choose(program, compute, isas, options)));
    }
    (program.reset, program.run) = (reset, run);
    Ok(())
}

fn choose(program: &mut Program, compute: &mut Compute, isas: &[Isa], options: &Options) {
    let id = program.kernels.kernel(compute.problem(program), isas, options);
    let (name, bytes) = (program.kernels[id].kernel.name.clone(), program.kernels[id].workspace_bytes);
    compute.kernel = Some(id);
    compute.workspace = (bytes > 0).then(|| {
        let bag = program.add_bag(Bag { name, role: Role::Workspace, bytes, home: Home::Arena });
        View::new(bag, ElementType::U8, Strided::row_major(&[bytes]))
    });
}
