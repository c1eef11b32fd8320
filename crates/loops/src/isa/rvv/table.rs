//! RISC-V's operations on vectors. They are written without the `__riscv_` that starts each intrinsic's name.

use crate::Operation::*;
use crate::isa::entry::{DOT, LOAD, STORE};
use crate::isa::widening::{self, F16_BITS, F16_REBIAS, nibble_masks};
use crate::isa::{Entry, Form, Signature};
use modelc_ir::ElementType::*;

/// Gives the prefix to each called name that starts with `v`.
fn prefixed(text: &str) -> String {
    let words = text.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.flat_map(|word| [if word.starts_with('v') && word.ends_with('(') { "__riscv_" } else { "" }, word]).collect()
}

fn helper(signature: &Signature, verb: &str, parameters: &'static [&'static str], body: &str) -> Entry {
    Entry::same(Form::helper(signature, verb, parameters, prefixed(body)))
}

pub(super) fn entry(signature: &Signature) -> Option<Entry> {
    let Signature { operation, stored, number, .. } = *signature;
    let element = signature.operand.element;
    // The letter that starts a float's instructions, the one for a scalar operand, and the lanes' type.
    let (f, x, ty) = if element == F32 { ("f", "f", "f32m1") } else { ("", "x", "i32m1") };
    let call = |text: &str| Entry::intrinsics(&prefixed(text));
    let binary = |name: &str| call(&format!("v{f}{name}_vv_{ty}($0, $1, 4)"));
    let compare = |name: &str| call(&format!("vm{}{name}_vv_{ty}_b32($0, $1, 4)", if f.is_empty() { "s" } else { f }));
    let own = |verb: &str, parameters, body: &str| helper(signature, verb, parameters, body);
    // Its own minimum and maximum drop a NaN.
    let pick = |verb: &str, order: &str| {
        own(verb, &["a", "b"], &format!("return vmerge_vvm_f32m1(b, a, vmf{order}_vv_f32m1_b32(a, b, 4), 4);"))
    };
    // From 2^23 on a float is whole, and may not fit an integer.
    let rounded = |verb: &str, value: &str, mode: &str| {
        let body = format!(
            "vbool32_t is_small = vmflt_vf_f32m1_b32(vfabs_v_f32m1(a, 4), 8388608.0f, 4);\n\
             vfloat32m1_t whole = vfcvt_f_x_v_f32m1(vfcvt_x_f_v_i32m1_rm({value}, __RISCV_FRM_{mode}, 4), 4);\n\
             return vmerge_vvm_f32m1(a, vfsgnj_vv_f32m1(whole, a, 4), is_small, 4);"
        );
        own(verb, &["a"], &body)
    };
    Some(match (operation, element) {
        (Add, F32 | I32) => binary("add"),
        (Sub, F32 | I32) => binary("sub"),
        (Mul, F32 | I32) => binary("mul"),
        (Neg, F32 | I32) => call(&format!("v{f}neg_v_{ty}($0, 4)")),
        (Eq, F32 | I32) => compare("eq"),
        (Lt, F32 | I32) => compare("lt"),
        (Select, F32 | I32) => call(&format!("vmerge_vvm_{ty}($2, $1, $0, 4)")),
        (Splat, F32 | I32) => call(&format!("v{f}mv_v_{x}_{ty}($0, 4)")),
        (Lane, F32 | I32) => call(&format!("v{f}mv_{x}_s_{ty}_{element}(vslidedown_vx_{ty}($0, {number}, 4))")),
        (Pack, F32 | I32) => {
            let body = format!("const @{element} lanes[4] = {{a, b, c, d}};\nreturn vle32_v_{ty}(lanes, 4);");
            own("pack", &["a", "b", "c", "d"], &body)
        }

        (Div, F32) => binary("div"),
        (Abs, F32) => call("vfabs_v_f32m1($0, 4)"),
        (Sqrt, F32) => call("vfsqrt_v_f32m1($0, 4)"),
        (Floor, F32) => rounded("floor", "a", "RDN"),
        (Ceil, F32) => rounded("ceil", "a", "RUP"),
        (Trunc, F32) => rounded("trunc", "vfabs_v_f32m1(a, 4)", "RDN"),
        (Round, F32) => rounded("round", "a", "RNE"),
        (Min, F32) => pick("min", "lt"),
        (Max, F32) => pick("max", "gt"),
        (Le, F32) => compare("le"),
        // qemu 7.2 aborts on `vfcvt.rtz`, so here and in `Trunc` the magnitude is rounded down.
        (Convert, F32) => {
            let body = "vuint32m1_t size = vfcvt_xu_f_v_u32m1_rm(vfabs_v_f32m1(a, 4), __RISCV_FRM_RDN, 4);\n\
                        vint32m1_t v = vreinterpret_v_u32m1_i32m1(size);\n\
                        return vneg_v_i32m1_mu(vmflt_vf_f32m1_b32(a, 0.0f, 4), v, v, 4);";
            own("convert", &["a"], body)
        }
        (Bitcast, F32) => call("vreinterpret_v_f32m1_i32m1($0)"),
        (Exchange, F32) => call(&format!("vrgather_vv_f32m1($0, vxor_vx_u32m1(vid_v_u32m1(4), {number}, 4), 4)")),

        (Min | Max | And | Or | Xor, I32) => binary(&format!("{operation:?}").to_lowercase()),
        (Not, I32) => call("vnot_v_i32m1($0, 4)"),
        (Shl, I32) => call(&format!("vsll_vx_i32m1($0, {number}, 4)")),
        (Shr, I32) => call(&format!("vsra_vx_i32m1($0, {number}, 4)")),
        (ShrLanes, I32) => call("vsra_vv_i32m1($0, vreinterpret_v_i32m1_u32m1($1), 4)"),
        (MulFraction, I32) => call("vsmul_vv_i32m1($0, $1, __RISCV_VXRM_RNU, 4)"),
        (EvenBytes | OddBytes, I32) => {
            let halves = "vreinterpret_v_i32m1_i16m1($0)";
            let high = if operation == OddBytes { halves.into() } else { format!("vsll_vx_i16m1({halves}, 8, 8)") };
            call(&format!("vreinterpret_v_i16m1_i32m1(vsra_vx_i16m1({high}, 8, 8))"))
        }
        (Convert, I32) => call("vfcvt_f_x_v_f32m1($0, 4)"),
        (Bitcast, I32) => call("vreinterpret_v_i32m1_f32m1($0)"),

        (And | Or | Xor, Bool) => call(&format!("vm{operation:?}_mm_b32($0, $1, 4)").to_lowercase()),
        (Not, Bool) => call("vmnot_m_b32($0, 4)"),

        (Load, F32 | I32) if stored == element => call(&format!("vle32_v_{ty}(&$0[$1], 4)")),
        (Store, F32 | I32) if stored == element => call(&format!("vse32_v_{ty}(&$0[$1], $2, 4)")),
        (Load, I32) if stored == I8 => call("vsext_vf4_i32m1(vle8_v_i8mf4(&$0[$1], 4), 4)"),
        (Load, I32) if stored == U8 => call("vreinterpret_v_u32m1_i32m1(vzext_vf4_u32m1(vle8_v_u8mf4(&$0[$1], 4), 4))"),
        (Store, I32) if matches!(stored, I8 | U8) => {
            call("vse8_v_i8mf4((int8_t *)&$0[$1], vncvt_x_x_w_i8mf4(vncvt_x_x_w_i16mf2($2, 4), 4), 4)")
        }
        (LoadFirst, F32) => call(&format!("vle32_v_f32m1_tu(vfmv_v_f_f32m1(0.0f, 4), &$0[$1], {number})")),
        (StoreFirst, F32) => call(&format!("vse32_v_f32m1(&$0[$1], $2, {number})")),
        // As bytes, since whole lanes must be aligned.
        (LoadWords, I32) => {
            let body = "return vreinterpret_v_i8m1_i32m1(vle8_v_i8m1((const int8_t *)&from[at], 16));";
            own(&format!("load_{stored}_into"), LOAD, body)
        }
        (StoreWords, I32) => {
            let body = "vse8_v_i8m1((int8_t *)&to[at], vreinterpret_v_i32m1_i8m1(v), 16);";
            own(&format!("store_{stored}_out_of"), STORE, body)
        }
        (LoadAs(_) | LoadNibbles, F32) => return load_narrow(signature),
        _ => return None,
    })
}

/// A tile's products share the shifts that take the halves apart.
pub(super) fn dot(signature: &Signature) -> Entry {
    let add = |bits| format!("vwmacc_vv_i32m1(total, vnsra_wx_i16mf2(a, {bits}, 4), vnsra_wx_i16mf2(b, {bits}, 4), 4)");
    helper(signature, "dot", DOT, &format!("total = {};\nreturn {};", add(0), add(16)))
}

fn load_narrow(signature: &Signature) -> Option<Entry> {
    let shifted = |bits: usize| {
        let halves = "vsext_vf2_i32m1(vle16_v_i16mf2((const @i16 *)&from[at], 4), 4)";
        format!("vuint32m1_t bits = vsll_vx_u32m1(vreinterpret_v_i32m1_u32m1({halves}), {bits}, 4);")
    };
    let c = match signature.operation {
        LoadAs(F32) => "vle32_v_f32m1((const @f32 *)&from[at], 4)".into(),
        LoadAs(BF16) => format!("{}\nvreinterpret_v_u32m1_f32m1(bits)", shifted(16)),
        // Converting halves takes a further extension.
        LoadAs(F16) => format!(
            "{}\nvfmul_vf_f32m1(vreinterpret_v_u32m1_f32m1(vand_vx_u32m1(bits, {F16_BITS}u, 4)), {F16_REBIAS}f, 4)",
            shifted(13)
        ),
        LoadNibbles => format!(
            "static const uint32_t masks[4] = {{{}}};\n\
             vuint32m1_t words = vreinterpret_v_u8m1_u32m1(vle8_v_u8m1((const uint8_t *)&from[at], 8));\n\
             words = vslideup_vx_u32m1(words, words, 2, 4);\n\
             vfcvt_f_xu_v_f32m1(vand_vv_u32m1(words, vle32_v_u32m1(masks, 4), 4), 4)",
            nibble_masks(4)
        ),
        _ => return None,
    };
    widening::helper(signature, &prefixed(&c), "")
}
