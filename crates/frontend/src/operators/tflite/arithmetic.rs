//! Elementwise operators with several operands.

use super::fixed_point::{highest_bit, multiply, reciprocal, scale_by};
use super::prelude::*;
use super::products::centred;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("ADD", Numbers, |g, node| add(g, node, |a, b| a + b)),
    builtin("ADD_N", FloatsAnd(&[I8, I32]), add_all),
    builtin("DIV", FloatsAnd(&[I8, U8, I16, I32]), div),
    builtin("EQUAL", Any, |g, node| compare(g, node, |a, b| a.equals(b))),
    builtin("FLOOR_DIV", FloatsAnd(&[I32]), |g, node| plain(g, node, floor_div)),
    builtin("FLOOR_MOD", FloatsAnd(&[I32]), |g, node| plain(g, node, floor_mod)),
    builtin("GREATER", Numbers, |g, node| compare(g, node, |a, b| a.greater(b))),
    builtin("GREATER_EQUAL", Numbers, |g, node| compare(g, node, |a, b| a.greater_or_equal(b))),
    builtin("LESS", Numbers, |g, node| compare(g, node, |a, b| a.less(b))),
    builtin("LESS_EQUAL", Numbers, |g, node| compare(g, node, |a, b| a.less_or_equal(b))),
    builtin("LOGICAL_AND", Bools, |g, node| raw(g, node, |a, b| a & b)),
    builtin("LOGICAL_OR", Bools, |g, node| raw(g, node, |a, b| a | b)),
    builtin("MAXIMUM", Numbers, |g, node| raw(g, node, |a, b| a.max(b))),
    builtin("MINIMUM", Numbers, |g, node| raw(g, node, |a, b| a.min(b))),
    builtin("MUL", Numbers, mul),
    builtin("NOT_EQUAL", Any, |g, node| compare(g, node, |a, b| !a.equals(b))),
    builtin("POW", Floats, |g, node| raw(g, node, |a, b| a.pow(b))),
    builtin("PRELU", QUANTIZED, prelu),
    builtin("SELECT_V2", Bools, |g, node| {
        Ok(g.map([node.input(0)?, node.input(1)?, node.input(2)?], |[condition, yes, no]| condition.select(yes, no))?)
    }),
    builtin("SQUARED_DIFFERENCE", FloatsAnd(&[I8, I16, I32]), squared_difference),
    builtin("SUB", Numbers, |g, node| add(g, node, |a, b| a - b)),
];

type Binary = for<'a> fn(Expr<'a>, Expr<'a>) -> Expr<'a>;

/// A formula of the elements as they are stored.
fn raw(g: &mut Builder, node: &Node, write: impl for<'a> FnOnce(Expr<'a>, Expr<'a>) -> Expr<'a>) -> Result<ValueId> {
    Ok(g.map([node.input(0)?, node.input(1)?], |[a, b]| write(a, b))?)
}

/// A formula of numbers that stand for themselves, and the fused activation.
fn plain(g: &mut Builder, node: &Node, write: Binary) -> Result<ValueId> {
    let activation = Activation::fused(node)?;
    raw(g, node, |a, b| activation.apply(write(a, b)))
}

fn operands(g: &Builder, node: &Node) -> Result<Option<[Affine; 2]>> {
    is_quantized(g[node.input(0)?].ty).then(|| Ok([Affine::input(g, node, 0)?, Affine::input(g, node, 1)?])).transpose()
}

fn floor_mod<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    let rest = a % b;
    (!rest.equals(0) & (rest.less(0) ^ b.less(0))).select(rest + b, rest)
}

fn floor_div<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    if a.ty().is_float() { (a / b).floor() } else { (a - floor_mod(a, b)) / b }
}

/// Brings two operands to one unit: twice the greater scale, with `bits` further fractional bits.
struct Aligned {
    operands: [(Affine, Multiplier); 2],
    bits: i64,
    unit: f64,
}

impl Aligned {
    fn new([a, b]: [Affine; 2], bits: i64) -> Result<Self> {
        let shared = 2.0 * a.wide_scale().max(b.wide_scale());
        let operand = |affine: Affine| Multiplier::new(affine.wide_scale() / shared).map(|factor| (affine, factor));
        Ok(Self { operands: [operand(a)?, operand(b)?], bits, unit: shared / f64::from(1 << bits) })
    }

    fn operand<'a>(&self, n: usize, q: Expr<'a>) -> Expr<'a> {
        let (affine, factor) = self.operands[n];
        let x = q.cast(I32) - affine.zero;
        // The operand with the greater scale is halved, which is exact.
        let is_half = factor == Multiplier { mantissa: 1 << 30, exponent: 0 };
        if is_half && self.bits > 0 { x << (self.bits - 1) } else { factor.scale(x << self.bits) }
    }
}

fn add(g: &mut Builder, node: &Node, combine: Binary) -> Result<ValueId> {
    let Some(operands) = operands(g, node)? else { return plain(g, node, combine) };
    let (output, activation) = (Affine::output(node)?, Activation::fused(node)?);
    let aligned = Aligned::new(operands, if output.ty == I16 { 15 } else { 20 })?;
    let factor = Multiplier::new(aligned.unit / output.wide_scale())?;
    raw(g, node, |a, b| output.store_scaled(combine(aligned.operand(0, a), aligned.operand(1, b)), factor, activation))
}

/// From an exact sum of an input's steps to the output. Micro sums half steps with 20 fractional bits, and
/// starts from the stored number 0 in place of a real zero.
pub(super) fn rescale_sum(g: &mut Builder, node: &Node, sum: ValueId) -> Result<ValueId> {
    let (input, output) = (Affine::input(g, node, 0)?, Affine::output(node)?);
    let factor = Multiplier::new(input.wide_scale() / f64::from(1 << 19) / output.wide_scale())?;
    Ok(g.map([sum], |[sum]| output.store(factor.apply((sum - input.zero) << 19), Activation::NONE))?)
}

fn add_all(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut terms = [&[node.input(0)?], &node.inputs_from(1)?[..]].concat();
    let shared = is_quantized(g[terms[0]].ty).then(|| Affine::input(g, node, 0)).transpose()?;
    if let Some(shared) = shared {
        for (n, term) in terms.iter_mut().enumerate() {
            ensure!(Affine::input(g, node, n)? == shared, "its inputs must have one scale and zero point");
            *term = centred(g, *term, shared.zero, I32)?;
        }
    }
    let sum = terms[1..].iter().try_fold(terms[0], |sum, &term| add_optional(g, sum, Some(term)))?;
    if shared.is_some() { rescale_sum(g, node, sum) } else { Ok(sum) }
}

fn squared_difference(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let Some(operands) = operands(g, node)? else { return plain(g, node, |a, b| (a - b) * (a - b)) };
    let output = Affine::output(node)?;
    let aligned = Aligned::new(operands, if output.ty == I16 { 0 } else { 7 })?;
    let factor = Multiplier::new(aligned.unit * aligned.unit / output.wide_scale())?;
    raw(g, node, |a, b| {
        let difference = aligned.operand(0, a) - aligned.operand(1, b);
        output.store_scaled(difference * difference, factor, Activation::NONE)
    })
}

fn mul(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let Some([left, right]) = operands(g, node)? else { return plain(g, node, |a, b| a * b) };
    let (output, activation) = (Affine::output(node)?, Activation::fused(node)?);
    let factor = Multiplier::new(left.wide_scale() * right.wide_scale() / output.wide_scale())?;
    raw(g, node, |a, b| output.store_scaled((a.cast(I32) - left.zero) * (b.cast(I32) - right.zero), factor, activation))
}

/// Integers multiply the dividend, shifted as far left as it goes, by the divisor's reciprocal.
fn div(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let Some([left, right]) = operands(g, node)? else { return plain(g, node, |a, b| a / b) };
    let (output, activation) = (Affine::output(node)?, Activation::fused(node)?);
    let factor = Multiplier::new(left.wide_scale() / (right.wide_scale() * output.wide_scale()))?;
    raw(g, node, |a, b| {
        let (a, b) = (left.centre(a), right.centre(b));
        let (a, b) = (b.less(0).select(-a, a), b.abs().max(1));
        let (room, top) = (a.like(31) - highest_bit((a ^ (a >> 63)) * 2 + 1), highest_bit(b));
        let quotient = multiply(a << room, reciprocal(b, top));
        output.store(scale_by(quotient, a.like(factor.mantissa), a.like(factor.exponent) - top - room), activation)
    })
}

fn prelu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let Some([input, slopes]) = operands(g, node)? else {
        return raw(g, node, |x, slope| x.less(0.0).select(x * slope, x));
    };
    let output = Affine::output(node)?;
    let above = Multiplier::new(input.wide_scale() / output.wide_scale())?;
    let below = Multiplier::new(input.wide_scale() * slopes.wide_scale() / output.wide_scale())?;
    raw(g, node, |q, slope| {
        let x = input.centre(q);
        output.store(x.less(0).select(below.apply(x * slopes.centre(slope)), above.apply(x)), Activation::NONE)
    })
}

/// Quantized operands are compared as real numbers with 8 fractional bits.
fn compare(g: &mut Builder, node: &Node, test: Binary) -> Result<ValueId> {
    if quantization(node.declared_input(0)).is_err() {
        return raw(g, node, test);
    }
    let Some([left, right]) = operands(g, node)? else { return raw(g, node, test) };
    let factors = [Multiplier::new(left.wide_scale())?, Multiplier::new(right.wide_scale())?];
    raw(g, node, |a, b| test(factors[0].apply(left.centre(a) * 256), factors[1].apply(right.centre(b) * 256)))
}
