//! Fixed-point arithmetic that rounds where TensorFlow Lite Micro does. Values have 32 bits and are held in `I64`.

use super::prelude::*;

/// One, as near as a number with 31 fractional bits comes to it.
pub(super) const ONE: i64 = i32::MAX as i64;

/// A real factor, as `mantissa * 2^(exponent - 31)`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Multiplier {
    pub mantissa: i64,
    pub exponent: i64,
}

impl Multiplier {
    pub fn new(real: f64) -> Result<Self> {
        ensure!((0.0..2f64.powi(31)).contains(&real.abs()), "its scales give the factor {real}, which is out of range");
        let mut exponent = (real.to_bits() >> 52 & 0x7ff) as i64 - 1022;
        if exponent < -32 {
            return Ok(Self { mantissa: 0, exponent: 0 });
        }
        let mut mantissa = (real * (1u64 << (31 - exponent)) as f64).round() as i64;
        if mantissa == 1 << 31 {
            (mantissa, exponent) = (1 << 30, exponent + 1);
        }
        Ok(if exponent < -31 { Self { mantissa: 0, exponent: 0 } } else { Self { mantissa, exponent } })
    }

    /// The mantissa, rounded to 15 bits.
    pub fn short_mantissa(self) -> i64 {
        ((self.mantissa + (1 << 15)) >> 16).min(i16::MAX.into())
    }

    /// Rounds twice: after the product, and after the shift to the right.
    pub fn apply(self, x: Expr<'_>) -> Expr<'_> {
        self.scale(x.cast(I32)).cast(I64)
    }

    /// Like [`Self::apply`], from `I32` to `I32`.
    pub fn scale(self, x: Expr<'_>) -> Expr<'_> {
        Rescaling::of(&[self], x).apply(x, Rescaling::beside(self, x), 0, true)
    }

    /// The same for a factor that is below one whatever the scales are.
    pub fn shrink(self, x: Expr<'_>) -> Expr<'_> {
        Rescaling { grows: false, ..Rescaling::of(&[self], x) }.apply(x, Rescaling::beside(self, x), 0, true)
    }
}

/// The shortest formula in 32 bits that serves for all of a layer's factors, or for any if they are replaceable.
pub(super) struct Rescaling {
    grows: bool,
    /// Every factor shifts right by two bits or more, which leaves room to add the zero point before the last.
    has_room: bool,
}

impl Rescaling {
    pub fn of(factors: &[Multiplier], x: Expr) -> Self {
        if x.is_replaceable() {
            return Self { grows: true, has_room: false };
        }
        let mut exponents = factors.iter().filter(|factor| factor.mantissa != 0).map(|factor| factor.exponent);
        Self {
            grows: exponents.clone().any(|exponent| exponent > 0),
            has_room: exponents.all(|exponent| exponent < -1),
        }
    }

    /// What to multiply by first, the most that can be multiplied by it, the mantissa, the bits to shift right by all
    /// but the last, and the last.
    pub fn numbers(factor: Multiplier) -> [i64; 5] {
        // It leaves room for a zero point.
        const MOST: i64 = ONE - (1 << 17);
        let left = factor.exponent.clamp(0, 30);
        let right = if factor.mantissa == 0 { 2 } else { (-factor.exponent).clamp(0, 32) };
        [1 << left, MOST >> left, factor.mantissa, (right - 1).max(0), right.min(1)]
    }

    /// Those numbers in the formula of `x`.
    pub fn beside(factor: Multiplier, x: Expr<'_>) -> [Expr<'_>; 5] {
        Self::numbers(factor).map(|number| x.like(Trained(number)))
    }

    /// Ties round away from zero, but only upwards if the caller will clamp negative results anyway.
    pub fn apply<'a>(
        &self,
        x: Expr<'a>,
        [up, most, mantissa, first, last]: [Expr<'a>; 5],
        zero: i64,
        keeps_negatives: bool,
    ) -> Expr<'a> {
        let y = if self.grows { x.clamp(-most, most) * up } else { x }.mul_fraction(mantissa);
        if self.has_room {
            let y = if keeps_negatives { y + (y >> 31) } else { y };
            return (y.shr_in_range(first) + (2 * zero + 1)) >> 1;
        }
        let y = if keeps_negatives { y - ((y >> 31) & last) } else { y };
        (y.shr_in_range(first) + last).shr_in_range(last) + Trained(zero)
    }
}

/// The product with a number that has 31 fractional bits. Ties round up.
pub(super) fn multiply<'a>(a: Expr<'a>, b: impl modelc_ir::IntoExpr<'a>) -> Expr<'a> {
    (a * b + (1i64 << 30)) >> 31
}

/// Divides by `2^bits`. Ties round away from zero.
pub(super) fn shift_rounding(x: Expr<'_>, bits: i64) -> Expr<'_> {
    if bits == 0 { x } else { (x + (1i64 << (bits - 1)) + (x >> 63)) >> bits }
}

/// The same for a number of bits that follows from scales.
pub(super) fn shift_rounding_trained(x: Expr<'_>, bits: i64) -> Expr<'_> {
    if x.is_replaceable() { shift_rounding_by(x, x.like(Trained(bits))) } else { shift_rounding(x, bits) }
}

/// The same for a number of bits that varies.
pub(super) fn shift_rounding_by<'a>(x: Expr<'a>, bits: Expr<'a>) -> Expr<'a> {
    (x + (((x.like(1) << bits) >> 1) + (x >> 63)).max(0)) >> bits
}

/// The nearest whole float. Ties round away from zero.
pub(super) fn round_away(x: Expr<'_>) -> Expr<'_> {
    x.trunc() + ((x - x.trunc()) * 2.0).trunc()
}

/// The place of the highest bit that is set in a positive number.
pub(super) fn highest_bit(x: Expr<'_>) -> Expr<'_> {
    [16i64, 8, 4, 2, 1].into_iter().fold(x.like(0), |bit, step| (x >> (bit + step)).greater(0).select(bit + step, bit))
}

fn fraction(real: f64) -> i64 {
    (real * 2f64.powi(31)).round() as i64
}

/// `e^x` with 31 fractional bits, for `x <= 0` with at most 5 integer bits.
///
/// `x` is split into whole quarters, each bit of which is a constant factor, and a rest between -1/4 and 0, for which
/// five terms of the series around -1/8 do.
pub(super) fn exp_of_negative(x: Expr<'_>, integer_bits: i64) -> Expr<'_> {
    let quarter = 1i64 << (29 - integer_bits);
    let rest = (x & (quarter - 1)) - quarter;
    let t = rest * (1i64 << integer_bits) + fraction(0.125);
    let square = multiply(t, t);
    let higher = multiply(shift_rounding(multiply(square, square), 2) + multiply(square, t), fraction(1.0 / 3.0));
    let centre = fraction((-0.125f64).exp());
    let mut power = multiply(t + shift_rounding(higher + square, 1), centre) + centre;
    for bit in 0..integer_bits + 2 {
        let factor = fraction((-0.25 * f64::from(1 << bit)).exp());
        power = ((rest - x) & (quarter << bit)).equals(0).select(power, multiply(power, factor));
    }
    x.equals(0).select(x.like(ONE), power)
}

/// `2 / (1 + x)` with 29 fractional bits, for `x` from 0 to 1 with 31, by three of Newton's steps.
fn two_over_one_plus(x: Expr<'_>) -> Expr<'_> {
    let half = (x + (ONE + 1)) >> 1;
    let guess = multiply(half, fraction(-8.0 / 17.0)) + fraction(12.0 / 17.0);
    (0..3).fold(guess, |y, _| y + multiply(y, x.like(1i64 << 29) - multiply(half, y)) * 4)
}

/// `1 / (1 + x)`, with 31 fractional bits in both.
pub(super) fn one_over_one_plus(x: Expr<'_>) -> Expr<'_> {
    (two_over_one_plus(x) * 2).min(ONE)
}

/// From 27 fractional bits to 31.
pub(super) fn logistic(x: Expr<'_>) -> Expr<'_> {
    let upper = one_over_one_plus(exp_of_negative(-x.abs(), 4));
    x.equals(0).select(x.like(1i64 << 30), x.greater(0).select(upper, x.like(ONE) - upper))
}

/// From 27 fractional bits to 31. Read with one fractional bit fewer, `x` is the `2x` of `(1 - e^-2x) / (1 + e^-2x)`.
pub(super) fn tanh(x: Expr<'_>) -> Expr<'_> {
    let size = ((two_over_one_plus(exp_of_negative(-x.abs(), 5)) - (1i64 << 29)) * 4).min(ONE);
    x.equals(0).select(x, x.less(0).select(-size, size))
}

/// `x * mantissa * 2^(exponent - 31)` for a factor that varies, rounded as in [`Multiplier::apply`].
pub(super) fn scale_by<'a>(x: Expr<'a>, mantissa: Expr<'a>, exponent: Expr<'a>) -> Expr<'a> {
    shift_rounding_by(multiply(x << exponent.max(0), mantissa), (-exponent).max(0))
}

/// `1 / x` for a positive integer whose highest bit is `top`, as the mantissa for the exponent `-top`.
pub(super) fn reciprocal<'a>(x: Expr<'a>, top: Expr<'a>) -> Expr<'a> {
    one_over_one_plus((x << (top.like(31) - top)) - (1i64 << 31))
}

/// `1 / sqrt(x)` for an integer, as a mantissa and an exponent. Anything below 1 counts as 1.
pub(super) fn inverse_root(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    // Pairs of bits bring x between 1/4 and 1, with 28 fractional bits, where five of Newton's steps from 1 do.
    let pairs = ((x.like(30) - highest_bit(x)) >> 1) - 1;
    let half = shift_rounding(pairs.less(0).select(x >> 2, x << (pairs * 2)) >> 1, 1);
    let root = (0..5).fold(x.like(1i64 << 28), |y, _| {
        let cube = saturate(multiply(multiply(y, y), y) * 64, I32);
        saturate((multiply(y, 3i64 << 27) - multiply(half, cube)) * 8, I32)
    });
    let (mantissa, exponent) = (multiply(root, fraction(std::f64::consts::FRAC_1_SQRT_2)), pairs - 11);
    let is_large = x.greater(1);
    (is_large.select(mantissa << exponent.max(0), ONE), is_large.select(exponent.min(0), 0))
}
