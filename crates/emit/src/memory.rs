//! What the templates of both languages need to know of inputs in the arena and of a separate scratch buffer.

use crate::scratch_bytes;
use crate::template::Template;
use modelc_loops::{Module, Port};

/// Each input and then each output, with its offset in the arena. It is zero for those of the caller.
pub fn placed_ports(module: &Module) -> [Vec<(&Port, usize)>; 2] {
    let mut offsets = module.port_offsets.iter().flatten().copied();
    [&module.inputs, &module.outputs]
        .map(|ports| ports.iter().map(|port| (port, offsets.next().unwrap_or(0))).collect())
}

pub fn describe(template: &mut Template, module: &Module) {
    template.flag("io_arena", module.port_offsets.is_some());
    template.flag("copies_ports", module.port_offsets.is_some() && module.sizes.is_empty());
    template.flag("scratch", module.scratch_bytes.is_some());
    template.set("scratch_bytes", scratch_bytes(module).unwrap_or(0));
    template.set("scratch_tensor_bytes", module.scratch_bytes.unwrap_or(0));
    let keys = [["input_offsets", "input_sizes"], ["output_offsets", "output_sizes"]];
    for ([offsets, sizes], ports) in keys.into_iter().zip(placed_ports(module)) {
        let list =
            |of: &dyn Fn(&(&Port, usize)) -> usize| ports.iter().map(|port| of(port).to_string()).collect::<Vec<_>>();
        template.set(offsets, list(&|(_, offset)| *offset).join(", "));
        template.set(sizes, list(&|(port, _)| port.dims.iter().product::<usize>() * port.ty.bytes()).join(", "));
    }
}
