//! The largest errors of the vectorised functions over all of `f32`, which `docs/numerics.md` states.

use crate::case::Case;
use crate::machines::Machine;
use crate::suite::{lower, sweep};
use modelc_ir::ElementType::{F32, F64};
use modelc_ir::{Graph, Tensor, Unary};
use modelc_passes::Options;

/// The size below which a result's error counts as absolute, for this argument.
type Floor = fn(f64) -> f64;

const NORMAL: Floor = |_| f32::MIN_POSITIVE.into();
/// Each with the bound of its relative error.
const FUNCTIONS: [(Unary, Floor, f64); 7] = [
    (Unary::Exp, NORMAL, 2e-7),
    (Unary::Log, NORMAL, 3e-7),
    (Unary::Tanh, NORMAL, 4e-7),
    (Unary::Erf, NORMAL, 4e-7),
    (Unary::Sigmoid, |_| 1e-30, 3e-7),
    (Unary::Silu, |_| 1e-29, 3e-7),
    (Unary::Gelu, |x| x.abs().max(NORMAL(x)), 3e-7),
];

/// Evenly spaced bit patterns, evenly spaced numbers where the functions bend, and the special values.
fn arguments() -> Vec<f32> {
    let count = 50_000 * sweep().unwrap_or(1) as u32;
    let patterns = (0..count).map(|n| f32::from_bits(n * ((u32::MAX / count - 1) | 1)));
    let even = |end: f32| (0..count / 2).map(move |n| end * (4.0 * n as f32 / count as f32 - 1.0));
    let specials =
        [0.0, f32::from_bits(1), f32::MIN_POSITIVE, 1.0, 88.72283, 88.72284, f32::MAX, f32::INFINITY, f32::NAN];
    patterns.chain(even(10.0)).chain(even(110.0)).chain(specials.into_iter().flat_map(|x| [x, -x])).collect()
}

fn all_functions(x: Tensor) -> (Graph, Vec<Tensor>) {
    let mut c = Case::new("accuracy", 0);
    let x = c.given(x);
    let outputs = FUNCTIONS.map(|(op, ..)| c.map([x], |[x]| x.unary(op)));
    (c.finish(outputs.into()), c.inputs)
}

#[test]
fn vectorised_functions_keep_their_error_bounds() {
    let (x, machine) = (arguments(), Machine::c());
    let (graph, inputs) = all_functions(Tensor::new([x.len()], x.clone()));
    let (exact, wide) = all_functions(Tensor::new([x.len()], x.iter().map(|&x| f64::from(x)).collect()));
    assert_eq!((inputs[0].ty(), wide[0].ty()), (F32, F64));
    let expected: Vec<Vec<f64>> = modelc_eval::run(&exact, &wide).unwrap().iter().map(Tensor::to_vec).collect();
    // Portable code has no fused multiply-add.
    let lowered = |&isa| lower(&graph, &Options { isas: vec![isa], ..Options::default() }).unwrap();
    let modules: Vec<_> = machine.isas.iter().map(lowered).collect();
    let programs = machine.harness.compile(&modules.iter().collect::<Vec<_>>()).unwrap();
    let mut all_within = true;
    for (isa, program) in machine.isas.iter().zip(programs) {
        let outputs = program.unwrap().run(&inputs).unwrap();
        for (((op, floor, bound), got), want) in FUNCTIONS.into_iter().zip(outputs).zip(&expected) {
            let error = |((&x, got), &want): ((&f32, f32), &f64)| {
                let same = got == want as f32 && got.is_infinite() || got.is_nan() && want.is_nan();
                (if same { 0.0 } else { ((f64::from(got) - want) / want.abs().max(floor(x.into()))).abs() }, x)
            };
            let errors = x.iter().zip(got.to_vec()).zip(want).map(error);
            let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            println!("{op:?} on {isa:?}: {worst:.2e} at {at:e}");
            all_within &= worst <= bound;
        }
    }
    assert!(all_within, "an error is over its bound");
}
