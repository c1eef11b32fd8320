//! What every generator works with: its operands, its instruction set and its workspace.

use crate::place::{At, Place, ROW_AXIS};
use crate::sink::Sink;
use crate::tiling::{Extent, Tiler, Tiling};
use crate::weight_order::Order;
use crate::{Operand, Optimize, Problem, Tile};
use modelc_ir::ElementType;
use modelc_loops::{BufferId, Index, Isa};
use std::cell::{Cell, RefCell};
use std::ops::Range;

/// The products in a kernel.
pub(crate) type Products = Vec<(Tiler, Extent)>;

/// What a generator knows of its surroundings.
pub(crate) struct Context<'a> {
    pub problem: &'a Problem,
    pub isa: Isa,
    pub order: Order,
    pub optimize: Optimize,
    pub tile: Option<Tile>,
    pub products: RefCell<Products>,
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
    /// The first output, behind the epilogue.
    pub sink: Sink,
    /// The output rows to compute, if they are not all.
    pub band: Option<Range<Index>>,
    /// The lengths of the open axes.
    pub sizes: Vec<Index>,
    pub workspace: BufferId,
    pub workspace_len: Cell<usize>,
}

impl Context<'_> {
    /// Generates the block of a band that starts at row `first`. Blocks share the workspace.
    pub fn for_block(&self, problem: &Problem, first: Index, generate: impl FnOnce(&Context)) {
        let row = At::ORIGIN.plus(ROW_AXIS, first);
        let block = Context {
            problem,
            products: RefCell::default(),
            inputs: self.problem.block_inputs(&self.inputs, &row),
            outputs: self.outputs.iter().map(|output| output.moved(&row)).collect(),
            sink: self.sink.moved(&row),
            band: None,
            sizes: Vec::new(),
            workspace_len: Cell::new(0),
            ..*self
        };
        generate(&block);
        self.workspace_len.set(self.workspace_len.get().max(block.workspace_len.get()));
        self.products.borrow_mut().extend(block.products.take());
    }

    /// The length of an axis in this call.
    pub fn len(&self, operand: &Operand, axis: usize) -> Index {
        let open = operand.open.iter().find(|&&(own, _)| own == axis);
        open.map_or(operand.dims()[axis].into(), |&(_, number)| self.sizes[number].clone())
    }

    pub fn lens(&self, operand: &Operand) -> Vec<Index> {
        (0..operand.view.rank()).map(|axis| self.len(operand, axis)).collect()
    }

    /// The vector width for arithmetic on this type.
    pub fn lanes(&self, ty: ElementType) -> usize {
        if matches!(ty, ElementType::F32 | ElementType::I32) { self.isa.lanes() } else { 1 }
    }

    /// With the chosen tile if that suits the product, and else by the cost model.
    pub fn tiling(&self, tiler: Tiler, extent: &Extent) -> Tiling {
        self.products.borrow_mut().push((tiler, *extent));
        tiler.choose(extent, self.tile)
    }

    /// Reserves elements of the first input's type, which start on a cache line.
    pub fn scratch(&self, len: usize, strides: Vec<isize>) -> Place {
        let offset = self.workspace_len.replace(self.workspace_len.get() + len.next_multiple_of(16));
        Place { buffer: self.workspace, ty: self.inputs[0].ty, offset: offset.into(), strides, ring: None }
    }
}
