//! What the GPU asks of the other options.

use crate::error::{Error, Result};
use crate::options::Options;
use crate::{Io, Optimize, Precision, Scratch, Target};
use std::path::Path;

pub fn validate(options: &Options) -> Result<()> {
    if options.target != Target::Cuda {
        return match options.precision {
            Some(precision @ (Precision::Tf32 | Precision::F16)) => {
                Err(Error::new(format!("--precision {precision} is for the libraries of a GPU"))
                    .help("build OUT.cu for a GPU, or use --weights f16 in its place"))
            }
            _ => Ok(()),
        };
    }
    let one_arena = "all tensors are in one arena on the GPU";
    let conflicts = [
        (options.threads > 1, "--threads", "the GPU has its own"),
        (options.optimize == Optimize::Size, "--optimize size", "kernels are chosen by their time"),
        (options.ram_budget.is_some(), "--ram-budget", "layers run whole there"),
        (options.swap.is_some(), "--swap", "the weights are uploaded once"),
        (options.io == Io::Arena, "--io arena", "device_input and device_output give those places"),
        (options.scratch == Scratch::Separate, "--scratch separate", one_arena),
        (options.no_std, "--no-std", "CUDA needs an operating system"),
        (options.section.is_some(), "--section", "the weights are copied to the GPU wherever they lie"),
        (options.weights.is_some(), "--weights", "its kernels read f32; see --precision"),
        (options.precision == Some(Precision::Int8), "--precision int8", "its libraries round to tf32 or f16"),
        (options.precision == Some(Precision::Bf16), "--precision bf16", "its libraries round to tf32 or f16"),
        (options.calibrate.is_some(), "--calibrate", "its integer kernels are no quicker; see --precision"),
        (options.tuning.is_some(), "--tuning", "init times the kernels on the GPU itself"),
        (options.self_test, "--self-test", "`modelc check --target cuda` tests a GPU"),
    ];
    let lines: Vec<_> =
        conflicts.iter().filter(|(is_set, ..)| *is_set).map(|(_, flag, why)| format!("\n  {flag}: {why}")).collect();
    match lines.is_empty() {
        true => Ok(()),
        false => {
            Err(Error::new(format!("these options do not apply to --target cuda{}", lines.concat()))
                .help("leave them out"))
        }
    }
}

pub fn is_cuda_file(output: &Path) -> bool {
    output.extension().is_some_and(|extension| extension == "cu")
}

/// A CUDA file is for the GPU, and no other is.
pub fn require_matching(target: Target, output: &Path) -> Result<()> {
    match (target == Target::Cuda, is_cuda_file(output)) {
        (true, false) => {
            Err(Error::new("code for --target cuda is a CUDA file")
                .help("write it with `modelc build MODEL -o OUT.cu`"))
        }
        (false, true) => {
            Err(Error::new(format!("a .cu file is for the GPU, not for --target {target}")).help("leave --target out"))
        }
        _ => Ok(()),
    }
}
