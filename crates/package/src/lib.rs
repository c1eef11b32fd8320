//! Wraps generated code as a package of another ecosystem. It gives files in memory, and knows no operator.
//!
//! Python and JavaScript each have one run-time library for all models, which reads the model's [`Interface`].

mod arduino;
mod cargo;
mod compiler;
mod generated;
mod interface;
mod js;
mod naming;
mod python;

pub use compiler::{native_toolchain, shared_library};
pub use generated::Generated;
pub use interface::Interface;
pub use naming::Name;

use anyhow::Result;
use modelc_build::{Embed, Options, Target};
use std::path::PathBuf;

/// Paths within the package's folder, and contents.
pub type Files = Vec<(PathBuf, Vec<u8>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ecosystem {
    Python,
    Js,
    Cargo,
    Arduino,
}

pub struct Package {
    pub ecosystem: Ecosystem,
    pub name: Name,
    /// Three numbers, which every ecosystem takes.
    pub version: String,
}

/// Compiles the model for a target.
pub type Generate<'a> = dyn FnMut(Target) -> Result<Generated> + 'a;

impl Package {
    /// The options to compile the model under, where the user has given these.
    pub fn options(&self, given: Options) -> Result<Options> {
        match self.ecosystem {
            Ecosystem::Python => for_a_library(given, "a Python package"),
            Ecosystem::Js => js::options(given),
            Ecosystem::Cargo => Ok(cargo::options(given)),
            Ecosystem::Arduino => arduino::options(given, &self.name),
        }
    }

    pub fn files(&self, options: &Options, generate: &mut Generate) -> Result<Files> {
        match self.ecosystem {
            Ecosystem::Python => python::files(self, generate(options.target)?),
            Ecosystem::Js => js::files(self, options.target, generate),
            Ecosystem::Cargo => Ok(cargo::files(self, options, generate(options.target)?)),
            Ecosystem::Arduino => Ok(arduino::files(self, options, generate(options.target)?)),
        }
    }

    /// A template with its name and version in place.
    fn fill(&self, template: &str) -> String {
        let template = template.replace("{{name}}", self.name.as_given()).replace("{{version}}", &self.version);
        template.replace("{{net}}", &self.name.identifier()).replace("{{NET}}", &self.name.identifier().to_uppercase())
    }
}

/// For C that another language loads: its names start with `net_`, and its weights are a file unless the user says otherwise.
pub fn for_a_library(given: Options, subject: &str) -> Result<Options> {
    anyhow::ensure!(
        given.externs.is_empty() && given.target != Target::Cuda,
        "{subject} cannot have --extern or --target cuda\n  help: write the code with `modelc build`, and link it yourself"
    );
    let embed = given.embed.filter(|&embed| embed != Embed::File);
    let mut options = given.name("net");
    options.embed = embed.or(options.swap.is_none().then_some(Embed::None));
    options.out = "net.c".into();
    Ok(options)
}

fn file(path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> (PathBuf, Vec<u8>) {
    (path.into(), contents.into())
}
