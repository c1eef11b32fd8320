//! Compiles the model that `DETECTOR` names, or else a small one that finds patches of red, green and blue.

fn main() -> Result<(), modelc_build::Error> {
    println!("cargo::rerun-if-env-changed=DETECTOR");
    let model = std::env::var("DETECTOR").unwrap_or_else(|_| "patches.json".into());
    modelc_build::Builder::new(model).name("net").compile()
}
