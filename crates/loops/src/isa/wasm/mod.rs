//! WebAssembly's 128-bit SIMD: one type for all vectors, no fused multiply-add, and the registers of any host.

mod table;

use super::portable::{ANY, HOST};
use super::{Architecture, Multiply, Record, Spelling};
use modelc_ir::ElementType::I16;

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

pub(super) const SIMD: Record = Record {
    name: "wasm_simd",
    target: "wasm-simd",
    lanes: 4,
    multiplies: &[Multiply { instructions: 2, ..Multiply::dot([I16, I16], 4, Some(table::dot)) }],
    types: &[Spelling { c: "v128_t", rust: "v128" }; 3],
    vectors: table::entry,
    architecture: &WASM32,
    features: Some(Spelling::same("simd128")),
    ..HOST
};
