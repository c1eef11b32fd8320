//! The generated API, through programs that use it.

use crate::tools::{C_FLAGS, Folder, options};
use crate::{modules, sample};
use modelc_emit::{Embed, Language, Options, emit};
use modelc_loops::Isa;

fn models(language: Language) -> Folder {
    let folder = Folder::new();
    let print = |name, module, embed| folder.print(&module, &options(language, name, embed));
    print("solo", sample::module(&Isa::auto(), 1, false), Embed::Inline);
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
    check_c("cc -std=c99 -O2 -fsanitize=address,undefined -fno-sanitize-recover=all", "");
}

#[test]
#[ignore = "needs clang-19"]
fn c_api_as_cpp() {
    check_c("clang++-19 -x c++ -O1", "");
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn c_api_on_aarch64() {
    check_c("aarch64-linux-gnu-gcc -static -Os", "qemu-aarch64");
}

#[test]
fn rust_api() {
    let folder = models(Language::Rust);
    folder.write("api.rs", include_str!("programs/api.rs"));
    folder.run("rustc --edition 2021 -D warnings api.rs");
    folder.run("./api");
    folder.run("clippy-driver --edition 2024 -D warnings --emit metadata api.rs");
}

fn portable(language: Language, threads: usize, embed: Embed) -> Folder {
    let folder = Folder::new();
    folder.print(&sample::module(&[Isa::Portable], threads, false), &options(language, "net", embed));
    folder
}

#[test]
fn c_threads_sleep_end_and_may_fail_to_start() {
    let folder = portable(Language::C, 3, Embed::Inline);
    folder.write("threads.c", include_str!("programs/threads.c"));
    folder.run(&format!("cc {C_FLAGS} threads.c -o threads -pthread"));
    folder.run("./threads");
}

#[test]
#[ignore = "needs clang-19"]
fn c_builds_without_threads_or_a_library() {
    let folder = portable(Language::C, 3, Embed::File);
    folder.run(&format!("clang-19 --target=wasm32 {C_FLAGS} -c models/net.c"));
    folder.run(&format!("clang-19 --target=thumbv7em-none-eabi -ffreestanding {C_FLAGS} -c models/net.c"));
    folder
        .run(&format!("clang-19 --target=arm64-apple-macos -ffreestanding -DNET_NO_THREADS {C_FLAGS} -c models/net.c"));
    let errors = folder.try_run("clang-19 --target=s390x -ffreestanding -fsyntax-only models/net.c").unwrap_err();
    assert!(errors.contains("little-endian"), "{errors}");
}

#[test]
fn the_side_file_of_other_weights_is_refused() {
    let mut retrained = sample::module(&[Isa::Portable], 1, false);
    retrained.data[retrained.metadata_bytes] ^= 1;
    let [c, rust] = [Language::C, Language::Rust].map(|language| {
        let folder = portable(language, 1, Embed::File);
        let files = emit(retrained.clone(), &options(language, "net", Embed::File)).unwrap();
        let side_file = files.last().unwrap();
        folder.write(&format!("models/{}", side_file.name), &side_file.bytes);
        folder
    });
    c.write("main.c", "#include \"models/net.c\"\nchar arena[999];\nint main(void) { return net_init(arena, 999); }");
    c.run("cc main.c -o main");
    assert!(c.try_run("./main").unwrap_err().contains("exit status: 5"));
    let errors = rust.try_run("rustc --edition 2021 --crate-type lib --emit metadata models/net.rs").unwrap_err();
    assert!(errors.contains("does not belong"), "{errors}");
}
