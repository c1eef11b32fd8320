//! Fits a picture to an input.

use super::levels::Levels;
use super::pixels::{Picture, require_bounded};
use super::{Data, Reader, Sizes, fixed, misfit};
use crate::Resize;
use anyhow::{Context, Result, ensure};
use modelc_frontend::Declared;
use modelc_ir::Tensor;

impl Reader<'_> {
    pub(super) fn picture(
        &self,
        bytes: &[u8],
        input: &Declared,
        sizes: Option<Sizes>,
        data: &mut Data,
    ) -> Result<Tensor> {
        let (preparation, picture) = (self.preparation, Picture::decode(bytes)?);
        // Such an input converts pixels itself, and so gets them as a camera would give them.
        let format = self.pixels.iter().find(|one| one.name == input.name).map(|one| &one.format);
        ensure!(
            format.is_none() || !preparation.is_normalising() && !preparation.bgr,
            "--input-format converts the pixels already\n  help: put scale=, mean=, std= and bgr there"
        );
        let sizes = sizes.as_ref().map_or(vec![None, Some(3), None, None], fixed);
        let (channels, size, is_planar) =
            axes(&sizes, format.map(|format| format.is_planar())).with_context(|| misfit(input, "picture"))?;
        let [height, width] = picture.size().map(|len| len as f64);
        // A size that is left open keeps the proportions.
        let size = match size {
            [Some(rows), Some(columns)] => [rows, columns],
            [Some(rows), None] => [rows, (width * rows as f64 / height).round().max(1.0) as usize],
            [None, Some(columns)] => [(height * columns as f64 / width).round().max(1.0) as usize, columns],
            [None, None] => picture.size(),
        };
        require_bounded(size)?;
        let step = (height / size[0] as f64).min(width / size[1] as f64);
        let shown =
            if preparation.resize == Resize::Crop { size.map(|len| len as f64 * step) } else { [height, width] };
        let background = picture.background().filter(|_| channels < 4);
        if let Some(colour) = background.map(|level| if level == 0.0 { "black" } else { "white" }) {
            data.notes.push(format!("input {:?} gets {colour} where the picture is transparent", input.name));
        }
        let mut values = picture.resized(shown, size, channels, background);
        if format.map_or(preparation.bgr, |format| format.is_blue_first()) && channels >= 3 {
            values.chunks_mut(channels).for_each(|pixel| pixel.swap(0, 2));
        }
        let pixels = Levels { values, channels, is_deep: picture.is_deep }.stored(self, input, data)?;
        let mut dims = if is_planar { vec![channels, size[0], size[1]] } else { vec![size[0], size[1], channels] };
        dims = [vec![1; sizes.len().saturating_sub(3)], dims.split_off(3usize.saturating_sub(sizes.len()))].concat();
        let plane = size[0] * size[1];
        let source = |n: usize| if is_planar { n % plane * channels + n / plane } else { n };
        Ok(Tensor::from_fn(pixels.ty(), dims, |n| pixels.get(source(n))))
    }
}

/// The channels, the rows and columns where they are fixed, and whether the channels come first.
fn axes(sizes: &[Option<usize>], is_planar: Option<bool>) -> Option<(usize, [Option<usize>; 2], bool)> {
    let (batch, own) = sizes.split_at(sizes.len().saturating_sub(3));
    let is_usable = batch.iter().all(|size| size.is_none_or(|size| size == 1)) && !own.contains(&Some(0));
    match *own {
        _ if !is_usable => None,
        [rows, columns, channels @ (None | Some(1 | 3 | 4))] if is_planar == Some(false) && !batch.is_empty() => {
            Some((channels.unwrap_or(3), [rows, columns], false))
        }
        [Some(channels @ (1 | 3 | 4)), rows, columns] => Some((channels, [rows, columns], true)),
        [rows, columns, Some(channels @ (1 | 3 | 4))] => Some((channels, [rows, columns], false)),
        // A batch of grey pictures.
        [None, rows, columns] if batch.is_empty() => Some((1, [rows, columns], true)),
        [None, rows, columns] => Some((3, [rows, columns], true)),
        [Some(rows @ 2..), Some(columns)] => Some((1, [Some(rows), Some(columns)], true)),
        _ => None,
    }
}
