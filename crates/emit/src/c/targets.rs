//! Which instruction sets a C compiler gets to see, and how a run picks among them.

use super::Names;
use modelc_loops::Isa;

/// The attribute that lets a function use the instruction set, after a space.
pub fn attribute(isa: Isa, names: &Names) -> String {
    match isa.features() {
        Some(features) if !features.c.is_empty() => format!(" {}TARGET_{}", names.upper, isa.name().to_uppercase()),
        _ => String::new(),
    }
}

/// The macro that is defined where the instruction set's kernels can be chosen.
pub fn guard(isa: Isa, names: &Names) -> String {
    format!("{}HAS_{}", names.upper, isa.name().to_uppercase())
}

/// Which compilers can build an extension's kernels.
fn compilers_for(isa: Isa) -> Option<&'static str> {
    match isa {
        // GNU's assembler must be told of Armv8.2, which would take something from a later architecture.
        Isa::NeonDot => Some("defined(__ARM_FEATURE_DOTPROD) || defined(__clang__) || !defined(__ARM_FEATURE_ATOMICS)"),
        Isa::Avx512Vnni | Isa::AvxVnni => Some("__GNUC__ >= 12 || defined(__clang__) && __clang_major__ >= 13"),
        _ => None,
    }
}

/// Makes an extension call its base's kernels: those that it lacks, and all if the compiler does not know it.
pub fn aliases(isa: Isa, kernels: &[(String, bool)], names: &Names) -> String {
    let list = |own: bool| -> String {
        let alias =
            |(name, _): &(String, bool)| format!("#define {name}_{} {name}_{}\n", isa.name(), isa.base().name());
        kernels.iter().filter(|kernel| kernel.1 == own).map(alias).collect()
    };
    format!("{}#ifndef {}\n{}#endif\n\n", list(false), guard(isa, names), list(true))
}

/// Defines the guards, and `BEST(kernel)` and `PICK_ISA()` wherever there is a kernel to run.
pub fn selection(isas: &[Isa], names: &Names) -> String {
    let Names { prefix, upper, .. } = names;
    let of = |family: &[Isa]| isas.iter().copied().filter(|isa| family.contains(&isa.base())).collect::<Vec<_>>();
    // With no other choice, the attribute may turn on what the compiler's flags did not.
    let wasm = if isas.contains(&Isa::Portable) { "defined(__wasm_simd128__)" } else { "defined(__wasm__)" };
    let families = [
        (
            "defined(__x86_64__) && defined(__SSE2__)",
            &["cpuid.h", "immintrin.h"][..],
            of(&[Isa::Avx512, Isa::Avx2, Isa::Portable]),
        ),
        ("defined(__aarch64__) && defined(__ARM_NEON)", &["arm_neon.h"], of(&[Isa::Neon])),
        (wasm, &["wasm_simd128.h"], of(&[Isa::WasmSimd])),
        ("defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE == 3", &["arm_mve.h"], of(&[Isa::Helium])),
        ("defined(__ARM_FEATURE_MVE)", &[], of(&[Isa::HeliumLoops])),
        ("defined(__ARM_FEATURE_SIMD32) && defined(__thumb2__)", &[], of(&[Isa::Dsp])),
    ];
    let definitions = |members: &[Isa]| {
        let (mut text, mut best, mut pick) = (String::new(), String::new(), String::new());
        for (position, &isa) in members.iter().enumerate() {
            let (name, number) = (isa.name(), position + 1);
            let definition = format!("#define {}\n", guard(isa, names));
            text += &compilers_for(isa).map_or(definition.clone(), |able| format!("#if {able}\n{definition}#endif\n"));
            if let Some(features) = isa.features().filter(|features| !features.c.is_empty()) {
                text += &format!("#define{} __attribute__((target(\"{}\")))\n", attribute(isa, names), features.c);
            }
            let is_last = number == members.len();
            best += &if is_last {
                format!("kernel##_{name}")
            } else {
                format!("frame->isa == {number} ? kernel##_{name} : ")
            };
            pick += &match isa {
                _ if isa.is_x86() || isa == Isa::NeonDot => {
                    format!("{prefix}cpu_has_{name}() ? {number} : {}", if is_last { "0" } else { "" })
                }
                _ => number.to_string(),
            };
        }
        text + &format!("#define {upper}PICK_ISA() ({pick})\n#define {upper}BEST(kernel) ({best})\n")
    };
    let mut text = String::new();
    for (condition, headers, members) in families {
        if members.iter().any(|isa| *isa != Isa::Portable) {
            text += &format!("#{}if defined(__GNUC__) && {condition}\n", if text.is_empty() { "" } else { "el" });
            text.extend(headers.iter().map(|header| format!("#include <{header}>\n")));
            text += &definitions(&members);
        }
    }
    match (text.is_empty(), isas.contains(&Isa::Portable)) {
        (true, _) => definitions(&[Isa::Portable]),
        (false, true) => format!("{text}#else\n{}#endif\n", definitions(&[Isa::Portable])),
        (false, false) => text + "#endif\n",
    }
}
