//! The limits on a model. They lie far above real ones, and keep a damaged file from taking all time or memory.

use crate::error::ensure;
use crate::{Dim, ElementType, Op, Result, Value};
use std::cell::Cell;

pub const MAX_RANK: usize = 32;
/// An empty axis counts as one, so that no stride is greater either.
pub const MAX_TENSOR_BYTES: u64 = 1 << 40;
/// The multiply-adds of a product, or the taps of a pool.
pub const MAX_WORK: u64 = 1 << 50;
/// With its padding. Kernels and schedules search through the rows of such an axis.
pub const MAX_WINDOWED_AXIS: usize = 1 << 24;
/// Of a model, with its functions and the loops that cannot stay loops written out.
pub const MAX_NODES: usize = 250_000;
/// Of a graph in primitives. Even so many of the largest size cannot overflow a sum.
pub const MAX_TENSORS: usize = 1 << 20;
/// Of functions and subgraphs, which are followed by recursion.
pub const MAX_NESTING: usize = 32;
/// In splits from the root to a leaf.
pub const MAX_TREE_DEPTH: usize = 4096;
/// Of one forest: its splits and leaves, its features or outputs, and a bit for each category of each distinct set.
pub const MAX_FOREST_NODES: usize = 1 << 26;
pub const MAX_FOREST_COLUMNS: usize = 1 << 24;
pub const MAX_FOREST_SET_BITS: u64 = 1 << 31;
/// In the formula of a size that is left to run time.
pub const MAX_SIZE_FACTORS: usize = 1000;

/// How many elements may be computed from a model's weights at one stage, so that the cost follows its size.
const FREE_ELEMENTS: usize = 1 << 25;
const ELEMENTS_PER_WEIGHT: usize = 128;

/// What is left of an amount of work or memory.
#[derive(Debug)]
pub struct Allowance(Cell<usize>);

impl Allowance {
    pub fn new(amount: usize) -> Self {
        Self(Cell::new(amount))
    }

    /// The elements that may be made while compiling a model whose weights have so many.
    pub fn for_weights(elements: usize) -> Self {
        let allowance = Self::new(FREE_ELEMENTS);
        allowance.add_weights(elements);
        allowance
    }

    pub fn add_weights(&self, elements: usize) {
        self.0.set(self.left().saturating_add(elements.saturating_mul(ELEMENTS_PER_WEIGHT)));
    }

    pub fn left(&self) -> usize {
        self.0.get()
    }

    /// False, with nothing taken, if less is left.
    #[must_use]
    pub fn spend(&self, amount: usize) -> bool {
        self.left().checked_sub(amount).map(|left| self.0.set(left)).is_some()
    }

    /// The same, but after one failure nothing is left.
    #[must_use]
    pub fn spend_or_end(&self, amount: usize) -> bool {
        self.0.replace(self.left().saturating_sub(amount)) >= amount
    }
}

pub(crate) fn check_shape(ty: ElementType, shape: &[Dim]) -> Result<()> {
    ensure!(
        shape.iter().all(Dim::is_manageable),
        "one of its run-time sizes has a formula of more than {MAX_SIZE_FACTORS} factors"
    );
    check_extents(ty, &Vec::from_iter(shape.iter().map(Dim::extent)))?;
    ensure!(shape.iter().all(|dim| dim.bounds().1 >= 0), "the shape {shape:?} has a negative size");
    Ok(())
}

/// `inputs` fit the operator, and `result` is its first output's shape.
pub(crate) fn check_work(op: &Op, inputs: &[&Value], result: &[Dim]) -> Result<()> {
    if let Op::Conv { window, .. } | Op::Pool { window, .. } = op {
        let mut padded = inputs[0].extents();
        for (size, axis) in padded[2..].iter_mut().zip(window) {
            *size = size.saturating_add(axis.before).saturating_add(axis.after).max(axis.size);
            ensure!(*size <= MAX_WINDOWED_AXIS, "its window slides over {size} positions, and the limit is 2^24");
        }
        check_extents(inputs[0].ty, &padded)?;
    }
    let depth = match op {
        Op::MatMul => Vec::from_iter(inputs[0].extents().pop()),
        Op::Conv { .. } => inputs[1].extents().split_off(1),
        Op::Pool { window, .. } => window.iter().map(|axis| axis.size).collect(),
        _ => return Ok(()),
    };
    let work = result.iter().map(Dim::extent).chain(depth).try_fold(1u64, |work, size| work.checked_mul(size as u64));
    ensure!(work.is_some_and(|work| work <= MAX_WORK), "it takes more than 2^50 operations, which is the limit");
    Ok(())
}

pub fn check_extents(ty: ElementType, dims: &[usize]) -> Result<()> {
    ensure!(dims.len() <= MAX_RANK, "a tensor has rank {}, and the limit is {MAX_RANK}", dims.len());
    let bytes = dims.iter().try_fold(ty.bytes(), |bytes, &dim| bytes.checked_mul(dim.max(1)));
    let fits = |bytes: usize| bytes as u64 <= MAX_TENSOR_BYTES && isize::try_from(bytes).is_ok();
    ensure!(bytes.is_some_and(fits), "a tensor of {ty}{dims:?} is too large: the limit is 1 TiB");
    Ok(())
}
