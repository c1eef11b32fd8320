//! Narrow and deferred constants, against the plain tensors that the primitives give.

use modelc_eval::{apply, fold, round_to_halves, round_to_levels};
use modelc_ir::ElementType::{BF16, F16, F32, I8};
use modelc_ir::{Formula, Levels, Narrow, Op, Tensor, shape_of};

fn floats(dims: &[usize]) -> Tensor {
    Tensor::from_fn(F32, dims, |at| ((at * 7919 % 1009) as f32 / 500.0 - 1.0).into())
}

fn applied(op: &Op, inputs: &[Tensor]) -> Tensor {
    apply(op, inputs).unwrap().remove(0)
}

fn slice(starts: &[usize], dims: &[usize]) -> Op {
    Op::Slice { starts: shape_of(starts), steps: vec![1; dims.len()], shape: shape_of(dims) }
}

/// As a whole, and in a piece that starts and ends inside blocks and bytes.
#[track_caller]
fn assert_same_numbers(got: &Tensor, want: &Tensor) {
    assert_eq!(got.plain(), *want);
    let (starts, lens): (Vec<_>, Vec<_>) = want.dims().iter().map(|dim| (dim / 3, dim.div_ceil(2))).unzip();
    let inner = slice(&starts, &lens);
    assert_eq!(applied(&inner, std::slice::from_ref(got)), applied(&inner, std::slice::from_ref(want)));
}

#[test]
fn nibbles_take_half_a_byte_and_widen_to_their_numbers() {
    let (dims, block, code) = ([5, 21, 7], [2, 8, 3], |at: usize| (at * 5 % 16) as i8 - 8);
    let (scales, zeros) = (floats(&[3, 3, 3]), Tensor::from_fn(F32, [3, 3, 3], |at| ((at % 5) as f32).into()));
    let levels = Levels::new(&Tensor::from_fn(I8, dims, |at| code(at).into()), scales.clone(), &zeros, &block);
    assert!(levels.bits() == 4 && !levels.codes().is_plain());
    let number = |at: usize| {
        let block = at / 147 / 2 * 9 + at / 7 % 21 / 8 * 3 + at % 7 / 3;
        ((f32::from(code(at)) - zeros.get(block).to_f64() as f32) * scales.get(block).to_f64() as f32).into()
    };
    let narrow = levels.into_floats();
    assert!(narrow.is_only_narrow());
    assert_same_numbers(&narrow, &Tensor::from_fn(F32, dims, number));
}

#[test]
fn folding_stores_no_large_result() {
    let scaled = Formula::build(|scope| scope.input(0, F32) * scope.input(1, F32)).unwrap();
    let steps = [
        (Op::Transpose { axes: vec![1, 0] }, None),
        (Op::Map { formula: scaled, shape: shape_of(&[131, 150]) }, Some(floats(&[150]))),
        (Op::Concat { axis: 1 }, Some(floats(&[131, 170]))),
        (Op::Reshape { shape: shape_of(&[1, 131, 1, 320]) }, None),
    ];
    let (mut deferred, mut plain) = (floats(&[150, 131]), floats(&[150, 131]));
    for (op, other) in steps {
        let inputs = |first: Tensor| Vec::from_iter([first].into_iter().chain(other.clone()));
        (deferred, plain) = (fold(&op, &inputs(deferred), true).unwrap().remove(0), applied(&op, &inputs(plain)));
        assert!(!deferred.is_plain(), "{op}");
        assert_same_numbers(&deferred, &plain);
    }
}

#[test]
fn a_scaled_weight_stays_narrow_and_keeps_its_own_rounding() {
    let formula = Formula::build(|scope| scope.input(0, F32) / scope.input(1, F32)).unwrap();
    let op = Op::Map { formula, shape: shape_of(&[128, 150]) };
    let inputs = [round_to_levels(&floats(&[128, 150]), 4, 0..1, 32).unwrap(), floats(&[150]).along(0, 1..2)];
    let folded = fold(&op, &inputs, false).unwrap().remove(0);
    assert!(!folded.is_plain() && folded.narrow().map(Narrow::bits) == Some(4));
    assert_same_numbers(&folded, &applied(&op, &inputs));
}

#[test]
fn products_and_gathers_read_narrow_weights_in_pieces() {
    let (given, x, ids) = (floats(&[300, 1001]), floats(&[2, 3, 300]), Tensor::new([1, 3], vec![7i64, -1, 0]));
    let forms = [round_to_levels(&given, 4, 0..1, 32), round_to_halves(&given, F16), round_to_halves(&given, BF16)];
    for weights in forms.map(Option::unwrap) {
        assert!(weights.is_only_narrow() && weights.cuts(1, 1).count() > 1);
        let (plain, gather) = (weights.plain(), Op::Gather { axis: 0 });
        assert!(plain.iter().zip(given.iter()).all(|(near, exact)| (near.to_f64() - exact.to_f64()).abs() < 0.2));
        // A stack of matrices is multiplied whole.
        let whole = applied(&Op::MatMul, &[x.clone(), plain.reshaped([1, 300, 1001]).unwrap()]);
        assert_eq!(applied(&Op::MatMul, &[x.clone(), weights.clone()]), whole);
        assert_eq!(applied(&gather, &[weights, ids.clone()]), applied(&gather, &[plain, ids.clone()]));
    }
}
