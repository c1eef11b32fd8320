//! AVX-512F and BW: sixteen lanes, and masks in registers of their own.

use crate::Operation::*;
use crate::isa::entry::{LOAD, MUL_FRACTION, STORE};
use crate::isa::{Entry, Form, Signature};
use modelc_ir::ElementType::*;

pub(super) fn entry(signature: &Signature) -> Option<Entry> {
    let Signature { operation, stored, number, .. } = *signature;
    let call = Entry::intrinsics;
    let unary = |verb: &str, body: &str| Entry::composed(signature, verb, &["a"], body);
    let (quarter, lane) = (number / 4, number % 4);
    Some(match (operation, signature.operand.element) {
        (Neg, F32) => unary(
            "neg",
            "_mm512_castsi512_ps(_mm512_xor_si512(_mm512_castps_si512(a), _mm512_set1_epi32(-0x7fffffff - 1)))",
        ),
        (Abs, F32) => {
            unary("abs", "_mm512_castsi512_ps(_mm512_and_si512(_mm512_castps_si512(a), _mm512_set1_epi32(0x7fffffff)))")
        }
        (Round, F32) => unary("round", "_mm512_roundscale_ps::<8>(a)"),
        (Floor, F32) => unary("floor", "_mm512_roundscale_ps::<9>(a)"),
        (Ceil, F32) => unary("ceil", "_mm512_roundscale_ps::<10>(a)"),
        (Trunc, F32) => unary("trunc", "_mm512_roundscale_ps::<11>(a)"),
        (Eq, F32) => call("_mm512_cmp_ps_mask::<_CMP_EQ_OQ>($0, $1)"),
        (Lt, F32) => call("_mm512_cmp_ps_mask::<_CMP_LT_OQ>($0, $1)"),
        (Le, F32) => call("_mm512_cmp_ps_mask::<_CMP_LE_OQ>($0, $1)"),
        (Select, F32) => call("_mm512_mask_blend_ps($0, $2, $1)"),
        (Lane, F32) if number == 0 => call("_mm_cvtss_f32(_mm512_castps512_ps128($0))"),
        (Lane, F32) => {
            call(&format!("_mm_cvtss_f32(_mm_permute_ps::<{lane}>(_mm512_extractf32x4_ps::<{quarter}>($0)))"))
        }
        (Exchange, F32) if number == 4 => unary("exchange4", "_mm512_shuffle_f32x4::<0xb1>(a, a)"),
        (Exchange, F32) if number == 8 => unary("exchange8", "_mm512_shuffle_f32x4::<0x4e>(a, a)"),

        (MulFraction, I32) => mul_fraction(signature),
        (Eq, I32) => call("_mm512_cmpeq_epi32_mask($0, $1)"),
        (Lt, I32) => call("_mm512_cmpgt_epi32_mask($1, $0)"),
        (Select, I32) => call("_mm512_mask_blend_epi32($0, $2, $1)"),
        (Lane, I32) => call(&format!("_mm_extract_epi32::<{lane}>(_mm512_extracti32x4_epi32::<{quarter}>($0))")),

        (And, Bool) => call("_mm512_kand($0, $1)"),
        (Or, Bool) => call("_mm512_kor($0, $1)"),
        (Xor, Bool) => call("_mm512_kxor($0, $1)"),
        (Not, Bool) => call("_mm512_knot($0)"),

        (Load, I32) if stored == I32 => Entry::load(signature, Form::call("_mm512_loadu_si512(&$0[$1])")),
        (Store, I32) if stored == I32 => Entry::store(signature, Form::call("_mm512_storeu_si512(&$0[$1], $2)")),
        (Load, I32) if matches!(stored, I8 | U8) => Entry::helpers(
            signature,
            &format!("load_{stored}_as"),
            LOAD,
            format!("return _mm512_cvtep{stored}_epi32(_mm_loadu_si128((const __m128i *)&from[at]));"),
            format!("_mm512_cvtep{stored}_epi32(unsafe {{ from.read(at) }})"),
        ),
        (Store, I32) if matches!(stored, I8 | U8) => Entry::helpers(
            signature,
            &format!("store_{stored}_from"),
            STORE,
            "_mm_storeu_si128((__m128i *)&to[at], _mm512_cvtepi32_epi8(v));",
            "unsafe { to.write(at, _mm512_cvtepi32_epi8(v)) }",
        ),
        (LoadFirst, F32) => {
            let mask = (1u32 << number) - 1;
            let body = format!("unsafe {{ _mm512_maskz_loadu_ps({mask:#x}, from.span(at, {number})) }}");
            let rust = Form::helper(signature, &format!("load_first{number}"), LOAD, body);
            Entry { c: Form::call(format!("_mm512_maskz_loadu_ps({mask:#x}, &$0[$1])")), rust }
        }
        (StoreFirst, F32) => {
            let mask = (1u32 << number) - 1;
            let body = format!("unsafe {{ _mm512_mask_storeu_ps(to.span(at, {number}), {mask:#x}, v) }}");
            let rust = Form::helper(signature, &format!("store_first{number}"), STORE, body);
            Entry { c: Form::call(format!("_mm512_mask_storeu_ps(&$0[$1], {mask:#x}, $2)")), rust }
        }
        (LoadFirst, I32) => load_first_integers(signature),
        (StoreFirst, I32) => store_first_integers(signature),
        (LoadWords, I32) => Entry::words(signature, "return _mm512_loadu_si512(&from[at]);"),
        (StoreWords, I32) => Entry::words(signature, "_mm512_storeu_si512(&to[at], v);"),
        _ => return super::shared::entry(signature, 512),
    })
}

/// Even and odd lanes are multiplied apart, to 64 bits each.
fn mul_fraction(signature: &Signature) -> Entry {
    let values = [
        ("half", "_mm512_set1_epi64(1 << 30)"),
        ("even", "_mm512_add_epi64(_mm512_mul_epi32(a, b), half)"),
        ("odd", "_mm512_add_epi64(_mm512_mul_epi32(_mm512_srli_epi64::<32>(a), _mm512_srli_epi64::<32>(b)), half)"),
    ];
    let result = "_mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64::<31>(even), _mm512_add_epi64(odd, odd))";
    Entry::stepwise(signature, MUL_FRACTION, "__m512i", &values, result)
}

fn load_first_integers(signature: &Signature) -> Entry {
    let Signature { stored, number, .. } = *signature;
    let mask = (1u32 << number) - 1;
    let load = |from: &str| match stored {
        I32 => format!("_mm512_maskz_loadu_epi32({mask:#x}, {from})"),
        _ => format!("_mm512_cvtep{stored}_epi32(_mm512_castsi512_si128(_mm512_maskz_loadu_epi8({mask:#x}, {from})))"),
    };
    let c = format!("return {};", load("&from[at]"));
    let rust = format!("unsafe {{ {} }}", load(&format!("from.span(at, {number}).cast()")));
    Entry::helpers(signature, &format!("load_first{number}_{stored}_as"), LOAD, c, rust)
}

fn store_first_integers(signature: &Signature) -> Entry {
    let Signature { stored, number, .. } = *signature;
    let store = if stored == I32 { "_mm512_mask_storeu_epi32" } else { "_mm512_mask_cvtepi32_storeu_epi8" };
    let mask = (1u32 << number) - 1;
    let rust = format!("unsafe {{ {store}(to.span(at, {number}).cast(), {mask:#x}, v) }}");
    let verb = format!("store_first{number}_{stored}_from");
    Entry::helpers(signature, &verb, STORE, format!("{store}(&to[at], {mask:#x}, v);"), rust)
}
