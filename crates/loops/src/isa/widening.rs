//! What the tables share for loads of narrow weights from a buffer of bytes, as `F32`.

use super::entry::LOAD;
use super::{Entry, Signature};
use crate::Operation::LoadAs;
use modelc_ir::ElementType::I8;

/// Of an `F16` that was sign-extended and shifted left by 13, the bits that mean the same in an `F32`.
pub(super) const F16_BITS: &str = "0x8fffe000";
/// Two to the power of the difference between the exponent biases of `F32` and `F16`.
pub(super) const F16_REBIAS: &str = "5.192297e33";
pub(super) const READ: &str = "unsafe { from.read(at) }";

/// `c` is the lines of a helper's body, of which the last is what it returns.
pub(super) fn helper(signature: &Signature, c: &str, rust: &str) -> Option<Entry> {
    // One model may have buffers of both kinds of byte, and each needs a helper of its own.
    let sign = if signature.stored == I8 { "signed_" } else { "" };
    let verb = match signature.operation {
        LoadAs(element) => format!("load_{element}_{sign}bytes_as"),
        _ => format!("load_{sign}nibbles_as"),
    };
    let (before, result) = c.split_at(c.rfind('\n').map_or(0, |end| end + 1));
    Some(Entry::helpers(signature, &verb, LOAD, format!("{before}return {result};"), rust))
}

/// The mask of each lane's nibble, as numbers that fit an `int`.
pub(super) fn nibble_masks(lanes: usize) -> String {
    let mask = |lane: usize| if lane < 14 { format!("{:#x}", 15 << (lane / 2 * 4)) } else { "-0x10000000".into() };
    (0..lanes).map(mask).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Isa, Type};
    use modelc_ir::ElementType::{F32, U8};

    #[test]
    fn signed_and_unsigned_buffers_share_no_helper() {
        for isa in Isa::auto().into_iter().chain([Isa::Helium]) {
            let result = Type { element: F32, lanes: isa.lanes() };
            let [signed, unsigned] = [I8, U8].map(|stored| {
                let signature = Signature { operation: LoadAs(F32), result, operand: result, stored, number: 0 };
                isa.entry(&signature).unwrap().c.helper.unwrap().name
            });
            assert_ne!(signed, unsigned);
        }
    }
}
