//! Operators in the forms that ONNX's own cases leave out, against answers worked out from their definitions.

use crate::{assert_refused, import, run};
use modelc_ir::{Op, Trips};

#[test]
fn edge_cases_follow_their_definitions() {
    // Each reads `x`, which counts from 1 in the given shape.
    for (shape, nodes, expected) in [
        (
            &[3][..],
            r#"{"op": "Pad", "attributes": {"pads": [4, 1], "mode": "reflect"}}"#,
            &[1, 2, 3, 2, 1, 2, 3, 2][..],
        ),
        (&[3], r#"{"op": "Pad", "attributes": {"pads": [-1, 3], "mode": "wrap"}}"#, &[2, 3, 2, 3, 2]),
        (&[5], r#"{"op": "Slice", "attributes": {"starts": [99], "ends": [-99], "steps": [-2]}}"#, &[5, 3, 1]),
        (&[4], r#"{"op": "Gather", "weights": ["falling"]}"#, &[4, 2]),
        (&[4], r#"{"op": "Gather", "weights": ["uneven"]}"#, &[1, 1, 4]),
        (&[2, 1], r#"{"op": "Tile", "weights": ["twice"]}"#, &[1, 1, 2, 2, 1, 1, 2, 2]),
        (
            &[1, 1, 5],
            r#"{"op": "MaxPool", "attributes": {"kernel_shape": 2, "strides": 2, "ceil_mode": 1}}"#,
            &[2, 4, 5],
        ),
        (
            &[1, 2, 2],
            r#"{"op": "MaxPool", "attributes": {"kernel_shape": 2, "pads": [1, 0]}, "outputs": ["", "i"]},
                        {"op": "Identity", "inputs": ["i"]}"#,
            &[0, 1, 2, 3],
        ),
        // 2049 lies between two values of f16, so an explicit cast must round it.
        (
            &[1],
            r#"{"op": "Add", "weights": ["big"]}, {"op": "Cast", "attributes": {"to": "f16"}}, {"op": "Abs"}"#,
            &[2048],
        ),
    ] {
        let imported = import(&format!(
            r#""inputs": [{{"name": "x", "shape": {shape:?}}}], "nodes": [{nodes}], "weights": {{"big": 2048,
               "falling": {{"type": "i64", "values": [-1, 1]}}, "uneven": {{"type": "i64", "values": [0, 0, 3]}},
               "twice": {{"type": "i64", "values": [2, 2]}}}}"#
        ));
        let x: Vec<_> = (1..=shape.iter().product::<i32>()).map(f64::from).collect();
        let expected: Vec<_> = expected.iter().map(|&value| f64::from(value)).collect();
        assert_eq!(run(&imported.unwrap().graph, &[&x]), [expected], "{nodes}");
    }
}

/// A loop over `x` with this trip count and condition, whose body makes `next` and perhaps `more` from `a`.
fn repeated(controls: &str, body: &str, more: &str) -> String {
    format!(
        r#""inputs": [{{"name": "x", "shape": [1]}}],
           "weights": {{"three": {{"type": "i64", "values": 3}}, "yes": {{"type": "bool", "values": 1}}, "limit": 20}},
           "nodes": [{{"op": "Loop", "inputs": [{controls}, "x"], "attributes": {{"body": {{
             "inputs": ["trip", "go", "a"], "nodes": [{body}], "outputs": ["{more}", "next"]}}}}}}]"#
    )
}

#[test]
fn loops_stay_loops_unless_their_shapes_change() {
    let doubling = r#"{"op": "Add", "inputs": ["a", "a"], "outputs": ["next"]}, {"op": "Less", "weights": ["limit"], "outputs": ["more"]}"#;
    let growing = r#"{"op": "Concat", "inputs": ["a", "x"], "attributes": {"axis": 0}, "outputs": ["next"]}"#;
    for (model, form, expected) in [
        (repeated(r#""three", "yes""#, doubling, "go"), Some((Trips::Fixed(3), false)), &[8.0][..]),
        (repeated(r#"null, "yes""#, doubling, "more"), Some((Trips::Input, true)), &[32.0]),
        (repeated(r#""three", "yes""#, growing, "go"), None, &[1.0; 4]),
    ] {
        let graph = import(&model).unwrap().graph;
        let spec =
            graph.body.nodes.iter().find_map(|node| if let Op::Loop(spec) = node.op { Some(spec) } else { None });
        assert_eq!(spec.map(|spec| (spec.trips, spec.conditional)), form);
        assert_eq!(run(&graph, &[&[1.0]]), [expected]);
    }
    assert_refused(import(&repeated(r#"null, "yes""#, doubling, "go")), &["never ends"]);
    assert_refused(import(&repeated(r#"null, "yes""#, growing, "go")), &["(Loop)"]);
}

#[test]
fn a_reversed_sequence_starts_at_its_own_end() {
    // Each step adds its input to the state, and the second sample has two steps only.
    let imported = import(
        r#""inputs": [{"name": "x", "shape": [3, 2, 1]}, {"name": "lengths", "type": "i32", "shape": [2]}],
           "weights": {"one": [[[1]]]},
           "nodes": [{"op": "RNN", "inputs": ["x", "one", "one", null, "lengths"], "outputs": ["all", "last"],
                      "attributes": {"direction": "reverse", "activations": ["Relu"]}}],
           "outputs": ["all", "last"]"#,
    );
    let outputs = run(&imported.unwrap().graph, &[&[1.0, 10.0, 2.0, 20.0, 4.0, 40.0], &[3.0, 2.0]]);
    assert_eq!(outputs, [&[7.0, 30.0, 6.0, 20.0, 4.0, 0.0][..], &[7.0, 30.0]]);
}

#[test]
fn a_rotation_takes_the_first_angles_of_a_wider_cache() {
    let imported = import(
        r#""opset": 23, "inputs": [{"name": "x", "shape": [1, 1, 1, 4]}],
           "weights": {"cos": [[9, 9], [0, 9]], "sin": [[9, 9], [1, 9]], "at": {"type": "i64", "values": [[1]]}},
           "nodes": [{"op": "RotaryEmbedding", "weights": ["cos", "sin", "at"], "attributes": {"rotary_embedding_dim": 2}}]"#,
    );
    assert_eq!(run(&imported.unwrap().graph, &[&[1.0, 2.0, 3.0, 4.0]]), [[-2.0, 1.0, 3.0, 4.0]]);
}

#[test]
fn no_operator_is_in_the_table_twice() {
    let names: Vec<_> = modelc_frontend::operators().iter().map(|operator| (operator.domain, operator.name)).collect();
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
}
