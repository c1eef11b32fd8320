//! Elementwise operators with several operands.

use super::fixed_point::{highest_bit, multiply, reciprocal, scale_by, shift_rounding_trained};
use super::prelude::*;
use super::products::centred;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("ADD", Numbers, |g, node| add(g, node, |a, b| a + b)),
    builtin("ADD_N", Numbers, add_all),
    builtin("ATAN2", Floats, |g, node| raw(g, node, angle)),
    builtin("BITWISE_XOR", Integers, |g, node| raw(g, node, |a, b| a ^ b)),
    builtin("DIV", Numbers, div),
    builtin("EQUAL", Any, |g, node| compare(g, node, |a, b| a.equals(b))),
    builtin("FLOOR_DIV", Numbers, |g, node| floored(g, node, true)),
    builtin("FLOOR_MOD", Numbers, |g, node| floored(g, node, false)),
    builtin("GREATER", Numbers, |g, node| compare(g, node, |a, b| a.greater(b))),
    builtin("GREATER_EQUAL", Numbers, |g, node| compare(g, node, |a, b| a.greater_or_equal(b))),
    builtin("LESS", Numbers, |g, node| compare(g, node, |a, b| a.less(b))),
    builtin("LESS_EQUAL", Numbers, |g, node| compare(g, node, |a, b| a.less_or_equal(b))),
    builtin("LOGICAL_AND", Bools, |g, node| raw(g, node, |a, b| a & b)),
    builtin("LOGICAL_OR", Bools, |g, node| raw(g, node, |a, b| a | b)),
    builtin("MAXIMUM", Numbers, |g, node| pick(g, node, |a, b| a.max(b))),
    builtin("MINIMUM", Numbers, |g, node| pick(g, node, |a, b| a.min(b))),
    builtin("MUL", Numbers, mul),
    builtin("NOT_EQUAL", Any, |g, node| compare(g, node, |a, b| !a.equals(b))),
    builtin("POW", Numbers, |g, node| real(g, node, |a, b| a.pow(b))),
    builtin("PRELU", QUANTIZED, prelu),
    builtin("RIGHT_SHIFT", Integers, |g, node| raw(g, node, |a, b| a >> b.clamp(0, i64::from(a.ty().bits()) - 1))),
    builtin("SELECT", Bools, |g, node| select(g, node, true)),
    builtin("SELECT_V2", Bools, |g, node| select(g, node, false)),
    builtin("SQUARED_DIFFERENCE", Numbers, squared_difference),
    builtin("STABLEHLO_ADD", Numbers, |g, node| real(g, node, |a, b| a + b)),
    builtin("STABLEHLO_AND", Any, |g, node| raw(g, node, |a, b| a & b)),
    builtin("STABLEHLO_MAXIMUM", Numbers, |g, node| pick(g, node, |a, b| a.max(b))),
    builtin("STABLEHLO_MINIMUM", Numbers, |g, node| pick(g, node, |a, b| a.min(b))),
    builtin("STABLEHLO_MULTIPLY", Numbers, |g, node| real(g, node, |a, b| a * b)),
    builtin("STABLEHLO_SHIFT_LEFT", Integers, |g, node| raw(g, node, |a, b| a << b)),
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

/// A formula of what the operands stand for.
fn real(g: &mut Builder, node: &Node, write: Binary) -> Result<ValueId> {
    let Some([left, right]) = operands(g, node)? else { return plain(g, node, write) };
    let output = Affine::output(node)?;
    raw(g, node, |a, b| output.nearest(write(left.real(a), right.real(b)) / Trained(output.wide_scale())))
}

/// A formula that gives one of its operands.
fn pick(g: &mut Builder, node: &Node, write: Binary) -> Result<ValueId> {
    let operands = [like_output(g, node, 0)?, like_output(g, node, 1)?];
    Ok(g.map(operands, |[a, b]| write(a, b))?)
}

/// In the first version, a list of conditions chooses whole rows.
fn select(g: &mut Builder, node: &Node, by_rows: bool) -> Result<ValueId> {
    let (mut condition, yes, no) = (node.input(0)?, like_output(g, node, 1)?, like_output(g, node, 2)?);
    if by_rows && g[condition].rank() == 1 && g[yes].rank() > 1 {
        condition = along_axis(g, condition, 0, g[yes].rank())?;
    }
    Ok(g.map([condition, yes, no], |[condition, yes, no]| condition.select(yes, no))?)
}

/// None for numbers that stand for themselves.
fn operands(g: &Builder, node: &Node) -> Result<Option<[Affine; 2]>> {
    Affine::operand(g, node, 0)?.map(|left| Ok([left, Affine::input(g, node, 1)?])).transpose()
}

fn angle<'a>(y: Expr<'a>, x: Expr<'a>) -> Expr<'a> {
    // A zero has a sign too.
    let is_negative = |number: Expr<'a>| number.less(0.0) | (1.0 / number).less(0.0);
    let slope = y.abs().equals(x.abs()).select((!y.equals(0.0)).cast(y.ty()), (y / x).abs());
    let acute = slope.unary(modelc_ir::Unary::Atan);
    let size = is_negative(x).select(std::f64::consts::PI - acute, acute);
    is_negative(y).select(-size, size)
}

/// A plain division of sizes can be followed through a range. Whole divisors lift a negative one above zero for that.
fn floored(g: &mut Builder, node: &mut Node, is_quotient: bool) -> Result<ValueId> {
    let mut least = |input| {
        let x = node.optional(input).filter(|&x| matches!(g[x].ty, I32 | I64))?;
        node.known_sizes(g, x)?.iter().map(|size| size.bounds().0).min()
    };
    let (Some(dividend @ -0x7fff_ffff..), Some(divisor @ 1..=0x7fff_ffff)) = (least(0), least(1)) else {
        return real(g, node, if is_quotient { floor_div } else { floor_mod });
    };
    let lift = ((-dividend).max(0) + divisor - 1) / divisor;
    raw(g, node, |a, b| {
        let (lifted, by) = (a.cast(I64) + b.cast(I64) * lift, b.cast(I64));
        if is_quotient { lifted / by - lift } else { lifted % by }.cast(a.ty())
    })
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
        let x = q.cast(I32) - Trained(affine.zero);
        // The operand with the greater scale is halved, which is exact.
        let is_half = factor == Multiplier { mantissa: 1 << 30, exponent: 0 } && !q.is_replaceable();
        if is_half && self.bits > 0 { x << (self.bits - 1) } else { factor.shrink(x << self.bits) }
    }
}

fn add(g: &mut Builder, node: &Node, combine: Binary) -> Result<ValueId> {
    let Some(operands) = operands(g, node)? else { return plain(g, node, combine) };
    let (output, activation) = (Affine::output(node)?, Activation::fused(node)?);
    let aligned = Aligned::new(operands, if output.ty == I16 { 15 } else { 20 })?;
    let factor = Multiplier::new(aligned.unit / output.wide_scale())?;
    raw(g, node, |a, b| output.store_scaled(combine(aligned.operand(0, a), aligned.operand(1, b)), factor, activation))
}

/// From an exact sum of an input's steps to the output. It rounds as Micro does, which sums half steps with 20
/// fractional bits.
pub(super) fn rescale_sum(g: &mut Builder, node: &Node, sum: ValueId) -> Result<ValueId> {
    let (input, output) = (Affine::input(g, node, 0)?, Affine::output(node)?);
    let Multiplier { mantissa, exponent } =
        Multiplier::new(input.wide_scale() / f64::from(1 << 19) / output.wide_scale())?;
    Ok(g.map([sum], |[sum]| {
        let product = shift_rounding(sum.cast(I64) * Trained(mantissa), 12);
        output.store(shift_rounding_trained(product, (-exponent).max(0)), Activation::NONE)
    })?)
}

fn add_all(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    const BITS: i64 = 24;
    let sum = |g: &mut Builder, terms: &[ValueId]| {
        terms[1..].iter().try_fold(terms[0], |sum, &term| add_optional(g, sum, Some(term)))
    };
    let mut terms = [&[node.input(0)?], &node.inputs_from(1)?[..]].concat();
    if Affine::operand(g, node, 0)?.is_none() {
        return sum(g, &terms);
    }
    let inputs = (0..terms.len()).map(|n| Affine::input(g, node, n)).collect::<Result<Vec<_>>>()?;
    let (output, share_a_scale) = (Affine::output(node)?, inputs.iter().all(|input| input.scale == inputs[0].scale));
    for (term, input) in terms.iter_mut().zip(inputs) {
        let weight = (input.wide_scale() / output.wide_scale() * f64::from(1 << BITS)).round().min(1e12) as i64;
        *term = match share_a_scale {
            true => centred(g, *term, input.zero, I32)?,
            false => g.map([*term], |[q]| input.centre(q) * Trained(weight))?,
        };
    }
    let sum = sum(g, &terms)?;
    if share_a_scale {
        return rescale_sum(g, node, sum);
    }
    Ok(g.map([sum], |[sum]| output.store(shift_rounding(sum, BITS), Activation::NONE))?)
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
    if node.choice("complex", &["NONE", "BOTH"])? == "BOTH" {
        node.choice("fused_activation_function", &["NONE"])?;
        return raw(g, node, super::complex::product);
    }
    let Some([left, right]) = operands(g, node)? else { return plain(g, node, |a, b| a * b) };
    let (output, activation) = (Affine::output(node)?, Activation::fused(node)?);
    let factor = Multiplier::new(left.wide_scale() * right.wide_scale() / output.wide_scale())?;
    raw(g, node, |a, b| {
        output.store_scaled(
            (a.cast(I32) - Trained(left.zero)) * (b.cast(I32) - Trained(right.zero)),
            factor,
            activation,
        )
    })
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
        output.store(
            scale_by(quotient, a.like(Trained(factor.mantissa)), a.like(Trained(factor.exponent)) - top - room),
            activation,
        )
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

/// Quantized operands are compared exactly. Micro keeps only 8 fractional bits of what they stand for.
fn compare(g: &mut Builder, node: &Node, test: Binary) -> Result<ValueId> {
    let Some([left, right]) = operands(g, node)?.filter(|[left, right]| left != right || g.is_replaceable) else {
        return raw(g, node, test);
    };
    // Both scales are whole multiples of this, unless one is a million times the other.
    let unit = (left.wide_scale().max(right.wide_scale()).log2().floor() - 44.0).exp2();
    let steps = [left, right].map(|operand| (operand.wide_scale() / unit).ceil() as i64);
    raw(g, node, |a, b| test(left.centre(a) * Trained(steps[0]), right.centre(b) * Trained(steps[1])))
}
