//! The options of a build script.

use crate::options::Options;
use crate::{Embed, Error, Io, Optimize, RamBudget, Resize, Scratch, Size, Target, Weights, cargo};
use std::path::{Path, PathBuf};

/// Compiles one model from a build script. Each method is the option of `modelc build` with that name.
///
/// ```no_run
/// modelc_build::Builder::new("net.onnx").dim("seq", 128).compile()?;
/// # Ok::<(), modelc_build::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is written until `compile` is called"]
pub struct Builder {
    model: PathBuf,
    options: Options,
    precompile: bool,
}

impl Builder {
    /// A relative path starts at the package's folder.
    pub fn new(model: impl AsRef<Path>) -> Self {
        Self {
            model: model.as_ref().into(),
            options: Options { embed: Embed::File, ..Options::default() },
            precompile: true,
        }
    }

    /// Writes `NAME.rs`. The default is the model file's stem.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = Some(name.into());
        self
    }

    /// The default, [`Target::Auto`], generates only the paths that Cargo's target can use.
    pub fn target(mut self, target: Target) -> Self {
        self.options.target = target;
        self
    }

    /// Pins an input's shape.
    pub fn shape(mut self, input: impl Into<String>, dims: impl AsRef<[usize]>) -> Self {
        self.options.shapes.push((input.into(), dims.as_ref().into()));
        self
    }

    /// Pins a dimension (`128`), or leaves it to run time: one of a list (`[32, 64, 128]`), or any size in a range
    /// (`1..=512`). Without a name, axis 3 of input `x` is `"x:3"`.
    pub fn dim(mut self, name: impl Into<String>, size: impl Into<Size>) -> Self {
        self.options.dims.push((name.into(), size.into()));
        self
    }

    /// The most that a size which depends on the data may be. `tensor` is an output of the node that gives it.
    pub fn bound(mut self, tensor: impl Into<String>, most: usize) -> Self {
        self.options.bounds.push((tensor.into(), most));
        self
    }

    /// `--const`: turns an input into a constant. The value is a number, `"0,2"`, `"@x.npy"` or `"@x.pb"`.
    pub fn constant(mut self, input: impl Into<String>, value: impl ToString) -> Self {
        self.options.constants.push((input.into(), value.to_string()));
        self
    }

    /// Keeps only the outputs named this way, in this order. It may name an inner tensor.
    pub fn output(mut self, name: impl Into<String>) -> Self {
        self.options.outputs.push(name.into());
        self
    }

    /// Feeds the output back to the input between runs. `("past.*", "present.*")` pairs many.
    pub fn state(mut self, input: impl Into<String>, output: impl Into<String>) -> Self {
        self.options.states.push((input.into(), output.into()));
        self
    }

    /// The input takes bytes from a camera, as in `"u8,nhwc,bgr,scale=1/255,mean=0.5,std=0.5"`.
    pub fn input_format(mut self, input: impl Into<String>, format: impl Into<String>) -> Self {
        self.options.input_formats.push((input.into(), format.into()));
        self
    }

    /// The signature of a TFLite file to compile, in place of `serving_default`.
    pub fn entry(mut self, signature: impl Into<String>) -> Self {
        self.options.entry = Some(signature.into());
        self
    }

    /// `--extern`: your program supplies this operator.
    pub fn extern_op(mut self, operator: impl Into<String>) -> Self {
        self.options.externs.push(operator.into());
        self
    }

    /// The default here is [`Embed::File`], which compiles fastest.
    pub fn embed(mut self, embed: Embed) -> Self {
        self.options.embed = embed;
        self
    }

    /// Rust for `core` alone. It is chosen for you where Cargo's target has no operating system.
    pub fn no_std(mut self) -> Self {
        self.options.no_std = true;
        self
    }

    /// Puts the weights in this linker section.
    pub fn section(mut self, name: impl Into<String>) -> Self {
        self.options.section = Some(name.into());
        self
    }

    /// The default is [`Optimize::Speed`].
    pub fn optimize(mut self, optimize: Optimize) -> Self {
        self.options.optimize = optimize;
        self
    }

    /// How many threads a run may use. The default is 1.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads;
        self
    }

    /// Keeps the model's memory within a number of bytes, or with [`RamBudget::Min`] makes it as small as it can be.
    pub fn ram_budget(mut self, budget: impl Into<RamBudget>) -> Self {
        self.options.ram_budget = Some(budget.into());
        self
    }

    /// With [`Io::Arena`], inputs and outputs live in the arena and their space is reused.
    pub fn io(mut self, io: Io) -> Self {
        self.options.io = io;
        self
    }

    /// With [`Scratch::Separate`], what need not outlive a run is in a second buffer.
    pub fn scratch(mut self, scratch: Scratch) -> Self {
        self.options.scratch = scratch;
        self
    }

    /// Stores weights in fewer bits. A Cargo warning tells what that costs in accuracy.
    pub fn weights(mut self, weights: Weights) -> Self {
        self.options.narrow.weights = Some(weights);
        self
    }

    /// How many integer weights share a scale.
    pub fn weights_block(mut self, block: usize) -> Self {
        self.options.narrow.weights_block = Some(block);
        self
    }

    /// Quantizes weights and activations to int8, with ranges from the samples in this folder.
    pub fn calibrate(mut self, folder: impl AsRef<Path>) -> Self {
        self.options.narrow.calibrate = Some(folder.as_ref().into());
        self
    }

    /// How pictures among the samples get the model's size. Pictures and sound need this crate's feature `media`.
    pub fn resize(mut self, resize: Resize) -> Self {
        self.options.preparation.resize = resize;
        self
    }

    /// What the samples' pixels (0 to 255) or sound (-1 to 1) are multiplied by. The default is 1/255 for pixels, or 1.
    pub fn scale(mut self, scale: f32) -> Self {
        self.options.preparation.scale = Some(scale);
        self
    }

    /// What is then taken off: one number, or one for each channel.
    pub fn mean(mut self, mean: impl AsRef<[f32]>) -> Self {
        self.options.preparation.mean = mean.as_ref().into();
        self
    }

    /// What that is divided by.
    pub fn std(mut self, std: impl AsRef<[f32]>) -> Self {
        self.options.preparation.std = std.as_ref().into();
        self
    }

    /// The model takes the blue of the samples' pictures first.
    pub fn bgr(mut self) -> Self {
        self.options.preparation.bgr = true;
        self
    }

    /// The rate that the samples' sound is resampled to. The default is what the model or its folder says.
    pub fn sample_rate(mut self, hertz: u32) -> Self {
        self.options.preparation.sample_rate = Some(hertz);
        self
    }

    /// The rms error against the float model that [`calibrate`](Self::calibrate) may cause, as a share: the default,
    /// 5%, is `0.05`. The worst layers stay float until it holds.
    pub fn max_error(mut self, share: f64) -> Self {
        self.options.narrow.max_error = Some(share);
        self
    }

    /// Exempts the layers of this name from narrowing. `*` stands for any text.
    pub fn keep_float(mut self, layer: impl Into<String>) -> Self {
        self.options.narrow.keep_float.push(layer.into());
        self
    }

    /// Writes the weights to this file, from which the model pages them through its arena.
    pub fn swap(mut self, file: impl AsRef<Path>) -> Self {
        self.options.swap = Some(file.as_ref().into());
        self
    }

    /// The swap device cannot be written, so activations and states stay in the arena whatever the budget.
    pub fn swap_read_only(mut self) -> Self {
        self.options.swap_read_only = true;
        self
    }

    /// Uses the kernel choices that `modelc tune` saved. A stale or foreign file gives a Cargo warning.
    pub fn tuning(mut self, file: impl AsRef<Path>) -> Self {
        self.options.tuning = Some(file.as_ref().into());
        self
    }

    /// Adds `Model::self_test`, which checks the weights, and a stored input and output, on the device.
    pub fn self_test(mut self) -> Self {
        self.options.self_test = true;
        self
    }

    /// At opt-level 0 the script compiles the model itself, optimised, so that it is fast in debug builds too.
    /// With `false` it is compiled as part of your crate. The command has no such option.
    pub fn precompile(mut self, precompile: bool) -> Self {
        self.precompile = precompile;
        self
    }

    /// Writes the JSON report to this file.
    pub fn report(mut self, file: impl AsRef<Path>) -> Self {
        self.options.report = Some(file.as_ref().into());
        self
    }

    /// Prints the IR after a pass, or after `"all"`, to stderr. `cargo build -vv` shows it.
    pub fn dump_after(mut self, pass: impl Into<String>) -> Self {
        self.options.dump_after.push(pass.into());
        self
    }

    /// Writes the Rust file to Cargo's `OUT_DIR`, and tells Cargo which files to watch.
    pub fn compile(self) -> Result<(), Error> {
        if let Some(share) = self.options.narrow.max_error.filter(|share| !(0.0..=1.0).contains(share)) {
            return Err(Error::new(format!("max_error({share}) is no share from 0 to 1")).help("5% is 0.05"));
        }
        cargo::compile(&self.model, &self.options, self.precompile)
    }
}
