//! The Rust and C printers of modelc.
