//! The primitives that work on each line of elements along an axis.

use crate::Result;
use crate::movement::transpose;
use crate::number::Number;
use modelc_ir::{ElementType, Reduction, Tensor};
use std::cmp::Ordering;

/// Replaces each line along `axis` by what `each` makes of it, which has `len` elements.
fn along<T: Number, U: Number>(
    x: &Tensor,
    axis: usize,
    (ty, len): (ElementType, usize),
    each: impl Fn(&[T]) -> Vec<U>,
) -> Tensor {
    let (values, size) = (T::widen(x), x.dims()[axis]);
    let dims = [&x.dims()[..axis], &[len], &x.dims()[axis + 1..]].concat();
    let inner: usize = dims[axis + 1..].iter().product();
    let mut out = vec![U::default(); dims.iter().product()];
    for outer in 0..dims[..axis].iter().product() {
        for offset in 0..inner {
            let line: Vec<T> = (0..size).map(|i| values[(outer * size + i) * inner + offset]).collect();
            for (i, value) in each(&line).into_iter().enumerate() {
                out[(outer * len + i) * inner + offset] = value;
            }
        }
    }
    U::narrow(out, ty, &dims)
}

fn unchanged(x: &Tensor, axis: usize) -> (ElementType, usize) {
    (x.ty(), x.dims()[axis])
}

pub fn reduce<T: Number>(x: &Tensor, reduction: Reduction, axes: &[usize], dims: &[usize]) -> Result<Tensor> {
    let order: Vec<usize> = (0..dims.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    let values = T::widen(&transpose(x, &order)?);
    let size: usize = axes.iter().map(|&axis| x.dims()[axis]).product();
    let identity = T::identity(reduction, x.ty());
    let total = |line: usize| values[line * size..][..size].iter().fold(identity, |a, &b| a.combine(reduction, b));
    Ok(T::narrow((0..dims.iter().product()).map(total).collect(), reduction.result(x.ty()), dims))
}

pub fn scan<T: Number>(x: &Tensor, reduction: Reduction, axis: usize) -> Tensor {
    along(x, axis, unchanged(x, axis), |line: &[T]| {
        let mut totals = line.to_vec();
        (1..line.len()).for_each(|i| totals[i] = totals[i - 1].combine(reduction, line[i]));
        totals
    })
}

fn is_nan<T: Number>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// Puts the greatest or the least first, with NaN as greatest.
fn ranking<T: Number>(a: T, b: T, greatest: bool) -> Ordering {
    let rising = a.partial_cmp(&b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
    if greatest { rising.reverse() } else { rising }
}

pub fn arg_extreme<T: Number>(x: &Tensor, axis: usize, greatest: bool, last_of_ties: bool) -> Tensor {
    along(x, axis, (ElementType::I64, 1), |line: &[T]| {
        let best = (0..line.len()).min_by(|&a, &b| {
            let tie = if last_of_ties { b.cmp(&a) } else { a.cmp(&b) };
            is_nan(line[b]).cmp(&is_nan(line[a])).then(ranking(line[a], line[b], greatest)).then(tie)
        });
        best.into_iter().map(|position| position as i128).collect()
    })
}

pub fn top_k<T: Number>(x: &Tensor, k: usize, greatest: bool) -> Vec<Tensor> {
    let best = |line: &[T]| {
        let mut order: Vec<usize> = (0..line.len()).collect();
        order.sort_by(|&a, &b| ranking(line[a], line[b], greatest));
        order.into_iter().take(k)
    };
    let axis = x.dims().len() - 1;
    vec![
        along(x, axis, (x.ty(), k), |line| best(line).map(|i| line[i]).collect()),
        along(x, axis, (ElementType::I64, k), |line| best(line).map(|i| i as i128).collect()),
    ]
}

pub fn softmax(x: &Tensor, axis: usize) -> Tensor {
    along(x, axis, unchanged(x, axis), |line: &[f64]| {
        let max = line.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let powers: Vec<f64> = line.iter().map(|x| libm::exp(x - max)).collect();
        let sum: f64 = powers.iter().sum();
        powers.iter().map(|power| power / sum).collect()
    })
}

pub fn normalize(x: &Tensor, axis: usize, centred: bool, epsilon: f64) -> Tensor {
    along(x, axis, unchanged(x, axis), |line: &[f64]| {
        let count = line.len() as f64;
        let mean = if centred { line.iter().sum::<f64>() / count } else { 0.0 };
        let variance = line.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / count;
        line.iter().map(|x| (x - mean) / (variance + epsilon).sqrt()).collect()
    })
}
