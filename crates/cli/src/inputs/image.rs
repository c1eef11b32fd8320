//! Pictures from PNG and JPEG files, at the size that a model takes.

use anyhow::{Context, Result};
use std::io::Cursor;
use zune_jpeg::JpegDecoder;

/// What red, green and blue add to a grey, as in ITU-R BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// Rows of pixels, with channels from 0 to 255.
pub struct Picture {
    pub size: [usize; 2],
    pub channels: usize,
    pub values: Vec<f32>,
}

impl Picture {
    pub fn png(bytes: &[u8]) -> Result<Self> {
        let mut decoder = png::Decoder::new(Cursor::new(bytes));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info()?;
        let mut pixels = vec![0; reader.output_buffer_size().filter(|&len| len < 1 << 30).context("it is too large")?];
        let frame = reader.next_frame(&mut pixels)?;
        Ok(Self::of_bytes([frame.height as usize, frame.width as usize], &pixels[..frame.buffer_size()]))
    }

    pub fn jpeg(bytes: &[u8]) -> Result<Self> {
        let mut decoder = JpegDecoder::new(bytes);
        decoder.set_options(decoder.get_options().set_strict_mode(true));
        let pixels = decoder.decode()?;
        let (width, height) = decoder.dimensions().context("it has no size")?;
        Ok(Self::of_bytes([height, width], &pixels))
    }

    fn of_bytes(size: [usize; 2], pixels: &[u8]) -> Self {
        Self { size, channels: pixels.len() / (size[0] * size[1]), values: pixels.iter().map(|&x| x.into()).collect() }
    }

    /// Grey, red to blue, or those and opacity.
    pub fn with_channels(self, channels: usize) -> Self {
        let mut values = Vec::new();
        for pixel in self.values.chunks(self.channels) {
            let colours = if pixel.len() < 3 { [pixel[0]; 3] } else { [pixel[0], pixel[1], pixel[2]] };
            match channels {
                1 if pixel.len() < 3 => values.push(pixel[0]),
                1 => values.push(colours.iter().zip(LUMA).map(|(colour, share)| colour * share).sum()),
                _ => values.extend(colours),
            }
            values.extend((channels == 4).then(|| if pixel.len() % 2 == 0 { pixel[pixel.len() - 1] } else { 255.0 }));
        }
        Self { channels, values, ..self }
    }

    /// Shows the middle `shown` rows and columns, which need not be whole, in `size`.
    pub fn resized(self, shown: [f64; 2], size: [usize; 2]) -> Self {
        self.resized_along(1, shown[1], size[1]).resized_along(0, shown[0], size[0])
    }

    /// Linear, with a filter that widens when it shrinks so that no pixel is skipped.
    fn resized_along(self, axis: usize, shown: f64, len: usize) -> Self {
        let (from, run) = (self.size[axis], if axis == 0 { self.size[1] * self.channels } else { self.channels });
        let (step, start) = (shown / len as f64, (from as f64 - shown) / 2.0);
        let taps = |position: usize| {
            let (centre, reach) = (start + (position as f64 + 0.5) * step, step.max(1.0));
            let near = (centre - reach) as usize..((centre + reach).ceil() as usize).min(from);
            let taps: Vec<_> =
                near.map(|at| (at, (1.0 - (at as f64 + 0.5 - centre).abs() / reach).max(0.0) as f32)).collect();
            let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
            taps.into_iter().map(|(at, weight)| (at, weight / total)).collect::<Vec<_>>()
        };
        let (taps, mut values): (Vec<_>, _) = ((0..len).map(taps).collect(), Vec::new());
        for line in self.values.chunks(from * run) {
            for taps in &taps {
                values.extend(
                    (0..run).map(|n| taps.iter().map(|&(at, weight)| line[at * run + n] * weight).sum::<f32>()),
                );
            }
        }
        let mut size = self.size;
        size[axis] = len;
        Self { size, values, ..self }
    }
}
