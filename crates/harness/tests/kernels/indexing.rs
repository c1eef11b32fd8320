//! Kernels and views that move data: gathers, scatters, concatenations and pads.

use crate::case::Case;
use crate::convolution::{convolve, same};
use modelc_ir::ElementType::{self, F32, I32, I64};
use modelc_ir::{Op, Reduction, Scalar, Tensor, ValueId};

/// With `fails`, one is just outside the range, or far outside.
fn indices(c: &mut Case, ty: ElementType, dims: &[usize], count: usize, fails: bool) -> ValueId {
    let count = count as i128;
    let outside = c.pick(&[count, -count - 1, ty.lowest().to_i128(), ty.highest().to_i128()]);
    let faulty = fails.then(|| c.random.usize(..dims.iter().product::<usize>()));
    let index = |n| Scalar::from_i128(ty, if Some(n) == faulty { outside } else { c.random.i128(-count..count) });
    let tensor = Tensor::from_fn(ty, dims, index);
    c.given(tensor)
}

pub fn gathers_and_scatters(c: &mut Case) -> Vec<ValueId> {
    let (ty, dims, pick_dims) = (c.any_type(), c.sizes(1..=3, 600), c.sizes(0..=2, 17));
    let data = if c.one_in(3) { c.weights(ty, &dims) } else { c.operand(ty, &dims) };
    let (axis, index_type, rows) = (c.within(0..=dims.len() - 1), c.pick(&[I32, I64]), c.size(9));
    let picks = indices(c, index_type, &pick_dims, dims[axis], c.number % 8 == 3);
    let gathered = c.op(Op::Gather { axis }, &[data, picks]);
    let targets = indices(c, I64, &[rows], dims[0], c.number % 8 == 7);
    let updates = c.operand(ty, &[&[rows], &dims[1..]].concat());
    let reduction = c.pick(&[None, Some(Reduction::Sum), Some(Reduction::Max), Some(Reduction::Product)]);
    let scatter = Op::Scatter { reduction: reduction.filter(|_| ty.is_arithmetic()) };
    let once = c.op(scatter.clone(), &[data, targets, updates]);
    let twice = c.op(scatter, &[once, targets, updates]);
    vec![if ty.is_arithmetic() { c.epilogue(gathered) } else { gathered }, twice]
}

/// Kernels write straight into joined and padded tensors, whose parts others still read.
pub fn joins(c: &mut Case) -> Vec<ValueId> {
    let dims = [c.within(1..=2), c.size(9), c.size(6), c.size(9)];
    let x = c.operand(F32, &dims);
    let convolved = convolve(c, x, dims[1], &[same(3, 1); 2], 1);
    let mapped = c.map([convolved, x], |[convolved, x]| convolved * x);
    let axis = c.number % 4;
    let shares = c.op(Op::Softmax { axis }, &[mapped]);
    let inner = c.op(Op::Concat { axis }, &[convolved, shares]);
    let joined = c.op(Op::Concat { axis }, &[mapped, x, inner, mapped]);
    let [before, after] = [(); 2].map(|_| (0..4).map(|_| c.pick(&[0, 0, 1, 2])).collect());
    let value = c.input(F32, &[]);
    let padded = c.op(Op::Pad { before, after }, &[joined, value]);
    let last = match c.within(0..=2) {
        0 => convolve(c, padded, 5, &[same(1, 1); 2], 1),
        1 => c.map([padded], |[padded]| padded.abs()),
        _ => padded,
    };
    let flat = c.g.reshape(convolved, modelc_ir::shape_of(&[dims[0] * dims[1], dims[2] * dims[3]])).unwrap();
    vec![c.epilogue(last), c.g.reduce(flat, Reduction::Sum, &[1]).unwrap()]
}
