//! What `--report` writes.

use modelc_loops::{Entry, Port};
use modelc_passes::{Compiled, DataEntry};
use serde_json::{Value, json};

const FORMAT: u32 = 1;

pub fn json(compiled: &Compiled) -> String {
    let module = &compiled.module;
    let entry = |DataEntry { name, kind, offset, bytes }: &DataEntry| json!({"name": name, "kind": kind, "offset": offset, "bytes": bytes});
    let port = |port: &Port| json!({"name": port.name, "type": port.ty.name(), "shape": port.dims});
    let pages =
        compiled.pages.iter().map(|page| json!({"name": page.name, "policy": "read-only", "bytes": page.bytes}));
    let spilled =
        compiled.spilled.iter().map(|(name, policy, bytes)| json!({"name": name, "policy": policy, "bytes": bytes}));
    let ports = |ports: &[Port]| ports.iter().map(port).collect::<Value>();
    let own_ports =
        |own: &Entry| [ports(&module.inputs[own.inputs.clone()]), ports(&module.outputs[own.outputs.clone()])];
    let [inputs, outputs] = module.entries.first().map_or([ports(&module.inputs), ports(&module.outputs)], own_ports);
    let entry_point =
        |own: &Entry| json!({"name": own.name, "inputs": own_ports(own)[0], "outputs": own_ports(own)[1]});
    let mut report = json!({
        "format": FORMAT,
        "arena_bytes": modelc_emit::arena_bytes(module),
        "device_arena_bytes": modelc_emit::device_arena_bytes(module).unwrap_or(0),
        "arena_lower_bound_bytes": compiled.arena_lower_bound_bytes,
        "scratch_bytes": modelc_emit::scratch_bytes(module).unwrap_or(0),
        "scratch_lower_bound_bytes": compiled.scratch_lower_bound_bytes,
        "data_bytes": module.data.len(),
        "narrow_weight_bytes": compiled.narrowed.bytes,
        "narrow_weight_bytes_as_f32": compiled.narrowed.float_bytes,
        "errors": compiled.accuracy.as_ref().map_or(json!([]), crate::accuracy::json),
        "kept_float": compiled.accuracy.as_ref().map_or(&[][..], |accuracy| &accuracy.kept),
        "swap_bytes": modelc_emit::swap_file_bytes(module).unwrap_or(0),
        "spill_bytes": module.swap.as_ref().map_or(0, |swap| swap.spill_bytes),
        "swapped": pages.chain(spilled).collect::<Value>(),
        "macs": compiled.macs,
        "executed_macs": compiled.executed_macs,
        "passes": modelc_passes::passes_for(module),
        "inputs": inputs,
        "outputs": outputs,
        "entries": module.entries.iter().map(entry_point).collect::<Value>(),
        "states": module.states.iter().map(|(state, _)| port(state)).collect::<Value>(),
        "data": compiled.data.iter().map(entry).collect::<Value>(),
    });
    if let Some(streaming) = &module.streaming {
        report["stream_steps"] = json!(module.inputs[streaming.leader].dims[streaming.leading().axis]);
        report["stream_grain"] = json!(streaming.grain);
        report["stream_delay"] =
            streaming.outputs.iter().map(|track| track.as_ref().map_or(0, |own| own.delay)).collect();
    }
    format!("{report:#}\n")
}
