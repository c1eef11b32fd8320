//! Reads some columns of narrow panels as floats.

use super::{Encoding, NarrowForm, WORD_ROW_BYTES};
use crate::place::{At, Place, Span, Start, stretches};
use modelc_ir::ElementType::{F32, I32};
use modelc_ir::{Rounding, Scaling};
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
        let (mut last_numbers, mut last_scales) = (None, None);
        let vector = |start: usize| {
            let column = first + start;
            // By way of groups of four, so that neighbouring columns are seen to be a constant apart.
            let (panel, quad) = (&column / 4 / 4 * form.panel_bytes(), &column / 4 % 4);
            let lane = &quad * 4 + &column % 4;
            let within = match form.bits() {
                _ if form.rounding.is_some() => &lane * 4,
                4 => &column % 2 * 4 + quad,
                bits => &lane * (bits / 8),
            };
            let numbers = panels.open_near(b, "right", &panel + within, &mut last_numbers);
            let scales = match form.scaling() {
                Some(_) => panels.open_near(b, "scales", panel + lane * form.scale_type().bytes(), &mut last_scales),
                None => numbers.clone(),
            };
            Columns { numbers, scales, shift: b.bind("shift", Expr::index(column / 2 % 2 * 4).convert(I32)) }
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

    /// A word of codes for each column, of weights that meet rounded activations.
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

    /// The code of one step and one column among such words.
    fn code(&self, b: &mut Builder, step: &Index, skipped: &Index) -> Expr {
        let (Start { buffer, offset }, words) = (&self.vectors[0].numbers, self.form.bits());
        let word = step / Rounding::UNIT * words + step % words;
        let code = b.load(*buffer, offset + skipped + word * WORD_ROW_BYTES + step % Rounding::UNIT / 8).convert(I32);
        let shift = Expr::index(step % 8 / 4 * 4).convert(I32);
        (if words == 4 { code.binary(Operation::Shr, shift) & 15 } else { code }).convert(F32)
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
        match self.form.scaling().filter(|_| self.form.has_offset())? {
            Scaling::Centred => Some(Expr::constant((1 << (self.form.bits() - 1)) as f32).splat(self.lanes)),
            Scaling::Shifted(ty) => Some(self.scale(b, vector, &(header + PANEL * ty.bytes()))),
        }
    }

    /// Stores all its weights as floats, a row of `to` for each step.
    pub fn widen(&self, b: &mut Builder, to: &Place) {
        let whole = Span { axis: 1, count: self.lanes, lanes: self.lanes };
        self.form.each_block(b, &mut |b, first, len| {
            let (block, last) = (self.block(b, &first, len), self.last_scales(b));
            stretches(b, "k", &len.into(), &[4, 1], &mut |b, from, count| {
                for (step, vector) in (0..count).flat_map(|n| (0..self.vectors.len()).map(move |vector| (n, vector))) {
                    let step = &first + &from + step;
                    let weights =
                        last.get(vector).into_iter().fold(block.vector(b, vector, &step), |x, scale| x * scale);
                    to.store(b, &At(vec![step, (vector * self.lanes).into()]), whole, weights);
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
        let stored = match self.reader.form.rounding {
            Some(_) => self.reader.code(b, step, &self.skipped),
            None => self.reader.stored(b, vector, &(step * self.reader.form.row_bytes() + &self.skipped)),
        };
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
