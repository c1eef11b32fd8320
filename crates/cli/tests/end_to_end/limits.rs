//! Past a limit a model is refused quickly, and below them its cost follows its size.
#![cfg(target_os = "linux")]

use crate::narrow::{seeded, write_model};
use crate::workbench::{Ran, Workbench};
use modelc_eval::{Tolerance, compare};
use modelc_ir::ElementType::F32;
use serde_json::{Value, json};

/// 2 GiB of memory, 20 s of processor time, and the stack of a Rust thread.
const CAPS: &str = "ulimit -v 2097152; ulimit -t 20; ulimit -s 2048";

#[track_caller]
fn capped(status: i32, model: impl AsRef<[u8]>) -> Ran {
    let bench = Workbench::new();
    bench.write("model", model);
    Ran::with_status(status, &mut bench.shell(CAPS, "build model -o net.c --target portable"))
}

fn node(op: &str, inputs: &str, output: &str, attributes: Value) -> Value {
    json!({"op": op, "inputs": Vec::from_iter(inputs.split(' ')), "outputs": [output], "attributes": attributes})
}

fn plain(op: &str, inputs: &str, output: &str) -> Value {
    node(op, inputs, output, json!({}))
}

fn integers(values: Value) -> Value {
    json!({"type": "i64", "values": values})
}

/// Its inputs are `x` of this shape, and the truth value `c`.
fn model(shape: &[u64], weights: Value, nodes: &[Value]) -> String {
    let inputs = json!([{"name": "x", "shape": shape}, {"name": "c", "type": "bool", "shape": []}]);
    json!({"modelc": 1, "inputs": inputs, "weights": weights, "nodes": nodes}).to_string()
}

/// A field of a protocol buffer.
fn field(tag: usize, parts: &[&[u8]]) -> Vec<u8> {
    fn varint(value: usize) -> Vec<u8> {
        if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
    }
    let content = parts.concat();
    [varint(tag << 3 | 2), varint(content.len()), content].concat()
}

#[test]
fn nesting() {
    let branches = |depth: usize| {
        let wrap = |inner, _| {
            node("If", "c", "y", json!({"then_branch": {"nodes": [inner]}, "else_branch": {"outputs": ["x"]}}))
        };
        model(&[1], json!({}), &[(0..depth).fold(plain("Neg", "x", "y"), wrap)])
    };
    capped(0, branches(32));
    capped(1, branches(33)).says("nested more than 32 deep");
    capped(1, "[".repeat(1_000_000)).says("nesting depth");
    let graphs = (0..2000).fold(Vec::new(), |graph, _| field(1, &[&field(5, &[&field(6, &[&graph])])]));
    capped(1, field(7, &[&graphs])).says("nested more than 32 deep");
}

#[test]
fn rank_size_and_work() {
    let alone = |op: &str, inputs: &str, shape: &[u64]| model(shape, json!({}), &[plain(op, inputs, "y")]);
    capped(0, alone("Transpose", "x", &[2; 32]));
    capped(1, alone("Relu", "x", &[1; 33])).says("rank 33, and the limit is 32");
    capped(0, alone("Softmax", "x", &[1 << 19, 1 << 19]));
    for shape in [&[1 << 19, 1 << 20][..], &[1 << 32, 1 << 32], &[0, 1 << 62, 1 << 62]] {
        capped(1, alone("Relu", "x", shape)).says("the limit is 1 TiB");
    }
    capped(1, alone("MatMul", "x x", &[1 << 19, 1 << 19])).says("more than 2^50 operations");
    let padded = node("Conv", "x x", "y", json!({"pads": [i32::MAX, 0]}));
    let wide = json!({"kernel_shape": [i32::MAX], "dilations": [2], "pads": [i32::MAX, i32::MAX], "ceil_mode": 1});
    let wide = node("AveragePool", "x", "y", wide);
    for window in [padded, wide] {
        capped(1, model(&[1, 1, 4], json!({}), &[window])).says("the limit is 2^24");
    }
}

#[test]
fn a_budget_over_billions_of_rows() {
    let bench = Workbench::new();
    bench.write("m.json", model(&[(1 << 31) - 1, 2, 2], json!({}), &[plain("ReduceL2", "x", "y")]));
    Ran::with_status(0, &mut bench.shell(CAPS, "build m.json -o net.c --target portable --ram-budget min"));
}

#[test]
fn constant_folding() {
    let weights = json!({"zero": integers(json!(0)), "one": integers(json!(1)), "many": integers(json!(1 << 27)),
        "square": integers(json!([1 << 15, 1 << 15])), "ever": integers(json!(1u64 << 62)), "d0": [1, 2],
        "yes": {"type": "bool", "values": true}, "start": integers(json!([1]))});
    let with = |nodes: &[Value]| model(&[1, 1 << 15], weights.clone(), nodes);
    let as_shape = plain("Expand", "x n", "y");
    let sum = [plain("Range", "zero many one", "all"), plain("ReduceMax", "all", "n"), as_shape.clone()];
    capped(1, with(&sum)).says("limit on constant folding");
    let body = json!({"inputs": [{"name": "i"}, {"name": "go"}, {"name": "v"}], "outputs": ["go", "w"],
        "nodes": [plain("Abs", "v", "w")]});
    let endless = node("Loop", "ever yes start", "n", json!({"body": body}));
    capped(1, with(&[endless, as_shape])).says("limit on constant folding");
    let filled = node("ConstantOfShape", "square", "w", json!({"value": {"values": [2]}}));
    capped(1, with(&[filled, plain("MatMul", "x w", "y")])).says("limit on constant folding");
    // What no shape needs is left to run time.
    let double = |n| node("Concat", &format!("d{n} d{n}"), &format!("d{}", n + 1), json!({"axis": 0}));
    capped(0, with(&Vec::from_iter((0..30).map(double).chain([plain("ReduceMax", "d30", "y")]))));
    capped(0, model(&[1 << 31, 4, 0], json!({}), &[plain("Softmax", "x", "y")]));
    let resize = json!({"op": "Resize", "inputs": ["x", "", "scales"]});
    capped(0, model(&[1, 1, 4], json!({"scales": [1, 1, 10_000_000]}), &[resize]));
}

#[test]
fn functions_that_each_call_the_next_twice() {
    let text = |tag, text: &str| field(tag, &[text.as_bytes()]);
    let call = |tag, name: &str, x, y| field(tag, &[&text(1, x), &text(2, y), &text(4, name)]);
    let function = |n: usize| {
        let next = if n < 30 { format!("F{}", n + 1) } else { "Neg".into() };
        // Nodes that nothing needs count too, and bring the test to its end sooner.
        let body = [call(7, &next, "x", "t"), call(7, &next, "t", "y"), call(7, "Neg", "x", "").repeat(20)].concat();
        field(25, &[&text(1, &format!("F{n}")), &text(4, "x"), &text(5, "y"), &body])
    };
    let port = |tag, name| field(tag, &[&text(1, name), &field(2, &[&field(1, &[b"\x08\x01\x12\0"])])]);
    let graph = field(7, &[&port(11, "x"), &port(12, "y"), &call(1, "F0", "x", "y")]);
    let functions = Vec::from_iter((0..=30).flat_map(function));
    capped(1, [graph, field(8, &[b"\x10\x15"]), functions].concat()).says("more than 250000 nodes");
}

#[test]
fn weights_that_name_the_same_bytes_again_and_again() {
    let bench = Workbench::new();
    bench.write_tensor("w.npy", modelc_ir::Tensor::zeros(modelc_ir::ElementType::U8, [1 << 20]));
    let weights = Value::from_iter((0..10_000).map(|n| (format!("w{n:04}"), json!({"file": "w.npy"}))));
    bench.write("m.json", model(&[1], weights, &[plain("Abs", "w9999", "y")]));
    Ran::with_status(1, &mut bench.shell(CAPS, "build m.json -o net.c")).says("name the same bytes");
}

#[test]
#[ignore = "takes ten seconds"]
fn a_chain_of_twenty_thousand_nodes_needs_no_more_stack() {
    let block = |n: usize| {
        let (x, y) = (if n == 0 { "x".into() } else { format!("x{n}") }, format!("x{}", n + 1));
        let [a, b, c] = ["a", "b", "c"].map(|letter| format!("{letter}{n}"));
        let work = [("Conv", format!("{x} k")), ("MatMul", format!("{x} w"))];
        let (op, inputs) = &work[n % 2];
        [plain(op, inputs, &a), plain("Relu", &a, &b), plain("Add", &format!("{b} {x}"), &c), plain("Identity", &c, &y)]
    };
    let weights = json!({"k": [[[2]]], "w": [[1, 2], [3, 4]]});
    capped(0, model(&[1, 1, 2], weights, &Vec::from_iter((0..5000).flat_map(block))));
}

#[test]
#[ignore = "needs the Arm compiler, and Rust for WebAssembly"]
fn an_arena_that_a_32_bit_target_cannot_address_does_not_compile() {
    let bench = Workbench::new();
    let rustc = std::env::var("MODELC_CROSS_RUST").map_or("rustc".into(), |folder| format!("{folder}/rustc"));
    for (rows, status) in [(1 << 12, 0), (1 << 15, 1)] {
        // Its input and output are small.
        let nodes = [plain("Transpose", "x", "t"), plain("MatMul", "x t", "p"), node("CumSum", "p a", "s", json!({}))];
        let nodes = [&nodes[..], &[plain("ReduceMax", "s", "y")]].concat();
        bench.write("m.json", model(&[rows, 2], json!({"a": integers(json!(0))}), &nodes));
        let rust = format!("{rustc} --target wasm32-unknown-unknown --edition 2024 --crate-type lib --emit metadata");
        for (file, compiler) in [("net.c", "arm-none-eabi-gcc -fsyntax-only"), ("net.rs", &rust)] {
            bench.succeeds(&format!("modelc build m.json --target portable -o {file}"));
            let ran = bench.exits(status, &format!("{compiler} {file}"));
            assert_eq!(ran.stderr.contains("more than the target can address"), status == 1, "{}", ran.stderr);
        }
    }
}

/// Each weight is transposed, scaled and packed. The model is large enough for that to be deferred.
#[test]
#[ignore = "slow"]
fn folding_makes_no_copy_of_a_large_model() {
    const WIDTH: usize = 1024;
    let (bench, names) = (Workbench::new(), Vec::from_iter((0..16).map(|layer| format!("w{layer}"))));
    let layer = |name| json!({"op": "Gemm", "weights": [name], "attributes": {"transB": 1, "alpha": 0.05}});
    let nodes = names.iter().map(layer).chain([json!({"op": "Identity", "outputs": ["y"]})]);
    let weights = Vec::from_iter(names.iter().map(|name| (name.as_str(), F32, &[WIDTH, WIDTH][..])));
    write_model(&bench, json!([{"name": "x", "shape": [1, WIDTH]}]), &weights, nodes.collect());
    for (options, copies) in [("", 2.0), ("--weights int4", 1.5)] {
        let kilobytes = (copies * (names.len() * WIDTH * WIDTH * 4 / 1024) as f64) as usize + 30_000;
        let line = format!("build model.json -o net.c --target portable --embed file {options}");
        Ran::with_status(0, &mut bench.shell(&format!("ulimit -d {kilobytes}"), &line));
    }
    bench.write_tensor("x.npy", seeded(F32, &[1, WIDTH], 99));
    bench.succeeds("modelc run model.json --input x.npy --reference --save want");
    bench.succeeds("modelc run model.json --input x.npy --lang c --threads 2 --save got");
    compare(&bench.tensor("got/y.npy"), &bench.tensor("want/y.npy"), Tolerance::Model).unwrap();
}
