//! `--shape`, `--dim`, `--const`, `--output`, `--state` and `--extern`, and the inputs that a case offers.

use crate::{assert_refused, import_with, net, run};
use modelc_frontend::{Constant, ImportOptions, Imported, Problems};
use modelc_ir::{Op, Tensor};

const STEP: &str = r#"
    "inputs": [{"name": "past.k", "shape": ["batch", "width"]}, {"name": "x", "shape": ["batch", "width"]},
               {"name": "form", "type": "i64", "shape": [2]}],
    "nodes": [{"op": "Add", "weights": ["x"], "outputs": ["present.k"]},
              {"op": "Neg", "outputs": ["inner"]},
              {"op": "Reshape", "weights": ["form"], "outputs": ["y"]}],
    "outputs": ["y", "present.k"]"#;

/// Imports the model above, after a change to options that make it whole.
fn step(change: impl FnOnce(&mut ImportOptions)) -> Result<Imported, Problems> {
    let mut options = ImportOptions {
        dims: vec![("width".into(), 2.into())],
        constants: vec![("form".into(), Constant::Text("-1, 1".into()))],
        ..ImportOptions::default()
    };
    change(&mut options);
    import_with(&net(STEP), &[], &options)
}

#[test]
fn an_open_batch_becomes_one_with_a_note() {
    let Imported { graph, notes, .. } = step(|_| {}).unwrap();
    assert_eq!(notes, ["the batch dimension \"batch\" is 1; change it with --dim batch=N"]);
    assert_eq!(graph.input_names, ["past.k", "x"]);
    assert_eq!(graph[graph.outputs()[0]].extents(), [2, 1]);
}

#[test]
fn a_shape_pins_its_names_for_other_inputs() {
    let Imported { graph, notes, .. } = step(|options| options.shapes.push(("x".into(), vec![3, 2]))).unwrap();
    assert_eq!(graph[graph.inputs()[0]].extents(), [3, 2]);
    assert!(notes.is_empty());
}

#[test]
fn an_inner_output_cuts_off_what_follows() {
    let imported = step(|options| (options.constants, options.outputs) = (vec![], vec!["inner".into(), "x".into()]));
    assert_eq!(run(&imported.unwrap().graph, &[&[1.0, 2.0], &[3.0, 4.0], &[0.0, 0.0]]), [[-4.0, -6.0], [3.0, 4.0]]);
}

#[test]
fn states_leave_the_signature() {
    let graph = step(|options| options.states.push(("past.*".into(), "present.*".into()))).unwrap().graph;
    assert_eq!((&graph.input_names[..], &graph.output_names[..]), (&["x".into()][..], &["y".into()][..]));
    assert_eq!(graph.states[0].name, "past.k");
    assert_eq!(run(&graph, &[&[1.0, 2.0], &[10.0, 20.0]]), [[-11.0, -22.0], [11.0, 22.0]]);
}

#[test]
fn only_offered_inputs_that_decide_a_shape_are_taken() {
    let offered =
        vec![("x".into(), Tensor::new([2, 3], vec![0f32; 6])), ("form".into(), Tensor::new([2], vec![3i64, 2]))];
    let Imported { graph, taken, .. } =
        step(|options| *options = ImportOptions { offered, ..Default::default() }).unwrap();
    assert_eq!(taken, ["form"]);
    assert_eq!(graph.input_names, ["past.k", "x"]);
    assert_eq!(graph[graph.outputs()[0]].extents(), [3, 2]);
}

#[test]
fn options_that_do_not_fit_say_why() {
    type Change = fn(&mut ImportOptions);
    let cases: [(Change, &[&str]); 10] = [
        (|options| options.dims.clear(), &["unknown dimensions [1, width]", "--dim width=64"]),
        (|options| options.dims.push(("widht".into(), 2.into())), &["did you mean \"width\"?"]),
        (|options| options.shapes.push(("x".into(), vec![1, 3])), &["\"width\" 3, but another option makes it 2"]),
        (|options| options.shapes.push(("x".into(), vec![2])), &["[2] does not fit the model's [batch, width]"]),
        (|options| options.constants.clear(), &["\"form\" decides a shape", "--const form=VALUE"]),
        (|options| options.constants[0].1 = Constant::Text("1,2,3".into()), &["3 values do not make the shape [2]"]),
        (|options| options.constants[0].1 = Constant::Text("1,two".into()), &["\"two\" is not a number"]),
        (|options| options.outputs.push("iner".into()), &["--output iner", "did you mean \"inner\"?"]),
        (|options| options.states.push(("old.*".into(), "new.*".into())), &["no input \"old.*\""]),
        (|options| options.states.push(("x".into(), "y".into())), &["f32[1, 2], but its next value is f32[2, 1]"]),
    ];
    for (change, expected) in cases {
        assert_refused(step(change), expected);
    }
}

#[test]
fn an_extern_operator_needs_its_outputs_declared() {
    let options = ImportOptions { externs: vec!["Warp".into()], ..ImportOptions::default() };
    let model = r#""inputs": [{"name": "x", "shape": ["n", 2]}],
                   "nodes": [{"op": "Warp", "attributes": {"by": 3}, "outputs": ["y"]}]"#;
    assert_refused(import_with(&net(model), &[], &options), &["does not declare", "\"tensors\""]);

    let declared = format!(r#"{model}, "tensors": {{"y": {{"type": "u8", "shape": ["n", 5]}}}}"#);
    let graph = import_with(&net(&declared), &[], &options).unwrap().graph;
    let Op::Extern(call) = &graph.body.nodes[0].op else { panic!("{graph}") };
    assert_eq!(call.attributes, [("by".into(), modelc_ir::Attribute::Tensor(Tensor::scalar(3i64)))]);
    assert_eq!(graph[graph.outputs()[0]].extents(), [1, 5]);
}
