//! The driver's files, by their roles.

use crate::{Files, Interface};
use modelc_build::Options;

pub struct Generated {
    pub source: Vec<u8>,
    /// Empty for Rust.
    pub header: String,
    /// The weights or the swap file.
    pub side_file: Option<Vec<u8>>,
    pub interface: Interface,
}

impl Generated {
    /// It gives back the report, if the options ask for one.
    pub fn new(mut files: Files, interface: Interface, options: &Options) -> (Self, Files) {
        let report = files.split_off(files.len() - usize::from(options.report.is_some()));
        let mut contents = files.into_iter().map(|(_, bytes)| bytes);
        let source = contents.next().expect("the source comes first");
        let header = options.out.extension().filter(|extension| *extension == "c").and_then(|_| contents.next());
        let header = String::from_utf8_lossy(&header.unwrap_or_default()).into();
        (Self { source, header, side_file: contents.next(), interface }, report)
    }

    /// Whether the header declares this function, less its prefix.
    pub(crate) fn has_call(&self, prefix: &str, name: &str) -> bool {
        let call = format!("{prefix}_{name}(");
        self.header
            .lines()
            .any(|line| line.starts_with(&format!("{}_API ", prefix.to_uppercase())) && line.contains(&call))
    }
}
