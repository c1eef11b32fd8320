//! What the later passes and the printers make of small models. Review changes with `cargo insta review`.

use crate::workbench::{Workbench, repository};

fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(repository().join("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    // The source names the version, which must be free to change.
    settings.bind(|| insta::assert_snapshot!(name, text.replace(env!("CARGO_PKG_VERSION"), "VERSION")));
}

#[test]
fn emitted_source() {
    let bench = Workbench::new();
    bench.succeeds("modelc build tiny/net.json --target avx2 -o net.c");
    bench.succeeds("modelc build tiny/net.json --target avx2 -o net.rs");
    for (name, file) in [("tiny-c", "net.c"), ("tiny-h", "net.h"), ("tiny-rs", "net.rs")] {
        assert_snapshot(name, &bench.text(file));
    }
}

#[test]
fn dumps_from_split_on() {
    let bench = Workbench::new();
    for pass in modelc_passes::pass_names().into_iter().skip_while(|&pass| pass != "split") {
        let (fixture, options) = if pass == "split" { ("extern", "--extern Affine") } else { ("digits", "") };
        let ran = bench
            .succeeds(&format!("modelc build {fixture}/net.json {options} --target avx2 -o net.c --dump-after {pass}"));
        assert_snapshot(&format!("{fixture}-{pass}"), ran.stdout.split("\nwrote ").next().unwrap());
    }
}
