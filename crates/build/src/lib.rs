//! Compiles a neural network to Rust or C, from build.rs.
