//! Weights that are not in the program: lent to init as one array, or swapped in from a device.

use crate::constants::hash;
use crate::template::Template;
use crate::{Language, Options};
use modelc_loops::{Module, Swap};

/// Opens the stamp of a swap file, and ends with the version of its format.
const MAGIC: &[u8; 8] = b"modelcS\x01";
/// For C's device: a context and five functions.
const DEVICE_BYTES: usize = 48;
/// For C's two files, its helper thread and their lock, on any system.
const FILES_BYTES: usize = 192;

/// What C keeps of the weights' whereabouts in front of the tensors.
pub fn header_bytes(module: &Module) -> usize {
    match &module.swap {
        Some(swap) => DEVICE_BYTES + if swap.has_files { FILES_BYTES } else { 0 },
        None => 8 * usize::from(module.data_is_lent),
    }
}

/// The size of the swap file, if there is one.
pub fn swap_file_bytes(module: &Module) -> Option<usize> {
    module.swap.as_ref().map(|swap| Swap::HEADER_BYTES + swap.pages.len() + 2 * MAGIC.len())
}

/// A swap file begins and ends with this, so that a wrong one and a short one are both noticed.
pub fn stamp(swap: &Swap) -> Vec<u8> {
    [*MAGIC, hash(&swap.pages).to_le_bytes()].concat()
}

pub fn swap_file(swap: &Swap, stamp: &[u8]) -> Vec<u8> {
    [stamp, &[0; Swap::HEADER_BYTES][stamp.len()..], &swap.pages, stamp].concat()
}

pub fn describe(template: &mut Template, module: &Module, options: &Options, prefix: &str) {
    let swap = module.swap.as_ref();
    let (spill_bytes, states) = swap.map_or((0, &[][..]), |swap| (swap.spill_bytes, &swap.states));
    template.flag("lent", module.data_is_lent);
    template.flag("swap", swap.is_some());
    template.flag("backed", module.data_is_lent || swap.is_some());
    let (has_files, own_threads) = (swap.is_some_and(|swap| swap.has_files), module.threads > 1 && !options.no_std);
    template.flag("files", has_files);
    template.flag("own_threads", own_threads);
    template.flag("system_threads", own_threads || has_files);
    template.flag("spills", spill_bytes > 0);
    template.flag("swapped_states", !states.is_empty());
    template.set("is_swapped", states.iter().map(|state| format!("i == {state}")).collect::<Vec<_>>().join(" || "));
    template.set("spill_bytes", spill_bytes);
    template.set("swap_bytes", swap_file_bytes(module).unwrap_or(0));
    template.set("store", if swap.is_some() { "device" } else { "weights" });
    match options.language {
        Language::C => describe_c(template, module, prefix),
        Language::Rust => describe_rust(template, module, options),
    }
}

fn describe_c(template: &mut Template, module: &Module, prefix: &str) {
    let upper = prefix.to_uppercase();
    let (function, more) = match &module.swap {
        Some(swap) if swap.has_files => ("open", ", path".into()),
        Some(_) => ("init_device", ", &device".into()),
        None if module.data_is_lent => ("init_weights", format!(", weights, {upper}WEIGHTS_BYTES")),
        None => ("init", String::new()),
    };
    template.set("init_call", format!("{function}(arena, {upper}ARENA_BYTES{more})"));
    let (device, weights) = (format!("const {prefix}device *device"), "const void *weights, size_t weight_bytes");
    template.set("store_parameters", if module.swap.is_some() { &device } else { weights });
}

fn describe_rust(template: &mut Template, module: &Module, options: &Options) {
    let own = if options.no_std { "&'static mut [core::mem::MaybeUninit<u8>]" } else { "OwnedArena" };
    let default = match &module.swap {
        Some(swap) if swap.has_files => "Backed<SwapFile>",
        Some(_) => "Backed<&'static mut (dyn Device + Send + Sync)>",
        None if module.data_is_lent => "Backed<&'static [u8]>",
        None => own,
    };
    let externs = if module.externs.is_empty() { "" } else { ", externs" };
    let store = if module.swap.is_some() { "device" } else { "weights" };
    let constructor = match &module.swap {
        Some(swap) if swap.has_files => "open(path".into(),
        _ if options.no_std => format!("with_arena_and_{store}(arena, {store}"),
        _ => format!("with_{store}({store}"),
    };
    template.set("backed_constructor", format!("{constructor}{externs})?"));
    template.set("own_arena", own);
    template.set("default_arena", default);
    template.set("Store", if module.swap.is_some() { "Device" } else { "AsRef<[u8]>" });
}
