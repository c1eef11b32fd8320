//! Writes a forest's tables.

use super::layout::{Field, Layout, Leaves, TABLES, Table};
use crate::formula::identity;
use crate::{Algorithm, Problem};
use modelc_ir::forest::{Child, Forest, Tree};
use modelc_ir::{ElementType, Op, Tensor};
use std::sync::Arc;

/// The tables of a forest, which take the place of its leaves.
#[derive(Clone, Debug)]
pub struct Nodes {
    problem: Problem,
    algorithm: Algorithm,
}

impl Nodes {
    /// None unless the problem is a forest.
    pub fn of(problem: &Problem, algorithm: Algorithm) -> Option<Self> {
        matches!(problem.op, Op::Forest(_)).then(|| Self { problem: problem.clone(), algorithm })
    }

    /// All that the tables depend on. Threads have rows of their own, and share them.
    fn key(&self) -> impl Eq + std::hash::Hash + '_ {
        let Problem { op, inputs, .. } = &self.problem;
        (op, inputs[0].ty, &inputs[1], self.algorithm, self.algorithm == Algorithm::BitSliced && self.problem.is_open())
    }

    fn layout(&self) -> Layout {
        let Op::Forest(forest) = &self.problem.op else { unreachable!("it was made of a forest") };
        Layout::new(&self.problem, forest, self.algorithm)
    }

    /// Counted in the type of the leaves.
    pub fn elements(&self) -> usize {
        self.layout().bytes() / self.problem.inputs[1].ty.bytes()
    }

    /// `start` is the position in `source` of the leaves' lowest element.
    pub fn pack(&self, source: &Tensor, start: usize) -> Tensor {
        let (layout, view, source) = (self.layout(), &self.problem.inputs[1].view, source.plain());
        let forest = layout.forest.clone();
        let value = |row: usize, column: usize| match row < forest.leaves {
            true => {
                let at = view.offset + row as isize * view.strides[0] + column as isize * view.strides[1];
                source.get(start + at as usize).bits()
            }
            false => identity(forest.reduction, layout.value).bits(),
        };
        let mut packer = Packer::new(&layout, &value);
        packer.columns();
        packer.tests();
        packer.trees();
        Tensor::from_bytes(layout.value, [self.elements()], packer.bytes).expect("it has the layout's size")
    }
}

impl PartialEq for Nodes {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Nodes {}

impl std::hash::Hash for Nodes {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// An unsigned integer in the order of the floats of that type. A value is above the bound just if its key is.
fn key(bound: f64, input: ElementType) -> u64 {
    let nearest = bound as f32;
    let bits = match input {
        ElementType::F64 => bound.to_bits(),
        _ => if f64::from(nearest) > bound { nearest.next_down() } else { nearest }.to_bits().into(),
    };
    let sign = 1 << (input.bits() - 1);
    if bits & sign == 0 { bits | sign } else { !bits & (sign - 1) }
}

struct Packer<'a> {
    layout: &'a Layout,
    forest: Arc<Forest>,
    /// The bits of a leaf's value. The row after the last is that of the tree that adds nothing.
    value: &'a dyn Fn(usize, usize) -> u64,
    bytes: Vec<u8>,
    /// For each table: where it starts, the bytes of an element, and how many elements are written.
    tables: [(usize, usize, usize); TABLES],
    /// For each column, its place among a row's staged words, and its first mask.
    places: Vec<(usize, usize)>,
    /// For each test, its node's payload and its mask.
    tests: Vec<(u64, usize)>,
}

impl<'a> Packer<'a> {
    fn new(layout: &'a Layout, value: &'a dyn Fn(usize, usize) -> u64) -> Self {
        let (forest, starts) = (layout.forest.clone(), layout.starts());
        let tables = Table::ALL.map(|table| (starts[table as usize], layout.shape(table).0.bytes(), 0));
        let places = vec![(0, 0); forest.ranking.columns.len()];
        Self { layout, forest, value, bytes: vec![0; starts[TABLES]], tables, places, tests: Vec::new() }
    }

    fn len(&self, table: Table) -> usize {
        self.tables[table as usize].2
    }

    fn push(&mut self, table: Table, number: u64) {
        let (start, size, len) = &mut self.tables[table as usize];
        self.bytes[*start + *len * *size..][..*size].copy_from_slice(&number.to_le_bytes()[..*size]);
        *len += 1;
    }

    fn extend(&mut self, table: Table, numbers: impl IntoIterator<Item = usize>) {
        numbers.into_iter().for_each(|number| self.push(table, number as u64));
    }

    fn columns(&mut self) {
        let (layout, forest, lanes) = (self.layout, self.forest.clone(), self.layout.column_lanes);
        let mut masks = 0;
        for (number, group) in layout.column_groups.iter().enumerate() {
            let column = |lane: usize| group.columns.get(lane).map(|&column| &forest.ranking.columns[column]);
            let key_at = |lane: usize, rank: usize| {
                column(lane).and_then(|own| own.bounds.get(rank)).map_or(u64::MAX, |&bound| key(bound, layout.input))
            };
            let depth = layout.search_depth(group);
            self.extend(Table::Columns, [self.len(Table::Keys), depth]);
            self.extend(Table::Columns, (0..lanes).map(|lane| column(lane).map_or(0, |own| own.feature)));
            for lane in 0..lanes {
                self.push(Table::Keys, key_at(lane, column(lane).map_or(0, |own| own.missing_rank)));
                self.extend(Table::Columns, layout.sweeps.then_some(masks));
                group
                    .columns
                    .get(lane)
                    .into_iter()
                    .for_each(|&own| self.places[own] = (1 + number * lanes + lane, masks));
                masks += column(lane).map_or(0, |own| own.bounds.len()) + 1;
            }
            self.extend(Table::Columns, layout.sweeps.then_some(masks));
            for level in 0..depth {
                for (lane, place) in (0..lanes << level).map(|at| (at >> level, at % (1 << level))) {
                    self.push(Table::Keys, key_at(lane, ((2 * place + 1) << (depth - level - 1)) - 1));
                }
            }
        }
    }

    fn set_bits(&mut self, bits: std::ops::Range<usize>) {
        let start = self.tables[Table::Bits as usize].0;
        bits.for_each(|bit| self.bytes[start + bit / 8] |= 1 << (bit % 8));
    }

    fn tests(&mut self) {
        let (layout, forest) = (self.layout, self.forest.clone());
        let (zeros, has_bits) = (layout.zero_bits(), layout.walks && layout.sets > 0);
        let (mut bits, mut set_mask) = (zeros + layout.most_bounds(), layout.rank_masks());
        if has_bits {
            self.set_bits(zeros..bits);
        }
        self.extend(Table::SetEnds, layout.sweeps.then_some(0));
        for test in &forest.ranking.tests {
            let (bounds, above) = (&forest.ranking.columns[test.column].bounds, self.places[test.column].1 + 1);
            let ranks = || test.ranks.iter().map(|&rank| rank as usize);
            let entry = match (test.ranks.len(), test.ranks[0] as usize) {
                (1, rank) if !layout.is_ranked => (key(bounds[rank], layout.input), 0),
                (1, rank) if layout.carries() => ((1 << layout.node.payload.bits) - 1 - rank as u64, above + rank),
                (1, rank) => (if has_bits { zeros - 1 - rank } else { rank } as u64, above + rank),
                _ => {
                    for (low, high) in
                        ranks().zip(ranks().skip(1).chain([bounds.len()])).step_by(2).filter(|_| has_bits)
                    {
                        self.set_bits(bits + low + 1..bits + high + 1);
                    }
                    if layout.sweeps {
                        self.extend(Table::SetMasks, ranks().map(|rank| above + rank));
                        self.extend(Table::SetEnds, [self.len(Table::SetMasks)]);
                    }
                    let entry = (bits as u64, set_mask);
                    (bits, set_mask) = (bits + bounds.len() + 1, set_mask + 1);
                    entry
                }
            };
            self.tests.push(entry);
        }
    }

    fn trees(&mut self) {
        let (layout, forest) = (self.layout, self.forest.clone());
        if layout.leaves == Leaves::Shared {
            (0..=forest.leaves).for_each(|row| self.leaf(row));
        }
        let root = Child::Leaf(forest.leaves as u32);
        let filler = self.tree(&Tree { first_output: 0, root, splits: Vec::new(), depth: 0, total_depth: 0 });
        for group in &layout.groups {
            self.extend(Table::Groups, [group.depth, forest.trees[group.trees[0]].first_output]);
            let mut records = Vec::from_iter(group.trees.iter().map(|&tree| self.tree(&forest.trees[tree])));
            records.resize(layout.tree_lanes, filler);
            for (field, is_there) in [layout.walks, layout.leaves == Leaves::ByTree, layout.sweeps].iter().enumerate() {
                self.extend(Table::Groups, records.iter().filter(|_| *is_there).map(|record| record[field]));
            }
        }
    }

    fn leaf(&mut self, row: usize) {
        (0..self.forest.width).for_each(|column| self.push(Table::Values, (self.value)(row, column)));
    }

    /// Gives its root, its first leaf and the number of its splits.
    ///
    /// Leaves are numbered as if the tree grew level by level: a split leaves its own number to the left, and gives the
    /// next one to the right.
    fn tree(&mut self, tree: &Tree) -> [usize; 3] {
        let layout = self.layout;
        let record = [self.len(Table::Nodes), self.len(Table::Values) / self.forest.width, tree.splits.len()];
        // The children of split `n` are the nodes `2n + 1` and `2n + 2`.
        let nodes = Vec::from_iter([tree.root].into_iter().chain(tree.splits.iter().flat_map(|split| split.children)));
        let (mut numbers, mut rows) = (vec![0; nodes.len()], vec![0; tree.splits.len() + 1]);
        let (mut waiting, mut grown) = (std::collections::VecDeque::from([0]), 0);
        while let Some(node) = waiting.pop_front() {
            match nodes[node] {
                Child::Leaf(row) => rows[numbers[node]] = row as usize,
                Child::Split(split) => {
                    let left = 2 * split as usize + 1;
                    grown += 1;
                    (numbers[left], numbers[left + 1]) = (numbers[node], grown);
                    waiting.extend([left, left + 1]);
                    if layout.sweeps {
                        self.extend(Table::Masks, [self.tests[tree.splits[split as usize].test as usize].1]);
                        self.extend(Table::Divided, [numbers[node]]);
                    }
                }
            }
        }
        if layout.sweeps {
            // Splits then start where the tree's leaves do.
            [Table::Masks, Table::Divided].into_iter().for_each(|table| self.push(table, 0));
        }
        rows.into_iter().filter(|_| layout.leaves == Leaves::ByTree).for_each(|row| self.leaf(row));
        for (at, &node) in nodes.iter().enumerate().filter(|_| layout.walks) {
            match (node, layout.leaves) {
                (Child::Leaf(row), Leaves::Inline) => self.node(0, 0, (self.value)(row as usize, 0)),
                (Child::Leaf(row), Leaves::Shared) => self.node(0, 0, row.into()),
                (Child::Leaf(_), Leaves::ByTree) => self.node(0, 0, numbers[at] as u64),
                (Child::Split(split), _) => {
                    let test = tree.splits[split as usize].test as usize;
                    let column = match &self.forest.tests[test] {
                        _ if layout.is_staged => self.places[self.forest.ranking.tests[test].column].0,
                        test => 2 * test.feature + usize::from(test.missing_goes_right),
                    };
                    self.node(column, 2 * split as usize + 1 - at, self.tests[test].0);
                }
            }
        }
        [record[0] / layout.node.words, record[1], record[2]]
    }

    fn node(&mut self, column: usize, distance: usize, payload: u64) {
        let (form, mut words) = (self.layout.node, [0; 3]);
        for (Field { word, shift, bits }, number) in
            [(form.column, column as u64), (form.distance, distance as u64), (form.payload, payload)]
        {
            assert!(number >> bits == 0, "a field of a node is too narrow");
            words[word] |= number << shift;
        }
        words[..form.words].iter().for_each(|&word| self.push(Table::Nodes, word));
    }
}
