//! The discrete Fourier transform of any length in `n log n` time, as small matrix products and elementwise work.
//!
//! Signals come and go as `[.., points, 1 or 2]`. In between they are *planes*, `[rows, 1 or 2, points]`: the real parts
//! and then the imaginary ones, so that vectors run along the points.

use super::control::block;
use super::open_branches::choose;
use super::padding::{UNPADDED, surround};
use super::prelude::*;
use ElementType::F64;
use modelc_ir::{Condition, Formula, Scope, shape_of};
use std::f64::consts::TAU;

/// Up to this length one product is the quickest. No prime factor that gets a round to itself is greater.
const LONGEST_DENSE: usize = 128;
/// What the passes of a round cost beside its product, in units of its radix.
const ROUND_COST: usize = 12;
/// A larger table is computed by each run.
const LARGEST_TABLE: usize = 1 << 23;
/// Of the sizes among which a run chooses, if it alone knows the length.
const SIZE_RATIO: usize = 4;

/// A transform of `length` points, whose exponents have this `sign`.
#[derive(Clone)]
pub(super) struct Fourier {
    pub length: Dim,
    pub sign: f64,
}

impl Fourier {
    /// The first `bins` of the transform of `[.., points, 1 or 2]`, which is cut or padded to the length.
    pub fn transform(&self, g: &mut Builder, x: ValueId, bins: impl Into<Dim>) -> Result<ValueId> {
        let (given, length, bins) = (g[x].shape.clone(), &self.length, bins.into());
        let [outer @ .., points, parts] = &given[..] else { refuse!("its input {given:?} holds no signal") };
        ensure!(*parts == 1 || *parts == 2, "its last axis must be 1 for real numbers or 2 for complex, not {parts}");
        ensure!(length.extent() > 0, "its length must be positive");
        g.require(Condition::at_most(1, length))?;
        let points = g.lesser(points, length);
        let x = narrow(g, x, outer.len(), 0, &points)?;
        let x = g.reshape(x, vec![Dim::product(outer), points, parts.clone()])?;
        let y = if length.extent() <= LONGEST_DENSE {
            self.by_matrix(g, x, bins.clone())?
        } else {
            let planes = move_axis(g, x, 2, 1)?;
            let planes = match length.as_fixed().and_then(radices) {
                Some(radices) => in_rounds(g, planes, &radices, self.sign, bins.extent())?,
                None => self.by_convolution(g, planes, &bins)?,
            };
            move_axis(g, planes, 1, 2)?
        };
        Ok(g.reshape(y, [outer, &[bins, 2.into()]].concat())?)
    }

    /// If the length is left to run time, each run computes the matrix.
    fn by_matrix(&self, g: &mut Builder, x: ValueId, bins: Dim) -> Result<ValueId> {
        let ([rows, points, parts], ty) = (shape_of_rank(g, x)?, g[x].ty);
        let (depth, shape) = (&points * &parts, vec![points, parts, bins.clone(), 2.into()]);
        let matrix = generate_with_sizes(g, shape, &[], std::slice::from_ref(&self.length), |scope, _, length| {
            let angle = angle(scope.position(0) * scope.position(2), length[0], self.sign);
            rotation(angle, scope.position(1), scope.position(3)).cast(ty)
        })?;
        let pair = [g.reshape(x, vec![rows, depth.clone()])?, g.reshape(matrix, vec![depth, bins * 2])?];
        Ok(g.op(Op::MatMul, &pair)?)
    }

    /// Bluestein's algorithm: between two products with a chirp, the transform is a convolution with its conjugate.
    fn by_convolution(&self, g: &mut Builder, x: ValueId, bins: &Dim) -> Result<ValueId> {
        let ([_, _, points], ty) = (shape_of_rank(g, x)?, g[x].ty);
        let before = self.chirp(g, ty, [&points; 2], self.sign)?;
        let x = multiply(g, x, before)?;
        let needed = g.greater(&points, 1) + bins - 1;
        let y = self.convolve_at_least_size(g, x, bins, (&needed, smooth_size(needed.extent())))?;
        let after = self.chirp(g, ty, [bins; 2], self.sign)?;
        multiply(g, y, after)
    }

    /// Branches to the least of a few sizes that holds the run's convolution, so that a short run costs little.
    fn convolve_at_least_size(&self, g: &mut Builder, x: ValueId, bins: &Dim, sizes: (&Dim, usize)) -> Result<ValueId> {
        let (needed, size) = sizes;
        let smaller = smooth_size(size / SIZE_RATIO);
        if smaller <= LONGEST_DENSE || needed.bounds().0 > smaller as i64 {
            return self.convolve(g, x, bins, size);
        }
        let count = g.size(needed)?;
        let fits = g.map([count], |[count]| count.less_or_equal(smaller as i64))?;
        let branches = [
            block(g, |g| Ok(vec![self.convolve_at_least_size(g, x, bins, (needed, smaller))?]))?,
            block(g, |g| Ok(vec![self.convolve(g, x, bins, size)?]))?,
        ];
        Ok(choose(g, fits, branches)?[0])
    }

    /// The first `bins` of the circular convolution of this size with the chirp's conjugate.
    fn convolve(&self, g: &mut Builder, x: ValueId, bins: &Dim, size: usize) -> Result<ValueId> {
        let (radices, ty) = (radices(size).expect("the size is smooth"), g[x].ty);
        let wrapped = self.chirp(g, ty, [&size.into(), bins], -self.sign)?;
        let [x, filter] = [x, wrapped].map(|planes| in_rounds(g, planes, &radices, -1.0, size));
        let filter = g.map([filter?], |[filter]| filter / size as f64)?;
        let product = multiply(g, x?, filter)?;
        let y = in_rounds(g, product, &radices, 1.0, bins.extent().min(size))?;
        narrow(g, y, 2, 0, bins)
    }

    /// The planes `[1, 2, len]` of `exp(sign * pi * i * n^2 / length)`. From position `turn` on, `n` counts from the end.
    fn chirp(&self, g: &mut Builder, ty: ElementType, [len, turn]: [&Dim; 2], sign: f64) -> Result<ValueId> {
        fn phase<'a>(scope: &'a Scope, [length, len, turn]: [Expr<'a>; 3], sign: f64) -> Expr<'a> {
            let n = scope.position(2).less(turn).select(scope.position(2), len - scope.position(2));
            angle(n * n, length * 2i64, sign)
        }
        let sizes = [&self.length, len, turn].map(Dim::clone);
        if let Ok(sizes) = modelc_ir::fixed_shape(&sizes) {
            return table(g, &[1, 2, sizes[1]], |scope| {
                let angle = phase(scope, std::array::from_fn(|n| scope.constant(sizes[n] as i64)), sign);
                rotation(angle, scope.constant(0i64), scope.position(1)).cast(ty)
            });
        }
        // Angles near zero lose the least in the signal's own type, whose sines run in vectors.
        let angles = generate_with_sizes(g, vec![Dim::ONE, Dim::ONE, len.clone()], &[], &sizes, |scope, _, sizes| {
            let angle = phase(scope, [sizes[0], sizes[1], sizes[2]], sign);
            (angle - (angle / TAU).round() * TAU).cast(ty)
        })?;
        let parts = [g.map([angles], |[angle]| angle.cos())?, g.map([angles], |[angle]| angle.sin())?];
        concat(g, &parts, 1)
    }
}

fn angle<'a>(steps: Expr<'a>, length: Expr<'a>, sign: f64) -> Expr<'a> {
    (steps % length).cast(F64) * (sign * TAU / length.cast(F64))
}

/// What part `from` of a number gives to part `to` when it is turned by the angle.
fn rotation<'a>(angle: Expr<'a>, from: Expr<'a>, to: Expr<'a>) -> Expr<'a> {
    from.equals(to).select(angle.cos(), angle.sin() * (to - from).cast(F64))
}

/// A constant. Folding would leave a long one to run time, as it does anything that makes much of little.
fn table(g: &mut Builder, dims: &[usize], write: impl for<'a> FnOnce(&'a Scope) -> Expr<'a>) -> Result<ValueId> {
    let op = Op::Map { formula: Formula::build(write)?, shape: shape_of(dims) };
    if dims.iter().product::<usize>() > LARGEST_TABLE {
        return Ok(g.op(op, &[])?);
    }
    let values = modelc_eval::apply(&op, &[]).map_err(|error| Refusal::new(error.to_string()))?;
    Ok(g.constant(values[0].clone()))
}

/// The factors of a length, in the number of rounds that costs least. None if a prime one is too great.
fn radices(length: usize) -> Option<Vec<usize>> {
    let (mut primes, mut rest) = (Vec::new(), length);
    for prime in 2..=LONGEST_DENSE {
        while rest.is_multiple_of(prime) {
            primes.push(prime);
            rest /= prime;
        }
    }
    let grouped = |rounds: usize| {
        let mut radices = vec![1; rounds];
        primes.iter().rev().for_each(|prime| *radices.iter_mut().min().expect("there is a round") *= prime);
        radices.sort_unstable();
        radices
    };
    // A round's product has two columns for each point, in whole panels.
    let cost = |radices: &Vec<usize>| radices.iter().map(|radix| radix.next_multiple_of(8) + ROUND_COST).sum::<usize>();
    (1..=primes.len().max(1)).map(grouped).min_by_key(cost).filter(|_| rest == 1)
}

/// The least size from this one on that is a power of two times 1, 3 or 5.
fn smooth_size(least: usize) -> usize {
    [1, 3, 5].map(|odd| least.div_ceil(odd).next_power_of_two() * odd).into_iter().min().expect("there are three")
}

/// The product of complex numbers whose parts lie along axis 1. Those of `x` may be real.
fn multiply(g: &mut Builder, x: ValueId, factors: ValueId) -> Result<ValueId> {
    if g[x].shape[1] == 1 {
        return Ok(g.map([x, factors], |[x, factor]| x * factor)?);
    }
    let (real, imaginary) = (narrow(g, factors, 1, 0, 1)?, narrow(g, factors, 1, 1, 1)?);
    let signs = g.constant(Tensor::from_fn(g[x].ty, [2], |part| Scalar::from_f64(g[x].ty, [-1.0, 1.0][part])));
    let operands = [x, real, reverse(g, x, 1)?, imaginary, along_axis(g, signs, 1, g[x].rank())?];
    Ok(g.map(operands, |[own, real, other, imaginary, sign]| own * real + other * imaginary * sign)?)
}

/// Cooley and Tukey's algorithm, for the first `bins`. A round transforms along the highest digit of the points'
/// numbers, which gives the next digit of the bins' numbers, and turns what is left of the points to match.
fn in_rounds(g: &mut Builder, x: ValueId, radices: &[usize], sign: f64, bins: usize) -> Result<ValueId> {
    let ([rows, _, points], ty, length) = (shape_of_rank(g, x)?, g[x].ty, radices.iter().product::<usize>());
    let by_row = |sizes: &[usize]| [vec![rows.clone()], shape_of(sizes)].concat();
    let mut x = match g.proves(&Condition::at_most(&points, length)) {
        true => x,
        false => narrow(g, x, 2, 0, points.at_most(length))?,
    };
    let pads = [UNPADDED, UNPADDED, [Dim::ZERO, Dim::from(length) - &g[x].shape[2]]];
    x = surround(g, x, &pads, Scalar::zero(ty))?;
    // `x` is `[rows, parts, left, done..]`: the points that are left, and the digits so far, the lowest first.
    let (mut left, mut done, mut digits) = (length, 1, Vec::new());
    for &radix in radices {
        let (parts, whole) = (g[x].shape[1].extent(), left as i64);
        left /= radix;
        let kept = if left == 1 { bins.div_ceil(done) } else { radix };
        let matrix = table(g, &[parts, radix, 2, kept], |scope| {
            let angle = angle(scope.position(1) * scope.position(3), scope.constant(radix as i64), sign);
            rotation(angle, scope.position(0), scope.position(2)).cast(ty)
        })?;
        x = g.reshape(x, by_row(&[parts * radix, left * done]))?;
        let pair = [move_axis(g, x, 1, 2)?, reshape(g, matrix, &[parts * radix, 2 * kept])?];
        x = g.op(Op::MatMul, &pair)?;
        x = g.reshape(x, by_row(&[left, done, 2, kept]))?;
        x = move_axis(g, x, 3, 1)?;
        if left > 1 {
            let twiddles = table(g, &[1, 2, left, 1, radix], |scope| {
                let angle = angle(scope.position(2) * scope.position(4), scope.constant(whole), sign);
                rotation(angle, scope.constant(0i64), scope.position(1)).cast(ty)
            })?;
            x = multiply(g, x, twiddles)?;
        }
        done *= kept;
        digits.push(kept);
    }
    x = g.reshape(x, by_row(&[&[2], &digits[..]].concat()))?;
    x = g.transpose(x, &Vec::from_iter([0, 1].into_iter().chain((2..2 + digits.len()).rev())))?;
    x = g.reshape(x, by_row(&[2, done]))?;
    narrow(g, x, 2, 0, bins)
}
