//! What reading a file needs, and what it gives.

use crate::{Kind, Preparation};
use modelc_frontend::{ImportOptions, Model, PixelInput};
use modelc_ir::Tensor;
use std::path::PathBuf;

/// Reads files for one model. Its methods come with the feature `readers`.
pub struct Reader<'a> {
    pub model: &'a Model,
    pub options: &'a ImportOptions,
    pub pixels: &'a [PixelInput],
    pub preparation: &'a Preparation,
    /// Whether a table may have more rows than the input's batch of one.
    pub takes_batches: bool,
}

/// What a file gives an input.
pub struct Data {
    pub kind: Kind,
    /// One tensor, or those for consecutive runs of a model with state.
    pub pieces: Vec<Tensor>,
    /// The rate of a sound's pieces.
    pub rate: Option<u32>,
    /// A sound's own rate, if the model's is unknown.
    pub assumed_rate: Option<u32>,
    /// What was done to this file.
    pub notes: Vec<String>,
    /// What was assumed of the model, and may be wrong.
    pub warnings: Vec<String>,
    /// Those beside the model that were read too.
    pub files: Vec<PathBuf>,
}

impl Data {
    pub fn new(kind: Kind) -> Self {
        let (pieces, notes, warnings, files) = Default::default();
        Self { kind, pieces, rate: None, assumed_rate: None, notes, warnings, files }
    }
}

/// Whether an input or a key of this name gives the sample rate.
pub fn is_rate(name: &str) -> bool {
    let letters = name.to_lowercase().replace(|letter: char| !letter.is_alphabetic(), "");
    ["sr", "samplerate", "sampleratehz", "samplingrate", "audiosamplerate"].contains(&letters.as_str())
}
