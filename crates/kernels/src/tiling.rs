//! Cuts a product into register tiles that fit it exactly, by a model of one core: two multiply-adds and two
//! loads a cycle, and four cycles before a sum can be added to again.

use crate::{NarrowForm, Tile};
use modelc_loops::{Isa, PANEL};

const LATENCY: usize = 4;
/// Accumulators that it takes to start two multiply-adds every cycle.
pub(crate) const BUSY: usize = 2 * LATENCY;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub rows: usize,
    /// Rows are evenly spaced within runs of this many.
    pub run: usize,
    pub columns: usize,
    pub depth: usize,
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

/// Whether the registers hold the tile, and so many more values.
fn fits(tile: &Tile, isa: Isa, more: usize) -> bool {
    let operands = match tile.rows {
        _ if isa.loads_early => tile.rows + tile.vectors,
        1 => 2,
        _ => tile.rows.min(tile.vectors) + 1,
    };
    // One register stays free: LLVM spills a tile that needs them all.
    tile.rows * tile.vectors + operands + more + usize::from(!isa.has_fused_multiply_add()) < isa.registers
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

    /// Every tiling that the registers can hold.
    pub fn all(extent: &Extent, isa: Isa, lanes: usize) -> impl Iterator<Item = Self> {
        let fits = move |tile: &Tile| fits(tile, isa, 0);
        let (most_rows, most_vectors) = (extent.rows.min(14), extent.columns.div_ceil(lanes).min(BUSY));
        let tiles = (1..=most_rows).flat_map(move |rows| (1..=most_vectors).map(move |vectors| Tile { rows, vectors }));
        let tilings = tiles.filter(fits).map(move |tile| Self::new(extent, tile));
        // Row addresses must stay in the general registers.
        tilings.filter(|tiling| tiling.tall > 0 && !(tiling.straddles && tiling.tile.rows > 8))
    }

    pub fn choose(extent: &Extent, isa: Isa, lanes: usize, wanted: Option<Tile>) -> Self {
        let tilings = Self::all(extent, isa, lanes);
        let rank = |tiling: &Self| if Some(tiling.tile) == wanted { 0.0 } else { tiling.cycles(extent, lanes) };
        tilings.min_by(|a, b| rank(a).total_cmp(&rank(b))).expect("one row by one vector fits")
    }

    pub fn choose_widening(extent: &Extent, isa: Isa, lanes: usize, wanted: Option<Tile>, form: NarrowForm) -> Self {
        let rank = |tiling: &Self| match Some(tiling.tile) == wanted {
            true => 0.0,
            false => tiling.cycles_with(extent, isa, lanes, Some(form)),
        };
        Self::all(extent, isa, lanes).min_by(|a, b| rank(a).total_cmp(&rank(b))).expect("one row by one vector fits")
    }

    /// Every tile widens narrow weights again, so tall ones win. Infinite if the registers cannot hold the scales too.
    pub fn cycles_with(&self, extent: &Extent, isa: Isa, lanes: usize, narrow: Option<NarrowForm>) -> f64 {
        let widening = |form: NarrowForm| match fits(&self.tile, isa, form.registers(self.tile.vectors)) {
            true => (form.instructions() * extent.columns.div_ceil(lanes) * extent.depth * self.count()) as f64 / 2.0,
            false => f64::INFINITY,
        };
        self.cycles(extent, lanes) + narrow.map_or(0.0, widening)
    }

    pub fn count(&self) -> usize {
        self.tall + self.short
    }

    pub fn cycles(&self, extent: &Extent, lanes: usize) -> f64 {
        let tile = |rows: usize, vectors: usize| {
            let (sums, loads) = ((rows * vectors) as f64, (rows + vectors) as f64);
            let waiting = if rows * vectors * 2 <= BUSY { LATENCY as f64 / 2.0 } else { LATENCY as f64 };
            // Even when they are not the limit, loads and a nearly full pipeline cost a little.
            let step = (sums / 2.0).max(loads / 2.0).max(waiting) + 0.03 * rows as f64 + 0.1 * vectors as f64 + 0.3;
            let addresses = if self.straddles { 5.0 * rows as f64 } else { 0.0 };
            if rows * vectors == 0 { 0.0 } else { step * extent.depth as f64 + 12.0 + sums + addresses }
        };
        let column = |vectors| {
            self.tall as f64 * tile(self.tile.rows, vectors) + self.short as f64 * tile(self.short_rows, vectors)
        };
        let (width, vectors) = (self.tile.vectors * lanes, extent.columns.div_ceil(lanes));
        let splits_panels = !width.is_multiple_of(PANEL) && width < extent.columns && lanes > 1;
        let total =
            (vectors / self.tile.vectors) as f64 * column(self.tile.vectors) + column(vectors % self.tile.vectors);
        let unevenly = splits_panels && !PANEL.is_multiple_of(width) || lanes == 1 && !PANEL.is_multiple_of(width);
        total * if unevenly { 1.06 } else { 1.0 }
    }
}
