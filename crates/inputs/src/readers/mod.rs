//! Reads an input's file in any format.

mod audio;
mod levels;
mod picture;
mod pixels;
mod rate;
mod rows;
mod sound;
mod text;
mod wav;

pub use rows::Rows;

use crate::{Data, Kind, Reader};
use anyhow::{Context, Result};
use modelc_frontend::{Declared, DeclaredDim, Size};
use modelc_ir::Tensor;
use std::path::Path;

/// What the model and the options allow along each axis. None for an axis that may have any size.
type Sizes = Vec<Option<Size>>;

fn fixed(sizes: &Sizes) -> Vec<Option<usize>> {
    sizes.iter().map(|size| if let Some(Size::One(size)) = size { Some(*size) } else { None }).collect()
}

fn misfit(input: &Declared, thing: &str) -> String {
    format!("its shape {:?} is not that of one {thing}", input.dims.as_deref().unwrap_or_default())
}

/// A sound of any length, in one channel at this rate.
pub fn read_speech(file: &Path, rate: u32) -> Result<Vec<f32>> {
    let read = || audio::Sound::decode(std::fs::read(file)?)?.with_channels(1)?.at_rate(rate);
    let sound = read().with_context(|| format!("cannot read {}", file.display()))?;
    anyhow::ensure!(
        sound.samples.iter().all(|sample| sample.is_finite()),
        "{} has samples that are no numbers",
        file.display()
    );
    Ok(sound.samples)
}

impl Reader<'_> {
    /// `beside` holds the data of other inputs, of which one may be the sample rate. A tensor's file is read as it is.
    pub fn read(&self, file: &Path, input: &Declared, beside: &[(String, Tensor)]) -> Result<Data> {
        let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let mut data = Data::new(match Kind::by_name(file) {
            _ if pixels::recognises(&bytes) => Kind::Picture,
            Some(text @ (Kind::Table | Kind::Json)) => text,
            _ if audio::recognises(&bytes) => Kind::Sound,
            _ if bytes.starts_with(b"\x93NUMPY") || bytes.starts_with(b"version https://git-lfs") => Kind::Tensor,
            named => named.unwrap_or(Kind::Tensor),
        });
        let sizes = self.sizes(input);
        let pieces = match data.kind {
            Kind::Tensor => Ok(vec![modelc_frontend::read_tensor(file)?]),
            Kind::Picture => self.picture(&bytes, input, sizes, &mut data).map(|one| vec![one]),
            Kind::Sound => self.sound(bytes, input, sizes, beside, &mut data),
            Kind::Table | Kind::Json => self.text(&bytes, input, sizes, &mut data).map(|one| vec![one]),
        };
        data.pieces = pieces.with_context(|| format!("cannot read {} as input {:?}", file.display(), input.name))?;
        Ok(data)
    }

    /// None if even the rank is unknown.
    fn sizes(&self, input: &Declared) -> Option<Sizes> {
        let own = |dim: &DeclaredDim| if let DeclaredDim::Fixed(size) = dim { Some(Size::One(*size)) } else { None };
        let mut sizes: Sizes = match self.options.shapes.iter().find(|(name, _)| *name == input.name) {
            Some((_, dims)) => dims.iter().map(|&size| Some(Size::One(size))).collect(),
            None => input.dims.as_ref()?.iter().map(own).collect(),
        };
        for (axis, size) in sizes.iter_mut().enumerate() {
            let declared = input.dims.iter().flatten().nth(axis);
            let is_meant = |name: &String| {
                *name == format!("{}:{axis}", input.name) || declared == Some(&DeclaredDim::Named(name.clone()))
            };
            if let Some((_, given)) = self.options.dims.iter().find(|(name, _)| is_meant(name)) {
                *size = Some(given.clone());
            }
        }
        Some(sizes)
    }

    fn text(&self, bytes: &[u8], input: &Declared, sizes: Option<Sizes>, data: &mut Data) -> Result<Tensor> {
        let mut sizes = sizes.as_ref().map(fixed);
        if let Some([batch @ Some(1), _, ..]) = sizes.as_deref_mut().filter(|_| self.takes_batches) {
            *batch = None;
        }
        let tensor = match data.kind {
            Kind::Json => text::json(bytes, input)?,
            _ => {
                let len = sizes.as_ref().and_then(|sizes| sizes.iter().copied().product());
                text::csv(&encoding_rs::UTF_8.decode(bytes).0, input, len, &mut data.notes)?
            }
        };
        Ok(sizes.and_then(|sizes| text::reshaped(&tensor, &sizes)).unwrap_or(tensor))
    }
}
