//! The driver: from a model and its options to files in memory. The command and build scripts call it too.

use crate::accuracy::Patience;
use crate::error::{Error, Result};
use crate::samples::Sample;
use crate::self_test::StoredRun;
use crate::source::Source;
use crate::{Embed, Options, Target, gpu, report};
use modelc_ir::Graph;
use modelc_loops::Isa;
use modelc_passes::Compiled;
use std::io::Write;
use std::path::{Path, PathBuf};

/// A literal has about three bytes for each of the weights', and gcc needs fourteen.
const SLOW_INLINE_BYTES: usize = 16_000_000;
const MOST_INLINE_BYTES: usize = 256_000_000;
/// Code reaches its data by 32-bit offsets.
const MOST_LINKED_BYTES: usize = 2_000_000_000;

/// A net.json, ONNX, TFLite, LightGBM or XGBoost model, or with the feature `checkpoints` a Hugging Face folder, a GGUF
/// file or a `tokenizer.json`. A path converts to it.
#[derive(Clone, Debug)]
pub struct Model(pub(crate) Origin);

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File(PathBuf),
    Bytes(PathBuf, Vec<u8>),
    Entries(Vec<(String, Model)>),
}

impl Model {
    /// A model that holds its own weights. `name` stands for its file in messages and in the generated code.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self(Origin::Bytes(name.into(), bytes.into()))
    }

    /// Several models as the entry points of one module, each with its name: `[("encode", "a.onnx"), ("decode", "b.onnx")]`.
    pub fn entries(entries: impl IntoIterator<Item = (impl Into<String>, impl Into<Self>)>) -> Self {
        Self(Origin::Entries(entries.into_iter().map(|(name, model)| (name.into(), model.into())).collect()))
    }

    /// What stands for it in a message.
    pub(crate) fn path(&self) -> &Path {
        match &self.0 {
            Origin::File(path) | Origin::Bytes(path, _) => path,
            Origin::Entries(entries) => entries.first().map_or(Path::new(""), |(_, first)| first.path()),
        }
    }

    pub(crate) fn open(self, signature: Option<&str>) -> Result<modelc_frontend::Model> {
        match self.0 {
            Origin::File(path) => modelc_frontend::Model::read_entry(path, signature).map_err(Error::new),
            Origin::Bytes(name, bytes) => {
                modelc_frontend::Model::from_bytes(&name, bytes, signature).map_err(Error::new)
            }
            Origin::Entries(_) => Err(Error::new("an entry point cannot have entry points of its own")),
        }
    }
}

impl<P: AsRef<Path>> From<P> for Model {
    fn from(path: P) -> Self {
        Self(Origin::File(path.as_ref().into()))
    }
}

/// What [`generate`] made.
#[derive(Default)]
#[non_exhaustive]
pub struct Artifacts {
    /// Each with the path that the options give it: the source, then any header, weights, swap file and report.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The JSON of `--report`.
    pub report: String,
    /// What was assumed or chosen on the user's behalf.
    pub notes: Vec<String>,
    /// How a tuning file is stale or foreign.
    pub warnings: Vec<String>,
    /// The text of [`Options::dump_after`].
    pub dumps: String,
}

/// Compiles a model as `modelc build` does. It prints nothing and writes no file.
///
/// ```no_run
/// use modelc_build::{Options, Target, generate};
///
/// let artifacts = generate("net.onnx", &Options::new("net.c").target(Target::Neon).dim("seq", 1..=512))?;
/// for (path, bytes) in &artifacts.files {
///     std::fs::write(path, bytes)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn generate(model: impl Into<Model>, options: &Options) -> Result<Artifacts> {
    options.require_share()?;
    let mut dumps = Vec::new();
    let artifacts = Source::read(model, options)?.generate(&mut (), &mut dumps)?;
    Ok(Artifacts { dumps: String::from_utf8_lossy(&dumps).into(), ..artifacts })
}

/// What the command and build scripts know beyond the options, and what they want to hear before the end.
pub trait Caller {
    /// None if it does not ask what `--weights` costs.
    const PATIENCE: Option<Patience> = Some(Patience::Command);

    /// Does work that may take a while.
    fn working<T>(_doing: &'static str, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Best first.
    fn isas(&self, target: Target) -> Result<Vec<Isa>> {
        Ok(target.isas())
    }

    /// Inputs that pin shapes, and on which the self-test and the error of `--weights` are taken.
    fn samples(&self) -> Sample {
        Vec::new()
    }

    /// The outputs for those, if they are known.
    fn answers(&self, _: &Graph) -> std::result::Result<Sample, String> {
        Ok(Vec::new())
    }

    fn note(&mut self, _: &str) {}

    fn warning(&mut self, _: &str) {}

    fn compiled(&mut self, _: &Compiled) {}
}

impl Caller for () {}

impl Source {
    pub fn generate<C: Caller>(&self, caller: &mut C, dumps: &mut dyn Write) -> Result<Artifacts> {
        let options = &self.options;
        gpu::require_matching(options.target, &options.out)?;
        self.require_preparation_used()?;
        let mut notes = Vec::new();
        match self.with_all_signatures().map(|all| all?.generate(caller, dumps)) {
            Some(Ok(artifacts)) => return Ok(artifacts),
            // Signatures for training or for saving variables need not keep the model itself from compiling.
            Some(Err(why)) => {
                let first = &self.model.signature_names()[0];
                notes.push(format!(
                    "only the signature {first:?} is compiled, as with --entry. With the others:\n{why}"
                ));
                caller.note(&notes[0]);
            }
            None => {}
        }
        let (isas, samples) = (caller.isas(options.target)?, caller.samples());
        let (entries, mut import_notes) = C::working("importing", || self.import_entries(&samples))?;
        let text = self.wording.as_ref().map(|wording| wording.plan(&mut import_notes)).transpose()?;
        notes.extend(import_notes.into_iter().inspect(|note| caller.note(note)));

        // They are whole signals, which no run takes.
        let samples = if self.streams() { Vec::new() } else { samples };
        let graph = &entries[0].graph;
        let run = options.self_test.then(|| {
            let answers = if self.streams() { Vec::new() } else { caller.answers(graph).map_err(Error::new)? };
            C::working("interpreting", || StoredRun::new(self, graph, &samples, &answers))
        });
        let (run, trial) = (run.transpose()?, C::PATIENCE.and_then(|patience| self.trial(graph, &samples, patience)));
        let text_bytes = text.as_ref().map_or(0, |plan| plan.arena_bytes());
        let mut compiled = C::working("optimising", || self.lower_measured(entries, isas, trial, text_bytes, dumps))?;
        text.into_iter().for_each(|plan| plan.attach(&mut compiled));
        run.iter().try_for_each(|run| run.attach(&mut compiled))?;
        let warnings = self.tuning_warnings(&compiled);
        warnings.iter().for_each(|warning| caller.warning(warning));
        caller.compiled(&compiled);

        let embed = options.chosen_embed();
        let (embed, note) = embed.map_or_else(|| embed_for(compiled.module.data.len()), |own| (own, None));
        notes.extend(note.inspect(|note| caller.note(note)));
        let (report, report_file) = (report::json(&compiled), self.report(&compiled));
        let mut files = C::working("printing", || self.print(compiled.module, embed))?;
        files.extend(report_file);
        Ok(Artifacts { files, report, notes, warnings, dumps: String::new() })
    }
}

/// The default, with a note if it has a drawback.
fn embed_for(constant_bytes: usize) -> (Embed, Option<String>) {
    let constants = format!("{} MB of constants", constant_bytes / 1_000_000);
    if constant_bytes > MOST_INLINE_BYTES {
        let why = "are too many for a string literal, so they go to a file that must lie beside the source";
        let help = if constant_bytes > MOST_LINKED_BYTES {
            "\n  help: few linkers take so many; hand them to init, with --embed none"
        } else {
            ""
        };
        return (Embed::File, Some(format!("{constants} {why}{help}")));
    }
    let cost = "in the source take a compiler much time and memory\n  help: put them beside it with --embed file";
    (Embed::Inline, (constant_bytes >= SLOW_INLINE_BYTES).then(|| format!("{constants} {cost}")))
}
