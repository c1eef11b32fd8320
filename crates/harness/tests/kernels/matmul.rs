//! Matrix products.

use crate::case::Case;
use modelc_ir::ElementType::F32;
use modelc_ir::{Op, ValueId, shape_of};

pub fn small(c: &mut Case) -> Vec<ValueId> {
    let (ty, batch) = (c.arithmetic_type(), c.sizes(0..=2, 4));
    let (rows, depth, columns) = (c.size(33), c.size(33), c.size(97));
    let left = [c.broadcastable(&batch), vec![rows, depth]].concat();
    let left = c.operand(ty, &left);
    let right_batch = c.broadcastable(&batch);
    let right_dims = [&right_batch[..], &[depth, columns]].concat();
    let right = match c.number % 3 {
        0 => c.weights(ty, &right_dims),
        1 => c.operand(ty, &right_dims),
        _ => {
            let turned = c.weights(ty, &[columns, depth]);
            let matrix = c.g.transpose(turned, &[1, 0]).unwrap();
            c.g.broadcast(matrix, shape_of(&right_dims)).unwrap()
        }
    };
    let y = c.op(Op::MatMul, &[left, right]);
    if c.one_in(4) {
        c.spoil_first_input();
    }
    vec![c.epilogue(y)]
}

/// The right operand does not stay in the cache, and the rows make several blocks.
pub fn beyond_the_cache(c: &mut Case) -> Vec<ValueId> {
    c.take_threads_in_turn();
    let (rows, depth, columns) = (c.within(90..=170), c.within(700..=900), c.within(71..=99));
    let left = c.input(F32, &[rows, depth]);
    let right =
        if c.number.is_multiple_of(2) { c.weights(F32, &[depth, columns]) } else { c.operand(F32, &[depth, columns]) };
    let y = c.op(Op::MatMul, &[left, right]);
    vec![c.epilogue(y)]
}

/// A residual stream, which each layer updates in place. One layer multiplies the very tensor that it adds to.
pub fn residual(c: &mut Case) -> Vec<ValueId> {
    let (rows, width) = (c.pick(&[1, 7, 25, 301]), c.pick(&[9, 33, 48]));
    let dense = |c: &mut Case, x| {
        let weights = c.weights(F32, &[width, width]);
        c.op(Op::MatMul, &[x, weights])
    };
    let x = c.input(F32, &[rows, width]);
    let stream = dense(c, x);
    let light = dense(c, x);
    let stream = c.map([stream], |[stream]| stream.tanh());
    let own = dense(c, stream);
    let stream = c.map([own, stream], |[own, stream]| own + stream);
    let normal = c.op(Op::Softmax { axis: 1 }, &[stream]);
    let heavy = dense(c, normal);
    let stream = c.map([heavy, stream], |[heavy, stream]| heavy.gelu() + stream);
    let update = dense(c, light);
    let stream = c.map([update, stream], |[update, stream]| update + stream);
    vec![dense(c, stream)]
}
