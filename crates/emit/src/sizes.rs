//! The part of the generated API that sets and reports sizes at run time.

use crate::entries::Calls;
use crate::template::Template;
use crate::{Language, comments};
use modelc_loops::{DataRange, Module, OutputSize, RunTimeDim};

/// The names that stand for it: its own, and `INPUT:AXIS` wherever an input has it. Each is a name in the constant
/// array, and what follows that.
fn names(module: &Module, dim: &RunTimeDim) -> Vec<(DataRange, String)> {
    let axes = dim.dimension.axes.iter().filter(|(input, axis)| format!("{input}:{axis}") != dim.dimension.symbol.name);
    let of_axis = |(input, axis): &(String, usize)| {
        module.inputs.iter().find(|port| port.name == *input).map(|port| (port.name_data, format!(":{axis}")))
    };
    [(dim.name_data, String::new())].into_iter().chain(axes.filter_map(of_axis)).collect()
}

fn about(dim: &RunTimeDim) -> String {
    let (symbol, list) = (&dim.dimension.symbol, &dim.dimension.list);
    let sizes =
        if list.is_empty() { format!("{} to {}", symbol.least, symbol.most) } else { format!("one of {list:?}") };
    format!("{}: {sizes}{}", comments::escape(&symbol.name), if dim.follows_state { ", follows the state" } else { "" })
}

pub fn describe(template: &mut Template, module: &Module, language: Language, prefix: &str) {
    let sizes = &module.sizes;
    template.flag("sizes", !sizes.is_empty());
    template.flag("entries", sizes.entry.is_some());
    template.set("entry_offset", sizes.entry.unwrap_or(0));
    template.flag("sets_sizes", !sizes.dims.is_empty() || sizes.entry.is_some());
    template.flag("dims", !sizes.dims.is_empty());
    template.set("dim_count", sizes.dims.len());
    let (mut rows, mut lookups, mut lists) = (String::new(), String::new(), String::new());
    for (number, dim) in sizes.dims.iter().enumerate() {
        let (symbol, name, first, offset) = (&dim.dimension.symbol, dim.name_data, dim.first, dim.offset);
        let (about, least, most, list) = (about(dim), symbol.least, symbol.most, &dim.dimension.list);
        match language {
            Language::C => {
                rows += &format!("    {{{}, {least}, {most}, {first}, {offset}}}, /* {about} */\n", name.offset);
                for (stem, rest) in names(module, dim) {
                    lookups +=
                        &format!("    if ({prefix}is_named(name, {}, \"{rest}\")) return {number};\n", stem.offset);
                }
                if !list.is_empty() {
                    let others: String = list.iter().map(|size| format!(" && size != {size}")).collect();
                    lists += &format!("    if (i == {number}{others}) return 0;\n");
                }
            }
            Language::Rust => {
                let text = |name: DataRange| format!("runtime::text({}, {})", name.offset, name.bytes);
                rows += &format!(
                    "    // {about}\n    DimInfo {{ name: {}, least: {least}, most: {most}, list: &{list:?}, first: {first}, offset: {offset} }},\n",
                    text(name)
                );
                lookups.extend(
                    names(module, dim)
                        .into_iter()
                        .map(|(stem, rest)| format!("        ({}, \"{rest}\", {number}),\n", text(stem))),
                );
            }
        }
    }
    template.set("dim_rows", rows);
    template.set("dim_lookups", lookups);
    template.set("dim_lists", lists);
}

/// A template with what both languages know of one set of calls.
pub fn of_entry(module: &Module, calls: &Calls, language: Language, prefix: &str) -> Template {
    let (first_output, outputs) = calls.ports[1];
    let report = |size: &OutputSize| {
        let (i, axis, offset) =
            (size.output.checked_sub(first_output).filter(|&i| i < outputs.len())?, size.axis, size.offset);
        Some(match language {
            Language::C => {
                format!("    if (i == {i} && axis == {axis}) return (size_t)*{prefix}size_at(header, {offset});\n")
            }
            Language::Rust => format!("({i}, {axis}, {offset}), "),
        })
    };
    let mut template = Template::default();
    template.set(
        "reported_sizes",
        module.sizes.outputs.iter().filter_map(report).collect::<String>().trim_end_matches(", "),
    );
    template.set("entry_", format!("{prefix}{}", calls.stem));
    template.set("ENTRY_", calls.stem.to_uppercase());
    template.set("entry_number", calls.number);
    for (kind, (first, ports)) in calls.sides() {
        template.set(&format!("first_{kind}"), first);
        template.set(&format!("own_{kind}s"), ports.len());
    }
    template
}
