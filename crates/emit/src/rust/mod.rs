//! The Rust printer: one file with no dependencies, for `mod` or `include!`.

mod kernel;
mod lints;
mod ports;
mod steps;
mod targets;
mod tokens;

use crate::constants::Constants;
use crate::expression::Expressions;
use crate::names::{Reserved, Scope, snake_case};
use crate::status::errors;
use crate::table::Table;
use crate::template::{Template, indent};
use crate::{Language, Options, OutputFile, called_kernels, can_fail, comments};
use modelc_ir::Result;
use modelc_loops::{Isa, Module, NamedTensor};

struct Names {
    reserved: Reserved,
    kernels: Vec<String>,
    counters: Vec<String>,
    externs: Vec<String>,
}

impl Names {
    fn new(module: &Module) -> Self {
        let reserved = Reserved::new(Language::Rust, "");
        let mut scope = Scope::new(&reserved, steps::OWN_NAMES);
        let kernels = module.kernels.iter().map(|kernel| scope.claim(&kernel.name)).collect();
        let counters = module.counters.iter().map(|counter| scope.claim(counter)).collect();
        let mut scope = Scope::new(&reserved, &["new"]);
        let externs = module.externs.iter().map(|operator| scope.claim(&snake_case(operator, "operator"))).collect();
        Self { reserved, kernels, counters, externs }
    }
}

pub fn file(module: &Module, options: &Options, constants: &Constants) -> Result<OutputFile> {
    let (names, name) = (Names::new(module), format!("{}.rs", options.file_stem));
    let mut template = crate::describe(module, options, constants, "");
    template.set("tensor_bytes", module.tensor_bytes);
    template.set("file_name", format!("\"{}.bin\"", name.escape_default()));
    let link_section = |section| format!("#[unsafe(link_section = \"{section}\")]");
    template.set("link_section", options.section.as_ref().map(link_section).unwrap_or_default());
    describe_errors(&mut template, module);
    ports::describe(&mut template, module, &names);
    describe_externs(&mut template, module, &names);
    describe_kernels(&mut template, module, &names, options)?;
    let parts = [
        include_str!("templates/model.rs.in"),
        include_str!("templates/memory.rs.in"),
        include_str!("templates/backing.rs.in"),
        include_str!("templates/device.rs.in"),
        include_str!("templates/files.rs.in"),
        include_str!("templates/sizes.rs.in"),
        include_str!("templates/streaming.rs.in"),
        include_str!("templates/self_test.rs.in"),
        include_str!("templates/text.rs.in"),
        include_str!("templates/types.rs.in"),
        include_str!("templates/externs.rs.in"),
        // These are one module: the first opens it and the last closes it.
        include_str!("templates/runtime/steps.rs.in"),
        include_str!("templates/runtime/view.rs.in"),
        include_str!("templates/runtime/frame.rs.in"),
        include_str!("templates/runtime/control.rs.in"),
        include_str!("templates/runtime/metadata.rs.in"),
        include_str!("templates/runtime/sealed.rs.in"),
        include_str!("templates/process.rs.in"),
        include_str!("templates/threads.rs.in"),
        include_str!("templates/math.rs.in"),
        include_str!("templates/constants.rs.in"),
    ];
    let source = parts.map(|text| template.fill(text)).concat();
    Ok(OutputFile { name, bytes: constants.insert(&source, Language::Rust) })
}

fn describe_errors(template: &mut Template, module: &Module) {
    let constant = |(code, (name, message))| {
        format!("    /// Means that {message}.\n    pub const {name}: Self = Self({code});\n")
    };
    template.set("error_constants", errors(module).into_iter().map(constant).collect::<String>());
    let message = |(code, (_, message))| format!("            {code} => \"{message}\",\n");
    template.set("error_messages", errors(module).into_iter().map(message).collect::<String>());
}

fn describe_externs(template: &mut Template, module: &Module, names: &Names) {
    let method = |(name, operator): (&String, &String)| {
        let operator = comments::escape(operator).replace('`', "'");
        format!("    /// The operator `{operator}`.\n    fn {name}(&mut self, call: Call<'_>) -> Result<(), Error>;\n")
    };
    template.set("extern_methods", names.externs.iter().zip(&module.externs).map(method).collect::<String>());
}

fn describe_kernels(template: &mut Template, module: &Module, names: &Names, options: &Options) -> Result<()> {
    let (steps, mut modules, mut choices) =
        (steps::functions(module, names, options.profile), String::new(), String::new());
    let mut needs_math = false;
    for section in module.isas.iter().copied().filter(|&isa| targets::is_printed(isa)).map(Some).chain([None]) {
        let isa = section.unwrap_or(Isa::Portable);
        let own_steps =
            steps.iter().filter(|_| section.is_some()).map(|function| kernel::target_feature(isa) + function);
        let (mut table, mut items) = (Table::new(Language::Rust, isa), String::from_iter(own_steps));
        table.no_std = options.no_std;
        for (id, function) in called_kernels(module, section) {
            let (kernel, expressions) =
                (&module.kernels[id.0], Expressions::new(&mut table, function, &names.reserved, ""));
            items += &kernel::kernel(expressions, &names.kernels[id.0], &kernel.about, can_fail(kernel))?;
        }
        for used in table.helpers.values() {
            items += &kernel::helper(&table, used)?;
        }
        needs_math |= !table.library.is_empty();
        if items.is_empty() {
            continue;
        }
        template.code += &items;
        let mut each = Template::default();
        each.set("lints", lints::allowed(&items));
        each.flag("shared", section.is_none());
        each.set("isa", isa.name());
        let cfg = targets::cfg(isa, &module.isas, options);
        each.set("cfg", &cfg);
        each.set("import", indent(&targets::import(isa, module, &names.kernels), 2));
        each.set("test", targets::test(isa, options.no_std));
        each.set("items", indent(items.trim_end(), 1));
        each.code = items;
        modules += &each.fill(include_str!("templates/kernels.rs.in"));
        if section.is_some() {
            choices += &indent(&format!("{cfg}{}::STEPS,", isa.name()), 1);
        }
    }
    template.flag("math", needs_math);
    template.set("choices", choices);
    template.set("kernels", modules);
    let define =
        |name: &str, tensor: &NamedTensor, place| format!("pub const {name}: isize = {}; // {place}\n", tensor.offset);
    template.set("tensor_offsets", indent(&crate::tensors::definitions(module, define), 2));
    Ok(())
}
