//! Pictures from PNG and JPEG files, upright and at the size that a model takes.

use anyhow::{Context, Result, bail, ensure};
use std::io::Cursor;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

const PNG: &[u8] = b"\x89PNG";
const JPEG: &[u8] = b"\xff\xd8\xff";
/// A few kilobytes can claim gigabytes of pixels.
const MOST_PIXELS: usize = 1 << 28;
const LONGEST_SIDE: usize = 65535;
/// What red, green and blue add to a grey, as in ITU-R BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// A picture that is lighter on average would vanish on white.
const LIGHTEST_ON_WHITE: f64 = 230.0;

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(PNG) || bytes.starts_with(JPEG)
}

pub fn require_bounded([height, width]: [usize; 2]) -> Result<()> {
    ensure!(
        height.max(width) <= LONGEST_SIDE && height * width <= MOST_PIXELS,
        "{width}x{height} pixels are too many; the limits are {MOST_PIXELS} in all and {LONGEST_SIDE} on a side"
    );
    Ok(())
}

/// As its file stores it.
pub struct Picture {
    /// Rows and columns.
    stored: [usize; 2],
    /// Of a pixel: grey or red to blue, and then perhaps opacity.
    channels: usize,
    /// Whether a channel has two bytes, of which the high one is first.
    pub is_deep: bool,
    bytes: Vec<u8>,
    /// EXIF's, from 1 to 8.
    orientation: u32,
}

impl Picture {
    pub fn decode(file: &[u8]) -> Result<Self> {
        let (stored, is_deep, bytes) = if file.starts_with(PNG) {
            let mut decoder = png::Decoder::new(Cursor::new(file));
            decoder.set_transformations(png::Transformations::EXPAND);
            let (width, height) = decoder.read_header_info()?.size();
            require_bounded([height as usize, width as usize])?;
            let mut reader = decoder.read_info()?;
            let mut bytes = vec![0; reader.output_buffer_size().context("it is too large")?];
            let frame = reader.next_frame(&mut bytes)?;
            bytes.truncate(frame.buffer_size());
            ([frame.height as usize, frame.width as usize], frame.bit_depth == png::BitDepth::Sixteen, bytes)
        } else if file.starts_with(JPEG) {
            // Unless it is strict, the decoder fills a file that is cut short with grey.
            let options = DecoderOptions::default().set_strict_mode(true);
            let options = options.set_max_width(LONGEST_SIDE).set_max_height(LONGEST_SIDE);
            let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
            decoder.decode_headers()?;
            let (width, height) = decoder.dimensions().context("it has no size")?;
            require_bounded([height, width])?;
            ([height, width], false, decoder.decode()?)
        } else {
            bail!("it is in a format that modelc does not read\n  help: convert it to PNG or JPEG")
        };
        let channels =
            bytes.len().checked_div((stored[0] * stored[1]) << usize::from(is_deep)).context("it is empty")?;
        Ok(Self { stored, channels, is_deep, bytes, orientation: orientation(file).unwrap_or(1) })
    }

    /// The rows and columns of the upright picture.
    pub fn size(&self) -> [usize; 2] {
        self.turned(self.stored)
    }

    fn turned<T>(&self, [rows, columns]: [T; 2]) -> [T; 2] {
        if self.orientation >= 5 { [columns, rows] } else { [rows, columns] }
    }

    /// Red, green, blue and opacity, from 0 to 255.
    fn row(&self, row: usize) -> impl Iterator<Item = [f32; 4]> {
        let pixel_bytes = self.channels << usize::from(self.is_deep);
        let bytes = &self.bytes[row * self.stored[1] * pixel_bytes..][..self.stored[1] * pixel_bytes];
        bytes.chunks(pixel_bytes).map(|pixel| {
            let level = |n: usize| match self.is_deep {
                true => f32::from(u16::from_be_bytes([pixel[2 * n], pixel[2 * n + 1]])) / 257.0,
                false => pixel[n].into(),
            };
            let opacity = if self.channels.is_multiple_of(2) { level(self.channels - 1) } else { 255.0 };
            if self.channels < 3 {
                [level(0), level(0), level(0), opacity]
            } else {
                [level(0), level(1), level(2), opacity]
            }
        })
    }

    /// What shows through a picture that is not opaque: white as in a viewer, or black if the ink is white.
    pub fn background(&self) -> Option<f32> {
        let (mut ink, mut light, mut is_opaque) = (0.0, 0.0, true);
        for pixel in (0..self.stored[0]).filter(|_| self.channels.is_multiple_of(2)).flat_map(|row| self.row(row)) {
            ink += f64::from(pixel[3]);
            light += f64::from(pixel[3] * grey(pixel));
            is_opaque &= pixel[3] == 255.0;
        }
        (!is_opaque).then_some(if light > LIGHTEST_ON_WHITE * ink { 0.0 } else { 255.0 })
    }

    /// The middle `shown` rows and columns, which need not be whole, in `size` pixels of one, three or four channels.
    pub fn resized(&self, shown: [f64; 2], size: [usize; 2], channels: usize, background: Option<f32>) -> Vec<f32> {
        let (shown, [rows, columns]) = (self.turned(shown), self.turned(size));
        let across = taps(self.stored[1], shown[1], columns);
        let (mut narrow, mut line) = (Vec::new(), Vec::new());
        for row in 0..self.stored[0] {
            line.clear();
            for mut pixel in self.row(row) {
                if let Some(background) = background.filter(|_| pixel[3] < 255.0) {
                    pixel = pixel.map(|colour| background + (colour - background) * pixel[3] / 255.0);
                }
                if channels == 1 && self.channels >= 3 {
                    pixel[0] = grey(pixel);
                }
                line.extend_from_slice(&pixel[..channels]);
            }
            filter(&line, &across, channels, &mut narrow);
        }
        let mut values = Vec::new();
        filter(&narrow, &taps(self.stored[0], shown[0], rows), columns * channels, &mut values);
        let upright = |n: usize| {
            let [row, column] = self.turned([n / size[1], n % size[1]]);
            let row = if matches!(self.orientation, 3 | 4 | 6 | 7) { rows - 1 - row } else { row };
            let column = if matches!(self.orientation, 2 | 3 | 7 | 8) { columns - 1 - column } else { column };
            &values[(row * columns + column) * channels..][..channels]
        };
        (0..rows * columns).flat_map(upright).copied().collect()
    }
}

/// Cameras often leave other fields damaged.
fn orientation(file: &[u8]) -> Option<u32> {
    let read = exif::Reader::new().continue_on_error(true).read_from_container(&mut Cursor::new(file));
    let fields = read.or_else(|error| error.distill_partial_result(drop)).ok()?;
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0).filter(|code| (1..=8).contains(code))
}

fn grey(pixel: [f32; 4]) -> f32 {
    pixel.iter().zip(LUMA).map(|(colour, share)| colour * share).sum()
}

/// For each of `len` positions, those of `from` that it is made of, with their weights. The filter is linear, and widens
/// when it shrinks so that no pixel is skipped.
fn taps(from: usize, shown: f64, len: usize) -> Vec<Vec<(usize, f32)>> {
    let (step, start) = (shown / len as f64, (from as f64 - shown) / 2.0);
    let taps = |position: usize| {
        let (centre, reach) = (start + (position as f64 + 0.5) * step, step.max(1.0));
        let near = (centre - reach) as usize..((centre + reach).ceil() as usize).min(from);
        let taps: Vec<_> =
            near.map(|at| (at, (1.0 - (at as f64 + 0.5 - centre).abs() / reach).max(0.0) as f32)).collect();
        let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
        taps.into_iter().map(|(at, weight)| (at, weight / total)).collect()
    };
    (0..len).map(taps).collect()
}

/// Each position is a run of so many values.
fn filter(values: &[f32], taps: &[Vec<(usize, f32)>], run: usize, result: &mut Vec<f32>) {
    for taps in taps {
        result.extend((0..run).map(|n| taps.iter().map(|&(at, weight)| values[at * run + n] * weight).sum::<f32>()));
    }
}
