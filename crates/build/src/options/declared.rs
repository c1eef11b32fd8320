//! Every option, once: its field, flag, help and method.

use super::flag::{Flag, Group, Stated, options};
use super::values::{Field, Value, one_of, read_input_format, read_more, read_shape, read_threads, spell_constants};
use crate::{Embed, Io, Optimize, Precision, RamBudget, Resize, Scratch, Size, Target, Weights};
use std::path::{Path, PathBuf};

const ALWAYS: Stated = Stated::If(|_| true);
const NEVER: Stated = Stated::If(|_| false);

options! {
    name: Option<String> = None, "name" "NAME" "Prefix of C symbols [default: the output file's stem]";
    /// The prefix of C symbols. A build script writes `NAME.rs`, and there the default is the model file's stem.
    fn name(name: impl Into<String>) = name.into();

    target: Target = Target::Auto, "target" "TARGET" "Processors to generate code for [default: auto, or cuda for OUT.cu]",
        stated: ALWAYS;
    /// In a build script the default, [`Target::Auto`], generates only the paths that Cargo's target can use.
    fn target(target: Target) = target;

    precision: Option<Precision> = None, "precision" "PRECISION"
        "What the operands of products may be rounded to [default: what the file asks for, else f32]";
    /// What the operands of products may be rounded to. The default is what the model's file asks for, else `f32`.
    fn precision(precision: Precision) = precision;

    shapes: Vec<(String, Vec<usize>)> = Vec::new(), "shape" "INPUT=1x3x224x224"
        "Pin an input's shape, or leave an axis to run time: x=1x3x48x32..320", read: read_shape;
    /// Pins an input's shape.
    fn shape(input: impl Into<String>, dims: impl AsRef<[usize]>) = (input.into(), dims.as_ref().into());

    dims: Vec<(String, Size)> = Vec::new(), "dim" "NAME=SIZE"
        "Pin a named dimension, or leave it to run time: seq=128, seq=32,64,128, seq=1..512";
    /// Pins a dimension (`128`), or leaves it to run time: one of a list (`[32, 64, 128]`), or any size in a range
    /// (`1..=512`). Without a name, axis 3 of input `x` is `"x:3"`.
    fn dim(name: impl Into<String>, size: impl Into<Size>) = (name.into(), size.into());

    context: Option<usize> = None, "context" "N"
        "The most tokens that a checkpoint takes or keeps [default: the model's own, up to 2048]";
    /// The most tokens that a checkpoint takes or keeps. The default is the model's own, up to 2,048.
    fn context(tokens: usize) = tokens;

    system: Option<String> = None, "system" "TEXT" "The system message of a checkpoint's chat [default: its template's]";
    /// The system message that opens each conversation of a checkpoint.
    fn system(message: impl Into<String>) = message.into();

    bounds: Vec<(String, usize)> = Vec::new(), "bound" "TENSOR=N" "The most that a size which depends on the data may be";
    /// The most that a size which depends on the data may be. `tensor` is an output of the node that gives it.
    fn bound(tensor: impl Into<String>, most: usize) = (tensor.into(), most);

    constants: Vec<(String, String)> = Vec::new(), "const" "INPUT=VALUE|@FILE"
        "Turn an input into a constant: sr=16000, axes=0,2, x=@x.npy", spell: spell_constants;
    /// `--const`: turns an input into a constant. The value is a number, `"0,2"`, `"@x.npy"` or `"@x.pb"`.
    fn constant(input: impl Into<String>, value: impl ToString) = (input.into(), value.to_string());

    entry: Option<String> = None, "entry" "NAME" "Compile only this signature of a TFLite file [default: all in a build, else serving_default]";
    /// Compiles only this signature of a TFLite file, as plain `run`. Otherwise each is an entry point.
    fn entry(signature: impl Into<String>) = signature.into();

    outputs: Vec<String> = Vec::new(), "output" "NAME" "Keep only these outputs, in this order; may name an inner tensor";
    /// Keeps only the outputs named this way, in this order. It may name an inner tensor.
    fn output(name: impl Into<String>) = name.into();

    states: Vec<(String, String)> = Vec::new(), "state" "INPUT=OUTPUT"
        "Keep this pair in the arena between runs; past.*=present.* pairs many";
    /// Feeds the output back to the input between runs. `("past.*", "present.*")` pairs many.
    fn state(input: impl Into<String>, output: impl Into<String>) = (input.into(), output.into());

    streams: Vec<(String, Size)> = Vec::new(), "stream" "INPUT:AXIS=N"
        "Take a signal block by block, N steps of that axis in each run: x:2=64, x:2=16..512";
    /// Rewrites the model so that each run takes the next steps along this axis of the input: so many (`64`), or any
    /// number in a range (`16..=512`).
    fn stream(input: impl Into<String>, axis: usize, steps: impl Into<Size>) =
        (format!("{}:{axis}", input.into()), steps.into());

    input_formats: Vec<(String, String)> = Vec::new(), "input-format" "INPUT=FORMAT"
        "The input takes bytes from a camera: x=u8,nhwc,bgr,scale=1/255,mean=0.5,std=0.5", read: read_input_format;
    /// The input takes bytes from a camera, as in `"u8,nhwc,bgr,scale=1/255,mean=0.5,std=0.5"`.
    fn input_format(input: impl Into<String>, format: impl Into<String>) = (input.into(), format.into());

    externs: Vec<String> = Vec::new(), "extern" "OP" "An operator that your program supplies";
    /// `--extern`: your program supplies this operator.
    fn extern_op(operator: impl Into<String>) = operator.into();

    embed: Option<Embed> = None, "embed" "EMBED"
        "Where the weights go [default: inline for a build of up to 256 MB, file otherwise]";
    /// Where the weights go. In a build script the default is [`Embed::File`], which compiles fastest.
    fn embed(embed: Embed) = embed;

    replaceable: bool = false, "replaceable" "" "Keep trained values out of the source, so that retrained weights need no new code; implies --embed none";
    /// Keeps trained values out of the source, which then takes the weights file of any model with the same structure.
    /// It implies [`Embed::None`].
    fn replaceable() = true;

    optimize: Optimize = Optimize::Speed, "optimize" "OPTIMIZE"
        "`size` trades time for small code, and never enlarges weights", stated: ALWAYS;
    /// The default is [`Optimize::Speed`].
    fn optimize(optimize: Optimize) = optimize;

    threads: usize = 1, "threads" "N" "Threads that a run may use", stated: ALWAYS, read: read_threads;
    /// How many threads a run may use. The default is 1.
    fn threads(threads: usize) = threads;

    no_std: bool = false, "no-std" "" "Rust for `core` alone; C that calls no operating system",
        listed_before: Some("optimize");
    /// Rust for `core` alone. A build script chooses it where Cargo's target has no operating system.
    fn no_std() = true;

    section: Option<String> = None, "section" "NAME" "The linker section of the weights", listed_before: Some("optimize");
    /// Puts the weights in this linker section.
    fn section(name: impl Into<String>) = name.into();

    ram_budget: Option<RamBudget> = None, "ram-budget" "SIZE"
        "The most memory that the model may ask for: 40960, 40KiB, 8MiB, or min";
    /// Keeps the model's memory within a number of bytes, or with [`RamBudget::Min`] makes it as small as it can be.
    fn ram_budget(budget: impl Into<RamBudget>) = budget.into();

    io: Io = Io::Caller, "io" "IO" "`arena` keeps inputs and outputs there too, and reuses their space";
    /// With [`Io::Arena`], inputs and outputs live in the arena and their space is reused.
    fn io(io: Io) = io;

    scratch: Scratch = Scratch::Arena, "scratch" "SCRATCH" "`separate` puts what need not outlive a run in a second buffer";
    /// With [`Scratch::Separate`], what need not outlive a run is in a second buffer.
    fn scratch(scratch: Scratch) = scratch;

    self_test: bool = false, "self-test" ""
        "Add a function that checks the weights, and a stored input and output, on the device", group: Group::Build;
    /// Adds `Model::self_test`, which checks the weights, and a stored input and output, on the device.
    fn self_test() = true;

    weights: Option<Weights> = None, "weights" "WEIGHTS" "Store weights in fewer bits";
    /// Stores weights in fewer bits. The report, or a Cargo warning, tells what that costs in accuracy.
    fn weights(weights: Weights) = weights;

    weights_block: Option<usize> = None, "weights-block" "N"
        "How many integer weights share a scale [default: 32 for int4; 128 or a filter for int8]";
    /// How many integer weights share a scale.
    fn weights_block(block: usize) = block;

    calibrate: Option<PathBuf> = None, "calibrate" "DIR"
        "Quantize weights and activations to int8, with ranges from the samples in DIR";
    /// Quantizes weights and activations to int8, with ranges from the samples in this folder.
    fn calibrate(folder: impl AsRef<Path>) = folder.as_ref().into();

    max_error: Option<f64> = None, "max-error" "PERCENT"
        "The rms error that --calibrate may cause; the worst layers stay float until it holds [default: 5%]";
    /// The rms error against the float model that [`calibrate`](Self::calibrate) may cause, as a share: the default,
    /// 5%, is `0.05`. The worst layers stay float until it holds.
    fn max_error(share: f64) = share;

    keep_float: Vec<String> = Vec::new(), "keep-float" "LAYER"
        "Exempt a layer from --weights and --calibrate; * stands for any text";
    /// Exempts the layers of this name from quantization. `*` stands for any text.
    fn keep_float(layer: impl Into<String>) = layer.into();

    resize: Resize = Resize::Stretch, "resize" "RESIZE" "How a picture gets the model's size", group: Group::Preparation;
    /// How pictures among the samples get the model's size. Pictures and sound need this crate's feature `media`.
    fn resize(resize: Resize) = resize;

    scale: Option<f32> = None, "scale" "X"
        "What pixels (0 to 255) or samples (-1 to 1) are multiplied by [default: 1/255 for pixels, or 1]",
        group: Group::Preparation, is_signed: true;
    /// What the samples' pixels (0 to 255) or sound (-1 to 1) are multiplied by. The default is 1/255 for pixels, or 1.
    fn scale(scale: f32) = scale;

    mean: Option<Vec<f32>> = None, "mean" "X,.." "What is then taken off: one number, or one for each channel",
        group: Group::Preparation, is_signed: true, repeats: true, read: |options, word| read_more(&mut options.mean, word);
    /// What is then taken off: one number, or one for each channel.
    fn mean(mean: impl AsRef<[f32]>) = mean.as_ref().into();

    std: Option<Vec<f32>> = None, "std" "X,.." "What that is divided by",
        group: Group::Preparation, repeats: true, read: |options, word| read_more(&mut options.std, word);
    /// What that is divided by.
    fn std(std: impl AsRef<[f32]>) = std.as_ref().into();

    bgr: bool = false, "bgr" "" "The model takes blue first", group: Group::Preparation;
    /// The model takes the blue of the samples' pictures first.
    fn bgr() = true;

    sample_rate: Option<u32> = None, "sample-rate" "HZ"
        "The rate that the model expects; sound is resampled to it [default: what the model or its folder says]",
        group: Group::Preparation;
    /// The rate that the samples' sound is resampled to. The default is what the model or its folder says.
    fn sample_rate(hertz: u32) = hertz;

    swap: Option<PathBuf> = None, "swap" "FILE" "Write the weights to FILE, and page them through the arena";
    /// Puts the weights in this file, from which the model pages them through its arena.
    fn swap(file: impl AsRef<Path>) = file.as_ref().into();

    swap_read_only: bool = false, "swap-read-only" "" "Never swap out activations or states, whatever the budget",
        requires: Some("swap");
    /// The swap device cannot be written, so activations and states stay in the arena whatever the budget.
    fn swap_read_only() = true;

    tuning: Option<PathBuf> = None, "tuning" "FILE" "Use the kernel choices that `modelc tune` saved";
    /// Uses the kernel choices that `modelc tune` saved. A stale or foreign file gives a warning.
    fn tuning(file: impl AsRef<Path>) = file.as_ref().into();

    report: Option<PathBuf> = None, "report" "FILE" "Write memory, MACs and the constant array's entries as JSON",
        stated: NEVER;
    /// Puts the JSON report in this file.
    fn report(file: impl AsRef<Path>) = file.as_ref().into();

    dump_after: Vec<String> = Vec::new(), "dump-after" "PASS" "Print the IR after a pass",
        stated: NEVER, takes: one_of(&[modelc_passes::pass_names(), vec!["all"]].concat());
    /// Dumps the IR after a pass, or after `"all"`. A build script prints it to stderr, which `cargo build -vv` shows.
    fn dump_after(pass: impl Into<String>) = pass.into();
}
