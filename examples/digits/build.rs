//! Compiles the network to `net.rs` in Cargo's `OUT_DIR`.

fn main() -> Result<(), modelc_build::Error> {
    modelc_build::compile("../../fixtures/digits/net.json")
}
