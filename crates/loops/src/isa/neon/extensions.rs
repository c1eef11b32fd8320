//! The multiplies of NEON's extensions.
//!
//! They are in assembly, because stable Rust lacks the intrinsics, and gcc and clang disagree on how to enable theirs.
//! A scalar operand is the first element of its register, where a plain load puts it, so nothing is broadcast.

use crate::isa::entry::DOT;
use crate::isa::{Entry, Signature};

pub(super) fn dot(signature: &Signature) -> Entry {
    let for_msvc = "vdotq_s32(total, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b))";
    instruction(signature, ("sdot", "dotprod"), "sdot %0.4s, %1.16b, %2.16b", Some(for_msvc))
}

pub(super) fn dot_word(signature: &Signature) -> Entry {
    let for_msvc = "vdotq_s32(total, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(vdupq_n_s32(b)))";
    instruction(signature, ("sdot_word", "dotprod"), "sdot %0.4s, %1.16b, %2.4b[0]", Some(for_msvc))
}

pub(super) fn dot_lane(signature: &Signature) -> Entry {
    let lane = signature.number;
    let for_msvc = format!("vdotq_laneq_s32(total, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b), {lane})");
    let line = format!("sdot %0.4s, %1.16b, %2.4b[{lane}]");
    instruction(signature, (&format!("sdot_lane{lane}"), "dotprod"), &line, Some(&for_msvc))
}

pub(super) fn dot_matrix(signature: &Signature) -> Entry {
    instruction(signature, ("smmla", "i8mm"), "smmla %0.4s, %1.16b, %2.16b", None)
}

pub(super) fn mul_add_pairs(signature: &Signature) -> Entry {
    instruction(signature, ("bfdot", "bf16"), "bfdot %0.4s, %2.8h, %1.2h[0]", None)
}

/// `line` names `total`, `a` and `b` as gcc numbers them. It is volatile, or compilers regroup a tile's sums and spill them.
fn instruction(signature: &Signature, (verb, extension): (&str, &str), line: &str, for_msvc: Option<&str>) -> Entry {
    let (is_dot, enable) = (extension == "dotprod", format!("    \".arch_extension {extension}\\n\"\n"));
    let architecture = format!("armv8.2-a+dotprod+crypto{}", if is_dot { "" } else { "+i8mm+bf16" });
    let mut c = format!(
        "__asm__ __volatile__(\n\
         #if defined(__clang__){}\n{enable}\
         #elif !defined(__ARM_FEATURE_DOTPROD)\n    \".arch {architecture}\\n\"\n\
         #endif\n    \
         \"{line}\" : \"+w\"(total) : \"w\"(a), \"w\"(b));",
        if is_dot { "" } else { " || defined(__ARM_FEATURE_DOTPROD)" }
    );
    if let Some(call) = for_msvc {
        c = format!("#if !defined(__GNUC__) && !defined(__clang__)\ntotal = {call};\n#else\n{c}\n#endif");
    }
    let line = (0..3).fold(line.to_string(), |line, n| line.replace(&format!("%{n}"), &format!("{{{n}:v}}")));
    let rust = format!(
        "let mut total = total;\n\
         unsafe {{\n    \
             core::arch::asm!(\n        \
                 \"{line}\",\n        \
                 inout(vreg) total, in(vreg) a, in(vreg) b, options(nomem, nostack, preserves_flags)\n    \
             )\n\
         }};\n\
         total"
    );
    Entry::helpers(signature, verb, DOT, c + "\nreturn total;", rust)
}
