//! Sequences and `sequence_lens`, in what the recorded answers cannot hold: inputs of a run, and refusals.

use crate::{assert_refused, import, run};
use modelc_ir::{Op, Tensor};

const INPUTS: &str = r#""inputs": [{"name": "x", "shape": [3, 2]}, {"name": "c", "type": "bool", "shape": []}],
    "weights": {"last": {"type": "i64", "values": -1}, "three": {"type": "i64", "values": 3},
                "many": {"type": "i64", "values": 1000}}"#;
const ROWS: &str = r#"{"op": "SplitToSequence", "inputs": ["x"], "outputs": ["s"], "attributes": {"keepdims": 0}}"#;
const JOIN: &str = r#"{"op": "ConcatFromSequence", "attributes": {"axis": 0}}"#;
const X: [f64; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

fn branch(yes: &str) -> String {
    let side =
        |nodes: &str| format!(r#"{{"nodes": [{nodes}, {{"op": "Identity", "outputs": ["t"]}}], "outputs": ["t"]}}"#);
    let (yes, no) = (side(yes), side(r#"{"op": "Identity", "inputs": ["s"]}"#));
    format!(r#"{{"op": "If", "inputs": ["c"], "attributes": {{"then_branch": {yes}, "else_branch": {no}}}}}"#)
}

#[test]
fn a_run_chooses_between_sequences_of_one_length() {
    let choice = branch(
        r#"{"op": "SequenceAt", "inputs": ["s", "last"], "outputs": ["a"]},
           {"op": "SequenceConstruct", "inputs": ["a", "a", "a"]}"#,
    );
    let graph = import(&format!(r#"{INPUTS}, "nodes": [{ROWS}, {choice}, {JOIN}]"#)).unwrap().graph;
    assert_eq!(run(&graph, &[&X, &[1.0]]), [[5.0, 6.0].repeat(3)]);
    assert_eq!(run(&graph, &[&X, &[0.0]]), [X]);
}

#[test]
fn a_loop_that_only_appends_stays_a_loop() {
    let nodes = format!(
        r#"{{"op": "SequenceEmpty", "inputs": [], "outputs": ["e"]}},
           {{"op": "Loop", "inputs": ["many", null, "e"], "attributes": {{"body": {{"inputs": ["i", "go", "own"],
             "nodes": [{{"op": "SequenceInsert", "inputs": ["own", "x"], "outputs": ["next"]}}], "outputs": ["go", "next"]}}}}}},
           {JOIN}"#
    );
    let graph = import(&format!(r#"{INPUTS}, "nodes": [{nodes}]"#)).unwrap().graph;
    assert!(graph.body.nodes.iter().any(|node| matches!(node.op, Op::Loop(_))));
    assert_eq!(run(&graph, &[&X, &[0.0]]), [X.repeat(1000)]);
}

#[test]
fn misused_sequences_are_refused() {
    let shorter = branch(r#"{"op": "SequenceErase", "inputs": ["s"]}"#);
    for (nodes, expected) in [
        (r#"{"op": "Identity"}"#, "it is a sequence, and generated code takes and gives only tensors"),
        (r#"{"op": "Relu"}"#, "its input \"s\" is a sequence, not a tensor"),
        (r#"{"op": "Clip", "inputs": ["x", "s"]}"#, "its input \"s\" is a sequence, not a tensor"),
        (r#"{"op": "SequenceLength", "inputs": ["x"]}"#, "must be a sequence"),
        (r#"{"op": "SequenceAt", "weights": ["three"]}"#, "position 3 is out of range for 3 items"),
        (r#"{"op": "SequenceConstruct", "inputs": ["x", "c"]}"#, "must have one type"),
        (&format!("{shorter}, {JOIN}"), "sequences of different lengths"),
    ] {
        assert_refused(import(&format!(r#"{INPUTS}, "nodes": [{ROWS}, {nodes}]"#)), &[expected]);
    }
}

/// Two samples with the batch first. Each of three steps adds its input to the state, which starts at 100.
fn summing(lengths: &str) -> String {
    format!(
        r#""inputs": [{{"name": "x", "shape": [2, 3, 1]}}, {{"name": "given", "type": "i32", "shape": [2]}}],
           "weights": {{"one": [[[1]]], "first": [[[100]], [[100]]], "long": {{"type": "i32", "values": [1, 4]}}}},
           "nodes": [{{"op": "RNN", "inputs": ["x", "one", "one", null, "{lengths}", "first"], "outputs": ["", "last"],
                       "attributes": {{"layout": 1, "activations": ["Relu"]}}}}], "outputs": ["last"]"#
    )
}

#[test]
fn a_sample_without_steps_ends_in_zeros() {
    assert_eq!(run(&import(&summing("given")).unwrap().graph, &[&X, &[0.0, 2.0]]), [[0.0, 109.0]]);
}

#[test]
fn a_length_out_of_range_is_an_error() {
    assert_refused(import(&summing("long")), &["its sequence_lens holds 4, but there are 3 steps"]);
    let graph = import(&summing("given")).unwrap().graph;
    for lengths in [[1, 4], [-1, 3]] {
        let inputs = [Tensor::new([2, 3, 1], vec![0f32; 6]), Tensor::new([2], Vec::<i32>::from(lengths))];
        assert!(matches!(modelc_eval::run(&graph, &inputs), Err(modelc_eval::Error::IndexOutOfRange { .. })));
    }
}
