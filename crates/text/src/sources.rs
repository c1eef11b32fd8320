//! The part of the run-time code that a model's calls reach, in either language.

use crate::Result;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::{ImplItem, Item, TraitItem};

const FILES: &[&str] = &[
    include_str!("runtime/memory.rs"),
    include_str!("runtime/characters.rs"),
    include_str!("runtime/encoding.rs"),
    include_str!("runtime/sampling.rs"),
    include_str!("runtime/generation.rs"),
    include_str!("runtime/speech.rs"),
    include_str!("runtime/tokenizer/mod.rs"),
    include_str!("runtime/tokenizer/lookup.rs"),
    include_str!("runtime/tokenizer/pieces.rs"),
    include_str!("runtime/tokenizer/normalizers.rs"),
    include_str!("runtime/tokenizer/splitting.rs"),
    include_str!("runtime/tokenizer/models.rs"),
    include_str!("runtime/tokenizer/bpe.rs"),
];

pub struct Sources {
    items: Vec<Item>,
}

fn add_names(tokens: TokenStream, names: &mut BTreeSet<String>) {
    for token in tokens {
        match token {
            TokenTree::Ident(name) => drop(names.insert(name.to_string())),
            TokenTree::Group(group) => add_names(group.stream(), names),
            _ => {}
        }
    }
}

/// The item, if it is named, with only those of its methods that are.
fn reached(item: &Item, names: &BTreeSet<String>) -> Option<Item> {
    let (mut item, is_named) = (item.clone(), |name: &syn::Ident| names.contains(&name.to_string()));
    let is_reached = match &mut item {
        Item::Const(item) => is_named(&item.ident),
        Item::Fn(item) => is_named(&item.sig.ident),
        Item::Struct(item) => is_named(&item.ident),
        Item::Trait(item) => {
            item.items.retain(|member| matches!(member, TraitItem::Fn(method) if is_named(&method.sig.ident)));
            is_named(&item.ident)
        }
        Item::Impl(item) => {
            item.items.retain(|member| matches!(member, ImplItem::Fn(method) if is_named(&method.sig.ident)));
            let is_of_named = matches!(&*item.self_ty, syn::Type::Path(ty) if is_named(&ty.path.segments[0].ident));
            is_of_named && !item.items.is_empty()
        }
        _ => false,
    };
    is_reached.then_some(item)
}

impl Sources {
    /// These items and all that they use.
    pub fn reached_from(roots: &[&str]) -> Self {
        let parse = |text: &&str| syn::parse_file(text).expect("the crate compiles these files").items;
        let all: Vec<_> = FILES.iter().flat_map(parse).collect();
        let mut mentioned: BTreeSet<_> = roots.iter().map(|root| root.to_string()).collect();
        loop {
            let (items, before) =
                (Vec::from_iter(all.iter().filter_map(|item| reached(item, &mentioned))), mentioned.len());
            items.iter().for_each(|item| add_names(item.to_token_stream(), &mut mentioned));
            if mentioned.len() == before {
                return Self { items };
            }
        }
    }

    pub fn rust(&self) -> String {
        prettyplease::unparse(&syn::File { shebang: None, attrs: Vec::new(), items: self.items.clone() })
    }

    /// Every name at file scope starts with `@`, as do the types that may alias and the macro `@@INLINE`.
    pub fn c(&self) -> Result<String> {
        crate::to_c::translate(&self.items)
    }
}
