//! Where Rust compiles each instruction set's module, and how a model picks among them.

use crate::Options;
use modelc_loops::Isa;

/// Stable Rust tells of no Arm feature. But of its targets without a system, only those for Cortex-M lack 64-bit
/// atomics, and of those only cores with the DSP extension have hardware floats.
const CORTEX_M_WITH_DSP: &str = "all(target_arch = \"arm\", any(all(target_feature = \"mclass\", target_feature = \"dsp\"), \
    all(target_os = \"none\", target_abi = \"eabihf\", not(target_has_atomic = \"64\"))))";

/// The attribute that keeps the module to targets on which it can be chosen, as a line.
pub fn cfg(isa: Isa, isas: &[Isa], &Options { no_std, has_dsp, .. }: &Options) -> String {
    let condition = |isa: Isa| match isa.base() {
        // The soft-float targets of kernels may touch no vector register.
        Isa::Avx512 | Isa::Avx2 if no_std => "all(target_arch = \"x86_64\", target_feature = \"sse2\")",
        Isa::Avx512 | Isa::Avx2 => "target_arch = \"x86_64\"",
        Isa::Neon => "all(target_arch = \"aarch64\", target_feature = \"neon\")",
        // With no other choice, `target_feature` may turn on what the compiler's flags did not.
        Isa::WasmSimd if !isas.contains(&Isa::Portable) => "target_arch = \"wasm32\"",
        Isa::WasmSimd => "all(target_arch = \"wasm32\", target_feature = \"simd128\")",
        Isa::HeliumLoops | Isa::Dsp if has_dsp => "target_arch = \"arm\"",
        Isa::HeliumLoops | Isa::Dsp => CORTEX_M_WITH_DSP,
        _ => "",
    };
    let certain = isas.iter().filter(|isa| matches!(isa, Isa::Neon | Isa::WasmSimd | Isa::HeliumLoops | Isa::Dsp));
    match (isa, &certain.map(|&isa| condition(isa)).collect::<Vec<_>>()[..]) {
        (Isa::Portable, []) => String::new(),
        (Isa::Portable, [one]) => format!("#[cfg(not({one}))]\n"),
        (Isa::Portable, several) => format!("#[cfg(not(any(\n    {}\n)))]\n", several.join(",\n    ")),
        _ => format!("#[cfg({})]\n", condition(isa)),
    }
}

/// Rust cannot name Helium's registers, so a Cortex-M55 runs the kernels that follow it in the list.
pub fn is_printed(isa: Isa) -> bool {
    isa != Isa::Helium
}

/// The path of the intrinsics, and for an extension its base's kernels, as lines of a list of imports.
pub fn import(isa: Isa) -> String {
    let intrinsics = match isa.base() {
        Isa::Avx512 | Isa::Avx2 => "core::arch::x86_64::*,",
        Isa::Neon => "core::arch::aarch64::*,",
        Isa::WasmSimd => "core::arch::wasm32::*,",
        _ => "",
    };
    if isa == isa.base() { intrinsics.into() } else { format!("super::{}::*,\n{intrinsics}", isa.base().name()) }
}

/// Whether the machine has the instruction set, given that its module was compiled. Without std, that is what the
/// compiler was told.
pub fn test(isa: Isa, no_std: bool) -> String {
    let Some(features) = isa.features().filter(|_| isa.is_x86() || isa == Isa::NeonDot) else { return "true".into() };
    let family = if isa.is_x86() { "is_x86" } else { "arch::is_aarch64" };
    let detect = |feature| match no_std {
        true => format!("cfg!(target_feature = \"{feature}\")"),
        false => format!("std::{family}_feature_detected!(\"{feature}\")"),
    };
    features.rust.split(',').map(detect).collect::<Vec<_>>().join("\n            && ")
}
