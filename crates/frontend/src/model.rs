//! A model file, recognised by its content and read into memory.

use crate::files::{Folder, foreign_format, read_bytes};
use crate::network::{Attribute, Declared, DeclaredDim, Network};
use crate::problem::{Problem, Problems, Refusal};
use crate::{
    Converted, Draft, ImportOptions, Imported, InputFormat, PixelInput, Schema, boosters, import, json, onnx, tflite,
};
use bytes::Bytes;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct Model {
    /// The model's own file comes first.
    files: Vec<PathBuf>,
    /// Empty if it was a draft.
    bytes: Bytes,
    network: Network,
    is_net_json: bool,
    /// Where a draft says so, and not its nodes.
    asks_for_bytes: bool,
}

impl Model {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Problems> {
        Self::read_entry(path, None)
    }

    /// `entry` names one of a TFLite file's signatures.
    pub fn read_entry(path: impl AsRef<Path>, entry: Option<&str>) -> Result<Self, Problems> {
        let path = path.as_ref();
        let bytes = read_bytes(path).map_err(|refusal| vec![refusal.at("")]);
        let model = bytes.and_then(|bytes| Self::open(path, bytes, Folder::of(path), entry));
        model.map_err(|list| Problems::new("read", path, list))
    }

    /// No file is read: `name` only stands for one in messages.
    pub fn from_bytes(name: &Path, bytes: Vec<u8>, entry: Option<&str>) -> Result<Self, Problems> {
        Self::open(name, bytes.into(), Folder::absent(), entry).map_err(|list| Problems::new("read", name, list))
    }

    fn open(path: &Path, bytes: Bytes, mut folder: Folder, entry: Option<&str>) -> Result<Self, Vec<Problem>> {
        let mut is_net_json = false;
        let network = match onnx::read(bytes.clone(), &mut folder) {
            _ if tflite::recognises(&bytes) => tflite::read(&bytes, entry).map_err(|refusal| vec![refusal.at("")])?,
            Ok(network) => network,
            Err(damage) => match (foreign_format(&bytes), boosters::recognised(&bytes)) {
                (None, Some(format)) => boosters::read(&bytes, format).map_err(|refusal| vec![refusal.at("")])?,
                (None, None) if json::recognises(&bytes) => {
                    is_net_json = true;
                    json::read(&bytes, &mut folder)?
                }
                (foreign, _) => return Err(vec![foreign.unwrap_or(damage).at("")]),
            },
        };
        if let Some(entry) = entry.filter(|_| !tflite::recognises(&bytes)) {
            let refusal = Refusal::new("only TFLite files have signatures to choose from").help("leave the option out");
            return Err(vec![refusal.at(format!("--entry {entry}"))]);
        }
        Ok(Self {
            files: [path.to_owned()].into_iter().chain(folder.into_paths()).collect(),
            bytes,
            network,
            is_net_json,
            asks_for_bytes: false,
        })
    }

    /// Messages name the first of the `files`. Panics if there is none.
    pub fn from_draft(Draft(network): Draft, files: Vec<PathBuf>, asks_for_bytes: bool) -> Self {
        assert!(!files.is_empty(), "a model comes from a file");
        Self { files, bytes: Bytes::new(), network, is_net_json: false, asks_for_bytes }
    }

    /// Its nodes and weights, with no inputs or outputs. Further nodes are in its own opset.
    pub fn into_draft(mut self) -> Draft {
        self.network.graph.inputs.clear();
        self.network.graph.outputs.clear();
        Draft(self.network)
    }

    /// The names of a TFLite file's signatures, this one's first, if it has several and none was asked for.
    pub fn signature_names(&self) -> &[String] {
        &self.network.signatures
    }

    /// A model for each of those. A variable that any of them writes is a state of all that use it.
    pub fn signatures(&self) -> Result<Vec<Self>, Problems> {
        let open = |name: &String| Self::open(&self.files[0], self.bytes.clone(), Folder::absent(), Some(name));
        let models = self.signature_names().iter().map(open).collect::<Result<Vec<_>, _>>();
        let mut models = models.map_err(|list| Problems::new("read", &self.files[0], list))?;
        let own_keys = |model: &Self| {
            let states = BTreeSet::from_iter(model.network.states.iter().map(|(state, _)| state.as_str()));
            let written = model.variables().filter(|(name, _)| states.contains(name));
            BTreeSet::from_iter(written.map(|(_, key)| key.to_owned()))
        };
        let written = BTreeSet::from_iter(models.iter().flat_map(own_keys));
        for model in &mut models {
            let (own, Network { graph, states, variables, .. }) = (own_keys(model), &mut model.network);
            for (_, read) in variables.iter().filter(|(key, _)| written.contains(key) && !own.contains(key)) {
                states.push((read.name.clone(), read.name.clone()));
                graph.inputs.push(read.clone());
            }
        }
        Ok(models)
    }

    /// The name of each variable here, and a key that it has in all signatures.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.network.variables.iter().map(|(key, variable)| (variable.name.as_str(), key.as_str()))
    }

    /// The model's file, then each file of weights that it names.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// What the user should know about how the file was read.
    pub fn notes(&self) -> &[String] {
        &self.network.notes
    }

    /// If it is a classical model.
    pub fn schema(&self) -> Option<&Schema> {
        self.network.schema.as_ref()
    }

    /// Converters leave the rows of a classical model's inputs unnamed, though all share them. This names them.
    pub fn name_rows(&mut self, name: &str) {
        let Network { graph, schema, .. } = &mut self.network;
        for input in graph.inputs.iter_mut().filter(|_| schema.is_some()) {
            if let Some([rows @ DeclaredDim::Unknown, ..]) = input.dims.as_deref_mut() {
                *rows = DeclaredDim::Named(name.into());
            }
        }
    }

    /// The name that the model gives itself.
    pub fn name(&self) -> Option<&str> {
        self.network.name.as_deref()
    }

    /// The producer, the description and the model's own keys and values.
    pub fn metadata(&self) -> &[(String, String)] {
        &self.network.metadata
    }

    /// The metadata without free text and paths.
    pub fn credits(&self) -> Vec<(String, String)> {
        crate::credits::among(self.metadata(), self.is_net_json)
    }

    /// The SHA-256 of the model's file, in hexadecimal. Each call computes it. That of a draft is of its nodes and of
    /// samples of its weights.
    pub fn hash(&self) -> String {
        let digest = match self.bytes.is_empty() {
            true => Vec::from_iter(Draft::hash(&self.network)),
            false => Sha256::digest(&self.bytes).to_vec(),
        };
        digest.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// What a caller must feed, as declared. Inputs that have a stored value or are the model's own state are not.
    pub fn inputs(&self) -> Vec<&Declared> {
        let Network { graph, states, .. } = &self.network;
        let is_fed = |name: &str| graph.weight(name).is_none() && states.iter().all(|(state, _)| state != name);
        graph.inputs.iter().filter(|input| is_fed(&input.name)).collect()
    }

    /// Whether it has quantized products, and each says that its activations may be rounded to bytes.
    pub fn asks_for_bytes(&self) -> bool {
        let mut products = self.network.graph.nodes.iter().filter(|node| node.operator == "MatMulNBits").peekable();
        let asks = |(name, value): &(String, Attribute)| name == "accuracy_level" && matches!(value, Attribute::Int(4));
        self.asks_for_bytes || products.peek().is_some() && products.all(|node| node.attributes.iter().any(asks))
    }

    /// Whether it keeps tensors between runs without being told to.
    pub fn has_state(&self) -> bool {
        !self.network.states.is_empty()
    }

    pub fn outputs(&self) -> &[Declared] {
        &self.network.graph.outputs
    }

    pub fn layers(&self) -> Vec<crate::Layer> {
        crate::layers::of(&self.network.graph)
    }

    /// From now on the input takes pixels. `rank` counts where the model declares no shape.
    pub fn take_pixels(
        &mut self,
        input: &str,
        format: InputFormat,
        rank: Option<usize>,
    ) -> Result<PixelInput, Problems> {
        PixelInput::attach(&mut self.network, input, format, rank).map_err(|refusal| {
            Problems::new("compile", &self.files[0], vec![refusal.at(format!("--input-format {input}"))])
        })
    }

    /// As net.json, with what the options settle of its signature. The model need not be one that compiles.
    pub fn convert(&self, options: &ImportOptions, weights_file: &str) -> Result<Converted, Problems> {
        // Only importing tells which samples decide a shape.
        let imported = (!options.offered.is_empty()).then(|| self.import(options).ok()).flatten();
        let taken = imported.into_iter().flat_map(|imported| imported.taken).collect();
        let pinned = import::Pinned::new(&self.network, options, &taken);
        let converted = pinned.and_then(|pinned| json::write(&self.network, &pinned, weights_file));
        converted.map_err(|list| Problems::new("convert", &self.files[0], list))
    }

    pub fn import(&self, options: &ImportOptions) -> Result<Imported, Problems> {
        import::import(&self.network, options).map_err(|list| Problems::new("compile", &self.files[0], list))
    }
}
