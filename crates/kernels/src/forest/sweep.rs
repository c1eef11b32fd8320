//! Takes a block of rows through every split of a tree at once, with one bit of a vector for each row.
//!
//! A *mask* is a set of rows. Each distinct test gets its mask once for all trees. A split then divides the rows of a
//! leaf with two operations, and the leaves' masks are transposed into a leaf's number for each row.

use super::layout::Table;
use super::ranks::each_rank;
use super::tables::Tables;
use crate::place::At;
use modelc_ir::ElementType::{I32, U8, U32};
use modelc_loops::{Builder, Expr, Index, Isa, LoopKind, Operation, Type};

/// The bits of a byte. So many masks make one transposition, and are gathered at a time.
const OCTET: usize = 8;

/// The rows of a block.
pub(super) fn rows(isa: Isa) -> usize {
    32 * isa.lanes()
}

/// Row `r` is bit `r / bytes` of byte `r % bytes` of a mask, which makes the transposition end in the order of the rows.
struct Sweep<'a> {
    tables: &'a Tables<'a>,
    lanes: usize,
    /// Counted in masks, where these start in the workspace: those of the leaves, the union of each eight of them,
    /// the leaves' numbers for a group of trees, and those of the tests.
    leaves: usize,
    unions: usize,
    numbers: usize,
    tests: usize,
}

pub(super) fn block(b: &mut Builder, tables: &Tables, first: &Index, count: &Index) {
    let (layout, lanes) = (tables.layout, tables.cx.isa.lanes());
    let unions = layout.most_leaves() + OCTET;
    let numbers = unions + layout.most_leaves().div_ceil(OCTET);
    let sweep = Sweep { tables, lanes, leaves: 0, unions, numbers, tests: numbers + OCTET * layout.tree_lanes };
    tables.reserve(4 * lanes * (sweep.tests + layout.rank_masks() + layout.sets));
    sweep.rank_masks(b, first, count);
    sweep.set_masks(b);
    b.serial("group", layout.groups.len(), |b, group| {
        let record = group * layout.group_record()[3];
        b.serial("tree", layout.tree_lanes, |b, tree| {
            let splits = sweep.divide(b, &(&record + &tree));
            let planes = sweep.planes(b, &splits);
            for (n, numbers) in transposed(b, planes).into_iter().enumerate() {
                sweep.store(b, &tree * OCTET + sweep.numbers + n, numbers);
            }
        });
        let (output, firsts) = (tables.first_output(b, &record), tables.first_leaves(b, &record));
        b.serial("row", count, |b, row| {
            let leaf = |(tree, first): (usize, &Index)| {
                let number = b.load(tables.bytes, &row + (sweep.numbers + tree * OCTET) * 4 * lanes);
                first + b.index_from("leaf", number, layout.most_leaves())
            };
            let leaves = Vec::from_iter(firsts.iter().enumerate().map(leaf));
            tables.add_leaves(b, &At::ORIGIN.plus(0, first + &row).plus(1, &output), &leaves);
        });
    });
}

impl Sweep<'_> {
    fn filled(&self, bits: i64) -> Expr {
        Expr::number(Type { element: I32, lanes: self.lanes }, bits)
    }

    fn load(&self, b: &mut Builder, mask: impl Into<Index>) -> Expr {
        let mask = b.load_lanes(self.tables.lanes, mask.into() * self.lanes, 1, self.lanes, self.lanes);
        b.bind("mask", mask)
    }

    fn store(&self, b: &mut Builder, mask: impl Into<Index>, rows: Expr) {
        b.store(self.tables.lanes, mask.into() * self.lanes, rows);
    }

    /// For each rank of each column, the rows that have at least that rank.
    fn rank_masks(&self, b: &mut Builder, first: &Index, count: &Index) {
        let (tables, layout, bytes) = (self.tables, self.tables.layout, 4 * self.lanes);
        let (masks, firsts) = (layout.rank_masks(), 2 + layout.column_lanes);
        b.parallel("rank", masks, |b, rank| self.store(b, rank + self.tests, self.filled(0)));
        each_rank(b, tables, first, count, |b, group, row, ranks| {
            let bit = Expr::constant(1u32).binary(Operation::Shl, Expr::index(row / bytes).convert(U32));
            let (bit, byte) = (b.bind("bit", bit.convert(U8)), b.bind_index("byte", row % bytes));
            for (lane, rank) in ranks.into_iter().enumerate() {
                let lowest = tables.load(b, Table::Columns, group * layout.column_record() + firsts + lane);
                let at = (b.index_from("rank", lowest + rank, masks) + self.tests) * bytes + &byte;
                let others = b.load(tables.bytes, &at);
                b.store(tables.bytes, at, others | &bit);
            }
        });
        b.serial("columns", layout.column_groups.len(), |b, group| {
            b.serial("column", layout.column_lanes, |b, lane| {
                let at = group * layout.column_record() + firsts + lane;
                let [start, end] = [0, 1].map(|n| tables.index(b, "rank", Table::Columns, &at + n, masks + 1));
                let above = b.variable("above", self.filled(0));
                b.range(LoopKind::Serial, "lower", 1, &end - start, |b, lower| {
                    let mask = &end - lower + self.tests;
                    let own = self.load(b, &mask);
                    b.assign(above, above.get() | own);
                    self.store(b, mask, above.get());
                });
            });
        });
    }

    fn set_masks(&self, b: &mut Builder) {
        let (tables, masks) = (self.tables, self.tables.layout.rank_masks());
        b.serial("set", tables.layout.sets, |b, set| {
            let count = tables.len(Table::SetMasks) + 1;
            let [start, end] = [0, 1].map(|n| tables.index(b, "bound", Table::SetEnds, &set + n, count));
            let inside = b.variable("inside", self.filled(0));
            b.range(LoopKind::Serial, "bound", start, end, |b, bound| {
                let rank = tables.index(b, "rank", Table::SetMasks, bound, masks);
                let above = self.load(b, rank + self.tests);
                b.assign(inside, inside.get() ^ above);
            });
            self.store(b, set + masks + self.tests, inside.get());
        });
    }

    /// Gives each leaf of one tree its rows, and returns the number of splits.
    fn divide(&self, b: &mut Builder, record: &Index) -> Index {
        let (tables, layout) = (self.tables, self.tables.layout);
        let ([_, firsts, sizes, _], leaves) = (layout.group_record(), layout.most_leaves());
        let first = tables.index(b, "first", Table::Groups, record + firsts, tables.len(Table::Masks));
        let splits = tables.index(b, "splits", Table::Groups, record + sizes, leaves);
        self.store(b, self.leaves, self.filled(-1));
        (1..OCTET).for_each(|n| self.store(b, &splits + self.leaves + n, self.filled(0)));
        b.serial("split", &splits, |b, split| {
            let leaf = tables.index(b, "leaf", Table::Divided, &first + &split, leaves) + self.leaves;
            let test = tables.index(b, "test", Table::Masks, &first + &split, layout.rank_masks() + layout.sets);
            let (rows, test) = (self.load(b, &leaf), self.load(b, test + self.tests));
            let right = b.bind("right", &rows & test);
            self.store(b, leaf, rows ^ &right);
            self.store(b, split + self.leaves + 1, right);
        });
        splits
    }

    /// For each bit of a leaf's number, the rows in whose leaf it is set.
    fn planes(&self, b: &mut Builder, splits: &Index) -> Vec<Expr> {
        let octets = self.numbers - self.unions;
        (1..octets).for_each(|octet| self.store(b, self.unions + octet, self.filled(0)));
        let low = [0; 3].map(|_| b.variable("plane", self.filled(0)));
        b.serial("octet", splits / OCTET + 1, |b, octet| {
            let masks = (0..OCTET).map(|n| self.load(b, &octet * OCTET + self.leaves + n)).collect();
            let (planes, all) = folded(b, masks);
            low.iter().zip(planes).for_each(|(&plane, more)| b.assign(plane, plane.get() | more));
            self.store(b, octet + self.unions, all);
        });
        let unions = (0..octets).map(|octet| self.load(b, self.unions + octet)).collect();
        let planes = low.iter().map(|plane| plane.get()).chain(folded(b, unions).0);
        planes.chain(std::iter::repeat(self.filled(0))).take(OCTET).collect()
    }
}

/// For each bit of their positions, the union of the masks that have it; and the union of all.
fn folded(b: &mut Builder, mut masks: Vec<Expr>) -> (Vec<Expr>, Expr) {
    let union = |b: &mut Builder, masks: &mut dyn Iterator<Item = &Expr>| {
        b.bind("either", masks.cloned().reduce(|all, one| all | one).expect("there is a mask"))
    };
    let mut planes = Vec::new();
    while masks.len() > 1 {
        planes.push(union(b, &mut masks.iter().skip(1).step_by(2)));
        masks = masks.chunks(2).map(|pair| union(b, &mut pair.iter())).collect();
    }
    (planes, masks.remove(0))
}

/// In each byte's place, bit `i` of vector `j` changes with bit `j` of vector `i`.
fn transposed(b: &mut Builder, mut vectors: Vec<Expr>) -> Vec<Expr> {
    for (distance, low_bits) in [(4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)] {
        for low in (0..OCTET).filter(|low| low & distance == 0) {
            let (first, second) = (vectors[low].clone(), vectors[low + distance].clone());
            let differing = b.bind("differing", (first.shift_right(distance) ^ &second) & low_bits);
            vectors[low] = b.bind("bits", first ^ differing.shift_left(distance));
            vectors[low + distance] = b.bind("bits", second ^ differing);
        }
    }
    vectors
}
