//! Sound from WAV files.

use anyhow::Result;
use hound::{SampleFormat, WavReader};

/// The samples from -1 to 1 with the channels mixed into one, and how many make a second.
pub fn read(bytes: &[u8]) -> Result<(Vec<f32>, u32)> {
    let mut reader = WavReader::new(bytes)?;
    let spec = reader.spec();
    let full_scale = 2f32.powi(i32::from(spec.bits_per_sample) - 1);
    let samples: Vec<f32> = match spec.sample_format {
        SampleFormat::Float => reader.samples().collect::<Result<_, _>>()?,
        SampleFormat::Int => {
            reader.samples().map(|x| x.map(|x: i32| x as f32 / full_scale)).collect::<Result<_, _>>()?
        }
    };
    let mixed = samples.chunks(spec.channels.into()).map(|frame| frame.iter().sum::<f32>() / frame.len() as f32);
    Ok((mixed.collect(), spec.sample_rate))
}
