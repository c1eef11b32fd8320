//! Matrix products, and the two primitives that slide a window: convolution and pooling.

use crate::Result;
use crate::movement::broadcast;
use crate::number::Number;
use crate::tiles::{LANES, Product, add_products, multiply, widen_into, with_wide_vectors};
use modelc_ir::{ElementType, Reduction, Tensor, WindowAxis};

pub fn mat_mul<P: Product>(a: &Tensor, b: &Tensor, dims: &[usize]) -> Result<Tensor> {
    let batch = &dims[..dims.len() - 2];
    let (rows, columns, depth) = (dims[batch.len()], dims[batch.len() + 1], a.dims()[a.dims().len() - 1]);
    // For each matrix of the result, which matrix of an operand it reads.
    let matrices = |x: &Tensor| -> Result<Vec<u64>> {
        let own = &x.dims()[..x.dims().len() - 2];
        let numbers = Tensor::new(own, (0..own.iter().product::<usize>() as u64).collect());
        Ok(broadcast(&numbers, batch)?.to_vec())
    };
    let (left, right) = (P::operands(a), P::operands(b));
    let mut out = vec![P::Result::default(); dims.iter().product()];
    // Matrices that share their right operand are one tall matrix.
    let (rows, pairs) = match b.len() == depth * columns {
        true => (rows * batch.iter().product::<usize>(), vec![(0, 0)]),
        false => (rows, matrices(a)?.into_iter().zip(matrices(b)?).collect()),
    };
    for ((in_a, in_b), out) in pairs.into_iter().zip(out.chunks_exact_mut((rows * columns).max(1))) {
        let (left, right) = (&left[in_a as usize * rows * depth..], &right[in_b as usize * depth * columns..]);
        let read =
            |k: usize, first: usize, to: &mut [P::Sum]| widen_into::<P>(to, &right[k * columns + first..][..to.len()]);
        multiply::<P>(&left[..rows * depth], (depth, columns), read, out);
    }
    Ok(P::tensor(out, product_type(a, b), dims))
}

fn product_type(x: &Tensor, weights: &Tensor) -> ElementType {
    x.ty().widened_product(weights.ty()).unwrap_or(x.ty())
}

/// For each tap of the window in row-major order, and each output position, the input position that it reads.
/// The padding is the position after the last.
fn taps(window: &[WindowAxis], input: &[usize], output: &[usize]) -> Vec<Vec<usize>> {
    let (mut taps, mut plane) = (vec![vec![0]], 1);
    for ((axis, &size), &count) in window.iter().zip(input).zip(output) {
        let extend = |outer: &[usize], tap: usize| {
            let mut inner = vec![plane * size; outer.len() * count];
            for (&outer, inner) in
                outer.iter().zip(inner.chunks_exact_mut(count.max(1))).filter(|(outer, _)| **outer < plane)
            {
                let mut out = 0;
                while out < count {
                    let at = out * axis.stride + tap * axis.dilation;
                    if at >= axis.before && at - axis.before < size {
                        inner[out] = outer * size + at - axis.before;
                    }
                    out += 1;
                }
            }
            inner
        };
        taps = taps.iter().flat_map(|outer| (0..axis.size).map(|tap| extend(outer, tap))).collect();
        plane *= size;
    }
    taps
}

pub fn conv<P: Product>(inputs: &[Tensor], window: &[WindowAxis], groups: usize, dims: &[usize]) -> Tensor {
    let (x, w, padding) = (&inputs[0], &inputs[1], inputs.get(2).map(|value| P::widen(P::operands(value)[0])));
    let (channels, filters, padding) = (w.dims()[1], dims[1] / groups, padding.unwrap_or_default());
    let (plane, out_plane): (usize, usize) = (x.dims()[2..].iter().product(), dims[2..].iter().product());
    let (pixels, weights, taps) = (P::operands(x), P::operands(w), taps(window, &x.dims()[2..], &dims[2..]));
    let (depth, is_pointwise) = (channels * taps.len(), window.iter().all(|axis| *axis == WindowAxis::POINT));
    let mut out = vec![P::Result::default(); dims.iter().product()];
    if (channels, filters) == (1, 1) && groups > 1 {
        for (image, out) in out.chunks_exact_mut((groups * out_plane).max(1)).enumerate() {
            depthwise::<P>(&pixels[image * groups * plane..], (plane, padding), &weights, &taps, out);
        }
        return P::tensor(out, product_type(x, w), dims);
    }
    for (part, out) in out.chunks_exact_mut((filters * out_plane).max(1)).enumerate() {
        let read = |k: usize, first: usize, to: &mut [P::Sum]| {
            if is_pointwise {
                return widen_into::<P>(to, &pixels[(part * channels + k) * plane + first..][..to.len()]);
            }
            let source = &pixels[(part * channels + k / taps.len()) * plane..][..plane];
            let (places, len, mut i) = (&taps[k % taps.len()][first..][..to.len()], to.len(), 0);
            while i < len {
                to[i] = if places[i] < plane { P::widen(source[places[i]]) } else { padding };
                i += 1;
            }
        };
        multiply::<P>(&weights[part % groups * filters * depth..][..filters * depth], (depth, out_plane), read, out);
    }
    P::tensor(out, product_type(x, w), dims)
}

/// One image, with a channel in each lane.
fn depthwise<P: Product>(
    pixels: &[P::Operand],
    (plane, padding): (usize, P::Sum),
    weights: &[P::Operand],
    taps: &[Vec<usize>],
    out: &mut [P::Result],
) {
    let (count, out_plane) = (taps.len(), taps[0].len());
    let places: Vec<_> = (0..out_plane).flat_map(|at| taps.iter().map(move |tap| tap[at])).collect();
    let (mut image, mut filter) = (vec![[padding; LANES]; plane + 1], vec![[padding; LANES]; count]);
    let mut sums = vec![[P::Result::default(); LANES]; out_plane];
    for (number, out) in out.chunks_mut(LANES * out_plane).enumerate() {
        let (first, lanes) = (number * LANES, out.len() / out_plane);
        interleave::<P>(&mut image[..plane], &pixels[first * plane..][..lanes * plane]);
        interleave::<P>(&mut filter, &weights[first * count..][..lanes * count]);
        let (image, filter) = (&image[..], &filter[..]);
        with_wide_vectors(
            #[inline(always)]
            || {
                for (places, to) in places.chunks_exact(count).zip(&mut sums) {
                    let (mut sums, mut tap, mut lane) = ([P::Sum::default(); LANES], 0, 0);
                    while tap < count {
                        let (weight, seen) = (filter[tap], image[places[tap]]);
                        add_products!(sums, LANE => weight[LANE], seen[LANE]);
                        tap += 1;
                    }
                    while lane < LANES {
                        to[lane] = P::narrow(sums[lane]);
                        lane += 1;
                    }
                }
            },
        );
        for (lane, out) in out.chunks_exact_mut(out_plane).enumerate() {
            let (sums, mut at) = (&sums[..out_plane], 0);
            while at < out_plane {
                out[at] = sums[at][lane];
                at += 1;
            }
        }
    }
}

/// Puts each row of `from` in a lane.
fn interleave<P: Product>(to: &mut [[P::Sum; LANES]], from: &[P::Operand]) {
    let len = to.len();
    for (lane, row) in from.chunks_exact(len.max(1)).enumerate().take(LANES) {
        let mut at = 0;
        while at < len {
            to[at][lane] = P::widen(row[at]);
            at += 1;
        }
    }
}

pub fn pool<T: Number>(x: &Tensor, reduction: Reduction, window: &[WindowAxis], dims: &[usize]) -> Tensor {
    let (plane, out_plane): (usize, usize) = (x.dims()[2..].iter().product(), dims[2..].iter().product());
    let (pixels, taps) = (T::widen(x), taps(window, &x.dims()[2..], &dims[2..]));
    let mut out = vec![T::identity(reduction, x.ty()); dims.iter().product()];
    for (number, totals) in out.chunks_exact_mut(out_plane.max(1)).enumerate() {
        let source = &pixels[number * plane..][..plane];
        for tap in &taps {
            for (total, &at) in totals.iter_mut().zip(tap).filter(|(_, at)| **at < plane) {
                *total = total.combine(reduction, source[at]);
            }
        }
    }
    T::narrow(out, reduction.result(x.ty()), dims)
}
