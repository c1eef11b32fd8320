//! Every entry of every instruction set's table, compiled and run in both languages.

use crate::cases;
use crate::suite::Suite;
use crate::tools::{C_FLAGS, Folder, have, options, require};
use modelc_emit::{Embed, Language};
use modelc_loops::Isa;

fn printed(isa: Isa, language: Language) -> (Suite, Folder) {
    let cases = match isa {
        Isa::Portable => cases::scalars().into_iter().chain(cases::nests(160)).collect(),
        _ => cases::vectors(isa),
    };
    let (suite, folder) = (Suite::new(isa, cases), Folder::new());
    folder.print(&suite.module, &options(language, "net", Embed::File));
    folder.write("results.c", include_str!("programs/results.c"));
    folder.write("results.rs", include_str!("programs/results.rs"));
    folder.write("results.js", include_str!("programs/results.js"));
    (suite, folder)
}

fn machine_has(isa: Isa) -> bool {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => is_x86_feature_detected!("avx512bw"),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
        Isa::Neon => cfg!(target_arch = "aarch64"),
        _ => isa == Isa::Portable,
    }
}

/// Runs the program if the machine can. If not, it must end with the status for that.
fn check_here(isa: Isa, suite: &Suite, folder: &Folder) {
    match folder.try_run("./results") {
        Err(errors) if !machine_has(isa) => assert!(errors.contains("exit status: 6"), "{errors}"),
        output => suite.check(&output.unwrap()),
    }
}

fn check_c(isa: Isa, flags: &str) -> (Suite, Folder) {
    let (suite, folder) = printed(isa, Language::C);
    folder.run(&format!("cc -std=c99 {flags} {C_FLAGS} results.c -o results -lm"));
    check_here(isa, &suite, &folder);
    if have("clang++-19") {
        folder.run(&format!("clang++-19 -x c++ -fsyntax-only {C_FLAGS} results.c"));
    }
    (suite, folder)
}

fn check_rust(isa: Isa) {
    let (suite, folder) = printed(isa, Language::Rust);
    folder.run("rustc --edition 2021 -D warnings results.rs");
    check_here(isa, &suite, &folder);
    if have("clippy-driver") {
        folder.run("clippy-driver --edition 2024 -D warnings --emit metadata results.rs");
    }
}

#[test]
fn portable_c() {
    check_c(Isa::Portable, "-fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all");
}

#[test]
fn portable_rust() {
    check_rust(Isa::Portable);
}

#[test]
fn avx2_c() {
    check_c(Isa::Avx2, "-O2");
}

#[test]
fn avx2_rust() {
    check_rust(Isa::Avx2);
}

#[test]
fn avx512_c() {
    let (suite, folder) = check_c(Isa::Avx512, "-O2");
    folder.write("probe.c", "#include <simde/simde-common.h>");
    if machine_has(Isa::Avx512) || !machine_has(Isa::Avx2) || !require("SIMDe", folder.try_run("cc -E probe.c").is_ok())
    {
        return;
    }
    // The same source, for a machine that passes the test for AVX2 and has SIMDe's intrinsics.
    let source = std::fs::read_to_string(folder.path().join("models/net.c")).unwrap();
    let source = source.replace("avx512f,avx512bw,", "").replace("(net_cpu_has_avx512() ?", "(net_cpu_has_avx2() ?");
    let source = source.replace("__asm__(\"\" : \"+v\"(total));", "");
    folder.write("models/net.c", source.replace("<immintrin.h>", "\"../emulated_avx512.h\""));
    folder.write("emulated_avx512.h", include_str!("programs/emulated_avx512.h"));
    folder.run("cc -mavx2 -mfma -Wno-psabi -Werror=implicit-function-declaration results.c -o results -lm");
    suite.check(&folder.run("./results"));
}

#[test]
fn avx512_rust() {
    check_rust(Isa::Avx512);
}

#[test]
fn neon_c() {
    if have("aarch64-linux-gnu-gcc") && have("qemu-aarch64") {
        let (suite, folder) = printed(Isa::Neon, Language::C);
        folder.run(&format!("aarch64-linux-gnu-gcc -std=c99 -O2 -static {C_FLAGS} results.c -o results -lm"));
        suite.check(&folder.run("qemu-aarch64 ./results"));
    }
}

#[test]
fn wasm_c() {
    if have("clang-19") && have("wasm-ld-19") && have("node") {
        let (suite, folder) = printed(Isa::WasmSimd, Language::C);
        let link = "-nostdlib -Wl,--no-entry,--export=results";
        folder.run(&format!("clang-19 --target=wasm32 -msimd128 -O2 {link} {C_FLAGS} results.c -o results.wasm"));
        suite.check(&folder.run("node results.js"));
    }
}

/// `MODELC_CROSS_RUST` may name the folder of another Rust's programs.
fn cross_rustc() -> String {
    std::env::var("MODELC_CROSS_RUST").map_or("rustc".into(), |folder| format!("{folder}/rustc"))
}

fn rust_has(target: &str) -> bool {
    let folder = Folder::new().run(&format!("{} --print target-libdir --target {target}", cross_rustc()));
    let is_present = std::path::Path::new(String::from_utf8(folder).unwrap().trim()).exists();
    require(&format!("Rust's library for {target}"), is_present)
}

#[test]
fn neon_rust() {
    let target = "aarch64-unknown-linux-gnu";
    if rust_has(target) && have("aarch64-linux-gnu-gcc") && have("qemu-aarch64") {
        let (suite, folder) = printed(Isa::Neon, Language::Rust);
        let link = "-C linker=aarch64-linux-gnu-gcc -C target-feature=+crt-static";
        folder.run(&format!("{} --edition 2024 -D warnings --target {target} {link} results.rs", cross_rustc()));
        suite.check(&folder.run("qemu-aarch64 ./results"));
    }
}

#[test]
fn wasm_rust() {
    let target = "wasm32-unknown-unknown";
    if rust_has(target) && have("node") {
        let (suite, folder) = printed(Isa::WasmSimd, Language::Rust);
        folder.run(&format!("{} --edition 2024 -D warnings --target {target} results.rs", cross_rustc()));
        suite.check(&folder.run("node results.js"));
    }
}
