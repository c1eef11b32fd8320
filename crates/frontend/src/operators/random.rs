//! Random operators. An element's number is a hash of the seed, the run, the node and its position, so it depends on
//! no order of work, thread or bound.
//!
//! Up to the last product, all is integer arithmetic or a single correctly rounded operation. No library function or
//! fused multiply-add can then make two targets differ.

use super::TFLITE;
use super::prelude::*;
use ElementType::{F32, F64, I32, I64, U64};
use std::f64::consts::{FRAC_PI_2, LN_2};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Bernoulli", 15, Floats, bernoulli),
    Operator::new("Multinomial", 7, Floats, |g, node| {
        let (count, ty) = (node.get::<usize>("sample_size")?.unwrap_or(1), node.element_type("dtype")?);
        multinomial(g, node, count.into(), ty.unwrap_or(I32))
    }),
    Operator::new("RandomNormal", 1, Any, |g, node| stated(node).and_then(|form| normal(g, node, form))),
    Operator::new("RandomNormalLike", 1, Any, |g, node| alike(g, node).and_then(|form| normal(g, node, form)))
        .moves_data(),
    Operator::new("RandomUniform", 1, Any, |g, node| stated(node).and_then(|form| uniform(g, node, form))),
    Operator::new("RandomUniformLike", 1, Any, |g, node| alike(g, node).and_then(|form| uniform(g, node, form)))
        .moves_data(),
    Operator::new("MULTINOMIAL", 1, Floats, |g, node| {
        let (count, ty) = (node.size(g, 1)?, node.declared_output(0).and_then(|declared| declared.ty));
        multinomial(g, node, count, ty.unwrap_or(I64))
    })
    .in_domain(TFLITE),
    Operator::new("RANDOM_STANDARD_NORMAL", 1, Integers, |g, node| {
        listed(g, node).and_then(|form| normal(g, node, form))
    })
    .in_domain(TFLITE),
    Operator::new("RANDOM_UNIFORM", 1, Integers, |g, node| listed(g, node).and_then(|form| uniform(g, node, form)))
        .in_domain(TFLITE),
];

/// The type and the shape of a result.
type Form = (ElementType, Shape);

fn stated(node: &Node) -> Result<Form> {
    let sizes = sizes_of(&node.required::<Vec<i64>>("shape")?)?;
    Ok((node.element_type("dtype")?.unwrap_or(F32), modelc_ir::shape_of(&sizes)))
}

fn alike(g: &Builder, node: &Node) -> Result<Form> {
    let like = &g[node.input(0)?];
    Ok((node.element_type("dtype")?.unwrap_or(like.ty), like.shape.clone()))
}

fn listed(g: &mut Builder, node: &mut Node) -> Result<Form> {
    Ok((F32, shape_from(node.sizes(g, 0)?)?))
}

/// The step of SplitMix64.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
/// A step for each axis, from the last on, is a power of this. It is odd, and 5 modulo 8, so no two are equal.
const NEXT_AXIS: u64 = 0xd134_2543_de82_ef95;

fn times(x: Expr, factor: u64) -> Expr {
    x * Scalar::from(factor)
}

/// The finalizer of SplitMix64.
fn mixed(x: Expr) -> Expr {
    let x = times(x ^ (x >> 30i64), 0xbf58_476d_1ce4_e5b9);
    let x = times(x ^ (x >> 27i64), 0x94d0_49bb_1331_11eb);
    x ^ (x >> 31i64)
}

/// What is the same for all elements of one execution of the node.
fn key(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let generator = node.generator(g)?;
    let own = u64::from((node.float("seed", 0.0)? as f32).to_bits()) << 32 | u64::from(generator.draws);
    let mut parts = Vec::new();
    for word in 0..2 {
        let word = narrow(g, generator.state, 0, word, 1)?;
        parts.push(reshape(g, word, &[])?);
    }
    parts.push(g.scalar(own));
    parts.extend(g.trip_numbers());
    Ok(g.generate(Shape::new(), &parts, |scope, parts| {
        parts.iter().fold(scope.constant(0u64), |hash, part| mixed(hash + part.cast(U64) + Scalar::from(GOLDEN)))
    })?)
}

/// `N` independent tensors of 32 random bits. What is made of them runs in vectors, which the hash does not fit.
fn bits<const N: usize>(g: &mut Builder, node: &mut Node, shape: &Shape) -> Result<[ValueId; N]> {
    let (key, mut halves) = (key(g, node)?, [ValueId(0); N]);
    for (half, shift) in halves.iter_mut().zip([32i64, 0]) {
        *half = g.generate(shape.clone(), &[key], |scope, key| {
            let steps = std::iter::successors(Some(GOLDEN), |step| Some(step.wrapping_mul(NEXT_AXIS)));
            let moves =
                (0..shape.len()).rev().zip(steps).map(|(axis, step)| times(scope.position(axis).cast(U64), step));
            (mixed(moves.fold(key[0], |sum, moved| sum + moved)) >> shift).cast(I32)
        })?;
    }
    Ok(halves)
}

/// Multiples of `2^-24` from 0 on and below 1.
fn fractions(g: &mut Builder, node: &mut Node, shape: &Shape) -> Result<ValueId> {
    let bits = bits(g, node, shape)?;
    Ok(g.map(bits, |[bits]| ((bits >> 8i64) & 0xff_ffffi64).cast(F32) * 2f64.powi(-24))?)
}

/// `offset + scale * x`. In `F64` the product is exact, so it does not matter whether the sum is fused with it.
fn spread(g: &mut Builder, x: ValueId, [offset, scale]: [f64; 2], ty: ElementType) -> Result<ValueId> {
    ensure!(ty.is_float(), "it gives floats, not {ty}");
    let scale = if (scale as f32).is_finite() { f64::from(scale as f32) } else { scale };
    Ok(g.map([x], |[x]| if [offset, scale] == [0.0, 1.0] { x } else { x.cast(F64) * scale + offset }.cast(ty))?)
}

fn uniform(g: &mut Builder, node: &mut Node, (ty, shape): Form) -> Result<ValueId> {
    let (low, high, fractions) = (node.float("low", 0.0)?, node.float("high", 1.0)?, fractions(g, node, &shape)?);
    spread(g, fractions, [low, high - low], ty)
}

/// A polynomial, from its lowest coefficient on. All numbers have 31 fractional bits.
fn polynomial<'a>(x: Expr<'a>, coefficients: &[f64]) -> Expr<'a> {
    let fixed = coefficients.iter().rev().map(|coefficient| x.like((coefficient * 2f64.powi(31)).round()));
    fixed.reduce(|sum, next| sum.mul_fraction(x) + next).expect("it has a coefficient")
}

/// `-ln(u)` with 26 fractional bits, for a `u` that is uniform above 0 and up to 1.
fn exponential(bits: Expr) -> Expr {
    let float = (((bits >> 1i64) & 0x7fff_ffffi64) | 1i64).cast(F32).bitcast(I32);
    let (exponent, mantissa) = ((float >> 23i64) - 127i64, ((float & 0x7f_ffffi64) | 0x3f80_0000i64).bitcast(F32));
    // ln(mantissa) = 2 atanh(s)
    let s = ((mantissa - 1.0) / (mantissa + 1.0) * 2f64.powi(31)).cast(I32);
    let square = s.mul_fraction(s);
    let series = polynomial(square, &[3.0, 5.0, 7.0, 9.0, 11.0, 13.0].map(f64::recip));
    let atanh = s + s.mul_fraction(square).mul_fraction(series);
    ((31.0 - exponent) * (LN_2 * 2f64.powi(26)).round() - (atanh >> 4i64)).max(0i64)
}

/// The sine of an angle that is uniform within a quarter turn of zero, with 30 fractional bits.
fn sine(bits: Expr) -> Expr {
    let mut taylor = [FRAC_PI_2 / 2.0; 7];
    for n in 1..taylor.len() {
        taylor[n] = -taylor[n - 1] * FRAC_PI_2.powi(2) / (2 * n * (2 * n + 1)) as f64;
    }
    let x = bits | 1i64;
    x.mul_fraction(polynomial(x.mul_fraction(x), &taylor))
}

/// By Box and Muller's transform.
fn normal(g: &mut Builder, node: &mut Node, (ty, shape): Form) -> Result<ValueId> {
    let (mean, scale, bits) = (node.float("mean", 0.0)?, node.float("scale", 1.0)?, bits(g, node, &shape)?);
    let standard = g.map(bits, |[radius, angle]| {
        (exponential(radius).cast(F32) * 2f64.powi(1 - 26 - 2 * 30)).sqrt() * sine(angle).cast(F32)
    })?;
    spread(g, standard, [mean, scale], ty)
}

fn bernoulli(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (chances, stated) = (node.input(0)?, node.element_type("dtype")?);
    let (ty, fractions) = (stated.unwrap_or(g[chances].ty), fractions(g, node, &g[chances].shape.clone())?);
    if stated.is_some() {
        node.narrow_output(0, F32);
    }
    Ok(g.map([fractions, chances], |[fraction, chance]| fraction.cast(chance.ty()).less(chance).cast(ty))?)
}

/// Draws classes for each row of logits.
fn multinomial(g: &mut Builder, node: &mut Node, count: Dim, ty: ElementType) -> Result<ValueId> {
    let logits = node.input(0)?;
    let [rows, classes] = shape_of_rank(g, logits)?;
    ensure!([I32, I64].contains(&ty), "it gives i32 or i64, not {ty}");
    ensure!(classes != 0, "it has no class to draw");
    let chances = g.op(Op::Softmax { axis: 1 }, &[logits])?;
    let chances = g.cast(chances, F64)?;
    let edges = g.op(Op::Scan { reduction: Reduction::Sum, axis: 1 }, &[chances])?;
    let edges = unsqueeze(g, edges, 1)?;
    let total = g.reduce(edges, Reduction::Max, &[2])?;
    let fractions = fractions(g, node, &shape_from(vec![rows, count])?)?;
    let fractions = unsqueeze(g, fractions, 2)?;
    let is_passed = g.map([edges, fractions, total], |[edge, fraction, total]| {
        edge.less_or_equal(fraction.cast(F64) * total).cast(I32)
    })?;
    let classes = g.reduce(is_passed, Reduction::Sum, &[2])?;
    let classes = squeeze(g, classes, &[2])?;
    Ok(g.cast(classes, ty)?)
}
