//! The example crate, built by Cargo outside the checkout.

use crate::boards::for_an_example;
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
        Ran::with_status(status, for_an_example(&mut cargo))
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

    bench.write("examples/digits/build.rs", tuned.replace(".tuning(\"t.json\")", ".precompile(false)"));
    cargo_run(0).prints("is a 9").says("at opt-level 0").says("[profile.dev.package.digits]");

    bench.write("examples/digits/pictures/seven.jpg", bench.read("digits/samples/seven.jpg"));
    bench.write(
        "examples/digits/build.rs",
        tuned.replace(".tuning(\"t.json\")", ".calibrate(\"pictures\").mean([0.5])"),
    );
    cargo_run(101).says("seven.jpg needs a decoder").says("features = [\"media\"]");

    bench.write("examples/digits/build.rs", tuned);
    bench.write("fixtures/digits/net.json", bench.text("fixtures/digits/net.json").replace("Softmax", "Softmux"));
    cargo_run(101).says("Error: cannot compile").says("help: did you mean Softmax?");
}

/// A library that embeds the model has no say in the profile of the program that uses it.
#[test]
#[ignore = "compiles modelc-build a second time"]
fn kernels_are_optimised_in_a_debug_build_of_a_library() {
    let bench = Workbench::new();
    let package = |name: &str| format!("[package]\nname = {name:?}\nedition = \"2024\"\n");
    let modelc_build = format!("modelc-build.path = {:?}", repository().join("crates/build"));
    bench.write("Cargo.toml", package("app") + "[dependencies]\nreader.path = \"reader\"\n[workspace]");
    bench.write("Cargo.lock", fs::read(repository().join("Cargo.lock")).unwrap());
    bench.write("src/main.rs", "fn main() { println!(\"{:?}\", reader::net::Model::new().self_test()) }");
    bench.write("reader/Cargo.toml", package("reader") + "[build-dependencies]\n" + &modelc_build);
    bench.write("reader/src/lib.rs", r#"pub mod net { include!(concat!(env!("OUT_DIR"), "/net.rs")); }"#);
    let has_unoptimised_kernels = |options: &str| {
        let builder = format!("modelc_build::Builder::new(\"../digits/net.json\").self_test(){options}");
        bench.write("reader/build.rs", format!("fn main() {{ {builder}.compile().unwrap() }}"));
        let cargo = |line: &str| Ran::with_status(0, for_an_example(&mut bench.command(line)));
        cargo("cargo run --offline").prints("Ok(())");
        // Unoptimised, each vector operation is a call of a function.
        let symbols = cargo("cargo run --offline --config target.'cfg(all())'.runner=['nm','--demangle']").stdout;
        symbols.contains("::_mm256_") || symbols.contains("::neon::")
    };
    assert!(!has_unoptimised_kernels(""));
    assert!(has_unoptimised_kernels(".precompile(false)"));
}
