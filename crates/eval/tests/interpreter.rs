//! The interpreter's corner cases, against values worked out from the primitives' definitions.

use modelc_eval::{Error, Folder, Tolerance, apply, compare, parameters, run};
use modelc_ir::{
    Binary, Builder, ElementType, Formula, Loop, Op, Reduction, Scalar, Tensor, Trips, WindowAxis, shape_of,
};

fn list<T: modelc_ir::Element>(values: &[T]) -> Tensor {
    Tensor::new([values.len()], values.to_vec())
}

fn binary(op: Binary, a: Tensor, b: Tensor) -> Result<Tensor, Error> {
    let formula = Formula::build(|scope| scope.input(0, a.ty()).binary(op, scope.input(1, b.ty()))).unwrap();
    Ok(apply(&Op::Map { formula, shape: shape_of(a.dims()) }, &[a, b])?.remove(0))
}

#[test]
fn integer_arithmetic_is_defined_everywhere() {
    type Row = [i8; 4];
    let cases: [(Binary, Row, Row, Row); 5] = [
        (Binary::Div, [-7, 7, -128, 5], [2, -2, -1, 0], [-3, -3, -128, 0]),
        (Binary::Rem, [-7, 7, -128, 5], [2, -2, -1, 0], [-1, 1, 0, 0]),
        (Binary::Pow, [3, -1, 2, 0], [5, -3, -1, 0], [-13, -1, 0, 1]),
        (Binary::Shl, [1, 1, 1, -1], [7, 8, -1, 1], [-128, 0, 0, -2]),
        (Binary::Shr, [-8, -8, 64, 64], [1, 9, 8, -1], [-4, -1, 0, 0]),
    ];
    for (op, a, b, want) in cases {
        assert_eq!(binary(op, list(&a), list(&b)), Ok(list(&want)), "{op:?}");
    }
}

#[test]
fn an_index_out_of_range_is_told_apart() {
    let gather = |index: i64| apply(&Op::Gather { axis: 0 }, &[list(&[5u8, 6, 7]), list(&[index])]);
    assert_eq!(gather(-3), Ok(vec![list(&[5u8])]));
    assert_eq!(gather(3), Err(Error::IndexOutOfRange { index: 3, size: 3 }));
    let checked = binary(Binary::CheckIndex, list(&[-4i64]), list(&[3i64]));
    assert_eq!(checked, Err(Error::IndexOutOfRange { index: -4, size: 3 }));
}

#[test]
fn nan_wins_extremes_and_sorts_as_greatest() {
    let x = [list(&[2.0f32, f32::NAN, -1.0, 2.0])];
    let least = apply(&Op::ArgExtreme { axis: 0, greatest: false, last_of_ties: false }, &x).unwrap();
    assert_eq!(least, [list(&[1i64])]);
    assert_eq!(apply(&Op::TopK { k: 4, greatest: true }, &x).unwrap()[1], list(&[1i64, 0, 3, 2]));
    assert_eq!(apply(&Op::TopK { k: 3, greatest: false }, &x).unwrap()[1], list(&[2i64, 0, 3]));
    let min = apply(&Op::Reduce { reduction: Reduction::Min, axes: vec![0] }, &x).unwrap();
    assert!(min[0].get(0).to_f64().is_nan());
}

#[test]
fn windows_treat_padding_as_defined() {
    let window = vec![WindowAxis { size: 2, stride: 2, dilation: 2, before: 1, after: 1 }];
    let x = Tensor::new([1, 2, 3], vec![-1, -2, -3, 10, 20, 30]);
    let conv =
        apply(&Op::Conv { window: window.clone(), groups: 2 }, &[x.clone(), Tensor::new([2, 1, 2], vec![1, 2, 3, 4])]);
    assert_eq!(conv, Ok(vec![Tensor::new([1, 2, 2], vec![-4, -2, 80, 60])]));
    let pool = apply(&Op::Pool { reduction: Reduction::Max, window }, &[x]);
    assert_eq!(pool, Ok(vec![Tensor::new([1, 2, 2], vec![-2, -2, 20, 20])]));
}

/// Small whole numbers, whose sums every type holds exactly.
fn pattern(ty: ElementType, dims: &[usize]) -> Tensor {
    Tensor::from_fn(ty, dims, |at| Scalar::from_i128(ty, (at * at % 23) as i128 - 11))
}

/// Past the edges of the tiles: 4 rows, 8 lanes and 64 columns.
#[test]
fn convolutions_are_their_definition_at_any_size() {
    let padded = WindowAxis { size: 3, stride: 2, dilation: 1, before: 2, after: 1 };
    for ty in [ElementType::F32, ElementType::F64, ElementType::I8, ElementType::I32] {
        for (axis, groups, channels, filters) in [(WindowAxis::POINT, 1, 5, 7), (padded, 2, 3, 5), (padded, 11, 1, 1)] {
            let (x, w) =
                (pattern(ty, &[2, groups * channels, 139]), pattern(ty, &[groups * filters, channels, axis.size]));
            let got = apply(&Op::Conv { window: vec![axis], groups }, &[x.clone(), w.clone()]).unwrap().remove(0);
            let len = got.dims()[2];
            for (at, got) in got.iter().enumerate() {
                let (image, filter) = (at / len / (groups * filters), at / len % (groups * filters));
                let term = |k: usize| {
                    let pixel =
                        (at % len * axis.stride + k % axis.size).checked_sub(axis.before).filter(|&p| p < 139)?;
                    let channel = (image * groups + filter / filters) * channels + k / axis.size;
                    Some(x.get(channel * 139 + pixel).to_f64() * w.get(filter * channels * axis.size + k).to_f64())
                };
                assert_eq!(got.to_f64(), (0..channels * axis.size).filter_map(term).sum::<f64>(), "{ty} at {at}");
            }
        }
    }
}

#[test]
fn operands_broadcast_across_the_runs_of_a_long_map() {
    let dims = [3, 41, 101];
    for own in [[1, 41, 1], [3, 1, 101], [1, 1, 1]] {
        let (a, b) = (pattern(ElementType::F32, &dims), pattern(ElementType::F32, &own));
        for (at, got) in binary(Binary::Sub, a.clone(), b.clone()).unwrap().iter().enumerate() {
            let in_b = (at / 4141 % own[0] * own[1] + at / 101 % 41 % own[1]) * own[2] + at % 101 % own[2];
            assert_eq!(got.to_f64(), a.get(at).to_f64() - b.get(in_b).to_f64(), "{own:?} at {at}");
        }
    }
}

#[test]
fn a_loop_carries_scans_stacks_and_reads_from_outside() {
    let mut g = Builder::default();
    let [rows, factor] = [&[3][..], &[]].map(|dims| g.param(ElementType::I64, shape_of(dims)).unwrap());
    let factor = g.map([factor], |[factor]| factor + 1i64).unwrap();
    g.open_block();
    let [trip, total, row] = [(); 3].map(|()| g.param(ElementType::I64, vec![]).unwrap());
    let next = g.map([trip, total, row, factor], |[trip, total, row, factor]| total + row * factor + trip).unwrap();
    let body = g.close_block(vec![next, total]);
    let (spec, zero) = (Loop { trips: Trips::Fixed(3), carried: 1, conditional: false }, g.scalar(0i64));
    let outputs = g.node(Op::Loop(spec), &[zero, rows], None, vec![body]).unwrap();
    let graph = g.finish(outputs, vec!["rows".into(), "factor".into()], vec!["a".into(), "b".into()], vec![]);
    let got = run(&graph, &[list(&[1i64, 2, 3]), Tensor::scalar(9i64)]);
    assert_eq!(got, Ok(vec![Tensor::scalar(63i64), list(&[0i64, 10, 31])]));
    assert!(
        run(&graph, &[list(&[1i64]), Tensor::scalar(9i64)]).unwrap_err().to_string().contains("\"rows\" is i64[3]")
    );
}

#[test]
fn the_folder_evaluates_long_constant_chains_and_nothing_else() {
    let mut g = Builder::default();
    let (input, zero) = (g.param(ElementType::I32, vec![]).unwrap(), g.scalar(0));
    let count = (0..20_000).fold(zero, |x, _| g.map([x], |[x]| x + 1i64).unwrap());
    let sum = g.map([count, input], |[a, b]| a + b).unwrap();
    let huge = g.broadcast(count, shape_of(&[1 << 35])).unwrap();
    let mut folder = Folder::new(0);
    assert_eq!(folder.value(&g, sum), Ok(None));
    assert_eq!(parameters(&g, sum), [input]);
    assert_eq!(folder.value(&g, count), Ok(Some(Tensor::scalar(20_000))));
    assert!(folder.value(&g, huge).unwrap_err().to_string().contains("too large"));
}

#[test]
fn tolerances_differ_on_small_values_and_agree_on_special_ones() {
    let (got, want) = (list(&[100.0f32, 0.0625, f32::NAN]), list(&[100.0f32, 0.0, f32::NAN]));
    assert_eq!(compare(&got, &want, Tolerance::Model), Ok(0.0625));
    assert!(compare(&got, &want, Tolerance::Element).unwrap_err().0.contains("at [1] it is 0.0625, expected 0.0"));
    for (got, want) in [(f32::NAN, 1.0), (1.0, f32::NAN), (f32::MAX, f32::INFINITY), (f32::INFINITY, f32::MAX)] {
        assert!(compare(&list(&[got]), &list(&[want]), Tolerance::Model).is_err());
    }
    assert!(compare(&list(&[i64::MAX]), &list(&[i64::MAX - 1]), Tolerance::Model).is_err());
}
