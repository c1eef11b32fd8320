//! Reads some columns of narrow panels as floats.

use super::words::{Field, fields};
use super::{Encoding, NarrowForm, WORD_ROW_BYTES};
use crate::bytes::repeat;
use crate::place::{At, Place, Span, Start, stretches};
use modelc_ir::ElementType::{F32, I32};
use modelc_ir::Rounding;
use modelc_loops::{Builder, Expr, Index, Operation, PANEL, Type};

pub(crate) struct Reader {
    pub(super) form: NarrowForm,
    lanes: usize,
    vectors: Vec<Columns>,
}

/// Where one vector's numbers are in the first row of its panel, and where its scales would be if they came first.
struct Columns {
    numbers: Start,
    scales: Start,
    multipliers: Start,
    /// For a scalar nibble: how far up its byte it lies.
    shift: Expr,
}

/// A block that is being read.
pub(crate) struct Block<'a> {
    reader: &'a Reader,
    /// The bytes of scales that lie before its rows.
    skipped: Index,
    /// For each vector, what its stored numbers are multiplied by and what is then added.
    factors: Vec<(Expr, Option<Expr>)>,
}

impl Reader {
    /// For the vectors that cover `count` columns from `first` on. Panels are whole, so every vector is.
    pub fn new(b: &mut Builder, form: NarrowForm, panels: &Place, first: &Index, count: usize, lanes: usize) -> Self {
        let (mut last_numbers, mut last_scales, mut last_multipliers) = (None, None, None);
        let vector = |start: usize| {
            let column = first + start;
            // By way of groups of four, so that neighbouring columns are seen to be a constant apart.
            let (panel, quad) = (&column / 4 / 4 * form.panel_bytes(), &column / 4 % 4);
            let lane = &quad * 4 + &column % 4;
            let within = match form.bits() {
                _ if form.is_in_words() => &lane * 4,
                4 => &column % 2 * 4 + quad,
                bits => &lane * (bits / 8),
            };
            let numbers = panels.open_near(b, "right", &panel + within, &mut last_numbers);
            let scales = match form.scaling() {
                Some(_) => panels.open_near(b, "scales", &panel + &lane * form.scale_type().bytes(), &mut last_scales),
                None => numbers.clone(),
            };
            let multipliers = match form.half_scaling().filter(|halves| halves.multiplier_bits > 0) {
                Some(_) => panels.open_near(b, "multipliers", panel + lane, &mut last_multipliers),
                None => scales.clone(),
            };
            let shift = b.bind("shift", Expr::index(column / 2 % 2 * 4).convert(I32));
            Columns { numbers, scales, multipliers, shift }
        };
        Self { form, lanes, vectors: (0..count).step_by(lanes).map(vector).collect() }
    }

    /// The steps of a block, if there are several blocks.
    pub fn block_len(&self) -> Option<usize> {
        (self.form.blocks() > 1).then_some(self.form.block)
    }

    /// The block that holds `len` steps from `first` on. If there are several, that is all of it.
    pub fn block(&self, b: &mut Builder, first: &Index, len: usize) -> Block<'_> {
        let (skipped, header) = self.locate(first, len);
        let scaled = self.form.scaling().is_some() && !self.form.scales_last();
        let factor = |vector: usize| {
            let scale = self.scale(b, vector, &header);
            let scale = b.bind("scale", scale);
            let offset = self.zero_point(b, vector, &header).map(|zero| b.bind("offset", -zero * &scale));
            (b.bind("step", self.in_place(scale)), offset)
        };
        Block { reader: self, skipped, factors: (0..self.vectors.len()).filter(|_| scaled).map(factor).collect() }
    }

    /// Applies to the sums of a tile, row by row, what [`Block::vector`] left out.
    pub fn finish(&self, b: &mut Builder, sums: Vec<Expr>) -> Vec<Expr> {
        let scales = self.last_scales(b);
        if scales.is_empty() {
            sums
        } else {
            sums.into_iter().zip(scales.iter().cycle()).map(|(sum, scale)| sum * scale).collect()
        }
    }

    /// What each vector's sums are multiplied by, if anything.
    pub fn last_scales(&self, b: &mut Builder) -> Vec<Expr> {
        let (_, header) = self.locate(&Index::ZERO, self.form.depth);
        let scale = |vector| {
            let scale = self.scale(b, vector, &header);
            b.bind("scale", scale)
        };
        (0..self.vectors.len()).filter(|_| self.form.scales_last()).map(scale).collect()
    }

    /// The bytes of scales before a block, and where its own are.
    pub(crate) fn locate(&self, first: &Index, len: usize) -> (Index, Index) {
        let form = &self.form;
        match self.block_len() {
            None => (Index::ZERO, (form.depth * form.row_bytes()).into()),
            Some(block) => {
                let skipped = first / block * form.scaling_bytes();
                (skipped.clone(), (first + len) * form.row_bytes() + skipped)
            }
        }
    }

    /// The numbers of the row that is so many bytes into the panel, as they are stored.
    pub(crate) fn stored(&self, b: &mut Builder, vector: usize, row: &Index) -> Expr {
        let Columns { numbers: Start { buffer, offset }, shift, .. } = &self.vectors[vector];
        let (at, lanes) = (offset + row, self.lanes);
        match self.form.encoding {
            Encoding::Half(ty) => b.load_as(*buffer, at, ty, lanes),
            Encoding::Levels { bits: 8, .. } => b.load_lanes(*buffer, at, 1, lanes, lanes).convert(F32),
            Encoding::Levels { .. } if lanes > 1 => b.load_nibbles(*buffer, at, lanes),
            Encoding::Levels { .. } => {
                let byte = b.load(*buffer, at).convert(I32);
                let is_low = shift.as_constant().is_some_and(|shift| shift.bits() == 0);
                (if is_low { byte } else { byte.binary(Operation::Shr, shift) } & 15).convert(F32)
            }
        }
    }

    /// A word of codes for each column, as it is stored.
    pub(crate) fn words(&self, b: &mut Builder, vector: usize, row: &Index) -> Expr {
        let Start { buffer, offset } = &self.vectors[vector].numbers;
        match self.lanes {
            1 => {
                let bytes = [0, 1, 2, 3].map(|n| b.load(*buffer, offset + row + n).convert(I32).shift_left(8 * n));
                bytes.into_iter().reduce(|word, byte| word | byte).expect("a word has bytes")
            }
            lanes => b.load_words(*buffer, offset + row, lanes),
        }
    }

    /// One of the eight words of the unit that is so many bytes into the panel, with a code in each byte.
    pub(crate) fn codes(&self, b: &mut Builder, vector: usize, unit: &Index, word: usize) -> Expr {
        let bits = |Field { row, shift, mask }| {
            let stored = self.words(b, vector, &(unit + row * WORD_ROW_BYTES));
            let moved = if shift == 0 { stored } else { stored.shift_right(shift) };
            if mask == u32::MAX { moved } else { moved & i64::from(mask) }
        };
        let codes = fields(self.form.bits(), word).into_iter().map(bits).reduce(|codes, more| codes | more);
        b.bind("codes", codes.expect("a code has bits"))
    }

    /// Divides by the powers of sixteen that a vector of nibbles comes with.
    pub(crate) fn in_place(&self, value: Expr) -> Expr {
        if self.form.bits() != 4 || self.lanes == 1 {
            return value;
        }
        let powers = (0..self.lanes).map(|lane| Expr::constant(1.0 / (1u32 << (lane / 2 * 4)) as f32));
        value * Expr::apply(Operation::Pack, Type { element: F32, lanes: self.lanes }, powers)
    }

    pub(crate) fn scale(&self, b: &mut Builder, vector: usize, header: &Index) -> Expr {
        let Start { buffer, offset } = &self.vectors[vector].scales;
        b.load_as(*buffer, offset + header, self.form.scale_type(), self.lanes)
    }

    /// None if it is zero.
    pub(crate) fn zero_point(&self, b: &mut Builder, vector: usize, header: &Index) -> Option<Expr> {
        (self.form.has_offset() && !self.form.has_minimum()).then(|| match self.form.centre() {
            Some(centre) => Expr::constant(centre).splat(self.lanes),
            None => self.scale(b, vector, &(header + PANEL * self.form.scale_type().bytes())),
        })
    }

    /// The scale of a part of a block of words, which is counted from the block's first, and its minimum if it has one.
    pub(crate) fn line(&self, b: &mut Builder, vector: usize, header: &Index, part: &Index) -> (Expr, Option<Expr>) {
        let mut factor = |name: &str, number: usize| {
            let stored = self.scale(b, vector, &(header + number * PANEL * self.form.scale_type().bytes()));
            let value = self.multiplier(b, vector, header, (part, number)).into_iter().fold(stored, |x, by| x * by);
            b.bind(name, value)
        };
        (factor("step", 0), self.form.has_minimum().then(|| factor("minimum", 1)))
    }

    fn multiplier(
        &self,
        b: &mut Builder,
        vector: usize,
        header: &Index,
        (part, number): (&Index, usize),
    ) -> Option<Expr> {
        let halves = self.form.half_scaling().filter(|halves| halves.multiplier_bits > 0)?;
        let (Start { buffer, offset }, bits) = (&self.vectors[vector].multipliers, halves.multiplier_bits);
        let row = part * halves.multiplier_bytes() + 2 * halves.halves() + number * bits / 8;
        let byte = b.load_lanes(*buffer, offset + header + row * PANEL, 1, self.lanes, self.lanes).convert(I32);
        let multiplier = match (bits, number) {
            (8, _) if halves.has_minimum => byte,
            (8, _) => byte - 128,
            (_, 0) => byte & 15,
            _ => byte.shift_right(4),
        };
        Some(multiplier.convert(F32))
    }

    /// Gives the body each step and each vector of weights that are in words, as floats.
    pub(crate) fn each_in_words(&self, b: &mut Builder, body: &mut dyn FnMut(&mut Builder, Index, usize, Expr)) {
        let (form, parts) = (&self.form, self.form.parts());
        form.each_block(b, &mut |b, first, len| {
            let (skipped, header) = self.locate(&first, len);
            b.serial("unit", len / Rounding::UNIT, |b, unit| {
                let first = &first + &unit * Rounding::UNIT;
                let start = &first * form.row_bytes() + &skipped;
                for (vector, part) in (0..self.vectors()).flat_map(|v| (0..parts).map(move |part| (v, part))) {
                    let (scale, minimum) = self.line(b, vector, &header, &(&unit * parts + part));
                    let offset = minimum.or_else(|| Some(-self.zero_point(b, vector, &header)? * &scale));
                    let offset = b.bind("offset", offset.expect("the codes are unsigned"));
                    for word in form.words_of(part) {
                        let codes = self.codes(b, vector, &start, word);
                        repeat(b, "byte", 4, if self.lanes == 1 { 1 } else { 4 }, &mut |b, byte| {
                            let code = match byte.as_constant() {
                                Some(0) => codes.clone(),
                                Some(byte) => codes.shift_right(8 * byte as usize),
                                None => codes.binary(Operation::Shr, Expr::index(&byte * 8).convert(I32)),
                            };
                            let weight = (code & 0xff).convert(F32).mul_add(&scale, &offset);
                            body(b, &first + form.step_in_unit(&word.into(), &byte), vector, weight);
                        });
                    }
                }
            });
        });
    }

    /// Stores all its weights as floats, a row of `to` for each step.
    pub fn widen(&self, b: &mut Builder, to: &Place) {
        let whole = Span { axis: 1, count: self.lanes, lanes: self.lanes };
        let mut store = |b: &mut Builder, step: Index, vector: usize, weights: Expr| {
            to.store(b, &At(vec![step, (vector * self.lanes).into()]), whole, weights);
        };
        if self.form.is_in_words() {
            return self.each_in_words(b, &mut store);
        }
        self.form.each_block(b, &mut |b, first, len| {
            let (block, last) = (self.block(b, &first, len), self.last_scales(b));
            stretches(b, "k", &len.into(), &[4, 1], &mut |b, from, count| {
                for (step, vector) in (0..count).flat_map(|n| (0..self.vectors.len()).map(move |vector| (n, vector))) {
                    let step = &first + &from + step;
                    let weights =
                        last.get(vector).into_iter().fold(block.vector(b, vector, &step), |x, scale| x * scale);
                    store(b, step, vector, weights);
                }
            });
        });
    }

    pub fn vectors(&self) -> usize {
        self.vectors.len()
    }

    /// Fetches the line so many bytes from the start of the first panel.
    pub(crate) fn prefetch(&self, b: &mut Builder, ahead: Index) {
        let Start { buffer, offset } = &self.vectors[0].numbers;
        b.prefetch(*buffer, offset + ahead);
    }
}

impl Block<'_> {
    /// The weights of one step of the reduction, but for what [`Reader::finish`] applies.
    pub fn vector(&self, b: &mut Builder, vector: usize, step: &Index) -> Expr {
        let stored = self.reader.stored(b, vector, &(step * self.reader.form.row_bytes() + &self.skipped));
        match self.factors.get(vector) {
            None => stored,
            Some((scale, None)) => stored * scale,
            Some((scale, Some(offset))) => stored.mul_add(scale, offset),
        }
    }
}

impl NarrowForm {
    /// Loops over the blocks. The body gets the first step and the length of each.
    pub(crate) fn each_block(&self, b: &mut Builder, body: &mut dyn FnMut(&mut Builder, Index, usize)) {
        let rest = self.depth % self.block;
        b.reduction("block", self.depth / self.block, |b, n| body(b, n * self.block, self.block));
        if rest > 0 {
            body(b, (self.depth - rest).into(), rest);
        }
    }
}
