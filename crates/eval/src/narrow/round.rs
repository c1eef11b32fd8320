//! Rounds weights to what fewer bits can hold. Plain loops over slices: build scripts run this unoptimised.

use super::finite_halves;
use crate::number::convert;
use modelc_ir::{ElementType, Levels, Narrow, Scalar, Tensor};
use std::ops::Range;

/// How far inside a block's range, in steps, the search puts each outermost level. More starts gain under 1%.
const INSETS: [f32; 2] = [-0.1, 0.4];

/// None if a weight is not finite, or too large for the type.
pub fn round_to_halves(weights: &Tensor, ty: ElementType) -> Option<Tensor> {
    let mut bytes = Vec::with_capacity(weights.len() * ty.bytes());
    for piece in weights.pieces() {
        let bits = convert(&piece, |x: f32| Scalar::from_f64(ty, x.into()).bits() as u16);
        bytes.extend_from_slice(Tensor::new(piece.dims(), bits).bytes());
    }
    finite_halves(Tensor::from_bytes(ty, weights.dims(), bytes).ok()?).map(Tensor::from)
}

/// To 4 or 8 bits, in blocks of `len` along the first of `axes`, or in one block over all of them if `len` is as
/// large as that. Eight bits are symmetric. None if a weight is not finite.
pub fn round_to_levels(weights: &Tensor, bits: usize, axes: Range<usize>, len: usize) -> Option<Tensor> {
    let dims = weights.dims();
    let count = |dims: &[usize]| dims.iter().product::<usize>();
    let mut block = vec![1; dims.len()];
    let axes = if len >= count(&dims[axes.clone()]) {
        block[axes.clone()].copy_from_slice(&dims[axes.clone()]);
        axes
    } else {
        block[axes.start] = len;
        axes.start..axes.start + 1
    };
    let (depth, inner) = (count(&dims[axes.clone()]), count(&dims[axes.end..]));
    let (len, mut codes, mut scales, mut zero_points) = (len.min(depth), vec![0u8; weights.len()], vec![], vec![]);
    let mut gathered = vec![0.0; len];
    for rows in weights.cuts(0, block[0]) {
        let (codes, piece) = (&mut codes[rows.start * count(&dims[1..])..], weights.along(0, rows));
        let (values, depth) = (piece.elements::<f32>(), count(&piece.dims()[axes.clone()]));
        let outers = 0..count(&piece.dims()[..axes.start]);
        for (outer, first) in outers.flat_map(|outer| (0..depth).step_by(len).map(move |first| (outer, first))) {
            let numbers = &mut gathered[..len.min(depth - first)];
            for start in (0..inner).map(|lane| (outer * depth + first) * inner + lane) {
                let (least, most) = gather(&values[start..], inner, numbers)?;
                let line =
                    if bits == 8 { Line::symmetric(most.max(-least)) } else { Line::fitted(numbers, least, most) };
                let (to, mut n) = (&mut codes[start..], 0);
                while n < numbers.len() {
                    to[n * inner] = line.code(numbers[n]);
                    n += 1;
                }
                scales.push(line.scale);
                zero_points.push(line.zero);
            }
        }
    }
    let grid: Vec<_> = dims.iter().zip(&block).map(|(dim, &len)| dim.div_ceil(len)).collect();
    let (scales, zero_points) = (Tensor::new(&grid[..], scales), Tensor::new(grid, zero_points));
    Some(Levels::new(&Tensor::new(dims, codes), scales, &zero_points, &block).into_floats())
}

/// Copies a block, and gives its range with zero in it. Sums over a block must not overflow either.
fn gather(from: &[f32], apart: usize, to: &mut [f32]) -> Option<(f32, f32)> {
    const LIMIT: f32 = 1e30;
    let (mut least, mut most, mut n) = (0.0, 0.0, 0);
    while n < to.len() {
        let x = from[n * apart];
        if x.is_nan() {
            return None;
        }
        (to[n], least, most) = (x, if x < least { x } else { least }, if x > most { x } else { most });
        n += 1;
    }
    (most - least < LIMIT).then_some((least, most))
}

/// A code stands for `(code - zero) * scale`.
#[derive(Clone, Copy)]
struct Line {
    scale: f32,
    zero: f32,
    inverse: f32,
    highest: u8,
}

impl Line {
    fn new(scale: f32, zero: f32, highest: u8) -> Self {
        let scale = if scale.is_normal() { scale } else { 0.0 };
        Self { scale, zero, inverse: if scale == 0.0 { 0.0 } else { 1.0 / scale }, highest }
    }

    fn symmetric(largest: f32) -> Self {
        Self::new(largest / 127.0, 128.0, u8::MAX)
    }

    /// Its scale and zero point fit `BF16`, which halves what they take.
    fn coarse(scale: f32, offset: f32) -> Self {
        let coarse = |x: f32| f32::from_bits(x.to_bits().wrapping_add(0x8000) & 0xffff_0000);
        let scale = coarse(scale);
        Self::new(scale, if scale.is_normal() { coarse(-offset / scale) } else { 0.0 }, 15)
    }

    /// The sixteen levels that leave the least squared error, which is an eighth less in its root than that of levels
    /// which span the range. The errors of a block then also cancel, which matters where inputs have a mean.
    fn fitted(numbers: &[f32], least: f32, most: f32) -> Self {
        let mut best = (Self::coarse((most - least) / 15.0, least), f64::NEG_INFINITY);
        for (below, above) in INSETS.into_iter().flat_map(|below| INSETS.map(|above| (below, above))) {
            let scale = (most - least) / (15.0 + below + above);
            let start = Self::new(scale, -(least / scale + below), 15);
            best = start.refitted(numbers).filter(|fit| fit.1 > best.1).unwrap_or(best);
        }
        best.0.refitted(numbers).unwrap_or(best).0
    }

    /// The least-squares line through this one's codes, and how much of the numbers' variation it explains.
    fn refitted(&self, numbers: &[f32]) -> Option<(Self, f64)> {
        let (mut codes, mut squares, mut sum, mut products, mut n) = (0.0, 0.0, 0.0, 0.0, 0);
        while n < numbers.len() {
            let (x, code) = (numbers[n], self.code(numbers[n]) as f32);
            (codes, squares, sum, products) = (codes + code, squares + code * code, sum + x, products + code * x);
            n += 1;
        }
        let count = n as f32;
        let (spread, together) = (count * squares - codes * codes, count * products - codes * sum);
        let scale = Self::coarse(together / spread, 0.0).scale;
        // Through only a few distinct codes the line is ill-defined, and its zero point may be far away.
        let is_sound = spread >= count * count && scale > 0.0;
        let explained = f64::from(together) * f64::from(together / spread);
        is_sound.then(|| (Self::coarse(scale, (sum - scale * codes) / count), explained))
    }

    #[inline(always)]
    fn code(&self, x: f32) -> u8 {
        let code = (x * self.inverse + self.zero + 0.5) as u8;
        if code > self.highest { self.highest } else { code }
    }
}

/// Symmetric bytes with a scale for each filter of a convolution. Neighbouring pixels are alike, so the errors of a
/// channel's taps are made to cancel: those that were nearest to a tie are rounded the other way.
pub fn round_filters(weights: &Tensor) -> Option<Tensor> {
    let dims = weights.dims();
    let (rounded, taps) = (round_to_levels(weights, 8, 1..dims.len(), usize::MAX)?, dims[2..].iter().product());
    let Some(Narrow::Levels(levels)) = rounded.narrow().filter(|narrow| taps > 2 && narrow.bits() == 8) else {
        return Some(rounded);
    };
    let (given, scales, mut codes) =
        (weights.elements::<f32>(), levels.scales().to_vec::<f32>(), levels.codes().to_vec::<u8>());
    let mut errors = vec![0.0; taps];
    for (number, (given, codes)) in given.chunks_exact(taps).zip(codes.chunks_exact_mut(taps)).enumerate() {
        let (line, mut total, mut tap) = (Line::new(scales[number / dims[1]], 128.0, u8::MAX), 0.0, 0);
        while tap < taps {
            errors[tap] = given[tap] * line.inverse + line.zero - codes[tap] as f32;
            (total, tap) = (total + errors[tap], tap + 1);
        }
        let way: f32 = if total > 0.0 { 1.0 } else { -1.0 };
        for _ in 0..(total * way + 0.5) as usize {
            let nearest = (0..taps).max_by(|&a, &b| (errors[a] * way).total_cmp(&(errors[b] * way)))?;
            (codes[nearest], errors[nearest]) = ((codes[nearest] as f32 + way).max(1.0) as u8, -way);
        }
    }
    Some(Levels::new(&Tensor::new(dims, codes), levels.scales(), &levels.zero_points(), levels.block()).into_floats())
}
