//! The kernel generators of modelc.

mod vectorize;

pub use vectorize::vectorizes;
