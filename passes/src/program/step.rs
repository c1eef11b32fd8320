//! The steps of a program, and the views that each reads and writes.

use super::{BagId, OpenAxis, Program, Transfer, View};
use modelc_ir::{Extern, Formula, Op, Origin, Strided, WindowAxis, shape_of};
use modelc_kernels::{NarrowForm, Operand, Problem};
use modelc_loops::{Comparison, Index, KernelId, SizeAction, TransferKind, VarId};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Written and read again within the step alone.
    Scratch,
}

/// One call of a kernel.
#[derive(Clone, Debug)]
pub struct Compute {
    pub op: Op,
    pub inputs: Vec<View>,
    pub epilogue: Option<Formula>,
    pub extras: Vec<View>,
    pub outputs: Vec<View>,
    /// The output rows that it computes, if not all.
    pub band: Option<Range<Index>>,
    /// The average share of the output that one call computes: less than all for a band.
    pub share: f64,
    /// As in [`Problem::grain`].
    pub grain: usize,
    /// As in [`Problem::lean`].
    pub lean: Option<usize>,
    /// As in [`Problem::has_small_weights`].
    pub has_small_weights: bool,
    pub origin: Origin,
    pub kernel: Option<KernelId>,
    pub workspace: Option<View>,
}

#[derive(Clone, Debug)]
pub enum Trips {
    Fixed(usize),
    At(View),
    /// As in [`modelc_loops::Trips`], like `If`.
    Counted(Index),
    If(Vec<Comparison>),
}

#[derive(Clone, Debug)]
pub enum Step {
    Compute(Compute),
    /// The steps after it may depend on it through their sizes alone, so none moves across it.
    Size(SizeAction<View>),
    /// Stores a loop's counter as a tensor.
    Count {
        counter: VarId,
        to: View,
    },
    Extern {
        call: Extern,
        inputs: Vec<View>,
        outputs: Vec<View>,
    },
    If {
        condition: View,
        yes: Vec<Step>,
        no: Vec<Step>,
    },
    Loop {
        counter: VarId,
        trips: Trips,
        while_true: Option<View>,
        body: Vec<Step>,
    },
    Transfer(Transfer),
    /// Nothing after it reads this page.
    Release(View),
    /// Parts that share no output, one for each thread.
    Parallel(Vec<Vec<Step>>),
}

impl Compute {
    pub fn new(op: Op, inputs: Vec<View>, outputs: Vec<View>, origin: Origin) -> Self {
        let (epilogue, extras, band, kernel, workspace) = Default::default();
        Self {
            op,
            inputs,
            epilogue,
            extras,
            outputs,
            band,
            share: 1.0,
            grain: 1,
            lean: None,
            has_small_weights: false,
            origin,
            kernel,
            workspace,
        }
    }

    pub fn copy(from: View, to: View, origin: Origin) -> Self {
        let op = Op::Map { formula: Formula::identity(to.ty), shape: shape_of(&to.at.dims) };
        Self::new(op, vec![from], vec![to], origin)
    }

    pub fn is_copy(&self) -> bool {
        matches!(&self.op, Op::Map { formula, .. } if formula.is_identity())
    }

    /// Whether a size is left to run time.
    pub fn is_open(&self) -> bool {
        self.arguments().any(|view| !view.open.is_empty())
    }

    /// The lengths of the open axes without repeats, in the order of the kernel's parameters.
    pub fn sizes(&self) -> Vec<Index> {
        let mut sizes = Vec::new();
        for open in self.arguments().flat_map(|view| &view.open) {
            if !sizes.contains(&open.len) {
                sizes.push(open.len.clone());
            }
        }
        sizes
    }

    pub fn can_fail(&self) -> bool {
        matches!(self.op, Op::Gather { .. } | Op::Scatter { .. })
            || matches!(&self.op, Op::Map { formula, .. } if formula.can_fail())
    }

    /// Whether its second input is a matrix or filters, all of which every row of the result needs.
    pub fn is_product(&self) -> bool {
        matches!(self.op, Op::Conv { .. } | Op::MatMul)
    }

    /// Which rows of its first input a row of the result needs.
    pub fn row_window(&self) -> WindowAxis {
        match &self.op {
            Op::Conv { window, .. } | Op::Pool { window, .. } => window[0],
            _ => WindowAxis::POINT,
        }
    }

    pub fn operands(&self) -> impl Iterator<Item = &View> {
        self.inputs.iter().chain(&self.extras)
    }

    pub fn tensors(&self) -> impl Iterator<Item = &View> {
        self.operands().chain(&self.outputs)
    }

    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut View> {
        self.inputs.iter_mut().chain(&mut self.extras).chain(&mut self.outputs)
    }

    /// In the order of the kernel's parameters.
    pub fn arguments(&self) -> impl Iterator<Item = &View> {
        self.inputs.iter().chain(&self.extras).chain(&self.outputs).chain(&self.workspace)
    }

    /// The bag of the table, if the step gathers from all of one that is not narrow.
    pub fn table(&self, program: &Program) -> Option<BagId> {
        let view = self.inputs.first().filter(|_| self.op == Op::Gather { axis: 0 })?;
        let table = program.constant(view).filter(|table| table.narrow().is_none())?;
        (view.at == Strided::row_major(table.dims())).then_some(view.bag)
    }

    pub fn problem(&self, program: &Program) -> Problem {
        let sizes = self.sizes();
        let numbered = |open: &OpenAxis| (open.axis, sizes.iter().take_while(|size| **size != open.len).count());
        let operand = |view: &View| Operand { open: view.open.iter().map(numbered).collect(), ..view.operand() };
        let operands = |views: &[View]| views.iter().map(operand).collect::<Vec<_>>();
        let mut inputs = operands(&self.inputs);
        if matches!(self.op, Op::Conv { .. } | Op::MatMul) {
            // Packed bytes are one matrix, so a batch of them is packed by its kernel.
            let is_batch = self.op == Op::MatMul && inputs[1].view.strides.iter().rev().skip(2).any(|&step| step != 0);
            let is_integer = inputs[0].ty.widened_product(inputs[1].ty).is_some();
            inputs[1].constant = program.constant(&self.inputs[1]).is_some() && !(is_batch && is_integer);
        }
        if let Op::Forest(_) = self.op {
            inputs[1].constant = true;
        }
        if self.table(program).is_some_and(|table| program.tied.values().any(|&tied| tied == table)) {
            inputs[0].constant = true;
        }
        let weights = usize::from(!matches!(self.op, Op::Gather { .. }));
        if let Some(view) = self.inputs.get(weights)
            && let Some(form) = program.constant(view).and_then(|tensor| NarrowForm::of(&self.op, &view.at, tensor))
        {
            (inputs[weights].constant, inputs[weights].narrow) = (true, Some(form));
        }
        let (op, epilogue, banded) = (self.op.clone(), self.epilogue.clone(), self.band.is_some());
        Problem {
            op,
            inputs,
            epilogue,
            extras: operands(&self.extras),
            outputs: operands(&self.outputs),
            banded,
            grain: self.grain,
            lean: self.lean,
            may_round_to_bf16: program.may_round_to_bf16,
            has_small_weights: self.has_small_weights,
        }
    }
}

/// Shared and mutable traversals are the same text.
macro_rules! traversals {
    ($sequences:ident, $own_views:ident, $computes:ident, $iter:ident $(, $mutable:tt)?) => {
        /// The sequences of steps directly inside this one.
        pub fn $sequences(&$($mutable)? self) -> Vec<&$($mutable)? Vec<Step>> {
            match self {
                Step::If { yes, no, .. } => vec![yes, no],
                Step::Loop { body, .. } => vec![body],
                Step::Parallel(parts) => parts.$iter().collect(),
                Step::Transfer(_) | Step::Release(_) => Vec::new(),
                Step::Compute(_) | Step::Size(_) | Step::Count { .. } | Step::Extern { .. } => Vec::new(),
            }
        }

        /// Leaves out the steps inside.
        pub fn $own_views(&$($mutable)? self, visit: &mut dyn FnMut(&$($mutable)? View, Access)) {
            match self {
                Step::Compute(Compute { inputs, extras, outputs, workspace, .. }) => {
                    inputs.$iter().chain(extras).for_each(|view| visit(view, Access::Read));
                    outputs.$iter().for_each(|view| visit(view, Access::Write));
                    workspace.$iter().for_each(|view| visit(view, Access::Scratch));
                }
                Step::Extern { inputs, outputs, .. } => {
                    inputs.$iter().for_each(|view| visit(view, Access::Read));
                    outputs.$iter().for_each(|view| visit(view, Access::Write));
                }
                Step::Transfer(Transfer { kind: TransferKind::WriteBack, memory, .. }) | Step::Release(memory) => {
                    visit(memory, Access::Read)
                }
                Step::Transfer(Transfer { kind, memory, .. }) => {
                    if let TransferKind::Rows { indices, .. } = kind {
                        visit(indices, Access::Read);
                    }
                    visit(memory, Access::Write)
                }
                Step::Count { to, .. } => visit(to, Access::Write),
                Step::If { condition, .. } => visit(condition, Access::Read),
                Step::Loop { trips, while_true, .. } => {
                    let count = if let Trips::At(view) = trips { Some(view) } else { None };
                    count.into_iter().chain(while_true).for_each(|view| visit(view, Access::Read));
                }
                Step::Size(SizeAction::Load { from, .. }) => visit(from, Access::Read),
                Step::Size(SizeAction::Store { to, .. }) => visit(to, Access::Write),
                Step::Size(_) | Step::Parallel(_) => {}
            }
        }

        pub fn $computes(&$($mutable)? self, visit: &mut dyn FnMut(&$($mutable)? Compute)) {
            if let Step::Compute(compute) = self {
                visit(compute);
            }
            self.$sequences().into_iter().flatten().for_each(|step| step.$computes(visit));
        }
    };
}

impl Step {
    traversals!(sequences, own_views, computes, iter);
    traversals!(sequences_mut, own_views_mut, computes_mut, iter_mut, mut);

    /// The links of a loop over bands of rows. Any other step has none.
    pub fn bands(&self) -> impl Iterator<Item = &Compute> {
        let body = if let Step::Loop { body, .. } = self { &body[..] } else { &[] };
        body.iter().filter_map(|step| match step {
            Step::Compute(compute) if compute.band.is_some() => Some(compute),
            _ => None,
        })
    }

    pub fn views(&self, visit: &mut dyn FnMut(&View, Access)) {
        self.own_views(visit);
        self.sequences().into_iter().flatten().for_each(|step| step.views(visit));
    }
}
