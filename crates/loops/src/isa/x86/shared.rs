//! The operations in which AVX2 and AVX-512 differ only by the bits of a vector, for which `#` stands.

use crate::Operation::*;
use crate::isa::entry::placeholders;
use crate::isa::widening::{self, READ, nibble_masks};
use crate::isa::{Entry, Form, Signature};
use modelc_ir::ElementType::*;

pub(super) fn entry(signature: &Signature, bits: usize) -> Option<Entry> {
    let Signature { operation, stored, number, .. } = *signature;
    let sized = |text: &str| text.replace('#', &bits.to_string());
    let call = |text: &str| Entry::intrinsics(&sized(text));
    let unary = |verb: &str, body: &str| Entry::composed(signature, verb, &["a"], &sized(body));
    Some(match (operation, signature.operand.element) {
        (Add, F32) => call("_mm#_add_ps($0, $1)"),
        (Sub, F32) => call("_mm#_sub_ps($0, $1)"),
        (Mul, F32) => call("_mm#_mul_ps($0, $1)"),
        (Div, F32) => call("_mm#_div_ps($0, $1)"),
        (Sqrt, F32) => call("_mm#_sqrt_ps($0)"),
        (Min, F32) => call("_mm#_min_ps($0, $1)"),
        (Max, F32) => call("_mm#_max_ps($0, $1)"),
        (Convert, F32) => call("_mm#_cvttps_epi32($0)"),
        (Bitcast, F32) => call("_mm#_castps_si#($0)"),
        (Splat, F32) => call("_mm#_set1_ps($0)"),
        (Pack, F32) => call(&format!("_mm#_setr_ps({})", placeholders(bits / 32))),
        (Exchange, F32) if number == 1 => call("_mm#_permute_ps::<0xb1>($0)"),
        (Exchange, F32) if number == 2 => call("_mm#_permute_ps::<0x4e>($0)"),
        (Add, I32) => call("_mm#_add_epi32($0, $1)"),
        (Sub, I32) => call("_mm#_sub_epi32($0, $1)"),
        (Mul, I32) => call("_mm#_mullo_epi32($0, $1)"),
        (Neg, I32) => unary("neg", "_mm#_sub_epi32(_mm#_setzero_si#(), a)"),
        (Min, I32) => call("_mm#_min_epi32($0, $1)"),
        (Max, I32) => call("_mm#_max_epi32($0, $1)"),
        (And, I32) => call("_mm#_and_si#($0, $1)"),
        (Or, I32) => call("_mm#_or_si#($0, $1)"),
        (Xor, I32) => call("_mm#_xor_si#($0, $1)"),
        (Not, I32) => unary("not", "_mm#_xor_si#(a, _mm#_set1_epi32(-1))"),
        (Shl, I32) => call(&format!("_mm#_slli_epi32::<{number}>($0)")),
        (Shr, I32) => call(&format!("_mm#_srai_epi32::<{number}>($0)")),
        (ShrLanes, I32) => call("_mm#_srav_epi32($0, $1)"),
        (EvenBytes, I32) => unary("even_bytes", "_mm#_srai_epi16::<8>(_mm#_slli_epi16::<8>(a))"),
        (OddBytes, I32) => call("_mm#_srai_epi16::<8>($0)"),
        (ByteProducts, I32) => call("_mm#_maddubs_epi16($0, $1)"),
        (AddHalves, I32) => {
            let (sum, register) = (sized("_mm#_add_epi16(total, more)"), if bits == 256 { "ymm" } else { "zmm" });
            super::in_order(signature, ("add_halves", &["total", "more"]), &sum, register)
        }
        (Convert, I32) => call("_mm#_cvtepi32_ps($0)"),
        (Bitcast, I32) => call("_mm#_castsi#_ps($0)"),
        (Splat, I32) => call("_mm#_set1_epi32($0)"),
        (Pack, I32) => call(&format!("_mm#_setr_epi32({})", placeholders(bits / 32))),
        (Load, F32) if stored == F32 => Entry::load(signature, Form::call(sized("_mm#_loadu_ps(&$0[$1])"))),
        (Store, F32) if stored == F32 => Entry::store(signature, Form::call(sized("_mm#_storeu_ps(&$0[$1], $2)"))),
        (LoadAs(_) | LoadNibbles, F32) => return load_narrow(signature, bits),
        _ => return None,
    })
}

fn load_narrow(signature: &Signature, bits: usize) -> Option<Entry> {
    let prefix = format!("_mm{bits}");
    let halves = match bits {
        256 => "_mm_loadu_si128((const __m128i *)&from[at])",
        _ => "_mm256_loadu_si256((const __m256i *)&from[at])",
    };
    match signature.operation {
        LoadAs(F32) => widening::helper(signature, &format!("{prefix}_loadu_ps((const float *)&from[at])"), READ),
        LoadAs(F16) => {
            widening::helper(signature, &format!("{prefix}_cvtph_ps({halves})"), &format!("{prefix}_cvtph_ps({READ})"))
        }
        LoadAs(BF16) => widening::helper(
            signature,
            &format!("{prefix}_castsi{bits}_ps({prefix}_slli_epi32({prefix}_cvtepu16_epi32({halves}), 16))"),
            &format!("{prefix}_castsi{bits}_ps({prefix}_slli_epi32::<16>({prefix}_cvtepu16_epi32({READ})))"),
        ),
        LoadNibbles => {
            // Only sixteen lanes reach the sign bit.
            let (convert, splat) =
                if bits == 256 { ("cvtepi32_ps", "set1_epi64x") } else { ("cvtepu32_ps", "set1_epi64") };
            let masks = format!("{prefix}_setr_epi32({})", nibble_masks(bits / 32));
            let value = format!("{prefix}_{convert}({prefix}_and_si{bits}({prefix}_{splat}(words), masks))");
            let c = format!(
                "const __m{bits}i masks = {masks};\nint64_t words;\n@memcpy(&words, &from[at], sizeof words);\n{value}"
            );
            widening::helper(signature, &c, &format!("let masks = {masks};\nlet words = {READ};\n{value}"))
        }
        _ => None,
    }
}
