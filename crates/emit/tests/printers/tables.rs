//! Every entry of every instruction set's table, compiled and run in both languages.

use crate::cases;
use crate::suite::Suite;
use crate::tools::{C_FLAGS, Folder, options};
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

/// Runs the program if the machine can. If not, it must end with the status for that.
fn check_here(isa: Isa, suite: &Suite, folder: &Folder) {
    match folder.try_run("./results") {
        Err(errors) if !(isa.runs_here)() => assert!(errors.contains("exit status: 6"), "{errors}"),
        output => suite.check(&output.unwrap()),
    }
}

fn check_c(isa: Isa, flags: &str) {
    let (suite, folder) = printed(isa, Language::C);
    folder.run(&format!("cc -std=c99 {flags} {C_FLAGS} results.c -o results -lm"));
    check_here(isa, &suite, &folder);
}

fn check_rust(isa: Isa) {
    let (suite, folder) = printed(isa, Language::Rust);
    folder.run("rustc --edition 2021 -D warnings results.rs");
    check_here(isa, &suite, &folder);
    folder.run("clippy-driver --edition 2024 -D warnings --emit metadata results.rs");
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
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs AVX2")]
fn avx2_c() {
    assert!((Isa::Avx2.runs_here)(), "this needs a processor with AVX2");
    check_c(Isa::Avx2, "-O2");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs AVX2")]
fn avx2_rust() {
    assert!((Isa::Avx2.runs_here)(), "this needs a processor with AVX2");
    check_rust(Isa::Avx2);
}

#[test]
fn avx512_c_is_right_or_declines_this_processor() {
    check_c(Isa::Avx512, "-O2");
}

#[test]
#[ignore = "needs AVX2 and SIMDe"]
fn avx512_c_through_simde() {
    let (suite, folder) = printed(Isa::Avx512, Language::C);
    folder.write("probe.c", "#include <simde/simde-common.h>");
    assert!(
        (Isa::Avx2.runs_here)() && folder.try_run("cc -E probe.c").is_ok(),
        "this needs AVX2 and Debian's libsimde-dev"
    );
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
fn avx512_rust_is_right_or_declines_this_processor() {
    check_rust(Isa::Avx512);
}

#[test]
#[ignore = "needs clang-19"]
fn c_is_also_cpp() {
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512] {
        printed(isa, Language::C).1.run(&format!("clang++-19 -x c++ -fsyntax-only {C_FLAGS} results.c"));
    }
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn neon_c() {
    let (suite, folder) = printed(Isa::Neon, Language::C);
    folder.run(&format!("aarch64-linux-gnu-gcc -std=c99 -O2 -static {C_FLAGS} results.c -o results -lm"));
    suite.check(&folder.run("qemu-aarch64 ./results"));
}

#[test]
#[ignore = "needs clang-19, lld-19 and node"]
fn wasm_c() {
    let (suite, folder) = printed(Isa::WasmSimd, Language::C);
    let link = "-nostdlib -Wl,--no-entry,--export=results";
    folder.run(&format!("clang-19 --target=wasm32 -msimd128 -O2 {link} {C_FLAGS} results.c -o results.wasm"));
    suite.check(&folder.run("node results.js"));
}

#[test]
#[ignore = "needs clang-19, lld-19, the C library for riscv64, and qemu-riscv64"]
fn rvv_c() {
    let (suite, folder) = printed(Isa::Rvv, Language::C);
    let compiler = "clang-19 --target=riscv64-linux-gnu -march=rv64gcv";
    folder.run(&format!("{compiler} -std=c99 -O2 -static -fuse-ld=lld {C_FLAGS} results.c -o results -lm"));
    for bits in [128, 256] {
        suite.check(&folder.run(&format!("qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0,vlen={bits} ./results")));
    }
}

/// `MODELC_CROSS_RUST` may name the folder of another Rust's programs.
fn cross_rustc() -> String {
    std::env::var("MODELC_CROSS_RUST").map_or("rustc".into(), |folder| format!("{folder}/rustc"))
}

#[test]
#[ignore = "needs Rust and gcc for aarch64, and qemu-aarch64"]
fn neon_rust() {
    let target = "aarch64-unknown-linux-gnu";
    let (suite, folder) = printed(Isa::Neon, Language::Rust);
    let link = "-C linker=aarch64-linux-gnu-gcc -C target-feature=+crt-static";
    folder.run(&format!("{} --edition 2024 -D warnings --target {target} {link} results.rs", cross_rustc()));
    suite.check(&folder.run("qemu-aarch64 ./results"));
}

#[test]
#[ignore = "needs Rust for WebAssembly, and node"]
fn wasm_rust() {
    let target = "wasm32-unknown-unknown";
    let (suite, folder) = printed(Isa::WasmSimd, Language::Rust);
    folder.run(&format!("{} --edition 2024 -D warnings --target {target} results.rs", cross_rustc()));
    suite.check(&folder.run("node results.js"));
}
