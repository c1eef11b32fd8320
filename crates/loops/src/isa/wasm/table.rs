//! WebAssembly's operations on vectors.

use crate::Operation::*;
use crate::isa::entry::{DOT, LOAD, MUL_FRACTION, STORE, immediates_last};
use crate::isa::widening::{self, F16_BITS, F16_REBIAS, READ, nibble_masks};
use crate::isa::{Entry, Form, Signature};
use modelc_ir::ElementType::*;

/// One intrinsic, as Rust writes it. Its name in C has a prefix.
pub(super) fn call(rust: &str) -> Entry {
    Entry { c: Form::call(format!("wasm_{}", immediates_last(rust))), rust: Form::call(rust) }
}

/// Like [`call`], for intrinsics whose first or last argument is another.
fn nested(rust: &str) -> Entry {
    let mut entry = call(rust);
    entry.c.text = entry.c.text.replace("(i", "(wasm_i").replace(", i", ", wasm_i");
    entry
}

pub(super) fn entry(signature: &Signature) -> Option<Entry> {
    let Signature { operation, stored, number, .. } = *signature;
    let element = signature.operand.element;
    let typed = |rest: &str| call(&format!("{element}x4_{rest}"));
    let each = |c: String, rust: String| Entry { c: Form::call(c), rust: Form::call(rust) };
    Some(match (operation, element) {
        (Add, F32 | I32) => typed("add($0, $1)"),
        (Sub, F32 | I32) => typed("sub($0, $1)"),
        (Mul, F32 | I32) => typed("mul($0, $1)"),
        (Neg, F32 | I32) => typed("neg($0)"),
        (Eq, F32 | I32) => typed("eq($0, $1)"),
        (Lt, F32 | I32) => typed("lt($0, $1)"),
        (Splat, F32 | I32) => typed("splat($0)"),
        (Lane, F32 | I32) => typed(&format!("extract_lane::<{number}>($0)")),
        (Select, F32 | I32) => call("v128_bitselect($1, $2, $0)"),
        (Bitcast, F32 | I32) => Entry::same(Form::method("$0")),
        (Pack, F32 | I32) => {
            each(format!("wasm_{element}x4_make($0, $1, $2, $3)"), format!("{element}x4($0, $1, $2, $3)"))
        }

        (Div, F32) => typed("div($0, $1)"),
        (Abs, F32) => typed("abs($0)"),
        (Sqrt, F32) => typed("sqrt($0)"),
        (Floor, F32) => typed("floor($0)"),
        (Ceil, F32) => typed("ceil($0)"),
        (Trunc, F32) => typed("trunc($0)"),
        (Round, F32) => typed("nearest($0)"),
        // These give their first operand unless the second is beyond it, and are one instruction on x86.
        (Min, F32) => typed("pmin($1, $0)"),
        (Max, F32) => typed("pmax($1, $0)"),
        (Le, F32) => typed("le($0, $1)"),
        (Convert, F32) => call("i32x4_trunc_sat_f32x4($0)"),
        (Exchange, F32) => {
            let order = [0, 1, 2, 3].map(|lane| (lane ^ number).to_string()).join(", ");
            let shuffle = call(&format!("i32x4_shuffle::<{order}>(a, a)"));
            let c = format!("return {};", shuffle.c.text);
            Entry::helpers(signature, &format!("exchange{number}"), &["a"], c, shuffle.rust.text)
        }

        (Min, I32) => typed("min($0, $1)"),
        (Max, I32) => typed("max($0, $1)"),
        (Shl, I32) => typed(&format!("shl($0, {number})")),
        (Shr, I32) => typed(&format!("shr($0, {number})")),
        (ShrLanes, I32) => shift_lanes(signature),
        (MulFraction, I32) => mul_fraction(signature),
        (EvenBytes, I32) => nested("i16x8_shr(i16x8_shl($0, 8), 8)"),
        (OddBytes, I32) => call("i16x8_shr($0, 8)"),
        (Convert, I32) => call("f32x4_convert_i32x4($0)"),
        (And, I32 | Bool) => call("v128_and($0, $1)"),
        (Or, I32 | Bool) => call("v128_or($0, $1)"),
        (Xor, I32 | Bool) => call("v128_xor($0, $1)"),
        (Not, I32 | Bool) => call("v128_not($0)"),

        (Load, F32 | I32) if stored == element => Entry::load(signature, Form::call("wasm_v128_load(&$0[$1])")),
        (Store, F32 | I32) if stored == element => Entry::store(signature, Form::call("wasm_v128_store(&$0[$1], $2)")),
        (Load, I32) if matches!(stored, I8 | U8) => load_bytes(signature),
        (Store, I32) if matches!(stored, I8 | U8) => store_bytes(signature),
        (LoadAs(_) | LoadNibbles, F32) => return load_narrow(signature),
        (LoadWords, I32) => Entry::words(signature, "return wasm_v128_load(&from[at]);"),
        (StoreWords, I32) => Entry::words(signature, "wasm_v128_store(&to[at], v);"),
        (LoadFirst, F32) => load_first(signature),
        (StoreFirst, F32) => Entry::store_by_lanes(signature, |lane| typed(&format!("extract_lane::<{lane}>(v)"))),
        _ => return None,
    })
}

pub(super) fn dot(signature: &Signature) -> Entry {
    let Entry { c, rust } = nested("i32x4_add(total, i32x4_dot_i16x8(a, b))");
    Entry::helpers(signature, "dot", DOT, format!("return {};", c.text), rust.text)
}

/// Only vectors have a fused multiply-add. That of scalars would be a call to a library.
pub(super) fn scalar(signature: &Signature) -> Option<Entry> {
    (signature.operation == MulAdd).then(|| Entry::composed(signature, "mul_add", DOT, "a * b + total"))
}

/// With seven bits in one operand, every engine gives the same sums.
pub(super) fn dot_small(_: &Signature) -> Entry {
    call("i32x4_relaxed_dot_i8x16_i7x16_add($1, $0, $2)")
}

/// No instruction shifts lanes by different amounts.
fn shift_lanes(signature: &Signature) -> Entry {
    let lanes = |lane: fn(usize) -> String| [0, 1, 2, 3].map(lane).join(",\n    ");
    let c = lanes(|n| format!("wasm_i32x4_extract_lane(a, {n}) >> (wasm_i32x4_extract_lane(b, {n}) & 31)"));
    let rust = lanes(|n| format!("i32x4_extract_lane::<{n}>(a).wrapping_shr(u32x4_extract_lane::<{n}>(b))"));
    let (c, rust) = (format!("return wasm_i32x4_make(\n    {c});"), format!("i32x4(\n    {rust},\n)"));
    Entry::helpers(signature, "shift_lanes", &["a", "b"], c, rust)
}

fn mul_fraction(signature: &Signature) -> Entry {
    let half = |side: &str| format!("i64x2_shr(i64x2_add(i64x2_extmul_{side}_i32x4(a, b), i64x2_splat(1 << 30)), 31)");
    let Entry { c, rust } = nested(&format!("i32x4_shuffle::<0, 2, 4, 6>({}, {})", half("low"), half("high")));
    Entry::helpers(signature, MUL_FRACTION.0, MUL_FRACTION.1, format!("return {};", c.text), rust.text)
}

fn load_bytes(signature: &Signature) -> Entry {
    let sign = if signature.stored == I8 { 'i' } else { 'u' };
    let (words, lanes) = (format!("{sign}16x8_extend_low_{sign}8x16"), format!("{sign}32x4_extend_low_{sign}16x8"));
    let c = format!("return wasm_{lanes}(wasm_{words}(wasm_v128_load32_zero(&from[at])));");
    let rust = format!("{lanes}({words}(u32x4_splat(unsafe {{ from.read(at) }})))");
    Entry::helpers(signature, &format!("load_{}_as", signature.stored), LOAD, c, rust)
}

fn store_bytes(signature: &Signature) -> Entry {
    let narrow = format!("{}x16_narrow_i16x8(words, words)", signature.stored);
    let c =
        format!("v128_t words = wasm_i16x8_narrow_i32x4(v, v);\nwasm_v128_store32_lane(&to[at], wasm_{narrow}, 0);");
    let rust =
        format!("let words = i16x8_narrow_i32x4(v, v);\nunsafe {{ to.write(at, u32x4_extract_lane::<0>({narrow})) }}");
    Entry::helpers(signature, &format!("store_{}_from", signature.stored), STORE, c, rust)
}

fn load_first(signature: &Signature) -> Entry {
    let count = signature.number;
    let lanes = |load: fn(usize) -> String| {
        [0, 1, 2, 3].map(|lane| if lane < count { load(lane) } else { "0.0".into() }).join(", ")
    };
    let c = format!("from += at;\nreturn wasm_f32x4_make({});", lanes(|lane| format!("from[{lane}]")));
    let rust = format!("let from = from.window(at, {count});\nf32x4({})", lanes(|lane| format!("from.get({lane})")));
    Entry::helpers(signature, &format!("load_first{count}"), LOAD, c, rust)
}

fn load_narrow(signature: &Signature) -> Option<Entry> {
    match signature.operation {
        LoadAs(F32) => widening::helper(signature, "wasm_v128_load(&from[at])", READ),
        LoadAs(F16) => widening::helper(
            signature,
            &format!(
                "v128_t bits = wasm_i32x4_shl(wasm_i32x4_load16x4(&from[at]), 13);\n\
                 wasm_f32x4_mul(wasm_v128_and(bits, wasm_u32x4_splat({F16_BITS}u)), wasm_f32x4_splat({F16_REBIAS}f))"
            ),
            &format!(
                "let bits = i32x4_shl(i32x4_extend_low_i16x8(u64x2_splat({READ})), 13);\n\
                 f32x4_mul(v128_and(bits, u32x4_splat({F16_BITS})), f32x4_splat({F16_REBIAS}))"
            ),
        ),
        LoadAs(BF16) => widening::helper(
            signature,
            "wasm_i32x4_shl(wasm_u32x4_load16x4(&from[at]), 16)",
            &format!("i32x4_shl(u32x4_extend_low_u16x8(u64x2_splat({READ})), 16)"),
        ),
        LoadNibbles => {
            let masks = nibble_masks(4);
            widening::helper(
                signature,
                &format!(
                    "wasm_f32x4_convert_i32x4(wasm_v128_and(wasm_v128_load64_splat(&from[at]), wasm_i32x4_make({masks})))"
                ),
                &format!("f32x4_convert_i32x4(v128_and(u64x2_splat({READ}), i32x4({masks})))"),
            )
        }
        _ => None,
    }
}
