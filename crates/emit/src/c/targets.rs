//! Which instruction sets a C compiler gets to see, and how a run picks among them.

use super::Names;
use crate::template::Template;
use modelc_loops::isa::Build;
use modelc_loops::{Isa, Kernel};

/// The attribute that lets a function use the instruction set, after a space.
pub fn attribute(isa: Isa, names: &Names) -> String {
    match isa.features {
        Some(features) if !features.c.is_empty() => format!(" {}TARGET_{}", names.upper, isa.name().to_uppercase()),
        _ => String::new(),
    }
}

/// The macro that is defined where the instruction set's kernels can be chosen.
pub fn guard(isa: Isa, names: &Names) -> String {
    format!("{}HAS_{}", names.upper, isa.name().to_uppercase())
}

/// Makes an extension call the kernels of what it extends: those that it lacks, and all if the compiler does not know it.
pub fn aliases(isa: Isa, kernels: &[&Kernel], names: &Names) -> String {
    let list = |is_own: bool| -> String {
        let alias = |kernel: &&Kernel| {
            let (name, lender) = (format!("{}{}", names.prefix, kernel.name), isa.extends.unwrap_or(isa));
            format!("#define {name}_{} {name}_{}\n", isa.name(), kernel.variant_for(lender).name())
        };
        kernels.iter().filter(|kernel| (kernel.variant_for(isa) == isa) == is_own).map(alias).collect()
    };
    format!("{}#ifndef {}\n{}#endif\n\n", list(false), guard(isa, names), list(true))
}

/// Those that are not portable, in groups that one compiler's target may have.
fn architectures(isas: &[Isa]) -> Vec<(&'static str, Vec<Isa>)> {
    let build = Build { has_fallback: isas.contains(&Isa::Portable), ..Build::default() };
    let condition = |isa: &Isa| (isa.architecture.c_condition)(build);
    let own: Vec<_> = isas.iter().copied().filter(|&isa| isa != Isa::Portable).collect();
    own.chunk_by(|a, b| condition(a) == condition(b)).map(|group| (condition(&group[0]), group.to_vec())).collect()
}

pub fn describe(template: &mut Template, isas: &[Isa], names: &Names, no_std: bool) {
    let (mut detection, mut after_run) = (String::new(), String::new());
    for (_, members) in architectures(isas).iter().rev() {
        let mut own = Template::default();
        own.set("net_", &names.prefix);
        own.set("NET_", &names.upper);
        own.set("count", members.len());
        own.flag("no_std", no_std);
        own.flag("extended", members.iter().any(|isa| isa.extends.is_some()));
        detection += &own.fill(members[0].architecture.c_detection);
        after_run += &own.fill(members[0].architecture.c_after_run);
    }
    template.set("detection", detection);
    template.set("after_run", after_run);
    template.set("target_pragmas", isas.iter().map(|isa| isa.pragmas).collect::<String>());
    template.set("targets", selection(isas, names));
}

/// Defines the guards, and `BEST(kernel)` and `PICK_ISA()` wherever there is a kernel to run.
fn selection(isas: &[Isa], names: &Names) -> String {
    let Names { prefix, upper, .. } = names;
    let definitions = |members: &[Isa]| {
        let (mut text, mut best, mut pick) = (String::new(), String::new(), String::new());
        for (position, &isa) in members.iter().enumerate() {
            let (name, number) = (isa.name(), position + 1);
            let definition = format!("#define {}\n", guard(isa, names));
            text += &isa.compilers.map_or(definition.clone(), |able| format!("#if {able}\n{definition}#endif\n"));
            if let Some(features) = isa.features.filter(|features| !features.c.is_empty()) {
                text += &format!("#define{} {upper}TARGET(\"{}\")\n", attribute(isa, names), features.c);
            }
            let is_last = number == members.len();
            best += &if is_last {
                format!("kernel##_{name}")
            } else {
                format!("frame->isa == {number} ? kernel##_{name} : ")
            };
            pick += &match isa.is_detected {
                true => format!("{prefix}cpu_has_{name}() ? {number} : {}", if is_last { "0" } else { "" }),
                false => number.to_string(),
            };
        }
        text + &format!("#define {upper}PICK_ISA() ({pick})\n#define {upper}BEST(kernel) ({best})\n")
    };
    let mut text = String::new();
    for (condition, mut members) in architectures(isas) {
        let condition = match members[0].architecture.msvc_condition {
            Some(msvc) => format!("defined(__GNUC__) && {condition} || \\\n    defined(_MSC_VER) && {msvc}"),
            None => format!("defined(__GNUC__) && {condition}"),
        };
        text += &format!("#{}if {condition}\n", if text.is_empty() { "" } else { "el" });
        text.extend(members[0].architecture.headers.iter().map(|header| format!("#include <{header}>\n")));
        if members.iter().all(|isa| isa.is_detected) && isas.contains(&Isa::Portable) {
            members.push(Isa::Portable);
        }
        text += &definitions(&members);
    }
    match (text.is_empty(), isas.contains(&Isa::Portable)) {
        (true, _) => definitions(&[Isa::Portable]),
        (false, true) => format!("{text}#else\n{}#endif\n", definitions(&[Isa::Portable])),
        (false, false) => text + "#endif\n",
    }
}
