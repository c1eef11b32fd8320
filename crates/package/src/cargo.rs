//! A crate with no dependencies.

use crate::{Files, Generated, Package, file};
use modelc_build::{Embed, Options};

const MANIFEST: &str = r#"[package]
name = "{{name}}"
version = "{{version}}"
description = "A compiled model"
edition = "2024"
rust-version = "RUST"
"#;

const README: &str = "# {{name}}

A model that modelc has compiled. The crate has no dependencies, and `{{net}}::Model` has its calls.

It is many times slower without optimisation, and Cargo takes profiles only from the program's own manifest. So add there:

```toml
[profile.dev.package.{{name}}]
opt-level = 3
```

";

pub(crate) fn options(given: Options) -> Options {
    let usual = if given.swap.is_some() { Embed::Inline } else { Embed::File };
    let mut options = given.or_embed(usual);
    options.out = "net.rs".into();
    options
}

pub(crate) fn files(package: &Package, options: &Options, generated: Generated) -> Files {
    let attribute = if options.no_std { "#![no_std]\n\n" } else { "" };
    let root = format!("//! A compiled model. [`Model`] has its calls.\n\n{attribute}mod net;\n\npub use net::*;\n");
    let mut files = vec![
        file("Cargo.toml", package.fill(&MANIFEST.replace("RUST", env!("CARGO_PKG_RUST_VERSION")))),
        file("README.md", package.fill(README) + &generated.interface.summary()),
        file("src/lib.rs", root),
        file("src/net.rs", generated.source),
    ];
    let place =
        if options.embed == Some(Embed::File) && options.swap.is_none() { "src/net.rs.bin" } else { "weights.bin" };
    files.extend(generated.side_file.map(|bytes| file(place, bytes)));
    files
}
