//! Several entry points in one module: named models, and the signatures of a TFLite file.

use crate::workbench::Workbench;
use serde_json::{Value, json};

const ENTRIES: &str = "encode=encode.json decode=decode.json peek=peek.json --dim rows=1..4 --dim past=0..5";
const STATES: &str = "--state encode.present.*=decode.past.* --state decode.past.*=decode.present.* \
                      --state peek.past.*=encode.present.* --state peek.past.*=decode.present.*";

/// `encode` fills a cache with the product of its rows, `decode` appends one and sums all, and `peek` tells their signs.
fn workbench() -> Workbench {
    let bench = crate::user_programs::workbench();
    let (past, weights) =
        (json!({"name": "past.0", "shape": ["past", 2]}), json!({"w": {"shape": [2, 2], "values": [1, 2, 3, 4]}}));
    let encode = json!({"modelc": 1, "inputs": [{"name": "x", "shape": ["rows", 2]}], "weights": weights,
        "nodes": [{"op": "MatMul", "inputs": ["x", "w"], "outputs": ["present.0"]}]});
    let decode = json!({"modelc": 1, "inputs": [{"name": "x", "shape": [1, 2]}, past], "weights": weights,
        "nodes": [{"op": "MatMul", "inputs": ["x", "w"], "outputs": ["row"]},
            {"op": "Concat", "inputs": ["past.0", "row"], "attributes": {"axis": 0}, "outputs": ["present.0"]},
            {"op": "ReduceSum", "attributes": {"axes": [0]}, "outputs": ["sum"]}],
        "opset": 11, "outputs": ["sum", "present.0"]});
    let peek = json!({"modelc": 1, "inputs": [past], "weights": {"zero": {"shape": [], "values": [0]}},
        "nodes": [{"op": "Greater", "inputs": ["past.0", "zero"], "outputs": ["is_positive"]}]});
    for (name, model) in [("encode.json", encode), ("decode.json", decode), ("peek.json", peek)] {
        bench.write(name, model.to_string());
    }
    bench.write("signatures.tflite", include_bytes!("tflite/signatures.tflite"));
    bench
}

#[test]
fn entry_points_share_their_weights_and_states() {
    let bench = workbench();
    for extension in ["c", "rs"] {
        bench.succeeds(&format!(
            "modelc build {ENTRIES} {STATES} --target portable -o net.{extension} --report report.json"
        ));
        bench.succeeds(&format!("modelc build signatures.tflite --target portable -o lite.{extension}"));
    }
    bench.succeeds("cc -std=c99 -O2 -Wall -Wextra -Werror -pedantic entries.c net.c lite.c -lm -o in-c");
    bench.succeeds("clippy-driver --edition 2024 -D warnings entries.rs -o in-rust");
    bench.succeeds("./in-c").prints("all agree");
    bench.succeeds("./in-rust").prints("all agree");

    let report: Value = serde_json::from_slice(&bench.read("report.json")).unwrap();
    let places = report["data"].as_array().unwrap().iter().filter(|entry| entry["name"] == "w").map(|w| &w["offset"]);
    let places = Vec::from_iter(places);
    assert!(places.len() > 1 && places.iter().all(|place| *place == places[0]), "{places:?}");
    assert_eq!(report["states"], json!([{"name": "decode.past.0", "type": "f32", "shape": [6, 2]}]));
    assert_eq!(report["entries"][2]["outputs"][0]["name"], "is_positive");
}

#[test]
fn what_entry_points_cannot_do_is_refused() {
    let bench = workbench();
    for (arguments, message) in [
        ("encode.json decode.json", "encode.json has no name"),
        ("a=encode.json a=decode.json", "two entry points are named \"a\""),
        ("a=encode.json B-2=decode.json", "\"B-2\" cannot name an entry point"),
        (&format!("{ENTRIES} --swap w.bin --io arena"), "cannot have --io arena, --swap"),
        (&format!("{ENTRIES} --dim colour=3"), "--dim colour: no entry point declares"),
        (&format!("{ENTRIES} --state past.0=present.0"), "must start with an entry point's name"),
        (&format!("{ENTRIES} --state decode.sum=encode.present.0"), "neither side names an input"),
        (&format!("{ENTRIES} --state peek.past.0=encode.absent"), "outputs are [\"present.0\"]"),
        (&format!("{ENTRIES} --state decode.x=encode.present.0"), "f32[4, 2] and the state is f32[1, 2]"),
        (
            &format!("{ENTRIES} --state decode.past.0=decode.present.0 --state peek.past.0=encode.present.0"),
            "does not write",
        ),
        ("a=peek.json b=peek.json --dim a.past=1..2 --dim b.past=1..3", "\"past\" has other sizes"),
        ("a=encode.json b=peek.json --dim rows=2 --shape b.x=1", "in entry point \"b\""),
    ] {
        bench.exits(1, &format!("modelc build {arguments} -o net.c")).says(message);
    }
}

#[test]
fn signatures_that_cannot_be_compiled_together_leave_the_default_one() {
    let bench = workbench();
    let built = bench.succeeds("modelc build signatures.tflite -o net.c --io arena");
    built.says("only the signature \"serving_default\"").says("cannot have --io arena");
    assert!(bench.text("net.h").contains("net_run_in_place(") && !bench.text("net.h").contains("net_train_run("));
}
