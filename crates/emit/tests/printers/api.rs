//! The generated API, through programs that use it.

use crate::tools::{C_FLAGS, Folder, have, options};
use crate::{modules, sample};
use modelc_emit::{Embed, Language, Options};
use modelc_loops::Isa;

fn models(language: Language) -> Folder {
    let folder = Folder::new();
    let print = |name, module, embed| folder.print(&module, &options(language, name, embed));
    print("solo", sample::module(&Isa::ALL, 1, false), Embed::Inline);
    print("team", sample::module(&[Isa::Portable], 3, true), Embed::File);
    print("bare", modules::empty(&[Isa::Portable]), Embed::File);
    print("foreign", sample::module(&[Isa::WasmSimd], 2, false), Embed::Inline);
    let timed = Options { profile: true, ..options(language, "timed", Embed::Inline) };
    folder.print(&sample::module(&[Isa::Portable], 1, false), &timed);
    folder
}

fn check_c(compiler: &str, emulator: &str) {
    let folder = models(Language::C);
    folder.write("api.c", include_str!("programs/api.c"));
    folder.run(&format!("{compiler} {C_FLAGS} api.c models/solo.c models/team.c -o api -lm"));
    folder.run(&format!("{emulator} ./api"));
}

#[test]
fn c_api() {
    check_c("cc -std=c99 -O2", "");
}

#[test]
fn c_api_as_cpp() {
    if have("clang++-19") {
        check_c("clang++-19 -x c++ -O1", "");
    }
}

#[test]
fn c_api_on_aarch64() {
    if have("aarch64-linux-gnu-gcc") && have("qemu-aarch64") {
        check_c("aarch64-linux-gnu-gcc -static -Os", "qemu-aarch64");
    }
}

#[test]
fn rust_api() {
    let folder = models(Language::Rust);
    folder.write("api.rs", include_str!("programs/api.rs"));
    folder.run("rustc --edition 2021 -D warnings api.rs");
    folder.run("./api");
    if have("clippy-driver") {
        folder.run("clippy-driver --edition 2024 -D warnings --emit metadata api.rs");
    }
}
