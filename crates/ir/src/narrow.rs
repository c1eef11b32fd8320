//! The narrow forms of an `F32` constant: its numbers in fewer bits, which are widened only a piece at a time.
//!
//! The loops are plain, since build scripts run them unoptimised.

use crate::ElementType::BF16;
use crate::{Levels, Piece, Scaling, Tensor};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Narrow {
    /// The tensor in `F16` or `BF16`. Every element is finite.
    Half(Tensor),
    Levels(Levels),
}

impl Narrow {
    pub fn dims(&self) -> &[usize] {
        match self {
            Narrow::Half(halves) => halves.dims(),
            Narrow::Levels(levels) => levels.dims(),
        }
    }

    pub(crate) fn widened(&self, piece: &Piece) -> Tensor {
        match self {
            Narrow::Half(halves) => widened_halves(&halves.piece(piece)),
            Narrow::Levels(levels) => levels.widened(piece),
        }
    }

    pub fn bits(&self) -> usize {
        match self {
            Narrow::Half(_) => 16,
            Narrow::Levels(levels) => levels.bits(),
        }
    }

    /// Its bits and its scaling, if it can be neither scaled nor joined with another form.
    pub fn rigid_form(&self) -> Option<(usize, Scaling)> {
        let Narrow::Levels(levels) = self else { return None };
        matches!(levels.scaling(), Scaling::Halves(_)).then(|| (levels.bits(), levels.scaling()))
    }
}

fn widened_halves(halves: &Tensor) -> Tensor {
    let (mut floats, is_brain) = (vec![0f32; halves.len()], halves.ty() == BF16);
    let (from, to, mut n): (&[u8], _, _) = (halves.bytes(), &mut floats[..], 0);
    while n < to.len() {
        let bits = from[2 * n] as u16 | (from[2 * n + 1] as u16) << 8;
        to[n] = if is_brain { f32::from_bits((bits as u32) << 16) } else { half::f16::from_bits(bits).to_f32_const() };
        n += 1;
    }
    Tensor::new(halves.dims(), floats)
}
