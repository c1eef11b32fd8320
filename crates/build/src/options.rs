//! All that a user can choose, from the command line or from a build script.

use crate::narrowing::NarrowOptions;
use crate::{Embed, Io, Optimize, Precision, RamBudget, Scratch, Size, Target};
use modelc_inputs::Preparation;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Options {
    pub name: Option<String>,
    pub target: Target,
    pub precision: Precision,
    pub shapes: Vec<(String, Vec<usize>)>,
    pub dims: Vec<(String, Size)>,
    /// Each value is numbers between commas, or `@FILE`.
    pub constants: Vec<(String, String)>,
    pub entry: Option<String>,
    pub outputs: Vec<String>,
    pub states: Vec<(String, String)>,
    /// Each format as it is typed.
    pub input_formats: Vec<(String, String)>,
    pub externs: Vec<String>,
    pub bounds: Vec<(String, usize)>,
    pub embed: Embed,
    pub no_std: bool,
    /// Cargo's target is known to have Cortex-M's DSP extension.
    pub has_dsp: bool,
    pub section: Option<String>,
    pub optimize: Optimize,
    pub threads: usize,
    pub ram_budget: Option<RamBudget>,
    pub io: Io,
    pub scratch: Scratch,
    pub swap: Option<PathBuf>,
    pub swap_read_only: bool,
    pub self_test: bool,
    pub narrow: NarrowOptions,
    /// Of pictures and sound, as samples or as inputs.
    pub preparation: Preparation,
    pub tuning: Option<PathBuf>,
    pub report: Option<PathBuf>,
    /// Names of passes, or `all`.
    pub dump_after: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            name: None,
            target: Target::default(),
            precision: Precision::default(),
            shapes: Vec::new(),
            dims: Vec::new(),
            constants: Vec::new(),
            entry: None,
            outputs: Vec::new(),
            states: Vec::new(),
            input_formats: Vec::new(),
            externs: Vec::new(),
            bounds: Vec::new(),
            embed: Embed::Inline,
            no_std: false,
            has_dsp: false,
            section: None,
            optimize: Optimize::default(),
            threads: 1,
            ram_budget: None,
            io: Io::default(),
            scratch: Scratch::default(),
            swap: None,
            swap_read_only: false,
            self_test: false,
            narrow: NarrowOptions::default(),
            preparation: Preparation::default(),
            tuning: None,
            report: None,
            dump_after: Vec::new(),
        }
    }
}

impl Options {
    pub(crate) fn memory(&self) -> modelc_passes::Memory {
        modelc_passes::Memory {
            budget: self.ram_budget.map(Into::into),
            io_in_arena: self.io == Io::Arena,
            separate_scratch: self.scratch == Scratch::Separate,
            swap: self
                .swap
                .as_ref()
                .map(|_| modelc_passes::Swapping { has_files: !self.no_std, may_spill: !self.swap_read_only }),
            data_is_lent: self.embed == Embed::None,
            spare_bytes: 0,
            ram_bytes: modelc_emit::ram_bytes,
        }
    }

    /// The options that shape the generated code, as they would be typed. Folders are left out, so that the code is
    /// the same on every machine.
    pub(crate) fn command_line(&self) -> String {
        let mut words = Vec::new();
        words.extend(self.name.iter().map(|name| format!("--name {name}")));
        words.push(format!("--target {}", self.target));
        words.extend((self.target == Target::Cuda).then(|| format!("--precision {}", self.precision)));
        for (input, dims) in &self.shapes {
            let dims: Vec<_> = dims.iter().map(usize::to_string).collect();
            words.push(format!("--shape {input}={}", dims.join("x")));
        }
        words.extend(self.dims.iter().map(|(name, size)| format!("--dim {name}={size}")));
        words.extend(self.bounds.iter().map(|(tensor, most)| format!("--bound {tensor}={most}")));
        for (input, value) in &self.constants {
            words.push(match value.strip_prefix('@').and_then(|file| Path::new(file).file_name()) {
                Some(file) => format!("--const {input}=@{}", file.display()),
                None => format!("--const {input}={value}"),
            });
        }
        words.extend(self.entry.iter().map(|entry| format!("--entry {entry}")));
        words.extend(self.outputs.iter().map(|output| format!("--output {output}")));
        words.extend(self.states.iter().map(|(input, output)| format!("--state {input}={output}")));
        words.extend(self.input_formats.iter().map(|(input, format)| format!("--input-format {input}={format}")));
        words.extend(self.externs.iter().map(|operator| format!("--extern {operator}")));
        words.push(format!("--embed {} --optimize {} --threads {}", self.embed, self.optimize, self.threads));
        words.extend(self.no_std.then(|| "--no-std".into()));
        words.extend(self.section.iter().map(|section| format!("--section {section}")));
        words.extend(self.ram_budget.map(|budget| format!("--ram-budget {budget}")));
        words.extend((self.io != Io::default()).then(|| format!("--io {}", self.io)));
        words.extend((self.scratch != Scratch::default()).then(|| format!("--scratch {}", self.scratch)));
        words.extend(self.self_test.then(|| "--self-test".into()));
        words.extend(self.narrow.words());
        words.extend(self.narrow.calibrate.iter().flat_map(|_| self.preparation.words()));
        words.extend(self.swap.iter().filter_map(|file| Some(format!("--swap {}", file.file_name()?.display()))));
        words.extend(self.swap_read_only.then(|| "--swap-read-only".into()));
        words.extend(self.tuning.iter().filter_map(|file| Some(format!("--tuning {}", file.file_name()?.display()))));
        words.join(" ")
    }
}
