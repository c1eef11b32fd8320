//! Between text and tokens.

use proc_macro2::{Literal, TokenStream};

/// The text comes from the tables and from sanitised names, never straight from a model.
pub fn tokens(text: &str) -> TokenStream {
    text.parse().unwrap_or_else(|_| panic!("`{text}` is not Rust"))
}

pub fn number(value: usize) -> Literal {
    Literal::usize_unsuffixed(value)
}

/// One item, followed by an empty line.
pub fn pretty(item: TokenStream) -> String {
    let file = syn::parse2(item).unwrap_or_else(|error| panic!("the printer's Rust does not parse: {error}"));
    prettyplease::unparse(&file) + "\n"
}
