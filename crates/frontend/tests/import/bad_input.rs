//! What is wrong with a model is told with its place and a way forward, and only if it matters.

use crate::{assert_refused, import, import_with, run};
use modelc_frontend::ImportOptions;

const INPUT: &str = r#""inputs": [{"name": "x", "shape": [1, 2]}]"#;

#[test]
fn other_files_are_named_for_what_they_are() {
    for (bytes, expected) in [
        (&b""[..], "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04....archive/data.pkl", "PyTorch checkpoint"),
        (b"PK\x03\x04....", "zip archive"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"```json\n{}\n```", "backticks"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x08\x09\x3a\x7f\x0a", "neither a net.json nor a whole ONNX model"),
        (br#"{"hidden_size": 384}"#, "JSON, but not a net.json"),
        (br#"{"modelc": 2, "layers": []}"#, "format 2"),
        (b"{\"modelc\": 1,\n\"nodes\": [}", "line 2, column 11: this is not valid JSON"),
        (b"{\"modelc\": 1,\n\"name\": \"caf\xe9\"}", "line 2: the text is not UTF-8"),
    ] {
        assert_refused(import_with(bytes, &[], &ImportOptions::default()), &[expected]);
    }
}

#[test]
fn faulty_nodes_name_their_cause() {
    for (nodes, expected) in [
        (
            "\n{\"op\": \"Relu\",\n\"ouputs\": []}",
            &["line 3: the key \"ouputs\" is unknown", "did you mean \"outputs\"?"][..],
        ),
        (r#"{"op": "Relu", "op": "Tanh"}"#, &["the key \"op\" is given twice"]),
        (r#"{"op": "Rellu", "name": "act"}"#, &["node \"act\" (Rellu)", "did you mean Relu?", "--extern Rellu"]),
        (r#"{"op": "Elu", "attributes": {"alfa": 1}}"#, &["attribute \"alfa\" is unknown", "\"alpha\""]),
        (r#"{"op": "Softmax", "attributes": {"axis": 0.5}}"#, &["\"axis\" must be an integer"]),
        (r#"{"op": "Softmax", "attributes": {"axis": 2}}"#, &["its axis is 2, but its input has rank 2"]),
        (r#"{"op": "Relu", "inputs": ["x", "x"]}"#, &["no use for its input \"x\""]),
        (r#"{"op": "Add"}"#, &["lacks input 2"]),
        (r#"{"op": "Not"}"#, &["takes bool, not f32"]),
        (r#"{"op": "MatMul", "inputs": ["x", "x"]}"#, &["[1, 2] cannot be multiplied by [1, 2]"]),
        (r#"{"op": "Reshape", "attributes": {"shape": [3, -1]}}"#, &["[1, 2] cannot be reshaped to [3, -1]"]),
        (r#"{"op": "Relu", "inputs": ["X"]}"#, &["nothing defines the tensor \"X\"", "did you mean \"x\"?"]),
        (r#"{"op": "Relu", "outputs": ["y"]}, {"op": "Abs", "outputs": ["y"]}"#, &["\"y\" is defined twice"]),
        (r#"{"op": "Relu", "inputs": ["b"], "outputs": ["a"]}, {"op": "Abs", "outputs": ["b"]}"#, &["cycle"]),
        (r#"{"op": "RandomUniformLike", "attributes": {"dtype": 6}}"#, &["it gives floats, not i32"]),
        (r#"{"op": "RandomNormal", "inputs": [], "attributes": {"shape": [-2]}}"#, &["must not be negative"]),
        (r#"{"op": "Multinomial", "attributes": {"dtype": 1}}"#, &["it gives i32 or i64, not f32"]),
        (r#"{"op": "Cast", "attributes": {"to": 17}}"#, &["8-bit float is not supported"]),
    ] {
        assert_refused(import(&format!("{INPUT}, \"nodes\": [{nodes}]")), expected);
    }
}

#[test]
fn all_obstacles_come_at_once() {
    let problems = import(
        r#""inputs": [{"name": "x", "shape": [1, 3, "?", -1]}, {"name": "scores", "shape": [4]}],
           "nodes": [{"op": "Relu", "outputs": ["r"]}, {"op": "Warp", "name": "first"}, {"op": "Warp", "outputs": ["y"]},
                     {"op": "ImageDecoder", "name": "post/find", "inputs": ["scores"], "outputs": ["z"]}],
           "outputs": ["y", "z"]"#,
    );
    let message = problems.unwrap_err().to_string();
    let expected = r#" (3 problems)
  input "x": it has unknown dimensions [1, 3, ?, ?]
    help: pin them, for example --shape x=1x3x64x64
  node "first" (Warp) on line 2 and 1 more: the operator Warp is unknown
    help: declare the types and shapes of its outputs in the model and supply it yourself with --extern Warp, or stop before it with --output r
  node "post/find" (ImageDecoder) on line 3: decoding images is not supported
    help: decode in your program, and export the model from there on"#;
    assert!(message.starts_with("cannot compile ") && message.ends_with(expected), "{message}");
}

#[test]
fn what_no_output_needs_is_no_error() {
    let imported = import(&format!(
        r#"{INPUT}, "weights": {{"lost": {{"file": "lost.npy"}}, "yes": {{"type": "bool", "values": true}}}},
           "nodes": [
             {{"op": "Unheard", "weights": ["lost"], "outputs": ["bad"]}},
             {{"op": "If", "inputs": ["yes"], "attributes": {{
               "then_branch": {{"outputs": ["x"]}}, "else_branch": {{"outputs": ["bad"]}}}}}}]"#
    ));
    assert_eq!(run(&imported.unwrap().graph, &[&[1.0, 2.0]]), [[1.0, 2.0]]);
}

#[test]
fn a_long_chain_in_reverse_order_needs_no_stack() {
    const LEN: usize = 20_001;
    let node = |n| format!(r#"{{"op": "Neg", "inputs": ["{n}"], "outputs": ["{}"]}}"#, n + 1);
    let nodes = (0..LEN).rev().map(node).collect::<Vec<_>>().join(",");
    let imported =
        import(&format!(r#""inputs": [{{"name": "0", "shape": []}}], "nodes": [{nodes}], "outputs": ["{LEN}"]"#));
    assert_eq!(run(&imported.unwrap().graph, &[&[3.0]]), [[-3.0]]);
}

#[test]
fn the_example_for_a_recurrent_state_is_a_batch_of_one() {
    let problems = import(r#""inputs": [{"name": "state", "shape": [2, "?", 128]}], "nodes": [{"op": "Relu"}]"#);
    assert!(problems.unwrap_err().to_string().contains("--shape state=2x1x128"));
}
