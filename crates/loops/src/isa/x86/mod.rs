//! x86-64: AVX2 and AVX-512, VNNI on top of each, and bf16 on top of all. A run asks the processor which it has.

mod avx2;
mod avx512;
mod shared;

use super::entry::DOT;
use super::portable::HOST;
use super::{Architecture, Entry, Isa, Multiply, Record, Signature, Spelling};
use crate::Operation;
use modelc_ir::ElementType::{I8, I16, U8};

macro_rules! has {
    ($($feature:tt),*) => {
        || {
            #[cfg(target_arch = "x86_64")]
            return $(std::arch::is_x86_feature_detected!($feature))&&*;
            #[cfg(not(target_arch = "x86_64"))]
            false
        }
    };
}

const X86_64: Architecture = Architecture {
    c_condition: |_| "defined(__x86_64__) && defined(__SSE2__)",
    headers: &["immintrin.h"],
    // Older clang-cl hides the intrinsics that the whole file is not compiled for. ARM64EC poses as x86-64.
    msvc_condition: Some(
        "defined(_M_X64) && !defined(_M_ARM64EC) && (defined(__clang__) ? __clang_major__ >= 19 : _MSC_VER >= 1920)",
    ),
    c_detection: include_str!("detection.c.in"),
    c_after_run: "#if defined({{NET_}}HAS_AVX2) || defined({{NET_}}HAS_AVX512)\n    \
                  if (frame.isa <= {{count}}) {{net_}}leave_avx();\n#endif",
    // The soft-float targets of kernels may touch no vector register.
    rust_condition: Some(|build| match build.no_std {
        true => r#"all(target_arch = "x86_64", target_feature = "sse2")"#,
        false => r#"target_arch = "x86_64""#,
    }),
    rust_intrinsics: Some("x86_64"),
    rust_detection: "std::is_x86_feature_detected",
    rust_prefetch: "unsafe { _mm_prefetch::<_MM_HINT_T0>(from.address(at)) }",
    cargo: Some(("x86_64", "sse2")),
};

const FMA_256: Multiply = Multiply::fused(8, Some(|_| Entry::intrinsics("_mm256_fmadd_ps($0, $1, $2)")));
const FMA_512: Multiply = Multiply::fused(16, Some(|_| Entry::intrinsics("_mm512_fmadd_ps($0, $1, $2)")));
const VNNI_512: Multiply = quads(16, |_| Entry::intrinsics("_mm512_dpbusd_epi32($2, $0, $1)"));
const VNNI_COMPILERS: Option<&str> =
    Some("__GNUC__ >= 12 || defined(__clang__) && __clang_major__ >= 13 || _MSC_VER >= 1930");

pub(super) const AVX2: Record = Record {
    name: "avx2",
    target: "avx2",
    lanes: 8,
    multiplies: &[FMA_256, pairs(8, |signature| dot_of_pairs(signature, "_mm256", "ymm")), shorts(8)],
    types: &[Spelling::same("__m256"), Spelling::same("__m256i"), Spelling::same("__m256")],
    vectors: avx2::entry,
    architecture: &X86_64,
    features: Some(Spelling::same("avx2,fma,f16c")),
    is_detected: true,
    runs_here: has!("avx2", "fma", "f16c"),
    ..HOST
};

pub(super) const AVX_VNNI: Record = Record {
    name: "avx_vnni",
    extends: Some(Isa::Avx2),
    multiplies: &[FMA_256, quads(8, |_| Entry::intrinsics("_mm256_dpbusd_avx_epi32($2, $0, $1)"))],
    features: Some(Spelling::same("avxvnni,avx2,fma,f16c")),
    compilers: VNNI_COMPILERS,
    ..AVX2
};

pub(super) const AVX512: Record = Record {
    name: "avx512",
    target: "avx512",
    lanes: 16,
    registers: 32,
    multiplies: &[FMA_512, pairs(16, |signature| dot_of_pairs(signature, "_mm512", "zmm")), shorts(16)],
    has_masks: true,
    types: &[Spelling::same("__m512"), Spelling::same("__m512i"), Spelling::same("__mmask16")],
    vectors: avx512::entry,
    features: Some(Spelling::same("avx512f,avx512bw,avx2,fma")),
    pragmas: "#if defined(__cplusplus) && !defined(__clang__) /* which warns of its own AVX-512 intrinsics */\n\
              #pragma GCC diagnostic ignored \"-Wmaybe-uninitialized\"\n\
              #pragma GCC diagnostic ignored \"-Wuninitialized\"\n#endif\n",
    runs_here: has!("avx512f", "avx512bw"),
    ..AVX2
};

pub(super) const AVX512_VNNI: Record = Record {
    name: "avx512_vnni",
    extends: Some(Isa::Avx512),
    multiplies: &[FMA_512, VNNI_512],
    features: Some(Spelling::same("avx512vnni,avx512f,avx512bw,avx2,fma")),
    compilers: VNNI_COMPILERS,
    pragmas: "",
    ..AVX512
};

pub(super) const AVX512_BF16: Record = Record {
    name: "avx512_bf16",
    extends: Some(Isa::Avx512Vnni),
    multiplies: &[FMA_512, VNNI_512, Multiply::bf16(16, mul_add_pairs)],
    features: Some(Spelling::same("avx512bf16,avx512vnni,avx512f,avx512bw,avx2,fma")),
    compilers: Some("!defined(_MSC_VER) && (__GNUC__ >= 12 || defined(__clang__) && __clang_major__ >= 13)"),
    ..AVX512_VNNI
};

fn mul_add_pairs(signature: &Signature) -> Entry {
    let c = "return _mm512_dpbf16_ps(total, (__m512bh)_mm512_set1_ps(a), (__m512bh)b);";
    let rust = "let [a, b] = unsafe { core::mem::transmute::<[__m512; 2], [__m512bh; 2]>([_mm512_set1_ps(a), b]) };\n\
                _mm512_dpbf16_ps(total, a, b)";
    Entry::helpers(signature, "mul_add_pairs", DOT, c, rust)
}

const fn pairs(lanes: usize, entry: fn(&Signature) -> Entry) -> Multiply {
    Multiply { instructions: 2, ..Multiply::dot([I16, I16], lanes, Some(entry)) }
}

const fn shorts(lanes: usize) -> Multiply {
    Multiply { operation: Operation::ByteProducts, sum: I16, k: 2, ..Multiply::dot([U8, I8], 2 * lanes, None) }
}

const fn quads(lanes: usize, entry: fn(&Signature) -> Entry) -> Multiply {
    Multiply::dot([U8, I8], lanes, Some(entry))
}

fn dot_of_pairs(signature: &Signature, prefix: &str, register: &str) -> Entry {
    in_order(signature, ("dot", DOT), &format!("{prefix}_add_epi32(total, {prefix}_madd_epi16(a, b))"), register)
}

/// A new `total`. The empty assembly keeps compilers from regrouping a tile's sums, which makes them spill.
fn in_order(
    signature: &Signature,
    (verb, parameters): (&str, &'static [&'static str]),
    sum: &str,
    register: &str,
) -> Entry {
    let c = format!(
        "total = {sum};\n#if defined(__GNUC__) || defined(__clang__)\n__asm__(\"\" : \"+v\"(total));\n#endif\nreturn total;"
    );
    let operands = format!("inout({register}_reg) total, options(nomem, nostack, preserves_flags)");
    let rust = format!("let mut total = {sum};\nunsafe {{ core::arch::asm!(\"/* {{}} */\", {operands}) }};\ntotal");
    Entry::helpers(signature, verb, parameters, c, rust)
}
