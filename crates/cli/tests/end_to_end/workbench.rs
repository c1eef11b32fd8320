//! A scratch folder in which tests write files and run commands.

use modelc_harness::{Harness, Language};
use modelc_ir::Tensor;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

pub const LANGUAGES: [&str; 2] = ["c", "rust"];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Under `MODELC_SWEEP` the tests leave out no case and no optimisation.
pub fn is_sweep() -> bool {
    env::var_os("MODELC_SWEEP").is_some()
}

/// The variable and the flag that halve a compiler's time, for the tests that are not about optimised code.
pub fn quick_flags() -> impl Iterator<Item = (&'static str, &'static str)> {
    [("CFLAGS", "-O0"), ("RUSTFLAGS", "-Copt-level=0")].into_iter().filter(|_| !is_sweep())
}

pub fn quick_harness(language: Language) -> Harness {
    let mut harness = Harness::new(language).unwrap();
    let own = quick_flags().nth(usize::from(language == Language::Rust));
    harness.toolchain.flags.extend(own.map(|(_, flag)| flag.into()));
    harness
}

/// Commands run in the folder, which starts with a copy of each fixture.
pub struct Workbench(TempDir);

impl Workbench {
    pub fn new() -> Self {
        let bench = Self(TempDir::new().unwrap());
        copy_folder(&repository().join("fixtures"), bench.0.path());
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn write_tensor(&self, name: &str, tensor: Tensor) {
        let mut bytes = Vec::new();
        modelc_frontend::write_npy(&mut bytes, &tensor).unwrap();
        self.write(name, bytes);
    }

    pub fn tensor(&self, name: &str) -> Tensor {
        modelc_frontend::read_tensor(self.path(name)).unwrap()
    }

    /// Makes a case of the digit classifier, from pairs of a sample and the one whose output it should give.
    pub fn digits_case(&self, case: &str, data_sets: &[(&str, &str)]) {
        self.write(&format!("{case}/model.json"), self.read("digits/net.json"));
        self.write(&format!("{case}/digits.safetensors"), self.read("digits/digits.safetensors"));
        for (number, (input, output)) in data_sets.iter().enumerate() {
            let folder = format!("{case}/test_data_set_{number}");
            self.write(&format!("{folder}/input_0.npy"), self.read(&format!("digits/samples/{input}.npy")));
            self.write(&format!("{folder}/output_0.npy"), self.read(&format!("digits/samples/{output}.expected.npy")));
        }
    }

    /// The words of the line are its program and arguments. `modelc` is the binary under test, for what they start too.
    /// It optimises only for boards.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match words.next().unwrap() {
            "modelc" => Command::new(env!("CARGO_BIN_EXE_modelc")),
            local if local.starts_with("./") => Command::new(self.path(local)),
            program => Command::new(program),
        };
        command.args(words).current_dir(self.0.path()).env("MODELC_CACHE", self.path("programs"));
        if line.starts_with("modelc ") && !line.contains("--board") {
            command.envs(quick_flags());
        }
        let (own, others) = (Path::new(env!("CARGO_BIN_EXE_modelc")).parent(), env::var_os("PATH").unwrap());
        command
            .env("PATH", env::join_paths(own.map(PathBuf::from).into_iter().chain(env::split_paths(&others))).unwrap());
        command
    }

    #[track_caller]
    pub fn succeeds(&self, line: &str) -> Ran {
        Ran::with_status(0, &mut self.command(line))
    }

    #[track_caller]
    pub fn exits(&self, status: i32, line: &str) -> Ran {
        Ran::with_status(status, &mut self.command(line))
    }
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

pub struct Ran {
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn with_status(status: i32, command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}\n  help: see docs/testing.md for the tools"));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
        Self { stdout, stderr }
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn quietly(self) -> Self {
        assert_eq!(self.stderr, "");
        self
    }
}
