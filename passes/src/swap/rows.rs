//! A gather from a large table loads only the rows that its indices name, and then gathers from those.

use super::cut::PIECE_BYTES;
use super::{add_room, weights};
use crate::Options;
use crate::assign_bags::fill;
use crate::divide::narrowed;
use crate::program::{Compute, Program, Step, Transfer, View};
use modelc_ir::{ElementType, Formula, Op, Result, Role, Scalar, Strided, shape_of};
use modelc_kernels::{Algorithm, Packing};
use modelc_loops::{PANEL, TransferKind};

const INDEX_BYTES: usize = size_of::<i64>();

pub struct Lookup<'a> {
    gather: &'a Compute,
    axis: usize,
    rows: usize,
    packing: Option<Packing>,
    rows_per_block: usize,
    block_bytes: usize,
    /// The axis of the indices along which they can be taken a few at a time.
    cut: Option<usize>,
}

/// One batch of indices: the steps that load its rows, and the gather that reads them.
pub struct Batch {
    pub loads: Vec<Step>,
    pub gather: Step,
    /// Of the rows and their indices.
    pub bytes: usize,
}

impl<'a> Lookup<'a> {
    /// None unless the rows that a run can ask for are less than the whole table.
    pub fn of(program: &Program, options: &Options, step: &'a Step) -> Option<Self> {
        let Step::Compute(gather @ Compute { op: Op::Gather { axis }, .. }) = step else { return None };
        let (table, indices, problem) = (&gather.inputs[0], &gather.inputs[1], gather.problem(program));
        let (rows, packing) = (table.at.dims[*axis], problem.packing(Algorithm::Direct, &options.isas));
        program.constant(table).filter(|_| !table.at.is_empty() && !indices.at.is_empty() && table.open.is_empty())?;
        let (rows_per_block, bytes) = match &packing {
            Some(packing) => (PANEL, weights::packed_bytes(&problem, packing)),
            None if table.at.is_row_major() && table.at.dims[..*axis].iter().all(|&dim| dim == 1) => (1, table.bytes()),
            None => return None,
        };
        let is_fixed = |axis: &usize| indices.open.iter().all(|open| open.axis != *axis);
        let cut = (0..indices.at.rank()).filter(is_fixed).max_by_key(|&axis| indices.at.dims[axis]);
        let block_bytes = bytes / rows.div_ceil(rows_per_block);
        let lookup = Self { gather, axis: *axis, rows, packing, rows_per_block, block_bytes, cut };
        let keeps_form = lookup.batch(0, 1).problem(program).narrow() == problem.narrow();
        (keeps_form && lookup.bytes(lookup.len()) < bytes - block_bytes).then_some(lookup)
    }

    /// The length of the axis that is cut.
    fn len(&self) -> usize {
        self.cut.map_or(1, |axis| self.gather.inputs[1].at.dims[axis])
    }

    fn count(&self, width: usize) -> usize {
        self.gather.inputs[1].at.len() / self.len() * width
    }

    fn bytes(&self, width: usize) -> usize {
        self.count(width) * (self.block_bytes + INDEX_BYTES)
    }

    /// The gather of `width` positions from `first` on, from a table that is as large as their blocks.
    fn batch(&self, first: usize, width: usize) -> Compute {
        let [mut table, mut indices] = [0, 1].map(|input| self.gather.inputs[input].clone());
        let mut batch = Compute { inputs: Vec::new(), ..self.gather.clone() };
        if let Some(cut) = self.cut {
            batch = narrowed(&batch, self.axis + cut, first..first + width).expect("a gather has no padding");
            indices.at = indices.at.narrowed(cut, first, width);
        }
        table.at = table.at.narrowed(self.axis, 0, (self.count(width) * self.rows_per_block).min(self.rows));
        Compute { inputs: vec![table, indices], ..batch }
    }

    /// The gathers get their kernels here, while they still name the table.
    pub fn batches(&self, program: &mut Program, options: &Options, room: usize) -> Result<Vec<Batch>> {
        let (origin, table) = (&self.gather.origin, &self.gather.inputs[0]);
        let others = self.other_weights(program);
        let most = (room.saturating_sub(others).min(PIECE_BYTES) / self.bytes(1)).clamp(1, self.len());
        let name = program.bags[&table.bag].name.clone();
        let blocks = add_room(program, &name, Role::Weight, self.count(most) * self.block_bytes);
        let slots = add_room(program, &name, Role::Activation, self.count(most) * INDEX_BYTES).bag;
        let mut batches = Vec::new();
        for first in (0..self.len()).step_by(most) {
            let width = most.min(self.len() - first);
            let (mut gather, mut loads) = (self.batch(first, width), Vec::new());
            let given = gather.inputs[1].clone();
            let whole = View::new(slots, ElementType::I64, Strided::row_major(&given.at.dims));
            let indices = View { open: given.open.clone(), ..whole.clone() };
            if !given.open.is_empty() {
                fill(&mut loads, Scalar::zero(whole.ty), whole.clone(), origin)?;
            }
            let formula = Formula::build(|scope| scope.input(0, given.ty).cast(ElementType::I64))?;
            let widen = Op::Map { formula, shape: shape_of(&given.at.dims) };
            loads.push(Step::Compute(Compute::new(widen, vec![given], vec![indices.clone()], origin.clone())));
            let Self { rows, rows_per_block, .. } = *self;
            loads.push(Step::Transfer(Transfer {
                kind: TransferKind::Rows { indices: whole, count: self.count(width), rows, rows_per_block },
                offset: 0,
                bytes: self.block_bytes,
                memory: blocks.clone(),
                origin: origin.clone(),
                table: Some(Box::new((table.clone(), self.packing.clone()))),
            }));
            gather.inputs[1] = indices;
            gather.kernel = Some(program.kernels.kernel(gather.problem(program), &options.isas, options));
            gather.inputs[0] = blocks.with(blocks.at.narrowed(0, 0, self.count(width) * self.block_bytes));
            batches.push(Batch { loads, gather: Step::Compute(gather), bytes: self.bytes(most) });
        }
        Ok(batches)
    }

    /// Those of the epilogue.
    fn other_weights(&self, program: &Program) -> usize {
        let reaches = self.gather.extras.iter().filter_map(|view| weights::reach(program, view));
        reaches.fold(0, |end, (_, range)| weights::place_after(end, range.len()) + range.len())
    }
}

/// None for any other step.
pub fn least_bytes(program: &Program, options: &Options, step: &Step) -> Option<usize> {
    let lookup = Lookup::of(program, options, step)?;
    Some(
        lookup.bytes(1)
            + weights::least_page(
                program,
                options,
                &Step::Compute(Compute { inputs: Vec::new(), ..lookup.batch(0, 1) }),
            ),
    )
}
