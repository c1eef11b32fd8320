//! One model with its options and the inputs to try it on, and its form on disk.

use crate::net::{Net, write_tensor};
use anyhow::{Context, Result};
use modelc_build::Options;
use modelc_ir::Tensor;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// A tensor for each input, by name.
pub type Frame = BTreeMap<String, Tensor>;
/// Runs that start from fresh state.
pub type Trial = Vec<Frame>;

/// Options of `modelc build` as they are typed, such as `--threads 2`.
#[derive(Clone, Default)]
pub struct Flags(pub Vec<String>);

#[derive(Clone)]
pub struct Case {
    pub net: Net,
    pub flags: Flags,
    pub trials: Vec<Trial>,
}

impl Flags {
    pub fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter_map(move |line| line.strip_prefix(flag)?.strip_prefix(' '))
    }

    /// The inputs that are states, and the tensors that give their next values.
    pub fn state_tensors(&self) -> impl Iterator<Item = &str> {
        self.values("--state").flat_map(|pair| pair.split('='))
    }

    pub fn options(&self) -> Result<Options> {
        let mut typed = self.0.iter().map(|line| line.split_once(' ').unwrap_or((line, "")));

        Ok(typed
            .try_fold(Options::default(), |options, (flag, value)| options.flag(flag, value))?
            .or_embed(modelc_build::Embed::File))
    }
}

impl Case {
    /// The model, its options, and a data set of inputs for each frame of the first trial.
    pub fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        self.net.write(folder)?;
        fs::write(folder.join("options.txt"), self.flags.0.iter().map(|line| format!("{line}\n")).collect::<String>())?;
        for (number, frame) in self.trials[0].iter().enumerate() {
            let data_set = folder.join(format!("test_data_set_{number}"));
            fs::create_dir_all(&data_set)?;
            let given = self.net.inputs.iter().filter_map(|input| frame.get(crate::net::name_of(input)));
            for (place, tensor) in given.enumerate() {
                write_tensor(&data_set.join(format!("input_{place}.npy")), tensor)?;
            }
        }
        Ok(())
    }
}

/// The options and the trial of a folder that [`Case::write`] made.
pub fn read(folder: &Path) -> Result<(Flags, Trial)> {
    let options = fs::read_to_string(folder.join("options.txt")).with_context(|| folder.display().to_string())?;
    let flags = Flags(options.lines().map(String::from).collect());
    let model = modelc_frontend::Model::read(folder.join("model.json"))?;
    let is_state = |name: &str| flags.values("--state").any(|pair| pair.split('=').next() == Some(name));
    let inputs: Vec<_> = model.inputs().into_iter().filter(|input| !is_state(&input.name)).collect();
    let mut trial = Trial::new();
    while let Some(data_set) = Some(folder.join(format!("test_data_set_{}", trial.len()))).filter(|path| path.exists())
    {
        let mut frame = Frame::new();
        for (place, input) in inputs.iter().enumerate() {
            let stored = modelc_frontend::read_tensor(data_set.join(format!("input_{place}.npy")))?;
            // NumPy has no bf16.
            let ty = input.ty.unwrap_or(stored.ty());
            frame.insert(input.name.clone(), Tensor::from_fn(ty, stored.dims(), |i| stored.get(i).cast(ty)));
        }
        trial.push(frame);
    }
    trial.resize_with(trial.len().max(1), Frame::new);
    Ok((flags, trial))
}
