//! What the DSP extension of Cortex-M adds to the scalar operations.
//!
//! It is written in assembly: compilers differ in their intrinsics, and Rust's are not stable.

use crate::Operation::*;
use crate::isa::entry::DOT;
use crate::isa::{Entry, Signature};
use modelc_ir::ElementType::I32;

pub(super) fn entry(signature: &Signature) -> Option<Entry> {
    let one =
        |verb: &str, parameters, instruction: &str| assembly(signature, verb, parameters, &["result"], &[instruction]);
    Some(match (signature.operation, signature.result.element) {
        (EvenBytes, I32) => one("even_bytes", &["a"], "sxtb16 {result}, {a}"),
        (OddBytes, I32) => one("odd_bytes", &["a"], "sxtb16 {result}, {a}, ror #8"),
        (MulAdd, I32) => one("mul_add", DOT, "mla {result}, {a}, {b}, {total}"),
        (Saturate, I32) if signature.number == 0 => one("saturate", &["a"], "ssat {result}, #8, {a}"),
        (Saturate, I32) => {
            let bits = signature.number;
            one(&format!("saturate_shr{bits}"), &["a"], &format!("ssat {{result}}, #8, {{a}}, asr #{bits}"))
        }
        // The shift leaves the bit that rounds in the carry.
        (MulFraction, I32) => {
            let instructions =
                ["smull {low}, {result}, {a}, {b}", "lsrs {low}, {low}, #31", "adc {result}, {low}, {result}, lsl #1"];
            assembly(signature, "dsp_mul_fraction", &["a", "b"], &["result", "low"], &instructions)
        }
        _ => return None,
    })
}

/// Only the first instruction reads parameters, so the outputs may take their registers.
fn assembly(
    signature: &Signature,
    verb: &str,
    parameters: &'static [&'static str],
    outputs: &[&str],
    instructions: &[&str],
) -> Entry {
    let list =
        |names: &[&str], each: fn(&str) -> String| names.iter().map(|name| each(name)).collect::<Vec<_>>().join(", ");
    let sets_flags = instructions.len() > 1;
    let c = format!(
        "int32_t {};\n__asm__(\"{}\"\n        : {} : {}{});\nreturn result;",
        outputs.join(", "),
        instructions.join("\\n\\t").replace('{', "%[").replace('}', "]"),
        list(outputs, |name| format!("[{name}] \"=r\"({name})")),
        list(parameters, |name| format!("[{name}] \"r\"({name})")),
        if sets_flags { " : \"cc\"" } else { "" },
    );
    let output = |name: &str| format!("{name} = lateout(reg) {}", if name == "result" { name } else { "_" });
    let rust = format!(
        "let result;\nunsafe {{\n    core::arch::asm!(\n        {},\n        {}, {},\n        options(pure, nomem, nostack)\n    )\n}};\nresult",
        list(instructions, |instruction| format!("\"{instruction}\"")),
        list(outputs, output),
        list(parameters, |name| format!("{name} = in(reg) {name}")),
    );
    Entry::helpers(signature, verb, parameters, c, rust)
}
