//! A model as a shared library and its side file, from the cache if they are there.

use anyhow::Result;
use modelc_build::driver::{Caller, Patience, Source, notes, write_all_or_nothing};
use modelc_harness::{Cache, TemporaryFolder, Toolchain};
use modelc_ir::Tensor;
use modelc_package::{Generated, Interface, native_toolchain, shared_library};
use modelc_passes::Compiled;
use pyo3::prelude::*;
use std::path::PathBuf;

type Samples = Vec<(String, Tensor)>;

#[pyclass(frozen)]
#[derive(Default)]
pub struct Built {
    #[pyo3(get)]
    library: PathBuf,
    #[pyo3(get)]
    side_file: Option<PathBuf>,
    #[pyo3(get)]
    notes: Vec<String>,
    #[pyo3(get)]
    warnings: Vec<String>,
    /// It holds the files, unless the cache does.
    _folder: Option<TemporaryFolder>,
}

struct Build {
    samples: Samples,
    interface: Interface,
}

impl Caller for Build {
    const PATIENCE: Option<Patience> = None;

    fn samples(&self) -> Samples {
        self.samples.clone()
    }

    fn compiled(&mut self, compiled: &Compiled) {
        self.interface = Interface::of(&compiled.module);
    }
}

/// `stamps` stand for the files that the model's hash does not. Without them, nothing is cached.
pub fn build(source: &Source, samples: Samples, stamps: Option<&str>) -> Result<Built> {
    let (toolchain, options) = (native_toolchain()?, &source.options);
    let has_side_file = options.swap.is_some() || options.embed == Some(modelc_build::Embed::None);
    let mut built = Built::default();
    let cache =
        modelc_cli::cache_for_weights("sessions").filter(|_| options.report.is_none() && options.dump_after.is_empty());
    let places = match cache.as_ref().zip(stamps) {
        Some((cache, stamps)) => places(cache, &toolchain, (source, stamps), &samples, &mut built.notes)?,
        None => Vec::new(),
    };
    let places = &places[..places.len().min(1 + usize::from(has_side_file))];
    let cached =
        |built: Built| Built { library: places[0].clone(), side_file: places.get(1).cloned(), _folder: None, ..built };
    if !places.is_empty() && places.iter().all(|place| Cache::mark_used(place).is_ok()) {
        return Ok(cached(built));
    }
    let mut build = Build { samples, interface: Interface::default() };
    let artifacts = source.generate(&mut build, &mut std::io::stdout())?;
    let (generated, report) = Generated::new(artifacts.files, build.interface, options);
    write_all_or_nothing(&report, &source.files)?;
    let folder = TemporaryFolder::new_in(&std::env::temp_dir())?;
    let library = shared_library(&toolchain, &generated, &folder)?;
    let side_file = generated.side_file.as_ref().map(|_| folder.path().join("weights.bin"));
    side_file.iter().zip(generated.side_file).try_for_each(|(path, bytes)| std::fs::write(path, bytes))?;
    let store = |cache: &Cache| {
        places
            .iter()
            .zip([&library].into_iter().chain(&side_file))
            .all(|(place, file)| cache.store(place, file).is_ok())
    };
    let is_stored =
        cache.as_ref().is_some_and(store) && !places.is_empty() && places.iter().all(|place| place.exists());
    built = Built { library, side_file, notes: artifacts.notes, warnings: artifacts.warnings, _folder: Some(folder) };
    Ok(if is_stored { cached(built) } else { built })
}

/// The cache's entries for the library and for the side file.
fn places(
    cache: &Cache,
    toolchain: &Toolchain,
    (source, stamps): (&Source, &str),
    samples: &Samples,
    said: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    let mut parts = vec![source.model.hash().into_bytes(), format!("{:?} {stamps}", source.options).into_bytes()];
    if !samples.is_empty() {
        // Of the samples, only what shapes the code counts.
        let imported = source.import(samples)?;
        let graph = &imported.graph;
        parts.extend(graph.inputs().iter().map(|&input| format!("{:?}", graph[input].shape).into_bytes()));
        for (name, tensor) in
            samples.iter().filter(|(name, _)| imported.taken.contains(name) || source.options.self_test)
        {
            parts.extend([format!("{name:?} {:?}", tensor.dims()).into_bytes(), tensor.bytes().to_vec()]);
        }
        *said = notes(&imported);
    }
    let library = cache.entry_of(toolchain, parts)?;
    let side_file = library.with_extension("weights.modelc-program");
    Ok(vec![library, side_file])
}
