//! Products and gathers whose weights are stored in fewer bits. The interpreter sees only the floats they stand for.

use crate::case::Case;
use modelc_ir::ElementType::{BF16, F16, F32, I8, I64, U8};
use modelc_ir::{Levels, Op, Scalar, Tensor, ValueId, WindowAxis};
use modelc_passes::Precision;

const FORMS: usize = 8;

/// Takes the forms in turn: the halves, and then bytes and nibbles with each kind of scaling.
fn weights(c: &mut Case, form: usize, dims: &[usize], block: &[usize]) -> Tensor {
    // Asking for any narrow form keeps a convolution's from being widened for Winograd.
    c.options.narrowing.precision = Some(Precision::F16);
    if let Some(&ty) = [F16, BF16].get(form % FORMS) {
        // Some are subnormal as `F16`.
        let value = |_| ((c.random.f32() - 0.5) * c.pick(&[2.0, 2.0, 1e-4])).into();
        let rounded = modelc_eval::round_to_halves(&Tensor::from_fn(F32, dims, value), ty).unwrap();
        c.kernel = Some(if ty == F16 { "weights of f16" } else { "weights of bf16" });
        return rounded;
    }
    let (levels, scaling) = (if form % FORMS < 5 { 256 } else { 16 }, (form % FORMS - 2) % 3);
    c.kernel = Some(if levels == 256 { "weights of int8" } else { "weights of int4" });
    let (ty, lowest) = if scaling == 0 { (I8, -levels / 2) } else { (U8, 0) };
    let codes = Tensor::from_fn(ty, dims, |_| Scalar::from_i128(ty, lowest + c.random.i128(0..levels)));
    let grid: Vec<_> = dims.iter().zip(block).map(|(dim, &len)| dim.div_ceil(len)).collect();
    let mut numbers = |least: f64, most: f64| {
        let precision = if scaling == 1 { BF16 } else { F32 };
        Tensor::from_fn(F32, &grid[..], |_| {
            Scalar::from_f64(precision, least + c.random.f64() * (most - least)).cast(F32)
        })
    };
    let levels = levels as f64;
    let (scales, zero_points) =
        (numbers(-2.0 / levels, 2.0 / levels), numbers(0.0, if scaling == 0 { 0.0 } else { levels }));
    Levels::new(&codes, scales, &zero_points, block).into_floats()
}

fn product(c: &mut Case, rows: usize) -> Vec<ValueId> {
    let (batch, depth, columns) = (c.pick(&[1, 1, 1, 2]), c.within(17..=150), c.size(97));
    let block = c.pick(&[8, 13, 32, 32, 1000]);
    let (left, right) =
        (c.operand(F32, &[batch, rows, depth]), weights(c, c.number, &[batch, depth, columns], &[1, block, 1]));
    let right = c.g.constant(right);
    let y = c.op(Op::MatMul, &[left, right]);
    vec![c.epilogue(y)]
}

pub fn one_row(c: &mut Case) -> Vec<ValueId> {
    product(c, 1)
}

/// Zero points are taken from the sums, where an infinity would meet another.
pub fn one_row_with_an_infinity(c: &mut Case) -> Vec<ValueId> {
    let (form, depth) = ([3, 4, 6, 7][c.number % 4], c.within(40..=90));
    let (mut row, place) = (c.values(F32, &[depth]).to_vec::<f32>(), c.within(0..=depth - 1));
    row[place] = f32::NEG_INFINITY;
    let (left, right) = (c.given(Tensor::new([1, depth], row)), weights(c, form, &[depth, 21], &[32, 1]));
    let right = c.g.constant(right);
    vec![c.op(Op::MatMul, &[left, right])]
}

pub fn several_rows(c: &mut Case) -> Vec<ValueId> {
    let rows = c.within(2..=33);
    product(c, rows)
}

pub fn convolutions(c: &mut Case) -> Vec<ValueId> {
    let (groups, size) = (c.pick(&[1, 1, 2]), c.pick(&[1, 2, 3, 3]));
    let (channels, block) = c.pick(&[(16, 8), (24, 12), (32, 32), (9, 0)]);
    let (filters, side) = (groups * c.size(33), c.within(size..=9));
    let block = if block == 0 { [1, channels, size, size] } else { [1, block, 1, 1] };
    let (x, form) = (c.operand(F32, &[1, groups * channels, side, side]), c.within(0..=FORMS - 1));
    let w = weights(c, form, &[filters, channels, size, size], &block);
    let (w, before, stride) = (c.g.constant(w), c.within(0..=size - 1), c.within(1..=2));
    let window = vec![WindowAxis { size, stride, dilation: 1, before, after: before }; 2];
    let y = c.op(Op::Conv { window, groups }, &[x, w]);
    vec![c.epilogue(y)]
}

/// An embedding, and a last layer with the same weights that threads divide.
pub fn tied_tables(c: &mut Case) -> Vec<ValueId> {
    let (rows, width, count) = (c.within(600..=700), c.within(120..=150), c.pick(&[1, 7]));
    let (form, block) = (c.within(0..=FORMS - 1), c.pick(&[32, 1000]));
    let table = weights(c, form, &[rows, width], &[1, block]);
    let table = c.g.constant(table);
    // The last row lies in a panel that is not full.
    let row = |n| if n == 0 { -1 } else { c.random.i64(0..rows as i64) }.into();
    let ids = Tensor::from_fn(I64, [1, count], row);
    let ids = c.given(ids);
    let embedded = c.op(Op::Gather { axis: 0 }, &[table, ids]);
    let positions = c.input(F32, &[count, width]);
    let x = c.map([embedded, positions], |[embedded, positions]| embedded + positions);
    let turned = c.g.transpose(table, &[1, 0]).unwrap();
    vec![x, c.op(Op::MatMul, &[x, turned])]
}
