//! Writes narrow panels. Plain loops over slices: build scripts run this unoptimised.

use super::{NarrowForm, WORD_ROW_BYTES};
use modelc_ir::{ElementType, Narrow, Rounding, Tensor};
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
    let narrow = source.narrow().expect("a form comes from narrow weights");
    let (codes, factors) = match narrow {
        Narrow::Half(halves) => (halves.plain().bytes().clone(), Vec::new()),
        Narrow::Levels(levels) => (levels.stored().0.clone(), levels.stored().1.map(|all| &all.bytes()[..]).collect()),
    };
    let (codes, size) = (&codes[..], form.scale_type().bytes());
    let mut packed = vec![0; panels.len() * form.panel_bytes()];
    let block_bytes = form.block * form.row_bytes() + form.scaling_bytes();
    for (&(first, width), panel) in panels.iter().zip(packed.chunks_mut(form.panel_bytes())) {
        for (rows, block) in rows.chunks(form.block).zip(panel.chunks_mut(block_bytes)) {
            let (numbers, scaling) = block.split_at_mut(rows.len() * form.row_bytes());
            for (step, row) in rows.iter().enumerate() {
                write_row(form, codes, (first + row, apart, width), step, numbers);
            }
            let Narrow::Levels(levels) = narrow else { continue };
            for lane in 0..width {
                let block = levels.block_of((first + rows[0] + lane as isize * apart) as usize);
                for (number, from) in factors.iter().enumerate() {
                    scaling[(number * PANEL + lane) * size..][..size].copy_from_slice(&from[block * size..][..size]);
                }
            }
        }
    }
    Tensor::from_bytes(form.element(), [packed.len()], packed).expect("bytes are elements")
}

/// One step of a block, from so many elements of the source that lie `apart`.
fn write_row(
    form: &NarrowForm,
    source: &[u8],
    (mut from, apart, width): (isize, isize, usize),
    step: usize,
    to: &mut [u8],
) {
    let (bits, sign, mut lane) = (form.bits(), if form.element() == ElementType::I8 { 0x80 } else { 0 }, 0);
    // A unit has as many words as a code has bits.
    let (is_in_words, words) = (form.rounding.is_some(), bits);
    let (unit, word, byte) = (step / Rounding::UNIT, step % 8, step % Rounding::UNIT / 8);
    let start =
        if is_in_words { (unit * words + word % words) * WORD_ROW_BYTES + byte } else { step * form.row_bytes() };
    let to = &mut to[start..];
    while lane < width {
        let at = from as usize;
        match bits {
            16 => (to[2 * lane], to[2 * lane + 1]) = (source[2 * at], source[2 * at + 1]),
            8 if is_in_words => to[4 * lane] = source[at],
            8 => to[lane] = source[at] ^ sign,
            _ if is_in_words => to[4 * lane] |= (source[at >> 1] >> ((at & 1) << 2) & 15) << (word & 4),
            _ => to[(lane & 1) << 2 | lane >> 2] |= (source[at >> 1] >> ((at & 1) << 2) & 15) << ((lane & 2) << 1),
        }
        (from, lane) = (from + apart, lane + 1);
    }
}
