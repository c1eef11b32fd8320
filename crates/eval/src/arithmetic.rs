//! What each operator of a formula gives for single elements. Floats are computed in `f64` and rounded once.

use crate::{Error, Result};
use modelc_ir::{Binary, ElementType, Scalar, Unary};
use std::f64::consts::SQRT_2;

pub fn unary(op: Unary, x: Scalar) -> Scalar {
    let ty = x.ty();
    match op {
        Unary::Not if ty == ElementType::Bool => (x.bits() == 0).into(),
        Unary::Not => Scalar::from_bits(ty, !x.bits()),
        Unary::Neg if ty.is_integer() => Scalar::from_i128(ty, -x.to_i128()),
        Unary::Abs if ty.is_integer() => Scalar::from_i128(ty, x.to_i128().abs()),
        _ => Scalar::from_f64(ty, float_unary(op, x.to_f64())),
    }
}

pub fn float_unary(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Trunc => x.trunc(),
        Unary::Round => x.round_ties_even(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => libm::exp(x),
        Unary::Log => libm::log(x),
        Unary::Tanh => libm::tanh(x),
        Unary::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
        Unary::Erf => libm::erf(x),
        Unary::Gelu => x / 2.0 * libm::erfc(-x / SQRT_2),
        Unary::Silu => x * float_unary(Unary::Sigmoid, x),
        Unary::Sin => libm::sin(x),
        Unary::Cos => libm::cos(x),
        Unary::Tan => libm::tan(x),
        Unary::Asin => libm::asin(x),
        Unary::Acos => libm::acos(x),
        Unary::Atan => libm::atan(x),
        Unary::Sinh => libm::sinh(x),
        Unary::Cosh => libm::cosh(x),
        Unary::Asinh => libm::asinh(x),
        // libm gives minus infinity for some negative numbers.
        Unary::Acosh if x < 1.0 => f64::NAN,
        Unary::Acosh => libm::acosh(x),
        Unary::Atanh => libm::atanh(x),
        Unary::Not => unreachable!("formulas are well typed"),
    }
}

pub fn binary(op: Binary, a: Scalar, b: Scalar) -> Result<Scalar> {
    let ty = a.ty();
    Ok(match op {
        Binary::CheckIndex => (check_index(a.to_i128() as i64, b.to_i128() as i64)? as i64).into(),
        _ if op.is_comparison() && ty.is_float() => comparison(op, a.to_f64(), b.to_f64()).into(),
        _ if op.is_comparison() => comparison(op, a.to_i128(), b.to_i128()).into(),
        _ if ty.is_float() => Scalar::from_f64(ty, float_binary(op, a.to_f64(), b.to_f64())),
        _ => Scalar::from_i128(ty, integer_binary(op, a.to_i128(), b.to_i128(), ty.bits())),
    })
}

pub fn check_index(index: i64, size: i64) -> Result<usize> {
    let position = if index < 0 { index.saturating_add(size) } else { index };
    if (0..size).contains(&position) { Ok(position as usize) } else { Err(Error::IndexOutOfRange { index, size }) }
}

fn comparison<T: PartialOrd>(op: Binary, a: T, b: T) -> bool {
    match op {
        Binary::Eq => a == b,
        Binary::Lt => a < b,
        _ => a <= b,
    }
}

#[inline(always)]
pub fn float_binary(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Rem => a % b,
        Binary::Pow => libm::pow(a, b),
        Binary::Min | Binary::Max if a.is_nan() || b.is_nan() => f64::NAN,
        Binary::Min if a < b => a,
        Binary::Max if a > b => a,
        Binary::Min | Binary::Max => b,
        _ => unreachable!("formulas are well typed"),
    }
}

/// Only the low `bits` of the result matter.
pub fn integer_binary(op: Binary, a: i128, b: i128, bits: u32) -> i128 {
    let shift = if (0..bits.into()).contains(&b) { b as u32 } else { bits };
    match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div => a.checked_div(b).unwrap_or(0),
        Binary::Rem => a.checked_rem(b).unwrap_or(0),
        Binary::Pow if b < 0 && a.abs() != 1 => 0,
        Binary::Pow => (0..64).rev().fold(1i128, |power, bit| {
            power.wrapping_mul(power).wrapping_mul(if b.abs() >> bit & 1 == 1 { a } else { 1 })
        }),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << shift,
        Binary::Shr | Binary::ShrInRange => a >> shift,
        Binary::MulFraction => (2 * a * b + (1 << 31)).div_euclid(1 << 32),
        Binary::Eq | Binary::Lt | Binary::Le | Binary::CheckIndex => unreachable!("these are not arithmetic"),
    }
}
