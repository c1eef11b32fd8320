//! Compiles the Hugging Face folder or the GGUF file that `CHAT_MODEL` names.

fn main() -> Result<(), modelc_build::Error> {
    println!("cargo::rerun-if-env-changed=CHAT_MODEL");
    modelc_build::Builder::new(std::env::var_os("CHAT_MODEL").unwrap_or("model.gguf".into())).name("net").compile()
}
