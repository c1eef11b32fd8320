//! A case: a folder with a model and `test_data_set_N/{input,output}_K.{pb,npy}`.

use anyhow::{Context, Result, ensure};
use modelc_ir::Tensor;
use std::path::{Path, PathBuf};

const SUFFIXES: &[&str] = &[".pb", ".npy"];

pub struct DataSet {
    pub folder: PathBuf,
}

pub fn model_in(folder: &Path) -> Option<PathBuf> {
    ["model.json", "model.onnx", "model.tflite", "model.txt", "model.ubj"]
        .into_iter()
        .map(|name| folder.join(name))
        .find(|file| file.exists())
}

/// In the order of their names.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<_> = entries.with_context(|| format!("cannot list {}", folder.display()))?;
    entries.sort();
    Ok(entries)
}

pub fn data_sets(folder: &Path) -> Result<Vec<DataSet>> {
    Ok(numbered(folder, "test_data_set_", &[""])?.into_iter().map(|(_, folder)| DataSet { folder }).collect())
}

/// The entries named `PREFIX` and a number, in the numbers' order.
fn numbered(folder: &Path, prefix: &str, suffixes: &[&str]) -> Result<Vec<(usize, PathBuf)>> {
    let number = |path: &Path| {
        let rest = path.file_name()?.to_str()?.strip_prefix(prefix)?;
        suffixes.iter().find_map(|suffix| rest.strip_suffix(suffix)?.parse().ok())
    };
    let mut found: Vec<_> = entries(folder)?.into_iter().filter_map(|path| Some((number(&path)?, path))).collect();
    found.sort();
    Ok(found)
}

impl DataSet {
    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().display().to_string()
    }

    pub fn inputs(&self) -> Result<Vec<Tensor>> {
        self.tensors("input_")
    }

    pub fn outputs(&self) -> Result<Vec<Tensor>> {
        self.tensors("output_")
    }

    /// Those of the inputs and of the outputs.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let [inputs, outputs] = ["input_", "output_"].map(|prefix| numbered(&self.folder, prefix, SUFFIXES));
        Ok(inputs?.into_iter().chain(outputs?).map(|(_, file)| file).collect())
    }

    fn tensors(&self, prefix: &str) -> Result<Vec<Tensor>> {
        let read = |(position, (number, file)): (usize, (usize, PathBuf))| {
            ensure!(number <= position, "{} has no {prefix}{position}", self.folder.display());
            ensure!(number == position, "{} has two files for {prefix}{number}", self.folder.display());
            Ok(modelc_frontend::read_tensor(file)?)
        };
        numbered(&self.folder, prefix, SUFFIXES)?.into_iter().enumerate().map(read).collect()
    }
}
