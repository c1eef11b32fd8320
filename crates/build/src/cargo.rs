//! A build under Cargo: what its variables say, and what the build script tells it.

use crate::Target;
use crate::accuracy::{self, Patience};
use crate::error::{Error, Result};
use crate::files::write_all_or_nothing;
use crate::generate::Caller;
use crate::options::Options;
use crate::precompile::Precompiled;
use crate::source::Source;
use modelc_loops::Isa;
use modelc_loops::isa::Class;
use modelc_passes::Compiled;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};

pub fn compile(whole: crate::Model, options: &Options, precompile: bool) -> Result<()> {
    let model = &whole.path().to_owned();
    let folder = env::var_os("OUT_DIR").ok_or_else(|| {
        Error::new("OUT_DIR is not set").help("call modelc-build from build.rs, or use the `modelc build` command")
    })?;
    let stem = if model.is_dir() { model.file_name() } else { model.file_stem() };
    let name = options.name.clone().unwrap_or_else(|| stem.unwrap_or_default().to_string_lossy().into());
    require_file_name(&name)?;
    let (folder, is_unoptimised) = (Path::new(&folder), variable("OPT_LEVEL") == "0");
    let precompiled = (precompile && is_unoptimised).then(|| Precompiled::new(folder, &name));
    let out = precompiled.as_ref().map_or(folder.join(format!("{name}.rs")), |own| own.source.clone());
    let mut script = Script { model, platform: Platform::from_env(), data_bytes: 0 };
    let no_std = options.no_std || variable("CARGO_CFG_TARGET_OS") == "none";
    let options = &Options { out, no_std, has_dsp: script.platform.may_have_dsp(), ..options.clone() };
    let source = Source::read(whole, options)?;
    for file in &source.files {
        println!("cargo::rerun-if-changed={}", file.display());
    }
    let files = source.generate(&mut script, &mut std::io::stderr())?.files;
    claim(&name, model)?;
    write_all_or_nothing(&files, &source.files)?;
    match precompiled.map(|own| own.compile(options.no_std, script.data_bytes)).transpose()? {
        Some(Err(why)) => {
            warn(&format!("cannot compile {name}.rs by itself: {}", why.lines().next().unwrap_or_default()));
            warn_of_speed();
        }
        None if is_unoptimised => warn_of_speed(),
        _ => {}
    }
    Ok(())
}

struct Script<'a> {
    model: &'a Path,
    platform: Platform,
    data_bytes: usize,
}

impl Caller for Script<'_> {
    const PATIENCE: Option<Patience> = Some(Patience::BuildScript);

    fn isas(&self, target: Target) -> Result<Vec<Isa>> {
        self.platform.isas(target)
    }

    fn note(&mut self, note: &str) {
        warn(&format!("{}: {note}", self.model.display()));
    }

    fn warning(&mut self, warning: &str) {
        warn(warning);
    }

    fn compiled(&mut self, compiled: &Compiled) {
        self.data_bytes = compiled.module.data.len();
        for (heading, line) in compiled.accuracy.iter().flat_map(accuracy::lines) {
            self.note(&format!("{heading}: {line}"));
        }
    }
}

fn require_file_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(['/', '\\']) {
        return Err(Error::new(format!("{name:?} cannot name a file in OUT_DIR")));
    }
    Ok(())
}

/// Names are compared without case, as some file systems do.
fn claim(name: &str, model: &Path) -> Result<()> {
    static CLAIMED: Mutex<Vec<(String, PathBuf)>> = Mutex::new(Vec::new());
    let mut claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, first)) = claimed.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)) {
        let error = Error::new(format!("{} and {} would both be {name}.rs", first.display(), model.display()));
        return Err(error.help("give one of them another name with Builder::name"));
    }
    claimed.push((name.into(), model.into()));
    Ok(())
}

/// Line by line, so that no text from a model can become an instruction to Cargo.
fn warn(message: &str) {
    modelc_ir::printable(message).lines().for_each(|line| println!("cargo::warning={line}"));
}

fn warn_of_speed() {
    static WARNED: Once = Once::new();
    let profile = if variable("PROFILE") == "release" { "release" } else { "dev" };
    WARNED.call_once(|| {
        warn(&format!(
            "at opt-level 0 the model runs many times slower; add this to the workspace's Cargo.toml:\n    \
             [profile.{profile}.package.{}]\n    opt-level = 3",
            variable("CARGO_PKG_NAME")
        ));
    });
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// What Cargo builds for.
struct Platform {
    triple: String,
    is_host: bool,
    architecture: String,
    features: String,
}

impl Platform {
    fn from_env() -> Self {
        Self {
            triple: variable("TARGET"),
            is_host: variable("TARGET") == variable("HOST"),
            architecture: variable("CARGO_CFG_TARGET_ARCH"),
            features: variable("CARGO_CFG_TARGET_FEATURE"),
        }
    }

    fn can_use(&self, isa: Isa) -> bool {
        // Stable Rust does not tell of a microcontroller's features, but the triple does.
        if isa.class == Class::Microcontroller {
            return self.is_host || self.may_have_dsp();
        }
        isa.architecture.cargo.is_none_or(|(architecture, feature)| {
            self.architecture == architecture && self.features.split(',').any(|enabled| enabled == feature)
        })
    }

    fn has_dsp(&self) -> bool {
        self.triple.starts_with("thumbv7em")
    }

    /// On Armv8-M it is optional, so there the user's choice of target decides.
    fn may_have_dsp(&self) -> bool {
        self.has_dsp() || self.triple.starts_with("thumbv8m.main")
    }

    fn isas(&self, target: Target) -> Result<Vec<Isa>> {
        let target = if target == Target::Auto && self.has_dsp() { Target::CortexM4 } else { target };
        let isas: Vec<_> = target.isas().into_iter().filter(|&isa| self.can_use(isa)).collect();
        if isas.is_empty() || (target == Target::Native && !self.is_host) {
            let error = Error::new(format!("the target `{target}` does not suit Cargo's target {}", self.triple));
            return Err(error.help(match target {
                Target::WasmSimd | Target::WasmRelaxed => {
                    "build for wasm32 with RUSTFLAGS=\"-C target-feature=+simd128\""
                }
                _ => "leave the target at `auto`, which follows Cargo's",
            }));
        }
        Ok(isas)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Isa::*;

    fn cross(architecture: &str, features: &str) -> Platform {
        Platform {
            triple: "other".into(),
            is_host: false,
            architecture: architecture.into(),
            features: features.into(),
        }
    }

    #[test]
    fn auto_generates_only_what_the_target_can_use() {
        let table = [
            ("x86_64", "fxsr,sse,sse2", vec![Avx512, Avx2, Portable]),
            ("x86_64", "fxsr", vec![Portable]),
            ("aarch64", "neon", vec![Neon, Portable]),
            ("wasm32", "simd128", vec![WasmSimd, Portable]),
            ("wasm32", "", vec![Portable]),
            ("riscv64", "a,c,m", vec![Portable]),
        ];
        for (architecture, features, isas) in table {
            assert_eq!(cross(architecture, features).isas(Target::Auto).unwrap(), isas);
        }
    }

    #[test]
    fn a_cortex_m_gets_the_dsp_kernels_only_if_it_has_the_instructions() {
        let isas = |triple: &str, target| Platform { triple: triple.into(), ..cross("arm", "") }.isas(target).unwrap();
        assert_eq!(isas("thumbv7em-none-eabihf", Target::Auto), [Dsp, Portable]);
        assert_eq!(isas("thumbv8m.main-none-eabihf", Target::Auto), [Portable]);
        assert_eq!(isas("thumbv8m.main-none-eabihf", Target::CortexM55), [Helium, HeliumLoops, Portable]);
        assert_eq!(isas("thumbv6m-none-eabi", Target::CortexM4), [Portable]);
    }

    #[test]
    fn a_target_of_another_machine_is_refused() {
        assert!(cross("aarch64", "neon").isas(Target::Avx2).is_err());
        assert!(cross("x86_64", "sse2").isas(Target::Native).is_err());
        assert_eq!(cross("x86_64", "sse2").isas(Target::Avx2).unwrap(), [Avx2]);
    }

    #[test]
    fn a_name_is_given_once() {
        claim("net", Path::new("a/net.onnx")).unwrap();
        let error = claim("Net", Path::new("b/Net.json")).unwrap_err();
        assert!(format!("{error:?}").starts_with("a/net.onnx and b/Net.json would both be Net.rs\n  help:"));
        assert!(require_file_name("../net").is_err());
    }
}
