//! The part of Rust's API that takes and describes inputs, outputs and states.

use super::Names;
use crate::entries::{self, Calls};
use crate::memory::port_len;
use crate::names::Scope;
use crate::template::Template;
use crate::{Language, comments, quantization, sizes, vocabulary};
use modelc_ir::ElementType;
use modelc_loops::isa::Spelling;
use modelc_loops::{Module, Port};

fn row(port: &Port) -> String {
    let (about, name, dims, code) = (comments::port(port), port.name_data, port.dims_data, port.ty.code());
    let (name, dims) = (format!("{}, {}", name.offset, name.bytes), format!("{}, {}", dims.offset, dims.bytes));
    format!(
        "    // {about}\n    TensorInfo::new(runtime::text({name}), runtime::dims({dims}), {code}, {}),\n",
        port_len(port)
    )
}

fn of_entry(module: &Module, calls: &Calls, names: &Names) -> Template {
    let taken =
        Vec::from_iter(module.scratch_bytes.map(|_| "scratch").into_iter().chain(crate::streaming::own_names(module)));
    let own_names = Scope::new(&names.reserved, &taken).parameters(calls);
    let (mut template, mut parameters, mut arguments) =
        (sizes::of_entry(module, calls, Language::Rust, ""), String::new(), Vec::new());
    let sides = [("&", "place", module.inputs.len()), ("&mut ", "place_mut", module.outputs.len())];
    for (side, (kind, (first, ports))) in calls.sides().into_iter().enumerate() {
        let (borrow, place, count) = sides[side];
        let mut places = vec!["runtime::NOWHERE".to_owned(); count];
        for (position, (name, port)) in (first..).zip(own_names[side].iter().zip(ports)) {
            parameters += &format!(", {name}: {borrow}[{}]", Spelling::of_element(port.ty).rust);
            arguments.push(format!("{borrow}{name}"));
            places[position] = format!("runtime::{place}({name})");
        }
        template.set(&format!("{kind}_rows"), ports.iter().map(row).collect::<String>());
        template.set(&format!("{kind}_places"), places.join(", "));
    }
    template.set("names", own_names.concat().join(", "));
    template.set("parameters", parameters);
    template.set("arguments", arguments.join(", "));
    template
}

pub fn describe(template: &mut Template, module: &Module, names: &Names) {
    let all = entries::calls(module);
    template.entries = all.iter().map(|calls| of_entry(module, calls, names)).collect();
    template.set("state_rows", module.states.iter().map(|(port, _)| row(port)).collect::<String>());
    let bools = Vec::from_iter((0..module.outputs.len()).filter(|&i| module.outputs[i].ty == ElementType::Bool));
    template.flag("bool_outputs", !bools.is_empty());
    template.set("bool_outputs", format!("{bools:?}"));
    let lookups = vocabulary::describe(module, &all, Language::Rust, "", include_str!("templates/vocabulary.rs.in"));
    template.set(
        "conversions",
        quantization::describe(module, &all, "", include_str!("templates/quantization.rs.in")) + &lookups,
    );
}
