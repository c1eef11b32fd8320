//! WebAssembly's 128-bit SIMD: one type for all vectors, and the registers of any host. Relaxed SIMD adds multiplies.

mod table;

use super::portable::{ANY, HOST};
use super::{Architecture, Multiply, Record, Spelling};
use crate::Operation::DotSmall;
use modelc_ir::ElementType::{I8, I16, U8};

// With no other choice, an attribute may turn on what the compiler's flags did not.
const WASM32: Architecture = Architecture {
    c_condition: |build| if build.has_fallback { "defined(__wasm_simd128__)" } else { "defined(__wasm__)" },
    headers: &["wasm_simd128.h"],
    rust_condition: Some(|build| match build.has_fallback {
        true => r#"all(target_arch = "wasm32", target_feature = "simd128")"#,
        false => r#"target_arch = "wasm32""#,
    }),
    rust_intrinsics: Some("wasm32"),
    cargo: Some(("wasm32", "simd128")),
    ..ANY
};

const PAIRS: Multiply = Multiply { instructions: 2, ..Multiply::dot([I16, I16], 4, Some(table::dot)) };

pub(super) const SIMD: Record = Record {
    name: "wasm_simd",
    target: "wasm-simd",
    lanes: 4,
    is_jitted: true,
    multiplies: &[PAIRS],
    types: &[Spelling { c: "v128_t", rust: "v128" }; 3],
    vectors: table::entry,
    architecture: &WASM32,
    features: Some(Spelling::same("simd128")),
    ..HOST
};

/// An engine that lacks it refuses the whole module, so no run can choose it. It is only had by name.
pub(super) const RELAXED: Record = Record {
    name: "wasm_relaxed",
    target: "wasm-relaxed",
    is_in_auto: false,
    multiplies: &[
        Multiply::fused(4, Some(|_| table::call("f32x4_relaxed_madd($0, $1, $2)"))),
        PAIRS,
        Multiply { operation: DotSmall, instructions: 3, ..Multiply::dot([U8, I8], 4, Some(table::dot_small)) },
    ],
    scalars: table::scalar,
    features: Some(Spelling::same("simd128,relaxed-simd")),
    ..SIMD
};
