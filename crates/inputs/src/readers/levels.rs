//! The numbers that an input gets for pixels or samples.

use crate::{Data, Kind, Reader};
use anyhow::{Result, bail, ensure};
use modelc_frontend::{Declared, fraction};
use modelc_ir::{ElementType, Scalar, Tensor};

/// The ways to normalise pixels that a quantized input's range gives away: a scale, means and deviations.
const USUAL: [(f32, &[f32], &[f32]); 6] = [
    (1.0 / 255.0, &[0.0], &[1.0]),
    (1.0 / 255.0, &[0.5], &[0.5]),
    (1.0, &[0.0], &[1.0]),
    (1.0, &[128.0], &[1.0]),
    // MNIST's and ImageNet's.
    (1.0 / 255.0, &[0.1307], &[0.3081]),
    (1.0 / 255.0, &[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225]),
];
/// Ranges come from samples, which need not reach black or white. This is a share of the whole range.
const RANGE_TOLERANCE: f32 = 0.06;
/// With longer steps, little would be left of numbers from 0 to 1.
const LONGEST_STEP: f32 = 1.0 / 16.0;
const PCM_SCALE: f32 = 32768.0;

/// An input stores `(x * scale - mean) / std / step + zero`, rounded if it is of integers.
struct Formula {
    scale: f32,
    mean: Vec<f32>,
    std: Vec<f32>,
    step: f32,
    zero: f32,
}

impl Formula {
    fn plain(scale: f32, zero: f32) -> Self {
        Self { scale, mean: Vec::new(), std: Vec::new(), step: 1.0, zero }
    }

    fn real(&self, x: f32, channel: usize) -> f32 {
        let of = |numbers: &[f32], usual| numbers.get(channel % numbers.len().max(1)).copied().unwrap_or(usual);
        (x * self.scale - of(&self.mean, 0.0)) / of(&self.std, 1.0)
    }
}

/// Pixels from 0 to 255 or samples from -1 to 1, with the channels innermost.
pub struct Levels {
    pub values: Vec<f32>,
    pub channels: usize,
    /// Whether they are pixels of 16 bits.
    pub is_deep: bool,
}

impl Levels {
    /// A list of them in the input's type.
    pub fn stored(&self, reader: &Reader, input: &Declared, data: &mut Data) -> Result<Tensor> {
        let (preparation, ty, channels) = (reader.preparation, input.ty.unwrap_or(ElementType::F32), self.channels);
        for (option, numbers) in [("--mean", &preparation.mean), ("--std", &preparation.std)] {
            let count = numbers.len();
            ensure!(count <= 1 || count == channels, "{option} has {count} numbers for {channels} channel(s)");
        }
        ensure!(!preparation.std.contains(&0.0), "--std cannot be zero");
        let quantization = input.scale_and_zero_point().filter(|_| ty.is_integer());
        let (step, zero) = quantization.map_or((1.0, 0.0), |(step, zero)| (step, zero as f32));
        let scale = preparation.scale.unwrap_or(if data.kind == Kind::Picture { 1.0 / 255.0 } else { 1.0 });
        let given = Formula { scale, mean: preparation.mean.clone(), std: preparation.std.clone(), step, zero };
        let formula = match (data.kind, quantization) {
            _ if preparation.is_normalising() => given,
            (Kind::Picture, _) if ty.is_float() => self.as_described(reader, &given).unwrap_or(given),
            _ if ty.is_float() => given,
            (Kind::Picture, Some(_)) => match self.by_range(&given, ty).or_else(|| self.as_described(reader, &given)) {
                Some(formula) => formula,
                None => for_unusual_range(given, ty, &input.name, data)?,
            },
            (Kind::Picture, None) => self.plain_pixels(ty)?,
            (_, Some(_)) if step != 1.0 => for_quantized_samples(given, ty),
            _ => plain_samples(ty),
        };
        if !preparation.is_normalising() && formula.mean.iter().any(|&mean| mean != 0.0) {
            let (name, Formula { scale, mean, std, .. }) = (&input.name, &formula);
            data.notes
                .push(format!("input {name:?} gets (pixel * {scale} - {mean:?}) / {std:?}, as the model implies"));
        }
        let stored = |n: usize| {
            let real = formula.real(self.values[n], n % channels);
            if ty.is_float() { real } else { (real / formula.step).round() + formula.zero }
        };
        let tensor = Tensor::from_fn(ty, [self.values.len()], |n| Scalar::from_f64(ty, stored(n).into()));
        match (0..tensor.len()).find(|&n| ty.is_float() && !tensor.get(n).to_f64().is_finite()) {
            Some(n) => bail!("it gives the value {}, which is no finite {ty}", stored(n)),
            None => Ok(tensor),
        }
    }

    /// The file's own numbers, as far as the type has bits for them.
    fn plain_pixels(&self, ty: ElementType) -> Result<Formula> {
        let scale = if self.is_deep && ty.bytes() > 1 { 257.0 } else { 1.0 };
        let brightest = (self.values.iter().copied().fold(0.0, f32::max) * scale).round();
        ensure!(
            ty != ElementType::I16 || brightest <= i16::MAX.into(),
            "it has the pixel {brightest}, which is no i16\n  help: say with --scale what a pixel from 0 to 255 counts"
        );
        Ok(Formula::plain(scale, if ty == ElementType::I8 { -128.0 } else { 0.0 }))
    }

    /// By the model's metadata.
    fn as_described(&self, reader: &Reader, given: &Formula) -> Option<Formula> {
        let list = |key: &str| {
            let (_, text) = reader.model.metadata().iter().find(|(other, _)| other == key)?;
            let numbers = text.split(',').map(fraction).collect::<Result<Vec<_>, _>>().ok()?;
            [1, self.channels].contains(&numbers.len()).then_some(numbers)
        };
        Some(Formula { scale: 1.0, mean: list("pixel_mean")?, std: list("pixel_std")?, ..*given })
    }

    /// The range that a quantized input stands for is that of the pictures which the model was calibrated on.
    fn by_range(&self, given: &Formula, ty: ElementType) -> Option<Formula> {
        let [least, most] = range(given, ty);
        for (scale, mean, std) in USUAL.into_iter().filter(|(_, mean, _)| [1, self.channels].contains(&mean.len())) {
            let usual = Formula { scale, mean: mean.into(), std: std.into(), ..*given };
            let ends = |pixel: f32| (0..mean.len()).map(|channel| usual.real(pixel, channel)).collect::<Vec<_>>();
            let (black, white) =
                (ends(0.0).into_iter().fold(0.0, f32::min), ends(255.0).into_iter().fold(0.0, f32::max));
            // Symmetric quantization ends at the largest magnitude, and tells nothing of the other end.
            let is_symmetric =
                given.zero == 0.0 && least < 0.0 && (ty.bytes() > 1 || (most / white - 1.0).abs() < 2e-3);
            let [below, above] = [least - black, most - white].map(f32::abs);
            if above.max(if is_symmetric { 0.0 } else { below }) > RANGE_TOLERANCE * (white - black) {
                continue;
            }
            // Where each level is a pixel's, the zero point's own rounding should not move half of them by one.
            return match ty.bytes() == 1 && mean.len() == 1 && below.max(above) <= 1.1 * given.step {
                true => self.plain_pixels(ty).ok(),
                // From 0 to 1 and from -1 to 1 look alike in a symmetric range.
                false => Some(usual).filter(|_| !is_symmetric || (white - 1.0).abs() > 0.01),
            };
        }
        None
    }
}

/// As for an input of floats.
fn for_unusual_range(given: Formula, ty: ElementType, name: &str, data: &mut Data) -> Result<Formula> {
    let [least, most] = range(&given, ty);
    let stands_for = format!("input {name:?} stands for {least:.2} to {most:.2}");
    let filling = format!("--scale {:.4}/255 --mean {:.4}", most - least, 0.0 - least);
    let help = format!("say with --scale, --mean and --std how the model was trained; {filling} fills the range");
    ensure!(given.step <= LONGEST_STEP, "{stands_for}, which is no usual range of pixels\n  help: {help}");
    data.warnings.push(format!("{stands_for}, and gets pixels from 0 to 1\n  help: {help}"));
    Ok(given)
}

/// The real numbers that a quantized input can hold.
fn range(formula: &Formula, ty: ElementType) -> [f32; 2] {
    [ty.lowest(), ty.highest()].map(|end| (end.to_f64() as f32 - formula.zero) * formula.step)
}

/// A range far beyond 1 is one of 16-bit PCM.
fn for_quantized_samples(given: Formula, ty: ElementType) -> Formula {
    let is_pcm = range(&given, ty)[1] > PCM_SCALE.sqrt();
    Formula { scale: if is_pcm { PCM_SCALE } else { 1.0 }, ..given }
}

fn plain_samples(ty: ElementType) -> Formula {
    match ty {
        ElementType::I8 => Formula::plain(128.0, 0.0),
        ElementType::U8 => Formula::plain(128.0, 128.0),
        ElementType::U16 => Formula::plain(PCM_SCALE, PCM_SCALE),
        _ => Formula::plain(PCM_SCALE, 0.0),
    }
}
