//! Provokes the help lines that suggest options, and types them into a shell as they are printed.

use crate::workbench::{Ran, Workbench};
use serde_json::{Value, json};

fn build(bench: &Workbench, status: i32, options: &str) -> String {
    let line = format!("modelc build net.json --target portable -o net.c {options}");
    Ran::with_status(status, bench.command("sh -c").arg(line)).stderr
}

/// For each help line, the options of each of its ways that needs no change to the model.
fn ways(message: &str) -> Vec<Vec<String>> {
    let options = |way: &str| {
        let options = way[way.find("--").filter(|_| !way.contains("declare"))?..].trim_end_matches(',');
        let options = options.trim_end_matches(" in its place");
        Some(options.replace("=VALUE", "=2").replace("=N", "=8"))
    };
    let helps = message.lines().filter_map(|line| line.trim().strip_prefix("help: "));
    helps.map(|help| help.split(" or ").filter_map(options).collect()).collect()
}

/// Fails with `given`, and then succeeds with `kept` and the first way of every help line, the second, and so on.
#[track_caller]
fn follow(model: &Value, given: &str, kept: &str) -> String {
    let bench = Workbench::new();
    bench.write("net.json", model.to_string());
    let message = build(&bench, 1, given);
    let ways = ways(&message);
    assert!(!ways.is_empty() && ways.iter().all(|ways| !ways.is_empty()), "nothing to follow in:\n{message}");
    for choice in 0..ways.iter().map(Vec::len).max().unwrap() {
        let options = Vec::from_iter(ways.iter().map(|ways| ways[choice.min(ways.len() - 1)].as_str()));
        build(&bench, 0, &format!("{kept} {}", options.join(" ")));
    }
    message
}

fn model(inputs: Value, nodes: Value) -> Value {
    json!({"modelc": 1, "inputs": inputs, "nodes": nodes})
}

fn with(mut model: Value, key: &str, value: Value) -> Value {
    model[key] = value;
    model
}

#[track_caller]
fn assert_tells(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in:\n{message}");
}

const AWKWARD: [&str; 3] = ["plain", "it's (a) $name; [0]*", "-dash"];

#[test]
fn an_operator_can_be_supplied_or_cut_off() {
    for name in AWKWARD {
        for operator in [&format!("Warp{name}"), "Warp"] {
            let nodes = json!([{"op": "Relu", "outputs": [name]}, {"op": operator, "outputs": ["y"]}]);
            let net = model(json!([{"name": "x", "shape": [2]}]), nodes);
            let declared = with(net.clone(), "tensors", json!({"y": {"type": "f32", "shape": [2]}}));
            assert_tells(&follow(&declared, "", ""), &["--extern", "--output"]);
            assert_tells(&follow(&net, "", ""), &["declare the types and shapes"]);
        }
    }
}

#[test]
fn a_cut_lies_before_the_first_obstacle_and_outside_blocks() {
    let inputs = json!([{"name": "x", "shape": [2]}, {"name": "c", "type": "bool", "shape": []}]);
    let relu = json!({"op": "Relu", "inputs": ["x"], "outputs": ["a"]});
    let chain = json!([relu, {"op": "Warp"}, {"op": "Abs"}, {"op": "Weft"}]);
    assert_eq!(follow(&model(inputs.clone(), chain), "", "").matches("with --output a\n").count(), 2);
    let side = json!({"nodes": [{"op": "Neg", "inputs": ["a"]}, {"op": "Warp", "outputs": ["b"]}], "outputs": ["b"]});
    let nested = json!([relu, {"op": "If", "inputs": ["c"], "attributes": {"then_branch": side, "else_branch": side}}]);
    let bench = Workbench::new();
    bench.write("net.json", model(inputs, nested).to_string());
    assert_eq!(ways(&build(&bench, 1, ""))[0], ["--output a"]);
    build(&bench, 0, "--output a");
}

#[test]
fn no_cut_is_offered_where_none_would_help() {
    let (bench, inputs) = (Workbench::new(), json!([{"name": "x", "shape": [2]}, {"name": "h", "shape": [2]}]));
    let stateful = json!([{"op": "Add", "inputs": ["x", "h"]}, {"op": "Warp", "outputs": ["next"]}, {"op": "Abs"}]);
    for (nodes, options) in [
        (json!([{"op": "Warp"}]), ""),
        (json!([{"op": "Identity"}, {"op": "Warp"}]), ""),
        (json!([{"op": "Shape"}, {"op": "Warp"}]), ""),
        (stateful, "--state h=next"),
    ] {
        bench.write("net.json", model(inputs.clone(), nodes).to_string());
        let message = build(&bench, 1, options);
        assert!(message.contains("--extern Warp") && !message.contains("--output"), "{message}");
    }
}

#[test]
fn example_sizes_suit_the_model() {
    for name in AWKWARD {
        for shape in [json!([1, name]), json!([1, "?", name]), Value::Null] {
            let mut input = json!({"name": name, "shape": shape});
            input.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            follow(&model(json!([input]), json!([{"op": "Relu"}])), "", "");
        }
    }
    let pool = json!([{"op": "MaxPool", "attributes": {"kernel_shape": [100, 100]}}, {"op": "Conv", "weights": ["w"]}]);
    let picture = model(json!([{"name": "x", "shape": ["?", "?", "h", "w"]}]), pool);
    let picture = with(picture, "weights", json!({"w": [[[[1]], [[2]], [[3]]]]}));
    assert_tells(&follow(&picture, "", ""), &["--shape x=1x3x224x224"]);
    follow(&picture, "--dim h=100,120", "--dim h=100,120");

    let camera = model(json!([{"name": "x", "shape": [1, 3, "?", "?"]}]), json!([{"op": "Relu"}]));
    follow(&camera, "--input-format x=u8,nhwc", "--input-format x=u8,nhwc");

    let inputs = ["past", "new", "total"].map(|name| json!({"name": name, "shape": [1, name]}));
    let join = json!({"op": "Concat", "inputs": ["past", "new"], "attributes": {"axis": 1}});
    let decoder = model(json!(inputs), json!([join, {"op": "Mul", "weights": ["total"]}]));
    follow(&decoder, "", "");
}

#[test]
fn one_message_has_the_obstacles_that_lie_behind_each_other() {
    for name in AWKWARD {
        let inputs = json!([
            {"name": "x", "shape": [1, "seq"]}, {"name": "n", "shape": []},
            {"name": name, "type": "i64", "shape": [1]}, {"name": "again", "type": "i64", "shape": [1]},
        ]);
        let nodes = json!([
            {"op": "Squeeze", "inputs": ["x", "first"]}, {"op": "Tile", "weights": [name]},
            {"op": "Tile", "weights": ["again"], "outputs": ["y"]},
            {"op": "Range", "inputs": ["one", "n", "one"], "outputs": [format!("{name} range")]},
        ]);
        let net = with(model(inputs, nodes), "weights", json!({"one": 1, "first": {"type": "i64", "values": [0]}}));
        let (bench, net) = (Workbench::new(), with(net, "outputs", json!(["y", format!("{name} range")])));
        bench.write("net.json", net.to_string());
        let message = build(&bench, 1, "");
        assert_tells(&message, &["(4 problems)", "--dim seq=", "--const again=", "--bound"]);
        build(&bench, 0, &Vec::from_iter(ways(&message).into_iter().map(|ways| ways[0].clone())).join(" "));
    }
}

#[test]
fn ranges_states_and_budgets_can_be_mended() {
    for name in AWKWARD {
        let inputs = json!([{"name": "past", "shape": [1, name]}, {"name": "x", "shape": [1, 1]}]);
        let join = json!({"op": "Concat", "inputs": ["past", "x"], "attributes": {"axis": 1}, "outputs": [name]});
        let (pinned, state) = ("--dim past:1=4", format!("'--state=past={}'", name.replace('\'', "'\\''")));
        if !name.contains('*') {
            follow(&model(inputs.clone(), json!([join, {"op": "Abs"}])), &format!("{pinned} {state}"), &state);
        }
        let chunks = json!([{"op": "SplitToSequence", "inputs": ["past", "two"], "attributes": {"axis": 1}},
                            {"op": "ConcatFromSequence", "attributes": {"axis": 1}}]);
        let net = with(model(inputs, chunks), "weights", json!({"two": {"type": "i64", "values": 2}}));
        follow(&net, "--dim past:1=1..16", "");
    }
    let sum = json!([{"op": "Add", "inputs": ["x", "x"], "outputs": ["y"]}]);
    let net = model(json!([{"name": "x", "shape": [64]}]), sum);
    follow(&net, "--state x=y", "--state x=y");
    follow(&net, "--io arena --ram-budget 1", "--io arena");
    follow(&net, "--weights-block 32", "--weights-block 32");
    follow(&net, "--precision tf32", "");
    let product = model(json!([{"name": "x", "shape": [1]}]), json!([{"op": "MatMul", "name": "y", "weights": ["w"]}]));
    follow(&with(product, "weights", json!({"w": [[1, 2]]})), "--keep-float y", "--keep-float y");

    let custom = model(json!([{"name": "x", "shape": ["len"]}]), json!([{"op": "Warp", "outputs": ["y"]}]));
    let custom = with(custom, "tensors", json!({"y": {"type": "f32", "shape": [2]}}));
    follow(&custom, "--extern Warp --dim len=1..8", "--extern Warp");
}
