//! The C printer: a header, and a source file that does not need it.

pub mod cuda;
mod kernel;
mod ports;
mod refusals;
mod steps;
mod sums;
mod targets;

use crate::constants::{Constants, hash};
use crate::expression::Expressions;
use crate::names::{Reserved, unique};
use crate::status::errors;
use crate::table::Table;
use crate::template::Template;
use crate::{Language, Options, OutputFile, called_kernels, can_fail, header_bytes, symbol_prefix};
use modelc_ir::Result;
use modelc_loops::{Isa, Module};
use std::collections::{BTreeMap, BTreeSet};

/// Every name at file scope has one of the prefixes, so that several models fit in one translation unit.
struct Names {
    /// As in `net_`.
    prefix: String,
    /// As in `NET_`.
    upper: String,
    reserved: Reserved,
    externs: Vec<String>,
}

impl Names {
    fn new(module: &Module, options: &Options) -> Self {
        let name = symbol_prefix(&options.name);
        let mut taken = BTreeSet::new();
        let mut function = |operator| unique(&mut taken, &format!("{name}_extern_{operator}"), symbol_prefix);
        Self {
            prefix: format!("{name}_"),
            upper: format!("{}_", name.to_uppercase()),
            reserved: Reserved::new(Language::C, &name),
            externs: module.externs.iter().map(&mut function).collect(),
        }
    }
}

pub fn files(module: &Module, options: &Options, constants: &Constants) -> Result<Vec<OutputFile>> {
    refusals::check(module, options)?;
    let names = Names::new(module, options);
    let mut template = crate::describe(module, options, constants, &names.prefix);
    template.set("header_bytes", header_bytes(module));
    let pool = format!(", {}parallel_for *parallel_for, void *pool", names.prefix);
    template.set("pool_parameters", if module.threads > 1 { &pool } else { "" });
    template.set("counter_count", module.counters.len().max(1));
    let identity = format!("{} {} {}", options.name, options.provenance.model_hash, module.tensor_bytes);
    template.set("seal", format!("{:#010x}u", hash(identity.as_bytes()) as u32));
    template.flag("profile", options.profile);
    targets::describe(&mut template, &module.isas, &names, options.no_std);
    template.flag("gpu", module.is_for_gpu());
    template.set("file_stem", &options.file_stem);
    describe_errors(&mut template, module, &names.upper);
    ports::describe(&mut template, module, &names);
    describe_section(&mut template, options.section.as_deref(), &names);

    template.set("backing_declarations", template.fill(include_str!("templates/backing.h.in")));
    template.set("text_declarations", template.fill(include_str!("templates/text.h.in")));
    template.set("stream_declarations", template.fill(include_str!("templates/streaming.h.in")));
    template.set("spill_functions", template.fill(include_str!("templates/spill.c.in")));
    template.set("backing_functions", template.fill(include_str!("templates/backing.c.in")));
    template.set("header_functions", template.fill(include_str!("templates/seal.c.in")));
    template.set("set_user", template.fill(include_str!("templates/set_user.c.in")));
    template.set("error_string", template.fill(include_str!("templates/error_string.c.in")));
    if module.is_for_gpu() {
        return cuda::files(template, module, &names, options, constants);
    }
    template.code = steps::functions(module, &names, options.profile);
    template.set("steps", template.code.clone());
    describe_kernels(&mut template, module, &names)?;

    let later_parts = [
        include_str!("templates/constants.c.in"),
        include_str!("templates/system.c.in"),
        include_str!("templates/files.c.in"),
        include_str!("templates/arena.c.in"),
        include_str!("templates/transfers.c.in"),
        include_str!("templates/memory.c.in"),
        include_str!("templates/sizes.c.in"),
        include_str!("templates/pool.c.in"),
        include_str!("templates/api.c.in"),
        include_str!("templates/streaming.c.in"),
        include_str!("templates/self_test.c.in"),
        include_str!("templates/text.c.in"),
        include_str!("templates/closing.c.in"),
    ]
    .map(|text| template.fill(text));
    template.code.extend(later_parts.iter().map(String::as_str));
    template.set("integer_types", integer_types(&template.code, &names));
    let first_parts = [
        include_str!("templates/header.h.in"),
        include_str!("templates/compilers.c.in"),
        include_str!("templates/prelude.c.in"),
    ];
    let parts = Vec::from_iter(first_parts.map(|text| template.fill(text)).into_iter().chain(later_parts));
    Ok(source_and_header(&parts, "c", options, constants))
}

/// Those that the code names.
fn integer_types(code: &str, Names { prefix, upper, .. }: &Names) -> String {
    let types = [8, 16, 32, 64]
        .into_iter()
        .flat_map(|bits| [("int", format!("i{bits}"), bits), ("uint", format!("u{bits}"), bits)]);
    let used = types.filter(|(_, own, _)| code.contains(&format!("{prefix}{own}")));
    used.map(|(kind, own, bits)| format!("typedef {kind}{bits}_t {upper}MAY_ALIAS {prefix}{own};\n")).collect()
}

/// The first part is the header, which the source holds too so that it compiles alone.
fn source_and_header(parts: &[String], extension: &str, options: &Options, constants: &Constants) -> Vec<OutputFile> {
    let file = |extension, bytes| OutputFile { name: format!("{}.{extension}", options.file_stem), bytes };
    vec![file(extension, constants.insert(&parts.concat(), Language::C)), file("h", parts[0].clone().into_bytes())]
}

fn describe_errors(template: &mut Template, module: &Module, upper: &str) {
    let errors = errors(module);
    let code = |&(code, (name, _))| format!("#define {upper}ERR_{name} {code}\n");
    template.set("error_codes", errors.iter().map(code).collect::<String>());
    let case = |&(_, (name, message))| format!("    case {upper}ERR_{name}: return \"{message}\";\n");
    template.set("error_cases", errors.iter().map(case).collect::<String>());
}

fn describe_section(template: &mut Template, section: Option<&str>, names: &Names) {
    template.flag("section", section.is_some());
    template.set("section", section.unwrap_or_default());
    template.set("SECTION", section.map_or(String::new(), |_| format!("{}SECTION ", names.upper)));
    template.set("mach_section", section.unwrap_or("__TEXT,__const"));
    template.set("coff_section", section.unwrap_or(".rdata"));
    template.set("elf_section", section.unwrap_or(&format!(".rodata.{}data_file", names.prefix)));
}

fn describe_kernels(template: &mut Template, module: &Module, names: &Names) -> Result<()> {
    let Names { prefix, upper, .. } = names;
    let (mut text, mut scalar_helpers, mut library) = (String::new(), BTreeMap::new(), BTreeSet::new());
    // An extension comes after what it extends, whose helpers it uses.
    let mut isas = module.isas.clone();
    isas.sort_by_key(|isa| isa.lineage().count());
    let mut own_helpers = BTreeSet::new();
    for section in [None].into_iter().chain(isas.into_iter().map(Some)) {
        let isa = section.unwrap_or(Isa::Portable);
        let (mut table, target) = (Table::new(Language::C, isa), targets::attribute(isa, names));
        let (mut helpers, mut kernels) = (String::new(), String::new());
        for (id, function) in called_kernels(module, section) {
            let kernel = &module.kernels[id.0];
            let expressions = Expressions::new(&mut table, function, &names.reserved, prefix);
            let (name, qualifiers) =
                (format!("{prefix}{}_{}", kernel.name, isa.name()), format!("{upper}KERNEL{target}"));
            kernels += &kernel::kernel(expressions, &name, &kernel.about, can_fail(kernel), &qualifiers)?;
        }
        for (name, used) in &table.helpers {
            if used.is_portable {
                scalar_helpers.insert(name.clone(), kernel::helper(&table, used, &format!("{upper}INLINE"), prefix)?);
            } else if own_helpers.insert((isa.base(), name.clone())) {
                helpers += &kernel::helper(&table, used, &format!("{upper}INLINE{target}"), prefix)?;
            }
        }
        library.append(&mut table.library);
        if !kernels.is_empty() {
            let guard = section.map_or(format!("{upper}BEST"), |isa| targets::guard(isa, names));
            text += &format!("#ifdef {guard}\n\n{helpers}{kernels}#endif /* {guard} */\n\n");
        }
        if isa.extends.is_some() {
            let kernels = called_kernels(module, Some(isa.base())).into_iter().map(|(id, _)| &module.kernels[id.0]);
            text += &targets::aliases(isa, &kernels.collect::<Vec<_>>(), names);
        }
    }
    let text = scalar_helpers.into_values().collect::<String>() + &text;
    template.code += &text;
    template.set("kernels", text);
    template.flag("math", !library.is_empty());
    let builtin = |name| format!("#define {name} __builtin_{name}\n");
    template.set("math_builtins", library.iter().map(builtin).collect::<String>());
    Ok(())
}
