//! The parts of the ONNX format that operator cases do not reach. The files are encoded here, field by field.

use crate::{assert_refused, import_with, run};
use modelc_frontend::{Constant, ImportOptions};

fn number(tag: u8, value: u8) -> Vec<u8> {
    [varint(usize::from(tag) << 3), vec![value]].concat()
}

fn varint(value: usize) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
}

fn bytes(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(usize::from(tag) << 3 | 2), &varint(content.as_ref().len()), content.as_ref()].concat()
}

fn message(tag: u8, fields: &[Vec<u8>]) -> Vec<u8> {
    bytes(tag, fields.concat())
}

/// A graph's input (tag 11) or output (tag 12) of two floats.
fn pair(tag: u8, name: &str) -> Vec<u8> {
    let shape = message(2, &[message(1, &[number(1, 2)])]);
    message(tag, &[bytes(1, name), message(2, &[message(1, &[number(1, 1), shape])])])
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn model(graph: &[Vec<u8>], functions: &[Vec<u8>]) -> Vec<u8> {
    [message(7, &[pair(11, "x"), pair(12, "y"), graph.concat()]), message(8, &[number(2, 21)]), functions.concat()]
        .concat()
}

/// `y = x + w`, where these fields of the graph define `w`.
fn sum_with(weight: &[Vec<u8>]) -> Vec<u8> {
    model(&[message(1, &[bytes(1, "x"), bytes(1, "w"), bytes(2, "y"), bytes(4, "Add")]), weight.concat()], &[])
}

fn initializer(data: &[Vec<u8>]) -> Vec<u8> {
    message(5, &[number(1, 2), number(2, 1), bytes(8, "w"), data.concat()])
}

fn external(location: &str, offset: &str) -> Vec<u8> {
    let entry = |key, value| message(13, &[bytes(1, key), bytes(2, value)]);
    initializer(&[entry("location", location), entry("offset", offset), number(14, 1)])
}

#[test]
fn weights_in_every_form() {
    let values = message(1, &[number(1, 1), number(2, 1), bytes(8, "w"), bytes(9, floats(&[5.0]))]);
    let sparse = message(15, &[values, message(2, &[number(1, 1), number(2, 7), number(7, 1)]), number(3, 2)]);
    let raw = initializer(&[bytes(9, floats(&[0.0, 5.0]))]);
    for weight in [
        vec![raw.clone()],
        vec![raw, pair(11, "w")],
        vec![initializer(&[bytes(4, floats(&[0.0, 5.0]))])],
        vec![external("data", "4")],
        vec![sparse],
    ] {
        let files = [("data", &floats(&[9.0, 0.0, 5.0, 9.0])[..])];
        let graph = import_with(&sum_with(&weight), &files, &ImportOptions::default()).unwrap().graph;
        assert_eq!(run(&graph, &[&[1.0, 2.0]]), [[1.0, 7.0]]);
    }
}

/// `y = x + OPERATOR(first, second)`, with the nibbles 9 and 3 as the weight `q` and 0.5 as `s`.
fn with_nibbles(ty: u8, data: Vec<u8>, operator: &str, [first, second]: [&str; 2]) -> Vec<u8> {
    let node = message(1, &[bytes(1, first), bytes(1, second), bytes(2, "w"), bytes(4, operator)]);
    let scale = message(5, &[number(2, 1), bytes(8, "s"), bytes(9, floats(&[0.5]))]);
    sum_with(&[message(5, &[number(1, 2), number(2, ty), bytes(8, "q"), data]), scale, node])
}

#[test]
fn weights_of_four_bits_are_only_widened() {
    let (uint4, int4, options) = (21, 22, ImportOptions::default());
    for (ty, data, expected) in [(uint4, bytes(9, [0x39]), [4.5, 1.5]), (int4, number(5, 0x39), [-3.5, 1.5])] {
        let graph = import_with(&with_nibbles(ty, data, "DequantizeLinear", ["q", "s"]), &[], &options).unwrap().graph;
        assert_eq!(run(&graph, &[&[0.0, 0.0]]), [expected]);
    }
    // As a byte it would make the result saturate too late.
    let as_a_type = with_nibbles(int4, bytes(9, [0x39]), "CastLike", ["x", "q"]);
    assert_refused(import_with(&as_a_type, &[], &options), &["weight \"q\"", "4-bit integer"]);
    let too_long = with_nibbles(int4, bytes(9, [0x39, 0]), "DequantizeLinear", ["q", "s"]);
    assert_refused(import_with(&too_long, &[], &options), &["weight \"q\"", "2 bytes of data"]);
}

#[test]
fn a_stored_input_can_be_replaced() {
    let model = sum_with(&[initializer(&[bytes(9, floats(&[0.0, 5.0]))]), pair(11, "w")]);
    let options = ImportOptions { constants: vec![("w".into(), Constant::Text("10".into()))], ..Default::default() };
    assert_eq!(run(&import_with(&model, &[], &options).unwrap().graph, &[&[1.0, 2.0]]), [[11.0, 12.0]]);
}

#[test]
fn faulty_weights_name_their_cause() {
    for (weight, expected) in [
        (external("data", "4"), "too short"),
        (external("gone", "0"), "gone"),
        (external("../data", "0"), "outside the model's folder"),
        (initializer(&[bytes(9, [0; 7])]), "7 bytes of data do not make f32[2]"),
    ] {
        let outcome = import_with(&sum_with(&[weight]), &[("data", &[0; 8])], &ImportOptions::default());
        assert_refused(outcome, &["weight \"w\"", expected]);
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let whole = sum_with(&[initializer(&[bytes(9, floats(&[0.0, 5.0]))])]);
    for len in 1..whole.len() {
        assert_refused(import_with(&whole[..len], &[], &ImportOptions::default()), &["nor a whole ONNX model"]);
    }
}

#[test]
fn functions_take_their_callers_attributes_or_their_own_defaults() {
    let slope = |tag, value| message(tag, &[bytes(1, "slope"), number(3, value), number(20, 2)]);
    let call = |x, y, attribute| message(1, &[bytes(1, x), bytes(2, y), bytes(4, "Leak"), bytes(7, "own"), attribute]);
    let function = |operator, domain| {
        let alpha = message(5, &[bytes(1, "alpha"), bytes(21, "slope")]);
        let body = message(7, &[bytes(1, "x"), bytes(2, "y"), bytes(4, operator), bytes(7, domain), alpha]);
        message(25, &[bytes(1, "Leak"), bytes(10, "own"), bytes(4, "x"), bytes(5, "y"), slope(11, 3), body])
    };
    let calls = [call("x", "t", slope(5, 2)), call("t", "y", vec![])];
    let import = |function| import_with(&model(&calls, &[function]), &[], &ImportOptions::default());
    assert_eq!(run(&import(function("LeakyRelu", "")).unwrap().graph, &[&[-1.0, 1.0]]), [[-6.0, 1.0]]);
    assert_refused(import(function("Leak", "own")), &["calls itself"]);

    // net.json has no functions, so converting writes the calls out.
    let convert = |function| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, model(&calls, &[function])).unwrap();
        let json = modelc_frontend::Model::read(&file)?.convert(&ImportOptions::default(), "")?.json;
        import_with(json.as_bytes(), &[], &ImportOptions::default())
    };
    assert_eq!(run(&convert(function("LeakyRelu", "")).unwrap().graph, &[&[-1.0, 1.0]]), [[-6.0, 1.0]]);
    assert_refused(convert(function("Leak", "own")), &["calls itself"]);
}
