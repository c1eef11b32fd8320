//! The example sketch. It knows tensors by their numbers, and asks the library for their names.

use crate::Generated;
use crate::interface::{list, stem, word};
use modelc_ir::ElementType;
use modelc_loops::isa::Spelling;

pub(super) fn text(generated: &Generated, prefix: &str) -> String {
    let entry = &generated.interface.entries()[0];
    let (mut buffers, mut arguments, mut shown) = (String::new(), String::new(), String::new());
    for kind in ["input", "output"] {
        for (number, tensor) in list(&entry[format!("{kind}s")]).iter().enumerate() {
            let ty =
                ElementType::ALL.into_iter().find(|ty| ty.name() == word(&tensor["type"])).expect("a type's own name");
            let element = if ty == ElementType::Bool { "uint8_t" } else { Spelling::of_element(ty).c };
            let len = format!("{{{{NET}}}}_{}{}_{number}_LEN", stem(entry).to_uppercase(), kind.to_uppercase());
            let is_empty = list(&tensor["bounds"]).contains(&0.into());
            buffers += &format!("static {element} {kind}{number}[{}];\n", if is_empty { "1" } else { &len });
            arguments += &format!(", {kind}{number}");
            if kind == "output" && !is_empty {
                shown += &format!("  show({{{{net}}}}_{}output_name({number}), output{number}[0]);\n", stem(entry));
            }
        }
    }
    let mut start = match ["init", "init_weights"].map(|name| generated.has_call(prefix, name)) {
        [true, _] => "  check({{net}}_init(arena, sizeof arena));\n",
        [_, true] => {
            "  extern const unsigned char weights[];  // Define it: the bytes of extras/weights.bin, at a multiple of 8.\n  \
             check({{net}}_init_weights(arena, sizeof arena, weights, {{NET}}_WEIGHTS_BYTES));\n"
        }
        _ => {
            "  extern const {{net}}_device device;  // Define it: what reads extras/weights.bin.\n  \
             check({{net}}_init_device(arena, sizeof arena, &device));\n"
        }
    }
    .to_string();
    if generated.has_call(prefix, "set_scratch") {
        buffers += "static unsigned char scratch[{{NET}}_SCRATCH_BYTES];\n";
        start += "  check({{net}}_set_scratch(arena, scratch, sizeof scratch));\n";
    }
    if generated.has_call(prefix, "self_test") {
        start += "  check({{net}}_self_test(arena));\n";
    }
    let parts = [
        ("buffers", buffers),
        ("start", start),
        ("arguments", arguments),
        ("shown", shown),
        ("stem", stem(entry).into()),
    ];
    parts.iter().fold(include_str!("Run.ino.in").into(), |text: String, (key, own)| {
        text.replace(&format!("{{{{{key}}}}}"), own)
    })
}
