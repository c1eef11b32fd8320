//! The part of Rust's API that takes and describes inputs, outputs and states.

use super::Names;
use crate::entries::{self, Calls};
use crate::names::Scope;
use crate::template::Template;
use crate::{Language, comments, quantization, sizes};
use modelc_ir::ElementType;
use modelc_loops::isa::Spelling;
use modelc_loops::{Module, Port};

fn len(port: &Port) -> usize {
    port.dims.iter().product()
}

fn row(port: &Port) -> String {
    let (about, name, dims, code) = (comments::port(port), port.name_data, port.dims_data, port.ty.code());
    let (name, dims) = (format!("{}, {}", name.offset, name.bytes), format!("{}, {}", dims.offset, dims.bytes));
    format!(
        "    // {about}\n    TensorInfo::new(runtime::text({name}), runtime::dims({dims}), {code}, {}),\n",
        len(port)
    )
}

fn of_entry(module: &Module, calls: &Calls, names: &Names) -> Template {
    let taken = Vec::from_iter(module.scratch_bytes.map(|_| "scratch"));
    let own_names = Scope::new(&names.reserved, &taken).parameters(calls);
    let (mut template, mut parameters, mut arguments) =
        (sizes::of_entry(module, calls, Language::Rust, ""), String::new(), Vec::new());
    let sides = [
        (["input_rows", "input_places"], "&", "place", module.inputs.len()),
        (["output_rows", "output_places"], "&mut ", "place_mut", module.outputs.len()),
    ];
    for (side, (keys, borrow, place, count)) in sides.into_iter().enumerate() {
        let ((first, ports), mut places) = (calls.ports[side], vec!["runtime::NOWHERE".to_owned(); count]);
        for (position, (name, port)) in (first..).zip(own_names[side].iter().zip(ports)) {
            parameters += &format!(", {name}: {borrow}[{}]", Spelling::of_element(port.ty).rust);
            arguments.push(format!("{borrow}{name}"));
            places[position] = format!("runtime::{place}({name})");
        }
        template.set(keys[0], ports.iter().map(row).collect::<String>());
        template.set(keys[1], places.join(", "));
    }
    template.set("parameters", parameters);
    template.set("arguments", arguments.join(", "));
    template
}

pub fn describe(template: &mut Template, module: &Module, names: &Names) {
    let (all, (states, offsets)): (_, (Vec<_>, Vec<_>)) =
        (entries::calls(module), module.states.iter().cloned().unzip());
    template.entries = all.iter().map(|calls| of_entry(module, calls, names)).collect();
    for ([count, bytes], ports) in [
        (["input_count", "input_bytes"], &module.inputs),
        (["output_count", "output_bytes"], &module.outputs),
        (["state_count", "state_bytes"], &states),
    ] {
        template.set(count, ports.len());
        template.set(bytes, format!("{:?}", Vec::from_iter(ports.iter().map(|port| len(port) * port.ty.bytes()))));
    }
    template.set("state_rows", states.iter().map(row).collect::<String>());
    template.set("state_offsets", format!("{offsets:?}"));
    let bools = Vec::from_iter((0..module.outputs.len()).filter(|&i| module.outputs[i].ty == ElementType::Bool));
    template.flag("bool_outputs", !bools.is_empty());
    template.set("bool_outputs", format!("{bools:?}"));
    let conversions =
        all.iter().map(|calls| quantization::describe(calls, "", include_str!("templates/quantization.rs.in")));
    template.set("conversions", conversions.collect::<String>());
}
