//! Writes narrow panels. Plain loops over slices: build scripts run this unoptimised.

use super::NarrowForm;
use super::words::{Field, UNIT_WORDS, WORD_ROW_BYTES, fields};
use modelc_ir::{ElementType, Levels, Narrow, Rounding, Tensor, block_of, piece_dims};
use modelc_loops::PANEL;

/// Each panel is the position in `source` of its first element, and its width. `rows` are counted from there, and
/// columns lie `apart`.
pub(crate) fn pack(
    form: &NarrowForm,
    source: &Tensor,
    panels: &[(isize, usize)],
    rows: &[isize],
    apart: isize,
) -> Tensor {
    let mut packed = vec![0; panels.len() * form.panel_bytes()];
    let panels = panels.iter().zip(packed.chunks_mut(form.panel_bytes()));
    match source.narrow().expect("a form comes from narrow weights") {
        Narrow::Half(halves) => {
            let halves = halves.plain();
            for (&(first, width), panel) in panels {
                for (row, to) in rows.iter().zip(panel.chunks_mut(form.row_bytes())) {
                    write_halves(halves.bytes(), (first + row, apart, width), to);
                }
            }
        }
        Narrow::Levels(levels) => {
            let packer = Packer::new(form, levels, rows);
            panels.for_each(|(&(first, width), to)| packer.panel(first as usize, (apart as usize, width), to));
        }
    }
    Tensor::from_bytes(form.element(), [packed.len()], packed).expect("bytes are elements")
}

fn write_halves(source: &[u8], (mut from, apart, width): (isize, isize, usize), to: &mut [u8]) {
    let mut lane = 0;
    while lane < width {
        (to[2 * lane], to[2 * lane + 1]) = (source[2 * from as usize], source[2 * from as usize + 1]);
        (from, lane) = (from + apart, lane + 1);
    }
}

struct Packer<'a> {
    form: &'a NarrowForm,
    levels: &'a Levels,
    rows: &'a [isize],
    /// For each word of a unit, the steps of its bytes and where they go.
    words: Vec<([usize; 4], Vec<Field>)>,
}

impl<'a> Packer<'a> {
    fn new(form: &'a NarrowForm, levels: &'a Levels, rows: &'a [isize]) -> Self {
        let steps =
            |word: usize| [0, 1, 2, 3].map(|byte| form.step_in_unit(&word.into(), &byte.into()).constant as usize);
        let words = (0..UNIT_WORDS).map(|word| (steps(word), fields(form.bits(), word))).collect();
        Self { form, levels, rows, words }
    }

    /// A panel is a box of the source, and only that is read.
    fn panel(&self, first: usize, (apart, width): (usize, usize), to: &mut [u8]) {
        let Self { form, levels, rows, .. } = *self;
        let (dims, last) = (levels.dims(), first + rows[rows.len() - 1] as usize + (width - 1) * apart);
        let along = |axis: usize| {
            let [start, end] = [first, last].map(|at| at / dims[axis + 1..].iter().product::<usize>() % dims[axis]);
            start..end + 1
        };
        let piece: Vec<_> = (0..dims.len()).map(along).collect();
        let (codes, blocks, ones) = (levels.codes().piece(&piece), levels.covering(&piece), vec![1; dims.len()]);
        let factors: Vec<_> = levels.factors().iter().map(|factor| factor.piece(&blocks)).collect();
        let (grid, code_at) = (piece_dims(&blocks), |offset: usize| block_of(offset, dims, &ones, codes.dims()));
        let block_at = |offset: usize| block_of(first + offset, dims, levels.block(), &grid);
        let (corner, per_scale) = (block_at(0), form.block / levels.scaling().blocks());
        let columns: Vec<_> = (0..width).map(|lane| block_at(lane * apart) - corner).collect();
        let block_bytes = form.block * form.row_bytes() + form.scaling_bytes();
        for (rows, block) in rows.chunks(form.block).zip(to.chunks_mut(block_bytes)) {
            let (numbers, header) = block.split_at_mut(rows.len() * form.row_bytes());
            let starts: Vec<_> = rows.iter().map(|&row| code_at(row as usize)).collect();
            let write = if form.is_in_words() { Self::write_words } else { Self::write_rows };
            write(self, codes.bytes(), &starts, (code_at(apart), width), numbers);
            let starts: Vec<_> = rows.iter().step_by(per_scale).map(|&row| block_at(row as usize) - corner).collect();
            self.write_header(&factors, &starts, &columns, header);
        }
    }

    fn write_rows(&self, codes: &[u8], starts: &[usize], (apart, width): (usize, usize), to: &mut [u8]) {
        let (bits, sign) = (self.form.bits(), if self.form.element() == ElementType::I8 { 0x80 } else { 0 });
        for (&start, to) in starts.iter().zip(to.chunks_mut(self.form.row_bytes())) {
            let (mut at, mut lane) = (start, 0);
            while lane < width {
                match bits {
                    8 => to[lane] = codes[at] ^ sign,
                    _ => to[(lane & 1) << 2 | lane >> 2] |= codes[at] << ((lane & 2) << 1),
                }
                (at, lane) = (at + apart, lane + 1);
            }
        }
    }

    fn write_words(&self, codes: &[u8], starts: &[usize], (apart, width): (usize, usize), to: &mut [u8]) {
        for (starts, to) in starts.chunks(Rounding::UNIT).zip(to.chunks_mut(self.form.bits() * WORD_ROW_BYTES)) {
            let to = to.as_chunks_mut::<4>().0;
            for (steps, fields) in &self.words {
                let [a, b, c, d] = steps.map(|step| starts[step]);
                for &Field { row, shift, mask } in fields {
                    let (to, mut at, mut lane) = (&mut to[row * PANEL..], 0, 0);
                    while lane < width {
                        let word = u32::from_le_bytes([codes[a + at], codes[b + at], codes[c + at], codes[d + at]]);
                        to[lane] = (u32::from_le_bytes(to[lane]) | (word & mask) << shift).to_le_bytes();
                        (at, lane) = (at + apart, lane + 1);
                    }
                }
            }
        }
    }

    /// The factors of a block of a column are at one of the `starts` plus one of the `columns`.
    fn write_header(&self, factors: &[Tensor], starts: &[usize], columns: &[usize], to: &mut [u8]) {
        let (halves, size) = (self.form.half_scaling(), self.form.scale_type().bytes());
        let (floats, multipliers) = factors.split_at(halves.map_or(factors.len(), |halves| halves.halves()));
        let (to, to_multipliers) = to.split_at_mut(floats.len() * PANEL * size);
        for (from, to) in floats.iter().map(Tensor::bytes).zip(to.chunks_mut(PANEL * size)) {
            for (column, to) in columns.iter().zip(to.chunks_mut(size)) {
                to.copy_from_slice(&from[(starts[0] + column) * size..][..size]);
            }
        }
        let bits = halves.map_or(0, |halves| halves.multiplier_bits);
        let runs = starts.iter().flat_map(|&start| multipliers.iter().map(move |all| &all.bytes()[start..]));
        for (number, from) in runs.enumerate() {
            let to = &mut to_multipliers[number * bits / 8 * PANEL..];
            to.iter_mut().zip(columns).for_each(|(to, &column)| *to |= from[column] << (number * bits % 8));
        }
    }
}
