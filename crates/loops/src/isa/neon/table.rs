//! NEON's operations on vectors.
//!
//! C moves vectors with `memcpy`, because GCC applies the aliasing rules of their lanes to `vld1q` and `vst1q`.

use crate::Operation::*;
use crate::isa::entry::{DOT, LOAD, STORE, immediates_last};
use crate::isa::widening::{self, READ};
use crate::isa::{Entry, Form, Signature};
use modelc_ir::ElementType::*;

pub(super) fn entry(signature: &Signature) -> Option<Entry> {
    let Signature { operation, stored, number, .. } = *signature;
    let element = signature.operand.element;
    let (lane, vector) = match element {
        F32 => ("f32", "float32x4_t"),
        I32 => ("s32", "int32x4_t"),
        Bool => ("u32", "uint32x4_t"),
        _ => return None,
    };
    let call = Entry::intrinsics;
    let typed = |name: &str, arguments: &str| call(&format!("{name}_{lane}{arguments}"));
    Some(match (operation, element) {
        (Add, F32) => call("vaddq_f32($0, $1)"),
        (Sub, F32) => call("vsubq_f32($0, $1)"),
        (Mul, F32) => call("vmulq_f32($0, $1)"),
        (Neg, F32) => call("vnegq_f32($0)"),
        (Add, I32) => wrapping(signature, "add"),
        (Sub, I32) => wrapping(signature, "sub"),
        (Mul, I32) => wrapping(signature, "mul"),
        (Neg, I32) => {
            let body = "vreinterpretq_s32_u32(vsubq_u32(vdupq_n_u32(0), vreinterpretq_u32_s32(a)))";
            Entry::composed(signature, "neg", &["a"], body)
        }
        (Min, F32 | I32) => typed("vminq", "($0, $1)"),
        (Max, F32 | I32) => typed("vmaxq", "($0, $1)"),
        (Eq, F32 | I32) => typed("vceqq", "($0, $1)"),
        (Lt, F32 | I32) => typed("vcltq", "($0, $1)"),
        (Select, F32 | I32) => typed("vbslq", "($0, $1, $2)"),
        (Splat, F32 | I32) => typed("vdupq_n", "($0)"),
        (Lane, F32 | I32) => typed("vgetq_lane", &format!("::<{number}>($0)")),
        (Pack, F32 | I32) => {
            let body = inserted(lane, format!("vdupq_n_{lane}(a)"), (1..).zip(["b", "c", "d"].map(String::from)));
            Entry::composed(signature, "pack", &["a", "b", "c", "d"], &body)
        }

        (Div, F32) => call("vdivq_f32($0, $1)"),
        (Abs, F32) => call("vabsq_f32($0)"),
        (Sqrt, F32) => call("vsqrtq_f32($0)"),
        (Floor, F32) => call("vrndmq_f32($0)"),
        (Ceil, F32) => call("vrndpq_f32($0)"),
        (Trunc, F32) => call("vrndq_f32($0)"),
        (Round, F32) => call("vrndnq_f32($0)"),
        (Le, F32) => call("vcleq_f32($0, $1)"),
        (Convert, F32) => call("vcvtq_s32_f32($0)"),
        (Bitcast, F32) => call("vreinterpretq_s32_f32($0)"),
        (Exchange, F32) if number == 1 => call("vrev64q_f32($0)"),
        (Exchange, F32) if number == 2 => Entry::composed(signature, "exchange2", &["a"], "vextq_f32::<2>(a, a)"),

        (And, I32 | Bool) => typed("vandq", "($0, $1)"),
        (Or, I32 | Bool) => typed("vorrq", "($0, $1)"),
        (Xor, I32 | Bool) => typed("veorq", "($0, $1)"),
        (Not, I32 | Bool) => typed("vmvnq", "($0)"),
        // The instruction for a right shift cannot encode zero.
        (Shl | Shr, I32) if operation == Shl || number == 0 => call(&format!("vshlq_n_s32::<{number}>($0)")),
        (Shr, I32) => call(&format!("vshrq_n_s32::<{number}>($0)")),
        (ShrLanes, I32) => call("vshlq_s32($0, vnegq_s32($1))"),
        (MulFraction, I32) => call("vqrdmulhq_s32($0, $1)"),
        (Interleave(1), I32) => call(&format!("vzip{}q_s32($0, $1)", number + 1)),
        (Interleave(2), I32) => {
            let zipped = format!("vzip{}q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b))", number + 1);
            let verb = format!("interleave_pairs{number}");
            Entry::composed(signature, &verb, &["a", "b"], &format!("vreinterpretq_s32_s64({zipped})"))
        }
        (Convert, I32) => call("vcvtq_f32_s32($0)"),
        (Bitcast, I32) => call("vreinterpretq_f32_s32($0)"),

        (Load, F32 | I32) if stored == element => {
            let body = format!("{vector} v;\n@memcpy(&v, &from[at], sizeof v);\nreturn v;");
            Entry::load(signature, Form::helper(signature, "load", LOAD, body))
        }
        (Store, F32 | I32) if stored == element => {
            Entry::store(signature, Form::helper(signature, "store", STORE, "@memcpy(&to[at], &v, sizeof v);"))
        }
        (Load, I32) if matches!(stored, I8 | U8) => load_bytes(signature),
        (Store, I32) if matches!(stored, I8 | U8) => store_bytes(signature),
        (LoadAs(_) | LoadNibbles, F32) => return load_narrow(signature),
        (LoadWords | StoreWords, I32) => Entry::copied_words(signature, vector),
        (LoadFirst, F32) => load_first(signature),
        (StoreFirst, F32) => Entry::store_by_lanes(signature, |lane| call(&format!("vgetq_lane_f32::<{lane}>(v)"))),
        _ => return None,
    })
}

/// C compilers take the signed intrinsics for signed arithmetic, which may not overflow.
fn wrapping(signature: &Signature, verb: &str) -> Entry {
    let body =
        format!("return vreinterpretq_s32_u32(v{verb}q_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b)));");
    Entry { c: Form::helper(signature, verb, &["a", "b"], body), rust: Form::call(format!("v{verb}q_s32($0, $1)")) }
}

/// Products are widened before any two are added, because twice -128 times -128 does not fit 16 bits.
pub(super) fn dot_without_extension(signature: &Signature) -> Entry {
    let values = [("left", "vreinterpretq_s8_s32(a)"), ("right", "vreinterpretq_s8_s32(b)")];
    let low = "vpaddlq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)))";
    let sums = format!("vreinterpretq_u32_s32(vpaddq_s32({low}, vpaddlq_s16(vmull_high_s8(left, right))))");
    let result = format!("vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(total), {sums}))");
    Entry::stepwise(signature, ("dot", DOT), "int8x16_t", &values, &result)
}

fn inserted(lane_type: &str, vector: String, lanes: impl Iterator<Item = (usize, String)>) -> String {
    lanes.fold(vector, |vector, (lane, value)| format!("vsetq_lane_{lane_type}::<{lane}>({value}, {vector})"))
}

fn load_bytes(signature: &Signature) -> Entry {
    let widened = match signature.stored {
        I8 => "vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u32(vdup_n_u32(bytes)))))",
        _ => "vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(bytes))))))",
    };
    let c = format!("uint32_t bytes;\n@memcpy(&bytes, &from[at], sizeof bytes);\nreturn {widened};");
    let rust = format!("let bytes = unsafe {{ from.read(at) }};\n{widened}");
    Entry::helpers(signature, &format!("load_{}_as", signature.stored), LOAD, c, rust)
}

fn store_bytes(signature: &Signature) -> Entry {
    let bytes = "vget_lane_u32::<0>(vreinterpret_u32_s8(vmovn_s16(vcombine_s16(words, words))))";
    let c = format!(
        "int16x4_t words = vmovn_s32(v);\nuint32_t bytes = {};\n@memcpy(&to[at], &bytes, sizeof bytes);",
        immediates_last(bytes)
    );
    let rust = format!("let words = vmovn_s32(v);\nunsafe {{ to.write(at, {bytes}) }}");
    Entry::helpers(signature, &format!("store_{}_from", signature.stored), STORE, c, rust)
}

fn load_first(signature: &Signature) -> Entry {
    let count = signature.number;
    let lanes = |load: fn(usize) -> String| {
        inserted("f32", "vdupq_n_f32(0.0)".into(), (0..count).map(|lane| (lane, load(lane))))
    };
    let c = format!("from += at;\nreturn {};", immediates_last(&lanes(|lane| format!("from[{lane}]"))));
    let rust = format!("let from = from.window(at, {count});\n{}", lanes(|lane| format!("from.get({lane})")));
    Entry::helpers(signature, &format!("load_first{count}"), LOAD, c, rust)
}

fn load_narrow(signature: &Signature) -> Option<Entry> {
    let c = |ty: &str, value: &str| format!("{ty} bits;\n@memcpy(&bits, &from[at], sizeof bits);\n{value}");
    match signature.operation {
        LoadAs(F32) => widening::helper(signature, &c("float32x4_t", "bits"), READ),
        // Rust's intrinsic for it is newer than the oldest compiler that the code must suit.
        LoadAs(F16) => widening::helper(
            signature,
            &c("float16x4_t", "vcvt_f32_f16(bits)"),
            &format!(
                "let (bits, wide): (uint16x4_t, float32x4_t);\nbits = {READ};\n\
                 unsafe {{ core::arch::asm!(\"fcvtl {{:v}}.4s, {{:v}}.4h\", lateout(vreg) wide, in(vreg) bits, options(pure, nomem, nostack)) }};\n\
                 wide"
            ),
        ),
        LoadAs(BF16) => widening::helper(
            signature,
            &c("uint16x4_t", "vreinterpretq_f32_u32(vshll_n_u16(bits, 16))"),
            &format!("vreinterpretq_f32_u32(vshll_n_u16::<16>({READ}))"),
        ),
        LoadNibbles => {
            let masks = "vcombine_u32(vdup_n_u32(0xf), vdup_n_u32(0xf0))";
            let value = format!("vcvtq_f32_u32(vandq_u32(vreinterpretq_u32_u64(vdupq_n_u64(bits)), {masks}))");
            widening::helper(signature, &c("uint64_t", &value), &format!("let bits = {READ};\n{value}"))
        }
        _ => None,
    }
}
