//! Compiles a neural network to one self-contained Rust or C file.
