//! What the fuzz targets do with their bytes: all that `modelc build` does with a file, down to the printed source.
//!
//! An error is a right answer. Only a panic, a hang or too much memory is a fault.

use modelc_build::driver::{Caller, Patience, Source};
use modelc_build::{Embed, Io, Optimize, Options, RamBudget, Target, Weights};
use std::path::Path;
use std::{error, fs, io};

type Outcome = Result<(), Box<dyn error::Error>>;

/// A model whose one weight is the file under test.
const TENSOR_READER: &str = r#"{"modelc": 1,
    "inputs": [{"name": "x", "shape": [1]}],
    "weights": {"w": {"file": "fuzzed"}},
    "nodes": [{"op": "CastLike", "inputs": ["w", "x"]}, {"op": "Add", "weights": ["x"]}]}"#;

/// A model in any format. Its length picks the options, so that every input stays a plain model file.
pub fn model(bytes: &[u8]) -> Outcome {
    let plain = Options { target: Target::Portable, ..Options::default() };
    let options = match bytes.len() / 2 % 10 {
        0 => Options { target: Target::Avx2, ..plain },
        1 => plain.threads(2).embed(Embed::File),
        2 => Options { ram_budget: Some(RamBudget::Min), ..plain },
        3 => Options { target: Target::CortexM4, optimize: Optimize::Size, ..plain },
        4 => Options { swap: Some("net.swap".into()), io: Io::Arena, ..plain },
        5 => plain.weights(Weights::Int4),
        6 if bytes.starts_with(b"tree") || bytes.starts_with(b"{L") => plain.dim("batch", 1..=300),
        _ => plain,
    };
    let folder = folder_with(bytes)?;
    build(&folder.path().join("fuzzed"), &options, bytes.len())
}

/// A `.npy`, `.pb` or safetensors file.
pub fn tensor(bytes: &[u8]) -> Outcome {
    let folder = folder_with(bytes)?;
    let [file, model] = ["fuzzed", "net.json"].map(|name| folder.path().join(name));
    // A weight's file cannot be a `.pb`, so whatever reads as a lone tensor goes on as `.npy`.
    if let Ok(tensor) = modelc_frontend::read_tensor(&file) {
        modelc_frontend::write_npy(fs::File::create(&file)?, &tensor)?;
        let again = modelc_frontend::read_tensor(&file).expect("what was written can be read");
        assert_eq!(again.dims(), tensor.dims());
    }
    fs::write(&model, TENSOR_READER)?;
    build(&model, &Options { target: Target::Portable, ..Options::default() }, bytes.len())
}

/// A tuning file, for the model that `fixtures/tuning` was made for.
pub fn tuning(bytes: &[u8]) -> Outcome {
    let folder = folder_with(bytes)?;
    let [file, model, weights] = ["fuzzed", "net.json", "digits.safetensors"].map(|name| folder.path().join(name));
    fs::write(&model, include_bytes!("../../fixtures/digits/net.json"))?;
    fs::write(weights, include_bytes!("../../fixtures/digits/digits.safetensors"))?;
    build(&model, &Options { target: Target::Portable, tuning: Some(file), ..Options::default() }, 0)
}

fn folder_with(bytes: &[u8]) -> io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("fuzzed"), bytes)?;
    Ok(folder)
}

/// Seconds spent on measuring the error of `--weights` would look like a hang.
struct Hurried;

impl Caller for Hurried {
    const PATIENCE: Option<Patience> = Some(Patience::BuildScript);
}

/// In C if `language` is even, and else in Rust.
fn build(model: &Path, options: &Options, language: usize) -> Outcome {
    let out = ["net.c", "net.rs"][language % 2].into();
    Source::read(model, &Options { out, ..options.clone() })?.generate(&mut Hurried, &mut io::sink())?;
    Ok(())
}
