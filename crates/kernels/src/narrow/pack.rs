//! Writes narrow panels. Plain loops over slices: build scripts run this unoptimised.

use super::NarrowForm;
use crate::pack::PANEL;
use modelc_ir::{ElementType, Levels, Narrow, Scaling, Tensor};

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
    let mut packed = vec![0; panels.len() * form.panel_bytes()];
    let block_bytes = form.block * form.row_bytes() + form.scaling_bytes();
    for (&(first, width), panel) in panels.iter().zip(packed.chunks_mut(form.panel_bytes())) {
        for (rows, block) in rows.chunks(form.block).zip(panel.chunks_mut(block_bytes)) {
            let (numbers, scaling) = block.split_at_mut(rows.len() * form.row_bytes());
            for (row, to) in rows.iter().zip(numbers.chunks_mut(form.row_bytes())) {
                write_row(form, narrow, first + row, apart, width, to);
            }
            if let Narrow::Levels(levels) = narrow {
                (0..width)
                    .for_each(|lane| write_scaling(levels, first + rows[0] + lane as isize * apart, lane, scaling));
            }
        }
    }
    Tensor::from_bytes(form.element(), [packed.len()], packed).expect("bytes are elements")
}

fn write_row(form: &NarrowForm, narrow: &Narrow, mut from: isize, apart: isize, width: usize, to: &mut [u8]) {
    let source: &[u8] = match narrow {
        Narrow::Half(halves) => halves.bytes(),
        Narrow::Levels(levels) => levels.codes().bytes(),
    };
    let (bits, sign, mut lane) = (form.bits(), if form.element() == ElementType::I8 { 0x80 } else { 0 }, 0);
    while lane < width {
        let at = from as usize;
        match bits {
            16 => (to[2 * lane], to[2 * lane + 1]) = (source[2 * at], source[2 * at + 1]),
            8 => to[lane] = source[at] ^ sign,
            _ => to[(lane & 1) << 2 | lane >> 2] |= source[at] << ((lane & 2) << 1),
        }
        (from, lane) = (from + apart, lane + 1);
    }
}

fn write_scaling(levels: &Levels, position: isize, lane: usize, to: &mut [u8]) {
    let block = levels.block_of(position as usize);
    let (numbers, size) = match levels.scaling() {
        Scaling::Centred => (&[levels.scales()][..], size_of::<f32>()),
        Scaling::Shifted(ty) => (&[levels.scales(), levels.zero_points()][..], ty.bytes()),
    };
    for (number, tensor) in numbers.iter().enumerate() {
        // A `BF16` is the upper bytes of its `F32`.
        let end = (block + 1) * size_of::<f32>();
        to[(number * PANEL + lane) * size..][..size].copy_from_slice(&tensor.bytes()[end - size..end]);
    }
}
