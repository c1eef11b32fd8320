//! The real Fourier transforms of Micro's signal library. Integers are rounded wherever KISS FFT rounds them.
//!
//! A transform of `2n` real points is one of `n` complex points, and a step that untangles its halves. Inside this
//! file, complex tensors have their real and imaginary parts along the first axis.

use super::prelude::*;
use crate::operators::fourier::Fourier;
use ElementType::F64;
use modelc_ir::shape_of;
use std::f64::consts::PI;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("SignalIrfft", FloatsAnd(&[I16, I32]), inverse).limited(LENGTHS),
    builtin("SignalRfft", FloatsAnd(&[I16, I32]), forward).limited(LENGTHS),
];

const LENGTHS: &str = "for integers, fft_length is a power of two from 4 on";

/// An integer is a fraction of its type's range. It is divided by each round's radix, and so cannot overflow.
#[derive(Clone, Copy)]
struct Transform {
    ty: ElementType,
    rows: usize,
    /// The number of complex points.
    len: usize,
    /// The sign of the exponents.
    sign: f64,
}

impl Transform {
    fn read(g: &Builder, node: &Node, sign: f64) -> Result<Self> {
        node.ignore(&["T"]);
        let (x, length): (_, usize) = (node.input(0)?, node.required("fft_length")?);
        ensure!(
            (2..=1 << 24).contains(&length) && length.is_multiple_of(2),
            "its fft_length {length} is odd or out of range"
        );
        let rows = dims(g, x)?[..axis_of(-1, g[x].rank())?].iter().product();
        let transform = Self { ty: g[x].ty, rows, len: length / 2, sign };
        ensure!(transform.has_butterflies() || g[x].ty.is_float(), "{LENGTHS}, not {length}");
        Ok(transform)
    }

    fn has_butterflies(self) -> bool {
        self.len > 1 && self.len.is_power_of_two()
    }

    /// In the type of sums.
    fn load(self, x: Expr<'_>) -> Expr<'_> {
        if self.ty.is_float() { x } else { x.cast(I32) }
    }

    /// In the type of products.
    fn wide(self, x: Expr<'_>) -> Expr<'_> {
        if self.ty == I32 { x.cast(I64) } else { self.load(x) }
    }

    /// From a sum of products.
    fn rounded(self, x: Expr<'_>) -> Expr<'_> {
        let bits = i64::from(self.ty.bits()) - 1;
        if self.ty.is_float() { x } else { ((x + (1i64 << (bits - 1))) >> bits).cast(self.ty) }
    }

    fn divided(self, x: Expr<'_>, radix: usize) -> Expr<'_> {
        let x = x.cast(self.ty);
        if self.ty.is_float() || radix == 1 {
            x
        } else {
            self.rounded(self.wide(x) * (limits(self.ty).1 / radix as i64))
        }
    }

    fn halved(self, x: Expr<'_>) -> Expr<'_> {
        if self.ty.is_float() { x * 0.5 } else { (x >> 1).cast(self.ty) }
    }

    /// A list of signs along one axis of a tensor of this rank.
    fn signs(self, g: &mut Builder, signs: &[f64], axis: usize, rank: usize) -> Result<ValueId> {
        let list = g.constant(Tensor::from_fn(self.ty, [signs.len()], |n| Scalar::from_f64(self.ty, signs[n])));
        along_axis(g, list, axis, rank)
    }

    /// Turns each number by an angle, which is given in half turns for each place of `shape`.
    fn rotate(
        self,
        g: &mut Builder,
        z: ValueId,
        shape: &[usize],
        angle: impl for<'a> Fn(&'a modelc_ir::Scope) -> Expr<'a>,
    ) -> Result<ValueId> {
        let mut table = |is_sine: bool| {
            g.generate(shape_of(shape), &[], |scope, _| {
                let angle = angle(scope) * (self.sign * PI);
                let real = if is_sine { angle.sin() } else { angle.cos() };
                if self.ty.is_float() { real } else { (real * limits(self.ty).1 as f64 + 0.5).floor() }.cast(self.ty)
            })
        };
        let (cosines, sines) = (table(false)?, table(true)?);
        let (swapped, signs) = (reverse(g, z, 0)?, self.signs(g, &[-1.0, 1.0], 0, g[z].rank())?);
        Ok(g.map([z, cosines, swapped, sines, signs], |[own, cos, other, sin, sign]| {
            self.rounded(self.wide(own) * self.wide(cos) + self.wide(other) * self.wide(sin) * self.wide(sign))
        })?)
    }

    /// The radix of each round, and a last 1.
    fn radices(self) -> Vec<usize> {
        let bits = self.len.ilog2() as usize;
        [vec![2; bits % 2], vec![4; bits / 2], vec![1]].concat()
    }

    /// Stockham's order needs no shuffle: each round joins transforms of interleaved points into fewer, longer ones.
    fn complex(self, g: &mut Builder, z: ValueId) -> Result<ValueId> {
        let radices = self.radices();
        let (mut z, mut done) = (g.map([z], |[z]| self.divided(z, radices[0]))?, 1);
        for (&radix, &next) in radices.iter().zip(&radices[1..]) {
            let count = self.len / (done * radix);
            z = reshape(g, z, &[2, self.rows, radix, count, done])?;
            if done > 1 {
                z = self.rotate(g, z, &[radix, 1, done], |scope| {
                    (scope.position(0) * scope.position(2) * 2).cast(F64) / (radix * done) as f64
                })?;
            }
            let parts = (0..radix).map(|n| {
                let part = narrow(g, z, 2, n, 1)?;
                reshape(g, part, &[2, self.rows, count, 1, 1, done])
            });
            let parts = parts.collect::<Result<Vec<_>>>()?;
            z = self.butterflies(g, &parts, next)?;
            done *= radix;
        }
        reshape(g, z, &[2, self.rows, self.len])
    }

    /// Transforms of two or four points. Axes 3 and 4 of the result are the high and the low bit of the frequency.
    fn butterflies(self, g: &mut Builder, parts: &[ValueId], next_radix: usize) -> Result<ValueId> {
        let halves = self.signs(g, &[1.0, -1.0], 3, 6)?;
        let &[a, b, c, d] = parts else {
            return Ok(g.map([parts[0], parts[1], halves], |all| {
                let [a, b, sign] = all.map(|x| self.load(x));
                self.divided(a + b * sign, next_radix)
            })?);
        };
        let even = g.map([a, b, c, d, halves], |all| {
            let [a, b, c, d, sign] = all.map(|x| self.load(x));
            self.divided(a + c + (b + d) * sign, next_radix)
        })?;
        // A quarter turn swaps the parts of a number, and negates one.
        let turns = self.signs(g, &[-self.sign, self.sign, self.sign, -self.sign], 0, 1)?;
        let (turns, b, d) = (reshape(g, turns, &[2, 1, 1, 2, 1, 1])?, reverse(g, b, 0)?, reverse(g, d, 0)?);
        let odd = g.map([a, b, c, d, turns], |all| {
            let [a, b, c, d, sign] = all.map(|x| self.load(x));
            self.divided(a - c + (b - d) * sign, next_radix)
        })?;
        concat(g, &[even, odd], 4)
    }

    /// Bins from 1 to the last but one, from the sum and the turned difference of each bin and its mirror image.
    fn untangle(self, g: &mut Builder, z: ValueId) -> Result<[ValueId; 2]> {
        let half = self.len / 2;
        let (front, back) = (narrow(g, z, 2, 1, half)?, g.slice(z, 2, self.len - 1, half, -1)?);
        let conjugate = self.signs(g, &[1.0, -1.0], 0, 3)?;
        let front = g.map([front], |[x]| self.divided(x, 2))?;
        let back = g.map([back, conjugate], |[x, sign]| self.divided(self.load(x) * self.load(sign), 2))?;
        let difference = g.map([front, back], |[a, b]| (self.load(a) - self.load(b)).cast(self.ty))?;
        let turned =
            self.rotate(g, difference, &[half], |scope| (scope.position(0) + 1).cast(F64) / self.len as f64 + 0.5)?;
        fn store(transform: Transform, x: Expr<'_>) -> Expr<'_> {
            if transform.sign < 0.0 { transform.halved(x) } else { x.cast(transform.ty) }
        }
        fn sum<'a>(transform: Transform, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
            transform.load((transform.load(a) + transform.load(b)).cast(transform.ty))
        }
        // The middle bin is its own mirror image, and belongs to the upper half.
        let lower = [front, back, turned].map(|x| narrow(g, x, 2, 0, half - 1));
        let upper = [front, back, turned].map(|x| reverse(g, x, 2));
        let ([a, b, t], [c, d, u]) = (lower, upper);
        Ok([
            g.map([a?, b?, t?], |[a, b, turned]| store(self, sum(self, a, b) + self.load(turned)))?,
            g.map([c?, d?, u?, conjugate], |[a, b, turned, sign]| {
                store(self, (sum(self, a, b) - self.load(turned)) * self.load(sign))
            })?,
        ])
    }

    /// From `[rows, 2 * points]`.
    fn to_planes(self, g: &mut Builder, x: ValueId, points: usize) -> Result<ValueId> {
        let pairs = reshape(g, x, &[self.rows, points, 2])?;
        move_axis(g, pairs, 2, 0)
    }
}

/// Gives the result the leading axes of the node's input.
fn like_input(g: &mut Builder, node: &Node, y: ValueId, len: usize) -> Result<ValueId> {
    let mut sizes = dims(g, node.input(0)?)?;
    sizes.pop();
    reshape(g, y, &[sizes, vec![len]].concat())
}

fn forward(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, t) = (node.input(0)?, Transform::read(g, node, -1.0)?);
    let (axis, length) = (g[x].rank() - 1, 2 * t.len);
    let Some(missing) = length.checked_sub(dims(g, x)?[axis]) else {
        refuse!("its input is longer than its fft_length")
    };
    let x = pad_axis(g, x, axis, [0, missing], 0.0)?;
    if !t.has_butterflies() {
        let x = reshape(g, x, &[t.rows, length, 1])?;
        let y = Fourier { length: length.into(), sign: t.sign }.transform(g, x, t.len + 1)?;
        return like_input(g, node, y, length + 2);
    }
    let z = t.to_planes(g, x, t.len)?;
    let z = t.complex(g, z)?;
    // The first and the last bin are real: the sum and the difference of the parts of the first point.
    let first = narrow(g, z, 2, 0, 1)?;
    let (real, imaginary) = (narrow(g, first, 0, 0, 1)?, narrow(g, first, 0, 1, 1)?);
    let (is_real, ends) = (t.signs(g, &[1.0, 0.0], 0, 3)?, t.signs(g, &[1.0, -1.0], 2, 3)?);
    let ends = g.map([real, imaginary, ends, is_real], |[a, b, sign, is_real]| {
        let [a, b] = [a, b].map(|x| t.load(t.divided(x, 2)));
        is_real.equals(0).select(is_real, (a + b * t.load(sign)).cast(t.ty))
    })?;
    let [lower, upper] = t.untangle(g, z)?;
    let bins = [narrow(g, ends, 2, 0, 1)?, lower, upper, narrow(g, ends, 2, 1, 1)?];
    let bins = concat(g, &bins, 2)?;
    let y = move_axis(g, bins, 0, 2)?;
    like_input(g, node, y, length + 2)
}

fn inverse(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, t) = (node.input(0)?, Transform::read(g, node, 1.0)?);
    let length = 2 * t.len;
    ensure!(g[x].shape.last().is_some_and(|size| *size == length + 2), "its input must have fft_length + 2 columns");
    let y = if t.has_butterflies() {
        let bins = t.to_planes(g, x, t.len + 1)?;
        let real = narrow(g, bins, 0, 0, 1)?;
        let ends = [narrow(g, real, 2, 0, 1)?, narrow(g, real, 2, t.len, 1)?, t.signs(g, &[1.0, -1.0], 0, 3)?];
        let first = g.map(ends, |[a, b, sign]| t.divided(t.load(a) + t.load(b) * t.load(sign), 2))?;
        let [lower, upper] = t.untangle(g, bins)?;
        let z = concat(g, &[first, lower, upper], 2)?;
        let z = t.complex(g, z)?;
        move_axis(g, z, 0, 2)?
    } else {
        // Each bin but the two ends stands for its mirror image too.
        let bins = reshape(g, x, &[t.rows, t.len + 1, 2])?;
        let bins = g.generate(g[bins].shape.clone(), &[bins], |scope, x| {
            (scope.position(1) % t.len as i64).equals(0).select(x[0], x[0] * 2.0)
        })?;
        let y = Fourier { length: length.into(), sign: t.sign }.transform(g, bins, length)?;
        narrow(g, y, 2, 0, 1)?
    };
    let y = if t.ty.is_float() { g.map([y], |[y]| y / length as f64)? } else { y };
    like_input(g, node, y, length)
}
