//! Evaluates a formula over whole tensors, one term at a time for a run of elements.

use crate::Result;
use crate::arithmetic::{binary, float_binary, float_unary, unary};
use crate::movement::broadcast_part;
use crate::tiles::with_wide_vectors;
use modelc_ir::ElementType::{self, F32, I8, I32, U8};
use modelc_ir::{Binary, Element, Formula, Scalar, Tensor, Term, Unary};

/// The terms of a formula stay in the cache.
const RUN: usize = 1 << 12;

pub fn map(formula: &Formula, inputs: &[Tensor], dims: &[usize]) -> Result<Tensor> {
    let total: usize = dims.iter().product();
    let mut bytes = Vec::with_capacity(total * formula.ty().bytes());
    let mut runs: Vec<Tensor> = Vec::new();
    for start in (0..total).step_by(RUN) {
        let (len, before) = (RUN.min(total - start), std::mem::take(&mut runs));
        for (number, &(term, ty)) in formula.terms().iter().enumerate() {
            runs.push(match term {
                Term::Constant(_) if start > 0 && len == RUN => before[number].clone(),
                Term::Input(n) if start > 0 && len == RUN && inputs[n].len() == 1 => before[number].clone(),
                Term::Input(n) => broadcast_part(&inputs[n], dims, start..start + len)?,
                Term::Constant(value) => broadcast_part(&Tensor::scalar(value), &[len], 0..len)?,
                Term::Position(axis) => {
                    let inner: usize = dims[axis + 1..].iter().product();
                    Tensor::new([len], (start..start + len).map(|i| (i / inner % dims[axis]) as i64).collect())
                }
                Term::Unary(op, a) => change(op, &runs[a], ty),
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

/// A loop of its own for one operator on one of the usual types, which the compiler can vectorize.
fn each_pair<A: Element, B: Element>(a: &Tensor, b: &Tensor, each: impl Fn(A, A) -> B) -> Tensor {
    let (left, right, mut results) = (a.elements::<A>(), b.elements::<A>(), vec![B::zeroed(); a.len()]);
    with_wide_vectors(
        #[inline(always)]
        || {
            let (len, mut i) = (results.len(), 0);
            let (left, right, results) = (&left[..len], &right[..len], &mut results[..]);
            while i < len {
                results[i] = each(left[i], right[i]);
                i += 1;
            }
        },
    );
    Tensor::new(a.dims(), results)
}

fn each<A: Element, B: Element>(x: &Tensor, each: impl Fn(A) -> B) -> Tensor {
    each_pair(
        x,
        x,
        #[inline(always)]
        |x, _| each(x),
    )
}

fn change(op: Unary, x: &Tensor, ty: ElementType) -> Tensor {
    match (op, ty) {
        (Unary::Round, F32) => each(x, f32::round_ties_even),
        (_, F32) => each(x, |x: f32| float_unary(op, x as f64) as f32),
        _ => Tensor::from_fn(ty, x.dims(), |i| unary(op, x.get(i))),
    }
}

fn combine(op: Binary, a: &Tensor, b: &Tensor, ty: ElementType) -> Result<Tensor> {
    // For the four basic operations, rounding through `f64` gives the same as `f32` does.
    Ok(match (op, ty) {
        (Binary::Add, F32) => each_pair(a, b, |a: f32, b| a + b),
        (Binary::Sub, F32) => each_pair(a, b, |a: f32, b| a - b),
        (Binary::Mul, F32) => each_pair(a, b, |a: f32, b| a * b),
        (Binary::Div, F32) => each_pair(a, b, |a: f32, b| a / b),
        (Binary::Min, F32) => each_pair(a, b, |a: f32, b| float_binary(Binary::Min, a as f64, b as f64) as f32),
        (Binary::Max, F32) => each_pair(a, b, |a: f32, b| float_binary(Binary::Max, a as f64, b as f64) as f32),
        (_, F32) => each_pair(a, b, |a: f32, b| float_binary(op, a as f64, b as f64) as f32),
        (Binary::Add, I32) => each_pair(a, b, i32::wrapping_add),
        (Binary::Sub, I32) => each_pair(a, b, i32::wrapping_sub),
        _ => {
            let values = a.iter().zip(b.iter()).map(|(a, b)| binary(op, a, b)).collect::<Result<Vec<_>>>()?;
            Tensor::from_fn(ty, a.dims(), |i| values[i])
        }
    })
}

fn cast(x: &Tensor, ty: ElementType) -> Tensor {
    match (x.ty(), ty) {
        (I8, F32) => each(x, |x: i8| x as f32),
        (U8, F32) => each(x, |x: u8| x as f32),
        (I32, F32) => each(x, |x: i32| x as f32),
        (I8, I32) => each(x, |x: i8| x as i32),
        (U8, I32) => each(x, |x: u8| x as i32),
        (F32, I8) => each(x, |x: f32| x as i8),
        _ => Tensor::from_fn(ty, x.dims(), |i| Scalar::cast(x.get(i), ty)),
    }
}
