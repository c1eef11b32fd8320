//! Single layers: the delay that each costs, and what is refused.

use super::delays_if_right;
use modelc_build::{Model, Options, generate};
use serde_json::{Value, json};

pub const LENGTH: usize = 90;

/// Over `x` of `[1, 2, time]`, and further inputs. Each list of integers among a node's weights becomes a constant.
pub fn model(time: &Value, others: &[Value], nodes: &Value) -> Model {
    let noise = |shape: &[usize]| json!({"shape": shape, "values": Vec::from_iter((1..=shape.iter().product()).map(|n: usize| (n as f32).sin()))});
    let mut weights =
        json!({"w3": noise(&[2, 2, 3]), "w4": noise(&[2, 2, 4]), "cell": noise(&[1, 8, 2]), "twice": [1, 1, 2]});
    weights["column"] = noise(&[2, 2, 3, 1]);
    let mut nodes = nodes.clone();
    for node in nodes.as_array_mut().unwrap() {
        for weight in node.get_mut("weights").into_iter().flat_map(|list| list.as_array_mut().unwrap()) {
            if !weight.is_string() {
                weights[weight.to_string()] = json!({"type": "i64", "values": weight});
                *weight = json!(weight.to_string());
            }
        }
    }
    let inputs = [&[json!({"name": "x", "shape": [1, 2, time]})], others].concat();
    Model::from_bytes(
        "net.json",
        json!({"modelc": 1, "opset": 23, "inputs": inputs, "weights": weights, "nodes": nodes}).to_string(),
    )
}

/// Open and fixed.
pub fn lengths() -> [Value; 2] {
    [json!("time"), json!(LENGTH)]
}

fn conv(weights: &str, attributes: Value) -> Value {
    json!({"op": "Conv", "weights": [weights], "attributes": attributes})
}

fn pad(before: usize, after: usize, mode: &str) -> Value {
    json!({"op": "Pad", "weights": [[0, 0, before, 0, 0, after]], "attributes": {"mode": mode}})
}

fn lstm(direction: &str, outputs: Value) -> Value {
    json!([{"op": "Transpose", "inputs": ["x"], "attributes": {"perm": [2, 0, 1]}},
        {"op": "LSTM", "name": "it", "weights": ["cell", "cell"], "attributes": {"direction": direction}, "outputs": outputs},
        {"op": "Identity", "inputs": ["y"]}])
}

#[test]
fn a_delay_is_no_more_than_the_look_ahead() {
    let slice = |start: i64, end: i64| json!({"op": "Slice", "weights": [[start], [end], [2]]});
    let linear = json!({"op": "Resize", "weights": ["", "twice"], "attributes": {"mode": "linear"}});
    let transposed = json!({"op": "ConvTranspose", "weights": ["w4"], "attributes": {"strides": [2], "pads": [1, 1]}});
    let cases = [
        (json!([conv("w3", json!({"pads": [2, 0]}))]), 0),
        (json!([conv("w3", json!({"pads": [5, 5], "dilations": [5]}))]), 5),
        (json!([conv("w3", json!({}))]), 2),
        (json!([pad(2, 0, "constant"), {"op": "Sigmoid"}, conv("w3", json!({}))]), 0),
        (json!([conv("w3", json!({"pads": [80, 80], "dilations": [40]})), slice(0, -80)]), 0),
        (json!([pad(2, 0, "edge"), conv("w3", json!({}))]), 0),
        (json!([pad(1, 1, "reflect"), conv("w3", json!({}))]), 1),
        (json!([conv("w4", json!({"pads": [2, 0], "strides": [2]}))]), 0),
        (json!([conv("w4", json!({"pads": [1, 1], "strides": [2]})), transposed]), 3),
        (json!([slice(3, -2)]), 5),
        (json!([linear]), 1),
        // A dilated filter, as TensorFlow lowers it.
        (json!([pad(4, 0, "constant"), {"op": "Reshape", "weights": [[1, 2, -1, 2]]}, conv("column", json!({}))]), 0),
        (
            json!([pad(60, 0, "constant"), {"op": "Reshape", "weights": [[2, -1]]}, {"op": "STFT", "weights": [4, "", 64]}]),
            0,
        ),
        (lstm("forward", json!(["y"])), 0),
        // Pre-emphasis keeps the first step as it is.
        (
            json!([{"op": "Slice", "weights": [[0], [1], [2]], "outputs": ["first"]},
                {"op": "Slice", "inputs": ["x"], "weights": [[0], [-1], [2]], "outputs": ["earlier"]},
                {"op": "Slice", "inputs": ["x"], "weights": [[1], [1 << 30], [2]], "outputs": ["later"]},
                {"op": "Sub", "inputs": ["later", "earlier"], "outputs": ["changes"]},
                {"op": "Concat", "inputs": ["first", "changes"], "attributes": {"axis": 2}}]),
            0,
        ),
    ];
    for ((nodes, delay), time) in cases.iter().flat_map(|case| lengths().map(|time| (case, time))) {
        let options = Options::default().stream("x", 2, 16);
        assert_eq!(delays_if_right(model(&time, &[], nodes), &options, LENGTH + 2), [*delay], "{nodes} over {time}");
    }
}

#[test]
fn several_inputs_stream_at_their_own_rates_beside_a_knob() {
    for (time, frames) in lengths().into_iter().zip([json!("frames"), json!(LENGTH / 2)]) {
        let others = [json!({"name": "slow", "shape": [1, 2, frames]}), json!({"name": "knob", "shape": [1, 2, 1]})];
        let nodes = json!([{"op": "Conv", "inputs": ["x", "w4"], "attributes": {"pads": [1, 1], "strides": [2]}, "outputs": ["fast"]},
            {"op": "Shape", "outputs": ["shape"]}, {"op": "Expand", "inputs": ["knob", "shape"]}, conv("w3", json!({"pads": [1, 1]})),
            {"op": "Relu", "outputs": ["turned"]}, {"op": "Sum", "inputs": ["fast", "slow", "turned"]}]);
        let options = Options::default().stream("x", 2, 8).stream("slow", 2, 4);
        assert_eq!(delays_if_right(model(&time, &others, &nodes), &options, LENGTH), [1]);
    }
}

#[test]
fn what_needs_the_whole_signal_is_refused_by_name() {
    let it = |operator: &str, weights: Value, attributes: Value| json!([{"op": operator, "name": "it", "weights": weights, "attributes": attributes}]);
    let attention = json!([{"op": "Transpose", "inputs": ["x"], "attributes": {"perm": [0, 2, 1]}, "outputs": ["rows"]},
        {"op": "MatMul", "inputs": ["rows", "x"]}, {"op": "Softmax", "outputs": ["shares"]},
        {"op": "MatMul", "name": "it", "inputs": ["shares", "rows"]}]);
    let cases = [
        (
            it("ReduceMean", json!([[2]]), json!({})),
            "(ReduceMean): it needs the whole signal, since it reduces over time",
        ),
        (it("GlobalMaxPool", json!([]), json!({})), "reduces over time"),
        (it("Softmax", json!([]), json!({"axis": 2})), "normalises over time"),
        (it("CumSum", json!([2]), json!({"reverse": 1})), "goes backward in time"),
        (it("Pad", json!([[0, 0, 3, 0, 0, 0]]), json!({"mode": "wrap"})), "it needs the whole signal"),
        (it("Slice", json!([[0], [10], [2]]), json!({})), "takes a fixed number of steps"),
        (it("Gather", json!([[5, 3, 9, 1]]), json!({"axis": 2})), "it needs the whole signal"),
        (it("RandomNormalLike", json!([]), json!({})), "it has random operators"),
        (lstm("reverse", json!(["y"])), "(LSTM): it needs the whole signal, since it goes backward in time"),
        (lstm("forward", json!(["all", "y"])), "gives its state after the last step"),
        (attention, "it attends to the whole signal"),
    ];
    for ((nodes, reason), time) in cases.iter().flat_map(|case| lengths().map(|time| (case, time))) {
        let error = generate(model(&time, &[], nodes), &Options::new("net.c").stream("x", 2, 8)).err();
        let error = error.unwrap_or_else(|| panic!("{nodes} streams over {time}")).to_string();
        assert!(
            error.contains("node \"it\" (") != reason.contains("random") && error.contains(reason),
            "{nodes} over {time}: {error}"
        );
    }
}

#[test]
fn a_skip_is_cut_to_a_branch_that_has_lost_most_of_a_fixed_length() {
    let nodes = json!([{"op": "Conv", "weights": ["w3"], "attributes": {"dilations": [32]}, "outputs": ["branch"]},
        {"op": "Slice", "inputs": ["x"], "weights": [[0], [LENGTH - 64], [2]], "outputs": ["skip"]},
        {"op": "Add", "inputs": ["branch", "skip"]}]);
    let options = Options::default().stream("x", 2, 16);
    assert_eq!(delays_if_right(model(&json!(LENGTH), &[], &nodes), &options, LENGTH), [64]);
}

#[test]
fn the_last_steps_cannot_go_in_front() {
    let nodes = json!([{"op": "Slice", "weights": [[-1], [1 << 30], [2]], "outputs": ["last"]},
        {"op": "Slice", "inputs": ["x"], "weights": [[0], [-1], [2]], "outputs": ["others"]},
        {"op": "Concat", "inputs": ["last", "others"], "attributes": {"axis": 2}}]);
    for time in lengths() {
        let error = generate(model(&time, &[], &nodes), &Options::new("net.c").stream("x", 2, 8)).err().unwrap();
        assert!(error.to_string().contains("(Slice)"), "{error}");
    }
}

#[test]
fn a_resize_that_aligns_its_corners_depends_on_the_length() {
    let attributes = json!({"mode": "linear", "coordinate_transformation_mode": "align_corners"});
    let nodes = json!([{"op": "Resize", "weights": ["", "twice"], "attributes": attributes}]);
    let error = generate(model(&json!("time"), &[], &nodes), &Options::new("net.c").stream("x", 2, 8)).err().unwrap();
    assert!(error.to_string().contains("weighs each step by the signal's length"), "{error}");
}

#[test]
fn a_model_that_names_its_length_and_has_one_is_told_which() {
    let nodes = json!([{"op": "Reshape", "weights": [[1, 2, LENGTH]]}, conv("w3", json!({}))]);
    let options = Options::new("net.c").stream("x", 2, 8);
    let error = generate(model(&json!("time"), &[], &nodes), &options).err().unwrap();
    assert!(error.to_string().contains("give that with --dim x:2=N"), "{error}");
    assert_eq!(delays_if_right(model(&json!("time"), &[], &nodes), &options.dim("time", LENGTH), LENGTH), [2]);
}
