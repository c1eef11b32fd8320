//! The largest errors of the vectorised functions over all of `f32`, which `docs/numerics.md` states.

use crate::case::Case;
use crate::machines::Machine;
use crate::suite::{lower, sweep};
use modelc_ir::ElementType::{F32, F64};
use modelc_ir::{Graph, Tensor, Unary};
use modelc_loops::Isa;
use modelc_passes::Options;

/// The size below which a result's error counts as absolute, for this argument.
type Floor = fn(f64) -> f64;

const NORMAL: Floor = |_| f32::MIN_POSITIVE.into();
/// Each with the bound of its relative error. None stands for the power.
const FUNCTIONS: [(Option<Unary>, Floor, f64); 10] = [
    (Some(Unary::Exp), NORMAL, 2e-7),
    (Some(Unary::Log), NORMAL, 3e-7),
    (Some(Unary::Tanh), NORMAL, 4e-7),
    (Some(Unary::Erf), NORMAL, 4e-7),
    (Some(Unary::Sigmoid), |_| 1e-30, 3e-7),
    (Some(Unary::Silu), |_| 1e-29, 3e-7),
    (Some(Unary::Gelu), |x| x.abs().max(NORMAL(x)), 3e-7),
    (Some(Unary::Sin), NORMAL, 3e-7),
    (Some(Unary::Cos), NORMAL, 3e-7),
    (None, NORMAL, 4e-7),
];

/// Evenly spaced bit patterns, evenly spaced numbers where the functions bend, and the special values.
fn arguments() -> Vec<f32> {
    let count = 50_000 * sweep().unwrap_or(1) as u32;
    let patterns = (0..count).map(|n| f32::from_bits(n * ((u32::MAX / count - 1) | 1)));
    let even = |end: f32| (0..count / 2).map(move |n| end * (4.0 * n as f32 / count as f32 - 1.0));
    let specials =
        [0.0, f32::from_bits(1), f32::MIN_POSITIVE, 1.0, 88.72283, 88.72284, f32::MAX, f32::INFINITY, f32::NAN];
    let spread = patterns.chain(even(10.0)).chain(even(110.0)).chain(near_quarter_turns());
    spread.chain(specials.into_iter().flat_map(|x| [x, -x])).collect()
}

/// Those for which all but the last bits cancel, on both sides of where the library takes over.
fn near_quarter_turns() -> impl Iterator<Item = f32> {
    (1..40_000).map(|n| (f64::from(n) * std::f64::consts::FRAC_PI_2) as f32)
}

/// For each base: one that gives a result anywhere in range, one as models have them, or a whole one.
fn exponents(bases: &[f32]) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut exponent = |base: &f32| match (random.usize(..4), 2.0 * random.f32() - 1.0) {
        // Libraries differ on a signalling NaN to the power of zero.
        _ if base.is_nan() => 1.0,
        (0 | 1, share) => 152.0 * share / base.abs().log2(),
        (2, share) => 4.0 * share,
        (_, share) => (20.0 * share).round(),
    };
    bases.iter().map(&mut exponent).collect()
}

fn all_functions(inputs: [Tensor; 2]) -> (Graph, Vec<Tensor>) {
    let mut c = Case::new("accuracy", 0);
    let [x, y] = inputs.map(|input| c.given(input));
    let outputs = FUNCTIONS.map(|(op, ..)| c.map([x, y], |[x, y]| op.map_or_else(|| x.pow(y), |op| x.unary(op))));
    (c.finish(outputs.into()), c.inputs)
}

/// The outputs on each instruction set, and where there is AVX2, on that without its fused multiply-add.
fn results(graph: &Graph, inputs: &[Tensor]) -> Vec<(String, Vec<Tensor>)> {
    let mut unfused = Machine::c();
    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/unfused.h");
    unfused.harness.toolchain.flags.extend(["-ffp-contract=off", "-include", header].map(String::from));
    unfused.isas.retain(|&isa| isa == Isa::Avx2);
    let mut results = Vec::new();
    for (machine, note) in [(Machine::c(), ""), (unfused, ", unfused")].iter().filter(|(own, _)| !own.isas.is_empty()) {
        let lowered = |&isa| lower(graph, &Options { isas: vec![isa], ..Options::default() }).unwrap();
        let modules: Vec<_> = machine.isas.iter().map(lowered).collect();
        let programs = machine.harness.compile(&modules.iter().collect::<Vec<_>>()).unwrap();
        for (isa, program) in machine.isas.iter().zip(programs) {
            results.push((format!("{isa:?}{note}"), program.unwrap().run(inputs).unwrap()));
        }
    }
    results
}

#[test]
fn vectorised_functions_keep_their_error_bounds() {
    let x = arguments();
    let operands = [x.clone(), exponents(&x)];
    let (graph, inputs) = all_functions(operands.clone().map(|x| Tensor::new([x.len()], x)));
    let (exact, wide) = all_functions(operands.map(|x| Tensor::new([x.len()], x.into_iter().map(f64::from).collect())));
    assert_eq!((inputs[0].ty(), wide[0].ty()), (F32, F64));
    let expected: Vec<Vec<f64>> = modelc_eval::run(&exact, &wide).unwrap().iter().map(Tensor::to_vec).collect();
    let mut all_within = true;
    for (isa, outputs) in results(&graph, &inputs) {
        for (((op, floor, bound), got), want) in FUNCTIONS.into_iter().zip(outputs).zip(&expected) {
            let error = |((&x, got), &want): ((&f32, f32), &f64)| {
                let same = got == want as f32 && got.is_infinite() || got.is_nan() && want.is_nan();
                (if same { 0.0 } else { ((f64::from(got) - want) / want.abs().max(floor(x.into()))).abs() }, x)
            };
            let errors = x.iter().zip(got.to_vec()).zip(want).map(error);
            let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            println!("{} on {isa}: {worst:.2e} at {at:e}", op.map_or("Pow".into(), |op| format!("{op:?}")));
            all_within &= worst <= bound;
        }
    }
    assert!(all_within, "an error is over its bound");
}

#[test]
fn whole_powers_of_whole_numbers_are_exact() {
    let pairs = (-40..=40i32).flat_map(|base| (0..24).filter_map(move |n| Some((base, n, base.checked_pow(n)?))));
    let pairs: Vec<_> = pairs.filter(|(.., power)| power.unsigned_abs() <= 1 << 24).collect();
    let mut c = Case::new("whole_powers", 0);
    let x = c.given(Tensor::new([pairs.len()], pairs.iter().map(|pair| pair.0 as f32).collect()));
    let y = c.given(Tensor::new([pairs.len()], pairs.iter().map(|pair| pair.1 as f32).collect()));
    let power = c.map([x, y], |[x, y]| x.pow(y));
    for (isa, outputs) in results(&c.finish(vec![power]), &c.inputs) {
        assert_eq!(outputs[0].to_vec::<f32>(), Vec::from_iter(pairs.iter().map(|pair| pair.2 as f32)), "{isa}");
    }
}
