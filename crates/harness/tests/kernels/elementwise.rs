//! The strided map, and every operator of formulas on the values where languages and processors disagree.

use crate::case::{Case, Judge};
use modelc_ir::ElementType::{self, Bool, F32, I8, I32};
use modelc_ir::{Binary, Scalar, Tensor, Unary, ValueId, shape_of};

pub fn strided(c: &mut Case) -> Vec<ValueId> {
    // The large ones are transposed in blocks, and divided among threads.
    let dims =
        if c.number.is_multiple_of(4) { vec![3, c.within(65..=130), c.within(65..=130)] } else { c.sizes(0..=4, 3000) };
    let (ty, to, [y_dims, z_dims]) = (c.any_type(), c.any_type(), [(); 2].map(|_| c.broadcastable(&dims)));
    let (x, y, keep) = (c.operand(ty, &dims), c.operand(ty, &y_dims), c.operand(Bool, &z_dims));
    let chosen = c.map([x, y, keep], |[x, y, keep]| keep.select(x, y).cast(to));
    let order = c.order(dims.len());
    let mut outputs = vec![chosen, c.g.transpose(x, &order).unwrap()];
    if !dims.is_empty() {
        let axis = c.within(0..=dims.len() - 1);
        let placed = c.g.generate(shape_of(&dims), &[x], |scope, x| x[0].cast(F32) + scope.position(axis).cast(F32));
        outputs.push(placed.unwrap());
    }
    outputs
}

fn edges(ty: ElementType) -> Vec<Scalar> {
    let mut edges: Vec<_> = if ty.is_float() {
        // Ties of rounding, the ends of each integer type, and the ties, subnormals and ends of the half types.
        let powers = [-149, -126, -25, -24, -14, 7, 8, 15, 16, 31, 32, 63, 64, 127].map(|power| 2f64.powi(power));
        let ties = [0.5, 1.5, 2.5, 1.0 + 0.5 / 1024.0, 1.0 + 1.5 / 1024.0, 1.0 + 0.5 / 128.0, 1.0 + 1.5 / 128.0];
        let others = [
            0.0,
            0.3,
            0.9999998,
            1.0,
            3.0,
            127.9,
            255.5,
            65519.0,
            65520.0,
            8388607.5,
            3.4e38,
            1.7e308,
            f64::INFINITY,
            f64::NAN,
        ];
        let sizes = powers.into_iter().chain(ties).chain(others);
        sizes.flat_map(|size| [size, -size]).map(|value| Scalar::from_f64(ty, value)).collect()
    } else if ty == Bool {
        return [false, true, true].repeat(3).into_iter().map(Scalar::from).collect();
    } else {
        let (bits, low, high) = (i128::from(ty.bits()), ty.lowest().to_i128(), ty.highest().to_i128());
        let values =
            [0, 1, -1, 2, -2, 3, -7, 100, 128, 256, 65520, (1 << 24) + 1, bits - 1, bits, low, low + 1, high - 1, high];
        values.map(|value| Scalar::from_i128(ty, value)).into()
    };
    edges.sort_by_key(|edge| edge.bits());
    edges.dedup();
    edges
}

/// The types take turns. Results must be exact, except for those of transcendental functions.
pub fn edge_values(c: &mut Case) -> Vec<ValueId> {
    use Binary::*;
    use Unary::*;
    let ty = ElementType::ALL[c.number % ElementType::ALL.len()];
    let (edges, computes) = (edges(ty), ty.is_float() && !ty.is_half());
    c.on_every_isa = matches!(ty, F32 | I32 | I8);
    let x = c.given(Tensor::from_fn(ty, [edges.len()], |n| edges[n]));
    let y = c.given(Tensor::from_fn(ty, [edges.len(), 1], |n| edges[n]));
    let mut outputs = Vec::new();
    let mut judge = |c: &mut Case, name: String, exact: bool, output: Option<ValueId>| {
        // The builder refuses an operator that does not take the type.
        if let Some(output) = output {
            c.judges.push(Judge { name, tolerance: if exact { 0.0 } else { 1e-6 } });
            outputs.push(output);
        }
    };
    let exact = [Neg, Abs, Not, Floor, Ceil, Trunc, Round, Sqrt];
    let inexact =
        [Exp, Log, Tanh, Sigmoid, Erf, Gelu, Silu, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh];
    for op in exact.into_iter().chain(inexact) {
        let output = c.g.map([x], |[x]| x.unary(op)).ok();
        assert!(output.is_some() || !computes || op == Not);
        judge(c, format!("{op:?}"), exact.contains(&op), output);
    }
    for op in [Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or, Xor, Shl, Shr, Eq, Lt, Le] {
        let (exact, output) = (!(computes && op == Pow), c.g.map([x, y], |[x, y]| x.binary(op, y)).ok());
        assert!(output.is_some() || !ty.is_integer());
        judge(c, format!("{op:?}"), exact, output);
        // A constant operand takes other paths, and draws the compilers' warnings.
        if ty.is_integer() && c.one_in(3) || matches!(op, Min | Max) && computes {
            let (constant, first) = (c.pick(&edges), c.one_in(3));
            let output =
                c.g.map([x], |[x]| if first { x.like(constant).binary(op, x) } else { x.binary(op, constant) });
            judge(c, format!("{op:?} with {constant}"), exact, output.ok());
        }
    }
    for to in ElementType::ALL {
        let (cast, bits) = (c.g.cast(x, to).ok(), c.g.map([x], |[x]| x.bitcast(to)).ok());
        judge(c, format!("cast to {to}"), true, cast);
        judge(c, format!("bits as {to}"), true, bits.filter(|_| to != ty));
    }
    outputs
}
