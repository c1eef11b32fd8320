//! A program: trees of steps over bags. A *bag* is storage, and a tensor is a *view* of one.

mod kernels;
mod results;
mod sizes;
mod step;
mod text;
mod transfer;

pub use kernels::KernelCache;
pub use results::{DataEntry, GlobalData, Narrowed, Plan, Swapped};
pub use step::{Access, Compute, Step, Trips};
pub use transfer::Transfer;

use modelc_ir::{ElementType, Error, Result, Role, Strided, Tensor};
use modelc_kernels::Operand;
use modelc_loops::{Index, Space, VarId};
use std::collections::BTreeMap;

/// The axis of a view that bands and rings run along.
pub const ROW_AXIS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BagId(pub usize);

#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    Arena,
    Constant(Tensor),
    Input(usize),
    Output(usize),
}

#[derive(Clone, Debug)]
pub struct Bag {
    pub name: String,
    pub role: Role,
    pub bytes: usize,
    pub home: Home,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub bag: BagId,
    pub ty: ElementType,
    pub at: Strided,
    /// More elements of offset, which depend on the counters of the loops around.
    pub shift: Index,
    /// As in [`Operand::ring`].
    pub ring: Option<usize>,
    /// The axes that may be shorter in a run than `at` has them.
    pub open: Vec<OpenAxis>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenAxis {
    pub axis: usize,
    pub len: Index,
    /// What `at` has there.
    pub most: usize,
}

impl View {
    pub fn new(bag: BagId, ty: ElementType, at: Strided) -> Self {
        Self { bag, ty, at, shift: Index::ZERO, ring: None, open: Vec::new() }
    }

    pub fn with(&self, at: Strided) -> Self {
        Self { at, ..self.clone() }
    }

    pub fn bytes(&self) -> usize {
        self.at.len() * self.ty.bytes()
    }

    pub fn operand(&self) -> Operand {
        Operand { ring: self.ring, ..Operand::new(self.ty, &self.at) }
    }

    /// Where its lowest element is in the bag, in elements.
    pub fn start(&self) -> Index {
        &self.shift + self.at.span().start
    }
}

/// An input, output or state.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub view: View,
}

/// Lets two bags share bytes although both are alive: one is written row by row over the finished rows of the other.
#[derive(Clone, Copy, Debug)]
pub struct Overlay {
    pub lower: BagId,
    pub upper: BagId,
    /// The upper one may start this many bytes after the lower one starts, or more.
    pub distance: usize,
}

#[derive(Clone, Default)]
pub struct Program {
    pub bags: BTreeMap<BagId, Bag>,
    pub reset: Vec<Step>,
    pub run: Vec<Step>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub states: Vec<Port>,
    /// Empty unless they have names.
    pub entries: Vec<modelc_loops::Entry>,
    /// The names of the loops' counters.
    pub counters: Vec<String>,
    /// Inputs and outputs are the caller's, but have places in the arena that the caller may give as theirs.
    pub has_spare_ports: bool,
    pub overlays: Vec<Overlay>,
    pub sizes: sizes::Sizes,
    pub kernels: KernelCache,
    /// For the weights of a product, the table whose panels they are.
    pub tied: BTreeMap<BagId, BagId>,
    pub narrowed: Narrowed,
    /// As in [`modelc_kernels::Problem`].
    pub may_round_to_bf16: bool,
    pub swapped: Swapped,
    pub plan: Plan,
    pub data: GlobalData,
}

impl Program {
    pub fn add_bag(&mut self, bag: Bag) -> BagId {
        let id = BagId(self.bags.last_key_value().map_or(0, |(last, _)| last.0 + 1));
        self.bags.insert(id, bag);
        id
    }

    pub fn move_ports_to_arena(&mut self) {
        // Only the run knows how much there would be to copy.
        self.has_spare_ports = self.sizes.bag.is_some();
        for port in self.inputs.iter().chain(&self.outputs).filter(|_| !self.has_spare_ports) {
            self.bags.get_mut(&port.view.bag).expect("a port has a bag").home = Home::Arena;
        }
    }

    pub fn add_counter(&mut self, name: &str) -> VarId {
        self.counters.push(format!("{name}{}", self.counters.len()));
        VarId(self.counters.len() - 1)
    }

    /// The tensor behind a view that is the same on every trip of every loop.
    pub fn constant(&self, view: &View) -> Option<&Tensor> {
        match &self.bags[&view.bag].home {
            Home::Constant(tensor) if view.shift == Index::ZERO && view.open.is_empty() => Some(tensor),
            _ => None,
        }
    }

    /// Where a bag was put, once memory is planned and the constant array is made.
    pub fn place(&self, bag: BagId) -> Option<(Space, usize)> {
        let within = |space, offsets: &BTreeMap<BagId, usize>| Some((space, *offsets.get(&bag)?));
        let in_scratch = self.plan.scratch.as_ref().and_then(|scratch| within(Space::Scratch, &scratch.offsets));
        in_scratch
            .or_else(|| within(Space::Arena, &self.plan.offsets))
            .or_else(|| within(Space::Data, &self.data.offsets))
    }

    /// Frees the contents of a constant that were copied to where they are needed.
    pub fn forget_contents(&mut self, bag: BagId) {
        self.bags.entry(bag).and_modify(|bag| bag.home = Home::Constant(Tensor::zeros(ElementType::U8, [0])));
    }

    /// The sum over a run of a figure for each whole operator. A branch counts as its larger side, and a loop whose
    /// trips are not fixed as one trip.
    pub fn sum(&self, figure: &dyn Fn(&Compute) -> u64) -> u64 {
        fn total(steps: &[Step], figure: &dyn Fn(&Compute) -> u64) -> f64 {
            let of_step = |step: &Step| match step {
                Step::Compute(compute) => figure(compute) as f64 * compute.share,
                Step::If { yes, no, .. } => total(yes, figure).max(total(no, figure)),
                // Of the cases that differ by size, only the one for the largest counts.
                Step::Loop { trips: Trips::If(all), .. } if all.iter().any(|one| one.exact) => 0.0,
                _ => step.sequences().into_iter().map(|inner| total(inner, figure)).sum::<f64>() * step.trips(),
            };
            steps.iter().map(of_step).sum()
        }
        total(&self.run, figure).round() as u64
    }

    /// Checks that every view lies in a bag that exists, and that nothing writes an input or a constant.
    pub fn verify(&self) -> Result<()> {
        let mut fault = None;
        for step in self.reset.iter().chain(&self.run) {
            step.views(&mut |view, access| {
                let start = view.at.span().start;
                let end = (start + view.operand().span() as isize) * view.ty.bytes() as isize;
                let complaint = match self.bags.get(&view.bag) {
                    None => "does not exist",
                    Some(_) if !view.keeps_its_bounds() => "has a view that was narrowed along an open axis",
                    Some(bag) if start < 0 || end > bag.bytes as isize => "is too small for a view of it",
                    Some(Bag { home: Home::Constant(_) | Home::Input(_), .. }) if access != Access::Read => {
                        "is written"
                    }
                    Some(_) => return,
                };
                fault = Some(Error(format!("{} {complaint}", view.bag)));
            });
        }
        fault.map_or(Ok(()), Err)
    }
}

impl Step {
    pub fn repeat(counter: VarId, trips: Trips, body: Vec<Step>) -> Self {
        Self::Loop { counter, trips, while_true: None, body }
    }

    /// How often it runs the steps inside it. A loop whose trips are not fixed counts as one.
    pub fn trips(&self) -> f64 {
        if let Self::Loop { trips: Trips::Fixed(trips), while_true: None, .. } = self { *trips as f64 } else { 1.0 }
    }

    /// Whether the test holds for this step or for one inside it.
    pub fn any(&self, test: &dyn Fn(&Step) -> bool) -> bool {
        test(self) || self.sequences().into_iter().flatten().any(|step| step.any(test))
    }

    pub fn views_mut(&mut self, visit: &mut dyn FnMut(&mut View)) {
        self.own_views_mut(&mut |view, _| visit(view));
        self.sequences_mut().into_iter().flatten().for_each(|step| step.views_mut(visit));
    }
}
