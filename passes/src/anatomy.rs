//! The steps and the memory of a finished program, in the terms that a user is shown.

use crate::plan_memory::{moments, tenancies};
use crate::program::{BagId, Compute, Home, Program, Step};
use modelc_ir::{Origin, Role};
use modelc_loops::Space;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Anatomy {
    pub steps: Vec<StepFacts>,
    pub tenants: Vec<Tenant>,
}

/// A call of a kernel or of the user's operator. The parts that threads run at once are one step.
pub struct StepFacts {
    pub kernel: String,
    pub about: String,
    pub layers: Origin,
    /// On the clock that lifetimes are given in.
    pub moment: usize,
    /// Over a whole run.
    pub macs: u64,
    pub weight_bytes: usize,
    pub threads: usize,
    /// The first step of the stream that it is in, if it runs a few rows at a time.
    pub stream: Option<usize>,
    /// The steps whose results it reads.
    pub after: Vec<usize>,
}

/// A tensor, ring or workspace in the arena or the scratch buffer.
pub struct Tenant {
    /// Empty if the model has none for it.
    pub name: String,
    pub role: Role,
    pub is_ring: bool,
    pub is_in_scratch: bool,
    pub offset: usize,
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
    /// The step that first writes it.
    pub writer: Option<usize>,
}

#[derive(Default)]
struct Survey {
    steps: Vec<StepFacts>,
    first_writers: BTreeMap<BagId, (usize, bool)>,
    /// The steps that made what each bag holds now.
    writers: BTreeMap<BagId, Vec<usize>>,
}

pub fn of(program: &Program) -> Anatomy {
    let mut survey = Survey::default();
    survey.sequence(program, &program.run, 1, 1.0);
    let tenant = |tenancy: crate::plan_memory::Tenancy| {
        let (bag, written) = (&program.bags[&tenancy.bag], survey.first_writers.get(&tenancy.bag));
        let (space, offset) = program.place(tenancy.bag).expect("it was planned");
        Tenant {
            name: bag.name.clone(),
            role: bag.role,
            is_ring: written.is_some_and(|&(_, is_ring)| is_ring),
            is_in_scratch: space == Space::Scratch,
            offset,
            bytes: tenancy.bytes,
            first: tenancy.first,
            last: tenancy.last,
            writer: written.map(|&(step, _)| step),
        }
    };
    let tenants = tenancies(program).expect("it was planned").into_iter().map(tenant).collect();
    Anatomy { steps: survey.steps, tenants }
}

impl Survey {
    /// Gives the moment after the steps, which a run goes through so many `times`.
    fn sequence(&mut self, program: &Program, steps: &[Step], mut moment: usize, times: f64) -> usize {
        for step in steps {
            let (first, is_stream) = (self.steps.len(), step.bands().next().is_some());
            match step {
                Step::Compute(compute) => self.compute(program, compute, first, moment, times),
                Step::Extern { call, inputs, outputs } => {
                    self.open(first, &call.operator, "an operator that you supply", &Origin::of(&call.node), moment);
                    let bags = |views: &[crate::program::View]| views.iter().map(|view| (view.bag, false)).collect();
                    self.connect(first, inputs.iter().map(|view| view.bag).collect(), bags(outputs));
                }
                Step::Parallel(parts) => {
                    for step in parts.iter().flatten() {
                        let (mut number, times) = (first, times * step.trips());
                        step.computes(&mut |compute| {
                            self.compute(program, compute, number, moment, times);
                            number += 1;
                        });
                    }
                }
                _ => {
                    let inner = step.sequences().into_iter();
                    inner.fold(moment + 1, |moment, inner| self.sequence(program, inner, moment, times * step.trips()));
                }
            }
            let is_stream = is_stream
                || matches!(step, Step::Parallel(parts) if parts[0].iter().any(|step| step.bands().next().is_some()));
            self.steps[first..].iter_mut().filter(|_| is_stream).for_each(|step| step.stream = Some(first));
            moment += moments(step);
        }
        moment
    }

    /// The step with this number, for one more thread.
    fn open(&mut self, number: usize, kernel: &str, about: &str, layers: &Origin, moment: usize) -> &mut StepFacts {
        if number == self.steps.len() {
            let (kernel, about, layers) = (kernel.into(), about.into(), layers.clone());
            let (macs, weight_bytes, threads, stream, after) = Default::default();
            self.steps.push(StepFacts { kernel, about, layers, moment, macs, weight_bytes, threads, stream, after });
        }
        self.steps[number].threads += 1;
        &mut self.steps[number]
    }

    fn compute(&mut self, program: &Program, compute: &Compute, number: usize, moment: usize, times: f64) {
        let entry = &program.kernels[compute.kernel.expect("kernels are chosen")];
        let step = self.open(number, &entry.kernel.name, &entry.kernel.about, &compute.origin, moment);
        step.macs += (entry.problem.macs() as f64 * compute.share * times).round() as u64;
        let constants =
            compute.operands().map(|view| &program.bags[&view.bag]).filter(|bag| matches!(bag.home, Home::Constant(_)));
        step.weight_bytes = step.weight_bytes.max(constants.map(|bag| bag.bytes).sum());
        let written = compute.outputs.iter().chain(&compute.workspace).map(|view| (view.bag, view.ring.is_some()));
        self.connect(number, compute.operands().map(|view| view.bag).collect(), written.collect());
    }

    fn connect(&mut self, number: usize, read: Vec<BagId>, written: Vec<(BagId, bool)>) {
        let after = &mut self.steps[number].after;
        after.extend(read.iter().filter_map(|bag| self.writers.get(bag)).flatten().filter(|&&step| step < number));
        after.sort_unstable();
        after.dedup();
        for (bag, is_ring) in written {
            self.first_writers.entry(bag).or_insert((number, is_ring));
            let writers = self.writers.entry(bag).or_default();
            // A step in place replaces what was there, where one that fills part of a concatenation adds to it.
            writers.retain(|_| !read.contains(&bag));
            writers.push(number);
        }
    }
}
