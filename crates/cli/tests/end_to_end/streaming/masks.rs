//! Attention: the masks that stream, and those that only seem to.

use super::delays_if_right;
use super::layers::{LENGTH, lengths, model};
use modelc_build::driver::Source;
use modelc_build::{Model, Options, generate};
use serde_json::{Value, json};

/// Attention whose mask is what `rule` leaves as "seen". The rule may read "len", "query", "key", their distance "lag", and
/// "near", which holds for the query's own key and the three before it.
fn masked_attention(time: &Value, rule: &[Value]) -> Model {
    let positions = json!([{"op": "Shape"}, {"op": "Gather", "weights": [2], "outputs": ["len"]},
        {"op": "Shape", "inputs": ["x"]}, {"op": "Gather", "weights": [0], "outputs": ["one"]},
        {"op": "Sub", "inputs": ["one", "one"], "outputs": ["zero"]},
        {"op": "Range", "inputs": ["zero", "len", "one"], "outputs": ["key"]},
        {"op": "Unsqueeze", "weights": [[1]], "outputs": ["query"]},
        {"op": "Sub", "inputs": ["query", "key"], "outputs": ["lag"]}]);
    let attend = json!([{"op": "Transpose", "inputs": ["x"], "attributes": {"perm": [0, 2, 1]}},
        {"op": "Unsqueeze", "weights": [[0]], "outputs": ["head"]},
        {"op": "Attention", "name": "it", "inputs": ["head", "head", "head", "seen"]}]);
    let parts = [&[positions, between("lag", [0, 3], "near")], rule, &[attend]].concat();
    model(time, &[], &parts.iter().flat_map(|nodes| nodes.as_array().unwrap().clone()).collect())
}

fn node(operator: &str, inputs: &[&str], output: &str) -> Value {
    json!([{"op": operator, "inputs": inputs, "outputs": [output]}])
}

fn with_number(operator: &str, input: &str, number: i64, output: &str) -> Value {
    json!([{"op": operator, "inputs": [input], "weights": [number], "outputs": [output]}])
}

fn between(input: &str, [least, most]: [i64; 2], output: &str) -> Value {
    json!([{"op": "Clip", "inputs": [input], "weights": [least, most], "outputs": [format!("{output} clipped")]},
        {"op": "Equal", "inputs": [input, format!("{output} clipped")], "outputs": [output]}])
}

/// The chunks of so many steps that lie within these distances behind a query's own. `steps` numbers the keys.
fn chunks(steps: &str, len: i64, behind: [i64; 2], output: &str) -> Vec<Value> {
    let own = json!([{"op": "Unsqueeze", "inputs": ["chunk"], "weights": [[1]], "outputs": ["own"]}]);
    vec![
        with_number("Div", steps, len, "chunk"),
        own,
        node("Sub", &["own", "chunk"], "apart"),
        between("apart", behind, output),
    ]
}

fn options() -> Options {
    Options::new("net.c").stream("x", 2, 6..=18)
}

fn is_refused(time: &Value, rule: &[Value], reason: &str) {
    let error = generate(masked_attention(time, rule), &options()).err().expect(reason).to_string();
    assert!(error.contains("node \"it\"") && error.contains(reason), "{error}");
}

#[test]
fn attention_in_chunks_waits_only_for_later_chunks() {
    for (time, (ahead, delay)) in lengths().into_iter().zip([(0, 0), (1, 6)]) {
        let model = masked_attention(&time, &chunks("key", 6, [-ahead, 2], "seen"));
        assert_eq!(delays_if_right(model, &options(), LENGTH + 2), [delay]);
    }
}

#[test]
fn chunks_that_wrap_round_a_fixed_length_are_refused() {
    let shifted = [with_number("Add", "key", 3, "later"), with_number("Mod", "later", LENGTH as i64, "shifted")];
    is_refused(&json!(LENGTH), &[&shifted[..], &chunks("shifted", 6, [0, 0], "seen")].concat(), "the whole signal");
}

#[test]
fn a_step_that_sees_no_key_must_not_weigh_the_hidden_ones() {
    let finite = json!([{"op": "Where", "inputs": ["past"], "weights": [0, -1_000_000_000]},
        {"op": "Cast", "attributes": {"to": 1}, "outputs": ["seen"]}]);
    is_refused(&json!(LENGTH), &[between("lag", [1, 4], "past"), finite], "see no key");
    let infinite = masked_attention(&json!(LENGTH), &[between("lag", [1, 4], "seen")]);
    assert_eq!(delays_if_right(infinite, &options(), LENGTH), [0]);
}

#[test]
#[ignore = "slow"]
fn chunks_that_are_counted_from_the_end_need_a_signal_of_whole_ones() {
    let back = [node("Sub", &["len", "one"], "last"), node("Sub", &["last", "key"], "left")];
    let model = || masked_attention(&json!("time"), &[&back[..], &chunks("left", 6, [-1, 0], "seen")].concat());
    let graph = Source::read(model(), &options()).unwrap().import(&[]).unwrap().graph;
    assert_eq!(graph.streaming.unwrap().length_multiple, 6);
    assert_eq!(delays_if_right(model(), &options(), LENGTH), [0]);
}

#[test]
#[ignore = "slow"]
fn a_mask_may_be_cut_from_a_table_or_spelled_in_any_other_way() {
    let from_table = json!([{"op": "Range", "inputs": ["zero"], "weights": [1024, 1], "outputs": ["columns"]},
        {"op": "Unsqueeze", "weights": [[1]], "outputs": ["rows"]}, {"op": "Sub", "inputs": ["rows", "columns"], "outputs": ["lags"]}]);
    let corner = json!([{"op": "Expand", "inputs": ["len"], "weights": [[2]], "outputs": ["ends"]},
        {"op": "Sub", "inputs": ["ends", "ends"], "outputs": ["starts"]},
        {"op": "Slice", "inputs": ["table", "starts", "ends"], "outputs": ["seen"]}]);
    let flipped = json!([{"op": "Slice", "inputs": ["near"], "outputs": ["seen"],
        "weights": [[-1, -1], [-(1 << 30), -(1 << 30)], [0, 1], [-1, -1]]}]);
    for (rule, delay) in [
        (vec![from_table, between("lags", [0, 3], "table"), corner], 0),
        (vec![node("Transpose", &["near"], "seen")], 3),
        (vec![flipped], 3),
    ] {
        assert_eq!(delays_if_right(masked_attention(&json!("time"), &rule), &options(), LENGTH), [delay]);
    }
}

#[test]
#[ignore = "slow"]
fn a_window_is_the_same_far_into_the_signal() {
    let (time, or_far) = (json!("time"), node("Or", &["near", "far"], "seen"));
    let also = |what: &str, at: i64| [with_number("Equal", what, at, "far"), or_far.clone()];
    assert_eq!(delays_if_right(masked_attention(&time, &also("lag", 400)), &options(), 450), [0]);
    is_refused(&time, &also("lag", 20_000), "a fixed window");
    let in_chunks = [chunks("key", 5000, [0, 0], "same"), vec![node("And", &["near", "same"], "seen")]].concat();
    is_refused(&time, &in_chunks, "not the same window");
}
