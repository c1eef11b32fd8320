//! Decomposed operators against ONNX Runtime's answers, which `record.py` wrote down, and what they must cost.

use modelc_eval::{Error, Tolerance, compare, run};
use modelc_frontend::{ImportOptions, Model};
use modelc_ir::{ElementType, Graph, Op, Scalar, Tensor};
use serde_json::{Value, json};

fn import(model: &Value) -> Graph {
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, model).unwrap();
    let imported = Model::read(file.path()).and_then(|model| model.import(&ImportOptions::default()));
    let graph = imported.unwrap_or_else(|problems| panic!("{problems}\n{}", model["nodes"])).graph;
    modelc_ir::verify(&graph).unwrap();
    graph
}

fn tensor(described: &Value) -> Tensor {
    let ty = ElementType::ALL.into_iter().find(|ty| described["type"] == ty.name()).unwrap();
    let dims: Vec<usize> = serde_json::from_value(described["shape"].clone()).unwrap();
    Tensor::from_fn(ty, dims, |n| Scalar::from_f64(ty, described["values"][n].as_f64().unwrap()))
}

#[test]
fn answers_are_those_of_onnx_runtime() {
    for line in include_str!("cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (got, expected) = (run(&import(&case["model"]), &[]).unwrap(), case["expected"].as_array().unwrap());
        assert_eq!(got.len(), expected.len());
        for (got, want) in got.iter().zip(expected) {
            if let Err(mismatch) = compare(got, &tensor(want), Tolerance::Element) {
                panic!("{}: {mismatch}", case["model"]["nodes"]);
            }
        }
    }
}

/// Each index is out of range for its own axis, yet would name an element if it were only joined with the others.
#[test]
fn an_index_beyond_its_axis_fails_the_run() {
    for (op, inputs, shape, indices) in [
        ("GatherElements", &["x", "i"][..], &[1, 1, 1][..], &[2i64][..]),
        ("GatherND", &["x", "i"], &[2], &[0, 3]),
        ("ScatterND", &["x", "i", "row"], &[2], &[1, -4]),
        ("TensorScatter", &["x", "x", "i"], &[2], &[1, 0]),
        ("TensorScatter", &["x", "x", "i"], &[2], &[0, -1]),
        ("ReverseSequence", &["x", "i"], &[3], &[1, -1, 1]),
        ("NegativeLogLikelihoodLoss", &["x", "i"], &[2, 1], &[3, 0]),
    ] {
        let graph = import(&json!({
            "modelc": 1, "opset": 24,
            "inputs": [{"name": "x", "shape": [2, 3, 1]}, {"name": "i", "type": "i64", "shape": shape}],
            "weights": {"row": {"values": [1]}},
            "nodes": [{"op": op, "inputs": inputs}],
        }));
        let outcome = run(&graph, &[Tensor::zeros(ElementType::F32, [2, 3, 1]), Tensor::new(shape, indices.to_vec())]);
        assert!(matches!(outcome, Err(Error::IndexOutOfRange { .. })), "{op} with {indices:?} gives {outcome:?}");
    }
}

#[test]
fn transposed_convolution_multiplies_no_inserted_zero() {
    for (size, convolutions) in [(2, 1), (3, 4), (4, 1)] {
        let graph = import(&json!({
            "modelc": 1,
            "inputs": [{"name": "x", "shape": [1, 3, 50, 50]}, {"name": "w", "shape": [3, 5, size, size]}],
            "nodes": [{"op": "ConvTranspose", "inputs": ["x", "w"], "attributes": {"strides": [2, 2]}}],
        }));
        let nodes = graph.body.nodes.iter().filter(|node| matches!(node.op, Op::Conv { .. }));
        let weights: Vec<_> = nodes.map(|node| graph[node.inputs[1]].elements()).collect();
        assert_eq!((weights.len(), weights.iter().sum()), (convolutions, 3 * 5 * size * size));
    }
}

#[test]
fn nearest_resize_by_whole_factors_gathers_nothing() {
    let graph = import(&json!({
        "modelc": 1,
        "inputs": [{"name": "x", "shape": [1, 2]}],
        "weights": {"scales": {"values": [2, 3]}},
        "nodes": [{"op": "Resize", "inputs": ["x", "", "scales"]}],
    }));
    assert!(!graph.body.nodes.iter().any(|node| matches!(node.op, Op::Gather { .. })));
    let expected = Tensor::new([2, 6], [1f32, 1.0, 1.0, 2.0, 2.0, 2.0].repeat(2));
    assert_eq!(run(&graph, &[Tensor::new([1, 2], vec![1f32, 2.0])]), Ok(vec![expected]));
}
