//! Translates the part of Rust that [`crate::runtime`] keeps to into C99 that is valid C++ too.
//!
//! A slice is a pointer and a length. Only the types of locals are inferred, each from its own value.

mod expressions;
mod methods;
mod statements;
mod types;

use crate::Result;
use quote::ToTokens;
use std::collections::BTreeMap;
use syn::{Attribute, FnArg, ImplItem, Item, ReturnType, Signature, TraitItem};
use types::Ty;

/// Words that C, C++ or their usual headers have taken.
const TAKEN: &str = "and auto bool case catch char class default delete do double errno far float goto inline int linux long \
    max min near new not operator or private public register short signed small switch template this throw try union unix \
    unsigned using void xor";

struct Function {
    parameters: Vec<(String, Ty)>,
    result: Ty,
}

#[derive(Default)]
struct Translator {
    constants: BTreeMap<String, Ty>,
    structs: BTreeMap<String, Vec<(String, Ty)>>,
    /// By their names in C, without the prefix.
    functions: BTreeMap<String, Function>,
    /// Small functions that the code needs, by name.
    helpers: BTreeMap<String, String>,
    slices: BTreeMap<String, String>,
    /// Of the function in hand: the type that `Self` is, its result, and each local with its name in C.
    owner: String,
    result: Ty,
    locals: Vec<(String, String, Ty)>,
    text: String,
    depth: usize,
}

fn refuse<T>(what: &impl ToTokens) -> Result<T> {
    Err(format!("C has no translation of `{}`", what.to_token_stream()))
}

fn plain_name(name: &str) -> String {
    if TAKEN.split_whitespace().any(|taken| taken == name) { format!("{name}_") } else { name.into() }
}

fn function_name(owner: &str, name: &syn::Ident) -> String {
    if owner.is_empty() { name.to_string() } else { format!("{}_{name}", owner.to_lowercase()) }
}

fn comment(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    };
    let text = Vec::from_iter(attributes.iter().filter_map(line)).join("\n *");
    // They would end the comment, start another, be a trigraph or pass for the prefix.
    let text = text.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").replace('@', "at ");
    if text.is_empty() { text } else { format!("/*{text} */\n") }
}

pub fn translate(items: &[Item]) -> Result<String> {
    let (mut translator, mut bodies) = (Translator::default(), Vec::new());
    let (mut constants, mut structs, mut prototypes) = (String::new(), Vec::new(), String::new());
    for item in items {
        match item {
            Item::Const(item) => drop(translator.constants.insert(item.ident.to_string(), translator.ty(&item.ty)?)),
            Item::Struct(item) => {
                let field =
                    |field: &syn::Field| Ok((field.ident.to_token_stream().to_string(), translator.ty(&field.ty)?));
                let fields = item.fields.iter().map(field).collect::<Result<_>>()?;
                translator.structs.insert(item.ident.to_string(), fields);
                structs.push(item);
            }
            Item::Fn(item) => bodies.push((String::new(), &item.attrs, &item.sig, Some(&*item.block))),
            Item::Impl(item) => {
                let Ty::Struct(owner) = translator.ty(&item.self_ty)? else { return refuse(&item.self_ty) };
                for member in &item.items {
                    let ImplItem::Fn(method) = member else { return refuse(member) };
                    bodies.push((owner.clone(), &method.attrs, &method.sig, Some(&method.block)));
                }
            }
            // Each language has its own.
            Item::Trait(item) => {
                prototypes += &format!("typedef struct {0} {0};\n", Ty::Struct(item.ident.to_string()).c());
                for member in &item.items {
                    let TraitItem::Fn(method) = member else { return refuse(member) };
                    bodies.push((item.ident.to_string(), &method.attrs, &method.sig, None));
                }
            }
            _ => return refuse(item),
        }
    }
    for (owner, _, signature, _) in &bodies {
        translator.declare(owner, signature)?;
    }
    for item in items.iter().filter_map(|item| if let Item::Const(item) = item { Some(item) } else { None }) {
        let ty = translator.ty(&item.ty)?;
        let value = translator.value(&item.expr, Some(&ty))?.0;
        constants += &format!("{}#define @@TEXT_{} (({}){value})\n", comment(&item.attrs), item.ident, ty.c());
    }
    for (owner, attributes, signature, body) in bodies {
        let name = function_name(&owner, &signature.ident);
        let head = translator.begin(owner, &name);
        prototypes += &format!("{head};\n");
        if let Some(body) = body {
            translator.text += &format!("{}{head} {{\n", comment(attributes));
            translator.block(body, true).map_err(|error| format!("{name}: {error}"))?;
            translator.text += "}\n\n";
        }
    }
    let structs = translator.struct_definitions(structs);
    let [slices, helpers] = [translator.slices, translator.helpers].map(|all| String::from_iter(all.into_values()));
    Ok([constants, slices, structs, helpers, prototypes, translator.text].join("\n"))
}

impl Translator {
    fn declare(&mut self, owner: &str, signature: &Signature) -> Result<()> {
        self.owner = owner.into();
        let parameter = |input: &FnArg| match input {
            FnArg::Receiver(own) => Ok(("self".into(), self.ty(&own.ty)?)),
            FnArg::Typed(typed) => Ok((statements::bound_name(&typed.pat)?, self.ty(&typed.ty)?)),
        };
        let parameters = signature.inputs.iter().map(parameter).collect::<Result<_>>()?;
        let result = if let ReturnType::Type(_, ty) = &signature.output { self.ty(ty)? } else { Ty::Unit };
        match self.functions.insert(function_name(owner, &signature.ident), Function { parameters, result }) {
            Some(_) => Err(format!("two functions are named {}", signature.ident)),
            None => Ok(()),
        }
    }

    /// Makes the function the one in hand, and gives its head.
    fn begin(&mut self, owner: String, name: &str) -> String {
        let Function { parameters, result } = &self.functions[name];
        let (parameters, result) = (parameters.clone(), result.clone());
        (self.owner, self.result, self.locals) = (owner, result.clone(), Vec::new());
        let parameters: Vec<_> = parameters.into_iter().map(|(name, ty)| self.local(&name, ty)).collect();
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        format!("static {}({parameters})", self.declaration(&result, &format!("@text_{name}")))
    }

    /// Each after those that it holds.
    fn struct_definitions(&mut self, mut left: Vec<&syn::ItemStruct>) -> String {
        let mut text = String::new();
        while !left.is_empty() {
            let is_left = |ty: &Ty| left.iter().any(|item| ty.pointee() == &Ty::Struct(item.ident.to_string()));
            let is_ready =
                |item: &&syn::ItemStruct| self.structs[&item.ident.to_string()].iter().all(|(_, ty)| !is_left(ty));
            let item = left.remove(left.iter().position(is_ready).expect("no struct refers to itself"));
            text += &format!("{}typedef struct {{\n", comment(&item.attrs));
            for (name, ty) in self.structs[&item.ident.to_string()].clone() {
                text += &format!("    {};\n", self.declaration(&ty, &plain_name(&name)));
            }
            text += &format!("}} {};\n\n", Ty::Struct(item.ident.to_string()).c());
        }
        text
    }
}
