//! Random networks, for what goes wrong only where kernels meet: in layouts, shared bags and the arena.

use crate::case::Case;
use crate::convolution::{convolve, same};
use modelc_ir::ElementType::{F32, I32};
use modelc_ir::{Op, Reduction, ValueId, shape_of};

pub fn tangled(c: &mut Case) -> Vec<ValueId> {
    // The large ones are divided among threads. Empty tensors come from slices.
    let dims = if c.number.is_multiple_of(4) { [1, 18, 48, 48] } else { [c.within(1..=2), 6, c.size(6), 6] };
    let most = 3 * dims.iter().product::<usize>();
    let mut values = vec![c.operand(F32, &dims)];
    for _ in 0..c.within(6..=14) {
        let x = if c.one_in(4) { c.pick(&values) } else { values[values.len() - 1] };
        let next = grow(c, x, &values);
        values.extend(Some(next).filter(|&next| c.g[next].elements() <= most));
    }
    vec![values[values.len() - 1], c.pick(&values)]
}

/// A gate, a projection, a transposed convolution, waves and powers in an epilogue, and a head of few filters.
pub fn large_images(c: &mut Case) -> Vec<ValueId> {
    c.options.optimize = modelc_passes::Optimize::Speed;
    let (images, height, width, rows) = (c.within(1..=2), c.within(17..=21), c.within(17..=21), c.within(2..=3));
    let (x, gate, point) = (c.operand(F32, &[images, 19, height, width]), c.input(F32, &[19, 1, 1]), [same(1, 1); 2]);
    let x = c.map([x, gate], |[x, gate]| x * gate);
    let x = convolve(c, x, 18, &point, 1);
    let x = c.map([x], |[x]| x.sin() + (x.cos() + 2.0).pow(0.3));
    let (x, bias) = (convolve(c, x, rows * 16, &point, 1), c.weights(F32, &[rows * 16, 1, 1]));
    let x = c.map([x, bias], |[x, bias]| (x + bias) * 0.1);
    let x = c.g.reshape(x, shape_of(&[images, rows, 2, 8, height, width])).unwrap();
    let x = c.g.transpose(x, &[0, 3, 4, 1, 5, 2]).unwrap();
    let x = c.g.reshape(x, shape_of(&[images, 8, rows * height, 2 * width])).unwrap();
    let y = convolve(c, x, 3, &point, 1);
    vec![c.map([y], |[y]| (y + 0.5).sigmoid())]
}

fn grow(c: &mut Case, x: ValueId, earlier: &[ValueId]) -> ValueId {
    let dims = c.dims(x);
    let axis = c.within(0..=3);
    let fitting: Vec<_> = earlier.iter().copied().filter(|&y| c.g.common_shape(&[x, y]).is_ok()).collect();
    let other = c.pick(&fitting);
    match c.within(0..=16) {
        0..=2 => c.map([x, other], |[x, other]| x.tanh() + other),
        3 => {
            let order = c.order(4);
            c.g.transpose(x, &order).unwrap()
        }
        4 => c.g.reshape(x, shape_of(&[dims[0], dims[2], dims[1], dims[3]])).unwrap(),
        5 => c.g.slice(x, axis, dims[axis] - 1, dims[axis], -1).unwrap(),
        6 => {
            let cut = c.within(0..=dims[axis] - 1);
            let (head, tail) = (c.g.slice(x, axis, 0usize, cut, 1), c.g.slice(x, axis, cut, dims[axis] - cut, 1));
            let head = c.map([head.unwrap()], |[head]| head.sigmoid());
            c.op(Op::Concat { axis }, &[tail.unwrap(), head])
        }
        7 if c.dims(other) == dims => c.op(Op::Concat { axis }, &[other, x]),
        7 | 8 => c.op(Op::Softmax { axis }, &[x]),
        9 => {
            let reduction = c.pick(&[Reduction::Max, Reduction::Min]);
            let extreme = c.g.reduce(x, reduction, &[axis]).unwrap();
            c.map([x, extreme], |[x, extreme]| x - extreme * 0.5)
        }
        10 | 11 => {
            let (size, groups) = (c.pick(&[1, 3]), c.pick(&[1, dims[1]]));
            let y = convolve(c, x, dims[1], &[same(size, 1); 2], groups);
            c.map([y], |[y]| y * 0.25)
        }
        12 => c.op(Op::Pool { reduction: Reduction::Max, window: vec![same(3, 1); 2] }, &[x]),
        13 => {
            let weights = c.weights(F32, &[dims[3]; 2]);
            let y = c.op(Op::MatMul, &[x, weights]);
            c.map([y, x], |[y, x]| y * 0.25 + x)
        }
        14 => {
            // Integers of a float's size may take over its bag.
            let counts = c
                .g
                .generate(shape_of(&dims), &[x], |scope, x| x[0].less(1e9).cast(I32) + scope.position(axis).cast(I32));
            let running = c.op(Op::Scan { reduction: Reduction::Max, axis }, &[counts.unwrap()]);
            c.map([running, other], |[running, other]| running.cast(F32) * 0.1 + other)
        }
        15 => {
            let [before, after] =
                [(); 2].map(|_| (0..4).map(|n| if n == axis { c.within(0..=2) } else { 0 }).collect());
            let value = c.pick(&[0.0f32, 0.5]);
            let value = c.g.scalar(value);
            c.op(Op::Pad { before, after }, &[x, value])
        }
        _ => c.op(Op::Normalize { axis, centred: true, epsilon: 0.1f64.to_bits() }, &[x]),
    }
}
