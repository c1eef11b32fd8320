//! The options of a build script.

use crate::{Embed, Error, Model, Options, cargo};
use std::path::Path;

/// Compiles one model from a build script. Each method is the option of `modelc build` with that name.
///
/// ```no_run
/// modelc_build::Builder::new("net.onnx").dim("seq", 128).compile()?;
/// # Ok::<(), modelc_build::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is written until `compile` is called"]
pub struct Builder {
    pub(crate) model: Model,
    pub(crate) options: Options,
    pub(crate) precompile: bool,
}

impl Builder {
    /// A relative path starts at the package's folder.
    pub fn new(model: impl AsRef<Path>) -> Self {
        Self { model: model.as_ref().into(), options: Options::default(), precompile: true }
    }

    /// Several models as the entry points of one module, each with its name. It writes `net.rs`, unless it is named.
    pub fn entries(entries: impl IntoIterator<Item = (impl Into<String>, impl AsRef<Path>)>) -> Self {
        Self { model: Model::entries(entries), ..Self::new("") }.name("net")
    }

    /// At opt-level 0 the script compiles the model itself, optimised, so that it is fast in debug builds too.
    /// With `false` it is compiled as part of your crate. The command has no such option.
    pub fn precompile(mut self, precompile: bool) -> Self {
        self.precompile = precompile;
        self
    }

    /// Writes the Rust file to Cargo's `OUT_DIR`, and tells Cargo which files to watch.
    pub fn compile(self) -> Result<(), Error> {
        self.options.require_share()?;
        cargo::compile(self.model, &self.options.or_embed(Embed::File), self.precompile)
    }
}
