//! Helium with floats: eight registers of four lanes, and masks with a bit for each byte.
//!
//! Rust has neither its intrinsics nor its registers, so this table is for C alone.

use crate::Operation::*;
use crate::isa::entry::{LOAD, STORE};
use crate::isa::widening::{self, nibble_masks};
use crate::isa::{Entry, Form, Precedence, Signature};
use modelc_ir::ElementType::*;

pub(super) fn entry(signature: &Signature) -> Option<Entry> {
    let Signature { operation, stored, number, .. } = *signature;
    let element = signature.operand.element;
    let (lane, vector) = if element == F32 { ("f32", "float32x4_t") } else { ("s32", "int32x4_t") };
    let call = Entry::intrinsics;
    let typed = |name: &str, arguments: &str| call(&format!("{name}_{lane}{arguments}"));
    let helper = |verb: &str, parameters, body: String| Entry::same(Form::helper(signature, verb, parameters, body));
    let by_lanes = |verb: &str, parameters, each: fn(usize) -> String| {
        helper(verb, parameters, format!("{vector} v = {{{}}};\nreturn v;", [0, 1, 2, 3].map(each).join(", ")))
    };
    let masks = |text: &str| {
        Entry::same(Form::new(format!("(mve_pred16_t)({text})"), Precedence::Prefix, [Precedence::Prefix; 2]))
    };
    // gcc 12 reads a constant mask as a bit for each lane, and so loads them all.
    let (width, first) = (if stored.bytes() == 1 { 'b' } else { 'w' }, format!("vctp32q({number})"));
    Some(match (operation, element) {
        (Add, F32 | I32) => typed("vaddq", "($0, $1)"),
        (Sub, F32 | I32) => typed("vsubq", "($0, $1)"),
        (Mul, F32 | I32) => typed("vmulq", "($0, $1)"),
        (Neg, F32 | I32) => typed("vnegq", "($0)"),
        (Eq, F32 | I32) => typed("vcmpeqq", "($0, $1)"),
        // Its own "less" holds for a NaN.
        (Lt, F32 | I32) => typed("vcmpgtq", "($1, $0)"),
        (Select, F32 | I32) => typed("vpselq", "($1, $2, $0)"),
        (Splat, F32 | I32) => typed("vdupq_n", "($0)"),
        (Lane, F32 | I32) => typed("vgetq_lane", &format!("($0, {number})")),
        (Pack, F32 | I32) => by_lanes("pack", &["a", "b", "c", "d"], |n| ["a", "b", "c", "d"][n].into()),

        (Div, F32) => by_lanes("div", &["a", "b"], |n| format!("a[{n}] / b[{n}]")),
        (Sqrt, F32) => {
            let root = |n| format!("__asm__(\"vsqrt.f32 %0, %1\" : \"=t\"(root) : \"t\"(a[{n}]));\na[{n}] = root;\n");
            helper("sqrt", &["a"], format!("float root;\n{}return a;", [0, 1, 2, 3].map(root).concat()))
        }
        (Abs, F32) => call("vabsq_f32($0)"),
        (Floor, F32) => call("vrndmq_f32($0)"),
        (Ceil, F32) => call("vrndpq_f32($0)"),
        (Trunc, F32) => call("vrndq_f32($0)"),
        (Round, F32) => call("vrndnq_f32($0)"),
        (Min, F32) => helper("min", &["a", "b"], "return vpselq_f32(a, b, vcmpgtq_f32(b, a));".into()),
        (Max, F32) => helper("max", &["a", "b"], "return vpselq_f32(a, b, vcmpgtq_f32(a, b));".into()),
        (Le, F32) => call("vcmpgeq_f32($1, $0)"),
        (Convert, F32) => call("vcvtq_s32_f32($0)"),
        (Bitcast, F32) => call("vreinterpretq_s32_f32($0)"),
        (Exchange, F32) if number == 1 => call("vrev64q_f32($0)"),
        (Exchange, F32) if number == 2 => by_lanes("exchange2", &["a"], |n| format!("a[{}]", n ^ 2)),

        (Min, I32) => call("vminq_s32($0, $1)"),
        (Max, I32) => call("vmaxq_s32($0, $1)"),
        (And, I32) => call("vandq_s32($0, $1)"),
        (Or, I32) => call("vorrq_s32($0, $1)"),
        (Xor, I32) => call("veorq_s32($0, $1)"),
        (Not, I32) => call("vmvnq_s32($0)"),
        (Shl | Shr, I32) if operation == Shl || number == 0 => call(&format!("vshlq_n_s32($0, {number})")),
        (Shr, I32) => call(&format!("vshrq_n_s32($0, {number})")),
        (ShrLanes, I32) => call("vshlq_s32($0, vnegq_s32($1))"),
        (MulFraction, I32) => call("vqrdmulhq_s32($0, $1)"),
        (Convert, I32) => call("vcvtq_f32_s32($0)"),
        (Bitcast, I32) => call("vreinterpretq_f32_s32($0)"),

        (And, Bool) => masks("$0 & $1"),
        (Or, Bool) => masks("$0 | $1"),
        (Xor, Bool) => masks("$0 ^ $1"),
        (Not, Bool) => masks("$0 ^ 0xffff"),

        (Load, I32) if stored == U8 => call("vreinterpretq_s32_u32(vldrbq_u32(&$0[$1]))"),
        (LoadFirst, I32) if stored == U8 => call(&format!("vreinterpretq_s32_u32(vldrbq_z_u32(&$0[$1], {first}))")),
        (Store, I32) if stored == U8 => call("vstrbq_s32((int8_t *)&$0[$1], $2)"),
        (Load, F32 | I32) => typed(&format!("vldr{width}q"), "(&$0[$1])"),
        (LoadFirst, F32 | I32) => typed(&format!("vldr{width}q_z"), &format!("(&$0[$1], {first})")),
        (Store, F32 | I32) => typed(&format!("vstr{width}q"), "(&$0[$1], $2)"),
        // gcc 12 takes a masked store for a whole one, and drops the stores that it seems to cover.
        (StoreFirst, F32 | I32) => {
            let store = |n| format!("to[at + {n}] = (@{stored})vgetq_lane_{lane}(v, {n});\n");
            helper(&format!("store_first{number}_{stored}_from"), STORE, (0..number).map(store).collect())
        }
        (LoadAs(_) | LoadNibbles, F32) => return load_narrow(signature),
        (LoadWords, I32) => {
            let body = "return vreinterpretq_s32_s8(vldrbq_s8((const int8_t *)&from[at]));";
            helper(&format!("load_{stored}_into"), LOAD, body.into())
        }
        (StoreWords, I32) => helper(
            &format!("store_{stored}_out_of"),
            STORE,
            "vstrbq_s8((int8_t *)&to[at], vreinterpretq_s8_s32(v));".into(),
        ),
        _ => return None,
    })
}

fn load_narrow(signature: &Signature) -> Option<Entry> {
    let halves = "vldrhq_u32((const uint16_t *)&from[at])";
    let c = match signature.operation {
        LoadAs(F32) => "vldrwq_f32((const float *)&from[at])".into(),
        // GNU's assembler 2.40 encodes this wrongly for the upper four registers.
        LoadAs(F16) => format!(
            "register float32x4_t v __asm__(\"q0\") = vreinterpretq_f32_u32({halves});\n\
             __asm__(\"vcvtb.f32.f16 q0, q0\" : \"+w\"(v));\nv"
        ),
        LoadAs(BF16) => format!("vreinterpretq_f32_u32(vshlq_n_u32({halves}, 16))"),
        LoadNibbles => format!(
            "const uint32x4_t masks = {{{}}};\nuint64_t words;\n@memcpy(&words, &from[at], sizeof words);\n\
             vcvtq_f32_u32(vandq_u32(vcreateq_u32(words, words), masks))",
            nibble_masks(4)
        ),
        _ => return None,
    };
    widening::helper(signature, &c, "")
}
