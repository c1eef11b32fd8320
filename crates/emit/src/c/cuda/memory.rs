//! The arena on the GPU: the planned tensors, then the inputs and outputs, then the flag that a failed kernel sets.
//!
//! A replayed graph has fixed addresses, so the caller's tensors are copied to places of their own. The arena on the
//! host has room for whatever the host may look at, at the same offsets.

use crate::memory::port_bytes;
use crate::template::Template;
use modelc_loops::{Address, Index, Module, Space};

/// What CUDA's own allocations have, and so what a caller may expect of an input's or an output's place.
const PORT_ALIGNMENT: usize = 256;

pub struct Places {
    /// Of the inputs and then the outputs.
    ports: Vec<usize>,
    inputs: usize,
    flag: usize,
    pub device_bytes: usize,
    pub host_bytes: usize,
}

impl Places {
    pub fn of(module: &Module) -> Self {
        let (mut ports, mut end) = (Vec::new(), module.tensor_bytes);
        for port in module.inputs.iter().chain(&module.outputs) {
            ports.push(end.next_multiple_of(PORT_ALIGNMENT));
            end = ports[ports.len() - 1] + port_bytes(port);
        }
        let flag = end.next_multiple_of(size_of::<i32>());
        let host_bytes = match module {
            _ if !module.externs.is_empty() => end,
            _ if module.states.is_empty() && module.sizes.is_empty() => 0,
            _ => module.tensor_bytes,
        };
        Self { ports, inputs: module.inputs.len(), flag, device_bytes: flag + size_of::<i32>(), host_bytes }
    }

    /// The number of the port, among inputs and outputs, that the space is.
    pub(super) fn port(&self, space: Space) -> Option<usize> {
        match space {
            Space::Input(number) => Some(number),
            Space::Output(number) => Some(self.inputs + number),
            _ => None,
        }
    }

    /// In the arena, or for a constant in the constant array.
    pub(super) fn offset(&self, address: &Address) -> Index {
        &address.offset + self.port(address.space).map_or(0, |port| self.ports[port])
    }

    pub(super) fn describe(&self, template: &mut Template, module: &Module) {
        template.set("device_bytes", self.device_bytes);
        template.set("flag_offset", self.flag);
        let ports = module.inputs.iter().chain(&module.outputs).zip(&self.ports);
        let all = ports.chain(module.states.iter().map(|(state, offset)| (state, offset)));
        template.set(
            "place_rows",
            all.map(|(port, offset)| format!("    {{{offset}, {}}},\n", port_bytes(port))).collect::<String>(),
        );
    }
}
