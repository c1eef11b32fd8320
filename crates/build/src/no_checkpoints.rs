//! Stands for `checkpoint.rs` and `text.rs` without the feature `checkpoints`.

use crate::Options;
use crate::error::{Error, Result};
use crate::source::Source;
use modelc_passes::Compiled;
use std::path::Path;

pub enum Wording {}

impl Wording {
    pub fn options(&self) -> &Options {
        match *self {}
    }

    pub fn labels(&self) -> &[String] {
        match *self {}
    }

    pub fn plan(&self, _: &mut Vec<String>) -> Result<Plan> {
        match *self {}
    }
}

pub enum Plan {}

impl Plan {
    pub fn arena_bytes(&self) -> usize {
        match *self {}
    }

    pub fn attach(self, _: &mut Compiled) {
        match self {}
    }
}

pub fn is_checkpoint(path: &Path) -> bool {
    path.join("config.json").exists()
        || path.ends_with("tokenizer.json")
        || path.extension().is_some_and(|own| own == "gguf")
}

pub fn read(path: &Path, _: &Options) -> Result<Source> {
    Err(Error::new(format!(
        "{} is a checkpoint, and modelc-build was built without the code that reads those",
        path.display()
    ))
    .help("give it features = [\"checkpoints\"] in Cargo.toml"))
}
