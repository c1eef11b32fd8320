//! Hugging Face folders, on the tiny checkpoints that `fixtures/checkpoints/record.py` saves.

mod answers;
mod compiled;
mod gguf;
mod reading;

use modelc_checkpoints::{Checkpoint, open};
use modelc_eval::{Tolerance, compare, run_frames};
use modelc_frontend::ImportOptions;
use modelc_ir::{Graph, Tensor};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/checkpoints").join(name)
}

fn json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// A copy to change.
fn copy(name: &str) -> TempDir {
    fn copy_into(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            match entry.path().is_dir() {
                true => copy_into(&entry.path(), &to.join(entry.file_name())),
                false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
            }
        }
    }
    let folder = TempDir::new().unwrap();
    copy_into(&fixture(name), folder.path());
    folder
}

/// A copy in which a JSON file has these keys too.
fn changed(name: &str, file: &str, changes: &Value) -> TempDir {
    let folder = copy(name);
    let path = folder.path().join(file);
    let mut object = if path.exists() { json(&path) } else { Value::Null };
    changes.as_object().unwrap().iter().for_each(|(key, value)| object[key] = value.clone());
    fs::write(path, object.to_string()).unwrap();
    folder
}

/// Its last entry point, with the states that it feeds itself.
fn last_graph(checkpoint: &Checkpoint) -> Graph {
    let own = |name: &String| name.trim_start_matches("decode.").to_owned();
    let states = checkpoint.states.iter().take(1).map(|(input, output)| (own(input), own(output))).collect();
    let options = ImportOptions { dims: checkpoint.dims.clone(), states, ..ImportOptions::default() };
    let imported = checkpoint.entries.last().unwrap().1.import(&options).unwrap();
    assert_eq!(imported.notes, [""; 0]);
    imported.graph
}

/// Runs the recorded steps in the interpreter, with `more` inputs after the text's, and compares with transformers.
fn check_with(folder: &Path, more: &[Tensor]) -> Checkpoint {
    let gguf = Some(folder.join("model.gguf")).filter(|file| file.exists());
    let (checkpoint, expected) =
        (open(gguf.as_deref().unwrap_or(folder), None).unwrap(), json(&folder.join("expected.json")));
    let numbers = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|n| n.as_f64().unwrap()));
    let (graph, mut done) = (last_graph(&checkpoint), 0);
    let frame = |step: f64| {
        let span = done..done + step as usize;
        done = span.end;
        let row = |key: &&str| {
            Tensor::new([1, span.len()], numbers(&expected[*key])[span.clone()].iter().map(|&n| n as i32).collect())
        };
        let texts = if checkpoint.states.is_empty() { &["tokens", "types"][..] } else { &["tokens"] };
        texts.iter().map(row).chain(more.iter().cloned()).collect()
    };
    let frames = Vec::from_iter(numbers(&expected["steps"]).into_iter().map(frame));
    for (step, outputs) in run_frames(&graph, &frames).unwrap().iter().enumerate() {
        let want =
            Tensor::new(outputs[0].dims(), numbers(&expected["outputs"][step]).iter().map(|&n| n as f32).collect());
        compare(&outputs[0], &want, Tolerance::Element)
            .unwrap_or_else(|why| panic!("{folder:?}, step {step}: {}", why.0));
    }
    checkpoint
}

fn check(folder: impl AsRef<Path>) -> Checkpoint {
    check_with(folder.as_ref(), &[])
}
