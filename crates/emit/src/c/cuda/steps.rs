//! The trees of actions as the host's code. Launches whose arguments never change are gathered into *phases*, which
//! init captures as CUDA graphs. Between them the host decides, and copies only what it must look at.

use super::kernels::{self, is_raced};
use super::{Places, races};
use crate::Language;
use crate::c::Names;
use crate::c::kernel::pointer;
use crate::c::steps::{branch, comment, extern_call, reported};
use crate::expression::Indices;
use crate::names::Scope;
use crate::profile::{self, identity};
use crate::template::{Template, indent};
use modelc_ir::ElementType;
use modelc_loops::isa::Precedence;
use modelc_loops::{Action, Address, Call, ExternCall, ExternTensor, Index, Module, SizeAction, Space, Trips, VarId};
use std::collections::HashMap;

/// A loop of more launches stays a loop on the host: its graph would take long to build, and much memory.
const MOST_LAUNCHES_OF_A_LOOP: usize = 1 << 14;

pub fn describe(template: &mut Template, module: &Module, names: &Names, places: &Places, profile: bool) {
    let mut scope = Scope::new(&names.reserved, &["frame", "gpu", "at", "call", "attributes", "inputs", "outputs"]);
    let vars = module.counters.iter().map(|name| scope.claim(name)).collect();
    let indices = Indices { language: Language::C, prefix: &names.prefix, vars };
    let profiled = profile::numbers(module, profile);
    let mut steps = Steps { module, names, places, indices, scope, profiled, replays: false, phases: Vec::new() };
    let reset = steps.function("reset", &module.reset);
    steps.replays = !profile;
    let run = steps.function("run", &module.run);
    let phases: Vec<_> = (0..steps.phases.len()).map(|number| format!("{}phase{number}", names.prefix)).collect();
    template.flag("phases", !phases.is_empty());
    template.set("phase_count", phases.len());
    template.set("phase_names", phases.join(", "));
    template.set("steps", steps.phases.concat() + &reset + &run);
}

/// How many launches the action makes, if it is nothing but launches that depend on no variable except `counters`.
fn fixed_launches(action: &Action, counters: &[VarId]) -> Option<usize> {
    match action {
        Action::Call(call) => {
            let mut is_fixed = true;
            for index in call.buffers.iter().map(|address| &address.offset).chain(&call.indices) {
                index.visit_vars(&mut |var| is_fixed &= counters.contains(&var));
            }
            is_fixed.then_some(1)
        }
        Action::Repeat { counter, trips: Trips::Fixed(trips), while_true: None, body } => {
            let counters = [counters, &[*counter]].concat();
            let each: usize = body.iter().map(|inner| fixed_launches(inner, &counters)).sum::<Option<_>>()?;
            each.checked_mul(*trips).filter(|&launches| launches <= MOST_LAUNCHES_OF_A_LOOP)
        }
        _ => None,
    }
}

struct Steps<'a> {
    module: &'a Module,
    names: &'a Names,
    places: &'a Places,
    indices: Indices<'a>,
    scope: Scope<'a>,
    profiled: HashMap<usize, usize>,
    /// Whether launches here may become a phase.
    replays: bool,
    phases: Vec<String>,
}

impl Steps<'_> {
    fn function(&mut self, name: &str, actions: &[Action]) -> String {
        let Names { prefix, upper, .. } = self.names;
        let body =
            format!("{prefix}gpu *gpu = frame->header->gpu;\n(void)gpu;\n{}return {upper}OK;", self.actions(actions));
        format!("static int {prefix}{name}_steps({prefix}frame *frame) {{\n{}}}\n\n", indent(&body, 1))
    }

    /// A statement that returns the status of a call, unless it is success.
    fn attempt(&self, function: &str, arguments: &str) -> String {
        format!("{}TRY({}{function}({arguments}));\n", self.names.upper, self.names.prefix)
    }

    fn actions(&mut self, actions: &[Action]) -> String {
        let (mut text, is_fixed) = (String::new(), |action: &Action| fixed_launches(action, &[]).is_some());
        for run in actions.chunk_by(|a, b| is_fixed(a) == is_fixed(b)) {
            if self.replays && is_fixed(&run[0]) {
                text += &self.phase(run);
                continue;
            }
            let mut on_host = Vec::new();
            for action in run {
                if !matches!(action, Action::Extern(_)) {
                    on_host.clear();
                }
                text += &self.action(action, &mut on_host);
            }
        }
        text
    }

    fn phase(&mut self, actions: &[Action]) -> String {
        let (Names { prefix, upper, .. }, number) = (self.names, self.phases.len());
        self.replays = false;
        let body = indent(&format!("(void)gpu;\n{}return {upper}OK;", self.actions(actions)), 1);
        self.replays = true;
        self.phases.push(format!("static int {prefix}phase{number}({prefix}gpu *gpu) {{\n{body}}}\n\n"));
        self.attempt("replay", &format!("gpu, gpu->phases[{number}]"))
    }

    /// `on_host` holds the tensors that the host has since the last launch.
    fn action(&mut self, action: &Action, on_host: &mut Vec<(Address, usize)>) -> String {
        match action {
            Action::Call(call) => self.call(call),
            Action::Extern(call) => self.extern_call(call, on_host),
            Action::Size(action) => self.size(action),
            Action::If { condition, yes, no } => {
                let (fetch, condition) = self.fetch("condition", condition, ElementType::U8);
                fetch + &branch(&condition, &self.actions(yes), &self.actions(no))
            }
            Action::Repeat { counter, trips, while_true, body } => {
                let (fetch, count) = match trips {
                    Trips::Fixed(count) => (String::new(), count.to_string()),
                    Trips::Counted(count) => (String::new(), self.indices.index(count).text),
                    Trips::At(address) => self.fetch("trips", address, ElementType::I64),
                    Trips::If(all) => return branch(&self.indices.all_hold(all), &self.actions(body), ""),
                };
                let test = while_true.as_ref().map_or(String::new(), |address| {
                    let (fetch, condition) = self.fetch("goes_on", address, ElementType::U8);
                    format!("{fetch}if (!{condition}) break;\n")
                });
                let (body, name) = (indent(&(test + &self.actions(body)), 1), &self.indices.vars[counter.0]);
                format!("{fetch}for (ptrdiff_t {name} = 0; {name} < {count}; {name}++) {{\n{body}}}\n")
            }
            Action::Parallel(_) | Action::Transfer(_) => unreachable!("the passes for the GPU make none"),
        }
    }

    /// Statements that wait for a value on the GPU, and the name that it then has.
    fn fetch(&mut self, name: &str, address: &Address, element: ElementType) -> (String, String) {
        let name = self.scope.claim(name);
        let fetch = self.attempt("fetch", &format!("gpu, &{name}, {}, sizeof {name}", self.on_gpu(address)));
        (format!("{}{element} {name} = 0;\n{fetch}", self.names.prefix), name)
    }

    /// Where the host keeps a dimension's or an output's size, if the address is that of one. No kernel uses those.
    fn size_on_host(&self, address: &Address) -> Option<String> {
        let sizes = &self.module.sizes;
        let mut offsets = sizes.dims.iter().map(|dim| dim.offset).chain(sizes.outputs.iter().map(|size| size.offset));
        let offset = offsets.find(|&offset| address.space == Space::Arena && address.offset == offset.into())?;
        Some(format!("*{}size_at(frame->header, {offset})", self.names.prefix))
    }

    fn size(&mut self, action: &SizeAction) -> String {
        let Names { prefix, upper, .. } = self.names;
        let fail_if = |condition: String| format!("if ({condition}) return {upper}ERR_SHAPE;\n");
        match action {
            SizeAction::Load { var, from, least, most } => {
                let (fetch, read) = match self.size_on_host(from) {
                    Some(place) => (String::new(), place),
                    None => self.fetch("measured", from, ElementType::I64),
                };
                let (name, check) =
                    (&self.indices.vars[var.0], fail_if(format!("{read} < {least} || {read} > {most}")));
                format!("{fetch}{check}const ptrdiff_t {name} = (ptrdiff_t){read};\n(void){name};\n")
            }
            SizeAction::Store { size, to } => match (self.size_on_host(to), self.indices.index(size).text) {
                (Some(place), size) => format!("{place} = {size};\n"),
                (None, size) => {
                    let to = self.typed(to, ElementType::I64, true);
                    self.attempt("launch", &format!("gpu, {prefix}put_size<{prefix}i64>, 1, 1, {to}, {size}"))
                }
            },
            SizeAction::Require(comparison) => fail_if(self.indices.fails(comparison)),
            SizeAction::Expect { port, bytes } => {
                let port = self.places.port(port.space).expect("only the caller's tensors are expected");
                self.attempt("expect", &format!("frame, {port}, (size_t)({})", self.indices.index(bytes).text))
            }
        }
    }

    fn call(&self, call: &Call) -> String {
        let Names { prefix, upper, .. } = self.names;
        let kernel = &self.module.kernels[call.kernel.0];
        let function = &kernel.variants[0].1;
        let text = if function.body.is_empty() {
            String::new()
        } else if is_raced(kernel) {
            let places: Vec<_> = call.buffers.iter().map(|address| self.on_gpu(address)).collect();
            let run =
                self.attempt("follow", &format!("gpu, &gpu->plans[{}], at", races::number(self.module, call.kernel)));
            format!("{{\n    {prefix}u8 *const at[] = {{{}}}; /* {} */\n    {run}}}\n", places.join(", "), kernel.name)
        } else {
            let buffers = function.buffers.iter().zip(&call.buffers);
            let arguments = buffers
                .map(|(buffer, address)| self.typed(address, buffer.element, buffer.writable))
                .chain(call.indices.iter().map(|index| self.indices.index(index).text));
            let name = kernels::name(self.names, kernel, 0);
            format!("{upper}TRY({});\n", kernels::launch(self.names, &name, function, arguments.collect()))
        };
        comment(&call.layers)
            + &reported(self.profiled.get(&identity(call)), prefix, &self.attempt("wait", "gpu"), text)
    }

    fn extern_call(&self, call: &ExternCall, on_host: &mut Vec<(Address, usize)>) -> String {
        let extent =
            |tensor: &ExternTensor| (tensor.address.clone(), tensor.dims.iter().product::<usize>() * tensor.ty.bytes());
        let mut text = String::new();
        for (address, bytes) in call.inputs.iter().map(extent) {
            if address.space != Space::Data && !on_host.contains(&(address.clone(), bytes)) {
                text += &self
                    .attempt("copy", &format!("gpu, {}, {}, {bytes}", self.on_host(&address), self.on_gpu(&address)));
                on_host.push((address, bytes));
            }
        }
        text += &self.attempt("wait", "gpu");
        text += &extern_call(call, self.names, &|address| {
            format!("({}u8 *)({})", self.names.prefix, self.on_host(address))
        });
        for (address, bytes) in call.outputs.iter().map(extent) {
            text +=
                &self.attempt("copy", &format!("gpu, {}, {}, {bytes}", self.on_gpu(&address), self.on_host(&address)));
            on_host.push((address, bytes));
        }
        text
    }

    fn shifted(&self, base: &str, address: &Address) -> String {
        match self.places.offset(address) {
            offset if offset == Index::ZERO => base.into(),
            offset => format!("{base} + {}", self.indices.index(&offset).at_least(Precedence::Product)),
        }
    }

    fn on_gpu(&self, address: &Address) -> String {
        self.shifted(if address.space == Space::Data { "gpu->constants" } else { "gpu->arena" }, address)
    }

    fn on_host(&self, address: &Address) -> String {
        let Names { prefix, upper, .. } = self.names;
        let is_constant = address.space == Space::Data;
        self.shifted(
            &if is_constant { format!("{upper}DATA") } else { format!("{prefix}tensors(frame->header)") },
            address,
        )
    }

    fn typed(&self, address: &Address, element: ElementType, writable: bool) -> String {
        format!("({})({})", pointer(&self.names.prefix, element, writable), self.on_gpu(address))
    }
}
