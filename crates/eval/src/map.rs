//! Evaluates a formula over whole tensors, one term at a time for a run of elements.

use crate::Result;
use crate::arithmetic::{binary, float_binary, unary};
use crate::movement::broadcast;
use crate::number::convert;
use modelc_ir::{Binary, ElementType, Formula, Scalar, Tensor, Term};

/// Bounds the memory that the terms of a long formula take.
const RUN: usize = 1 << 14;

pub fn map(formula: &Formula, inputs: &[Tensor], dims: &[usize]) -> Result<Tensor> {
    let inputs = inputs.iter().map(|input| broadcast(input, dims)).collect::<Result<Vec<_>>>()?;
    let total: usize = dims.iter().product();
    let mut bytes = Vec::with_capacity(total * formula.ty().bytes());
    for start in (0..total).step_by(RUN) {
        let len = RUN.min(total - start);
        let mut runs: Vec<Tensor> = Vec::new();
        for &(term, ty) in formula.terms() {
            runs.push(match term {
                Term::Input(n) => {
                    let part = inputs[n].bytes().slice(start * ty.bytes()..(start + len) * ty.bytes());
                    Tensor::from_bytes(ty, [len], part)?
                }
                Term::Constant(value) => broadcast(&Tensor::scalar(value), &[len])?,
                Term::Position(axis) => {
                    let inner: usize = dims[axis + 1..].iter().product();
                    Tensor::new([len], (start..start + len).map(|i| (i / inner % dims[axis]) as i64).collect())
                }
                Term::Unary(op, a) => Tensor::from_fn(ty, [len], |i| unary(op, runs[a].get(i))),
                Term::Binary(op, a, b) => combine(op, &runs[a], &runs[b], ty)?,
                Term::Select(condition, yes, no) => Tensor::from_fn(ty, [len], |i| {
                    runs[if runs[condition].get(i).bits() != 0 { yes } else { no }].get(i)
                }),
                Term::Cast(a) => cast(&runs[a], ty),
                Term::Bitcast(a) => Tensor::from_bytes(ty, [len], runs[a].bytes().clone())?,
            });
        }
        bytes.extend_from_slice(runs[formula.result()].bytes());
    }
    Ok(Tensor::from_bytes(formula.ty(), dims, bytes)?)
}

fn combine(op: Binary, a: &Tensor, b: &Tensor, ty: ElementType) -> Result<Tensor> {
    if ty != ElementType::F32 {
        let values = a.iter().zip(b.iter()).map(|(a, b)| binary(op, a, b)).collect::<Result<Vec<_>>>()?;
        return Ok(Tensor::from_fn(ty, a.dims(), |i| values[i]));
    }
    let (mut values, others) = (a.to_vec::<f32>(), b.to_vec::<f32>());
    let (left, right, len, mut i) = (&mut values[..], &others[..], others.len(), 0);
    while i < len {
        left[i] = float_binary(op, left[i] as f64, right[i] as f64) as f32;
        i += 1;
    }
    Ok(Tensor::new(a.dims(), values))
}

/// The types that weights are stored in have loops of their own.
fn cast(x: &Tensor, ty: ElementType) -> Tensor {
    match (x.ty(), ty) {
        (ElementType::I8, ElementType::F32) => Tensor::new(x.dims(), convert(x, |x: i8| x as f32)),
        (ElementType::U8, ElementType::F32) => Tensor::new(x.dims(), convert(x, |x: u8| x as f32)),
        (ElementType::I8, ElementType::I32) => Tensor::new(x.dims(), convert(x, |x: i8| x as i32)),
        (ElementType::U8, ElementType::I32) => Tensor::new(x.dims(), convert(x, |x: u8| x as i32)),
        _ => Tensor::from_fn(ty, x.dims(), |i| Scalar::cast(x.get(i), ty)),
    }
}
