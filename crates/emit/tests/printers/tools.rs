//! A folder to print modules into, and the compilers and emulators that run there.

use modelc_emit::{Embed, Language, Options, Provenance, emit};
use modelc_loops::Module;
use std::path::Path;
use std::process::Command;

pub const C_FLAGS: &str = "-Wall -Wextra -pedantic -Werror";

pub fn options(language: Language, name: &str, embed: Embed) -> Options {
    let text = || crate::sample::AWKWARD.to_string();
    let provenance = Provenance {
        model_file: text(),
        model_hash: text(),
        metadata: vec![(text(), text().repeat(9))],
        version: "1.2.3".into(),
        options: text(),
    };
    Options {
        language,
        name: name.into(),
        file_stem: name.into(),
        embed,
        no_std: false,
        has_dsp: false,
        section: None,
        provenance,
        profile: false,
    }
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    /// Into `models/`, so that the compiler's working directory is another.
    pub fn print(&self, module: &Module, options: &Options) {
        for file in emit(module.clone(), options).unwrap() {
            self.write(&format!("models/{}", file.name), file.bytes);
        }
    }

    /// Gives the output of the command, which is split at spaces, or else its errors.
    pub fn try_run(&self, command: &str) -> Result<Vec<u8>, String> {
        let mut words = command.split_whitespace();
        let program = words.next().unwrap();
        let program = program.strip_prefix("./").map_or(program.into(), |local| self.path().join(local));
        let output = Command::new(program).args(words).current_dir(self.path()).output();
        let output =
            output.unwrap_or_else(|error| panic!("{command}: {error}\n  help: see docs/testing.md for the tools"));
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(format!("{command}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr))),
        }
    }

    pub fn run(&self, command: &str) -> Vec<u8> {
        self.try_run(command).unwrap_or_else(|errors| panic!("{errors}"))
    }
}
