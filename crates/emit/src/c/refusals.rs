//! The names that C cannot hold.

use crate::{Embed, Options};
use modelc_ir::{Error, Result};
use modelc_loops::{Action, Module};

pub fn check(module: &Module, options: &Options) -> Result<()> {
    // Neither `#embed` nor the assembler, which gets the name through `__FILE__`, has a way to escape it.
    let stem = options.file_stem.replace('\'', "");
    if options.embed == Embed::File && (stem.escape_debug().to_string() != stem || stem.contains("??")) {
        return Err(Error(format!(
            "C cannot pull in a file named {:?}\n  help: choose a name without quotes, backslashes, ?? and control \
             characters, or use --embed inline",
            format!("{}.c.bin", options.file_stem)
        )));
    }
    // A zero byte would cut a name short, and two names could then be the same.
    let ports = module.inputs.iter().chain(&module.outputs).chain(module.states.iter().map(|(port, _)| port));
    let mut names: Vec<_> = ports.map(|port| port.name_data).collect();
    names.extend(module.sizes.dims.iter().map(|dim| dim.name_data));
    Action::walk(&module.run, &mut |action| {
        if let Action::Extern(call) = action {
            names.extend(call.attributes.iter().map(|attribute| attribute.name_data).chain([call.node_data]));
        }
    });
    match names.iter().map(|name| &module.data[name.offset..][..name.bytes]).find(|name| name.contains(&0)) {
        Some(name) => Err(Error(format!(
            "the name {:?} holds a zero byte, which ends a string in C\n  help: rename it, or generate Rust",
            String::from_utf8_lossy(name)
        ))),
        None => Ok(()),
    }
}
