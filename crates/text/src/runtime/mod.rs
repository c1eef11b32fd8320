//! What runs in the generated file. Rust gets these files as they are, and C their translation, so they keep to a
//! small part of the language:
//!
//! - Items are `const`s, structs, their `impl`s and functions. No two have one name, since the files become one module.
//! - Types are integers, `f32`, `f64` (without literals), `bool`, slices and local arrays of numbers, structs, and references to those. There is no
//!   tuple, enum, `Option`, closure, iterator, macro or generic, but for `&mut impl Host`.
//! - A `let` has a value. If that is only a literal, it has a type too.
//! - `if`, `match` on numbers, `while`, `loop`, `for` over `a..b`, `(a..b).rev()` or `&x in slice`, and `break`, `continue`
//!   and `return` without labels. As a value, `if` has no statements.
//! - The methods of `to_c/methods.rs`.
//!
//! Nothing may overflow, index out of range or convert a float that does not fit: C would not notice.
#![allow(clippy::needless_range_loop, clippy::too_many_arguments)]

pub mod characters;
pub mod encoding;
pub mod generation;
pub mod memory;
pub mod sampling;
pub mod speech;
pub mod tokenizer;
