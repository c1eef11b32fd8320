//! The options that several commands share, and how their values are spelled.

use crate::inputs::PreparationOptions;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use modelc_build::driver::{NarrowOptions, Options, is_cuda_file};
use modelc_build::{Embed, Io, Optimize, Precision, RamBudget, Scratch, Size, Target, Weights};
use modelc_harness::{Board, Harness, Language};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Model options")]
pub struct ModelOptions {
    /// Prefix of C symbols [default: the output file's stem]
    #[arg(long)]
    name: Option<String>,
    /// Processors to generate code for [default: auto, or cuda for OUT.cu]
    #[arg(long, value_parser = one_of::<Target>(Target::NAMES))]
    target: Option<Target>,
    /// What a GPU's libraries may round the operands of products to
    #[arg(long, default_value = "f32", value_parser = one_of::<Precision>(Precision::NAMES))]
    precision: Precision,
    /// Pin an input's shape, or leave an axis to run time: x=1x3x48x32..320
    #[arg(long = "shape", value_name = "INPUT=1x3x224x224", value_parser = shape)]
    shapes: Vec<(String, Vec<Size>)>,
    /// Pin a named dimension, or leave it to run time: seq=128, seq=32,64,128, seq=1..512
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = dim)]
    dims: Vec<(String, Size)>,
    /// The most that a size which depends on the data may be
    #[arg(long = "bound", value_name = "TENSOR=N", value_parser = bound)]
    bounds: Vec<(String, usize)>,
    /// Turn an input into a constant: sr=16000, axes=0,2, x=@x.npy
    #[arg(long = "const", value_name = "INPUT=VALUE|@FILE", value_parser = pair)]
    constants: Vec<(String, String)>,
    /// The signature of a TFLite file to compile [default: serving_default]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// Keep only these outputs, in this order; may name an inner tensor
    #[arg(long = "output", value_name = "NAME")]
    outputs: Vec<String>,
    /// Keep this pair in the arena between runs; past.*=present.* pairs many
    #[arg(long = "state", value_name = "INPUT=OUTPUT", value_parser = pair)]
    states: Vec<(String, String)>,
    /// The input takes bytes from a camera: x=u8,nhwc,bgr,scale=1/255,mean=0.5,std=0.5
    #[arg(long = "input-format", value_name = "INPUT=FORMAT", value_parser = input_format)]
    input_formats: Vec<(String, String)>,
    /// An operator that your program supplies
    #[arg(long = "extern", value_name = "OP")]
    externs: Vec<String>,
    /// Where the weights go [default: inline for a build of up to 256 MB, file otherwise]
    #[arg(long, value_parser = one_of::<Embed>(Embed::NAMES))]
    embed: Option<Embed>,
    /// Rust for `core` alone; C that calls no operating system
    #[arg(long)]
    no_std: bool,
    /// The linker section of the weights
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// `size` trades time for small code, and never enlarges weights
    #[arg(long, default_value = "speed", value_parser = one_of::<Optimize>(Optimize::NAMES))]
    optimize: Optimize,
    /// Threads that a run may use
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    threads: u8,
    /// The most memory that the model may ask for: 40960, 40KiB, 8MiB, or min
    #[arg(long, value_name = "SIZE")]
    ram_budget: Option<RamBudget>,
    /// `arena` keeps inputs and outputs there too, and reuses their space
    #[arg(long, default_value = "caller", value_parser = one_of::<Io>(Io::NAMES))]
    io: Io,
    /// `separate` puts what need not outlive a run in a second buffer
    #[arg(long, default_value = "arena", value_parser = one_of::<Scratch>(Scratch::NAMES))]
    scratch: Scratch,
    /// Store weights in fewer bits
    #[arg(long, value_parser = one_of::<Weights>(Weights::NAMES))]
    weights: Option<Weights>,
    /// How many integer weights share a scale [default: 32 for int4; 128 or a filter for int8]
    #[arg(long, value_name = "N")]
    weights_block: Option<usize>,
    /// Quantize weights and activations to int8, with ranges from the samples in DIR
    #[arg(long, value_name = "DIR")]
    calibrate: Option<PathBuf>,
    /// The rms error that --calibrate may cause; the worst layers stay float until it holds [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    max_error: Option<f64>,
    /// Exempt a layer from --weights and --calibrate; * stands for any text
    #[arg(long, value_name = "LAYER")]
    keep_float: Vec<String>,
    /// Write the weights to FILE, and page them through the arena
    #[arg(long, value_name = "FILE")]
    swap: Option<PathBuf>,
    /// Never swap out activations or states, whatever the budget
    #[arg(long, requires = "swap")]
    swap_read_only: bool,
    /// Use the kernel choices that `modelc tune` saved
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
    /// Write memory, MACs and the constant array's entries as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print the IR after a pass
    #[arg(long, value_name = "PASS", value_parser = pass())]
    dump_after: Vec<String>,
    #[command(flatten)]
    preparation: PreparationOptions,
}

impl ModelOptions {
    pub fn names_embed(&self) -> bool {
        self.embed.is_some()
    }

    pub fn for_build(self) -> Options {
        self.with_defaults(Target::Auto, Embed::Inline)
    }

    pub fn for_file(self, output: &Path) -> Options {
        self.with_defaults(if is_cuda_file(output) { Target::Cuda } else { Target::Auto }, Embed::Inline)
    }

    /// For code that is compiled and run at once. Of `auto`'s paths, only this machine's is worth compiling.
    pub fn for_harness(mut self, lang: Lang, board: Option<Board>) -> anyhow::Result<(Options, Harness)> {
        let language = match lang {
            Lang::C => Language::C,
            Lang::Rust => Language::Rust,
        };
        let mut harness = match (self.target, board, lang) {
            (Some(Target::Cuda), None, Lang::C) => Harness::on_gpu()?,
            (Some(Target::Cuda), ..) => anyhow::bail!(
                "code for --target cuda is CUDA, and runs on this machine's GPU\n  help: leave out --lang and --board"
            ),
            (_, Some(board), _) => Harness::on_board(language, board)?,
            (_, None, _) => Harness::new(language)?,
        };
        self.no_std |= harness.no_std;
        let target = match board {
            Some(board) => board.name.parse().unwrap_or(Target::Portable),
            None if harness.toolchain.runner.is_empty() => Target::Native,
            None => Target::Auto,
        };
        let options = self.with_defaults(target, Embed::File);
        let name = options.name.clone().unwrap_or(harness.name);
        let (embed, no_std) = (options.embed.into(), options.no_std);
        if no_std && matches!(lang, Lang::Rust) && options.target == Target::Native {
            // Without std, the compiler's flags decide which instruction sets a model may use.
            harness.toolchain.flags.insert(0, "-Ctarget-cpu=native".into());
        }
        Ok((options, Harness { name, embed, no_std, timeout: None, ..harness }))
    }

    fn with_defaults(self, target: Target, embed: Embed) -> Options {
        let Self { name, shapes, mut dims, constants, outputs, states, externs, optimize, report, dump_after, .. } =
            self;
        for (input, sizes) in &shapes {
            let open = sizes.iter().enumerate().filter(|(_, size)| !matches!(size, Size::One(_)));
            dims.extend(open.map(|(axis, size)| (format!("{input}:{axis}"), size.clone())));
        }
        let shapes = shapes.into_iter().map(|(input, sizes)| (input, sizes.iter().map(Size::most).collect())).collect();
        let (target, embed, threads) =
            (self.target.unwrap_or(target), self.embed.unwrap_or(embed), self.threads.into());
        Options {
            name,
            target,
            precision: self.precision,
            shapes,
            dims,
            bounds: self.bounds,
            entry: self.entry,
            constants,
            outputs,
            states,
            input_formats: self.input_formats,
            externs,
            embed,
            no_std: self.no_std,
            has_dsp: false,
            section: self.section,
            optimize,
            threads,
            ram_budget: self.ram_budget,
            io: self.io,
            scratch: self.scratch,
            narrow: NarrowOptions {
                weights: self.weights,
                weights_block: self.weights_block,
                calibrate: self.calibrate,
                max_error: self.max_error,
                keep_float: self.keep_float,
            },
            preparation: self.preparation.into(),
            swap: self.swap,
            swap_read_only: self.swap_read_only,
            self_test: false,
            tuning: self.tuning,
            report,
            dump_after,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Lang {
    C,
    Rust,
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = modelc_build::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

pub fn board() -> impl TypedValueParser<Value = Board> {
    let named = |name: String| Board::ALL.into_iter().find(|board| board.name == name).expect("a listed name");
    PossibleValuesParser::new(Board::ALL.map(|board| board.name)).map(named)
}

fn pass() -> PossibleValuesParser {
    PossibleValuesParser::new(modelc_passes::pass_names().into_iter().chain(["all"]))
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it needs a name, `=` and a value")?;
    Ok((name.into(), value.into()))
}

fn input_format(text: &str) -> Result<(String, String), String> {
    let named = pair(text).ok().filter(|(name, _)| !name.starts_with("u8,"));
    let (input, format) = named.ok_or("it needs an input's name, `=` and a format, as in x=u8,nhwc")?;
    format.parse::<modelc_frontend::InputFormat>().map(|_| (input, format))
}

/// Commas do as well as `x`, and no sizes at all mean rank 0.
fn shape(text: &str) -> Result<(String, Vec<Size>), String> {
    let (input, dims) = text.rsplit_once('=').ok_or("it needs an input's name, `=` and sizes")?;
    let dims = dims.split(['x', ',']).filter(|_| !dims.is_empty()).map(str::parse).collect::<Result<_, _>>()?;
    Ok((input.into(), dims))
}

fn bound(text: &str) -> Result<(String, usize), String> {
    let (name, most) = pair(text)?;
    Ok((name, most.parse().map_err(|_| format!("{most:?} is not a size"))?))
}

fn dim(text: &str) -> Result<(String, Size), String> {
    let (name, value) = text.rsplit_once('=').ok_or("it needs a dimension's name, `=` and a size")?;
    Ok((name.into(), value.parse()?))
}

pub fn one_size(text: &str) -> Result<(String, usize), String> {
    match dim(text)? {
        (name, Size::One(size)) => Ok((name, size)),
        _ => Err("it takes one size".into()),
    }
}

/// A bare number could be a share or a percentage.
fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    Ok(percent
        .filter(|percent| (0.0..f64::INFINITY).contains(percent))
        .ok_or("write a percentage, such as 5% or 0.5%")?
        / 100.0)
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "it is not a number of seconds".into())
}
