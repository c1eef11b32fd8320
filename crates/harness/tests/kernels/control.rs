//! Branches and loops, and the memory of what they carry.

use crate::case::Case;
use modelc_ir::ElementType::{Bool, F32, I64};
use modelc_ir::{Loop, Op, Tensor, Trips, ValueId, shape_of};

/// One side computes both results from a common product. The other gives back its operands, swapped.
fn branch(c: &mut Case, condition: ValueId, [a, b]: [ValueId; 2]) -> Vec<ValueId> {
    c.g.open_block();
    let product = c.op(Op::MatMul, &[a, b]);
    let bounded = c.map([product], |[product]| product.tanh());
    let turned = c.g.transpose(bounded, &[1, 0]).unwrap();
    let yes = c.g.close_block(vec![turned, bounded]);
    c.g.open_block();
    let no = c.g.close_block(vec![b, a]);
    c.g.node(Op::If, &[condition], None, vec![yes, no]).unwrap()
}

pub fn branches_and_loops(c: &mut Case) -> Vec<ValueId> {
    let (size, trips) = (c.size(9), c.within(2..=5));
    let square = [size; 2];
    let [first, second, third, outer] = [(); 4].map(|_| c.operand(F32, &square));
    // It is computed before the loop, and must outlive every trip.
    let outer = c.op(Op::Softmax { axis: 0 }, &[outer]);
    let rows = c.operand(F32, &[trips, size, size]);
    let (count, flag) = (c.pick(&[-1i64, 0, 1, 4, 4, 5]), c.one_in(2));
    let (count, flag, go) =
        (c.given(Tensor::scalar(count)), c.given(Tensor::scalar(flag)), c.given(Tensor::scalar(true)));
    let first = branch(c, flag, [first, second])[0];
    let (spec, inputs) = match c.number % 3 {
        0 => (Loop { trips: Trips::Fixed(trips), carried: 3, conditional: false }, vec![first, second, third, rows]),
        1 => (Loop { trips: Trips::Input, carried: 3, conditional: false }, vec![count, first, second, third]),
        _ => (Loop { trips: Trips::Fixed(9), carried: 4, conditional: true }, vec![go, first, second, third]),
    };
    let scans = c.number.is_multiple_of(3);
    c.g.open_block();
    let trip = c.g.param(I64, Vec::new()).unwrap();
    let mut results = Vec::new();
    if spec.conditional {
        c.g.param(Bool, Vec::new()).unwrap();
        results.push(c.map([trip], |[trip]| trip.less(trips as i64)));
    }
    let [a, b, d] = [(); 3].map(|_| c.g.param(F32, shape_of(&square)).unwrap());
    let row = if scans { c.g.param(F32, shape_of(&square)).unwrap() } else { outer };
    let mixed = c.map([a, row, outer, trip], |[a, row, outer, trip]| a * row + outer + trip.cast(F32) * 0.1);
    let odd = c.map([trip], |[trip]| trip.binary(modelc_ir::Binary::Rem, 2i64).equals(1i64));
    let chosen = branch(c, odd, [mixed, d]);
    let late = c.op(Op::Softmax { axis: 1 }, &[chosen[1]]);
    let next = c.map([late, chosen[0]], |[late, chosen]| late - chosen);
    let turned = c.g.transpose(a, &[1, 0]).unwrap();
    results.extend(c.pick(&[[b, next, turned], [b, a, next], [next, next, b], [turned, d, next]]));
    if scans {
        results.extend([mixed, next, turned]);
    }
    let body = c.g.close_block(results);
    let outputs = c.g.node(Op::Loop(spec), &inputs, None, vec![body]).unwrap();
    // What is read after the loop lies in the arena, where other tensors compete for its place.
    let finish = |y: ValueId| if c.g[y].ty == F32 && !c.one_in(3) { c.map([y], |[y]| y * 3.0) } else { y };
    outputs.into_iter().map(finish).collect()
}
