//! Where Rust compiles each instruction set's module, and how a model picks among them.

use crate::{Options, called_kernels};
use modelc_loops::isa::Build;
use modelc_loops::{Isa, Module};

/// The attribute that keeps the module to targets on which it can be chosen, as a line.
pub fn cfg(isa: Isa, isas: &[Isa], &Options { no_std, has_dsp, .. }: &Options) -> String {
    let build = Build { no_std, has_fallback: isas.contains(&Isa::Portable), is_vouched_for: has_dsp };
    let condition = |isa: &Isa| isa.architecture.rust_condition.map(|condition| condition(build));
    let certain = isas.iter().filter(|isa| !isa.is_detected && **isa != Isa::Portable);
    match (isa, &certain.filter_map(condition).collect::<Vec<_>>()[..]) {
        (Isa::Portable, []) => String::new(),
        (Isa::Portable, [one]) => format!("#[cfg(not({one}))]\n"),
        (Isa::Portable, several) => format!("#[cfg(not(any(\n    {}\n)))]\n", several.join(",\n    ")),
        _ => format!("#[cfg({})]\n", condition(&isa).expect("it is printed")),
    }
}

/// If not, its machines run the kernels that follow it in the list.
pub fn is_printed(isa: Isa) -> bool {
    isa.architecture.rust_condition.is_some()
}

/// The path of the intrinsics, and for an extension the kernels that it borrows, as lines of a list of imports.
pub fn import(isa: Isa, module: &Module, kernel_names: &[String]) -> String {
    let mut lines = String::new();
    if isa.extends.is_some() {
        lines += &format!("super::{}::*,\n", isa.base().name());
        for (id, _) in called_kernels(module, Some(isa.base())) {
            let lender = module.kernels[id.0].variant_for(isa);
            if lender != isa && lender != isa.base() {
                lines += &format!("super::{}::{},\n", lender.name(), kernel_names[id.0]);
            }
        }
    }
    lines.extend(isa.architecture.rust_intrinsics.map(|name| format!("core::arch::{name}::*,")));
    lines
}

/// Whether the machine has the instruction set, given that its module was compiled. Without std, that is what the
/// compiler was told.
pub fn test(isa: Isa, no_std: bool) -> String {
    let Some(features) = isa.features.filter(|_| isa.is_detected) else { return "true".into() };
    let detect = |feature| match no_std {
        true => format!("cfg!(target_feature = \"{feature}\")"),
        false => format!("{}!(\"{feature}\")", isa.architecture.rust_detection),
    };
    features.rust.split(',').map(detect).collect::<Vec<_>>().join("\n            && ")
}
