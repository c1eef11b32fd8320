//! The trees of actions as C functions: the calls of a run and of a reset.

use super::Names;
use super::kernel::pointer;
use crate::comments::layers;
use crate::expression::Indices;
use crate::names::Scope;
use crate::profile::{self, identity};
use crate::template::indent;
use crate::{Language, TEXT_TYPE, can_fail, is_shared, tensors};
use modelc_ir::ElementType;
use modelc_loops::isa::Precedence;
use modelc_loops::{
    Action, Address, Call, DataRange, ExternCall, ExternTensor, Index, Module, SizeAction, Space, Transfer,
    TransferKind, Trips, VarId,
};
use std::collections::HashMap;

/// The functions `reset_steps` and `run_steps`, after the parallel parts that they hand to the threads.
pub fn functions(module: &Module, names: &Names, profile: bool) -> String {
    let mut scope = Scope::new(&names.reserved, &["frame", "arena", "call", "attributes", "inputs", "outputs", "part"]);
    let constant = |name: &str| format!("{}AT_{name}", names.upper);
    let counters = module.counters.iter().map(|name| scope.claim(name));
    let vars = counters.chain(tensors::names(module).iter().map(|name| constant(name))).collect();
    let offsets = tensors::definitions(module, |name, tensor, place| {
        // A sum of two `int`s must not overflow.
        let suffix = if i32::try_from(tensor.offset + tensor.bytes).is_ok() { "" } else { "LL" };
        format!("#define {} {}{suffix} /* {place} */\n", constant(name), tensor.offset)
    });
    let indices = Indices { language: Language::C, prefix: &names.prefix, vars };
    let profiled = profile::numbers(module, profile);
    let mut steps = Steps { module, names, indices, scope, profiled, open: Vec::new(), forks: Vec::new() };
    let (reset, run) = (steps.function("reset", &module.reset), steps.function("run", &module.run));
    [offsets, "\n".into(), steps.forks.concat(), reset, run].concat().trim_start().into()
}

/// An `if`, with an `else` unless `no` is empty.
pub fn branch(condition: &str, yes: &str, no: &str) -> String {
    let otherwise = if no.is_empty() { String::new() } else { format!("}} else {{\n{}", indent(no, 1)) };
    format!("if ({condition}) {{\n{}{otherwise}}}\n", indent(yes, 1))
}

/// The statements between the harness's two functions, if they have a number. `wait` comes before each of those.
pub fn reported(number: Option<&usize>, prefix: &str, wait: &str, text: String) -> String {
    let Some(number) = number else { return text };
    format!("{wait}{prefix}profile_begin({number});\n{text}{wait}{prefix}profile_end({number});\n")
}

struct Steps<'a> {
    module: &'a Module,
    names: &'a Names,
    indices: Indices<'a>,
    scope: Scope<'a>,
    profiled: HashMap<usize, usize>,
    /// The counters of the repeats around the action, and the sizes that were loaded before it.
    open: Vec<VarId>,
    forks: Vec<String>,
}

impl Steps<'_> {
    fn function(&mut self, name: &str, actions: &[Action]) -> String {
        let Names { prefix, upper, .. } = self.names;
        let body = format!("{}{}return {upper}OK;", self.opening(), self.actions(actions));
        format!("static int {prefix}{name}_steps({prefix}frame *frame) {{\n{}}}\n\n", indent(&body, 1))
    }

    /// The lines that open a function. Not every one has a use for the arena.
    fn opening(&self) -> String {
        format!("{}u8 *arena = frame->tensors;\n(void)arena;\n", self.names.prefix)
    }

    fn actions(&mut self, actions: &[Action]) -> String {
        let outer = self.open.len();
        let text = actions.iter().map(|action| self.action(action)).collect();
        self.open.truncate(outer);
        text
    }

    fn action(&mut self, action: &Action) -> String {
        match action {
            Action::Call(call) => self.call(call),
            Action::Extern(call) => {
                extern_call(call, self.names, &|address| self.pointer(address, ElementType::U8, true))
            }
            Action::If { condition, yes, no } => {
                branch(&self.read(condition, ElementType::U8), &self.actions(yes), &self.actions(no))
            }
            Action::Transfer(transfer) => self.transfer(transfer),
            Action::Size(action) => self.size(action),
            Action::Repeat { counter, trips, while_true, body } => {
                let name = self.indices.vars[counter.0].clone();
                let (mut first, mut condition) = (format!("{name} = 0"), format!("{name} < "));
                match trips {
                    Trips::Fixed(count) => condition += &count.to_string(),
                    Trips::Counted(count) => condition += &self.indices.index(count).text,
                    Trips::If(all) => return branch(&self.indices.all_hold(all), &self.actions(body), ""),
                    Trips::At(address) => {
                        let count = self.scope.claim(&format!("{name}_trips"));
                        let read = self.read(address, ElementType::I64);
                        first += &format!(", {count} = {}trips({read})", self.names.prefix);
                        condition += &count;
                    }
                }
                if let Some(address) = while_true {
                    condition += &format!(" && {}", self.read(address, ElementType::U8));
                }
                self.open.push(*counter);
                let body = indent(&self.actions(body), 1);
                self.open.pop();
                format!("for (ptrdiff_t {first}; {condition}; {name}++) {{\n{body}}}\n")
            }
            Action::Parallel(parts) if self.module.threads == 1 || parts.len() < 2 => {
                parts.iter().map(|part| self.actions(part)).collect()
            }
            Action::Parallel(parts) => self.fork(parts),
        }
    }

    fn size(&mut self, action: &SizeAction) -> String {
        let fail_if = |condition: String| format!("if ({condition}) return {}ERR_SHAPE;\n", self.names.upper);
        match action {
            SizeAction::Load { var, from, least, most } => {
                let (name, read) = (&self.indices.vars[var.0], self.read(from, ElementType::I64));
                self.open.push(*var);
                let check = fail_if(format!("{read} < {least} || {read} > {most}"));
                format!("{check}const ptrdiff_t {name} = (ptrdiff_t){read};\n(void){name};\n")
            }
            SizeAction::Store { size, to } => {
                format!("*{} = {};\n", self.pointer(to, ElementType::I64, true), self.indices.index(size).text)
            }
            SizeAction::Require(comparison) => fail_if(self.indices.fails(comparison)),
            // A pointer has no length, but only an empty tensor may go without one.
            SizeAction::Expect { port, bytes } => fail_if(format!(
                "!{} && {} > 0",
                self.pointer(port, ElementType::U8, false),
                self.indices.index(bytes).text
            )),
        }
    }

    /// The parts become a function of their own, which finds the counters around it in the frame.
    fn fork(&mut self, parts: &[Vec<Action>]) -> String {
        let prefix = &self.names.prefix;
        let (mut body, mut saves) = (self.opening(), String::new());
        for counter in &self.open {
            let (name, place) = (&self.indices.vars[counter.0], format!("frame->counters[{}]", counter.0));
            body += &format!("ptrdiff_t {name} = {place};\n(void){name};\n");
            saves += &format!("{place} = {name};\n");
        }
        body += "switch (part) {\n";
        for (number, part) in parts.iter().enumerate() {
            body += &format!("case {number}:\n{}    break;\n", indent(&self.actions(part), 1));
        }
        let (name, body) = (format!("{prefix}parts{}", self.forks.len()), indent(&(body + "}"), 1));
        self.forks.push(format!(
            "static void {name}(void *context, unsigned part) {{\n    \
             const {prefix}frame *frame = (const {prefix}frame *)context;\n{body}}}\n\n"
        ));
        format!("{saves}{prefix}fork(frame, {name}, {});\n", parts.len())
    }

    fn call(&self, call: &Call) -> String {
        let Names { prefix, upper, .. } = self.names;
        let kernel = &self.module.kernels[call.kernel.0];
        let buffers = kernel.variants[0].1.buffers.iter().zip(&call.buffers);
        let arguments: Vec<_> = buffers
            .map(|(buffer, address)| self.pointer(address, buffer.element, buffer.writable))
            .chain(call.indices.iter().map(|index| self.indices.index(index).text))
            .collect();
        let callee = match is_shared(kernel) {
            true => format!("{prefix}{}_portable", kernel.name),
            false => format!("{upper}BEST({prefix}{})", kernel.name),
        };
        let text = format!("{callee}({})", arguments.join(", "));
        let text = if can_fail(kernel) { format!("if ({text}) return {upper}ERR_INDEX;\n") } else { text + ";\n" };
        comment(&call.layers) + &reported(self.profiled.get(&identity(call)), prefix, "", text)
    }

    fn transfer(&mut self, transfer: &Transfer) -> String {
        let Names { prefix, upper, .. } = self.names;
        let (offset, memory) =
            (self.indices.index(&transfer.offset).text, self.pointer(&transfer.memory, ElementType::U8, true));
        let (function, place) =
            (format!("{prefix}swap_{}", transfer.kind.name()), format!("{offset}, {memory}, {}", transfer.bytes));
        let text = match &transfer.kind {
            TransferKind::Wait => format!("if ({function}(frame)) return {upper}ERR_IO;\n"),
            TransferKind::Rows { indices, count, rows, rows_per_block } => {
                let (indices, status) = (self.pointer(indices, ElementType::I64, true), self.scope.claim("status"));
                let call = format!("{function}(frame, {place}, {indices}, {count}, {rows}, {rows_per_block})");
                format!("int {status} = {call};\nif ({status}) return {status};\n")
            }
            _ => format!("if ({function}(frame, {place})) return {upper}ERR_IO;\n"),
        };
        reported(self.profiled.get(&identity(transfer)), prefix, "", text)
    }

    fn read(&self, address: &Address, element: ElementType) -> String {
        format!("*{}", self.pointer(address, element, false))
    }

    fn pointer(&self, address: &Address, element: ElementType, writable: bool) -> String {
        let base = match address.space {
            Space::Arena => "arena".into(),
            Space::Scratch => "frame->scratch".into(),
            Space::Data => format!("{}DATA", self.names.upper),
            Space::Input(position) => format!("frame->inputs[{position}]"),
            Space::Output(position) => format!("frame->outputs[{position}]"),
        };
        let ty = pointer(&self.names.prefix, element, writable);
        let offset = tensors::offset(self.module, address);
        if offset == Index::ZERO {
            return format!("({ty}){base}");
        }
        format!("({ty})({base} + {})", self.indices.index(&offset).at_least(Precedence::Product))
    }
}

/// `data` gives a tensor's address on the host.
pub fn extern_call(call: &ExternCall, names: &Names, data: &dyn Fn(&Address) -> String) -> String {
    let Names { prefix, upper, .. } = names;
    let constant = |range: DataRange| format!("{prefix}constants.bytes + {}", range.offset);
    let dims = |range: DataRange| format!("{}, (const uint32_t *)({})", range.bytes / 4, constant(range));
    let attributes = call.attributes.iter().map(|attribute| {
        let (name, values) = (constant(attribute.name_data), constant(attribute.value_data));
        let (code, bytes) = attribute.ty.map_or((TEXT_TYPE, 1), |ty| (ty.code(), ty.bytes()));
        let len = attribute.value_data.bytes / bytes;
        format!("(const char *){name}, {code}, {}, {len}, {values}", dims(attribute.dims_data))
    });
    let tensor = |tensor: &ExternTensor| {
        let data = data(&tensor.address);
        let quantization = tensor.quantization.map_or("0, 0, NULL, NULL".into(), |(scales, zero_points, axis)| {
            let (count, scales, zero_points) = (scales.bytes / 4, constant(scales), constant(zero_points));
            format!("{count}, {axis}, (const float *)({scales}), (const int32_t *)({zero_points})")
        });
        format!(
            "{}, {}, {}, {data}, {quantization}",
            tensor.ty.code(),
            dims(tensor.dims_data),
            tensor.dims.iter().product::<usize>()
        )
    };
    let (mut body, mut fields) = (String::new(), format!("(const char *){}", constant(call.node_data)));
    for (name, ty, rows) in [
        ("attributes", "attribute", attributes.collect::<Vec<_>>()),
        ("inputs", "tensor", call.inputs.iter().map(tensor).collect()),
        ("outputs", "tensor", call.outputs.iter().map(tensor).collect()),
    ] {
        fields += &format!(", {}, {}", rows.len(), if rows.is_empty() { "NULL" } else { name });
        if !rows.is_empty() {
            let rows: String = rows.iter().map(|row| format!("    {{{row}}},\n")).collect();
            body += &format!("const {prefix}{ty} {name}[] = {{\n{rows}}};\n");
        }
    }
    let function = &names.externs[call.operator];
    body += &format!("const {prefix}call call = {{{fields}}};\n");
    body += &format!("if ({function}(frame->header->user, &call)) return {upper}ERR_EXTERN;");
    format!("{}{{\n{}}}\n", comment(std::slice::from_ref(&call.node)), indent(&body, 1))
}

pub fn comment(names: &[String]) -> String {
    layers(names).iter().map(|line| format!("/* {line} */\n")).collect()
}
