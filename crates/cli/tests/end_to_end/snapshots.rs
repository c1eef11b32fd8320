//! What the later passes and the printers make of small models. Review changes with `cargo insta review`.

use crate::workbench::{Workbench, repository};

pub fn assert_snapshot(name: &str, text: &str) {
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

const CONVOLUTION: &str = r#"{"modelc": 1, "inputs": [{"name": "image", "shape": [1, 2, 4, 4]}],
  "weights": {"one": {"shape": [1], "values": [0.5]}, "dims": {"type": "i64", "values": [8, 2, 3, 3]},
    "conv.bias": {"shape": [8], "values": [1, 2, 3, 4, 5, 6, 7, 8]}},
  "nodes": [{"op": "Expand", "inputs": ["one", "dims"], "outputs": ["conv.weight"]},
    {"op": "Conv", "name": "conv", "inputs": ["image", "conv.weight", "conv.bias"]}, {"op": "Relu", "name": "relu"},
    {"op": "GlobalMaxPool", "name": "peak"}]}"#;

const INTEGER_PRODUCT: &str = r#"{"modelc": 1, "inputs": [{"name": "x", "type": "i8", "shape": [1, 4]}],
  "weights": {"dense.weight": {"type": "i8", "shape": [4, 2], "values": [10, -20, 30, -40, 50, -60, 90, -120]}},
  "nodes": [{"op": "MatMulInteger", "name": "dense", "inputs": ["x", "dense.weight"]}]}"#;

const ATTENTION: &str = r#"{"modelc": 1, "opset": 23,
  "inputs": [{"name": "q", "shape": [1, 1, 1, 8]}, {"name": "k", "shape": [1, 1, "seq", 8]}],
  "nodes": [{"op": "Attention", "name": "attention", "inputs": ["q", "k", "k"]}]}"#;

/// Only the kernels, the offsets and the steps: the rest is as in `emitted_source`.
#[test]
fn emitted_kernels_and_steps() {
    let c = [("#ifdef NET_HAS_AVX2\n\n", "/* The constant array"), ("#define NET_AT_", "#else")];
    let rust = [("mod avx2 {", "/// Checked access"), ("    pub mod at {", "    /// The model, for one")];
    for (name, model, options, file, parts) in [
        ("convolution-c", CONVOLUTION, "", "net.c", c),
        ("integer-product-c", INTEGER_PRODUCT, "", "net.c", c),
        ("attention-rs", ATTENTION, "--dim seq=1..16", "net.rs", rust),
    ] {
        let bench = Workbench::new();
        bench.write("net.json", model);
        bench.succeeds(&format!("modelc build net.json {options} --target avx2 -o {file}"));
        let source = bench.text(file);
        let part = |(start, end)| source[source.find(start).expect(start)..].split(end).next().unwrap();
        assert_snapshot(name, &parts.map(part).concat());
    }
}

#[test]
fn emitted_cuda() {
    let bench = Workbench::new();
    bench.succeeds("modelc build tiny/net.json -o net.cu");
    assert_snapshot("tiny-cu", &bench.text("net.cu"));
    let split = bench.succeeds("modelc build extern/net.json --extern Affine -o net.cu --dump-after split").stdout;
    assert_snapshot("extern-split-gpu", split.split("\nwrote ").next().unwrap());
}

/// Has a chain worth running row by row, a step that can work in place, twin layers, and a concatenation.
const BLOCK: &str = r#"{
  "modelc": 1,
  "inputs": [{"name": "x", "shape": [1, 2, 96, 96]}],
  "weights": {
    "tap": {"shape": [1], "values": [0.5]},
    "wide": {"type": "i64", "values": [16, 2, 1, 1]},
    "each": {"type": "i64", "values": [16, 1, 3, 3]}
  },
  "nodes": [
    {"op": "Expand", "inputs": ["tap", "wide"], "outputs": ["expand.w"]},
    {"op": "Expand", "inputs": ["tap", "each"], "outputs": ["depthwise.w"]},
    {"op": "Conv", "name": "expand", "inputs": ["x", "expand.w"]},
    {"op": "Conv", "name": "depthwise", "weights": ["depthwise.w"],
     "attributes": {"group": 16, "strides": [2, 2], "pads": [1, 1, 1, 1]}},
    {"op": "Softmax", "name": "softmax", "attributes": {"axis": 1}},
    {"op": "MaxPool", "name": "pool", "attributes": {"kernel_shape": [8, 8], "strides": [8, 8]}, "outputs": ["small"]},
    {"op": "MaxPool", "name": "twin1", "attributes": {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}},
    {"op": "MaxPool", "name": "twin2", "attributes": {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}},
    {"op": "MaxPool", "name": "twin3", "attributes": {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}},
    {"op": "MaxPool", "name": "last", "attributes": {"kernel_shape": [1, 3], "pads": [0, 1, 0, 1]}, "outputs": ["blurred"]},
    {"op": "Concat", "name": "join", "inputs": ["small", "blurred"], "attributes": {"axis": 1}},
    {"op": "GlobalMaxPool", "name": "peak", "outputs": ["y"]}
  ],
  "outputs": ["y"]
}"#;

/// With the passes' own tests, or in `signals`.
const RECORDED_ELSEWHERE: [&str; 7] =
    ["narrow-integers", "fold-constants", "simplify", "recognize", "fuse", "large-images", "tile-signals"];

#[test]
fn dumps_of_the_passes_that_depend_on_options() {
    let bench = Workbench::new();
    bench.write("block/net.json", BLOCK);
    for pass in modelc_passes::pass_names().into_iter().filter(|pass| !RECORDED_ELSEWHERE.contains(pass)) {
        let (model, options) = match pass {
            "split" => ("extern", "--extern Affine"),
            "calibrate" => ("digits", "--calibrate digits/samples"),
            "narrow-weights" => ("digits", "--weights int8"),
            "follow-sizes" | "cut-blocks" => ("cache", crate::sizes::CACHE_OPTIONS),
            "schedule" => ("block", "--threads 2"),
            "swap" | "fill-pages" => ("digits", "--swap net.swap --ram-budget 24000"),
            "assign-bags" | "reuse-bags" | "choose-kernels" => ("block", ""),
            _ => ("digits", ""),
        };
        let line = format!("modelc build {model}/net.json {options} --target avx2 -o net.c --dump-after {pass}");
        assert_snapshot(&format!("{model}-{pass}"), bench.succeeds(&line).stdout.split("\nwrote ").next().unwrap());
    }
}
