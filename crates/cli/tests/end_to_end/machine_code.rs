//! What a C compiler makes of the kernels, on a target whose speed no benchmark here can measure.

use crate::workbench::Workbench;

/// Products of several shapes. The weights are inputs, so the model needs no data.
const LAYERS: &str = r#"{
  "modelc": 1,
  "inputs": [
    {"name": "x", "shape": [1, 32, 28, 28]}, {"name": "dense", "shape": [96, 32, 3, 3]},
    {"name": "each", "shape": [96, 1, 3, 3]}, {"name": "point", "shape": [24, 96, 1, 1]},
    {"name": "matrix", "shape": [14, 200]}
  ],
  "nodes": [
    {"op": "Conv", "inputs": ["x", "dense"], "attributes": {"pads": [1, 1, 1, 1], "strides": [2, 2]}, "outputs": ["a"]},
    {"op": "Conv", "inputs": ["a", "each"], "attributes": {"pads": [1, 1, 1, 1], "group": 96}, "outputs": ["b"]},
    {"op": "Conv", "inputs": ["b", "point"], "outputs": ["c"]},
    {"op": "MatMul", "inputs": ["c", "matrix"], "outputs": ["y"]}
  ],
  "outputs": ["y"]
}"#;

/// The loops that are one basic block: from a label to the branch back to it.
fn innermost_loops(assembly: &str) -> impl Iterator<Item = &str> {
    assembly.split("\n.L").filter_map(|block| {
        let (label, rest) = block.split_once(":\n")?;
        rest.split_once(&format!(".L{label}\n")).map(|(body, _)| body)
    })
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc"]
fn neon_inner_loops_are_vector_fmas_with_no_spills() {
    let bench = Workbench::new();
    bench.write("layers.json", LAYERS);
    bench.succeeds("modelc build layers.json -o layers.c --target neon");
    bench.succeeds("aarch64-linux-gnu-gcc -O2 -S layers.c");
    let assembly = bench.text("layers.s");
    let products: Vec<_> = innermost_loops(&assembly).filter(|body| body.contains("fmla\tv")).collect();
    assert!(products.len() >= 4, "only {} loops multiply vectors", products.len());
    for body in products {
        assert!(!body.contains("[sp") && !body.contains("fmadd"), "{body}");
    }
}
