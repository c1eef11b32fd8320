//! Every way to write one small network gives the same answer.

use crate::{assert_refused, import, import_with, net, run};
use modelc_frontend::{ImportOptions, Model, read_tensor, write_npy};
use modelc_ir::{ElementType, Scalar, Tensor};

const WEIGHTS: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

fn product_with(weight: &str) -> Vec<u8> {
    net(&format!(
        r#""inputs": [{{"name": "x", "shape": [1, 2]}}], "weights": {{"w": {weight}}},
           "nodes": [{{"op": "MatMul", "weights": ["w"]}}]"#
    ))
}

#[track_caller]
fn assert_multiplies(model: &[u8], file: &[u8]) {
    let graph = import_with(model, &[("w", file)], &ImportOptions::default()).unwrap().graph;
    assert_eq!(run(&graph, &[&[1.0, 10.0]]), [[41.0, 52.0, 63.0]]);
}

fn npy(descr: &str, fortran_order: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': (2, 3), }}\n");
    b"\x93NUMPY\x01\x00".iter().copied().chain([header.len() as u8, 0]).chain(header.bytes()).chain(data).collect()
}

fn safetensors(key: &str) -> Vec<u8> {
    safetensors_at(key, "[0, 24]")
}

fn safetensors_at(key: &str, offsets: &str) -> Vec<u8> {
    let entry = format!(r#"{{"dtype": "F32", "shape": [2, 3], "data_offsets": {offsets}}}"#);
    let header = format!(r#"{{"__metadata__": {{"format": "pt"}}, "{key}": {entry}}}  "#);
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &WEIGHTS.map(f32::to_le_bytes).concat()].concat()
}

#[test]
fn weights_in_every_form() {
    let by_columns = [1f32, 4.0, 2.0, 5.0, 3.0, 6.0];
    for (weight, file) in [
        ("[[1, 2, 3], [4, 5, 6]]", vec![]),
        (r#"{"values": [[1, 2, 3], [4, 5, 6]]}"#, vec![]),
        (r#"{"type": "float32", "shape": [2.0, 3], "values": [1, 2.0, 3e0, "4", 5, 6]}"#, vec![]),
        (r#"{"file": "w"}"#, npy("<f4", "False", WEIGHTS.map(f32::to_le_bytes).concat())),
        (r#"{"file": "./w"}"#, npy(">f4", "False", WEIGHTS.map(f32::to_be_bytes).concat())),
        (r#"{"file": "w"}"#, npy("<f4", "True", by_columns.map(f32::to_le_bytes).concat())),
        (r#"{"file": "w"}"#, npy("<f8", "False", WEIGHTS.map(|x| f64::from(x).to_le_bytes()).concat())),
        (r#"{"file": "w", "type": "f32"}"#, npy("|u1", "False", 1..=6)),
        (r#"{"file": "w"}"#, safetensors("w")),
        (r#"{"file": "w", "key": "fc.weight"}"#, safetensors("fc.weight")),
    ] {
        assert_multiplies(&product_with(weight), &file);
    }
}

#[test]
fn faulty_weights_name_their_cause() {
    let whole = safetensors("fc.weight");
    for (weight, file, expected) in [
        ("[[1, 2, 3], [4, 5]]", &[][..], "does not have 3 values"),
        (r#"{"shape": [2, 3], "values": [1, 2]}"#, &[], "2 values do not make the shape [2, 3]"),
        (r#"{"shape": [2, 3], "values": [[1, 2], [3, 4], [5, 6]]}"#, &[], "the shape [3, 2], not [2, 3]"),
        (r#"{"type": "u8", "values": [256]}"#, &[], "256 does not fit the type u8"),
        (r#"{"type": "i32", "values": [1.5]}"#, &[], "1.5 does not fit the type i32"),
        (r#"{"file": "w", "key": "fc.wieght"}"#, &whole, "did you mean \"fc.weight\"?"),
        (r#"{"file": "w", "key": "fc.weight"}"#, &whole[..whole.len() - 1], "nor a whole safetensors file"),
        (r#"{"file": "w"}"#, &whole[..20], "it ends inside its index"),
        (r#"{"file": "w"}"#, &safetensors_at("w", "[0, 48]"), "take 48 bytes, and it has 24"),
        (r#"{"file": "w"}"#, &safetensors_at("w", "[4, 24]"), "overlap or leave gaps"),
        (r#"{"file": "w"}"#, &safetensors_at("w", "[24, 0]"), "\"w\" is damaged"),
        (r#"{"file": "w"}"#, &npy("<f4", "False", 0..5), "5 bytes of data do not make f32[2, 3]"),
        (r#"{"file": "w"}"#, &npy("|O", "False", 0..5), "not plain numbers"),
        (r#"{"file": "w"}"#, b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (r#"{"file": "missing.npy"}"#, &[], "missing.npy"),
        (r#"{"file": "../w"}"#, &[], "outside the model's folder"),
        (r#"{"file": "/w"}"#, &[], "outside the model's folder"),
    ] {
        assert_refused(import_with(&product_with(weight), &[("w", file)], &ImportOptions::default()), &[expected]);
    }
}

#[test]
fn text_as_people_save_it() {
    let plain = String::from_utf8(product_with("[[1, 2, 3], [4, 5, 6]]")).unwrap();
    for model in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("// A product\n{}", plain.replace("6]", "6, /* last */]")).into_bytes(),
        plain.replace("MatMul", "matmul").replace("nodes", "Nodes").replace('"', "'").into_bytes(),
        plain.replace(r#"["w"]"#, r#""w""#).into_bytes(),
    ] {
        assert_multiplies(&model, &[]);
    }
}

#[test]
fn attributes_may_be_graphs_tensors_and_infinite() {
    let imported = import(
        r#""inputs": [{"name": "flip", "type": "bool", "shape": []}, {"name": "x", "shape": [2]}],
           "nodes": [
             {"op": "If", "outputs": ["y"], "attributes": {
               "then_branch": {"nodes": [{"op": "Neg", "inputs": ["x"]}]}, "else_branch": {"outputs": ["x"]}}},
             {"op": "Constant", "attributes": {"value": {"values": ["inf", 0]}}},
             {"op": "Add", "weights": ["y"]},
             {"op": "Clip", "attributes": {"min": "-inf", "max": 9}}]"#,
    );
    let graph = imported.unwrap().graph;
    assert_eq!(run(&graph, &[&[1.0], &[1.0, 2.0]]), [[9.0, -2.0]]);
    assert_eq!(run(&graph, &[&[0.0], &[1.0, 2.0]]), [[9.0, 2.0]]);
}

#[test]
fn a_declared_state_starts_from_its_weight() {
    let imported = import(
        r#""inputs": [{"name": "x", "shape": [2]}], "weights": {"total": [5, 6]},
           "tensors": {"total": {"shape": [2], "state": "sum"}},
           "nodes": [{"op": "Add", "inputs": ["x", "total"], "outputs": ["sum"]}]"#,
    );
    let graph = imported.unwrap().graph;
    assert_eq!(graph.input_names, ["x"]);
    assert_eq!(graph.states[0].initial, Some(Tensor::new([2], vec![5f32, 6.0])));
    assert_eq!(run(&graph, &[&[1.0, 2.0], &[5.0, 6.0]]), [[6.0, 8.0], [6.0, 8.0]]);
}

#[test]
fn a_model_lists_its_files_and_hash() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["net.json", "w"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], r#"{"modelc":1,"weights":{"w":{"file":"w"}}}"#).unwrap();
    std::fs::write(&paths[1], safetensors("w")).unwrap();
    let model = Model::read(&paths[0]).unwrap();
    assert_eq!(model.files(), paths);
    assert_eq!(model.hash(), "4e52336155383f0b90a283dba9ed9810ceff8706c73c4a910785cfdff50a5ccb");
}

#[test]
fn npy_files_keep_every_type_and_rank() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for ty in ElementType::ALL.into_iter().filter(|&ty| ty != ElementType::BF16) {
        for dims in [&[][..], &[3], &[2, 0], &[2, 1, 3]] {
            let tensor = Tensor::from_fn(ty, dims, |position| Scalar::from_f64(ty, position as f64));
            write_npy(std::fs::File::create(file.path()).unwrap(), &tensor).unwrap();
            assert_eq!(read_tensor(file.path()).unwrap(), tensor);
        }
    }
}
