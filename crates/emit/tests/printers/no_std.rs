//! Rust for `core` alone: its float functions, and a pool of the user's.

use crate::sample;
use crate::tools::{Folder, options};
use modelc_emit::{Embed, Language, Options};
use modelc_loops::Isa;

#[test]
fn float_functions_agree_with_those_of_std() {
    let folder = Folder::new();
    let module = include_str!("../../src/rust/templates/math.rs.in").lines().filter(|line| !line.starts_with('%'));
    folder.write("math.rs", module.collect::<Vec<_>>().join("\n") + "\n" + include_str!("programs/math.rs"));
    folder.run("rustc --edition 2024 -D warnings math.rs");
    folder.run("./math");
    folder.run("clippy-driver --edition 2021 -D warnings --emit metadata math.rs");
}

#[test]
fn every_form_builds_in_a_crate_without_std() {
    let folder = Folder::new();
    let print = |name, module, embed| {
        let section = Some(".weights".into());
        folder.print(&module, &Options { no_std: true, section, ..options(Language::Rust, name, embed) })
    };
    print("solo", sample::module(&Isa::auto(), 1, false), Embed::Inline);
    print("team", sample::module(&[Isa::Portable], 3, true), Embed::File);
    folder.write("models/lib.rs", "#![no_std]\npub mod solo;\npub mod team;\npub struct Holder(pub solo::Model);");
    folder.run("clippy-driver --edition 2021 -D warnings --crate-type lib --emit metadata models/lib.rs");
}
