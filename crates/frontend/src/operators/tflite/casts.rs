//! Conversions between types.

use super::complex;
use super::prelude::*;
use crate::operators::narrow_weights::floats;
use modelc_ir::Levels;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("BITCAST", Numbers, |g, node| bit_cast(g, node.input(0)?, output_type(node)?)).moves_data(),
    builtin("CAST", Any, cast).moves_data(),
    builtin("DEQUANTIZE", Numbers, dequantize).moves_data(),
    builtin("FAKE_QUANT", Floats, fake_quantize),
    builtin("QUANTIZE", Numbers, quantize),
];

fn cast(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, ty) = (node.input(0)?, output_type(node)?);
    Ok(match node.choice("complex", &["NONE", "INPUT", "OUTPUT", "BOTH"])? {
        "INPUT" => g.map([x], |[x]| complex::parts(x)[0].cast(ty))?,
        "OUTPUT" => g.map([x], |[x]| complex::number(x.cast(F32), x.cast(F32).like(0.0)))?,
        _ => g.cast(x, ty)?,
    })
}

/// A wider element becomes a last axis of narrower ones, the low part first, and the other way round.
pub(super) fn bit_cast(g: &mut Builder, x: ValueId, ty: ElementType) -> Result<ValueId> {
    let unsigned = |ty: ElementType| match ty.bytes() {
        1 => U8,
        2 => ElementType::U16,
        4 => ElementType::U32,
        _ => ElementType::U64,
    };
    let (from, rank) = (g[x].ty, g[x].rank());
    if from.bytes() == ty.bytes() {
        return Ok(g.map([x], |[x]| x.bitcast(ty))?);
    }
    if from.bytes() > ty.bytes() {
        let shape = [&g[x].shape[..], &[(from.bytes() / ty.bytes()).into()]].concat();
        let x = unsqueeze(g, x, rank)?;
        return Ok(g.generate(shape, &[x], |scope, x| {
            let shift = (scope.position(rank) * i64::from(ty.bits())).cast(unsigned(from));
            (x[0].bitcast(unsigned(from)) >> shift).cast(unsigned(ty)).bitcast(ty)
        })?);
    }
    let count = ty.bytes() / from.bytes();
    ensure!(g[x].shape.last().is_some_and(|len| *len == count), "its last axis must have {count} elements");
    let parts = (0..count).map(|n| narrow(g, x, rank - 1, n, 1)).collect::<Result<Vec<_>>>()?;
    let joined = g.generate(g[parts[0]].shape.clone(), &parts, |_, parts| {
        let widened = |n: usize| parts[n].bitcast(unsigned(from)).cast(unsigned(ty));
        (1..count).fold(widened(0), |low, n| low | widened(n) << (n as i64 * i64::from(from.bits()))).bitcast(ty)
    })?;
    squeeze(g, joined, &[rank - 1])
}

fn quantize(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, output) = (node.input(0)?, Affine::output(node)?);
    if g[x].ty.is_float() {
        return Ok(g.map([x], |[x]| output.nearest(x / Trained(output.wide_scale())))?);
    }
    let input = Affine::input(g, node, 0)?;
    let factor = Multiplier::new(input.wide_scale() / output.wide_scale())?;
    Ok(g.map([x], |[q]| output.store_scaled(input.centre(q), factor, Activation::NONE))?)
}

fn dequantize(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    match node.get::<Vec<usize>>("block_shape")? {
        Some(block) => dequantize_blocks(g, node, &block),
        None if g[x].ty.is_float() => Ok(g.cast(x, F32)?),
        None => real_values(g, node, 0),
    }
}

/// The further inputs hold a scale for each block, and perhaps a zero point. The floats keep their narrow form.
fn dequantize_blocks(g: &mut Builder, node: &mut Node, block: &[usize]) -> Result<ValueId> {
    let codes = node.constant(g, 0)?;
    let fits = matches!(codes.ty(), I8 | U8) && !codes.is_empty() && block.len() == codes.dims().len();
    ensure!(fits && !block.contains(&0), "blocks of {block:?} do not fit {}{:?}", codes.ty(), codes.dims());
    let grid: Vec<_> = codes.dims().iter().zip(block).map(|(size, &len)| size.div_ceil(len)).collect();
    let scales = floats(&node.constant(g, 1)?, &grid, "scales")?;
    let zeros = match node.optional(2) {
        Some(_) => floats(&node.constant(g, 2)?, &grid, "zero points")?,
        None => Tensor::zeros(F32, grid),
    };
    Ok(g.constant(Levels::new(&codes, scales, &zeros, block).into_floats()))
}

/// Rounds to a grid, which is moved so that zero lies on it.
fn fake_quantize(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (least, most) = (node.required::<f64>("min")? as f32, node.required::<f64>("max")? as f32);
    let (bits, first) = (node.int("num_bits", 8)?, f32::from(node.flag("narrow_range", false)?));
    ensure!(least < most && (2..=16).contains(&bits), "its range or its num_bits is unusable");
    let last = ((1 << bits) - 1) as f32;
    let step = (most - least) / (last - first);
    let zero = (first - least / step).clamp(first, last).round();
    let [low, high] = [first, last].map(|end| Trained(f64::from((end - zero) * step)));
    Ok(g.map([node.input(0)?], |[x]| {
        round_away((x.clamp(low, high) - low) * Trained(f64::from(1.0 / step))) * Trained(f64::from(step)) + low
    })?)
}
