//! Kernels that work along lines: reductions, softmax and norms, running totals and sorting.

use crate::case::Case;
use modelc_ir::ElementType::{F32, F64, I8, I16, U8, U64};
use modelc_ir::{Op, Reduction, ValueId};

const REDUCTIONS: [Reduction; 4] = [Reduction::Sum, Reduction::Max, Reduction::Min, Reduction::Product];

/// Every fourth has a line that is summed in blocks, or enough lines to share among threads.
fn some_dims(c: &mut Case) -> Vec<usize> {
    match c.number % 8 {
        0 => vec![2, c.within(66_000..=67_000)],
        4 => vec![c.within(4_200..=4_300), c.within(17..=33)],
        _ => c.sizes(1..=4, 4000),
    }
}

pub fn reductions(c: &mut Case) -> Vec<ValueId> {
    let dims = some_dims(c);
    let ty = if c.one_in(6) { c.pick(&[I8, U8, I16, U64]) } else { c.arithmetic_type() };
    let x = c.operand(ty, &dims);
    if c.one_in(3) {
        c.spoil_first_input();
    }
    let longest = (0..dims.len()).max_by_key(|&axis| dims[axis]).unwrap();
    let reduce = |number: usize| {
        let axes: Vec<_> = (0..dims.len()).filter(|_| c.one_in(2)).collect();
        let (reduction, axes) = if number == 0 { (Reduction::Sum, vec![longest]) } else { (c.pick(&REDUCTIONS), axes) };
        let y = c.g.reduce(x, reduction, &axes).unwrap();
        c.epilogue(y)
    };
    (0..2).map(reduce).collect()
}

/// One after the other, so that the second may work in place.
pub fn normalizations(c: &mut Case) -> Vec<ValueId> {
    let (dims, ty) = (some_dims(c), c.pick(&[F32, F32, F32, F64]));
    let x = c.operand(ty, &dims);
    if c.one_in(4) {
        c.spoil_first_input();
    }
    let [first, second, third] = [(); 3].map(|_| c.within(0..=dims.len() - 1));
    let norm = Op::Normalize { axis: first, centred: c.number % 3 != 1, epsilon: 1e-2f64.to_bits() };
    let normal = c.op(norm, &[x]);
    let shares = c.op(Op::Softmax { axis: second }, &[normal]);
    let direct = c.op(Op::Softmax { axis: third }, &[x]);
    let scale = dims[second] as f64;
    let scaled = c.map([shares], |[shares]| shares * scale);
    vec![c.g.reduce(scaled, Reduction::Max, &[first]).unwrap(), c.epilogue(direct)]
}

/// Integers have many ties.
pub fn orderings(c: &mut Case) -> Vec<ValueId> {
    let (dims, ty) = (c.sizes(1..=3, 600), if c.one_in(6) { U8 } else { c.arithmetic_type() });
    let (x, axis) = (c.operand(ty, &dims), c.within(0..=dims.len() - 1));
    c.spoil_first_input();
    let running = Op::Scan { reduction: c.pick(&REDUCTIONS), axis };
    let running = c.op(running, &[x]);
    let extreme = Op::ArgExtreme { axis, greatest: c.one_in(2), last_of_ties: c.one_in(2) };
    let top = Op::TopK { k: c.size(dims[dims.len() - 1]), greatest: c.one_in(2) };
    [vec![c.epilogue(running), c.op(extreme, &[x])], c.g.node(top, &[x], None, Vec::new()).unwrap()].concat()
}
