//! A kernel's access to a forest's tables, and the step that both traversals end with.

use super::layout::{Layout, TABLES, Table};
use crate::context::Context;
use crate::formula::combine;
use crate::place::{At, Place, vectors};
use modelc_ir::ElementType::{self, F32, F64, I32, U8, U16, U32, U64};
use modelc_loops::isa::Class;
use modelc_loops::{BufferId, Builder, Expr, Index};

pub(super) struct Tables<'a> {
    pub cx: &'a Context<'a>,
    pub layout: &'a Layout,
    /// Each table's buffer, where it starts in that, and its length.
    places: [(BufferId, usize, usize); TABLES],
    /// The workspace, as `U32`, as `U8` and as the `I32` that vectors hold.
    pub words: BufferId,
    pub bytes: BufferId,
    pub lanes: BufferId,
}

/// The lesser of the two, without a test where the bounds decide.
pub(super) fn least(b: &mut Builder, count: Index, most: usize) -> Index {
    match b.bounds(&count) {
        (_, high) if high <= most as isize => count,
        (low, _) if low >= most as isize => most.into(),
        _ => b.bind_index("count", count.at_most(most)),
    }
}

/// One if `a < b`, and else zero. As a borrow, it takes fewer instructions than as a flag, and never a branch.
pub(super) fn is_below(a: &Expr, b: &Expr) -> Expr {
    match a.ty.element {
        U32 => (a.convert(U64) - b.convert(U64)).shift_right(63).convert(U32),
        _ => a.less(b).select(Expr::constant(1u32), 0),
    }
}

impl<'a> Tables<'a> {
    pub fn open(b: &mut Builder, cx: &'a Context<'a>, layout: &'a Layout) -> Self {
        let (constant, starts) = (cx.inputs[1].buffer, layout.starts());
        let names = [(U8, "bytes"), (U16, "halves"), (U32, "words"), (U64, "keys"), (F32, "values"), (F64, "values")];
        let buffers = names.map(|(ty, name)| (ty, b.retyped(name, constant, ty)));
        let places = Table::ALL.map(|table| {
            let (ty, len) = layout.shape(table);
            let (_, buffer) = buffers.into_iter().find(|&(own, _)| own == ty).expect("every type has a buffer");
            (buffer, starts[table as usize] / ty.bytes(), len)
        });
        let work: [(&str, ElementType); 3] = [("staged", U32), ("work_bytes", U8), ("masks", I32)];
        let [words, bytes, lanes] = work.map(|(name, ty)| b.retyped(name, cx.workspace, ty));
        Self { cx, layout, places, words, bytes, lanes }
    }

    /// Makes the workspace at least so large.
    pub fn reserve(&self, bytes: usize) {
        let len = &self.cx.workspace_len;
        len.set(len.get().max(bytes.div_ceil(self.layout.input.bytes())));
    }

    pub fn len(&self, table: Table) -> usize {
        self.places[table as usize].2
    }

    pub fn load(&self, b: &mut Builder, table: Table, at: impl Into<Index>) -> Expr {
        let (buffer, start, _) = self.places[table as usize];
        b.load(buffer, at.into() + start)
    }

    pub fn window(&self, b: &mut Builder, name: &str, table: Table, at: Index) -> BufferId {
        let (buffer, start, _) = self.places[table as usize];
        b.window(name, buffer, at + start)
    }

    /// An entry that is a position among so many.
    pub fn index(&self, b: &mut Builder, name: &str, table: Table, at: impl Into<Index>, count: usize) -> Index {
        let entry = self.load(b, table, at);
        b.index_from(name, entry, count)
    }

    /// The first output of the group of trees whose record starts there.
    pub fn first_output(&self, b: &mut Builder, record: &Index) -> Index {
        let forest = &self.layout.forest;
        match forest.outputs - forest.width {
            0 => Index::ZERO,
            last => self.index(b, "output", Table::Groups, record + 1, last + 1),
        }
    }

    /// Where a tree's leaves start. `tree` is the start of its group's record, plus its place in the group.
    pub fn first_leaf(&self, b: &mut Builder, tree: Index) -> Index {
        let ([_, first, ..], leaves) = (self.layout.group_record(), self.len(Table::Values) / self.layout.forest.width);
        self.index(b, "leaves", Table::Groups, tree + first, leaves)
    }

    pub fn first_leaves(&self, b: &mut Builder, record: &Index) -> Vec<Index> {
        (0..self.layout.tree_lanes).map(|lane| self.first_leaf(b, record + lane)).collect()
    }

    /// Combines these rows of [`Table::Values`] with a row's outputs.
    pub fn add_leaves(&self, b: &mut Builder, output: &At, leaves: &[Index]) {
        let (y, width) = (self.cx.outputs[0].moved(output), self.layout.forest.width);
        let (buffer, start, _) = self.places[Table::Values as usize];
        // A GPU's vectors only move data.
        let has_vectors = width > 2 && y.stride(1) == 1 && self.cx.isa.class != Class::Gpu;
        let lanes = if has_vectors { self.cx.lanes(y.ty) } else { 1 };
        vectors(b, 1, width, lanes, &mut |b, at, span| {
            let mut total = y.load(b, at, span);
            for leaf in leaves {
                let values = Place { buffer, ty: y.ty, offset: leaf * width + start, strides: vec![0, 1], ring: None };
                let value = values.load(b, at, span);
                total = self.combined(b, total, value);
            }
            y.store(b, at, span, total);
        });
    }

    /// Always in the order of the trees, so that a row's result does not depend on its batch.
    pub fn combined(&self, b: &mut Builder, total: Expr, value: Expr) -> Expr {
        let total = combine(b, self.layout.forest.reduction, total, value);
        b.bind("total", total)
    }
}
