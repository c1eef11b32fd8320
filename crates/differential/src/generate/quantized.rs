//! Motifs of quantized models: ONNX's QDQ groups and integer operators.

use super::Family;
use super::draft::{Draft, Val};
use super::elementwise::activation;
use super::tflite;
use super::windows::{filters, image, window};
use modelc_ir::ElementType::{self, *};
use modelc_ir::{Scalar, Tensor};
use serde_json::{Value, json};

pub const MOTIFS: Family =
    &[(5, qdq_product), (3, integer_product), (3, qdq_other), (1, dynamic), (7, tflite::integers), (4, tflite::floats)];

/// Integers with their scale and zero point.
struct Quantized {
    q: Val,
    scale: Val,
    zero: Val,
}

fn zero_points(g: &mut Draft, ty: ElementType, dims: &[usize], is_symmetric: bool) -> Val {
    let middle = if ty == U8 { 128 } else { 0 };
    let mut offset = || if is_symmetric { 0 } else { g.pick(&[0, -128, 127, -3, 10, 41]) };
    let tensor = Tensor::from_fn(ty, dims, |_| Scalar::from_i128(ty, middle + offset()));
    g.constant(tensor)
}

fn parameters(g: &mut Draft, ty: ElementType) -> (Val, Val) {
    let step = if ty == I16 { 2e-4 } else { 0.03 };
    (g.positive(F32, &[], step), zero_points(g, ty, &[], ty == I16))
}

fn quantize(g: &mut Draft, x: &Val, types: &[ElementType]) -> Option<Quantized> {
    let (x, ty) = (g.single(x)?, g.pick(types));
    let (scale, zero) = parameters(g, ty);
    Some(Quantized { q: g.op("QuantizeLinear", &[&x, &scale, &zero])?, scale, zero })
}

fn dequantize(g: &mut Draft, x: &Quantized, axis: usize) -> Option<Val> {
    g.node("DequantizeLinear", &[&x.q, &x.scale, &x.zero], json!({"axis": axis}))
}

fn rounded(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = quantize(g, x, &[I8, I8, U8, U8, I16])?;
    dequantize(g, &x, 0)
}

fn quantized_weights(g: &mut Draft, dims: &[usize], axis: usize, ty: ElementType) -> Quantized {
    let depth = dims.iter().product::<usize>() / dims[axis];
    let (each, is_symmetric) = (if g.chance(60) { vec![dims[axis]] } else { vec![] }, g.chance(65));
    let scale = g.positive(F32, &each, 0.012 / (depth as f64).sqrt());
    Quantized { q: g.weight(ty, dims, 1.0), scale, zero: zero_points(g, ty, &each, is_symmetric) }
}

/// A convolution or a matrix product: its input, the dims of its weights, their axis of channels, and its attributes.
fn product(g: &mut Draft, x: &Val) -> Option<(Val, Vec<usize>, usize, Value)> {
    if x.rank() > 2 && g.chance(65) {
        let x = image(g, x)?;
        let (dims, attributes) = filters(g, &x)?;
        return Some((x, dims, 0, attributes));
    }
    Some((x.clone(), vec![x.last()?, g.size()], 1, json!({})))
}

fn qdq_product(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, dims, axis, attributes) = product(g, x)?;
    let (x, ty, scaled_axis) =
        (quantize(g, &x, &[I8, I8, U8, U8, I16])?, g.pick(&[I8, I8, U8]), g.nearly(axis, &[1 - axis]));
    let weights = quantized_weights(g, &dims, scaled_axis, ty);
    let (wide, wide_weights) = (dequantize(g, &x, 0)?, dequantize(g, &weights, scaled_axis)?);
    let bias = if g.chance(50) && scaled_axis == axis {
        let (steps, scale) = (biases(g, dims[axis]), g.op("Mul", &[&x.scale, &weights.scale])?);
        g.node("DequantizeLinear", &[&steps, &scale], json!({"axis": 0}))?
    } else {
        g.weight(F32, &[dims[axis]], 1.0)
    };
    let y = if axis == 0 {
        g.node("Conv", &[&wide, &wide_weights, &bias], attributes)?
    } else {
        let y = g.op("MatMul", &[&wide, &wide_weights])?;
        g.op("Add", &[&y, &bias])?
    };
    let y = if g.chance(50) { activation(g, &y)? } else { y };
    if g.chance(75) { rounded(g, &y) } else { Some(y) }
}

fn biases(g: &mut Draft, count: usize) -> Val {
    let tensor = Tensor::new([count], (0..count).map(|_| g.random.i32(-3000..3000)).collect());
    g.constant(tensor)
}

fn integer_product(g: &mut Draft, x: &Val) -> Option<Val> {
    let (wide, dims, axis, attributes) = product(g, x)?;
    let mut q = quantize(g, &wide, &[I8, U8])?;
    if matches!(x.ty, I8 | U8) && x.shape == wide.shape {
        let (scale, zero) = parameters(g, x.ty);
        q = Quantized { q: x.clone(), scale, zero };
    }
    // ONNX Runtime's product of unsigned by signed bytes saturates on some processors.
    let ty = if g.is_strict { q.q.ty } else { g.pick(&[I8, I8, U8]) };
    let mut w = quantized_weights(g, &dims, axis, ty);
    if g.chance(10) {
        w.q = g.variable(ty, &w.q.shape)?;
    }
    if g.chance(40) {
        let op = if axis == 0 { "ConvInteger" } else { "MatMulInteger" };
        return g.node(op, &[&q.q, &w.q, &q.zero, &w.zero], attributes);
    }
    let ((scale, zero), bias) = (parameters(g, q.q.ty), biases(g, dims[axis]));
    let inputs = [&q.q, &q.scale, &q.zero, &w.q, &w.scale, &w.zero, &scale, &zero, &bias];
    if axis == 0 { g.node("QLinearConv", &inputs, attributes) } else { g.op("QLinearMatMul", &inputs[..8]) }
}

fn qdq_other(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = rounded(g, x)?;
    let y = match g.random.u8(..5) {
        0 => activation(g, &x)?,
        1 => {
            let other = g.partner(&x, F32)?;
            let (other, op) = (rounded(g, &other)?, g.pick(&["Add", "Mul"]));
            g.op(op, &[&x, &other])?
        }
        2 => {
            let x = image(g, &x)?;
            let (op, (_, attributes)) = (g.pick(&["MaxPool", "AveragePool"]), window(g, &x, true));
            g.node(op, &[&x], attributes)?
        }
        3 => {
            let x = image(g, &x)?;
            g.op("GlobalAveragePool", &[&x])?
        }
        _ => super::movement::pad(g, &x)?,
    };
    rounded(g, &y)
}

fn dynamic(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, dims) = (g.single(x)?, [x.last()?, g.size()]);
    let found = g.nodes("DynamicQuantizeLinear", &[Some(&x)], json!({}), 3)?;
    let w = quantized_weights(g, &dims, 1, if g.is_strict { U8 } else { I8 });
    let sums = g.op("MatMulInteger", &[&found[0], &w.q, &found[2], &w.zero])?;
    let (sums, scale) = (g.cast(&sums, F32)?, g.op("Mul", &[&found[1], &w.scale])?);
    g.op("Mul", &[&sums, &scale])
}
