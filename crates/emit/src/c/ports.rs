//! The part of C's API that takes and describes inputs, outputs and states.

use super::Names;
use crate::entries::{self, Calls};
use crate::memory::{placed_ports, port_len};
use crate::names::Scope;
use crate::template::Template;
use crate::{Language, comments, quantization, sizes, vocabulary};
use modelc_ir::ElementType;
use modelc_loops::isa::Spelling;
use modelc_loops::{Module, Port};

fn of_entry(module: &Module, calls: &Calls, names: &Names) -> Template {
    let taken = ["arena", "all_inputs", "all_outputs"].into_iter().chain(module.is_for_gpu().then_some("stream"));
    let taken = Vec::from_iter(taken.chain(crate::streaming::own_names(module)));
    let [inputs, outputs] = Scope::new(&names.reserved, &taken).parameters(calls);
    let declare = |qualifier, (name, port): (&String, &Port)| {
        let element = if port.ty == ElementType::Bool { ElementType::U8 } else { port.ty };
        format!(", {qualifier}{} *{name}", Spelling::of_element(element).c)
    };
    let parameters = inputs.iter().zip(calls.ports[0].1).map(|input| declare("const ", input));
    let parameters = parameters.chain(outputs.iter().zip(calls.ports[1].1).map(|output| declare("", output)));
    let mut template = sizes::of_entry(module, calls, Language::C, &names.prefix);
    template.set("parameters", parameters.collect::<String>());
    template.set("arguments", inputs.iter().chain(&outputs).map(|name| format!(", {name}")).collect::<String>());
    let array = |element, side, names: &[String]| match names {
        [] => format!("    {element}*all_{side} = NULL;\n"),
        _ => format!("    {element}all_{side}[] = {{ {} }};\n", names.join(", ")),
    };
    template.set("port_arrays", array("const void *", "inputs", &inputs) + &array("void *", "outputs", &outputs));
    template
}

pub fn describe(template: &mut Template, module: &Module, names: &Names) {
    let (Names { prefix, upper, .. }, all) = (names, entries::calls(module));
    let states = Vec::from_iter(module.states.iter().map(|(port, _)| port.clone()));
    let first_state = module.inputs.len() + module.outputs.len();
    template.entries = all.iter().map(|calls| of_entry(module, calls, names)).collect();
    template.set("first_state", first_state);

    let row = |(port, offset): (&Port, usize)| {
        let (name, dims, rank) = (port.name_data.offset, port.dims_data.offset, port.dims.len());
        format!("    {{{name}, {dims}, {rank}, {}, {}, {offset}}},\n", port.ty.code(), port_len(port))
    };
    template.set("port_rows", placed_ports(module).into_iter().flatten().map(row).collect::<String>());

    let lists = all.iter().flat_map(|Calls { stem, ports: [inputs, outputs], .. }| {
        [(&stem[..], "input", *inputs), (stem, "output", (module.inputs.len() + outputs.0, outputs.1))]
    });
    let (mut lengths, mut accessors, mut declarations) = (String::new(), String::new(), String::new());
    for (stem, kind, (first, ports)) in lists.chain([("", "state", (first_state, &states[..]))]) {
        let kind = format!("{stem}{kind}");
        for (position, port) in ports.iter().enumerate() {
            let (kind, about, len) = (kind.to_uppercase(), comments::port(port), port_len(port));
            lengths += &format!("#define {upper}{kind}_{position}_LEN {len} /* {about} */\n");
        }
        let mut each = Template::with_prefix(prefix);
        each.set("kind", kind);
        each.set("count", ports.len());
        each.set("port", format!("{prefix}ports[{} + i]", 1 + first));
        accessors += &each.fill(include_str!("templates/ports.c.in"));
        declarations += &each.fill(include_str!("templates/ports.h.in"));
    }
    template.set("lengths", lengths);
    let lookups = |text| vocabulary::describe(module, &all, Language::C, prefix, text);
    accessors += &lookups(include_str!("templates/vocabulary.c.in"));
    declarations += &lookups(include_str!("templates/vocabulary.h.in"));
    let conversions = |text| quantization::describe(module, &all, prefix, text);
    // Those that read the weights come after the arena's header, with init.
    let definitions = conversions(include_str!("templates/quantization.c.in"));
    template.set("port_functions", accessors + if module.is_replaceable { "" } else { &definitions });
    template.set("conversions", definitions);
    template.set("port_declarations", declarations + &conversions(include_str!("templates/quantization.h.in")));
    let prototype = |function| format!("int {function}(void *user, const {prefix}call *call);\n");
    template.set("extern_declarations", names.externs.iter().map(prototype).collect::<String>());
}
