//! Kernels and their helpers as safe Rust functions.

use super::tokens::{number, pretty, tokens};
use crate::comments::escape;
use crate::expression::Expressions;
use crate::table::{Parameter, Table, UsedHelper};
use crate::template::indent;
use modelc_ir::Result;
use modelc_loops::isa::Precedence;
use modelc_loops::{Expr, Index, Isa, LoopKind, Statement, VarId};
use proc_macro2::TokenStream;
use quote::quote;

/// LLVM writes out loops of up to about this many trips, with all that is inside them.
const SHORT_LOOP: isize = 16;

/// The attribute under which the instruction set's intrinsics are safe to call, as a line.
pub fn target_feature(isa: Isa) -> String {
    isa.features.map_or(String::new(), |features| format!("#[target_feature(enable = \"{}\")]\n", features.rust))
}

pub fn helper(table: &Table, used: &UsedHelper) -> Result<String> {
    let mut generics = "";
    let mut declare = |(name, parameter): (&&str, &Parameter)| {
        Ok(match *parameter {
            Parameter::Value(ty) => format!("{name}: {}", table.type_name(ty)?),
            Parameter::Buffer { element, written: true } => format!("{name}: ViewMut<{element}>"),
            Parameter::Buffer { element, written: false } => {
                generics = "<const W: bool>";
                format!("{name}: View<{element}, W>")
            }
            Parameter::Index => format!("{name}: isize"),
        })
    };
    let parameters = used.helper.parameters.iter().zip(&used.parameters).map(&mut declare);
    let parameters = parameters.collect::<Result<Vec<_>>>()?.join(", ");
    let result = used.result.map_or(Ok(String::new()), |ty| table.type_name(ty).map(|name| format!(" -> {name}")))?;
    let attributes = if used.is_vector { target_feature(table.isa) + "#[inline]" } else { "#[inline(always)]".into() };
    let (name, body) = (&used.helper.name, indent(&used.helper.body, 1));
    Ok(format!("{attributes}\nfn {name}{generics}({parameters}){result} {{\n{body}}}\n\n"))
}

pub fn kernel(expressions: Expressions, name: &str, about: &str, can_fail: bool) -> Result<String> {
    let (function, attribute) = (expressions.function, tokens(&target_feature(expressions.table.isa)));
    let mut printer = Printer(expressions);
    let (mut parameters, mut narrowings) = (Vec::new(), Vec::new());
    for (buffer, name) in function.buffers[..function.buffer_params].iter().zip(&printer.0.buffers) {
        let (name, len) = (binding(name, buffer.used), number(buffer.len));
        let view = tokens(&format!("View{}<{}>", if buffer.writable { "Mut" } else { "" }, buffer.element));
        parameters.push(quote!(#name: #view));
        if buffer.used {
            narrowings.push(quote!(let #name = #name.window(0, #len);));
        }
    }
    parameters.extend(
        (0..function.index_params).map(|position| printer.var(VarId(position))).map(|name| quote!(#name: isize)),
    );
    let body = printer.statements(&function.body)?;
    let (result, end) = if can_fail { (quote!(-> Result<(), Error>), quote!(Ok(()))) } else { Default::default() };
    // As code, since rustdoc would take a shape in brackets for a link.
    let (name, about) = (tokens(name), format!(" `{}`", escape(about)));
    Ok(pretty(quote! {
        #[doc = #about]
        #attribute
        #[inline(never)]
        pub fn #name(#(#parameters),*) #result {
            #(#narrowings)*
            #(#body)*
            #end
        }
    }))
}

fn binding(name: &str, is_used: bool) -> TokenStream {
    if is_used { tokens(name) } else { tokens(&format!("_{name}")) }
}

struct Printer<'a>(Expressions<'a>);

impl Printer<'_> {
    fn var(&self, var: VarId) -> TokenStream {
        binding(&self.0.indices.vars[var.0], self.0.function.vars[var.0].used)
    }

    fn index(&self, index: &Index) -> TokenStream {
        tokens(&self.0.indices.index(index).text)
    }

    fn value(&mut self, value: &Expr) -> Result<TokenStream> {
        Ok(tokens(&self.0.value(value)?.text))
    }

    fn statements(&mut self, statements: &[Statement]) -> Result<Vec<TokenStream>> {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Statement) -> Result<TokenStream> {
        Ok(match statement {
            Statement::Let(var, value) => {
                let (name, value) = (self.var(*var), self.value(value)?);
                let mutable = self.0.function.vars[var.0].assigned.then(|| quote!(mut));
                quote!(let #mutable #name = #value;)
            }
            Statement::Assign(var, value) => {
                let (operator, value) = self.0.assignment(*var, value)?;
                let (name, operator, value) = (self.var(*var), tokens(&operator), tokens(&value));
                quote!(#name #operator #value;)
            }
            Statement::LetIndex(var, index) => {
                let (name, index) = (self.var(*var), self.index(index));
                quote!(let #name = #index;)
            }
            Statement::LetIndexFromValue(var, value) => {
                let (name, value) = (self.var(*var), tokens(&self.0.value(value)?.at_least(Precedence::Prefix)));
                quote!(let #name = #value as isize;)
            }
            Statement::Window { buffer, base, .. } if self.0.function.is_retyped(*buffer, *base) => {
                let element = tokens(self.0.function.buffers[buffer.0].element.name());
                let [name, base] = [buffer, base].map(|id| tokens(&self.0.buffers[id.0]));
                quote!(let #name = #base.cast::<#element>();)
            }
            Statement::Window { buffer, base, offset } => {
                let [name, base] = [buffer, base].map(|id| tokens(&self.0.buffers[id.0]));
                let (offset, len) = (self.index(offset), number(self.0.function.buffers[buffer.0].len));
                quote!(let #name = #base.window(#offset, #len);)
            }
            Statement::Effect(operation, arguments) => {
                let effect = tokens(&self.0.effect(*operation, arguments)?);
                quote!(#effect;)
            }
            Statement::Assembly { windows, lines } => {
                let extension = self.0.table.isa.assembly.iter().filter_map(|assembly| assembly.rust_directive);
                let lines = extension.chain(lines.iter().map(String::as_str));
                let operands = windows.iter().enumerate().map(|(n, window)| {
                    let (register, name) = (format!("r{n}"), tokens(&self.0.buffers[window.0]));
                    let len = number(self.0.function.buffers[window.0].len);
                    quote!(inout(#register) #name.span(0, #len) => _)
                });
                quote!(unsafe { core::arch::asm!(#(#lines,)* #(#operands,)* out("r3") _, out("r12") _, options(raw)) };)
            }
            // The hint to unroll is left out: LLVM then reorders the steps of a register tile, and spills.
            Statement::For { counter, kind, start, end, body, .. } => {
                let is_loop = |statement: &Statement| matches!(statement, Statement::For { .. });
                let is_short = start.as_constant() == Some(0) && end.as_constant().is_some_and(|end| end <= SHORT_LOOP);
                let is_bulky = body.iter().any(is_loop) || *kind == LoopKind::Parallel && body.len() > 3;
                let (name, start, end) = (self.var(*counter), self.index(start), self.index(end));
                let range = if is_short && is_bulky { quote!(rolled(#end)) } else { quote!(#start..#end) };
                let body = self.statements(body)?;
                quote!(for #name in #range { #(#body)* })
            }
            Statement::If { condition, yes, no, .. } => {
                let (condition, yes, no) = if yes.is_empty() { (&!condition, no, yes) } else { (condition, yes, no) };
                let (condition, yes, no) = (self.value(condition)?, self.statements(yes)?, self.statements(no)?);
                let otherwise = (!no.is_empty()).then(|| quote!(else { #(#no)* }));
                quote!(if #condition { #(#yes)* } #otherwise)
            }
            Statement::Fail => quote!(return Err(Error::INDEX);),
        })
    }
}
