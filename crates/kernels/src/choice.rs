//! What can be chosen for a problem: its algorithm and its register tile.

use modelc_loops::Isa;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Optimize {
    #[default]
    Speed,
    /// Small code, and weights that are never enlarged.
    Size,
}

/// It decides how weights are packed, so it is the same for every instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Algorithm {
    #[default]
    Direct,
    /// Minimal filtering, with this many output rows and columns to a tile.
    Winograd { tile: [usize; 2] },
    /// A forest's trees are walked several at a time, where `Direct` takes one.
    Interleaved,
    /// A forest's rows go through each split together, as the bits of a vector.
    BitSliced,
}

/// The accumulators of a product: rows by vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tile {
    pub rows: usize,
    pub vectors: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Choice {
    pub algorithm: Algorithm,
    /// Overrules the cost model for one instruction set.
    pub tile: Option<(Isa, Tile)>,
}
