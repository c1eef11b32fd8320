//! Gives `F32` constants a narrow form: by rounding them, or by keeping the one that they were computed from.

mod activations;
mod follow;
mod round;

pub(crate) use activations::rounded_operands;
pub(crate) use follow::follow;
pub use round::{round_filters, round_to_halves, round_to_levels};

use modelc_ir::{ElementType, Narrow, Tensor};

/// None unless they are all finite.
fn finite_halves(halves: Tensor) -> Option<Narrow> {
    let exponent: u16 = if halves.ty() == ElementType::F16 { 0x7c00 } else { 0x7f80 };
    let is_finite = |bytes: &[u8; 2]| u16::from_le_bytes(*bytes) & exponent != exponent;
    let are_finite = halves.pieces().all(|piece| piece.bytes().as_chunks().0.iter().all(is_finite));
    are_finite.then_some(Narrow::Half(halves))
}
