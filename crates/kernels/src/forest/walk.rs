//! Follows one row down several trees at once, or several rows down one, with no branch that depends on a test.

use super::layout::{Field, INTERLEAVED, Layout, Leaves, Table};
use super::ranks::{each_rank, key};
use super::tables::{Tables, is_below};
use crate::place::{At, Span};
use modelc_ir::ElementType::F32;
use modelc_loops::{BufferId, Builder, Expr, Index, LoopKind, Operation, Variable};

/// A tree's nodes stay in the cache for a block of rows, whose staged words should leave them room.
const STAGED_BYTES: usize = 64 << 10;
const MOST_ROWS: usize = 256;
/// Down to here a walk goes on though its trees may have ended, since looking would cost more than it saves.
const BLIND_DEPTH: usize = 8;
const STEPS_PER_LOOK: usize = 2;

/// The rows of a block.
pub(super) fn rows(layout: &Layout) -> usize {
    match STAGED_BYTES / 4 / layout.staged() {
        _ if !layout.interleaves => 1,
        rows @ ..INTERLEAVED => rows.max(1),
        rows => rows.min(MOST_ROWS) / INTERLEAVED * INTERLEAVED,
    }
}

/// The workspace has room for `most` rows, of which this block's start at `place`.
pub(super) fn block(b: &mut Builder, tables: &Tables, first: &Index, count: &Index, most: usize, place: Index) {
    let layout = tables.layout;
    let start = |row: &Index| (&place + row) * layout.staged();
    if layout.is_staged {
        tables.reserve(4 * most * layout.staged());
        b.parallel("row", count, |b, row| b.store(tables.words, start(&row), Expr::constant(0u32)));
    }
    each_rank(b, tables, first, count, |b, group, row, ranks| {
        let shift = if layout.carries() { layout.node.payload.shift } else { 0 };
        for (lane, rank) in ranks.into_iter().enumerate() {
            let staged = if shift == 0 { rank } else { rank.shift_left(shift) };
            b.store(tables.words, start(row) + group * layout.column_lanes + lane + 1, staged);
        }
    });
    b.serial("group", layout.groups.len(), |b, group| {
        let record = group * layout.group_record()[3];
        let walk = |b: &mut Builder, row: Index, across: Across| {
            let walk = Walk::start(b, tables, &record, start(&row), first + row, across);
            walk.descend(b, &record);
            walk.add_leaves(b, &record);
        };
        // Beside a sweep, only short blocks come here.
        let is_tall = layout.interleaves && !layout.sweeps && most >= INTERLEAVED;
        let tall = if is_tall { count / INTERLEAVED } else { Index::ZERO };
        b.serial("tree", if is_tall { layout.tree_lanes } else { 0 }, |b, tree| {
            b.serial("rows", &tall, |b, rows| walk(b, rows * INTERLEAVED, Across::Rows(tree)));
        });
        b.range(LoopKind::Serial, "row", &tall * INTERLEAVED, count, |b, row| walk(b, row, Across::Trees));
    });
}

/// What the cursors of a walk differ in.
enum Across {
    Trees,
    /// With their tree's place in its group. Only that one need then be in the cache.
    Rows(Index),
}

struct Walk<'a> {
    tables: &'a Tables<'a>,
    staged: BufferId,
    /// The first, in the input and the output.
    row: Index,
    across: Across,
    /// The node that each has come to.
    cursors: Vec<Variable>,
}

impl<'a> Walk<'a> {
    fn start(
        b: &mut Builder,
        tables: &'a Tables<'a>,
        record: &Index,
        staged: Index,
        row: Index,
        across: Across,
    ) -> Self {
        let (staged, [roots, ..]) = (b.window("features", tables.words, staged), tables.layout.group_record());
        let trees = match &across {
            Across::Trees => Vec::from_iter((0..tables.layout.tree_lanes).map(Index::from)),
            Across::Rows(tree) => vec![tree.clone(); INTERLEAVED],
        };
        let cursor = |tree: Index| {
            let root = tables.load(b, Table::Groups, record + roots + tree);
            b.variable("node", root)
        };
        Self { tables, staged, row, across, cursors: trees.into_iter().map(cursor).collect() }
    }

    fn descend(&self, b: &mut Builder, record: &Index) {
        let most = self.tables.layout.most_depth();
        let depth = self.tables.index(b, "depth", Table::Groups, record, most + 1);
        let step = |b: &mut Builder| Vec::from_iter((0..self.cursors.len()).map(|lane| self.step(b, lane)));
        if most <= BLIND_DEPTH {
            return b.serial("level", depth, |b, _| drop(step(b)));
        }
        let steps = if self.cursors.len() == 1 { 1 } else { STEPS_PER_LOOK };
        let moved = b.variable("moved", Expr::constant(1u32));
        b.serial("level", (depth + (steps - 1)) / steps, |b, _| {
            b.when(!moved.get().equals(0), |b| {
                (1..steps).for_each(|_| drop(step(b)));
                b.assign(moved, 0);
                for lane in 0..self.cursors.len() {
                    let distance = self.step(b, lane);
                    b.assign(moved, moved.get() | distance);
                }
            });
        });
    }

    fn words(&self, b: &mut Builder, cursor: Variable) -> Vec<Expr> {
        let words = self.tables.layout.node.words;
        let at = b.index_from("at", cursor.get(), self.tables.len(Table::Nodes) / words) * words;
        let word = |word: usize| {
            let word = self.tables.load(b, Table::Nodes, &at + word);
            b.bind("word", word)
        };
        (0..words).map(word).collect()
    }

    /// Gives something that is zero only in a leaf.
    fn step(&self, b: &mut Builder, lane: usize) -> Expr {
        let (layout, cursor) = (self.tables.layout, self.cursors[lane]);
        let (words, row) = (self.words(b, cursor), if let Across::Rows(_) = self.across { lane } else { 0 });
        if !layout.is_staged {
            return self.step_from_input(b, cursor, &words, row);
        }
        let column = b.index_from("column", field(&words, layout.node.column), layout.staged());
        let feature = b.load(self.staged, column + row * layout.staged());
        if layout.carries() {
            let distance = b.bind("distance", field(&[&words[0] + feature], layout.node.distance));
            b.assign(cursor, cursor.get() + &distance);
            return distance;
        }
        let distance = b.bind("distance", field(&words, layout.node.distance));
        let goes_right = if layout.sets == 0 {
            is_below(&words[layout.node.payload.word], &feature)
        } else {
            let bit = b.bind("bit", field(&words, layout.node.payload) + feature);
            let at = b.index_from("at", bit.shift_right(5), self.tables.len(Table::Bits));
            self.tables.load(b, Table::Bits, at).binary(Operation::Shr, bit & 31) & 1
        };
        b.assign(cursor, cursor.get() + &distance + goes_right);
        distance
    }

    fn step_from_input(&self, b: &mut Builder, cursor: Variable, words: &[Expr], row: usize) -> Expr {
        let (layout, x) = (self.tables.layout, &self.tables.cx.inputs[0]);
        let column = b.bind("column", field(words, layout.node.column));
        let feature = b.index_from("feature", column.shift_right(1), layout.forest.features);
        let value = x.load(b, &At::ORIGIN.plus(0, &self.row + row).plus(1, feature), Span::ONE);
        let (key, distance) = (key(b, value, -(column & 1)), b.bind("distance", field(words, layout.node.distance)));
        let goes_right = is_below(&words[layout.node.payload.word], &key) & is_below(&distance.like(0), &distance);
        b.assign(cursor, cursor.get() + &distance + goes_right);
        distance
    }

    fn add_leaves(&self, b: &mut Builder, record: &Index) {
        let (tables, layout) = (self.tables, self.tables.layout);
        let output = At::ORIGIN.plus(0, &self.row).plus(1, tables.first_output(b, record));
        // Above a leaf's payload there are only zeros.
        let place = Field { bits: 32 - layout.node.payload.shift, ..layout.node.payload };
        let payload = |&cursor: &Variable| field(&self.words(b, cursor), place);
        let payloads = Vec::from_iter(self.cursors.iter().map(payload));
        let (firsts, count) = match (layout.leaves, &self.across) {
            (Leaves::ByTree, Across::Trees) => (tables.first_leaves(b, record), layout.most_leaves()),
            (Leaves::ByTree, Across::Rows(tree)) => {
                (vec![tables.first_leaf(b, record + tree); INTERLEAVED], layout.most_leaves())
            }
            _ => (vec![Index::ZERO; payloads.len()], layout.forest.leaves + 1),
        };
        let of_a_row = if let Across::Trees = self.across { payloads.len() } else { 1 };
        for (row, (payloads, firsts)) in payloads.chunks(of_a_row).zip(firsts.chunks(of_a_row)).enumerate() {
            let (y, output) = (&tables.cx.outputs[0], output.plus(0, row));
            if layout.leaves == Leaves::Inline {
                let so_far = y.load(b, &output, Span::ONE);
                let total = payloads.iter().fold(so_far, |total, bits| tables.combined(b, total, bits.bitcast(F32)));
                y.store(b, &output, Span::ONE, total);
            } else {
                let leaf = |(first, payload): (&Index, &Expr)| first + b.index_from("leaf", payload.clone(), count);
                let leaves = Vec::from_iter(firsts.iter().zip(payloads).map(leaf));
                tables.add_leaves(b, &output, &leaves);
            }
        }
    }
}

fn field(words: &[Expr], Field { word, shift, bits }: Field) -> Expr {
    let lowered = if shift == 0 { words[word].clone() } else { words[word].shift_right(shift) };
    if shift + bits == 32 { lowered } else { lowered & ((1i64 << bits) - 1) }
}
