//! Fourier transforms, windows and mel filters. A complex number is a last axis of two.

use super::prelude::*;
use ElementType::{F32, F64, I32};
use modelc_ir::shape_of;
use std::f64::consts::TAU;

const CONSTANT_SIZE: &str = "size must be constant";

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("BlackmanWindow", 17, Integers, |g, node| window(g, node, &[0.42, -0.5, 0.08]))
        .limited(CONSTANT_SIZE),
    Operator::new("DFT", 17, Floats, dft).limited("dft_length and axis must be constant"),
    Operator::new("HammingWindow", 17, Integers, hamming_window).limited(CONSTANT_SIZE),
    Operator::new("HannWindow", 17, Integers, |g, node| window(g, node, &[0.5, -0.5])).limited(CONSTANT_SIZE),
    Operator::new("MelWeightMatrix", 17, Integers, mel_weights)
        .moves_data()
        .limited("num_mel_bins and dft_length must be constant"),
    Operator::new("STFT", 17, Floats, stft).limited("frame_step and frame_length must be constant"),
];

/// A longer transform is split into shorter ones, unless its length is prime.
const LONGEST_DENSE: usize = 128;

fn constant_size(g: &Builder, node: &mut Node, input: usize) -> Result<usize> {
    let size = node.constant_scalar(g, input)?.to_i128();
    ensure!((0..1 << 31).contains(&size), "its length {size} is out of range");
    Ok(size as usize)
}

fn optional_size(g: &Builder, node: &mut Node, input: usize) -> Result<Option<usize>> {
    node.optional(input).map(|_| constant_size(g, node, input)).transpose()
}

/// A sum of cosines, with one coefficient for each harmonic.
fn window(g: &mut Builder, node: &mut Node, coefficients: &[f64]) -> Result<ValueId> {
    let size = constant_size(g, node, 0)?;
    let period = size as f64 - if node.flag("periodic", true)? { 0.0 } else { 1.0 };
    let ty = node.element_type("output_datatype")?.unwrap_or(F32);
    Ok(g.generate(shape_of(&[size]), &[], |scope, _| {
        let angle = scope.position(0).cast(F64) * TAU / period;
        let terms =
            coefficients.iter().enumerate().skip(1).map(|(harmonic, &weight)| weight * (angle * harmonic as f64).cos());
        terms.fold(angle.like(coefficients[0]), |sum, term| sum + term).cast(ty)
    })?)
}

fn hamming_window(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (alpha, beta) = match node.opset {
        ..29 => (25.0 / 46.0, 21.0 / 46.0),
        _ => (node.float("alpha", 0.54)?, node.float("beta", 0.46)?),
    };
    window(g, node, &[alpha, -beta])
}

fn mel_weights(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (bands, length) = (constant_size(g, node, 0)?, constant_size(g, node, 1)?);
    let ty = node.element_type("output_datatype")?.unwrap_or(F32);
    let settings = (2..5).map(|input| reshape(g, node.input(input)?, &[])).collect::<Result<Vec<_>>>()?;
    let edges = g.generate(shape_of(&[bands + 2]), &settings, |scope, settings| {
        let [rate, low, high] = std::array::from_fn(|n| settings[n].cast(F64));
        // The mel scale, but for a factor that cancels.
        let [low, high] = [low, high].map(|hertz| (1.0 + hertz / 700.0).log());
        let mel = low + scope.position(0).cast(F64) * (high - low) / (bands + 2) as f64;
        (700.0 * (mel.exp() - 1.0) * (length + 1) as f64 / rate).floor()
    })?;
    let edges = (0..3).map(|first| narrow(g, edges, 0, first, bands)).collect::<Result<Vec<_>>>()?;
    Ok(g.generate(shape_of(&[length / 2 + 1, bands]), &edges, |scope, edges| {
        let (bin, left, centre, right) = (scope.position(0).cast(F64), edges[0], edges[1], edges[2]);
        let foot = bin.less(centre).select(left, right);
        let slope = (bin.greater(left) & bin.less(right)).select((bin - foot) / (centre - foot), 0.0);
        bin.equals(centre).select(bin.like(1.0), slope).cast(ty)
    })?)
}

/// A transform of `length` points, whose exponents have this `sign`.
#[derive(Clone, Copy)]
pub(super) struct Fourier {
    pub length: usize,
    pub sign: f64,
}

impl Fourier {
    /// The first `bins` of the transform of `[.., points, 1 or 2]`, which is cut or padded to the length.
    pub fn transform(self, g: &mut Builder, x: ValueId, bins: usize) -> Result<ValueId> {
        let given = dims(g, x)?;
        let (outer, axis) = (&given[..given.len() - 2], given.len() - 2);
        let (rows, points, parts) = (outer.iter().product(), given[axis].min(self.length), given[axis + 1]);
        ensure!(parts == 1 || parts == 2, "its last axis must be 1 for real numbers or 2 for complex, not {parts}");
        ensure!(self.length > 0, "its length must be positive");
        let x = narrow(g, x, axis, 0, points)?;
        let x = reshape(g, x, &[rows, points, parts])?;
        let factor = (2..=self.length.isqrt()).rev().find(|&factor| self.length.is_multiple_of(factor));
        let y = match factor {
            Some(factor) if self.length > LONGEST_DENSE => {
                let x = pad_axis(g, x, 1, [0, self.length - points], 0.0)?;
                let y = self.in_two_rounds(g, x, factor)?;
                narrow(g, y, 1, 0, bins)?
            }
            _ => {
                let ty = g[x].ty;
                let matrix = g.generate(shape_of(&[points, parts, bins, 2]), &[], |scope, _| {
                    let angle = self.angle(scope.position(0) * scope.position(2));
                    let (from, to) = (scope.position(1), scope.position(3));
                    from.equals(to).select(angle.cos(), angle.sin() * (to - from).cast(F64)).cast(ty)
                })?;
                let pair = [reshape(g, x, &[rows, points * parts])?, reshape(g, matrix, &[points * parts, bins * 2])?];
                g.op(Op::MatMul, &pair)?
            }
        };
        reshape(g, y, &[outer, &[bins, 2]].concat())
    }

    fn angle(self, steps: Expr) -> Expr {
        (steps % self.length as i64).cast(F64) * (self.sign * TAU / self.length as f64)
    }

    /// Cooley and Tukey's step: see the points as a matrix, transform its columns, rotate, and transform its rows.
    fn in_two_rounds(self, g: &mut Builder, x: ValueId, height: usize) -> Result<ValueId> {
        let ([rows, _, parts], width, ty) = (dims_of_rank(g, x)?, self.length / height, g[x].ty);
        let x = reshape(g, x, &[rows, height, width, parts])?;
        let x = move_axis(g, x, 1, 2)?;
        let columns = Self { length: height, ..self }.transform(g, x, height)?;
        let columns = move_axis(g, columns, 1, 2)?;
        let turn = shape_of(&[height, width, 2]);
        let cosines =
            g.generate(turn.clone(), &[], |scope, _| self.angle(scope.position(0) * scope.position(1)).cos().cast(ty))?;
        let sines = g.generate(turn, &[], |scope, _| {
            (self.angle(scope.position(0) * scope.position(1)).sin() * (2.0 * scope.position(2).cast(F64) - 1.0))
                .cast(ty)
        })?;
        let swapped = reverse(g, columns, 3)?;
        let rotated = g.map([columns, cosines, swapped, sines], |[own, cos, other, sin]| own * cos + other * sin)?;
        let y = Self { length: width, ..self }.transform(g, rotated, width)?;
        let y = move_axis(g, y, 1, 2)?;
        reshape(g, y, &[rows, self.length, 2])
    }
}

fn dft(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let (inverse, onesided, given) = (node.flag("inverse", false)?, node.flag("onesided", false)?, dims(g, x)?);
    let axis = node.ints_or_input(g, "axis", 2)?.unwrap_or(vec![if node.opset < 20 { 1 } else { -2 }]);
    let [axis] = axes_of(&axis, given.len())?[..] else { refuse!("its axis must be one number") };
    ensure!(axis + 1 < given.len(), "its axis cannot be the last, which holds the parts of a number");
    let (last, to_real) = (given.len() - 2, inverse && onesided);
    let length =
        optional_size(g, node, 1)?.unwrap_or(if to_real { 2 * given[axis].saturating_sub(1) } else { given[axis] });

    let mut x = move_axis(g, x, axis, last)?;
    if to_real {
        // Each bin but the two ends stands for its mirror image too.
        x = narrow(g, x, last, 0, given[axis].min(length / 2 + 1))?;
        x = g.generate(g[x].shape.clone(), &[x], |scope, x| {
            (scope.position(last) * 2i64 % length as i64).equals(0i64).select(x[0], 2.0 * x[0])
        })?;
    }
    let bins = if onesided && !inverse { length / 2 + 1 } else { length };
    let mut y = Fourier { length, sign: if inverse { 1.0 } else { -1.0 } }.transform(g, x, bins)?;
    if inverse {
        y = narrow(g, y, last + 1, 0, if to_real { 1 } else { 2 })?;
        y = g.map([y], |[y]| y / length as f64)?;
    }
    move_axis(g, y, last, axis)
}

fn stft(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut signal, step, window) = (node.input(0)?, constant_size(g, node, 1)?, node.optional(2));
    // PyTorch leaves out the last axis of a real signal.
    if g[signal].rank() == 2 {
        signal = unsqueeze(g, signal, 2)?;
    }
    let [_, samples, _] = dims_of_rank(g, signal)?;
    let length = optional_size(g, node, 3)?.or(window.map(|window| g[window].elements())).unwrap_or(samples);
    let fits = step > 0 && length <= samples && samples < 1 << 31;
    ensure!(fits, "frames of {length} at steps of {step} do not fit its {samples} samples");
    let places = g.generate(shape_of(&[(samples - length) / step + 1, length]), &[], |scope, _| {
        (scope.position(0) * step as i64 + scope.position(1)).cast(I32)
    })?;
    let mut frames = g.op(Op::Gather { axis: 1 }, &[signal, places])?;
    if let Some(window) = window {
        let window = reshape(g, window, &[length, 1])?;
        frames = g.map([frames, window], |[x, window]| x * window)?;
    }
    let bins = if node.flag("onesided", true)? { length / 2 + 1 } else { length };
    Fourier { length, sign: -1.0 }.transform(g, frames, bins)
}
