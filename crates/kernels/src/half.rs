//! Conversions between `F32` and the half types, which loop IR holds as `U16` bits.

use modelc_ir::ElementType::{self, BF16, F32, U16, U32};
use modelc_loops::{Builder, Expr};

const F32_INFINITY: i64 = 0x7f80_0000;
/// The difference between the exponent biases of `F32` and `F16`, in place.
const REBIAS: i64 = (127 - 15) << 23;

pub(crate) fn widen(b: &mut Builder, x: Expr, from: ElementType) -> Expr {
    let bits = b.bind("bits", x.convert(U32));
    if from == BF16 {
        return bits.shift_left(16).bitcast(F32);
    }
    let size = b.bind("magnitude", &bits & 0x7fff);
    let subnormal = (size.convert(F32) * 2f64.powi(-24)).bitcast(U32);
    let normal = size.shift_left(13) + size.less(0x7c00).select(size.like(REBIAS), 2 * REBIAS);
    let size = b.bind("wide", size.less(0x400).select(subnormal, normal));
    (size | (bits & 0x8000).shift_left(16)).bitcast(F32)
}

/// Rounds to nearest, ties to even.
pub(crate) fn narrow(b: &mut Builder, x: Expr, to: ElementType) -> Expr {
    let bits = b.bind("bits", x.bitcast(U32));
    let size = b.bind("magnitude", &bits & 0x7fff_ffff);
    let rounded =
        |dropped: usize| (&size + ((1 << (dropped - 1)) - 1) + (size.shift_right(dropped) & 1)).shift_right(dropped);
    let (number, nan) = if to == BF16 {
        (rounded(16), 0x7fc0)
    } else {
        // Beside one half, the last bit of an F32 is worth the least subnormal F16, so adding does the rounding.
        let subnormal = b.bind("subnormal", (size.bitcast(F32) + 0.5).bitcast(U32) - 0x3f00_0000);
        let normal = b.bind("normal", (rounded(13) - (REBIAS >> 13)).min(0x7c00));
        (size.less(REBIAS + (1 << 23)).select(subnormal, normal), 0x7e00)
    };
    let size = b.bind("narrow", size.like(F32_INFINITY).less(&size).select(size.like(nan), number));
    (size | (bits.shift_right(16) & 0x8000)).convert(U16)
}
