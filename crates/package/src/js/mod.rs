//! An npm package: an ES module, its types, WebAssembly, and the weights as a file that it fetches.

mod types;

use crate::compiler::WasmCompiler;
use crate::{Files, Generate, Package, file, for_a_library};
use anyhow::{Result, ensure};
use modelc_build::{Options, Target};
use serde_json::json;

/// Each with its file and its compiler's flags, the best first. An engine gets the first that it can run.
const BUILDS: [(Target, &str, &[&str]); 3] = [
    (Target::WasmRelaxed, "relaxed.wasm", &["-msimd128", "-mrelaxed-simd"]),
    (Target::WasmSimd, "simd.wasm", &["-msimd128"]),
    (Target::Portable, "portable.wasm", &[]),
];
/// With the arena, they must fit the 4 GiB that WebAssembly addresses, in pieces of at most 2.
const MOST_WEIGHT_BYTES: usize = i32::MAX as usize;

pub(crate) fn options(given: Options) -> Result<Options> {
    let is_known = given.target == Target::Auto || BUILDS.iter().any(|(target, ..)| *target == given.target);
    ensure!(is_known, "an npm package is WebAssembly, and cannot have --target {}\n  help: leave it out", given.target);
    ensure!(
        given.swap.is_none(),
        "an npm package cannot have --swap, since a run cannot wait for a file\n  help: leave it out"
    );
    ensure!(
        given.threads == 1,
        "an npm package runs on one thread\n  help: leave --threads out, and load it in each worker"
    );
    Ok(for_a_library(given, "an npm package")?.no_std())
}

pub(crate) fn files(package: &Package, target: Target, generate: &mut Generate) -> Result<Files> {
    let (compiler, mut files, mut builds) = (WasmCompiler::find()?, Vec::new(), String::new());
    let mut wanted = BUILDS.to_vec();
    wanted.retain(|(own, ..)| *own == target || target == Target::Auto && *own != Target::Portable);
    let main = generate(wanted[wanted.len() - 1].0)?;
    let weight_bytes = main.side_file.as_ref().map_or(0, Vec::len);
    ensure!(
        weight_bytes <= MOST_WEIGHT_BYTES,
        "WebAssembly cannot hold {weight_bytes} bytes of weights\n  help: add --weights int4"
    );
    for (place, &(target, name, features)) in wanted.iter().enumerate() {
        let better = (place + 1 < wanted.len()).then(|| generate(target)).transpose()?;
        // A better build is worth having only if it needs no weights of its own.
        if better.as_ref().is_some_and(|own| own.side_file != main.side_file || own.side_file.is_none()) {
            continue;
        }
        let source = &better.as_ref().unwrap_or(&main).source;
        files.push(file(name, compiler.compile(include_str!("main.c.in"), source, features)?));
        builds += &format!("    {{url: {}, isRelaxed: {}}},\n", address(name), target == Target::WasmRelaxed);
    }
    let weights = main.side_file.as_ref().map_or("null".into(), |_| address("weights.bin"));
    // The model's own names go in last, so that none is taken for a key.
    let index = include_str!("index.js.in").replace("{{builds}}", &builds).replace("{{weights}}", &weights);
    files.extend([
        file("index.js", index.replace("{{interface}}", &main.interface.0.to_string())),
        file("index.d.ts", types::declarations(&main)),
        file("model.js", include_str!("model.js")),
        file("README.md", package.fill(include_str!("README.md.in")) + &main.interface.summary()),
    ]);
    files.extend(main.side_file.map(|bytes| file("weights.bin", bytes)));
    let manifest = json!({
        "name": package.name.as_given(),
        "version": package.version,
        "description": "A compiled model",
        "type": "module",
        "main": "index.js",
        "types": "index.d.ts",
        "sideEffects": false,
        "engines": {"node": "^20.16 || >=22.3"},
        "files": Vec::from_iter(files.iter().map(|(path, _)| path)),
    });
    files.push(file("package.json", format!("{manifest:#}\n")));
    Ok(files)
}

fn address(name: &str) -> String {
    format!("new URL(\"./{name}\", import.meta.url)")
}
