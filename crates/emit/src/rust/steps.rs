//! The trees of actions as Rust functions: the calls of a run and of a reset, for one instruction set.

use super::Names;
use super::tokens::{number, pretty, tokens};
use crate::comments::layers;
use crate::expression::Indices;
use crate::profile::{self, identity};
use crate::{Language, TEXT_TYPE, can_fail, is_shared, tensors};
use modelc_loops::{
    Action, Address, Call, DataRange, ExternCall, ExternTensor, Module, SizeAction, Space, Transfer, TransferKind,
    Trips,
};
use proc_macro2::TokenStream;
use quote::quote;
use std::collections::HashMap;

/// What these functions name, besides kernels and counters.
pub const OWN_NAMES: &[&str] = &[
    "reset",
    "run",
    "m",
    "externs",
    "swap",
    "part",
    "trips",
    "load_size",
    "store_size",
    "expect_input",
    "expect_output",
    "is_true",
    "text",
    "dims",
    "attribute",
    "tensor",
    "tensor_mut",
    "call",
];

/// `reset` and `run`, without the attribute that names the instruction set.
pub fn functions(module: &Module, names: &Names, profile: bool) -> [String; 2] {
    let constants = tensors::names(module).into_iter().map(|name| format!("at::{name}"));
    let vars = names.counters.iter().cloned().chain(constants).collect();
    let indices = Indices { language: Language::Rust, prefix: "", vars };
    let steps = Steps { module, names, indices, profiled: profile::numbers(module, profile) };
    let externs = (!module.externs.is_empty()).then(|| quote!(, externs: &mut dyn Externs));
    let swap = module.swap.as_ref().map(|_| quote!(, swap: &mut Swap));
    let reset = steps.function(quote!(reset(m: &Frame)), &module.reset);
    [reset, steps.function(quote!(run(m: &Frame #swap #externs)), &module.run)]
}

struct Steps<'a> {
    module: &'a Module,
    names: &'a Names,
    indices: Indices<'a>,
    profiled: HashMap<usize, usize>,
}

impl Steps<'_> {
    /// Tokens have no comments, so those travel as documentation and lose a slash afterwards.
    fn function(&self, signature: TokenStream, actions: &[Action]) -> String {
        let body = self.actions(actions);
        let text = pretty(quote! {
            #[allow(unused_variables)]
            fn #signature -> Result<(), Error> {
                #body
                Ok(())
            }
        });
        let plain =
            |line: &str| if line.trim_start().starts_with("///") { line.replacen('/', "", 1) } else { line.into() };
        text.split_inclusive('\n').map(plain).collect()
    }

    fn actions(&self, actions: &[Action]) -> TokenStream {
        actions.iter().map(|action| self.action(action)).collect()
    }

    fn action(&self, action: &Action) -> TokenStream {
        match action {
            Action::Call(call) => self.call(call),
            Action::Extern(call) => self.extern_call(call),
            Action::If { condition, yes, no } => {
                let (condition, yes, no) = (self.view(condition), self.actions(yes), self.actions(no));
                match (yes.is_empty(), no.is_empty()) {
                    (true, true) => quote!(),
                    (true, false) => quote!(if !is_true(#condition) { #no }),
                    (false, true) => quote!(if is_true(#condition) { #yes }),
                    (false, false) => quote!(if is_true(#condition) { #yes } else { #no }),
                }
            }
            Action::Transfer(transfer) => self.transfer(transfer),
            Action::Size(action) => self.size(action),
            Action::Repeat { trips: Trips::Fixed(0), .. } => quote!(),
            Action::Repeat { counter, trips, while_true, body } => {
                let body = self.actions(body);
                let trips = match trips {
                    Trips::Fixed(count) => tokens(&count.to_string()),
                    Trips::Counted(count) => tokens(&self.indices.index(count).text),
                    Trips::If(all) => {
                        let condition = tokens(&self.indices.all_hold(all));
                        return quote!(if #condition { #body });
                    }
                    Trips::At(address) => tokens(&format!("trips({})", self.view(address))),
                };
                let name = tokens(&self.indices.vars[counter.0]);
                let condition = while_true.iter().map(|address| self.view(address));
                quote!(for #name in 0..#trips { #(if !is_true(#condition) { break; })* #body })
            }
            Action::Parallel(parts) if self.module.threads == 1 || parts.len() < 2 => {
                parts.iter().map(|part| self.actions(part)).collect()
            }
            Action::Parallel(parts) => {
                let (count, positions) = (number(parts.len()), (0..parts.len()).map(number));
                let bodies = parts.iter().map(|part| self.actions(part));
                quote!(m.threads.fork(#count, &|part| match part { #(#positions => { #bodies })* _ => {} });)
            }
        }
    }

    fn size(&self, action: &SizeAction) -> TokenStream {
        let index = |index| self.indices.index(index).text;
        tokens(&match action {
            SizeAction::Load { var, from, least, most } => {
                format!("let {} = load_size({}, {least}..={most})?;", self.indices.vars[var.0], self.view(from))
            }
            SizeAction::Store { size, to } => format!("store_size({}, {});", self.view(to), index(size)),
            SizeAction::Require(comparison) => {
                format!("if {} {{ return Err(Error::SHAPE); }}", self.indices.fails(comparison))
            }
            SizeAction::Expect { port, bytes } => {
                let kind = if matches!(port.space, Space::Input(_)) { "input" } else { "output" };
                let check = format!("expect_{kind}({}, {})?;", self.view(port), index(bytes));
                if self.module.port_offsets.is_some() { format!("if !m.is_in_place {{ {check} }}") } else { check }
            }
        })
    }

    fn call(&self, call: &Call) -> TokenStream {
        let kernel = &self.module.kernels[call.kernel.0];
        let indices = call.indices.iter().map(|index| tokens(&self.indices.index(index).text));
        let arguments: Vec<_> = call.buffers.iter().map(|address| self.view(address)).chain(indices).collect();
        let (home, name) = (is_shared(kernel).then(|| quote!(shared::)), tokens(&self.names.kernels[call.kernel.0]));
        let (check, comment) = (can_fail(kernel).then(|| quote!(?)), comment(&call.layers));
        self.reported(identity(call), quote!(#comment #home #name(#(#arguments),*) #check;))
    }

    fn reported(&self, identity: usize, statement: TokenStream) -> TokenStream {
        let Some(position) = self.profiled.get(&identity).copied().map(number) else { return statement };
        quote!(super::super::profile_begin(#position); #statement super::super::profile_end(#position);)
    }

    fn transfer(&self, transfer: &Transfer) -> TokenStream {
        let offset = self.indices.index(&transfer.offset).text;
        let offset =
            tokens(&if transfer.offset.as_constant().is_some() { offset } else { format!("({offset}) as u64") });
        let (method, memory, bytes) =
            (tokens(transfer.kind.name()), self.view(&transfer.memory), number(transfer.bytes));
        let statement = match transfer.kind {
            TransferKind::Wait => quote!(swap.#method()?;),
            TransferKind::Rows { ref indices, count, rows, rows_per_block } => {
                let (indices, sizes) = (self.view(indices), [count, rows, rows_per_block].map(number));
                quote!(swap.#method(#offset, #memory, #bytes, #indices, [#(#sizes),*])?;)
            }
            _ => quote!(swap.#method(#offset, #memory, #bytes)?;),
        };
        self.reported(identity(transfer), statement)
    }

    fn extern_call(&self, call: &ExternCall) -> TokenStream {
        let range = |range: DataRange| tokens(&format!("{}, {}", range.offset, range.bytes));
        let attributes = call.attributes.iter().map(|attribute| {
            let (code, bytes) = attribute.ty.map_or((TEXT_TYPE, 1), |ty| (ty.code(), ty.bytes()));
            let [name, dims, value] = [attribute.name_data, attribute.dims_data, attribute.value_data].map(range);
            let (code, bytes) = (number(code as usize), number(bytes));
            quote!(attribute(text(#name), #code, #bytes, dims(#dims), #value))
        });
        let tensor = |tensor: &ExternTensor| {
            let (view, dims) = (self.view(&tensor.address), range(tensor.dims_data));
            let (code, bytes) = (number(tensor.ty.code() as usize), number(tensor.ty.bytes()));
            let quantized = tensor.quantization.map(|(scales, zero_points, axis)| {
                tokens(&format!(".quantized({}, {}, {}, {axis})", scales.offset, zero_points.offset, scales.bytes))
            });
            quote!((#view, #code, #bytes, dims(#dims)) #quantized)
        };
        let (inputs, outputs) = (call.inputs.iter().map(tensor), call.outputs.iter().map(tensor));
        let (method, node) = (tokens(&self.names.externs[call.operator]), range(call.node_data));
        let comment = comment(std::slice::from_ref(&call.node));
        quote! {
            #comment
            externs
                .#method(call(text(#node), &[#(#attributes),*], &[#(tensor #inputs),*], &mut [#(tensor_mut #outputs),*]))
                .or(Err(Error::EXTERN))?;
        }
    }

    fn view(&self, address: &Address) -> TokenStream {
        let offset = self.indices.index(&tensors::offset(self.module, address)).text;
        tokens(&match address.space {
            Space::Arena => format!("m.arena({offset})"),
            Space::Scratch => format!("m.scratch({offset})"),
            Space::Data => format!("m.data({offset})"),
            Space::Input(position) => format!("m.input({position}, {offset})"),
            Space::Output(position) => format!("m.output({position}, {offset})"),
        })
    }
}

fn comment(names: &[String]) -> TokenStream {
    layers(names).iter().map(|line| format!(" {line}")).map(|line| quote!(#[doc = #line])).collect()
}
