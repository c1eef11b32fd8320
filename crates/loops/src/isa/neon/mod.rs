//! AArch64: NEON, and its extensions for dot products and for matrices.

mod extensions;
mod table;

use super::portable::{ANY, HOST};
use super::{Architecture, Entry, Isa, Multiply, Record, Spelling};
use crate::Operation::{DotLane, DotMatrix, DotWord};
use modelc_ir::ElementType::I8;

const AARCH64: Architecture = Architecture {
    c_condition: |_| "defined(__aarch64__) && defined(__ARM_NEON)",
    headers: &["arm_neon.h"],
    msvc_condition: Some("defined(_M_ARM64) && (defined(__clang__) || _MSC_VER >= 1920)"),
    c_detection: include_str!("detection.c.in"),
    rust_condition: Some(|_| r#"all(target_arch = "aarch64", target_feature = "neon")"#),
    rust_intrinsics: Some("aarch64"),
    rust_detection: "std::arch::is_aarch64_feature_detected",
    rust_prefetch: "let address = from.address(at);\n\
                    unsafe { core::arch::asm!(\"prfm pldl1keep, [{}]\", in(reg) address, options(nostack, readonly)) }",
    cargo: Some(("aarch64", "neon")),
    ..ANY
};

const FMA: Multiply = Multiply::fused(4, Some(|_| Entry::intrinsics("vfmaq_f32($2, $0, $1)")));
const SDOT: Multiply = Multiply::dot([I8, I8], 4, Some(extensions::dot));
const SDOT_BY_SCALAR: Multiply = Multiply { operation: DotWord, entry: Some(extensions::dot_word), ..SDOT };
const SDOT_BY_LANE: Multiply = Multiply { operation: DotLane, entry: Some(extensions::dot_lane), ..SDOT };
const SMMLA: Multiply =
    Multiply { operation: DotMatrix, m: 2, n: 2, k: 8, entry: Some(extensions::dot_matrix), ..SDOT };

pub(super) const NEON: Record = Record {
    name: "neon",
    target: "neon",
    lanes: 4,
    registers: 32,
    multiplies: &[FMA, Multiply { instructions: 6, ..Multiply::dot([I8, I8], 4, Some(table::dot_without_extension)) }],
    loads_early: true,
    types: &[Spelling::same("float32x4_t"), Spelling::same("int32x4_t"), Spelling::same("uint32x4_t")],
    vectors: table::entry,
    architecture: &AARCH64,
    features: Some(Spelling { c: "", rust: "neon" }),
    runs_here: || cfg!(target_arch = "aarch64"),
    ..HOST
};

pub(super) const NEON_DOT: Record = Record {
    name: "neon_dot",
    extends: Some(Isa::Neon),
    multiplies: &[FMA, SDOT, SDOT_BY_SCALAR, SDOT_BY_LANE],
    features: Some(Spelling { c: "", rust: "neon,dotprod" }),
    is_detected: true,
    // GNU's assembler must be told of Armv8.2, which would take something from a later architecture.
    compilers: Some("defined(__ARM_FEATURE_DOTPROD) || defined(__clang__) || !defined(__ARM_FEATURE_ATOMICS)"),
    ..NEON
};

/// Armv8.6 brought i8mm and bf16 together, and processors have both or neither.
pub(super) const NEON_MATRIX: Record = Record {
    name: "neon_i8mm",
    extends: Some(Isa::NeonDot),
    multiplies: &[FMA, SDOT, SDOT_BY_SCALAR, SDOT_BY_LANE, SMMLA, Multiply::bf16(4, extensions::mul_add_pairs)],
    features: Some(Spelling { c: "", rust: "neon,dotprod,i8mm,bf16" }),
    compilers: Some(
        "defined(__clang__) ? __clang_major__ >= 17 : \\\n    \
         __GNUC__ >= 10 && (defined(__ARM_FEATURE_DOTPROD) || !defined(__ARM_FEATURE_ATOMICS))",
    ),
    ..NEON_DOT
};
