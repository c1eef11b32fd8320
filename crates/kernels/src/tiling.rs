//! Cuts a product into register tiles that fit it exactly, by a model of one core: two multiply-adds and two
//! loads a cycle, and four cycles before a sum can be added to again.

use crate::{NarrowForm, Tile};
use modelc_ir::ElementType::{I16, I32};
use modelc_ir::Rounding;
use modelc_loops::isa::{Class, Multiply};
use modelc_loops::{Isa, Operation, PANEL};

const LATENCY: usize = 4;
/// Accumulators that it takes to start two multiply-adds every cycle.
pub(crate) const BUSY: usize = 2 * LATENCY;
/// A number of rows that favours no height.
const EVEN_ROWS: usize = 2520;

/// What a tile multiplies.
#[derive(Clone, Copy)]
pub(crate) enum Operands {
    Plain,
    /// Every tile widens the weights again, so tall ones win.
    Widened(NarrowForm),
    /// Words of four bytes. Without a dot product, they are multiplied one by one.
    Integers(Option<&'static Multiply>),
    /// Activations that were rounded to bytes. A step is then one element of the depth, as for floats.
    Rounded(ByteDot, Rounding),
}

/// How an instruction set multiplies signed bytes by the codes of weights.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ByteDot {
    /// Two products are summed in 16 bits.
    Shorts,
    /// Four in 32 bits, with codes that are unsigned.
    Unsigned,
    Signed,
    /// The same, with codes that were unpacked beforehand.
    Unpacked,
    /// Two rows by two columns at once, also with unpacked codes.
    Matrices,
    /// Four in 32 bits, with codes of at most seven bits.
    Small,
    /// The bytes are widened first.
    Pairs,
    Scalars,
}

impl ByteDot {
    /// For codes of so many bits. Unpacking them pays if many rows share them.
    pub fn of(isa: Isa, bits: usize, may_unpack: bool) -> Self {
        match isa.multiply(I32).filter(|_| isa.class == Class::Host) {
            None => Self::Scalars,
            Some(_) if isa.multiply(I16).is_some() => Self::Shorts,
            Some(_) if bits < 8 && isa.multiplies_by(Operation::DotSmall) => Self::Small,
            Some(dot) if dot.takes_pairs() => Self::Pairs,
            Some(dot) if dot.takes_unsigned() => Self::Unsigned,
            Some(_) if may_unpack && isa.multiplies_by(Operation::DotMatrix) => Self::Matrices,
            Some(_) if may_unpack && isa.multiplies_by(Operation::DotLane) => Self::Unpacked,
            Some(_) => Self::Signed,
        }
    }

    pub fn unpacks(self) -> bool {
        matches!(self, Self::Unpacked | Self::Matrices)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Tiler {
    pub isa: Isa,
    pub lanes: usize,
    pub operands: Operands,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub rows: usize,
    /// Rows are evenly spaced within runs of this many.
    pub run: usize,
    pub columns: usize,
    pub depth: usize,
    pub tallest: usize,
}

impl Extent {
    pub fn new(rows: usize, columns: usize, depth: usize) -> Self {
        Self { rows, run: rows, columns, depth, tallest: 14 }
    }

    /// For any number of rows up to its own, in tiles of at most so many.
    pub fn open(self, tallest: usize) -> Self {
        let rows = if self.rows > tallest { EVEN_ROWS } else { self.rows };
        Self { rows, run: rows, tallest, ..self }
    }
}

/// First `tall` tiles of `tile.rows` rows, then `short` ones of `short_rows`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub tile: Tile,
    pub tall: usize,
    pub short_rows: usize,
    pub short: usize,
    /// A tile may cross from one run of rows into the next, so each of its rows needs its own address.
    pub straddles: bool,
}

impl Tiling {
    /// Rather than one stub at the end, several tiles lose a row.
    fn new(extent: &Extent, tile: Tile) -> Self {
        let count = extent.rows.div_ceil(tile.rows);
        let spare = count * tile.rows - extent.rows;
        let (short, short_rows) = if spare <= count { (spare, tile.rows - 1) } else { (1, tile.rows - spare) };
        let straddles = extent.run != extent.rows && !extent.run.is_multiple_of(tile.rows);
        Self { tile, tall: count - short, short_rows, short, straddles }
    }

    pub fn count(&self) -> usize {
        self.tall + self.short
    }
}

impl Tiler {
    /// Whether the registers hold the tile.
    fn fits(&self, Tile { rows, vectors }: Tile) -> bool {
        let isa = self.isa;
        let operands = match rows {
            _ if isa.loads_early => rows + vectors,
            1 => 2,
            _ => rows.min(vectors) + 1,
        };
        // One register stays free: LLVM spills a tile that needs them all.
        let of_floats = operands + usize::from(!isa.has_fused_multiply_add()) + if isa.is_jitted { 4 } else { 1 };
        let beside_sums = match (self.operands, &isa.assembly) {
            (Operands::Plain, _) => of_floats,
            (Operands::Widened(form), _) => of_floats + form.registers(vectors),
            (Operands::Rounded(ByteDot::Scalars, _), _) => return rows * vectors <= 2,
            // One row streams its weights, which are then fetched a panel at a time.
            (Operands::Rounded(..), _) if vectors * self.lanes > PANEL && rows == 1 => return false,
            (Operands::Rounded(ByteDot::Shorts, Rounding { together: 4, .. }), _) => 2 * vectors + 5,
            (Operands::Rounded(ByteDot::Pairs, _), _) => 3 * vectors + 5,
            (Operands::Rounded(ByteDot::Unpacked, _), _) => of_floats + 2,
            (Operands::Rounded(ByteDot::Matrices, _), _) => rows % 2 * vectors + 2 * rows + 4,
            (Operands::Rounded(..), _) => 2 * vectors + 4 + if isa.loads_early { rows } else { 0 },
            (Operands::Integers(None), _) => return rows <= 2 && rows * vectors <= 4,
            (Operands::Integers(_), Some(assembly)) => return assembly.tiles.contains(&(rows, vectors)),
            (Operands::Integers(Some(dot)), _) if dot.takes_pairs() => 2 * vectors + 4,
            (Operands::Integers(Some(dot)), _) if dot.sum == I16 => vectors + 4,
            (Operands::Integers(_), _) if isa.loads_early => vectors + rows + 4,
            (Operands::Integers(_), _) => vectors + 2,
        };
        rows * vectors + beside_sums <= isa.registers
    }

    /// The cycles for one step of the reduction. For integers, the instructions for a word, where they are the limit.
    pub fn step(&self, tile: Tile) -> f64 {
        let (rows, vectors) = (tile.rows as f64, tile.vectors as f64);
        let (sums, loads) = (rows * vectors, rows + vectors);
        let waiting = if tile.rows * tile.vectors * 2 <= BUSY { LATENCY as f64 / 2.0 } else { LATENCY as f64 };
        // Even when they are not the limit, loads and a nearly full pipeline cost a little.
        let of_floats = (sums / 2.0).max(loads / 2.0).max(waiting) + 0.03 * rows + 0.1 * vectors + 0.3;
        match self.operands {
            Operands::Plain => of_floats,
            Operands::Widened(form) => of_floats + form.instructions() as f64 * vectors / 2.0,
            Operands::Rounded(ByteDot::Matrices, _) => {
                let products = (tile.rows.div_ceil(2) * tile.vectors) as f64;
                (products.max(2.0 * vectors).max(waiting) + 0.25 * rows + 0.4 * vectors + 0.5) / 4.0
            }
            Operands::Rounded(..) => (sums.max(rows).max(waiting) + 0.4 * loads + 0.5) / 4.0,
            Operands::Integers(None) => 4.0 * (sums + loads),
            Operands::Integers(Some(dot)) => match (dot.k, dot.instructions as f64 * sums) {
                _ if dot.sum == I16 => 3.0 * sums + 0.6 * loads + 1.0,
                (2, products) if self.lanes == 1 => 2.0 * products + rows + 2.0 * vectors + 1.0,
                (2, products) => 2.0 * products + 0.6 * rows + 3.0 * vectors + 1.0,
                // Each accumulator waits five cycles for its last sum.
                (4, _) if dot.instructions == 1 => sums.max(loads).max(10.0) + 0.2 * loads + 0.5,
                (k, products) => (products + loads) / (k / 4) as f64,
            },
        }
    }

    /// Every tile up to this one that the registers can hold.
    pub fn tiles(self, most: Tile) -> impl Iterator<Item = Tile> {
        let tiles = (1..=most.rows).flat_map(move |rows| (1..=most.vectors).map(move |vectors| Tile { rows, vectors }));
        tiles.filter(move |&tile| self.fits(tile))
    }

    pub fn all(self, extent: &Extent) -> impl Iterator<Item = Tiling> {
        let most =
            Tile { rows: extent.rows.min(extent.tallest), vectors: extent.columns.div_ceil(self.lanes).min(BUSY) };
        let tilings = self.tiles(most).map(|tile| Tiling::new(extent, tile));
        // Row addresses must stay in the general registers.
        tilings.filter(|tiling| tiling.tall > 0 && !(tiling.straddles && tiling.tile.rows > 8))
    }

    /// With the wanted tile if that suits the product, and else the quickest.
    pub fn choose(self, extent: &Extent, wanted: Option<Tile>) -> Tiling {
        let rank = |tiling: &Tiling| if Some(tiling.tile) == wanted { 0.0 } else { self.cycles(extent, tiling) };
        self.all(extent).min_by(|a, b| rank(a).total_cmp(&rank(b))).expect("one row by one vector fits")
    }

    pub fn cycles(&self, extent: &Extent, tiling: &Tiling) -> f64 {
        let (&Tiling { tile, tall, short_rows, short, straddles }, lanes) = (tiling, self.lanes);
        let of_tile = |rows: usize, vectors: usize| match rows * vectors {
            0 => 0.0,
            sums => {
                let addresses = if straddles { 5.0 * rows as f64 } else { 0.0 };
                self.step(Tile { rows, vectors }) * extent.depth as f64 + 12.0 + sums as f64 + addresses
            }
        };
        let column = |vectors| tall as f64 * of_tile(tile.rows, vectors) + short as f64 * of_tile(short_rows, vectors);
        let (width, vectors) = (tile.vectors * lanes, extent.columns.div_ceil(lanes));
        let splits_panels = !width.is_multiple_of(PANEL) && width < extent.columns && lanes > 1;
        let total = (vectors / tile.vectors) as f64 * column(tile.vectors) + column(vectors % tile.vectors);
        let unevenly = splits_panels && !PANEL.is_multiple_of(width) || lanes == 1 && !PANEL.is_multiple_of(width);
        total * if unevenly { 1.06 } else { 1.0 }
    }
}
