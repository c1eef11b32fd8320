//! The passes of modelc, from graph to loop IR.

pub mod choose_layouts;
pub mod fold_constants;
pub mod fuse;
pub mod recognize;
mod rewrite;
pub mod simplify;
