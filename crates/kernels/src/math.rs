//! Exponentials and their kin as polynomials, so that they vectorise. `docs/numerics.md` gives their errors.
//!
//! Coefficients are minimax fits of the relative error, lowest power first.

use modelc_ir::ElementType::{F32, I32};
use modelc_loops::{Builder, Expr, LibraryFunction, Operation};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

/// `ln 2` in two parts, the first so short that its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693359375;
const LN_2_LOW: f64 = LN_2 - LN_2_HIGH;
/// Adding it leaves a number's nearest integer in the low bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;
/// Within half of `ln 2` of zero.
const EXP: [f64; 6] = [1.0, 0.9999997, 0.4999915, 0.16667637, 0.041897964, 0.0082903085];

pub(crate) fn polynomial(b: &mut Builder, name: &str, x: &Expr, coefficients: &[f64]) -> Expr {
    let (&highest, lower) = coefficients.split_last().expect("a polynomial has coefficients");
    let sum = lower.iter().rev().fold(x.like(highest), |sum, &coefficient| sum.mul_add(x, coefficient));
    b.bind(name, sum)
}

/// Keeps a NaN.
pub(crate) fn clamp(x: Expr, low: f64, high: f64) -> Expr {
    x.like(high).min(x.like(low).max(x.clone()))
}

/// `exp(x)` as a fraction near one and a power of two.
fn exp_parts(b: &mut Builder, x: Expr) -> (Expr, Expr) {
    let x = b.bind("bounded", x);
    let power = b.bind("power", x.mul_add(LOG2_E, f64::from(ROUNDER)).bitcast(I32) - i64::from(ROUNDER.to_bits()));
    let n = b.bind("n", power.convert(F32));
    let rest = b.bind("rest", n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x)));
    (polynomial(b, "fraction", &rest, &EXP), power)
}

fn two_to(power: Expr) -> Expr {
    (power + 127).shift_left(23).bitcast(F32)
}

pub(crate) fn exp(b: &mut Builder, x: Expr) -> Expr {
    let (fraction, power) = exp_parts(b, clamp(x, -105.0, 89.0));
    times_two_to(b, fraction, power)
}

/// Two factors reach the subnormals and infinity, which one could not.
pub(crate) fn times_two_to(b: &mut Builder, fraction: Expr, power: Expr) -> Expr {
    let half = b.bind("half_power", power.shift_right(1));
    fraction * two_to(half.clone()) * two_to(power - half)
}

/// `2^x`, within one half of zero.
pub(crate) fn exp2_near_zero(b: &mut Builder, x: &Expr) -> Expr {
    let of_two: Vec<_> =
        (0..).zip(EXP).map(|(power, coefficient)| (0..power).fold(coefficient, |scaled, _| scaled * LN_2)).collect();
    polynomial(b, "fraction", x, &of_two)
}

/// For sums like `1 + exp(x)`: it stops falling at -87, and is infinite from 88.4 on.
pub(crate) fn exp_coarse_ends(b: &mut Builder, x: Expr) -> Expr {
    let (fraction, power) = exp_parts(b, clamp(x, -87.0, 89.0));
    fraction * two_to(power)
}

/// For weights of attention, where `x <= 0`. Below -64 it is zero: subnormal weights would slow the product.
///
/// Its error grows with `|x|`, as that of `x` itself does, so it takes no second part of `ln 2`.
pub(crate) fn exp_or_zero(b: &mut Builder, x: Expr) -> Expr {
    let (x, biased) = (b.bind("below_max", x), ROUNDER + 127.0);
    let exponent = b.bind("exponent", x.mul_add(LOG2_E, f64::from(biased)).bitcast(I32));
    let minus_n = (exponent.like(i64::from(biased.to_bits())) - &exponent).convert(F32);
    let rest = b.bind("rest", x.mul_add(LOG2_E, minus_n));
    let fraction = exp2_near_zero(b, &rest);
    x.less(-64.0).select(x.like(0.0), fraction * exponent.shift_left(23).bitcast(F32))
}

/// A positive `x` as `m * 2^n`, with `m` between the square roots of one half and of two.
pub(crate) fn split_exponent(b: &mut Builder, x: &Expr) -> (Expr, Expr) {
    let subnormal = b.bind("subnormal", x.less(f64::from(f32::MIN_POSITIVE)));
    let bits = b.bind("bits", subnormal.select(x * 2f64.powi(23), x).bitcast(I32));
    let power = b.bind("power", (&bits - i64::from(std::f32::consts::FRAC_1_SQRT_2.to_bits())).shift_right(23));
    let m = b.bind("m", (bits - power.shift_left(23)).bitcast(F32));
    (m, b.bind("n", power.convert(F32) - subnormal.select(x.like(23.0), 0.0)))
}

pub(crate) fn log(b: &mut Builder, x: Expr) -> Expr {
    let x = b.bind("t", x);
    let (m, n) = split_exponent(b, &x);
    // log(m) = 2 atanh(s)
    let s = b.bind("s", (&m - 1.0) / (&m + 1.0));
    let square = b.bind("square", &s * &s);
    let series = polynomial(b, "series", &square, &[2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let finite = b.bind("finite", n.mul_add(LN_2_HIGH, s.mul_add(series, &n * LN_2_LOW)));
    let not_positive = x.equals(0.0).select(x.like(f64::NEG_INFINITY), f64::NAN);
    x.like(0.0).less(&x).select(x.less(f64::INFINITY).select(finite, &x), not_positive)
}

/// `x P(x²) / Q(x²)` for a function that levels off at one. At `end` the fit has passed that, so clamping
/// the result makes it exact from there on.
struct OddRational<'a> {
    end: f64,
    p: &'a [f64],
    q: &'a [f64],
}

const TANH: OddRational = OddRational {
    end: 10.0,
    p: &[1.0, 0.13413246, 0.0035340264, 2.1251039e-5, 1.4269222e-8],
    q: &[1.0, 0.4674657, 0.026022749, 0.00033488643, 8.145121e-7],
};

const ERF: OddRational = OddRational {
    end: 4.5,
    p: &[FRAC_2_SQRT_PI, 0.1896676, 0.052668188, 0.00373838, 0.0002850631, 2.0664693e-6],
    q: &[1.0, 0.50142133, 0.11381928, 0.014914345, 0.0011573846, 3.8270027e-5],
};

impl OddRational<'_> {
    /// `height * f(x * scale)`, with both factors folded into the coefficients.
    fn evaluate(&self, b: &mut Builder, x: Expr, scale: f64, height: f64) -> Expr {
        let scaled = |coefficients: &[f64], first: f64| -> Vec<f64> {
            let factors = std::iter::successors(Some(first), |factor| Some(factor * scale * scale));
            coefficients.iter().zip(factors).map(|(coefficient, factor)| coefficient * factor).collect()
        };
        let x = b.bind("bounded", clamp(x, -self.end / scale, self.end / scale));
        let square = b.bind("square", &x * &x);
        let p = polynomial(b, "p", &square, &scaled(self.p, scale * height));
        let q = polynomial(b, "q", &square, &scaled(self.q, 1.0));
        clamp(x * p / q, -height, height)
    }
}

pub(crate) fn tanh(b: &mut Builder, x: Expr) -> Expr {
    TANH.evaluate(b, x, 1.0, 1.0)
}

pub(crate) fn erf(b: &mut Builder, x: Expr) -> Expr {
    ERF.evaluate(b, x, 1.0, 1.0)
}

pub(crate) fn gelu(b: &mut Builder, x: Expr) -> Expr {
    let x = b.bind("t", x);
    (ERF.evaluate(b, x.clone(), FRAC_1_SQRT_2, 0.5) + 0.5) * x
}

/// Rust's library has no `erf`. This series has terms of one sign, so nothing cancels; past 6 the result is one.
pub(crate) fn erf_f64(b: &mut Builder, x: Expr) -> Expr {
    let x = b.bind("bounded", clamp(x, -6.5, 6.5));
    let square = b.bind("square", &x * &x);
    let (term, sum) = (b.variable("term", x.clone()), b.variable("series", x.clone()));
    b.serial("n", 128, |b, n| {
        b.assign(term, term.get() * &square * 2.0 / Expr::index(n * 2 + 3).convert(x.ty.element));
        b.assign(sum, sum.get() + term.get());
    });
    let bell = Expr::apply(Operation::Library(LibraryFunction::Exp), x.ty, [-square]);
    x.abs().less(6.0).select(clamp(sum.get() * bell * FRAC_2_SQRT_PI, -1.0, 1.0), clamp(x.clone(), -1.0, 1.0))
}
