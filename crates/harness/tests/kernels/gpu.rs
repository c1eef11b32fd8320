//! The GPU's generators and library calls, run on the CPU by the stand-in. Its init holds each way of a large product
//! to the first, and the run holds the winner to the interpreter.

use crate::case::Case;
use crate::machines::Machine;
use crate::suite::{self, Family};
use modelc_ir::ElementType::F32;
use modelc_ir::{Op, ValueId, WindowAxis};

const LARGE: [Family; 3] = [
    Family { name: "timed_convolutions", count: 12, build: timed_convolutions },
    Family { name: "timed_matrices", count: 12, build: timed_matrices },
    Family { name: "long_attention", count: 2, build: long_attention },
];

/// What a library fuses, in turn, or any other epilogue.
fn finished(case: &mut Case, y: ValueId, bias_dims: &[usize]) -> ValueId {
    let (bias, dims) = (case.weights(F32, bias_dims), case.dims(y));
    let residual = |case: &mut Case| {
        // It is computed, so that the result may take its place.
        let order = if bias_dims.len() > 1 {
            [&[0], &Vec::from_iter(2..dims.len())[..], &[1]].concat()
        } else {
            (0..dims.len()).collect()
        };
        let given = case.stored_in_order(F32, &dims, &order);
        case.op(Op::Softmax { axis: order[order.len() - 1] }, &[given])
    };
    match case.number % 6 {
        0 => y,
        1 => case.map([y, bias], |[y, bias]| y + bias),
        2 => case.map([y, bias], |[y, bias]| (y + bias).max(0.0)),
        3 => {
            let residual = residual(case);
            case.map([y, bias, residual], |[y, bias, residual]| (y + bias + residual).max(0.0))
        }
        4 => {
            let residual = residual(case);
            case.map([y, residual], |[y, residual]| residual + y)
        }
        _ => case.epilogue(y),
    }
}

fn timed_convolutions(case: &mut Case) -> Vec<ValueId> {
    let (is_pointwise, axes) = ((case.number / 6).is_multiple_of(2), case.pick(&[1, 2, 2, 2, 3]));
    let (groups, batch) = (if is_pointwise { 1 } else { case.pick(&[1, 1, 2]) }, case.pick(&[1, 1, 2]));
    let (channels, filters) = (case.pick(&[6, 24, 32, 33]), groups * case.pick(&[20, 32, 33]));
    let axis = |case: &mut Case| {
        let (size, before) = (case.pick(&[2, 3, 3]), case.within(0..=1));
        let after = if case.one_in(4) { 1 - before } else { before };
        WindowAxis { size, stride: case.pick(&[1, 1, 2]), dilation: case.pick(&[1, 1, 2]), before, after }
    };
    let window: Vec<_> = (0..axes).map(|_| if is_pointwise { WindowAxis::POINT } else { axis(case) }).collect();
    let taps: Vec<_> = window.iter().map(|axis| axis.size).collect();
    let results = (1 << 18) as f64 / (batch * filters * channels * taps.iter().product::<usize>()) as f64;
    let side = results.powf(1.0 / axes as f64).ceil() as usize;
    let image = window.iter().enumerate().map(|(n, axis)| (side + n - 1) * axis.stride + axis.reach());
    let dims: Vec<_> = [batch, groups * channels].into_iter().chain(image).collect();
    let x = match case.one_in(6) {
        true => case.operand(F32, &dims),
        false => case.stored_in_order(F32, &dims, &[&[0], &Vec::from_iter(2..dims.len())[..], &[1]].concat()),
    };
    let w = case.weights(F32, &[&[filters, channels], &taps[..]].concat());
    let y = case.op(Op::Conv { window, groups }, &[x, w]);
    vec![finished(case, y, &[vec![filters], vec![1; axes]].concat())]
}

fn timed_matrices(case: &mut Case) -> Vec<ValueId> {
    let (batch, rows, columns) = (case.pick(&[1, 1, 3]), case.pick(&[1, 7, 33, 64]), case.pick(&[1, 40, 65, 128]));
    let depth = (1usize << 18).div_ceil(batch * rows * columns).next_multiple_of(case.pick(&[1, 4, 32]));
    let (x, w) = match case.number / 6 % 2 {
        0 => (case.input(F32, &[batch, rows, depth]), case.weights(F32, &[depth, columns])),
        _ => {
            let own = if case.one_in(4) { 1 } else { batch };
            (case.operand(F32, &[own, rows, depth]), case.operand(F32, &[batch, depth, columns]))
        }
    };
    let y = case.op(Op::MatMul, &[x, w]);
    vec![finished(case, y, &[columns])]
}

/// Its scores are too many for shared memory.
fn long_attention(case: &mut Case) -> Vec<ValueId> {
    let (queries, keys, depth) = [(5, 2100, 8), (1, 8300, 3)][case.number % 2];
    let (q, v) = (case.input(F32, &[2, queries, depth]), case.input(F32, &[2, keys, 5]));
    let k = case.stored_in_order(F32, &[2, depth, keys], &[0, 2, 1]);
    let scores = case.op(Op::MatMul, &[q, k]);
    let weights = case.op(Op::Softmax { axis: 2 }, &[scores]);
    vec![case.op(Op::MatMul, &[weights, v])]
}

/// The other families test what only processors have: bands, budgets, panels, Winograd and rounded activations.
fn shared() -> impl Iterator<Item = &'static Family> {
    let others = ["beyond_the_cache", "winograd", "divided", "chains", "streams", "residual_bytes", "integer_streams"];
    let rounds = |name: &str| name.starts_with("integer_rounded") || name.starts_with("integer_half_scale");
    crate::FAMILIES.iter().filter(move |family| !others.contains(&family.name) && !rounds(family.name))
}

#[test]
fn some_cases_run_on_the_stand_in() {
    let trials: Vec<_> = shared().step_by(3).flat_map(Family::share).collect();
    suite::check(&trials, &[Machine::cuda_stand_in(None)]);
}

#[test]
#[ignore = "slow"]
fn all_cases_run_on_the_stand_in() {
    suite::check(&Vec::from_iter(shared().flat_map(Family::trials)), &[Machine::cuda_stand_in(None)]);
}

#[test]
#[ignore = "slow"]
fn libraries_that_win_get_the_right_operands() {
    suite::check(&Vec::from_iter(LARGE.iter().flat_map(Family::trials)), &[Machine::cuda_stand_in(Some("libraries"))]);
}
