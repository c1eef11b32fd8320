//! What the templates of both languages need to know of inputs in the arena, a scratch buffer and sizes.

use crate::template::{Template, with_commas};
use crate::{arena_bytes, scratch_bytes, swap_file_bytes};
use modelc_loops::{Module, Port};

/// The inputs, the outputs and the states, each with its offset in the arena. It is zero for those of the caller.
pub fn placed_ports<'a>(module: &'a Module) -> [Vec<(&'a Port, usize)>; 3] {
    let mut offsets = module.port_offsets.iter().flatten().copied();
    let mut placed = |ports: &'a [Port]| ports.iter().map(|port| (port, offsets.next().unwrap_or(0))).collect();
    [placed(&module.inputs), placed(&module.outputs), module.states.iter().map(|(port, at)| (port, *at)).collect()]
}

/// The most bytes that the generated code addresses from one base, with offsets that are as wide as a pointer.
fn largest_span(module: &Module) -> usize {
    let ports = module.inputs.iter().chain(&module.outputs);
    let spill_bytes = module.swap.as_ref().map(|swap| swap.spill_bytes);
    let others = [scratch_bytes(module), swap_file_bytes(module), spill_bytes, Some(module.data.len())];
    ports.map(port_bytes).chain(others.into_iter().flatten()).fold(arena_bytes(module), usize::max)
}

pub fn port_len(port: &Port) -> usize {
    port.dims.iter().product()
}

pub fn port_bytes(port: &Port) -> usize {
    port_len(port) * port.ty.bytes()
}

pub fn describe(template: &mut Template, module: &Module) {
    template.set("arena_bytes", arena_bytes(module));
    template.flag("needs_64_bits", i32::try_from(largest_span(module)).is_err());
    template.set("largest_span", largest_span(module));
    template.flag("io_arena", module.port_offsets.is_some());
    template.flag("copies_ports", module.port_offsets.is_some() && module.sizes.is_empty());
    template.flag("scratch", module.scratch_bytes.is_some());
    template.set("scratch_bytes", scratch_bytes(module).unwrap_or(0));
    template.set("scratch_tensor_bytes", module.scratch_bytes.unwrap_or(0));
    for (kind, ports) in ["input", "output", "state"].into_iter().zip(placed_ports(module)) {
        template.flag(&format!("{kind}s"), !ports.is_empty());
        template.set(&format!("{kind}_count"), ports.len());
        template.set(&format!("{kind}_offsets"), with_commas(ports.iter().map(|(_, offset)| offset)));
        template.set(&format!("{kind}_sizes"), with_commas(ports.iter().map(|(port, _)| port_bytes(port))));
    }
}
