//! No obstacle hides another, and none is made up.

use crate::import;

/// The label of each node that has a problem, and of each input.
fn places(keys: &str) -> Vec<String> {
    let problems = import(keys).unwrap_err().list;
    problems.iter().map(|problem| problem.place.split('"').nth(1).unwrap().into()).collect()
}

const BAD: &str = r#"{"op": "Elu", "name": "bad", "attributes": {"alfa": 1}}"#;

#[test]
fn an_open_dimension_and_a_failed_node_hide_nothing() {
    let nodes = format!(
        r#"{{"op": "Warp", "name": "warp"}}, {BAD}, {{"op": "Cast", "name": "cast", "attributes": {{"to": 17}}}}"#
    );
    let model = format!(r#""inputs": [{{"name": "x", "shape": [1, "seq"]}}], "nodes": [{nodes}]"#);
    assert_eq!(places(&model), ["x", "warp", "bad", "cast"]);
}

#[test]
fn blocks_are_searched_although_their_node_cannot_run() {
    let side = |node: &str| {
        format!(
            r#"{{"nodes": [{{"op": "Abs", "inputs": ["x"]}}, {node}, {{"op": "Neg", "outputs": ["y"]}}], "outputs": ["y"]}}"#
        )
    };
    let (yes, no) = (side(BAD), side(r#"{"op": "Weft", "name": "weft"}"#));
    let model = format!(
        r#""inputs": [{{"name": "c", "shape": [1]}}, {{"name": "x", "shape": [1, "seq"]}}],
           "nodes": [{{"op": "Warp", "name": "warp"}}, {{"op": "If", "attributes": {{"then_branch": {yes}, "else_branch": {no}}}}}]"#
    );
    let mut found = places(&model);
    found.sort();
    assert_eq!(found, ["bad", "warp", "weft", "x"]);
}

#[test]
fn a_branch_that_only_reads_an_open_input_is_no_obstacle() {
    let side = r#"{"nodes": [{"op": "Abs", "inputs": ["x"], "outputs": ["y"]}], "outputs": ["y"]}"#;
    let model = format!(
        r#""inputs": [{{"name": "c", "type": "bool", "shape": []}}, {{"name": "x", "shape": [1, "seq"]}}],
           "nodes": [{{"op": "If", "attributes": {{"then_branch": {side}, "else_branch": {side}}}}}]"#
    );
    assert_eq!(places(&model), ["x"]);
}

#[test]
fn a_guessed_shape_makes_no_obstacle() {
    let model = r#""inputs": [{"name": "x", "shape": [1, 2]}], "weights": {"w": [[1], [2], [3]]},
        "nodes": [{"op": "Warp", "name": "warp", "outputs": ["a", "form"]}, {"op": "MatMul", "inputs": ["a", "w"]},
                  {"op": "Not"}, {"op": "Reshape", "weights": ["form"], "outputs": ["y"]}],
        "tensors": {"y": {"type": "bool", "shape": [7]}}"#;
    assert_eq!(places(model), ["warp"]);
}

#[test]
fn a_fault_at_every_example_size_is_told_as_such() {
    let model = r#""inputs": [{"name": "x", "shape": [1, "n"]}], "weights": {"w": [1, 2, 3, 4, 5]},
        "nodes": [{"op": "MatMul", "weights": ["w"]}]"#;
    let message = import(model).unwrap_err().to_string();
    assert!(message.contains("--dim n=64") && message.contains("at those sizes, "), "{message}");
}
