//! The part of the generated API that converts between real numbers and quantized inputs and outputs.

use crate::entries::Calls;
use crate::replaceable::scale_offset;
use crate::template::Template;
use modelc_loops::Module;
use modelc_loops::isa::Spelling;

/// Fills in the text once for each input and output that has a scale and a zero point. `prefix` is C's.
pub fn describe(module: &Module, all: &[Calls], prefix: &str, text: &str) -> String {
    let mut described = String::new();
    for (calls, (kind, (_, ports))) in all.iter().flat_map(|calls| calls.sides().map(move |side| (calls, side))) {
        for (position, port) in ports.iter().enumerate() {
            let Some((scale, zero_point)) = port.quantization else { continue };
            let mut template = Template::with_prefix(prefix);
            template.flag("input", kind == "input");
            template.set("port", format!("{kind}_{position}"));
            template.set("PORT", format!("{}{kind}_{position}", calls.stem).to_uppercase());
            template.set("stem", &calls.stem);
            template.flag("externs", !module.externs.is_empty());
            template.flag("replaceable", module.is_replaceable);
            if module.is_replaceable {
                template.set("offset", scale_offset(module, port));
            }
            template.set("about", format!("{kind} {position}"));
            template.set("scale", format!("{scale:?}"));
            template.set("zero_point", zero_point);
            template.set("c_type", Spelling::of_element(port.ty).c);
            let is_narrow = !module.is_replaceable && port.ty.bytes() < 4 && zero_point.unsigned_abs() < 1 << 20;
            template.set("c_wide", if is_narrow { "int32_t" } else { "int64_t" });
            template.set("rust_type", Spelling::of_element(port.ty).rust);
            template.set("lowest", port.ty.lowest());
            template.set("highest", port.ty.highest());
            let name = format!("{}{kind}_{position}", calls.stem);
            for (key, part) in [("own_scale", "scale"), ("own_zero_point", "zero_point")] {
                let constant = format!("{prefix}{name}_{part}").to_uppercase();
                template.set(key, if module.is_replaceable { part.into() } else { constant });
            }
            described += &template.fill(text);
        }
    }
    described
}
