//! Fourier transforms, windows and mel filters. A complex number is a last axis of two.

use super::fourier::Fourier;
use super::prelude::*;
use ElementType::{F32, F64, I32};
use modelc_ir::{Condition, shape_of};
use std::f64::consts::TAU;

const SIZE_FROM_SHAPES: &str = "size follows from shapes";

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("BlackmanWindow", 17, Integers, |g, node| window(g, node, &[0.42, -0.5, 0.08]))
        .limited(SIZE_FROM_SHAPES),
    Operator::new("DFT", 17, Floats, dft).limited("dft_length follows from shapes; constant axis"),
    Operator::new("HammingWindow", 17, Integers, hamming_window).limited(SIZE_FROM_SHAPES),
    Operator::new("HannWindow", 17, Integers, |g, node| window(g, node, &[0.5, -0.5])).limited(SIZE_FROM_SHAPES),
    Operator::new("MelWeightMatrix", 17, Integers, mel_weights)
        .moves_data()
        .limited("num_mel_bins and dft_length must be constant"),
    Operator::new("STFT", 17, Floats, stft).limited("frame_step and frame_length must be constant"),
];

fn constant_size(g: &Builder, node: &mut Node, input: usize) -> Result<usize> {
    let size = node.constant_scalar(g, input)?.to_i128();
    ensure!((0..1 << 31).contains(&size), "its length {size} is out of range");
    Ok(size as usize)
}

/// A sum of cosines, with one coefficient for each harmonic.
fn window(g: &mut Builder, node: &mut Node, coefficients: &[f64]) -> Result<ValueId> {
    let (size, is_symmetric) = (shape_from(vec![node.size(g, 0)?])?, !node.flag("periodic", true)?);
    let (period, ty) = (&size[0] - usize::from(is_symmetric), node.element_type("output_datatype")?.unwrap_or(F32));
    generate_with_sizes(g, size, &[], &[period], |scope, _, period| {
        let angle = scope.position(0).cast(F64) * TAU / period[0].cast(F64);
        let terms =
            coefficients.iter().enumerate().skip(1).map(|(harmonic, &weight)| weight * (angle * harmonic as f64).cos());
        terms.fold(angle.like(coefficients[0]), |sum, term| sum + term).cast(ty)
    })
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

fn dft(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let (inverse, onesided, given) = (node.flag("inverse", false)?, node.flag("onesided", false)?, g[x].shape.clone());
    let axis = node.ints_or_input(g, "axis", 2)?.unwrap_or(vec![if node.opset < 20 { 1 } else { -2 }]);
    let [axis] = axes_of(&axis, given.len())?[..] else { refuse!("its axis must be one number") };
    ensure!(axis + 1 < given.len(), "its axis cannot be the last, which holds the parts of a number");
    let (last, to_real) = (given.len() - 2, inverse && onesided);
    let length = match node.optional(1) {
        Some(_) => node.size(g, 1)?,
        None if to_real => (&given[axis] - 1) * 2,
        None => given[axis].clone(),
    };
    ensure!((1..1 << 31).contains(&length.extent()), "its length {length} is out of range");
    let (half, sizes) = (length.div_floor(2) + 1, [length.clone()]);

    let mut x = move_axis(g, x, axis, last)?;
    if to_real {
        // Each bin but the two ends stands for its mirror image too.
        x = narrow(g, x, last, 0, g.lesser(&given[axis], &half))?;
        x = generate_with_sizes(g, g[x].shape.clone(), &[x], &sizes, |scope, x, length| {
            (scope.position(last) * 2i64 % length[0]).equals(0i64).select(x[0], 2.0 * x[0])
        })?;
    }
    let (bins, sign) = (if onesided && !inverse { half } else { length.clone() }, if inverse { 1.0 } else { -1.0 });
    let mut y = Fourier { length, sign }.transform(g, x, bins)?;
    if inverse {
        y = narrow(g, y, last + 1, 0, if to_real { 1 } else { 2 })?;
        y = generate_with_sizes(g, g[y].shape.clone(), &[y], &sizes, |_, y, length| y[0] / length[0].cast(y[0].ty()))?;
    }
    move_axis(g, y, last, axis)
}

fn stft(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut signal, step, window) = (node.input(0)?, constant_size(g, node, 1)?, node.optional(2));
    // PyTorch leaves out the last axis of a real signal.
    if g[signal].rank() == 2 {
        signal = unsqueeze(g, signal, 2)?;
    }
    let [_, samples, _] = shape_of_rank(g, signal)?;
    let unstated = || window.map_or(samples.clone(), |window| Dim::product(&g[window].shape));
    let length = node.optional(3).is_none().then(unstated).map(|length| length.fixed()).transpose()?;
    let length = length.map_or_else(|| constant_size(g, node, 3), Ok)?;
    let fits = step > 0 && (length..1 << 31).contains(&samples.extent());
    ensure!(fits, "frames of {length} at steps of {step} do not fit its {samples} samples");
    g.require(Condition::at_most(length, &samples))?;
    let places = g.generate(vec![(samples - length).div_floor(step) + 1, length.into()], &[], |scope, _| {
        (scope.position(0) * step as i64 + scope.position(1)).cast(I32)
    })?;
    let mut frames = g.op(Op::Gather { axis: 1 }, &[signal, places])?;
    if let Some(window) = window {
        let window = reshape(g, window, &[length, 1])?;
        frames = g.map([frames, window], |[x, window]| x * window)?;
    }
    let bins = if node.flag("onesided", true)? { length / 2 + 1 } else { length };
    Fourier { length: length.into(), sign: -1.0 }.transform(g, frames, bins)
}
