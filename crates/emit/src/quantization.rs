//! The part of the generated API that converts between real numbers and quantized inputs and outputs.

use crate::entries::Calls;
use crate::template::Template;
use modelc_loops::isa::Spelling;

/// Fills in the text once for each input and output that has a scale and a zero point. `prefix` is C's.
pub fn describe(all: &[Calls], prefix: &str, text: &str) -> String {
    let mut described = String::new();
    for (calls, (kind, (_, ports))) in all.iter().flat_map(|calls| calls.sides().map(move |side| (calls, side))) {
        for (position, port) in ports.iter().enumerate() {
            let Some((scale, zero_point)) = port.quantization else { continue };
            let mut template = Template::with_prefix(prefix);
            template.flag("input", kind == "input");
            template.set("port", format!("{kind}_{position}"));
            template.set("PORT", format!("{}{kind}_{position}", calls.stem).to_uppercase());
            template.set("stem", &calls.stem);
            template.set("about", format!("{kind} {position}"));
            template.set("scale", format!("{scale:?}"));
            template.set("zero_point", zero_point);
            template.set("c_type", Spelling::of_element(port.ty).c);
            let is_narrow = port.ty.bytes() < 4 && zero_point.unsigned_abs() < 1 << 20;
            template.set("c_wide", if is_narrow { "int32_t" } else { "int64_t" });
            template.set("rust_type", Spelling::of_element(port.ty).rust);
            template.set("lowest", port.ty.lowest());
            template.set("highest", port.ty.highest());
            described += &template.fill(text);
        }
    }
    described
}
