//! Decides how a forest lies in memory, from its shape and the batch. It reads no node, so it is cheap to ask again.

use crate::{Algorithm, Problem};
use modelc_ir::ElementType::{self, F32, F64};
use modelc_ir::forest::Forest;
use std::sync::Arc;

/// So many trees, or searches, advance in step to hide each other's loads. Their cursors fill sixteen general registers.
pub(super) const INTERLEAVED: usize = 8;
/// A sweep numbers a tree's leaves in a byte, and its masks in two.
const MOST_SWEPT_LEAVES: usize = 1 << 8;
const MOST_MASKS: usize = 1 << 16;

/// Measured, for the choices below.
const CYCLES_PER_STEP: f64 = 2.0;
const CYCLES_PER_SWEPT_SPLIT: f64 = 4.0;
const CYCLES_PER_SWEPT_TREE: f64 = 60.0;
const CYCLES_PER_MASK: f64 = 3.0;

/// What a leaf's payload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leaves {
    /// The bits of its one value.
    Inline,
    /// Its row in the table of distinct leaves.
    Shared,
    /// Its number in its tree, whose leaves lie together.
    ByTree,
}

/// Some bits of one of a node's words.
#[derive(Clone, Copy, Default)]
pub(super) struct Field {
    pub word: usize,
    pub shift: usize,
    pub bits: usize,
}

/// A node in words of 32 bits. A leaf has the column that is always zero and no distance, and so leads to itself.
#[derive(Clone, Copy, Default)]
pub(super) struct NodeForm {
    pub words: usize,
    pub column: Field,
    /// From the node to its left child, which the right one follows.
    pub distance: Field,
    /// The threshold, or where the test's bits start.
    pub payload: Field,
}

/// Trees of like depth with the same outputs. It may have too few, and is then filled with trees that add nothing.
pub(super) struct TreeGroup {
    pub trees: Vec<usize>,
    pub depth: usize,
}

/// Columns that are searched in step, through complete binary trees of this depth.
pub(super) struct ColumnGroup {
    pub columns: Vec<usize>,
    pub depth: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Table {
    /// For each group of columns: what each takes for a NaN, and then their bounds level by level.
    Keys,
    Values,
    /// For each group of columns: where its keys start and its depth, then the features, then any first masks.
    Columns,
    /// For each group of trees: its depth and its first output, then the roots, the first values and the sizes.
    Groups,
    Nodes,
    /// A bit for each rank of each test, if some test is a set.
    Bits,
    /// For each split in a sweep's order: its mask, and the leaf that it divides.
    Masks,
    Divided,
    /// For each set, the masks that it is made of, and where they end.
    SetMasks,
    SetEnds,
}

pub(super) const TABLES: usize = Table::SetEnds as usize + 1;

impl Table {
    pub const ALL: [Self; TABLES] = {
        use Table::*;
        [Keys, Values, Columns, Groups, Nodes, Bits, Masks, Divided, SetMasks, SetEnds]
    };
}

pub(super) struct Layout {
    pub forest: Arc<Forest>,
    /// Of the features, and of the leaves.
    pub input: ElementType,
    pub value: ElementType,
    pub interleaves: bool,
    pub walks: bool,
    pub sweeps: bool,
    /// Whether features are replaced by their ranks. Otherwise nodes hold whole thresholds.
    pub is_ranked: bool,
    /// Whether a row's columns are prepared before it is walked. Otherwise a node's column is twice its feature, plus
    /// one if a NaN goes right.
    pub is_staged: bool,
    pub leaves: Leaves,
    pub node: NodeForm,
    pub tree_lanes: usize,
    pub groups: Vec<TreeGroup>,
    pub column_lanes: usize,
    /// The deepest is last, so that a window of its size fits at the start of each.
    pub column_groups: Vec<ColumnGroup>,
    pub sets: usize,
    set_bits: usize,
    set_bounds: usize,
}

fn bits_for(greatest: usize) -> usize {
    (usize::BITS - greatest.leading_zeros()) as usize
}

/// The width, up to `most`, that divides so many into the fewest groups with the least left over.
fn even_lanes(count: usize, most: usize) -> usize {
    count.div_ceil(count.div_ceil(most).max(1)).max(1)
}

impl Layout {
    pub fn new(problem: &Problem, forest: &Arc<Forest>, algorithm: Algorithm) -> Self {
        let most_lanes = if algorithm == Algorithm::Direct { 1 } else { INTERLEAVED };
        let (trees, ranking) = (&forest.trees, &forest.ranking);
        let mut order = Vec::from_iter(0..trees.len());
        order.sort_by_key(|&tree| (trees[tree].first_output, trees[tree].depth));
        let by_output = || order.chunk_by(|&a, &b| trees[a].first_output == trees[b].first_output);
        let tree_lanes = even_lanes(by_output().map(<[_]>::len).max().unwrap_or(0), most_lanes);
        let group = |own: &[usize]| TreeGroup { trees: own.into(), depth: trees[own[own.len() - 1]].depth };
        let groups = by_output().flat_map(|same| same.chunks(tree_lanes)).map(group).collect();

        let bounds = |column: usize| ranking.columns[column].bounds.len();
        let mut columns = Vec::from_iter(0..ranking.columns.len());
        columns.sort_by_key(|&column| std::cmp::Reverse(bits_for(bounds(column))));
        let column_lanes = even_lanes(columns.len(), most_lanes);
        let group = |own: &[usize]| ColumnGroup { columns: own.into(), depth: bits_for(bounds(own[0])) };
        let sweeps = algorithm == Algorithm::BitSliced;
        let layout = Self {
            forest: forest.clone(),
            input: problem.inputs[0].ty,
            value: problem.inputs[1].ty,
            interleaves: algorithm != Algorithm::Direct,
            walks: !sweeps || problem.is_open(),
            sweeps,
            is_ranked: true,
            is_staged: true,
            leaves: Leaves::ByTree,
            node: NodeForm::default(),
            tree_lanes,
            groups,
            column_lanes,
            column_groups: columns.chunks(column_lanes).rev().map(group).collect(),
            sets: ranking.sets().count(),
            set_bits: ranking.sets().map(|(_, set)| bounds(set.column) + 1).sum(),
            set_bounds: ranking.sets().map(|(_, set)| set.ranks.len()).sum(),
        };
        layout.with_best_form()
    }

    /// The smallest, but for speed a search must not take long beside the walk that it serves.
    fn with_best_form(mut self) -> Self {
        let must_rank = self.sweeps || self.sets > 0 || self.input == F64;
        let searched: usize = self.column_groups.iter().map(|group| group.depth * self.column_lanes).sum();
        let visits = self.forest.visits();
        // So few trees look at only some of the features.
        if !must_rank && visits < self.forest.ranking.columns.len() {
            (self.is_staged, self.column_groups) = (false, Vec::new());
        }
        let may_rank = must_rank || self.is_staged && (!self.interleaves || 4 * searched <= visits);
        let fits_inline = self.forest.width == 1 && self.value == F32 && self.sets == 0;
        let mut forms = Vec::new();
        for is_ranked in [true, false].into_iter().filter(|&ranks| if ranks { may_rank } else { !must_rank }) {
            for leaves in [Leaves::ByTree, Leaves::Shared, Leaves::Inline] {
                if leaves == Leaves::ByTree || !self.sweeps && (leaves == Leaves::Shared || fits_inline) {
                    self.take_form(is_ranked, leaves);
                    forms.push((self.bytes(), is_ranked, leaves));
                }
            }
        }
        let (_, is_ranked, leaves) = forms.into_iter().min_by_key(|form| form.0).expect("leaves can lie by tree");
        self.take_form(is_ranked, leaves);
        self
    }

    fn take_form(&mut self, is_ranked: bool, leaves: Leaves) {
        (self.is_ranked, self.leaves) = (is_ranked, leaves);
        let payload = match () {
            _ if !is_ranked || leaves == Leaves::Inline => 32,
            _ if self.sets > 0 => bits_for(self.test_bits()),
            _ => bits_for(self.most_bounds().max(self.leaf_payloads() - 1)).max(1),
        };
        let (mut column, distance) = (
            bits_for(if self.is_staged { self.staged() } else { 2 * self.forest.features } - 1).max(1),
            bits_for(2 * self.most_leaves() - 2).max(1),
        );
        let words = if column + distance > 32 { 3 } else { (column + distance + payload).div_ceil(32) };
        let room = if words == 1 { 32 - payload } else { 32 } - distance;
        // Whole bytes take one instruction to get.
        column = [8, 16].into_iter().find(|bits| (column..=room).contains(bits)).unwrap_or(column);
        let (payload, start) = match words {
            1 => (Field { word: 0, shift: column, bits: payload }, column + payload),
            _ => (Field { word: words - 1, shift: 0, bits: 32 }, if words == 2 { column } else { 32 }),
        };
        let distance = Field { word: start / 32, shift: start % 32, bits: 32 - start % 32 };
        self.node = NodeForm { words, column: Field { word: 0, shift: 0, bits: column }, distance, payload };
    }

    /// Whether a node's payload is what its threshold lacks of overflowing. A greater rank that is added to it then
    /// carries into the distance above, and so gives the distance to the child that is taken.
    pub fn carries(&self) -> bool {
        self.node.words == 1 && self.sets == 0
    }

    pub fn most_leaves(&self) -> usize {
        self.forest.trees.iter().map(|tree| tree.splits.len()).max().unwrap_or(0) + 1
    }

    pub fn most_bounds(&self) -> usize {
        self.forest.ranking.columns.iter().map(|column| column.bounds.len()).max().unwrap_or(0)
    }

    pub fn most_depth(&self) -> usize {
        self.groups.iter().map(|group| group.depth).max().unwrap_or(0)
    }

    /// How many numbers a leaf's payload may be.
    fn leaf_payloads(&self) -> usize {
        if self.leaves == Leaves::Shared { self.forest.leaves + 1 } else { self.most_leaves() }
    }

    /// [`Table::Bits`] starts with so many zeros and then a one for each bound, into which thresholds and leaves point.
    pub fn zero_bits(&self) -> usize {
        self.leaf_payloads().max(self.most_bounds() + 1)
    }

    fn test_bits(&self) -> usize {
        self.zero_bits() + self.most_bounds() + self.set_bits
    }

    /// The words that a walk keeps of a row: a zero, and then one for each column.
    pub fn staged(&self) -> usize {
        1 + self.column_groups.len() * self.column_lanes
    }

    /// One for each rank of each column, those that only fill a group among them.
    pub fn rank_masks(&self) -> usize {
        self.forest.ranking.columns.iter().map(|column| column.bounds.len()).sum::<usize>() + self.staged() - 1
    }

    pub fn column_record(&self) -> usize {
        2 + self.column_lanes + if self.sweeps { self.column_lanes + 1 } else { 0 }
    }

    /// Where the roots, the first values and the sizes start in the record of a group of trees, and its length.
    pub fn group_record(&self) -> [usize; 4] {
        let mut end = 2;
        let [roots, values, sizes] = [self.walks, self.leaves == Leaves::ByTree, self.sweeps].map(|is_there| {
            let start = end;
            end += if is_there { self.tree_lanes } else { 0 };
            start
        });
        [roots, values, sizes, end]
    }

    pub fn search_depth(&self, group: &ColumnGroup) -> usize {
        if self.is_ranked { group.depth } else { 0 }
    }

    /// The type and the length of a table. Those of trees include the tree that adds nothing.
    pub fn shape(&self, table: Table) -> (ElementType, usize) {
        use ElementType::{U8, U16, U32, U64};
        let forest = &self.forest;
        let (nodes, leaves) = (forest.nodes() + 1, (forest.nodes() + forest.trees.len()) / 2 + 1);
        let only = |is_there: bool, len: usize| if is_there { len } else { 0 };
        match table {
            Table::Keys => {
                let keys = self.column_groups.iter().map(|group| self.column_lanes << self.search_depth(group));
                (if self.input == F64 { U64 } else { U32 }, keys.sum())
            }
            Table::Values => {
                let rows = if self.leaves == Leaves::Shared { forest.leaves + 1 } else { leaves };
                (self.value, only(self.leaves != Leaves::Inline, rows * forest.width))
            }
            Table::Columns => (U32, self.column_groups.len() * self.column_record()),
            Table::Groups => (U32, self.groups.len() * self.group_record()[3]),
            Table::Nodes => (U32, only(self.walks, nodes * self.node.words)),
            Table::Bits => (U32, only(self.walks && self.sets > 0, self.test_bits().div_ceil(32))),
            Table::Masks => (U16, only(self.sweeps, leaves)),
            Table::Divided => (U8, only(self.sweeps, leaves)),
            Table::SetMasks => (U16, only(self.sweeps, self.set_bounds)),
            Table::SetEnds => (U32, only(self.sweeps, self.sets + 1)),
        }
    }

    /// In bytes, where each table starts and then where the last ends.
    pub fn starts(&self) -> [usize; TABLES + 1] {
        let mut starts = [0; TABLES + 1];
        for table in Table::ALL {
            let (ty, len) = self.shape(table);
            starts[table as usize + 1] = starts[table as usize] + (len * ty.bytes()).next_multiple_of(8);
        }
        starts
    }

    pub fn bytes(&self) -> usize {
        self.starts()[TABLES]
    }

    pub fn can_sweep(&self) -> bool {
        self.is_staged && self.most_leaves() <= MOST_SWEPT_LEAVES && self.rank_masks() + self.sets <= MOST_MASKS
    }

    /// A sweep costs much the same for any rows up to a block. Fewer than these are quicker to walk.
    pub fn least_swept_rows(&self) -> usize {
        let (trees, masks) = (&self.forest.trees, self.rank_masks() + self.sets + self.set_bounds);
        let splits: usize = trees.iter().map(|tree| tree.splits.len()).sum();
        let steps: f64 = trees.iter().map(|tree| (tree.depth as f64).min(tree.mean_depth() + 4.0)).sum();
        let sweep = splits as f64 * CYCLES_PER_SWEPT_SPLIT
            + trees.len() as f64 * CYCLES_PER_SWEPT_TREE
            + masks as f64 * CYCLES_PER_MASK;
        (sweep / (steps * CYCLES_PER_STEP).max(1.0)) as usize + 2
    }
}
