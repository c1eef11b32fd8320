//! Sines, cosines and powers of `F32` vectors. `docs/numerics.md` gives their errors.
//!
//! The products that must be exact are of short factors, so nothing depends on a fused multiply-add. Scalars are left
//! to the language's library, and so are the rare lanes that these methods do not serve.

use crate::math::{ROUNDER, clamp, exp2_near_zero, polynomial, split_exponent, times_two_to};
use modelc_ir::ElementType::{F32, I32};
use modelc_loops::{Builder, Expr, LibraryFunction, Operation};
use std::f64::consts::{FRAC_1_PI, LOG2_E};

/// Parts of nine bits, whose products with a count below `2^15` are exact, and the rest.
const HALF_PI: [f64; 5] =
    [1.5703125, 0.00048351287841796875, 3.1385570764541626e-7, 6.070877134334296e-11, 6.223372171896613e-14];
/// Less than `2^15` quarter turns.
const LARGEST_ANGLE: f64 = 50_000.0;
/// `(sin(x) / x - 1) / x²` in powers of `x²`, up to a quarter turn.
const SINE: [f64; 4] = [-0.1666666, 0.008333056, -0.00019808846, 2.6040193e-6];
/// Every larger exponent takes any base but one out of range.
const LARGEST_EXPONENT: f64 = 4e9;

pub(crate) fn sin(b: &mut Builder, x: Expr) -> Expr {
    wave(b, LibraryFunction::Sin, x)
}

pub(crate) fn cos(b: &mut Builder, x: Expr) -> Expr {
    wave(b, LibraryFunction::Cos, x)
}

/// Either function is the sine of the distance from its nearest zero, up to its sign.
fn wave(b: &mut Builder, function: LibraryFunction, x: Expr) -> Expr {
    let (x, is_sine) = (b.bind("angle", x), function == LibraryFunction::Sin);
    let size = b.bind("size", x.abs());
    let turns = if is_sine { &size * FRAC_1_PI } else { size.mul_add(FRAC_1_PI, 0.5) };
    let zero = b.bind("nearest_zero", (turns + f64::from(ROUNDER)).bitcast(I32) - i64::from(ROUNDER.to_bits()));
    let quarters = b.bind("quarters", if is_sine { &zero + &zero } else { &zero + &zero - 1 }.convert(F32));
    let rest = b.bind("rest", HALF_PI.iter().fold(size.clone(), |rest, &part| quarters.mul_add(-part, rest)));
    let square = b.bind("square", &rest * &rest);
    let series = polynomial(b, "series", &square, &SINE);
    let sine = clamp((&rest * square).mul_add(series, &rest), -1.0, 1.0);
    let flip = if is_sine { zero.shift_left(31) ^ sign_bit(&x) } else { zero.shift_left(31) };
    let is_huge = x.like(LARGEST_ANGLE).less(size);
    or_from_library(b, (sine.bitcast(I32) ^ flip).bitcast(F32), is_huge, function, &[x])
}

pub(crate) fn pow(b: &mut Builder, x: Expr, y: Expr) -> Expr {
    let lanes = x.ty.lanes.max(y.ty.lanes);
    let (x, y) = (b.bind("base", x.splat(lanes)), b.bind("exponent", y.splat(lanes)));
    let size = b.bind("size", x.abs());
    let (log_high, log_low) = log2_in_parts(b, &size);
    let y_high = b.bind("exponent_high", short(&y));
    let high = b.bind("high", &y_high * &log_high);
    let low = b.bind("low", (&y - y_high).mul_add(log_high, &y * log_low));
    let power = b.bind("power", clamp(&high + &low, -160.0, 130.0).round());
    let rest = b.bind("rest", clamp(high - &power + low, -1.0, 1.0));
    let fraction = exp2_near_zero(b, &rest);
    let of_positive = times_two_to(b, fraction, power.convert(I32));
    let of_zero = y.less(0.0).select(x.like(f64::INFINITY), y.equals(0.0).select(x.like(1.0), 0.0));
    let of_size = b.bind("of_size", size.equals(0.0).select(of_zero, of_positive));

    let (is_whole, half) = (b.bind("is_whole", y.trunc().equals(&y)), b.bind("half_exponent", &y * 0.5));
    let of_odd = (of_size.bitcast(I32) | sign_bit(&x)).bitcast(F32);
    let of_whole = half.trunc().equals(&half).select(of_size.clone(), of_odd);
    let result = is_whole.select(of_whole, x.less(0.0).select(x.like(f64::NAN), of_size));
    // A model may well truncate `10^3`, so that must be exact. Powers of two are as it is.
    let are_whole = is_whole & size.trunc().equals(&size) & x.like(2.0).less(&size);
    let are_finite = size.less(f64::INFINITY) & y.abs().less(LARGEST_EXPONENT);
    or_from_library(b, result, are_whole | !are_finite, LibraryFunction::Pow, &[x, y])
}

/// `log2(x)` to about 30 bits, as a [`short`] number and the rest. An exponent multiplies its error by up to 150.
fn log2_in_parts(b: &mut Builder, x: &Expr) -> (Expr, Expr) {
    const SCALE: f64 = 2.0 * LOG2_E;
    const SHORT_SCALE: f64 = 2955.0 / 1024.0;
    let (m, n) = split_exponent(b, x);
    // log2(m) = SCALE atanh(s), where s = u / (u + 2)
    let (u, reciprocal) = (b.bind("u", &m - 1.0), b.bind("reciprocal", m.like(1.0) / (&m + 1.0)));
    let (u_high, s_high) = (b.bind("u_high", short(&u)), b.bind("s_high", short(&(&u * &reciprocal))));
    let remainder = (&u_high - &u).mul_add(&s_high, s_high.mul_add(-2.0, &u) - u_high * &s_high);
    let s_low = b.bind("s_low", remainder * reciprocal);
    let s = b.bind("s", &s_high + &s_low);
    let square = b.bind("square", &s * &s);
    let series = polynomial(b, "series", &square, &[3.0, 5.0, 7.0, 9.0, 11.0].map(|power| SCALE / power));
    let first = b.bind("first", &s_high * SHORT_SCALE);
    let others = b.bind("others", (s * square).mul_add(series, s_low.mul_add(SCALE, s_high * (SCALE - SHORT_SCALE))));
    let high = b.bind("log_high", short(&(&first + &others + &n)));
    (high.clone(), b.bind("log_low", n - high + first + others))
}

/// The first twelve bits, so that the product of two is exact.
fn short(x: &Expr) -> Expr {
    (x.bitcast(I32) & -0x1000).bitcast(F32)
}

fn sign_bit(x: &Expr) -> Expr {
    x.bitcast(I32) & i64::from(i32::MIN)
}

/// The value, but the library's in the unusual lanes. No lane's result depends on its neighbours.
fn or_from_library(b: &mut Builder, value: Expr, unusual: Expr, function: LibraryFunction, operands: &[Expr]) -> Expr {
    let (ty, unusual) = (value.ty, b.bind("unusual", unusual));
    let mut any = b.bind("any", unusual.select(value.like(1.0), 0.0));
    for level in 0..ty.lanes.ilog2() {
        any = b.bind("any", any.exchange(1 << level) + &any);
    }
    let result = b.variable("result", value);
    let of_lane = |lane| {
        let operands: Vec<_> = operands.iter().map(|operand| operand.lane(lane)).collect();
        Expr::apply(Operation::Library(function), operands[0].ty, operands)
    };
    let exact = Expr::apply(Operation::Pack, ty, (0..ty.lanes).map(of_lane));
    b.rarely(!any.lane(0).equals(0.0), |b| b.assign(result, unusual.select(exact, result.get())), |_| {});
    result.get()
}
