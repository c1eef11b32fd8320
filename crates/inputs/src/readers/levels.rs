//! The numbers that an input gets for pixels or samples.

use super::Data;
use crate::{Kind, Preparation};
use anyhow::{Result, bail, ensure};
use modelc_frontend::Declared;
use modelc_ir::{ElementType, Scalar, Tensor};

/// The ways to normalise pixels that a quantized input's range gives away: a scale, means and deviations.
const USUAL: [(f32, &[f32], &[f32]); 5] = [
    (1.0 / 255.0, &[0.0], &[1.0]),
    (1.0 / 255.0, &[0.5], &[0.5]),
    (1.0, &[0.0], &[1.0]),
    (1.0, &[128.0], &[1.0]),
    // ImageNet's.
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
    pub fn stored(&self, preparation: &Preparation, input: &Declared, data: &mut Data) -> Result<Tensor> {
        let (ty, channels) = (input.ty.unwrap_or(ElementType::F32), self.channels);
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
            _ if ty.is_float() || preparation.is_normalising() => given,
            (Kind::Picture, Some(_)) => self.for_quantized_pixels(given, ty, &input.name, data)?,
            (Kind::Picture, None) => self.plain_pixels(ty)?,
            (_, Some(_)) if step != 1.0 => for_quantized_samples(given, ty),
            _ => plain_samples(ty),
        };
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

    /// The range that the input stands for is that of the pictures which the model was calibrated on.
    fn for_quantized_pixels(&self, given: Formula, ty: ElementType, name: &str, data: &mut Data) -> Result<Formula> {
        let [least, most] = range(&given, ty);
        // Wider integers have a range that is symmetric about zero, whatever the data.
        let is_symmetric = ty.bytes() > 1 && given.zero == 0.0 && least < 0.0;
        for (scale, mean, std) in USUAL.into_iter().filter(|(_, mean, _)| [1, self.channels].contains(&mean.len())) {
            let usual = Formula { scale, mean: mean.into(), std: std.into(), ..given };
            let ends = |pixel: f32| (0..mean.len()).map(|channel| usual.real(pixel, channel)).collect::<Vec<_>>();
            let (black, white) =
                (ends(0.0).into_iter().fold(0.0, f32::min), ends(255.0).into_iter().fold(0.0, f32::max));
            let distance = (most - white).abs().max(if is_symmetric { 0.0 } else { (least - black).abs() });
            if distance > RANGE_TOLERANCE * (white - black) {
                continue;
            }
            if is_symmetric && white == 1.0 {
                break;
            }
            if mean.len() > 1 {
                data.notes.push(format!("input {name:?} has the range of ImageNet's mean and std, and gets those"));
            }
            // Where each level is a pixel's, the zero point's own rounding should not move half of them by one.
            let is_plain = ty.bytes() == 1 && mean.len() == 1 && distance <= 1.1 * given.step;
            return if is_plain { self.plain_pixels(ty) } else { Ok(usual) };
        }
        ensure!(
            given.step <= LONGEST_STEP,
            "the input stands for {least:.2} to {most:.2}, which is no usual range of pixels\n  \
             help: say with --scale, --mean and --std how the model was trained"
        );
        data.warnings.push(format!(
            "input {name:?} stands for {least:.2} to {most:.2}, and gets pixels from 0 to 1\n  \
             help: if the model was trained otherwise, give --scale, --mean and --std"
        ));
        Ok(given)
    }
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
