//! The multiplies that only some processors have: those for many rows of bytes, and for `BF16`.

use crate::machines::Machine;
use crate::narrow;
use crate::suite::{self, Family, Trial};
use modelc_ir::ElementType::{BF16, F32};
use modelc_ir::{Builder, Op, Tensor, shape_of};
use modelc_loops::Isa;
use modelc_passes::Options;

const BYTES: [Family; 3] = [
    Family { name: "unpacked_products", count: 3, build: narrow::integer_unpacked_products },
    Family { name: "unpacked_half_scales", count: 4, build: narrow::integer_unpacked_half_scales },
    Family { name: "integer_rounded_convolutions", count: 1, build: narrow::integer_rounded_convolutions },
];
const HALVES: Family = Family { name: "bf16_products", count: 4, build: narrow::bf16_products };

fn trials(families: &[Family]) -> Vec<Trial> {
    families.iter().flat_map(Family::trials).collect()
}

/// Multiplies by the identity, which leaves only the rounding of the activations.
fn rounds_to_nearest_even(machine: &Machine, isa: Isa) {
    let [rows, depth] = [17, 32];
    let step = 2f32.powi(-8);
    let given = [1.0 + step, 1.0 + 3.0 * step, -1.0 - 1.25 * step, 3.0, 1.0 + 0.75 * step];
    let rounded = [1.0, 1.0 + 4.0 * step, -1.0 - 2.0 * step, 3.0, 1.0];
    let [x, want] = [given, rounded].map(|values| Tensor::from_fn(F32, [rows, depth], |n| values[n % 5].into()));
    let identity = Tensor::from_fn(F32, [depth, depth], |n| f32::from(n / depth == n % depth).into());
    let mut g = Builder::default();
    let left = g.param(F32, shape_of(x.dims())).unwrap();
    let right = g.constant(modelc_eval::round_to_halves(&identity, BF16).unwrap());
    let y = g.op(Op::MatMul, &[left, right]).unwrap();
    let graph = g.finish(vec![y], vec!["x".into()], vec!["y".into()], Vec::new());
    for (may_round, want) in [(true, &want), (false, &x)] {
        let mut options = Options { isas: vec![isa], ..Options::default() };
        options.narrowing.may_round_to_bf16 = may_round;
        let module = suite::lower(&graph, &options).unwrap();
        let program = machine.harness.compile(&[&module]).unwrap().remove(0).unwrap();
        assert_eq!(program.run(std::slice::from_ref(&x)).unwrap()[0].to_vec::<f32>(), want.to_vec::<f32>());
    }
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn sdot_on_unpacked_weights() {
    suite::check(&trials(&BYTES), &[Machine::emulated_neon("qemu-aarch64 -cpu neoverse-n1")]);
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn i8mm_and_bfdot() {
    let machines = [Machine::emulated_neon("qemu-aarch64 -cpu max")];
    suite::check(&Vec::from_iter(trials(&BYTES).into_iter().chain(HALVES.trials())), &machines);
    rounds_to_nearest_even(&machines[0], Isa::Neon);
}

#[test]
#[ignore = "needs AVX2 and SIMDe"]
fn avx512_bf16() {
    let machines = [Machine::emulated_avx512()];
    suite::check(&HALVES.trials(), &machines);
    rounds_to_nearest_even(&machines[0], Isa::Avx512);
}
