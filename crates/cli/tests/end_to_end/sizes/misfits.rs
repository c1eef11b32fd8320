//! A size at which the pinned model is refused fails the run, and the build says which those are.

use super::net_json;
use crate::workbench::{Workbench, quick_harness};
use modelc_frontend::{ImportOptions, Model, Size};
use modelc_harness::{Failure, Language};
use modelc_ir::{ElementType, Graph, Scalar, Tensor};

const SHAPE_ERROR: i32 = 3;
const MOST: usize = 16;

/// Models as in `models.txt`, each with the sizes of `n` that it takes.
const MODELS: &[(&str, &str)] = &[
    ("x:1,1,n | w:2,1,7\nc = Conv x w\ny = GlobalAveragePool c", "7..16"),
    ("x:1,1,n | w:2,1,3\ny = Conv x w {\"dilations\":[3],\"strides\":[4],\"pads\":[1,0]}", "6..16"),
    ("x:1,1,n |\ny = MaxPool x {\"kernel_shape\":[5],\"strides\":[2],\"ceil_mode\":1}", "4..16"),
    ("x:1,1,n |\ny = AveragePool x {\"kernel_shape\":[3],\"strides\":[3]}", "3..16"),
    ("x:1,1,n | w:1,1,2\ny = ConvTranspose x w {\"strides\":[2],\"pads\":[3,3]}", "4..16"),
    ("x:1,n,1 | w:8\ny = STFT x 4 w", "8..16"),
    ("x:n |\ny = Pad x [-3,-2]", "5..16"),
    ("x:n |\ny = Pad x [-3,2] {\"mode\":\"edge\"}", "4..16"),
    ("x:n,2 |\ny = Squeeze x [0]", "1"),
    ("x:n |\ny = Gather x [0,-9,2]", "9..16"),
    ("x:1,1,n |\nr = Resize x - [1.0,1.0,0.25]\ny = Resize r - - [1,1,3]", "4..16"),
];

fn imported(model: &Model, n: Size) -> Option<(Graph, Vec<String>)> {
    let dims = vec![("n".into(), n), ("m".into(), 1.into())];
    model.import(&ImportOptions { dims, ..ImportOptions::default() }).ok().map(|one| (one.graph, one.notes))
}

#[test]
fn a_size_that_cannot_be_pinned_fails_the_run() {
    let (bench, mut models, mut modules) = (Workbench::new(), Vec::new(), Vec::new());
    for (text, sizes) in MODELS {
        bench.write("net.json", net_json(&format!("net {text}")));
        let model = Model::read(bench.path("net.json")).unwrap();
        let (graph, notes) = imported(&model, Size::Range(1..=MOST)).unwrap();
        assert!(notes.contains(&format!("a run fails unless \"n\" is {sizes}")), "{text}: {notes:?}");
        modules.push(modelc_passes::compile(graph.clone(), &Default::default(), &mut |_, _| ()).unwrap().module);
        models.push((text, model, graph));
    }
    let programs = quick_harness(Language::C).compile(&Vec::from_iter(&modules)).unwrap();
    for ((text, model, graph), program) in models.iter().zip(programs) {
        let program = program.unwrap();
        for n in 1..=MOST {
            let input = |&id: &modelc_ir::ValueId| {
                let dims = graph[id].shape.iter().map(|size| size.as_fixed().unwrap_or(n));
                Tensor::from_fn(ElementType::F32, Vec::from_iter(dims), |at| Scalar::from(at as f32))
            };
            let inputs = Vec::from_iter(graph.inputs().iter().map(input));
            match (program.run_frames(std::slice::from_ref(&inputs)), imported(model, n.into())) {
                (Err(Failure::Status { code: SHAPE_ERROR, .. }), None) => {}
                (Ok(got), Some((pinned, _))) => {
                    let want = modelc_eval::run(&pinned, &inputs).unwrap();
                    let outcome = modelc_eval::compare(&got[0][0], &want[0], modelc_eval::Tolerance::Element);
                    assert!(outcome.is_ok(), "{text} at {n}: {}", outcome.unwrap_err());
                }
                (got, pinned) => panic!("{text} at {n}: {got:?}, and pinned it compiles: {}", pinned.is_some()),
            }
        }
    }
}

#[test]
fn a_branch_that_the_shape_does_not_fit_fails_only_if_it_is_taken() {
    let bench = Workbench::new();
    let net = |otherwise: &str| {
        format!(
            r#"{{"modelc": 1, "inputs": [{{"name": "x", "shape": [1, 2]}}, {{"name": "wide", "type": "bool", "shape": []}}],
                "weights": {{"w": {{"values": [[1], [2]]}}, "v": {{"values": [[1], [2], [3]]}}}},
                "nodes": [{{"op": "If", "inputs": ["wide"], "outputs": ["y"], "attributes": {{
                    "then_branch": {{"nodes": [{{"op": "{otherwise}", "inputs": ["x", "v"], "outputs": ["a"]}}], "outputs": ["a"]}},
                    "else_branch": {{"nodes": [{{"op": "MatMul", "inputs": ["x", "w"], "outputs": ["b"]}}], "outputs": ["b"]}}}}}}]}}"#
        )
    };
    bench.write("net.json", net("Unheard"));
    bench.exits(1, "modelc build net.json -o net.c").says("Unheard");
    bench.write("net.json", net("MatMul"));
    bench.succeeds("modelc build net.json -o net.c").says("a run fails if node \"y\"").says("its then_branch");
    bench.write_tensor("x.npy", Tensor::new([1, 2], vec![3f32, 4.0]));
    bench.write_tensor("no.npy", Tensor::scalar(false));
    bench.write_tensor("yes.npy", Tensor::scalar(true));
    bench.succeeds("modelc run net.json --input x=x.npy --input wide=no.npy --save out");
    assert_eq!(bench.tensor("out/y.npy"), Tensor::new([1, 1], vec![11f32]));
    bench.exits(1, "modelc run net.json --input x=x.npy --input wide=yes.npy").says("size");
}

#[test]
fn a_loop_that_the_data_ends_stacks_rows_up_to_a_bound() {
    let bench = Workbench::new();
    bench.write(
        "net.json",
        r#"{"modelc": 1, "inputs": [{"name": "x", "shape": []}],
            "weights": {"go": {"type": "bool", "values": 1}, "limit": {"values": 20}},
            "nodes": [{"op": "Loop", "inputs": ["", "go", "x"], "outputs": ["last", "all"], "attributes": {"body": {
                "inputs": [{"name": "trip", "type": "i64"}, {"name": "on", "type": "bool"}, {"name": "old"}],
                "nodes": [{"op": "Add", "inputs": ["old", "old"], "outputs": ["new"]},
                          {"op": "Less", "inputs": ["new", "limit"], "outputs": ["more"]}],
                "outputs": ["more", "new", "old"]}}}],
            "outputs": ["all"]}"#,
    );
    bench.exits(1, "modelc build net.json -o net.c").says("--bound all=N");
    let run = |first: f32, status| {
        bench.write_tensor("x.npy", Tensor::scalar(first));
        bench.exits(status, "modelc run net.json --bound all=4 --input x=x.npy --save out")
    };
    for (first, all) in [(2.0, vec![2f32, 4.0, 8.0, 16.0]), (6.0, vec![6.0, 12.0])] {
        run(first, 0);
        assert_eq!(bench.tensor("out/all.npy"), Tensor::new([all.len()], all));
    }
    run(1.0, 1).says("size");
}

#[test]
fn a_batch_that_is_written_as_zero_is_named_and_takes_a_range() {
    let bench = Workbench::new();
    bench.write("net.json", r#"{"modelc": 1, "inputs": [{"name": "x", "shape": [0, 2]}], "nodes": [{"op": "Neg"}]}"#);
    bench.succeeds("modelc build net.json -o net.c").says("has a batch of 0");
    bench.succeeds("modelc build net.json -o net.c --shape x=1..4x2");
    assert!(bench.text("net.h").contains("NET_OUTPUT_0_LEN 8"));
}
