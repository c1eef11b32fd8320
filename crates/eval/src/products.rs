//! Matrix products, and the two primitives that slide a window: convolution and pooling.

use crate::Result;
use crate::movement::broadcast;
use crate::number::Number;
use modelc_ir::{ElementType, Reduction, Tensor, WindowAxis};

pub fn mat_mul<T: Number>(a: &Tensor, b: &Tensor, dims: &[usize]) -> Result<Tensor> {
    let batch = &dims[..dims.len() - 2];
    let (rows, columns, depth) = (dims[batch.len()], dims[batch.len() + 1], a.dims()[a.dims().len() - 1]);
    // For each matrix of the result, which matrix of an operand it reads.
    let matrices = |x: &Tensor| -> Result<Vec<u64>> {
        let own = &x.dims()[..x.dims().len() - 2];
        let numbers = Tensor::new(own, (0..own.iter().product::<usize>() as u64).collect());
        Ok(broadcast(&numbers, batch)?.to_vec())
    };
    let (left, right) = (T::widen(a), T::widen(b));
    let mut out = vec![T::default(); dims.iter().product()];
    for (matrix, (in_a, in_b)) in matrices(a)?.into_iter().zip(matrices(b)?).enumerate() {
        for row in 0..rows {
            let sums = &mut out[(matrix * rows + row) * columns..][..columns];
            for k in 0..depth {
                let factor = left[(in_a as usize * rows + row) * depth + k];
                T::add_scaled(sums, factor, &right[(in_b as usize * depth + k) * columns..]);
            }
        }
    }
    Ok(T::narrow(out, product_type(a, b), dims))
}

fn product_type(x: &Tensor, weights: &Tensor) -> ElementType {
    x.ty().widened_product(weights.ty()).unwrap_or(x.ty())
}

/// For each tap of the window in row-major order, and each output position, the input position that it reads,
/// or none in the padding.
fn taps(window: &[WindowAxis], input: &[usize], output: &[usize]) -> Vec<Vec<Option<usize>>> {
    let mut taps = vec![vec![Some(0)]];
    for ((axis, &size), &count) in window.iter().zip(input).zip(output) {
        let extend = |outer: &[Option<usize>], tap: usize| -> Vec<Option<usize>> {
            let read = |out: usize| (out * axis.stride + tap * axis.dilation).checked_sub(axis.before);
            let inner = |outer: Option<usize>, out| Some(outer? * size + read(out).filter(|&at| at < size)?);
            outer.iter().flat_map(|&outer| (0..count).map(move |out| inner(outer, out))).collect()
        };
        taps = taps.iter().flat_map(|outer| (0..axis.size).map(|tap| extend(outer, tap))).collect();
    }
    taps
}

pub fn conv<T: Number>(inputs: &[Tensor], window: &[WindowAxis], groups: usize, dims: &[usize]) -> Tensor {
    let (x, w, padding) = (&inputs[0], &inputs[1], inputs.get(2).map_or(T::default(), |value| T::widen(value)[0]));
    let (channels, filters, depth) = (x.dims()[1], dims[1], w.dims()[1]);
    let (plane, out_plane): (usize, usize) = (x.dims()[2..].iter().product(), dims[2..].iter().product());
    let (pixels, weights, taps) = (T::widen(x), T::widen(w), taps(window, &x.dims()[2..], &dims[2..]));
    let mut out = vec![T::default(); dims.iter().product()];
    for image in 0..dims[0] {
        for channel in 0..channels {
            let (source, group) = (&pixels[(image * channels + channel) * plane..], channel / depth);
            for (number, tap) in taps.iter().enumerate() {
                let seen: Vec<T> = tap.iter().map(|at| at.map_or(padding, |at| source[at])).collect();
                for filter in group * filters / groups..(group + 1) * filters / groups {
                    let weight = weights[(filter * depth + channel % depth) * taps.len() + number];
                    T::add_scaled(&mut out[(image * filters + filter) * out_plane..][..out_plane], weight, &seen);
                }
            }
        }
    }
    T::narrow(out, product_type(x, w), dims)
}

pub fn pool<T: Number>(x: &Tensor, reduction: Reduction, window: &[WindowAxis], dims: &[usize]) -> Tensor {
    let (plane, out_plane): (usize, usize) = (x.dims()[2..].iter().product(), dims[2..].iter().product());
    let (pixels, taps) = (T::widen(x), taps(window, &x.dims()[2..], &dims[2..]));
    let identity = T::identity(reduction, x.ty());
    let total = |i: usize| {
        let seen = taps.iter().filter_map(|tap| tap[i % out_plane]);
        seen.fold(identity, |total, at| total.combine(reduction, pixels[i / out_plane * plane + at]))
    };
    T::narrow((0..dims.iter().product()).map(total).collect(), reduction.result(x.ty()), dims)
}
