//! Compiles the language model that `CHAT_MODEL` names, with its cache as state.

use modelc_build::{Builder, Error, Weights};

const CONTEXT: usize = 2048;

fn main() -> Result<(), Error> {
    println!("cargo::rerun-if-env-changed=CHAT_MODEL");
    Builder::new(std::env::var_os("CHAT_MODEL").unwrap_or("model.onnx".into()))
        .name("net")
        .dim("seq", 1..=64)
        .dim("past", 0..=CONTEXT - 1)
        .dim("total", 1..=CONTEXT)
        .state("past_key_values.*", "present.*")
        .weights(Weights::Int8)
        .compile()
}
