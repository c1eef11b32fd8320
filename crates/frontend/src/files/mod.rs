//! The files around a model: its weights, and single tensors.

mod foreign;
mod npy;
mod safetensors;

pub(crate) use foreign::foreign_format;
pub use npy::{is_own_npy, write_npy};
pub use safetensors::read_safetensors;

use crate::onnx;
use crate::problem::{Problems, Refusal, Result, ensure};
use bytes::Bytes;
use modelc_ir::Tensor;
use modelc_ir::limits::Allowance;
use safetensors::Archive;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

/// Reads a NumPy `.npy` file or an ONNX `TensorProto` (`.pb`), recognised by content.
pub fn read_tensor(path: impl AsRef<Path>) -> Result<Tensor, Problems> {
    let path = path.as_ref();
    let tensor = read_bytes(path).and_then(|bytes| {
        if npy::recognises(&bytes) {
            return npy::read(&bytes);
        }
        onnx::read_tensor(bytes.clone(), &mut Folder::of(path))
            .map_err(|refusal| foreign_format(&bytes).unwrap_or(refusal))
    });
    tensor.map_err(|refusal| Problems::new("read", path, vec![refusal.at("")]))
}

pub(crate) fn read_bytes(path: &Path) -> Result<Bytes> {
    std::fs::read(path).map(Bytes::from).map_err(|error| Refusal::new(error.to_string()))
}

/// The folder that a model lies in. Each file in it is read once.
pub(crate) struct Folder {
    root: PathBuf,
    is_absent: bool,
    /// Where links may lead: the folder, and that of the model's own file if the model is a link, as in a hub's cache.
    homes: Vec<PathBuf>,
    files: BTreeMap<PathBuf, Bytes>,
    archives: BTreeMap<String, Archive>,
    /// The elements that weights may still have. Sparse ones are spelt out, and many may name the same bytes.
    pub elements_left: Allowance,
}

impl Folder {
    pub fn of(model: &Path) -> Self {
        let root = model.parent().unwrap_or(Path::new("")).to_owned();
        let beside_target = model.canonicalize().ok().and_then(|target| target.parent().map(Path::to_owned));
        Self {
            homes: root.join(".").canonicalize().into_iter().chain(beside_target).collect(),
            root,
            is_absent: false,
            files: BTreeMap::new(),
            archives: BTreeMap::new(),
            elements_left: Allowance::for_weights(0),
        }
    }

    /// For a model that came from no file, and so may name none.
    pub fn absent() -> Self {
        Self { is_absent: true, ..Self::of(Path::new("")) }
    }

    /// Either slash separates folders, so that a model means the same on every system.
    pub fn read(&mut self, name: &str) -> Result<Bytes> {
        ensure!(!name.is_empty(), "the name of its file is empty");
        if self.is_absent {
            return Err(Refusal::new(format!("the model has no folder in which to find {name:?}"))
                .help("give the model by its path, or save it with its weights inside"));
        }
        // A build script tells Cargo of each file in a line.
        ensure!(!name.contains(char::is_control), "the name of its file {name:?} holds a control character");
        let parts = || name.split(['/', '\\']);
        if name.starts_with(['/', '\\']) || name.get(1..2) == Some(":") || parts().any(|part| part == "..") {
            return Err(Refusal::new(format!("the file {name:?} is outside the model's folder"))
                .help("put the file beside the model and name it by a relative path"));
        }
        let path = self.root.join(parts().filter(|part| *part != ".").collect::<PathBuf>());
        if let Some(bytes) = self.files.get(&path) {
            return Ok(bytes.clone());
        }
        if path.canonicalize().is_ok_and(|target| !self.homes.iter().any(|home| target.starts_with(home))) {
            return Err(Refusal::new(format!("a symbolic link leads the file {name:?} out of the model's folder"))
                .help("if you trust the model with that file, put a copy or a hard link in the link's place"));
        }
        // A device or a pipe may never end.
        ensure!(path.is_file() || !path.exists(), "{name:?} is not a plain file");
        let bytes = read_bytes(&path).map_err(|refusal| {
            Refusal::new(format!("cannot read {}: {}", path.display(), refusal.what))
                .help("keep the model and its weight files together, under the names they were saved with")
        })?;
        if let Some(refusal) = foreign::lfs_pointer(&bytes) {
            return Err(in_file(name, refusal));
        }
        self.elements_left.add_weights(bytes.len());
        self.files.insert(path, bytes.clone());
        Ok(bytes)
    }

    /// The array in a `.npy` file, or the one with this key in a safetensors file.
    pub fn tensor(&mut self, name: &str, key: &str) -> Result<Tensor> {
        let bytes = self.read(name)?;
        self.spend(1)?;
        let tensor = match self.archives.entry(name.into()) {
            _ if npy::recognises(&bytes) => npy::read(&bytes),
            Entry::Occupied(known) => known.get().tensor(key),
            Entry::Vacant(new) => Archive::open(&bytes).and_then(|archive| new.insert(archive).tensor(key)),
        };
        let tensor = tensor.map_err(|refusal| in_file(name, refusal))?;
        self.spend(tensor.len()).map(|()| tensor)
    }

    /// Accounts for a tensor that was taken from a file.
    pub fn spend(&mut self, elements: usize) -> Result<()> {
        ensure!(
            self.elements_left.spend_or_end(elements),
            "its weights name the same bytes more often than the limit allows"
        );
        Ok(())
    }

    pub fn into_paths(self) -> impl Iterator<Item = PathBuf> {
        self.files.into_keys()
    }
}

fn in_file(name: &str, refusal: Refusal) -> Refusal {
    Refusal { what: format!("in the file {name:?}: {}", refusal.what), ..refusal }
}
