//! Shares positions out among threads, and lets a team of threads reduce what each has found.

use crate::Operand;
use crate::formula::combine;
use crate::place::At;
use modelc_ir::{ElementType, Reduction};
use modelc_loops::{Builder, Expr, Index};

/// The threads that run in step, and whose loads are served together if they are neighbours in memory.
pub(super) const WARP: usize = 32;
pub(super) const BLOCK: usize = 256;
/// Floats in a vector.
pub(super) const VECTOR: usize = 4;

/// The most that each length may be.
pub(super) fn bounds(b: &Builder, lens: &[Index]) -> Vec<usize> {
    lens.iter().map(|len| b.bounds(len).1.max(0) as usize).collect()
}

pub(super) fn count(dims: &[usize], axes: &[usize]) -> usize {
    axes.iter().map(|&axis| dims[axis]).product()
}

/// The position with this number, counted along `axes`, outermost first. The number is below their `count`.
pub(super) fn position(b: &mut Builder, number: &Index, dims: &[usize], axes: &[usize]) -> At {
    let (mut at, mut inside, all) = (At::ORIGIN, 1, count(dims, axes));
    for &axis in axes.iter().rev().filter(|&&axis| dims[axis] > 1) {
        let outer = number / inside;
        inside *= dims[axis];
        at = at.plus(axis, b.bind_index("i", if inside == all { outer } else { outer % dims[axis] }));
    }
    at
}

pub(super) fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    let both = |so_far: Expr, next: Expr| match (so_far.as_constant(), next.as_constant()) {
        (Some(known), _) => [so_far, next][known.bits() as usize].clone(),
        (_, Some(known)) => [next, so_far][known.bits() as usize].clone(),
        _ => so_far & next,
    };
    conditions.into_iter().fold(Expr::constant(true), both)
}

/// Whether a position within the bounds is within this run's lengths too.
pub(super) fn is_within(b: &Builder, at: &At, lens: &[Index], axes: &[usize]) -> Expr {
    let open = axes.iter().filter(|&&axis| lens[axis].as_constant().is_none());
    all(open.map(|&axis| b.is_less(at.get(axis), &lens[axis])))
}

/// The index, or the last below `len`. Threads past an edge repeat their neighbour's loads, and so need no branch.
pub(super) fn clamped(b: &mut Builder, name: &str, index: Index, len: impl Into<Index>) -> Index {
    let len = len.into();
    let is_inside = b.bounds(&(&index - &len)).1 < 0;
    b.bind_index(name, if is_inside { index } else { index.at_most(len - 1) })
}

/// Gives each position a thread. Neighbouring threads are neighbours along the last of `axes`.
pub(super) fn each_position(b: &mut Builder, lens: &[Index], axes: &[usize], body: &mut dyn FnMut(&mut Builder, &At)) {
    let dims = bounds(b, lens);
    let positions = count(&dims, axes);
    if positions == 0 {
        return;
    }
    let threads = positions.next_multiple_of(WARP).min(BLOCK);
    let (block, thread) = b.launch(positions.div_ceil(threads), threads);
    let number = block * threads + thread;
    b.when(b.is_less(&number, positions), |b| {
        let at = position(b, &number, &dims, axes);
        b.when(is_within(b, &at, lens, axes), |b| body(b, &at));
    });
}

/// Whether vectors along the axis are whole and aligned, in an operand whose address is.
pub(super) fn has_vectors(operand: &Operand, axis: usize) -> bool {
    let (view, is_whole) = (&operand.view, |elements: isize| elements.unsigned_abs().is_multiple_of(VECTOR));
    operand.ty == ElementType::F32
        && !operand.is_open(axis)
        && view.dims[axis].is_multiple_of(VECTOR)
        && is_whole(view.offset)
        && view
            .strides
            .iter()
            .enumerate()
            .all(|(own, &stride)| if own == axis { stride == 1 } else { is_whole(stride) })
}

/// Threads of one block that work on one line. The block's other threads are teams of the same size.
pub(super) struct Team {
    /// A power of two.
    pub size: usize,
    /// The team's number in its block, and the thread's in its team.
    pub number: Index,
    pub member: Index,
    teams: usize,
}

impl Team {
    /// Members are neighbouring threads unless teams are `interleaved`.
    pub fn of(b: &mut Builder, thread: &Index, size: usize, teams: usize, interleaved: bool) -> Self {
        let (number, member) = match interleaved {
            _ if size == 1 => (thread.clone(), Index::ZERO),
            _ if teams == 1 => (Index::ZERO, thread.clone()),
            true => (thread % teams, thread / teams),
            false => (thread / size, thread % size),
        };
        Self { size, number: b.bind_index("team", number), member: b.bind_index("member", member), teams }
    }

    /// Deals `0..len` out to the members.
    pub fn each(&self, b: &mut Builder, len: &Index, body: &mut dyn FnMut(&mut Builder, Index)) {
        let rounds = len
            .as_constant()
            .map_or((len + (self.size - 1)) / self.size, |len| (len as usize).div_ceil(self.size).into());
        b.reduction("round", rounds, |b, round| {
            let k = round * self.size + &self.member;
            b.when(b.is_less(&k, len), |b| body(b, k));
        });
    }

    /// Gives each member the reduction of all members' values. Every thread of the block must come here.
    pub fn fold(&self, b: &mut Builder, reduction: Reduction, mut value: Expr) -> Expr {
        /// A thread reads this many values in a stage.
        const GROUP: usize = 16;
        let mut distinct = self.size;
        while distinct > 1 {
            // An odd pitch keeps teams in different banks.
            let (pitch, next) = (self.size | 1, distinct.div_ceil(GROUP));
            let (shared, first) = (b.shared(value.ty.element, self.teams * pitch), &self.number * pitch);
            b.store(shared, &first + &self.member, value);
            b.barrier(shared);
            let own = b.bind_index("own", first + &self.member % next);
            let start = b.load(shared, &own);
            let total = b.variable("folded", start);
            b.reduction("k", distinct / next - 1, |b, k| {
                let other = b.load(shared, &own + (k + 1) * next);
                let combined = combine(b, reduction, total.get(), other);
                b.assign(total, combined);
            });
            (value, distinct) = (total.get(), next);
        }
        value
    }
}
