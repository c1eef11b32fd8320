//! The example crate, built by Cargo outside the checkout.

use crate::workbench::{Ran, Workbench, copy_folder, repository};
use std::fs;

#[test]
#[ignore = "compiles modelc-build a second time"]
fn the_example_builds_runs_and_follows_its_weights() {
    let bench = Workbench::new();
    let example = repository().join("examples/digits");
    copy_folder(&repository().join("fixtures/digits"), &bench.path("fixtures/digits"));
    copy_folder(&example.join("src"), &bench.path("examples/digits/src"));
    bench.write("examples/digits/build.rs", fs::read(example.join("build.rs")).unwrap());
    // With the workspace's versions, every dependency is already downloaded.
    bench.write("examples/digits/Cargo.lock", fs::read(repository().join("Cargo.lock")).unwrap());
    let manifest = fs::read_to_string(example.join("Cargo.toml")).unwrap();
    let manifest = manifest.replace("\"../../crates/build\"", &format!("{:?}", repository().join("crates/build")));
    let cargo_run = |status| {
        let mut cargo = bench.command("cargo run --offline --manifest-path examples/digits/Cargo.toml");
        Ran::with_status(status, crate::boards::for_an_example(&mut cargo))
    };

    bench.write("examples/digits/Cargo.toml", &manifest);
    let first = cargo_run(0).prints("is a 3");
    assert!(!first.stderr.contains("warning: digits") && !first.stderr.contains("`digits`"), "{}", first.stderr);
    assert!(!cargo_run(0).stderr.contains("Compiling"));

    let tuned = r#"fn main() -> Result<(), modelc_build::Error> {
        modelc_build::Builder::new("../../fixtures/digits/net.json").tuning("t.json").compile()
    }"#;
    let tuning = bench.text("tuning/format-1.json");
    bench.write("examples/digits/build.rs", tuned);
    bench.write("examples/digits/t.json", &tuning);
    cargo_run(0).prints("is a 3");
    bench.write("examples/digits/t.json", tuning.replace("portable", "wasm_simd"));
    cargo_run(0).prints("is a 3").says("t.json is foreign");

    // With all weights zero the digits tie, and the last wins.
    let mut weights = bench.read("fixtures/digits/digits.safetensors");
    let header_bytes = 8 + u64::from_le_bytes(weights[..8].try_into().unwrap()) as usize;
    weights[header_bytes..].fill(0);
    bench.write("fixtures/digits/digits.safetensors", weights);
    cargo_run(0).prints("is a 9 (10%)");

    bench.write("examples/digits/Cargo.toml", manifest.replace("opt-level = 3", "opt-level = 0"));
    cargo_run(0).says("at opt-level 0").says("[profile.dev.package.digits]");

    bench.write("fixtures/digits/net.json", bench.text("fixtures/digits/net.json").replace("Softmax", "Softmux"));
    cargo_run(101).says("Error: cannot compile").says("help: did you mean Softmax?");
}
