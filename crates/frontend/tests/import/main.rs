//! Reads small models from files, imports them, and runs them in the interpreter.

mod bad_input;
mod net_json;
mod obstacles;
mod onnx;
mod operators;
mod options;
mod sequences;

use modelc_frontend::{ImportOptions, Imported, Model, Problems};
use modelc_ir::{Graph, Scalar, Tensor, fixed_shape};

/// Imports a model that lies in a folder with these other files.
fn import_with(model: &[u8], files: &[(&str, &[u8])], options: &ImportOptions) -> Result<Imported, Problems> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [("model", model)].iter().chain(files) {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let imported = Model::read(folder.path().join("model"))?.import(options)?;
    modelc_ir::verify(&imported.graph).unwrap();
    Ok(imported)
}

/// A net.json with these keys.
fn net(keys: &str) -> Vec<u8> {
    format!("{{\"modelc\": 1, {keys}}}").into_bytes()
}

fn import(keys: &str) -> Result<Imported, Problems> {
    import_with(&net(keys), &[], &ImportOptions::default())
}

/// Runs a graph on numbers that take the types and shapes of its inputs and states.
fn run(graph: &Graph, inputs: &[&[f64]]) -> Vec<Vec<f64>> {
    assert_eq!(graph.body.params.len(), inputs.len());
    let tensor = |(&param, values): (_, &&[f64])| {
        let value: &modelc_ir::Value = &graph[param];
        assert_eq!(value.elements(), values.len());
        Tensor::from_fn(value.ty, fixed_shape(&value.shape).unwrap(), |n| Scalar::from_f64(value.ty, values[n]))
    };
    let inputs: Vec<_> = graph.body.params.iter().zip(inputs).map(tensor).collect();
    let outputs = modelc_eval::run(graph, &inputs).unwrap();
    outputs.iter().map(|output| output.iter().map(Scalar::to_f64).collect()).collect()
}

#[track_caller]
fn assert_refused(outcome: Result<Imported, Problems>, expected: &[&str]) {
    let Err(problems) = outcome else { panic!("accepted, but expected {expected:?}") };
    let message = problems.to_string();
    assert!(expected.iter().all(|part| message.contains(part)), "expected {expected:?} in:\n{message}");
}
