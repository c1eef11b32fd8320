//! Arithmetic, logic and comparisons, element by element.

use super::prelude::*;
use modelc_ir::{Binary, Unary};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Abs", 1, Numbers, |g, node| unary(g, node, |x| x.abs())),
    Operator::new("Acos", 7, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Acos))),
    Operator::new("Acosh", 9, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Acosh))),
    Operator::new("Add", 1, Numbers, |g, node| binary(g, node, Binary::Add)),
    Operator::new("And", 1, Bools, |g, node| binary(g, node, Binary::And)),
    Operator::new("Asin", 7, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Asin))),
    Operator::new("Asinh", 9, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Asinh))),
    Operator::new("Atan", 7, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Atan))),
    Operator::new("Atanh", 9, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Atanh))),
    Operator::new("BitShift", 11, Integers, bit_shift),
    Operator::new("BitwiseAnd", 18, Integers, |g, node| binary(g, node, Binary::And)),
    Operator::new("BitwiseNot", 18, Integers, |g, node| unary(g, node, |x| !x)),
    Operator::new("BitwiseOr", 18, Integers, |g, node| binary(g, node, Binary::Or)),
    Operator::new("BitwiseXor", 18, Integers, |g, node| binary(g, node, Binary::Xor)),
    Operator::new("Ceil", 1, Floats, |g, node| unary(g, node, |x| x.ceil())),
    Operator::new("Clip", 1, Numbers, clip),
    Operator::new("Cos", 7, Floats, |g, node| unary(g, node, |x| x.cos())),
    Operator::new("Cosh", 9, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Cosh))),
    Operator::new("Div", 1, Numbers, |g, node| binary(g, node, Binary::Div)).limited("an integer divided by zero is 0"),
    Operator::new("Equal", 1, Any, |g, node| binary(g, node, Binary::Eq)),
    Operator::new("Erf", 9, Numbers, |g, node| unary(g, node, |x| as_float(x).erf().cast(x.ty()))),
    Operator::new("Exp", 1, Floats, |g, node| unary(g, node, |x| x.exp())),
    Operator::new("Expm1", 29, Floats, |g, node| unary(g, node, exp_m1)),
    Operator::new("Floor", 1, Floats, |g, node| unary(g, node, |x| x.floor())),
    Operator::new("Greater", 1, Numbers, |g, node| swapped(g, node, Binary::Lt)),
    Operator::new("GreaterOrEqual", 12, Numbers, |g, node| swapped(g, node, Binary::Le)),
    Operator::new("IsInf", 10, Floats, is_inf),
    Operator::new("IsNaN", 9, Floats, |g, node| unary(g, node, |x| x.is_nan())),
    Operator::new("Less", 1, Numbers, |g, node| binary(g, node, Binary::Lt)),
    Operator::new("LessOrEqual", 12, Numbers, |g, node| binary(g, node, Binary::Le)),
    Operator::new("Log", 1, Floats, |g, node| unary(g, node, |x| x.log())),
    Operator::new("Log1p", 29, Floats, |g, node| unary(g, node, log_1p)),
    Operator::new("Max", 1, Numbers, |g, node| variadic(g, node, Binary::Max)),
    Operator::new("Mean", 1, Floats, mean),
    Operator::new("Min", 1, Numbers, |g, node| variadic(g, node, Binary::Min)),
    Operator::new("Mod", 10, Numbers, modulo).limited("an integer modulo zero is 0"),
    Operator::new("Mul", 1, Numbers, |g, node| binary(g, node, Binary::Mul)),
    Operator::new("Neg", 1, Numbers, |g, node| unary(g, node, |x| -x)),
    Operator::new("Not", 1, Bools, |g, node| unary(g, node, |x| !x)),
    Operator::new("Or", 1, Bools, |g, node| binary(g, node, Binary::Or)),
    Operator::new("Pow", 1, Numbers, pow),
    Operator::new("Reciprocal", 1, Floats, |g, node| unary(g, node, |x| 1.0 / x)),
    Operator::new("Round", 11, Floats, |g, node| unary(g, node, |x| x.round())),
    Operator::new("Sign", 9, Numbers, |g, node| unary(g, node, sign)),
    Operator::new("Sin", 7, Floats, |g, node| unary(g, node, |x| x.sin())),
    Operator::new("Sinh", 9, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Sinh))),
    Operator::new("Sqrt", 1, Floats, |g, node| unary(g, node, |x| x.sqrt())),
    Operator::new("Sub", 1, Numbers, |g, node| binary(g, node, Binary::Sub)),
    Operator::new("Sum", 1, Numbers, |g, node| variadic(g, node, Binary::Add)),
    Operator::new("Tan", 7, Floats, |g, node| unary(g, node, |x| x.unary(Unary::Tan))),
    Operator::new("Where", 9, Bools, select).moves_data(),
    Operator::new("Xor", 1, Bools, |g, node| binary(g, node, Binary::Xor)),
];

pub(super) fn unary(g: &mut Builder, node: &Node, write: impl for<'a> FnOnce(Expr<'a>) -> Expr<'a>) -> Result<ValueId> {
    Ok(g.map([node.input(0)?], |[x]| write(x))?)
}

fn binary(g: &mut Builder, node: &Node, op: Binary) -> Result<ValueId> {
    Ok(g.map([node.input(0)?, node.input(1)?], |[a, b]| a.binary(op, b))?)
}

fn swapped(g: &mut Builder, node: &Node, op: Binary) -> Result<ValueId> {
    Ok(g.map([node.input(0)?, node.input(1)?], |[a, b]| b.binary(op, a))?)
}

fn variadic(g: &mut Builder, node: &Node, op: Binary) -> Result<ValueId> {
    let (first, rest) = (node.input(0)?, node.inputs_from(1)?);
    Ok(rest.into_iter().try_fold(first, |all, next| g.map([all, next], |[a, b]| a.binary(op, b)))?)
}

/// Integers go through `F64` for the functions that only floats have.
pub(super) fn as_float(x: Expr) -> Expr {
    if x.ty().is_float() { x } else { x.cast(ElementType::F64) }
}

/// `exp(x) - 1`, without losing a small `x`.
pub(super) fn exp_m1(x: Expr) -> Expr {
    let half = (x * 0.5).tanh();
    x.abs().less(0.5).select(2.0 * half / (1.0 - half), x.exp() - 1.0)
}

/// `log(1 + x)`, without losing a small `x`: the rounding error of the sum is added back.
pub(super) fn log_1p(x: Expr) -> Expr {
    let sum = x + 1.0;
    sum.log() + x.abs().less(0.5).select((x - (sum - 1.0)) / sum, 0.0)
}

fn sign(x: Expr) -> Expr {
    x.greater(0.0).select(x.like(1.0), x.less(0.0).select(x.like(-1.0), x))
}

fn mean(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let sum = variadic(g, node, Binary::Add)?;
    Ok(g.map([sum], |[sum]| sum / node.input_count() as f64)?)
}

fn bit_shift(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.required::<&str>("direction")?;
    let left = node.choice("direction", &["LEFT", "RIGHT"])? == "LEFT";
    binary(g, node, if left { Binary::Shl } else { Binary::Shr })
}

fn clip(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut x = node.input(0)?;
    for (name, input, op) in [("min", 1, Binary::Max), ("max", 2, Binary::Min)] {
        if let Some(bound) = node.get::<f64>(name)? {
            x = g.map([x], |[x]| x.binary(op, bound))?;
        } else if let Some(bound) = node.optional(input) {
            let bound = g.reshape(bound, Shape::new())?;
            x = g.map([x, bound], |[x, bound]| x.binary(op, bound))?;
        }
    }
    Ok(x)
}

fn is_inf(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (positive, negative) = (node.flag("detect_positive", true)?, node.flag("detect_negative", true)?);
    unary(g, node, |x| match (positive, negative) {
        (true, true) => x.abs().equals(f64::INFINITY),
        (true, false) => x.equals(f64::INFINITY),
        (false, true) => x.equals(f64::NEG_INFINITY),
        (false, false) => x.scope().constant(false),
    })
}

fn modulo(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    if node.flag("fmod", false)? || g[a].ty.is_unsigned_integer() {
        return binary(g, node, Binary::Rem);
    }
    Ok(g.map([a, b], |[a, b]| {
        let rest = a % b;
        let opposes = (rest.less(0.0) ^ b.less(0.0)) & !rest.equals(0.0);
        opposes.select(rest + b, rest)
    })?)
}

fn pow(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    let is_float = g[base].ty.is_float();
    let known = node.known(g, exponent)?.and_then(|tensor| tensor.uniform()).map(Scalar::to_f64);
    Ok(g.map([base, exponent], |[x, y]| match known {
        Some(1.0) => x,
        Some(2.0) => x * x,
        Some(3.0) => x * x * x,
        Some(0.5) if is_float => x.sqrt(),
        Some(-0.5) if is_float => 1.0 / x.sqrt(),
        Some(-1.0) if is_float => 1.0 / x,
        _ if is_float || y.ty() == x.ty() => x.pow(y.cast(x.ty())),
        _ if y.ty().is_float() => as_float(x).pow(y.cast(ElementType::F64)).cast(x.ty()),
        _ => x.cast(ElementType::I64).pow(y.cast(ElementType::I64)).cast(x.ty()),
    })?)
}

fn select(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    Ok(g.map([node.input(0)?, node.input(1)?, node.input(2)?], |[condition, yes, no]| condition.select(yes, no))?)
}
