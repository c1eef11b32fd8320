//! Numbers that people type, and their conversion to a declared type without silent loss.

use crate::problem::{Refusal, Result, ensure};
use modelc_ir::{ElementType, Scalar, Tensor};

/// Beyond it, an `f64` skips integers.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// Reads `3`, `3.0`, `1e-5`, `nan`, `-inf` or `true` as a value of this type.
pub(crate) fn parse(text: &str, ty: ElementType) -> Result<Scalar> {
    let text = text.trim();
    let truth = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
    let value = (truth.map(|truth| Scalar::from(truth == 1)))
        .or_else(|| text.parse::<i64>().ok().filter(|_| !ty.is_float()).map(Scalar::from))
        .or_else(|| text.parse::<u64>().ok().filter(|_| !ty.is_float()).map(Scalar::from))
        .or_else(|| text.parse::<f64>().ok().map(Scalar::from));
    let value = value.ok_or_else(|| Refusal::new(format!("{text:?} is not a number")))?;
    let is_overflow = value.to_f64().is_infinite() && text.contains(|letter: char| letter.is_ascii_digit());
    ensure!(!is_overflow, "{text} does not fit the type {ty}");
    if ty.is_integer() && value.ty().is_float() && value.to_f64().abs() >= EXACT_INTEGERS {
        let whole = whole_number(text).filter(|&whole| Scalar::from_i128(ty, whole).to_i128() == whole);
        let whole = whole.ok_or_else(|| Refusal::new(format!("{text} does not fit the type {ty}")))?;
        return Ok(Scalar::from_i128(ty, whole));
    }
    exactly(value, ty)
}

/// What a decimal such as `9007199254740993.0` or `1.5e18` is, digit for digit, unless it has a fraction.
fn whole_number(text: &str) -> Option<i128> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let fraction = fraction.trim_end_matches('0');
    let zeros = exponent.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(10i128.checked_pow(zeros)?)
}

/// Floats may round, but nothing may overflow or lose its fraction, and a 64-bit identifier keeps all its digits.
fn exactly(value: Scalar, ty: ElementType) -> Result<Scalar> {
    let converted = value.cast(ty);
    let is_identifier = value.ty().is_integer() && value.to_f64().abs() >= EXACT_INTEGERS;
    let fits = if ty.is_float() && !is_identifier {
        converted.to_f64().is_finite() == value.to_f64().is_finite()
    } else {
        value.to_f64().fract() == 0.0 && converted.to_i128() == value.to_i128()
    };
    ensure!(fits, "{value} does not fit the type {ty}");
    Ok(converted)
}

/// A number in an input's file, as a value of this type.
pub fn parse_number(text: &str, ty: ElementType) -> Result<Scalar, String> {
    parse(text, ty).map_err(|refusal| refusal.what)
}

/// An input's data in this type.
pub fn convert_numbers(tensor: &Tensor, ty: ElementType) -> Result<Tensor, String> {
    convert(tensor, ty).map_err(|refusal| refusal.what)
}

pub(crate) fn convert(tensor: &Tensor, ty: ElementType) -> Result<Tensor> {
    if tensor.ty() == ty {
        return Ok(tensor.clone());
    }
    let mut bytes = Vec::with_capacity(tensor.len() * ty.bytes());
    for value in tensor.iter() {
        bytes.extend_from_slice(&exactly(value, ty)?.bits().to_le_bytes()[..ty.bytes()]);
    }
    Ok(Tensor::from_bytes(ty, tensor.dims(), bytes)?)
}

/// A type by its name here (`f32`), or as NumPy and ONNX spell it (`float32`, `FLOAT`).
pub(crate) fn element_type(name: &str) -> Result<ElementType> {
    let short = match name.trim().to_lowercase().as_str() {
        "float" => "f32".into(),
        "double" => "f64".into(),
        long => long.replace("float", "f").replace("uint", "u").replace("int", "i"),
    };
    ElementType::ALL.into_iter().find(|ty| ty.name() == short).ok_or_else(|| {
        let names = ElementType::ALL.map(ElementType::name).join(", ");
        Refusal::new(format!("there is no type {name:?}")).help(format!("choose from {names}"))
    })
}
