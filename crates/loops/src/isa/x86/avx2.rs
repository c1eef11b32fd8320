//! AVX2 with FMA: eight lanes, and masks in float registers.

use crate::Operation::*;
use crate::isa::entry::{LOAD, MUL_FRACTION, STORE};
use crate::isa::{Entry, Form, Signature};
use modelc_ir::ElementType::*;

pub(super) fn entry(signature: &Signature) -> Option<Entry> {
    let Signature { operation, stored, number, .. } = *signature;
    let call = Entry::intrinsics;
    let unary = |verb: &str, body: &str| Entry::composed(signature, verb, &["a"], body);
    let (half, lane) = (number / 4, number % 4);
    Some(match (operation, signature.operand.element) {
        (Neg, F32) => unary("neg", "_mm256_xor_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(-0x7fffffff - 1)))"),
        (Abs, F32) => unary("abs", "_mm256_and_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(0x7fffffff)))"),
        (Floor, F32) => call("_mm256_floor_ps($0)"),
        (Ceil, F32) => call("_mm256_ceil_ps($0)"),
        (Trunc, F32) => unary("trunc", "_mm256_round_ps::<11>(a)"),
        (Round, F32) => unary("round", "_mm256_round_ps::<8>(a)"),
        (Eq, F32) => call("_mm256_cmp_ps::<_CMP_EQ_OQ>($0, $1)"),
        (Lt, F32) => call("_mm256_cmp_ps::<_CMP_LT_OQ>($0, $1)"),
        (Le, F32) => call("_mm256_cmp_ps::<_CMP_LE_OQ>($0, $1)"),
        (Select, F32) => call("_mm256_blendv_ps($2, $1, $0)"),
        (Lane, F32) if number == 0 => call("_mm_cvtss_f32(_mm256_castps256_ps128($0))"),
        (Lane, F32) => call(&format!("_mm_cvtss_f32(_mm_permute_ps::<{lane}>(_mm256_extractf128_ps::<{half}>($0)))")),
        (Exchange, F32) if number == 4 => unary("exchange4", "_mm256_permute2f128_ps::<1>(a, a)"),

        (MulFraction, I32) => mul_fraction(signature),
        (Eq, I32) => call("_mm256_castsi256_ps(_mm256_cmpeq_epi32($0, $1))"),
        (Lt, I32) => call("_mm256_castsi256_ps(_mm256_cmpgt_epi32($1, $0))"),
        (Select, I32) => {
            let body = "_mm256_castps_si256(_mm256_blendv_ps(_mm256_castsi256_ps(no), _mm256_castsi256_ps(yes), mask))";
            Entry::composed(signature, "select", &["mask", "yes", "no"], body)
        }
        (Lane, I32) => call(&format!("_mm256_extract_epi32::<{number}>($0)")),

        (And, Bool) => call("_mm256_and_ps($0, $1)"),
        (Or, Bool) => call("_mm256_or_ps($0, $1)"),
        (Xor, Bool) => call("_mm256_xor_ps($0, $1)"),
        (Not, Bool) => unary("not", "_mm256_xor_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(-1)))"),

        (Load, I32) if stored == I32 => {
            Entry::load(signature, Form::call("_mm256_loadu_si256((const __m256i *)&$0[$1])"))
        }
        (Store, I32) if stored == I32 => {
            Entry::store(signature, Form::call("_mm256_storeu_si256((__m256i *)&$0[$1], $2)"))
        }
        (Load, I32) if matches!(stored, I8 | U8) => load_bytes(signature),
        (Store, I32) if matches!(stored, I8 | U8) => store_bytes(signature),
        (LoadWords, I32) => Entry::words(signature, "return _mm256_loadu_si256((const __m256i *)&from[at]);"),
        (StoreWords, I32) => Entry::words(signature, "_mm256_storeu_si256((__m256i *)&to[at], v);"),
        (LoadFirst, F32) => load_first(signature),
        (StoreFirst, F32) => store_first(signature),
        _ => return super::shared::entry(signature, 256),
    })
}

/// Even and odd lanes are multiplied apart, to 64 bits each.
fn mul_fraction(signature: &Signature) -> Entry {
    let values = [
        ("half", "_mm256_set1_epi64x(1 << 30)"),
        ("even", "_mm256_add_epi64(_mm256_mul_epi32(a, b), half)"),
        ("odd", "_mm256_add_epi64(_mm256_mul_epi32(_mm256_srli_epi64::<32>(a), _mm256_srli_epi64::<32>(b)), half)"),
    ];
    let result = "_mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd))";
    Entry::stepwise(signature, MUL_FRACTION, "__m256i", &values, result)
}

fn load_bytes(signature: &Signature) -> Entry {
    let stored = signature.stored;
    let c = format!("return _mm256_cvtep{stored}_epi32(_mm_loadl_epi64((const __m128i *)&from[at]));");
    let rust = format!("_mm256_cvtep{stored}_epi32(_mm_cvtsi64_si128(unsafe {{ from.read(at) }}))");
    Entry::helpers(signature, &format!("load_{stored}_as"), LOAD, c, rust)
}

fn store_bytes(signature: &Signature) -> Entry {
    let pack = if signature.stored == I8 { "_mm_packs_epi16" } else { "_mm_packus_epi16" };
    let c = format!(
        "__m128i words = _mm_packs_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));\n\
         _mm_storel_epi64((__m128i *)&to[at], {pack}(words, words));"
    );
    let rust = format!(
        "let words = _mm_packs_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256::<1>(v));\n\
         unsafe {{ to.write(at, _mm_cvtsi128_si64({pack}(words, words))) }}"
    );
    Entry::helpers(signature, &format!("store_{}_from", signature.stored), STORE, c, rust)
}

fn load_first(signature: &Signature) -> Entry {
    let count = signature.number;
    let lanes: Vec<_> = (0..8).map(|lane| if lane < count { "-1" } else { "0" }).collect();
    let mask = format!("_mm256_setr_epi32({})", lanes.join(", "));
    let c = format!("return _mm256_maskload_ps(&from[at], {mask});");
    let rust = format!("unsafe {{ _mm256_maskload_ps(from.span(at, {count}), {mask}) }}");
    Entry::helpers(signature, &format!("load_first{count}"), LOAD, c, rust)
}

/// In pieces of four, two and one lanes, because a masked store is very slow on AMD's processors.
fn store_first(signature: &Signature) -> Entry {
    let count = signature.number;
    let (mut c, mut rust) = (vec!["to += at;".to_string()], vec![format!("let to = to.window(at, {count});")]);
    let (done, rest) = (count & 4, count & 3);
    if done != 0 {
        c.push("_mm_storeu_ps(to, _mm256_castps256_ps128(v));".into());
        rust.push("unsafe { to.write(0, _mm256_castps256_ps128(v)) };".into());
    }
    if rest != 0 {
        let half =
            Entry::intrinsics(if done == 0 { "_mm256_castps256_ps128(v)" } else { "_mm256_extractf128_ps::<1>(v)" });
        c.push(format!("__m128 rest = {};", half.c.text));
        rust.push(format!("let rest = {};", half.rust.text));
    }
    if rest >= 2 {
        c.push(format!("_mm_storel_epi64((__m128i *)&to[{done}], _mm_castps_si128(rest));"));
        rust.push(format!("unsafe {{ to.write({done}, _mm_cvtsd_f64(_mm_castps_pd(rest))) }};"));
    }
    if rest % 2 == 1 {
        let last = if rest == 3 { "_mm_cvtss_f32(_mm_movehl_ps(rest, rest))" } else { "_mm_cvtss_f32(rest)" };
        c.push(format!("to[{}] = {last};", count - 1));
        rust.push(format!("to.set({}, {last});", count - 1));
    }
    Entry::helpers(signature, &format!("store_first{count}"), STORE, c.join("\n"), rust.join("\n"))
}
