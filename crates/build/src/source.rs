//! The driver's steps: reading a model, importing it, the passes and printing. Commands that run code take them singly.

use crate::accuracy::{self, Patience};
use crate::checkpoint::{self, Wording, is_checkpoint};
use crate::entries::Entries;
use crate::error::{Error, Result};
use crate::generate::Origin;
use crate::options::{Group, Options, flags};
use crate::samples::{Samples, decode};
use crate::tuning::Tuning;
use crate::{Embed, Target, cpu, pixels, report, self_test};
use modelc_emit::{Language, Provenance};
use modelc_frontend::{Constant, Converted, Declared, ImportOptions, Imported, Model, PixelInput, Problems};
use modelc_inputs::{Data, Reader};
use modelc_ir::{Graph, Tensor, printable};
use modelc_loops::{Isa, Module, Vocabulary};
use modelc_passes::streaming::StreamedInput;
use modelc_passes::{Choices, Compiled, EntryPoint, Narrowing, Trial};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

/// What `--dim` may call the rows of a classical model.
const BATCH: &str = "batch";

/// A model that has been read, with the options to compile it under.
pub struct Source {
    pub model: Model,
    /// Every file that was read, the model's own first. No output may replace one.
    pub files: Vec<PathBuf>,
    /// Those of `--calibrate`: each a tensor for each input, by name.
    pub samples: Vec<Vec<(String, Tensor)>>,
    pub pixels: Vec<PixelInput>,
    /// With shapes in the order of the pixels.
    pub options: Options,
    /// If there are entry points with names, of which this is the first.
    pub(crate) entries: Option<Entries>,
    /// If it is a checkpoint.
    pub(crate) wording: Option<Wording>,
    /// Empty without `--stream`.
    pub(crate) streamed: Vec<StreamedInput>,
    notes: Vec<String>,
    /// Whether a sample came from a picture or a sound.
    are_prepared: bool,
    constants: Vec<(String, Constant)>,
    tuning: Option<Tuning>,
    narrowing: Narrowing,
}

/// The language that an output file's extension asks for.
pub fn language_of(output: &Path) -> Result<Language> {
    match output.extension().and_then(|extension| extension.to_str()) {
        Some("rs") => Ok(Language::Rust),
        Some("c" | "cu") => Ok(Language::C),
        _ => Err(Error::new("the output's name must end in .rs for Rust, .c for C or .cu for CUDA")),
    }
}

/// What the user should know of an import.
pub fn notes(imported: &Imported) -> Vec<String> {
    let taken =
        imported.taken.iter().map(|input| format!("input {input:?} decides a shape, so its data is a constant"));
    imported.notes.iter().cloned().chain(taken).collect()
}

fn import_options(options: &Options, constants: &[(String, Constant)]) -> ImportOptions {
    let Options { shapes, dims, outputs, states, externs, bounds, .. } = options.clone();
    ImportOptions {
        shapes,
        dims,
        constants: constants.into(),
        outputs,
        states,
        externs,
        bounds,
        offered: Vec::new(),
        replaceable: options.replaceable,
    }
}

impl Source {
    pub fn read(model: impl Into<crate::Model>, options: &Options) -> Result<Self> {
        options.validate()?;
        match model.into() {
            crate::Model(Origin::File(path)) if is_checkpoint(&path) => checkpoint::read(&path, options),
            _ if options.context.is_some() || options.system.is_some() => {
                Err(Error::new("--context and --system are for a checkpoint")
                    .help("name the model's folder or its GGUF file, or set a size with --dim"))
            }
            crate::Model(Origin::Entries(entries)) => Self::read_entries(entries, options),
            model => Self::of(model.open(options.entry.as_deref())?, options),
        }
    }

    pub(crate) fn of(mut model: Model, options: &Options) -> Result<Self> {
        let (mut options, mut notes) = (options.clone(), model.notes().to_vec());
        if options.dims.iter().any(|(name, _)| name == BATCH) {
            model.name_rows(BATCH);
        }
        let pixels = pixels::attach(&mut model, &mut options, &mut notes)?;
        let streamed = crate::streaming::streamed_inputs(&model.inputs(), &options)?;
        let (mut files, mut constants) = (model.files().to_vec(), Vec::new());
        for (input, value) in &options.constants {
            let constant = match value.strip_prefix('@').map(Path::new) {
                Some(file) => {
                    files.push(file.into());
                    Constant::Tensor(modelc_frontend::read_tensor(file).map_err(Error::new)?)
                }
                None => Constant::Text(value.clone()),
            };
            constants.push((input.clone(), constant));
        }
        let tuning = options.tuning.as_deref().map(Tuning::read).transpose()?;
        files.extend(options.tuning.clone());
        let import = import_options(&options, &constants);
        let preparation = &options.preparation();
        let reader = Reader { model: &model, options: &import, pixels: &pixels, preparation, takes_batches: true };
        let read = options.calibrate.as_ref().map(|folder| Samples::read(folder, &reader)).transpose()?;
        let Samples { list: samples, files: sample_files, notes: sample_notes, are_prepared, .. } =
            read.unwrap_or_default();
        files.extend(sample_files);
        notes.extend(sample_notes);
        let narrowing = options.narrowing(&model, &import, &samples, &mut notes)?;
        Ok(Self {
            model,
            files,
            samples,
            pixels,
            options,
            entries: None,
            wording: None,
            streamed,
            notes,
            are_prepared,
            constants,
            tuning,
            narrowing,
        })
    }

    /// `beside` holds the data of other inputs, of which one may be the sample rate.
    pub fn read_input(&self, file: &Path, input: &Declared, beside: &[(String, Tensor)]) -> Result<Data> {
        self.reading(|reader| decode(reader, file, input, beside))
    }

    /// The sample rate, if an option, the model or its folder says it.
    #[cfg(feature = "media")]
    pub fn sample_rate(&self) -> Result<Option<u32>> {
        let rate = self.reading(|reader| reader.rate(&[], &mut Data::new(modelc_inputs::Kind::Sound)));
        rate.map_err(|error| Error::new(format!("{error:#}")))
    }

    pub fn reading<T>(&self, read: impl FnOnce(&Reader) -> T) -> T {
        let (options, preparation) = (&self.for_any_length(self.offering(&[])), &self.options.preparation());
        read(&Reader { model: &self.model, options, pixels: &self.pixels, preparation, takes_batches: false })
    }

    /// For a command that has no picture or sound as an input: options for those must not go unused without a word.
    pub fn require_preparation_used(&self) -> Result<()> {
        let preparing = flags().into_iter().filter(|flag| flag.group == Group::Preparation);
        // It tells how long a block lasts.
        let preparing = preparing.filter(|flag| flag.name != "sample-rate" || !self.streams());
        match preparing.flat_map(|flag| flag.words(&self.options)).next().filter(|_| !self.are_prepared) {
            Some(option) => Err(Error::new(format!("{option} is for pictures and sound, and no input is one")).help(
                "give such files to --input or --calibrate; to compile a conversion of pixels in, use --input-format",
            )),
            None => Ok(()),
        }
    }

    /// Each sample pins its input's shape, and becomes a constant if it decides a shape.
    pub fn import(&self, samples: &[(String, Tensor)]) -> Result<Imported> {
        self.import_or_problems(samples).map_err(Error::new)
    }

    pub fn import_or_problems(&self, samples: &[(String, Tensor)]) -> std::result::Result<Imported, Problems> {
        let imported = match self.streams() {
            true => self.import_streamed(samples, &self.narrowing)?,
            false => self.model.import(&self.offering(samples))?,
        };
        Ok(Imported { notes: [self.notes.clone(), imported.notes].concat(), ..imported })
    }

    /// At the samples' own sizes, whatever `--dim` leaves to run time.
    pub fn import_pinned(&self, samples: &[(String, Tensor)]) -> Result<Imported> {
        self.model
            .import(&ImportOptions { shapes: Vec::new(), dims: Vec::new(), ..self.offering(samples) })
            .map_err(Error::new)
    }

    /// As net.json, whose weights are to lie beside it in `weights_file`. Samples count as in `import`.
    pub fn convert(&self, samples: &[(String, Tensor)], weights_file: &str) -> Result<Converted> {
        if self.streams() {
            return Err(Error::new("net.json holds a model over whole signals").help("give --stream when you build it"));
        }
        self.model.convert(&self.offering(samples), weights_file).map_err(Error::new)
    }

    pub(crate) fn offering(&self, samples: &[(String, Tensor)]) -> ImportOptions {
        let is_open = |(input, _): &&(String, Tensor)| self.constants.iter().all(|(constant, _)| constant != input);
        let offered = samples.iter().filter(is_open).cloned().collect();
        ImportOptions { offered, ..import_options(&self.options, &self.constants) }
    }

    /// Runs the passes, and writes to `dumps` what `--dump-after` asks for.
    pub fn lower(&self, graph: Graph, isas: Vec<Isa>, dumps: &mut dyn Write) -> Result<Compiled> {
        self.lower_measured(vec![graph.into()], isas, None, 0, dumps)
    }

    /// It also measures on the trial what `--weights` costs. A budget must leave `text_bytes` for the text calls.
    pub(crate) fn lower_measured(
        &self,
        entries: Vec<EntryPoint>,
        isas: Vec<Isa>,
        trial: Option<Trial>,
        text_bytes: usize,
        dumps: &mut dyn Write,
    ) -> Result<Compiled> {
        let mut options = self.for_passes(isas);
        (options.narrowing.trial, options.memory.text_bytes) = (trial, text_bytes);
        self.run_passes(entries, options, dumps)
    }

    /// With these choices in place of the tuning file's.
    pub fn lower_with(&self, graph: Graph, isas: Vec<Isa>, choices: Choices) -> Result<Compiled> {
        self.run_passes(
            vec![graph.into()],
            modelc_passes::Options { choices, ..self.for_passes(isas) },
            &mut std::io::sink(),
        )
    }

    fn run_passes(
        &self,
        entries: Vec<EntryPoint>,
        mut options: modelc_passes::Options,
        dumps: &mut dyn Write,
    ) -> Result<Compiled> {
        if self.options.self_test {
            options.memory.spare_bytes = self_test::spare_bytes(&entries[0].graph, self.options.io);
        }
        let mut failure = None;
        let mut dump = |pass: &str, text: &dyn Display| {
            if failure.is_none() && self.options.dump_after.iter().any(|wanted| wanted == pass || wanted == "all") {
                failure = writeln!(dumps, "// after {pass}\n{}\n", printable(text.to_string().trim_end())).err();
            }
        };
        let mut compiled =
            modelc_passes::compile_entries(entries, &options, &mut dump).map_err(|error| self.refusal(error))?;
        compiled.module.is_replaceable = self.options.replaceable;
        compiled.module.vocabularies = self.each().map(Self::vocabulary).collect();
        failure.map_or(Ok(compiled), |error| Err(Error::new(format!("cannot write the dump: {error}"))))
    }

    fn vocabulary(&self) -> Vocabulary {
        let Some(schema) = self.model.schema() else {
            return Vocabulary {
                labels: self.wording.as_ref().map_or(&[][..], Wording::labels).into(),
                categories: Vec::new(),
            };
        };
        let categories = schema.inputs.iter().flat_map(|columns| {
            let name = |n: usize| columns.names.get(n).cloned().unwrap_or_else(|| format!("{}_{n}", columns.input));
            columns.categories.iter().map(move |(&n, texts)| (name(n), texts.clone()))
        });
        Vocabulary { labels: schema.labels.clone(), categories: categories.collect() }
    }

    /// What the cost of `--weights` is measured on: the samples, or seeded inputs if they are not all there.
    pub(crate) fn trial(&self, graph: &Graph, samples: &[(String, Tensor)], patience: Patience) -> Option<Trial> {
        let is_wanted = self.narrows() && self.narrowing.calibration.is_none();
        is_wanted.then(|| accuracy::trial(graph, samples, patience).ok()).flatten()
    }

    /// Whether the generated code differs from the float model on purpose.
    pub fn narrows(&self) -> bool {
        self.narrowing.precision.is_some() || self.narrowing.rounds_activations
    }

    pub fn rounds_activations(&self) -> bool {
        self.narrowing.calibration.is_some() || self.narrowing.rounds_activations || self.narrowing.may_round_to_bf16
    }

    /// The samples of `--calibrate` that its error was measured on. With state, they are one sequence.
    pub fn measured_samples(&self) -> &[Vec<(String, Tensor)>] {
        self.narrowing.calibration.as_ref().map_or(&[], |calibration| &calibration.measured_on)
    }

    /// The model as `--weights` and `--calibrate` change it, for the interpreter.
    pub fn narrowed(&self, graph: Graph) -> Result<Graph> {
        let options = self.for_passes(self.options.target.isas());
        modelc_passes::narrowed(graph, &options).map_err(|error| self.refusal(error))
    }

    /// With those of the named tensors that are stored as further outputs. The graph is narrowed already.
    pub fn lower_probed(&self, graph: Graph, isas: Vec<Isa>, probes: BTreeSet<String>) -> Result<Compiled> {
        // The further outputs are no part of what the user has set a budget for.
        let mut options = modelc_passes::Options { probes, memory: Default::default(), ..self.for_passes(isas) };
        options.narrowing.calibration = None;
        modelc_passes::compile(graph, &options, &mut |_, _| ()).map_err(|error| self.refusal(error))
    }

    fn for_passes(&self, isas: Vec<Isa>) -> modelc_passes::Options {
        let choices = self.tuning.as_ref().map(|tuning| tuning.choices_for(&isas)).unwrap_or_default();
        let Options { optimize, threads, .. } = self.options;
        let (narrowing, probes) = (self.narrowing.clone(), BTreeSet::new());
        modelc_passes::Options {
            isas,
            optimize: optimize.into(),
            threads,
            arithmetic: self.options.precision.unwrap_or_default().into(),
            choices,
            memory: self.options.memory(),
            narrowing,
            probes,
        }
    }

    /// How the tuning file is stale or foreign, if it is.
    pub fn tuning_warnings(&self, compiled: &Compiled) -> Vec<String> {
        let Some((tuning, path)) = self.tuning.as_ref().zip(self.options.tuning.as_ref()) else { return Vec::new() };
        // Any other target may be meant for another machine than this one.
        let cpu = (self.options.target == Target::Native).then(cpu::this_cpu).flatten();
        let warning = |fault| format!("{} {fault}\n  help: make it again with `modelc tune`", path.display());
        tuning.faults(compiled, cpu.as_deref()).into_iter().map(warning).collect()
    }

    /// The paths and contents of the source file, and then of those that go with it.
    pub(crate) fn print(&self, module: Module, embed: Embed) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let output = &self.options.out;
        let file_stem = output.file_stem().and_then(|stem| stem.to_str());
        let file_stem = file_stem.ok_or_else(|| Error::new("the output's name must be valid Unicode"))?;
        let options = modelc_emit::Options {
            language: language_of(output)?,
            name: modelc_emit::symbol_prefix(self.options.name.as_deref().unwrap_or(file_stem)),
            file_stem: file_stem.into(),
            embed: embed.into(),
            no_std: self.options.no_std,
            has_dsp: self.options.has_dsp,
            section: self.options.section.clone(),
            provenance: self.provenance(embed),
            profile: false,
        };
        let printed = modelc_emit::emit(module, &options).map_err(|error| self.refusal(error))?;
        let mut files: Vec<_> =
            printed.into_iter().map(|file| (output.with_file_name(file.name), file.bytes)).collect();
        if let Some((swap, (path, _))) = self.options.swap.as_ref().zip(files.last_mut()) {
            path.clone_from(swap);
        }
        Ok(files)
    }

    /// Each file once, though it may have several signatures.
    fn models(&self) -> impl Iterator<Item = &Model> {
        let is_one_file = self.wording.is_some() || self.entries.as_ref().is_some_and(|entries| entries.are_signatures);
        self.each().take(if is_one_file { 1 } else { usize::MAX }).map(|source| &source.model)
    }

    fn listed(&self, describe: impl Fn(&Model) -> String) -> String {
        Vec::from_iter(self.models().map(describe)).join(", ")
    }

    fn provenance(&self, embed: Embed) -> Provenance {
        let options = self.entries.as_ref().map_or(&self.options, |entries| &entries.options);
        let mut options = self.wording.as_ref().map_or(options, Wording::options).clone();
        if options.replaceable {
            // Each training may have its own samples.
            options.calibrate = options.calibrate.map(|_| "DIR".into());
        }
        Provenance {
            model_file: self.listed(|model| model.files()[0].file_name().unwrap_or_default().to_string_lossy().into()),
            model_hash: self.listed(|model| {
                format!("{}:{}", if self.wording.is_some() { "sampled" } else { "sha256" }, model.hash())
            }),
            metadata: self.models().flat_map(Model::credits).collect(),
            version: env!("CARGO_PKG_VERSION").into(),
            options: options.embed(embed).command_line(),
        }
    }

    /// The report's path and contents, if one was asked for.
    pub fn report(&self, compiled: &Compiled) -> Option<(PathBuf, Vec<u8>)> {
        self.options.report.clone().map(|path| (path, report::json(compiled).into_bytes()))
    }

    fn refusal(&self, error: modelc_ir::Error) -> Error {
        Error::new(format!("cannot compile {}\n  {error}", self.listed(|model| model.files()[0].display().to_string())))
    }
}
