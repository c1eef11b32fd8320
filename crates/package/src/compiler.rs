//! Compiles generated C to a shared library, or to WebAssembly.

use crate::{Generated, file};
use anyhow::{Context, Result, bail, ensure};
use modelc_harness::{GET_A_COMPILER, Language, TemporaryFolder, Toolchain, spare_compiler, words};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const WASM_FLAGS: &str = "--target=wasm32-freestanding -O2 -mbulk-memory -nostdlib -s -Wl,--no-entry -Wl,--export-dynamic \
    -Wl,--export=__heap_base -Wl,-z,stack-size=1048576";
/// JavaScript supplies C's mathematics. These leave it undefined, as clang and as Zig spell that.
const IMPORT_FLAGS: [&str; 2] = ["-Wl,--allow-undefined", "-Wl,--import-symbols"];
/// Debian and Homebrew put these after the name.
const CLANG_VERSIONS: std::ops::Range<u32> = 17..30;

/// That of `CC` and `CFLAGS`.
pub fn native_toolchain() -> Result<Toolchain> {
    let mut toolchain = Toolchain::from_env(Language::C)?;
    toolchain.flags.splice(0..0, ["-O2", "-shared", "-fPIC"].map(String::from));
    let version = Command::new(&toolchain.compiler[0]).arg("--version").output();
    version
        .map_err(|error| no_compiler(&format!("cannot start the C compiler {:?}: {error}", toolchain.compiler[0])))?;
    Ok(toolchain)
}

fn no_compiler(fault: &str) -> anyhow::Error {
    anyhow::anyhow!("{fault}\n  help: {GET_A_COMPILER}")
}

/// The model with a function that gives its interface.
pub(crate) fn library_source(generated: &Generated) -> String {
    let bytes: String = generated.interface.0.to_string().bytes().map(|byte| format!("{byte},")).collect();
    include_str!("python/_library.c.in").replace("{{interface}}", &bytes)
}

/// It writes the library in the folder, and gives its path.
pub fn shared_library(toolchain: &Toolchain, generated: &Generated, folder: &TemporaryFolder) -> Result<PathBuf> {
    let libraries = if cfg!(windows) { &[][..] } else { &["-lm", "-pthread"] };
    let words = [&toolchain.compiler[..], &toolchain.flags].concat();
    compile(&words, (&library_source(generated), &generated.source), libraries, folder)
}

pub(crate) struct WasmCompiler(Vec<String>);

impl WasmCompiler {
    /// That of `WASM_CC`, or else the first clang that can link WebAssembly.
    pub fn find() -> Result<Self> {
        let names = ["clang".into()].into_iter().chain(CLANG_VERSIONS.rev().map(|version| format!("clang-{version}")));
        let (commands, fault) = match words("WASM_CC")? {
            named if named.is_empty() => (
                Vec::from_iter(names.map(|name| vec![name]).chain(spare_compiler())),
                "there is no clang with a linker for WebAssembly on PATH, and none is named in WASM_CC",
            ),
            named => (vec![named], "the compiler in WASM_CC does not build WebAssembly with relaxed SIMD"),
        };
        let with_flags = |command: Vec<String>| IMPORT_FLAGS.map(|flag| Self([&command[..], &[flag.into()]].concat()));
        let works =
            |own: &Self| own.compile("#include <wasm_simd128.h>\nint is_here;", b"", &["-mrelaxed-simd"]).is_ok();
        commands.into_iter().flat_map(with_flags).find(works).ok_or_else(|| no_compiler(fault))
    }

    pub fn compile(&self, main: &str, model: &[u8], features: &[&str]) -> Result<Vec<u8>> {
        let folder = TemporaryFolder::new_in(&std::env::temp_dir())?;
        let words = Vec::from_iter(self.0.iter().cloned().chain(WASM_FLAGS.split(' ').map(String::from)));
        Ok(fs::read(compile(&words, (main, model), features, &folder)?)?)
    }
}

/// `main` includes the model as `net.c`.
fn compile(words: &[String], (main, model): (&str, &[u8]), last: &[&str], folder: &TemporaryFolder) -> Result<PathBuf> {
    for (name, contents) in [file("main.c", main), file("net.c", model)] {
        fs::write(folder.path().join(name), contents)?;
    }
    let (mut command, [source, result]) =
        (Command::new(&words[0]), ["main.c", "net.out"].map(|own| folder.path().join(own)));
    // The compiler's own temporary files and caches hold the model too.
    command.args(&words[1..]).arg(source).arg("-o").arg(&result).args(last);
    command.env("TMPDIR", folder.path()).env("ZIG_LOCAL_CACHE_DIR", folder.path());
    let output = command.output().with_context(|| format!("cannot start the compiler {:?}", words[0]))?;
    if !output.status.success() {
        bail!("{} failed on the generated code:\n{}", words[0], String::from_utf8_lossy(&output.stderr).trim_end());
    }
    ensure!(result.exists(), "{} wrote no file", words[0]);
    Ok(result)
}
